"""Blackwell's tensor memory, which holds accumulators, scales and left operands."""

from __future__ import annotations

import math
from collections.abc import Sequence
from dataclasses import dataclass, field, replace
from typing import Any, Self

from tritium.backends.nvidia import tcgen05
from tritium.backends.nvidia.chips import COLUMN_BYTES, TENSOR_MEMORY
from tritium.backends.nvidia.language.gluon.features import require, when
from tritium.ir.core import CompileError, Op
from tritium.ir.gpu import ttg
from tritium.ir.gpu.layouts import Shape, SharedLayout, apply, bits_of, coordinates, dim_bits, flatten, log2
from tritium.language import standard, types
from tritium.language.constants import PropagateNan, unwrap
from tritium.language.context import builtin, current, emit_all
from tritium.language.gluon.buffers import buffer_descriptor, buffer_type
from tritium.language.gluon.inference import layout_of, layouts
from tritium.language.gluon.layouts import AutoLayout, DistributedLinearLayout
from tritium.language.gluon.named import NamedLayout, split_over_blocks
from tritium.language.gluon.tensors import convert_layout, pinned
from tritium.language.ops import arithmetic, elementary, folds
from tritium.language.values import Operand, ir_type, static_int, static_ints, tensor

_VARIANTS = ("32x32b", "32x32b_splitn", "16x32bx2", "16x64b", "16x128b", "16x256b")


@dataclass(frozen=True, eq=False)
class TensorMemoryLayout(NamedLayout):
    """For instructions of `block[0]` rows. Neighbours in a row are `col_stride` elements apart."""

    block: list[int]
    col_stride: int
    cga_layout: list[list[int]] = field(default_factory=list)
    two_ctas: bool = False
    fp4_padded: bool = False

    def verify(self) -> None:
        self.require(len(self.block) == 2 and self.block[0] in (64, 128), f"needs 64 or 128 rows, not {self.block}")
        self.require_powers("col_stride")

    def with_padding(self, shape: Shape) -> tuple[TensorMemoryLayout, Shape]:
        """The layout and the shape of a tile that has a byte for each number of `fp4_padded`."""
        return replace(self, block=[self.block[0], 2 * self.block[1]], fp4_padded=False), (shape[0], 2 * shape[1])


@dataclass(frozen=True, eq=False)
class TensorMemoryScalesLayout(NamedLayout):
    cga_layout: list[list[int]] = field(default_factory=list)


def _in_ir(element: types.dtype, shape: tuple[int, ...], layout: Any) -> ttg.BufferType:
    if not isinstance(layout, TensorMemoryLayout | TensorMemoryScalesLayout):
        raise TypeError(f"expected a TensorMemoryLayout or a TensorMemoryScalesLayout, but got {layout!r}")
    slots, tile = (shape[0], shape[1:]) if len(shape) == 3 else (1, shape)
    layout.check_shape(tile, 2)
    part, blocks = split_over_blocks(tile, layout.cga_layout)
    own = _of_one_block(element, part, slots, layout)
    steps = (flatten(part, coordinates(tile, bit)) for bit in bits_of(math.prod(tile) - 1))
    offsets = tuple(apply(own.placement.offsets, step) for step in steps)
    return ttg.BufferType(own.scalar, SharedLayout(tile, offsets, blocks=blocks), slots, own.space)


def _of_one_block(element: types.dtype, tile: Shape, slots: int, layout: Any) -> ttg.BufferType:
    """Programs reinterpret tensor memory, so each element lies where it does under Triton."""
    order = _scale_bits if isinstance(layout, TensorMemoryScalesLayout) else _matrix_bits
    return ttg.BufferType(ir_type(element), tcgen05.ordered(tile, order(element, tile, layout)), slots, TENSOR_MEMORY)


def _filled(bits: Sequence[int], count: int) -> list[int]:
    return [*bits, *[0] * count][:count]


def _scale_bits(element: types.dtype, tile: Shape, layout: TensorMemoryScalesLayout) -> list[int]:
    """A word has four scales of a row. Each quarter of the lanes has a copy of all."""
    if element.itemsize != 1:
        raise CompileError(f"a scale has 8 bits, so it cannot be {element}")
    down, across = dim_bits(tile, 0), dim_bits(tile, 1)
    return [*_filled(across, 2), *_filled(down[:5], 7), *(down[5:] or [0]), *across[2:]]


