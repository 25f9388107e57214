"""Python's `range` on `scf.for`, which counts upwards only.

A step that is known to be positive is used as it is. Any other range counts its iterations from zero, and computes
each index from the count, so a step may have either sign at run time.
"""

from __future__ import annotations

import functools
from collections.abc import Callable
from typing import NamedTuple

from tritium.ir.core import Value
from tritium.ir.tile import arith, tt
from tritium.language import loops
from tritium.language.ops.arithmetic import add, maximum, mul, sub, where
from tritium.language.ops.conversion import cast, constant, to_tensor
from tritium.language.ops.elementary import abs
from tritium.language.ops.shapes import item
from tritium.language.promotion import common_integer_type
from tritium.language.types import dtype, get_int_dtype, int32, int64, uint32, uint64
from tritium.language.values import tensor


class Counter(NamedTuple):
    """The bounds of an `scf.for`; the function from its count to the loop's variable; and that variable's start."""

    lower: tensor
    upper: tensor
    step: tensor
    variable: Callable[[tensor], tensor]
    first: tensor


def _is_positive(value: Value) -> bool:
    op = value.op
    if isinstance(op, arith.MulI | arith.ExtSI):
        return all(map(_is_positive, op.operands))
    return isinstance(op, tt.NumPrograms) or (arith.constant_of(value) or 0) > 0


def counter_of(bounds: loops.range, must_not_overflow: bool) -> Counter:
    """With `must_not_overflow`, the count can be advanced once past the last iteration without wrapping around."""
    given = [item(to_tensor(bound)) for bound in (bounds.start, bounds.end, bounds.step)]
    if not all(bound.dtype.is_int() for bound in given):
        raise TypeError(f"the bounds and the step of a loop must be integers, but are {tuple(given)}")
    if given[2].constant == 0:
        raise ValueError("the step of a loop must not be zero")
    index_type = functools.reduce(common_integer_type, (bound.dtype for bound in given))
    # Counting is signed, in a type that holds all three.
    counting = int64 if index_type is uint32 or index_type.int_bitwidth == 64 else int32
    start, end, step = (cast(bound, counting) for bound in given)
    first = cast(start, index_type)
    is_signed = index_type is not uint64
    if is_signed and _is_positive(step.handle) and (step.constant == 1 or not must_not_overflow):
        return Counter(start, end, step, lambda count: cast(count, index_type), first)

    def index(count: tensor) -> tensor:
        return cast(add(start, mul(count, step, sanitize_overflow=False), sanitize_overflow=False), index_type)

    runs = None if is_signed else where(step > 0, _less(*given[:2]), (step < 0) & _less(given[1], given[0]))
    return Counter(constant(0, counting), _length(start, end, step, runs), constant(1, counting), index, first)


def holding(a: dtype, b: dtype) -> dtype:
    """An integer type for the values of both, as far as 64 bits allow."""
    common = common_integer_type(a, b)
    return int64 if common.is_int_unsigned() and (a.is_int_signed() or b.is_int_signed()) else common


def _less(a: tensor, b: tensor) -> tensor:
    """Compares as Python does, where no type holds both."""
    a_negative, b_negative = (x < 0 if x.dtype.is_int_signed() else to_tensor(False) for x in (a, b))
    return where(a_negative == b_negative, cast(a, uint64) < cast(b, uint64), a_negative)


def _length(start: tensor, end: tensor, step: tensor, runs: tensor | None) -> tensor:
    """`len(range(start, end, step))`, or zero for a step of zero. `runs` replaces the signed test for any iteration."""
    unsigned = get_int_dtype(start.dtype.int_bitwidth, signed=False)
    low, high = where(step > 0, start, end), where(step < 0, start, end)
    distance = cast(sub(high, low, sanitize_overflow=False), unsigned)
    whole_steps = sub(distance, 1, sanitize_overflow=False) // maximum(cast(abs(step), unsigned), constant(1, unsigned))
    length = cast(add(whole_steps, 1, sanitize_overflow=False), start.dtype)
    return where(low < high if runs is None else runs, length, 0)
