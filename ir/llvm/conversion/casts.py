"""Conversions between element types."""

from __future__ import annotations

from functools import partial

from tritium.ir import core
from tritium.ir.core import FloatType, Op
from tritium.ir.gpu.layouts import union
from tritium.ir.llvm.floats import round_to_odd
from tritium.ir.llvm.packing import by_layout, by_neighbours
from tritium.ir.llvm.patterns import Patterns, Registers
from tritium.ir.llvm.thread import Thread
from tritium.ir.llvm.types import F32, F64, I8, I16, I32, I64, float_bits, vector
from tritium.ir.llvm.values import Element, Value
from tritium.ir.tile import arith, tt

patterns = Patterns()

_CASTS: dict[type[Op], str] = {
    arith.ExtSI: "sext", arith.ExtUI: "zext", arith.TruncI: "trunc", tt.IntToPtr: "inttoptr", tt.PtrToInt: "ptrtoint",
}  # fmt: skip


def float_type(value: core.Value) -> FloatType:
    element = value.type.element
    assert isinstance(element, FloatType)
    return element


def _convert(thread: Thread, registers: Registers, source: FloatType, result: core.Type, rounding: str) -> Registers:
    assert isinstance(result.element, FloatType)
    return by_layout(thread.convert_floats(by_neighbours(registers, result), source, result.element, rounding), result)


def widened(thread: Thread, value: core.Value, below: int = 32) -> Registers:
    """The registers of a value, as f32 if it is a float of fewer than `below` bits."""
    element = value.type.element
    if isinstance(element, FloatType) and element.bits < below:
        return _convert(thread, thread[value], element, value.type.with_element(core.f32), "rtne")
    return thread[value]


def narrowed(thread: Thread, registers: Registers, result: core.Value) -> Registers:
    """Registers that may have been computed in f32, as the type of `result`."""
    if registers[0].type is thread.type_of(result.type):
        return registers
    return _convert(thread, registers, core.f32, result.type, "rtne")


@patterns.lower(*_CASTS)
def cast(op: arith.Cast, thread: Thread) -> Registers:
    return thread.map(partial(thread.cast, _CASTS[type(op)], type=thread.type_of(op.result_type)), thread[op.src])


@patterns.lower(tt.Bitcast)
def bitcast(op: tt.Bitcast, thread: Thread) -> Registers:
    return thread.map(partial(thread.bitcast, type=thread.type_of(op.result_type)), thread[op.src])


@patterns.lower(arith.ExtF, arith.TruncF, tt.FpToFp)
def convert_float(op: arith.Cast, thread: Thread) -> Registers:
    rounding = op.rounding if isinstance(op, tt.FpToFp) else None
    return _convert(thread, thread[op.src], float_type(op.src), op.result_type, rounding or "rtne")


@patterns.lower(arith.FPToSI, arith.FPToUI)
def float_to_integer(op: arith.Cast, thread: Thread) -> Registers:
    opcode, type = "fptosi" if isinstance(op, arith.FPToSI) else "fptoui", thread.type_of(op.result_type)
    return thread.map(lambda x: thread.cast(opcode, x, type), widened(thread, op.src))


@patterns.lower(arith.SIToFP, arith.UIToFP)
def integer_to_float(op: arith.Cast, thread: Thread) -> Registers:
    is_signed, target, values = isinstance(op, arith.SIToFP), float_type(op.result), thread[op.src]
    type = thread.type_of(target)
    if type in thread.paired_types and type.bits == 16 and len(values) > 1:
        halves = _small_integers(op, thread, is_signed, target)
        if halves:
            return by_layout(halves, op.result_type)
    if target.bits >= 32 or target is core.f16:
        return thread.map(partial(thread.cast, "sitofp" if is_signed else "uitofp", type=type), values)
    return narrowed(thread, thread.map(partial(_roundable, is_signed=is_signed), values), op.result)


