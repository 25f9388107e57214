"""The target `c`: a kernel becomes one portable C function, which the system's compiler builds."""

from tritium.backends import Plugin

plugin = Plugin(interface=1, target="c", backend=".compiler:CBackend", simulator=".runner:CRunner")
