"""Folds of branches and loops. They also hold for IR that has layouts."""

from __future__ import annotations

import math
from collections.abc import Sequence

from tritium.ir.core import Builder, FloatType, IntType, Op, Outcome, Region, Rules, Value
from tritium.ir.tile import arith, scf
from tritium.ir.tile.folds.integers import integer_of

rules = Rules()


def splice(region: Region, args: Sequence[Value], before: Op) -> tuple[Value, ...]:
    """Moves the ops of `region`, applied to `args`, in front of `before`. Gives the operands of its terminator."""
    for parameter, arg in zip(region.args, args, strict=True):
        parameter.replace_with(arg)
    for op in region:
        if not op.is_terminator:
            op.move_before(before)
    return region.terminator.operands


def most_trips(loop: scf.For, whole: bool = False) -> float:
    """How often a loop runs, or infinity if that is not known now. A last step past the bound is not `whole`."""
    lower, upper, step = (integer_of(bound) for bound in (loop.lower, loop.upper, loop.step))
    if lower is None or upper is None or step is None:
        return 0 if loop.lower is loop.upper else math.inf
    if loop.unsigned:
        lower, upper, step = (bound % (1 << loop.index.type.bits) for bound in (lower, upper, step))
    return max(0, (upper - lower + (0 if whole else step - 1)) // step) if step > 0 else math.inf


def _forward(old: Value, new: Value) -> bool:
    used = bool(old.users) and old is not new
    if used:
        old.replace_with(new)
    return used


@rules.on(scf.If)
def decided_branch(op: scf.If, b: Builder) -> Outcome:
    condition = integer_of(op.condition)
    return None if condition is None else splice(op.then if condition else op.otherwise, (), op)


@rules.on(scf.If)
def results_from_outside(op: scf.If, b: Builder) -> Outcome:
    """A result that neither branch computes needs no branch."""
    changed = False
    for result, *choices in zip(op.results, *(region.terminator.operands for region in op.regions), strict=True):
        if not result.users:
            continue
        if choices[0] is choices[1]:
            changed |= _forward(result, choices[0])
        elif isinstance(result.type, IntType | FloatType):
            if all(isinstance(choice.owner, arith.Constant) or not op.contains(choice) for choice in choices):
                first, second = (b(x.owner.clone()) if isinstance(x.owner, arith.Constant) else x for x in choices)
                changed |= _forward(result, b(arith.Select(op.condition, first, second)))
    return changed


@rules.on(scf.For)
def short_loop(op: scf.For, b: Builder) -> Outcome:
    trips = most_trips(op)
    return op.inits if trips == 0 else splice(op.body, [op.lower, *op.inits], op) if trips == 1 else None


@rules.on(scf.For)
def unchanging_in_for(op: scf.For, b: Builder) -> Outcome:
    changed = False
    for carried, init, result in zip(op.carried, op.inits, op.results, strict=True):
        if op.yielded[result.index] in (carried, init):
            changed |= _forward(carried, init) | _forward(result, init)
    return changed


@rules.on(scf.While)
def unchanging_in_while(op: scf.While, b: Builder) -> Outcome:
    condition = op.before.terminator
    if integer_of(condition.operands[0]) == 0:
        return splice(op.before, op.inits, op)[1:]
    changed = False
    for arg, init, again in zip(op.before.args, op.inits, op.after.terminator.operands, strict=True):
        if again is init or (again.owner is op.after and condition.operands[1 + again.index] is arg):
            changed |= _forward(arg, init)
    for forwarded, arg, result in zip(condition.operands[1:], op.after.args, op.results, strict=True):
        if not op.contains(forwarded):
            changed |= _forward(arg, forwarded) | _forward(result, forwarded)
    return changed
