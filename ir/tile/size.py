"""Bounds on a kernel's size, so that a runaway gets a quick refusal rather than minutes of compiling."""

from __future__ import annotations

from abc import ABC, abstractmethod
from collections.abc import Iterable
from typing import NamedTuple

from tritium.ir.core import CompileError, Location, Op
from tritium.ir.tile import arith, math, scf, tt

MAX_STATEMENTS = 1 << 17
MAX_OPERATIONS = 1 << 17
MAX_HEAVY = 1 << 12
MAX_FORMULAS = 1 << 11

FREE = (arith.Constant, tt.Splat, tt.Mark, tt.Call, tt.Return)
"""These give no code of their own."""
FORMULAS = (math.Sin, math.Cos, math.Erf, math.Log, math.Log2, tt.ExternElementwise)
"""Each is dozens or hundreds of instructions."""
HEAVY = (tt.Access, tt.DescriptorAccess, tt.Fold, tt.Dot, tt.DotScaled, scf.If, scf.For, scf.While)
"""Each takes some tens of times as long to compile as an addition."""

_LIMITS = (
    (MAX_STATEMENTS, "statements"),
    (MAX_OPERATIONS, "operations"),
    (MAX_HEAVY, "memory accesses, reductions, dots, branches and loops"),
    (MAX_FORMULAS, "calls of library functions"),
)


class Size(NamedTuple):
    """Of code whose calls are inlined and whose compile-time loops are unrolled."""

    statements: int = 0
    operations: int = 0
    heavy: int = 0
    formulas: int = 0
    weight: int = 0
    """By the target's `Quota`, which checks it."""

    @staticmethod
    def of(ops: Iterable[Op]) -> Size:
        counted = [op for op in ops if not isinstance(op, FREE)]
        return Size(0, len(counted), *(sum(isinstance(op, kind) for op in counted) for kind in (HEAVY, FORMULAS)))

    def plus(self, other: Size, times: int = 1) -> Size:
        return Size(*(mine + its * times for mine, its in zip(self, other, strict=True)))

    def minus(self, other: Size) -> Size:
        return self.plus(other, -1)

    def check(self, location: Location | None = None, hint: str | None = None) -> None:
        for count, (limit, name) in zip(self, _LIMITS, strict=False):
            if count > limit:
                raise CompileError(f"the kernel expands to more than {limit} {name}", location, hint)


class Quota(ABC):
    """A target's own bound: each op has a weight, and their sum has a `limit`."""

    limit: int

    @abstractmethod
    def weigh(self, op: Op) -> int:
        """The frontend asks too, so it cannot count on what the passes lower or record."""

    @abstractmethod
    def error(self, weight: int, location: Location | None) -> CompileError:
        """What refuses a kernel of that weight."""

    def check(self, ops: Iterable[Op]) -> None:
        """Refuses at the op that passes the limit."""
        total, culprit = 0, None
        for op in ops:
            total += self.weigh(op)
            if total > self.limit:
                culprit = culprit or op
        if culprit:
            raise self.error(total, culprit.location)
