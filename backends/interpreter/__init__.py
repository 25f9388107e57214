"""The reference interpreter as a backend, which `TRITON_INTERPRET=1` selects."""

from tritium.backends import Plugin

plugin = Plugin(
    interface=1, target="interpreter", backend=".compiler:InterpreterBackend", driver=".driver:InterpreterDriver"
)
