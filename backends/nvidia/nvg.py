"""NVIDIA's own ops: warpgroup and scaled products, the tensor copy engine, and the channels between warps."""

from __future__ import annotations

from collections.abc import Sequence
from dataclasses import dataclass
from typing import Self

from tritium.backends import launch
from tritium.backends.nvidia.instructions import fragment, per_word
from tritium.ir.core import Effect, Fact, Op, Type, Value, bf16, i32
from tritium.ir.gpu import ttg
from tritium.ir.gpu.chips.matrix import operand_layout
from tritium.ir.gpu.layouts import Layout, dim_mask
from tritium.ir.tile import tt
from tritium.ir.tile.tt.memory import EvictionPolicy

GROUP_WARPS = 4


class Handle(Type):
    """A value that only these ops can use."""

    __slots__ = ("kind",)
    kind: str

    def __new__(cls, kind: str) -> Self:
        return cls._intern(kind)

    def __str__(self) -> str:
        return f"!nvg.{self.kind}"


class Wgmma(ttg.MatrixProduct, ttg.Start, name="nvg.wgmma"):
    """A dot by groups of four warps. `b` is a buffer, and `a` a buffer or a tensor.

    `groups` has the (batch, row, column) step of each bit of the group's number. If `asynchronous`, the op only starts
    the product, and its result is a token that nothing but `nvg.wgmma_wait`, or another product's accumulator, may use.
    """

    own_effects = Effect.LOCAL
    unit = "products"
    groups: tuple[tuple[int, int, int], ...]
    flush_every: int = 0
    """If not 0, the tensor core's running sum is added to `c` in full precision after so many terms."""
    extent: tuple[int, ...] = ()
    """The shape of `b` before it was padded. The terms beyond it are zero, and nobody looks at the columns."""
    asynchronous: bool = False

    @property
    def is_started(self) -> bool:
        return self.asynchronous

    @property
    def can_be_asynchronous(self) -> bool:
        """A 16-bit accumulator is unpacked, and a flushed one added to, as part of the product."""
        return self.c.type.bits == 32 and not self.flush_every

    def continues(self, token: Value) -> bool:
        return token is self.c is not self.a

    @property
    def steps(self) -> tuple[tuple[int, int, int], ...]:
        return ((0, 16, 0), (0, 32, 0), *self.groups)

    def layouts(self) -> tuple[Layout | None, None, Layout]:
        c = operand_layout(self.c.type.shape, fragment(16, 8, 2), self.steps, 32)
        if not self.a.type.shape:
            return None, None, c
        run = per_word(self.a.type.element)
        return operand_layout(self.a.type.shape, fragment(16, 8 * run, run), self.steps, 32, (1, 0)), None, c


class WgmmaWait(ttg.Wait, name="nvg.wgmma_wait"):
    """Gives `values` finished. `held` stay untouched until then, and the products in `after` are finished too."""

    syntax = "[ $values ], [ $held ] (after [ $after^ ])? attr-dict (: type(results^))?"
    unit = "products"
    values: Sequence[Value] = ()
    held: Sequence[Value] = ()
    after: Sequence[Value] = ()
    pinned: bool = False
    """It must stay behind all that comes before it."""

    @property
    def awaited(self) -> Sequence[Value]:
        return (*self.values, *self.after)

    @property
    def kept_until_finished(self) -> Sequence[Value]:
        return (*self.values, *self.held)

    def infer(self) -> Sequence[Type]:
        return [value.type for value in self.values]


class Scaled(Op, name="nvg.scaled"):
    """The left or the right operand of a `tt.dot_scaled`, unpacked and scaled."""

    src: Value
    scales: Value
    format: tt.ScaledFormat
    side: int
    fast_math: bool = False

    def infer(self) -> Sequence[Type]:
        shape = [size << (self.format == "e2m1" and dim != self.side) for dim, size in enumerate(self.src.type.shape)]
        return [self.src.type.with_shape(shape).with_element(bf16)]


