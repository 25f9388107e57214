"""Folds of pointers, of masks that are constant, and of checks that always pass."""

from __future__ import annotations

from tritium.ir.core import Builder, Outcome, PointerType
from tritium.ir.tile import arith, tt
from tritium.ir.tile.folds.floats import is_exactly
from tritium.ir.tile.folds.integers import integer_of
from tritium.ir.tile.folds.matching import Folds

rules = Folds()


@rules.on_unhinted(tt.AddPtr, tt.Advance)
def stay(op: tt.AddPtr | tt.Advance, b: Builder) -> Outcome:
    return op.ptr if all(integer_of(offset) == 0 for offset in op.operands[1:]) else None


@rules.on(tt.Load)
def load(op: tt.Load, b: Builder) -> Outcome:
    mask = integer_of(op.mask)
    if mask == 0 and (op.other or not isinstance(op.result.type.element, PointerType)):
        return op.other or arith.constant(b, 0, op.result.type)
    if mask == 1 or is_exactly(op.other, 0):
        op.other, op.mask = None, None if mask == 1 else op.mask
        return True
    return None


@rules.on(tt.Store, tt.AtomicRMW)
def write(op: tt.Store | tt.AtomicRMW, b: Builder) -> Outcome:
    mask = integer_of(op.mask)
    if mask == 1:
        op.mask = None
        return True
    return [] if mask == 0 and isinstance(op, tt.Store) else None


@rules.on(tt.Assert, tt.Assume)
def always_holds(op: tt.Assert | tt.Assume, b: Builder) -> Outcome:
    return [] if integer_of(op.condition) == 1 else None
