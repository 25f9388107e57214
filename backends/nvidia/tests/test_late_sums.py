"""Whether a running sum is finished an iteration late must not show in its result."""

import numpy as np
import pytest

import tritium
import tritium.language as tl

pytestmark = pytest.mark.usefixtures("simulated_hopper")


@tritium.jit
def attention(out, q, k, steps):
    tile = tl.arange(0, 64)[:, None] * 64 + tl.arange(0, 64)
    query, total = tl.load(q + tile), tl.zeros((64, 64), tl.float32)
    peak, weights = tl.zeros((64,), tl.float32), tl.zeros((64,), tl.float32)
    for step in range(steps):
        key = tl.load(k + step * 4096 + tile)
        score = tl.dot(query, key.T)
        higher = tl.maximum(peak, tl.max(score, 1))
        weight, decay = tl.exp2(score - higher[:, None]), tl.exp2(peak - higher)
        weights, peak = weights * decay + tl.sum(weight, 1), higher
        total = tl.dot(weight.to(key.dtype), key, total * decay[:, None])
    tl.store(out + tile, total / weights[:, None])


@pytest.mark.parametrize("steps", [1, 5])
def test_a_sum_that_ends_an_iteration_late_keeps_its_bits(steps):
    q, k = (np.random.default_rng(0).normal(0, 0.5, (rows, 64)).astype(np.float16) for rows in (64, 320))
    late, plain = np.zeros((2, 64, 64), np.float32)
    kernel = attention[(1,)](late, q, k, steps)
    attention[(1,)](plain, q, k, steps, overlap=False)
    assert steps == 1 or "tensor<64x4xf32" in kernel.asm["ttgir"]
    np.testing.assert_array_equal(late, plain)
