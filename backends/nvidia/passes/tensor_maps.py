"""Describes a tile of global memory in the terms of the copy engine: an array that the launcher can build, and indices.

A descriptor is such an array already. A box of plain pointers is not: its mask cuts it where the program says, and
it starts at any address that the program computes.

* Where the mask is a bound that the launcher knows, as in `row < M`, that is the array's length, and `row` the index.
* Along any other dimension the array is exactly as long as the tile. To keep only `n` of its `size` rows, the copy
  starts at row `size - n`, so that the others fall outside, where the engine reads zeros and writes nothing.
* Two leading dimensions, with strides of 16 bytes and 16 GiB, carry the rest of the address. Together they span all
  64 bits, so a negative offset wraps round. The base stays the argument itself: for a box that lies wholly outside
  the array, the engine still touches the base address.
"""

from __future__ import annotations

import dataclasses
import functools
import math
from collections.abc import Callable, Sequence
from dataclasses import dataclass

from tritium.backends import launch
from tritium.ir import expressions
from tritium.ir.core import Builder, Type, Value, i32, i64
from tritium.ir.expressions import Expr
from tritium.ir.gpu import ttg
from tritium.ir.gpu.accesses.coalescing import LINE_BYTES
from tritium.ir.tile import arith, build, scf, tt
from tritium.ir.tile.access import AccessAnalysis, Box, Dimension, Polynomial
from tritium.ir.tile.access.multiples import guards_for_multiple

ALIGNMENT = 16
MAX_BOX = 256
MAX_RANK = 5
_INDEX_BITS = 30
_BEYOND = 1 << _INDEX_BITS
"""An index that lies outside every array."""

DescriptorWrite = tt.DescriptorStore | tt.DescriptorReduce


@dataclass
class MappedTile:
    array: launch.TensorMap
    order: tuple[int, ...]
    """The tile's dimensions as they lie in the array."""
    inputs: list[Value]
    """The scalars from which `indices` computes."""
    indices: Callable[[Builder], list[Value]]
    guards: list[Expr]


def _can_copy(shape: Sequence[int], element: Type) -> bool:
    """Only the outermost dimension may be cut into several boxes, as only then is each one contiguous in a buffer."""
    middle = [size for size in shape[:-1] if size > 1][1:]
    return element.bits >= 8 and shape[-1] * element.itemsize >= ALIGNMENT and all(size <= MAX_BOX for size in middle)


def element_name(element: Type) -> str:
    return str(element) if str(element) in ("f16", "bf16", "f32", "f64") else f"i{element.bits}"


def movable(array: launch.TensorMap) -> launch.TensorMap:
    size = launch.constant(1 << _INDEX_BITS)
    strides = (launch.constant(ALIGNMENT << _INDEX_BITS), launch.constant(ALIGNMENT), *array.strides)
    return dataclasses.replace(array, shape=(size, size, *array.shape), strides=strides)


