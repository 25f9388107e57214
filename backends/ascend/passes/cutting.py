"""Loops over the pieces of tiles that are too large for the chip.

    x = load(p + arange(65536))             for i in range(8): s += sum(load(p + 8192 * i + arange(8192)))
    store(q + arange(65536), x / sum(x))    for i in range(8): store(q + 8192 * i + ..., load(p + 8192 * i + ...) / s)

A tile ends in a *sink*: a write, an assertion or a reduction. The sink moves into a loop, and with it all that it is
computed from, loads included. That is done only where no access changes places with one that it depends on.
"""

from __future__ import annotations

import itertools
import math
from collections.abc import Iterator, Sequence

from tritium.backends.ascend import npu
from tritium.backends.ascend.passes.access_plans import Assumptions, clears, may_conflict, share_memory
from tritium.backends.ascend.passes.copies import origin_of
from tritium.backends.ascend.passes.reductions import combined
from tritium.ir.core import Builder, Effect, Module, Op, PointerType, Value, i32
from tritium.ir.expressions import Expr
from tritium.ir.tile import arith, build, scf, tt
from tritium.ir.tile.access import AccessAnalysis
from tritium.ir.tile.flow import CONTROL, slot_of
from tritium.ir.tile.passes import dce
from tritium.ir.tile.passes.waits import WAITS
from tritium.ir.tile.pieces import Pieces, operand_dims
from tritium.ir.tile.twins import NoTwin

_SWEEPS = 3
_SHORTEST_ROW = 16
"""In elements. It is also the side of the cube unit's smallest matrix."""
_LEAST_GAIN = 0.8


def _is_write(op: Op) -> bool:
    return isinstance(op, tt.Store | tt.AtomicRMW) and not any(result.users for result in op.results)


def _sources(sinks: Sequence[Op]) -> set[Value]:
    """The tiles that the sinks are computed from, back to the nearest reductions."""
    found, pending = set[Value](), [operand for sink in sinks for operand in sink.operands]
    while pending:
        value = pending.pop()
        if value.type.shape and value not in found:
            found.add(value)
            if slot := slot_of(value):
                pending += slot.sources
            elif value.op and not isinstance(value.op, tt.Reduce):
                pending += value.op.operands
    return found


def _largest(sinks: Sequence[Op]) -> int:
    return max((value.type.size for value in _sources(sinks)), default=0)


def _sinks(kernel: tt.Func) -> list[Op]:
    return [op for op in kernel.body.walk() if _is_write(op) or isinstance(op, tt.Assert | tt.Reduce)]


def largest_tile(module: Module) -> int:
    """In elements, of those that `cut_tiles` may cut."""
    return _largest(_sinks(tt.kernel_of(module)))


