"""Chooses the instruction for each dot, and routes the operands that come from memory through shared memory.

    %a = tt.load %p                    %a = tt.load %p
    %d = tt.dot %a, %b, %c      =>     %s = ttg.local_alloc %a
                                       %f = ttg.local_load %s
                                       %d = ttg.mma %f, %b, %c {instruction = ...}

Pipelining then only has to replace the first two ops by a copy that was started earlier.
"""

from __future__ import annotations

import math
from collections import defaultdict
from collections.abc import Callable, Iterable, Sequence
from dataclasses import dataclass

from tritium.ir.core import (
    Builder,
    CompileError,
    Fact,
    FloatType,
    Module,
    Op,
    Remark,
    Type,
    Value,
    erase_dead,
    f16,
    f32,
    register_pass,
)
from tritium.ir.gpu import ttg
from tritium.ir.gpu.accesses.coalescing import VECTOR_BYTES, fastest_dim
from tritium.ir.gpu.chips.matrix import FMA, MatrixInstruction, fma_steps, operand_layout, spread
from tritium.ir.gpu.layouts import SharedLayout
from tritium.ir.gpu.ttg import Mma
from tritium.ir.tile import arith, scf, tt

MOST_KEPT_BYTES = 256
"""Of a loop's operands in one thread: a quarter of its registers."""
READ_AGAIN_SHARE = 3 / 4
"""If the operands take more of shared memory than this, one that never changes must give up its buffer."""


class Operand:
    """An operand of a dot, seen through the transpositions and reshapes that lead to it from `source`."""

    def __init__(self, value: Value) -> None:
        self.value = self.source = value
        self.views: list[Op] = []
        while isinstance(view := self.source.op, tt.Trans | tt.Reshape):
            self.views.insert(0, view)
            self.source = view.src

    @property
    def is_loaded(self) -> bool:
        return ttg.AccessFacts.find(self.source.op) is not None

    @property
    def _inner(self) -> int:
        return fastest_dim(self.source.op) if self.source.op and self.is_loaded else self.source.type.rank - 1

    def as_loaded(self) -> SharedLayout:
        """The placement of the operand in a buffer whose rows are those of global memory, or else of the source."""
        type = self.source.type
        return self._viewed(SharedLayout.swizzled(type.shape, type.itemsize, self._inner))

    def _viewed(self, placement: SharedLayout) -> SharedLayout:
        for view in self.views:
            shape = view.result.type.shape
            placement = placement.transposed(view.order) if isinstance(view, tt.Trans) else placement.reshaped(shape)
        return placement

    def stage_as_loaded(self) -> Value:
        type, buffer = self.source.type, stage(self.source, self._inner)
        if not self.views:
            return buffer
        return Builder.after_value(buffer)(ttg.Reinterpret(buffer, ttg.BufferType(type.element, self.as_loaded())))


def stage(tile: Value, inner: int) -> Value:
    """A buffer that holds `tile` with `inner` contiguous, filled as soon as the tile exists and shared by its dots."""
    type = ttg.BufferType(tile.type.element, SharedLayout.swizzled(tile.type.shape, tile.type.itemsize, inner))
    for user in tile.users:
        if isinstance(user, ttg.LocalAlloc) and user.result_type is type:
            return user.result
    return Builder.after_value(tile)(ttg.LocalAlloc(tile, type))


def allows_reduced_precision(dot: tt.Dot) -> bool:
    return dot.a.type.element is f32 and dot.precision != "ieee"


def _readers(op: Op) -> list[Op]:
    """The ops that use what `op` gives, in the same iteration."""
    results = op.parent.owner.results if op.is_terminator and isinstance(op.parent.owner, scf.If) else op.results
    return [user for result in results for user in result.users]


def _reach(starts: Iterable[Op], step: Callable[[Op], Iterable[Op]]) -> set[Op]:
    seen: set[Op] = set()
    pending = list(starts)
    while pending:
        if (op := pending.pop()) not in seen:
            seen.add(op)
            pending += step(op)
    return seen


def chained_dots(module: Module) -> set[Op]:
    """The dots whose rows should stay with one warp: they feed another's left operand, or are fed so."""
    dots = list(module.body.find(tt.Dot))
    after, sources = _reach(dots, _readers), defaultdict[Op, list[Op]](list)
    for op in after:
        for reader in _readers(op):
            sources[reader].append(op)
    fed = {dot: left for dot in dots if (left := dot.a.op) is not None and left in after}
    return _reach(fed.values(), sources.__getitem__).intersection(dots).union(fed)


