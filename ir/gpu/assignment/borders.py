"""Moves the borders between layouts to where they cost least.

    convert(x) * exp(convert(g)) to bf16      =>      convert(x * exp(g) to bf16)

A product's layout floods as far as it can, so the conversions land next to the loads, where tiles are most numerous and
widest. An expression is a value and the parts that serve only it. Its cheapest borders follow from the leaves up, as in
a tree, and the users of a part share that part's cost. Costs are in issue slots of one warp.
"""

from __future__ import annotations

from collections.abc import Iterable, Iterator
from typing import NamedTuple

from tritium.ir.core import FloatType, Op, Region, Value
from tritium.ir.gpu import ttg
from tritium.ir.gpu.accesses import coalescing
from tritium.ir.gpu.assignment.preferences import COSTLY_OPS, Preferences, is_recomputable
from tritium.ir.gpu.layouts import Layout, dim_bits, log2
from tritium.ir.gpu.ttg.constraints import tensors
from tritium.ir.tile import scf, tt

_WORD, _BARRIER, _LOAD, _COSTLY = 4, 32, 6, 4
"""Shared memory moves a word for one warp while four warps could each issue an instruction."""
_MOST_PARTS = 48
"""A larger expression counts as several."""


class _Way(NamedTuple):
    cost: float
    changes: dict[Value, Layout]

    def plus(self, cost: float, changes: dict[Value, Layout] | None = None) -> _Way:
        return _Way(self.cost + cost, self.changes | changes if changes else self.changes)


def move_borders(body: Region, preferred: Preferences) -> None:
    """Changes `preferred`, in a region with a matrix product."""
    ops = list(body.walk())
    if not any(isinstance(op, ttg.MatrixProduct) for op in ops) or any(map(ttg.PinnedLayout.find, ops)):
        return
    settled: set[Value] = set()
    for op in reversed(ops):
        if _is_free(op, preferred) and op.result not in settled:
            expression = _Expression(op.result, preferred)
            settled.update(expression.values)
            for value, layout in expression.cheapest().changes.items():
                preferred[value] = layout


def _is_free(op: Op, preferred: Preferences) -> bool:
    """Whether `op` gives one tensor, works alike in any layout, and has one layout only."""
    if len(op.results) != 1 or not op.result.type.shape or op.result in preferred.recomputed:
        return False
    return is_recomputable(op) and not ttg.OncePerElement.find(op)


