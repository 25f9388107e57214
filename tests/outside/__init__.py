"""Runs test suites that nobody here wrote, from checkouts outside the repository: `python -m tests.outside --help`."""
