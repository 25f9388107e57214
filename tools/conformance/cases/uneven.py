"""Products whose programs differ in their work, or have none, in grids larger than the device holds at once."""

import numpy as np

import tritium as triton
import tritium.language as tl
from tritium.tools.conformance.cases.dots import product
from tritium.tools.conformance.registry import case
from tritium.tools.conformance.values import assert_same, whole

_ROWS, _COLUMNS, _STEP, _MOST_STEPS = 128, 256, 64, 5


@triton.jit
def _tiles(
    c, a, b, depths, rows, K,
    GATHERS: tl.constexpr, SKIPS: tl.constexpr, BM: tl.constexpr, BN: tl.constexpr, BK: tl.constexpr,
):  # fmt: skip
    tile = tl.program_id(1) * tl.num_programs(0) + tl.program_id(0)
    depth = tl.load(depths + tile)
    if SKIPS and depth == 0:
        return
    row, column, inner = tile * BM + tl.arange(0, BM), tl.arange(0, BN), tl.arange(0, BK)
    source = tl.load(rows + row) if GATHERS else row
    total = tl.zeros((BM, BN), tl.float32)
    for first in range(0, depth, BK):
        x = tl.load(a + source[:, None] * K + (first + inner)[None, :])
        total = tl.dot(x, tl.load(b + (first + inner)[:, None] * BN + column[None, :]), total)
    tl.store(c + row[:, None] * BN + column[None, :], total)


@case("dot", gathers=(False, True), skips=(True, False), waves=(3, 0))
def each_program_runs_once(device, gathers, skips, waves):
    """The second launch finds whatever the first has left in its workspace."""
    grid = (3, 1 + waves * (44 if device.has_own_memory else 1))
    programs, depth = grid[0] * grid[1], _MOST_STEPS * _STEP
    a, b = (
        whole(device.random, "float16", (programs * _ROWS, depth)),
        whole(device.random, "float16", (depth, _COLUMNS)),
    )
    rows = (device.random.permutation(len(a)) if gathers else np.arange(len(a))).astype("int32")
    for _ in range(2):
        depths = (device.random.integers(-2, _MOST_STEPS + 1, programs).clip(0) * _STEP).astype("int32")
        c = np.ones((programs, _ROWS, _COLUMNS), "float16")
        arguments = c, a, b, depths, rows, depth, gathers, skips, _ROWS, _COLUMNS, _STEP
        device.launch(_tiles, grid, *arguments, num_warps=8, num_stages=3)
        tiles = zip(a[rows].reshape(programs, _ROWS, depth), depths, strict=True)
        expected = np.stack([product(x[:, :n], b[:n], "float16") for x, n in tiles])
        expected[(depths == 0) & skips] = 1
        assert_same(c, expected)
