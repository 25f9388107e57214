"""Builds loops over a tile's elements, for what the vector unit cannot do."""

from __future__ import annotations

from collections.abc import Callable, Iterator, Sequence
from contextlib import ExitStack, contextmanager

from tritium.backends.ascend import npu
from tritium.ir.core import Builder, IntType, Op, Region, Type, Value, f32, i1, i8, i32
from tritium.ir.tile import arith, build, math, scf, tt
from tritium.ir.tile.access.linear import source_dimensions

_MOST_RECOMPUTED = 12
"""How many ops deep `element_at` follows a tensor's definition."""
_FLOAT_INDEXING = (arith.SIToFP, arith.FPToSI, arith.MulF, math.Floor, tt.ClampF)
"""No sum: if CANN's last compiler fused it with a product, it would round otherwise than the same sum in a tile."""


class TileBuilder:
    """A tensor that loops fill in piece by piece. `value` is what it holds at the builder's place."""

    def __init__(self, b: Builder, type: Type) -> None:
        self._b, self._is_boolean = b, type.element is i1
        self.value = b(arith.Poison(type.with_element(i8) if self._is_boolean else type))

    @classmethod
    def holding(cls, b: Builder, value: Value) -> TileBuilder:
        """One that starts from a tensor or a scalar."""
        tile = cls(b, value.type)
        tile.value = build.resize(b, value, i8, signed=False) if tile._is_boolean else value
        return tile

    def set(self, indices: Sequence[Value], piece: Value) -> None:
        """Puts in an element, or a slice that starts at the indices."""
        b = self._b
        piece = build.resize(b, piece, i8, signed=False) if self._is_boolean else piece
        if not indices:
            self.value = piece
        elif piece.type.shape:
            self.value = b(tt.InsertSlice(piece, indices, (1,) * len(indices), self.value))
        else:
            self.value = b(npu.WithElement(self.value, indices, piece))

    def get(self, indices: Sequence[Value]) -> Value:
        stored = self._b(npu.Element(self.value, indices)) if indices else self.value
        return build.compare(self._b, "ne", stored, 0) if self._is_boolean else stored

    def finish(self) -> Value:
        return build.compare(self._b, "ne", self.value, 0) if self._is_boolean else self.value


@contextmanager
def counting(b: Builder, start: int, end: int | Value, tiles: Sequence[TileBuilder]) -> Iterator[Value]:
    """What is built inside runs for each number of the range, and may fill in the tiles."""
    bounds = (bound if isinstance(bound, Value) else arith.constant(b, bound) for bound in (start, end, 1))
    loop = b.insert(scf.For.empty(next(bounds), next(bounds), next(bounds), [tile.value for tile in tiles]))
    loop.attrs[npu.PIECEWISE] = True
    for tile, carried in zip(tiles, loop.carried, strict=True):
        tile.value = carried
    with b.inside(loop.body):
        yield loop.index
        b.insert(scf.Yield([tile.value for tile in tiles]))
    for tile, result in zip(tiles, loop.results, strict=True):
        tile.value = result


@contextmanager
def each_index(b: Builder, shape: Sequence[int], tiles: Sequence[TileBuilder]) -> Iterator[list[Value]]:
    with ExitStack() as loops:
        yield [loops.enter_context(counting(b, 0, size, tiles)) if size > 1 else arith.constant(b, 0) for size in shape]


def when(
    b: Builder, condition: Value | None, action: Callable[[], Value | None], otherwise: Value | None = None
) -> Value | None:
    """Builds an action that runs unless the condition is false. `otherwise` then stands in for its result."""
    if condition is None:
        return action()
    branch = b.insert(scf.If(condition, Region(), Region(), [otherwise.type] if otherwise else []))
    with b.inside(branch.then):
        result = action()
        b.insert(scf.Yield([result] if result else []))
    branch.otherwise.insert(scf.Yield([otherwise] if otherwise else []))
    return otherwise and branch.result


