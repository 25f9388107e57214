"""The named layouts of shared memory. Each lists, for each bit of an offset, the element that lies there."""

from __future__ import annotations

import functools
import math
from collections.abc import Sequence
from dataclasses import dataclass, field, replace

from tritium.ir.gpu import layouts as ir
from tritium.ir.gpu.layouts import Shape, bits_of, coordinates, flatten, stride, union
from tritium.language.constants import unwrap
from tritium.language.gluon.named import NamedLayout, Step, along, extents, split_over_blocks
from tritium.language.types import dtype

_MAX_BOX = 256


class SharedLayout(NamedLayout):
    """Where each element of a tile lies in a buffer."""

    @property
    def dimensions(self) -> int:
        raise NotImplementedError

    def elements(self, part: Shape) -> Sequence[Step]:
        """For one block's part of the tile, the element at the offsets 1, 2, 4 and so on."""
        raise NotImplementedError

    def split(self, shape: Shape) -> tuple[Shape, tuple[int, ...]]:
        return split_over_blocks(shape, getattr(self, "cga_layout"))  # noqa: B009


def _inverse(indices: Sequence[int]) -> dict[int, int]:
    """Gauss-Jordan elimination: for each index bit the offset, from the index at each offset bit."""
    rows = [(index, 1 << position) for position, index in enumerate(indices)]
    for number in range(len(rows)):
        index, offset = rows[number]
        for other, (their_index, their_offset) in enumerate(rows):
            if other != number and their_index & index & -index:
                rows[other] = their_index ^ index, their_offset ^ offset
    return dict(rows)


@functools.lru_cache(maxsize=1024)
def placement(layout: SharedLayout, shape: Shape) -> ir.SharedLayout:
    """The IR's layout that a named one gives a shape."""
    layout.check_shape(shape, layout.dimensions)
    if isinstance(layout, NVMMASharedLayout) and layout.fp4_padded:
        return _with_gaps(layout, shape)
    part, blocks = layout.split(shape)
    steps = layout.elements(part)
    offsets = _inverse([flatten(shape, step) for step in steps])
    bits = bits_of(math.prod(shape) - 1)
    is_inside = all(distance < size for step in steps for distance, size in zip(step, shape, strict=True))
    if not is_inside or {*offsets} - {0} != {bit for bit in bits if not bit & union(blocks)}:
        raise layout.misfit(shape, "does not give each element one place")
    padding = tuple((interval, gap) for interval, gap in getattr(layout, "interval_padding_pairs", ()))
    built = ir.SharedLayout(shape, tuple(offsets.get(bit, 0) for bit in bits), padding, 0, blocks)
    if built.flaw:
        raise layout.misfit(shape, built.flaw)
    return built


def _with_gaps(layout: NVMMASharedLayout, shape: Shape) -> ir.SharedLayout:
    """Each eight bytes of a row are followed by a gap of eight."""
    plain, wide = layout.with_padding(shape)
    whole, gap = placement(plain, wide), 8 * stride(wide, layout.inner)
    offsets = tuple(offset for position, offset in enumerate(whole.offsets) if 1 << position != gap)
    return ir.SharedLayout(shape, offsets, blocks=layout.split(shape)[1])


def _in_order(part: Shape, order: Sequence[int]) -> list[Step]:
    return [step for dim in order for step in along(len(part), dim, part[dim])]


