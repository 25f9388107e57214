"""A differential fuzzer: random kernels must give the reference interpreter's results, bit for bit, on any target."""
