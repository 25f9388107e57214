"""Lowers `ttg.async_copy`: the addressing is shared, and a vendor supplies one instruction."""

from __future__ import annotations

from collections.abc import Iterator
from typing import NamedTuple

from tritium.ir import core
from tritium.ir.core import CompileError
from tritium.ir.gpu import ttg
from tritium.ir.gpu.layouts import union
from tritium.ir.llvm.conversion.memory import masks_of, vector_bits
from tritium.ir.llvm.thread import Thread
from tritium.ir.llvm.types import I32
from tritium.ir.llvm.values import Comparison, Value
from tritium.ir.tile import arith


class Piece(NamedTuple):
    """One thread's copy of `size` bytes from global to shared memory. Both addresses are multiples of `size`."""

    target: Value
    source: Value
    size: int
    mask: Value
    """An i1. Where it is false, `source` must not be read, and `target` gets zeros."""
    length: Value | None = None
    """An i32, if the mask may end inside the piece: the bytes to read, which zeros follow."""


def pieces_of(op: ttg.AsyncCopy, thread: Thread) -> Iterator[Piece]:
    """This thread's share of a copy. Each size is one of the chip's `async_copy_bytes`."""
    buffer, layout, pointers = ttg.buffer_type(op.buffer), op.ptr.type.layout, thread[op.ptr]
    itemsize, offset = buffer.scalar.itemsize, buffer.placement.offset
    masks, sizes = masks_of(thread, op.mask, len(pointers)), ttg.KernelInfo.around(op).chip.async_copy_bytes
    bits = vector_bits(op, layout, max(sizes, default=0) // itemsize)
    size = itemsize << len(bits)
    if size not in sizes or any(offset(bit) != bit // bits[0] for bit in bits):
        raise CompileError(f"this target cannot copy this tile in pieces of {size} bytes", op.location)
    bases = [offset(basis) * itemsize for basis in layout.threads]
    first, own_bits = thread.linear(thread.id, bases), union(bases)
    is_checked = (ttg.AccessFacts.find(op) or ttg.AccessFacts()).checked
    for group in layout.groups(bits):
        place = offset(layout.indices[group[0]]) * itemsize
        target = thread.scalar(op.buffer) + (first ^ place & own_bits) + (place & ~own_bits)
        length = _count(op.mask, group, thread) * itemsize if op.mask and is_checked else None
        yield Piece(target, pointers[group[0]], size, masks[group[0]], length)


def _count(mask: core.Value, registers: list[int], thread: Thread) -> Value:
    """How many of these neighbours the mask lets through. They are the first ones."""
    first, *_ = flags = [thread[mask][register] for register in registers]
    whole, count = thread.constant(I32, len(flags)), thread.constant(I32, 0)
    if all(flag is first for flag in flags):
        return first.select(whole, count)
    if isinstance(mask.op, arith.AndI):
        sides = (mask.op.lhs, mask.op.rhs)
        for side, other in (sides, sides[::-1]):
            if all(thread[side][register] is thread[side][registers[0]] for register in registers):
                return thread[side][registers[0]].select(_count(other, registers, thread), count)
    if isinstance(first, Comparison) and all(_is_step(flag, first, step) for step, flag in enumerate(flags)):
        room = first.right - first.left  # Where it is positive, it is right as an unsigned number.
        return first.select(room.compare("ult", len(flags)).select(room.resize(I32), whole), count)
    for passed, flag in enumerate(flags, 1):
        count = flag.select(thread.constant(I32, passed), count)
    return count


def _is_step(flag: Value, first: Comparison, step: int) -> bool:
    """Whether `first` is `index < bound`, and `flag` is `index + step < bound`."""
    if not (isinstance(flag, Comparison) and flag.predicate == first.predicate in ("slt", "ult")):
        return False
    base, offset = first.left.split()
    return flag.left.split() == (base, offset + step) and flag.right.split() == first.right.split()