def _matrix_bits(element: types.dtype, tile: Shape, layout: TensorMemoryLayout) -> list[int]:
    """The index bits of a word, of the lane and of the column (PTX ISA, "Data Path Layout Organization")."""
    rows, narrow, stride = layout.block[0], log2(4 // min(element.itemsize, 4)), layout.col_stride << layout.fp4_padded
    if element.itemsize > 4 or layout.col_stride not in (1, 1 << narrow) or layout.fp4_padded and narrow != 2:
        raise CompileError(f"{layout} does not fit {element}: a word holds either one element, or all that it can")
    down, across, width = dim_bits(tile, 0), dim_bits(tile, 1), log2(min(layout.block[1], tile[1]))
    own, blocks = [*[0] * log2(stride), *across[:width]], [*down[log2(rows) :], *across[width:]]
    is_folded = rows == 64 and layout.two_ctas
    if tile[0] < rows or len(own) < narrow + is_folded:
        raise layout.misfit(tile, f"needs at least {rows} rows of {'two words' if is_folded else 'a word'}")
    if rows == tcgen05.LANES:
        lanes = list(down[:7])
    elif is_folded:
        lanes = [*down[:6], own.pop()]
    else:  # Two blocks take the two halves of each warp's lanes.
        lanes = [*down[:4], blocks.pop(0) if blocks else 0, *down[4:6]]
    return [*own[:narrow], *lanes, *own[narrow:], *blocks]


class tensor_memory_descriptor_type(buffer_type):
    def __init__(self, element_ty: Any, shape: Any, layout: Any, alloc_shape: Any, in_ir: Any = None) -> None:
        element, sizes, named = unwrap(element_ty), static_ints(shape, "a buffer's size"), unwrap(layout)
        super().__init__(element, sizes, named, unwrap(alloc_shape), in_ir or _in_ir(element, sizes, named))

    def get_reg_layout(self, num_warps: int | None = None, instr_variant: str = "32x32b") -> DistributedLinearLayout:
        """A layout in which the warps load and store it. Every variant has that of `32x32b` or `16x32bx2`.

        With "32x32b_splitn", each thread holds elements of both halves of a row.
        """
        warps = static_int(unwrap(num_warps) or layouts().warps, "num_warps")
        if unwrap(instr_variant) not in _VARIANTS:
            raise ValueError(f"instr_variant must be one of {', '.join(_VARIANTS)}, but got {instr_variant!r}")
        if warps < 4:
            raise CompileError(f"each warp reaches a quarter of tensor memory, so this needs 4 or more, not {warps}")
        if getattr(self.layout, "fp4_padded", False):
            raise CompileError("padded fp4 is only for products", hint="reinterpret it, with a byte for each number")
        layout = tcgen05.access_layout(self.in_ir, warps)
        half = split_over_blocks(self.shape[-2:], self.layout.cga_layout)[0][1] // 2
        registers = list(layout.registers)
        if unwrap(instr_variant) == "32x32b_splitn":
            if half in layout.threads:
                other = max((bit for bit in registers if bit < half), default=0)
                lanes, warps_ = (tuple(other if b == half else b for b in x) for x in (layout.lanes, layout.warps))
                layout, registers = replace(layout, lanes=lanes, warps=warps_), [*{*registers, half} - {other}]
            registers.sort(key=lambda bit: (bit == half, bit))
        return DistributedLinearLayout.of(replace(layout, registers=tuple(registers)))


def _within_a_column(type: ttg.BufferType) -> set[tcgen05.Place]:
    """Its steps over bytes and lanes, but for the one between the two blocks that share a warp's lanes."""
    steps = {place for place in tcgen05.places_of(type).values() if not place.column}
    is_full = tcgen05.lane_bits(type)[4] == 16 * type.placement.shape[1]
    return steps if is_full else steps - {tcgen05.Place(0, 16, 0)}


class tensor_memory_descriptor(buffer_descriptor):
    """A buffer in tensor memory."""

    @builtin
    def get_reg_layout(self, num_warps: int | None = None, instr_variant: str = "32x32b") -> Any:
        return self.type.get_reg_layout(num_warps, instr_variant)

    @builtin
    def load(self, layout: Any = None) -> tensor:
        """Its contents. In a layout that no instruction gives, they are converted."""
        own = self.get_reg_layout()
        layout = None if isinstance(layout, AutoLayout) else layout
        is_direct = layout is not None and tcgen05.can_access(self.type.in_ir, layouts().fit(layout, self.shape))
        op = current().builder.insert(tcgen05.TmemLoad(self.tile("load")))
        layouts().pin(op, layout if is_direct else own)
        loaded = tensor(op.result, types.block_type(self.dtype, self.shape))
        return loaded if is_direct or layout is None else convert_layout(loaded, layout)

    def _load_extremum(self, name: str, layout: Any, abs: bool, propagate_nan: PropagateNan) -> tuple[tensor, tensor]:
        loaded = self.load(layout)
        values = elementary.abs(loaded) if abs else loaded
        if propagate_nan is PropagateNan.NONE:
            return loaded, getattr(standard, name)(values, 1)
        extremum = getattr(arithmetic, f"{name}imum")
        return loaded, folds.reduce(values, 1, builtin(lambda a, b: extremum(a, b, propagate_nan)))

    @builtin
    def load_min(self, layout: Any = None, abs: bool = False, propagate_nan: Any = PropagateNan.NONE) -> Any:
        """Its contents, and the least of each row."""
        return self._load_extremum("min", layout, abs, propagate_nan)

    @builtin
    def load_max(self, layout: Any = None, abs: bool = False, propagate_nan: Any = PropagateNan.NONE) -> Any:
        """Its contents, and the greatest of each row."""
        return self._load_extremum("max", layout, abs, propagate_nan)

    @builtin
    def store(self, value: tensor, pred: Operand = True) -> None:
        self.check_filling(value)
        own, held = self.get_reg_layout(), layout_of(value)
        is_direct = held and tcgen05.can_access(self.type.in_ir, held)
        source = pinned(value, layouts().of(value.handle)) if is_direct else convert_layout(value, own)
        with when(pred):
            emit_all(tcgen05.TmemStore(source.handle, self.tile("store")))

    @builtin
    def slice(self, start: int, length: int, dim: int = 1) -> Self:
        """`length` tiles; or a power of two of columns, or of blocks of rows."""
        part = self._slice(start, length, dim)
        if _within_a_column(part.type.in_ir) != _within_a_column(self.type.in_ir):
            raise CompileError("a slice of tensor memory needs whole words, and whole blocks of rows")
        return part

    def _box(self, starts: Sequence[int], sizes: Shape) -> Op | None:
        """Columns that lie one after another may start at any word."""
        whole = self.type.in_ir
        if (box := super()._box(starts, sizes)) or starts[0] or tcgen05.columns_in_line(whole) < self.shape[1]:
            return box
        first = tcgen05.place_of(whole.placement.offset(starts[1]) * whole.scalar.itemsize)
        placed, start = whole.placement.part((0, 0), sizes), first.column * COLUMN_BYTES
        placed = replace(placed, origin=placed.origin % (COLUMN_BYTES // whole.scalar.itemsize))
        return (
            None
            if first.byte
            else ttg.Window(self.tile("slice"), start, ttg.BufferType(whole.scalar, placed, 1, whole.space))
        )

    @builtin
    def reinterpret(self, dtype: Any = None, shape: Any = None, layout: Any = None) -> Self:
        """The same words as another buffer. What is not given stays."""
        sizes = shape or self.shape
        return self._as(tensor_memory_descriptor_type(dtype or self.dtype, sizes, layout or self.layout, sizes))

    _reinterpret = reinterpret


@builtin
def allocate_tensor_memory(
    element_ty: types.dtype, shape: Any, layout: Any, value: tensor | None = None
) -> tensor_memory_descriptor:
    """A matrix, or with three dimensions so many of them."""
    require("tcgen05", "tensor memory")
    type = tensor_memory_descriptor_type(element_ty, shape, layout, shape)
    layouts().spread(layout, type.in_ir.placement.blocks)
    buffer = tensor_memory_descriptor.of(ttg.LocalAlloc(None, type.in_ir, tracked=True), type)
    if value is not None:
        buffer.store(value)
    return buffer
