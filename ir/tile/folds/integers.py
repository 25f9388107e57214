"""Folds of integer arithmetic, comparisons and selects."""

from __future__ import annotations

import operator
from collections.abc import Callable

from tritium.ir.core import Builder, IntType, Op, Outcome, Type, Value, i1
from tritium.ir.tile import arith, hints, tt
from tritium.ir.tile.arith import constant
from tritium.ir.tile.folds.matching import Folds, producer

rules = Folds()


def integer_of(value: Value | None) -> int | None:
    number = arith.constant_of(value)
    return number if isinstance(number, int) else None


def _read(number: int, type: Type, is_signed: bool) -> int:
    return (-number if type.element is i1 else number) if is_signed else number % (1 << type.bits)


def _quotient(a: int, b: int) -> int:
    return abs(a) // abs(b) * (-1 if (a < 0) != (b < 0) else 1)


_SIGNED: dict[type[Op], Callable[[int, int], int]] = {
    arith.AddI: operator.add,
    arith.SubI: operator.sub,
    arith.MulI: operator.mul,
    arith.AndI: operator.and_,
    arith.OrI: operator.or_,
    arith.XOrI: operator.xor,
    arith.DivSI: _quotient,
    arith.RemSI: lambda a, b: a - b * _quotient(a, b),
    arith.ShLI: operator.lshift,
    arith.ShRSI: operator.rshift,
    arith.MinSI: min,
    arith.MaxSI: max,
}
_UNSIGNED: dict[type[Op], Callable[[int, int], int]] = {
    arith.DivUI: operator.floordiv,
    arith.RemUI: operator.mod,
    arith.ShRUI: operator.rshift,
    arith.MinUI: min,
    arith.MaxUI: max,
}
DIVISIONS = (arith.DivSI, arith.DivUI, arith.RemSI, arith.RemUI)
_SHIFTS = (arith.ShLI, arith.ShRSI, arith.ShRUI)
_ASSOCIATIVE = (arith.AddI, arith.MulI, arith.AndI, arith.OrI, arith.XOrI)

_NEUTRAL: dict[type[Op], int] = {
    **dict.fromkeys((arith.AddI, arith.SubI, arith.OrI, arith.XOrI, arith.MaxUI, *_SHIFTS), 0),
    **dict.fromkeys((arith.MulI, arith.DivSI, arith.DivUI), 1),
    arith.AndI: -1,
}
_ABSORBING: dict[type[Op], int] = {arith.MulI: 0, arith.AndI: 0, arith.OrI: -1}


def _evaluate(op: arith.IntBinary, a: int, b: int) -> int | None:
    """None where the language leaves the result unspecified."""
    kind, element = type(op), op.result.type.element
    function = _SIGNED.get(kind) or _UNSIGNED.get(kind)
    if function is None or (kind in DIVISIONS and b == 0) or (kind in _SHIFTS and not 0 <= b < element.bits):
        return None
    return function(_read(a, element, kind in _SIGNED), _read(b, element, kind in _SIGNED))


@rules.on(arith.IntBinary)
def fold_constants(op: arith.IntBinary, b: Builder) -> Outcome:
    lhs, rhs = integer_of(op.lhs), integer_of(op.rhs)
    if lhs is None:
        return None
    if rhs is not None:
        number = _evaluate(op, lhs, rhs)
        return None if number is None else constant(b, number, op.result.type)
    if op.is_commutative:
        op.lhs, op.rhs = op.rhs, op.lhs
        return True
    return None


@rules.on_unhinted(arith.IntBinary)
def simplify(op: arith.IntBinary, b: Builder) -> Outcome:
    kind, result, rhs = type(op), op.result.type, integer_of(op.rhs)
    element = result.element
    assert isinstance(element, IntType)
    if op.lhs is op.rhs:
        if kind in (arith.SubI, arith.XOrI):
            return constant(b, 0, result)
        return op.lhs if kind in (arith.AndI, arith.OrI, arith.MinSI, arith.MaxSI, arith.MinUI, arith.MaxUI) else None
    if kind is arith.SubI and (total := producer(op.lhs, arith.AddI)) and op.rhs in total.operands:
        return total.rhs if op.rhs is total.lhs else total.lhs
    if rhs is None:
        return None
    if kind in _NEUTRAL and rhs == element.wrap(_NEUTRAL[kind]):
        return op.lhs
    if kind in _ABSORBING and rhs == element.wrap(_ABSORBING[kind]):
        return op.rhs
    if kind in (arith.RemSI, arith.RemUI) and rhs == 1:
        return constant(b, 0, result)
    if kind is arith.SubI:
        return b(arith.AddI(op.lhs, constant(b, -rhs, result)))
    if kind in _ASSOCIATIVE and (inner := producer(op.lhs, kind)) and (first := integer_of(inner.rhs)) is not None:
        merged = _SIGNED[kind](first, rhs)
        if kind not in (arith.AddI, arith.MulI) or element.wrap(merged) == merged:  # Addresses may yet be widened.
            return b(kind(inner.lhs, constant(b, merged, result)))
    return None


