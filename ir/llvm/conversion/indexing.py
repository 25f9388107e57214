"""Ops whose data say where elements go: gather and histogram."""

from __future__ import annotations

from functools import partial

from tritium.ir.gpu.layouts import Layout, bits_of, dim_mask, span, stride
from tritium.ir.llvm.conversion.memory import masks_of
from tritium.ir.llvm.exchange import without
from tritium.ir.llvm.packing import from_memory, memory_type
from tritium.ir.llvm.patterns import Patterns, Registers
from tritium.ir.llvm.shared import Offsets, load_shared, store_shared
from tritium.ir.llvm.thread import Thread
from tritium.ir.llvm.types import I32, I64
from tritium.ir.tile import tt

patterns = Patterns()

_MOST_SHUFFLES = 4  # for one element; beyond that, shared memory is quicker
_MOST_BYTES = 32768  # of the source at a time


def _row_major(size: int) -> Offsets:
    return {bit: bit for bit in bits_of(size - 1)}


def _off_axis(op: tt.Gather) -> Layout:
    """The result's layout with each bit moved to its place in the source's index, and 0 for those of the axis."""
    layout: Layout = op.result.type.layout
    inner, old, new = stride(layout.shape, op.axis), op.src.type.shape[op.axis], layout.shape[op.axis]

    def move(bits: tuple[int, ...]) -> tuple[int, ...]:
        return tuple(bit if bit < inner else bit // (inner * new) * inner * old for bit in bits)

    return Layout(op.src.type.shape, move(layout.registers), move(layout.lanes), move(layout.warps))


def _by_shuffles(op: tt.Gather) -> bool:
    """Whether every candidate for an element is in the same warp, in one of a few known registers."""
    source, fixed, axis = op.src.type.layout, _off_axis(op), dim_mask(op.src.type.shape, op.axis)
    return (
        all(old in (0, new) for old, new in zip(source.warps, fixed.warps, strict=True))
        and not set(fixed.threads) & set(source.registers)
        and 1 << sum(bool(bit & axis) for bit in source.registers) <= _MOST_SHUFFLES
    )


def _gather_scratch(op: tt.Gather) -> int:
    return 0 if _by_shuffles(op) else min(_MOST_BYTES, max(16, op.src.type.nbytes))


@patterns.lower(tt.Gather, scratch=_gather_scratch)
def gather(op: tt.Gather, thread: Thread) -> Registers:
    shape, fixed = op.src.type.shape, _off_axis(op)
    first, inner = thread.linear(thread.id, fixed.threads), stride(shape, op.axis)
    wanted = [
        (first + index) ^ (position.resize(I32) & shape[op.axis] - 1) * inner
        for index, position in zip(fixed.indices, thread[op.indices], strict=True)
    ]
    if not _by_shuffles(op):
        return _through_shared(op, thread, wanted)
    source, values = op.src.type.layout, thread[op.src]
    candidates = [bit for bit in source.registers if bit & dim_mask(shape, op.axis)]
    lane_bases = [1 << source.lanes.index(bit) if bit in source.lanes else 0 for bit in bits_of(op.src.type.size - 1)]
    results = []
    for index, element in zip(fixed.indices, wanted, strict=True):
        shuffle = partial(thread.shuffle, lane=thread.linear(element, lane_bases))
        found = [values[source.register_of[index & sum(source.registers) | step]] for step in span(candidates)]
        found = [thread.by_words(value, shuffle) for value in found]
        for bit in candidates:
            found = [(element & bit).ne(0).select(high, low) for low, high in zip(found[::2], found[1::2], strict=True)]
        results += found
    return results


def _through_shared(op: tt.Gather, thread: Thread, wanted: Registers) -> Registers:
    """Stores the source, a slab at a time, and takes from each slab the wanted elements that lie in it."""
    source, values, scratch = op.src.type.layout.local, thread[op.src], thread.scratch(op)
    type, slab = values[0].type, min(op.src.type.size, _MOST_BYTES // op.src.type.itemsize)
    part, element = without(source, -slab), memory_type(type)
    results: Registers = []
    for start in range(0, op.src.type.size, slab):
        if start:
            thread.barrier()
        held = [values[source.register_of[start & sum(source.registers) | index]] for index in part.indices]
        takes_part = (thread.linear(thread.id, source.threads) & -slab).eq(start & sum(source.threads))
        store_shared(thread, scratch, _row_major(slab), part, held, thread.is_owner(source) & takes_part)
        thread.barrier()
        found = [thread.load(element, thread.gep(scratch, index & slab - 1, element.bytes)) for index in wanted]
        results = [(index >= start).select(*pair) for index, *pair in zip(wanted, found, results or found, strict=True)]
    return [from_memory(value, type) for value in results]


@patterns.lower(tt.Histogram, scratch=lambda op: max(16, 4 * op.result_type.size))
def histogram(op: tt.Histogram, thread: Thread) -> Registers:
    layout, bins, scratch = op.result_type.layout, op.result_type.size, thread.scratch(op)
    whole = Layout.of(layout.shape, layout.lanes, layout.warps)  # Each block counts into every bin.
    store_shared(thread, scratch, _row_major(bins), whole, [thread.i32(0)] * len(whole.indices))
    thread.barrier()
    values, is_owner = thread[op.src], thread.is_owner(op.src.type.layout.local)
    for value, mask in zip(values, masks_of(thread, op.mask, len(values)), strict=True):
        index = value.resize(I64 if value.type is I64 else I32)
        with thread.when(mask & is_owner & index.compare("ult", bins)):
            thread.increment_shared(thread.gep(scratch, index.resize(I32), 4))
    thread.barrier()
    counts = load_shared(thread, scratch, _row_major(bins), layout, I32)
    return [count.resize(thread.type_of(op.result_type)) for count in counts]
