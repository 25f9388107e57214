"""The hardware's asynchronous units, one op for each instruction. Nothing here waits unless it says so.

Blocks whose numbers differ only in the bits of `group` share an mbarrier, which is that of the first of them.
Likewise, an op's `reach` has the bits in which the blocks that it signals differ from its own.
"""

from __future__ import annotations

from collections.abc import Sequence

from tritium.backends.nvidia import nvg, tcgen05
from tritium.ir.core import Effect, Op, Type, Value, i1, i32
from tritium.ir.gpu import ttg
from tritium.ir.gpu.layouts import Layout, bits_of, coordinates, flatten, span, stays_in_blocks, union
from tritium.ir.gpu.ttg.constraints import always
from tritium.ir.tile.tt.memory import EvictionPolicy


class MbarrierInit(ttg.OrderedByHand, name="nvg.mbarrier_init"):
    """With a `count` of 0, it ends the barrier's use."""

    barrier: Value
    count: int
    group: int = 0


class MbarrierArrive(ttg.Signal, name="nvg.mbarrier_arrive"):
    """Counts as `count` arrivals. The phase then also waits for so many more `bytes`.

    Of the blocks within its reach, the first arrives for all.
    """

    barrier: Value
    condition: Value
    count: int = 1
    bytes: int | None = None
    group: int = 0
    reach: int = 0


class MbarrierWait(ttg.Watch, ttg.Stall, name="nvg.mbarrier_wait"):
    waits_for = "an mbarrier"
    barrier: Value
    parity: Value
    condition: Value
    group: int = 0


class MbarrierComplete(ttg.Signal, name="nvg.mbarrier_complete"):
    """So many of the bytes that the phase expects have come, though the threads have written them."""

    barrier: Value
    bytes: int


class AsyncStore(ttg.Signal, name="nvg.async_store"):
    """Each thread starts to store its elements in the blocks that hold them. Each counts at that block's barrier."""

    src: Value
    buffer: Value
    barrier: Value

    @property
    def reach(self) -> int:
        held, kept = self.src.type.layout.blocks, ttg.buffer_type(self.buffer).placement.blocks
        return 0 if stays_in_blocks(kept, held) and stays_in_blocks(held, kept) else (1 << len(kept)) - 1


class ClusterProxyFence(nvg.ProxyFence, name="nvg.cluster_proxy_fence"):
    """It also covers what the thread has written to the other blocks."""


class Rendezvous(ttg.ClusterBarrier, name="nvg.rendezvous"):
    """It publishes only mbarriers that have been set up, and so need not wait for global memory."""


class RoleMeeting(ttg.Watch, name="nvg.role_meeting"):
    """A barrier for one role in all the blocks of a cluster. `barrier` is its own, and expects an arrival from each."""

    barrier: Value


class CopiesArrive(ttg.Watch, name="nvg.copies_arrive"):
    """Each thread arrives once its copies have landed. With `is_extra`, the phase expects one more arrival for that."""

    barrier: Value
    is_extra: bool


class BulkCopy(ttg.Signal):
    """Moves the block at `indices` of a descriptor, in pieces of the shape `box`.

    With `rows`, the one index is a column, and each row of the buffer is that of the array which `rows` names.
    """

    descriptor: Value
    indices: Sequence[Value]
    buffer: Value
    box: tuple[int, ...]
    swizzle: int
    evict: EvictionPolicy
    rows: Value | None

    @property
    def has_gaps(self) -> bool:
        """Whether its bytes are pairs of e2m1, of which each eight take up sixteen in the buffer."""
        return self.swizzle == 2 * self.box[-1] * ttg.buffer_type(self.buffer).scalar.itemsize

    def layout_constraints(self) -> ttg.Constraints:
        def by_warps(layout: Layout) -> Layout:
            """An instruction takes four rows, from one thread."""
            placed = ttg.buffer_type(self.buffer).placement
            blocks = [coordinates(placed.shape, basis)[0] for basis in placed.blocks]
            steps = (flatten(layout.shape, [4 << bit]) & ~union(blocks) for bit in range(len(layout.warps)))
            return Layout.of(layout.shape, [0] * len(layout.lanes), steps, blocks)

        return super().layout_constraints()._replace(accepted={"rows": by_warps})


class BulkLoad(BulkCopy, name="nvg.bulk_load"):
    """Of the blocks within its reach, the first fetches for all."""

    own_effects = Effect.READ | Effect.OTHER
    barrier: Value
    condition: Value
    rounds_to_tf32: bool = False
    group: int = 0
    reach: int = 0


class PixelLoad(BulkLoad, name="nvg.pixel_load"):
    """Each row is the channels of one pixel of a walk over `sides`, as in a tensor map, displaced by the i16 `shifts`.

    The walk of each block starts at its own `indices`.
    """

    shifts: Sequence[Value] = ()
    sides: tuple[tuple[int, ...], ...] = ()


