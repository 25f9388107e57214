"""Comparisons of integer tiles. The vector unit orders only floats, and has no 64-bit integers on the 910."""

from __future__ import annotations

from tritium.backends.ascend.passes.copies import clamp
from tritium.backends.ascend.passes.loops import TileBuilder, each_index, element_at, is_scalar_work, tabulate
from tritium.ir.core import Builder, Module, Op, Value, f32, i1, i32, i64, register_pass
from tritium.ir.tile import arith, build, tt
from tritium.ir.tile.access import AccessAnalysis
from tritium.ir.tile.folds.tensors import is_uniform, uniform_as
from tritium.ir.tile.passes import dce

_DEEPEST = 10


def _start_of_run(value: Value) -> tuple[Value, Value] | None:
    """`start` and `arange(0, n)`, if the value is their sum, as a vector, a row or a column."""
    op = value.op
    if isinstance(op, tt.ExpandDims):
        return _start_of_run(op.src)
    for start, steps in (op.operands, op.operands[::-1]) if isinstance(op, arith.AddI) else ():
        if isinstance(start.op, tt.Splat) and isinstance(steps.op, tt.MakeRange) and steps.op.start == 0:
            return start.op.src, steps
    return None


def _count_instead(op: arith.CmpI, analysis: AccessAnalysis) -> None:
    """A run that starts at a multiple of its length cannot wrap."""
    run = _start_of_run(op.lhs) if op.predicate == "slt" and is_uniform(op.rhs) else None
    if run is None or (size := run[1].type.size) == 1 or analysis.facts(run[0]).common < size:
        return
    b = Builder.before(op)
    limit, start = (build.resize(b, value, i64) for value in (uniform_as(b, op.rhs, ()), run[0]))
    count = b(arith.SIToFP(build.resize(b, clamp(b, b(arith.SubI(limit, start)), size), i32), f32))
    positions = Builder.after_value(run[1])(arith.SIToFP(run[1], run[1].type.with_element(f32)))
    shape = op.result.type.shape
    op.replace_with(b(arith.CmpF("olt", build.reshape(b, positions, shape), build.splat(b, count, shape))))


def _is_index(value: Value, depth: int = _DEEPEST) -> bool:
    """Whether a tile is computed from ranges and scalars alone."""
    op = value.op
    if is_uniform(value) or isinstance(op, tt.MakeRange):
        return True
    is_recomputed = op is not None and (is_scalar_work(op) or isinstance(op, tt.Broadcast | tt.ExpandDims))
    return op is not None and is_recomputed and depth > 0 and all(_is_index(x, depth - 1) for x in op.operands)


def _is_wide(op: Op | None) -> bool:
    return isinstance(op, arith.CmpI) and op.lhs.type.element is i64 and bool(op.result.type.shape)


def _has_wide_test(condition: Value, depth: int = _DEEPEST) -> bool:
    parts = [x for x in condition.op.operands if x.type.element is i1] if condition.op and depth else []
    return _is_wide(condition.op) or any(_has_wide_test(part, depth - 1) for part in parts)


def _assert_by_element(op: tt.Assert) -> None:
    b = Builder.before(op)
    holds = TileBuilder.holding(b, arith.constant(b, 1, i1))
    with each_index(b, op.condition.type.shape, [holds]) as index:
        holds.set([], b(arith.AndI(holds.get([]), element_at(b, op.condition, index))))
    op.condition = holds.finish()


def _compute_by_element(value: Value) -> None:
    """Together with the arithmetic that alone follows it."""
    while len(users := list(value.users)) == 1 and is_scalar_work(users[0]) and _is_index(users[0].result):
        value = users[0].result
    b = Builder.after_value(value)
    value.replace_with(tabulate(b, [value.type], lambda index: [element_at(b, value, index)])[0])


@register_pass("npu-reword-comparisons")
def reword_comparisons(module: Module, has_wide_vectors: bool = False) -> None:
    """Spares the tiles of indices that would be computed only to be compared.

    start + arange(64) < n           ->    float(arange(64)) < clamp(n - start, 0, 64)
    assert(int64(i) + j <= most)     ->    for each element: holds &= ...; assert(holds)

    Huawei's compiler would loop over the elements of each 64-bit op, and keep a tile for each.
    """
    analysis = AccessAnalysis(tt.kernel_of(module))
    for op in [op for op in module.body.find(arith.CmpI) if op.result.type.shape]:
        _count_instead(op, analysis)
    if not has_wide_vectors:
        for check in [op for op in module.body.find(tt.Assert) if op.condition.type.shape]:
            if _has_wide_test(check.condition):
                _assert_by_element(check)
        dce(module)
        for op in [op for op in module.body.find(arith.CmpI) if _is_wide(op) and _is_index(op.result)]:
            _compute_by_element(op.result)
