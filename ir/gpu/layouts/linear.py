"""Layouts as linear maps over F2.

Every size is a power of two, so the row-major index of an element is a string of bits, with a field for each
dimension. In a 16x8 tile, bits 1, 2 and 4 are the column, and bits 8, 16, 32 and 64 the row. A layout says which
bit of the register, lane or warp number supplies each of them. The accumulator of `mma.m16n8k8` is

    registers=(1, 64)  lanes=(2, 4, 8, 16, 32)

so register 3 of lane 5 holds element (1 ^ 64) ^ (2 ^ 8) = 75, which is row 9, column 3. A reshape changes no
index, a transposition moves bit fields, and a reduction deletes one.

Those bases are single bits, which makes the layout *plain*. In general a basis is any XOR of bits, or zero.
"""

from __future__ import annotations

import functools
import math
from collections.abc import Callable, Iterable, Sequence
from dataclasses import dataclass, replace

from tritium.ir.gpu.layouts.bits import (
    Shape,
    bits_of,
    coordinates,
    dim_bits,
    dim_mask,
    flatten,
    log2,
    pivots,
    redundant,
    span,
    stride,
    transposition,
    union,
)


@dataclass(frozen=True)
class Layout:
    """Which thread holds which element of a tensor, and in which register.

    A basis that is zero, or an XOR of those before it, selects a copy. The layouts that `of` builds have no copies in
    registers, which are in ascending order, so two that give every thread the same elements are equal.
    """

    shape: Shape
    registers: tuple[int, ...]
    lanes: tuple[int, ...]
    warps: tuple[int, ...]
    blocks: tuple[int, ...] = ()
    """The bases of a block's number in its cluster, made of bits that no other basis has. With none, the tensor is
    each block's own, as a scalar is."""

    @staticmethod
    def of(shape: Sequence[int], lanes: Iterable[int], warps: Iterable[int], blocks: Iterable[int] = ()) -> Layout:
        """The layout whose registers take the bits that the others leave."""
        lanes, warps, blocks = tuple(lanes), tuple(warps), tuple(blocks)
        left = math.prod(shape) - 1 - sum(pivots(lanes + warps + blocks))
        return Layout(tuple(shape), tuple(bits_of(left)), lanes, warps, blocks)

    @staticmethod
    def blocked(shape: Shape, order: Sequence[int], vector: int, lanes: int, warps: int) -> Layout:
        """Runs of `vector` elements along `order[0]`, dealt to lanes and then to warps; `order` is fastest first."""
        bits = [bit for dim in order for bit in dim_bits(shape, dim)][log2(min(vector, shape[order[0]])) :]
        bits += [0] * log2(lanes * warps)
        return Layout.of(shape, bits[: log2(lanes)], bits[log2(lanes) : log2(lanes * warps)])

    def __str__(self) -> str:
        return self._text

    @functools.cached_property
    def _text(self) -> str:
        def listed(bases: tuple[int, ...]) -> list[list[int]]:
            return [list(coordinates(self.shape, basis)) for basis in bases]

        return (
            f"#ttg.linear<{{register = {listed(self.registers)}, lane = {listed(self.lanes)}, "
            f"warp = {listed(self.warps)}, block = {listed(self.blocks)}}}>"
        )

    @property
    def threads(self) -> tuple[int, ...]:
        """The bases of the thread number: lanes, then warps."""
        return self.lanes + self.warps

    @property
    def bases(self) -> tuple[int, ...]:
        """All those within a block."""
        return self.registers + self.lanes + self.warps

    @property
    def copies(self) -> int:
        """The bits of the thread number that select a copy. The threads in which they are 0 hold each element once."""
        return redundant(self.bases) >> len(self.registers)

    @property
    def local(self) -> Layout:
        """What one block sees. The bits that select the block are in no basis, so the index has gaps."""
        return replace(self, blocks=()) if self.blocks else self

    @functools.cached_property
    def is_plain(self) -> bool:
        """Whether each basis within a block is a bit of its own, or zero for threads that hold copies."""
        return pivots(self.bases) == self.bases and all(self.registers)

    @property
    def plain(self) -> Layout:
        """The nearest plain layout, in which each block keeps its elements."""
        if self.is_plain:
            return self
        bits, first = pivots(self.bases), len(self.registers)
        lanes, warps = bits[first:][: len(self.lanes)], bits[first + len(self.lanes) :]
        return Layout(self.shape, tuple(filter(None, bits[:first])), lanes, warps, self.blocks)

    @functools.cached_property
    def flaw(self) -> str | None:
        """What keeps it from being a layout, if anything does."""
        bases = self.bases + self.blocks
        if not 0 <= union(bases) < math.prod(self.shape):
            return "reaches beyond its shape"
        if sum(pivots(bases)) != math.prod(self.shape) - 1:
            return "leaves some elements to no thread"
        return "selects a block by a bit that another basis has" if union(self.bases) & union(self.blocks) else None

    @functools.cached_property
    def indices(self) -> list[int]:
        """The element in each register of thread 0. Another thread's are these XOR `apply(threads, thread)`."""
        return span(self.registers)

    @functools.cached_property
    def register_of(self) -> dict[int, int]:
        """The inverse of `indices`."""
        return {index: register for register, index in enumerate(self.indices)}

    @property
    def vector_bits(self) -> tuple[int, ...]:
        """The register bases that are a bit which no other basis has. Only they can count through a vector."""
        if self.is_plain:
            return self.registers
        return tuple(r for r in self.registers if r.bit_count() == 1 == sum(bool(r & other) for other in self.bases))

    def run(self, dim: int) -> int:
        """How many neighbours along `dim` a thread holds, in aligned runs."""
        length, step, held = 1, stride(self.shape, dim), self.vector_bits
        while length < self.shape[dim] and length * step in held:
            length *= 2
        return length

    def line(self, dim: int, run: int) -> int:
        """How many neighbours along `dim` a warp covers at once, if each lane moves a `run` of them."""
        while run < self.shape[dim] and run * stride(self.shape, dim) in self.lanes:
            run *= 2
        return run

    def with_runs(self, length: int) -> Layout:
        """The nearest layout in which each thread holds whole runs of `length` elements, in row-major order."""
        spare = iter([basis for basis in self.plain.registers if basis >= length])
        threads = [next(spare, 0) if 0 < basis < length else basis for basis in self.plain.threads]
        return Layout.of(self.shape, threads[: len(self.lanes)], threads[len(self.lanes) :], self.blocks)

    def spans_warps(self, dim: int) -> bool:
        """Whether some neighbours along `dim` are in different warps."""
        return bool(union(self.warps) & dim_mask(self.shape, dim))

    def groups(self, bases: Sequence[int]) -> list[list[int]]:
        """The registers, in groups that differ only by the register bases `bases`; a group is in their order."""
        members = span(1 << self.registers.index(basis) for basis in bases)
        firsts = span(1 << position for position, basis in enumerate(self.registers) if basis not in bases)
        return [[first | member for member in members] for first in firsts]

    def mapped(self, shape: Sequence[int], move: Callable[[int], int]) -> Layout:
        """The layout of a tensor in which this one's element `i` is element `move(i)`, for a linear `move`.

        Registers that `of` put in order are put in order again. Any others keep theirs, and lose their copies.
        """
        moved = Layout.of(shape, map(move, self.lanes), map(move, self.warps), map(move, self.blocks))
        if self.is_plain and list(self.registers) == sorted(self.registers):
            return moved
        held = tuple(map(move, self.registers))
        kept = tuple(basis for basis, pivot in zip(held, pivots(held), strict=True) if pivot)
        left = math.prod(shape) - 1 - sum(pivots(kept + moved.threads + moved.blocks))
        return replace(moved, registers=(*kept, *bits_of(left)))

    def reshaped(self, shape: Sequence[int]) -> Layout:
        return Layout(tuple(shape), self.registers, self.lanes, self.warps, self.blocks)

    def transposed(self, order: Sequence[int]) -> Layout:
        return self.mapped(*transposition(self.shape, order))

    @functools.lru_cache(maxsize=1024)  # noqa: B019
    def resized(self, shape: Shape) -> Layout:
        """The same steps on a tile of the same rank. Threads beyond it hold copies; what it adds goes to registers."""
        return self.mapped(shape, lambda index: flatten(shape, coordinates(self.shape, index)))

    def sliced(self, axis: int) -> Layout:
        """The layout that a reduction along `axis` leaves."""
        before, after = self.shape[:axis], self.shape[axis + 1 :]
        return self.resized((*before, 1, *after)).reshaped(before + after)

    def joined(self) -> Layout:
        """The layout in which each thread holds both of a pair, where it holds one element in this one."""
        return self.mapped((*self.shape, 2), lambda index: 2 * index)

    def halved(self) -> Layout:
        """The layout of each half of pairs. Threads that told them apart take over a register bit, or hold copies."""
        spare = next((basis for basis in self.registers if basis != 1), 0) if 1 in self.threads else 0
        return self.mapped(self.shape[:-1], lambda index: (spare if index == 1 else index) // 2)
