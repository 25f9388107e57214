"""Bounds how far from its argument each access may lie, as an expression that a launch can check.

    x + (pid * 64 + arange(0, 64)) * stride          ((grid(0) - 1) * 64 + 63) * |stride| elements
    for k in range(n): load(x); x += step            (|n| + 1) * |step|

The bounds are of sizes, so they hold for any signs, and a number that wraps round only gets smaller. Nothing bounds a
number that comes from memory or from a pointer, nor what grows in a loop whose length does.
"""

from __future__ import annotations

import contextlib
from collections.abc import Iterable

from tritium.backends.amd.ops import BUFFER_LIMIT, Reaches
from tritium.ir.core import IntType, Module, Op, PointerType, Value, register_pass
from tritium.ir.expressions import Expr, all_of, argument, constant, grid_size
from tritium.ir.gpu import ttg
from tritium.ir.tile import arith, flow, math, scf, tt
from tritium.ir.tile.access import Origins
from tritium.ir.tile.access.ranges import Ranges
from tritium.ir.tile.folds.integers import integer_of

_Size = dict[Value | None, Expr]
"""A size is at most the largest of these. A key is a loop's variable that is being solved for, whose size is added."""

_MAX_DEPTH, _MAX_VISITS, _MAX_TERM = 100, 10_000, 1000
_CHOICES = (arith.MinSI, arith.MaxSI, arith.MinUI, arith.MaxUI, tt.Pair)
_NO_LARGER = (tt.Rearrange, tt.ExtractSlice, tt.Gather, tt.Bitcast, ttg.ConvertLayout, arith.ExtSI, arith.TruncI)


class _Unknown(Exception):
    pass


@register_pass("amd-measure-reaches")
def measure_reaches(module: Module) -> None:
    """Notes the arguments that a buffer descriptor may reach all the accesses of. Pipelining would blur the bounds."""
    kernel = tt.kernel_of(module)
    origins, ranges = Origins(kernel), Ranges(kernel, speculate=True, bounds_by_type=True)
    pointers: dict[Value, list[Value]] = {}
    for op in kernel.body.walk():
        if op.effects and not op.regions and op.operands and isinstance(op.operands[0].type.element, PointerType):
            for origin in origins.of(op.operands[0]) or ():
                pointers.setdefault(origin, []).append(op.operands[0])
    reaches = []
    for origin in filter(pointers.get, kernel.body.args):
        with contextlib.suppress(_Unknown):
            distances = tuple(dict.fromkeys(map(_Sizes(ranges).bound, pointers[origin])))
            if all(distance.low <= BUFFER_LIMIT for distance in distances):
                reaches.append((origin.index, distances))
    Reaches(tuple(reaches)).attach(module)


def _largest(parts: Iterable[_Size]) -> _Size:
    size: _Size = {}
    for part in parts:
        size |= {key: term if size.get(key, term) == term else size[key].max(term) for key, term in part.items()}
    return size


def _sum(a: _Size, b: _Size) -> _Size:
    if any(a) and any(b):  # A variable might double in each round.
        raise _Unknown
    return _largest({x or y: a[x] + b[y]} for x in a for y in b)


