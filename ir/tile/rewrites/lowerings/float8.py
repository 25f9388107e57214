"""8-bit floats as bytes, for a target that has no such types."""

from __future__ import annotations

from tritium.ir import core
from tritium.ir.core import Builder, FloatType, Module, Op, PointerType, Type, Value, f16, f32, i8, i32, register_pass
from tritium.ir.tile import arith, build, hints, numerics, tt
from tritium.ir.tile.build import bitcast, compare, with_constant

_MANTISSA, _BIAS, _INFINITY, _NAN = 23, 127, 0x7F800000, 0x7FC00000
"""Of a float32."""
_SIGN = 0x80
_UNSIGNED_ZERO = (core.f8e4m3fnuz, core.f8e5m2fnuz)
"""Their one NaN has the bits that would be minus zero."""


def _is_float8(type: Type) -> bool:
    return isinstance(type.element, FloatType) and type.bits == 8


def _bits_of(number: float, format: Type) -> int:
    return int(numerics.unsigned(numerics.number(number, format)))


def _override(b: Builder, bits: Value, where: Value, number: int) -> Value:
    return b(arith.Select(where, arith.constant(b, number, bits.type), bits))


def _decode(b: Builder, value: Value) -> Value:
    format = value.type.element
    assert isinstance(format, FloatType)
    byte = build.resize(b, bitcast(b, value, i8), i32, signed=False)
    size = with_constant(b, arith.AndI, byte, _SIGN - 1)
    shifted = with_constant(b, arith.ShLI, size, _MANTISSA - format.mantissa_bits)
    normal = with_constant(b, arith.AddI, shifted, _BIAS - format.bias << _MANTISSA)
    steps = b(arith.SIToFP(size, size.type.with_element(f32)))
    subnormal = bitcast(b, with_constant(b, arith.MulF, steps, 2.0 ** (1 - format.bias - format.mantissa_bits)), i32)
    bits = b(arith.Select(compare(b, "slt", size, 1 << format.mantissa_bits), subnormal, normal))
    largest = _bits_of(numerics.largest(format), format)
    if format in _UNSIGNED_ZERO:
        bits = _override(b, bits, compare(b, "eq", byte, _SIGN), _NAN)
    elif format is not core.f8e4m3b15:
        bits = _override(b, bits, compare(b, "sgt", size, largest), _NAN)
    if format is core.f8e5m2:
        bits = _override(b, bits, compare(b, "eq", size, largest + 1), _INFINITY)
    sign = with_constant(b, arith.ShLI, with_constant(b, arith.AndI, byte, _SIGN), 24)
    return bitcast(b, b(arith.OrI(bits, sign)), f32)


def _encode(b: Builder, value: Value, format: Type, toward_zero: bool = False) -> Value:
    assert isinstance(format, FloatType)
    bits, dropped = bitcast(b, value, i32), _MANTISSA - format.mantissa_bits
    unbounded = with_constant(b, arith.AndI, bits, 2**31 - 1)
    size = with_constant(b, arith.MinSI, unbounded, _bits_of(numerics.largest(format), f32))
    step = 2.0 ** (1 - format.bias - format.mantissa_bits)
    if toward_zero:
        rounded = size
        subnormal = b(arith.FPToSI(with_constant(b, arith.MulF, bitcast(b, size, f32), 1 / step), bits.type))
    else:
        is_odd = with_constant(b, arith.AndI, with_constant(b, arith.ShRSI, size, dropped), 1)
        rounded = with_constant(b, arith.AddI, b(arith.AddI(size, is_odd)), (1 << dropped - 1) - 1)
        anchor = step * 2**_MANTISSA  # A sum with this has a last bit that is worth one step.
        total = bitcast(b, with_constant(b, arith.AddF, bitcast(b, size, f32), anchor), i32)
        subnormal = with_constant(b, arith.SubI, total, _bits_of(anchor, f32))
    shifted = with_constant(b, arith.ShRSI, rounded, dropped)
    normal = with_constant(b, arith.SubI, shifted, _BIAS - format.bias << format.mantissa_bits)
    byte = b(arith.Select(compare(b, "slt", size, _bits_of(2.0 ** (1 - format.bias), f32)), subnormal, normal))
    signed = b(arith.OrI(byte, with_constant(b, arith.AndI, with_constant(b, arith.ShRSI, bits, 24), _SIGN)))
    if format in _UNSIGNED_ZERO:
        signed = _override(b, signed, compare(b, "eq", byte, 0), 0)
    signed = _override(b, signed, compare(b, "sgt", unbounded, _INFINITY), _bits_of(float("nan"), format))
    return bitcast(b, build.resize(b, signed, i8), format)


def _widened(b: Builder, value: Value, element: Type) -> Value:
    return build.convert_float(b, _decode(b, value), element) if _is_float8(value.type) else value


def _compute_wider(op: Op) -> None:
    """Leaves only ops that move 8-bit floats."""
    b, result = Builder.before(op), op.results[0].type.element if op.results else f32
    if isinstance(op, arith.Constant):
        op.replace_with(
            bitcast(b, arith.constant(b, _bits_of(op.value, result), op.result.type.with_element(i8)), result)
        )
    elif isinstance(op, tt.FpToFp):
        value = _widened(b, op.src, f32)
        if _is_float8(result):
            op.replace_with(_encode(b, build.convert_float(b, value, f32), result, op.rounding == "rtz"))
        else:
            op.replace_with(build.convert_float(b, value, result))
    elif isinstance(op, tt.Dot):
        op.a, op.b = _widened(b, op.a, f16), _widened(b, op.b, f16)
    elif isinstance(op, tt.Print):
        op.map_operands(lambda value: _widened(b, value, f32))
    elif isinstance(op, arith.Uniform | arith.Compare | arith.Cast) and not isinstance(op, tt.Bitcast):
        value = b(op.clone({x: _widened(b, x, f32) for x in op.operands}))
        if _is_float8(result):
            value.type = value.type.with_element(f32)
            value = _encode(b, value, result)
        op.replace_with(value)


def _as_bytes(type: Type) -> Type:
    if isinstance(type.element, PointerType):
        return type.with_element(PointerType(_as_bytes(type.element.pointee), type.element.address_space))
    return type.with_element(i8) if _is_float8(type) else type


@register_pass("lower-float8")
def lower_float8(module: Module) -> None:
    """Holds 8-bit floats in `i8`, and converts them with integer arithmetic. Dots multiply them as float16.

    addf(x, y) : f8E5M2    ->    encode(addf(decode(x), decode(y)))

    Block pointers, descriptors and scaled dots must have been lowered.
    """
    for op in list(module.body.walk()):
        if any(_is_float8(value.type) for value in (*op.operands, *op.results)):
            _compute_wider(op)
    for op in list(module.body.walk()):
        for value in (*op.results, *(argument for region in op.regions for argument in region.args)):
            value.type = _as_bytes(value.type)
        if hints.is_carrier(op) and not hints.hints_of(op):
            op.replace_with(*op.operands)
