"""Blackwell's own ops: tensor memory, and the products that one thread starts on it.

Tensor memory has 128 lanes and 512 columns of 32-bit words. A buffer counts its bytes column by column, so an offset
has two bits for the byte, seven for the lane, and then the column. A warp reaches only its own quarter of the lanes.
"""

from __future__ import annotations

from collections.abc import Sequence
from dataclasses import dataclass
from typing import NamedTuple

from tritium.backends.nvidia.chips import COLUMN_BYTES, TENSOR_MEMORY
from tritium.backends.nvidia.matrix_descriptors import describe
from tritium.ir.core import Effect, Fact, Op, Type, Value, bf16, f8e4m3fn, f8e5m2, f16, f32, i1, i8, i32
from tritium.ir.gpu import ttg
from tritium.ir.gpu.chips import SHARED_MEMORY
from tritium.ir.gpu.layouts import Layout, Shape, SharedLayout, bits_of, dim_bits, log2
from tritium.ir.gpu.ttg.constraints import always

LANES, MOST_COLUMNS, DEPTH_BYTES = 128, 256, 32
"""One instruction multiplies at most so many rows and columns, by so many bytes of each."""
WORD_BYTES = 4
_HALF_COLUMNS = 16
"""Where two threads share a row, each has runs of so many of its elements."""

KINDS: dict[Type, tuple[str, int]] = {
    f16: ("f16", 0), bf16: ("f16", 1), f32: ("tf32", 2), f8e4m3fn: ("f8f6f4", 0), f8e5m2: ("f8f6f4", 1), i8: ("i8", 1),
}  # fmt: skip
"""Of each type of operand: the kind of instruction, and the type's code in it (PTX ISA, "Instruction descriptor")."""
TOTALS: dict[str, tuple[Type, ...]] = {"f16": (f32, f16), "tf32": (f32,), "f8f6f4": (f32, f16), "i8": (i32,)}


class Place(NamedTuple):
    column: int
    lane: int
    byte: int