def _instruction_for(
    dot: tt.Dot, types: tuple[Type, ...], table: Sequence[MatrixInstruction]
) -> MatrixInstruction | None:
    (rows, columns), depth = dot.c.type.shape[-2:], dot.a.type.shape[-1]
    suitable = [
        row
        for row in table
        if row.types == types and row.k <= depth and (allows_reduced_precision(dot) or not row.reduced_precision)
    ]
    return min(suitable, key=lambda row: max(1, row.m // rows) * max(1, row.n // columns), default=None)


def is_invariant(value: Value, dot: Op) -> bool:
    loop = scf.loop_around(dot)
    return loop is not None and not loop.contains(value)


def holders(steps: Sequence[tuple[int, int, int]], side: int) -> int:
    """How many warps hold each element of the left operand, whose `side` is 1, or of the right one."""
    return 1 << sum(not (step[0] or step[side]) for step in steps)


class Invariants:
    """The operands that each loop's dots share among all its iterations."""

    def __init__(self, module: Module) -> None:
        self._sources = defaultdict[Op | None, set[Value]](set)
        for dot in module.body.find(tt.Dot):
            sources = (Operand(value).source for value in (dot.a, dot.b) if is_invariant(value, dot))
            self._sources[scf.loop_around(dot)].update(sources)

    def would_spill(self, operand: Value, dot: Op, copies: int, threads: int) -> bool:
        """If it were held in registers throughout the loop, as would any others of its size."""
        size = operand.type.nbytes
        alike = sum(source.type.nbytes == size for source in self._sources[scf.loop_around(dot)])
        return size * copies * (alike if is_invariant(operand, dot) else 1) > MOST_KEPT_BYTES * threads


def in_registers(value: Value, dot: Op, may_keep: bool = True) -> Value:
    """An operand of `dot`, read back from a buffer if it comes from memory: before the loop, if it may be kept."""
    operand = Operand(value)
    if not operand.is_loaded:
        return value
    buffer = operand.stage_as_loaded()
    is_kept = may_keep and is_invariant(buffer, dot)
    return (Builder.after_value(buffer) if is_kept else Builder.before(dot))(ttg.LocalLoad(buffer))


def cast_element(b: Builder, value: Value, element: Type) -> Value:
    old, new = value.type, value.type.with_element(element)
    if old is new:
        return value
    if not isinstance(element, FloatType):
        return b(arith.ExtSI(value, new))
    if old.bits == 8:
        return b(tt.FpToFp(value, new))
    return b(arith.ExtF(value, new) if new.bits > old.bits else arith.TruncF(value, new))


def choose_instruction(
    dot: tt.Dot, table: Sequence[MatrixInstruction]
) -> tuple[MatrixInstruction | None, tuple[Type, ...]]:
    """The instruction for `dot`, and its types: the dot's own, or wider ones that hold the same numbers."""
    a, b, c = (operand.type.element for operand in dot.operands)
    halves = tuple(f16 if isinstance(type, FloatType) and type.bits == 8 else type for type in (a, b))
    wide = f32 if isinstance(c, FloatType) and c.bits < 32 else c
    for types in ((a, b, c), (*halves, c), (a, b, wide), (*halves, wide)):
        if row := _instruction_for(dot, types, table):
            return row, types
    return None, (wide,) * 3


def warp_steps(dot: tt.Dot, row: MatrixInstruction, warps: int, is_chained: bool) -> Sequence[tuple[int, int, int]]:
    """How so many warps share `dot`. Those with the same columns all hold the same part of its right operand."""
    is_computed = Operand(dot.a).is_loaded and not (Operand(dot.b).is_loaded or is_invariant(dot.b, dot))
    columns_first = is_computed and ttg.KernelInfo.around(dot).chip.splits_computed_operands
    return spread(dot.c.type.shape, (row.m, row.n), warps, is_chained, columns_first)


@dataclass(frozen=True)
class PreferredInstruction(Fact, key="ttg.instruction"):
    """The row of the chip's table that a vendor has chosen for a dot."""

    name: str
    whole_rows: bool = False
    """Warps that have no rows of their own repeat another's products, rather than take some of its columns."""


@register_pass("select-dots", takes=ttg.Phase.ANNOTATED, leaves=ttg.Phase.SELECTED)
def select_dots(module: Module, stage_operands: bool = True) -> None:
    """Turns every dot into `ttg.mma`, with the chip's instruction that suits it best.

    Without `stage_operands` no operand gets a buffer. It is converted like any tensor, in pieces if it is large.
    """
    chip, is_roomy = ttg.KernelInfo.of(module).chip, stage_operands and has_room_for_operands(module)
    chained, dots = chained_dots(module), list(module.body.find(tt.Dot))
    may_read_again, invariants = has_room_for_operands(module, READ_AGAIN_SHARE), Invariants(module)
    for dot in dots:
        preferred, b = PreferredInstruction.find(dot), Builder.before(dot)
        table = [row for row in chip.instructions() if not preferred or row.name == preferred.name]
        row, types = choose_instruction(dot, table)
        if row and (flaw := row.flaw(chip.lanes)):
            raise CompileError(f"{chip.target} describes {row.name} wrongly: {flaw}", dot.location)
        if row is None and is_roomy:
            total = _multiply_in_steps(dot, types)
        else:
            shape, (lanes, warps) = dot.c.type.shape, ttg.KernelInfo.threads_at(dot)
            steps = warp_steps(dot, row, warps, dot in chained) if row else fma_steps(shape, lanes * warps)
            if preferred and preferred.whole_rows:
                steps = [(batch, down, 0) for batch, down, _ in steps]
            operands = list(dot.operands)
            # What is there all along is read last, behind the wait for the other operand.
            sides = sorted(enumerate((dot.a, dot.b), 1), key=lambda pair: is_invariant(pair[1], dot))
            for side, value in sides if stage_operands else ():
                is_large = invariants.would_spill(value, dot, holders(steps, side), lanes * warps)
                operands[side - 1] = in_registers(value, dot, may_keep=not (may_read_again and is_large))
            total = _multiply(dot, operands, types, row or FMA, steps)
        assert total.op is not None
        Remark.add(total.op, row.name if row else "multiply-adds: no matrix instruction suits these types and sizes")
        dot.replace_with(cast_element(b, total, dot.c.type.element))
    if dots:
        erase_dead(module.body)


def _multiply(
    dot: tt.Dot,
    operands: Sequence[Value],
    types: Sequence[Type],
    row: MatrixInstruction,
    steps: Sequence[tuple[int, int, int]],
) -> Value:
    b, (lanes, _) = Builder.before(dot), ttg.KernelInfo.threads_at(dot)
    sides = zip(operands, (row.a, row.b, row.c), [(1, 0), (0, 1), (1, 1)], strict=True)
    threads = [
        operand_layout(value.type.shape, fragment, steps, lanes, keep).threads for value, fragment, keep in sides
    ]
    x, y, z = (cast_element(b, operand, type) for operand, type in zip(operands, types, strict=True))
    return b(Mma(x, y, z, row.name, threads[0], threads[1], threads[2], lanes))


def has_room_for_operands(module: Module, share: float = 1 / 2) -> bool:
    """Whether such a share of shared memory could hold the operands of all the dots at once."""
    tiles = {Operand(value).source for dot in module.body.find(tt.Dot) for value in (dot.a, dot.b)}
    needed = sum(tile.type.nbytes for tile in tiles)
    return needed <= share * ttg.KernelInfo.of(module).chip.shared_bytes


def _multiply_in_steps(dot: tt.Dot, types: Sequence[Type]) -> Value:
    """Without matrix units a thread needs whole rows and columns, so it reads them from buffers a vector at a time."""
    b, depth = Builder.before(dot), dot.a.type.shape[-1]
    left, right = (Operand(value).stage_as_loaded() for value in (dot.a, dot.b))
    rank, step = dot.c.type.rank, min(depth, max(1, VECTOR_BYTES // dot.a.type.itemsize))
    has_rows = ttg.buffer_type(right).placement.offsets[0] == 1
    steps = fma_steps(dot.c.type.shape, math.prod(ttg.KernelInfo.threads_at(dot)), run=4 if has_rows else 1)

    def read(buffer: Value, dim: int, first: int) -> Value:
        sizes = [step if axis == dim else size for axis, size in enumerate(ttg.buffer_type(buffer).placement.shape)]
        return b(ttg.LocalLoad(b(ttg.Slice.of(buffer, [first * (axis == dim) for axis in range(rank)], sizes))))

    total = dot.c
    for first in range(0, depth, step):
        total = _multiply(dot, (read(left, rank - 1, first), read(right, rank - 2, first), total), types, FMA, steps)
    return total
