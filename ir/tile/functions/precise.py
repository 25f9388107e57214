"""The parts of floats, and arithmetic with twice their precision."""

from __future__ import annotations

import math
from dataclasses import dataclass
from fractions import Fraction

from tritium.ir.core import i32
from tritium.ir.tile.functions.numbers import Number, Operand


def parts(constant: Fraction, *sizes: int) -> list[float]:
    """Floats with these numbers of significant bits, whose sum is nearly `constant`."""
    found = []
    for size in sizes:
        unit = Fraction(2) ** (math.frexp(constant)[1] - size)
        part = round(constant / unit) * unit
        found.append(float(part))
        constant -= part
    return found


def nearest(x: Number, factor: Operand) -> tuple[Number, Number]:
    """The integer nearest to `x * factor`, which is well inside the precision: as a float, and as an integer."""
    shifter = x.like(1.5 * 2**x.format.mantissa_bits)
    shifted = x.mad(factor, shifter)
    return shifted - shifter, shifted.reinterpreted() - shifter.reinterpreted()


def scale(x: Number, exponent: Number) -> Number:
    """`x * 2**exponent`, up to twice the bias. At the lowest the factors are zero, to spare an underflow's delay."""
    if x.writer.scales:
        return x.unless(exponent < 2 - 2 * x.format.bias, x * 0).call("ldexp", exponent.to(i32))
    half = exponent >> 1
    return x * power_of_two(x, half) * power_of_two(x, exponent - half)


def power_of_two(like: Number, exponent: Number) -> Number:
    return (exponent + like.format.bias << like.format.mantissa_bits).reinterpreted()


def decompose(size: Number, least: float = 1.0) -> tuple[Number, Number]:
    """`m` from `least` up to twice that, and the integer `e`, for a positive and finite `size = m * 2**e`."""
    shift, is_tiny = size.format.mantissa_bits, size < 2.0 ** (1 - size.format.bias)
    bits = size.unless(is_tiny, size * 2.0**shift).reinterpreted()
    steps = bits - size.like(least).reinterpreted() >> shift
    return (bits - (steps << shift)).reinterpreted(), steps.unless(is_tiny, steps - shift)


def is_regular(x: Number) -> Number:
    """Neither zero, infinite nor NaN."""
    return (abs(x) > 0) & x.is_finite()


def _halves(x: Number) -> tuple[Number, Number]:
    dropped = (x.precision + 1) // 2
    high = (x.reinterpreted() + (1 << dropped - 1) & -1 << dropped).reinterpreted()
    return high, x - high


@dataclass(frozen=True)
class Pair:
    """The sum of a float and a much smaller one. Nothing here may come near overflow."""

    high: Number
    low: Number

    @staticmethod
    def constant(like: Number, constant: Fraction) -> Pair:
        return Pair(*map(like.like, parts(constant, like.precision, like.precision)))

    @staticmethod
    def sum(a: Number, b: Number) -> Pair:
        """Exact, by Knuth's two-sum."""
        total = a + b
        share = total - a
        return Pair(total, (a - (total - share)) + (b - share))

    @staticmethod
    def ordered_sum(larger: Number, smaller: Number) -> Pair:
        total = larger + smaller
        return Pair(total, smaller - (total - larger))

    @staticmethod
    def product(a: Number, b: Number) -> Pair:
        """Exact, unless it underflows. Without a fused multiply-add, by Dekker's products of halves."""
        rounded = a * b
        if a.writer.fuses:
            return Pair(rounded, a.fma(b, -rounded))
        return Pair.of_halves(rounded, _halves(a), _halves(b))

    @staticmethod
    def of_halves(rounded: Number, a: tuple[Number, Number], b: tuple[Number, Number]) -> Pair:
        """A rounded product and its error, from factors that are split so that their parts multiply exactly."""
        (a1, a2), (b1, b2) = a, b
        return Pair(rounded, a1 * b1 - rounded + a1 * b2 + a2 * b1 + a2 * b2)

    def __add__(self, other: Pair | Number) -> Pair:
        if isinstance(other, Pair):
            return Pair(self.high, self.low + other.low) + other.high
        total = Pair.sum(self.high, other)
        return Pair(total.high, total.low + self.low)

    def __mul__(self, other: Pair | Number) -> Pair:
        if isinstance(other, Pair):
            product = self * other.high
            return Pair(product.high, self.high.mad(other.low, product.low))
        product = Pair.product(self.high, other)
        return Pair(product.high, self.low.mad(other, product.low))

    def times(self, power: Operand) -> Pair:
        """The product with a power of two, of either sign."""
        return Pair(self.high * power, self.low * power)

    def unless(self, condition: Number, other: Pair) -> Pair:
        return Pair(self.high.unless(condition, other.high), self.low.unless(condition, other.low))

    def normalized(self) -> Pair:
        return Pair.ordered_sum(self.high, self.low)