class _Cut(Pieces):
    """One attempt. The pieces are first built beside the whole tiles, for an index that stands in for the loop's."""

    def __init__(self, kernel: tt.Func, sinks: Sequence[Op], count: int) -> None:
        super().__init__(Builder.at_start(kernel.body)(arith.Poison(i32)), count)
        self.kernel, self.sinks = kernel, sinks
        self.enclosing, self.old = set(sinks[-1].ancestors()), {op: len(op.results) for op in kernel.body.walk()}
        self.accesses: list[tuple[tt.Access, int]] = []
        """Those that have been cut, each with its dimension."""
        self.new_sinks: list[Op] = []

    def of(self, value: Value, key: int) -> Value:
        op = value.op or value.region.owner
        stays_whole = op in self.enclosing or WAITS in op.attrs or op.effects not in (Effect.NONE, Effect.READ)
        if isinstance(op, tt.Reshape) and not stays_whole and (dim := self._dim_before(op, key)) is not None:
            if (value, key) not in self._built:
                self._built[value, key] = Builder.before(op)(tt.Reshape(self.of(op.src, dim), self.type_of(value, key)))
            return self._built[value, key]
        if stays_whole or (not isinstance(op, CONTROL) and operand_dims(op, key) is None):
            return self._slice(value, key)
        if isinstance(op, scf.While) and (value, key) not in self._built:
            self._carry(op, value, key)
        return super().of(value, key)

    def _dim_before(self, op: tt.Reshape, dim: int) -> int | None:
        """The source's dimension whose pieces hold the same elements, although it is split or merged."""
        old, span = op.src.type.shape, math.prod(op.result.type.shape[dim:])
        return next((d for d, size in enumerate(old) if math.prod(old[d:]) == span and size % self.count == 0), None)

    def _carry(self, loop: scf.While, value: Value, dim: int) -> None:
        """Takes a piece into the loop's test, or from there into its body and its results.

        A blank holds the place of what is handed over, which may be computed from the piece itself.
        """
        type, enters = self.type_of(value, dim), value in loop.before.args
        end, blank = (loop.after if enters else loop.before).terminator, Builder.before(loop)(arith.Poison(type))
        assert isinstance(end, scf.Yield | scf.Condition)
        if enters:
            first = self.of(loop.inits[value.index], dim)
            loop.inits = (*loop.inits, first)
            self._built[value, dim] = loop.before.add_arg(type)
        else:
            self._built[loop.after.args[value.index], dim] = loop.after.add_arg(type)
            self._built[loop.results[value.index], dim] = loop.add_result(type)
        end.values = (*end.values, blank)
        blank.replace_with(self.of(end.values[value.index], dim))

    def _slice(self, value: Value, dim: int) -> Value:
        """A tile that cannot be computed in pieces stays whole, but what follows it need not."""
        if isinstance(value.type.element, PointerType):
            raise NoTwin
        b, type = Builder.after_value(value), self.type_of(value, dim)
        starts = [self.start(b, size) if d == dim else arith.constant(b, 0) for d, size in enumerate(type.shape)]
        return b(tt.ExtractSlice(value, starts, (1,) * type.rank, type))

    def narrowed(self, op: Op, key: int) -> Op:
        if isinstance(op, tt.Access):
            self.accesses.append((op, key))
        return super().narrowed(op, key)

    def add_sink(self, sink: Op, dim: int) -> None:
        if not isinstance(sink, tt.Reduce):
            return self.new_sinks.append(self.narrowed(sink, dim))
        piece = tt.Reduce([self.of(source, dim) for source in sink.srcs], sink.axis, sink.combiner.clone({}))
        self.new_sinks.append(Builder.before(sink).insert(piece))

    def moving(self) -> list[Op]:
        """In order, the ops that go into the loop: the new ones, and the loops and branches that now give pieces."""
        changed = [op for op in self.kernel.body.walk() if self.old.get(op) != len(op.results)]
        return [op for op in changed if op.parent.owner in self.enclosing]

    def guards(self, analysis: AccessAnalysis) -> list[Expr] | None:
        """Those under which the loop keeps the order of every two accesses that depend on each other."""
        inside = [op for top in self.moving() for op in top.walk() if isinstance(op, tt.Access)]
        if any(may_conflict(analysis, access, other) for access in inside for other in self._passed_by(access)):
            return None
        cut, guards = {access for access, _ in self.accesses}, list[Expr]()
        # A rebuilt loop also repeats, for every piece, the loads that it does not cut.
        if any(share_memory(analysis, op, sink) for op in inside if op in self.old for sink in cut if _is_write(sink)):
            return None
        for (first, first_dim), (second, second_dim) in itertools.combinations(self.accesses, 2):
            if share_memory(analysis, first, second):
                if (apart := _pieces_apart(analysis, (first, second), (first_dim, second_dim))) is None:
                    return None
                guards += apart
        return guards

    def _passed_by(self, access: Op) -> Iterator[Op]:
        """The old ops that may run between an access's place and the loop's."""
        order = list(self.kernel.body.walk())
        entered = [op for op in self.sinks[-1].ancestors() if op is not self.kernel and self.kernel.contains(op)]
        entered = [op for op in entered if not op.contains(access)]
        between = order[order.index(access) : order.index(self.sinks[-1])]
        passed = [*(op for op in between if op not in self.sinks), *(entered[-1].walk() if entered else ())]
        return (op for op in passed if op in self.old and not op.regions)

    def build_loop(self, dim: int) -> None:
        sink, moving = self.sinks[-1], self.moving()
        b, results = Builder.before(sink), sink.results if isinstance(sink, tt.Reduce) else []
        first, end, step = (arith.constant(b, number) for number in (0, self.count, 1))
        loop = b.insert(scf.For.empty(first, end, step, [arith.constant(b, 0, result.type) for result in results]))
        mapping = {self.index: loop.index}
        with b.inside(loop.body):
            pieces = [b.insert(op.clone(mapping)) for op in moving][-1].results
            self.index = loop.index
            b.insert(
                scf.Yield(self._gathered(b, sink, dim, loop.carried, pieces) if isinstance(sink, tt.Reduce) else ())
            )
        for result, whole in zip(results, loop.results, strict=True):
            result.replace_with(whole)
        for op in self.sinks:
            op.erase()

    def _gathered(self, b: Builder, op: tt.Reduce, dim: int, so_far: list[Value], pieces: list[Value]) -> list[Value]:
        if dim == op.axis:
            is_first = build.compare(b, "eq", self.index, 0)
            totals = combined(b, op, so_far, pieces)
            return [b(arith.Select(is_first, piece, total)) for piece, total in zip(pieces, totals, strict=True)]
        shape, along = pieces[0].type.shape, dim - (dim > op.axis)
        starts = [self.start(b, size) if d == along else arith.constant(b, 0) for d, size in enumerate(shape)]
        return [b(tt.InsertSlice(x, starts, (1,) * len(shape), whole)) for x, whole in zip(pieces, so_far, strict=True)]


