"""Finds the end of a running sum, which can wait for the next iteration's products.

    s = reduce(p)                  parts = reduce(p, within each thread)
    total = total * decay + s  =>  total = total * decay + reduce(parts, across the lanes)

The second line is a chain of shuffles that nothing overlaps at the end of an iteration. The order of the additions is
that of the whole reduction, so no bit changes.
"""

from __future__ import annotations

from tritium.ir.core import Builder, Op, Value
from tritium.ir.gpu.layouts import dim_mask
from tritium.ir.tile import scf, tt


def split_running_sums(loop: scf.For) -> set[Op]:
    """Splits each reduction that only updates a carried row. Gives the ops of those updates."""
    late: set[Op] = set()
    for op in [op for op in loop.body if isinstance(op, tt.Reduce)]:
        if (update := _update_by(op, loop)) and _reduce_registers_first(op):
            late |= update
    return late


def downstream(loop: scf.For, *values: Value) -> set[Op]:
    """The ops of one iteration that depend on any of `values`."""
    reached, ops = set(values), set[Op]()
    for op in loop.body:
        if not op.is_terminator and not reached.isdisjoint((*op.operands, *op.captures())):
            ops.add(op)
            reached.update(op.results)
    return ops


def _update_by(reduction: tt.Reduce, loop: scf.For) -> set[Op] | None:
    """The reduction, and all that is computed from it or from the one carried value into which it goes."""

    def carried_by(ops: set[Op]) -> list[Value]:
        return [arg for arg, value in zip(loop.carried, loop.yielded, strict=True) if value.op in ops]

    totals = carried_by(downstream(loop, *reduction.results))
    ops = downstream(loop, *reduction.results, *totals)
    is_closed = len(totals) == 1 and carried_by({reduction, *ops}) == totals and totals[0] not in loop.yielded
    return {reduction, *ops} if is_closed and all(op.is_elementwise and op.is_pure for op in ops) else None


def _reduce_registers_first(op: tt.Reduce) -> bool:
    """Leaves `op` to combine the lanes alone, if its rows lie as in an accumulator."""
    tile = op.srcs[0]
    if len(op.srcs) > 1 or tile.type.rank != 2 or op.axis != 1 or tile.type.layout.spans_warps(1):
        return False
    (rows, columns), layout = tile.type.shape, tile.type.layout
    if [bit for bit in layout.lanes if bit & dim_mask(layout.shape, 1)] != [2, 4]:
        return False
    b = Builder.before(op)

    def reshaped(value: Value, *shape: int) -> Value:
        return b(tt.Reshape(value, value.type.with_shape(shape).with_layout(value.type.layout.reshaped(shape))))

    grouped = reshaped(tile, rows, columns // 8, 4, 2)
    by_lane = b(tt.Trans(grouped, (0, 2, 1, 3)))
    by_lane.type = by_lane.type.with_layout(grouped.type.layout.transposed((0, 2, 1, 3)))
    first = op.clone()
    first.srcs, first.axis = [reshaped(by_lane, rows, 4, columns // 4)], 2
    first.result.type = tile.type.with_shape((rows, 4)).with_layout(first.srcs[0].type.layout.sliced(2))
    op.srcs = [b(first)]
    return True
