"""Lowers the ops of explicit kernels (PTX ISA, "mbarrier" and "cp.async.bulk.tensor")."""

from __future__ import annotations

import contextlib
import dataclasses
import functools
import itertools
import operator
from collections.abc import Iterator

from tritium.backends.nvidia import explicit_ops as ops
from tritium.backends.nvidia import nvg, tcgen05
from tritium.backends.nvidia.chips import TENSOR_MEMORY
from tritium.backends.nvidia.lowering.channels import (
    AFTER_SYNC,
    CLUSTER_RENDEZVOUS,
    commit_products,
    elect,
    group_qualifier,
    in_block,
)
from tritium.backends.nvidia.lowering.descriptors import TCGEN05, SharedOperand, low_word
from tritium.backends.nvidia.lowering.memory import cache_hint
from tritium.backends.nvidia.lowering.ptx import operands
from tritium.backends.nvidia.lowering.tcgen05 import address_of, as_issuer, step_to
from tritium.backends.nvidia.lowering.tma import CopyingThread
from tritium.ir import core
from tritium.ir.gpu import ttg
from tritium.ir.gpu.layouts import apply, bits_of, coordinates, dim_bits, log2, redundant, span, union
from tritium.ir.llvm import I1, I16, I32, I64, Patterns, Registers, Value
from tritium.ir.llvm.remote import holding_blocks
from tritium.ir.llvm.shared import vector_addresses

patterns = Patterns()


@contextlib.contextmanager
def as_leader(thread: CopyingThread, condition: core.Value | None = None) -> Iterator[None]:
    """Lowers for one thread of the role, always the same."""
    with thread.when(thread.scalar(condition) if condition else None):
        if not thread.chip.has("clusters"):  # `elect` came with them.
            with thread.when(thread.id.eq(0)):
                yield
        else:
            with thread.when(thread.uniform(thread.warp).eq(0)), thread.when(elect(thread)):
                yield


@patterns.lower(ops.MbarrierInit)
def initialize(op: ops.MbarrierInit, thread: CopyingThread) -> None:
    count = op.count << op.group.bit_count()
    text = f"mbarrier.init.shared.b64 [$0], {count};" if count else "mbarrier.inval.shared.b64 [$0];"
    thread.ptx(text, (), [thread.scalar(op.barrier)], when=thread.id.eq(0))


def _is_first(thread: CopyingThread, bits: int) -> Value | None:
    """Whether this is the first of the blocks whose numbers differ in these bits."""
    return (thread.block_rank() & bits).eq(0) if bits else None


def _receivers(thread: CopyingThread, *reaches: int) -> Value:
    """A bit for each block within any of these reaches."""
    rank, masks = thread.block_rank(), (sum(1 << step for step in ops.within_reach(reach)) for reach in reaches)
    shifted = (mask << (rank & ~reach) for mask, reach in zip(masks, reaches, strict=True))
    return functools.reduce(operator.or_, shifted).trunc(I16)


def _barrier(op: ops.MbarrierArrive | ops.BulkLoad, thread: CopyingThread) -> Value:
    own = thread.scalar(op.barrier)
    return in_block(thread, own, thread.block_rank() & ~op.group) if op.group else own


@patterns.lower(ops.MbarrierArrive)
def arrive(op: ops.MbarrierArrive, thread: CopyingThread) -> None:
    amount = op.bytes if op.bytes is not None else op.count if op.count > 1 else None
    space = "release.cluster.shared::cluster" if op.group | op.reach else "shared"
    text = f"mbarrier.arrive{'.expect_tx' * (op.bytes is not None)}.{space}.b64 _, [$0]"
    with thread.when(_is_first(thread, op.reach)), as_leader(thread, op.condition):
        for step in ops.within_reach(op.reach):
            barrier = _barrier(op, thread)
            barrier = in_block(thread, barrier, thread.block_rank() ^ step) if op.reach else barrier
            thread.ptx(f"{text};" if amount is None else f"{text}, {amount};", (), [barrier])


@patterns.lower(ops.AsyncStore)
def async_store(op: ops.AsyncStore, thread: CopyingThread) -> None:
    buffer, layout, values = ttg.buffer_type(op.buffer), op.src.type.layout, thread[op.src]
    bits, addresses = vector_addresses(thread, thread.scalar(op.buffer), buffer.placement, layout, op.src.type.itemsize)
    with thread.when(thread.is_owner(layout if op.reach else layout.local)):
        for group, address in zip(layout.groups(bits), addresses, strict=True):
            words = thread.repack([values[register] for register in group], I32)
            shape, source = (f".v{len(words)}", operands(2, len(words))) if len(words) > 1 else ("", "$2")
            text = f"st.async.weak.shared::cluster.mbarrier::complete_tx::bytes{shape}.b32 [$0], {source}, [$1];"
            index = thread.first_index(layout) ^ layout.indices[group[0]]
            for rank in holding_blocks(thread, buffer.placement, index) if op.reach else [thread.block_rank()]:
                places = [in_block(thread, own, rank) for own in (address, thread.scalar(op.barrier))]
                thread.ptx(text, (), [*places, *words])


