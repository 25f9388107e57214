"""Gives an access that would go element by element a shape, or masks, that copies can take."""

from __future__ import annotations

from collections.abc import Callable, Iterator
from contextlib import suppress
from itertools import islice
from typing import NamedTuple

from tritium.backends.ascend import npu
from tritium.backends.ascend.passes.access_plans import Assumptions
from tritium.backends.ascend.passes.masks import terms
from tritium.backends.ascend.passes.rows import RowAnalysis
from tritium.ir.core import Builder, Module, Op, PointerType, Value, register_pass
from tritium.ir.tile import arith, build, tt
from tritium.ir.tile.access import AccessAnalysis
from tritium.ir.tile.access.assumptions import Guards
from tritium.ir.tile.folds.tensors import is_uniform, uniform_as
from tritium.ir.tile.passes import dce
from tritium.ir.tile.twins import MAX_DEPTH, NoTwin

_LANE_BY_LANE = (arith.Uniform, arith.Compare, arith.Cast, arith.Select, tt.AddPtr)
_MOST_CHOICES = 3


class _Candidate(NamedTuple):
    """Accesses that stand beside `old`. One side is erased once they have been analysed."""

    old: tt.Load | tt.Store
    new: list[tt.Load | tt.Store]
    result: Value | None = None
    guards: Guards = ()
    needs_box: bool = True


def _in_shape(op: tt.Load | tt.Store, shape: tuple[int, ...], leaf: Callable[..., Value | None]) -> tt.Load | tt.Store:
    """The access with each operand computed again in another shape, from what `leaf` gives."""
    b = Builder.before(op)
    built: dict[Value, Value] = {}

    def twin(value: Value, depth: int = 0) -> Value:
        if value not in built:
            maker = value.op
            if depth > MAX_DEPTH:
                raise NoTwin
            if is_uniform(value):
                built[value] = uniform_as(b, value, shape)
            elif found := leaf(b, value):
                built[value] = found
            else:
                assert maker is not None
                built[value] = b(_cloned(maker, {x: twin(x, depth + 1) for x in maker.operands if x.type.shape}, shape))
        return built[value]

    access = _cloned(op, {x: twin(x) for x in op.operands}, shape)
    assert isinstance(access, tt.Load | tt.Store)
    return b.insert(access)


def _cloned(op: Op, operands: dict[Value, Value], shape: tuple[int, ...]) -> Op:
    copy = op.clone(operands)
    if not isinstance(op, tt.Access):  # Its hints speak of the old dimensions.
        copy.attrs.clear()
    for result in copy.results:
        result.type = result.type.with_shape(shape)
    return copy


def _whole(value: Value) -> Value:
    if isinstance(value.type.element, PointerType):
        raise NoTwin
    return value


def _turned(b: Builder, value: Value) -> Value | None:
    op = value.op
    if isinstance(op, tt.Broadcast):
        return build.broadcast(b, _turned_line(b, op.src), value.type.shape[::-1])
    return None if isinstance(op, _LANE_BY_LANE) else b(tt.Trans(_whole(value), (1, 0)))


def _turned_line(b: Builder, value: Value) -> Value:
    """A row as a column, or a column as a row."""
    op, shape = value.op, value.type.shape[::-1]
    if is_uniform(value):
        return uniform_as(b, value, shape)
    if isinstance(op, tt.ExpandDims):
        return b(tt.ExpandDims(op.src, 1 - op.axis))
    if op and isinstance(op, _LANE_BY_LANE):
        return b(_cloned(op, {x: _turned_line(b, x) for x in op.operands if x.type.shape}, shape))
    return build.reshape(b, _whole(value), shape)


def _by_columns(op: tt.Load | tt.Store, analysis: AccessAnalysis) -> _Candidate | None:
    shape, rows = op.ptr.type.shape, RowAnalysis(analysis)
    if (
        not isinstance(op, tt.Load)
        or len(shape) != 2
        or shape[1] == 1
        or shape[0] * op.data_type.itemsize < npu.ALIGNMENT
    ):
        return None
    if not rows.counts_up(op.ptr, 0) or rows.counts_up(op.ptr) or analysis.box(op):
        return None
    load = _in_shape(op, shape[::-1], _turned)
    return _Candidate(op, [load], Builder.before(op)(tt.Trans(load.result, (1, 0))), needs_box=False)


