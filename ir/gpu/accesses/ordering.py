"""Which accesses to global memory may change places."""

from __future__ import annotations

import itertools

from tritium.ir.core import Effect, Op, Region
from tritium.ir.gpu import ttg
from tritium.ir.tile import tt


def _groups(op: Op) -> tuple[int, ...] | None:
    facts = ttg.AccessFacts.find(op)
    return facts.groups if facts else None


def may_alias(first: Op, second: Op) -> bool:
    mine, theirs = _groups(first), _groups(second)
    return mine is None or theirs is None or not set(mine).isdisjoint(theirs)


def synchronises(op: Op) -> bool:
    """Whether `op` may be how a program learns of another's writes, or tells of its own.

    Kernels in use poll with relaxed atomics, in any kind of loop, and count on their order.
    """
    if isinstance(op, tt.Atomic):
        return getattr(op, "sem", None) != "relaxed" or bool(op.result.users)
    return isinstance(op, tt.Barrier) or bool(getattr(op, "is_volatile", False)) or not getattr(op, "pure", True)


class Writes:
    """What a region may change in global memory, gathered once for questions about many loads.

    With `until`, one of its ops, the region counts as ending with that one.
    """

    def __init__(self, scope: Region, until: Op | None = None) -> None:
        ops = itertools.takewhile(lambda op: until is None or op.previous is not until, scope)
        leaves = [inner for op in ops for inner in op.walk() if not inner.regions]
        self._synchronises = any(map(synchronises, leaves))
        self._writers = {_groups(op): op for op in leaves if op.effects & Effect.WRITE}.values()

    def spare(self, load: Op) -> bool:
        """Whether `load` gives the same values wherever in the region it is done."""
        is_plain = load.effects == Effect.READ and not self._synchronises
        return is_plain and not any(may_alias(load, op) for op in self._writers)


def is_stable(load: Op, scope: Region) -> bool:
    return Writes(scope).spare(load)
