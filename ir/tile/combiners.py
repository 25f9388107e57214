"""Recognises the plain combiners of reductions and scans."""

from __future__ import annotations

import math

from tritium.ir.core import Op, Type
from tritium.ir.tile import arith, tt

_IDENTITIES: dict[type[Op], int | float] = {
    **dict.fromkeys((arith.AddI, arith.OrI, arith.XOrI, arith.MaxUI), 0),
    **dict.fromkeys((arith.AndI, arith.MinUI), -1),
    **dict.fromkeys((arith.MulI, arith.MulF), 1),
    **dict.fromkeys((arith.MaxNumF, arith.MinNumF), math.nan),
    arith.AddF: -0.0,
    arith.MaximumF: -math.inf,
    arith.MinimumF: math.inf,
}


def plain_combiner(op: tt.Fold) -> type[arith.Binary] | None:
    """The op that is the whole of a combiner, if there is one."""
    first = op.combiner.first
    is_plain = isinstance(first, arith.Binary) and first.is_commutative and first.next is op.combiner.last
    if is_plain and first and set(first.operands) == set(op.combiner.args):
        assert isinstance(first, arith.Binary)
        return type(first) if op.combiner.terminator.operands == (first.result,) else None
    return None


def identity_of(kind: type[Op] | None, element: Type) -> int | float | None:
    """The number that leaves every other unchanged."""
    if kind in (arith.MaxSI, arith.MinSI):
        return (1 << element.bits - 1) - (kind is arith.MinSI)
    return _IDENTITIES.get(kind) if kind and (element.bits > 8 or issubclass(kind, arith.IntBinary)) else None
