"""Tells an offset that stays in its argument's storage from one that may be the distance to another tensor."""

from __future__ import annotations

from collections.abc import Iterable

from tritium.ir.core import IntType, Value
from tritium.ir.gpu import ttg
from tritium.ir.tile import flow, tt


def arguments_of(offsets: Iterable[Value]) -> set[Value] | None:
    """The arguments that the offsets are computed from, which a launch can check. None if that is not enough.

    A number from memory that has 32 bits, or is cut to them, is taken for an index, such as a page table's entry. One
    of 64 bits may be a distance, in any unit.
    """
    arguments, seen, pending = set(), set(), [(offset, True) for offset in offsets]
    while pending:
        value, is_wide = entry = pending.pop()
        if entry in seen or value.type.bits < 32:
            continue
        seen.add(entry)
        op, is_wide, sources = value.op, is_wide and value.type.bits == 64, list[Value]()
        if slot := flow.slot_of(value):
            sources += slot.sources
        elif op is None and not isinstance(value.region.owner, tt.Func):  # A loop's counter.
            sources += flow.controls(value.region.owner)
        elif op is None and isinstance(value.type, IntType):
            arguments.add(value)
        elif op is not None and op.is_pure and not isinstance(op, tt.PtrToInt | tt.Opaque | ttg.LocalLoad):
            sources += op.operands
        elif is_wide or isinstance(op, tt.PtrToInt):
            return None
        pending += [(source, is_wide) for source in sources]
    return arguments
