"""Conversions between float formats, from integer arithmetic and the conversions that LLVM has everywhere."""

from __future__ import annotations

from typing import NamedTuple

from tritium.ir import core
from tritium.ir.core import FloatType

from .types import BF16, F16, F32, F64, I8, I16, I32, Type, float_bits, integer
from .values import Value

_NATIVE = {core.f16: F16, core.bf16: BF16, core.f32: F32, core.f64: F64}


class _Codes(NamedTuple):
    """The special encodings of an 8-bit format, without the sign. A `nan` of 0x80 takes the place of -0."""

    largest: int
    nan: int | None


_CODES = {
    core.f8e4m3fn: _Codes(0x7E, 0x7F),
    core.f8e5m2: _Codes(0x7B, 0x7F),
    core.f8e4m3fnuz: _Codes(0x7F, 0x80),
    core.f8e5m2fnuz: _Codes(0x7F, 0x80),
    core.f8e4m3b15: _Codes(0x7E, None),
}


def convert(value: Value, source: FloatType, target: FloatType, rounding: str = "rtne") -> Value:
    """Rounds once, to nearest even or towards zero. Overflow to fp8 saturates."""
    if source is target:
        return value
    if source is core.f8e5m2:
        return convert((value.zext(I16) << 8).bitcast(F16), core.f16, target, rounding)
    if source.bits == 8:
        return convert(_widen_byte(value, source), core.f32, target, "rtne" if target.bits > 8 else rounding)
    if source.bits == 16:
        return convert(_widen(value, F32), core.f32, target, rounding)
    if target.bits == 8:
        return _narrow_to_byte(value if source is core.f32 else round_to_odd(value), target, rounding)
    if target is core.f64:
        return _widen(value, F64)
    if rounding == "rtz":
        return _truncate(value, _NATIVE[target])
    return value.emitter.cast("fptrunc", value, _NATIVE[target])


def round_to_odd(value: Value) -> Value:
    """An f64 as an f32 whose last bit says whether it is inexact, so that rounding it again is like rounding once."""
    truncated = _truncate(value, F32)
    return (truncated.bitcast(I32) | _widen(truncated, F64).compare("one", value).zext(I32)).bitcast(F32)


def _widen(value: Value, type: Type) -> Value:
    return value.emitter.cast("fpext", value, type)


def _magnitude(value: Value) -> Value:
    return value.emitter.intrinsic("fabs", value)


def _truncate(value: Value, type: Type) -> Value:
    """Rounds to nearest, and steps back if that went away from zero."""
    nearest = value.emitter.cast("fptrunc", value, type)
    overshot = _magnitude(_widen(nearest, value.type)) > _magnitude(value)
    bits = integer(type.bits)
    return (nearest.bitcast(bits) - overshot.zext(bits)).bitcast(type)


def _widen_byte(byte: Value, source: FloatType) -> Value:
    code = byte.zext(I32)
    # With the fields in an f32's places, only the bias is wrong; a multiplication mends it, for subnormals too.
    placed = (code & 0x80) << 24 | (code & 0x7F) << (23 - source.mantissa_bits)
    value = placed.bitcast(F32) * 2.0 ** (127 - source.bias)
    nan = _CODES[source].nan
    return value if nan is None else (code if nan == 0x80 else code & 0x7F).eq(nan).select(float("nan"), value)


def _narrow_to_byte(value: Value, target: FloatType, rounding: str) -> Value:
    emitter, (largest, nan) = value.emitter, _CODES[target]
    dropped, rebias = 23 - target.mantissa_bits, (127 - target.bias) << 23
    bits = value.bitcast(I32)
    magnitude = emitter.intrinsic("umin", bits & 0x7FFFFFFF, emitter.i32((largest << dropped) + rebias))
    quantum = 2.0 ** (1 - target.bias - target.mantissa_bits)
    if rounding == "rtz":
        normal = (magnitude - rebias) >> dropped
        subnormal = emitter.cast("fptoui", magnitude.bitcast(F32) * (1 / quantum), I32)
    else:
        normal = (magnitude + (magnitude >> dropped & 1) + ((1 << dropped - 1) - 1 - rebias)) >> dropped
        # The last place of this sum is worth one quantum, so the addition itself rounds.
        subnormal = (magnitude.bitcast(F32) + quantum * 2**23).bitcast(I32) - float_bits(F32, quantum * 2**23)
    code = (magnitude < rebias + (1 << 23)).select(subnormal, normal)
    signed = code | bits >> 24 & 0x80
    if nan == 0x80:
        signed = code.eq(0).select(0, signed)
    return (signed if nan is None else value.ne(value).select(nan, signed)).trunc(I8)
