"""The scans and reductions that Huawei's compiler lacks, as elementwise steps on slices."""

from __future__ import annotations

from collections.abc import Sequence

from tritium.backends.ascend import npu
from tritium.backends.ascend.passes import extremes
from tritium.backends.ascend.passes.argmax import with_index
from tritium.backends.ascend.passes.loops import (
    TileBuilder,
    counting,
    each_index,
    element_at,
    one_by_one,
)
from tritium.ir.core import Builder, FloatType, Module, Op, Region, Value, f32, f64, i32, register_pass
from tritium.ir.tile import arith, build, tt

_NATIVE = (
    *(arith.AddF, arith.MulF, arith.MaximumF, arith.MinimumF, arith.MaxNumF, arith.MinNumF),
    *(arith.AddI, arith.MaxSI, arith.MinSI, arith.XOrI),
)
_NATIVE_ON_BYTES = (arith.MaxSI, arith.MinSI, arith.MaxUI, arith.MinUI, arith.XOrI)
_SCANNED = (arith.AddF, arith.AddI, arith.MulF)


def only_op(op: tt.Fold) -> Op | None:
    first = op.combiner.first
    if not isinstance(first, arith.Binary) or first.next is not op.combiner.last:
        return None
    is_plain = set(first.operands) == set(op.combiner.args) and op.combiner.terminator.operands == (first.result,)
    return first if is_plain else None


def native_combiner(op: tt.Reduce) -> Op | None:
    """The combiner's only op, if Huawei's compiler can reduce with it."""
    combiner = only_op(op)
    if combiner is None or combiner.result.type is f64 or combiner.result.type.bits < 8:
        return None
    return combiner if isinstance(combiner, _NATIVE_ON_BYTES if combiner.result.type.bits == 8 else _NATIVE) else None


def native_scan(op: tt.Scan) -> str | None:
    """Huawei's name for a running sum or product."""
    combiner = only_op(op)
    if not isinstance(combiner, _SCANNED) or op.result.type.bits != 32:
        return None
    return "cumprod" if isinstance(combiner, arith.MulF) else "cumsum"


def _in_32_bits(op: tt.Fold) -> Value | None:
    """The result of a fold of narrow numbers, if Huawei's compiler has it only for wider ones."""
    combiner, narrow = only_op(op), op.srcs[0].type.element
    is_scan, is_float = isinstance(op, tt.Scan), isinstance(narrow, FloatType)
    if not isinstance(combiner, _SCANNED if is_scan else _NATIVE) or not 1 < narrow.bits < (32 if is_scan else 16):
        return None
    if isinstance(op, tt.Reduce) and native_combiner(op):
        return None
    b, convert, wide = Builder.before(op), build.convert_float if is_float else build.resize, f32 if is_float else i32
    source = convert(b, op.srcs[0], wide)
    with b.inside(Region([wide, wide])) as body:
        b.insert(type(op.combiner.terminator)([b(type(combiner)(*body.args))]))
    return convert(b, b(type(op)([source], op.axis, body, *op.attributes[1:])), narrow)


def combined(b: Builder, op: tt.Fold, earlier: Sequence[Value], later: Sequence[Value]) -> Sequence[Value]:
    """The fold's combiner, applied element by element."""
    if not earlier[0].type.shape:
        return b.inline(op.combiner, [*earlier, *later])
    body = op.combiner.clone({})
    last = body.terminator
    body.insert(tt.MapReturn(last.operands))
    last.erase()
    return b.insert(tt.MapElementwise([*earlier, *later], body, [x.type for x in earlier])).results


class _Axis:
    """Slices the operands of one fold along its axis."""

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


def _halve(op: tt.Reduce) -> list[Value]:
    axis, values, size = _Axis(op), list(op.srcs), op.srcs[0].type.shape[op.axis]
    leftovers = []
    while size > 1:
        if size % 2:
            leftovers.append(axis.take(values, size - 1, 1))
        size //= 2
        values = list(combined(axis.b, op, axis.take(values, 0, size), axis.take(values, size, size)))
    for leftover in reversed(leftovers):
        values = list(combined(axis.b, op, values, leftover))
    return [build.reshape(axis.b, value, op.results[0].type.shape) for value in values]


