"""Bounds of integers, as expressions over the launch.

    pid = program_id(0)                 [0, grid(0) - 1]
    rows = pid * 128 + arange(0, 128)   [0, (grid(0) - 1) * 128 + 127], if that is below 2**31

The "if" is a guard. Sums and products are exact modulo the type's width whatever overflows on the way, so a guard is
needed only where a value is read as a number: by a division, a minimum, an extension, or the one who asks.
"""

from __future__ import annotations

import math
from typing import NamedTuple

from tritium.ir import expressions
from tritium.ir.core import IntType, Op, Value, i1
from tritium.ir.expressions import Expr, apply
from tritium.ir.tile import arith, hints, scf, tt
from tritium.ir.tile.access.assumptions import Guards, merge
from tritium.ir.tile.access.induction import Step, loop_of, peel, steps_of
from tritium.ir.tile.folds.control import most_trips
from tritium.ir.tile.folds.integers import integer_of

_MAX_TERM = 150
"""Every launch evaluates the guards, so they must stay small."""

_MAX_DEPTH = 100

_SMALL = 1024
"""A divisor that never exceeds this bounds its remainder so well that a guard on its sign is worth having."""


class Interval(NamedTuple):
    """Every element is from `low` to `high`, both included, in a launch that passes `guards`."""

    low: Expr
    high: Expr
    guards: Guards = ()

    @property
    def is_exact(self) -> bool:
        return self.low == self.high


class _Unbounded(Exception):
    pass


def _between(low: int, high: int) -> Interval:
    return Interval(expressions.constant(low), expressions.constant(high))


def _pointwise(op: str, a: Interval, b: Interval) -> Interval:
    """For an operator that never falls as its operands rise."""
    return Interval(apply(op, a.low, b.low), apply(op, a.high, b.high), merge(a.guards, b.guards))


def _hull(a: Interval, b: Interval) -> Interval:
    return Interval(apply("min", a.low, b.low), apply("max", a.high, b.high), merge(a.guards, b.guards))


def _difference(a: Interval, b: Interval) -> Interval:
    return Interval(a.low - b.high, a.high - b.low, merge(a.guards, b.guards))


