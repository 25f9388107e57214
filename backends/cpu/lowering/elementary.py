"""Elementary functions of float32 vectors, without branches. Their errors are tested in tests/test_elementary.py.

The polynomials are minimax fits, lowest power first, with each coefficient rounded before the next was fitted.
"""

from __future__ import annotations

import math
from collections.abc import Callable, Sequence

from tritium.backends.cpu.lowering import vectors
from tritium.backends.cpu.lowering.vectors import cast, like, reinterpret
from tritium.ir.llvm.emitter import Emitter
from tritium.ir.llvm.types import F32, F64, I32, I64, Type, float_bits
from tritium.ir.llvm.values import Value

_EXP = (1, 1, 0.49999994, 0.16666521, 0.041668277, 0.008368687, 0.0013819825)  # |x| <= log(2) / 2
_EXP2 = (1, 0.6931472, 0.24022648, 0.055503596, 0.009618502, 0.0013390972, 0.00015328111)  # |x| <= 1/2
_LOG = (  # (log(1 + f) - f) / f^2, for 1 + f from sqrt(1/2) to sqrt(2)
    -0.49999988, 0.33333322, -0.25001597, 0.20002174, -0.16609052, 0.14178593, -0.13239625, 0.12919994, -0.07646827,
)  # fmt: skip
_SIN = (-0.16666655, 0.00833219, -0.00019518408)  # (sin(x) / x - 1) / x^2 in x^2, for |x| <= pi / 4
_COS = (1, -0.5, 0.041666646, -0.0013887305, 2.4431347e-05)  # in x^2
_TANH = (-0.33333284, 0.13331486, -0.053743172, 0.020649709, -0.005716203)  # as _SIN, for |x| <= 5/8
_ERF = (  # erf(x) / x - 1 in x^2, for |x| <= 1
    0.12837917, -0.3761263, 0.11283618, -0.026855126, 0.005190734, -0.00080307614, 7.920368e-05,
)  # fmt: skip
_ERFC = (  # log2(erfc(1 + t)), for t from 0 to 3
    -2.6684167, -3.8072214, -1.2164022, -0.05969462, 0.013934902, -0.0023653703, 0.00019167224,
)  # fmt: skip

_LOG_2 = (0.693145751953125, 1.428606765330187e-06)  # The first part has few bits, so its multiples are exact.
_HALF_PI = (1.5707963267341256, 6.077100506506192e-11)  # Likewise, in doubles.


def call_libm(name: str, result: Type, *operands: Value) -> Value:
    """Calls the C library once for each lane."""
    rows = zip(*map(vectors.lanes_of, operands), strict=True)
    return vectors.from_lanes([operands[0].emitter.call(name, result, *row) for row in rows])


def _multiply_add(a: Value, b: Value | float, c: Value | float) -> Value:
    return a.emitter.intrinsic("fmuladd", a, *(x if isinstance(x, Value) else like(a, x) for x in (b, c)))


def _polynomial(x: Value, coefficients: Sequence[float]) -> Value:
    total = like(x, coefficients[-1])
    for coefficient in reversed(coefficients[:-1]):
        total = _multiply_add(total, x, coefficient)
    return total


def _clamp(x: Value, low: float, high: float) -> Value:
    """Keeps NaN."""
    x = (x < low).select(like(x, low), x)
    return (x > high).select(like(x, high), x)


def _nearest(x: Value, factor: float) -> tuple[Value, Value]:
    """The integer nearest to `x * factor`: as a float, and in the low bits of an integer."""
    is_double = x.type.element is F64
    shifter = 1.5 * 2 ** (52 if is_double else 23)
    shifted = _multiply_add(x, factor, shifter)
    return shifted - shifter, reinterpret(shifted, I64 if is_double else I32)


def _scale(x: Value, exponent: Value) -> Value:
    """`x * 2**exponent` in two steps, so that both factors are normal numbers; at -254 they are zero."""
    half = x.emitter.binary("ashr", exponent, 1)
    return x * reinterpret(half + 127 << 23, F32) * reinterpret(exponent - half + 127 << 23, F32)


