"""Bounds on what a kernel may expand to, so that a runaway gets a quick refusal rather than a hung compiler."""

from __future__ import annotations

import contextlib
from collections.abc import Iterator

from tritium.ir.core import CompileError

MAX_CALL_DEPTH = 40
MAX_UNROLLING = 1 << 14
"""Copies of one statement: the product of the lengths of the compile-time loops around it."""
MAX_STATEMENTS = 1 << 17
"""Statements in a kernel, once its compile-time loops are unrolled and its calls inlined."""


def check_call_depth(depth: int) -> None:
    if depth > MAX_CALL_DEPTH:
        raise CompileError(
            f"calls are nested more than {MAX_CALL_DEPTH} deep",
            hint="every call is inlined, so recursion must end by a condition that is known at compile time",
        )


class Budget:
    def __init__(self) -> None:
        self.statements = 0
        self._copies = 1

    def spend(self, statements: int) -> None:
        self.statements += statements
        if self.statements > MAX_STATEMENTS:
            raise CompileError(
                f"the kernel expands to more than {MAX_STATEMENTS} statements",
                hint="use range in place of tl.static_range, or loops in place of repeated calls",
            )

    @contextlib.contextmanager
    def unrolling(self, length: int) -> Iterator[None]:
        outer = self._copies
        if outer * length > MAX_UNROLLING:
            raise CompileError(
                f"this loop would be unrolled {outer * length} times, and the limit is {MAX_UNROLLING}",
                hint="use range, or tl.range with a loop_unroll_factor, in place of tl.static_range",
            )
        self._copies *= length
        try:
            yield
        finally:
            self._copies = outer
