"""Lets each block run one program after another, so that its producer fetches the next one's tiles early.

    body(program_id)      =>      for id in range(block_id, programs, blocks): body(id)

The launcher starts only as many blocks as the device holds at once. That gives up the hardware's load balancing, so
it is done only where all programs do the same work, and never where programs could wait for one another.
"""

from __future__ import annotations

from collections import Counter

from tritium.backends.nvidia import nvg
from tritium.backends.nvidia.passes.specialize import dependencies
from tritium.ir.core import Builder, Module, Op, Region, i32, register_pass
from tritium.ir.gpu import ttg
from tritium.ir.gpu.dots import chained_dots
from tritium.ir.gpu.run_ahead import synchronises
from tritium.ir.tile import arith, build, scf, tt

PAIR_BYTES = 32768
"""With less in an iteration, waiting for the other block costs more than sharing saves."""


@register_pass("nvidia-make-persistent")
def make_persistent(module: Module, pairs: bool = False) -> None:
    """Adds the sizes of the user's grid as the last three parameters, and sets `nvg.persistent`.

    With `pairs`, a kernel of large tiles runs two neighbouring programs in each cluster, which can then share loads.
    The attribute's value is the programs per cluster.
    """
    kernel = tt.kernel_of(module)
    if not _is_worthwhile(kernel):
        return
    # Chained dots are bound by the arithmetic between them, and only lose by waiting for another block.
    can_pair = pairs and "ttg.num-ctas" not in module.attrs and not chained_dots(module)
    together = 2 if can_pair and _has_large_tiles(kernel) else 1
    module.attrs["nvg.persistent"] = together
    if together > 1:
        module.attrs["ttg.num-ctas"] = together
    ops = [op for op in kernel.body if not op.is_terminator]
    queries = list(kernel.body.find(tt.GridQuery))
    sizes = [kernel.body.add_arg(i32, f"programs_{axis}") for axis in "xyz"]

    b = Builder.before(kernel.body.terminator)
    plane = b(arith.MulI(sizes[0], sizes[1]))
    rounds = build.with_constant(b, arith.DivUI, b(arith.MulI(plane, sizes[2])), together)
    rank = b(ttg.ClusterRank()) if together > 1 else arith.constant(b, 0)
    loop = b.insert(scf.For.empty(b(tt.ProgramId(0)), rounds, b(tt.NumPrograms(0))))
    loop.attrs.update({"tt.num_stages": 1, "independent": True})
    with b.inside(loop.body):
        program = b(arith.AddI(build.with_constant(b, arith.MulI, loop.index, together), rank))
        row = b(arith.DivUI(program, sizes[0]))
        ids = [b(arith.RemUI(program, sizes[0])), b(arith.RemUI(row, sizes[1])), b(arith.DivUI(row, sizes[1]))]
        for op in (*ops, scf.Yield()):
            b.insert(op)
    for query in queries:
        query.replace_with((ids if isinstance(query, tt.ProgramId) else sizes)[query.axis])


def _has_large_tiles(kernel: tt.Func) -> bool:
    per_iteration: Counter[Region] = Counter()
    for load in kernel.body.find(nvg.TmaLoad):
        if isinstance(load.parent.owner, scf.For):
            per_iteration[load.parent] += load.result.type.size * load.result.type.itemsize
    return max(per_iteration.values(), default=0) >= PAIR_BYTES


def _is_worthwhile(kernel: tt.Func) -> bool:
    ops = list(kernel.body.walk())
    if any(synchronises(op) or _may_see_block(op) for op in ops):
        return False
    loads = [op for op in ops if isinstance(op, nvg.TmaLoad) and any(isinstance(a, scf.For) for a in op.ancestors())]
    deciding = (op for load in loads for op in dependencies((), load))
    return bool(loads) and not any(isinstance(op, tt.ProgramId | tt.Load | scf.While) for op in deciding)


def _may_see_block(op: Op) -> bool:
    """Whether `op` may read the hardware's block number, which is no longer the program's."""
    text = op.asm if isinstance(op, tt.InlineAsm) else op.symbol if isinstance(op, tt.ExternElementwise) else ""
    return isinstance(op, tt.Print | tt.Assert) or "%" in text or "sreg" in text
