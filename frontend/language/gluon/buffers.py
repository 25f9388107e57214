"""Shared memory: allocating it, viewing it, and moving tensors in and out."""

from __future__ import annotations

import math
import operator
from collections.abc import Callable, Sequence
from dataclasses import dataclass, replace
from typing import Any, Self, cast

from tritium.ir.core import CompileError, Op, Value
from tritium.ir.gpu import layouts as ir
from tritium.ir.gpu import ttg
from tritium.language import types
from tritium.language.aggregates import Aggregate
from tritium.language.context import builtin, current, emit, emit_all
from tritium.language.gluon.inference import layouts
from tritium.language.gluon.shared_layouts import (
    NVMMASharedLayout,
    SharedLayout,
    SharedLinearLayout,
    SwizzledSharedLayout,
    placement,
)
from tritium.language.ops import conversion
from tritium.language.values import Operand, Shape, axis_index, ir_type, show_shape, static_int, static_ints, tensor


@dataclass(frozen=True)
class buffer_type(types.base_type):
    """The type of a buffer. `shape` may have one more dimension than the layout, in front, which counts slots."""

    element_ty: types.dtype
    shape: Shape
    layout: Any
    alloc_shape: Shape
    in_ir: ttg.BufferType

    @property
    def scalar(self) -> Self:
        return self

    def __repr__(self) -> str:
        return f"{self.in_ir.space.name}<{self.element_ty}{list(self.shape)}, {self.layout}>"


class shared_memory_descriptor_type(buffer_type):
    @property
    def nbytes_per_cta(self) -> int:
        placed = self.in_ir.placement
        parts = 1 << (ir.union(placed.blocks) % math.prod(placed.shape)).bit_count()
        return math.prod(self.shape) // parts * self.element_ty.primitive_bitwidth // 8


