"""Reduces once, after the loop, what a loop reduces in every iteration only to add it up.

    for i:                               for i:
        total += sum(load(p[i]))    =>       tile += load(p[i])
                                         total += sum(tile)

The threads then never meet within the loop. That reorders a sum, but alike for every grid.
"""

from __future__ import annotations

from typing import NamedTuple

from tritium.ir.core import Builder, Module, Op, Value, register_pass
from tritium.ir.gpu import ttg
from tritium.ir.tile import arith, scf, tt
from tritium.ir.tile.combiners import identity_of, plain_combiner
from tritium.ir.tile.folds.control import most_trips
from tritium.ir.tile.pipeline import clean_up

_IDEMPOTENT = (
    *(arith.MaxNumF, arith.MinNumF, arith.MaximumF, arith.MinimumF),
    *(arith.MaxSI, arith.MinSI, arith.MaxUI, arith.MinUI, arith.AndI, arith.OrI),
)


class _Total(NamedTuple):
    """A carried value that each iteration combines with all of `tile`, and otherwise ignores."""

    carried: Value
    kind: type[arith.Binary]
    reduction: tt.Reduce
    tile: Value
    identity: int | float


@register_pass("defer-reductions", takes=ttg.Phase.SIMPLE)
def defer_reductions(module: Module, registers: int = 16) -> None:
    """Does so in a loop that then only loads and computes, if so many registers of a thread hold the tiles."""
    info, has_changed = ttg.KernelInfo.of(module), False
    for loop in list(module.body.find(scf.For)):
        totals = [total for carried in loop.carried if (total := _total(loop, carried))]
        fit = sum(total.tile.type.nbytes for total in totals) <= 4 * registers * info.lanes * info.warps
        stalls = {op for op in loop.body.walk() if isinstance(op, tt.Fold | tt.Dot | tt.Store)}
        if totals and fit and most_trips(loop) > 1 and stalls == {total.reduction for total in totals}:
            for total in totals:
                _defer(loop, total)
            has_changed = True
    if has_changed:
        clean_up(module)


def _sole_user(value: Value) -> Op | None:
    """The op of the same region that has the only use."""
    users = list(value.users)
    is_sole = len(users) == 1 and users[0].parent is value.region and users[0].operands.count(value) == 1
    return users[0] if is_sole else None


def _other_operand(op: Op, value: Value) -> Value:
    return next(operand for operand in op.operands if operand is not value)


def _total(loop: scf.For, carried: Value) -> _Total | None:
    """The next value is `step(carried, reduce(tile))`, or `reduce(step(carried, tile))` if it may count many times."""
    following, step = loop.yielded[carried.index - 1], _sole_user(carried)
    if _sole_user(following) is not loop.body.terminator:
        return None
    if isinstance(splat := step, tt.Splat):
        step, reduction = _sole_user(splat.result), following.op
        if not isinstance(step, _IDEMPOTENT) or not isinstance(reduction, tt.Reduce):
            return None
        tile, is_chain = _other_operand(step, splat.result), _sole_user(step.result) is reduction
    else:
        reduction = _other_operand(step, carried).op if isinstance(step, arith.Binary) else None
        if not isinstance(reduction, tt.Reduce) or reduction.parent is not loop.body:
            return None
        tile, is_chain = reduction.srcs[0], _sole_user(reduction.results[0]) is step is following.op
    kind, element = plain_combiner(reduction), tile.type.element
    if not is_chain or kind is None or kind is not type(step) or (identity := identity_of(kind, element)) is None:
        return None
    # Another order would show in the leading digits of a 16-bit sum, and a column's product may overflow.
    is_fragile = kind is arith.MulF or kind is arith.AddF and element.bits < 32
    return None if is_fragile else _Total(carried, kind, reduction, tile, identity)


def _defer(loop: scf.For, total: _Total) -> None:
    carried, kind, reduction, tile, identity = total
    partial = loop.carry(arith.constant(Builder.before(loop), identity, tile.type))
    loop.set_yielded(partial, Builder.before(reduction)(kind(partial, tile)))
    loop.set_yielded(carried, carried)
    b = Builder(loop.parent, loop.next, reduction.location)
    reduced = b(reduction.clone({reduction.srcs[0]: loop.result_of(partial)}))
    loop.result_of(carried).replace_with(b(kind(loop.inits[carried.index - 1], reduced)))
