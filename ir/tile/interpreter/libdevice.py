"""The functions of `tl.extra.libdevice`, found by their symbols in NVIDIA's library of that name."""

from __future__ import annotations

import functools
import math
import re
import statistics
from collections.abc import Callable, Sequence
from fractions import Fraction
from typing import Any

import numpy as np

from tritium.ir.core import CompileError, FloatType, Type
from tritium.ir.tile import numerics, tt
from tritium.ir.tile.interpreter.elementwise import Function, high_product, libm
from tritium.ir.tile.interpreter.program import Program, defines
from tritium.ir.tile.numerics import Array, unsigned


def _each(function: Callable[..., Any], dtype: Any = np.float64) -> Function:
    """A function of Python numbers, over arrays."""
    return lambda *args: np.asarray(np.frompyfunc(function, len(args), 1)(*args), dtype=object).astype(dtype)


def _c(name: str, operands: str = "d") -> Function:
    return lambda *args: libm(name, operands)(*args)


def _norm(*args: Array) -> Array:
    return functools.reduce(np.hypot, args)


def _sin_pi(x: Array) -> Array:
    nearest = np.rint(x)
    return np.sin(np.pi * (x - nearest)) * (1 - 2 * np.mod(nearest, 2))


def _cos_pi(x: Array) -> Array:
    return _sin_pi(0.5 - np.abs(np.fmod(x, 2)))


def _normal_quantile(p: float) -> float:
    if 0 < p < 1:
        return statistics.NormalDist().inv_cdf(p)
    return math.copysign(math.inf, p - 0.5) if p in (0, 1) else math.nan


def _erfc_inverse(x: Array) -> Array:
    return -_each(_normal_quantile)(x / 2) / math.sqrt(2)


def _erf_inverse(x: Array) -> Array:
    """A step of Newton's method restores the digits that `1 - x` loses near zero."""
    guess = np.copysign(_erfc_inverse(1 - np.abs(x)), x)
    better = guess - (libm("erf")(guess) - x) * math.sqrt(math.pi) / 2 * np.exp(guess * guess)
    return np.where(np.abs(x) < 0.5, better, guess)


def _scaled_erfc(x: Array) -> Array:
    fraction = x
    for depth in range(40, 0, -1):  # Laplace's continued fraction.
        fraction = x + depth / 2 / fraction
    return np.where(x > 5, 1 / (math.sqrt(math.pi) * fraction), np.exp(x * x) * libm("erfc")(x))


def _bessel_i(order: int, x: Array) -> Array:
    term = total = (x / 2) ** order
    for k in range(1, 500):
        term = term * (x * x / 4 / (k * (k + order)))
        total = total + term
    return total


def _ilogb(x: Array) -> Array:
    return np.select([np.isinf(x), (x == 0) | np.isnan(x)], [2**31 - 1, -(2**31)], np.frexp(x)[1] - 1)


