"""`gl.nvidia.hopper`: products by warpgroups, the copy engine, and clusters."""

from __future__ import annotations

import itertools
from typing import Any

from tritium.backends.nvidia import explicit_ops as ops
from tritium.backends.nvidia import nvg
from tritium.backends.nvidia.language.gluon import mbarrier, tma
from tritium.backends.nvidia.language.gluon.ampere import CachePolicy, FractionalEvictionPolicy, async_copy, mma_v2
from tritium.backends.nvidia.language.gluon.features import condition, require
from tritium.backends.nvidia.language.gluon.mbarrier import barrier_of
from tritium.backends.nvidia.matrix_descriptors import describe
from tritium.backends.nvidia.passes.wgmma import DEPTH_BYTES, ROWS, TYPES
from tritium.ir.core import CompileError, Value
from tritium.ir.gpu import ttg
from tritium.ir.gpu.layouts import Layout, bits_of, coordinates, union
from tritium.ir.tile import arith
from tritium.language.context import builtin, current, emit_all
from tritium.language.gluon import absent, warps
from tritium.language.gluon.buffers import buffer_descriptor, shared_memory_descriptor, shared_tile
from tritium.language.gluon.inference import distributed_type, layout_of, layouts
from tritium.language.gluon.layouts import NVMMADistributedLayout
from tritium.language.gluon.tensors import pinned, zeros_like
from tritium.language.ops.arithmetic import where
from tritium.language.ops.conversion import to_tensor
from tritium.language.types import float32, int1, uint8
from tritium.language.values import Operand, as_sequence, ir_type, show_shape, static_int, tensor

__all__ = [
    "CachePolicy", "FractionalEvictionPolicy", "async_copy", "async_store", "cluster", "fence_async_shared", "mbarrier",
    "mma_v2", "tma", "warpgroup_mma", "warpgroup_mma_accumulator", "warpgroup_mma_init", "warpgroup_mma_wait",
]  # fmt: skip

warpgroup_mma_accumulator, warpgroup_mma_accumulator_type = tensor, distributed_type
"""A running product is a tensor that only a wait, or the next product, may use. The verifier sees to that."""


@builtin
def fence_async_shared(cluster: bool = False) -> None:
    """Shows the copy engine and the tensor cores what this thread has written to shared memory."""
    require("clusters", "fence_async_shared")
    emit_all(ops.ClusterProxyFence() if cluster else nvg.ProxyFence())


def require_readable(buffer: Any, depth: int, least: int, user: str, transposable: tuple[int, ...] = (2,)) -> None:
    """As an operand of the tensor cores, of which one instruction takes at least `least` rows or columns."""
    tile = shared_tile(buffer, user)
    found = describe(ttg.buffer_type(tile).placement, buffer.dtype.itemsize, depth) if buffer.rank == 2 else None
    if found is None or found.reach < least:
        hint = "allocate it with gl.NVMMASharedLayout.get_default_for(shape, dtype)"
        raise CompileError(f"{user} cannot read {buffer!r}", hint=hint)
    if found.is_transposed and buffer.dtype.itemsize not in transposable:
        problem = f"{user} needs {buffer.dtype} operands that are contiguous along K"
        raise CompileError(problem, hint="hold the right operand as [N, K], and pass its .permute((1, 0))")


def _check_blocks(operand: Value, side: int, held: Layout) -> None:
    """Each block must have the rows, or the columns, of its part of the result, and all of K."""
    if isinstance(operand.type, ttg.BufferType):
        placed = operand.type.placement
        own = [coordinates(placed.shape, basis) for basis in placed.blocks]
        wanted = [coordinates(held.shape, basis)[side] for basis in held.blocks]
        if any(step[1 - side] or step[side] != other for step, other in zip(own, wanted, strict=True)):
            raise CompileError("warpgroup_mma needs operands that are split over the blocks as the accumulator is")


