"""Layouts of buffers: a linear map from an element's index to its offset, and then padding."""

from __future__ import annotations

import functools
import math
from collections.abc import Sequence
from dataclasses import dataclass, replace

from tritium.ir.gpu.layouts.bits import (
    Shape,
    apply,
    bits_of,
    coordinates,
    dim_bits,
    flatten,
    log2,
    pivots,
    transposition,
    union,
)


@dataclass(frozen=True)
class SharedLayout:
    """Where each element of a tile lies in a buffer: `offsets` has, in elements, the image of each index bit."""

    shape: Shape
    offsets: tuple[int, ...]
    padding: tuple[tuple[int, int], ...] = ()
    """Pairs of an interval and a gap: after each interval of so many offsets, the gap is left unused."""
    origin: int = 0
    """XORed onto every offset. It is where a slice starts in the tile that it was cut from."""
    blocks: tuple[int, ...] = ()
    """As in a `Layout`. Each block has only its own part, so the offsets of these bits are 0."""
    home: int = 0
    """A slice that is cut along such bits keeps them in `blocks`, above those of its index. These are their values."""

    @staticmethod
    @functools.cache
    def swizzled(shape: Shape, itemsize: int, inner: int, width: int = 128) -> SharedLayout:
        """Panels of rows along `inner` that are `width` bytes wide, or as wide as the tile, one after another.

        Within a panel, the number of a 16-byte chunk is XORed with the number of its 128-byte line, so the same
        chunk of eight rows in a row meets every bank once. Copy engines and matrix units know this family.
        """
        width = min(width, shape[inner] * itemsize)
        along = dim_bits(shape, inner)
        across = [bit for dim in reversed(range(len(shape))) if dim != inner for bit in dim_bits(shape, dim)]
        order = along[: log2(width // itemsize)] + across + along[log2(width // itemsize) :]

        def offset(bit: int) -> int:
            byte = itemsize << order.index(bit)
            return (byte ^ (byte >> 7 & max(width // 16, 1) - 1) << 4) // itemsize

        return SharedLayout(shape, tuple(offset(1 << position) for position in range(len(order))))

    def __str__(self) -> str:
        rest = (
            f", {name} = {value}" for name in ("padding", "origin", "blocks", "home") if (value := getattr(self, name))
        )
        return f"#ttg.shared<{{offsets = {list(self.offsets)}{''.join(rest)}}}>"

    def offset(self, index: int) -> int:
        """Of an element, before padding."""
        return apply(self.offsets, index) ^ self.origin

    def padded(self, offset: int) -> int:
        return offset + sum(offset // interval * gap for interval, gap in self.padding)

    @functools.cached_property
    def size(self) -> int:
        """How many elements' room it takes."""
        return self.padded((1 << union((*self.offsets, self.origin)).bit_length()) - 1) + 1

    @property
    def is_slice(self) -> bool:
        """Whether other elements may lie before or between its own."""
        return bool(self.origin) or sum(pivots(self.offsets)) != (1 << union(self.offsets).bit_length()) - 1

    @property
    def is_in_every_block(self) -> bool:
        return union(self.blocks) < math.prod(self.shape)

    @property
    def is_plain(self) -> bool:
        """Whether it is a whole tile in one block, without gaps."""
        return not (self.padding or self.blocks or self.is_slice)

    @functools.cached_property
    def flaw(self) -> str | None:
        """What keeps it from being a layout, if anything does."""
        if not all(size > 0 and size.bit_count() == 1 for size in self.shape):
            return "needs sizes that are powers of two"
        bits, split = bits_of(math.prod(self.shape) - 1), union(self.blocks)
        if len(self.offsets) != len(bits) or min((*self.offsets, *self.blocks, self.origin)) < 0:
            return f"needs an offset for each of {len(bits)} index bits"
        if sum(pivots(self.blocks)) != split or self.home & ~(split & -math.prod(self.shape)):
            return "leaves some elements to no block"
        if any(offset for bit, offset in zip(bits, self.offsets, strict=True) if bit & split):
            return "gives an offset to a bit that selects the block"
        if not all(pivot or bit & split for bit, pivot in zip(bits, pivots(self.offsets), strict=True)):
            return "puts two elements in one place"
        if not all(interval > 0 < gap and interval.bit_count() == 1 for interval, gap in self.padding):
            return "needs intervals that are powers of two, and gaps above zero"
        return None

    @functools.cache  # noqa: B019
    def swizzle(self, itemsize: int) -> tuple[int, int] | None:
        """The `inner` and `width` with which `swizzled` gives this layout, if any."""
        if self.flaw:
            return None
        for inner in reversed(range(len(self.shape))):
            for width in (128, 64, 32, 16):
                fits = width <= self.shape[inner] * itemsize
                if fits and self == SharedLayout.swizzled(self.shape, itemsize, inner, width):
                    return inner, width
        return None

    def reshaped(self, shape: Sequence[int]) -> SharedLayout:
        return replace(self, shape=tuple(shape))

    def transposed(self, order: Sequence[int]) -> SharedLayout:
        shape, move = transposition(self.shape, order)
        moved = sorted((move(1 << position), offset) for position, offset in enumerate(self.offsets))
        offsets = tuple(offset for _, offset in moved)
        blocks = tuple(move(basis) | basis & -math.prod(shape) for basis in self.blocks)
        return replace(self, shape=shape, offsets=offsets, blocks=blocks)

    def part(self, starts: Sequence[int], shape: Sequence[int]) -> SharedLayout:
        """The layout of a slice, each of whose starts is a multiple of its size."""
        sizes, first = tuple(shape), flatten(self.shape, starts)
        bits = [flatten(self.shape, coordinates(sizes, bit)) for bit in bits_of(math.prod(sizes) - 1)]
        cut = bits_of(union(self.blocks) & ~union(bits))

        def renumbered(index: int) -> int:
            return sum(1 << position for position, bit in enumerate(bits + cut) if index & bit)

        offsets, blocks = tuple(apply(self.offsets, bit) for bit in bits), tuple(map(renumbered, self.blocks))
        return SharedLayout(sizes, offsets, self.padding, self.offset(first), blocks, renumbered(first | self.home))