@patterns.lower(ops.ClusterProxyFence)
def cluster_proxy_fence(op: ops.ClusterProxyFence, thread: CopyingThread) -> None:
    thread.ptx("fence.proxy.async.shared::cluster;")


@patterns.lower(ops.MbarrierComplete)
def complete(op: ops.MbarrierComplete, thread: CopyingThread) -> None:
    """The instruction is relaxed, so a fence releases the bytes."""
    text = f"fence.acq_rel.cta;\nmbarrier.complete_tx.relaxed.cta.shared::cta.b64 [$0], {op.bytes};"
    with as_leader(thread):
        thread.ptx(text, (), [thread.scalar(op.barrier)])


def _spin(thread: CopyingThread, test: str, barrier: Value, parity: Value) -> None:
    text = f"{{ .reg .pred done;\nagain:\nmbarrier.{test}.shared.b64 done, [$0], $1;\n@!done bra again; }}"
    thread.ptx(text, (), [barrier, parity])


@patterns.lower(ops.MbarrierWait)
def wait(op: ops.MbarrierWait, thread: CopyingThread) -> None:
    test = f"{'try' if thread.chip.has('clusters') else 'test'}_wait.parity{'.acquire.cluster' * bool(op.group)}"
    with thread.when(thread.scalar(op.condition)), thread.when(_is_first(thread, op.group)):
        _spin(thread, test, thread.scalar(op.barrier), thread.scalar(op.parity) & 1)
        if ttg.KernelInfo.around(op).bytes_in(TENSOR_MEMORY):
            thread.ptx(AFTER_SYNC)


@patterns.lower(ops.CopiesArrive)
def copies_arrive(op: ops.CopiesArrive, thread: CopyingThread) -> None:
    text = f"cp.async.mbarrier.arrive{'.noinc' * (not op.is_extra)}.shared.b64 [$0];"
    thread.ptx(text, (), [thread.scalar(op.barrier)])


def _tensor_map(op: ops.BulkCopy, thread: CopyingThread) -> Value:
    assert isinstance(op.descriptor.op, nvg.TensorMap)
    array = thread.arrays[op.descriptor.op.array]
    box = (1,) * (len(array.shape) - len(op.box)) + op.box
    if isinstance(op, ops.BulkStore) and op.is_unsigned:
        array = dataclasses.replace(array, element=array.element.replace("i", "u"))
    if isinstance(op, ops.BulkLoad) and op.rounds_to_tf32:
        array = dataclasses.replace(array, element="tf32")
    if op.has_gaps:
        array = dataclasses.replace(array, element="b4x16_p64", shape=(*array.shape[:-1], array.shape[-1] * 2))
        box = (*box[:-1], 2 * box[-1])
    return thread.hidden_parameter(dataclasses.replace(array, box=box, swizzle=op.swizzle))


def _pieces(op: ops.BulkCopy, thread: CopyingThread) -> Iterator[tuple[Value, list[Value]]]:
    """As `_boxes`, with the column in the map's own elements."""
    for address, (column, *rest) in _boxes(op, thread):
        yield address, [column * 2 if op.has_gaps else column, *rest]


def _boxes(op: ops.BulkCopy, thread: CopyingThread) -> Iterator[tuple[Value, list[Value]]]:
    """For each instruction of this thread's, its address in the buffer and its indices, the innermost first."""
    buffer = ttg.buffer_type(op.buffer)
    placement, shape, itemsize = buffer.placement, buffer.placement.shape, buffer.scalar.itemsize
    corner, start = [thread.scalar(index) for index in op.indices][::-1], thread.scalar(op.buffer)
    for dim in range(1 if op.rows or isinstance(op, ops.PixelLoad) else len(shape)) if any(placement.blocks) else ():
        corner[dim] += thread.linear(thread.block_rank(), [coordinates(shape, b)[-1 - dim] for b in placement.blocks])
    if op.rows:
        # The engine applies the swizzle itself, so a piece that starts within a pattern is given its plain address.
        layout, rows = op.rows.type.layout, thread[op.rows]
        steps = [apply(placement.offsets, row * shape[1]) * itemsize & -128 for row in layout.warps]
        start += thread.linear(thread.uniform(thread.warp), steps)
        columns = span(bits_of(shape[1] - op.box[1] & ~union(placement.blocks)))
        for first, column in itertools.product(range(0, len(rows), 4), columns):
            place = placement.offset(layout.indices[first] * shape[1] + column) * itemsize & -128
            yield start + place, [corner[0] + column, *rows[first : first + 4]]
        return
    if shared := _bits_of_warps(op, thread):
        warp = thread.uniform(thread.warp)
        start += thread.linear(warp, [apply(placement.offsets, bit) * itemsize for bit in shared])
        for dim in range(len(shape)):
            corner[dim] += thread.linear(warp, [coordinates(shape, bit)[-1 - dim] for bit in shared])
    for origin in span(_bits_of_boxes(op)[len(shared) :]):
        steps = [*coordinates(shape, origin)[::-1], *[0] * len(corner)]
        yield start + placement.offset(origin) * itemsize, [x + step for x, step in zip(corner, steps, strict=False)]


