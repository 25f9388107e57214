"""The tile IR: ops on whole tensors, with no notion of threads. Its text is Triton's TTIR."""