@dataclass(frozen=True, eq=False)
class SwizzledSharedLayout(SharedLayout):
    """Rows along `order[0]`, whose vectors of `vec` elements are XORed with `row // per_phase % max_phase`."""

    vec: int
    per_phase: int
    max_phase: int
    order: list[int]
    cga_layout: list[list[int]] = field(default_factory=list)

    def verify(self) -> None:
        self.require_powers("vec", "per_phase", "max_phase")
        self.require_order(self.order)

    @property
    def dimensions(self) -> int:
        return len(self.order)

    def elements(self, part: Shape) -> Sequence[Step]:
        inner, steps = self.order[0], [list(step) for step in _in_order(part, self.order)]
        for step in steps if len(part) > 1 else ():
            step[inner] ^= self.vec * (step[self.order[1]] // self.per_phase % self.max_phase) % part[inner]
        return steps


@functools.lru_cache(maxsize=1024)  # Programs ask before each launch.
def _widest_swizzle(shape: Shape, bits: int, transposed: bool, cga_layout: tuple[Shape, ...]) -> int:
    part, _ = split_over_blocks(shape, cga_layout)
    columns = part[0 if transposed else -1]
    widths = (128, 64, 32) if math.prod(part) // columns >= 8 else ()
    return next((width for width in widths if columns * bits // 8 % width == 0), 0)


@dataclass(frozen=True, eq=False)
class NVMMASharedLayout(SharedLayout):
    """What NVIDIA's copy engine writes and its tensor cores read: boxes whose rows have `swizzle_byte_width` bytes."""

    swizzle_byte_width: int
    element_bitwidth: int
    rank: int = 2
    transposed: bool = False
    fp4_padded: bool = False
    cga_layout: list[list[int]] = field(default_factory=list)

    def verify(self) -> None:
        width, bits = self.swizzle_byte_width, self.element_bitwidth
        self.require(width in (0, 32, 64, 128), f"needs a swizzle of 0, 32, 64 or 128 bytes, but got {width}")
        self.require(bits in (8, 16, 32, 64), f"needs elements of 8, 16, 32 or 64 bits, but got {bits}")
        self.require(not self.fp4_padded or (width, bits) == (128, 8), "with fp4_padded needs bytes, swizzled by 128")

    @staticmethod
    def get_default_for(
        block_shape: Sequence[int],
        dtype: dtype,
        transposed: bool = False,
        fp4_padded: bool = False,
        cga_layout: list[list[int]] | None = None,
    ) -> NVMMASharedLayout:
        """The widest swizzle that the shape allows."""
        shape, bits, blocks = unwrap(block_shape), unwrap(dtype).primitive_bitwidth, unwrap(cga_layout) or []
        width = _widest_swizzle(tuple(shape), bits << bool(fp4_padded), bool(transposed), tuple(map(tuple, blocks)))
        return NVMMASharedLayout(width, bits, len(shape), transposed, fp4_padded, blocks)

    @property
    def dimensions(self) -> int:
        return self.rank

    @property
    def inner(self) -> int:
        return 0 if self.transposed else self.rank - 1

    def with_padding(self, shape: Shape) -> tuple[NVMMASharedLayout, Shape]:
        """The layout and the shape of a tile in which the gaps of `fp4_padded` are elements."""
        return replace(self, fp4_padded=False), tuple(size << (dim == self.inner) for dim, size in enumerate(shape))

    def box(self, part: Shape) -> Shape:
        """What the copy engine moves with one instruction."""
        columns = 8 * self.swizzle_byte_width // self.element_bitwidth >> self.fp4_padded
        return tuple(dim == self.inner and columns or min(size, _MAX_BOX) for dim, size in enumerate(part))

    def elements(self, part: Shape) -> Sequence[Step]:
        box, width, itemsize = self.box(part), self.swizzle_byte_width, self.element_bitwidth // 8
        order = [0, *range(self.rank - 1, 0, -1)] if self.transposed else list(range(self.rank))[::-1]
        if width and (box[order[0]] > part[order[0]] or math.prod(box) * itemsize < 8 * width):
            raise self.misfit(part, f"needs at least 8 rows of {width} bytes")
        steps = [list(step) for step in _in_order(box, order)]
        for chunk in bits_of(max(width // 16, 1) - 1):
            steps[ir.log2(128 * chunk // itemsize)][order[0]] ^= 16 * chunk // itemsize
        rest = range(self.rank) if width else order
        return [*steps, *(step for dim in rest for step in along(self.rank, dim, part[dim] // box[dim], box[dim]))]


@dataclass(frozen=True, eq=False)
class SharedLinearLayout(SharedLayout):
    """The element at an offset is the XOR of the bases that its bits select."""

    offset_bases: list[list[int]]
    block_bases: list[list[int]] = field(default_factory=list)
    alignment: int = 16

    def verify(self) -> None:
        self.require(len({len(step) for step in self.offset_bases + self.block_bases}) == 1, "needs bases of one rank")
        self.require_powers("alignment")

    @staticmethod
    def of(layout: ir.SharedLayout) -> SharedLayout:
        """The name for a whole tile's layout."""
        shape, elements = layout.shape, _inverse([offset for offset in layout.offsets if offset])
        bits = [1 << position for position, offset in enumerate(layout.offsets) if offset]
        steps = [list(coordinates(shape, ir.apply(bits, elements[offset]))) for offset in sorted(elements)]
        blocks = [list(coordinates(shape, basis)) for basis in layout.blocks]
        if layout.padding:
            return PaddedSharedLayout(list(map(list, layout.padding)), steps, blocks, list(shape))
        return SharedLinearLayout(steps or [[0] * len(shape)], blocks)

    @property
    def dimensions(self) -> int:
        return len((self.offset_bases + self.block_bases)[0])

    @property
    def shape(self) -> list[int]:
        return extents(self.offset_bases + self.block_bases, self.dimensions)

    def split(self, shape: Shape) -> tuple[Shape, tuple[int, ...]]:
        return shape, tuple(flatten(shape, step) for step in self.block_bases)

    def elements(self, part: Shape) -> Sequence[Step]:
        return self.offset_bases


@dataclass(frozen=True, eq=False)
class PaddedSharedLayout(SharedLayout):
    """A linear layout that, for each pair, leaves a gap after every interval of so many elements."""

    interval_padding_pairs: list[list[int]]
    offset_bases: list[list[int]]
    cga_layout: list[list[int]]
    shape: list[int]

    def verify(self) -> None:
        pairs = self.interval_padding_pairs
        self.require(pairs and all(len(pair) == 2 for pair in pairs), "needs pairs of an interval and a gap")
        self.require(all(len(step) == len(self.shape) for step in self.offset_bases), "needs bases of its shape's rank")

    @staticmethod
    def with_identity_for(
        interval_padding_pairs: list[list[int]], shape: list[int], order: list[int], cga_layout: Sequence[Step] = ()
    ) -> PaddedSharedLayout:
        """Elements in their own order, with `order[0]` the fastest dimension."""
        blocks = unwrap(cga_layout)
        steps = _in_order(split_over_blocks(unwrap(shape), blocks)[0], unwrap(order))
        return PaddedSharedLayout(interval_padding_pairs, list(map(list, steps)), blocks, shape)

    @property
    def dimensions(self) -> int:
        return len(self.shape)

    def elements(self, part: Shape) -> Sequence[Step]:
        return self.offset_bases
