"""Fused loop nests: loads, stores, elementwise ops and reductions over one shape."""

from __future__ import annotations

import functools
import itertools
import operator
from collections.abc import Container, Sequence

from tritium.backends.cpu.lowering import combiners, elementwise, masks, vectors
from tritium.backends.cpu.lowering.buffers import MAX_WIDTH
from tritium.backends.cpu.lowering.kernel import Kernel
from tritium.backends.cpu.lowering.places import Coordinate, Place, Sweep, count, moved, row_major
from tritium.backends.cpu.schedule import Step, innermost
from tritium.ir import core
from tritium.ir.core import Op
from tritium.ir.llvm.types import I1
from tritium.ir.llvm.values import Value
from tritium.ir.tile import tt
from tritium.ir.tile.combiners import identity_of, plain_combiner

_CHAINS = 4
"""Independent accumulators, which hide the latency of a reduction's combiner."""


def _width(kernel: Kernel, ops: Sequence[Op], shape: tuple[int, ...]) -> int:
    folds = [op for op in ops if isinstance(op, tt.Reduce)]
    if any(isinstance(op, tt.Atomic) for op in ops) or not all(combiners.runs_on_vectors(op.combiner) for op in folds):
        return 1
    last, width = innermost(shape), kernel.isa.lanes
    accesses = [op for op in ops if isinstance(op, tt.Access)]
    if any(op.axis == last for op in folds) and all(
        kernel.analysis.facts(op.ptr).contiguity[last] == shape[last] for op in accesses
    ):
        width = max(width, min(_CHAINS * width, MAX_WIDTH, shape[last]))
    return min(width, shape[last]) if accesses and shape[last] >= 4 else width


class _Reduction:
    """Accumulates in registers along the innermost loop, in its result along any other, and by shuffles over lanes."""

    def __init__(self, kernel: Kernel, op: tt.Reduce, sweep: Sweep) -> None:
        self.kernel, self.op, self.sweep = kernel, op, sweep
        self.identity = identity_of(plain_combiner(op), op.srcs[0].type.element)
        self.in_registers = sweep.looped[-1:] == [op.axis]
        self.buffers = [kernel.buffer_for(result) for result in op.results if result.type.shape]

    def initial(self) -> list[Value]:
        number = 0 if self.identity is None else self.identity
        start = [elementwise.constant(self.kernel, number, src.type) for src in self.op.srcs]
        return [vectors.spread(value, self.sweep.width) for value in start] if self.in_registers else []

    def advance(self, place: Place, totals: list[Value]) -> list[Value]:
        kernel, op = self.kernel, self.op
        values = [vectors.spread(kernel.elements(src, place), self.sweep.width) for src in op.srcs]
        if op.axis not in self.sweep.looped:
            self.finish(place, values)
            return []
        if self.in_registers and self.identity is not None:
            return combiners.apply(kernel, op.combiner, totals + values)

        def combined() -> list[Value]:
            earlier = totals or [buffer.read(self._without_axis(place)) for buffer in self.buffers]
            return combiners.apply(kernel, op.combiner, earlier + values)

        results = kernel.branch(place[op.axis].base.eq(0), lambda: values, combined)
        if self.in_registers:
            return results
        self.finish(place, results)
        return []

    def _without_axis(self, place: Place) -> Place:
        return place[: self.op.axis] + place[self.op.axis + 1 :]

    def finish(self, place: Place, values: list[Value]) -> None:
        """Combines the lanes that differ only along the axis, and writes the result."""
        op, spans = self.op, self.sweep.spans
        kept, stride = list(range(self.sweep.width)), row_major(spans)[op.axis]
        for level in reversed(range(spans[op.axis].bit_length() - 1)):
            bit = stride << level
            halves = ([i for i, lane in enumerate(kept) if lane & bit == side] for side in (0, bit))
            values = combiners.apply(
                self.kernel, op.combiner, [vectors.shuffle(x, half) for half in halves for x in values]
            )
            kept = [lane for lane in kept if not lane & bit]
        where = tuple(
            Coordinate.of(c.base, [c.lanes[lane] for lane in kept if c.lanes]) for c in self._without_axis(place)
        )
        if not self.buffers:
            self.kernel.scalars.update(zip(op.results, values, strict=True))
        for buffer, value in zip(self.buffers, values, strict=False):
            buffer.write(where, value)