class ScaledMma(ttg.Mma, name="nvg.scaled_mma"):
    """`a` and `b` are bytes, and an i8 holds two e2m1. `b_scales` has a row for each column of `b`."""

    a_scales: Value
    b_scales: Value

    def scale_layouts(self) -> tuple[Layout, Layout]:
        """The first lane of a quad has the scales of its row or column; for `a`, the second has those 8 rows down."""
        total = self.layouts()[2]
        rows = [basis // total.shape[1] for basis in total.threads]
        columns = [0, 0, 1, 2, 4, *(basis & dim_mask(total.shape, 1) for basis in total.warps)]
        a, b = (
            Layout.of(shape, [line * shape[1] for line in lines[:5]], [line * shape[1] for line in lines[5:]])
            for shape, lines in ((self.a_scales.type.shape, [8, *rows[1:]]), (self.b_scales.type.shape, columns))
        )
        return a, b

    def layout_constraints(self) -> ttg.Constraints:
        plain, (a, b) = super().layout_constraints(), self.scale_layouts()
        return plain._replace(fixed={**plain.fixed, "a_scales": a, "b_scales": b})


class ProxyFence(Op, name="nvg.proxy_fence"):
    """Shows wgmma and the copy engine the writes to shared memory that come before it; a barrier alone does not."""

    own_effects = Effect.OTHER


def is_unswizzled(buffer: ttg.BufferType) -> bool:
    """Whether it holds a tile of long rows just as the array does, as it may hold scales."""
    placement = buffer.placement
    is_long = placement.shape[-1] * buffer.scalar.itemsize > 16 and buffer.space.footprint(buffer) >= 512
    return is_long and all(offset == 1 << bit for bit, offset in enumerate(placement.offsets))


class TensorMap(Op, name="nvg.tensor_map"):
    """An array as the copy engine sees it. The launcher builds it, so `array` is an entry of the module's
    `Arrays`."""

    array: int

    def infer(self) -> Sequence[Type]:
        return [Handle("tensor_map")]


class TileAccess(Op):
    """An access to the tile of `map` whose first element is at `indices`. The map may have extra leading dimensions."""

    map: Value
    indices: Sequence[Value]


class TmaLoad(TileAccess, name="nvg.tma_load"):
    """Stands for a load until `specialize-warps` turns it into a copy by the producer."""

    own_effects = Effect.READ
    result_type: Type
    evict: EvictionPolicy = "evict_normal"


class TmaCopy(TileAccess, ttg.Fill, name="nvg.tma_copy"):
    """Starts filling `buffer`. Its bytes count towards `slot` of `channel`.

    Where `common` holds, the other block of the pair wants the same tile, and only one of the two copies it for both.
    """

    own_effects = Effect.READ | Effect.OTHER
    buffer: Value
    channel: Value
    slot: Value
    common: Value | None = None
    evict: EvictionPolicy = "evict_normal"

    @property
    def filled(self) -> Value:
        return self.buffer


class TmaStore(TileAccess, name="nvg.tma_store"):
    """Each warp sends its part of `value` piece by piece, through its own slots of `staging`.

    With `ordered`, the program's earlier stores of this kind finish first. With `first` and `stop`, only that range of
    pieces is sent. Nothing is, if `condition` is false. With `adds`, each element is added atomically to what is there.
    """

    own_effects = Effect.WRITE | Effect.OTHER
    value: Value
    staging: Value | None = None
    ordered: bool = False
    first: Value | None = None
    stop: Value | None = None
    condition: Value | None = None
    adds: bool = False


class TmaDrain(ttg.Stall, name="nvg.tma_drain"):
    """Waits until the stores have left shared memory."""

    waits_for = "stores"
    own_effects = Effect.OTHER


class Channel(Op, name="nvg.channel"):
    """A queue of `slots` places, filled by the producer and emptied by the consumers, in order.

    `barriers` holds a "full" and an "empty" mbarrier for each place, from pair `first` on. The data is in buffers.
    """

    own_effects = Effect.OTHER
    barriers: Value
    first: int
    slots: int
    paired: bool = False
    """A place is empty only when the consumers of both blocks of a pair have released it."""
    gathered: bool = False
    """A place is full only once `nvg.gathered` has said so, too."""
    for_products: bool = False
    """One of its ends issues tcgen05 products."""

    def infer(self) -> Sequence[Type]:
        return [Handle("channel")]


class ChannelOp(Op):
    own_effects = Effect.OTHER
    channel: Value

    @property
    def queue(self) -> Channel:
        assert isinstance(self.channel.op, Channel)
        return self.channel.op


class Reserve(ChannelOp, ttg.Stall, name="nvg.reserve"):
    """The producer waits for the next place to be empty, and gives its number. It is full once `bytes` arrive."""

    waits_for = "room"
    bytes: int

    def infer(self) -> Sequence[Type]:
        return [i32]


class Claim(ChannelOp, ttg.Stall, name="nvg.claim"):
    """The sender waits for the next place to be empty, and gives its number: the same one, until it is published."""

    waits_for = "room"

    def infer(self) -> Sequence[Type]:
        return [i32]


class Publish(ChannelOp, name="nvg.publish"):
    """The sender hands over the place that it has claimed, if `condition` is true or absent."""

    condition: Value | None = None
    after_products: bool = False
    """It is full only once the tcgen05 products that this thread has started are over."""


class Gathered(ChannelOp, name="nvg.gathered"):
    """The copies that the producer's threads have started count towards `slot`."""

    slot: Value


class Acquire(ChannelOp, ttg.Arrival, ttg.Stall, name="nvg.acquire"):
    """The consumers wait for the next place to be full, and give its number."""

    waits_for = "data"

    def infer(self) -> Sequence[Type]:
        return [i32]


class Release(ChannelOp, name="nvg.release"):
    """The consumers hand back the oldest place that they hold, if `condition` is true or absent."""

    condition: Value | None = None
    after_loads: bool = False
    """Threads have read the place themselves, not only through wgmma."""
    after_products: bool = False
    """It is empty only once the tcgen05 products that this thread has started are over."""


class ResetTickets(Op, name="nvg.reset_tickets"):
    """The launch's first block sets up the counter from which all draw their programs."""

    own_effects = Effect.OTHER
    programs: Value


class NextProgram(ChannelOp, ttg.Stall, name="nvg.next_program"):
    """The number of the program that this block runs after `program`: `programs` or more if none is left.

    Every role runs it. The one that `draws` takes a ticket, and tells the others through a place of `numbers`.
    """

    waits_for = "data"
    numbers: Value
    program: Value
    programs: Value
    draws: bool = False

    @property
    def is_receiver(self) -> bool:
        """The other threads of the role that draws must be told too."""
        role = ttg.role_of(self)
        return not (self.draws and role is not None and role.single_thread)

    def infer(self) -> Sequence[Type]:
        return [i32]


@dataclass(frozen=True)
class Arrays(Fact, key="nvg.arrays"):
    """On the module: what the copy engine reaches. Each still lacks its box, which its user decides."""

    maps: tuple[launch.TensorMap, ...] = ()


@dataclass(frozen=True)
class ForProducer(Fact, key="nvg.for_producer"):
    """This load is no box, but the producer's threads are to gather it."""


@dataclass(frozen=True)
class Persistent(Fact, key="nvg.persistent"):
    """On the module: each block runs several programs, and the last three parameters are the user's grid."""

    is_uneven: bool = False
    """Whether programs may differ in how many tiles they load, so that blocks must draw them from a counter."""


@dataclass(frozen=True)
class RegisterLimit(Fact, key="nvg.registers"):
    """On the module: the most registers that a thread may start with."""

    at_launch: int
