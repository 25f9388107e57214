"""Programs that `num_ctas` shares among blocks, on the simulator."""

import numpy as np
import pytest

import tritium
import tritium.language as tl


@tritium.jit
def centre(out, x):
    index = tl.arange(0, 1024)
    row = tl.load(x + index)
    tl.store(out + index, row - tl.sum(row))


@pytest.fixture(autouse=True)
def simulated():
    with tritium.knobs.runtime.scope():
        tritium.knobs.runtime.simulate = "cuda:90"
        yield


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
def advance_if_odd(out, a, b, marks, steps):
    index = tl.arange(0, 64)
    tile = index[:, None] * 64 + index[None, :]
    total, left = tl.zeros((64, 64), tl.float32), a + tile
    for step in range(steps):
        total += tl.dot(tl.load(left), tl.load(b + step * 4096 + tile))
        if tl.program_id(0) % 2 == 0:
            tl.store(marks + index, step)
            continue
        left += 4096
    tl.store(out + tl.program_id(0) * 4096 + tile, total)


def test_paired_programs_that_branch_differently_do_not_share_tiles():
    a, b = np.random.default_rng(0).integers(-3, 3, (2, 2, 64, 64)).astype(np.float32)
    out = np.zeros((2, 64, 64), np.float32)
    kernel = advance_if_odd[(2,)](out, a, b, np.zeros(64, np.int32), 2)
    assert "multicast" in kernel.asm["ptx"]
    assert (out[0] == a[0] @ (b[0] + b[1])).all()
    assert (out[1] == a[0] @ b[0] + a[1] @ b[1]).all()
