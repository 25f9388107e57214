"""The copy engine, which moves a descriptor's blocks between global and shared memory."""

from __future__ import annotations

import math
from collections.abc import Callable
from dataclasses import replace
from functools import reduce
from operator import xor
from typing import Any

from tritium.backends.nvidia import explicit_ops as ops
from tritium.backends.nvidia.language.gluon.features import condition, require
from tritium.backends.nvidia.language.gluon.mbarrier import barrier_of, group_of
from tritium.ir.core import CompileError, Value
from tritium.ir.gpu import ttg
from tritium.ir.gpu.layouts import apply, bits_of, coordinates, flatten
from tritium.ir.tile import tt
from tritium.language.constants import unwrap
from tritium.language.context import builtin, emit, emit_all
from tritium.language.gluon.buffers import shared_memory_descriptor, shared_tile
from tritium.language.gluon.descriptors import tensor_descriptor, tensor_descriptor_type, with_layout
from tritium.language.gluon.im2col import tensor_descriptor_im2col, walked
from tritium.language.gluon.shared_layouts import placement
from tritium.language.gluon.tensors import cache_hints
from tritium.language.ops import descriptors, memory
from tritium.language.ops.conversion import cast
from tritium.language.types import int16, int32
from tritium.language.values import Operand, Shape, static_int, tensor

__all__ = [
    "async_atomic_add", "async_atomic_and", "async_atomic_max", "async_atomic_min", "async_atomic_or",
    "async_atomic_xor", "async_copy_global_to_shared", "async_copy_global_to_shared_im2col",
    "async_copy_shared_to_global", "async_gather", "async_load", "async_load_im2col", "async_scatter", "async_store",
    "make_tensor_descriptor", "store_wait", "tensor_descriptor", "tensor_descriptor_im2col",
    "tensor_descriptor_im2col_type", "tensor_descriptor_type",
]  # fmt: skip


@builtin
def make_tensor_descriptor(
    base: Any, shape: Any, strides: Any, block_shape: Any, layout: Any, padding_option: str = "zero"
) -> Any:
    """As `tl.make_tensor_descriptor`, for buffers that have `layout`."""
    return with_layout(descriptors.make_tensor_descriptor(base, shape, strides, block_shape, padding_option), layout)


Fields = tuple[Value, list[Value], Value, Shape, int, Any, Value | None]
"""Those of a `BulkCopy`."""
Signals = tuple[Value, Value, bool, int, int]
"""Those that a `BulkLoad` adds."""
_MOST_PIXELS = 1024


def _check_descriptor(name: str, desc: Any, buffer: Any, is_stored: bool, kind: type[Any] = tensor_descriptor) -> None:
    require("clusters", name)
    if type(desc) is not kind:
        raise TypeError(f"{name} needs a {kind.__name__}, but got {desc!r}")
    shared_tile(buffer, name)
    if desc.dtype.primitive_bitwidth != buffer.dtype.primitive_bitwidth:
        raise TypeError(f"{name} cannot copy elements of {desc.dtype} to or from {buffer!r}")
    if (layout := unwrap(desc.layout)).transposed or layout.element_bitwidth != desc.dtype.primitive_bitwidth:
        raise CompileError(f"{name} needs a layout for elements of {desc.dtype} that is not transposed, not {layout}")
    if is_stored and layout.fp4_padded:
        raise CompileError(f"{name} cannot store a buffer that is padded for fp4")
    if is_stored and desc.is_const:
        raise ValueError("Cannot store to a constant pointer")


