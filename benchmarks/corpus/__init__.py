"""Times the kernels of public projects under Tritium and under Triton. See `__main__`."""