def exp(x: Value) -> Value:
    x = _clamp(x, -176, 89)
    whole, bits = _nearest(x, 1 / math.log(2))
    rest = _multiply_add(whole, -_LOG_2[1], _multiply_add(whole, -_LOG_2[0], x))
    return _scale(_polynomial(rest, _EXP), bits - float_bits(F32, 1.5 * 2**23))


def exp2(x: Value) -> Value:
    x = _clamp(x, -254, 129)
    whole, bits = _nearest(x, 1)
    return _scale(_polynomial(x - whole, _EXP2), bits - float_bits(F32, 1.5 * 2**23))


def _logarithm(x: Value, combine: Callable[[Value, Value, Value], Value]) -> Value:
    """`combine(e, f, tail)` gets `x = 2**e * (1 + f)` and `tail = log(1 + f) - f`."""
    is_tiny = x < 2.0**-126
    bits = reinterpret(is_tiny.select(x * 2.0**23, x), I32)
    steps = x.emitter.binary("ashr", bits - float_bits(F32, math.sqrt(0.5)), 23)
    exponent = cast("sitofp", steps, F32) - is_tiny.select(like(x, 23), like(x, 0))
    f = reinterpret(bits - (steps << 23), F32) - 1.0
    result = combine(exponent, f, _polynomial(f, _LOG) * f * f)
    special = (x < 0).select(like(x, math.nan), x.eq(0).select(like(x, -math.inf), x))
    return ((x > 0) & (x < math.inf)).select(result, special)


def log(x: Value) -> Value:
    return _logarithm(x, lambda e, f, tail: _multiply_add(e, _LOG_2[0], f + _multiply_add(e, _LOG_2[1], tail)))


def log2(x: Value) -> Value:
    scale = 1 / math.log(2)
    return _logarithm(x, lambda e, f, tail: _multiply_add(f, scale, tail * scale) + e)


def _sine(x: Value, quarter_turns: int, fallback: str) -> Value:
    def reduced() -> list[Value]:
        wide = cast("fpext", x, F64)
        whole, bits = _nearest(wide, 2 / math.pi)
        rest = cast("fptrunc", _multiply_add(whole, -_HALF_PI[1], _multiply_add(whole, -_HALF_PI[0], wide)), F32)
        quadrant, square = cast("trunc", bits, I32) + quarter_turns, rest * rest
        sine = rest.eq(0).select(rest, _multiply_add(_polynomial(square, _SIN) * square, rest, rest))
        size = (quadrant & 1).eq(0).select(sine, _polynomial(square, _COS))
        return [reinterpret(reinterpret(size, I32) ^ (quadrant & 2) << 30, F32)]

    assert isinstance(x.emitter, Emitter)
    in_range = vectors.every(x.emitter.intrinsic("fabs", x).compare("ult", 2.0**20))
    return x.emitter.branch(in_range, reduced, lambda: [call_libm(fallback, F32, x)])[0]


def sin(x: Value) -> Value:
    return _sine(x, 0, "sinf")


def cos(x: Value) -> Value:
    return _sine(x, 1, "cosf")


def tanh(x: Value) -> Value:
    size = x.emitter.intrinsic("fabs", x)
    near = _multiply_add(_polynomial(x * x, _TANH) * (x * x), size, size)
    return x.emitter.intrinsic("copysign", (size < 0.625).select(near, 1.0 - 2.0 / (exp(size * 2.0) + 1.0)), x)


def erf(x: Value) -> Value:
    size = x.emitter.intrinsic("fabs", x)
    near = _multiply_add(_polynomial(x * x, _ERF), size, size)
    far = 1.0 - exp2(_polynomial(_clamp(size - 1.0, 0, 3), _ERFC))
    return x.emitter.intrinsic("copysign", (size < 1).select(near, far), x)


_VECTORIZED = {function.__name__: function for function in (exp, exp2, log, log2, sin, cos, tanh, erf)}


def apply(name: str, *operands: Value) -> Value:
    """A function of the C library, by the name that it has for doubles, on floats or doubles."""
    element = operands[0].type.element
    if element is F32 and name in _VECTORIZED:
        return _VECTORIZED[name](*operands)
    return call_libm(name + "f" * (element is F32), element, *operands)
