"""Of unsigned integers, the 910's vector unit has only bytes. Huawei's compiler silently reads the others as signed."""

from __future__ import annotations

from tritium.ir.core import Builder, Op, Value, f32, i32, i64
from tritium.ir.tile import arith, build

_AS_SIGNED: dict[str, arith.IntPredicate] = {"ult": "slt", "ule": "sle", "ugt": "sgt", "uge": "sge"}
_TWINS: dict[type[Op], type[arith.Binary]] = {
    arith.MinUI: arith.MinSI,
    arith.MaxUI: arith.MaxSI,
    arith.DivUI: arith.DivSI,
    arith.RemUI: arith.RemSI,
}


def _flipped(b: Builder, value: Value) -> Value:
    """With their top bits flipped, unsigned numbers are in the order of signed ones. A xor would take four ops."""
    top = 1 << value.type.bits - 1
    if (number := arith.constant_of(value)) is not None:
        return arith.constant(b, int(number) % (2 * top) - top, value.type)
    return build.with_constant(b, arith.AddI, value, -top)


def _low_bits(b: Builder, value: Value, count: int) -> Value:
    return build.with_constant(b, arith.AndI, value, (1 << count) - 1)


def _shifted(b: Builder, value: Value, distance: Value) -> Value:
    """An arithmetic shift, without the copies of the sign that it brings in."""
    bits, shifted = value.type.bits, b(arith.ShRSI(value, distance))
    if (known := arith.constant_of(distance)) is not None:
        return _low_bits(b, shifted, bits - int(known)) if 0 < known < bits else shifted
    half = b(arith.ShRSI(arith.constant(b, 2 ** (bits - 1) - 1, value.type), distance))
    return b(arith.AndI(shifted, build.with_constant(b, arith.AddI, b(arith.AddI(half, half)), 1)))


def _to_float(b: Builder, value: Value) -> Value:
    """Of 64 bits. A number that looks negative is halved first, and its lowest bit is kept for the rounding."""
    type, is_huge = value.type.with_element(f32), build.compare(b, "slt", value, 0)
    half = b(arith.OrI(build.with_constant(b, arith.ShRUI, value, 1), _low_bits(b, value, 1)))
    result = b(arith.SIToFP(b(arith.Select(is_huge, half, value)), type))
    return b(arith.Select(is_huge, b(arith.AddF(result, result)), result))


def as_signed(b: Builder, op: Op) -> Value | None:
    """The result of an op on unsigned tiles, from signed ops; None for any other op, and for wide divisions."""
    if not isinstance(op, (arith.CmpI, arith.ShRUI, arith.ExtUI, arith.UIToFP, *_TWINS)):
        return None
    first, result = op.operands[0], op.result.type
    bits = first.type.bits
    if not result.shape or bits <= 8:
        return None
    if isinstance(op, arith.CmpI):
        predicate = _AS_SIGNED.get(op.predicate)
        return predicate and b(arith.CmpI(predicate, _flipped(b, op.lhs), _flipped(b, op.rhs)))
    if isinstance(op, arith.MinUI | arith.MaxUI):
        return _flipped(b, b(_TWINS[type(op)](_flipped(b, op.lhs), _flipped(b, op.rhs))))
    if isinstance(op, arith.ShRUI):
        return _shifted(b, op.lhs, op.rhs)
    if isinstance(op, arith.ExtUI):
        return _low_bits(b, build.resize(b, first, result.element), bits)
    wide = [build.resize(b, x, i32 if bits < 32 else i64, signed=False) for x in op.operands]
    if isinstance(op, arith.UIToFP):
        number = _to_float(b, first) if bits == 64 else b(arith.SIToFP(wide[0], result.with_element(f32)))
        return build.convert_float(b, number, result.element)
    return build.resize(b, b(_TWINS[type(op)](*wide)), result.element) if bits == 16 else None