class BulkStore(BulkCopy, name="nvg.bulk_store"):
    """It is a group of its own. With a `reduction`, it combines its elements into those that are there."""

    own_effects = Effect.WRITE | Effect.OTHER
    reduction: str = ""
    is_unsigned: bool = False


class BulkStoreWait(ttg.Finish, ttg.Stall, name="nvg.bulk_store_wait"):
    """Until all but `pending` stores have read their buffers, or without `only_reads`, have reached global memory."""

    waits_for = "stores"
    pending: int
    only_reads: bool


class HeldWgmma(nvg.Wgmma, name="nvg.held_wgmma"):
    """A product whose accumulator has the layout `held`. It starts from zero where `accumulates` is false."""

    held: Layout | None = None
    accumulates: Value | None = None

    def layouts(self) -> tuple[Layout | None, None, Layout]:
        assert self.held is not None
        a, held = super().layouts()[0], self.held
        if a and held.blocks:
            rows = (flatten(a.shape, (coordinates(held.shape, basis)[0], 0)) for basis in held.blocks)
            a = Layout.of(a.shape, a.lanes, a.warps, rows)
        return a, None, held

    def layout_constraints(self) -> ttg.Constraints:
        return super().layout_constraints()._replace(any_buffers=True, keeps_to_blocks=always)


class HeldWgmmaWait(nvg.WgmmaWait, ttg.Finish, name="nvg.held_wgmma_wait"):
    """Its author has counted `pending`, so `values` may still be running, as the next product's accumulators."""

    @property
    def awaited(self) -> Sequence[Value]:
        return ()

    def layout_constraints(self) -> ttg.Constraints:
        return super().layout_constraints()._replace(alike=[("values", "results")])


class TensorCoreProduct(tcgen05.Product, ttg.Signal, name="nvg.tensor_core_product"):
    is_paired: bool = False

    @property
    def blocks(self) -> int:
        return 1 + self.is_paired

    def verify(self) -> None:
        super().verify()
        a, total, (_, columns) = ttg.buffer_type(self.a), ttg.buffer_type(self.total), self.instruction_shape
        least = total.placement.shape[1] if self.is_paired else 8
        self.require(columns >= least, f"needs an accumulator in blocks of at least {least} columns")
        if a.space == total.space:
            is_aligned = _lanes_of(a) == _lanes_of(total) and None not in _lanes_of(a)[1]
            self.require(is_aligned, "needs each row of its left operand in its result's lane")
            is_whole = tcgen05.columns_in_line(a) * a.scalar.itemsize >= tcgen05.DEPTH_BYTES
            self.require(is_whole, f"needs a left operand in blocks of at least {tcgen05.DEPTH_BYTES} bytes")


def _lanes_of(type: ttg.BufferType) -> tuple[int, list[int | None]]:
    """The first lane, and the rows that each bit of a lane steps over, or None if it steps over columns."""
    first, width = tcgen05.place_of(type.placement.origin * type.scalar.itemsize).lane, type.placement.shape[1]
    return first, [None if bit % width else bit // width for bit in tcgen05.lane_bits(type)]


class ScalesCopy(tcgen05.TmemCopy, ttg.Signal, name="nvg.scales_copy"):
    pass


class MatrixCopy(ttg.Signal, name="nvg.matrix_copy"):
    """From shared memory, where it lies as a left operand does, to tensor memory."""

    source: Value
    target: Value

    @property
    def line_bytes(self) -> int:
        type = ttg.buffer_type(self.target)
        return tcgen05.columns_in_line(type) * type.scalar.itemsize


class TensorCoreCommit(ttg.Signal, name="nvg.tensor_core_commit"):
    barrier: Value
    reaches: tuple[int, ...] = ()
    """One for each operand that was multicast. It arrives in the blocks of all of them."""

    @property
    def reach(self) -> int:
        return union(self.reaches)


class TryCancel(ttg.Signal, name="nvg.try_cancel"):
    """Asks for a cluster that has not started. Each block gets the response in `buffer`: 16 bytes for its `barrier`."""

    buffer: Value
    barrier: Value


class Cancelled(ttg.Watch, name="nvg.cancelled"):
    """Reads such a response: whether there was a cluster, and then its program's three ids."""

    buffer: Value

    def infer(self) -> Sequence[Type]:
        return [i1, i32, i32, i32]


def reaches_other_blocks(op: Op) -> bool:
    if isinstance(op, MbarrierArrive | AsyncStore | BulkLoad | TensorCoreCommit):
        return bool(op.reach)
    return isinstance(op, TryCancel) or isinstance(op, MbarrierInit) and bool(op.group)


def within_reach(*reaches: int) -> list[int]:
    """What the numbers of the blocks within any of these reaches differ by, from that of the block which signals."""
    return sorted({step for reach in reaches for step in span(bits_of(reach))})


class SetRegisters(Op, name="nvg.set_registers"):
    """Every warp of a warpgroup must ask for the same `count`."""

    own_effects = Effect.OTHER
    count: int
    grows: bool
