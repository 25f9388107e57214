"""Channels between warps, made of mbarriers: a "full" and an "empty" one for each place."""

from __future__ import annotations

from collections.abc import Sequence

from tritium.backends.nvidia import nvg
from tritium.backends.nvidia.passes import gather
from tritium.ir.core import Builder, Op, Remark, Value, i64
from tritium.ir.gpu import ttg
from tritium.ir.gpu.layouts import SharedLayout
from tritium.ir.gpu.scheduling import Channel, predicate
from tritium.ir.tile import arith, scf, tt


def slots_of(load: Op, num_stages: int, stage_limit: int) -> int:
    """Only the loads of an innermost loop are worth more than one place."""
    loop = scf.loop_around(load)
    if loop is None or any(isinstance(op, scf.For | scf.While) for op in loop.regions[-1].walk()):
        return 1
    stages: int = loop.attrs.get(scf.NUM_STAGES, num_stages)
    return max(1, min(stages, stage_limit))


class Barriers:
    """One buffer for the mbarriers of all a kernel's channels."""

    def __init__(self) -> None:
        self.buffer: Value | None = None
        self._places = 0

    def take(self, b: Builder, places: int) -> tuple[Value, int]:
        """The buffer, and the first of so many more pairs in it."""
        first, self._places = self._places, self._places + places
        type = ttg.BufferType(i64, SharedLayout.swizzled((1 << (2 * self._places - 1).bit_length(),), 8, 0, 16))
        self.buffer = self.buffer or b(ttg.LocalAlloc(None, type))
        self.buffer.type = type
        return self.buffer, first


class BarrierChannel(Channel):
    """The producer fills it by TMA, and with its own threads' copies if it `gathers`."""

    def __init__(
        self, types: Sequence[ttg.BufferType], barriers: Barriers, gathers: bool, for_products: bool = False
    ) -> None:
        super().__init__(types)
        self._barriers, self._gathers, self._for_products = barriers, gathers, for_products

    def open(self, b: Builder) -> None:
        barriers, first = self._barriers.take(b, self.slots)
        self.handle = b(
            nvg.Channel(barriers, first, self.slots, gathered=self._gathers, for_products=self._for_products)
        )
        super().open(b)

    def acquire(self, b: Builder, sources: Sequence[Op]) -> Value:
        boxes = [op.result.type for op in sources if isinstance(op, nvg.TmaLoad)]
        return b(nvg.Reserve(self.handle, sum(box.nbytes for box in boxes)))

    def fill(self, b: Builder, sources: Sequence[Op], buffers: Sequence[Value], slot: Value) -> None:
        for load, buffer in sorted(zip(sources, buffers, strict=True), key=lambda pair: isinstance(pair[0], tt.Load)):
            copy: Op
            if isinstance(load, nvg.TmaLoad):
                b.location = load.location
                copy = b.insert(nvg.TmaCopy(load.map, load.indices, buffer, self.handle, slot, evict=load.evict))
                Remark.add(copy, f"copied by TMA from a producer warp, {self.slots} stages")
            else:
                assert isinstance(load, tt.Load)
                copy = b.insert(ttg.AsyncCopy.of(load, buffer))
                del copy.attrs[nvg.ForProducer.key]
                ttg.PinnedLayout(gather.layout_of(load)).attach(copy)
                Remark.add(copy, f"gathered by producer warps, {self.slots} stages")

    def commit(self, b: Builder, sources: Sequence[Op], slot: Value) -> None:
        """The engine's bytes complete the barrier by themselves."""
        if self._gathers:
            b.insert(nvg.Gathered(self.handle, slot))

    def wait(self, b: Builder, token: Value | None) -> Value:
        return b(nvg.Acquire(self.handle))

    def release(self, b: Builder, readers: Sequence[Op]) -> None:
        after_loads = any(isinstance(op, ttg.LocalLoad) for op in readers)
        b.insert(nvg.Release(self.handle, None, after_loads, self._for_products))

    def close(self, b: Builder) -> None:
        """Products may still be reading when their issuer has released the last place."""
        if not self._for_products:
            super().close(b)


@predicate.register(nvg.Release)
@predicate.register(nvg.TmaStore)
def _only_if(op: nvg.Release | nvg.TmaStore, condition: Value) -> None:
    op.condition = condition if op.condition is None else Builder.before(op)(arith.AndI(op.condition, condition))
