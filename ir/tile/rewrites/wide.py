"""Wide addressing: computes in 64 bits the offsets into arguments of more than 2**31 elements."""

from __future__ import annotations

from collections import defaultdict
from collections.abc import Callable, Iterable, Sequence

from tritium.ir.core import Builder, IntType, Module, Op, Value, i1, i32, i64, register_pass
from tritium.ir.tile import arith, build, flow, hints, scf, tt
from tritium.ir.tile.access import Origins, Polynomial
from tritium.ir.tile.access.induction import loop_of
from tritium.ir.tile.access.inference import infer_facts
from tritium.ir.tile.access.linear import Linearizer
from tritium.ir.tile.access.ranges import Ranges
from tritium.ir.tile.passes import cse, dce

WIDE = "tt.wide"
"""The attribute of a pointer parameter whose storage is that large."""

_MAX_TILE = 1 << 20
_OVERFLOWING = (arith.AddI, arith.SubI, arith.MulI, arith.ShLI)


def _is_transparent(op: Op) -> bool:
    """Whether an op on wider operands gives the number that it would give if integers had no limit.

    Remainders, masks and shifts to the right are left out, as they are how a hash that means to wrap becomes an index.
    """
    if isinstance(op, arith.ShLI | arith.DivSI):
        return arith.constant_of(op.rhs) is not None
    arithmetic = arith.AddI | arith.SubI | arith.MulI | arith.OrI | arith.MinSI | arith.MaxSI | arith.Select
    return hints.is_carrier(op) or isinstance(op, arithmetic | tt.Rearrange | tt.Pair | tt.Slice)


def _scrambles(op: Op | None) -> bool:
    """Whether `op` is a step that a hash might take, if it serves no address."""
    if not isinstance(op, _OVERFLOWING) or op.result.type.element is not i32:
        return False
    return isinstance(op, arith.MulI | arith.ShLI) or abs(arith.constant_of(op.rhs) or 0) >= 2**30


class _Widener:
    """Makes 64-bit twins of values. The originals stay for their other users, for whom they still wrap."""

    def __init__(self, function: tt.Func, offsets: list[Value]) -> None:
        self._ranges = Ranges(function, speculate=False)
        linearizer = Linearizer(infer_facts(function, self._ranges), self._ranges)
        divisions = (op for op in function.body.walk() if isinstance(op, arith.DivSI | arith.RemSI))
        self._flat_divisions = {op for op in divisions if _is_flat_index(op.lhs, linearizer)}
        self._twins: dict[Value, Value] = {}
        self._hashes: set[Value] = set()
        self.suspects: set[Value] = set()
        """The values that are wrong if one of `offsets` overflows on its way."""
        self._trace(function, offsets)

    def _trace(self, function: tt.Func, offsets: list[Value]) -> None:
        users: defaultdict[Value, list[Value]] = defaultdict(list)
        for op in function.body.walk():
            for value in (*op.results, *(arg for region in op.regions for arg in region.args)):
                for source in op.operands if _is_long_arithmetic(value.op) else self._sources(value):
                    users[source].append(value)
        reached = _closure(offsets, self._sources)
        overflowing = (value for value in reached if value.type.element is i32 and isinstance(value.op, _OVERFLOWING))
        derived = _closure(overflowing, users.__getitem__)
        hashes = _closure((value for value in derived - reached if _scrambles(value.op)), users.__getitem__) - reached
        self._hashes, self.suspects = hashes, derived - hashes

    def _sources(self, value: Value) -> Sequence[Value]:
        """The values from which a twin of `value` is made."""
        if not isinstance(value.type.element, IntType) or value.type.bits < 32:
            return ()
        if isinstance(value.op, arith.ExtSI | arith.ExtUI):
            return [value.op.src]
        if (loop := loop_of(value)) and value is loop.index:
            return () if loop.unsigned else flow.controls(loop)
        slot = flow.slot_of(value)
        return slot.sources if slot else self._inputs(value)

    def twin(self, value: Value) -> Value:
        pending = [value]
        while pending:
            current = pending[-1]
            missing = [x for x in self._inputs(current) if x not in self._twins]
            if current in self._twins:
                pending.pop()
            elif missing:
                pending += missing
            else:
                self._twins[current] = self._redo(current)
        return self._twins[value]

    def _inputs(self, value: Value) -> list[Value]:
        op = value.op
        if not op or value.type.bits < 32 or value in self._hashes:
            return []
        is_no_hash = op in self._flat_divisions or (value in self.suspects and _is_long_arithmetic(op))
        if not (is_no_hash or _is_transparent(op)):
            return []
        if isinstance(op, tt.Slice):
            return [operand for operand in op.operands if operand not in op.offsets]
        return [operand for operand in op.operands if operand.type.element is not i1]

    def _redo(self, value: Value) -> Value:
        op, b = value.op, Builder.after_value(value)
        if inputs := self._inputs(value):
            assert op is not None
            twins = {operand: self._twins[operand] for operand in inputs}
            if all(old is new for old, new in twins.items()):
                return value
            copy = op.clone(twins)
            for result in copy.results:
                result.type = result.type.with_element(i64)
            return b.insert(copy).results[value.index]
        if (loop := loop_of(value)) and value is loop.index and value in self.suspects:
            return self._widen_loop(loop)
        if isinstance(op, arith.ExtSI | arith.ExtUI) and op.src.type.element is i32:
            return hints.with_hints(b, self._extended(b, op), hints.hints_of(op))
        if value.type.bits >= 32 and (slot := flow.slot_of(value)):
            owner = op or value.region.owner
            blank = Builder.before(owner)(arith.Poison(value.type.with_element(i64)))
            wide = flow.add_slot(owner, slot, [blank] * len(slot.sources))
            self._twins.update(zip(slot.values, wide.values, strict=True))
            flow.set_sources(owner, wide, [self.twin(source) for source in slot.sources])
            return self._twins[value]
        return build.resize(b, value, i64)

    def _extended(self, b: Builder, op: arith.ExtSI | arith.ExtUI) -> Value:
        """Twins are signed. Where that of an unsigned number is negative, its 32 bits were right as they stood."""
        if isinstance(op, arith.ExtSI):
            return self.twin(op.src)
        if self._ranges.non_negative(op.src) == ():
            return op.result
        wide = self.twin(op.src)
        return b(arith.Select(build.compare(b, "slt", wide, 0), op.result, wide))

    def _widen_loop(self, loop: scf.For) -> Value:
        loop.lower, loop.upper, loop.step = [self.twin(bound) for bound in (loop.lower, loop.upper, loop.step)]
        index = loop.index
        if index.type is i32:
            index.type = i64
            narrow = build.resize(Builder.at_start(loop.body), index, i32)
            index.replace_with(narrow, where=lambda user: user is not narrow.owner)
            self._twins[narrow] = index
        return index


