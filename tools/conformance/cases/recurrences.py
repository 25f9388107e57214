"""A state that goes through several products in each step, as in the chunked forms of linear attention."""

import numpy as np

import tritium as triton
import tritium.language as tl
from tritium.tools.conformance.cases.dots import product
from tritium.tools.conformance.registry import case
from tritium.tools.conformance.values import assert_same, whole


@triton.jit
def four_in_turn(states, tiles, steps):
    rows, inner = tl.arange(0, 64)[:, None], tl.arange(0, 64)
    own = states + (tl.program_id(0) * 64 + rows) * 32 + tl.arange(0, 32)
    state = tl.load(own)
    for step in range(steps):
        for turn in tl.static_range(4):
            tile = tl.load(tiles + ((step * 4 + turn) * 64 + rows) * 64 + inner)
            state = tl.clamp(tl.dot(tile, state), -4, 4).to(state.dtype)
    tl.store(own, state)


@case("dot", stages=(2, 3), steps=(3, 0))
def many_products_take_turns(device, stages, steps):
    states, tiles = whole(device.random, "float16", (6, 64, 32)), whole(device.random, "float16", (12, 64, 64))
    expected = states.copy()
    for tile in tiles[: 4 * steps]:
        expected = np.stack([product(tile, state, "float16").clip(-4, 4) for state in expected])
    device.launch(four_in_turn, len(states), states, tiles, steps, num_stages=stages)
    assert_same(states, expected)
