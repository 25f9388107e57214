"""Buffers in a chosen on-chip memory, multibuffering, and the chip's core counts."""

from __future__ import annotations

import enum
from collections.abc import Sequence
from typing import Any

import tritium.language as tl
from tritium.backends.ascend import npu
from tritium.backends.ascend.chips import CHIPS, Chip
from tritium.ir.core import Value
from tritium.language import extract_slice, get_element, insert_slice
from tritium.language.context import builtin, current, emit, emit_all
from tritium.language.ops.conversion import cast
from tritium.language.ops.conversion import to_tensor as as_tensor
from tritium.language.types import shaped
from tritium.language.values import as_sequence, ir_type, static_int, static_ints

__all__ = [
    "alloc", "ascend_address_space", "buffer", "extract_slice", "get_element", "insert_slice", "multibuffer",
    "num_aicore", "num_vectorcore", "subview", "to_buffer", "to_tensor",
]  # fmt: skip


class ascend_address_space(enum.Enum):
    UB = "ub"
    L1 = "l1"
    L0A = "l0a"
    L0B = "l0b"
    L0C = "l0c"


def _chip(name: str) -> Chip:
    options = current().options
    if options.backend_name != "npu":
        raise ValueError(f"{name} exists only on Ascend")
    return CHIPS[str(options.arch)]


def _is_simd(name: str) -> bool:
    _chip(name)
    return getattr(current().options, "compile_mode", "") == "simd"


@builtin
def num_aicore() -> Any:
    """How many cube cores the target chip has."""
    return tl.constexpr(_chip("num_aicore").cube_cores)


@builtin
def num_vectorcore() -> Any:
    return tl.constexpr(2 * _chip("num_vectorcore").cube_cores)


@builtin
def multibuffer(src: tl.tensor, size: int) -> None:
    """Asks for `size` copies of the buffer behind a tensor, so that a loop loads one while it uses another."""
    count = static_int(size, "the size of multibuffer")
    if count < 1 or not src.shape:
        raise ValueError(f"multibuffer needs a block and at least one copy, but got {src.type} and {count}")
    if current().options.backend_name == "npu" and _is_simd("multibuffer"):
        emit_all(npu.MultiBuffer(src.handle, count))


class buffer:
    """Mutable on-chip memory. It stays in the function that made it, and no loop or branch may reassign it."""

    def __init__(self, handle: Value, dtype: tl.dtype) -> None:
        self._handle, self._function = handle, current().function_name
        self.dtype, self.shape = dtype, npu.buffer_type(handle).tile.shape
        self.strides = npu.buffer_type(handle).steps

    @property
    def handle(self) -> Value:
        if self._function != current().function_name:
            raise ValueError(f"a buffer cannot leave {self._function}, which made it; pass to_tensor(buffer) instead")
        return self._handle

    @builtin
    def subview(self, offsets: Any, sizes: Any, strides: Any) -> buffer:
        return subview(self, offsets, sizes, strides)

    @builtin
    def to_tensor(self, writable: bool = True) -> tl.tensor:
        return to_tensor(self, writable)


@builtin
def alloc(etype: tl.dtype, shape: Sequence[int], address_space: ascend_address_space | None = None) -> buffer:
    """A buffer with undefined contents. Without an address space, Huawei's compiler chooses one."""
    sizes = static_ints(shape, "a size of alloc")
    if not _is_simd("alloc"):
        raise ValueError('buffers exist only with compile_mode="simd"')
    if not sizes or min(sizes) < 1 or etype.is_ptr() or etype == tl.int1:
        raise ValueError(f"a buffer cannot hold {list(sizes)} of {etype}; it needs numbers and positive sizes")
    space = address_space.value if address_space else "any"
    return buffer(emit(npu.Alloc(npu.BufferType(ir_type(shaped(etype, sizes)), space))), etype)


@builtin
def to_buffer(
    tensor: tl.tensor, space: ascend_address_space | None = None, bind_buffer: buffer | None = None
) -> buffer:
    """Copies a tensor into `bind_buffer`, which may be a view, or else into a new buffer."""
    target = bind_buffer or alloc(tensor.dtype, tensor.shape, space)
    if (target.dtype, target.shape) != (tensor.dtype, tuple(tensor.shape)):
        raise ValueError(f"a buffer of {list(target.shape)} {target.dtype} cannot take {tensor.type}")
    emit_all(npu.Write(target.handle, tensor.handle))
    return target


@builtin
def to_tensor(memref: buffer, writable: bool = True) -> tl.tensor:
    """What the buffer holds now. Later writes do not change the tensor, whatever `writable` says."""
    copy = alloc(memref.dtype, memref.shape).handle
    emit_all(npu.Write(copy, memref.handle))
    return tl.tensor(emit(npu.Freeze(copy)), shaped(memref.dtype, memref.shape))


@builtin
def subview(src: buffer, offsets: Any, sizes: Any, strides: Any) -> buffer:
    """A strided window that shares its memory with `src`. The offsets may be run-time scalars."""
    starts = [as_tensor(offset) for offset in as_sequence(offsets)]
    shape, steps = static_ints(sizes, "a size of subview"), static_ints(strides, "a stride of subview")
    if not len(src.shape) == len(starts) == len(shape) == len(steps) or any(start.shape for start in starts):
        raise ValueError(f"subview needs {len(src.shape)} scalar offsets, sizes and strides")
    for start, size, step, limit in zip(starts, shape, steps, src.shape, strict=True):
        first = start.constant or 0
        if size < 1 or step < 1 or first < 0 or first + (size - 1) * step >= limit:
            raise ValueError(f"{size} elements from {first} in steps of {step} do not lie in a dimension of {limit}")
    return buffer(emit(npu.Subview(src.handle, [cast(x, tl.int32).handle for x in starts], shape, steps)), src.dtype)
