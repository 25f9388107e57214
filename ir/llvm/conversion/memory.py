"""Loads and stores of global memory, in vectors as wide as the access analysis and the layout allow."""

from __future__ import annotations

from tritium.ir import core
from tritium.ir.core import Op
from tritium.ir.gpu.layout import Layout, dim_bits, log2
from tritium.ir.llvm.patterns import Patterns, Registers
from tritium.ir.llvm.shared import VECTOR_BYTES, from_memory, memory_type, to_memory
from tritium.ir.llvm.thread import Thread
from tritium.ir.llvm.types import I1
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


@patterns.lower(tt.Load)
def load(op: tt.Load, thread: Thread) -> Registers:
    layout, type, pointers = thread.layout_of(op.ptr.type), thread.type_of(op.result.type), thread[op.ptr]
    element = memory_type(type)
    masks = masks_of(thread, op.mask, len(pointers))
    other = (
        [thread.encoded(element, 0)] * len(pointers) if op.other is None else thread.map(to_memory, thread[op.other])
    )
    loaded: dict[int, Value] = {}
    for group in layout.groups(vector_bits(op, layout, VECTOR_BYTES // element.bytes)):
        values = thread.load_global(op, pointers[group[0]], masks[group[0]], [other[register] for register in group])
        loaded.update(zip(group, values, strict=True))
    return [from_memory(loaded[register], type) for register in range(len(pointers))]


@patterns.lower(tt.Store)
def store(op: tt.Store, thread: Thread) -> None:
    layout, pointers, values = thread.layout_of(op.ptr.type), thread[op.ptr], thread.map(to_memory, thread[op.value])
    masks, is_owner = masks_of(thread, op.mask, len(pointers)), thread.is_owner(layout)
    for group in layout.groups(vector_bits(op, layout, VECTOR_BYTES // values[0].type.bytes)):
        vector = [values[register] for register in group]
        thread.store_global(op, pointers[group[0]], vector, masks[group[0]] & is_owner)
