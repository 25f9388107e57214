"""Fused loop nests: loads, stores, elementwise ops and reductions over one shape."""

from __future__ import annotations

import functools
import itertools
import operator
from collections.abc import Container, Sequence
from typing import NamedTuple

from tritium.backends.cpu.lowering import combiners, masks, vectors
from tritium.backends.cpu.lowering.buffers import MAX_WIDTH
from tritium.backends.cpu.lowering.kernel import Kernel
from tritium.backends.cpu.lowering.places import Coordinate, Place, count_between, moved
from tritium.backends.cpu.lowering.reductions import Reduction
from tritium.backends.cpu.ops import WIDEST_ATOMIC, updates_neighbours
from tritium.backends.cpu.padding import GRANULE
from tritium.backends.cpu.schedule import Step, innermost
from tritium.ir import core
from tritium.ir.core import Op
from tritium.ir.llvm.types import I1
from tritium.ir.llvm.values import Value
from tritium.ir.tile import tt

_CHAINS = 4
"""Independent accumulators, which hide the latency of a reduction's combiner."""


class _Work(NamedTuple):
    """What a nest must leave behind."""

    kept: Container[core.Value]
    """The results that get a buffer."""
    end: core.Value | None
    """The bound past which rows are only padding, if the nest may stop there."""
    filled: Container[core.Value]
    """The results whose padding is read nevertheless."""


def _only_moves(kernel: Kernel, op: Op) -> bool:
    source = op.value.op if isinstance(op, tt.Store) else None
    while isinstance(source, tt.Rearrange) and source in kernel.schedule.virtual:
        source = source.src.op
    return isinstance(op, tt.Load | tt.Store) and source not in kernel.schedule.virtual


