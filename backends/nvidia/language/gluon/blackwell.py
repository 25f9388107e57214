"""`gl.nvidia.blackwell`: products that one thread starts, into tensor memory. `rubin` has the same."""

from __future__ import annotations

from collections.abc import Callable
from typing import Any

from tritium.backends.nvidia import explicit_ops as ops
from tritium.backends.nvidia import tcgen05
from tritium.backends.nvidia.language.gluon import clc, mbarrier, tma
from tritium.backends.nvidia.language.gluon.ampere import CachePolicy, FractionalEvictionPolicy, async_copy, mma_v2
from tritium.backends.nvidia.language.gluon.features import condition, require, when
from tritium.backends.nvidia.language.gluon.hopper import async_store, cluster, fence_async_shared, require_readable
from tritium.backends.nvidia.language.gluon.tensor_memory import (
    TensorMemoryLayout,
    TensorMemoryScalesLayout,
    allocate_tensor_memory,
    tensor_memory_descriptor,
    tensor_memory_descriptor_type,
)
from tritium.ir.core import CompileError, Op, Value, VerifyError
from tritium.ir.gpu import ttg
from tritium.language import types
from tritium.language.context import builtin, current, emit, emit_all
from tritium.language.gluon import absent
from tritium.language.gluon.buffers import buffer_descriptor, shared_memory_descriptor, shared_tile
from tritium.language.ops import arithmetic, elementary
from tritium.language.values import Operand, as_sequence, ir_type, one_of, tensor

__all__ = [
    "CachePolicy", "FractionalEvictionPolicy", "TensorMemoryLayout", "TensorMemoryScalesLayout", "add2",
    "allocate_tensor_memory", "async_copy", "async_store", "clc", "cluster", "fence_async_shared", "fma2", "max2",
    "mbarrier", "min2", "mma_v2", "mul2", "sub2", "tcgen05_commit", "tcgen05_copy", "tcgen05_mma",
    "tcgen05_mma_barrier_count", "tcgen05_mma_scaled", "tensor_memory_descriptor", "tensor_memory_descriptor_type",
    "tma",
]  # fmt: skip

_FORMATS = {"e2m1": types.uint8, "e4m3": types.float8e4nv, "e5m2": types.float8e5}


def _require_tensor_memory(buffer: Any, user: str, kind: type = TensorMemoryLayout) -> None:
    if not isinstance(buffer, tensor_memory_descriptor) or not isinstance(buffer.layout, kind):
        raise TypeError(f"{user} needs tensor memory with a {kind.__name__}, but got {buffer!r}")


def _issue(op: Op, user: str, *buffers: Any) -> None:
    try:
        current().builder.insert(op).verify()
    except VerifyError as error:
        raise CompileError(f"{user} of {', '.join(map(repr, buffers))}: {error.message.partition(' ')[2]}") from None


def _operands(name: str, a: Any, b: Any, acc: Any) -> tuple[Value, Value, Value]:
    require("tcgen05", name)
    _require_tensor_memory(acc, name)
    if acc.layout.col_stride * acc.dtype.itemsize != 4:
        raise CompileError(f"{name} needs an accumulator with one element in each word, not {acc.layout}")
    rows, columns = acc.layout.block[0], min(acc.own_shape[1], tcgen05.MOST_COLUMNS) >> acc.layout.two_ctas
    if isinstance(a, tensor_memory_descriptor):
        _require_tensor_memory(a, name)
        if (a.layout.block[0], a.layout.col_stride) != (rows, 1):
            raise CompileError(f"{name} needs a left operand in blocks of {rows} rows, with col_stride=1")
    else:
        require_readable(a, 1, rows, name, transposable=(1, 2))
    require_readable(b, 0, columns, name, transposable=(1, 2))
    _check_blocks(name, a, b, acc)
    return a.own_part(name), b.own_part(name), acc.own_part(name)


def _check_blocks(name: str, a: Any, b: Any, acc: tensor_memory_descriptor) -> None:
    """Each block has the rows and the columns of its part of the result. In a pair, each has half of those columns."""
    steps, (rows, columns) = acc.block_steps, acc.own_shape
    left, right = [(row, 0) for row, _ in steps], [(0, column) for _, column in steps]
    if acc.layout.two_ctas:
        if steps[:1] != [(rows, 0)] or columns > tcgen05.MOST_COLUMNS:
            raise CompileError(
                f"{name} with two_ctas needs a cga_layout that starts with [1, 0], and at most 256 columns"
            )
        right[0] = 0, columns // 2
    if (a.block_steps, b.block_steps) != (left, right):
        raise CompileError(f"{name} needs operands that are split over the blocks as the accumulator is")


