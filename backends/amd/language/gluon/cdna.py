"""The functions of `gl.amd.cdna3` and `cdna4`, and RDNA's product."""

from __future__ import annotations

from collections.abc import Callable
from typing import Any

from tritium.backends.amd.chips import chip_named
from tritium.backends.amd.language.gluon.layouts import AMDMFMALayout, AMDWMMALayout
from tritium.backends.amd.ops import Nearby
from tritium.ir.core import CompileError
from tritium.language import types
from tritium.language.context import builtin, current
from tritium.language.gluon import copies, tensors
from tritium.language.gluon.buffers import shared_memory_descriptor
from tritium.language.gluon.inference import layouts
from tritium.language.ops import matmul, shapes
from tritium.language.ops.conversion import cast, to_tensor
from tritium.language.values import Operand, axis_index, tensor


def _require(family: str, name: str) -> None:
    layouts()
    options = current().options
    if options.backend_name != "hip" or not chip_named(str(options.arch)).family.startswith(family):
        raise CompileError(f"{name} needs a {family} chip, but the target is {options.backend_name}:{options.arch}")


def _pointers(name: str, ptr: tensor, offsets: tensor) -> tensor:
    """Whether these become a buffer instruction is left to `amd-use-buffers`, which guards its limit on size."""
    if to_tensor(ptr).shape or not ptr.dtype.is_ptr():
        raise TypeError(f"{name} needs a single pointer, but got a value of type {to_tensor(ptr).type}")
    if to_tensor(offsets).dtype not in (types.int32, types.uint32):
        raise TypeError(f"{name} needs 32-bit offsets, but got {to_tensor(offsets).dtype}")
    return ptr + offsets


@builtin
def buffer_load(
    ptr: tensor, offsets: tensor, mask: Operand | None = None, other: Operand | None = None, cache: str | None = None
) -> tensor:
    """Reads `ptr[offsets]`."""
    pointers = _pointers("buffer_load", ptr, offsets)
    loaded = tensors.load(pointers, mask, None if mask is None else other, cache_modifier=cache)
    for access in pointers.handle.users:
        Nearby().attach(access)
    return loaded


@builtin
def buffer_store(
    stored_value: Operand, ptr: tensor, offsets: tensor, mask: Operand | None = None, cache: str | None = None
) -> None:
    """Writes `ptr[offsets]`."""
    pointers, value = shapes.broadcast(_pointers("buffer_store", ptr, offsets), stored_value)
    tensors.store(pointers, value, mask, cache_modifier=cache)


def buffer_atomic(atomic: Callable[..., tensor]) -> Callable[..., tensor]:
    def update(
        ptr: tensor, offsets: tensor, value: Operand, mask: Any = None, sem: Any = None, scope: Any = None
    ) -> tensor:
        """Updates `ptr[offsets]` atomically, and gives the old contents."""
        mask = None if mask is None else cast(mask, types.int1)
        return atomic(_pointers(f"buffer_{atomic.__name__}", ptr, offsets), value, mask, sem, scope)

    return builtin(update)


@builtin
def global_load_to_shared(
    dest: shared_memory_descriptor, ptr: tensor, mask: Any = None, other: Any = None, cache_modifier: str = ""
) -> None:
    """Starts to copy what `ptr` points to. Where `mask` is false it writes `other`, or zeros."""
    copies.start_copy(dest, tensors.load(ptr, mask, None if mask is None else other, cache_modifier=cache_modifier))


@builtin
def buffer_load_to_shared(
    dest: shared_memory_descriptor,
    ptr: tensor,
    offsets: tensor,
    mask: Any = None,
    other: Any = None,
    cache_modifier: str = "",
) -> None:
    """Starts to copy `ptr[offsets]`."""
    copies.start_copy(dest, buffer_load(ptr, offsets, mask, other, cache_modifier))


@builtin
def load_shared_relaxed(smem: shared_memory_descriptor, layout: Any) -> tensor:
    """`smem.load(layout)`, after a `wait_group` for the copies that filled it."""
    return smem.load(layout)


@builtin
def mfma(a: tensor, b: tensor, acc: tensor, cd_regclass: str | None = None) -> tensor:
    """`a @ b + acc`. Which registers hold the accumulator is left to LLVM."""
    _require("CDNA", "mfma")
    tensors.require_operands("mfma", a, b, acc, AMDMFMALayout)
    return tensors.multiply(a, b, acc)


@builtin
def mfma_scaled(
    a: tensor, a_scale: Any, a_format: str, b: tensor, b_scale: Any, b_format: str, acc: tensor, cd_regclass: Any = None
) -> tensor:
    """As `tl.dot_scaled`. A scale may also be one number for all."""
    _require("CDNA 4", "mfma_scaled")
    tensors.require_operands("mfma_scaled", a, b, acc, AMDMFMALayout)
    runs = a.shape[-1] * (2 if a_format == "e2m1" else 1) // 32

    def whole(scale: Any, outer: int) -> tensor | None:
        if scale is not None and not to_tensor(scale).dtype.is_int():
            raise TypeError(f"mfma_scaled needs e8m0 scales, as integers, but got {to_tensor(scale).dtype}")
        return None if scale is None else shapes.broadcast_to(cast(scale, types.uint8), *a.shape[:-2], outer, runs)

    scales = whole(a_scale, a.shape[-2]), whole(b_scale, b.shape[-1])
    product = matmul.dot_scaled(a, scales[0], a_format, b, scales[1], b_format, acc)
    return tensors.held_as(product, a, b, acc)


@builtin
def scaled_upcast(src: tensor, scale: tensor, elem_type: types.dtype, axis: int | None = None) -> tensor:
    """fp8 numbers, or bytes of two e2m1 along `axis`, times their e8m0 scales, of which there may be fewer."""
    if not src.dtype.is_fp8() and axis is None:
        raise ValueError("scaled_upcast needs the axis along which e2m1 numbers are packed")
    values = (
        cast(src, types.float32) if axis is None or src.dtype.is_fp8() else tensors.fp4_to_fp(src, types.float32, axis)
    )
    exponents: Any = cast(cast(scale, types.uint8, bitcast=True), types.int32)
    # 2^-127 is subnormal, and 255 stands for NaN.
    bits = exponents << 23 | cast((exponents == 0) | (exponents == 255), types.int32) << 22
    factors = cast(bits, types.float32, bitcast=True)
    if factors.shape != values.shape:
        dim = axis_index(-1 if axis is None else axis, len(values.shape))
        runs = shapes.expand_dims(factors, dim + 1)
        spread = [values.shape[dim] // scale.shape[dim] if n == dim + 1 else size for n, size in enumerate(runs.shape)]
        factors = shapes.reshape(shapes.broadcast_to(runs, spread), values.shape)
    return cast(values * factors, elem_type)


@builtin
def wmma(a: tensor, b: tensor, acc: tensor) -> tensor:
    """`a @ b + acc`."""
    _require("RDNA", "wmma")
    tensors.require_operands("wmma", a, b, acc, AMDWMMALayout)
    return tensors.multiply(a, b, acc)
