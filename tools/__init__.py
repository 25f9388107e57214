"""Command-line tools, and helpers for host code."""
