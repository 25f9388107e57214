"""Patterns for buffers and copies."""

from __future__ import annotations

import math
from collections.abc import Sequence

from tritium.backends.ascend import npu
from tritium.backends.ascend.linalg.tensors import window
from tritium.backends.ascend.linalg.writer import Index, Writer, listed, lowers, memref_type, spell, tensor_type
from tritium.ir.core import Type, Value
from tritium.ir.tile.arith import constant_of

_COMBINERS = {"add": "arith.addi", "fadd": "arith.addf", "max": "arith.maxsi", "min": "arith.minsi"}


@lowers(npu.Alloc)
def allocate(op: npu.Alloc, w: Writer) -> str:
    return w.allocate(spell(op.result_type))


@lowers(npu.Fill)
def fill(op: npu.Fill, w: Writer) -> None:
    w.line(f"linalg.fill ins({w.typed([op.value])}) outs({w.typed([op.buffer])})")


@lowers(npu.Freeze)
def freeze(op: npu.Freeze, w: Writer) -> str:
    return w.to_tensor(w[op.buffer], spell(op.buffer.type))


@lowers(npu.Write)
def write(op: npu.Write, w: Writer) -> None:
    source, target = spell(op.value.type), spell(op.buffer.type)
    if isinstance(op.value.type, npu.BufferType):
        w.line(f"memref.copy {w[op.value]}, {w[op.buffer]} : {source} to {target}")
    elif npu.buffer_type(op.buffer).space == "ub":  # Of a plain copy, Huawei's compiler cannot tell the core.
        w.line(f"hivm.hir.copy ins({w.typed([op.value])}) outs({w.typed([op.buffer])})")
    else:
        w.materialize(w[op.value], source, w[op.buffer], target)


@lowers(npu.Read)
def read(op: npu.Read, w: Writer) -> str:
    name, whole = w[op.buffer], npu.buffer_type(op.buffer)
    if op.shape != op.tile.shape:
        layouts = "{dstLayout = #hivm.data_layout<ND>, srcLayout = #hivm.data_layout<ND>}"
        source, whole = spell(whole), npu.BufferType(op.result.type, whole.space)
        types = f"({source}) -> {spell(whole)}"
        name = w.value(f"hivm.hir.convert_layout {name} output_shape {listed(op.shape)} {layouts} : {types}")
    anywhere = spell(npu.BufferType(whole.tile, "any", whole.strides))
    name = w.value(f"memref.memory_space_cast {name} : {spell(whole)} to {anywhere}")
    return w.value(f"bufferization.to_tensor {name} restrict : {anywhere}")


@lowers(npu.Move)
def move(op: npu.Move, w: Writer) -> None:
    w.line(f"hivm.hir.copy ins({w.typed([op.source])}) outs({w.typed([op.buffer])})")


@lowers(npu.Fixpipe)
def fixpipe(op: npu.Fixpipe, w: Writer) -> None:
    order = "normal" if op.order == "nz2nz" else op.order
    modes = f"dma_mode = #hivm.dma_mode<{order}>, dual_dst_mode = #hivm.fixpipe_dual_dst_mode<{op.split}>"
    w.line(f"hivm.hir.fixpipe {{{modes}}} ins({w.typed([op.product])}) outs({w.typed([op.buffer])})")


def _offset(whole: npu.BufferType, starts: Sequence[Index]) -> Index:
    numbers = [start * step for start, step in zip(starts, whole.steps, strict=True) if isinstance(start, int)]
    return sum(numbers) if len(numbers) == len(starts) and not whole.strides else "?"


@lowers(npu.Subview)
def subview(op: npu.Subview, w: Writer) -> str:
    whole, view, starts = npu.buffer_type(op.buffer), npu.buffer_type(op.result), list(map(w.index, op.offsets))
    exact = memref_type(op.sizes, view.tile.element, view.strides, _offset(whole, starts), view.space)
    name = w.value(f"memref.subview {w[op.buffer]}{window(starts, op.sizes, op.steps)} : {spell(whole)} to {exact}")
    return name if exact == spell(view) else w.value(f"memref.cast {name} : {exact} to {spell(view)}")


def _dense(sizes: Sequence[Index]) -> tuple[int, ...]:
    return tuple(math.prod(map(int, sizes[dim + 1 :])) for dim in range(len(sizes)))