def _words(value: Value, layout: Layout) -> int:
    return -(-len(layout.indices) * value.type.itemsize // coalescing.WORD_BYTES)


def _conversion(value: Value, source: Layout, target: Layout) -> int:
    if source == target:
        return 0
    return _WORD * (_words(value, source) + _words(value, target)) + _BARRIER * (source.warps != target.warps)


def _needed(op: Op, layout: Layout) -> Layout:
    """That of the operands, for a result in `layout`."""
    needs = None if op.is_elementwise else ttg.constraints_of(op).needs
    return needs(layout) if needs else layout


def _cheapest(ways: Iterable[_Way]) -> _Way:
    return min(ways, key=lambda way: (way.cost, len(way.changes)))


def _loop_of(value: Value) -> Op | None:
    return scf.loop_around(value.region.terminator)


class _Expression:
    def __init__(self, root: Value, preferred: Preferences) -> None:
        self._root, self._preferred, self._loop = root, preferred, _loop_of(root)
        self.values = [root]
        """Each comes behind all its users."""
        self._made: dict[tuple[Value, Layout], _Way] = {}
        users: set[Op] = set()
        for value in self.values:
            if value.op and _is_free(value.op, preferred) and len(self.values) < _MOST_PARTS:
                users.add(value.op)
                self.values += [x for x in self._parts(value) if users.issuperset(x.users) and self._may_move(x)]
        self._natives: dict[Value, list[Layout]] = {}
        """The layouts in which some part of a value comes unconverted, and first its present one."""
        for value in reversed(self.values):
            self._natives[value] = list(dict.fromkeys([preferred[value], *self._arrivals(value)]))

    def cheapest(self) -> _Way:
        root = self._root
        layouts = self._natives[root] if all(_converts(user, root) for user in root.users) else self._natives[root][:1]
        return _cheapest(self._make(root, layout).plus(self._delivery(layout)) for layout in layouts)

    def _parts(self, value: Value) -> list[Value]:
        operands = tensors(value.op.operands) if value.op and _is_free(value.op, self._preferred) else ()
        return [operand for operand in dict.fromkeys(operands) if operand not in self._preferred.recomputed]

    def _may_move(self, value: Value) -> bool:
        is_free = value.op is not None and (isinstance(value.op, ttg.LocalLoad) or _is_free(value.op, self._preferred))
        return (is_free or bool(self._load_of(value))) and _loop_of(value) is self._loop

    def _tied(self, value: Value) -> list[Value]:
        """If the loop carries `value`: what it yields, starts with and gives for it."""
        loop = value.region.owner
        if value.op or not isinstance(loop, scf.For):
            return []
        return [loop.yielded[value.index - 1], loop.inits[value.index - 1], loop.result_of(value)]

    def _load_of(self, value: Value) -> tt.Load | None:
        """The load that gives `value`, be it an iteration early, from addresses that can be had in any layout.

        Not one of integers: those are mostly indices, and a conversion would hold up the loads that wait for them.
        """
        if not isinstance(value.type.element, FloatType):
            return None
        *sources, result = self._tied(value) or (value, None)
        loads = [source.op for source in sources if isinstance(source.op, tt.Load)]
        if len(loads) < len(sources) or result and (result.users or any(len(x.users) > 1 for x in sources)):
            return None
        is_indexed = all(x in self._preferred.recomputed for load in loads for x in tensors(load.operands))
        return loads[0] if is_indexed else None

    def _held(self, leaf: Value) -> Layout:
        """A reduction within warps leaves its results where they are, whatever is preferred."""
        op = leaf.op
        if isinstance(op, tt.Reduce) and not (source := self._preferred[op.srcs[0]]).spans_warps(op.axis):
            return source.sliced(op.axis)
        return self._preferred[leaf]

    def _arrivals(self, value: Value) -> Iterator[Layout]:
        if load := self._load_of(value):
            yield self._preferred.coalesced(load)
        elif (op := value.op) and (parts := self._parts(value)):
            layouts = (layout for part in parts for layout in self._natives.get(part) or [self._held(part)])
            if op.is_elementwise:
                yield from layouts
            elif gives := ttg.constraints_of(op).gives:
                yield from map(gives, layouts)

    def _delivery(self, layout: Layout) -> int:
        """What it costs to hand the root to its users."""
        wanted = {target for user in self._root.users for target in self._wanted(self._root, user, layout)}
        return sum(_conversion(self._root, layout, target) for target in wanted)

    def _wanted(self, value: Value, user: Op, held: Layout) -> Iterator[Layout]:
        if isinstance(user, tt.Store):
            yield held if self._preferred.may_stay(held, user) else self._preferred.nearest(held, user)
        elif isinstance(user, ttg.MatrixProduct):
            yield from (x for side, x in zip((user.a, user.b), user.layouts(), strict=False) if side is value and x)
        elif _is_free(user, self._preferred):
            yield _needed(user, self._preferred[user.result])

    def _provide(self, value: Value, layout: Layout) -> _Way:
        """The cheapest way for one user to get `value` in `layout`."""
        held, users = self._held(value), set(value.users)
        outside = {user for user in users if self._natives.keys().isdisjoint(user.results)}
        if value in self._natives:
            load = self._load_of(value)
            sources = [*self._natives[value], *[layout] * (not load or self._preferred.serves(layout, load))]
            way = _cheapest(self._make(value, x).plus(_conversion(value, x, layout)) for x in sources)
        elif any(layout in self._wanted(value, user, held) for user in outside):
            way = _Way(0, {})
        else:
            is_hoisted = self._loop is not None and not self._loop.contains(value)
            way = _Way(_conversion(value, held, layout) / (8 if is_hoisted else 1), {})
        return way._replace(cost=way.cost / len(users - outside))

    def _make(self, value: Value, layout: Layout) -> _Way:
        """The cheapest way to have the op of `value` work in `layout`."""
        if (value, layout) not in self._made:
            changed = (value, *self._tied(value)) if layout != self._preferred[value] else ()
            way = _Way(self._work(value, layout), dict.fromkeys(changed, layout))
            for part in self._parts(value):
                assert value.op is not None
                way = way.plus(*self._provide(part, _needed(value.op, layout)))
            self._made[value, layout] = way
        return self._made[value, layout]

    def _work(self, value: Value, layout: Layout) -> int:
        op, count = value.op, len(layout.indices)
        if load := self._load_of(value):
            width = min(layout.run(coalescing.fastest_dim(load)), coalescing.vector_width(load, value.type))
            runs = zip(range(value.type.rank), ttg.AccessFacts.of(load).constancy, strict=False)
            repeats = {bit for dim, run in runs for bit in dim_bits(layout.shape, dim)[: log2(run)]}
            return _LOAD * (count >> len(repeats.intersection(layout.registers))) // width
        if isinstance(op, ttg.LocalLoad):
            return _WORD * _words(value, layout)
        return count * (_COSTLY if isinstance(op, COSTLY_OPS) else 1) if op and op.is_elementwise else 0


def _converts(user: Op, value: Value) -> bool:
    """Whether `user` has a layout of its own for `value`, and so passes none on."""
    if isinstance(user, ttg.MatrixProduct):
        return value is not user.c and value in (user.a, user.b)
    if isinstance(user, tt.Store):
        return value is user.value
    return is_recomputable(user) and len(user.results) == 1
