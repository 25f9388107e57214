"""Folds of floating-point arithmetic. Each is exact, for signed zeros and NaN too."""

from __future__ import annotations

import math
import operator

from tritium.ir.core import Builder, FloatType, Outcome, Type, Value, i1
from tritium.ir.tile import arith, tt
from tritium.ir.tile.arith import constant
from tritium.ir.tile.folds.integers import integer_of
from tritium.ir.tile.folds.matching import Folds, producer

rules = Folds()

_OPERATORS = {arith.AddF: operator.add, arith.SubF: operator.sub, arith.MulF: operator.mul}
_NEUTRAL = {arith.AddF: -0.0, arith.SubF: 0.0, arith.MulF: 1.0, arith.DivF: 1.0}


def rounded(number: float, type: Type) -> float:
    """The nearest float of 16 bits or more."""
    element = type.element
    assert isinstance(element, FloatType) and element.bits > 8
    if element.bits == 64 or not math.isfinite(number) or number == 0:
        return number
    spacing = math.ldexp(1, max(math.frexp(number)[1] - 1, 1 - element.bias) - element.mantissa_bits)
    size = round(abs(number) / spacing) * spacing
    return math.copysign(size if size < math.ldexp(1, element.bias + 1) else math.inf, number)


def float_of(value: Value) -> float | None:
    number = arith.constant_of(value)
    return rounded(number, value.type) if isinstance(number, float) and value.type.bits > 8 else None


def is_exactly(value: Value | None, number: float) -> bool:
    """Whether `value` is this constant, sign of zero included."""
    given = arith.constant_of(value)
    return given is not None and given == number and math.copysign(1, given) == math.copysign(1, number)


@rules.on(arith.AddF, arith.SubF, arith.MulF, arith.DivF)
def arithmetic(op: arith.Binary, b: Builder) -> Outcome:
    kind, result = type(op), op.result.type
    lhs, rhs = float_of(op.lhs), float_of(op.rhs)
    if lhs is not None and rhs is not None and kind in _OPERATORS:
        return constant(b, rounded(_OPERATORS[kind](lhs, rhs), result), result)
    if is_exactly(op.rhs, _NEUTRAL[kind]):
        return op.lhs
    return op.rhs if op.is_commutative and is_exactly(op.lhs, _NEUTRAL[kind]) else None


@rules.on(arith.NegF)
def negate(op: arith.NegF, b: Builder) -> Outcome:
    if (number := float_of(op.operand)) is not None:
        return constant(b, -number, op.result.type)
    inner = producer(op.operand, arith.NegF)
    return inner.operand if inner else None


@rules.on(arith.ExtF, arith.TruncF)
def resize(op: arith.Cast, b: Builder) -> Outcome:
    if (number := float_of(op.src)) is not None and op.result_type.bits > 8:
        return constant(b, rounded(number, op.result_type), op.result_type)
    inner = producer(op.src, arith.ExtF)
    return inner.src if inner and inner.src.type is op.result_type and inner.src.type.bits > 8 else None


def _holds(type: Type, number: float) -> bool:
    """Whether a format surely has this number: any fp8 has those below 2 that need few enough bits."""
    element = type.element
    assert isinstance(element, FloatType)
    if element.bits > 8:
        return rounded(number, element) == number
    return abs(number) <= 1.75 and (number * 2**element.mantissa_bits).is_integer()


@rules.on(tt.FpToFp)
def convert_exactly(op: tt.FpToFp, b: Builder) -> Outcome:
    number = arith.constant_of(op.src)
    if isinstance(number, float) and _holds(op.src.type, number) and _holds(op.result_type, number):
        return None if is_exactly(op.src, -0.0) else constant(b, number, op.result_type)
    return None


@rules.on(arith.SIToFP, arith.UIToFP)
def from_integer(op: arith.Cast, b: Builder) -> Outcome:
    number, is_signed = integer_of(op.src), isinstance(op, arith.SIToFP)
    if number is None or abs(number) > 2**53:
        return None
    if op.result_type.bits == 8:
        return constant(b, 0, op.result_type) if number == 0 else None
    if (op.src.type.element is i1 and is_signed) or (number < 0 and not is_signed):
        return None
    return constant(b, rounded(float(number), op.result_type), op.result_type)


@rules.on(arith.FPToSI, arith.FPToUI)
def zero_to_integer(op: arith.Cast, b: Builder) -> Outcome:
    """As in a load of integers with `other=0.0`."""
    return constant(b, 0, op.result_type) if arith.constant_of(op.src) == 0 else None