def _commit_all(mbarriers: Any, mbarrier_preds: Any, multicast: Any) -> None:
    barriers = as_sequence(mbarriers or ())
    for barrier, pred in zip(barriers, mbarrier_preds or [True] * len(barriers), strict=True):
        tcgen05_commit(barrier, pred, multicast)


@builtin
def tcgen05_mma(
    a: Any,
    b: shared_memory_descriptor,
    acc: tensor_memory_descriptor,
    *,
    use_acc: Operand = True,
    pred: Operand = True,
    multicast: bool = False,
    mbarriers: Any = None,
    mbarrier_preds: Any = None,
) -> None:
    """Starts `acc = a @ b`, plus `acc` if `use_acc`. Each of `mbarriers` gets an arrival when that is over."""
    buffers = _operands("tcgen05_mma", a, b, acc)
    if types.uint8 in (a.dtype, b.dtype):
        raise TypeError("Tritium's tcgen05_mma takes int8, but not uint8")
    if a.dtype is types.int8:
        require("tcgen05_i8", "a product of int8")
    with when(pred):
        product = ops.TensorCoreProduct(*buffers, condition(use_acc), is_paired=bool(acc.layout.two_ctas))
        _issue(product, "tcgen05_mma", a, b, acc)
        _commit_all(mbarriers, mbarrier_preds, (a, b) if multicast else ())


def _in_bytes(buffer: Any, format: str, is_mixed: bool) -> Any:
    """Beside fp8, the tensor cores take e2m1 with gaps, which makes a byte for each."""
    is_padded = isinstance(buffer, buffer_descriptor) and getattr(buffer.layout, "fp4_padded", False)
    if is_padded != (is_mixed and format == "e2m1"):
        raise CompileError("an operand needs fp4_padded if, and only if, it is e2m1 and the other is not")
    if not is_padded:
        return buffer
    layout, shape = buffer.layout.with_padding(buffer.shape)
    return buffer.reinterpret(shape=shape, layout=layout)


def _in_format(buffer: Value, format: str) -> Value:
    old, element = ttg.buffer_type(buffer), ir_type(_FORMATS[one_of("an operand's format", format, tuple(_FORMATS))])
    if old.scalar.bits != 8:
        raise TypeError(f"an operand in the format {format} needs elements of 8 bits, not {old.scalar}")
    new = ttg.BufferType(element, old.placement, 1, old.space)
    return buffer if new is old else emit(ttg.Reinterpret(buffer, new))


@builtin
def tcgen05_mma_scaled(
    a: Any,
    b: shared_memory_descriptor,
    acc: tensor_memory_descriptor,
    a_scale: tensor_memory_descriptor,
    b_scale: tensor_memory_descriptor,
    a_type: str,
    b_type: str,
    *,
    use_acc: Operand = True,
    pred: Operand = True,
    multicast: bool = False,
    mbarriers: Any = None,
    mbarrier_preds: Any = None,
) -> None:
    """As `tcgen05_mma`, with scales as in `tl.dot_scaled`. Beside fp8, e2m1 must be `fp4_padded`."""
    name, is_mixed = "tcgen05_mma_scaled", (a_type == "e2m1") != (b_type == "e2m1")
    a, b, is_packed = _in_bytes(a, a_type, is_mixed), _in_bytes(b, b_type, is_mixed), a_type == b_type == "e2m1"
    left, right, total = _operands(name, a, b, acc)
    for scale in (a_scale, b_scale):
        _require_tensor_memory(scale, name, TensorMemoryScalesLayout)
    runs = a.shape[1] * (2 if is_packed else 1) // (16 if a_scale.dtype.is_fp8() else 32)
    if [x.shape for x in (a_scale, b_scale)] != [(size, runs) for size in acc.shape] or acc.layout.block[0] != 128:
        raise ValueError(f"{name} needs blocks of 128 rows, and {runs} scales for each row and each column")
    if any(x.block_steps != [(step[side], 0) for step in acc.block_steps] for side, x in enumerate((a_scale, b_scale))):
        raise CompileError(f"{name} needs scales that are split over the blocks as the accumulator is")
    if a_scale.dtype.is_fp8() != b_scale.dtype.is_fp8() or a_scale.dtype.is_fp8() and not is_packed:
        raise TypeError(f"{name} needs e8m0 scales on both sides, or for e2m1 float8e4nv on both")
    with when(pred):
        factors = _in_format(left, a_type), _in_format(right, b_type)
        scales = a_scale.own_part(name), b_scale.own_part(name)
        product = ops.TensorCoreProduct(*factors, total, condition(use_acc), *scales)
        product.is_paired = bool(acc.layout.two_ctas)
        _issue(product, name, a, b, acc)
        _commit_all(mbarriers, mbarrier_preds, (a, b) if multicast else ())


