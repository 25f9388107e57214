"""Loads and stores of global memory, in vectors as wide as the access analysis and the layout allow.

The vectors of a `ragged` access are only likely to be whole (`ir/gpu/ragged.py`). Each is checked as the kernel runs.
"""

from __future__ import annotations

from functools import partial

from tritium.ir import core
from tritium.ir.core import Op
from tritium.ir.gpu.layout import Layout, dim_bits, log2
from tritium.ir.llvm.packing import from_memory, memory_type, to_memory, to_words
from tritium.ir.llvm.patterns import Patterns, Registers
from tritium.ir.llvm.shared import VECTOR_BYTES
from tritium.ir.llvm.thread import Thread
from tritium.ir.llvm.types import I1, I32, I64
from tritium.ir.llvm.values import Value
from tritium.ir.tile import tt

patterns = Patterns()


def vector_bits(op: Op, layout: Layout, most: int) -> list[int]:
    """The index bits of the longest vector, of at most `most` elements, that one instruction of `op` can move."""
    widths = op.attrs.get("vector_widths", ())[: len(layout.shape)]
    lengths = [(min(width, layout.run(dim), most), dim) for dim, width in enumerate(widths)]
    if not lengths:
        return []
    length, dim = max(lengths)
    return dim_bits(layout.shape, dim)[: log2(length)]


def masks_of(thread: Thread, mask: core.Value | None, count: int) -> Registers:
    return [thread.constant(I1, 1)] * count if mask is None else thread[mask]


def _whole_or_parts(op: Op, pointers: Registers, masks: Registers, itemsize: int) -> tuple[Value, Value | None]:
    """Whether to move these elements as one vector, and whether to move them one by one; None if that is never so."""
    if "ragged" not in op.attrs or len(pointers) == 1:
        return masks[0], None
    (first, start), (last, end) = pointers[0].split(), pointers[-1].split()
    thread, size = first.emitter, itemsize * len(pointers)
    fits = thread.constant(I1, 1)
    if op.attrs["ragged"] == "rotated":
        distance = last.bitcast(I64) - first.bitcast(I64) + (end - start)
        fits = distance.eq(size - itemsize) & ((first.bitcast(I64).trunc(I32) + start % size) & size - 1).eq(0)
    # Along neighbouring elements, the mask of a ragged access goes only from true to false.
    whole = fits & masks[-1]
    parts = ~fits | masks[0] & ~masks[-1]
    return whole, None if parts.constant == 0 else parts


@patterns.lower(tt.Load)
def load(op: tt.Load, thread: Thread) -> Registers:
    layout, type, pointers = thread.layout_of(op.ptr.type), thread.type_of(op.result.type), thread[op.ptr]
    element, count = memory_type(type), len(pointers)
    masks = masks_of(thread, op.mask, count)
    other = [thread.encoded(element, 0)] * count if op.other is None else thread.map(to_memory, thread[op.other])

    def one_by_one(group: list[int]) -> Registers:
        return to_words([thread.load_global(op, pointers[r], masks[r], [other[r]])[0] for r in group])

    # Every vector is on its way before any thread stops to wait for single elements.
    started = []
    for group in layout.groups(vector_bits(op, layout, VECTOR_BYTES // element.bytes)):
        whole, parts = _whole_or_parts(op, [pointers[r] for r in group], [masks[r] for r in group], element.bytes)
        started.append((group, parts, thread.load_global(op, pointers[group[0]], whole, [other[r] for r in group])))
    loaded: dict[int, Value] = {}
    for group, parts, values in started:
        if parts is not None:
            values = thread.repack(thread.branch(parts, partial(one_by_one, group), partial(to_words, values)), element)
        loaded.update(zip(group, values, strict=True))
    return [from_memory(loaded[register], type) for register in range(count)]


@patterns.lower(tt.Store)
def store(op: tt.Store, thread: Thread) -> None:
    layout, pointers, values = thread.layout_of(op.ptr.type), thread[op.ptr], thread.map(to_memory, thread[op.value])
    masks, is_owner = masks_of(thread, op.mask, len(pointers)), thread.is_owner(layout)
    itemsize = values[0].type.bytes
    for group in layout.groups(vector_bits(op, layout, VECTOR_BYTES // itemsize)):
        whole, parts = _whole_or_parts(op, [pointers[r] for r in group], [masks[r] for r in group], itemsize)
        thread.store_global(op, pointers[group[0]], [values[r] for r in group], whole & is_owner)
        if parts is not None:
            with thread.when(parts & is_owner):
                for register in group:
                    thread.store_global(op, pointers[register], [values[register]], masks[register])