def _roundable(x: Value, is_signed: bool) -> Value:
    """An integer as an f32 that rounds to a narrower float as the integer itself would."""
    if x.type.bits < 32:
        return x.emitter.cast("sitofp" if is_signed else "uitofp", x.sext(I32) if is_signed else x.zext(I32), F32)
    base, offset = x.split()
    type, precision = (F64, 53) if x.type is I64 else (F32, 24)
    if base.ones + abs(offset) >= 1 << precision or (offset < 0 and not is_signed):
        # Fold the bits that the float would round away into one that it keeps.
        low = (1 << x.type.bits - precision) - 1
        is_large = (x + (is_signed << precision - 1)).compare("uge", 1 << precision)
        x = is_large.select((x | (x & low) + low) & ~low, x)
    exact = x.emitter.cast("sitofp" if is_signed else "uitofp", x, type)
    return round_to_odd(exact) if type is F64 else exact


def _in_halves(low: Value, high: Value) -> tuple[Value, int]:
    """A word with one integer in each half, and the bits of a half that count. Every other byte of a loaded word lies
    so already."""
    if isinstance(low, Element) and isinstance(high, Element) and low.vector is high.vector:
        if low.vector.type is vector(I8, 4) and high.index == low.index + 2:
            return low.vector.bitcast(I32) >> 8 * low.index, 0xFF
    return low.emitter.pack([low.resize(I16), high.resize(I16)]).bitcast(I32), 0xFFFF


def _masking(value: core.Value) -> arith.AndI | None:
    """The op that cuts `value` out of a wider word by a constant mask, before any constant is added."""
    op = value.op
    if isinstance(op, arith.AddI) and arith.constant_of(op.rhs) is not None:
        op = op.lhs.op
    return op if isinstance(op, arith.AndI) and arith.constant_of(op.rhs) is not None else None


def _small_integers(op: arith.Cast, thread: Thread, is_signed: bool, target: FloatType) -> Registers | None:
    """Quantised weights, without the slow conversion unit: the f16 with the bits `0x6400 | n` is 1024 + n."""
    unit, type = 1 << target.mantissa_bits, thread.type_of(target)
    values, mask = by_neighbours(thread[op.src], op.result_type), 0xFFFF
    parts = [value.split() for value in values]
    offset, largest = parts[0][1], union(base.ones for base, _ in parts)
    fits = offset + largest <= values[0].type.mask >> is_signed and (is_signed or offset >= 0)
    flip, is_split = 0, False
    if fits and largest < unit and abs(offset) <= unit and all(other == offset for _, other in parts):
        values = [base for base, _ in parts]
        masking = _masking(op.src)
        if masking and values == by_neighbours(thread[masking.result], op.result_type):
            # One instruction then masks both halves and sets their exponents.
            values = by_neighbours(thread[masking.lhs], op.result_type)
            mask = largest & int(arith.constant_of(masking.rhs) or 0)
    elif values[0].type is not I8:
        return None
    elif unit > 255:
        flip, offset = 0x80 * is_signed, -0x80 * is_signed
    else:
        is_split = True

    def biased(word: Value, kept: int, flip: int = 0) -> Value:
        bits = (float_bits(type, unit) | flip) * 0x10001
        return (word ^ bits if kept == 0xFFFF else thread.and_xor(word, kept * 0x10001, bits)).bitcast(vector(type, 2))

    def pair(low: Value, high: Value) -> Value:
        word, kept = _in_halves(low, high)
        if not is_split:
            return biased(word, kept & mask, flip) - float(unit - offset)
        # A bf16 has room for seven bits. The eighth lands in the exponent, and makes 256 of 128.
        rest, top = biased(word, 0x7F), biased(word, 0x80)
        return rest - top if is_signed else rest + (top - 256.0)

    return [half for both in thread.map(pair, values[::2], values[1::2]) for half in thread.unpack(both)]
