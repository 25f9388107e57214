"""The IR's number formats in NumPy, and the conversions between them.

Integers are held in signed arrays (i1 in boolean ones) and pointers in int64. Every conversion rounds once. Overflow
gives infinity under round-to-nearest, and the largest finite value under round-to-zero or in an fp8 type.
"""

from __future__ import annotations

import functools
from typing import Any

import ml_dtypes
import numpy as np

from tritium.ir import core
from tritium.ir.core import FloatType, IntType, Type

Array = Any
"""A NumPy array or scalar."""

TF32_BITS = -(1 << 13)
"""The bits of a float32 that tf32 keeps."""

_DTYPES: dict[Type, Any] = {
    core.i1: np.bool_,
    core.i8: np.int8,
    core.i16: np.int16,
    core.i32: np.int32,
    core.i64: np.int64,
    core.f16: np.float16,
    core.bf16: ml_dtypes.bfloat16,
    core.f32: np.float32,
    core.f64: np.float64,
    core.f8e4m3fn: ml_dtypes.float8_e4m3fn,
    core.f8e5m2: ml_dtypes.float8_e5m2,
    core.f8e4m3fnuz: ml_dtypes.float8_e4m3fnuz,
    core.f8e5m2fnuz: ml_dtypes.float8_e5m2fnuz,
    core.f8e4m3b15: np.uint8,  # NumPy has no such float, so these are its bits.
}


@functools.cache
def dtype_of(type: Type) -> np.dtype[Any]:
    dtype: np.dtype[Any] = np.dtype(_DTYPES.get(type.element, np.int64))
    return dtype


def unsigned(x: Array) -> Array:
    """The same bits as unsigned integers."""
    return np.asarray(x).view(f"u{x.dtype.itemsize}")


def signed(x: Array) -> Array:
    """An integer as a signed op reads it: a true i1 is -1."""
    return -x.astype(np.int8) if x.dtype == np.bool_ else x


def wrap(x: Array, type: Type) -> Array:
    """The low bits of integers."""
    if type.element is core.i1:
        return x if x.dtype == np.bool_ else (x & 1).astype(np.bool_)
    return x.astype(dtype_of(type), copy=False)


def decode(x: Array, type: Type) -> Array:
    """Floats as float32, or float64 if they are that wide. This is exact."""
    element = type.element
    if element is core.f8e4m3b15:
        bits = np.asarray(x).astype(np.uint16)
        x = np.asarray((bits & 0x80) << 8 | (bits & 0x7F) << 7).view(np.float16)
    return x if element is core.f64 else x.astype(np.float32, copy=False)


def largest(type: FloatType) -> float:
    """The value at which a conversion saturates."""
    return 1.75 if type is core.f8e4m3b15 else float(ml_dtypes.finfo(dtype_of(type)).max)


def encode(x: Array, type: Type, rounding: str | None = None) -> Array:
    """Rounds float32 or float64 values to `type`: to nearest, or toward zero if `rounding` is "rtz"."""
    element = type.element
    assert isinstance(element, FloatType)
    rounds_once = element is not core.bf16 or x.dtype == np.float32
    if element is core.f64 or (rounding != "rtz" and element.bits > 8 and rounds_once):
        return x.astype(dtype_of(element), copy=False)
    x = x.astype(np.float64)
    exponent = np.maximum(np.frexp(x)[1] - 1, 1 - element.bias)
    spacing = np.ldexp(1.0, exponent - element.mantissa_bits)
    rounded = (np.trunc if rounding == "rtz" else np.rint)(x / spacing) * spacing
    limit = largest(element)
    if element.bits == 8:
        rounded = np.clip(rounded, -limit, limit)
    elif rounding == "rtz":
        rounded = np.where(np.isinf(x), x, np.clip(rounded, -limit, limit))
    if element is core.f8e4m3b15:  # It has no NaN, and is a float16 without the top exponent bit.
        bits = np.asarray(np.where(np.isnan(x), limit, rounded)).astype(np.float16).view(np.uint16)
        return (bits >> 8 & 0x80 | bits >> 7 & 0x7F).astype(np.uint8)
    return rounded.astype(np.float32).astype(dtype_of(element))


def int_to_float(x: Array, type: Type) -> Array:
    """Rounds signed or unsigned integers to the nearest float."""
    if type.element in (core.f32, core.f64):
        return x.astype(dtype_of(type))
    if x.dtype.itemsize == 8:  # Fold the bits that float64 lacks into one, so that it does not round too.
        sticky = np.where(x & 0x7FF != 0, x & ~x.dtype.type(0x7FF) | 0x800, x)
        x = np.where(np.abs(x.astype(np.float64)) >= 2**53, sticky, x)
    return encode(x.astype(np.float64), type)


def float_to_int(x: Array, type: Type, is_signed: bool) -> Array:
    """Truncates. What does not fit is unspecified in the language; here it saturates, and NaN gives 0."""
    low, high = (-(2 ** (type.bits - 1)), 2 ** (type.bits - 1) - 1) if is_signed else (0, 2**type.bits - 1)
    x = np.trunc(np.nan_to_num(x.astype(np.float64)))
    dtype = np.int64 if is_signed else np.uint64
    return wrap(np.where(x >= float(high), dtype(high), np.maximum(x, float(low)).astype(dtype)), type)


def number(value: int | float, type: Type) -> Array:
    """A Python number as one element of `type`."""
    element = type.element
    if isinstance(element, FloatType):
        return encode(np.float64(value), element)
    return dtype_of(element).type((element if isinstance(element, IntType) else core.i64).wrap(int(value)))


def fused_multiply_add(a: Array, b: Array, c: Array) -> Array:
    """`a * b + c` of float32 values, as float64 values that round to a narrower type as the exact result does."""
    product, addend = a.astype(np.float64) * b.astype(np.float64), c.astype(np.float64)
    total = np.asarray(product + addend)
    part = total - product
    error = (product - (total - part)) + (addend - part)
    inexact_and_even = np.isfinite(total) & (error != 0) & (total.view(np.int64) & 1 == 0)
    return np.where(inexact_and_even, np.nextafter(total, np.copysign(np.inf, error)), total)  # Round to odd.
