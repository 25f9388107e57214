"""Gives each TMA store its staging memory, and a layout in which every warp holds whole pieces of the tile.

A warp writes a piece to a slot of its own, and sends it off, with no barrier among warps. While it is on its way,
the warp fills the next slot, and in a loop goes on to the next tile.
"""

from __future__ import annotations

from tritium.backends.nvidia import nvg
from tritium.ir.core import Builder, Module, Type, register_pass
from tritium.ir.gpu import ttg
from tritium.ir.gpu.layout import Layout, Shape, SharedLayout, coordinates, dim_bits, log2
from tritium.ir.gpu.machine import threads_of
from tritium.ir.tile import tt

ROW_BYTES = 128
PIECE_BYTES = 2048


def piece_of(type: Type) -> Shape | None:
    """The box that a warp sends at a time: one that it holds whole, and that all its lanes take part in."""
    layout: Layout = type.layout
    own = {*layout.registers, *layout.lanes}
    piece: list[int] = []
    size = type.itemsize
    for dim in reversed(range(type.rank)):
        length = 1
        for bit in dim_bits(type.shape, dim):
            if bit not in own or size >= (PIECE_BYTES if piece else ROW_BYTES):
                break
            length, size = 2 * length, 2 * size
        piece.insert(0, length)
    inside = (
        step < length
        for lane in layout.lanes
        for step, length in zip(coordinates(type.shape, lane), piece, strict=True)
    )
    return tuple(piece) if all(inside) and piece[-1] * type.itemsize >= 16 else None


def _piecewise_layout(type: Type, warps: int) -> Layout:
    *outer, inner = (dim_bits(type.shape, dim) for dim in range(type.rank))
    vector, row = log2(16 // type.itemsize), log2(ROW_BYTES // type.itemsize)
    across = [bit for bits in reversed(outer) for bit in bits]
    lanes = (inner[vector:row] + across + [0] * 5)[:5]
    rest = [bit for bit in inner[row:] + across if bit not in lanes]
    return Layout.of(type.shape, lanes, ([0] * 5 + rest)[len(rest) + 5 - log2(warps) :])


@register_pass("nvidia-stage-stores")
def stage_stores(module: Module, slots: int = 2) -> None:
    """`slots` is the most pieces that one warp has on their way."""
    _, warps = threads_of(module)
    stores = list(module.body.find(nvg.TmaStore))
    if not stores:
        return
    role = next((op for op in stores[0].ancestors() if isinstance(op, nvg.Specialize)), None)
    body = role.consumer if role else tt.kernel_of(module).body
    end = Builder.before(body.terminator)
    end.insert(nvg.TmaDrain())
    stagings = {}
    for store in stores:
        type = store.value.type
        if piece_of(type) is None:
            type = type.with_layout(_piecewise_layout(type, warps))
            store.value = Builder.before(store)(ttg.ConvertLayout(store.value, type))
        piece = piece_of(type)
        assert piece is not None
        placement = SharedLayout.swizzled(piece, type.itemsize, type.rank - 1)
        pieces = len(type.layout.indices) // len(type.layout.resized(piece).indices)
        staging = ttg.BufferType(type.element, placement, warps * min(slots, pieces))
        if staging not in stagings:
            outermost = next(op for op in (store, *store.ancestors()) if op.parent is body)
            stagings[staging] = Builder.before(outermost)(ttg.LocalAlloc(None, staging))
            end.insert(ttg.LocalDealloc(stagings[staging]))
        store.staging = stagings[staging]