@builtin
def tcgen05_copy(src: shared_memory_descriptor, dst: tensor_memory_descriptor) -> None:
    """Starts a copy to tensor memory, which later products see with no wait."""
    require("tcgen05", "tcgen05_copy")
    shared_tile(src, "tcgen05_copy")
    if (src.shape, src.dtype.itemsize, src.block_steps) != (dst.shape, dst.dtype.itemsize, dst.block_steps):
        raise TypeError(f"tcgen05_copy cannot copy {src!r} to {dst!r}")
    source, target = src.own_part("tcgen05_copy"), dst.own_part("tcgen05_copy")
    if isinstance(dst.layout, TensorMemoryScalesLayout):
        _issue(ops.ScalesCopy(source, target), "tcgen05_copy", src, dst)
        return
    copy = ops.MatrixCopy(source, target)
    if (dst.layout.block[0], dst.layout.col_stride) != (128, 1) or dst.layout.fp4_padded or copy.line_bytes < 16:
        raise CompileError("tcgen05_copy needs blocks of 128 rows of at least 16 bytes, with col_stride=1")
    require_readable(src, 1, 128, "tcgen05_copy", transposable=())
    emit_all(copy)


@builtin
def tcgen05_commit(barrier: shared_memory_descriptor, pred: Operand = True, descs: Any = ()) -> None:
    """Has `barrier` get an arrival once the products and copies that this role has started are over.

    So does that of each block which has the same part of one of `descs`, the operands that were multicast.
    """
    require("tcgen05", "tcgen05_commit")
    with when(pred):
        emit_all(ops.TensorCoreCommit(mbarrier.barrier_of(barrier, "tcgen05_commit"), _reaches(descs)))


def _reaches(operands: Any) -> tuple[int, ...]:
    return tuple(x.copies for x in as_sequence(operands) if isinstance(x, shared_memory_descriptor))


@builtin
def tcgen05_mma_barrier_count(smems: Any, multicast: bool, two_ctas: bool) -> int:
    """The arrivals that the barrier of a product of `smems` gets: one from each block, or pair, that reaches it."""
    steps = ops.within_reach(0, *_reaches(smems if multicast else ()))
    return len({step >> bool(two_ctas) for step in steps})


def _paired(name: str, function: Callable[..., tensor]) -> Callable[..., tensor]:
    def apply(*operands: tensor, dtype: Any = None) -> tensor:
        """Element by element. Which elements share an instruction is left to the code generator."""
        if {x.dtype for x in operands} != {dtype or operands[0].dtype} or not operands[0].dtype.is_standard_floating():
            raise TypeError(f"Tritium's {name} takes operands and a result of one type, of 16 or 32 bits")
        return function(*operands)

    return builtin(apply)


add2, sub2, mul2 = _paired("add2", arithmetic.add), _paired("sub2", arithmetic.sub), _paired("mul2", arithmetic.mul)
min2, max2 = _paired("min2", arithmetic.minimum), _paired("max2", arithmetic.maximum)
fma2 = _paired("fma2", elementary.fma)

get_tmem_reg_layout = absent.refused("get_tmem_reg_layout", "Triton 3.9 has replaced it by a buffer's get_reg_layout")
_TensorMemoryLinearLayout = absent.refused_type("_TensorMemoryLinearLayout")
rubin = absent.namespace(f"{__name__}.rubin", globals(), absent.all_refused("rubin", "add4 sub4 mul4 fma4"))
