"""The scans and reductions that Huawei's compiler lacks, as elementwise steps on slices."""

from __future__ import annotations

from collections.abc import Sequence

from tritium.backends.ascend import npu
from tritium.backends.ascend.passes.loops import Table, counting, each_index, sample
from tritium.ir.core import Builder, Module, Op, Value, register_pass
from tritium.ir.tile import arith, build, tt

_NATIVE = (
    *(arith.AddF, arith.MulF, arith.MaximumF, arith.MinimumF, arith.MaxNumF, arith.MinNumF),
    *(arith.AddI, arith.MaxSI, arith.MinSI, arith.XOrI),
)


def _only_op(op: tt.Fold) -> Op | None:
    first = op.combiner.first
    if not isinstance(first, arith.Binary) or first.next is not op.combiner.last:
        return None
    is_plain = set(first.operands) == set(op.combiner.args) and op.combiner.terminator.operands == (first.result,)
    return first if is_plain else None


def native_combiner(op: tt.Reduce) -> Op | None:
    """The combiner's only op, if Huawei's compiler can reduce with it."""
    combiner = _only_op(op)
    return combiner if isinstance(combiner, _NATIVE) and combiner.result.type.bits >= 16 else None


def native_scan(op: tt.Scan) -> str | None:
    """Huawei's name for a running sum or product."""
    names: dict[type[Op], str] = {arith.AddF: "cumsum", arith.AddI: "cumsum", arith.MulF: "cumprod"}
    combiner = _only_op(op)
    return names.get(type(combiner)) if combiner and op.result.type.bits == 32 and not op.reverse else None


class _Axis:
    """Slices and combines the operands of one fold along its axis."""

    def __init__(self, op: tt.Fold) -> None:
        self.op, self.b = op, Builder.before(op)

    def _place(self, rank: int, start: int) -> tuple[list[Value], tuple[int, ...]]:
        return [arith.constant(self.b, start * (dim == self.op.axis)) for dim in range(rank)], (1,) * rank

    def take(self, values: Sequence[Value], start: int, count: int) -> list[Value]:
        shape = list(values[0].type.shape)
        shape[self.op.axis] = count
        return [self.b(tt.ExtractSlice(x, *self._place(len(shape), start), x.type.with_shape(shape))) for x in values]

    def put(self, parts: Sequence[Value], wholes: Sequence[Value], start: int) -> list[Value]:
        place = self._place(wholes[0].type.rank, start)
        return [self.b(tt.InsertSlice(part, *place, whole)) for part, whole in zip(parts, wholes, strict=True)]

    def combine(self, earlier: Sequence[Value], later: Sequence[Value]) -> list[Value]:
        body = self.op.combiner.clone({})
        last = body.terminator
        body.insert(tt.MapReturn(last.operands))
        last.erase()
        return self.b.insert(tt.MapElementwise([*earlier, *later], body, [x.type for x in earlier])).results


def _halve(op: tt.Reduce) -> list[Value]:
    axis, values, size = _Axis(op), list(op.srcs), op.srcs[0].type.shape[op.axis]
    leftovers = []
    while size > 1:
        if size % 2:
            leftovers.append(axis.take(values, size - 1, 1))
        size //= 2
        values = axis.combine(axis.take(values, 0, size), axis.take(values, size, size))
    for leftover in reversed(leftovers):
        values = axis.combine(values, leftover)
    return [build.reshape(axis.b, value, op.results[0].type.shape) for value in values]


def _double(op: tt.Scan) -> list[Value]:
    axis, values, size = _Axis(op), list(op.srcs), op.srcs[0].type.shape[op.axis]
    distance = 1
    while distance < size:
        source, target = (distance, 0) if op.reverse else (0, distance)
        combined = axis.combine(axis.take(values, source, size - distance), axis.take(values, target, size - distance))
        values = axis.put(combined, values, target)
        distance *= 2
    return values


def _in_sequence(op: tt.Scan) -> list[Value]:
    b, shape, axis = Builder.before(op), op.srcs[0].type.shape, op.axis
    tables = [Table(b, src.type) for src in op.srcs]
    with each_index(b, (*shape[:axis], 1, *shape[axis + 1 :]), tables) as index:

        def place(step: Value) -> list[Value]:
            position = b(arith.SubI(arith.constant(b, shape[axis] - 1), step)) if op.reverse else step
            return [*index[:axis], position, *index[axis + 1 :]]

        first = place(arith.constant(b, 0))
        for table, src in zip(tables, op.srcs, strict=True):
            table.set(first, sample(b, src, first))
        with counting(b, 1, shape[axis], tables) as step:
            here, before = place(step), place(build.with_constant(b, arith.SubI, step, 1))
            operands = [table.get(before) for table in tables] + [sample(b, src, here) for src in op.srcs]
            for table, total in zip(tables, b.inline(op.combiner, operands), strict=True):
                table.set(here, total)
    return [table.finish() for table in tables]


@register_pass("npu-expand-folds")
def expand_folds(module: Module) -> None:
    """Expands a fold over n elements into log n steps, each of which applies the combiner to whole slices.

    reduce(f, x[0:4])    ->    y = f(x[0:2], x[2:4]); f(y[0], y[1])
    scan(f, x[0:4])      ->    x[1:4] = f(x[0:3], x[1:4]); x[2:4] = f(x[0:2], x[2:4])
    """
    for op in reversed(list(module.body.find(tt.Fold))):
        if isinstance(op, tt.Scan) and native_scan(op) is None:
            # A slice across the axis takes a whole aligned row on the chip, however few elements it has.
            across = min(src.type.size // src.type.shape[op.axis] * src.type.itemsize for src in op.srcs)
            op.replace_with(*(_double(op) if across >= npu.ALIGNMENT else _in_sequence(op)))
        elif isinstance(op, tt.Reduce) and native_combiner(op) is None:
            op.replace_with(*_halve(op))