def _fused(kernel: Kernel, step: Step, needed: Container[core.Value]) -> list[Value]:
    assert step.shape is not None
    kernel.nest = step.ops
    sweep = kernel.sweep(step.shape, _width(kernel, step.ops, step.shape))
    reductions = {op: _Reduction(kernel, op, sweep) for op in step.ops if isinstance(op, tt.Reduce)}
    kept = [result for op in step.ops if op not in reductions for result in op.results if result in needed]
    buffers = [kernel.buffer_for(result) for result in kept]
    initial = {op: reduction.initial() for op, reduction in reductions.items()}

    def shares(values: Sequence[Value]) -> dict[Op, list[Value]]:
        remaining = iter(values)
        return {op: [next(remaining) for _ in start] for op, start in initial.items()}

    with sweep.over(sweep.looped[:-1]) as outer:
        inner = sweep.looped[-1] if sweep.looped else 0

        def body(index: Value, carried: list[Value]) -> list[Value]:
            place, totals, following = moved(outer, inner, index), shares(carried), []
            for op in step.ops:
                if isinstance(op, tt.Reduce):
                    following += reductions[op].advance(place, totals[op])
                else:
                    kernel.evaluate(op, place)
            for result, buffer in zip(kept, buffers, strict=True):  # Last, as it may replace what the nest has read.
                buffer.write(place, kernel.elements(result, place))
            return following

        start = [value for values in initial.values() for value in values]
        totals = shares(count(kernel, step.shape[inner], sweep.spans[inner], start, body))
        for op, reduction in reductions.items():
            if reduction.in_registers:
                reduction.finish(outer, totals[op])
    return []


def _in_order(kernel: Kernel, step: Step, kept: Sequence[core.Value]) -> list[Value]:
    """One nest for each op. Results go to their own buffers first, as those that are kept may be shared."""
    targets = {result: kernel.buffers.pop(result) for result in kept}
    results = [result for op in step.ops for result in op.results]
    for op in step.ops:
        _fused(kernel, Step([op], step.shape), results)
    for result, target in targets.items():
        kernel.copy(result, target)
    kernel.arena.release(*(kernel.buffers.pop(result) for result in results))
    kernel.buffers.update(targets)
    return []


def _do_not_interfere(kernel: Kernel, accesses: Sequence[tt.Access]) -> Value:
    """Whether each store covers exactly the same memory as another access, or none of it."""
    origin = (Coordinate(kernel.i32(0)),) * accesses[0].ptr.type.rank
    spans = [(op, kernel.elements(op.ptr, origin), op.data_type.size * op.data_type.itemsize) for op in accesses]
    holds = kernel.constant(I1, 1)
    for (first, start, size), (second, other_start, other_size) in itertools.combinations(spans, 2):
        if isinstance(first, tt.Store) or isinstance(second, tt.Store):
            distance = other_start - start
            apart = (distance >= size) | (distance <= -other_size)
            holds &= apart | distance.eq(0) if size == other_size else apart
    return holds


def _fused_by_masks(kernel: Kernel, step: Step, needed: Container[core.Value]) -> list[Value]:
    """The nest twice: without its masks, for tiles that they leave whole, and with them."""
    whole = masks.whole_masks(kernel, step.ops)
    if not whole:
        return _fused(kernel, step, needed)
    totals = [result for op in step.ops for result in op.results if not result.type.shape]

    def version(true_masks: Container[core.Value]) -> list[Value]:
        kernel.true_masks = true_masks
        _fused(kernel, step, needed)
        kernel.true_masks = ()
        return [kernel.scalars[total] for total in totals]

    values = kernel.branch(functools.reduce(operator.and_, whole.values()), lambda: version(whole), lambda: version(()))
    kernel.scalars.update(zip(totals, values, strict=True))
    return []


def lower_nest(kernel: Kernel, step: Step, needed: Container[core.Value]) -> None:
    """Only the results that are `needed` by later steps get a buffer."""
    if not step.may_overlap:
        _fused_by_masks(kernel, step, needed)
        return
    kept = [result for op in step.ops for result in op.results if result in needed]
    for result in kept:
        kernel.buffer_for(result)
    is_safe = _do_not_interfere(kernel, [op for op in step.ops if isinstance(op, tt.Access)])
    kernel.branch(is_safe, lambda: _fused_by_masks(kernel, step, kept), lambda: _in_order(kernel, step, kept))
