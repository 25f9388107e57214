"""Lowers `ttg.async_copy`: the addressing is shared, and a vendor supplies one instruction."""

from __future__ import annotations

from collections.abc import Iterator
from typing import NamedTuple

from tritium.ir.core import CompileError
from tritium.ir.gpu import ttg
from tritium.ir.gpu.layouts import union
from tritium.ir.llvm.conversion.memory import masks_of, vector_bits
from tritium.ir.llvm.thread import Thread
from tritium.ir.llvm.types import I32
from tritium.ir.llvm.values import Value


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
    is_checked = bool((ttg.AccessFacts.find(op) or ttg.AccessFacts()).checked)
    for register, *rest in layout.groups(bits):
        place = offset(layout.indices[register]) * itemsize
        target = thread.scalar(op.buffer) + (first ^ place & own_bits) + (place & ~own_bits)
        length = thread.constant(I32, 0)
        for count, element in enumerate((register, *rest) if is_checked else (), 1):
            length = masks[element].select(thread.constant(I32, count * itemsize), length)
        yield Piece(target, pointers[register], size, masks[register], length if is_checked else None)
