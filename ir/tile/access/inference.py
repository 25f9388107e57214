"""Finds the `Facts` of every value of a function, going round its loops until they hold."""

from __future__ import annotations

from collections.abc import Callable, Iterator
from typing import Any

from tritium.ir.core import IntType, Op, PointerType, Region, Type, Value
from tritium.ir.expressions import apply
from tritium.ir.tile import arith, hints, scf, tt
from tritium.ir.tile.access.assumptions import Guards, merge
from tritium.ir.tile.access.facts import ANY, Facts, low_bit, unit_of
from tritium.ir.tile.access.linear import source_dimensions
from tritium.ir.tile.access.multiples import guards_for_multiple
from tritium.ir.tile.access.ranges import Ranges
from tritium.ir.tile.flow import CONTROL, Slot, handovers, slot_of, slots
from tritium.ir.tile.folds.integers import integer_of

_CUTS = (arith.RemSI, arith.RemUI, arith.Select, arith.MinSI, arith.MinUI, arith.MaxSI, arith.MaxUI)
_POINTER_ALIGNMENT, _INDEX_ALIGNMENT = 16, 8
_SHORTEST_ASCENT = 8
"""A remainder that starts again sooner, as an image's three channels do, is no reason to lay lanes along it."""


def _pointwise(type: Type, common: int, *operands: Facts) -> Facts:
    """What holds of any function of these operands, given what divides its results."""
    tensors = [operand.constancy for operand in operands if operand.constancy]
    constancy = map(min, map(low_bit, type.shape), *tensors) if tensors else map(low_bit, type.shape)
    return Facts.scattered(type, common, constancy, merge(*(operand.guards for operand in operands)))


def _scaled(offset: Facts, unit: int) -> Facts:
    """An offset in bytes."""
    divisibility = tuple(min(known * unit, ANY) for known in offset.divisibility)
    return offset._replace(divisibility=divisibility, common=min(offset.common * unit, ANY), unit=unit)


def _sum(type: Type, a: Facts, b: Facts, subtract: bool = False) -> Facts:
    runs = map(min, a.contiguity, b.constancy)
    ascending = a.ascending
    if not subtract:
        runs = map(max, runs, map(min, a.constancy, b.contiguity))
        ascending = tuple(map(max, ascending, b.ascending))
    return _pointwise(type, min(a.common, b.common), a, b).with_runs(runs, a, b)._replace(ascending=ascending)


def _extended(facts: Facts, source: Type) -> Facts:
    """A run of narrow integers that is not aligned may well wrap round."""
    if source.bits >= 32:
        return facts
    return facts.with_runs(map(facts.aligned_run, range(source.rank)), facts)


def _blocks(a: Facts, b: Facts, divisor: int) -> list[int]:
    """The length of the contiguous runs of `a` that lie between two multiples of `divisor`, while `b` is constant."""
    return [min(a.aligned_run(dim), constancy, divisor) for dim, constancy in enumerate(b.constancy)]


def _constant_over(facts: Facts, runs: list[int]) -> Facts:
    return facts._replace(constancy=tuple(map(max, facts.constancy, runs)))


def _per_dimension(hint: Any, rank: int) -> list[int]:
    numbers = [low_bit(int(number)) for number in (hint if isinstance(hint, tuple | list) else [hint])]
    return numbers * rank if len(numbers) == 1 and rank else numbers


def _promised(facts: Facts, type: Type, promises: dict[str, Any]) -> Facts:
    """Adds hints. `multiple_of` speaks of the first element of each contiguous run, as `divisibility` does."""
    rank, sizes = type.rank, [low_bit(size) for size in type.shape]
    given = {name: _per_dimension(hint, rank) for name, hint in promises.items()}
    if not rank:
        return facts._replace(common=max([facts.common, *given.get(hints.DIVISIBILITY, [])[:1]]))
    given = {name: numbers for name, numbers in given.items() if len(numbers) == rank}
    if hints.CONSTANCY in given:
        facts = _constant_over(facts, list(map(min, given[hints.CONSTANCY], sizes)))
    if hints.CONTIGUITY in given:
        facts = facts.with_runs(map(min, given[hints.CONTIGUITY], sizes), facts)
        facts = facts._replace(ascending=tuple(map(max, facts.ascending, (run > 1 for run in facts.contiguity))))
    if hints.DIVISIBILITY not in given:
        return facts
    multiples = given[hints.DIVISIBILITY]
    if not any(facts.ascending):  # The author can only mean every element.
        common = max(facts.common, *multiples)
        return facts._replace(common=common, divisibility=(common,) * rank)
    rows = zip(facts.divisibility, multiples, facts.contiguity, strict=True)
    return facts._replace(divisibility=tuple(max(known, hint) if run > 1 else known for known, hint, run in rows))


