"""The math functions that Huawei's compiler gets right only for some arguments, extended to all."""

from __future__ import annotations

import math as real

from tritium.backends.ascend.passes.loops import TileBuilder, counting, element_at
from tritium.ir.core import Builder, Value, f32
from tritium.ir.tile import arith, build, math
from tritium.ir.tile.functions.expansion import expand
from tritium.ir.tile.functions.numbers import Number, Writer
from tritium.ir.tile.functions.table import Function

_BIAS, _FRACTION_BITS = 127, 23
_SHIFTER = 1.5 * 2**_FRACTION_BITS
"""A sum with it is rounded to a whole number, which its last bits hold."""
_ROOT_OF_HALF = 0x3F3504F3
_LARGE_ANGLE = 2.0**16
"""Up to here, the multiples of pi that Huawei's `sin`, `cos` and `tan` take off are exact."""


def exp2(x: Number) -> Number:
    """Huawei's is `exp(x * log(2))`, which loses a bit for each bit of the whole part. This holds one tile more.

    What lies beyond the normal exponents is left to `exp`: such a result is infinite, or has as many bits fewer.
    """
    whole = x.apply(arith.MaximumF, 1 - _BIAS).apply(arith.MinimumF, _BIAS) + _SHIFTER - _SHIFTER
    rest: Number = ((x - whole) * real.log(2)).apply(math.Exp)
    biased = whole + (_SHIFTER + _BIAS)
    return rest.apply(arith.MulF, (biased.reinterpreted() << _FRACTION_BITS).reinterpreted())


def log2(x: Number) -> Number:
    """Huawei's is `log(x) / log(2)`, which misses whole results. This takes the exponent out, in as many tiles."""
    exponent = abs(x).reinterpreted() - _ROOT_OF_HALF >> _FRACTION_BITS
    exponent = exponent.apply(arith.MaxSI, 1 - _BIAS).apply(arith.MinSI, _BIAS - 1)
    inverse = exponent * -(1 << _FRACTION_BITS) + (_BIAS << _FRACTION_BITS)
    rest = (x * inverse.reinterpreted()).apply(math.Log) * (1 / real.log(2))
    return rest + (inverse.to(f32) * -(2.0**-_FRACTION_BITS) + _BIAS)


def _is_moderate(low: Number, high: Number) -> Number:
    return (low >= -_LARGE_ANGLE) & (high <= _LARGE_ANGLE)


def with_large_angles(b: Builder, row: Function, angles: Value, quick: Value) -> Value:
    """A function of float32 angles, from the vector unit's. Only if one is large does the scalar unit go over them."""
    writer, extremes = Writer(b, False), []
    for combiner in (arith.MinimumF, arith.MaximumF):
        extreme = angles
        while extreme.type.shape:
            extreme = build.reduce(b, extreme, extreme.type.rank - 1, combiner)
        extremes.append(Number(writer, extreme))
    size, tile = arith.constant(b, angles.type.size), TileBuilder.holding(b, quick)
    with counting(b, 0, b(arith.Select(_is_moderate(*extremes).value, arith.constant(b, 0), size)), [tile]) as position:
        index: list[Value] = []
        for extent in reversed(angles.type.shape):
            index.insert(0, build.with_constant(b, arith.RemSI, position, extent))
            position = build.with_constant(b, arith.DivSI, position, extent)
        x = Number(writer, element_at(b, angles, index))
        exact = Number(writer, expand(b, row, [x.value], fuses=False))
        tile.set(index, exact.unless(_is_moderate(x, x), Number(writer, tile.get(index))).value)
    return tile.finish()
