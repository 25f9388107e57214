"""Lowers copies by the tensor copy engine (PTX ISA, "cp.async.bulk.tensor")."""

from __future__ import annotations

import dataclasses
import itertools
from collections.abc import Sequence

from tritium.backends import launch
from tritium.backends.nvidia import nvg
from tritium.backends.nvidia.lowering.channels import (
    as_leader,
    barrier_of,
    cluster_rank,
    elect,
    in_block,
    is_joint,
    pair_of,
    start_roles,
)
from tritium.backends.nvidia.lowering.memory import cache_hint
from tritium.backends.nvidia.lowering.ptx import operands
from tritium.backends.nvidia.lowering.thread import NvidiaThread
from tritium.backends.nvidia.passes.tensor_maps import MAX_BOX
from tritium.ir.gpu import ttg
from tritium.ir.gpu.layouts import Layout, Shape, coordinates, flatten, span
from tritium.ir.llvm import Patterns, Registers, Value
from tritium.ir.llvm.shared import store_shared

patterns = Patterns()


def _buffer(op: nvg.TmaCopy | nvg.TmaStore) -> ttg.BufferType:
    buffer = op.buffer if isinstance(op, nvg.TmaCopy) else op.staging
    assert buffer is not None
    return ttg.buffer_type(buffer)


