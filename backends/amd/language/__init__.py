"""`tl.extra.hip`: what only AMD's GPUs have."""

from __future__ import annotations

from typing import Any

import tritium.language as tl
from tritium.language.context import builtin
from tritium.language.extra import libdevice

__all__ = ["libdevice", "memrealtime"]


@builtin
def memrealtime() -> Any:
    """A 64-bit counter that ticks at 100 MHz, whatever the clock of the shader engines."""
    return tl.extern_elementwise("", "", [], {(): ("llvm.readsteadycounter", tl.int64)}, is_pure=False)
