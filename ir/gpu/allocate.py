"""Places buffers and the scratch space of ops in shared memory. Two may overlap if their lives do not."""

from __future__ import annotations

from collections.abc import Callable
from dataclasses import dataclass

from tritium.ir.core import Module, Op, register_pass
from tritium.ir.gpu import ttg
from tritium.ir.tile import scf

SCRATCH_ALIGNMENT = 16
PRIVATE_BYTES = 2048
"""Up to this total, small scratch areas are never reused, which spares the barriers between their users."""


@dataclass
class _Block:
    op: Op
    size: int
    alignment: int
    first: int
    last: int


def buffer_users(op: Op) -> list[Op]:
    """The ops that use the memory which `op` allocates, through any view."""
    users = [user for result in op.results for user in result.users]
    return users + [inner for user in users if isinstance(user, ttg.View) for inner in buffer_users(user)]


@register_pass("allocate-shared")
def allocate_shared(module: Module, scratch_bytes: Callable[[Op], int] = lambda op: 0) -> None:
    """Sets `shared_offset` and `shared_size` on each op that has memory, and `ttg.shared` on the module."""
    ops = list(module.body.walk())
    position = {op: index for index, op in enumerate(ops)}
    blocks, private = [], 0
    for op in ops:
        if isinstance(op, ttg.LocalAlloc):
            type = ttg.buffer_type(op.result)
            last = max((_end_of_use(user, op, position) for user in buffer_users(op)), default=position[op])
            blocks.append(_Block(op, type.slot_bytes * type.slots, type.alignment, position[op], last))
        elif size := scratch_bytes(op):
            alignment = max(SCRATCH_ALIGNMENT, min(1024, size & -size))
            blocks.append(_Block(op, size, alignment, position[op], position[op]))
            if size <= PRIVATE_BYTES // 4 and (private := private + size) <= PRIVATE_BYTES:
                blocks[-1].first, blocks[-1].last = 0, len(ops)

    placed: list[tuple[int, _Block]] = []
    for block in sorted(blocks, key=lambda block: (-block.alignment, block.first - block.last, -block.size)):
        offset = 0
        for start, other in sorted(placed, key=lambda entry: entry[0]):
            if other.first <= block.last and block.first <= other.last and start < offset + block.size:
                offset = max(offset, -(-(start + other.size) // block.alignment) * block.alignment)
        placed.append((offset, block))
        block.op.attrs.update(shared_offset=offset, shared_size=block.size)
    module.attrs["ttg.shared"] = max((offset + block.size for offset, block in placed), default=0)


def _end_of_use(user: Op, allocation: Op, position: dict[Op, int]) -> int:
    """A use in a loop that the buffer was made outside lasts as long as the loop."""
    loops = [op for op in user.ancestors() if isinstance(op, scf.For | scf.While) and not op.contains(allocation)]
    return max(position[op] for op in loops[-1].walk()) if loops else position[user]