def place_of(offset: int) -> Place:
    """Of an offset in bytes."""
    return Place(offset // COLUMN_BYTES, offset // WORD_BYTES % LANES, offset % WORD_BYTES)


def ordered(shape: Shape, bits: Sequence[int]) -> SharedLayout:
    """The layout whose offsets have these index bits, from the lowest up. A 0 leaves a gap."""
    return SharedLayout(shape, tuple(1 << bits.index(bit) for bit in bits_of(shape[0] * shape[1] - 1)))


def tile_type(shape: Shape, element: Type, slots: int = 1, *, rows: int = LANES, packed: bool = True) -> ttg.BufferType:
    """For an accumulator or a left operand, of which an instruction takes at most so many `rows`: 64 or 128.

    64 rows take the first half of each warp's lanes. An accumulator of 16 bits is not `packed`: it has a word for
    each element (PTX ISA, "Data Path Layout Organization" and "Packing formats").
    """
    down, across = dim_bits(shape, 0), dim_bits(shape, 1)
    narrow, used = log2(WORD_BYTES // element.itemsize), log2(min(rows, shape[0]))
    word, across = (across[:narrow], across[narrow:]) if packed else ([0] * narrow, across)
    lanes = down[:used] if 1 << used == LANES else [*down[:4], 0, *down[4:used]]
    return ttg.BufferType(element, ordered(shape, [*word, *lanes, *across, *down[used:]]), slots, TENSOR_MEMORY)


def scales_type(shape: Shape, element: Type) -> ttg.BufferType:
    """For the scales of a multiple of 128 rows, four or more of each. Each quarter of the lanes has a copy."""
    down, across = dim_bits(shape, 0), dim_bits(shape, 1)
    placement = ordered(shape, [*across[:2], *down[:5], 0, 0, *down[5:], *across[2:]])
    return ttg.BufferType(element, placement, 1, TENSOR_MEMORY)


def shared_scales(shape: Shape) -> SharedLayout:
    """How such scales lie in shared memory for `nvg.tmem_copy`: four of each of 128 rows make 32 lines of 16 bytes."""
    down, across = dim_bits(shape, 0), dim_bits(shape, 1)
    return ordered(shape, [*across[:2], *down[5:7], *down[:5], *across[2:], *down[7:]])


def places_of(buffer: ttg.BufferType) -> dict[int, Place]:
    """The step that each bit of an element's index makes."""
    offsets = enumerate(buffer.placement.offsets)
    return {1 << position: place_of(offset * buffer.scalar.itemsize) for position, offset in offsets}


def lane_bits(buffer: ttg.BufferType) -> list[int]:
    """The index bit behind each bit of the lane, or 0."""
    bits = {place.lane: bit for bit, place in places_of(buffer).items()}
    return [bits.get(lane, 0) for lane in bits_of(LANES - 1)]


def columns_in_line(buffer: ttg.BufferType) -> int:
    """How many elements of a row lie one after another, in one lane."""
    places = places_of(buffer)
    steps = [places[bit].column * WORD_BYTES + places[bit].byte for bit in dim_bits(buffer.placement.shape, 1)]
    return 1 << next((n for n, step in enumerate(steps) if not step or step != steps[0] << n), len(steps))


def access_layout(buffer: ttg.BufferType, warps: int, keeps_rows: bool = False) -> Layout:
    """The layout in which so many warps load or store a buffer. A thread has one row, or alternate runs of one.

    Warps beyond four share out the columns. With `keeps_rows` they first share out the rows, as a reduction wants.
    """
    lanes, places, shape = lane_bits(buffer), places_of(buffer), buffer.placement.shape
    columns = sorted((bit for bit in places if places[bit].column), key=lambda bit: places[bit].column)
    rest, extra = [bit for bit in columns if bit >= shape[-1]], log2(warps // 4)
    if not lanes[4] or (keeps_rows and len(rest) < extra):
        runs = [bit for bit in columns if bit <= _HALF_COLUMNS]
        rest, lanes[4] = rest + [lanes[4]] * bool(lanes[4]), runs[-1] if runs else 0
    rest += [bit for bit in reversed(columns) if bit not in (*rest, lanes[4])]
    return Layout.of(shape, lanes[:5], [*lanes[5:], *(rest + [0] * extra)[:extra]], buffer.placement.blocks)


def can_access(buffer: ttg.BufferType, layout: Layout) -> bool:
    """Whether the shape `32x32b` or `16x32bx2` moves a tensor of this layout."""
    lanes, places = lane_bits(buffer), places_of(buffer)
    if not layout.is_plain or [*layout.lanes[:4], *layout.warps[:2]] != lanes[:4] + lanes[5:]:
        return False
    blocks = layout.blocks, buffer.placement.blocks
    is_spread_alike = blocks[0] == blocks[1] or not any(blocks[0] + blocks[1])
    return is_spread_alike and not any(places[bit].byte for bit in layout.threads if bit)


class TmemAccess(Op, ttg.Constrained):
    """Moves a tile between registers and tensor memory, and waits for that. It takes four warps or more."""

    def _constraints(self, name: str, buffer: Value, keeps_rows: bool) -> ttg.Constraints:
        type = ttg.buffer_type(buffer)

        def nearest(layout: Layout) -> Layout:
            return layout if can_access(type, layout) else access_layout(type, 1 << len(layout.warps), keeps_rows)

        return ttg.Constraints(accepted={name: nearest}, any_buffers=True, keeps_to_blocks=always)

    def _verify(self, buffer: Value, tile: Type) -> None:
        type = ttg.buffer_type(buffer)
        self.require(type.space == TENSOR_MEMORY and type.slots == 1, "needs one slot of tensor memory")
        self.require(tile.with_layout(None) is type.tile, f"needs a {type.tile}")
        self.require(not tile.layout or len(tile.layout.warps) >= 2, "needs four warps or more")


class TmemLoad(TmemAccess, name="nvg.tmem_load"):
    own_effects = Effect.LOCAL
    buffer: Value
    keeps_rows: bool = False
    """Prefers a layout in which each row stays within a warp."""

    def infer(self) -> Sequence[Type]:
        return [ttg.buffer_type(self.buffer).tile]

    def layout_constraints(self) -> ttg.Constraints:
        return self._constraints("results", self.buffer, self.keeps_rows)

    def verify(self) -> None:
        self._verify(self.buffer, self.result.type)


class TmemStore(TmemAccess, name="nvg.tmem_store"):
    own_effects = Effect.OTHER
    src: Value
    buffer: Value

    def layout_constraints(self) -> ttg.Constraints:
        return self._constraints("src", self.buffer, keeps_rows=True)

    def verify(self) -> None:
        self._verify(self.buffer, self.src.type)


@dataclass(frozen=True)
class Pairs(Fact, key="nvg.pairs"):
    """On the module: the first of each two blocks issues every product for both. Each block has its own rows
    of `a` and of the total, and half the columns of `b`. The issuer waits at the barriers of its own block."""


def blocks_of(op: Op) -> int:
    """How many blocks share each product of the kernel that `op` is in."""
    *_, module = op.ancestors()
    return 2 if Pairs.find(module) else 1


class Issued(Op, ttg.Constrained):
    """Work that one thread of the role starts. It is over once a later commit of that thread has arrived."""

    own_effects = Effect.OTHER

    def layout_constraints(self) -> ttg.Constraints:
        return ttg.Constraints(any_buffers=True)


class TmemCopy(Issued, name="nvg.tmem_copy"):
    """Copies scales from shared memory. The thread's later products see them with no wait."""

    source: Value
    target: Value

    def verify(self) -> None:
        source, target = ttg.buffer_type(self.source), ttg.buffer_type(self.target)
        is_alike = source.tile is target.tile and (source.space, target.space) == (SHARED_MEMORY, TENSOR_MEMORY)
        self.require(is_alike and source.scalar.itemsize == 1, "needs scales in shared memory, and room for them")
        # An instruction takes 32 lines of 16 bytes, each to four columns of a lane.
        places, offsets = places_of(target).values(), source.placement.offsets
        wanted = [16 * lane + WORD_BYTES * column + byte if column < 4 else 0 for column, lane, byte in places]
        self.require(sum(wanted) == 32 * 16 - 1, "needs at least 512 scales, with four or more of each row")
        is_lined_up = [offset % 512 for offset in offsets] == wanted and not source.placement.padding
        self.require(is_lined_up and not source.placement.origin % 512, "needs a line of 16 bytes for each lane")


class Product(Issued, name="nvg.tcgen05_mma"):
    """Starts `total = a @ b`, plus `total` if it `accumulates`. `b` is in shared memory, and `a` there or in tensor
    memory. With scales, which are in tensor memory and have a row for each column of `b`, an i8 holds two e2m1.
    Beside an 8-bit float, only the first half of each 16 such bytes counts."""

    a: Value
    b: Value
    total: Value
    accumulates: Value
    a_scales: Value | None = None
    b_scales: Value | None = None
    depth: int = 0
    """If not 0, the terms from this one on are zero."""

    @property
    def blocks(self) -> int:
        return blocks_of(self)

    @property
    def instruction_shape(self) -> tuple[int, int]:
        """One block's rows, and the columns. With 64 rows, a pair has half of those in the upper half of the lanes."""
        total = ttg.buffer_type(self.total)
        rows = LANES if lane_bits(total) == list(dim_bits(total.placement.shape, 0)[:7]) else 64
        return rows, min(columns_in_line(total) << (rows == 64 and self.blocks > 1), MOST_COLUMNS)

    def verify(self) -> None:
        a, b, total = (ttg.buffer_type(value) for value in (self.a, self.b, self.total))
        shapes = [type.placement.shape for type in (a, b, total)]
        self.require(all(len(shape) == 2 for shape in shapes) and self.accumulates.type is i1, "needs three matrices")
        (rows, depth), (_, columns) = shapes[:2]
        self.require(shapes[1:] == [(depth, columns), (rows, columns * self.blocks)], "needs matching sizes")
        self.require(rows >= 64 and columns >= 8 and depth * a.scalar.itemsize >= DEPTH_BYTES, "is too small")
        self.require(total.space == TENSOR_MEMORY and b.space == SHARED_MEMORY, "has an operand in the wrong memory")
        kind, other = (KINDS.get(type.scalar, ("",))[0] for type in (a, b))
        sums = (f32,) if self.a_scales else TOTALS.get(kind, ())
        is_mixed = self.a_scales is not None and {kind, other} == {"i8", "f8f6f4"}
        self.require(
            kind and (kind == other or is_mixed) and total.scalar in sums, "has no instruction for these types"
        )
        self.require((self.a_scales is None) == (self.b_scales is None), "needs scales for both operands, or neither")
        for side, type in enumerate((a, b)):
            found = describe(type.placement, type.scalar.itemsize, 1 - side)
            is_upright = found and (not found.is_transposed or _may_transpose(type.scalar, self.a_scales))
            is_known = type.space == TENSOR_MEMORY or is_upright
            self.require(is_known, "has an operand in a layout that the tensor cores cannot read")


def _may_transpose(element: Type, is_scaled: object) -> bool:
    return element is not f32 and not (is_scaled and element is i8)


def is_readable(placement: SharedLayout, element: Type, depth_dim: int, is_scaled: object = False) -> bool:
    """Whether a product can read an operand that lies so. Neither tf32 nor e2m1 can be transposed."""
    swizzle = placement.swizzle(element.itemsize)
    may_transpose = _may_transpose(element, is_scaled)
    return swizzle is not None and swizzle[1] >= DEPTH_BYTES and (swizzle[0] == depth_dim or may_transpose)


class Dot(Op, name="nvg.tcgen05_dot"):
    """Stands for a dot of buffers until `specialize-warps` gives it an accumulator, and a thread that issues it."""

    own_effects = Effect.LOCAL
    a: Value
    b: Value
    c: Value
    scales: Sequence[Value] = ()
    is_chained: bool = False
    """It feeds another dot's left operand, or is fed so."""
    depth: int = 0

    def infer(self) -> Sequence[Type]:
        return [self.c.type]


class TmemBarrier(Op, name="nvg.tmem_barrier"):
    """A barrier that also orders the role's finished accesses to tensor memory."""

    own_effects = Effect.OTHER


class TmemReserve(Op, name="nvg.tmem_reserve"):
    """All the block's warps start with it. It gets the kernel's tensor memory, whose address passes through `word`."""

    own_effects = Effect.OTHER
    word: Value


class TmemFree(Op, name="nvg.tmem_free"):
    """The kernel's own warps end with it, when they know every other role's use of tensor memory to be over."""

    own_effects = Effect.OTHER
