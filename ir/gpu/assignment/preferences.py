"""Decides which layout each tensor would best have. `assign` makes any such choice correct.

Ops with fixed layouts, such as matrix products, choose first, from the innermost loop out, then memory accesses from
the largest down. Each choice floods outwards, forwards and backwards, through the ops that can keep a layout, until it
meets a tensor that has one already, a load that it would slow down, or work that it would have several threads repeat.
Conversions end up only on those borders. Tensors that are computed from indices alone are no part of this: they are
recomputed in whatever layout a user wants.
"""

from __future__ import annotations

import dataclasses
import functools
from collections import Counter, defaultdict, deque
from collections.abc import Iterable, Iterator, Sequence

from tritium.ir.core import Op, Region, Type, Value
from tritium.ir.gpu import ttg
from tritium.ir.gpu.accesses import coalescing
from tritium.ir.gpu.layouts import Layout, Shape
from tritium.ir.gpu.ttg.constraints import Transfer, tensors
from tritium.ir.tile import arith, math, scf, tt

SMALL_LOAD = 512

_INDEX_OPS = (arith.Constant, arith.Poison, tt.MakeRange, tt.Splat)
_SHAPE_OPS = (tt.ExpandDims, tt.Reshape, tt.Trans, tt.Broadcast)
COSTLY_OPS = (arith.DivF, math.Exp, math.Exp2, math.Log, math.Log2, math.Sin, math.Cos, math.Erf, tt.Opaque)


def is_recomputable(op: Op) -> bool:
    """Whether `op` can give its result in any layout, if its operands can be had in any."""
    if isinstance(op, tt.InlineAsm) and op.packed_element > 1 or ttg.PinnedLayout.find(op):
        return False
    return isinstance(op, (*_INDEX_OPS, *_SHAPE_OPS)) or op.is_elementwise and op.is_pure and not op.regions


def ties(op: Op) -> Iterator[Sequence[Value]]:
    """The groups of values that control flow passes into one another."""
    if isinstance(op, scf.For):
        yield from zip(op.carried, op.results, op.inits, op.yielded, strict=True)
    elif isinstance(op, scf.If):
        yield from zip(op.results, op.then.terminator.operands, op.otherwise.terminator.operands, strict=True)
    elif isinstance(op, scf.While):
        yield from zip(op.before.args, op.inits, op.after.terminator.operands, strict=True)
        yield from zip(op.after.args, op.results, op.before.terminator.operands[1:], strict=True)


def _is_broadcast(values: Iterable[Value]) -> bool:
    """Whether anything that is computed from `values` is a larger tile."""
    seen, pending = set(values), list(values)
    while pending:
        value = pending.pop()
        for user in value.users:
            if isinstance(user, tt.Broadcast | ttg.MatrixProduct):
                return True
            groups = list(ties(user.parent.owner if user.is_terminator else user))
            later = [other for group in groups if value in group for other in group] if groups else user.results
            pending += [other for other in tensors(later) if other not in seen]
            seen.update(later)
    return False


def _named(op: Op, names: Iterable[str]) -> list[Value]:
    values = (*op.operands, *op.results)
    return [values[position] for position in ttg.positions(op, names)]


def _data_type(access: Op) -> Type:
    return tt.pointee_of(access.operands[0].type)


def _direction(access: Op) -> tuple[Shape, int]:
    return _data_type(access).shape, coalescing.fastest_dim(access)


