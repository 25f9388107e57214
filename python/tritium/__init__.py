"""Tritium: a compiler for the Triton kernel language."""