def _span(value: Value) -> tuple[int, int] | None:
    """The least and the greatest element of a constant or a range."""
    while isinstance(value.owner, tt.ExpandDims | tt.Broadcast | tt.Reshape | arith.ExtSI):
        value = value.owner.src
    if isinstance(value.owner, tt.MakeRange):
        return value.owner.start, value.owner.end - 1
    number = integer_of(value)
    return None if number is None or value.type.element is i1 else (number, number)


@rules.on(arith.CmpI)
def compare(op: arith.CmpI, b: Builder) -> Outcome:
    holds, type = getattr(operator, op.predicate[-2:]), op.lhs.type
    lhs, rhs = integer_of(op.lhs), integer_of(op.rhs)
    if op.lhs is op.rhs:
        return constant(b, holds(0, 0), op.result.type)
    if lhs is not None and rhs is not None:
        is_signed = op.predicate[0] != "u"
        return constant(b, holds(_read(lhs, type, is_signed), _read(rhs, type, is_signed)), op.result.type)
    if op.predicate[0] == "s" and (left := _span(op.lhs)) and (right := _span(op.rhs)):
        outcomes = {holds(x, y) for x in left for y in right}
        return constant(b, outcomes.pop(), op.result.type) if len(outcomes) == 1 else None
    if op.predicate == "ne" and rhs == 0:
        source = op.lhs.owner.src if isinstance(op.lhs.owner, arith.ExtUI | arith.ExtSI) else op.lhs
        return source if source.type.element is i1 else None
    return None


@rules.on_unhinted(arith.Select)
def select(op: arith.Select, b: Builder) -> Outcome:
    condition, first, second = op.operands
    if (decided := integer_of(condition)) is not None:
        return first if decided else second
    if first is second or isinstance(second.owner, arith.Poison):
        return first
    if isinstance(first.owner, arith.Poison):
        return second
    if condition.type is first.type and (integer_of(first), integer_of(second)) == (1, 0):
        return condition
    return None


@rules.on_unhinted(arith.ExtSI, arith.ExtUI, arith.TruncI)
def resize(op: arith.Cast, b: Builder) -> Outcome:
    if (number := integer_of(op.src)) is not None:
        return constant(b, _read(number, op.src.type, isinstance(op, arith.ExtSI)), op.result_type)
    inner = producer(op.src, arith.Cast)
    if not isinstance(inner, arith.ExtSI | arith.ExtUI):
        return None
    if inner.src.type is op.result_type:
        return inner.src
    if isinstance(op, arith.TruncI):
        narrower = op.result_type.bits < inner.src.type.bits
        return b((arith.TruncI if narrower else type(inner))(inner.src, op.result_type))
    return None if (type(op), type(inner)) == (arith.ExtUI, arith.ExtSI) else b(type(inner)(inner.src, op.result_type))


@rules.on_unhinted(tt.Bitcast)
def bitcast(op: tt.Bitcast, b: Builder) -> Outcome:
    if op.src.type is op.result_type:
        return op.src
    inner = producer(op.src, tt.Bitcast)
    return b(tt.Bitcast(inner.src, op.result_type)) if inner else None


@rules.on(tt.Bitcast)
def attach_hints(op: tt.Bitcast, b: Builder) -> Outcome:
    """Moves hints onto the op that computes the value, if that runs exactly when they are promised."""
    source = op.src.op
    if not hints.is_carrier(op) or source is None or isinstance(source, arith.Constant):
        return op.src if hints.is_carrier(op) and source is not None and not op.src.type.shape else None
    if source.parent is not op.parent or len(source.results) > 1 or source.regions:
        return None
    source.attrs.update(hints.hints_of(op))
    return op.src