class _Sizes:
    """Of integers, and of a pointer's distance in bytes from its argument."""

    def __init__(self, ranges: Ranges) -> None:
        self._kernel, self._ranges = ranges.function, ranges
        self._known: dict[Value, _Size] = {}
        self._depth = self._visits = 0

    def bound(self, value: Value) -> Expr:
        if any(size := self._of(value)):
            raise _Unknown
        return size[None]

    def _of(self, *values: Value) -> _Size:
        for value in (value for value in values if value not in self._known):
            self._visits, self._depth = self._visits + 1, self._depth + 1
            try:
                if self._depth > _MAX_DEPTH or self._visits > _MAX_VISITS:
                    raise _Unknown
                found = self._derive(value)
            finally:
                self._depth -= 1
            size: _Size = {None: found} if isinstance(found, Expr) else found
            if any(term.size > _MAX_TERM for term in size.values()):
                raise _Unknown
            self._known[value] = size
        return _largest(self._known[value] for value in values)

    def _derive(self, value: Value) -> _Size | Expr:
        element = value.type.element
        if not isinstance(element, IntType | PointerType):
            raise _Unknown
        if value.type.bits == 1:
            return constant(1)
        if (number := integer_of(value)) is not None:
            return constant(abs(number))
        if value.owner is self._kernel.body:
            given = argument(value.index, value.type.bits)
            return constant(0) if isinstance(element, PointerType) else given.max(0 - given).max(0)
        owner = value.op or value.region.owner
        if isinstance(owner, scf.For) and value is owner.index:
            return Expr.max(*self._ends(owner))
        if not isinstance(owner, flow.CONTROL):
            return self._of_result(owner)
        slot = flow.slot_of(value)
        assert slot is not None
        goes_round = not isinstance(owner, scf.If) and len(slot.sources) == 2
        return self._solve(owner, slot) if goes_round else self._of(*slot.sources)

    def _solve(self, loop: Op, slot: flow.Slot) -> _Size:
        """The way round leads back to the variable. What is found on it holds only there, and so is forgotten."""
        variable, first, outer = slot.values[0], self._of(slot.sources[0]), self._known
        self._known = outer | {variable: {variable: constant(0)}}
        try:
            again = self._of(slot.sources[1])
        finally:
            self._known = outer
        growth = again.pop(variable, constant(0))
        if growth.high:
            if not isinstance(loop, scf.For):
                raise _Unknown
            lower, upper = self._ends(loop)
            growth *= (lower + upper) // self._divisor(loop.step) + 1
        return _sum(_largest([first, again]), {None: growth})

    def _ends(self, loop: scf.For) -> list[Expr]:
        return [self._unsigned(end) if loop.unsigned else self.bound(end) for end in (loop.lower, loop.upper)]

    def _unsigned(self, value: Value) -> Expr:
        """Read without its sign, a negative number is a large one."""
        guards, largest = self._ranges.non_negative(value), constant((1 << value.type.bits) - 1)
        if guards != () and value.type.bits == 64:
            raise _Unknown
        return largest if guards is None else self.bound(value).max(all_of(guards).eq(0) * largest)

    def _divisor(self, value: Value) -> Expr:
        """The least size that it may have, but for 0."""
        interval = self._ranges.interval(value)
        return (interval.low * all_of(interval.guards)).max(1) if interval else constant(1)

    def _of_result(self, op: Op) -> _Size | Expr:
        number = integer_of(op.rhs) if isinstance(op, arith.Binary) else None
        match op:
            case arith.Poison():
                return constant(0)
            case tt.MakeRange():
                return constant(max(abs(op.start), abs(op.end - 1)))
            case tt.GridQuery():
                return grid_size(op.axis) - isinstance(op, tt.ProgramId)
            case tt.AddPtr():
                return _sum(self._of(op.ptr), {None: self.bound(op.offset) * op.pointee.itemsize})
            case arith.AddI() | arith.SubI():
                return _sum(self._of(op.lhs), self._of(op.rhs))
            case arith.MulI():
                return self.bound(op.lhs) * self.bound(op.rhs)
            case arith.DivSI():
                return self.bound(op.lhs) // self._divisor(op.rhs)
            case arith.DivUI():
                return self._unsigned(op.lhs) // self._divisor(op.rhs)
            case arith.RemSI():
                with contextlib.suppress(_Unknown):
                    return self.bound(op.rhs)
                return self._of(op.lhs)
            case arith.RemUI():
                return self._unsigned(op.rhs)
            case arith.ShLI() if number is not None and 0 <= number < 62:
                return self.bound(op.lhs) * (1 << number)
            case arith.ShRSI() | arith.ShRUI():
                size = (self.bound if isinstance(op, arith.ShRSI) else self._unsigned)(op.lhs)
                return size // (1 << min(abs(number or 0), 62)) + 1
            case arith.AndI() if number is not None and number >= 0:
                return constant(number)
            case arith.AndI() | arith.OrI() | arith.XOrI():
                return 2 * self.bound(op.lhs).max(self.bound(op.rhs))
            case arith.ExtUI():
                return self._unsigned(op.src)
            case arith.Select():
                return self._of(op.true_value, op.false_value)
        if isinstance(op, _CHOICES):
            return self._of(*op.operands)
        if isinstance(op, (*_NO_LARGER, math.AbsI)):
            return self._of(op.operands[0])
        raise _Unknown
