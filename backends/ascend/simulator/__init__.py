"""Runs the linalg form on the CPU. Stock MLIR compiles it, so code that we did not write says what it means."""
