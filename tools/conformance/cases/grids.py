"""Grids of every shape."""

import numpy as np

import tritium as triton
import tritium.language as tl
from tritium.tools.conformance.registry import case
from tritium.tools.conformance.values import assert_same


@triton.jit
def _places(out):
    x, y, z = tl.program_id(0), tl.program_id(1), tl.program_id(2)
    row = out + 4 * ((z * tl.num_programs(1) + y) * tl.num_programs(0) + x)
    tl.store(row, x)
    tl.store(row + 1, y)
    tl.store(row + 2, z)
    tl.atomic_add(row + 3, tl.num_programs(2))


@case(grid=((3, 5, 2), (1, 7, 1), (1, 1, 4)))
def the_variant_for_tall_grids_knows_each_place(device, grid):
    z, y, x = np.indices(grid[::-1], "int32").reshape(3, -1)
    out = np.zeros((x.size, 4), "int32")
    can_fold = device.backend is not None and hasattr(device.backend.options_type, "fold_grid")
    device.launch(_places, grid, out, **({"fold_grid": True} if can_fold else {}))
    assert_same(out, np.stack([x, y, z, np.full_like(x, grid[2])], 1))


@triton.jit
def _small_tiles(data, places):
    x, y, z = tl.program_id(0), tl.program_id(1), tl.program_id(2)
    number = (z * tl.num_programs(1) + y) * tl.num_programs(0) + x
    tile = data + 256 * number + tl.arange(0, 16)[:, None] * 16 + tl.arange(0, 16)[None, :]
    values = tl.load(tile)
    tl.store(tile, values.T + tl.sum(values))
    if x % 2 == 0:
        tl.store(places + number, tl.load(data + 256 * number + 1) + tl.num_programs(2))


@case(grid=((3, 5, 2), (1, 7, 1), (1, 1, 3), (9, 1, 1), (2, 1, 4)))
def programs_with_small_tiles_keep_apart(device, grid):
    """Several of them may share a block, and each needs scratch memory and barriers."""
    count = int(np.prod(grid))
    data, places = device.random.integers(0, 100, (count, 16, 16), "int32"), np.zeros(count, "int32")
    expected = data.swapaxes(1, 2) + data.sum((1, 2), keepdims=True, dtype="int32")
    device.launch(_small_tiles, grid, data, places)
    assert_same(data, expected)
    assert_same(places, np.where(np.arange(count) % grid[0] % 2, 0, expected[:, 0, 1] + grid[2]).astype("int32"))
