"""Builds loops over a tile's elements, for what the vector unit cannot do."""

from __future__ import annotations

from collections.abc import Callable, Iterator, Sequence
from contextlib import ExitStack, contextmanager

from tritium.backends.ascend import npu
from tritium.ir.core import Builder, IntType, Region, Type, Value, i1, i8
from tritium.ir.tile import arith, build, scf, tt
from tritium.ir.tile.access.linear import source_dimensions

_MOST_RECOMPUTED = 12
"""How many ops deep `sample` follows a tensor's definition."""


@contextmanager
def _filling(b: Builder, region: Region) -> Iterator[None]:
    with b.inside(region):
        yield
        b.insert(scf.Yield())


@contextmanager
def each_index(b: Builder, shape: Sequence[int]) -> Iterator[list[Value]]:
    """What is built inside runs for each index of the shape."""
    with ExitStack() as loops:
        indices = []
        for size in shape:
            indices.append(arith.constant(b, 0))
            if size > 1:
                loop = b.insert(scf.For.empty(indices[-1], arith.constant(b, size), arith.constant(b, 1)))
                indices[-1] = loop.index
                loops.enter_context(_filling(b, loop.body))
        yield indices


@contextmanager
def when(b: Builder, condition: Value | None) -> Iterator[None]:
    """What is built inside runs only if the condition holds, or if there is none."""
    if condition is None:
        yield
        return
    branch = b.insert(scf.If(condition, Region(), Region()))
    branch.otherwise.insert(scf.Yield())
    with _filling(b, branch.then):
        yield


def source_index(b: Builder, op: tt.Rearrange, indices: Sequence[Value]) -> list[Value] | None:
    """Where an element of a repeated or permuted tensor comes from."""
    dims = source_dimensions(op)
    if dims is None:
        return None
    return [indices[dims.index(dim)] if dim in dims else arith.constant(b, 0) for dim in range(op.src.type.rank)]


def sample(b: Builder, value: Value, indices: Sequence[Value], depth: int = _MOST_RECOMPUTED) -> Value:
    """One element. Index arithmetic is redone on scalars, so that its tensors need no room on the chip."""
    op, element = value.op, value.type.element
    if not value.type.shape:
        return value
    if isinstance(op, arith.Constant):
        return arith.constant(b, op.value, element)
    if isinstance(op, tt.MakeRange):
        return build.with_constant(b, arith.AddI, indices[0], op.start)
    if isinstance(op, tt.Rearrange) and (source := source_index(b, op, indices)) is not None:
        return sample(b, op.src, source, depth)
    is_arithmetic = isinstance(op, arith.Uniform | arith.Compare | arith.Cast | arith.Select)
    if op and is_arithmetic and depth and all(isinstance(v.type.element, IntType) for v in (value, *op.operands)):
        copy = op.clone({operand: sample(b, operand, indices, depth - 1) for operand in op.operands})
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
    buffers = [b(npu.Alloc(npu.BufferType(t.with_element(i8) if t.element is i1 else t))) for t in types]
    with each_index(b, types[0].shape) as indices:
        for buffer, value in zip(buffers, compute(indices), strict=True):
            b.insert(npu.SetElement(buffer, indices, build.resize(b, value, i8, False) if value.type is i1 else value))
    tensors = [b(npu.Freeze(buffer)) for buffer in buffers]
    return [build.compare(b, "ne", x, 0) if t.element is i1 else x for x, t in zip(tensors, types, strict=True)]
