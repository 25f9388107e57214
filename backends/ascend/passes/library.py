"""`tl.extra.libdevice`, from the functions that Huawei's compiler has."""

from __future__ import annotations

import math as numbers
from collections.abc import Callable

from tritium.backends.ascend import npu
from tritium.ir.core import Builder, CompileError, IntType, Module, Value, i1, i32, register_pass
from tritium.ir.tile import arith, build, math, tt

_NATIVE = ("tan", "tanh", "atan", "log1p", "log10", "expm1")
_UNARY: dict[str, type[arith.Unary]] = {
    "exp": math.Exp,
    "exp2": math.Exp2,
    "log": math.Log,
    "log2": math.Log2,
    "sin": math.Sin,
    "cos": math.Cos,
    "erf": math.Erf,
    "sqrt": math.Sqrt,
    "rsqrt": math.Rsqrt,
    "floor": math.Floor,
    "ceil": math.Ceil,
    "fabs": math.AbsF,
}
_BINARY: dict[str, type[arith.Binary]] = {
    "fmod": arith.RemF,
    "fmin": arith.MinNumF,
    "fmax": arith.MaxNumF,
    "fdivide": arith.DivF,
    "fdiv_rn": arith.DivF,
    "fadd_rn": arith.AddF,
    "fsub_rn": arith.SubF,
    "fmul_rn": arith.MulF,
}
_SIGN = -(2**31)
_LN2 = numbers.log(2)
_ERFC_SERIES = (
    1.27697839, -0.0927637979, -0.166031299, 0.16405058, -0.0542061008, -0.00802636993, 0.00864664024,
    0.00122487918, -0.00128228437, -0.000320670635, 5.93362064e-05,
)  # fmt: skip
"""A least-squares fit of erfc(x) * exp(x^2) * (1 + 2x) on [0, 10.5], in powers of (x - 2) / (x + 2)."""


class _Float:
    """A float32 value with operators, so that formulas read as formulas."""

    def __init__(self, b: Builder, value: Value) -> None:
        self.b, self.value = b, value

    def _lift(self, other: _Float | float) -> Value:
        return other.value if isinstance(other, _Float) else arith.constant(self.b, other, self.value.type)

    def apply(self, name: str, *others: _Float | float) -> _Float:
        operands = [self.value, *map(self._lift, others)]
        kind = _UNARY.get(name) or _BINARY.get(name)
        return _Float(self.b, self.b(kind(*operands) if kind else npu.Math(operands, name)))

    def __add__(self, other: _Float | float) -> _Float:
        return self.apply("fadd_rn", other)

    def __sub__(self, other: _Float | float) -> _Float:
        return self.apply("fsub_rn", other)

    def __mul__(self, other: _Float | float) -> _Float:
        return self.apply("fmul_rn", other)

    def __truediv__(self, other: _Float | float) -> _Float:
        return self.apply("fdiv_rn", other)

    def __abs__(self) -> _Float:
        return self.apply("fabs")

    def number(self, number: float) -> _Float:
        return _Float(self.b, self._lift(number))

    def test(self, predicate: arith.FloatPredicate, other: _Float | float) -> Value:
        return self.b(arith.CmpF(predicate, self.value, self._lift(other)))

    def unless(self, condition: Value, other: _Float | float) -> _Float:
        return _Float(self.b, self.b(arith.Select(condition, self._lift(other), self.value)))

    def masked(self, mask: int) -> Value:
        return build.with_constant(self.b, arith.AndI, build.bitcast(self.b, self.value, i32), mask)

    def is_negative(self) -> Value:
        return build.compare(self.b, "ne", self.masked(_SIGN), 0)

    def with_sign_of(self, other: _Float) -> _Float:
        bits = self.b(arith.OrI(self.masked(~_SIGN), other.masked(_SIGN)))
        return _Float(self.b, build.bitcast(self.b, bits, self.value.type.element))


def _trunc(x: _Float) -> _Float:
    return abs(x).apply("floor").with_sign_of(x)


def _round(x: _Float) -> _Float:
    whole = abs(x).apply("floor")
    return whole.unless((abs(x) - whole).test("oge", 0.5), whole + 1).with_sign_of(x)


def _rint(x: _Float) -> _Float:
    """At 2^23 the last place is worth 1, so the addition itself rounds."""
    return ((abs(x) + 2.0**23) - 2.0**23).unless(abs(x).test("oge", 2.0**23), x).with_sign_of(x)


def _atan2(y: _Float, x: _Float) -> _Float:
    slope = (abs(y) / abs(x)).unless(abs(y).test("oeq", abs(x)), x.number(1).unless(y.test("oeq", 0), 0))
    angle = slope.apply("atan")
    return angle.unless(x.is_negative(), x.number(numbers.pi) - angle).with_sign_of(y)


def _cosine(x: _Float) -> _Float:
    """The square root of 1 - x^2."""
    return ((x.number(1) - x) * (x + 1)).apply("sqrt")


def _half_exp(x: _Float) -> _Float:
    """exp(|x|) / 2, which overflows later than exp(|x|) does."""
    root = (abs(x) * 0.5).apply("exp")
    return root * 0.5 * root


