"""When each piece of on-chip memory is in use, in the order of the kernel's text."""

from __future__ import annotations

from collections.abc import Callable
from typing import NamedTuple

from tritium.ir.core import Module, Op
from tritium.ir.gpu.chips import SHARED_MEMORY, MemorySpace
from tritium.ir.gpu.ttg.aliases import aliases_of
from tritium.ir.gpu.ttg.buffers import LocalAlloc, LocalDealloc, buffer_type
from tritium.ir.gpu.ttg.roles import Specialize, role_of
from tritium.ir.tile import scf

_SCRATCH_ALIGNMENT = 16


class Life(NamedTuple):
    """Of an op's buffer or of its scratch memory. `first` and `last` are the numbers of ops."""

    op: Op
    size: int
    alignment: int
    first: int
    last: int
    space: MemorySpace = SHARED_MEMORY

    def meets(self, other: Life) -> bool:
        return other.first <= self.last and self.first <= other.last and self.space == other.space


def outside_loops(op: Op) -> Op:
    """The outermost loop around `op`, or `op` itself."""
    return [op, *scf.loops_around(op)][-1]


def lives(module: Module, scratch_bytes: Callable[[Op], int]) -> list[Life]:
    position = {op: index for index, op in enumerate(module.body.walk())}
    ended = {op.buffer.op for op in position if isinstance(op, LocalDealloc)}

    def end_of(op: Op) -> int:
        return end_of(last) if op.regions and (last := op.regions[-1].last) else position[op]

    def end_of_use(user: Op, allocation: LocalAlloc) -> int:
        """A use in a loop that the buffer was made outside lasts as long as the loop."""
        loops = [op for op in scf.loops_around(user) if not op.contains(allocation)]
        is_open = allocation.is_tracked or allocation not in ended  # Else its end vouches for the other roles.
        beside = _beside(user) if is_open or isinstance(user, LocalDealloc) else None
        return end_of(beside or (loops[-1] if loops else user))

    found = []
    for op, first in position.items():
        if isinstance(op, LocalAlloc):
            type, aliases = buffer_type(op.result), aliases_of(op.result)
            space, size, alignment = (
                type.space,
                type.bytes,
                max(op.alignment, *(view.alignment for view in set(map(buffer_type, aliases)))),
            )
            last = max((end_of_use(user, op) for alias in aliases for user in alias.users), default=first)
        elif size := scratch_bytes(op):
            space, alignment, last = SHARED_MEMORY, max(_SCRATCH_ALIGNMENT, min(1024, size & -size)), first
        else:
            continue
        if beside := _beside(op):
            first, last = position[beside], end_of(beside)
        found.append(Life(op, size, alignment, first, last, space))
    return found


def _beside(op: Op) -> Specialize | None:
    """The roles among which `op` is in an added one. It may then run at the same time as any op of the others."""
    role = role_of(op)
    roles = role.parent.owner if role else None
    return roles if isinstance(roles, Specialize) and role is not roles.roles[-1] else None
