"""Wide asynchronous copies of rows that are aligned, but that a mask ends anywhere."""

from __future__ import annotations

from tritium.ir.core import Module, register_pass
from tritium.ir.gpu import ttg
from tritium.ir.gpu.accesses.partial_vectors import is_narrow, widen_aligned
from tritium.ir.gpu.scheduling.prefetch import stages_of
from tritium.ir.tile import scf, tt
from tritium.ir.tile.access import AccessAnalysis


@register_pass("widen-partial-copies", takes=ttg.Phase.ANNOTATED)
def widen_partial_copies(module: Module, num_stages: int = 3) -> None:
    """Vectorises the loads that will be asynchronous copies, for a chip whose copies can stop inside a vector."""
    lanes, warps = ttg.KernelInfo.threads_at(module)
    for function in tt.functions(module):
        loops = (loop for loop in function.body.find(scf.For) if stages_of(loop, num_stages) > 1)
        loads = [op for loop in loops for op in loop.body if isinstance(op, tt.Load) and op.mask]
        narrow = [op for op in loads if is_narrow(op, lanes * warps, 1) and op.data_type.bits >= 8]
        if narrow:
            analysis = AccessAnalysis(function)
            for load in narrow:
                widen_aligned([load], analysis)