def _is_long_arithmetic(op: Op | None) -> bool:
    return isinstance(op, arith.IntBinary) and op.result.type.element is i64


def _closure(values: Iterable[Value], following: Callable[[Value], Iterable[Value]]) -> set[Value]:
    found, pending = set(), list(values)
    while pending:
        if (value := pending.pop()) not in found:
            found.add(value)
            pending += following(value)
    return found


def _is_flat_index(value: Value, linearizer: Linearizer) -> bool:
    """Whether a dividend is like `program_id * BLOCK + arange(BLOCK)`. Any other may be a hash that means to wrap."""

    def is_small(term: Polynomial) -> bool:
        of_grid = all(isinstance(atom, Value) and isinstance(atom.owner, tt.ProgramId) for atom in term.atoms)
        return of_grid and all(0 < coefficient <= _MAX_TILE for coefficient in term.terms.values())

    form = linearizer.of(value)
    return form is not None and any(stride == 1 for stride in form.strides) and all(map(is_small, form.offset))


def narrowly_addressed(function: tt.Func) -> frozenset[Value]:
    """The arguments that have a 32-bit offset into them. Without wide addressing, these must not be large."""
    origins, found = Origins(function), frozenset[Value]()
    for op in function.body.find(tt.AddPtr):
        if op.offset.type.bits < 64 and arith.constant_of(op.offset) is None:
            found |= origins.of(op.ptr) or frozenset()
    return found


def _widen(function: tt.Func, wide: set[Value]) -> None:
    origins = Origins(function)
    additions = [op for op in function.body.find(tt.AddPtr) if (found := origins.of(op.ptr)) is None or found & wide]
    widener = _Widener(function, [op.offset for op in additions])
    # Whatever decides on an index that has overflowed must see its true value too: a mask, a branch, a loop's bounds.
    loops = [loop for loop in function.body.find(scf.For) if loop.index in widener.suspects]
    tests = [op for op in function.body.find(arith.CmpI) if widener.suspects.intersection(op.operands)]
    for loop in loops:
        widener.twin(loop.index)
    for op in additions:
        op.offset = widener.twin(op.offset)
    for test in tests:
        if test.predicate[0] == "s" or test.lhs.type.element is i64:
            test.lhs, test.rhs = widener.twin(test.lhs), widener.twin(test.rhs)


@register_pass("widen-addresses")
def widen_addresses(module: Module) -> None:
    """Redoes in 64 bits the arithmetic that forms addresses in the parameters marked `tt.wide`.

    x + (pid * stride + cols)    ->    x + (i64(pid) * i64(stride) + i64(cols))
    """
    for function in tt.functions(module):
        if wide := {arg for arg in function.body.args if function.arg_attr(arg, WIDE)}:
            _widen(function, wide)
            dce(module)
            cse(module)
