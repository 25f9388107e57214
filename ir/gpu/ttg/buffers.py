"""Buffers in on-chip memory, views of them, and the ops that move tiles between shared memory and registers."""

from __future__ import annotations

from collections.abc import Mapping, Sequence
from typing import ClassVar, Self

from tritium.ir.core import Effect, Op, TensorType, Type, Value, i32
from tritium.ir.gpu.chips import SHARED_MEMORY, MemorySpace
from tritium.ir.gpu.layouts import SharedLayout, bits_of, pivots, stays_in_blocks, union
from tritium.ir.gpu.ttg.constraints import Constrained, Constraints
from tritium.ir.tile import arith


class BufferType(Type):
    """`slots` tiles in one memory space, one after another. To the rest of the IR it is a scalar: an address."""

    __slots__ = ("scalar", "placement", "slots", "space")
    scalar: Type
    placement: SharedLayout
    slots: int
    space: MemorySpace
    unwritten: ClassVar[Mapping[str, object]] = {"space": SHARED_MEMORY}

    def __new__(cls, scalar: Type, placement: SharedLayout, slots: int = 1, space: MemorySpace = SHARED_MEMORY) -> Self:
        return cls._intern(scalar, placement, slots, space)

    def __str__(self) -> str:
        rest = f", slots = {self.slots}" * (self.slots != 1) + f", in {self.space.name}" * (self.space != SHARED_MEMORY)
        return f"!ttg.buffer<{'x'.join(map(str, (*self.placement.shape, self.scalar)))}, {self.placement}{rest}>"

    @property
    def tile(self) -> TensorType:
        return TensorType(self.placement.shape, self.scalar)

    @property
    def alignment(self) -> int:
        return self.space.alignment(self)

    @property
    def slot_bytes(self) -> int:
        alignment = self.alignment
        return -(-self.space.footprint(self) // alignment) * alignment

    @property
    def bytes(self) -> int:
        return self.slots * self.slot_bytes

    @property
    def reach(self) -> int:
        """The bytes up to the end of the last tile, without what alignment adds."""
        return self.bytes - self.slot_bytes + self.space.footprint(self)

    def with_slots(self, slots: int) -> BufferType:
        return BufferType(self.scalar, self.placement, slots, self.space)

    def holds(self, tile: Type) -> bool:
        """Whether it is one slot of shared memory, for a tile of this shape and element."""
        return self.slots == 1 and self.space == SHARED_MEMORY and tile.with_layout(None) is self.tile


def buffer_type(value: Value) -> BufferType:
    assert isinstance(value.type, BufferType)
    return value.type


def _moving(tensor: Value, buffer: Value, is_stored: bool) -> Constraints:
    """A block reads any part of what its own buffer holds, and must fill all of it."""

    def keeps_to_blocks() -> bool:
        held, kept = tensor.type.layout.blocks, buffer_type(buffer).placement.blocks
        return stays_in_blocks(kept, held) and (not is_stored or stays_in_blocks(held, kept))

    return Constraints(any_bases=True, any_buffers=True, keeps_to_blocks=keeps_to_blocks)


class LocalAlloc(Op, Constrained, name="ttg.local_alloc"):
    """A buffer that holds `src`, and is never written again.

    Without `src` it is *managed*: whoever fills it also orders the accesses to it, and ends its life with
    `ttg.local_dealloc`. If it is `tracked`, `insert-barriers` orders them, and it lives until the last of them.
    """

    own_effects = Effect.LOCAL
    src: Value | None
    result_type: Type
    tracked: bool = False
    alignment: int = 0
    """In bytes, if some user needs more than the types of its views show."""

    @property
    def is_tracked(self) -> bool:
        return self.tracked or self.src is not None

    def layout_constraints(self) -> Constraints:
        return _moving(self.src, self.result, is_stored=True) if self.src else Constraints(any_buffers=True)

    def verify(self) -> None:
        self.require(isinstance(self.result_type, BufferType), "must give a buffer")
        self.require(buffer_type(self.result).placement.is_in_every_block, "must give each block a part")
        self.require(
            not self.src or buffer_type(self.result).holds(self.src.type), "must give a buffer for its operand"
        )


class LocalDealloc(Op, Constrained, name="ttg.local_dealloc"):
    own_effects = Effect.OTHER
    buffer: Value

    def layout_constraints(self) -> Constraints:
        return Constraints(any_buffers=True)

    def verify(self) -> None:
        self.require(isinstance(self.buffer.op, LocalAlloc) and not self.buffer.op.src, "needs a whole managed buffer")


class View(Op, Constrained):
    """Names memory that belongs to `buffer`."""

    buffer: Value

    def layout_constraints(self) -> Constraints:
        return Constraints(any_buffers=True)


class Slot(View, name="ttg.slot"):
    slot: Value

    def infer(self) -> Sequence[Type]:
        return [buffer_type(self.buffer).with_slots(1)]

    def verify(self) -> None:
        self.require(self.slot.type is i32 and [self.result.type] == self.infer(), "must give one slot, by an i32")
        number, slots = arith.constant_of(self.slot), buffer_type(self.buffer).slots
        self.require(number is None or 0 <= number < slots, f"takes slot {number} of a buffer that has {slots}")


class Slice(View, name="ttg.slice"):
    """A box of one slot's tile. Each of `starts` is a multiple of its size. Only the type changes, not the address."""

    starts: tuple[int, ...]
    result_type: Type

    @classmethod
    def of(cls, buffer: Value, starts: Sequence[int], sizes: Sequence[int]) -> Self:
        whole = buffer_type(buffer)
        return cls(buffer, tuple(starts), BufferType(whole.scalar, whole.placement.part(starts, sizes), 1, whole.space))

    def verify(self) -> None:
        self.require(isinstance(self.result_type, BufferType), "must give a buffer")
        whole, given = buffer_type(self.buffer), buffer_type(self.result)
        shape, sizes = whole.placement.shape, given.placement.shape
        self.require(whole.slots == 1, "needs one slot")
        self.require(len(self.starts) == len(sizes) == len(shape), "needs a start and a size for each dimension")
        for start, size, most in zip(self.starts, sizes, shape, strict=True):
            self.require(size > 0 and size.bit_count() == 1, "needs sizes that are powers of two")
            self.require(start % size == 0, "needs starts that are multiples of its sizes")
            self.require(0 <= start <= most - size, "reaches beyond its buffer")
        part = BufferType(whole.scalar, whole.placement.part(self.starts, sizes), 1, whole.space)
        keeps_blocks = part.placement.is_in_every_block or whole.space == SHARED_MEMORY
        self.require(keeps_blocks, "cuts along a bit that selects the block")
        self.require(given is part, f"must give {part}")


class Window(View, name="ttg.window"):
    """The bytes from `start` on as another buffer: some of its slots, or a slice that no box makes."""

    start: int
    result_type: Type

    def verify(self) -> None:
        self.require(isinstance(self.result_type, BufferType), "must give a buffer")
        old, new = buffer_type(self.buffer), buffer_type(self.result)
        self.require(new.space == old.space, f"must stay in {old.space.name}")
        # A tile's footprint is rounded up to a power of two, which a slice of several blocks of rows does not fill.
        last = new.placement.padded(union((new.placement.origin, *new.placement.offsets))) * new.scalar.itemsize
        self.require(0 <= self.start < old.reach - (new.bytes - new.slot_bytes + last), "reaches beyond its buffer")


class Reinterpret(View, name="ttg.reinterpret"):
    """The same bytes as another tile: a transposition or a reshape that moves nothing, or other elements."""

    result_type: Type

    def verify(self) -> None:
        self.require(isinstance(self.result_type, BufferType), "must give a buffer")
        old, new = buffer_type(self.buffer), buffer_type(self.result)
        self.require(new.space == old.space, f"must stay in {old.space.name}")
        self.require(new.reach <= old.reach, "reaches beyond its buffer")
        if old.placement.is_slice:  # Its address is that of the whole tile.
            (start, places), (first, own) = _bytes(old), _bytes(new)
            is_moved = (start, old.placement.padding) != (first, new.placement.padding)
            is_dense = not old.placement.padding and places.bit_count() == sum(map(bool, pivots(_steps(old))))
            is_same = {*_steps(old)} <= {0, *_steps(new)} and old.scalar.itemsize == new.scalar.itemsize
            is_kept = not is_moved and new.slots == 1 and (is_same or is_dense and not own & ~places)
            self.require(is_kept, "must keep the places of a slice's elements")


def _steps(type: BufferType) -> tuple[int, ...]:
    """In bytes: within an element, and then for each bit of its index."""
    size = type.scalar.itemsize
    return (*bits_of(size - 1), *(offset * size for offset in type.placement.offsets))


def _bytes(type: BufferType) -> tuple[int, int]:
    """Where a tile starts, and the bits in which the offsets of its bytes differ."""
    return type.placement.origin * type.scalar.itemsize, union(_steps(type))


class LocalLoad(Op, Constrained, name="ttg.local_load"):
    own_effects = Effect.LOCAL
    buffer: Value

    def infer(self) -> Sequence[Type]:
        return [buffer_type(self.buffer).tile]

    def layout_constraints(self) -> Constraints:
        return _moving(self.result, self.buffer, is_stored=False)

    def verify(self) -> None:
        self.require(buffer_type(self.buffer).space == SHARED_MEMORY, "reads only shared memory")
        self.require(buffer_type(self.buffer).holds(self.result.type), "must give the tile that its buffer holds")


class LocalStore(Op, Constrained, name="ttg.local_store"):
    own_effects = Effect.OTHER
    src: Value
    buffer: Value

    def layout_constraints(self) -> Constraints:
        return _moving(self.src, self.buffer, is_stored=True)

    def verify(self) -> None:
        self.require(buffer_type(self.buffer).space == SHARED_MEMORY, "writes only shared memory")
        self.require(buffer_type(self.buffer).holds(self.src.type), "needs a buffer for its operand")
