"""What the copy engine and the tensor cores need beside the ops that the author wrote."""

from __future__ import annotations

import dataclasses

from tritium.backends import launch
from tritium.backends.nvidia import explicit_ops as ops
from tritium.backends.nvidia import nvg, tcgen05
from tritium.backends.nvidia.passes.tensor_maps import MAX_RANK, element_name, movable, moved_by
from tritium.ir.core import Builder, CompileError, Module, Op, Value, i1, i32, i64, register_pass
from tritium.ir.gpu import ttg
from tritium.ir.gpu.layouts import SharedLayout
from tritium.ir.tile import arith, tt
from tritium.ir.tile.access import AccessAnalysis, Polynomial
from tritium.ir.tile.passes import dce

_PATTERN_BYTES = 1024
"""The hardware swizzles addresses, and the widest pattern repeats after so many."""


@register_pass("nvidia-map-descriptors", takes=ttg.Phase.SIMPLE)
def map_descriptors(module: Module) -> None:
    """Has the launcher build a tensor map for each descriptor that a bulk copy uses."""
    analysis, arrays = AccessAnalysis(tt.kernel_of(module)), dict[launch.TensorMap, int]()
    for op in module.body.find(ops.BulkCopy):
        array, offsets = _array_of(op, analysis)
        b = Builder.before(op)
        if offsets:
            total = sum(map(Polynomial.of, offsets), Polynomial()).emit(b, i64)
            op.indices = [*moved_by(b, total, ttg.buffer_type(op.buffer).scalar.itemsize), *op.indices]
        op.descriptor = b(nvg.TensorMap(arrays.setdefault(array, len(arrays))))
    if arrays:
        nvg.Arrays(tuple(arrays)).attach(module)
        dce(module)


def _array_of(op: ops.BulkCopy, analysis: AccessAnalysis) -> tuple[launch.TensorMap, list[Value]]:
    """The array, and what the kernel adds to its base."""
    made, hint = op.descriptor.op, "make the descriptor on the host, or from the kernel's arguments as they are"
    if not isinstance(made, tt.MakeTensorDesc):
        raise CompileError("Tritium does not compile a descriptor that is chosen at run time", op.location, hint)
    base, offsets, rank = made.base, [], len(made.shape)
    while isinstance(base.op, tt.AddPtr):
        offsets.append(base.op.offset)
        base = base.op.ptr
    sizes = [analysis.ranges.interval(value) for value in (*made.shape, *made.strides[:-1])]
    known = [size.low for size in sizes if size is not None and size.is_exact and not size.guards]
    if (
        base.owner is not analysis.function.body
        or len(known) < len(sizes)
        or offsets
        and (op.rows or rank > MAX_RANK - 2)
    ):
        problem = "Tritium needs a descriptor whose base, shape and strides are known at launch"
        raise CompileError(problem, made.location, hint)
    element = tt.pointee_of(made.base.type)
    strides = tuple(stride * element.itemsize for stride in known[rank:])
    array = launch.TensorMap(
        element_name(element), launch.argument(base.index), tuple(known[:rank]), strides, (), fill=made.padding
    )
    if isinstance(op, ops.PixelLoad):
        return dataclasses.replace(array, walk=op.sides), offsets
    return movable(array) if offsets else array, offsets


@register_pass("nvidia-finish-stores", takes=ttg.Phase.LAID_OUT)
def finish_stores(module: Module) -> None:
    """A block's shared memory ends with it, so each role ends by waiting until its bulk stores have read theirs."""
    for role in dict.fromkeys(map(ttg.role_of, module.body.find(ops.BulkStore))):
        Builder.before((role or tt.kernel_of(module)).body.terminator).insert(ops.BulkStoreWait(0, only_reads=True))


@register_pass("nvidia-finish-copies", takes=ttg.Phase.LAID_OUT)
def finish_copies(module: Module) -> None:
    """So does its tensor memory. A copy there has no predicate, so its author may have no product left to wait for."""
    copies = (op for op in module.body.walk() if isinstance(op, ops.ScalesCopy | ops.MatrixCopy))
    for role in dict.fromkeys(map(ttg.role_of, copies)):
        body = (role or tt.kernel_of(module)).body
        meetings = [op for op in body if isinstance(op, ttg.Meet)]
        is_worker = role is not None and role.next is not role.parent.terminator
        b = Builder.before(meetings[-1] if is_worker and meetings else body.terminator)
        barrier = b(ttg.LocalAlloc(None, ttg.BufferType(i64, SharedLayout((1,), ())), tracked=True))
        b.insert(ops.MbarrierInit(barrier, 1))
        b.insert(ops.TensorCoreCommit(barrier))
        b.insert(ops.MbarrierWait(barrier, arith.constant(b, 0, i32), arith.constant(b, 1, i1)))


_ON_TENSOR_CORES = (tcgen05.Issued, ops.MatrixCopy)


def asynchronous_buffers(op: Op) -> list[Value]:
    """Those that an op reaches through the asynchronous proxy."""
    named = op.operands if isinstance(op, (nvg.Wgmma, *_ON_TENSOR_CORES)) else ()
    if isinstance(op, ops.BulkCopy | ops.TryCancel):
        return [op.buffer]
    return [x for x in named if isinstance(x.type, ttg.BufferType)]


def _outlasts(op: Op) -> bool:
    return op.asynchronous if isinstance(op, nvg.Wgmma) else not isinstance(op, ops.BulkLoad | ops.TryCancel)


def _full_wait(op: Op, later: list[Op]) -> Op | None:
    """By which of the ops that follow it in its role the author must have waited for `op`."""
    if isinstance(op, _ON_TENSOR_CORES):  # Its barrier is not known, but the result is read only after a wait for it.
        load = next((number for number, other in enumerate(later) if isinstance(other, tcgen05.TmemLoad)), None)
        before = [other for other in later[:load] if isinstance(other, ops.MbarrierWait)]
        return None if load is None else before[-1] if before else later[load]
    waits = [wait for wait in later if isinstance(wait, ops.BulkStoreWait | ops.HeldWgmmaWait) and not wait.pending]
    return next((wait for wait in waits if isinstance(wait, ops.BulkStoreWait) == isinstance(op, ops.BulkStore)), None)


@register_pass("nvidia-guard-buffers", takes=ttg.Phase.LAID_OUT)
def guard_buffers(module: Module) -> None:
    """Aligns the buffers of the asynchronous units, and keeps them until a full wait."""
    order = list(module.body.walk())
    for position, op in enumerate(order):
        for allocation in (found for buffer in asynchronous_buffers(op) for found in ttg.allocations_of(buffer)):
            size = ttg.buffer_type(allocation.result).slot_bytes
            allocation.alignment = max(allocation.alignment, min(_PATTERN_BYTES, size & -size))
            if _outlasts(op):
                role = ttg.role_of(op)
                later = order[position : order.index(role.body.terminator) if role else None]
                _keep_until(allocation, op, _full_wait(op, later))


def _keep_until(allocation: ttg.LocalAlloc, user: Op, wait: Op | None) -> None:
    role = ttg.role_of(user)
    region = role.body if role and not role.contains(allocation) else allocation.parent
    is_inside = wait is not None and any(
        outer.parent is region for outer in (wait, *wait.ancestors()) if outer.is_attached
    )
    b = Builder.after(region.holder_of(wait)) if wait and is_inside else Builder.before(region.terminator)
    b.insert(ttg.KeepAlive(allocation.result))
