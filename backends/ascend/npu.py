"""The `npu` dialect: on-chip buffers, strided copies, what the vector unit does to whole tiles, and a block's cores."""

from __future__ import annotations

from collections.abc import Sequence
from typing import ClassVar, Literal, Self

from tritium.ir.core import Effect, Op, PointerType, Region, Type, Value, i32, i64
from tritium.ir.tile import tt

ALIGNMENT = 32
"""Of the addresses on the chip that copies and vector instructions take, in bytes."""
VECTOR_CORES = 2
"""For each cube core."""
PARALLEL = "tt.parallel"
"""Marks a loop whose iterations do not depend on each other through memory."""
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
    def bits(self) -> int:
        """It is no number, and no address either."""
        return 0

    @property
    def steps(self) -> tuple[int, ...]:
        """The distance between neighbours along each dimension."""
        shape = self.tile.shape
        return self.strides or tuple(self.tile.with_shape(shape[dim + 1 :]).size for dim in range(len(shape)))


def buffer_type(value: Value) -> BufferType:
    assert isinstance(value.type, BufferType)
    return value.type


def uses_cube(root: Op) -> bool:
    return any(isinstance(op, tt.Dot) or getattr(op, "uses_cube", False) for op in root.walk())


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


class Read(OnBuffer, name="npu.read"):
    """What a buffer of the cube unit holds, without a copy. With another shape, it has that matrix in fractals."""

    shape: tuple[int, ...]

    def infer(self) -> Sequence[Type]:
        return [self.tile.with_shape(self.shape)]


class Move(OnBuffer, name="npu.move"):
    """Copies from the unified buffer to `buffer`, which is there too or in L1."""

    source: Value


class Fixpipe(OnBuffer, name="npu.fixpipe"):
    """Moves a product from the cube unit to the unified buffer. With `split`, each vector core gets half of it."""

    product: Value
    order: Literal["nz2nd", "nz2dn", "nz2nz"]
    split: Literal["NO_DUAL", "ROW_SPLIT", "COLUMN_SPLIT"]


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


class Overwrite(Op, name="npu.overwrite"):
    """`value`, which the vector unit copies to where `dest` is."""

    own_effects = Effect.LOCAL
    value: Value
    dest: Value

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


class View(Copy, name="npu.view"):
    """That part of global memory itself, for a custom op."""

    result_type: Type


class Reach(tt.Access, name="npu.reach"):
    """The memory behind pointers, which a custom op may read and write. It becomes a `View`."""

    own_effects = Effect.READ | Effect.WRITE

    def infer(self) -> Sequence[Type]:
        return [BufferType(self.data_type.with_shape(self.ptr.type.shape or [1]))]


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


class QuickDivide(Op, name="npu.quick_divide"):
    """The vector unit's division of float16, which need not be correctly rounded."""

    is_elementwise = True
    lhs: Value
    rhs: Value

    def infer(self) -> Sequence[Type]:
        return [self.lhs.type]


class DivideScalar(Op, name="npu.divide_scalar"):
    """A scalar over each element. From `arith`, Huawei's compiler would first fill a tile with the scalar."""

    dividend: Value
    divisors: Value

    def infer(self) -> Sequence[Type]:
        return [self.divisors.type]


class ArgExtreme(Op, name="npu.arg_extreme"):
    """The first extreme element along an axis, or the first NaN, and its index. `positions` must count along it."""

    src: Value
    positions: Value
    axis: int
    kind: Literal["max", "min"]
    is_unsigned: bool

    def infer(self) -> Sequence[Type]:
        shape = [size for dim, size in enumerate(self.src.type.shape) if dim != self.axis]
        return [value.type.with_shape(shape) for value in self.operands]


class Routine(Op, name="npu.routine"):
    """A function of whole tiles that Huawei's compiler knows by name, such as `sort`. `constants` follow `args`."""

    args: Sequence[Value]
    function: str
    constants: tuple[int | bool, ...]
    result_type: Type


class Assembly(Op, name="npu.assembly"):
    """Instructions of the scalar unit, with LLVM's constraints."""

    own_effects = Effect.READ | Effect.WRITE | Effect.OTHER
    args: Sequence[Value]
    text: str
    constraints: str
    has_effects: bool
    result_type: Type


class Custom(Op, name="npu.custom"):
    """A function of the user's, in bitcode. It updates `outputs`, and gives those that are tensors."""

    classes: ClassVar[dict[str, type]] = {}
    """What users have registered, by name."""
    own_effects = Effect.READ | Effect.WRITE | Effect.OTHER
    inputs: Sequence[Value]
    outputs: Sequence[Value]
    function: str
    spelled: str
    """Its attributes, in MLIR's syntax."""
    uses_cube: bool
    bitcode_digest: str

    def infer(self) -> Sequence[Type]:
        return [value.type for value in self.outputs if not isinstance(value.type, BufferType)]


class Hint(Op, name="npu.hint"):
    """Tells Huawei's compiler something about a value, as attributes in MLIR's syntax."""

    own_effects = Effect.OTHER
    value: Value
    spelled: str


class VectorCoreId(Op, name="npu.vector_core_id"):
    """Which of a block's two vector cores is running. Both run all of the vector code of a kernel that asks."""

    def infer(self) -> Sequence[Type]:
        return [i64]


class Flag(Op, name="npu.flag"):
    """Raises a counter between the cube core and the vector cores of a block, or waits to lower it."""

    own_effects = Effect.OTHER
    event: Value
    action: Literal["set", "wait"]
    sender: Literal["cube", "vector"]
    pipes: tuple[str, str]


class SyncCores(Op, name="npu.sync_cores"):
    """A barrier among the cores of all blocks, or with `all_sub_vector` between the two vector cores of one."""

    own_effects = Effect.OTHER
    cores: Literal["all", "all_cube", "all_vector", "all_sub_vector"]
    event: int


class ScopeStart(Op, name="npu.scope_start"):
    """With the next `ScopeEnd` of its region, a `Scope` that the shared passes can see through."""

    own_effects = Effect.OTHER
    spelled: str


class ScopeEnd(Op, name="npu.scope_end"):
    own_effects = Effect.OTHER


class Scope(Op, name="npu.scope"):
    """Runs its body once. Its attributes, in MLIR's syntax, say on which kind of core."""

    own_effects = Effect.OTHER
    body: Region
    spelled: str
    result_types: Sequence[Type]


class ScopeReturn(Op, name="npu.scope_return"):
    is_terminator = True
    values: Sequence[Value]