def _width(kernel: Kernel, ops: Sequence[Op], shape: tuple[int, ...]) -> int:
    folds, updates = [op for op in ops if isinstance(op, tt.Reduce)], [op for op in ops if isinstance(op, tt.Atomic)]
    if not all(combiners.runs_on_vectors(op.combiner) for op in folds):
        return 1
    if not all(updates_neighbours(op, kernel.analysis) for op in updates):
        return 1
    last, width = innermost(shape), kernel.isa.lanes
    accesses = [op for op in ops if isinstance(op, tt.Access)]
    if all(kernel.analysis.facts(op.ptr).contiguity[last] == shape[last] for op in accesses):
        if any(op.axis == last for op in folds) and shape[last] > MAX_WIDTH:
            width = max(width, min(_CHAINS * width, MAX_WIDTH))
        elif all(_only_moves(kernel, op) for op in ops):  # Narrow elements can then fill whole registers.
            width *= max(1, 4 // max(op.data_type.itemsize for op in accesses))
    width = max([width, *(WIDEST_ATOMIC // op.data_type.itemsize for op in updates)])
    return min(width, shape[last]) if accesses and shape[last] >= 4 else width


class _Nest:
    """Loops over a step's shape. The innermost loop carries the reductions' totals."""

    def __init__(self, kernel: Kernel, step: Step, work: _Work) -> None:
        assert step.shape is not None
        self.kernel, self.ops, self.work, kernel.nest = kernel, step.ops, work, step.ops
        self.sweep = sweep = kernel.sweep(step.shape, _width(kernel, step.ops, step.shape))
        self.dim = sweep.looped[-1] if sweep.looped else 0
        self.size = kernel.i32(step.shape[self.dim])
        self.reductions = {op: Reduction(kernel, op, sweep) for op in step.ops if isinstance(op, tt.Reduce)}
        results = (result for op in step.ops if op not in self.reductions for result in op.results)
        self.buffers = {result: kernel.buffer_for(result) for result in results if result in work.kept}
        self.initial = {op: reduction.initial() for op, reduction in self.reductions.items()}

    def _shares(self, values: Sequence[Value]) -> dict[Op, list[Value]]:
        remaining = iter(values)
        return {op: [next(remaining) for _ in start] for op, start in self.initial.items()}

    def _pass(self, place: Place, carried: Sequence[Value]) -> list[Value]:
        kernel, totals, following = self.kernel, self._shares(carried), []
        for op in self.ops:
            if isinstance(op, tt.Reduce):
                following += self.reductions[op].advance(place, totals[op])
            else:
                kernel.evaluate(op, place)
        for result, buffer in self.buffers.items():  # Last, as it may replace what the nest has read.
            buffer.write(place, kernel.elements(result, place))
        return following

    def _loop(
        self, row: Place, start: Value, end: Value, carried: list[Value], watched: Sequence[core.Value]
    ) -> list[Value]:
        """Gives the totals, and then the last element of each tensor that is `watched`."""
        kernel = self.kernel
        kernel.evaluated = {}

        def body(index: Value, totals: list[Value]) -> list[Value]:
            place = moved(row, self.dim, index)
            kernel.true_columns = None if end is self.size else place[-1]
            following = self._pass(place, totals)
            return following + [vectors.lanes_of(kernel.elements(value, place))[-1] for value in watched]

        unknown = [kernel.constant(vectors.scalar_type(value.type), 0) for value in watched]
        limit, step = self.sweep.shape[self.dim], self.sweep.spans[self.dim]
        return count_between(kernel, start, end, limit, step, carried + unknown, body)

    def run(self, clear: Value, true_masks: Container[core.Value]) -> None:
        """In each row, the `true_masks` hold up to column `clear`."""
        kernel, sweep, end, filled, watched = self.kernel, self.sweep, self.size, [], []
        if self.work.end:
            end = kernel.intrinsic("umin", masks.columns_inside(kernel, self.work.end)[1] + GRANULE & -GRANULE, end)
            filled = [result for result in self.buffers if result in self.work.filled]
            watched = [*(src for op in self.reductions for src in op.srcs), *filled]
        with sweep.over(sweep.looped[:-1]) as row:
            kernel.true_masks = true_masks
            totals = self._loop(row, kernel.i32(0), clear, [x for xs in self.initial.values() for x in xs], ())
            kernel.true_masks = ()
            found = self._loop(row, clear, end, totals, watched)
            shares, last = self._shares(found), dict(zip(watched, found[len(totals) :], strict=True))
            for op, reduction in self.reductions.items():
                if self.work.end:
                    shares[op] = reduction.pad(end, [last[src] for src in op.srcs], shares[op])
                if reduction.in_registers:
                    reduction.finish(row, shares[op])
            if filled:
                self._fill(row, end, {result: last[result] for result in filled})

    def _fill(self, row: Place, end: Value, padding: dict[core.Value, Value]) -> None:
        def write(index: Value, _: list[Value]) -> list[Value]:
            for result, value in padding.items():
                self.buffers[result].write(moved(row, self.dim, index), value)
            return []

        count_between(self.kernel, end, self.size, self.sweep.shape[-1], self.sweep.width, [], write)


def _fused(kernel: Kernel, step: Step, work: _Work) -> list[Value]:
    """The nest's body twice: without its masks, for what they leave whole, and with them."""
    masked = (op.mask for op in step.ops if isinstance(op, tt.Load | tt.Store | tt.AtomicRMW))
    bound = work.end or next(filter(None, map(kernel.padding.bound_of, masked)), None)
    whole = masks.whole_masks(kernel, step.ops, bound)
    holds = functools.reduce(operator.and_, whole.values(), kernel.constant(I1, 1))
    if bound:
        inside, _ = masks.columns_inside(kernel, bound)
        nest = _Nest(kernel, step, work)
        nest.run(holds.select(inside & -nest.sweep.width, 0), {*whole, bound})
        return []
    totals = [result for op in step.ops for result in op.results if not result.type.shape]

    def version(true_masks: Container[core.Value]) -> list[Value]:
        nest = _Nest(kernel, step, work)
        nest.run(nest.size, true_masks)
        return [kernel.scalars[total] for total in totals]

    kernel.scalars.update(zip(totals, kernel.branch(holds, lambda: version(whole), lambda: version(())), strict=True))
    return []


def _in_order(kernel: Kernel, step: Step, work: _Work) -> list[Value]:
    """One nest for each op. Results go to their own buffers first, as those that are kept may be shared."""
    results = [result for op in step.ops for result in op.results]
    targets = {result: kernel.buffers.pop(result) for result in results if result in work.kept}
    for op in step.ops:
        nest = _Nest(kernel, Step([op], step.shape), _Work(results, work.end, results))
        nest.run(kernel.i32(0), ())
    for result, target in targets.items():
        kernel.copy(result, target)
    kernel.arena.release(*(kernel.buffers.pop(result) for result in results))
    kernel.buffers.update(targets)
    return []


def _do_not_interfere(kernel: Kernel, accesses: Sequence[tt.Access]) -> Value:
    """Whether each store covers exactly the same memory as another access, or none of it."""
    origin = (Coordinate(kernel.i32(0)),) * accesses[0].ptr.type.rank
    spans = [(op, kernel.elements(op.ptr, origin), op.data_type.nbytes) for op in accesses]
    holds = kernel.constant(I1, 1)
    for (first, start, size), (second, other_start, other_size) in itertools.combinations(spans, 2):
        if isinstance(first, tt.Store) or isinstance(second, tt.Store):
            distance = other_start - start
            apart = (distance >= size) | (distance <= -other_size)
            holds &= apart | distance.eq(0) if size == other_size else apart
    return holds


def lower_nest(kernel: Kernel, step: Step, needed: set[core.Value], later: list[Step]) -> None:
    """Only the results that are `needed` by the `later` steps get a buffer."""
    end = kernel.padding.end_of(step)
    work = _Work(needed, end, {value for value in needed if end and kernel.padding.is_read_whole(value, end, later)})
    if not step.may_overlap:
        _fused(kernel, step, work)
        return
    for result in (result for op in step.ops for result in op.results if result in needed):
        kernel.buffer_for(result)
    is_safe = _do_not_interfere(kernel, [op for op in step.ops if isinstance(op, tt.Access)])
    kernel.branch(is_safe, lambda: _fused(kernel, step, work), lambda: _in_order(kernel, step, work))