class buffer_descriptor(Aggregate):
    """A buffer, or a view of one, in any memory space."""

    handle: tensor

    @classmethod
    def of(cls, op: Op, type: buffer_type) -> Self:
        return cast(Self, cls.from_parts({"handle": tensor(emit(op), cast(types.dtype, type))}))

    @property
    def type(self) -> Any:
        return self.handle.type

    @property
    def dtype(self) -> types.dtype:
        return cast(types.dtype, self.type.element_ty)

    @property
    def shape(self) -> Shape:
        return self.handle.shape

    @property
    def rank(self) -> int:
        return len(self.shape)

    @property
    def numel(self) -> int:
        return math.prod(self.shape)

    @property
    def layout(self) -> Any:
        return self.type.layout

    def __repr__(self) -> str:
        return repr(self.type)

    def _require_in_every_block(self, user: str) -> None:
        if not self.type.in_ir.placement.is_in_every_block:
            hint = "such a slice has load, store, gather, scatter and atomics"
            raise CompileError(f"{user} cannot take a slice that only some of the cluster's blocks hold", hint=hint)

    def tile(self, user: str, anywhere: bool = False) -> Value:
        """The buffer, which must be a single tile. A user that reaches other blocks takes one that lies `anywhere`."""
        if not anywhere:
            self._require_in_every_block(user)
        if self.shape != self.type.in_ir.placement.shape:
            hint = "choose one with .index(i)"
            raise CompileError(f"{user} needs one tile, but this buffer has {self.shape[0]} of them", hint=hint)
        return self.handle.handle

    @property
    def own_shape(self) -> Shape:
        """That of one block's part of a tile."""
        placed = self.type.in_ir.placement
        split = ir.union(placed.blocks)
        return tuple(
            size >> (split & ir.dim_mask(placed.shape, dim)).bit_count() for dim, size in enumerate(placed.shape)
        )

    @property
    def copies(self) -> int:
        """The bits of a block's number in which those that have the same part differ."""
        return ir.redundant(self.type.in_ir.placement.blocks)

    @property
    def block_steps(self) -> list[Shape]:
        """How far each bit of a block's number moves its part."""
        placed = self.type.in_ir.placement
        return [ir.coordinates(placed.shape, basis) for basis in layouts().spread(self.layout, placed.blocks)]

    def own_part(self, user: str) -> Value:
        """The tile, as far as each block has it."""
        tile, whole = self.tile(user), self.type.in_ir
        if not whole.placement.blocks:
            return tile
        part = whole.placement.part([0] * self.rank, self.own_shape)
        if ir.union(part.blocks) % math.prod(part.shape):
            raise CompileError(f"{user} needs each block to have one box of {self!r}")
        return emit(ttg.Reinterpret(tile, ttg.BufferType(whole.scalar, replace(part, blocks=()), 1, whole.space)))

    def check_filling(self, value: Operand) -> None:
        """Refuses what cannot be stored here."""
        x = conversion.to_tensor(value)
        if (x.shape, x.dtype) != (self.shape, self.dtype):
            raise TypeError(f"a buffer of {self.dtype}{list(self.shape)} cannot take a value of type {x.type}")

    def _view(self, op: Op, **changes: Any) -> Self:
        view = self.of(op, replace(self.type, **changes | {"in_ir": op.result.type}))
        op.verify()
        return view

    def _slice(self, start: int, length: int, dim: int) -> Self:
        dim, whole = axis_index(dim, self.rank), self.type.in_ir
        start, length = static_int(start, "the start of a slice"), static_int(length, "the length of a slice")
        if length < 1 or not 0 <= start <= self.shape[dim] - length:
            raise CompileError(f"cannot take {length} elements from {start} on, of {self.shape[dim]}")
        sizes = tuple(length if axis == dim else size for axis, size in enumerate(self.shape))
        if dim == 0 and self.shape != whole.placement.shape:
            slots = ttg.Window(self.handle.handle, start * whole.slot_bytes, whole.with_slots(length))
            return self._view(slots, shape=sizes)
        starts = [start * (axis == dim) for axis in range(self.rank)]
        box = self._box(starts, sizes) if length.bit_count() == 1 else None
        if box is None:
            problem = f"cannot take {length} elements from {start} on, of {self!r}"
            raise CompileError(problem, hint="give a power of two as the length, and start at a multiple of it")
        return self._view(box, shape=sizes)

    def _box(self, starts: Sequence[int], sizes: Shape) -> Op | None:
        """The view of a part of one tile, if this memory has one."""
        is_aligned = not any(map(operator.mod, starts, sizes))
        return ttg.Slice.of(self.tile("slice", anywhere=True), starts, sizes) if is_aligned else None

    def _as(self, type: buffer_type) -> Self:
        self._require_in_every_block("reinterpret")
        for buffer in (self.type.in_ir, type.in_ir):
            if buffer.slots > 1 and buffer.slot_bytes != buffer.space.footprint(buffer):
                raise CompileError("Tritium leaves gaps between tiles this small, so it cannot reinterpret them")
        old, new = self.type.in_ir, type.in_ir
        if old.placement.is_slice:
            start = old.placement.origin * old.scalar.itemsize // new.scalar.itemsize
            new = ttg.BufferType(new.scalar, replace(new.placement, origin=start), new.slots, new.space)
        return self._view(ttg.Reinterpret(self.handle.handle, new), **vars(type))

    @builtin
    def index(self, index: Operand) -> Self:
        """One tile of a buffer that has several, along its first dimension."""
        number, whole = conversion.to_tensor(index), self.type.in_ir
        if self.shape == whole.placement.shape:
            problem = f"this buffer is one tile of {show_shape(self.shape)}, and cannot be indexed"
            raise CompileError(problem, hint="allocate it with one more dimension than its layout has, or use .slice")
        if number.shape or not number.dtype.is_int():
            raise TypeError(f"a buffer's index is one integer, but got a value of type {number.type}")
        if number.constant is not None and not 0 <= number.constant < self.shape[0]:
            raise IndexError(f"the index {number.constant} is beyond a buffer of {self.shape[0]} tiles")
        type = replace(self.type, shape=self.shape[1:], alloc_shape=self.shape[1:], in_ir=whole.with_slots(1))
        return self.of(ttg.Slot(self.handle.handle, conversion.cast(number, types.int32).handle), type)

    @builtin
    def _keep_alive(self) -> None:
        """No other buffer gets these bytes before here."""
        emit_all(ttg.KeepAlive(self.handle.handle))


