"""Estimates how many registers a thread needs for its tensors, once they have layouts."""

from __future__ import annotations

from tritium.ir.core import Op, PointerType, Region, Value
from tritium.ir.gpu import ttg
from tritium.ir.gpu.matrix import FMA, Mma
from tritium.ir.tile import arith, scf, tt

_WHOLE = (ttg.MatrixProduct, tt.Fold, tt.Store)
"""The ops at which tiles must exist whole. Between them, the assembler can work piece by piece."""
_INDEX_DEPTH = 8


def registers_of(value: Value, depth: int = _INDEX_DEPTH) -> int:
    """The 32-bit registers that `value` keeps occupied. Addresses and indices are rebuilt where they are needed."""
    op, type = value.op, value.type
    is_free = isinstance(op, arith.Constant | tt.Splat | tt.MakeRange) or isinstance(type.element, PointerType)
    if type.layout is None or type.bits == 1 or is_free:
        return 0
    if isinstance(op, tt.Broadcast | tt.ExpandDims):
        return registers_of(op.src, depth)
    own = -(-len(type.layout.indices) * type.bits // 32)
    if depth and isinstance(op, arith.AddI | arith.SubI | arith.MulI | arith.ExtSI):
        return min(own, sum(registers_of(operand, depth - 1) for operand in op.operands))
    return own


def _needed_whole(op: Op) -> list[Value]:
    if isinstance(op, ttg.MatrixProduct):
        return [] if isinstance(op, Mma) and op.instruction == FMA.name else [op.a]
    return [op.value] if isinstance(op, tt.Store) else []


def peak(region: Region, at: tuple[type[Op], ...] = _WHOLE, outside: frozenset[Value] = frozenset()) -> int:
    """The most registers that are live across an op of the kinds `at`."""
    live, most = set(outside), 0
    for op in reversed(region):
        if isinstance(op, at):
            most = max(most, sum(map(registers_of, live.union(_needed_whole(op)))))
        live.difference_update(op.results)
        if op.regions:
            throughout = frozenset(live if isinstance(op, scf.If) else live.union(op.captures()))
            most = max(most, *(peak(inner, at, throughout) for inner in op.regions))
            live.update(op.captures())
        live.update(op.operands)
    return most


def peak_at_products(region: Region, outside: frozenset[Value] = frozenset()) -> int:
    return peak(region, (ttg.MatrixProduct,), outside)


def peak_in(loop: Op) -> int:
    return peak_at_products(loop.regions[0], frozenset(loop.captures()))