def _pieces_apart(analysis: AccessAnalysis, ops: Sequence[tt.Access], dims: Sequence[int]) -> list[Expr] | None:
    """The guards under which no piece of one access meets another piece of the other."""
    first, second = map(analysis.box, ops)
    if first is None or second is None or first.base is not second.base:
        return None
    along = {
        (box.dimensions[dim].size, box.dimensions[dim].stride) for box, dim in zip((first, second), dims, strict=True)
    }
    distance = (origin_of(first) - first.carry - origin_of(second) + second.carry).constant
    if distance is None or len(along) > 1:
        return None
    guards = [*first.guards, *second.guards, *first.no_wrap, *second.no_wrap]
    for box, dim, lead in zip((first, second), dims, (distance, -distance), strict=True):
        others = [*box.dimensions[:dim], *box.dimensions[dim + 1 :]]
        if (found := clears(analysis, box.dimensions[dim].stride, others, max(lead, 0))) is None:
            return None
        guards += found
    return guards


def _shape(sink: Op) -> tuple[int, ...]:
    return sink.operands[0].type.shape


def _choices(sink: Op, wanted: float) -> Iterator[tuple[int, int]]:
    """Each dimension that can be cut, best first, with the fewest pieces that are enough or else the most."""
    shape, has_dot = _shape(sink), any(isinstance(value.op, tt.Dot) for value in _sources([sink]))
    for dim in sorted(range(len(shape)), key=lambda dim: -shape[dim] * has_dot):
        least = _SHORTEST_ROW if dim >= len(shape) - 1 - has_dot else 1
        counts = [count for count in range(2, shape[dim] // least + 1) if shape[dim] % count == 0]
        if isinstance(sink, tt.Reduce) and dim != sink.axis:  # Pieces of the results must be aligned.
            size = min(result.type.size * result.type.bits // 8 for result in sink.results)
            counts = [count for count in counts if size // count % npu.ALIGNMENT == 0]
        if counts:
            yield dim, next((count for count in counts if count >= wanted), counts[-1])


def _try(kernel: tt.Func, sinks: Sequence[Op], lead: Op, dim: int, count: int, assumptions: Assumptions) -> bool:
    size, cut = _shape(lead)[dim], _Cut(kernel, sinks, count)
    try:
        for sink in sinks:
            shape = _shape(sink)
            if size not in shape:
                raise NoTwin
            cut.add_sink(sink, dim if shape[dim : dim + 1] == (size,) else shape.index(size))
        before, after = (sum(value.type.size for value in _sources(ops)) for ops in (sinks, cut.new_sinks))
        analysis = AccessAnalysis(kernel, assumptions.speculate)
        guards = cut.guards(analysis) if after < _LEAST_GAIN * before else None
        if guards is None or (guards and not (assumptions.speculate or assumptions.positive_strides)):
            raise NoTwin
    except NoTwin:
        return False
    else:
        (assumptions.guards if assumptions.speculate else assumptions.stride_guards).extend(guards)
        cut.build_loop(dim)
        return True
    finally:
        for op in cut.new_sinks:
            op.erase()


def _publishes(sinks: Sequence[Op]) -> bool:
    """Whether an atomic releases a store before it. All of the store must then come before any piece of the atomic."""
    pairs = itertools.combinations(sinks, 2)
    return any(isinstance(a, tt.Store) and getattr(b, "sem", None) in ("release", "acq_rel") for a, b in pairs)


def _groups(sink: Op, most: int) -> Iterator[list[Op]]:
    """The sinks that might share one loop, so that they share their work and may update memory in place."""
    writes = [op for op in sink.parent if _is_write(op) and _shape(op)] if _is_write(sink) else [sink]
    groups = dict.fromkeys([tuple(writes), tuple(op for op in writes if _largest([op]) > most), (sink,)])
    yield from (list(group) for group in groups if not _publishes(group))


def _cut(module: Module, sink: Op, most: int, assumptions: Assumptions) -> bool:
    choices = list(_choices(sink, _largest([sink]) / most)) if _shape(sink) and _largest([sink]) > most else []
    for group, (dim, count) in itertools.product(_groups(sink, most) if choices else (), choices):
        is_cut = sink.is_attached and _try(tt.kernel_of(module), group, sink, dim, count, assumptions)
        dce(module)
        if is_cut:
            return True
    return False


def cut_tiles(module: Module, most: int, assumptions: Assumptions) -> bool:
    """Cuts, where it can, the tiles that have more than `most` elements, and says whether it could cut any."""
    for sweep in range(_SWEEPS):
        # Writes go first: a reduction along their rows then goes with them.
        sinks = sorted(reversed(_sinks(tt.kernel_of(module))), key=lambda op: isinstance(op, tt.Reduce))
        if not sum(_cut(module, sink, most, assumptions) for sink in sinks if sink.is_attached):
            return sweep > 0
    return True
