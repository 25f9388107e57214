"""What the shared GPU passes need to know of a target and a launch."""

from __future__ import annotations

from dataclasses import dataclass

from tritium.ir.core import Module
from tritium.ir.gpu.matrix import MatrixInstruction


@dataclass(frozen=True)
class Machine:
    lanes: int = 32
    shared_bytes: int = 48 * 1024
    """The most that one program may use."""
    instructions: tuple[MatrixInstruction, ...] = ()
    """A dot takes the first that suits it."""
    async_copy_bytes: tuple[int, ...] = ()
    """The sizes in which a thread can copy from global to shared memory without waiting."""
    spare_registers: int = 0
    """What a thread may spend on loading early in a loop without dots, before fewer resident programs cost more."""


def set_threads(module: Module, warps: int, lanes: int) -> None:
    module.attrs.update({"ttg.num-warps": warps, "ttg.threads-per-warp": lanes})


def threads_of(module: Module) -> tuple[int, int]:
    """The lanes of a warp, and the warps that share each tensor."""
    return module.attrs.get("ttg.threads-per-warp", 32), module.attrs.get("ttg.num-warps", 4)
