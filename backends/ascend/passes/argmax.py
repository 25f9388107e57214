"""A reduction that picks an extreme value together with its index, as the vector unit's own or as plain ones."""

from __future__ import annotations

import itertools
import math
import operator
from collections.abc import Callable

from tritium.backends.ascend import npu
from tritium.backends.ascend.passes.extremes import with_nans_ignored
from tritium.backends.ascend.passes.loops import one_by_one
from tritium.ir.core import Builder, FloatType, IntType, Value, f16, f32, i1, i8, i32
from tritium.ir.tile import arith, build, tt
from tritium.ir.tile.access.linear import source_dimensions

_RELATIONS = {
    "eq": operator.eq,
    "ne": operator.ne,
    "lt": operator.lt,
    "le": operator.le,
    "gt": operator.gt,
    "ge": operator.ge,
}
_LOGIC: dict[type, Callable[..., bool]] = {arith.AndI: operator.and_, arith.OrI: operator.or_, arith.XOrI: operator.xor}


def _evaluate(value: Value, given: dict[Value, float]) -> float:
    """Raises KeyError unless the value only compares the combiner's operands, and chooses among them."""
    op = value.op
    if op is None or isinstance(op, arith.Constant) and value.type is i1:
        return given[value] if op is None else bool(op.value)
    if isinstance(op, arith.CmpI | arith.CmpF):
        a, b = given[op.lhs], given[op.rhs]
        if (op.lhs.index - op.rhs.index) % 2:
            raise KeyError(op)
        if math.isnan(a + b):
            return op.predicate[0] == "u"
        return bool(_RELATIONS[op.predicate[-2:]](a, b))
    if isinstance(op, arith.Select):
        return given[op.true_value if _evaluate(op.condition, given) else op.false_value]
    return _LOGIC[type(op) if value.type is i1 else type](*(bool(_evaluate(operand, given)) for operand in op.operands))


def _picks(op: tt.Reduce, sign: int, nan_wins: bool) -> bool:
    """Whether the combiner keeps the larger `sign * value`, and of equals the lower index.

    One that only compares is known by what it does for each order of its operands, however it is written.
    """
    values = (0, 1, math.nan) if isinstance(op.srcs[0].type.element, FloatType) else (0, 1)

    def rank(pair: tuple[float, int]) -> tuple[float, int]:
        return (math.inf if nan_wins else -math.inf) if math.isnan(pair[0]) else sign * pair[0], -pair[1]

    for a, b, (i, j) in itertools.product(values, values, ((0, 1), (1, 0))):
        given = dict(zip(op.combiner.args, (a, i, b, j), strict=True))
        try:
            chosen = tuple(_evaluate(result, given) for result in op.combiner.terminator.operands)
        except KeyError:
            return False
        if str(chosen) != str(max((a, i), (b, j), key=rank)):
            return False
    return True


def _signs(op: tt.Reduce, operand: int) -> set[str]:
    """How the combiner orders the integers of one of the reduction's operands: "s" for signed, "u" for unsigned."""
    tests = [test for test in op.combiner.find(arith.CmpI) if test.lhs in op.combiner.args[operand::2]]
    return {test.predicate[0] for test in tests} & {"s", "u"}


def _counts_along(value: Value, dim: int | None) -> bool:
    """Whether each element is its own position."""
    op = value.op
    if dim is not None and isinstance(op, tt.Rearrange) and (dims := source_dimensions(op)):
        return _counts_along(op.src, dims[dim])
    return dim is not None and isinstance(op, tt.MakeRange) and op.start == 0


def with_index(op: tt.Reduce) -> list[Value] | None:
    """The results of an argmax or an argmin; None for any other reduction."""
    if len(op.srcs) != 2 or not isinstance(op.srcs[1].type.element, IntType) or any(x.type.bits == 1 for x in op.srcs):
        return None
    if op.srcs[0].type.bits > 32 or op.srcs[1].type.bits < 32 or any(inner.effects for inner in op.combiner):
        return None
    kind = next((kind for kind in itertools.product((1, -1), (False, True)) if _picks(op, *kind)), None)
    b, (x, indices), is_unsigned = Builder.before(op), op.srcs, "u" in _signs(op, 0)
    if kind is None or "u" in _signs(op, 1) or (is_unsigned and (x.type.bits == 32 or "s" in _signs(op, 0))):
        return None
    # Huawei's own ignores the indices, and takes wider integers and higher ranks element by element.
    if x.type.element in (i8, f16, f32) and x.type.rank <= 2 and _counts_along(indices, op.axis):
        quick = b.insert(npu.ArgExtreme(x, indices, op.axis, "max" if kind[0] > 0 else "min", is_unsigned)).results
        return list(quick) if x.type.element is i8 or kind[1] else with_nans_ignored(b, op, quick)
    return one_by_one(op) if x.type.element is i32 else _as_plain_reductions(op, *kind, is_unsigned)


def _as_plain_reductions(op: tt.Reduce, sign: int, nan_wins: bool, is_unsigned: bool) -> list[Value]:
    """argmax(x, i)    ->    m = max(x); min(where(x == m, i, largest))"""
    b, (x, indices) = Builder.before(op), op.srcs
    is_float, shape = isinstance(x.type.element, FloatType), x.type.shape
    wide = build.convert_float(b, x, f32) if is_float else build.resize(b, x, i32, not is_unsigned)

    def spread(reduced: Value) -> Value:
        return build.broadcast(b, b(tt.ExpandDims(reduced, op.axis)) if reduced.type.shape else reduced, shape)

    def least(values: Value, among: Value) -> Value:
        largest = arith.constant(b, 2 ** (values.type.bits - 1) - 1, values.type)
        return build.reduce(b, b(arith.Select(among, values, largest)), op.axis, arith.MinSI)

    if not is_float:
        extreme = build.reduce(b, wide, op.axis, arith.MaxSI if sign > 0 else arith.MinSI)
        return [build.resize(b, extreme, x.type.element), least(indices, b(arith.CmpI("eq", wide, spread(extreme))))]
    combiners = (arith.MaximumF, arith.MinimumF) if nan_wins else (arith.MaxNumF, arith.MinNumF)
    extremes = spread(build.reduce(b, wide, op.axis, combiners[sign < 0]))
    both_nan = b(arith.AndI(*(b(arith.CmpF("une", value, value)) for value in (wide, extremes))))
    is_extreme = b(arith.OrI(b(arith.CmpF("oeq", wide, extremes)), both_nan))
    index = least(indices, is_extreme)
    # The value is the element at that index, which may be the other zero.
    is_chosen = b(arith.AndI(is_extreme, b(arith.CmpI("eq", indices, spread(index)))))
    value = build.bitcast(b, least(build.bitcast(b, wide, i32), is_chosen), f32)
    return [build.convert_float(b, value, x.type.element), index]