def _periodic(mask: Value, analysis: AccessAnalysis) -> Iterator[tuple[arith.RemSI, int, Guards]]:
    """The remainders that a mask compares, and that count from 0 up to their divisor again and again."""
    sides = (side for term in terms(mask, arith.AndI) if isinstance(term.op, arith.CmpI) for side in term.op.operands)
    for op in (side.op for side in sides if isinstance(side.op, arith.RemSI)):
        period, facts, size = int(arith.constant_of(op.rhs) or 0), analysis.facts(op.lhs), mask.type.size
        if 1 < period < size and size % period == 0 and facts.contiguity[0] == size:
            guards = analysis.ranges.non_negative(op.lhs)
            if guards is not None and facts.divisibility[0] % period == 0:
                yield op, period, (*guards, *facts.guards)


def _by_periods(op: tt.Load | tt.Store, analysis: AccessAnalysis) -> _Candidate | None:
    found = next(_periodic(op.mask, analysis), None) if op.mask and op.ptr.type.rank == 1 else None
    if found is None or found[1] * op.data_type.itemsize % npu.ALIGNMENT:
        return None
    remainder, period, guards = found
    shape = op.ptr.type.size // period, period

    def leaf(b: Builder, value: Value) -> Value | None:
        if value is remainder.result:
            return build.resize(b, build.indices(b, 1, shape), value.type.element)
        if isinstance(value.op, tt.MakeRange):
            starts = build.with_constant(b, arith.MulI, build.indices(b, 0, shape), period)
            return build.with_constant(b, arith.AddI, b(arith.AddI(starts, build.indices(b, 1, shape))), value.op.start)
        is_data = value is getattr(op, "value", None) or not isinstance(value.op, _LANE_BY_LANE)
        return build.reshape(b, _whole(value), shape) if is_data else None

    access = _in_shape(op, shape, leaf)
    result = build.reshape(Builder.before(op), access.result, op.ptr.type.shape) if access.results else None
    return _Candidate(op, [access], result, guards)


def _by_choices(op: tt.Load | tt.Store, analysis: AccessAnalysis) -> _Candidate | None:
    choices = terms(op.mask, arith.OrI) if isinstance(op, tt.Store) and op.mask and op.ptr.type.shape else []
    if not 1 < len(choices) <= _MOST_CHOICES or op.value is op.mask or analysis.box(op):  # type: ignore[union-attr]
        return None
    return _Candidate(op, [Builder.before(op).insert(op.clone({op.mask: choice})) for choice in choices])  # type: ignore[dict-item]


def _is_copied(candidate: _Candidate, analysis: AccessAnalysis) -> bool:
    if not candidate.needs_box:
        return all(RowAnalysis(analysis).counts_up(op.ptr) for op in candidate.new)
    boxes = [analysis.box(op) for op in candidate.new]
    return all(box and all(d.stride for d in box.dimensions if d.size > 1) for box in boxes)


@register_pass("npu-reshape-accesses")
def reshape_accesses(module: Module, assumptions: Assumptions | None = None) -> None:
    """Rewords three kinds of access.

    load(p + rows[None, :] + arange(64)[:, None])    ->    trans(load(p + rows[:, None] + arange(64)[None, :]))
    load(p + i, i % 128 < 64)                        ->    reshape(load(p + 128 * row + column, column < 64))
    store(p, x, a | b)                               ->    store(p, x, a); store(p, x, b)
    """
    kernel, assumptions = tt.kernel_of(module), assumptions or Assumptions()
    analysis, candidates = AccessAnalysis(kernel, assumptions.speculate), list[_Candidate]()
    for op in [op for op in kernel.body.walk() if isinstance(op, tt.Load | tt.Store)]:
        with suppress(NoTwin):
            made = (make(op, analysis) for make in (_by_columns, _by_periods, _by_choices))
            candidates += islice(filter(None, made), 1) if not getattr(op, "is_volatile", False) else ()
    analysis = AccessAnalysis(kernel, assumptions.speculate)
    for candidate, is_copied in [(candidate, _is_copied(candidate, analysis)) for candidate in candidates]:
        old, new, result, guards, _ = candidate
        if is_copied:
            assumptions.guards += guards
            old.replace_with(*([result] if result else []))
        else:
            for unused in (*([result.op] if result and result.op else []), *new):
                unused.erase()
    dce(module)
