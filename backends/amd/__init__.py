"""The AMD backend: `hip:gfx90a`, `hip:gfx942`, `hip:gfx950`, `hip:gfx1100` and `hip:gfx1201`."""

from tritium.backends import Plugin

plugin = Plugin(
    interface=1,
    target="hip",
    backend=".compiler:AmdBackend",
    driver=".driver:HipDriver",
    simulator=".simulator.driver:AmdgcnSimulator",
    extras={"hip": ".language"},
    switches={"amd": ".options"},
    dialects=(".passes",),
)
