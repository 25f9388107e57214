"""The functions of NVIDIA's libdevice, for every target.

The IR names each by its libdevice symbol, such as `__nv_tanhf`; other targets map those symbols to their own library.
"""

from __future__ import annotations

import functools
from collections.abc import Callable
from typing import Any

from tritium.language.context import builtin
from tritium.language.types import dtype, float32, int1, str_to_ty

Overloads = dict[tuple[dtype, ...], tuple[str, dtype]]

_SIGNATURES: dict[str, list[tuple[str, str]]] = {}
"""By function: the signature, such as "fp32 i32 -> fp32", and the symbol of each overload."""


def _declare(name: str, signature: str, symbol: str | None = None) -> None:
    _SIGNATURES.setdefault(name, []).append((signature, f"__nv_{symbol or name}"))


def _declare_real(name: str, signature: str, single: str = "{}f", double: str = "{}") -> None:
    """Declares both precisions; `T` in the signature is the float type."""
    _declare(name, signature.replace("T", "fp32"), single.format(name))
    _declare(name, signature.replace("T", "fp64"), double.format(name))


_REAL = {
    "T -> T": (
        "acos acosh asin asinh atan atanh cbrt ceil cos cosh cospi cyl_bessel_i0 cyl_bessel_i1 erf erfc erfcinv erfcx "
        "erfinv exp exp10 exp2 expm1 floor j0 j1 lgamma log log10 log1p log2 logb nearbyint normcdf normcdfinv rcbrt "
        "rint round rsqrt sin sinh sinpi sqrt tan tanh tgamma trunc y0 y1"
    ),
    "T T -> T": "atan2 copysign fdim fmod hypot nextafter pow remainder rhypot",
    "T T T -> T": "fma norm3d rnorm3d",
    "T T T T -> T": "norm4d rnorm4d",
    "T i32 -> T": "ldexp scalbn",
    "i32 T -> T": "jn yn",
    "T -> i32": "ilogb",
    "T -> i64": "llrint llround",
}
_SINGLE = {
    "fp32 -> fp32": "fast_cosf fast_exp10f fast_expf fast_log10f fast_log2f fast_logf fast_sinf fast_tanf saturatef",
    "fp32 fp32 -> fp32": "fast_powf",
    "fp64 -> fp64": "rcp64h",
    "fp32 -> i32": "finitef float_as_int float_as_uint",
    "fp64 -> i32": "double2hiint double2loint isfinited",
    "fp64 -> i64": "double_as_longlong",
    "i32 -> fp32": "int_as_float",
    "u32 -> fp32": "uint_as_float",
    "i64 -> fp64": "longlong_as_double",
    "i32 i32 -> fp64": "hiloint2double",
    "i32 -> fp64": "int2double_rn",
    "u32 -> fp64": "uint2double_rn",
    "i32 -> i32": "abs brev clz ffs popc",
    "i32 i32 -> i32": "hadd mul24 mulhi rhadd",
    "i32 i32 i32 -> i32": "byte_perm",
    "i32 i32 u32 -> i32": "sad",
}
_CONVERSIONS = {
    "fp64 -> fp32": "double2float",
    "fp64 -> i32": "double2int double2uint",
    "fp64 -> i64": "double2ll double2ull",
    "fp32 -> i32": "float2int float2uint",
    "fp32 -> i64": "float2ll float2ull",
    "i32 -> fp32": "int2float",
    "u32 -> fp32": "uint2float",
    "i64 -> fp32": "ll2float",
    "u64 -> fp32": "ull2float",
    "i64 -> fp64": "ll2double",
    "u64 -> fp64": "ull2double",
}
_PREDICATES = ("finitef", "isfinited", "isinf", "isnan")


def _declare_all() -> None:
    for signature, names in _REAL.items():
        for name in names.split():
            _declare_real(name, signature)
    for signature, names in _SINGLE.items():
        for name in names.split():
            _declare(name, signature)
    for mode in ("rn", "rz", "rd", "ru"):
        for signature, names in _CONVERSIONS.items():
            for name in names.split():
                _declare(f"{name}_{mode}", signature)
        for name in ("add", "sub", "mul", "div", "rcp", "sqrt"):
            _declare_real(f"{name}_{mode}", "T -> T" if name in ("rcp", "sqrt") else "T T -> T", "f{}", "d{}")
        _declare_real(f"fma_{mode}", "T T T -> T", f"fmaf_{mode}")
    for name in ("isinf", "isnan", "signbit"):
        _declare_real(name, "T -> i32", double="{}d")
    for name in ("clz", "ffs", "popc"):
        _declare(name, "i64 -> i32", f"{name}ll")
    for name in ("hadd", "mul24", "mulhi", "rhadd"):
        _declare(name, "u32 u32 -> u32", f"u{name}")
    _declare_real("abs", "T -> T", "fabsf", "fabs")
    _declare_real("pow", "T i32 -> T", "powif", "powi")
    _declare("abs", "i64 -> i64", "llabs")
    _declare("brev", "i64 -> i64", "brevll")
    _declare("mulhi", "i64 i64 -> i64", "mul64hi")
    _declare("mulhi", "u64 u64 -> u64", "umul64hi")
    _declare("sad", "u32 u32 u32 -> u32", "usad")
    _declare("rsqrt_rn", "fp32 -> fp32", "frsqrt_rn")
    _declare("fast_dividef", "fp32 fp32 -> fp32", "fast_fdividef")
    _declare("fast_tanhf", "fp32 -> fp32", "tanhf")


@functools.cache
def overloads(name: str) -> Overloads:
    """The symbol and the result type of a function, by its operands' types."""
    table = {}
    for signature, symbol in _SIGNATURES[name]:
        *operands, _, result = signature.split()
        table[tuple(map(str_to_ty, operands))] = (symbol, str_to_ty(result))
    return table


@functools.cache
def _function(name: str) -> Callable[..., Any]:
    def function(*args: Any) -> Any:
        from tritium.language.core import cast, extern_elementwise, to_tensor

        given = [to_tensor(arg) for arg in args]
        # The library has nothing narrower than float32: such operands are widened, and the result is rounded back.
        narrow = {x.dtype for x in given if x.dtype.is_floating() and x.dtype.primitive_bitwidth < 32}
        value = extern_elementwise("", "", [cast(x, float32) if x.dtype in narrow else x for x in given], table, True)
        if name in _PREDICATES:
            return cast(value, int1)
        return cast(value, given[0].dtype) if narrow == {given[0].dtype} and value.dtype is float32 else value

    table = overloads(name)
    function.__name__ = function.__qualname__ = name
    function.__doc__ = f"libdevice's {', '.join(symbol for symbol, _ in table.values())}."
    return builtin(function)


_declare_all()
__all__ = sorted(_SIGNATURES)


def __getattr__(name: str) -> Callable[..., Any]:
    if name not in _SIGNATURES:
        raise AttributeError(f"libdevice has no function {name!r}")
    return _function(name)


def __dir__() -> list[str]:
    return __all__
