"""Recognises an online softmax: a loop whose sums are all relative to the exponential of a running maximum.

    new = maximum(peak, max(scores))
    total = total * exp(peak - new) + dot(exp(scores - new), v)
    peak = new

Then `total * exp(peak)` is a plain sum over the iterations, whatever the peaks were, so its parts can be merged.
"""

from __future__ import annotations

import math as numbers
from collections.abc import Sequence
from typing import Literal, NamedTuple

from tritium.ir.core import Op, Value, f32
from tritium.ir.tile import arith, math, scf, tt
from tritium.ir.tile.access.linear import source_dimensions
from tritium.ir.tile.combiners import plain_combiner

_LOWEST = -(2.0**128 - 2.0**104)


class RunningPeak(NamedTuple):
    peak: Value
    """The loop carries it. All its other tensors are sums, which count in units of `exp2(rate * peak)`."""
    rate: float
    rows: dict[Value, int]
    """For the peak and each sum, the dimension along which the peak varies."""
    start: float
    """The peak of no scores. It is finite, unless the loop copes with a first step in which all scores are -inf."""
    scores: list[Value]
    """Those from which the new peak is subtracted."""


class _Form(NamedTuple):
    """How a tensor depends on the peaks. A `fall` is `rate * (old - new)`, and a `power` is `x - rate * new` for an `x`
    that depends on no peak. A `decay` is 2 to a fall, and a `weight` is `x` times 2 to a power."""

    kind: Literal["old", "new", "fall", "power", "decay", "weight", "sum"]
    rows: int
    rate: float = 1.0


def find_running_peak(loop: scf.For) -> RunningPeak | None:
    """Each sum's first user then scales it by the decay. That the rest only add to it is left to the caller."""
    tensors = [carried for carried in loop.carried if carried.type.shape]
    updates = {carried: ops for carried in tensors if (ops := _update_of(carried, loop))}
    if len(updates) != 1 or any(carried.type.element is not f32 for carried in tensors):
        return None
    ((peak, update),) = updates.items()
    if peak.type.size not in peak.type.shape:
        return None
    rows = peak.type.shape.index(peak.type.size)
    forms = dict.fromkeys(tensors, _Form("sum", 0)) | {peak: _Form("old", rows)}
    for op in loop.body:
        if op is update[0] and sum(operand in forms for operand in op.operands) > 1:
            return None
        if op is update[-1]:
            forms[op.result] = _Form("new", rows)
        elif not (op in update or op.is_terminator or forms.keys().isdisjoint([*op.operands, *op.captures()])):
            if (form := _form_of(op, [forms.get(operand) for operand in op.operands])) is None:
                return None
            forms[op.result] = form
    ends = {carried: forms.get(loop.yielded[carried.index - 1]) for carried in tensors if carried is not peak}
    sums = {carried: form for carried, form in ends.items() if form and form.kind == "weight"}
    rates = {form.rate for form in sums.values()}
    if len(sums) < len(ends) or len(rates) != 1:
        return None
    scores = [op.lhs for op in loop.body.find(arith.SubF) if op.rhs in forms and op.lhs not in forms]
    start = _LOWEST if loop.yielded[peak.index - 1] is update[-1].result else -numbers.inf
    dims = {peak: rows} | {value: form.rows for value, form in sums.items()}
    return RunningPeak(peak, rates.pop(), dims, start, scores)


def _update_of(carried: Value, loop: scf.For) -> list[Op]:
    """The ops of `new = maximum(carried, x)`, with those of a `where(new > -inf, new, 0)` that may follow."""
    for maximum in (op for op in carried.users if isinstance(op, arith.MaxNumF) and op.parent is loop.body):
        ops = [maximum, *_guard_of(maximum.result)]
        if loop.yielded[carried.index - 1] in (ops[0].result, ops[-1].result):
            return ops
    return []


def _guard_of(peak: Value) -> list[Op]:
    """The test and the choice that put 0 for an infinitely low peak, if nothing else computes with the peak."""
    match sorted((op for op in peak.users if not op.is_terminator), key=lambda op: op.name):
        case [arith.CmpF(predicate="ogt" | "oeq") as test, arith.Select() as choice] if choice.condition is test.result:
            kept, other = choice.operands[1:] if test.predicate == "ogt" else choice.operands[:0:-1]
            constants = arith.constant_of(test.rhs), arith.constant_of(other)
            if kept is peak and constants == (-numbers.inf, 0) and len(test.result.users) == 1:
                return [test, choice]
    return []


def _form_of(op: Op, forms: Sequence[_Form | None]) -> _Form | None:
    """That of the result, if it has one. An operand has none if it depends on no peak."""
    kinds = [form.kind if form else "free" for form in forms]
    known = [form for form in forms if form and form.kind != "sum"]
    if not known or len(op.results) != 1 or len({form.rows for form in known}) > 1:
        return None
    form, factor = known[0], next(filter(None, map(arith.constant_of, op.operands)), 0)
    match op, kinds:
        case tt.Rearrange(), _ if form.rows in (sources := source_dimensions(op) or []):
            return form._replace(rows=sources.index(form.rows))
        case arith.SubF(), ["old" | "free" as minuend, "new"]:
            return form._replace(kind="fall" if minuend == "old" else "power")
        case arith.MulF(), _ if form.kind in ("fall", "power") and 0 < factor < numbers.inf:
            return form._replace(rate=form.rate * factor)
        case math.Exp() | math.Exp2(), ["fall" | "power" as kind]:
            base = numbers.log2(numbers.e) if isinstance(op, math.Exp) else 1
            return _Form("decay" if kind == "fall" else "weight", form.rows, form.rate * base)
        case arith.MulF(), ["sum", "decay"] | ["decay", "sum"]:
            return form._replace(kind="weight")
    if form.kind != "weight" or set(known) != {form} or "sum" in kinds:
        return None
    # Zero is a weight too, of any rate.
    is_weight = [kind == "weight" or arith.constant_of(x) == 0 for kind, x in zip(kinds, op.operands, strict=True)]
    match op:
        case arith.ExtF() | arith.TruncF() | tt.FpToFp() | arith.AddF() if all(is_weight):
            return form
        case arith.MulF() if "free" in kinds:
            return form
        case arith.Select() if all(is_weight[1:]):
            return form
        case tt.Reduce() if plain_combiner(op) is arith.AddF and op.axis != form.rows:
            return form._replace(rows=form.rows - (op.axis < form.rows))
        case tt.Dot() if op.c.type.rank == 2 and is_weight[2]:
            return form if is_weight[form.rows] and kinds[1 - form.rows] == "free" else None
    return None
