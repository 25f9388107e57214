"""Arithmetic on scalars and, element by element, on tensors. Integers wrap."""

from __future__ import annotations

from collections.abc import Sequence
from typing import ClassVar, Literal

from tritium.ir.core import Builder, FloatType, IntType, Op, Type, Value, i1, i32

IntPredicate = Literal["eq", "ne", "slt", "sle", "sgt", "sge", "ult", "ule", "ugt", "uge"]
FloatPredicate = Literal[
    "oeq", "ogt", "oge", "olt", "ole", "one", "ord", "ueq", "ugt", "uge", "ult", "ule", "une", "uno"
]


class Constant(Op, name="arith.constant"):
    """A number, or a tensor filled with one. An integer is held as `IntType.wrap` gives it."""

    syntax = "custom<tritium.ir.tile.syntax:Constant>"
    value: int | float
    result_type: Type

    def verify(self) -> None:
        element = self.result_type.element
        if isinstance(element, IntType):
            self.require(isinstance(self.value, int) and element.wrap(self.value) == self.value, f"needs an {element}")
        else:
            self.require(isinstance(element, FloatType) and isinstance(self.value, float), "needs a number")


def constant(b: Builder, value: int | float, type: Type = i32) -> Value:
    element = type.element
    return b(Constant(element.wrap(int(value)) if isinstance(element, IntType) else float(value), type))


def constant_of(value: Value | None) -> int | float | None:
    """The number that `value` is or is filled with, if it is a constant."""
    return value.owner.value if value is not None and isinstance(value.owner, Constant) else None


class Poison(Op, name="ub.poison"):
    """A value that the program never looks at."""

    syntax = "attr-dict : type($result)"
    result_type: Type


class Uniform(Op):
    """An elementwise op whose operands and result all have one type, with elements of class `domain`."""

    is_elementwise = True
    domain: ClassVar[type[Type]] = FloatType

    def infer(self) -> Sequence[Type]:
        return [self.operands[0].type]

    def verify(self) -> None:
        type = self.result.type
        self.require(all(operand.type is type for operand in self.operands), "needs operands of its result's type")
        self.require(isinstance(type.element, self.domain), f"is not defined on {type.element}")


class Unary(Uniform):
    syntax = "$operand attr-dict : type($result)"
    operand: Value


class Binary(Uniform):
    syntax = "$lhs, $rhs attr-dict : type($result)"
    lhs: Value
    rhs: Value


class IntBinary(Binary):
    domain = IntType


class AddI(IntBinary, name="arith.addi"):
    is_commutative = True


class SubI(IntBinary, name="arith.subi"):
    pass


class MulI(IntBinary, name="arith.muli"):
    is_commutative = True


class DivSI(IntBinary, name="arith.divsi"):
    is_speculatable = False


class DivUI(IntBinary, name="arith.divui"):
    is_speculatable = False


class RemSI(IntBinary, name="arith.remsi"):
    is_speculatable = False


class RemUI(IntBinary, name="arith.remui"):
    is_speculatable = False


class AndI(IntBinary, name="arith.andi"):
    is_commutative = True


class OrI(IntBinary, name="arith.ori"):
    is_commutative = True


class XOrI(IntBinary, name="arith.xori"):
    is_commutative = True


class ShLI(IntBinary, name="arith.shli"):
    pass


class ShRSI(IntBinary, name="arith.shrsi"):
    pass


class ShRUI(IntBinary, name="arith.shrui"):
    pass


class MinSI(IntBinary, name="arith.minsi"):
    is_commutative = True


class MinUI(IntBinary, name="arith.minui"):
    is_commutative = True


class MaxSI(IntBinary, name="arith.maxsi"):
    is_commutative = True


class MaxUI(IntBinary, name="arith.maxui"):
    is_commutative = True


class AddF(Binary, name="arith.addf"):
    is_commutative = True


