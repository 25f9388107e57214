"""Wide accesses where the length or the alignment of a row is known only at run time.

An access that is marked `checked` is lowered as vectors that are each tested when they run; one that is not whole is
moved element by element. So it is right whatever this pass believes, and fast if nearly all its vectors are whole.

- `masked`: the addresses are aligned, and only a mask such as `column < 1001` cuts one vector in two.
- `shifted`: the row starts anywhere, and `shifted_rows` has turned the tile to align all its vectors but one.

    %x = tt.load %p, %m {vector_widths = [1]}    =>    %x = tt.load %p, %m {vector_widths = [8], checked = "masked"}
"""

from __future__ import annotations

from tritium.ir.core import Module, Op, Remark, Value, erase_dead, register_pass
from tritium.ir.gpu import ttg
from tritium.ir.gpu.accesses.coalescing import VECTOR_BYTES, fastest_dim
from tritium.ir.gpu.accesses.shifted_rows import ShiftedRows, restore_order
from tritium.ir.tile import arith, scf, tt
from tritium.ir.tile.access import AccessAnalysis

_SHORTEST_ROW = 1024
"""A warp with one broken vector runs the narrow accesses too, so most warps of a row must have none."""


@register_pass("widen-partial-vectors", takes=ttg.Phase.ANNOTATED)
def widen_partial_vectors(module: Module) -> None:
    """Vectorises the accesses that a mask or an unknown alignment keeps narrow."""
    lanes, warps = ttg.KernelInfo.threads_at(module)
    for function in tt.functions(module):
        ops = list(function.body.walk())
        narrow = [op for op in ops if isinstance(op, tt.Load | tt.Store) and is_narrow(op, lanes * warps)]
        if not narrow or any(map(_copies_ahead, ops)):
            continue
        analysis = AccessAnalysis(function)
        rows: dict[int, list[tt.Load | tt.Store]] = {}
        for op in narrow:
            rows.setdefault(op.data_type.shape[fastest_dim(op)], []).append(op)
        # Rows of one length will share a layout, and narrow accesses in a layout for wide ones are slower still.
        unaligned = [length for length, accesses in rows.items() if not widen_aligned(accesses, analysis)]
        plans = [_plan_shift(length, rows[length], analysis, lanes * warps) for length in unaligned]
        reductions = []
        for plan in filter(None, plans):
            reductions += [(op, shift, plan.width, lanes * warps) for op, shift in plan.apply()]
            for access in plan.accesses:
                _mark(access, "shifted", 0, plan.width)
            erase_dead(function.body)
        for reduction in reductions:
            restore_order(*reduction)


def widen_aligned(accesses: list[tt.Load | tt.Store], analysis: AccessAnalysis) -> bool:
    """Marks all of the accesses, if nothing but a mask that ends each row keeps them narrow."""
    plans = []
    for op in accesses:
        dim = fastest_dim(op)
        width = min(analysis.facts(op.ptr).aligned_run(dim), VECTOR_BYTES // op.data_type.itemsize)
        if width == 1 or not _is_prefix(op.mask, dim, width, analysis):
            return False
        plans.append((op, dim, width))
    for op, dim, width in plans:
        _mark(op, "masked", dim, width)
    return True


def _plan_shift(
    length: int, accesses: list[tt.Load | tt.Store], analysis: AccessAnalysis, threads: int
) -> ShiftedRows | None:
    plan = ShiftedRows.plan((length,), analysis, threads) if all(op.data_type.rank == 1 for op in accesses) else None
    return plan if plan and all(_is_prefix(op.mask, 0, length, analysis) for op in plan.accesses) else None


def is_narrow(op: tt.Load | tt.Store, threads: int, shortest_row: int = _SHORTEST_ROW) -> bool:
    data = op.data_type
    if data.size < 4 * threads or data.itemsize > 4 or getattr(op, "is_volatile", False):
        return False
    dim = fastest_dim(op)
    return bool(data.shape[dim] >= shortest_row and ttg.AccessFacts.of(op).vector_widths[dim] == 1)


def _copies_ahead(op: Op) -> bool:
    """Whether loads may become asynchronous copies, which not every chip can cut short."""
    return isinstance(op, tt.Dot) or op.attrs.get(scf.NUM_STAGES, 1) > 1


def _mark(op: tt.Load | tt.Store, kind: str, dim: int, width: int) -> None:
    widths = tuple(width if other == dim else 1 for other in range(op.data_type.rank))
    ttg.AccessFacts.update(op, vector_widths=widths, checked=kind)
    Remark.add(op, "vectors are checked at run time, and split if they are not whole")


def _is_prefix(mask: Value | None, dim: int, length: int, analysis: AccessAnalysis) -> bool:
    """Whether, in each run of `length` along `dim`, no true element follows a false one."""
    if mask is None or analysis.facts(mask).constancy[dim] >= length:
        return True
    op = mask.op
    if isinstance(op, arith.AndI | arith.OrI | tt.Broadcast):
        return all(_is_prefix(operand, dim, length, analysis) for operand in op.operands)
    if isinstance(op, tt.ExpandDims):
        return _is_prefix(op.src, dim - (dim > op.axis), length, analysis)
    if not isinstance(op, arith.CmpI) or op.predicate in ("eq", "ne"):
        return False
    index, bound = (op.lhs, op.rhs) if op.predicate[1] == "l" else (op.rhs, op.lhs)
    return analysis.facts(index).aligned_run(dim) >= length <= analysis.facts(bound).constancy[dim]
