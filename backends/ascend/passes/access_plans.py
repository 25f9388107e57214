"""Decides how each access moves its data: in one strided copy, in a copy for each row, or element by element."""

from __future__ import annotations

import itertools
from collections.abc import Sequence
from dataclasses import dataclass, field, replace
from typing import Literal

from tritium.backends.ascend import npu
from tritium.backends.ascend.passes import locks
from tritium.backends.ascend.passes.copies import origin_of
from tritium.backends.ascend.passes.pointers import Pointers
from tritium.backends.ascend.passes.rows import RowAnalysis
from tritium.backends.ascend.passes.signature import memory_element
from tritium.ir.core import Effect, Op, Type, Value
from tritium.ir.expressions import Expr, apply
from tritium.ir.tile import tt
from tritium.ir.tile.access import AccessAnalysis, Box, Dimension, Polynomial


@dataclass
class Assumptions:
    """What the code may assume of a launch, and what it then has assumed."""

    speculate: bool = True
    positive_strides: bool = True
    """The copy engine's strides have no sign."""
    guards: list[Expr] = field(default_factory=list)
    stride_guards: list[Expr] = field(default_factory=list)
    paths: list[tuple[str, str, str]] = field(default_factory=list)
    """For each access of a tile: its place in the source, its op, and "box", "rows" or "elements"."""

    def copy(self) -> Assumptions:
        return replace(self, guards=[*self.guards], stride_guards=[*self.stride_guards], paths=[*self.paths])


@dataclass
class Plan:
    op: tt.Access
    element: Type
    argument: Value | None
    path: Literal["box", "rows", "elements"]
    box: Box | None
    shape: tuple[int, ...]
    """What is moved. A load that is the same all along a dimension moves only one element of it."""
    lanes: tuple[tt.Load | tt.Store, ...] = ()
    """The accesses to the even and to the odd elements of one run, which go as one copy. `box` is the first's."""
    is_merged: bool = False
    """Whether the other lane does it: the earlier of two loads, or the later of two stores."""


def needs_lock(op: tt.Access) -> bool:
    return isinstance(op, tt.Atomic) and not locks.is_native(op)


def share_memory(analysis: AccessAnalysis, first: tt.Access, second: tt.Access) -> bool:
    """Whether one may write what the other reads or writes."""
    mine, theirs = (analysis.origins.groups(op.ptr) for op in (first, second))
    writes = (first.effects | second.effects) & Effect.WRITE
    return bool(writes) and (mine is None or theirs is None or not mine.isdisjoint(theirs))


def may_conflict(analysis: AccessAnalysis, access: tt.Access, other: Op) -> bool:
    """Whether an op that has no regions must stay on its side of an access."""
    if not isinstance(other, tt.Load | tt.Store) or other.effects & Effect.OTHER:
        return bool(other.effects) and not isinstance(other, tt.Assume | tt.Assert | npu.Hint)
    return share_memory(analysis, access, other)


def clears(analysis: AccessAnalysis, step: Polynomial, inner: Sequence[Dimension], slack: int = 0) -> list[Expr] | None:
    """The guards under which a step is longer than all that these dimensions span, and `slack` more."""
    moving = [dimension for dimension in inner if dimension.size > 1]
    room = sum((d.stride * (1 - d.size) for d in moving), step - 1 - slack)
    guards: list[Expr] = []
    for amount in (room, *(dimension.stride for dimension in moving)):
        known = amount.on_host(analysis.ranges)
        if known is None or (amount.constant or 0) < 0:
            return None
        guards += [*known.guards, apply("le", 0, known.low)] if amount.constant is None else []
    return guards


