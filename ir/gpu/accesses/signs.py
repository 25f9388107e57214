"""Divides without signs where the dividend cannot be negative.

    load(p + (i - 768) % 64, mask=i >= 768)    =>    load(p + remui(i - 768, 64), mask=i >= 768)

Signed division takes more instructions, and breaks a vector of negative indices apart. Concatenations are written as
above, and what their addresses are outside the mask does not matter.
"""

from __future__ import annotations

from collections.abc import Iterator

from tritium.ir.core import Builder, Module, Op, Value, erase_dead, register_pass
from tritium.ir.tile import arith, tt
from tritium.ir.tile.access import AccessAnalysis
from tritium.ir.tile.folds.integers import integer_of

_UNSIGNED: dict[type[Op], type[arith.IntBinary]] = {arith.DivSI: arith.DivUI, arith.RemSI: arith.RemUI}
_DEEPEST = 32
"""An unrolled loop may advance a pointer, or narrow a mask, thousands of times."""


def _is_candidate(op: Op | None) -> bool:
    return isinstance(op, arith.DivSI | arith.RemSI) and (integer_of(op.rhs) or 0) > 0


def drop_known_signs(analysis: AccessAnalysis) -> None:
    """Uses only the guards that the analysis has needed anyway. It is of no use afterwards."""
    divisions = [op for op in analysis.function.body.walk() if _is_candidate(op)]
    proofs = [analysis.ranges.non_negative(op.operands[0]) for op in divisions]
    for op, guards in zip(divisions, proofs, strict=True):
        if guards is not None and all(guard in analysis.guards for guard in guards):
            unsigned = Builder.before(op).insert(_UNSIGNED[type(op)](*op.operands))
            unsigned.attrs.update(op.attrs)
            op.replace_with(unsigned.result)


@register_pass("drop-masked-signs")
def drop_masked_signs(module: Module) -> None:
    """In the address of a load, divides without signs what the load's mask keeps from being negative."""
    if any(_is_candidate(op) and _lowered(op.operands[0]) for op in module.body.walk()):
        for load in list(module.body.find(tt.Load)):
            if load.mask and (bounds := dict(_lower_bounds(load.mask))):
                load.ptr = _Address(load, bounds).of(load.ptr)
        erase_dead(module.body)


def _lowered(value: Value) -> tuple[Value, int] | None:
    """`value` as another less a positive constant."""
    if isinstance(op := value.op, arith.AddI | arith.SubI) and (number := integer_of(op.rhs)):
        amount = number if isinstance(op, arith.SubI) else -number
        return (op.lhs, amount) if amount > 0 else None
    return None


def _lower_bounds(mask: Value, depth: int = 0) -> Iterator[tuple[Value, int]]:
    op = mask.op
    if isinstance(op, arith.AndI | tt.Broadcast | tt.Splat) and depth < _DEEPEST:
        for operand in op.operands:
            yield from _lower_bounds(operand, depth + 1)
    elif isinstance(op, arith.CmpI) and op.predicate in ("sge", "sgt") and (bound := integer_of(op.rhs)) is not None:
        yield op.lhs.op.src if isinstance(op.lhs.op, arith.ExtSI) else op.lhs, bound + (op.predicate == "sgt")


class _Address:
    """Follows only ops under which an element keeps its place, so that it stays under the same element of the mask."""

    def __init__(self, load: tt.Load, bounds: dict[Value, int]) -> None:
        self._b, self._bounds = Builder.before(load), bounds
        self._known: dict[Value, Value] = {}

    def of(self, value: Value, depth: int = 0) -> Value:
        if value not in self._known:
            self._known[value] = self._rebuilt(value, depth) if depth < _DEEPEST else value
        return self._known[value]

    def _rebuilt(self, value: Value, depth: int) -> Value:
        op = value.op
        if not isinstance(op, arith.IntBinary | arith.ExtSI | tt.AddPtr | tt.Broadcast | tt.Splat):
            return value
        if _is_candidate(op) and (lowered := _lowered(op.operands[0])):
            return (
                self._b(_UNSIGNED[type(op)](*op.operands)) if self._bounds.get(lowered[0], 0) >= lowered[1] else value
            )
        changed = {operand: new for operand in op.operands if (new := self.of(operand, depth + 1)) is not operand}
        return self._b(op.clone(changed)) if changed else value
