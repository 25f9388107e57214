"""Programs that `num_ctas` shares among blocks, on the simulator."""

import numpy as np
import pytest

import tritium
import tritium.language as tl

pytestmark = pytest.mark.usefixtures("simulated_hopper")


@tritium.jit
def centre(out, x):
    index = tl.arange(0, 1024)
    row = tl.load(x + index)
    tl.store(out + index, row - tl.sum(row))


@pytest.mark.parametrize("shift", [0, 256])
def test_a_row_that_is_updated_in_place_is_read_whole_first(shift):
    storage = np.ones(1024 + shift, np.float32)
    centre[(1,)](storage[shift:], storage[:1024], num_ctas=2)
    assert (storage[shift:] == -1023).all()


def test_separate_tensors_use_the_cluster():
    x, out = np.ones(1024, np.float32), np.zeros(1024, np.float32)
    kernel = centre[(1,)](out, x, num_ctas=2)
    assert "cluster_ctarank" in kernel.asm["ptx"]
    assert (out == -1023).all()


@tritium.jit
def product(out, a, b, steps):
    rows, columns = tl.arange(0, 128)[:, None], tl.arange(0, 64)[None, :]
    total = tl.zeros((128, 64), tl.float32)
    for step in range(steps):
        total += tl.dot(
            tl.load(a + step * 8192 + rows * 64 + columns), tl.load(b + step * 4096 + columns.T * 64 + columns)
        )
    tl.store(out + rows * 64 + columns, total)


def test_the_blocks_of_a_cluster_fetch_a_common_tile_once():
    random = np.random.default_rng(0)
    a, b = (random.integers(-3, 3, (5, rows, 64)).astype(np.float16) for rows in (128, 64))
    out = np.zeros((128, 64), np.float32)
    kernel = product[(1,)](out, a, b, 5, num_ctas=2)
    assert "multicast" in kernel.asm["ptx"]
    assert (out == (a.astype(np.float32) @ b).sum(0)).all()