def _is_emulated(op: tt.Fold) -> bool:
    """Then it runs element by element anyway, and each copy of its combiner takes Huawei's compiler seconds."""
    return any(source.type.element is f64 for source in op.srcs)


def _is_wide(op: tt.Fold) -> bool:
    """Then the 910 would loop over the elements of every step."""
    return any(source.type.bits == 64 for source in op.srcs)


def _double(op: tt.Scan) -> list[Value]:
    axis, values, size = _Axis(op), list(op.srcs), op.srcs[0].type.shape[op.axis]
    distance = 1
    while distance < size:
        source, target = (distance, 0) if op.reverse else (0, distance)
        totals = combined(
            axis.b, op, axis.take(values, source, size - distance), axis.take(values, target, size - distance)
        )
        values = axis.put(totals, values, target)
        distance *= 2
    return values


def _in_sequence(op: tt.Scan) -> list[Value]:
    b, shape, axis = Builder.before(op), op.srcs[0].type.shape, op.axis
    tiles = [TileBuilder(b, src.type) for src in op.srcs]
    with each_index(b, (*shape[:axis], 1, *shape[axis + 1 :]), tiles) as index:

        def place(step: Value) -> list[Value]:
            position = b(arith.SubI(arith.constant(b, shape[axis] - 1), step)) if op.reverse else step
            return [*index[:axis], position, *index[axis + 1 :]]

        first = place(arith.constant(b, 0))
        for tile, src in zip(tiles, op.srcs, strict=True):
            tile.set(first, element_at(b, src, first))
        with counting(b, 1, shape[axis], tiles) as step:
            here, before = place(step), place(build.with_constant(b, arith.SubI, step, 1))
            operands = [tile.get(before) for tile in tiles] + [element_at(b, src, here) for src in op.srcs]
            for tile, total in zip(tiles, b.inline(op.combiner, operands), strict=True):
                tile.set(here, total)
    return [tile.finish() for tile in tiles]


def _expanded(op: tt.Reduce, frugal: bool) -> list[Value]:
    if _is_emulated(op) or any(inner.effects for inner in op.combiner):
        return one_by_one(op)
    return with_index(op) or (one_by_one(op) if frugal or _is_wide(op) else _halve(op))


def _ignoring_nans(module: Module) -> list[tuple[tt.Reduce, Op]]:
    pairs = [(op, native_combiner(op)) for op in module.body.find(tt.Reduce)]
    return [(op, combiner) for op, combiner in pairs if combiner and type(combiner) in extremes.KEEPS_NAN]


def _simplify_extremes(module: Module) -> None:
    uses_cube = npu.uses_cube(module)
    for op in list(module.body.find(tt.Reduce)):
        if narrow := extremes.before_widening(op, only_op(op)):
            op.replace_with(narrow)
    for op, combiner in _ignoring_nans(module):
        if uses_cube and op.result.type.shape:
            op.replace_with(extremes.without_nans(op, combiner))


@register_pass("npu-expand-folds")
def expand_folds(module: Module, frugal: bool = False) -> None:
    """Expands a fold over n elements into log n steps, each of which applies the combiner to whole slices.

    reduce(f, x[0:4])    ->    y = f(x[0:2], x[2:4]); f(y[0], y[1])
    scan(f, x[0:4])      ->    x[1:4] = f(x[0:3], x[1:4]); x[2:4] = f(x[0:2], x[2:4])
    """
    _simplify_extremes(module)
    for op in reversed(list(module.body.find(tt.Fold))):
        if widened := _in_32_bits(op):
            op.replace_with(widened)
        elif isinstance(op, tt.Scan) and native_scan(op) is None:
            # A slice across the axis takes a whole aligned row on the chip, however few elements it has.
            across = min(src.type.size // src.type.shape[op.axis] * src.type.itemsize for src in op.srcs)
            op.replace_with(*(_double(op) if across >= npu.ALIGNMENT and not _is_wide(op) else _in_sequence(op)))
        elif isinstance(op, tt.Reduce) and native_combiner(op) is None:
            op.replace_with(*_expanded(op, frugal))
    for reduction, combiner in _ignoring_nans(module):
        reduction.replace_with(extremes.ignoring_nans(reduction, combiner))
