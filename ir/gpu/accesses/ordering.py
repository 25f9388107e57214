"""Which accesses to global memory may change places."""

from __future__ import annotations

import itertools

from tritium.ir.core import Effect, Op, Region
from tritium.ir.gpu import ttg
from tritium.ir.tile import scf, tt


def _groups(op: Op) -> tuple[int, ...] | None:
    facts = ttg.AccessFacts.find(op)
    return facts.groups if facts else None


def may_alias(first: Op, second: Op) -> bool:
    mine, theirs = _groups(first), _groups(second)
    return mine is None or theirs is None or not set(mine).isdisjoint(theirs)


def synchronises(op: Op) -> bool:
    """Whether `op` may be how a program learns of another's writes, or tells of its own."""
    if isinstance(op, tt.Atomic):
        return getattr(op, "sem", None) != "relaxed"
    return isinstance(op, tt.Barrier) or bool(getattr(op, "is_volatile", False)) or not getattr(op, "pure", True)


def _polls(op: Op) -> bool:
    """Whether it is a loop that may wait for another program's data. Kernels in use do so with relaxed atomics."""
    atomics = (inner for inner in op.walk() if isinstance(inner, tt.Atomic))
    return isinstance(op, scf.While) and any(result.users for atomic in atomics for result in atomic.results)


class Writes:
    """What a region may change in global memory, gathered once for questions about many loads.

    With `until`, one of its ops, the region counts as ending with that one.
    """

    def __init__(self, scope: Region, until: Op | None = None) -> None:
        ops = itertools.takewhile(lambda op: until is None or op.previous is not until, scope)
        nested = [inner for op in ops for inner in op.walk()]
        leaves = [op for op in nested if not op.regions]
        self._synchronises = any(map(synchronises, leaves)) or any(_polls(op) for op in nested if op.regions)
        self._writers = {_groups(op): op for op in leaves if op.effects & Effect.WRITE}.values()

    def spare(self, load: Op) -> bool:
        """Whether `load` gives the same values wherever in the region it is done."""
        is_plain = load.effects == Effect.READ and not self._synchronises
        return is_plain and not any(may_alias(load, op) for op in self._writers)


def is_stable(load: Op, scope: Region) -> bool:
    return Writes(scope).spare(load)
