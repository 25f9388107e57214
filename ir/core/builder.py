"""Inserts ops at a chosen place."""

from __future__ import annotations

import contextlib
from collections.abc import Iterator

from tritium.ir.core.diagnostics import Location
from tritium.ir.core.nodes import Op, OpT, Region, Value


class Builder:
    """Appends to `region`, or inserts in front of `anchor`. New ops get `location` unless they have their own.

    b = Builder.before(op)
    total = b(arith.AddI(x, y))
    """

    __slots__ = ("region", "anchor", "location")

    def __init__(self, region: Region, anchor: Op | None = None, location: Location | None = None) -> None:
        self.region = region
        self.anchor = anchor
        self.location = location

    @classmethod
    def before(cls, op: Op) -> Builder:
        return cls(op.parent, op, op.location)

    @classmethod
    def after(cls, op: Op) -> Builder:
        return cls(op.parent, op.next, op.location)

    @classmethod
    def at_start(cls, region: Region) -> Builder:
        return cls(region, region.first, region.first.location if region.first else None)

    @classmethod
    def after_value(cls, value: Value) -> Builder:
        """Inserts at the first place where `value` exists."""
        return cls.after(value.owner) if isinstance(value.owner, Op) else cls.at_start(value.owner)

    def insert(self, op: OpT) -> OpT:
        if op.location is None:
            op.location = self.location
        return self.region.insert(op, self.anchor)

    def __call__(self, op: Op) -> Value:
        """Inserts an op that has one result, and gives that result."""
        return self.insert(op).result

    def inline(self, region: Region, args: list[Value]) -> tuple[Value, ...]:
        """Inserts a copy of `region` applied to `args`, and gives the operands of its terminator."""
        mapping = dict(zip(region.args, args, strict=True))
        for op in region:
            if not op.is_terminator:
                self.insert(op.clone(mapping))
        return tuple(mapping.get(value, value) for value in region.terminator.operands)

    @contextlib.contextmanager
    def inside(self, region: Region) -> Iterator[Region]:
        """Appends to `region` for the length of a `with` block."""
        saved = self.region, self.anchor
        self.region, self.anchor = region, None
        try:
            yield region
        finally:
            self.region, self.anchor = saved
