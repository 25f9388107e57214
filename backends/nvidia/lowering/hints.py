"""Prefetching into L2."""

from __future__ import annotations

from tritium.backends.nvidia.lowering.ptx import PtxThread, address
from tritium.ir.gpu.warm import WarmCache
from tritium.ir.llvm import Patterns
from tritium.ir.llvm.conversion.memory import vector_bits
from tritium.ir.tile import tt

patterns = Patterns()

GRANULE = 32


@patterns.lower(WarmCache)
def warm_cache(op: WarmCache, thread: PtxThread) -> None:
    layout, itemsize = op.ptr.type.layout, tt.pointee_of(op.ptr.type).itemsize
    vector = vector_bits(op, layout, 16 // itemsize)
    step = vector[0] if vector else 1
    within = sum(1 << n for n, bit in enumerate(layout.threads) if step <= bit < step * GRANULE // itemsize)
    acts = (thread.id & (within | layout.copies)).eq(0)
    for first, *_ in layout.groups(vector):
        place, base = address(thread[op.ptr][first], 0)
        thread.ptx(f"prefetch.global.L2 {place};", (), [base], when=thread[op.mask][first] & acts)