class Planner:
    def __init__(self, analysis: AccessAnalysis, pointers: Pointers, assumptions: Assumptions, frugal: bool) -> None:
        self.analysis, self.pointers, self.assumptions, self.frugal = analysis, pointers, assumptions, frugal
        self.rows = RowAnalysis(analysis)

    def plan_all(self) -> list[Plan]:
        plans = [self._plan(op) for op in self.analysis.function.body.find(tt.Access)]
        for effect in (Effect.READ, Effect.WRITE):
            strided = [p for p in plans if p.op.effects == effect and p.box and _takes_every_other(p.box)]
            for first, second in itertools.combinations(strided, 2):
                if not (first.lanes or second.lanes):
                    self._pair(first, second)
        self.assumptions.guards += self.analysis.guards
        return plans

    def _plan(self, op: tt.Access) -> Plan:
        element, mask, shape = memory_element(op.ptr.type), getattr(op, "mask", None), op.ptr.type.shape
        box = self.analysis.box(op, keeps_carries=not self.assumptions.speculate) if shape else None
        box = self._without_idle_floors(box) if box and self._adopt(op, box) else None
        if box is None and isinstance(op, tt.Load):
            is_level = [all(self.rows.is_level(x, dim) for x in (op.ptr, mask) if x) for dim in range(len(shape))]
            shape = tuple(1 if level else size for level, size in zip(is_level, shape, strict=True))
        argument = None if self.pointers.are_addresses else next(iter(self.analysis.arguments(op.ptr) or ()))
        argument = box.base if box and box.base in self.pointers.arguments else argument
        plan = Plan(
            op, element, argument, "box" if box else "rows" if self._has_rows(op, shape) else "elements", box, shape
        )
        if op.ptr.type.size > 1:
            self.assumptions.paths.append((str(op.location), op.name, plan.path))
        return plan

    def _has_rows(self, op: tt.Access, shape: tuple[int, ...]) -> bool:
        """A load may take in what lies between two of its elements, which is inside the same tensor. No write may."""
        mask = getattr(op, "mask", None)
        if not shape or shape[-1] == 1 or needs_lock(op) or not self.rows.counts_up(op.ptr):
            return False
        return mask is None or self.rows.is_prefix(mask) or op.effects == Effect.READ

    def _without_idle_floors(self, box: Box) -> Box:
        """Block pointers and descriptors check for negative offsets, which few kernels can have."""

        def is_idle(margin: Polynomial) -> bool:
            proof = margin.non_negative(self.analysis.ranges)
            self.assumptions.guards += proof or ()
            return proof is not None

        floors = [tuple(floor for floor in d.floors if not is_idle(d.start - floor)) for d in box.dimensions]
        return box._replace(dimensions=tuple(d._replace(floors=f) for d, f in zip(box.dimensions, floors, strict=True)))

    def _adopt(self, op: tt.Access, box: Box) -> bool:
        """Whether one copy can move the box. If so, what that takes is now assumed."""
        moving = [dimension for dimension in box.dimensions if dimension.size > 1]
        if self.frugal and moving and not isinstance(op, npu.Reach) and all(d.stride != 1 for d in moving):
            return False
        guards, stride_guards = list(box.guards), list[Expr]()
        if box.no_wrap and not (self.assumptions.speculate or self.assumptions.positive_strides):
            return False
        (guards if self.assumptions.speculate else stride_guards).extend(box.no_wrap)
        for dimension in moving:
            if (number := dimension.stride.constant) is not None:
                if number < 0 or (number == 0 and not isinstance(op, tt.Load)):
                    return False
            elif self.assumptions.positive_strides and (known := dimension.stride.on_host(self.analysis.ranges)):
                guards += known.guards
                stride_guards.append(apply("le", 1, known.low))
            else:
                return False
        ordered = sorted(moving, key=lambda dimension: dimension.stride.constant or 2**63, reverse=True)
        for outer in range(len(ordered) - 1) if needs_lock(op) else ():  # Rows that overlap would lose updates.
            apart = clears(self.analysis, ordered[outer].stride, ordered[outer + 1 :])
            if apart is None or (apart and not self.assumptions.positive_strides):
                return False
            stride_guards += apart
        self.assumptions.guards += guards
        self.assumptions.stride_guards += stride_guards
        return True

    def _pair(self, first: Plan, second: Plan) -> None:
        """On the chip, each element of a strided copy takes 32 bytes. Two accesses that interleave need none."""
        assert first.box and second.box
        assert isinstance(first.op, tt.Load | tt.Store) and isinstance(second.op, tt.Load | tt.Store)
        distance = (origin_of(second.box) - origin_of(first.box)).constant
        if distance not in (1, -1) or _outline(first) != _outline(second):
            return
        between = first.op.next
        while between is not None and between is not second.op:
            if any(may_conflict(self.analysis, first.op, op) for op in between.walk() if not op.regions):
                return
            between = between.next
        first.lanes = second.lanes = (first.op, second.op)[::distance]
        first.box = second.box = (first if distance == 1 else second).box
        (second if isinstance(first.op, tt.Load) else first).is_merged = True


def _takes_every_other(box: Box) -> bool:
    *outer, last = box.dimensions
    return last.stride == 2 and last.size > 1 and all(d.size == 1 or d.stride.constant not in (0, 1) for d in outer)


def _outline(plan: Plan) -> object:
    """All of an access but where its box starts."""
    box = plan.box
    assert box is not None
    cuts = [[{bound - d.start for bound in bounds} for bounds in (d.limits, d.floors)] for d in box.dimensions]
    steps = [(dimension.size, dimension.stride) for dimension in box.dimensions]
    return plan.op.parent, plan.element, getattr(plan.op, "other", None), box.base, set(box.conditions), steps, cuts
