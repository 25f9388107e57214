"""Integer expressions that the host can evaluate before a launch."""

from __future__ import annotations

import operator
from collections.abc import Callable, Sequence
from dataclasses import dataclass, field

MAX_GRID = 2**31 - 1


def quotient(a: int, b: int) -> int:
    """Division that truncates."""
    return 0 if b == 0 else abs(a) // abs(b) * (-1 if (a < 0) != (b < 0) else 1)


_OPERATORS: dict[str, Callable[[int, int], int]] = {
    "add": operator.add,
    "sub": operator.sub,
    "mul": operator.mul,
    "div": quotient,
    "rem": lambda a, b: a - b * quotient(a, b),
    "min": min,
    "max": max,
    "le": operator.le,
    "eq": operator.eq,
}


@dataclass(frozen=True, slots=True)
class Term:
    """An expression over a launch's arguments and grid, spelled as a launch description spells it.

    `low` and `high` bound its value in any launch, and `size` counts its nodes.
    """

    op: str  # "constant", "argument", "grid", or a key of _OPERATORS
    value: int = 0
    operands: tuple[Term, ...] = ()
    low: int = field(default=0, compare=False)
    high: int = field(default=0, compare=False)
    size: int = field(default=1, compare=False)

    def __repr__(self) -> str:
        if self.operands:
            return f"{self.op}{self.operands}"
        return str(self.value) if self.op == "constant" else f"{self.op}({self.value})"

    def __add__(self, other: Term | int) -> Term:
        return apply("add", self, other)

    def __sub__(self, other: Term | int) -> Term:
        return apply("sub", self, other)

    def __mul__(self, other: Term | int) -> Term:
        return apply("mul", self, other)

    def evaluate(self, arguments: Sequence[int], grid: Sequence[int]) -> int:
        if self.operands:
            return _OPERATORS[self.op](*(operand.evaluate(arguments, grid) for operand in self.operands))
        return self.value if self.op == "constant" else (grid if self.op == "grid" else arguments)[self.value]


def constant(number: int) -> Term:
    return Term("constant", number, low=number, high=number)


def argument(index: int, bits: int) -> Term:
    return Term("argument", index, low=-(1 << bits - 1), high=(1 << bits - 1) - 1)


def grid_size(axis: int) -> Term:
    return Term("grid", axis, low=1, high=MAX_GRID)


def _bounds(op: str, a: Term, b: Term) -> tuple[int, int]:
    if op == "le":
        return int(a.high <= b.low), int(a.low <= b.high)
    if op == "eq":
        return 0, int(a.low <= b.high and b.low <= a.high)
    if op == "rem":
        return min(a.low, 0), max(a.high, 0)
    if op == "div" and b.low <= 0:
        return -max(-a.low, a.high), max(-a.low, a.high)
    corners = [_OPERATORS[op](x, y) for x in (a.low, a.high) for y in (b.low, b.high)]
    return min(corners), max(corners)


def apply(op: str, left: Term | int, right: Term | int) -> Term:
    """`op(left, right)`, simplified as far as the operands' bounds allow."""
    a, b = (constant(x) if isinstance(x, int) else x for x in (left, right))
    if a.op == b.op == "constant":
        return constant(int(_OPERATORS[op](a.value, b.value)))
    if a.op == "constant" and op in ("add", "mul"):
        a, b = b, a
    if b.op == "constant":
        if (op, b.value) in (("add", 0), ("mul", 1), ("div", 1)):
            return a
        if op == "sub":
            return apply("add", a, -b.value)
        if op == a.op and op in ("add", "mul") and a.operands[1].op == "constant":
            return apply(op, a.operands[0], apply(op, a.operands[1], b))
    if op in ("min", "max") and (a.high <= b.low or b.high <= a.low):
        return a if (a.high <= b.low) == (op == "min") else b
    low, high = _bounds(op, a, b)
    return constant(low) if low == high else Term(op, 0, (a, b), low, high, a.size + b.size + 1)


Guards = tuple[Term, ...]
"""Conditions that must all hold, without repeats."""


def merge(*groups: Guards) -> Guards:
    present = [group for group in groups if group]
    return present[0] if len(present) == 1 else tuple(dict.fromkeys(guard for group in present for guard in group))