def _shared_type(element: Any, shape: Any, layout: Any) -> shared_memory_descriptor_type:
    if not isinstance(element, types.dtype):
        raise TypeError(f"expected a type such as gl.float32, but got {element!r}")
    if not isinstance(layout, SharedLayout):
        raise TypeError(f"expected a layout of shared memory, such as gl.SwizzledSharedLayout, but got {layout!r}")
    sizes = static_ints(shape, "a buffer's size")
    slots, *tile = sizes if len(sizes) == layout.dimensions + 1 else (1, *sizes)
    if slots < 1:
        raise ValueError(f"a buffer needs at least one tile, but its shape is {list(sizes)}")
    placed = placement(layout, tuple(tile))
    placed = replace(placed, blocks=layouts().spread(layout, placed.blocks))
    return shared_memory_descriptor_type(element, sizes, layout, sizes, ttg.BufferType(ir_type(element), placed, slots))


def _atomic(signed: str, unsigned: str, floating: str = "") -> Callable[..., tensor]:
    def update(self: shared_memory_descriptor, values: Operand, indices: tensor, axis: int, mask: Any = None) -> tensor:
        """Atomically combines `values` into the elements that `gather` would read, and gives their old contents."""
        kind = floating if self.dtype.is_floating() else signed if self.dtype.is_int_signed() else unsigned
        if not kind:
            raise TypeError(f"this atomic needs integers, but the buffer has {self.dtype}")
        given = [conversion.convert(values, self.dtype, getattr(values, "shape", ())), indices]
        data, places, *_ = conversion.stretch_together(given + [mask] * (mask is not None))
        active = None if mask is None else conversion.to_mask(mask, places.shape).handle
        op = ttg.LocalAtomic(*self._places(places, axis), data.handle, active, kind)
        return conversion.result(op, data.type)

    return builtin(update)


