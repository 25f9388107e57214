"""Conversion patterns: how each op becomes LLVM instructions.

    patterns = Patterns()

    @patterns.lower(tt.AddPtr)
    def add_pointer(op: tt.AddPtr, thread: Thread) -> Registers:
        return [thread.gep(p, i, op.pointee.itemsize) for p, i in zip(thread[op.ptr], thread[op.offset], strict=True)]

A pattern returns None, the registers of the op's only result, or a tuple with the registers of each result. In
`shared + vendor`, the vendor's pattern is tried first, and may return `DECLINE` to leave the op to the shared one.
"""

from __future__ import annotations

import enum
from collections.abc import Callable
from typing import Any, Final, TypeAlias, TypeVar

from tritium.ir.core import Op
from tritium.ir.llvm.values import Value

Registers: TypeAlias = list[Value]
"""What one thread holds of an IR value: an element per register of a tensor's layout, or a single scalar."""


class Decline(enum.Enum):
    DECLINE = enum.auto()


DECLINE: Final = Decline.DECLINE

Pattern: TypeAlias = Callable[[Any, Any], Registers | tuple[Registers, ...] | Decline | None]
PatternT = TypeVar("PatternT", bound=Pattern)


class Patterns:
    """Patterns by op class. One for a base class serves the subclasses that have none, or whose own decline."""

    def __init__(self) -> None:
        self._patterns: dict[type[Op], list[Pattern]] = {}
        self._scratch: dict[type[Op], Callable[[Any], int]] = {}
        self._resolved: dict[type[Op], list[Pattern]] = {}

    def lower(self, *kinds: type[Op], scratch: Callable[[Any], int] | None = None) -> Callable[[PatternT], PatternT]:
        """Registers a pattern. `scratch(op)` is the bytes of shared memory that it uses at `thread.scratch(op)`."""

        def register(pattern: PatternT) -> PatternT:
            for kind in kinds:
                self._patterns.setdefault(kind, []).insert(0, pattern)
                if scratch:
                    self._scratch[kind] = scratch
            self._resolved.clear()
            return pattern

        return register

    def __add__(self, later: Patterns) -> Patterns:
        both = Patterns()
        for kind in self._patterns | later._patterns:
            both._patterns[kind] = later._patterns.get(kind, []) + self._patterns.get(kind, [])
        both._scratch = self._scratch | later._scratch
        return both

    def candidates(self, kind: type[Op]) -> list[Pattern]:
        if kind not in self._resolved:
            self._resolved[kind] = [pattern for base in kind.__mro__ for pattern in self._patterns.get(base, ())]
        return self._resolved[kind]

    def scratch_bytes(self, op: Op) -> int:
        """The shared memory that lowering `op` needs while it runs. It must be aligned to 16 bytes."""
        return next((self._scratch[base](op) for base in type(op).__mro__ if base in self._scratch), 0)
