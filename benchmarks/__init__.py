"""Benchmarks that run one kernel source under Tritium and under upstream Triton. See docs/testing.md."""
