"""Has the threads share a load that only carries a tile to LDS, where its author has several waves each load all of it.

    %x = tt.load %p {pinned: all waves hold copies}             %x = tt.load %p
    ttg.local_store %x, %buffer {pinned likewise}       =>      ttg.local_store %x, %buffer

Only one of the copies is stored. The others would take registers, for their addresses too, and loads.
"""

from __future__ import annotations

from tritium.ir.core import Module, Op, Value, register_pass
from tritium.ir.gpu import ttg
from tritium.ir.tile import flow, scf, tt


@register_pass("amd-share-relays", takes=ttg.Phase.SIMPLE)
def share_relays(module: Module) -> None:
    """Leaves the layout to the compiler for such loads and their stores."""
    for load in module.body.find(tt.Load):
        pinned = ttg.PinnedLayout.find(load)
        if pinned and not all(pinned.layout.warps) and pinned.layout.registers and not load.is_volatile:
            for op in _relay(load.result):
                op.attrs.pop(ttg.PinnedLayout.key, None)


def _relay(tile: Value) -> set[Op]:
    """The loads and stores that give and take the tile, also through loops. None, if anything else does."""
    ends, values = set[Op](), [tile]
    for value in values:
        slots = [slot] if (slot := flow.slot_of(value)) else []
        if isinstance(value.op, tt.Load):
            ends.add(value.op)
        elif not slots:
            return set()
        for user in value.users:
            if isinstance(user, ttg.LocalStore):
                ends.add(user)
            elif isinstance(owner := user.parent.owner if user.is_terminator else user, scf.For):
                slots += [slot for slot in flow.slots(owner) if value in slot.sources]
            else:
                return set()
        values += {other: None for slot in slots for other in (*slot.values, *slot.sources) if other not in values}
    return ends
