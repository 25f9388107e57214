"""Tells an offset that stays in its argument's storage from one that may be the distance to another tensor.

Program ids, ranges and the rounds of a loop count steps through one tensor. What could leap to another is the size of a
step, so an offset is reduced to its steps, each a constant times some arguments:

    (pid * 64 + arange(0, 64)) * stride + first * size        64 * stride, first * size

A launch can check those. It cannot check a number that comes from memory or from a pointer.
"""

from __future__ import annotations

from collections.abc import Iterable
from typing import NamedTuple

from tritium.ir.core import IntType, Op, Value
from tritium.ir.gpu import ttg
from tritium.ir.tile import arith, flow, scf, tt
from tritium.ir.tile.folds.integers import integer_of


class Argument(NamedTuple):
    position: int
    is_unsigned: bool
    """Whether the offset reads it without a sign. What a launch sees as a negative number is then a large one."""


Steps = dict[tuple[Argument, ...], float]
"""For each product of arguments, the largest constant that multiplies it."""

_COUNT: Steps = {(): 1}
_MOST_STEPS = 32
_MAX_DEPTH, _MAX_VISITS = 100, 10_000
_SMALL = 1 << 16
"""A mask or a modulus up to this is a fair bound on its result, wherever the number came from."""
_SHRINKING = (arith.DivSI, arith.DivUI, arith.RemSI, arith.RemUI, arith.ShRSI, arith.ShRUI)


class _Unknown(Exception):
    pass


def steps_in(offsets: Iterable[tuple[Value, int]]) -> Steps | None:
    """In bytes, of offsets that each come with their unit. None if a launch cannot check them."""
    finder = _Finder()
    try:
        return _largest(_product(finder.of(offset), {(): unit}) for offset, unit in offsets)
    except _Unknown:
        return None


def _largest(parts: Iterable[Steps]) -> Steps:
    steps: Steps = {}
    for part in parts:
        steps |= {factors: max(size, steps.get(factors, 0)) for factors, size in part.items()}
    if len(steps) > _MOST_STEPS:
        raise _Unknown
    return steps


def _product(a: Steps, b: Steps) -> Steps:
    return _largest({tuple(sorted(x + y)): a[x] * b[y]} for x in a for y in b)


class _Finder:
    def __init__(self) -> None:
        self._known: dict[Value, Steps] = {}
        self._depth = self._visits = 0
        self._is_unsigned = False

    def of(self, *values: Value) -> Steps:
        self._depth += 1
        for value in values:
            if value not in self._known:
                self._visits += 1
                if self._depth > _MAX_DEPTH or self._visits > _MAX_VISITS:
                    raise _Unknown
                steps = self._derive(value)
                self._known[value] = steps
        self._depth -= 1
        return _largest(self._known[value] for value in values)

    def _derive(self, value: Value) -> Steps:
        if value.type.bits == 1 or isinstance(value.op, tt.GridQuery):
            return _COUNT
        if not isinstance(value.type.element, IntType):
            raise _Unknown
        if (number := integer_of(value)) is not None:
            return {(): number % (1 << value.type.bits) if self._is_unsigned else abs(number)}
        if slot := flow.slot_of(value):
            return self.of(*slot.sources) if isinstance(value.op, scf.If) else self._round_loop(slot)
        if value.op:
            return self._of_result(value.op)
        owner = value.region.owner
        if isinstance(owner, scf.For):  # Its end is only a count.
            return self.of(owner.lower, owner.step)
        return {(Argument(value.index, self._is_unsigned),): 1}

    def _round_loop(self, slot: flow.Slot) -> Steps:
        """The way round leads back to the variable. What is found on it lacks the rest, and so is forgotten."""
        outer, self._known = self._known, self._known | dict.fromkeys(slot.values, _COUNT)
        steps, self._known = self.of(*slot.sources), outer
        return steps

    def _without_sign(self, value: Value) -> Steps:
        """What was found with signs does not hold here, nor the other way round."""
        outer, self._known, self._is_unsigned = self._known, {}, True
        steps, self._known, self._is_unsigned = self.of(value), outer, False
        return steps

    def _of_result(self, op: Op) -> Steps:
        if not op.is_pure or op.regions or isinstance(op, tt.Opaque | ttg.LocalLoad):
            raise _Unknown
        number = integer_of(op.rhs) if isinstance(op, arith.Binary) else None
        match op:
            case tt.MakeRange():
                return {(): max(abs(op.start), abs(op.end))}
            case arith.ExtUI() if not self._is_unsigned:
                return self._without_sign(op.src)
            case arith.MulI():
                return _product(self.of(op.lhs), self.of(op.rhs))
            case arith.ShLI() if number is None:
                raise _Unknown
            case arith.ShLI() if number:
                return _product(self.of(op.lhs), {(): 1 << number % 64})
            case arith.DivSI() | arith.DivUI() if number:
                return _largest([_product(self.of(op.lhs), {(): 1 / abs(number)}), _COUNT])
            case arith.AndI() | arith.RemSI() | arith.RemUI() if number and 0 < number <= _SMALL:
                return {(): number}
        return self.of(op.operands[0]) if isinstance(op, _SHRINKING) else self.of(*op.operands)
