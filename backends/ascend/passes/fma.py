"""A multiply-add that rounds once. Huawei's compiler rounds the product too, on the 910 and on the 950.

The product is taken exactly, as two floats. Its lower part joins the error of the sum and is rounded to odd, after
which the last addition rounds as the exact result would. That is Boldo and Melquiond's way, scaled at both ends.
"""

from __future__ import annotations

import math as real

from tritium.backends.ascend.passes.identities import hidden_zero
from tritium.ir.core import Builder, Module, f16, f32, register_pass
from tritium.ir.tile import build, math
from tritium.ir.tile.functions.numbers import Number, Writer
from tritium.ir.tile.functions.precise import Pair, is_regular

_HUGE, _TINY = 2.0**100, 2.0**-100
"""Between these, a product's sum does not overflow, nor does its lower part underflow."""
_DOWN, _UP = 2.0**-4, 2.0**64
_HALF_STEP = 2.0**-150 * _UP
"""Half of the distance between subnormal numbers that have been scaled up."""


def _halves(x: Number) -> tuple[Number, Number]:
    """Of 12 bits each. They are cut rather than rounded, which could overflow."""
    high = (x.reinterpreted() >> 12 << 12).reinterpreted()
    return high, x - high


def _product(a: Number, b: Number) -> Pair:
    """The rounded product goes through an integer op, so that no later compiler can fuse it into a sum."""
    builder, left, right = a.writer.b, _halves(a), _halves(b)
    zero = Number(a.writer, build.splat(builder, hidden_zero(builder), a.value.type.shape))
    rounded = ((a * b).reinterpreted() + zero).reinterpreted()
    return Pair.of_halves(rounded, left, right)


def _to_odd(exact: Pair) -> Number:
    """The sum if it is a float, and otherwise the one of its two neighbours whose last bit is set."""
    bits, outward = exact.high.reinterpreted(), exact.low.negated_if(exact.high < 0)
    return bits.unless(abs(outward) > 0, (bits.unless(outward < 0, bits - 1) >> 1 << 1) + 1).reinterpreted()


def _scaled_back(exact: Pair, factor: Number) -> Number:
    """A subnormal result is rounded a second time. If that meets a tie, the lower part decides it."""
    lost = exact.high - exact.high / factor * factor
    is_beyond = abs(lost).equals(_HALF_STEP) & (lost * _HUGE * exact.low > 0)
    return exact.high.unless(is_beyond, exact.high + lost) / factor


def _at_the_edges(a: Number, b: Number, c: Number) -> Number:
    """A result that is zero, infinite or NaN. A product that only underflows or overflows must not count as one."""
    product, is_ordinary = a * b, is_regular(a) & is_regular(b)
    return (product + c).unless(is_ordinary & c.equals(0), product).unless(is_ordinary & abs(c).equals(real.inf), c)


def _fused(a: Number, b: Number, c: Number, is_narrow: bool) -> Number:
    """A narrow result is left rounded to odd, so that its cast rounds correctly."""
    edges, size, term = _at_the_edges(a, b, c), abs(a * b), abs(c)  # First, so that the operands die early.
    factor = a.like(1).unless(size > _HUGE, _DOWN).unless((size < _TINY) & (term < 2.0**-70), _UP)
    scaled = (c * factor).unless((size > _HUGE) & (term < 1), c)  # Only its sign counts then, so it must not vanish.
    if is_narrow:
        result = _to_odd(Pair.sum(a * factor * b, scaled))
        return edges.unless(is_regular(result), result / factor)
    product = _product(a * factor, b)
    upper = Pair.sum(scaled, product.high)
    exact = Pair.sum(upper.high, _to_odd(Pair.sum(upper.low, product.low)))
    return edges.unless(abs(exact.high) > 0, _scaled_back(exact, factor))


@register_pass("npu-emulate-fma")
def emulate_fma(module: Module) -> None:
    """Replaces `math.fma` by plain arithmetic on float32.

    fma(a, b, c) : f16    ->    truncf(to_odd(two_sum(extf(a) * extf(b), extf(c))))
    """
    for op in list(module.body.find(math.Fma)):
        element, writer = op.result.type.element, Writer(Builder.before(op), False)
        a, b, c = (Number(writer, operand).to(f32) for operand in op.operands)
        result = _to_odd(Pair.sum(a * b, c)) if element is f16 else _fused(a, b, c, element is not f32)
        op.replace_with(result.to(element).value)
