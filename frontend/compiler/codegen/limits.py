"""Holds a kernel to its limits while it expands, so that a runaway is refused long before it has been built."""

from __future__ import annotations

import contextlib
import operator
from collections.abc import Collection, Hashable, Iterator
from typing import Any

from tritium.ir.core import Builder, CompileError, Effect, Op, Region, Value
from tritium.ir.core.nodes import OpT
from tritium.ir.tile.passes.unroll import FACTOR_HINT
from tritium.ir.tile.size import (
    FORMULAS,
    FREE,
    HEAVY,
    MAX_FORMULAS,
    MAX_HEAVY,
    MAX_OPERATIONS,
    MAX_STATEMENTS,
    Quota,
    Size,
)

MAX_CALL_DEPTH = 40
MAX_UNROLLING = 1 << 14
"""Copies of one statement: the product of the lengths of the compile-time loops around it."""
_LONG = Size(operations=1 << 12, heavy=1 << 8)
"""In a shorter kernel, a target's quota waits for the passes, which are then quick, and count exactly."""
_PATIENCE = MAX_STATEMENTS // 4, MAX_OPERATIONS // 4, MAX_HEAVY // 2, MAX_FORMULAS
"""A loop that has given this much is judged by its pace so far, although a compile-time `if` might yet change that."""
_HINT = "use range in place of tl.static_range, or loops in place of repeated calls"


def check_call_depth(depth: int) -> None:
    if depth > MAX_CALL_DEPTH:
        raise CompileError(
            f"calls are nested more than {MAX_CALL_DEPTH} deep",
            hint="every call is inlined, so recursion must end by a compile-time condition",
        )


class Budget:
    """The size of the kernel so far."""

    def __init__(self, quota: Quota | None = None) -> None:
        self.statements = self.operations = self.heavy = self.formulas = self.weight = 0
        self.decisions = 0
        """How many `if`s have been decided at compile time."""
        self._copies, self._quota, self._repeats = 1, quota, _Repeats()

    @property
    def spent(self) -> Size:
        return Size(self.statements, self.operations, self.heavy, self.formulas, self.weight)

    @spent.setter
    def spent(self, size: Size) -> None:
        self._check(size)
        self.statements, self.operations, self.heavy, self.formulas, self.weight = size

    def spend(self, statements: int) -> None:
        self.statements += statements
        if _is_long(self) or self.statements > MAX_STATEMENTS or self.formulas > MAX_FORMULAS:
            self._check(self.spent)

    def count(self, op: Op) -> None:
        if not isinstance(op, FREE):
            self.operations += 1
            self.heavy += isinstance(op, HEAVY)
            self.formulas += isinstance(op, FORMULAS)
        if self._quota and self._repeats.is_new(op):
            self.weight += self._quota.weigh(op)

    def expect(self, size: Size, times: int = 1) -> None:
        self._check(self.spent.plus(size, times))

    def repeat(self, body: Size, copies: int) -> None:
        """Counts the copies that a pass will make of a loop's body."""
        self._check(size := self.spent.plus(body._replace(statements=0), copies), FACTOR_HINT)
        self.spent = size

    def _check(self, size: Size, hint: str = _HINT) -> None:
        size.check(hint=hint)
        if self._quota and _is_long(size) and size.weight > self._quota.limit:
            raise self._quota.error(size.weight, None)

    @contextlib.contextmanager
    def unrolling(self, items: Collection[Any]) -> Iterator[Iterator[Any]]:
        """Gives the items of a compile-time loop, one for each copy of its body."""
        outer, length = self._copies, len(items)
        if outer * length > MAX_UNROLLING:
            raise CompileError(
                f"this loop would be unrolled {outer * length} times, and the limit is {MAX_UNROLLING}",
                hint="use range, or tl.range with a loop_unroll_factor, in place of tl.static_range",
            )
        self._copies *= length
        try:
            yield self._paced(items)
        finally:
            self._copies = outer

    def _paced(self, items: Collection[Any]) -> Iterator[Any]:
        """Refuses as soon as it is clear where the loop is heading, rather than seconds later when it gets there.

        The first round does not set the pace, for it has what the others only repeat.
        """
        start, decisions = self.spent, self.decisions
        for done, item in enumerate(items):
            before = self.spent
            yield item
            start = start if done else self.spent
            latest, so_far = self.spent.minus(before), self.spent.minus(start)
            if done > 1 and (self.decisions == decisions or any(map(operator.gt, so_far, _PATIENCE))):
                self.expect(_lasting_pace(latest, so_far, done), len(items) - done - 1)


def _is_long(size: Size | Budget) -> bool:
    return size.operations > _LONG.operations or size.heavy > _LONG.heavy


def _lasting_pace(latest: Size, so_far: Size, rounds: int) -> Size:
    """What each further round can be expected to add: nothing, in whatever way the rounds are getting smaller."""
    return Size(*(total // rounds * (last >= total // rounds) for last, total in zip(latest, so_far, strict=True)))


class _Repeats:
    """Tells the ops that only compute again what an earlier one did, and so will give no code."""

    def __init__(self) -> None:
        self._ops: dict[Hashable, Op] = {}
        self._originals: dict[Value, Value] = {}
        self._writes = 0

    def is_new(self, op: Op) -> bool:
        if op.regions or len(op.results) != 1 or op.effects & ~Effect.READ:
            self._writes += bool(op.effects & ~Effect.READ)
            return True
        operands = tuple([self._originals.get(operand, operand) for operand in op.operands])
        key = op.name, operands, op.attributes, op.result.type, self._writes if op.effects else None
        first = self._ops.setdefault(key, op)
        if first is not op:
            self._originals[op.result] = first.result
        return first is op


class CountingBuilder(Builder):
    __slots__ = ("_budget",)

    def __init__(self, region: Region, budget: Budget) -> None:
        super().__init__(region)
        self._budget = budget

    def insert(self, op: OpT) -> OpT:
        self._budget.count(op)
        return super().insert(op)