def _bits_of_boxes(op: ops.BulkCopy) -> list[int]:
    """The bits of an index that tell one block's boxes apart."""
    placement = ttg.buffer_type(op.buffer).placement
    bits = (bit for dim, size in enumerate(op.box) for bit in dim_bits(placement.shape, dim)[log2(size) :])
    return [bit for bit in bits if not bit & union(placement.blocks)]


def _bits_of_warps(op: ops.BulkCopy, thread: CopyingThread) -> list[int]:
    """Those that go to the warps, since one would start the boxes in turn. A store's group belongs to one thread."""
    return _bits_of_boxes(op)[: log2(thread.group.warps)] if isinstance(op, ops.BulkLoad) and not op.rows else []


@contextlib.contextmanager
def _as_issuer(op: ops.BulkCopy, thread: CopyingThread, condition: Value | None) -> Iterator[None]:
    """One lane of each warp that has boxes or rows of its own. If only one warp has any, that is the leader."""
    idle = op.rows.type.layout.copies >> log2(thread.lanes) if op.rows else -1 << len(_bits_of_warps(op, thread))
    with thread.when(condition), thread.when((thread.uniform(thread.warp) & idle).eq(0)), thread.when(elect(thread)):
        yield


@patterns.lower(ops.BulkLoad)
def load(op: ops.BulkLoad, thread: CopyingThread) -> None:
    map, (hint, policy) = _tensor_map(op, thread), cache_hint(thread, op.evict)
    shape, count = ("2d.tile::gather4", 5) if op.rows else (f"{len(op.indices)}d", len(op.indices))
    shifts = [thread.scalar(shift) for shift in op.shifts][::-1] if isinstance(op, ops.PixelLoad) else []
    space = "cta" if thread.chip.has("local_tma") and not op.group | op.reach else "cluster"
    name = f"cp.async.bulk.tensor.{shape}.shared::{space}.global{'.im2col' * bool(shifts)}.mbarrier::complete_tx::bytes"
    name += f"{'.multicast::cluster' * bool(op.reach)}{'.cta_group::2' * op.group}{hint}"
    rest = [*([_receivers(thread, op.reach)] if op.reach else []), *policy]
    texts = [f"[$0], [$1, {operands(3, count)}], [$2]", *[operands(3 + count, len(shifts))] * bool(shifts)]
    texts += [f"${3 + count + len(shifts) + number}" for number in range(len(rest))]
    with thread.when(_is_first(thread, op.reach)), _as_issuer(op, thread, thread.scalar(op.condition)):
        for address, position in _pieces(op, thread):
            inputs = [address, map, _barrier(op, thread), *position, *shifts, *rest]
            thread.ptx(f"{name} {', '.join(texts)};", (), inputs)


@patterns.lower(ops.BulkStore)
def store(op: ops.BulkStore, thread: CopyingThread) -> None:
    """Every thread closes a group, so that all count them alike."""
    map, (hint, policy) = _tensor_map(op, thread), cache_hint(thread, op.evict)
    shape, count = ("2d.tile::scatter4", 5) if op.rows else (f"{len(op.indices)}d", len(op.indices))
    kind, reduction = ("cp.reduce", f".{op.reduction}") if op.reduction else ("cp", "")
    name = f"{kind}.async.bulk.tensor.{shape}.global.shared::cta{reduction}.bulk_group{hint}"
    text = f"{name} [$1, {operands(2, count)}], [$0]{f', ${2 + count}' * len(policy)};"
    copies = redundant(ttg.buffer_type(op.buffer).placement.blocks)
    with _as_issuer(op, thread, _is_first(thread, copies)):
        for address, position in _pieces(op, thread):
            thread.ptx(text, (), [address, map, *position, *policy])
    thread.ptx("cp.async.bulk.commit_group;")


