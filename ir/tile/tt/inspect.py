"""The op behind Python's `print` and `breakpoint` in an interpreted kernel."""

from __future__ import annotations

from collections.abc import Sequence
from typing import Literal

from tritium.ir.core import Effect, Op, Value


class Inspect(Op, name="tt.inspect"):
    """Shows values as NumPy arrays. Only the interpreter runs it.

    For `breakpoint`, `labels` are the values' variables. For `print`, they are the text before each value, and then
    the text after the last, with its line end.
    """

    syntax = "attr-dict ($values^ : type($values))?"
    own_effects = Effect.OTHER
    values: Sequence[Value]
    kind: Literal["print", "breakpoint"]
    labels: tuple[str, ...]
    signed: tuple[bool, ...]

    def verify(self) -> None:
        self.require(len(self.signed) == len(self.values), "needs a signedness for each value")
        self.require(len(self.labels) == len(self.values) + (self.kind == "print"), "has the wrong number of labels")
