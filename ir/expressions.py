"""Integer expressions over a launch's arguments and grid: what analyses assume, and what launchers evaluate.

A cache hit imports this module, so it imports nothing else of the IR.
"""

from __future__ import annotations

import ast
import operator
from collections.abc import Callable, Iterable, Sequence
from dataclasses import dataclass, field
from typing import Protocol

MAX_GRID = 2**31 - 1
_LOWEST, _HIGHEST = -(2**63), 2**63 - 1
_LONGEST_CHAIN = 32


def quotient(a: int, b: int) -> int:
    """Division that truncates."""
    return abs(a) // abs(b) * (1 if (a < 0) == (b < 0) else -1)


OPERATORS: dict[str, Callable[[int, int], int]] = {
    "add": operator.add,
    "sub": operator.sub,
    "mul": operator.mul,
    "div": quotient,
    "rem": lambda a, b: a - b * quotient(a, b),
    "min": min,
    "max": max,
    "eq": operator.eq,
    "ne": operator.ne,
    "lt": operator.lt,
    "le": operator.le,
    "and": operator.and_,
    "or": operator.or_,
}
_SIGNS = dict(zip(OPERATORS, ["+", "-", "*", "//", "%", "", "", "==", "!=", "<", "<=", "&", "|"], strict=True))
_SYNTAX: dict[type[ast.AST], str] = {
    **{ast.Add: "add", ast.Sub: "sub", ast.Mult: "mul", ast.FloorDiv: "div", ast.Mod: "rem"},
    **{ast.Eq: "eq", ast.NotEq: "ne", ast.Lt: "lt", ast.LtE: "le", ast.BitAnd: "and", ast.BitOr: "or"},
}


class Memory(Protocol):
    """What is behind a pointer argument."""

    @property
    def storage_bytes(self) -> int: ...
    @property
    def span_bytes(self) -> int: ...


def _binary(op: str, swap: bool = False) -> Callable[[Expr, Expr | int], Expr]:
    return lambda self, other: apply(op, other, self) if swap else apply(op, self, other)


@dataclass(frozen=True, slots=True, repr=False)
class Expr:
    """A signed 64-bit integer expression.

    As in the IR, `//` and `%` truncate. A comparison gives 0 or 1. An argument has the value that the signless IR
    sees when it sign-extends (a bool is 0 or 1), and a pointer is its address. Overflow or division by zero anywhere
    in a guard fails that guard. `low` and `high` bound the value in any launch, and `size` counts the nodes.
    """

    op: str  # "constant", "argument", "grid", "resident", "storage", "span", or a key of OPERATORS
    value: int = 0
    operands: tuple[Expr, ...] = ()
    low: int = field(default=_LOWEST, compare=False)
    high: int = field(default=_HIGHEST, compare=False)
    size: int = field(default=1, compare=False)

    __match_args__ = ("op", "value", "operands")

    __add__, __radd__ = _binary("add"), _binary("add", swap=True)
    __sub__, __rsub__ = _binary("sub"), _binary("sub", swap=True)
    __mul__, __rmul__ = _binary("mul"), _binary("mul", swap=True)
    __floordiv__, __rfloordiv__ = _binary("div"), _binary("div", swap=True)
    __mod__, __rmod__ = _binary("rem"), _binary("rem", swap=True)
    __lt__, __gt__ = _binary("lt"), _binary("lt", swap=True)
    __le__, __ge__ = _binary("le"), _binary("le", swap=True)
    __and__, __or__ = _binary("and"), _binary("or")
    eq, ne, min, max = _binary("eq"), _binary("ne"), _binary("min"), _binary("max")

    def __bool__(self) -> bool:
        raise TypeError("a launch expression has no truth value until it is evaluated; combine conditions with & and |")

    def __repr__(self) -> str:
        """In Python's syntax: `(argument(3) * 2) < span(0)`."""
        if not self.operands:
            return str(self.value) if self.op == "constant" else f"{self.op}({self.value})"
        a, b = self.operands
        if not _SIGNS[self.op]:
            return f"{self.op}({a}, {b})"
        is_chain = a.op == self.op and self.op in ("add", "mul", "and", "or")
        left = f"({a})" if _SIGNS.get(a.op) and not is_chain else str(a)
        right = f"({b})" if _SIGNS.get(b.op) else str(b)
        return f"{left} {_SIGNS[self.op]} {right}"

    @staticmethod
    def from_text(text: str) -> Expr:
        try:
            return _read(ast.parse(text, mode="eval").body)
        except SyntaxError as error:
            raise ValueError(error.msg) from None

    def evaluate(
        self, arguments: Sequence[float], grid: Sequence[int], memories: Sequence[Memory] = (), resident: int = 1
    ) -> int:
        """Raises an ArithmeticError on overflow, or on division by zero."""
        if self.op == "constant":
            return self.value
        if self.op == "argument":
            return int(arguments[self.value])
        if self.op == "grid":
            return grid[self.value]
        if self.op == "resident":
            return resident
        if self.op in ("storage", "span"):
            return memories[self.value].storage_bytes if self.op == "storage" else memories[self.value].span_bytes
        a, b = (operand.evaluate(arguments, grid, memories, resident) for operand in self.operands)
        result = int(OPERATORS[self.op](a, b))
        if not _LOWEST <= result <= _HIGHEST:
            raise OverflowError("a launch expression overflows 64 bits")
        return result


