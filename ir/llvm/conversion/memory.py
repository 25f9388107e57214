"""Loads and stores of global memory, in vectors as wide as the access analysis and the layout allow.

The vectors of a `checked` access are only likely to be whole (see `partial_vectors`). Each is tested as it runs.
"""

from __future__ import annotations

from collections.abc import Iterator
from functools import partial
from typing import NamedTuple

from tritium.ir import core
from tritium.ir.core import Op
from tritium.ir.gpu import ttg
from tritium.ir.gpu.layouts import Layout, dim_bits, log2
from tritium.ir.llvm.packing import from_memory, memory_type, to_memory, to_words
from tritium.ir.llvm.patterns import Patterns, Registers
from tritium.ir.llvm.shared import VECTOR_BYTES
from tritium.ir.llvm.thread import Thread
from tritium.ir.llvm.types import I1, I32, I64
from tritium.ir.llvm.values import Value
from tritium.ir.tile import tt

patterns = Patterns()


def _facts(op: Op) -> ttg.AccessFacts:
    return ttg.AccessFacts.find(op) or ttg.AccessFacts()


def vector_bits(op: Op, layout: Layout, most: int) -> list[int]:
    """The index bits of the longest vector, of at most `most` elements, that one instruction of `op` can move."""
    widths = _facts(op).vector_widths[: len(layout.shape)]
    lengths = [(min(width, layout.run(dim), most), dim) for dim, width in enumerate(widths)]
    if not lengths:
        return []
    length, dim = max(lengths)
    return dim_bits(layout.shape, dim)[: log2(length)]


def repeating_registers(op: Op, layout: Layout) -> int:
    """The bits of the register number that change neither the address nor the mask, so that one load serves both."""
    runs = enumerate(_facts(op).constancy[: len(layout.shape)])
    bits = [bit for dim, run in runs for bit in dim_bits(layout.shape, dim)[: log2(run)]]
    return sum(1 << position for position, bit in enumerate(layout.registers) if bit in bits)


def masks_of(thread: Thread, mask: core.Value | None, count: int) -> Registers:
    return [thread.constant(I1, 1)] * count if mask is None else thread[mask]


class _Vector(NamedTuple):
    """Some registers of an access. Where `whole` is false and they are `checked`, they may have to move one by one."""

    registers: list[int]
    whole: Value
    checked: bool
    fits: Value  # whether the addresses are consecutive and aligned

    def has_parts(self, masks: Registers) -> Value:
        """Along neighbouring elements, the mask of a checked access goes only from true to false."""
        return masks[self.registers[0]] | ~self.fits


def _vectors(op: tt.Load | tt.Store, thread: Thread, masks: Registers) -> Iterator[_Vector]:
    layout, pointers, itemsize = thread.layout_of(op.ptr.type), thread[op.ptr], op.data_type.itemsize
    for group in layout.groups(vector_bits(op, layout, VECTOR_BYTES // itemsize)):
        kind, fits = _facts(op).checked if len(group) > 1 else None, thread.constant(I1, 1)
        if kind == "shifted":
            (first, start), (last, end) = pointers[group[0]].split(), pointers[group[-1]].split()
            low, high, size = first.bitcast(I64).trunc(I32), last.bitcast(I64).trunc(I32), itemsize * len(group)
            fits = (high - low + (end - start)).eq(size - itemsize) & (low + start % size & size - 1).eq(0)
        whole = fits & masks[group[-1]] if kind else masks[group[0]]
        yield _Vector(group, whole, bool(kind) and not whole.constant, fits)


@patterns.lower(tt.Load)
def load(op: tt.Load, thread: Thread) -> Registers:
    type, pointers = thread.type_of(op.result.type), thread[op.ptr]
    element, count = memory_type(type), len(pointers)
    masks, repeats = masks_of(thread, op.mask, count), repeating_registers(op, thread.layout_of(op.ptr.type))
    other = [thread.encoded(element, 0)] * count if op.other is None else thread.map(to_memory, thread[op.other])

    def start(vector: _Vector) -> Registers:
        defaults = [thread.undefined(element) if vector.checked else other[r] for r in vector.registers]
        return thread.load_global(op, pointers[vector.registers[0]], vector.whole, defaults)

    def in_parts(vector: _Vector) -> Registers:
        return thread.branch(
            vector.has_parts(masks),
            lambda: to_words([thread.load_global(op, pointers[r], masks[r], [other[r]])[0] for r in vector.registers]),
            lambda: to_words([other[r] for r in vector.registers]),
        )

    # Every vector is on its way before any thread stops to wait for single elements.
    loaded: dict[int, Value] = {}
    distinct = (vector for vector in _vectors(op, thread, masks) if not vector.registers[0] & repeats)
    for vector, values in [(vector, start(vector)) for vector in distinct]:
        if vector.checked:
            values = thread.repack(
                thread.branch(vector.whole, partial(to_words, values), partial(in_parts, vector)), element
            )
        loaded.update(zip(vector.registers, values, strict=True))
    return [from_memory(loaded[register & ~repeats], type) for register in range(count)]


@patterns.lower(tt.Store)
def store(op: tt.Store, thread: Thread) -> None:
    pointers, values = thread[op.ptr], thread.map(to_memory, thread[op.value])
    masks, is_owner = masks_of(thread, op.mask, len(pointers)), thread.is_writer(thread.layout_of(op.ptr.type))
    for vector in _vectors(op, thread, masks):
        group = vector.registers
        thread.store_global(op, pointers[group[0]], [values[r] for r in group], vector.whole & is_owner)
        if vector.checked:
            with thread.when(~vector.whole & vector.has_parts(masks) & is_owner):
                for register in group:
                    thread.store_global(op, pointers[register], [values[register]], masks[register])