def _box(desc: tensor_descriptor, buffer: shared_memory_descriptor, block: Shape, rows: int = 0) -> Shape:
    """What one instruction moves. The buffer must be made of such pieces, each as the engine lays it out."""
    layout, placed = unwrap(desc.layout), buffer.type.in_ir.placement
    first, *rest = layout.box(layout.split(block)[0])
    box = (rows or first, *rest)
    wanted, box = placement(replace(layout, cga_layout=[]), box), box[-buffer.rank :]
    inside = [flatten(placed.shape, coordinates(box, bit)) for bit in bits_of(math.prod(box) - 1)]
    others = [apply(placed.offsets, bit) for bit in bits_of(buffer.numel - 1) if bit not in inside]
    is_boxed = tuple(apply(placed.offsets, bit) for bit in inside) == wanted.offsets and not placed.padding
    is_aligned = not any(start % max(wanted.size, 128 // buffer.dtype.itemsize) for start in (*others, placed.origin))
    if not (is_boxed and is_aligned):
        problem = f"the descriptor has the layout {layout}, but the buffer, or this part of it, has {buffer.layout}"
        raise CompileError(problem, hint="allocate the buffer with desc.layout")
    return tuple(box)


def _fields(desc: tensor_descriptor, coord: Any, buffer: Any, box: Shape, policy: Any, rows: Value | None) -> Fields:
    given = memory.coordinates("coordinates", coord, int32, 1 if rows else len(desc.shape))
    if (column := given[-1].constant) is not None and column * buffer.dtype.itemsize % 16:
        raise ValueError(f"a block must start at a multiple of 16 bytes, but its first column is {column}")
    evict, swizzle = cache_hints(None, None, policy)["eviction_policy"], unwrap(desc.layout).swizzle_byte_width
    return desc.handle.handle, memory.handles(given), buffer.handle.handle, box, swizzle, evict or "evict_normal", rows


def _block(name: str, desc: Any, coord: Any, buffer: Any, policy: Any, is_stored: bool = False) -> Fields:
    _check_descriptor(name, desc, buffer, is_stored)
    if desc.block_shape[-buffer.rank :] != buffer.shape or math.prod(desc.block_shape) != buffer.numel:
        raise CompileError(f"{name} cannot copy blocks of {desc.block_type} to or from {buffer!r}")
    return _fields(desc, coord, buffer, _box(desc, buffer, desc.block_shape), policy, None)


def _rows(name: str, desc: Any, rows: tensor, column: Operand, buffer: Any, policy: Any, is_stored: bool) -> Fields:
    require("tcgen05" if is_stored else "local_tma", name)
    _check_descriptor(name, desc, buffer, is_stored)
    part = buffer.own_shape
    blocks = [(1, buffer.shape[-1]), (1, part[-1])]
    if rows.dtype is not int32 or desc.block_shape not in blocks or buffer.shape[:-1] != rows.shape:
        raise TypeError(f"{name} needs blocks of one row, and an int32 index for each row of the buffer")
    box = _box(desc, buffer, buffer.shape)
    if part[0] < 4 or box[1] * buffer.dtype.itemsize < 32:
        raise CompileError(f"{name} needs at least 4 rows of 32 bytes in each block")
    return _fields(desc, column, buffer, (1, box[1]), policy, rows.handle)


def _signals(name: str, desc: tensor_descriptor, barrier: Any, result: Any, pred: Operand, multicast: bool) -> Signals:
    signalled = barrier_of(barrier, name, group=1)
    if group := group_of(barrier):
        require("tcgen05", f"{name} with a barrier for two blocks")
    return signalled, condition(pred), desc.rounds_to_tf32, group, result.copies if multicast else 0


@builtin
def async_load(
    tensor_desc: tensor_descriptor,
    coord: Any,
    barrier: shared_memory_descriptor,
    result: shared_memory_descriptor,
    pred: Operand = True,
    multicast: bool = False,
    cache_policy: Any = None,
) -> None:
    """Starts to copy the block at `coord`. Its bytes count towards `barrier`.

    Each block of a cluster copies its own part. With `multicast`, the first of those that have the same part copies
    it to all of them, which must be ready for it.
    """
    fields = _block("tma.async_load", tensor_desc, coord, result, cache_policy)
    emit_all(ops.BulkLoad(*fields, *_signals("tma.async_load", tensor_desc, barrier, result, pred, multicast)))


@builtin
def async_load_im2col(
    tensor_desc: tensor_descriptor_im2col,
    coord: Any,
    offsets: Any,
    barrier: shared_memory_descriptor,
    result: shared_memory_descriptor,
    pred: Operand = True,
    multicast: bool = False,
    cache_policy: Any = None,
) -> None:
    """As `async_load`, of a row for each pixel from `coord` on, displaced by `offsets`."""
    name = "tma.async_load_im2col"
    _check_descriptor(name, tensor_desc, result, False, tensor_descriptor_im2col)
    if tensor_desc.block_shape != result.shape or result.own_shape[0] > _MOST_PIXELS:
        problem = f"{name} cannot copy blocks of {tensor_desc.block_type} to {result!r}"
        raise CompileError(problem, hint=f"give both one shape, with at most {_MOST_PIXELS} pixels for each block")
    walk, corner = (
        unwrap(tensor_desc.walk).sides,
        memory.coordinates("coordinates", coord, int32, len(tensor_desc.shape)),
    )
    if any(rows := [row for row, _ in result.block_steps]):
        rank: Any = tensor(emit(ttg.ClusterRank()), int32)
        corner = walked(tensor_desc, corner, reduce(xor, ((rank >> bit & 1) * row for bit, row in enumerate(rows))))
    box = _box(tensor_desc, result, result.shape, result.own_shape[0])
    fields = _fields(tensor_desc, corner, result, box, cache_policy, None)
    shifts = [cast(x, int16).handle for x in memory.coordinates("offsets", offsets, int32, len(walk))]
    emit_all(ops.PixelLoad(*fields, *_signals(name, tensor_desc, barrier, result, pred, multicast), shifts, walk))


def _store(name: str, desc: Any, coord: Any, buffer: Any, policy: Any = None, reduction: str = "") -> None:
    fields = _block(name, desc, coord, buffer, policy, is_stored=True)
    if reduction:
        descriptors.check_reducible(reduction, desc.dtype)
    emit_all(ops.BulkStore(*fields, reduction, bool(reduction) and desc.dtype.is_int_unsigned()))


@builtin
def async_store(
    tensor_desc: tensor_descriptor, coord: Any, src: shared_memory_descriptor, cache_policy: Any = None
) -> None:
    """Starts to copy `src` to the block at `coord`. Another role that wrote it must have fenced."""
    _store("tma.async_store", tensor_desc, coord, src, cache_policy)


def _reduction(kind: str) -> Callable[..., None]:
    def combine(tensor_desc: tensor_descriptor, coord: Any, src: shared_memory_descriptor) -> None:
        """As `async_store`, but it combines each element atomically with the one that is there."""
        _store(f"tma.async_atomic_{kind}", tensor_desc, coord, src, reduction=kind)

    return builtin(combine)


@builtin
def async_gather(
    tensor_desc: tensor_descriptor,
    x_offsets: tensor,
    y_offset: Operand,
    barrier: shared_memory_descriptor,
    result: shared_memory_descriptor,
    pred: Operand = True,
    multicast: bool = False,
    cache_policy: Any = None,
) -> None:
    """As `async_load`, of the rows `x_offsets` from the column `y_offset` on. It needs Blackwell."""
    fields = _rows("tma.async_gather", tensor_desc, x_offsets, y_offset, result, cache_policy, is_stored=False)
    emit_all(ops.BulkLoad(*fields, *_signals("tma.async_gather", tensor_desc, barrier, result, pred, multicast)))


@builtin
def async_scatter(
    tensor_desc: tensor_descriptor,
    x_offsets: tensor,
    y_offset: Operand,
    src: shared_memory_descriptor,
    cache_policy: Any = None,
) -> None:
    """As `async_store`, to the rows `x_offsets` from the column `y_offset` on. It needs Blackwell."""
    emit_all(ops.BulkStore(*_rows("tma.async_scatter", tensor_desc, x_offsets, y_offset, src, cache_policy, True)))


@builtin
def store_wait(pendings: int, read_only: bool = True) -> None:
    """Waits until all but the latest `pendings` stores have read their buffers; without `read_only`, have landed."""
    require("clusters", "tma.store_wait")
    emit_all(ops.BulkStoreWait(static_int(pendings, "pendings"), bool(read_only)))
    if not read_only:
        emit_all(tt.Barrier())


async_atomic_add, async_atomic_and, async_atomic_max = map(_reduction, ("add", "and", "max"))
async_atomic_min, async_atomic_or, async_atomic_xor = map(_reduction, ("min", "or", "xor"))
async_copy_global_to_shared, async_copy_shared_to_global = async_load, async_store
async_copy_global_to_shared_im2col, tensor_descriptor_im2col_type = async_load_im2col, tensor_descriptor_type