def source_index(b: Builder, op: tt.Rearrange, indices: Sequence[Value]) -> list[Value] | None:
    """Where an element of a repeated or permuted tensor comes from."""
    dims = source_dimensions(op)
    if dims is None:
        return None
    return [indices[dims.index(dim)] if dim in dims else arith.constant(b, 0) for dim in range(op.src.type.rank)]


def is_scalar_work(op: Op, floats: bool = False) -> bool:
    """Whether `element_at` computes an op again."""
    elements = {value.type.element for value in (*op.operands, *op.results)}
    if all(isinstance(element, IntType) for element in elements):
        return isinstance(op, arith.Uniform | arith.Compare | arith.Cast | arith.Select)
    return floats and isinstance(op, _FLOAT_INDEXING) and elements <= {f32, i32}


def element_at(
    b: Builder, value: Value, indices: Sequence[Value], depth: int = _MOST_RECOMPUTED, floats: bool = False
) -> Value:
    """One element. Index arithmetic is redone on scalars, so that its tensors need no room on the chip.

    With `floats`, so are the coordinates that a kernel which resamples an image computes in float32.
    """
    op, element = value.op, value.type.element
    if not value.type.shape:
        return value
    if isinstance(op, arith.Constant):
        return arith.constant(b, op.value, element)
    if isinstance(op, tt.MakeRange):
        return build.with_constant(b, arith.AddI, indices[0], op.start)
    if isinstance(op, tt.Rearrange) and (source := source_index(b, op, indices)) is not None:
        return element_at(b, op.src, source, depth, floats)
    if isinstance(op, tt.ExtractSlice) and op.result.type.size == 1:
        return element_at(b, op.src, op.offsets, depth, floats)
    if op and depth and is_scalar_work(op, floats):
        copy = op.clone({operand: element_at(b, operand, indices, depth - 1, floats) for operand in op.operands})
        copy.attrs.clear()
        copy.result.type = element
        return b(copy)
    if element is i1:
        # Booleans are packed as bits, which the scalar unit cannot address.
        wide = build.resize(Builder.after_value(value), value, i8, signed=False)
        return build.compare(b, "ne", b(npu.Element(wide, indices)), 0)
    return b(npu.Element(value, indices))


def tabulate(b: Builder, types: Sequence[Type], compute: Callable[[list[Value]], Sequence[Value]]) -> list[Value]:
    """Tensors of one shape, whose elements `compute` gives one index at a time."""
    tiles = [TileBuilder(b, type) for type in types]
    with each_index(b, types[0].shape, tiles) as indices:
        for tile, value in zip(tiles, compute(indices), strict=True):
            tile.set(indices, value)
    return [tile.finish() for tile in tiles]


def reduce_by_element(b: Builder, op: tt.Reduce, firsts: Sequence[Value], start: int, end: int | Value) -> list[Value]:
    """Combines with `firsts`, which have the results' types, the elements from `start` to `end` along the axis."""
    tiles = [TileBuilder.holding(b, value) for value in firsts]
    with counting(b, start, end, tiles) as step, each_index(b, firsts[0].type.shape, tiles) as index:
        elements = [element_at(b, source, [*index[: op.axis], step, *index[op.axis :]]) for source in op.srcs]
        totals = b.inline(op.combiner, [*(tile.get(index) for tile in tiles), *elements])
        for tile, total in zip(tiles, totals, strict=True):
            tile.set(index, total)
    return [tile.finish() for tile in tiles]


def one_by_one(op: tt.Reduce) -> list[Value]:
    """The results of a reduction, by the scalar unit. That takes no room but theirs."""
    b, axis, types = Builder.before(op), op.axis, [result.type for result in op.results]

    def firsts(index: list[Value]) -> list[Value]:
        return [element_at(b, source, [*index[:axis], arith.constant(b, 0), *index[axis:]]) for source in op.srcs]

    starts = tabulate(b, types, firsts) if types[0].shape else firsts([])
    return reduce_by_element(b, op, starts, 1, op.srcs[0].type.shape[axis])