@patterns.lower(ops.BulkStoreWait)
def store_wait(op: ops.BulkStoreWait, thread: CopyingThread) -> None:
    thread.ptx(f"cp.async.bulk.wait_group{'.read' * op.only_reads} {op.pending};")


@patterns.lower(ops.MatrixCopy)
def copy_matrix(op: ops.MatrixCopy, thread: CopyingThread) -> None:
    type = ttg.buffer_type(op.source)
    (rows, columns), source = type.placement.shape, SharedOperand(type, 1, TCGEN05)
    lines, width = ["{ .reg .b32 low; .reg .b64 source;"], min(op.line_bytes, 32)
    for row, column in itertools.product(range(0, rows, 128), range(0, columns, width // type.scalar.itemsize)):
        lines.append(source.setup("source", "$1", row, column))
        target = f"[$0+{step_to(op.target, row, column)}]"
        lines.append(f"tcgen05.cp.{group_qualifier(op)}.128x{8 * width}b {target}, source;")
    inputs = [address_of(thread, op.target), low_word(thread.scalar(op.source).bitcast(I32), source.leading_bytes)]
    with as_issuer(op, thread):
        thread.ptx("\n".join([*lines, "}"]), (), inputs)


@patterns.lower(ops.TensorCoreCommit)
def commit(op: ops.TensorCoreCommit, thread: CopyingThread) -> None:
    reaches = [reach | tcgen05.blocks_of(op) - 1 for reach in (0, *op.reaches)]
    with as_issuer(op, thread):
        commit_products(op, thread, thread.scalar(op.barrier), _receivers(thread, *reaches) if any(reaches) else None)


@patterns.lower(ops.TryCancel)
def try_cancel(op: ops.TryCancel, thread: CopyingThread) -> None:
    receivers = ".multicast::cluster::all" * (thread.num_ctas > 1)
    text = f"clusterlaunchcontrol.try_cancel.async.shared::cta.mbarrier::complete_tx::bytes{receivers}.b128 [$0], [$1];"
    with thread.when(thread.block_rank().eq(0) if receivers else None), as_leader(thread):
        thread.ptx(text, (), [thread.scalar(op.buffer), thread.scalar(op.barrier)])


@patterns.lower(ops.Cancelled)
def cancelled(op: ops.Cancelled, thread: CopyingThread) -> tuple[Registers, ...]:
    query, halves = (
        "clusterlaunchcontrol.query_cancel",
        [thread.load(I64, thread.scalar(op.buffer) + n) for n in (0, 8)],
    )
    lines = ["{ .reg .b128 response; mov.b128 response, {$4, $5};", f"{query}.is_canceled.pred.b128 $0, response;"]
    for number, axis in enumerate("xyz", 1):
        lines.append(f"mov.b32 ${number}, 0; @$0 {query}.get_first_ctaid::{axis}.b32.b128 ${number}, response;")
    found, x, y, z = thread.ptx("\n".join([*lines, "}"]), [I1, I32, I32, I32], halves, pure=True)
    return [found], [x >> log2(thread.num_ctas)], [y], [z]


@patterns.lower(ops.SetRegisters)
def set_registers(op: ops.SetRegisters, thread: CopyingThread) -> None:
    thread.ptx(f"setmaxnreg.{'inc' if op.grows else 'dec'}.sync.aligned.u32 {op.count};")


@patterns.lower(ttg.ClusterBarrier)
def cluster_barrier(op: ttg.ClusterBarrier, thread: CopyingThread) -> None:
    thread.ptx("barrier.cluster.arrive.aligned;\nbarrier.cluster.wait.aligned;")


@patterns.lower(ops.Rendezvous)
def rendezvous(op: ops.Rendezvous, thread: CopyingThread) -> None:
    thread.ptx(f"fence.mbarrier_init.release.cluster;\n{CLUSTER_RENDEZVOUS}")
    thread.barrier()


@patterns.lower(ops.RoleMeeting)
def role_meeting(op: ops.RoleMeeting, thread: CopyingThread) -> None:
    """The phase cannot end before this block has arrived, so until then a test tells its parity."""
    barrier = thread.scalar(op.barrier)
    (is_odd,) = thread.ptx("mbarrier.test_wait.parity.shared.b64 $0, [$1], 0;", [I1], [barrier])
    thread.barrier()
    with thread.when(thread.id < thread.num_ctas):
        text = "mbarrier.arrive.release.cluster.shared::cluster.b64 _, [$0];"
        thread.ptx(text, (), [in_block(thread, barrier, thread.id)])
    _spin(thread, "try_wait.parity.acquire.cluster", barrier, is_odd.zext(I32))
