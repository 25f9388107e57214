"""Loop-invariant code motion."""

from __future__ import annotations

import math

from tritium.ir.core import Builder, Effect, Module, Op, register_pass
from tritium.ir.tile import arith, build, hints, scf, tt
from tritium.ir.tile.folds.control import most_trips
from tritium.ir.tile.folds.integers import DIVISIONS, integer_of


def is_harmless(op: Op) -> bool:
    """Whether `op` may run where the program would not have run it."""
    if isinstance(op, DIVISIONS):
        return integer_of(op.rhs) not in (None, 0, -1)
    if op.regions:
        return isinstance(op, tt.Fold) and all(inner.is_terminator or is_harmless(inner) for inner in op.combiner)
    # A promise holds only where it is made, and would pass from its carrier to the value's other users.
    return op.is_speculatable and op.is_pure and not hints.is_carrier(op)


def _only_reads(loop: Op) -> bool:
    leaves = (op for op in loop.walk() if not op.regions and not isinstance(op, tt.Assume))
    return not any(op.effects & (Effect.WRITE | Effect.OTHER) for op in leaves)


def _mask_by_entry(load: tt.Load, loop: scf.For) -> None:
    b = Builder(loop.parent, loop, load.location)
    runs = b(arith.CmpI("ult" if loop.unsigned else "slt", loop.lower, loop.upper))
    load.mask = build.all_of(b, [load.mask, build.splat(b, runs, load.ptr.type.shape)])


def _hoist(loop: scf.For | scf.While) -> None:
    always_runs = isinstance(loop, scf.For) and 0 < most_trips(loop) < math.inf
    only_reads = _only_reads(loop)
    for region in loop.regions:
        for op in region:
            used = op.captures() + list(op.operands) if op.regions else op.operands
            if op.is_terminator or any(value.region.owner is loop for value in used):
                continue
            if is_harmless(op) or (always_runs and op.is_pure and not op.regions):
                op.move_before(loop)
            elif only_reads and isinstance(op, tt.Load) and isinstance(loop, scf.For):
                if op.ptr.type.shape == op.result.type.shape and op.result.type.layout is None:
                    if not always_runs:
                        _mask_by_entry(op, loop)
                    op.move_before(loop)


@register_pass("licm")
def licm(module: Module) -> None:
    """Moves what is the same in every round out of a loop. Loads leave a loop that writes nothing.

    for i in range(n): y += x * 2    ->    t = x * 2; for i in range(n): y += t
    """
    for op in reversed(list(module.walk())):
        if isinstance(op, scf.For | scf.While) and not op.attrs.get("tt.disable_licm"):
            _hoist(op)
