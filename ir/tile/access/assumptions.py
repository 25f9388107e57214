"""The one way in which a guard travels: a pass assumes something of the launch, and the launcher checks it."""

from __future__ import annotations

from collections.abc import Iterable
from dataclasses import dataclass
from typing import NamedTuple

from tritium.ir.core import Fact, Module
from tritium.ir.expressions import Expr

Guards = tuple[Expr, ...]
"""Conditions that must all hold, without repeats."""


def merge(*groups: Guards) -> Guards:
    present = [group for group in groups if group]
    return present[0] if len(present) == 1 else tuple(dict.fromkeys(guard for group in present for guard in group))


class Assumption(NamedTuple):
    """A launch for which a condition is false runs the variant that is compiled with `option` set to `fallback`."""

    conditions: tuple[Expr, ...]
    option: str
    fallback: int | bool


@dataclass(frozen=True)
class Assumptions(Fact, key="tt.assumptions"):
    """All that a module's code assumes. The compiler makes the guards of the launch from those of its last IR."""

    parts: tuple[Assumption, ...] = ()


@dataclass(frozen=True)
class Refusals(Fact, key="tt.refusals"):
    """Conditions that a launch must meet, each with the message for one that does not."""

    parts: tuple[tuple[Expr, str], ...] = ()


@dataclass(frozen=True)
class Requirements(Fact, key="tt.requirements"):
    """What the core found in the tile IR that a launch must know. The text of each later stage keeps it."""

    apart: tuple[tuple[int, int], ...] = ()
    """The pairs of arguments that must not overlap."""
    equal: tuple[tuple[int, int], ...] = ()
    """Those that must have one value."""
    written: tuple[int, ...] | None = None
    refusals: tuple[tuple[Expr, str], ...] = ()
    recast: tuple[tuple[int, int, int], ...] = ()
    """The arguments that are addressed in smaller units than their elements: see `compiler.casts`."""


def assume(module: Module, conditions: Iterable[Expr], option: str = "speculate", fallback: int | bool = False) -> None:
    parts = {
        (part.option, part.fallback): part.conditions for part in (Assumptions.find(module) or Assumptions()).parts
    }
    needed = (condition for condition in conditions if condition.low < 1)
    if merged := tuple(dict.fromkeys([*parts.get((option, fallback), ()), *needed])):
        parts[option, fallback] = merged
        # Giving up every assumption costs the most, and may be needless once a narrower one has been given up.
        ordered = sorted(parts.items(), key=lambda item: item[0][0] == "speculate")
        Assumptions(tuple(Assumption(conditions, *key) for key, conditions in ordered)).attach(module)
