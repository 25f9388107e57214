"""Checks `multiple_of`, `max_contiguous` and `max_constancy` against the values that they speak of, and scales."""

from __future__ import annotations

import numpy as np

from tritium.backends.interpreter.sanitizer.survey import Survey
from tritium.ir.core import FloatType, Op, PointerType
from tritium.ir.tile import findings, hints, numerics, tt
from tritium.ir.tile.access.facts import unit_of
from tritium.ir.tile.findings import SanitizerError, how_to_allow
from tritium.ir.tile.interpreter.memory import address_of
from tritium.ir.tile.interpreter.program import Program
from tritium.ir.tile.numerics import Array

_NAMES = {hints.DIVISIBILITY: "multiple_of", hints.CONTIGUITY: "max_contiguous", hints.CONSTANCY: "max_constancy"}


def check_promises(op: Op, program: Program, survey: Survey) -> None:
    """Hints on a wrapped or clamped range are false in most last tiles, and the compiler knows it. Those only warn."""
    if not (broken := _broken_promise(op, program[op.result])):
        return
    message, remedy = f"{broken}, in program {program.id}", how_to_allow("hint", survey.kernel.symbol)
    if not survey.is_cut_range(op.result):
        raise SanitizerError(message, op.location, f"a compiler may rely on it; correct it, or {remedy}")
    hint = "Tritium checks a hint on a wrapped or clamped range, but Triton may read past the edge; mask the edge, or "
    findings.warn("hint", op.location, message, hint + remedy)


def check_scales(op: tt.DotScaled, program: Program) -> None:
    """Blackwell's float8 scales have no sign (PTX ISA, "Block Scaling for mma.sync"), so only other chips heed one."""
    for name, scale in (("lhs_scale", op.a_scale), ("rhs_scale", op.b_scale)):
        if scale and isinstance(scale.type.element, FloatType):
            values = numerics.decode(program[scale], scale.type)
            if index := _first(values < 0):
                message = f"{name}{list(index)} is negative in program {program.id}: it is {float(values[index]):g}"
                raise SanitizerError(message, op.location, "give the sign to the elements; nvfp4's scales have none")


def _broken_promise(op: Op, value: Array) -> str | None:
    """What is false of the hints on `op`, whose result is `value`."""
    type = op.result.type
    if not isinstance(value, np.ndarray | np.generic) or isinstance(type.element, FloatType):
        return None
    is_pointer = isinstance(type.element, PointerType)
    x, unit = np.atleast_1d(address_of(value) if is_pointer else numerics.signed(value)), unit_of(type)

    def show(index: tuple[int, ...]) -> str:
        number = format(int(x[index]), "#x" if is_pointer else "d")
        return f"element {list(index)} is {number}" if type.shape else f"the value is {number}"

    for name, hint in hints.hints_of(op).items():
        amounts = [int(amount) for amount in np.broadcast_to(hint, x.ndim)]
        promise = f"tl.{_NAMES[name]}(..., {amounts if x.ndim > 1 else amounts[0]})"
        if name == hints.DIVISIBILITY:
            if index := _first(_not_multiples(x, amounts, unit)):
                return f"{promise} is false: {show(index)}"
            continue
        for axis, run in enumerate(amounts):
            if run > 1 and (index := _first(_breaks(x, axis, run, unit if name == hints.CONTIGUITY else 0))):
                following = (*index[:axis], index[axis] + 1, *index[axis + 1 :])
                return f"{promise} is false: {show(index)}, and {show(following)}"
    return None


def _first(wrong: Array) -> tuple[int, ...]:
    return tuple(map(int, np.unravel_index(np.argmax(wrong), wrong.shape))) if wrong.any() else ()


def _breaks(x: Array, axis: int, run: int, step: int) -> Array:
    """The elements whose successor is in the same run, and not `step` more."""
    inside = np.arange(1, x.shape[axis]) % run != 0
    return (np.diff(x, axis=axis) != step) & inside.reshape(-1, *[1] * (x.ndim - axis - 1))


def _not_multiples(x: Array, amounts: list[int], unit: int) -> Array:
    """The promise is of the first element of each contiguous run; where there are no runs, of every element."""
    wrong, has_runs = np.zeros(x.shape, np.bool_), False
    for axis, amount in enumerate(amounts):
        continues = np.diff(x, axis=axis) == unit
        if continues.any():
            starts = np.ones(x.shape, np.bool_)
            starts[(slice(None),) * axis + (slice(1, None),)] = ~continues
            wrong[starts] |= x[starts].astype(np.int64) % amount != 0
            has_runs = True
    return wrong if has_runs else x.astype(np.int64) % max(amounts) != 0