def _sinh(x: _Float) -> _Float:
    grown = abs(x).apply("expm1")
    return ((grown + grown / (grown + 1)) * 0.5).unless(abs(x).test("ogt", 20), _half_exp(x)).with_sign_of(x)


def _asinh(x: _Float) -> _Float:
    small = (abs(x) + x * x / ((x * x + 1).apply("sqrt") + 1)).apply("log1p")
    return small.unless(abs(x).test("ogt", 2.0**28), abs(x).apply("log") + _LN2).with_sign_of(x)


def _acosh(x: _Float) -> _Float:
    small = (x - 1 + (x - 1).apply("sqrt") * (x + 1).apply("sqrt")).apply("log1p")
    return small.unless(x.test("ogt", 2.0**28), x.apply("log") + _LN2)


def _cbrt(x: _Float) -> _Float:
    """One Newton step mends the error of the exponent 1/3. Zero and infinity are their own roots."""
    rough = abs(x).apply("powf", 1 / 3)
    return (rough + (abs(x) / (rough * rough) - rough) / 3).unless((x + x).test("oeq", x), x).with_sign_of(x)


def _erfc(x: _Float) -> _Float:
    """The square of the upper half of x is exact, which keeps the exponential accurate."""
    size = abs(x).unless(abs(x).test("ogt", 10.5), 10.5)
    upper = _Float(x.b, build.bitcast(x.b, size.masked(-(2**12)), x.value.type.element))
    series, ratio = x.number(_ERFC_SERIES[-1]), (size - 2) / (size + 2)
    for coefficient in reversed(_ERFC_SERIES[:-1]):
        series = series * ratio + coefficient
    tail = series / (size * 2 + 1) * ((upper - size) * (upper + size)).apply("exp") * (upper * upper * -1).apply("exp")
    return tail.unless(x.is_negative(), x.number(2) - tail)


def _hypot(x: _Float, y: _Float) -> _Float:
    large = abs(x).unless(abs(y).test("ogt", abs(x)), abs(y))
    ratio = abs(y).unless(abs(y).test("ogt", abs(x)), abs(x)) / large
    length = (large * (ratio * ratio + 1).apply("sqrt")).unless((abs(x) + abs(y)).test("oeq", 0), 0)
    return length.unless(abs(x).apply("fmax", abs(y)).test("oeq", numbers.inf), numbers.inf)


_FORMULAS: dict[str, Callable[..., _Float | Value]] = {
    **{name: lambda x, *rest, name=name: x.apply(name, *rest) for name in (*_NATIVE, *_UNARY, *_BINARY)},
    "pow": lambda x, y: x.apply("powf", y),
    "exp10": lambda x: x.number(10).apply("powf", x),
    "fma": lambda x, y, z: x.b(math.Fma(x.value, y.value, z.value)),
    "fsqrt_rn": lambda x: x.apply("sqrt"),
    "frcp_rn": lambda x: x.number(1) / x,
    "saturate": lambda x: x.apply("fmax", 0).apply("fmin", 1),
    "copysign": _Float.with_sign_of,
    "trunc": _trunc,
    **dict.fromkeys(("round", "llround"), _round),
    **dict.fromkeys(("rint", "nearbyint", "llrint", "float2int_rn"), _rint),
    "isnan": lambda x: x.test("une", x),
    "isinf": lambda x: abs(x).test("oeq", numbers.inf),
    "finite": lambda x: abs(x).test("olt", numbers.inf),
    "signbit": _Float.is_negative,
    "atan2": _atan2,
    "asin": lambda x: _atan2(x, _cosine(x)),
    "acos": lambda x: _atan2(_cosine(x), x),
    "sinh": _sinh,
    "cosh": lambda x: _half_exp(x) + x.number(0.25) / _half_exp(x),
    "asinh": _asinh,
    "acosh": _acosh,
    "atanh": lambda x: ((abs(x) * 2 / (x.number(1) - abs(x))).apply("log1p") * 0.5).with_sign_of(x),
    "erfc": _erfc,
    "cbrt": _cbrt,
    "hypot": _hypot,
}


@register_pass("npu-expand-library-calls")
def expand_library_calls(module: Module) -> None:
    """Replaces each call of a libdevice function by arithmetic.

    __nv_truncf(x)    ->    copysign(floor(abs(x)), x)
    """
    for op in module.body.find(tt.ExternElementwise):
        b, name = Builder.before(op), op.symbol.removeprefix("__nv_").removeprefix("fast_")
        name = {"fmaf_rn": "fma", "powif": "pow"}.get(name, name)
        formula = _FORMULAS.get(name.removesuffix("f")) if op.symbol.startswith("__nv_") else None
        if formula is None:
            raise CompileError(f"the Ascend backend has no function {op.symbol}", op.location)
        floats = [b(arith.SIToFP(x, op.args[0].type)) if isinstance(x.type.element, IntType) else x for x in op.args]
        result = formula(*(_Float(b, x) for x in floats))
        value = result.value if isinstance(result, _Float) else result
        if value.type.element is i1:
            value = build.resize(b, value, op.result_type.element, signed=False)
        op.replace_with(value if value.type is op.result_type else b(arith.FPToSI(value, op.result_type)))
