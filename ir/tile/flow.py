"""How values pass through branches and loops, in one form for all of them."""

from __future__ import annotations

from typing import NamedTuple

from tritium.ir.core import Op, Value
from tritium.ir.tile import scf

CONTROL = (scf.For, scf.If, scf.While)


class Slot(NamedTuple):
    """A variable of a branch or a loop: each of `values` is, at any time, one of `sources`."""

    values: tuple[Value, ...]
    sources: tuple[Value, ...]


def slots(op: Op) -> list[Slot]:
    if isinstance(op, scf.For):
        rows = zip(op.carried, op.results, op.inits, op.yielded, strict=True)
        return [Slot(row[:2], row[2:]) for row in rows]
    if isinstance(op, scf.If):
        choices = zip(op.results, op.then.terminator.operands, op.otherwise.terminator.operands, strict=True)
        return [Slot(row[:1], row[1:]) for row in choices]
    if isinstance(op, scf.While):
        entering = zip(op.before.args, op.inits, op.after.terminator.operands, strict=True)
        leaving = zip(op.after.args, op.results, op.before.terminator.operands[1:], strict=True)
        return [Slot(row[:1], row[1:]) for row in entering] + [Slot(row[:2], row[2:]) for row in leaving]
    return []


def slot_of(value: Value) -> Slot | None:
    owner = value.owner if isinstance(value.owner, Op) else value.owner.owner
    return next((slot for slot in slots(owner) if value in slot.values), None)


def controls(op: Op) -> tuple[Value, ...]:
    """The values that decide which of an op's regions run, and how often."""
    if isinstance(op, scf.While):
        return op.before.terminator.operands[:1]
    return (op.lower, op.upper, op.step) if isinstance(op, scf.For) else op.operands


def rewire(op: Op, sources: list[list[Value]]) -> None:
    """Sets the sources of every slot. They are in the order that `slots` gives, for the op's present results."""
    if isinstance(op, scf.While):
        count = len(op.before.args)
        op.inits = [first for first, _ in sources[:count]]
        groups = [[only for (only,) in sources[count:]], [again for _, again in sources[:count]]]
    elif isinstance(op, scf.For):
        op.inits = [first for first, _ in sources]
        groups = [[again for _, again in sources]]
    else:
        groups = [[pair[branch] for pair in sources] for branch in (0, 1)]
    for region, group in zip(op.regions, groups, strict=True):
        last = region.terminator
        assert isinstance(last, scf.Yield | scf.Condition)
        last.values = group


def add_slot(op: Op, like: Slot, sources: list[Value]) -> Slot:
    """Gives `op` one more variable, of the same kind as `like`."""
    rows = [(slot.values[0].owner, list(slot.sources)) for slot in slots(op)]
    position = max(i for i, (owner, _) in enumerate(rows) if owner is like.values[0].owner) + 1
    type = sources[0].type
    values = tuple(op.add_result(type) if isinstance(v.owner, Op) else v.owner.add_arg(type) for v in like.values)
    existing = [row for _, row in rows]
    rewire(op, [*existing[:position], sources, *existing[position:]])
    return Slot(values, tuple(sources))


def set_sources(op: Op, slot: Slot, sources: list[Value]) -> None:
    rewire(op, [sources if other.values == slot.values else list(other.sources) for other in slots(op)])


def handovers(op: Op, slot: Slot) -> list[tuple[Op, Value]]:
    """Each source of a slot, with the op that hands it over: `op` itself, or one of its terminators."""
    places = [region.terminator for region in op.regions]
    if isinstance(op, scf.While):
        places = [op, places[1]] if slot.values[0].owner is op.before else places[:1]
    return list(zip([op, *places] if isinstance(op, scf.For) else places, slot.sources, strict=True))
