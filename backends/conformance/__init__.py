"""The conformance suite: `python -m tritium.backends.conformance TARGET` runs every language feature on a target.

It is a client of the frontend, as any user's program is, so no backend imports it.
"""