def _global_view(
    w: Writer, memory: Value, element: Type, offset: Index, sizes: Sequence[Index], strides: Sequence[Index]
) -> tuple[str, str]:
    """The name and the type of a strided window of global memory."""
    # Huawei's compiler mistypes the reshapes of a window whose layout is the default but is spelled out.
    is_plain = offset == 0 and all(isinstance(size, int) for size in sizes) and tuple(strides) == _dense(sizes)
    type = memref_type(sizes, element, () if is_plain else strides, offset)
    shape = f"offset: [{offset}], sizes: {listed(sizes)}, strides: {listed(strides)}"
    return w.value(f"memref.reinterpret_cast {w[memory]} to {shape} : {spell(memory.type)} to {type}"), type


@lowers(npu.LoadScalar)
def load_scalar(op: npu.LoadScalar, w: Writer) -> str:
    view, type = _global_view(w, op.memory, op.result.type, _dynamic_if_negative(w, op.offset), [1], [1])
    return w.value(f"memref.load {view}[{w.value('arith.constant 0 : index')}] : {type}")


def _dynamic_if_negative(w: Writer, offset: Value) -> Index:
    """A memref's type cannot hold a negative offset."""
    index = w.index(offset)
    return w.value(f"arith.constant {index} : index") if isinstance(index, int) and index < 0 else index


def _ends(op: npu.Copy, w: Writer, element: Type) -> tuple[list[Index], list[Index], str, str]:
    starts, sizes, strides = (list(map(w.index, part)) for part in (op.starts, op.sizes, op.strides))
    return starts, sizes, *_global_view(w, op.memory, element, _dynamic_if_negative(w, op.offset), sizes, strides)


def _part(w: Writer, name: str, whole: npu.BufferType, starts: list[Index], sizes: list[Index]) -> tuple[str, str]:
    if tuple(sizes) == whole.tile.shape and starts == [0] * len(starts):
        return name, spell(whole)
    type = memref_type(sizes, whole.tile.element, whole.steps, _offset(whole, starts))
    return w.value(f"memref.subview {name}{window(starts, sizes)} : {spell(whole)} to {type}"), type


def _is_empty(op: npu.Copy) -> bool:
    return any(constant_of(size) == 0 for size in op.sizes)


@lowers(npu.CopyIn)
def copy_in(op: npu.CopyIn, w: Writer) -> None:
    if _is_empty(op):
        return
    whole = npu.buffer_type(op.buffer)
    starts, sizes, view, view_type = _ends(op, w, whole.tile.element)
    part, part_type = _part(w, w[op.buffer], whole, starts, sizes)
    w.line(f"memref.copy {view}, {part} : {view_type} to {part_type}")


@lowers(npu.CopyOut)
def copy_out(op: npu.CopyOut, w: Writer) -> None:
    if _is_empty(op):
        return
    tile, element = op.value.type, op.value.type.element
    starts, sizes, view, view_type = _ends(op, w, element)
    if op.combine == "none":
        part, type = w[op.value], tensor_type(sizes, element)
        if type != str(tile) and "?" not in type and (number := constant_of(op.value)) is not None:
            part = w.fill(w.constant(number, element), element, [int(size) for size in sizes])
        elif type != str(tile):
            part = w.value(f"tensor.extract_slice {part}{window(starts, sizes)} : {tile} to {type}")
        w.materialize(part, type, view, view_type)
        return
    whole = npu.BufferType(tile)
    part, type = _part(w, w.value(f"bufferization.to_memref {w[op.value]} : {spell(whole)}"), whole, starts, sizes)
    dims = ", ".join(f"d{dim}" for dim in range(tile.rank))
    maps, loops = ", ".join([f"affine_map<({dims}) -> ({dims})>"] * 3), ", ".join(['"parallel"'] * tile.rank)
    operands = f"ins({view}, {part} : {view_type}, {type}) outs({view} : {view_type})"
    attributes = f'GenericAtomicRMW = "{op.combine}", MemSemantic = "acq_rel", MemSyncScope = "gpu"'
    old, new = w.fresh(), w.fresh()
    head = f"linalg.generic {{indexing_maps = [{maps}], iterator_types = [{loops}]}} {operands}"
    with w.block(f"{head} attrs = {{{attributes}}} {{"):
        w.line(f"^bb0({old}: {element}, {new}: {element}, {w.fresh()}: {element}):")
        w.line(f"linalg.yield {w.value(f'{_COMBINERS[op.combine]} {old}, {new} : {element}')} : {element}")


@lowers(npu.View)
def view(op: npu.View, w: Writer) -> str:
    wanted = npu.buffer_type(op.result)
    _, _, name, type = _ends(op, w, wanted.tile.element)
    return name if type == spell(wanted) else w.value(f"memref.cast {name} : {type} to {spell(wanted)}")
