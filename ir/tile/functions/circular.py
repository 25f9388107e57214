"""The trigonometric functions and their inverses."""

from __future__ import annotations

from collections.abc import Callable
from fractions import Fraction

from tritium.ir.core import i32
from tritium.ir.tile import tt
from tritium.ir.tile.functions.coefficients import PI, TWO_OVER_PI, TWO_OVER_PI_BITS
from tritium.ir.tile.functions.exponentials import odd_series
from tritium.ir.tile.functions.numbers import Number
from tritium.ir.tile.functions.precise import Pair, nearest, parts

Reduced = tuple[Pair, Number]
"""An angle as a rest within about pi / 4 of zero, and an integer of quarter turns, of which two bits count."""


def _reduce_moderate(x: Number) -> Reduced:
    """Cody and Waite's way: pi / 2 is taken off part by part, and each product is exact."""
    whole, turns = nearest(x, 2 / PI)
    if x.writer.fuses:
        first, second, last = parts(PI / 2, *[x.precision] * 3)
        return Pair(whole.fma(-second, whole.fma(-first, x)), whole * -last), turns
    first, second, third, last = parts(PI / 2, *[x.precision // 2] * 3, x.precision)
    rest = Pair.sum(x - whole * first, whole * -second) + whole * -third
    return Pair.sum(rest.high, rest.low - whole * last), turns


def _window(start: Number, first: int, last: int) -> list[Number]:
    """Three words of 2 / pi, from the bit that is worth `2 ** -(start + 1)`. `start` is from `first` to `last`."""
    width = start.width

    def word(index: int) -> int:
        return TWO_OVER_PI >> TWO_OVER_PI_BITS - width * (index + 1) & (1 << width) - 1

    index, shift = start >> width.bit_length() - 1, (start & width - 1).unsigned
    words = [shift.like(word(first // width + offset)) for offset in range(4)]
    for candidate in range(first // width + 1, last // width + 1):
        is_chosen = index.equals(candidate)
        words = [old.unless(is_chosen, word(candidate + offset)) for offset, old in enumerate(words)]
    return [high << shift | low >> 1 >> width - 1 - shift for high, low in zip(words, words[1:], strict=False)]


def _reduce_large(x: Number) -> Reduced:
    """Payne and Hanek's way: an integer product with those bits of 2 / pi that give neither whole turns nor dust."""
    bits, width, shift, bias = abs(x).reinterpreted(), x.width, x.format.mantissa_bits, x.format.bias
    mantissa = (bits & (1 << shift) - 1 | 1 << shift).unsigned
    first, second, third = _window((bits >> shift) - (bias + shift + 2), -shift - 2, bias - shift - 2)
    carried = mantissa.apply(tt.MulHiUI, third)
    low = mantissa * second + carried
    high = mantissa * first + mantissa.apply(tt.MulHiUI, second) + (low < carried).to(bits.element)
    turns, fraction, half = (high + (1 << width - 3)).signed >> width - 2, (high << 2).signed, width // 2
    digits = (fraction >> half, fraction & (1 << half) - 1, low >> half, low & (1 << half) - 1)
    weights = (-half, -width, 2 - width - half, 2 - 2 * width)
    a, b, c, d = (digit.signed.to(x.element) * 2.0**weight for digit, weight in zip(digits, weights, strict=True))
    rest = ((Pair.sum(a, b) + c + d) * Pair.constant(x, PI / 2)).normalized()
    return rest.times(x / abs(x)), turns.negated_if(x < 0)  # The sign is NaN for an infinity.


def of_angle(x: Number, function: Callable[[Pair, Number], Number]) -> Number:
    """`function(*reduced)`"""
    limit = 2.0 ** (x.precision * 5 // 6 if x.writer.fuses else x.precision // 2)
    return function(*_reduce_moderate(x)).patched(abs(x) > limit, lambda: function(*_reduce_large(x)))


def _odd_series(rest: Pair, name: str) -> Number:
    square = rest.high * rest.high
    return rest.high + (square.polynomial(name) * square).mad(rest.high, rest.low)


def sine(rest: Pair, turns: Number) -> Number:
    size = _odd_series(rest, "sin").unless(turns.has(1), (rest.high * rest.high).polynomial("cos"))
    return (size.reinterpreted() ^ (turns & 2) << size.width - 2).reinterpreted()


def sin(x: Number) -> Number:
    return of_angle(x, sine).unless(x.equals(0), x)


def cos(x: Number) -> Number:
    return of_angle(x, lambda rest, turns: sine(rest, turns + 1))


def of_moderate_angle(x: Number, quarter_turns: int) -> Number:
    """The sine of `x` and so many quarter turns more, if `x` needs no long reduction."""
    rest, turns = _reduce_moderate(x)
    return sine(rest, turns + quarter_turns) if quarter_turns else sine(rest, turns).unless(x.equals(0), x)


def tan(x: Number) -> Number:
    def tangent(rest: Pair, turns: Number) -> Number:
        slope = _odd_series(rest, "tan")
        return slope.unless(turns.has(1), -1 / slope)

    return of_angle(x, tangent).unless(x.equals(0), x)


def _reduce_half_turns(x: Number) -> Reduced:
    x -= (x * 0.5).call("rint") * 2
    whole, turns = nearest(x, 2)
    return Pair.constant(x, PI) * whole.mad(-0.5, x), turns


def sinpi(x: Number) -> Number:
    result = sine(*_reduce_half_turns(x))
    return result.unless(result.equals(0), x * 0)


def cospi(x: Number) -> Number:
    rest, turns = _reduce_half_turns(x)
    result = sine(rest, turns + 1)
    return result.unless(result.equals(0), 0)


def _from(origin: Fraction, angle: Number) -> Number:
    """`origin - angle`"""
    exact = Pair.constant(angle, origin)
    return exact.high - (angle - exact.low)


def atan(x: Number) -> Number:
    size = abs(x)
    angle = odd_series(size.unless(size > 1, 1 / size), "atan")
    return angle.unless(size > 1, _from(PI / 2, angle)).times_sign_of(x)


def atan2(y: Number, x: Number) -> Number:
    rise, run = abs(y), abs(x)
    is_steep = rise > run
    slope = rise.unless(is_steep, run) / run.unless(is_steep, rise)
    angle = odd_series(slope.unless(rise.equals(run), (rise > 0).to(i32).to(x.element)), "atan")
    angle = angle.unless(is_steep, _from(PI / 2, angle))
    return angle.unless(x.is_negative(), _from(PI, angle)).times_sign_of(y)


def _arcsine(x: Number) -> tuple[Number, Number]:
    """`asin(abs(x))`, or beyond a half `acos(abs(x))`; and which it is."""
    size = abs(x)
    is_steep = size > 0.5
    square = (x * x).unless(is_steep, size.mad(-0.5, 0.5))
    root = size.unless(is_steep, square.sqrt() * 2)
    return (square.polynomial("asin") * square).mad(root, root), is_steep


def asin(x: Number) -> Number:
    angle, is_steep = _arcsine(x)
    return angle.unless(is_steep, _from(PI / 2, angle)).times_sign_of(x)


def acos(x: Number) -> Number:
    angle, is_steep = _arcsine(x)
    return _from(PI / 2, angle.times_sign_of(x)).unless(is_steep, angle.unless(x < 0, _from(PI, angle)))


FORMULAS = (sin, cos, tan, sinpi, cospi, atan, atan2, asin, acos)
