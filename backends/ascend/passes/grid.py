"""Grids of more programs than a launch has blocks."""

from __future__ import annotations

from tritium.backends.ascend.passes.signature import add_parameter
from tritium.ir.core import Builder, Module, i32, i64, register_pass
from tritium.ir.tile import arith, build, scf, tt


@register_pass("npu-fold-grid")
def fold_grid(module: Module) -> None:
    """Makes each block of a one-dimensional launch run many programs. The grid's sizes become parameters.

    body(program_id)    ->    for n in range(block, x * y * z, blocks): body((n % x, n // x % y, n // x // y))
    """
    function = tt.kernel_of(module)
    ops, queries = list(function.body)[:-1], list(function.body.find(tt.GridQuery))
    sizes = [add_parameter(function, i32, ("grid", axis), f"grid_{name}") for axis, name in enumerate("xyz")]
    b = Builder.at_start(function.body)
    block, blocks, x, y, z = (build.resize(b, n, i64) for n in (b(tt.ProgramId(0)), b(tt.NumPrograms(0)), *sizes))
    loop = b.insert(scf.For.empty(block, b(arith.MulI(b(arith.MulI(x, y)), z)), blocks))
    with b.inside(loop.body):
        row = b(arith.DivSI(loop.index, x))
        places = b(arith.RemSI(loop.index, x)), b(arith.RemSI(row, y)), b(arith.DivSI(row, y))
        ids = [build.resize(b, place, i32) for place in places]
        for op in (*ops, scf.Yield()):
            b.insert(op)
    for query in queries:
        query.replace_with((ids if isinstance(query, tt.ProgramId) else sizes)[query.axis])
