"""Places buffers in their memory spaces, and ops' scratch in shared memory. They overlap if their lives do not."""

from __future__ import annotations

import sys
from collections.abc import Iterable

from tritium.ir.core import CompileError, Module, register_pass
from tritium.ir.gpu import ttg
from tritium.ir.gpu.chips import SHARED_MEMORY, MemorySpace

PRIVATE_BYTES = 2048
"""Up to this total, small scratch areas are never reused, which spares the barriers between their users."""


@register_pass("allocate-shared", takes=ttg.Phase.LAID_OUT, leaves=ttg.Phase.ALLOCATED)
def allocate_shared(module: Module) -> None:
    """Gives each op that needs memory its `Allocation`, and the kernel their total in each space."""
    chip, lives, totals = ttg.KernelInfo.of(module).chip, _all_lives(module), {}
    for space in dict.fromkeys(life.space for life in lives):
        placed, capacity = place(life for life in lives if life.space == space), chip.capacity(space)
        for offset, life in placed:
            ttg.Allocation(offset, life.size).attach(life.op)
            # The planner, and then the launch, deal with too much shared memory.
            if space != SHARED_MEMORY and space.reservation(offset + life.size) > capacity:
                needed = space.reservation(_end(placed))
                problem = f"the kernel needs {needed} bytes of {space.name}, but {chip.target} has {capacity}"
                raise CompileError(problem, life.op.location, "use smaller tiles, or fewer of them at a time")
        totals[space.name] = space.reservation(_end(placed))
    ttg.KernelInfo.update(module, shared_bytes=totals.pop(SHARED_MEMORY.name, 0), reservations=tuple(totals.items()))


def lives_of(module: Module, space: MemorySpace = SHARED_MEMORY) -> list[ttg.Life]:
    """What `allocate-shared` would have to place in one space."""
    return [life for life in _all_lives(module) if life.space == space]


def _all_lives(module: Module) -> list[ttg.Life]:
    lives, private = ttg.lives(module, ttg.KernelInfo.of(module).chip.scratch_bytes), 0
    for index, life in enumerate(lives):
        is_small = not isinstance(life.op, ttg.LocalAlloc) and life.size <= PRIVATE_BYTES // 4
        if is_small and (private := private + life.size) <= PRIVATE_BYTES:
            lives[index] = life._replace(first=0, last=sys.maxsize)
    return lives


def total_bytes(lives: Iterable[ttg.Life]) -> int:
    return _end(place(lives))


def _end(placed: list[tuple[int, ttg.Life]]) -> int:
    return max((offset + life.size for offset, life in placed), default=0)


def place(lives: Iterable[ttg.Life]) -> list[tuple[int, ttg.Life]]:
    """Each takes the lowest offset that is free throughout its life: first the most aligned, then the longest-lived."""
    placed: list[tuple[int, ttg.Life]] = []
    for life in sorted(lives, key=lambda life: (-life.alignment, life.first - life.last, -life.size)):
        offset = 0
        for start, other in sorted((entry for entry in placed if life.meets(entry[1])), key=lambda entry: entry[0]):
            if start < offset + life.size:
                offset = max(offset, -(-(start + other.size) // life.alignment) * life.alignment)
        placed.append((offset, life))
    return placed
