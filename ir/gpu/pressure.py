"""Estimates how many registers a thread needs for its tensors, once they have layouts."""

from __future__ import annotations

from tritium.ir.core import Op, Region, Value
from tritium.ir.gpu import ttg
from tritium.ir.tile import arith, scf, tt


def registers_of(value: Value) -> int:
    """The 32-bit registers that `value` keeps occupied."""
    op = value.op
    if value.type.layout is None or value.type.bits == 1 or isinstance(op, arith.Constant | tt.Splat | tt.MakeRange):
        return 0
    if isinstance(op, tt.Broadcast | tt.ExpandDims):
        return registers_of(op.src)
    return -(-len(value.type.layout.indices) * value.type.bits // 32)


def peak_at_products(region: Region, outside: frozenset[Value] = frozenset()) -> int:
    """The most registers that are live across a matrix product. Elsewhere the assembler can work piece by piece."""
    live, peak = set(outside), 0
    for op in reversed(region):
        if isinstance(op, ttg.MatrixProduct):
            peak = max(peak, sum(map(registers_of, live | {op.a})))
        live.difference_update(op.results)
        if op.regions:
            throughout = frozenset(live if isinstance(op, scf.If) else live.union(op.captures()))
            peak = max(peak, *(peak_at_products(inner, throughout) for inner in op.regions))
            live.update(op.captures())
        live.update(op.operands)
    return peak


def peak_in(loop: Op) -> int:
    return peak_at_products(loop.regions[0], frozenset(loop.captures()))
