"""Copies a dot's operand straight to shared memory, where it would only pass through registers.

    %x = tt.load %p                     %s = ttg.local_alloc
    %s = ttg.local_alloc %x      =>     ttg.async_copy %p, %s; %token = commit
    ...                                 ...
    use(%s)                             use(%s[async_wait %token]); dealloc

That spares the registers, so all the operands of a kernel without a loop can be on their way at once.
"""

from __future__ import annotations

import itertools
from collections.abc import Iterator
from typing import NamedTuple

from tritium.ir.core import Builder, Effect, Module, Op, Remark, Value, register_pass
from tritium.ir.gpu import ttg
from tritium.ir.gpu.accesses import coalescing
from tritium.ir.gpu.accesses.masks import fills_with_zeros
from tritium.ir.gpu.accesses.ordering import synchronises
from tritium.ir.tile import arith, scf, tt


class _Copy(NamedTuple):
    buffer: Value
    token: Value
    needed_by: Op


@register_pass("copy-operands", takes=ttg.Phase.LAID_OUT)
def copy_operands(module: Module) -> None:
    """It runs once all else has been scheduled, and does nothing for a chip that cannot copy 16 bytes at a time."""
    if coalescing.VECTOR_BYTES not in ttg.KernelInfo.of(module).chip.async_copy_bytes:
        return
    staged = {op.src.op: op for op in module.body.find(ttg.LocalAlloc) if op.src and _can_copy(op)}
    for region in dict.fromkeys(op.parent for op in staged.values()):
        copies = [_start(staged[op]) for op in list(region) if op in staged]
        # A wait for one group is one for the earlier groups too.
        needed, finished = {copy.needed_by: count for count, copy in enumerate(copies, 1)}, 0
        for op in region:
            if needed.get(op, 0) > finished:
                _finish(copies[finished : needed[op]], Builder.before(op))
                finished = needed[op]


def _finish(copies: list[_Copy], b: Builder) -> None:
    wait = b.insert(ttg.AsyncWait(tokens=[copy.token for copy in copies]))
    for copy, slot in zip(copies, wait.results, strict=True):
        views = [op for op in ttg.buffer_users(copy.buffer) if isinstance(op, ttg.View)]
        readers = {op for op in copy.buffer.users if not isinstance(op, ttg.AsyncCopy | ttg.LocalDealloc)}
        filled = b(ttg.Slot(copy.buffer, slot))
        copy.buffer.replace_with(filled, readers.__contains__)
        for view in views:
            b.insert(view)


def _can_copy(alloc: ttg.LocalAlloc) -> bool:
    load = alloc.src and alloc.src.op
    if not isinstance(load, tt.Load) or len(load.result.users) > 1 or tt.polls(load) or not fills_with_zeros(load):
        return False
    tile, dim = load.result.type, coalescing.fastest_dim(load)
    swizzle = ttg.buffer_type(alloc.result).placement.swizzle(tile.itemsize)
    is_wide = min(coalescing.vector_width(load, tile), tile.layout.run(dim)) * tile.itemsize == coalescing.VECTOR_BYTES
    # A pipelined loop counts its own groups of copies.
    loops = scf.loops_around(alloc)
    is_counted = any(isinstance(op, ttg.AsyncWait) for loop in loops for op in loop.regions[-1])
    suits = is_wide and swizzle is not None and swizzle[0] == dim and tile.bits >= 8 and not tile.layout.copies
    return suits and not is_counted and load.parent is alloc.parent and not ttg.AccessFacts.of(load).checked


def _from(op: Op | None) -> Iterator[Op]:
    while op is not None:
        yield op
        op = op.next


def _start(alloc: ttg.LocalAlloc) -> _Copy:
    assert alloc.src is not None and isinstance(alloc.src.op, tt.Load)
    load, users = alloc.src.op, ttg.buffer_users(alloc.result)
    readers = {op for user in users if not isinstance(user, ttg.View) for op in (user, *user.ancestors())}
    alloc.src = None
    alloc.move_before(load)
    b = Builder.before(load)
    Remark.add(b.insert(ttg.AsyncCopy.of(load, alloc.result)), "copied asynchronously")
    commit = b.insert(ttg.AsyncCommit(arith.constant(b, 0)))
    load.erase()
    beside = {op for op in readers if not isinstance(op, Module) and op.parent is alloc.parent}
    *_, last = itertools.islice(filter(beside.__contains__, _from(commit)), len(beside))
    Builder.after(last).insert(ttg.LocalDealloc(alloc.result))
    needed_by = next(
        op
        for op in _from(commit)
        if op in readers or op.effects & Effect.WRITE or synchronises(op) or op.regions and not isinstance(op, tt.Fold)
    )
    return _Copy(alloc.result, commit.result, needed_by)
