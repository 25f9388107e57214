"""Runs part of a loop's body some iterations early: the expander behind every kind of prefetching."""

from __future__ import annotations

from collections.abc import Callable, Iterable, Sequence

from tritium.ir.core import Builder, Effect, Op, Region, Value, i1
from tritium.ir.gpu import ttg
from tritium.ir.tile import arith, scf, tt


def trip_count(b: Builder, loop: scf.For) -> Value:
    """The number of iterations, as an unsigned number, computed without overflow."""
    zero, one = (arith.constant(b, number, loop.lower.type) for number in (0, 1))
    last = b(arith.DivUI(b(arith.SubI(b(arith.SubI(loop.upper, loop.lower)), one)), loop.step))
    return b(arith.Select(runs(b, loop), b(arith.AddI(last, one)), zero))


def runs(b: Builder, loop: scf.For) -> Value:
    """Whether the loop has any iteration."""
    return b(arith.CmpI("ult" if loop.unsigned else "slt", loop.lower, loop.upper))


def restrict(b: Builder, mask: Value | None, condition: Value, pointers: Value) -> Value:
    """`mask` for an access through `pointers`, false everywhere unless the scalar `condition` holds."""
    if pointers.type.shape:
        condition = b(tt.Splat(condition, pointers.type.with_element(i1)))
    return condition if mask is None else b(arith.AndI(mask, condition))


def arguments_of(op: Op) -> frozenset[int] | None:
    """The kernel arguments through which `op` reaches global memory; None if they may be any."""
    arguments = op.attrs.get("arguments")
    return None if arguments is None else frozenset(arguments)


def may_alias(first: Op, second: Op) -> bool:
    mine, theirs = arguments_of(first), arguments_of(second)
    return mine is None or theirs is None or not mine.isdisjoint(theirs)


def synchronises(op: Op) -> bool:
    """Whether `op` may be how a program learns of another's writes, or tells of its own."""
    if isinstance(op, tt.Atomic):
        return getattr(op, "sem", None) != "relaxed"
    return isinstance(op, tt.Barrier) or bool(getattr(op, "is_volatile", False)) or not getattr(op, "pure", True)


def is_stable(load: Op, scope: Region) -> bool:
    """Whether `load` gives the same values wherever in `scope` it is done."""
    if load.effects != Effect.READ:
        return False
    leaves = (op for op in scope.walk() if not op.regions)
    return not any(synchronises(op) or (op.effects & Effect.WRITE and may_alias(load, op)) for op in leaves)


class Lookahead:
    """The ops and carried values of `loop` that `values` depend on, if all of them can run early."""

    def __init__(self, loop: scf.For, values: Iterable[Value]) -> None:
        self.loop = loop
        needed: set[Op] = set()
        carried: set[Value] = set()
        pending = list(values)
        while pending:
            value = pending.pop()
            if value.owner is loop.body and value is not loop.index and value not in carried:
                carried.add(value)
                pending.append(loop.yielded[value.index - 1])
            elif isinstance(op := value.owner, Op) and op.parent is loop.body and op not in needed:
                needed.add(op)
                pending += [*op.operands, *op.captures()]
        self.ops = [op for op in loop.body if op in needed]
        self.carried = [value for value in loop.carried if value in carried]

    @property
    def is_possible(self) -> bool:
        return all(self._can_run_early(op) for op in self.ops)

    def _can_run_early(self, op: Op) -> bool:
        if isinstance(op, tt.Load):
            return is_stable(op, self.loop.body)
        # An iteration that does not exist is only masked, so nothing may take long or wait for anything in it.
        return op.is_pure and not any(isinstance(inner, _HEAVY) for inner in op.walk())

    def expand(self, distance: int, before: Op, emit: Callable[[Iteration], Sequence[Value]]) -> list[Value]:
        """Calls `emit` for each of the first `distance` iterations before the loop, and for `i + distance` in it.

        The values that `emit` gives for an iteration are carried until that iteration, and returned. The original
        ops stay, for their other users.
        """
        loop = self.loop
        b = Builder.before(loop)
        count = trip_count(b, loop)
        state = [loop.lower, *(loop.inits[value.index - 1] for value in self.carried)]
        queue: list[Sequence[Value]] = []
        for number in range(distance):
            exists = b(arith.CmpI("ugt", count, arith.constant(b, number, count.type)))
            iteration, state = self._iterate(b, state, exists, number)
            queue.append(emit(iteration))

        ahead = [loop.carry(value) for value in state]
        remaining = loop.carry(count)
        queue = [[loop.carry(value) for value in values] for values in queue]
        b = Builder.before(before)
        exists = b(arith.CmpI("ugt", remaining, arith.constant(b, distance, count.type)))
        iteration, state = self._iterate(b, ahead, exists, None)
        shifted = [*queue[1:], emit(iteration)]
        loop.set_yielded(remaining, b(arith.SubI(remaining, arith.constant(b, 1, count.type))))
        for old, new in zip([ahead, *queue], [state, *shifted], strict=True):
            for carried, value in zip(old, new, strict=True):
                loop.set_yielded(carried, value)
        return list(queue[0])

    def _iterate(
        self, b: Builder, state: list[Value], exists: Value, number: int | None
    ) -> tuple[Iteration, list[Value]]:
        iteration = Iteration(b, dict(zip([self.loop.index, *self.carried], state, strict=True)), exists, number)
        for op in self.ops:
            iteration.run(op)
        following = [iteration[self.loop.yielded[value.index - 1]] for value in self.carried]
        return iteration, [b(arith.AddI(state[0], self.loop.step)), *following]


_HEAVY = (scf.For, scf.While, tt.Dot, tt.Fold, ttg.MatrixProduct)


class Iteration:
    """One early copy of the body. `number` counts those before the loop, and is None for the one inside it."""

    def __init__(self, b: Builder, values: dict[Value, Value], exists: Value, number: int | None) -> None:
        self.b = b
        self.exists = exists
        self.number = number
        self._values = values

    def __getitem__(self, value: Value) -> Value:
        return self._values.get(value, value)

    def run(self, op: Op) -> Op:
        """Inserts a copy of `op` that is harmless if this iteration does not exist."""
        clone = op.clone(self._values)
        if isinstance(clone, tt.Load):
            clone.mask = restrict(self.b, clone.mask, self.exists, clone.ptr)
        return self.b.insert(clone)


def prefetch_in_registers(loop: scf.For, loads: Sequence[tt.Load], distance: int, before: Op) -> None:
    """Does `loads` at `before`, `distance` iterations early. Their operands must be a possible `Lookahead`."""
    lookahead = Lookahead(loop, [load.result for load in loads])
    values = lookahead.expand(distance, before, lambda iteration: [iteration[load.result] for load in loads])
    for load, value in zip(loads, values, strict=True):
        load.replace_with(value)
