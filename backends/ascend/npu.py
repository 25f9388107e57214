"""The `npu` dialect: on-chip buffers, and the strided copies between them and global memory."""

from __future__ import annotations

from collections.abc import Sequence
from typing import Literal, Self

from tritium.ir.core import Effect, Op, PointerType, Type, Value, i32, i64

ALIGNMENT = 32
"""Of the addresses on the chip that copies and vector instructions take, in bytes."""
PIECEWISE = "npu.piecewise"
"""Marks a loop that makes or moves one tile, by rows or by elements."""


class BufferType(Type):
    """Mutable on-chip memory that holds a `tile`. A view of a larger buffer has `strides`, in elements.

    The space `ub` feeds the vector unit, and `l1`, `l0a`, `l0b` and `l0c` the cube unit. With `any`, Huawei's compiler
    chooses.
    """

    __slots__ = ("tile", "space", "strides")
    tile: Type
    space: str
    strides: tuple[int, ...]

    def __new__(cls, tile: Type, space: str = "any", strides: Sequence[int] = ()) -> Self:
        return cls._intern(tile, space, tuple(strides))

    def __str__(self) -> str:
        return f"buffer<{self.tile}, {self.space}{f', {list(self.strides)}' if self.strides else ''}>"

    @property
    def steps(self) -> tuple[int, ...]:
        """The distance between neighbours along each dimension."""
        shape = self.tile.shape
        return self.strides or tuple(self.tile.with_shape(shape[dim + 1 :]).size for dim in range(len(shape)))


def buffer_type(value: Value) -> BufferType:
    assert isinstance(value.type, BufferType)
    return value.type


class Alloc(Op, name="npu.alloc"):
    """A buffer with undefined contents."""

    own_effects = Effect.LOCAL
    result_type: Type

    def verify(self) -> None:
        self.require(isinstance(self.result_type, BufferType) and not self.result_type.strides, "must give a buffer")


class OnBuffer(Op):
    own_effects = Effect.OTHER
    buffer: Value

    @property
    def tile(self) -> Type:
        return buffer_type(self.buffer).tile

    def verify(self) -> None:
        self.require(isinstance(self.buffer.type, BufferType), "needs a buffer")


class Subview(OnBuffer, name="npu.subview"):
    """Element `i` of the view is element `offsets + i * steps` of the buffer."""

    own_effects = Effect.NONE
    offsets: Sequence[Value]
    sizes: tuple[int, ...]
    steps: tuple[int, ...]

    def infer(self) -> Sequence[Type]:
        whole = buffer_type(self.buffer)
        strides = [outer * step for outer, step in zip(whole.steps, self.steps, strict=True)]
        return [BufferType(whole.tile.with_shape(self.sizes), whole.space, strides)]


class Fill(OnBuffer, name="npu.fill"):
    value: Value


class Write(OnBuffer, name="npu.write"):
    """Replaces the contents by a tensor's, or by another buffer's."""

    value: Value


class Freeze(OnBuffer, name="npu.freeze"):
    """The contents as a tensor, without a copy. Nothing may use the buffer afterwards."""

    own_effects = Effect.LOCAL

    def infer(self) -> Sequence[Type]:
        return [self.tile]


class Element(Op, name="npu.element"):
    is_speculatable = False
    src: Value
    indices: Sequence[Value]

    def infer(self) -> Sequence[Type]:
        return [self.src.type.element]

    def verify(self) -> None:
        self.require([index.type for index in self.indices] == [i32] * self.src.type.rank, "needs an i32 per dimension")


class WithElement(Op, name="npu.with_element"):
    """`dest` with one element replaced."""

    is_speculatable = False
    dest: Value
    indices: Sequence[Value]
    value: Value

    def infer(self) -> Sequence[Type]:
        return [self.dest.type]


class LoadScalar(Op, name="npu.load_scalar"):
    """Reads through the scalar unit's cache, which does not see what copies write."""

    own_effects = Effect.READ
    memory: Value
    offset: Value

    def infer(self) -> Sequence[Type]:
        assert isinstance(self.memory.type, PointerType)
        return [self.memory.type.pointee]


class Copy(Op):
    """Moves the elements `starts + i` of a tile, for `i < sizes`, to or from `memory[offset + sum(i * strides)]`."""

    memory: Value
    offset: Value
    strides: Sequence[Value]
    starts: Sequence[Value]
    sizes: Sequence[Value]

    def verify(self) -> None:
        self.require(isinstance(self.memory.type, PointerType), "needs a kernel's pointer parameter")
        self.require(len(self.strides) == len(self.starts) == len(self.sizes), "needs three numbers per dimension")
        self.require(all(n.type is i64 for n in (self.offset, *self.strides, *self.starts, *self.sizes)), "needs i64s")


class CopyIn(Copy, name="npu.copy_in"):
    own_effects = Effect.READ | Effect.OTHER
    buffer: Value


class CopyOut(Copy, name="npu.copy_out"):
    """The copy engine can also combine, atomically, with what is in memory."""

    own_effects = Effect.WRITE
    value: Value
    combine: Literal["none", "add", "fadd", "max", "min"] = "none"


class Lock(Op, name="npu.lock"):
    """Waits until every block with a lower number has unlocked. Each block must lock and unlock exactly once."""

    own_effects = Effect.OTHER


class Unlock(Op, name="npu.unlock"):
    own_effects = Effect.OTHER


class Math(Op, name="npu.math"):
    """The op of this name in MLIR's `math` dialect, for those that the tile IR lacks."""

    is_elementwise = True
    args: Sequence[Value]
    function: str

    def infer(self) -> Sequence[Type]:
        return [self.args[0].type]


class MultiBuffer(Op, name="npu.multibuffer"):
    """Asks for several copies of a tensor's buffer, so that one round of a loop can load while another computes."""

    own_effects = Effect.OTHER
    value: Value
    count: int
