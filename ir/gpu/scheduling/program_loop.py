"""Has one block run several programs, one after another."""

from __future__ import annotations

from collections.abc import Callable, Sequence

from tritium.ir.core import Builder, Op, Value
from tritium.ir.gpu import ttg
from tritium.ir.tile import scf, tt


def loop_over_programs(
    b: Builder,
    ops: Sequence[Op],
    bounds: tuple[Value, Value, Value],
    sizes: Sequence[Value],
    ids_of: Callable[[Value], Sequence[Value]],
) -> scf.For:
    """Moves `ops` into a new loop. There the grid has `sizes`, and `ids_of(index)` builds the program's ids."""
    queries = [inner for op in ops for inner in op.walk() if isinstance(inner, tt.GridQuery)]
    loop = b.insert(scf.For.empty(*bounds))
    loop.attrs[scf.NUM_STAGES] = 1
    ttg.IndependentIterations().attach(loop)
    with b.inside(loop.body):
        ids = ids_of(loop.index)
        for op in (*ops, scf.Yield()):
            b.insert(op)
    for query in queries:
        query.replace_with((ids if isinstance(query, tt.ProgramId) else sizes)[query.axis])
    return loop
