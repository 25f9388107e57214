"""Lets each block run one program after another, so that its producer fetches the next one's tiles early.

    body(program_id)      =>      for id in range(block_id, programs, blocks): body(id)

The launcher starts only as many blocks as the device holds at once. That gives up the hardware's load balancing, so
it is done only where all programs do the same work, and never where programs could wait for one another.
"""

from __future__ import annotations

from tritium.backends.nvidia import nvg
from tritium.backends.nvidia.passes.specialize import dependencies
from tritium.ir.core import Builder, Module, Op, i32, register_pass
from tritium.ir.gpu.run_ahead import synchronises
from tritium.ir.tile import arith, scf, tt


@register_pass("nvidia-make-persistent")
def make_persistent(module: Module) -> None:
    """Adds the three sizes of the user's grid as the kernel's last parameters, and sets `nvg.persistent`."""
    kernel = tt.kernel_of(module)
    if not _is_worthwhile(kernel):
        return
    module.attrs["nvg.persistent"] = True
    ops = [op for op in kernel.body if not op.is_terminator]
    queries = list(kernel.body.find(tt.GridQuery))
    sizes = [kernel.body.add_arg(i32, f"programs_{axis}") for axis in "xyz"]

    b = Builder.before(kernel.body.terminator)
    plane = b(arith.MulI(sizes[0], sizes[1]))
    loop = b.insert(scf.For.empty(b(tt.ProgramId(0)), b(arith.MulI(plane, sizes[2])), b(tt.NumPrograms(0))))
    loop.attrs.update({"tt.num_stages": 1, "independent": True})
    with b.inside(loop.body):
        row = b(arith.DivUI(loop.index, sizes[0]))
        ids = [b(arith.RemUI(loop.index, sizes[0])), b(arith.RemUI(row, sizes[1])), b(arith.DivUI(row, sizes[1]))]
        for op in (*ops, scf.Yield()):
            b.insert(op)
    for query in queries:
        query.replace_with((ids if isinstance(query, tt.ProgramId) else sizes)[query.axis])


def _is_worthwhile(kernel: tt.Func) -> bool:
    ops = list(kernel.body.walk())
    if any(
        synchronises(op)
        or isinstance(op, tt.Print | tt.Assert | tt.InlineAsm | tt.ExternElementwise)
        and _may_see_block(op)
        for op in ops
    ):
        return False
    loads = [op for op in ops if isinstance(op, nvg.TmaLoad) and any(isinstance(a, scf.For) for a in op.ancestors())]
    deciding = (op for load in loads for op in dependencies((), load))
    return bool(loads) and not any(isinstance(op, tt.ProgramId | tt.Load | scf.While) for op in deciding)


def _may_see_block(op: Op) -> bool:
    """Whether `op` may read the hardware's block number, which is no longer the program's."""
    return isinstance(op, tt.Print | tt.Assert) or "%" in getattr(op, "asm", "")
