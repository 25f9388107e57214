"""The language's functions, by topic. Each checks its operands, applies the typing rules and emits tile IR."""
