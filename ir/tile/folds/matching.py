"""Keeps folds from losing hints: an op that holds one is neither rewritten nor looked through."""

from __future__ import annotations

import functools
from collections.abc import Callable
from typing import Any

from tritium.ir.core import Builder, Op, Outcome, Rules, Value
from tritium.ir.core.nodes import OpT
from tritium.ir.core.rewriter import Rule
from tritium.ir.tile.hints import hints_of


def producer(value: Value, kind: type[OpT]) -> OpT | None:
    op = value.owner
    return op if isinstance(op, kind) and not (op.attrs and hints_of(op)) else None


class Folds(Rules):
    def on_unhinted(self, *kinds: type[Op]) -> Callable[[Rule], Rule]:
        def register(rule: Rule) -> Rule:
            @functools.wraps(rule)
            def guarded(op: Any, b: Builder) -> Outcome:
                return None if op.attrs and hints_of(op) else rule(op, b)

            self.on(*kinds)(guarded)
            return rule

        return register
