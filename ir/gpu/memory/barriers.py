"""Inserts a barrier wherever threads of one program could otherwise race.

    %s = ttg.local_alloc %x        %s = ttg.local_alloc %x
    %y = ttg.local_load %s    =>   gpu.barrier
                                   %y = ttg.local_load %s

The pass keeps the set of accesses made since the last barrier, and puts one before any access that conflicts with
a member. It orders shared memory, and also global memory: a program's accesses happen in program order.
Each of a vendor's memory spaces is ordered before those, in the same way, by the op that it names as its barrier.
"""

from __future__ import annotations

import sys
from collections.abc import Collection, Iterator
from typing import NamedTuple

from tritium.ir.core import Builder, Module, Op, Region, Value, register_pass
from tritium.ir.gpu import ttg
from tritium.ir.gpu.accesses.ordering import may_alias
from tritium.ir.gpu.chips import SHARED_MEMORY, MemorySpace
from tritium.ir.tile import arith, scf, tt

_SYNCHRONISED_INSIDE = (tt.Fold, tt.Gather, tt.Histogram)
_MOST_COMPARED = 64
"""One barrier after so many accesses costs nothing to speak of, and keeps this pass linear."""


class _Access(NamedTuple):
    op: Op
    writes: bool
    shared: range | None
    """The bytes of on-chip memory, or None for global memory."""
    behind: Op | None = None
    """The outermost loop that has gone round since, and may have given its operands other values."""


class _Pending(NamedTuple):
    """The accesses since the last barrier. Plain reads are many, and kept apart as they never conflict with a read."""

    reads: frozenset[_Access] = frozenset()
    writes: frozenset[_Access] = frozenset()

    def conflicts_with(self, later: _Access) -> bool:
        candidates = (*self.writes, *self.reads) if later.writes else self.writes
        return len(candidates) > _MOST_COMPARED or any(_conflict(earlier, later) for earlier in candidates)

    def plus(self, accesses: Collection[_Access]) -> _Pending:
        reads = [access for access in accesses if not access.writes]
        writes = [access for access in accesses if access.writes]
        return _Pending(self.reads.union(reads) if reads else self.reads, self.writes.union(writes))

    @property
    def all(self) -> frozenset[_Access]:
        return self.reads | self.writes


@register_pass("insert-barriers", takes=ttg.Phase.ALLOCATED, leaves=ttg.Phase.ORDERED)
def insert_barriers(module: Module) -> None:
    """Puts a barrier before each access that could race with an earlier one of the same role."""
    for space in (*dict(ttg.KernelInfo.of(module).chip.spaces), SHARED_MEMORY):
        if barrier := space.barrier():
            for function in tt.functions(module):
                _Ordering(space, barrier).visit(function.body, _Pending())