_REAL: dict[str, Function] = {
    **{name: getattr(np, name) for name in "floor ceil trunc rint sqrt cbrt exp exp2 expm1 log log2 log10".split()},
    **{name: getattr(np, name) for name in "log1p sin cos tan sinh cosh tanh hypot fmod copysign fabs".split()},
    **{name: getattr(np, name) for name in "ldexp fmax fmin isnan isinf signbit".split()},
    **{name: getattr(np, "arc" + name[1:]) for name in "asin acos atan atan2 asinh acosh atanh".split()},
    **{name: _c(name) for name in "erf erfc lgamma tgamma j0 j1 y0 y1 round logb".split()},
    **{name: _c(name, "dd") for name in ("remainder", "fdim", "pow")},
    **dict.fromkeys(("norm3d", "norm4d"), _norm),
    **dict.fromkeys(("rhypot", "rnorm3d", "rnorm4d"), lambda *args: 1 / _norm(*args)),
    **dict.fromkeys(("finite", "isfinite"), np.isfinite),
    **dict.fromkeys(("rsqrt", "frsqrt_rn"), lambda x: 1 / np.sqrt(x)),
    "jn": _c("jn", "id"),
    "yn": _c("yn", "id"),
    "nearbyint": np.rint,
    "llrint": np.rint,
    "llround": _c("round"),
    "scalbn": np.ldexp,
    "powi": np.power,
    "fdivide": np.divide,
    "rcp64h": np.reciprocal,
    "exp10": lambda x: np.power(10.0, x),
    "rcbrt": lambda x: 1 / np.cbrt(x),
    "saturate": lambda x: np.fmin(np.fmax(x, 0.0), 1.0),
    "sinpi": _sin_pi,
    "cospi": _cos_pi,
    "erfinv": _erf_inverse,
    "erfcinv": _erfc_inverse,
    "erfcx": _scaled_erfc,
    "normcdf": lambda x: libm("erfc")(-x / math.sqrt(2)) / 2,
    "normcdfinv": _each(_normal_quantile),
    "cyl_bessel_i0": functools.partial(_bessel_i, 0),
    "cyl_bessel_i1": functools.partial(_bessel_i, 1),
    "ilogb": _ilogb,
}
"""Functions that are computed in float64. The symbol may have `fast_` in front, and `f` or `d` behind."""


def _on_bits(function: Callable[[int, int], int]) -> Function:
    return lambda x: _each(lambda bits: function(bits, 8 * x.dtype.itemsize), np.uint64)(unsigned(x))


def _wide(function: Function, read: Function) -> Function:
    return lambda *args: function(*(read(x).astype(np.int64) for x in args))


def _byte_permute(low: Array, high: Array, selector: Array) -> Array:
    return sum(((low | high << 32) >> 8 * (selector >> 4 * i & 7) & 255) << 8 * i for i in range(4))


_EXACT: dict[str, Function] = {
    **dict.fromkeys(("clz", "clzll"), _on_bits(lambda x, width: width - x.bit_length())),
    **dict.fromkeys(("popc", "popcll"), _on_bits(lambda x, width: x.bit_count())),
    **dict.fromkeys(("ffs", "ffsll"), _on_bits(lambda x, width: (x & -x).bit_length())),
    **dict.fromkeys(("brev", "brevll"), _on_bits(lambda x, width: int(f"{x:0{width}b}"[::-1], 2))),
    **dict.fromkeys(("abs", "llabs"), np.abs),
    **dict.fromkeys(("mulhi", "mul64hi"), high_product),
    **dict.fromkeys(("umulhi", "umul64hi"), lambda a, b: high_product(unsigned(a), unsigned(b))),
    **dict.fromkeys(("nextafter", "nextafterf"), np.nextafter),
    **{
        prefix + name: _wide(function, read)
        for prefix, read in (("", np.asarray), ("u", unsigned))
        for name, function in (
            ("hadd", lambda a, b: a + b >> 1),
            ("rhadd", lambda a, b: a + b + 1 >> 1),
            ("sad", lambda a, b, c: np.abs(a - b) + c),
        )
    },
    "mul24": lambda a, b: (a << 8 >> 8) * (b << 8 >> 8),
    "umul24": lambda a, b: (a & 0xFFFFFF) * (b & 0xFFFFFF),
    "byte_perm": _wide(_byte_permute, unsigned),
    "hiloint2double": _wide(lambda high, low: np.asarray(high << 32 | low).view(np.float64), unsigned),
    "double2loint": unsigned,
    "double2hiint": lambda x: unsigned(x) >> 32,
}
"""Functions of their operands' own types."""

_ARITHMETIC: dict[str, Callable[..., Any]] = {
    "add": lambda a, b: a + b,
    "sub": lambda a, b: a - b,
    "mul": lambda a, b: a * b,
    "div": lambda a, b: a / b,
    "rcp": lambda a: 1 / a,
    "fma": lambda a, b, c: a * b + c,
    "sqrt": lambda a: np.sqrt(a) if isinstance(a, np.floating) else _root(a),
    "convert": lambda a: a,
}


