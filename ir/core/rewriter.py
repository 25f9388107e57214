"""Applies local rewrite rules until none matches."""

from __future__ import annotations

from collections.abc import Callable, Sequence
from typing import Any

from tritium.ir.core.builder import Builder
from tritium.ir.core.nodes import Effect, Op, OpT, Region, Value

Outcome = Value | Sequence[Value] | bool | None
"""What a rule gives: the values that replace the op's results, True if it changed the IR itself, else None."""

Rule = Callable[[Any, Builder], Outcome]


def is_dead(op: Op) -> bool:
    """Whether nothing would notice if `op` were erased."""
    if op.is_terminator or any(result.users for result in op.results):
        return False
    return not op.effects & (Effect.WRITE | Effect.OTHER)


def erase_dead(region: Region) -> None:
    """Erases the dead ops in `region` and below. Values that loops carry are left alone."""
    for op in reversed(region):
        if is_dead(op):
            op.erase()
        else:
            for inner in op.regions:
                erase_dead(inner)


class Rules:
    """Rewrite rules, found by the class of the op or by one of its bases, and composed with `+`.

    @rules.on(arith.AddI)
    def add_zero(op: arith.AddI, b: Builder) -> Outcome:
        return op.lhs if arith.constant_of(op.rhs) == 0 else None
    """

    def __init__(self) -> None:
        self._rules: list[tuple[tuple[type[Op], ...], Rule]] = []
        self._by_class: dict[type[Op], list[Rule]] = {}

    def on(self, *kinds: type[OpT]) -> Callable[[Rule], Rule]:
        def register(rule: Rule) -> Rule:
            self._rules.append((kinds, rule))
            self._by_class.clear()
            return rule

        return register

    def __add__(self, other: Rules) -> Rules:
        both = Rules()
        both._rules = self._rules + other._rules
        return both

    def apply(self, root: Op) -> bool:
        """Rewrites what is inside `root` to a fixed point, erasing dead ops. Says whether a rule matched."""
        pending = dict.fromkeys(reversed([op for region in root.regions for op in region.walk()]))
        changed = False
        while pending:
            op, _ = pending.popitem()
            if not op.is_attached:
                continue
            producers = [operand.owner for operand in op.operands]
            if is_dead(op):
                op.erase()
                touched: list[Op] = []
            elif (touched_or_none := self._rewrite(op)) is not None:
                touched, changed = touched_or_none, True
            else:
                continue
            pending.update((producer, None) for producer in producers if isinstance(producer, Op))
            pending.update(dict.fromkeys(reversed(touched)))
        return changed

    def _rewrite(self, op: Op) -> list[Op] | None:
        """Applies the first rule that matches, and gives the ops that deserve another look."""
        rules = self._by_class.get(type(op))
        if rules is None:
            rules = self._by_class[type(op)] = [rule for kinds, rule in self._rules if isinstance(op, kinds)]
        if not rules:
            return None
        region, previous, following = op.parent, op.previous, op.next
        users = [user for result in op.results for user in result.users]
        for rule in rules:
            outcome = rule(op, Builder.before(op))
            if outcome is None or outcome is False:
                continue
            if outcome is not True:
                op.replace_with(*([outcome] if isinstance(outcome, Value) else outcome))
            touched: list[Op] = []
            inserted = previous.next if previous is not None and previous._parent is region else region.first
            while inserted is not None and inserted is not following:
                touched += inserted.walk()
                inserted = inserted.next
            return touched + users
        return None