class _Ordering:
    def __init__(self, space: MemorySpace, barrier: type[Op]) -> None:
        self._space, self._barrier = space, barrier
        self._known: dict[Op, list[_Access]] = {}
        self._inserted = 0
        self._settled: dict[Op, _Pending] = {}
        """What leaves each loop that needs no more barriers. Without it, time doubles with each level of nesting."""

    def visit(self, region: Region, pending: _Pending) -> _Pending:
        for op in region:
            accesses = self._accesses(op)
            if any(map(pending.conflicts_with, accesses)):
                self._insert_before(op)
                pending = _Pending()
            if self._has_barrier(op):
                pending = _Pending()
            pending = pending.plus(accesses)
            if isinstance(op, scf.For | scf.While):
                pending = self._visit_loop(op, pending)
            elif isinstance(op, ttg.Specialize):
                for role in op.roles:
                    if not role.single_thread:  # It cannot race with itself, and would wait for its warp for ever.
                        self.visit(role.body, pending)
            elif op.regions and not isinstance(op, tt.Fold) and not ttg.OncePerElement.find(op):
                pending = _Pending().plus([access for inner in op.regions for access in self.visit(inner, pending).all])
        return pending

    def _insert_before(self, op: Op) -> None:
        Builder.before(op).insert(self._barrier())
        self._inserted += 1

    def _has_barrier(self, op: Op) -> bool:
        """With scratch space, some ops have a barrier of their own between writing and reading it."""
        is_exchange = isinstance(op, ttg.ConvertLayout) and ttg.KernelInfo.around(op).chip.conversions_synchronise
        if is_exchange or isinstance(op, _SYNCHRONISED_INSIDE):
            return self._barrier is tt.Barrier and ttg.Allocation.find(op) is not None
        if isinstance(op, ttg.AsyncWait):
            return self._barrier is tt.Barrier and bool(op.tokens)
        return isinstance(op, self._barrier)

    def _visit_loop(self, loop: Op, entry: _Pending) -> _Pending:
        """What came before the loop is waited for once, outside it."""
        inserted = self._inserted
        leaving = self._settled[loop] if loop in self._settled else self._order_iterations(loop)
        if self._inserted == inserted:
            self._settled[loop] = leaving
        if any(map(entry.conflicts_with, self._before_first_barrier(loop))):
            self._insert_before(loop)
            return leaving
        return entry.plus(leaving.all)

    def _before_first_barrier(self, loop: Op) -> Iterator[_Access]:
        for op in (op for region in loop.regions for op in region):
            yield from (access for inner in op.walk() for access in self._accesses(inner))
            if self._has_barrier(op):
                return

    def _order_iterations(self, loop: Op) -> _Pending:
        entry = _Pending()
        while True:
            pending, leaving = entry, None
            for region in loop.regions:
                pending = self.visit(region, pending)
                leaving = pending if leaving is None else leaving
            is_ordered = not ttg.IndependentIterations.find(loop)
            lasting = (access for access in pending.all if access.shared is not None or is_ordered)
            again = entry.plus([_aged(access, loop) for access in lasting])
            if again == entry:
                return entry.plus((leaving or pending).all)
            entry = again

    def _accesses(self, op: Op) -> list[_Access]:
        if op not in self._known:
            self._known[op] = _accesses(op, self._space)
        return self._known[op]


def _aged(access: _Access, loop: Op) -> _Access:
    is_newer = loop.contains(access.op) and (access.behind is None or loop.contains(access.behind))
    return access._replace(behind=loop) if is_newer else access


def _accesses(op: Op, space: MemorySpace) -> list[_Access]:
    if isinstance(op, ttg.Signal) or isinstance(op, ttg.Finish) and space == SHARED_MEMORY:
        return [_Access(op, isinstance(op, ttg.Signal), range(sys.maxsize))]
    accesses = []
    if own := ttg.Allocation.find(op):
        own_space = ttg.buffer_type(op.result).space if isinstance(op, ttg.LocalAlloc) else SHARED_MEMORY
        if own_space == space and not (isinstance(op, ttg.LocalAlloc) and op.tracked and not op.src):
            accesses.append(_Access(op, True, own.bytes))
    if (isinstance(op, tt.Access | ttg.AsyncCopy) or ttg.OncePerElement.find(op)) and space == SHARED_MEMORY:
        accesses.append(_Access(op, not isinstance(op, tt.Load | ttg.AsyncCopy), None))
    for operand in op.operands:
        if isinstance(operand.type, ttg.BufferType) and operand.type.space == space and not isinstance(op, ttg.PASSING):
            for allocation in ttg.allocations_of(operand):
                if isinstance(op, ttg.LocalDealloc) or allocation.is_tracked:
                    writes = not allocation.src and ttg.may_write(op, operand)
                    accesses.append(_Access(op, writes, _bytes_of(operand, allocation)))
    return accesses


