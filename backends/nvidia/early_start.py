"""Which kernels begin by waiting for the stream's previous one, and so may be started while that one drains.

The wait is every thread's first instruction. It returns once the earlier kernels have ended and their writes are
visible (PTX ISA, `griddepcontrol`), and at once in an ordinary launch. No kernel signals that the next may start, so a
successor, whichever library's it is, starts no sooner than this kernel's last block ends.
"""

from __future__ import annotations

from typing import Any

from tritium.backends import Compilation
from tritium.backends.nvidia.chips import chip_numbered
from tritium.backends.nvidia.options import NvidiaOptions

WAIT = "griddepcontrol.wait;"
WAITS = "waits_at_entry"
"""The attribute of the launch that says so."""

_MOST_SHARED_BYTES = 32 * 1024
"""Larger blocks find no room beside a running kernel, and would crowd onto the first multiprocessors that it leaves."""
FIRST_DRIVER = 12030
"""CUDA 12.3. Earlier ones cannot capture such a launch in a graph."""


def should_wait(options: NvidiaOptions, shared_bytes: int, assembly: list[str]) -> bool:
    """`assembly` is the kernel's own. That may control its start, or load through `.nc`, which ptxas moves at will."""
    is_opaque = any("[" in text or "griddepcontrol" in text for text in assembly)
    is_opaque |= any(name != "libdevice" for name, _ in options.extern_libs)
    is_wanted = options.start_early and not (options.launch_pdl or options.launch_cooperative_grid)
    is_possible = chip_numbered(int(options.arch)).has("dependent_launch") and not is_opaque
    return is_wanted and is_possible and shared_bytes <= _MOST_SHARED_BYTES


def may_start_early(compilation: Compilation[Any]) -> bool:
    """Not if a file or a hook may have replaced the code that waits."""
    waits = compilation.launch is not None and WAITS in compilation.launch.attributes
    return waits and not compilation.is_replaceable
