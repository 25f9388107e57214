"""Exact quotients and remainders.

Huawei's compiler divides tiles of int32 as float32, which is wrong from 24 bits on. It takes the remainder of floats as
`x - trunc(x / y) * y`, of which a large quotient leaves no right digit.
"""

from __future__ import annotations

from collections.abc import Callable

from tritium.backends.ascend import npu
from tritium.backends.ascend.passes.loops import TileBuilder, each_index, element_at, tabulate
from tritium.ir.core import Builder, Module, Value, f32, i32, i64, register_pass
from tritium.ir.tile import arith, build, scf, tt
from tritium.ir.tile.access.ranges import Ranges
from tritium.ir.tile.folds.tensors import is_uniform
from tritium.ir.tile.passes import dce

_EXACT_IN_FLOAT = 2**23
"""The rounded quotient of a smaller dividend never reaches the next whole number."""
_FRACTION_BITS, _INFINITY, _SIGN = 23, 0x7F800000, -(2**31)
_STRIDE = 32
"""How many bits a step of the long division brings down."""


def _is_spare(tile: Value) -> bool:
    """Whether it was loaded for one use, and at most moved by a scalar, which the vector unit does in place."""
    op = tile.op
    is_moved = isinstance(op, arith.AddI | arith.SubI) and is_uniform(op.rhs) and _is_spare(op.lhs)
    return len(tile.users) == 1 and (is_moved or isinstance(op, npu.Freeze))


def _by_element(b: Builder, op: arith.Binary, compute: Callable[[Value, Value], Value]) -> Value:
    if not op.result.type.shape:
        return compute(op.lhs, op.rhs)
    if not _is_spare(op.lhs) or op.lhs.region is not op.parent:
        return tabulate(b, [op.result.type], lambda i: [compute(*(element_at(b, x, i) for x in op.operands))])[0]
    tile = TileBuilder.holding(b, op.lhs)  # What was loaded only to be divided is overwritten.
    with each_index(b, op.result.type.shape, [tile]) as index:
        dividend = tile.get(index)
        tile.set(index, compute(dividend, dividend if op.rhs is op.lhs else element_at(b, op.rhs, index)))
    return tile.finish()


def _on_scalar_unit(b: Builder, op: arith.Binary) -> Value:
    def divide(x: Value, y: Value) -> Value:
        is_zero = build.compare(b, "eq", y, 0)  # As that of a masked element is.
        return b(type(op)(x, b(arith.Select(is_zero, arith.constant(b, 1, y.type), y))))

    return _by_element(b, op, divide)


def _signed_quotient(b: Builder, op: arith.DivSI, ranges: Ranges) -> Value | None:
    known, divisor = ranges.interval(op.lhs), int(arith.constant_of(op.rhs) or 0)
    if known and max(-known.low.low, known.high.high) < _EXACT_IN_FLOAT:
        return None
    if divisor <= 0 or divisor.bit_count() != 1:
        return _on_scalar_unit(b, op)
    bias = build.with_constant(b, arith.AndI, build.with_constant(b, arith.ShRSI, op.lhs, 31), divisor - 1)
    return build.with_constant(b, arith.ShRSI, b(arith.AddI(op.lhs, bias)), divisor.bit_length() - 1)


def _unpacked(b: Builder, magnitude: Value) -> tuple[Value, Value]:
    """A float32's biased exponent, and its mantissa as a whole number."""
    exponent = build.with_constant(b, arith.MaxSI, build.with_constant(b, arith.ShRSI, magnitude, _FRACTION_BITS), 1)
    above = build.with_constant(b, arith.ShLI, build.with_constant(b, arith.SubI, exponent, 1), _FRACTION_BITS)
    return exponent, build.resize(b, b(arith.SubI(magnitude, above)), i64)


def _float_remainder(b: Builder, x: Value, y: Value) -> Value:
    """Of two float32 scalars, by long division of their mantissas."""
    bits = [build.bitcast(b, value, i32) for value in (x, y)]
    size, limit = (build.with_constant(b, arith.AndI, value, ~_SIGN) for value in bits)
    (high, dividend), (low, divisor) = _unpacked(b, size), _unpacked(b, limit)
    gap, divisor = b(arith.SubI(high, low)), build.with_constant(b, arith.MaxSI, divisor, 1)
    steps = build.with_constant(b, arith.DivSI, build.with_constant(b, arith.AddI, gap, _STRIDE), _STRIDE)
    loop = b.insert(scf.For.empty(arith.constant(b, 0), steps, arith.constant(b, 1), [dividend]))
    with b.inside(loop.body):
        left = b(arith.SubI(gap, build.with_constant(b, arith.MulI, loop.index, _STRIDE)))
        distance = build.resize(b, build.with_constant(b, arith.MinSI, left, _STRIDE), i64)
        b.insert(scf.Yield([b(arith.RemSI(b(arith.ShLI(loop.carried[0], distance)), divisor))]))
    whole = b(arith.SIToFP(build.resize(b, loop.result, i32), f32))
    unit = build.bitcast(b, build.with_constant(b, arith.ShLI, low, _FRACTION_BITS), f32)
    rest = b(arith.MulF(build.with_constant(b, arith.MulF, whole, 2.0**-_FRACTION_BITS), unit))
    signed = b(arith.OrI(build.bitcast(b, rest, i32), build.with_constant(b, arith.AndI, bits[0], _SIGN)))
    result = b(arith.Select(b(arith.CmpI("slt", size, limit)), bits[0], signed))
    checks = ("slt", size, _INFINITY), ("sgt", limit, 0), ("sle", limit, _INFINITY)
    is_defined = build.all_of(b, [build.compare(b, *check) for check in checks])  # type: ignore[arg-type]
    assert is_defined is not None
    return build.bitcast(b, b(arith.Select(is_defined, result, arith.constant(b, ~_SIGN))), f32)


def _remainder(b: Builder, op: arith.RemF) -> Value:
    wide = b.insert(arith.RemF(*(build.convert_float(b, x, f32) for x in op.operands)))
    result = _by_element(b, wide, lambda x, y: _float_remainder(b, x, y))
    wide.erase()
    return build.convert_float(b, result, op.result.type.element)


@register_pass("npu-divide-exactly")
def divide_exactly(module: Module) -> None:
    """Leaves to the vector unit only the divisions that it gets right.

    arange(64) // 3    ->    the same
    x // 8             ->    (x + (x >> 31 & 7)) >> 3
    x // y             ->    for i: q[i] = x[i] // y[i]
    """
    ranges, results = Ranges(tt.kernel_of(module), False), dict[arith.Binary, Value | None]()
    for op in list(module.body.find(arith.Binary)):
        b, type = Builder.before(op), op.result.type
        if isinstance(op, arith.RemF):
            results[op] = _remainder(b, op)
        elif type.shape and isinstance(op, arith.DivUI | arith.RemUI) and type.bits >= 32:
            results[op] = _on_scalar_unit(b, op)
        elif type.shape and isinstance(op, arith.DivSI) and type.bits == 32:
            results[op] = _signed_quotient(b, op, ranges)
    for op, result in results.items():  # Only now, as the ranges and `element_at` see through a division but no loop.
        if result is not None:
            op.replace_with(result)
    dce(module)