def _box(op: nvg.TmaCopy | nvg.TmaStore) -> Shape:
    """What one instruction moves: at most one panel of the buffer."""
    *outer, inner = _buffer(op).placement.shape
    if nvg.is_unswizzled(_buffer(op)):
        return (*(min(size, MAX_BOX) if inner <= MAX_BOX else 1 for size in outer), min(inner, MAX_BOX))
    return (*(min(size, MAX_BOX) for size in outer), min(inner, 128 // _buffer(op).scalar.itemsize))


class CopyingThread(NvidiaThread):
    """Takes a tensor map for each way in which the kernel cuts one of `arrays` into boxes."""

    arrays: Sequence[launch.TensorMap]

    def tensor_map(self, op: nvg.TmaCopy | nvg.TmaStore) -> Value:
        box, itemsize = _box(op), _buffer(op).scalar.itemsize
        assert isinstance(op.map.op, nvg.TensorMap)
        width = 0 if nvg.is_unswizzled(_buffer(op)) else box[-1] * itemsize
        whole_box = (1,) * (len(op.indices) - len(box)) + box
        map = dataclasses.replace(self.arrays[op.map.op.array], box=whole_box, swizzle=width if width > 16 else 0)
        return self.hidden_parameter(map)

    def start_roles(self, op: ttg.Specialize) -> None:
        """Fetches the maps while the barriers are being set up."""
        accesses = (inner for inner in op.walk() if isinstance(inner, nvg.TmaCopy | nvg.TmaStore))
        with self.when(self.block_id.eq(self.group.warps * self.lanes)):
            for map in dict.fromkeys(self.tensor_map(access) for access in accesses):
                self.ptx("prefetch.tensormap [$0];", (), [map])
        if not start_roles(op, self):
            super().start_roles(op)


@patterns.lower(nvg.TensorMap)
def tensor_map(op: nvg.TensorMap, thread: CopyingThread) -> Registers:
    return []


def _position(op: nvg.TileAccess, thread: CopyingThread, origin: Sequence[Value | int]) -> list[Value]:
    """The indices of the piece at `origin` in the tile, innermost first."""
    steps = [0] * (len(op.indices) - len(origin)) + list(origin)
    return [thread.scalar(index) + step for index, step in zip(op.indices, steps, strict=True)][::-1]


@patterns.lower(nvg.TmaCopy)
def copy(op: nvg.TmaCopy, thread: CopyingThread) -> None:
    buffer = ttg.buffer_type(op.buffer)
    shape, itemsize, rank = buffer.placement.shape, buffer.scalar.itemsize, len(op.indices)
    box, map = _box(op), thread.tensor_map(op)
    full = barrier_of(thread, thread[op.channel], thread.scalar(op.slot))
    assert isinstance(op.channel.op, nvg.Channel)
    if joint := ".cta_group::2" * is_joint(op.channel.op):
        full = in_block(thread, full, thread.i32(0))

    def start(modifier: str = "", *blocks: Value) -> Registers:
        hint, policy = cache_hint(thread, op.evict)
        scope = "cta" if thread.chip.has("local_tma") and not (blocks or joint) else "cluster"
        name = f"cp.async.bulk.tensor.{rank}d{joint}.shared::{scope}.global.mbarrier::complete_tx::bytes"
        for origin in itertools.product(*(range(0, size, step) for size, step in zip(shape, box, strict=True))):
            # The engine applies the swizzle itself, so a piece that starts within a pattern is given its plain address.
            target = thread.scalar(op.buffer) + (buffer.placement.offset(flatten(shape, origin)) * itemsize & -128)
            inputs = [target, map, full, *_position(op, thread, origin), *blocks, *policy]
            places = f"[$0], [$1, {operands(3, rank)}], [$2]" + "".join(f", ${n}" for n in range(3 + rank, len(inputs)))
            thread.ptx(f"{name}{modifier}{hint} {places};", (), inputs)
        return []

    def take_turns() -> Registers:
        (block,) = cluster_rank(op, thread)
        with thread.when(((block ^ thread.scalar(op.slot)) & 1).eq(0)):
            start(".multicast::cluster", pair_of(thread))
        return []

    if op.common is None:
        with as_leader(thread):
            start()
    else:
        thread.branch(thread.scalar(op.common), take_turns, start)


@patterns.lower(nvg.TmaStore)
def store(op: nvg.TmaStore, thread: CopyingThread) -> None:
    staging = _buffer(op)
    layout: Layout = op.value.type.layout
    piece, shape, values = staging.placement.shape, layout.shape, thread[op.value]
    slots = staging.slots // thread.group.warps
    within = dataclasses.replace(layout.resized(piece), warps=(0,) * len(layout.warps))
    members = [flatten(shape, coordinates(piece, index)) for index in within.indices]
    origins = span(basis for basis in layout.registers if basis not in members)

    warp = thread.uniform(thread.warp)
    corner = [
        thread.linear(warp, [coordinates(shape, basis)[dim] for basis in layout.warps]) for dim in range(len(shape))
    ]
    is_owner = (warp & layout.copies >> len(layout.lanes)).eq(0)
    map = thread.tensor_map(op)
    rank = len(op.indices)

    def send(number: int, origin: int) -> None:
        assert op.staging is not None
        if op.ordered and not number:
            thread.ptx("cp.async.bulk.wait_group 0;")
            thread.barrier()
        buffer = thread.scalar(op.staging) + (warp * slots + number % slots) * staging.slot_bytes
        thread.ptx(f"cp.async.bulk.wait_group.read {slots - 1};")
        thread.warp_barrier()
        held = [values[layout.register_of[origin | member]] for member in members]
        store_shared(thread, buffer, staging.placement, within, held, (thread.lane & layout.copies).eq(0))
        thread.ptx("fence.proxy.async.shared::cta;")
        thread.warp_barrier()
        position = _position(
            op, thread, [first + step for first, step in zip(corner, coordinates(shape, origin), strict=True)]
        )
        name = f"cp{'.reduce' * op.adds}.async.bulk.tensor.{rank}d.global.shared::cta{'.add' * op.adds}.bulk_group"
        text = f"{name} [$1, {operands(2, rank)}], [$0];"
        thread.ptx(text, (), [buffer, map, *position], when=elect(thread) & is_owner)
        thread.ptx("cp.async.bulk.commit_group;")

    first = thread.scalar(op.first) if op.first else thread.i32(0)
    stop = thread.scalar(op.stop) if op.stop else thread.i32(len(origins))
    has_pieces = first < len(origins)  # Most steps of a loop have nothing to send, and need only this test.
    with thread.when(has_pieces & thread.scalar(op.condition) if op.condition else has_pieces):
        for number, origin in enumerate(origins):
            with thread.when((first <= number) & (stop > number)):
                send(number, origin)


@patterns.lower(nvg.TmaDrain)
def drain(op: nvg.TmaDrain, thread: CopyingThread) -> None:
    thread.ptx("cp.async.bulk.wait_group.read 0;")