@builtin
def warpgroup_mma(
    a: Any,
    b: Any,
    acc: tensor,
    *,
    use_acc: Operand = True,
    precision: str | None = None,
    max_num_imprecise_acc: int | None = None,
    is_async: bool = False,
) -> tensor:
    """`a @ b`, plus `acc` if `use_acc`. `b` is a buffer, and `a` a buffer or a tensor.

    With `is_async` it only starts the product, whose result must pass through `warpgroup_mma_wait`.
    """
    require("warpgroups", "warpgroup_mma")
    named, held = layouts().of(to_tensor(acc).handle), layout_of(acc)
    if not isinstance(named, NVMMADistributedLayout) or named.version[0] != 3 or held is None:
        raise CompileError(f"warpgroup_mma needs an accumulator with NVMMADistributedLayout([3, 0], ...), not {named}")
    if not isinstance(a, tensor):
        require_readable(a, 1, ROWS, "warpgroup_mma")
    require_readable(b, 0, 8, "warpgroup_mma")
    left, right = a.handle if isinstance(a, tensor) else a.tile("warpgroup_mma"), b.tile("warpgroup_mma")
    if len(a.shape) != 2 or (a.shape[0], b.shape[1]) != acc.shape or a.shape[1] != b.shape[0]:
        shapes = (show_shape(x.shape) for x in (a, b, acc))
        raise ValueError("warpgroup_mma cannot multiply {} by {} into {}".format(*shapes))
    is_exact = a.dtype is float32 and precision not in (None, "tf32")
    if tuple(ir_type(x.dtype) for x in (a, b, acc)) not in TYPES or is_exact or uint8 in (a.dtype, b.dtype):
        raise TypeError(f"warpgroup_mma cannot multiply {a.dtype} by {b.dtype} into {acc.dtype}")
    rows, *groups = [coordinates(held.shape, basis) for basis in held.warps[1:]] or [()]
    if rows != (32, 0) or not all(held.lanes) or a.shape[1] * a.dtype.itemsize < DEPTH_BYTES:
        raise CompileError(f"warpgroup_mma needs at least 4 warps along M, {ROWS} rows, 8 columns and 32 bytes of K")
    _check_blocks(left, 0, held)
    _check_blocks(right, 1, held)
    limit = static_int(2**30 if max_num_imprecise_acc is None else max_num_imprecise_acc, "max_num_imprecise_acc")
    flush_every = max(limit, DEPTH_BYTES) if a.dtype.is_fp8() and acc.dtype is float32 and limit <= a.shape[1] else 0
    accumulates: Value | None = condition(use_acc)
    if accumulates and (known := arith.constant_of(accumulates)) is not None:
        acc, accumulates = acc if known else zeros_like(acc), None
    elif flush_every:
        acc, accumulates = where(use_acc, acc, zeros_like(acc)), None
    steps = tuple((0, row, column) for row, column in groups)
    op = ops.HeldWgmma(left, right, acc.handle, steps, flush_every, held=held, accumulates=accumulates)
    op.asynchronous = bool(is_async) and op.can_be_asynchronous
    layouts().declare(current().builder.insert(op).result, named)
    return tensor(op.result, acc.type)


@builtin
def warpgroup_mma_init(value: tensor) -> tensor:
    """An accumulator for a loop that carries a running product."""
    return to_tensor(value)


@builtin
def warpgroup_mma_wait(num_outstanding: int = 0, deps: Any = None) -> Any:
    """Waits until at most so many products are running, and gives `deps` back. Use only those from here on."""
    require("warpgroups", "warpgroup_mma_wait")
    if deps is None:
        raise ValueError("warpgroup_mma_wait needs the accumulators that it waits for, as deps")
    pending, given = static_int(num_outstanding, "num_outstanding"), list(as_sequence(deps))
    # A product of narrower numbers has finished as it started.
    running = [index for index, x in enumerate(given) if isinstance(x, tensor) and x.dtype.primitive_bitwidth == 32]
    for index in running:
        (finished,) = emit_all(ops.HeldWgmmaWait(values=[given[index].handle], pending=pending))
        layouts().pass_on(given[index].handle, finished)
        given[index] = tensor(finished, given[index].type)
    if not running:
        emit_all(ops.HeldWgmmaWait(pending=pending))
    for buffer in (x for x in given if isinstance(x, buffer_descriptor)):
        emit_all(ttg.KeepAlive(buffer.handle.handle))
    return given[0] if len(given) == 1 else tuple(given)


@builtin
def _cluster_barrier(relaxed: bool = False) -> None:
    """Waits for all the threads of the cluster."""
    warps.barrier(cluster=True)


def _moves_words(held: Layout | None, buffer: ttg.BufferType) -> bool:
    """Whether the elements that share a word of the buffer are in one thread."""
    placed, within = buffer.placement, max(4 // buffer.scalar.itemsize, 1) - 1
    near = {offset: 1 << position for position, offset in enumerate(placed.offsets) if offset & within}
    is_aligned = not union((placed.origin, *itertools.chain(*placed.padding))) & within
    is_dense = sorted(offset for offset in placed.offsets if offset & within) == list(bits_of(within))
    return held is not None and is_aligned and is_dense and {*near.values()} <= {*held.vector_bits}


@builtin
def async_store(dst: shared_memory_descriptor, value: tensor, mbarrier: shared_memory_descriptor) -> None:
    """Starts `dst.store(value)`, whose bytes count towards the barrier of each block that gets them.

    The instruction takes whole words, in a cluster. Any other store has finished when this returns.
    """
    require("clusters", "async_store")
    tile, barrier = shared_tile(dst, "async_store"), barrier_of(mbarrier, "async_store")
    dst.check_filling(value)
    if layouts().blocks > 1 and dst.dtype is not int1 and _moves_words(layout_of(value), ttg.buffer_type(tile)):
        emit_all(ops.AsyncStore(pinned(value, layouts().of(value.handle)).handle, tile, barrier))
    else:
        dst.store(value)
        emit_all(ops.MbarrierComplete(barrier, dst.nbytes_per_cta))


cluster = absent.namespace(f"{__name__}.cluster", barrier=_cluster_barrier)