def _root(x: Fraction) -> Fraction:
    """A number that rounds as the square root of `x` does."""
    scaled = int(x * 4**1200)
    root = math.isqrt(scaled)
    return Fraction(2 * root + (root * root != scaled), 2**1201)


def _directed(operation: str, mode: str, type: FloatType, *args: Any) -> float:
    """An operation on exact numbers, rounded to nearest (n), toward zero (z), down (d) or up (u)."""
    function = _ARITHMETIC[operation]
    estimate = float(function(*map(np.float64, args)))
    undefined = math.isnan(estimate) or (operation in ("div", "rcp") and args[-1] == 0)
    if undefined or not all(map(math.isfinite, args)):
        return estimate
    exact: Fraction = function(*map(Fraction, args))
    if exact == 0:
        return -0.0 if mode == "d" and operation in ("add", "sub") and any(args) else estimate
    size = abs(exact)
    exponent = size.numerator.bit_length() - size.denominator.bit_length()
    exponent -= size < Fraction(2) ** exponent
    spacing = Fraction(2) ** (max(exponent, 1 - type.bias) - type.mantissa_bits)
    away = mode == ("u" if exact > 0 else "d")
    rounded = (round if mode == "n" else math.ceil if away else math.floor)(size / spacing) * spacing
    limit = numerics.largest(type)
    magnitude = float(rounded) if rounded <= limit else math.inf if away or mode == "n" else limit
    return magnitude if exact > 0 else -magnitude


def _with_rounding(name: str, mode: str, type: Type, args: Sequence[Array]) -> Array | None:
    """`fadd_rz`, `double2uint_ru` and the like."""
    source, _, target = name.partition("2")
    if target and not isinstance(type, FloatType):
        whole = {"n": np.rint, "z": np.trunc, "d": np.floor, "u": np.ceil}[mode](args[0])
        return numerics.float_to_int(whole, type, is_signed=target[0] != "u")
    operation = "convert" if target else "fma" if name.startswith("fma") else name[1:]
    if operation not in _ARITHMETIC:
        return None
    assert isinstance(type, FloatType)
    operands = map(unsigned, args) if source[0] == "u" else args
    return _each(functools.partial(_directed, operation, mode, type))(*operands)


def _compute(name: str, type: Type, args: Sequence[Array]) -> Array | None:
    if "_as_" in name:
        return np.asarray(args[0]).view(numerics.dtype_of(type))
    if name in _EXACT:
        return _EXACT[name](*args)
    name = name.removeprefix("fast_")
    if function := _REAL.get(name) or (name[-1] in "fd" and _REAL.get(name[:-1])):
        return function(*(x if x.dtype.kind in "iu" else x.astype(np.float64) for x in args))
    match = re.fullmatch(r"(\w+)_r([nzdu])", name + "_rn" if name in ("fma", "fmaf") else name)
    return _with_rounding(match[1], match[2], type, args) if match else None


def evaluate(symbol: str, type: Type, args: Sequence[Array]) -> Array | None:
    """The function's values as elements of `type`, or None if there is no such function."""
    result = _compute(symbol.removeprefix("__nv_"), type, args)
    if result is None:
        return None
    if isinstance(type, FloatType):
        return result if result.dtype == numerics.dtype_of(type) else numerics.encode(result, type)
    return numerics.float_to_int(result, type, True) if result.dtype.kind == "f" else numerics.wrap(result, type)


@defines(tt.ExternElementwise)
def call_library(op: tt.ExternElementwise, program: Program) -> Array:
    result = evaluate(op.symbol, op.result_type.element, np.broadcast_arrays(*program.each(op.args)))
    if result is None:
        raise CompileError(f"the interpreter does not have the external function `{op.symbol}`", op.location)
    return result
