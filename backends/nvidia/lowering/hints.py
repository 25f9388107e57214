"""Hints, which change no result: prefetches into L2, and fences for ptxas's scheduler."""

from __future__ import annotations

from tritium.backends.nvidia.lowering.ptx import PtxThread, address
from tritium.ir.gpu import ttg
from tritium.ir.llvm import Patterns
from tritium.ir.llvm.conversion.memory import masks_of, vector_bits
from tritium.ir.llvm.shared import VECTOR_BYTES
from tritium.ir.tile import tt

patterns = Patterns()

_LINE_BYTES = 128


@patterns.lower(ttg.ScheduleFence)
def schedule_fence(op: ttg.ScheduleFence, thread: PtxThread) -> None:
    """ptxas keeps a profiler's event in its place among all instructions. With an empty mask, none is triggered."""
    thread.ptx("pmevent.mask 0;")


@patterns.lower(ttg.PrefetchCache)
def prefetch(op: ttg.PrefetchCache, thread: PtxThread) -> None:
    """One thread asks for each cache line."""
    layout, pointers, itemsize = op.ptr.type.layout, thread[op.ptr], tt.pointee_of(op.ptr.type).itemsize
    vector = vector_bits(op, layout, VECTOR_BYTES // itemsize)
    step = vector[0] if vector else 1
    line = range(step, step * _LINE_BYTES // itemsize)
    within = sum(1 << position for position, bit in enumerate(layout.threads) if bit in line)
    masks = masks_of(thread, op.mask, len(pointers))
    with thread.when(thread.scalar(op.condition)):
        asks = (thread.id & (within | layout.copies)).eq(0)
        for first, *_ in layout.groups([bit for bit in layout.registers if bit in line]):
            place, base = address(pointers[first], 0)
            thread.ptx(f"prefetch.global.L2 {place};", (), [base], when=masks[first] & asks)
