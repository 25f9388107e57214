"""Drops the masks of a counted loop whose tiles are all whole.

for k in range(0, 512, 128):
    load(p + k + i, mask=k + i < 512)    =>    load(p + k + i)
"""

from __future__ import annotations

import math

from tritium.ir.core import Builder, Module, register_pass
from tritium.ir.tile import arith, scf, tt
from tritium.ir.tile.access.ranges import Ranges
from tritium.ir.tile.folds.control import most_trips
from tritium.ir.tile.folds.integers import integer_of


@register_pass("drop-full-masks")
def drop_full_masks(module: Module) -> None:
    """In counted loops, replaces each comparison with a constant that the index always passes."""
    for function in tt.functions(module):
        ranges = Ranges(function, speculate=False)
        loops = (loop for loop in function.body.find(scf.For) if most_trips(loop) < math.inf)
        tests = [op for loop in loops for op in loop.body if isinstance(op, arith.CmpI) and op.predicate == "slt"]
        for op in [op for op in tests if integer_of(op.rhs) and ranges.less_than(op.lhs, op.rhs) == ()]:
            op.replace_with(arith.constant(Builder.before(op), True, op.result.type))