def moved_by(b: Builder, elements: Value, itemsize: int) -> list[Value]:
    fine = (ALIGNMENT // itemsize).bit_length() - 1
    shifted = (build.with_constant(b, arith.ShRSI, elements, shift) for shift in (fine + _INDEX_BITS, fine))
    return [build.with_constant(b, arith.AndI, build.resize(b, index, i32), 2**_INDEX_BITS - 1) for index in shifted]


def map_pointers(op: tt.Access, analysis: AccessAnalysis) -> MappedTile | str:
    """Where the tile of `op` lies in a tensor map, or the reason why there is none."""
    tile = op.data_type
    widths = ttg.AccessFacts.of(op).vector_widths
    inner = max(range(tile.rank), key=widths.__getitem__)
    order = (*(dim for dim in range(tile.rank) if dim != inner), inner)
    if widths[inner] * tile.itemsize < ALIGNMENT:
        return "its rows, or the edges of its mask, are not known to be aligned to 16 bytes"
    if tile.rank > MAX_RANK - 2 or not _can_copy([tile.shape[dim] for dim in order], tile.element):
        return "its shape does not suit the copy engine"
    box = analysis.box(op)
    if box is None or any(dimension.floors for dimension in box.dimensions) or box.dimensions[inner].stride != 1:
        return "its pointers and mask do not form a strided box"
    dimensions = [box.dimensions[dim] for dim in order]
    steps = [d.stride if d.size > 1 else Polynomial.of(ALIGNMENT) for d in dimensions[:-1]]
    strides = [step.on_host(analysis.ranges) for step in steps]
    known = [stride for stride in strides if stride is not None]
    if box.base.owner is not analysis.function.body or len(known) < len(strides):
        return "its base or its strides are not known at launch"
    fullness = [term for d in dimensions for term in _fills_tile(op, d, d is dimensions[-1], analysis)]
    if any(term.high == 0 for term in fullness):
        return "its mask leaves much of every tile empty"
    lengths = [_length(d, ALIGNMENT // tile.itemsize if d is dimensions[-1] else 1, box, analysis) for d in dimensions]
    array = launch.TensorMap(
        element_name(tile.element),
        launch.argument(box.base.index),
        tuple(launch.constant(d.size) if n is None else n for n, d in zip(lengths, dimensions, strict=True)),
        tuple(stride.low * tile.itemsize for stride in known),
        (),
    )
    offset = box.offset + box.carry
    parts = [offset, *(part for d in dimensions for part in (d.start, d.stride, *d.limits))]
    inputs = [*box.conditions, *(value for part in parts for value in part.values)]
    guards = [*box.guards, *box.no_wrap, *(guard for stride in known for guard in stride.guards)]
    guards += [term for term in fullness if term.low == 0]
    guards += [expressions.apply("le", length, _BEYOND) for length in lengths if length is not None]
    moves = bool(offset) or any(n is None and (d.start or d.limits) for n, d in zip(lengths, dimensions, strict=True))

    def indices(b: Builder) -> list[Value]:
        address, found = offset, []
        for dimension, length in zip(dimensions, lengths, strict=True):
            if length is None:
                found.append(_skipped(b, dimension))
                address += (dimension.start - Polynomial.of(found[-1])) * dimension.stride
            else:
                found.append(build.resize(b, _at_most(b, dimension.start.emit(b, i64), _BEYOND), i32))
        for condition in box.conditions:
            found[0] = b(arith.Select(condition, found[0], arith.constant(b, _BEYOND)))
        return [*moved_by(b, address.emit(b, i64), tile.itemsize), *found] if moves else found

    return MappedTile(movable(array) if moves else array, order, inputs, indices, guards)


def _fills_tile(op: tt.Access, dimension: Dimension, is_inner: bool, analysis: AccessAnalysis) -> list[Expr]:
    """The conditions that a dimension which a loop does not walk along is not much shorter than its tile.

    The engine is slower to fill a row with zeros than to copy it, which shows when every step of every program does.
    """
    loop = op.parent.owner
    if not isinstance(op, tt.Load) or not isinstance(loop, scf.For) or dimension.start.varies_in(loop):
        return []
    spare = LINE_BYTES // op.data_type.itemsize - 1 if is_inner else dimension.size // 8
    limits = (limit.on_host(analysis.ranges) for limit in dimension.limits)
    return [expressions.apply("le", dimension.size - spare, limit.low) for limit in limits if limit is not None]


def _length(dimension: Dimension, alignment: int, box: Box, analysis: AccessAnalysis) -> Expr | None:
    """The bound of a dimension, if the launcher knows it and `start` can be the index, with no more guards."""

    def is_index(term: Polynomial) -> bool:
        ((atoms, factor),) = term.terms.items()
        values = [atom for atom in atoms if isinstance(atom, Value)]
        factor *= math.prod(analysis.facts(value).common for value in values)
        return factor > 0 and factor % alignment == 0 and all(is_given(ranges.non_negative(x)) for x in values)

    def is_given(guards: Sequence[Expr] | None) -> bool:
        return guards is not None and all(guard in box.guards or guard in analysis.guards for guard in guards)

    ranges = analysis.ranges
    limits = [limit.on_host(ranges) for limit in dimension.limits]
    bounds = [limit.low for limit in limits if limit is not None and is_given(limit.guards)]
    if not bounds or len(bounds) < len(limits) or dimension.size == 1 or not all(map(is_index, dimension.start)):
        return None
    return functools.reduce(functools.partial(expressions.apply, "min"), bounds)


def _at_most(b: Builder, value: Value, most: int) -> Value:
    return build.with_constant(b, arith.MinSI, value, most)


def _skipped(b: Builder, dimension: Dimension) -> Value:
    """How many of the tile's rows lie beyond the limits."""
    skip = arith.constant(b, 0, i64)
    for limit in dimension.limits:
        skip = b(arith.MaxSI(skip, (dimension.start + dimension.size - limit).emit_saturated(b)))
    return build.resize(b, _at_most(b, skip, dimension.size), i32)


def _as_index(b: Builder, offset: Value) -> Value:
    """The engine's indices have 32 bits. A longer offset is cut to one that lies outside the array too."""
    if offset.type is i32:
        return offset
    return build.resize(b, build.with_constant(b, arith.MaxSI, _at_most(b, offset, _BEYOND), -_BEYOND), i32)


def map_descriptor(op: tt.DescriptorLoad | DescriptorWrite, analysis: AccessAnalysis) -> MappedTile | str:
    made, tile = op.desc.op, op.block
    if not isinstance(made, tt.MakeTensorDesc):
        return "its descriptor is chosen at run time"
    base, offsets = made.base, []
    while isinstance(base.op, tt.AddPtr):
        offsets.append(base.op.offset)
        base = base.op.ptr
    sizes = [analysis.ranges.interval(value) for value in (*made.shape, *made.strides[:-1])]
    known = [size for size in sizes if size is not None and size.is_exact]
    if base.owner is not analysis.function.body or len(known) < len(sizes):
        return "its base, shape or strides are not known at launch"
    moved = op.value.type if isinstance(op, DescriptorWrite) else op.result.type
    if tile.rank > MAX_RANK - 2 * bool(offsets) or not _can_copy(tile.shape, tile.element) or moved.shape != tile.shape:
        return "its shape does not suit the copy engine"
    # The engine traps on either of these.
    aligned = guards_for_multiple(op.indices[-1], ALIGNMENT // tile.itemsize, analysis.facts, analysis.ranges)
    if aligned is None:
        return "its first column may not lie at a multiple of 16 bytes"
    signs = [analysis.ranges.non_negative(index) for index in op.indices if isinstance(op, DescriptorWrite)]
    if None in signs:
        return "its offsets may be negative"
    terms = [size.low for size in known]
    strides = tuple(stride * tile.itemsize for stride in terms[tile.rank :])
    array = launch.TensorMap(
        element_name(tile.element),
        launch.argument(base.index),
        tuple(terms[: tile.rank]),
        strides,
        (),
        fill=made.padding,
    )

    def indices(b: Builder) -> list[Value]:
        own = [_as_index(b, index) for index in op.indices]
        if not offsets:
            return own
        total = sum(map(Polynomial.of, offsets), Polynomial())
        return [*moved_by(b, total.emit(b, i64), tile.itemsize), *own]

    guards = [*aligned, *(guard for group in (*signs, *(size.guards for size in known)) for guard in group or ())]
    guards += [size <= _BEYOND for size, index in zip(terms, op.indices, strict=False) if index.type is i64]
    return MappedTile(
        movable(array) if offsets else array, tuple(range(tile.rank)), [*offsets, *op.indices], indices, guards
    )