def _serves_addresses(value: Value) -> bool:
    """Whether its runs may become runs of pointers, and are not only multiplied by a stride."""
    return isinstance(value.type.element, PointerType) or any(
        any(map(_serves_addresses, user.results))
        if isinstance(user, tt.Rearrange | arith.Cast)
        else not isinstance(user, arith.MulI | arith.CmpI)
        for user in value.users
    )


def cuts_of(value: Value, dim: int, facts: Callable[[Value], Facts]) -> Iterator[tuple[Op, int]]:
    """The ops that wrap or clamp a range along `dim`, on the way to `value`. Each comes with its own dimension."""
    pending = [(value, dim)]
    for value, dim in pending:
        op, sources = value.op, []
        if not facts(value).ascending[dim]:
            continue
        if isinstance(op, _CUTS):
            yield op, dim
        elif isinstance(op, arith.AddI | arith.SubI | tt.AddPtr | arith.Cast):
            sources = [(operand, dim) for operand in op.operands]
        elif op is not None and (dims := source_dimensions(op)) and (source := dims[dim]) is not None:
            sources = [(op.operands[0], source)]
        elif slot := slot_of(value):
            sources = [(source, dim) for source in slot.sources]
        pending += [source for source in sources if source not in pending]


class _Inference:
    def __init__(self, ranges: Ranges) -> None:
        self.ranges = ranges
        self.known: dict[Value, Facts] = {}

    def __getitem__(self, value: Value) -> Facts:
        return self.known.get(value) or Facts.unknown(value.type)

    def visit(self, region: Region) -> None:
        for op in region:
            if isinstance(op, CONTROL):
                self._control(op)
                continue
            for inner in op.regions:
                self.visit(inner)
            if op.results:
                facts = self._transfer(op, op.results[0].type)
                for result in op.results:
                    self.known[result] = facts or Facts.unknown(result.type)
                if op.attrs and len(op.results) == 1 and (promises := hints.hints_of(op)):
                    self.known[op.result] = self._with_hints(op.result, promises)

    def _with_hints(self, value: Value, promises: dict[str, Any]) -> Facts:
        """Believes hints, but for two kinds that are commonly false. Those hold as far as a proof or a guard goes.

        One says that what follows from the launch is a multiple. The other, as in
        `max_contiguous(multiple_of(i % n, 64), 64)`, says that a range is whole after it was wrapped or clamped, which
        is false in the last tile unless 64 divides `n`.
        """
        facts, type = self[value], value.type
        hinted = _promised(facts, type, promises)
        if not type.shape and hinted != facts and (known := self.ranges.interval(value)) and known.is_exact:
            guard = apply("eq", apply("rem", known.low, hinted.common), 0)
            can_check = self.ranges.speculate and guard.high
            return hinted._replace(guards=merge(facts.guards, known.guards, (guard,))) if can_check else facts
        proofs = [
            [self._longest_run(*cut) for cut in cuts_of(value, dim, self.__getitem__)] for dim in range(type.rank)
        ]
        if not any(proofs):
            return self._with_checked_start(value, promises) or hinted
        if not _serves_addresses(value):  # Then no guard is worth its fallback.
            return facts
        most = [min((run for run, _ in row), default=ANY) for row in proofs]
        capped = {name: list(map(min, _per_dimension(hint, type.rank), most)) for name, hint in promises.items()}
        guards = merge(facts.guards, *(guards for row in proofs for _, guards in row))
        return _promised(facts, type, capped)._replace(guards=guards)

    def _with_checked_start(self, value: Value, promises: dict[str, Any]) -> Facts | None:
        """For a scalar or one whole run whose alignment the launch can check. It checks no more than vectors need."""
        facts, type = self[value], value.type
        if hints.DIVISIBILITY not in promises or type.rank > 1 or facts.contiguity != type.shape:
            return None
        most = _POINTER_ALIGNMENT if isinstance(type.element, PointerType) else _INDEX_ALIGNMENT
        divisor = min(_per_dimension(promises[hints.DIVISIBILITY], type.rank)[0], most)
        if max([facts.common, *facts.divisibility]) >= divisor:
            return None
        if (guards := guards_for_multiple(value, divisor, self.__getitem__, self.ranges)) is None:
            return None
        if not self.ranges.speculate:
            return facts
        return _promised(facts, type, promises | {hints.DIVISIBILITY: divisor})._replace(
            guards=merge(facts.guards, guards)
        )

    def _longest_run(self, cut: Op, dim: int) -> tuple[int, Guards]:
        """What a hint may claim after a cut, and under which guards."""
        if isinstance(cut, arith.RemSI | arith.RemUI):  # Only the sign is taken on trust.
            return _blocks(self[cut.lhs], self[cut.rhs], self[cut.rhs].common)[dim], ()
        test = cut.condition.op if isinstance(cut, arith.Select) else None
        if isinstance(test, arith.CmpI) and test.predicate == "slt" and test.lhs is cut.operands[1]:
            if (guards := self.ranges.less_than(test.lhs, test.rhs)) is not None:
                return self[test.lhs].aligned_run(dim), guards
        return self[cut.result].aligned_run(dim), ()

    def _control(self, op: Op) -> None:
        """Starts from what holds on entry, and weakens it by what each region hands over until nothing changes."""
        if isinstance(op, scf.For):
            self.known[op.index] = self[op.lower].meet(self[op.step])
        edges = [(place, source, slot) for slot in slots(op) for place, source in handovers(op, slot)]
        merged: dict[Slot, Facts] = {}

        def hand_over(by: Op) -> bool:
            changed = False
            for source, slot in [(self[source], slot) for place, source, slot in edges if place is by]:
                old = merged.get(slot)
                merged[slot] = new = old.meet(source) if old else source
                self.known.update(dict.fromkeys(slot.values, new))
                changed |= old is not None and new != old
            return changed

        hand_over(op)
        changed = True
        while changed:
            changed = False
            for region in op.regions:
                self.visit(region)
                changed |= hand_over(region.terminator) and not isinstance(op, scf.If)

    def _transfer(self, op: Op, type: Type) -> Facts | None:
        match op:
            case arith.Constant():
                return Facts.uniform(type, low_bit(op.value) if isinstance(op.value, int) else 1)
            case arith.Poison():
                return Facts.uniform(type, ANY)
            case tt.MakeRange():
                run = low_bit(type.size)
                first = low_bit(op.start) if run == type.size else min(low_bit(op.start), run)
                return Facts((run,), (first,), (1,), first if run == 1 else 1, 1, (True,))
            case tt.Identity():
                return self[op.src]
            case tt.Rearrange():
                return self._rearrange(op, type)
            case tt.Join():
                return self[op.lhs].meet(self[op.rhs]).rearranged([*range(type.rank - 1), None])
            case tt.Load() if not op.is_volatile and op.ptr.type.shape == type.shape:
                return _pointwise(type, 1, *(self[operand] for operand in op.operands))
            case tt.AddPtr():
                offset = _extended(self[op.offset], op.offset.type)
                return _sum(type, self[op.ptr], _scaled(offset, unit_of(type)))
            case arith.IntBinary():
                return self._binary(op, type, self[op.lhs], self[op.rhs])
            case arith.CmpI():
                return self._compare(op, type)
            case arith.Select():
                either = self[op.true_value].meet(self[op.false_value])
                whole = _pointwise(type, either.common, self[op.condition], either)._replace(ascending=either.ascending)
                steady = self[op.condition].constancy or either.contiguity
                return whole.with_runs(map(min, either.contiguity, steady), either)
            case arith.Cast() if isinstance(op.src.type.element, IntType | PointerType):
                return self._cast(op, type, self[op.src])
        if op.is_elementwise and len(op.results) == 1 and not op.regions and not isinstance(op, tt.Opaque):
            return _pointwise(type, 1, *(self[operand] for operand in op.operands))
        return None

    def _rearrange(self, op: tt.Rearrange, type: Type) -> Facts:
        source, rank = self[op.src], type.rank
        match op:
            case tt.Splat() | tt.Unsplat():
                return Facts.uniform(type, source.common, source.guards)
            case tt.ExpandDims():
                return source.rearranged([*range(op.axis), None, *range(op.axis, rank - 1)])
            case tt.Broadcast():
                repeats = [
                    low_bit(new) if old == 1 else 1 for old, new in zip(op.src.type.shape, type.shape, strict=True)
                ]
                kept = source.rearranged(None if old == 1 else dim for dim, old in enumerate(op.src.type.shape))
                return _constant_over(kept, repeats)
            case tt.Trans():
                return source.rearranged(op.order)
            case tt.Split():
                return source.rearranged(range(rank))
            case tt.Reshape():
                last = source.rearranged([*[None] * (rank - 1), op.src.type.rank - 1])
                sizes = [low_bit(size) for size in type.shape]
                last = last._replace(constancy=tuple(map(min, last.constancy, sizes)))
                return last.with_runs(map(min, last.contiguity, sizes), last)
        return Facts.scattered(type, source.common, (1,) * rank, source.guards)

    def _cast(self, op: arith.Cast, type: Type, source: Facts) -> Facts:
        if not isinstance(type.element, IntType | PointerType):
            return _pointwise(type, 1, source)
        if unit_of(type) != source.unit or type.bits == 1:
            return _pointwise(type, source.common, source)
        if isinstance(op, arith.TruncI):  # No run may be long enough to hold both signs when it is aligned.
            return source.with_runs((min(run, 1 << type.bits - 1) for run in source.contiguity), source)
        return _extended(source, op.src.type) if isinstance(op, arith.ExtSI | arith.ExtUI) else source

    def _binary(self, op: arith.IntBinary, type: Type, a: Facts, b: Facts) -> Facts:
        number = integer_of(op.rhs)
        shift = number if number is not None and 0 <= number < type.bits else None
        match op:
            case arith.AddI() | arith.SubI() if type.bits > 1:
                return _sum(type, a, b, subtract=isinstance(op, arith.SubI))
            case arith.MulI():
                return a if number == 1 else _pointwise(type, a.common * b.common, a, b)
            case arith.ShLI():
                return _pointwise(type, a.common << (shift or 0), a, b)
            case arith.ShRSI() | arith.ShRUI() if shift is not None:
                return _constant_over(_pointwise(type, a.common >> shift, a, b), _blocks(a, b, 1 << shift))
            case arith.DivSI() | arith.DivUI() | arith.RemSI() | arith.RemUI():
                return self._divide(op, type, a, b)
            case arith.AndI():
                result = _constant_over(_pointwise(type, max(a.common, b.common), a, b), _blocks(a, b, b.common))
                if number is None or number & 1 == 0 or type.bits == 1:
                    return result
                return result.with_runs(_blocks(a, b, low_bit(number + 1)), a)._replace(ascending=a.ascending)
            case arith.OrI() | arith.XOrI():
                result = _pointwise(type, min(a.common, b.common), a, b)
                return result.with_runs(map(max, _blocks(a, b, b.common), _blocks(b, a, a.common)), a, b)
            case arith.MinSI() | arith.MinUI() | arith.MaxSI() | arith.MaxUI():
                ascending = tuple(map(max, a.ascending, b.ascending))
                return _pointwise(type, min(a.common, b.common), a, b)._replace(ascending=ascending)
        return _pointwise(type, 1, a, b)

    def _divide(self, op: arith.IntBinary, type: Type, a: Facts, b: Facts) -> Facts:
        """-32, -31, -30 over 32 give -1, 0, 0: a block stays together only if it is not negative."""
        blocks, guards = _blocks(a, b, b.common), merge(a.guards, b.guards)
        if isinstance(op, arith.DivSI | arith.RemSI) and max(blocks, default=1) > 1:
            conditions = self.ranges.non_negative(op.lhs)
            blocks, guards = ([1] * type.rank, guards) if conditions is None else (blocks, merge(guards, conditions))
        if isinstance(op, arith.RemSI | arith.RemUI):
            result = _pointwise(type, min(a.common, b.common), a, b).with_runs(blocks, a, b)
            is_short = 0 < (integer_of(op.rhs) or 0) < _SHORTEST_ASCENT
            return result._replace(ascending=tuple(x and not is_short for x in a.ascending), guards=guards)
        exact = a.common // b.common if integer_of(op.rhs) == b.common else 1
        return _constant_over(_pointwise(type, exact, a, b), blocks)._replace(guards=guards)

    def _successor_divisibility(self, value: Value) -> int:
        """What divides `value + 1`."""
        while isinstance(value.owner, tt.Splat | tt.Broadcast | tt.ExpandDims):
            value = value.owner.src
        if (number := integer_of(value)) is not None:
            return low_bit(number + 1)
        op = value.owner
        if isinstance(op, arith.AddI) and (number := integer_of(op.rhs)) is not None:
            return min(self[op.lhs].common, low_bit(number + 1))
        return 1

    def _compare(self, op: arith.CmpI, type: Type) -> Facts:
        result = _pointwise(type, 1, self[op.lhs], self[op.rhs])
        if op.predicate in ("eq", "ne"):
            return result
        low, high = (op.lhs, op.rhs) if op.predicate[1:] in ("lt", "ge") else (op.rhs, op.lhs)
        # The answer is that of `low < high`, or its opposite.
        result = _constant_over(result, _blocks(self[low], self[high], self[high].common))
        return _constant_over(result, _blocks(self[high], self[low], self._successor_divisibility(low)))


def infer_facts(function: tt.Func, ranges: Ranges) -> dict[Value, Facts]:
    inference = _Inference(ranges)
    for arg in function.body.args:
        promises = {name: hint for name in hints.NAMES if (hint := function.arg_attr(arg, name))}
        inference.known[arg] = _promised(Facts.unknown(arg.type), arg.type, promises)
    inference.visit(function.body)
    return inference.known
