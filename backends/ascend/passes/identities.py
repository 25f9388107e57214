"""Keeps Huawei's compiler from applying to tiles of floats the identities that hold only for real numbers.

It drops an added zero, takes `x - s` as `x + (0 - s)` for a scalar, and makes `x * (1 / y)` one division. The first two
give zeros the wrong sign. The last rounds differently, and does not overflow with the reciprocal.
"""

from __future__ import annotations

from math import copysign

from tritium.backends.ascend import npu
from tritium.backends.ascend.passes.loops import element_at
from tritium.backends.launch import pack
from tritium.ir.core import Builder, IntType, Module, Type, Value, f32, register_pass
from tritium.ir.tile import arith, build, tt


def hidden_zero(b: Builder) -> Value:
    """It comes from the grid's size, so that no compiler can know it."""
    return build.with_constant(b, arith.MinSI, b(tt.NumPrograms(0)), 0)


def _hidden(b: Builder, number: float, type: Type) -> Value:
    zero = build.resize(b, hidden_zero(b), IntType(type.bits))
    bits = int.from_bytes(pack(str(type.element), number), "little")
    return build.splat(b, build.bitcast(b, build.with_constant(b, arith.OrI, zero, bits), type.element), type.shape)


def _repeats_a_scalar(tile: Value) -> bool:
    if isinstance(tile.op, arith.ExtF | arith.TruncF):
        return _repeats_a_scalar(tile.op.src)
    return isinstance(tile.op, tt.Splat | tt.Broadcast) and tile.op.src.type.size == 1


def _negated(b: Builder, tile: Value) -> Value:
    bits = build.bitcast(b, element_at(b, tile, [arith.constant(b, 0)] * tile.type.rank), IntType(tile.type.bits))
    flipped = build.with_constant(b, arith.XOrI, bits, -(1 << tile.type.bits - 1))
    return build.splat(b, build.bitcast(b, flipped, tile.type.element), tile.type.shape)


def _is_zero(value: Value, sign: int) -> bool:
    number = arith.constant_of(value)
    return number is not None and number == 0 and copysign(1, number) == sign


def _is_factor(value: Value) -> bool:
    kept = (user for user in value.users if isinstance(user, tt.Rearrange | arith.ExtF | arith.TruncF))
    moved = (result for user in kept for result in user.results)
    return any(isinstance(user, arith.MulF) for user in value.users) or any(map(_is_factor, moved))


def _guarded(b: Builder, op: arith.Binary, keeps_tiles: bool) -> Value | None:
    x, y, type = op.lhs, op.rhs, op.result.type
    if isinstance(op, arith.AddF) and (_is_zero(x, 1) or _is_zero(y, 1)):
        return b(arith.AddF(x if _is_zero(y, 1) else y, _hidden(b, 0, type)))
    if isinstance(op, arith.SubF):
        if _is_zero(y, -1):
            return b(arith.AddF(x, _hidden(b, 0, type)))
        if _is_zero(x, 1):
            return b(arith.SubF(_hidden(b, 0, type), y))
        if _repeats_a_scalar(y):
            return b(arith.AddF(x, _negated(b, y)))
    if isinstance(op, arith.DivF | tt.PreciseDivF) and arith.constant_of(x) == 1 and _is_factor(op.result):
        if keeps_tiles and type.element is f32 and type.size > 1:
            return b(npu.DivideScalar(arith.constant(b, 1.0, f32), y))
        return b(arith.DivF(_hidden(b, 1, type), y))
    return None


@register_pass("npu-block-identities")
def block_identities(module: Module, keeps_tiles: bool = True) -> None:
    """Hides the constants that the identities look for. Nothing may fold the kernel afterwards.

    x + 0.0          ->    x + bitcast(min(num_programs, 0))
    x - splat(s)     ->    x + splat(-s)

    `keeps_tiles` says that each op's result takes a tile, as on the 910. The 950 fuses ops, and uses registers.
    """
    for op in list(module.body.find(arith.Binary)):
        if op.result.type.shape and (value := _guarded(Builder.before(op), op, keeps_tiles)):
            op.replace_with(value)
