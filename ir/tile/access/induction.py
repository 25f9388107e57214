"""Recognises values that advance by uniform steps."""

from __future__ import annotations

from typing import NamedTuple

from tritium.ir.core import Region, Value
from tritium.ir.tile import arith, scf, tt
from tritium.ir.tile.folds.matching import producer
from tritium.ir.tile.folds.tensors import is_uniform


class Step(NamedTuple):
    """Adds or subtracts `amount`: a scalar, a splat or a constant."""

    sign: int
    amount: Value


def peel(value: Value, stop: Value | None = None) -> tuple[Value, list[Step]]:
    """Writes `value` as a root plus uniform steps, going back as far as possible, or to `stop`."""
    steps = []
    while value is not stop:
        op = producer(value, tt.AddPtr) or producer(value, arith.AddI) or producer(value, arith.SubI)
        if op is None:
            break
        root, amount = op.operands
        if op.is_commutative and (amount is stop or not is_uniform(amount)):
            root, amount = amount, root
        if not is_uniform(amount):
            break
        steps.append(Step(-1 if isinstance(op, arith.SubI) else 1, amount))
        value = root
    return value, steps


def loop_of(value: Value) -> scf.For | None:
    """The loop whose index or carried value this is."""
    owner = value.owner.owner if isinstance(value.owner, Region) else None
    return owner if isinstance(owner, scf.For) else None


def steps_of(carried: Value, loop: scf.For) -> list[Step] | None:
    """What each round adds to a carried value, if that is all that it does."""
    root, steps = peel(loop.yielded[carried.index - 1], stop=carried)
    return steps if root is carried else None