class SubF(Binary, name="arith.subf"):
    pass


class MulF(Binary, name="arith.mulf"):
    is_commutative = True


class DivF(Binary, name="arith.divf"):
    """Division, which a target may approximate to 2 ulps."""


class RemF(Binary, name="arith.remf"):
    """The remainder with the sign of the dividend, as C's fmod."""


class MinimumF(Binary, name="arith.minimumf"):
    """NaN if either operand is."""

    is_commutative = True


class MaximumF(Binary, name="arith.maximumf"):
    """NaN if either operand is."""

    is_commutative = True


class MinNumF(Binary, name="arith.minnumf"):
    """Ignores an operand that is NaN."""

    is_commutative = True


class MaxNumF(Binary, name="arith.maxnumf"):
    """Ignores an operand that is NaN."""

    is_commutative = True


class NegF(Unary, name="arith.negf"):
    pass


class Compare(Op):
    syntax = "$predicate, $lhs, $rhs attr-dict : type($lhs)"
    is_elementwise = True
    domain: ClassVar[type[Type]]

    def infer(self) -> Sequence[Type]:
        return [self.operands[0].type.with_element(i1)]

    def verify(self) -> None:
        lhs, rhs = self.operands
        self.require(lhs.type is rhs.type, "needs operands of one type")
        self.require(isinstance(lhs.type.element, self.domain), f"is not defined on {lhs.type.element}")


class CmpI(Compare, name="arith.cmpi"):
    domain = IntType
    predicate: IntPredicate
    lhs: Value
    rhs: Value


class CmpF(Compare, name="arith.cmpf"):
    domain = FloatType
    predicate: FloatPredicate
    lhs: Value
    rhs: Value


class Select(Op, name="arith.select"):
    """The condition is a tensor of the result's shape, or a scalar."""

    syntax = "$condition, $true_value, $false_value attr-dict : custom<tritium.ir.tile.syntax:SelectTypes>"
    is_elementwise = True
    condition: Value
    true_value: Value
    false_value: Value

    def infer(self) -> Sequence[Type]:
        return [self.true_value.type]

    def verify(self) -> None:
        self.require(self.condition.type.element is i1, "needs an i1 condition")
        self.require(self.true_value.type is self.false_value.type is self.result.type, "needs choices of one type")


class Cast(Op):
    """Converts elements of class `source` to class `target`; `growth` is the sign of the change in width."""

    syntax = "$src attr-dict : type($src) to type($result)"
    is_elementwise = True
    source: ClassVar[type[Type]] = Type
    target: ClassVar[type[Type]] = Type
    growth: ClassVar[int | None] = None
    src: Value
    result_type: Type

    def verify(self) -> None:
        old, new = self.src.type, self.result_type
        legal = isinstance(old.element, self.source) and isinstance(new.element, self.target) and old.shape == new.shape
        if legal and self.growth is not None:
            legal = (new.bits > old.bits) - (new.bits < old.bits) == self.growth
        self.require(legal, f"cannot convert {old} to {new}")


class ExtSI(Cast, name="arith.extsi"):
    source, target, growth = IntType, IntType, 1


class ExtUI(Cast, name="arith.extui"):
    source, target, growth = IntType, IntType, 1


class TruncI(Cast, name="arith.trunci"):
    source, target, growth = IntType, IntType, -1


class ExtF(Cast, name="arith.extf"):
    source, target, growth = FloatType, FloatType, 1


class TruncF(Cast, name="arith.truncf"):
    source, target, growth = FloatType, FloatType, -1


class SIToFP(Cast, name="arith.sitofp"):
    source, target = IntType, FloatType


class UIToFP(Cast, name="arith.uitofp"):
    source, target = IntType, FloatType


class FPToSI(Cast, name="arith.fptosi"):
    source, target = FloatType, IntType


class FPToUI(Cast, name="arith.fptoui"):
    source, target = FloatType, IntType