def _bytes_of(buffer: Value, allocation: ttg.LocalAlloc) -> range:
    """Those of one slot, if its number is a constant; otherwise all."""
    whole, view = ttg.Allocation.of(allocation).bytes, buffer.op
    while isinstance(view, ttg.View) and view.buffer.op is not allocation:
        view = view.buffer.op
    if isinstance(view, ttg.Slot) and (number := arith.constant_of(view.slot)) is not None:
        size = ttg.buffer_type(view.buffer).slot_bytes
        return whole[int(number) * size :][:size]
    return whole


def _conflict(earlier: _Access, later: _Access) -> bool:
    if isinstance(earlier.op, ttg.Signal) or isinstance(later.op, ttg.Finish):
        return False
    if isinstance(later.op, ttg.Signal):  # Of a product that has only been started, a barrier would tell nothing.
        op = earlier.op
        return not (isinstance(op, ttg.Start) and op.is_started and isinstance(op, ttg.MatrixProduct))
    if earlier.shared is None or later.shared is None:
        return earlier.shared is later.shared and _global_conflict(earlier, later)
    overlap = earlier.shared.start < later.shared.stop and later.shared.start < earlier.shared.stop
    # The end of a managed buffer's life touches nothing; it stands for the accesses that came before it.
    return overlap and (earlier.writes or later.writes) and not isinstance(later.op, ttg.LocalDealloc)


def _global_conflict(earlier: _Access, later: _Access) -> bool:
    first, second = earlier.op, later.op
    if ttg.OncePerElement.find(first) or ttg.OncePerElement.find(second):
        return True
    # An atomic orders the accesses of the thread that does it. The barrier extends that to the whole program.
    if _orders(second, "release") and not _commute(first, second) or _orders(first, "acquire") and first.result.users:
        return not _by_one_thread(earlier, later)
    if not (earlier.writes or later.writes) or not may_alias(first, second):
        return False
    return not (_by_one_thread(earlier, later) or _commute(first, second) or _disjoint(earlier, later))


def _orders(op: Op, direction: str) -> bool:
    return getattr(op, "sem", None) in (direction, "acq_rel")


def _commute(first: Op, second: Op) -> bool:
    """Atomics of one kind whose results nobody looks at leave the same values in any order."""
    if not (isinstance(first, tt.AtomicRMW) and isinstance(second, tt.AtomicRMW)):
        return False
    unseen = not first.result.users and not second.result.users
    return unseen and first.kind == second.kind != "exch" and first.value.type is second.value.type


def _by_one_thread(earlier: _Access, later: _Access) -> bool:
    """Whether each address that both accesses touch is touched by one and the same thread."""
    first, second = earlier.op.operands[0], later.op.operands[0]
    if not first.type.shape and not second.type.shape:
        return earlier.writes and later.writes  # Every thread does a scalar load, but only one writes.
    same = first is second and earlier.behind is None and all(facts.distinct for facts in _facts(earlier, later))
    return same and (not first.type.layout.copies or earlier.writes and later.writes)


def _disjoint(earlier: _Access, later: _Access) -> bool:
    """Whether these are two parts of one array, or two iterations' turns at pointers that move on to fresh memory."""
    first, second = (ttg.AccessFacts.of(access.op) for access in (earlier, later))
    if first.part and second.part and first.part[0] == second.part[0] and first.part[1] != second.part[1]:
        if earlier.behind is None or first.parts_stream and earlier.behind is later.op.parent.owner:
            return True
    same = earlier.op.operands[0] is later.op.operands[0]
    return same and earlier.behind is later.op.parent.owner and all(f.streaming for f in _facts(earlier, later))


def _facts(earlier: _Access, later: _Access) -> list[ttg.AccessFacts]:
    """What is known of the addresses of one holds for the other only under the same mask."""
    masks = [getattr(access.op, "mask", None) for access in (earlier, later)]
    return (
        [ttg.AccessFacts.of(access.op) for access in (earlier, later)] if masks[0] is masks[1] else [ttg.AccessFacts()]
    )