class Ranges:
    def __init__(self, function: tt.Func, speculate: bool, bounds_by_type: bool = False) -> None:
        """With `bounds_by_type`, a number of which nothing better is known has the range of its type."""
        self.function = function
        self.speculate = speculate
        self._bounds_by_type = bounds_by_type
        self._known: dict[Value, Interval | None] = {}
        self._depth = 0

    def interval(self, value: Value) -> Interval | None:
        """The bounds of a value that is read as signed."""
        try:
            return self._number(value)
        except _Unbounded:
            return None

    def non_negative(self, value: Value) -> Guards | None:
        """The guards under which no element is negative; None if there are none to be had."""
        try:
            return self._at_least(0, self._number(value)).guards
        except _Unbounded:
            return None

    def less_than(self, value: Value, limit: Value) -> Guards | None:
        """The guards under which every element of `value` is below every element of `limit`."""
        try:
            a, b = self._number(value), self._number(limit)
            return merge(self._require(a, a.high + 1, b.low).guards, b.guards)
        except _Unbounded:
            return None

    def _require(self, interval: Interval, smaller: Expr | int, larger: Expr | int) -> Interval:
        guard = apply("le", smaller, larger)
        if guard.low == 1:
            return interval
        if guard.high == 0 or not self.speculate:
            raise _Unbounded
        return interval._replace(guards=merge(interval.guards, (guard,)))

    def _at_least(self, least: int, interval: Interval) -> Interval:
        return self._require(interval, least, interval.low)

    def _number(self, value: Value) -> Interval:
        half = 1 << value.type.bits - 1
        try:
            interval = self._residue(value)
            return self._require(self._at_least(-half, interval), interval.high, half - 1)
        except _Unbounded:
            if self._bounds_by_type:
                return _between(-half, half - 1)
            raise

    def _natural(self, value: Value) -> Interval:
        interval = self._residue(value)
        return self._require(self._at_least(0, interval), interval.high, (1 << value.type.bits - 1) - 1)

    def _residue(self, value: Value) -> Interval:
        """The bounds of some number that the value equals modulo its width."""
        if value not in self._known:
            self._known[value] = None
            self._depth += 1
            try:
                if (
                    isinstance(value.type.element, IntType)
                    and value.type.element is not i1
                    and self._depth < _MAX_DEPTH
                ):
                    found = self._of_result(value, value.op) if value.op else self._of_argument(value)
                    self._known[value] = found if max(found.low.size, found.high.size) <= _MAX_TERM else None
            finally:
                self._depth -= 1
        interval = self._known[value]
        if interval is None:
            raise _Unbounded
        return interval

    def _of_argument(self, value: Value) -> Interval:
        if value.owner is self.function.body:
            given = expressions.argument(value.index, value.type.bits)
            return Interval(given, given)
        loop = loop_of(value)
        if loop is None:
            raise _Unbounded
        return self._index(loop) if value is loop.index else self._carried(value, loop, 0)

    def _carried(self, value: Value, loop: scf.For, extra_rounds: int) -> Interval:
        steps = steps_of(value, loop)
        if steps is None:
            raise _Unbounded
        index, first = self._index(loop), loop.inits[value.index - 1]
        root, lead = peel(first, stop=loop.lower)
        if not extra_rounds and root is loop.lower and steps == [Step(1, loop.step)]:
            total, rounds, steps = index, _between(1, 1), lead  # It keeps pace with the index.
        else:
            span = Interval(expressions.constant(0), apply("max", index.high - index.low, 0), index.guards)
            total, rounds = self._residue(first), self._quotient(span, self._number(loop.step))
            rounds = rounds._replace(high=rounds.high + extra_rounds)
        for sign, amount in steps:
            moved = self._product(rounds, self._residue(amount))
            total = _pointwise("add", total, moved) if sign > 0 else _difference(total, moved)
        return total

    def _index(self, loop: scf.For) -> Interval:
        lower, upper = map(self._natural if loop.unsigned else self._number, (loop.lower, loop.upper))
        if 0 < (trips := most_trips(loop)) < math.inf and (step := integer_of(loop.step) or 0) > 0:
            return Interval(lower.low, lower.low + (int(trips) - 1) * step)
        return Interval(lower.low, upper.high - 1, merge(lower.guards, upper.guards))

    def _product(self, a: Interval, b: Interval) -> Interval:
        if a.is_exact and b.is_exact:
            return _pointwise("mul", a, b)
        for x, factor in ((a, b), (b, a)):
            if factor.is_exact and factor.low.op == "constant":
                scaled = _pointwise("mul", x, factor)
                return scaled if factor.low.value >= 0 else Interval(scaled.high, scaled.low, scaled.guards)
        for x, factor in ((a, b), (b, a)):
            # The lower bound of `min(start + size, end) - start` is far too low, and a guard on it would never hold.
            if factor.is_exact and x.low.high >= 0:
                return _pointwise("mul", x, self._at_least(0, factor))
        return _pointwise("mul", self._at_least(0, a), self._at_least(0, b))

    def _quotient(self, a: Interval, b: Interval) -> Interval:
        b = self._at_least(1, b)
        if b.is_exact:
            return _pointwise("div", a, b)
        return Interval(
            expressions.constant(0), apply("div", a.high, b.low), merge(self._at_least(0, a).guards, b.guards)
        )

    def _remainder(self, op: arith.Binary) -> Interval:
        divisor = integer_of(op.rhs)
        if isinstance(op, arith.RemUI) and divisor and divisor > 0:
            return _between(0, divisor - 1)
        a, b = self._natural(op.lhs), self.interval(op.rhs)
        if b is None or not (
            self.speculate
            and (b.is_exact or b.high.high <= _SMALL)
            and b.low.high > 0
            or b.low.low > 0
            and not b.guards
        ):
            return Interval(expressions.constant(0), a.high, a.guards)
        b = self._at_least(1, b)
        if a.is_exact and b.is_exact:
            return _pointwise("rem", a, b)
        return Interval(expressions.constant(0), apply("min", a.high, b.high - 1), merge(a.guards, b.guards))

    def _of_result(self, value: Value, op: Op) -> Interval:
        match op:
            case scf.For():
                # What is known inside a loop says nothing if it does not run.
                return _hull(self._residue(op.inits[value.index]), self._carried(op.carried[value.index], op, 1))
            case arith.Constant():
                return _between(int(op.value), int(op.value))
            case tt.MakeRange():
                return _between(op.start, op.end - 1)
            case tt.ProgramId():
                return Interval(expressions.constant(0), expressions.grid_size(op.axis) - 1)
            case tt.NumPrograms():
                return Interval(expressions.grid_size(op.axis), expressions.grid_size(op.axis))
            case tt.Rearrange() | tt.ExtractSlice() | tt.Gather() | arith.TruncI():
                return self._residue(op.src)
            case tt.Bitcast() if hints.is_carrier(op):
                return self._residue(op.src)
            case arith.ExtUI() if op.src.type.bits <= 16:
                return _between(0, (1 << op.src.type.bits) - 1)
            case arith.ExtUI():
                return self._natural(op.src)
            case arith.ExtSI():
                return self._number(op.src)
            case arith.AddI():
                return _pointwise("add", self._residue(op.lhs), self._residue(op.rhs))
            case arith.SubI():
                return _difference(self._residue(op.lhs), self._residue(op.rhs))
            case arith.MulI():
                return self._product(self._residue(op.lhs), self._residue(op.rhs))
            case arith.DivSI() | arith.DivUI():
                dividend = self._natural(op.lhs) if isinstance(op, arith.DivUI) else self._number(op.lhs)
                return self._quotient(dividend, self._number(op.rhs))
            case arith.RemSI() | arith.RemUI():
                return self._remainder(op)
            case arith.MinSI() | arith.MaxSI():
                operator = "min" if isinstance(op, arith.MinSI) else "max"
                return _pointwise(operator, self._number(op.lhs), self._number(op.rhs))
            case arith.Select():
                return _hull(self._residue(op.true_value), self._residue(op.false_value))
            case arith.AndI() if (mask := integer_of(op.rhs)) is not None and mask >= 0:
                return _between(0, mask)
            case arith.ShLI() | arith.ShRSI() | arith.ShRUI() if (
                0 < (shift := integer_of(op.rhs) or 0) < op.lhs.type.bits
            ):
                scale = _between(1 << shift, 1 << shift)
                if isinstance(op, arith.ShLI):
                    return self._product(self._residue(op.lhs), scale)
                return self._quotient(self._natural(op.lhs), scale)
        raise _Unbounded
