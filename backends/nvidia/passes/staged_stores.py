"""Gives each TMA store its staging memory, and a layout in which every warp holds whole pieces of the tile.

A warp writes a piece to a slot of its own, and sends it off, with no barrier among warps. While it is on its way,
the warp fills the next slot, and in a loop goes on to the next tile. Stores whose pieces are equal in bytes and in
number use the same slots.
"""

from __future__ import annotations

from collections.abc import Sequence

from tritium.backends.nvidia import nvg
from tritium.backends.nvidia.chips import chip_of
from tritium.backends.nvidia.passes.registers import blocks_in_shared
from tritium.ir.core import Builder, Module, Region, Type, Value, register_pass
from tritium.ir.gpu import ttg
from tritium.ir.gpu.layouts import Layout, Shape, SharedLayout, coordinates, dim_bits, log2
from tritium.ir.gpu.memory.allocate import lives_of, total_bytes

ROW_BYTES = 128
PIECE_BYTES = 2048
MAX_SLOTS = 4


def piece_of(type: Type, row_bytes: int = ROW_BYTES) -> Shape | None:
    """The box that a warp sends at a time: one that it holds whole, and that all its lanes take part in."""
    layout: Layout = type.layout
    own = {*layout.registers, *layout.lanes}
    piece: list[int] = []
    size = type.itemsize
    for dim in reversed(range(type.rank)):
        length = 1
        for bit in dim_bits(type.shape, dim):
            if bit not in own or size >= (PIECE_BYTES if piece else row_bytes):
                break
            length, size = 2 * length, 2 * size
        piece.insert(0, length)
    inside = (
        step < length
        for lane in layout.lanes
        for step, length in zip(coordinates(type.shape, lane), piece, strict=True)
    )
    return tuple(piece) if all(inside) and piece[-1] * type.itemsize >= 16 else None


def count_pieces(type: Type, piece: Shape) -> int:
    return len(type.layout.indices) // len(type.layout.resized(piece).indices)


def _piecewise_layout(type: Type, warps: int) -> Layout:
    *outer, inner = (dim_bits(type.shape, dim) for dim in range(type.rank))
    vector, row = log2(16 // type.itemsize), log2(ROW_BYTES // type.itemsize)
    across = [bit for bits in reversed(outer) for bit in bits]
    lanes = (inner[vector:row] + across + [0] * 5)[:5]
    rest = [bit for bit in inner[row:] + across if bit not in lanes]
    return Layout.of(type.shape, lanes, ([0] * 5 + rest)[len(rest) + 5 - log2(warps) :])


@register_pass("nvidia-stage-stores", takes=ttg.Phase.LAID_OUT)
def stage_stores(module: Module) -> None:
    """Gives TMA stores as many slots as fit without leaving room for fewer blocks on a multiprocessor."""
    warps, stores = ttg.KernelInfo.of(module).warps, list(module.body.find(nvg.TmaStore))
    if not stores:
        return
    chip = chip_of(module)
    stagings: dict[tuple[Region, int, int], Value] = {}
    for store in stores:
        type = store.value.type
        # A tile from tensor memory has a row in each lane, and 32 whole rows would make too large a piece.
        piece = piece_of(type) or (piece_of(type, ROW_BYTES // 2) if chip.has("tcgen05") else None)
        if piece is None:
            type = type.with_layout(_piecewise_layout(type, warps))
            store.value = Builder.before(store)(ttg.ConvertLayout(store.value, type))
            piece = piece_of(type)
        assert piece is not None
        placement = SharedLayout.swizzled(piece, type.itemsize, type.rank - 1)
        deepest = ttg.BufferType(type.element, placement, warps * min(MAX_SLOTS, count_pieces(type, piece)))
        site = ttg.outside_loops(store)
        if (kind := (site.parent, deepest.slot_bytes, deepest.slots)) not in stagings:
            stagings[kind] = Builder.before(site)(ttg.LocalAlloc(None, deepest))
            for op in (nvg.TmaDrain(), ttg.LocalDealloc(stagings[kind])):
                Builder.before(site.parent.terminator).insert(op)
        staging = stagings[kind]
        store.staging = staging if staging.type is deepest else Builder.before(site)(ttg.Reinterpret(staging, deepest))

    lives, slots = lives_of(module), MAX_SLOTS
    most = blocks_in_shared(chip, bytes_with_staging(lives, warps))
    while blocks_in_shared(chip, bytes_with_staging(lives, warps * slots)) < most:
        slots //= 2
    for staging in (store.staging for store in stores if store.staging):
        staging.type = ttg.buffer_type(staging).with_slots(min(ttg.buffer_type(staging).slots, warps * slots))


def bytes_with_staging(lives: Sequence[ttg.Life], slots: int) -> int:
    """The shared memory that a kernel would need if no store had more than so many slots for all its warps."""

    def resized(life: ttg.Life) -> ttg.Life:
        if not isinstance(life.op, ttg.LocalAlloc) or not any(
            isinstance(op, nvg.TmaStore) for op in life.op.result.users
        ):
            return life
        return life._replace(size=min(life.size, slots * ttg.buffer_type(life.op.result).slot_bytes))

    return total_bytes(life for life in map(resized, lives) if life.size)
