"""Tritium's intermediate representations. Nothing here knows the Python frontend or a vendor."""