class Preferences:
    def __init__(self, body: Region, lanes: int, warps: int, largest: int) -> None:
        """`largest` is the size of the kernel's largest tensor."""
        self._lanes, self._warps, self._largest = lanes, warps, largest
        self._ops = list(body.walk())
        self.recomputed: dict[Value, None] = {}
        self._rounds: Counter[Value] = Counter()
        self._layouts: dict[Value, Layout] = {}
        self._edges: dict[Value, list[tuple[Value, Transfer]]] = defaultdict(list)
        self._folds: dict[Shape, tt.Fold] = {}
        self._fixed: dict[Op, ttg.Constraints] = {}
        pins = filter(None, map(ttg.PinnedLayout.find, self._ops))
        self._copying_blocks = (0,) * max((len(pin.layout.blocks) for pin in pins), default=0)
        self._full_writes: dict[tuple[Shape, int], list[Op]] = defaultdict(list)
        for op in self._ops:
            self._connect(op)
            if coalescing.is_write(op) and (data := _data_type(op)).shape:
                is_full = coalescing.vector_width(op, data) * data.itemsize == coalescing.VECTOR_BYTES
                self._full_writes[_direction(op)] += [op] * is_full
        self._choose()

    def __getitem__(self, value: Value) -> Layout:
        return self._layouts.get(value) or self.default(value)

    def __setitem__(self, value: Value, layout: Layout) -> None:
        self._layouts[value] = layout

    def default(self, value: Value) -> Layout:
        shape, op = value.type.shape, value.op
        inner = len(shape) - 1
        if isinstance(op, ttg.LocalLoad):
            swizzle = ttg.buffer_type(op.buffer).placement.swizzle(value.type.itemsize)
            inner = swizzle[0] if swizzle else inner
        return self._blocked(shape, inner, min(8, coalescing.VECTOR_BYTES // value.type.itemsize))

    def coalesced(self, access: Op) -> Layout:
        """The best layout for an access, unless it is pinned to one."""
        if pinned := ttg.PinnedLayout.find(access):
            return pinned.layout
        data = _data_type(access)
        longest = min(coalescing.vector_width(access, data), self._narrowed(access))
        return self._blocked(data.shape, coalescing.fastest_dim(access), longest, coalescing.shortest_run(access, data))

    def _narrowed(self, access: Op) -> int:
        """The longest run that suits the writes of wider elements beside `access`, down to a word of its own."""
        writes = self._full_writes.get(_direction(access), ())
        is_staged = isinstance(access, tt.Load) and any(isinstance(op, ttg.LocalAlloc) for op in access.result.users)
        if is_staged or isinstance(access, ttg.AsyncCopy):
            writes = ()
        loop = scf.loop_around(access)
        widest = max((_data_type(op).itemsize for op in writes if loop is None or loop.contains(op)), default=1)
        return max(coalescing.VECTOR_BYTES // widest, coalescing.WORD_BYTES // _data_type(access).itemsize)

    def nearest(self, held: Layout, access: Op) -> Layout:
        """A coalesced layout for data that is in `held`. If it can, it moves nothing between warps."""
        best = self.coalesced(access)
        if ttg.PinnedLayout.find(access):
            return best
        return coalescing.within_warps(best, held, coalescing.fastest_dim(access), _data_type(access).itemsize)

    def may_stay(self, held: Layout, access: Op) -> bool:
        """Whether data that is in `held` is best written from there. Threads that hold copies have little to write."""
        is_whole = held.run(coalescing.fastest_dim(access)) >= coalescing.shortest_run(access, _data_type(access))
        return bool(held.copies and is_whole or held.blocks) or self.serves(held, access)

    def serves(self, layout: Layout, access: Op) -> bool:
        if ttg.PinnedLayout.find(access):
            return layout == self.coalesced(access)
        return coalescing.serves(layout, self.coalesced(access), access, _data_type(access))

    def _blocked(self, shape: Shape, inner: int, vector: int, shortest: int = 1) -> Layout:
        """If some tensors are spread over blocks, the blocks hold copies of the rest, and only one of them stores."""
        fold = self._folds.get(shape)
        layout = coalescing.blocked(
            shape, inner, vector, self._lanes, self._warps, fold.axis if fold else None, shortest
        )
        if isinstance(fold, tt.Scan) and fold.axis != inner:
            layout = coalescing.with_runs_along(layout, fold.axis)
        return dataclasses.replace(layout, blocks=self._copying_blocks) if self._copying_blocks else layout

    def _edge(self, source: Value, target: Value, transfer: Transfer = lambda layout: layout) -> None:
        if source not in self.recomputed and target not in self.recomputed:
            self._edges[source].append((target, transfer))

    def _tie(self, values: Iterable[Value]) -> None:
        tied = [value for value in tensors(values) if value not in self.recomputed]
        for other in tied[1:]:
            self._edge(tied[0], other)
            self._edge(other, tied[0])

    def _is_small_load(self, op: Op) -> bool:
        """A row of indices or scales is cheaper to load once for each layout than to convert."""
        if not isinstance(op, tt.Load) or op.is_volatile or ttg.PinnedLayout.find(op):
            return False
        return op.result.type.size // coalescing.repeats(op) <= min(SMALL_LOAD, self._largest // 8)

    def _is_hash(self, op: Op) -> bool:
        """Rounds of wide products, as a generator of random numbers has, cost more than any conversion."""
        rounds = isinstance(op, tt.MulHiUI) + max((self._rounds[value] for value in op.operands), default=0)
        self._rounds.update(dict.fromkeys(op.results, rounds))
        return rounds > 2

    def _connect(self, op: Op) -> None:
        operands, results = tensors(op.operands), tensors(op.results)
        if not operands and not results:
            return
        is_cheap = is_recomputable(op) and not self._is_hash(op) or self._is_small_load(op)
        if is_cheap and all(value in self.recomputed for value in operands):
            self.recomputed.update(dict.fromkeys(results))
        else:
            self._follow(op, ttg.constraints_of(op), operands, results)
        if isinstance(op, tt.Fold):
            self._folds.setdefault(operands[0].type.shape, op)
        for group in ties(op):
            self._tie(group)

    def _follow(self, op: Op, constraints: ttg.Constraints, operands: list[Value], results: list[Value]) -> None:
        """A layout floods between the tensors that an op wants alike, and through an op that can then move nothing."""
        if (constraints.fixed or constraints.accepted) and not isinstance(op, tt.Access | ttg.AsyncCopy):
            self._fixed[op] = constraints
        for names in constraints.alike:
            if op not in self._fixed or constraints.fixed.keys().isdisjoint(names):
                self._tie(_named(op, names))
        gives = functools.partial(self._reduced, op) if isinstance(op, tt.Reduce) else constraints.gives
        for operand in operands if gives or constraints.needs else ():
            for result in results:
                if gives:
                    self._edge(operand, result, gives)
                if constraints.needs:
                    self._edge(result, operand, constraints.needs)

    def _reduced(self, op: tt.Reduce, source: Layout) -> Layout:
        """Results that pass between warps can arrive anywhere. Unless they rejoin a tile, they need no copies."""
        if source.spans_warps(op.axis) and not any(source.blocks) and not _is_broadcast(op.results):
            return self.default(op.results[0])
        return source.sliced(op.axis)

    def _fix(self) -> None:
        """Fixed results go first, then what must be like them, then fixed operands, then what an op only narrows."""
        ops = sorted(self._fixed, key=lambda op: -len(scf.loops_around(op)))
        given = {op: layout for op in ops if (layout := self._fixed[op].fixed.get("results"))}
        for op, layout in given.items():
            self._layouts.update(dict.fromkeys(tensors(op.results), layout))
        for op, layout in given.items():
            for result in tensors(op.results):
                self._spread(result)
            for value in _named(op, [name for names in self._fixed[op].alike if "results" in names for name in names]):
                self._offer(value, layout)
        for op in ops:
            for name, layout in self._fixed[op].fixed.items():
                for value in _named(op, [name]):
                    self._offer(value, layout, is_operand=True)
        for op in ops:
            for name, nearest in self._fixed[op].accepted.items():
                for value in _named(op, [name]) if not op.is_elementwise else ():
                    self._offer(value, nearest(self.default(value)))

    def _choose(self) -> None:
        self._fix()
        # Among tensors of one size, accesses choose before the rest: first those along the dimension in which the most
        # bytes move, so that the others are converted, and of those the widest.
        tiles: list[Op] = [op for op in self._ops if isinstance(op, tt.Access | ttg.AsyncCopy) and tensors(op.operands)]
        directions = {op: _direction(op) for op in tiles}
        traffic: Counter[tuple[Shape, int]] = Counter()
        for access, direction in directions.items():
            data = _data_type(access)
            traffic[direction] += data.nbytes // coalescing.repeats(access)
        has_pairs = any(isinstance(op, tt.Join | tt.Split) for op in self._ops)
        seeds: list[tuple[tuple[int, ...], Value, Layout]] = []
        for op in self._ops:
            values = tensors((*op.results, *op.operands, *(arg for region in op.regions for arg in region.args)))
            if op in directions:
                layout = self.coalesced(op)
                size = self._largest_reached(values) if has_pairs else values[0].type.size
                rank = (size, traffic[directions[op]], layout.run(coalescing.fastest_dim(op)))
                seeds += [(rank, value, layout) for value in values]
            else:
                defined = (value for value in values if value not in op.operands and value not in self.recomputed)
                seeds += [((value.type.size, 0), value, self.default(value)) for value in defined]
        for _, value, layout in sorted(seeds, key=lambda seed: seed[0], reverse=True):
            self._offer(value, layout)

    def _largest_reached(self, values: Sequence[Value]) -> int:
        """Halves that are joined into a tile choose as early as that tile would."""
        seen, pending = set(values), list(values)
        while pending:
            reached = {neighbour for neighbour, _ in self._edges[pending.pop()]} - seen
            seen |= reached
            pending += reached
        return max(value.type.size for value in seen)

    def _offer(self, value: Value, layout: Layout, is_operand: bool = False) -> None:
        if self._accepts(value, layout, is_operand):
            self._layouts[value] = layout
            self._spread(value, is_operand)

    def _accepts(self, value: Value, layout: Layout, is_operand: bool) -> bool:
        if value in self._layouts or value in self.recomputed or is_operand and self._repeats_work(value, layout):
            return False
        return not isinstance(value.op, tt.Access) or self.serves(layout, value.op)

    def _repeats_work(self, value: Value, layout: Layout) -> bool:
        """Whether threads that hold copies would do more to compute `value` each for itself than to pass it round."""
        op, doublings = value.op, layout.copies.bit_count() - self.default(value).copies.bit_count()
        if doublings <= 0 or isinstance(op, (ttg.LocalLoad, *_SHAPE_OPS)):
            return False
        if isinstance(op, tt.Load):
            return doublings > 1
        if op is None or not op.is_elementwise or op.regions or isinstance(op, COSTLY_OPS):
            return True
        tiles = [x for x in tensors(op.operands) if x not in self.recomputed and not isinstance(x.op, tt.Broadcast)]
        return doublings > 1 and len(tiles) > 1

    def _spread(self, origin: Value, is_operand: bool = False) -> None:
        pending = deque([origin])
        while pending:
            value = pending.popleft()
            for neighbour, transfer in self._edges[value]:
                if neighbour in self._layouts:
                    continue
                layout = transfer(self._layouts[value])
                # A row or a column of the tile that chose is cheaper to load badly than to convert.
                if neighbour.type.size * 8 <= origin.type.size or self._accepts(neighbour, layout, is_operand):
                    self._layouts[neighbour] = layout
                    pending.append(neighbour)
