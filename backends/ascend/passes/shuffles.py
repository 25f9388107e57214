"""Keeps short last dimensions out of shuffles: on the chip, each row takes 32 bytes however few elements it has."""

from __future__ import annotations

import math
from collections.abc import Sequence

from tritium.backends.ascend import npu
from tritium.backends.ascend.passes.reductions import only_op
from tritium.ir.core import Builder, Module, Type, Value, register_pass
from tritium.ir.tile import arith, build, tt


def _every_other(b: Builder, rank: int, lane: int) -> tuple[list[Value], tuple[int, ...]]:
    """The offsets and strides of a slice that Huawei's compiler knows as a (de)interleaving."""
    return [arith.constant(b, start) for start in (*[0] * (rank - 1), lane)], (*[1] * (rank - 1), 2)


def _resized(value: Value, factor: float) -> Type:
    return value.type.with_shape((*value.type.shape[:-1], int(value.type.shape[-1] * factor)))


def deinterleaved(b: Builder, value: Value, lane: int) -> Value:
    return b(tt.ExtractSlice(value, *_every_other(b, value.type.rank, lane), _resized(value, 0.5)))


def interleaved(b: Builder, lanes: list[Value]) -> Value:
    whole = b(arith.Poison(_resized(lanes[0], 2)))
    for lane, value in enumerate(lanes):
        whole = b(tt.InsertSlice(value, *_every_other(b, value.type.rank, lane), whole))
    return whole


def _side_by_side(b: Builder, halves: Sequence[Value], dim: int, type: Type) -> Value:
    whole = b(arith.Poison(type))
    for start, half in zip((0, type.shape[dim] // 2), halves, strict=True):
        offsets = [arith.constant(b, start * (d == dim)) for d in range(type.rank)]
        whole = b(tt.InsertSlice(half, offsets, (1,) * type.rank, whole))
    return whole


def _merge_halves(op: tt.Reshape) -> None:
    turn = op.src.op if isinstance(op.src.op, tt.Trans) else None
    join, b = (turn or op).src.op, Builder.before(op)
    if not isinstance(join, tt.Join) or not (shape := join.lhs.type.shape):
        return
    if turn is None:
        if op.result.type is _resized(join.lhs, 2):
            op.replace_with(interleaved(b, list(join.operands)))
        return
    if shape[-1] * join.lhs.type.itemsize % npu.ALIGNMENT:  # A seam inside 32 bytes takes far more room.
        return
    dim = turn.order.index(len(shape))
    is_moved_alone = [d for d in turn.order if d < len(shape)] == list(range(len(shape)))
    if is_moved_alone and op.result.type.shape == tuple(size * (1 + (d == dim)) for d, size in enumerate(shape)):
        op.replace_with(_side_by_side(b, join.operands, dim, op.result.type))


def _swapped_axis(pairs: Value, other: Value) -> int | None:
    """The axis of two elements along which `other` is the xor of `pairs`."""
    spread = other.op
    kept = spread.src.op if isinstance(spread, tt.Broadcast) else None
    fold = kept.src.op if isinstance(kept, tt.ExpandDims) else None
    if not isinstance(fold, tt.Reduce) or not isinstance(kept, tt.ExpandDims) or tuple(fold.srcs) != (pairs,):
        return None
    is_xor = isinstance(only_op(fold), arith.XOrI)
    return fold.axis if is_xor and fold.axis == kept.axis and pairs.type.shape[fold.axis] == 2 else None


def _gather_partners(op: arith.XOrI) -> None:
    for pairs, other in (op.operands, op.operands[::-1]):
        if (axis := _swapped_axis(pairs, other)) is None:
            continue
        distance, b = math.prod(pairs.type.shape[axis + 1 :]), Builder.before(op)
        if distance * pairs.type.itemsize < npu.ALIGNMENT and distance.bit_count() == 1:
            partners = build.with_constant(b, arith.XOrI, b(tt.MakeRange(0, pairs.type.size)), distance)
            swapped = b(tt.Gather(build.reshape(b, pairs, [pairs.type.size]), partners, 0))
            return op.replace_with(build.reshape(b, swapped, pairs.type.shape))


@register_pass("npu-widen-shuffles")
def widen_shuffles(module: Module) -> None:
    """Interleaves along whole rows, and gathers the near neighbours that `tl.sort` and `tl.flip` exchange.

    reshape(join(x, y), [2 * n])                       ->    z[0::2] = x; z[1::2] = y
    reshape(trans(join(x, y)), [2 * n])                ->    z[:n] = x; z[n:] = y
    p = reshape(x, [n / 2, 2]); p ^ xor_sum(p, 1)      ->    gather(x, arange(n) ^ 1)
    """
    for op in list(module.body.walk()):
        if isinstance(op, tt.Reshape):
            _merge_halves(op)
        elif isinstance(op, arith.XOrI):
            _gather_partners(op)
