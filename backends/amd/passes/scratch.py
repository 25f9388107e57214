"""Keeps the scratch memory of a loop's reductions and conversions apart, where LDS has room to spare.

An op that reuses bytes must wait at a barrier for those who still read them, in every iteration.
"""

from __future__ import annotations

from tritium.ir.core import Module, Op, register_pass
from tritium.ir.gpu import ttg
from tritium.ir.gpu.memory.allocate import lives_of, place, total_bytes
from tritium.ir.tile import scf, tt

_RESIDENT_WAVES = 8
"""Two for each SIMD. A loop of products seldom leaves registers for more."""


@register_pass("amd-separate-scratch", takes=ttg.Phase.ALLOCATED)
def separate_scratch(module: Module) -> None:
    """Has the scratch memory of each op in a loop of products last as long as that loop, or else of each reduction."""
    info, lives = ttg.KernelInfo.of(module), lives_of(module)
    position = {op: index for index, op in enumerate(module.body.walk())}

    def throughout_loop(life: ttg.Life) -> ttg.Life:
        loop = life.op.parent.owner
        if isinstance(life.op, ttg.LocalAlloc) or not isinstance(loop, scf.For):
            return life
        if not any(isinstance(op, ttg.MatrixProduct) for op in loop.body):
            return life
        return life._replace(first=min(life.first, position[loop]), last=max(life.last, position[loop.body.terminator]))

    resident = max(1, min(info.chip.shared_bytes // max(1, info.shared_bytes), _RESIDENT_WAVES // info.warps))
    for kinds in (Op, tt.Fold):
        longer = [throughout_loop(life) if isinstance(life.op, kinds) else life for life in lives]
        if longer != lives and (total := total_bytes(longer)) * resident <= info.chip.shared_bytes:
            for offset, life in place(longer):
                ttg.Allocation(offset, life.size).attach(life.op)
            ttg.KernelInfo.update(module, shared_bytes=total)
            return