def _read(node: ast.expr) -> Expr:
    match node:
        case ast.Constant(int(number)):
            return constant(number)
        case ast.UnaryOp(ast.USub(), ast.Constant(int(number))):
            return constant(-number)
        case ast.Call(ast.Name("argument" | "grid" | "storage" | "span" as leaf), [ast.Constant(int(index))]):
            return Expr(leaf, index)
        case ast.Call(ast.Name("min" | "max" as name), [a, b]):
            return apply(name, _read(a), _read(b))
        case ast.BinOp(a, sign, b) | ast.Compare(a, [sign], [b]) if type(sign) in _SYNTAX:
            return apply(_SYNTAX[type(sign)], _read(a), _read(b))
    raise ValueError(f"`{ast.unparse(node)}` is no part of a launch expression")


def constant(number: int) -> Expr:
    return Expr("constant", int(number), low=int(number), high=int(number))


def argument(index: int, bits: int = 64) -> Expr:
    return Expr("argument", index, low=-(1 << bits - 1), high=(1 << bits - 1) - 1)


def grid_size(axis: int) -> Expr:
    """The number of programs along an axis."""
    return Expr("grid", axis, low=1, high=MAX_GRID)


def grid_programs() -> Expr:
    """The number of programs in the whole grid."""
    return grid_size(0) * grid_size(1) * grid_size(2)


def resident_clusters() -> Expr:
    """For the device's grid and for hidden parameters: how many of a launch's clusters the device holds at once."""
    return Expr("resident", low=1, high=MAX_GRID)


def storage_bytes(index: int) -> Expr:
    """For guards only: the size of the storage behind a pointer argument. One that is unknown counts as huge."""
    return Expr("storage", index)


def span_bytes(index: int) -> Expr:
    """For guards only: the bytes from the lowest to the highest of a pointer argument's view."""
    return Expr("span", index)


def all_of(conditions: Iterable[Expr]) -> Expr:
    """Many conditions make a tree rather than a chain, as whatever reads an expression recurses."""
    parts = list(conditions)
    if len(parts) > _LONGEST_CHAIN:
        return all_of(parts[: len(parts) // 2]) & all_of(parts[len(parts) // 2 :])
    result = constant(1)
    for condition in parts:
        result &= condition
    return result


def _bounds(op: str, a: Expr, b: Expr) -> tuple[int, int]:
    if op in ("le", "lt"):
        return int(OPERATORS[op](a.high, b.low)), int(OPERATORS[op](a.low, b.high))
    if op in ("eq", "ne"):
        may_be_equal = a.low <= b.high and b.low <= a.high
        return (0, int(may_be_equal)) if op == "eq" else (int(not may_be_equal), 1)
    if op in ("and", "or"):
        return (0, 1) if min(a.low, b.low) >= 0 and max(a.high, b.high) <= 1 else (_LOWEST, _HIGHEST)
    if op == "rem":
        return min(a.low, 0), max(a.high, 0)
    if op == "div" and b.low <= 0:
        return -max(-a.low, a.high), max(-a.low, a.high)
    corners = [OPERATORS[op](x, y) for x in (a.low, a.high) for y in (b.low, b.high)]
    return min(corners), max(corners)


def apply(op: str, left: Expr | int, right: Expr | int) -> Expr:
    """`op(left, right)`, simplified as far as the operands' bounds allow."""
    a, b = (x if isinstance(x, Expr) else constant(x) for x in (left, right))
    if a.op == b.op == "constant" and (b.value or op not in ("div", "rem")):
        return constant(OPERATORS[op](a.value, b.value))
    if a.op == "constant" and op in ("add", "mul", "and"):
        a, b = b, a
    if b.op == "constant":
        if (op, b.value) in (("add", 0), ("mul", 1), ("div", 1)) or (op, b.value, a.low, a.high) == ("and", 1, 0, 1):
            return a
        if op == "sub":
            return apply("add", a, -b.value)
        if op == a.op and op in ("add", "mul") and a.operands[1].op == "constant":
            return apply(op, a.operands[0], apply(op, a.operands[1], b))
    if op in ("min", "max") and (a.high <= b.low or b.high <= a.low):
        return a if (a.high <= b.low) == (op == "min") else b
    low, high = _bounds(op, a, b)
    return constant(low) if low == high else Expr(op, 0, (a, b), low, high, a.size + b.size + 1)