class shared_memory_descriptor(buffer_descriptor):
    """A buffer in shared memory. The compiler puts barriers between the accesses that one role makes to it."""

    @property
    def nbytes_per_cta(self) -> int:
        return int(self.type.nbytes_per_cta)

    @builtin
    def load(self, layout: Any) -> tensor:
        """Its contents, in `layout`."""
        op = current().builder.insert(ttg.LocalLoad(self.tile("load", anywhere=True)))
        layouts().pin(op, layout)
        return tensor(op.result, types.block_type(self.dtype, self.shape))

    @builtin
    def store(self, value: tensor) -> None:
        self.check_filling(value)
        emit_all(ttg.LocalStore(value.handle, self.tile("store", anywhere=True)))

    def _places(self, indices: tensor, axis: int) -> tuple[Value, Value, int]:
        axis = axis_index(axis, self.rank)
        if len(indices.shape) != self.rank or not indices.dtype.is_int():
            raise TypeError(f"the indices must be integers with {self.rank} dimensions, but have type {indices.type}")
        if any(
            given > own for dim, (given, own) in enumerate(zip(indices.shape, self.shape, strict=True)) if dim != axis
        ):
            raise ValueError(f"indices of shape {show_shape(indices.shape)} reach beyond {show_shape(self.shape)}")
        positions = indices if indices.dtype.int_bitwidth >= 32 else conversion.cast(indices, types.int32)
        return self.tile("this access", anywhere=True), positions.handle, axis

    @builtin
    def gather(self, indices: tensor, axis: int) -> tensor:
        """`result[..., i, ...] = self[..., indices[..., i, ...], ...]` along `axis`, in the layout of the indices."""
        op = ttg.LocalGather(*self._places(indices, axis))
        return conversion.result(op, types.block_type(self.dtype, indices.shape))

    @builtin
    def scatter(self, values: Operand, indices: tensor, axis: int) -> None:
        """Writes the elements that `gather` would read."""
        data, places = conversion.stretch_together([conversion.cast(values, self.dtype), indices])
        emit_all(ttg.LocalScatter(*self._places(places, axis), data.handle))

    atomic_scatter_add = _atomic("add", "add", "fadd")
    atomic_scatter_max = _atomic("max", "umax")
    atomic_scatter_min = _atomic("min", "umin")
    atomic_scatter_and = _atomic("and", "and")
    atomic_scatter_or = _atomic("or", "or")
    atomic_scatter_xor = _atomic("xor", "xor")
    atomic_scatter_xchg = _atomic("exch", "exch", "exch")

    @builtin
    def slice(self, start: int, length: int, dim: int = 0) -> Self:
        """`length` elements along `dim`. Within a tile, that is a power of two, and `start` a multiple of it."""
        return self._slice(start, length, dim)

    def _renumbered(self, placed: ir.SharedLayout, layout: SharedLayout | None, whole: Shape) -> Self:
        op = ttg.Reinterpret(self.handle.handle, ttg.BufferType(self.type.in_ir.scalar, placed))
        layout = layout or (self.layout if placed.is_slice else SharedLinearLayout.of(placed))
        return self._view(op, shape=placed.shape, layout=layout, alloc_shape=whole)

    @builtin
    def permute(self, order: Any) -> Self:
        """A view with its dimensions in another order."""
        axes, old = static_ints(order, "a dimension"), self.layout
        layout: SharedLayout | None = None
        if sorted(axes) != list(range(self.rank)):
            raise ValueError(f"{list(axes)} is not a permutation of {self.rank} dimensions")
        blocks = [[step[axis] for axis in axes] for step in getattr(old, "cga_layout", ())]
        if isinstance(old, NVMMASharedLayout) and axes == (1, 0):
            layout = replace(old, transposed=not old.transposed, cga_layout=blocks)
        elif isinstance(old, SwizzledSharedLayout):
            layout = SwizzledSharedLayout(
                old.vec, old.per_phase, old.max_phase, list(map(axes.index, old.order)), blocks
            )
        placed = ttg.buffer_type(self.tile("permute", anywhere=True)).placement.transposed(axes)
        return self._renumbered(placed, layout, tuple(self.type.alloc_shape[axis] for axis in axes))

    @builtin
    def reshape(self, shape: Any) -> Self:
        """A view of the same elements, in row-major order, with another shape."""
        sizes = static_ints(shape, "a size")
        if math.prod(sizes) != self.numel:
            raise ValueError(f"cannot reshape {show_shape(self.shape)} to {show_shape(sizes)}")
        return self._renumbered(
            ttg.buffer_type(self.tile("reshape", anywhere=True)).placement.reshaped(sizes), None, sizes
        )

    @builtin
    def reinterpret(self, dtype: Any = None, shape: Any = None, layout: Any = None) -> Self:
        """The same bytes as another buffer. What is not given stays."""
        return self._as(_shared_type(dtype or self.dtype, shape or self.shape, layout or self.layout))

    _reinterpret = reinterpret


@builtin
def allocate_shared_memory(
    element_ty: types.dtype, shape: Any, layout: Any, value: tensor | None = None
) -> shared_memory_descriptor:
    """A buffer, which lives until its last use. With one more dimension than `layout`, it is so many tiles."""
    type = _shared_type(element_ty, shape, layout)
    op = ttg.LocalAlloc(None, type.in_ir, tracked=True, alignment=getattr(layout, "alignment", 0))
    buffer = shared_memory_descriptor.of(op, type)
    if value is not None:
        buffer.store(value)
    return buffer


def shared_tile(buffer: Any, user: str) -> Value:
    if not isinstance(buffer, shared_memory_descriptor):
        raise TypeError(f"{user} needs a buffer in shared memory, but got {buffer!r}")
    return buffer.tile(user)
