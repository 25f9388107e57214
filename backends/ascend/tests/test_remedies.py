"""Kernels that Huawei's compiler fails on as they are first written."""

import numpy as np
import pytest

import tritium as triton
import tritium.language as tl
from tritium.backends.ascend.tests.kernels import needs_compiler, needs_mlir, simulate

pytestmark = [needs_mlir, needs_compiler]


@triton.jit
def swap_and_add(out, rounds):
    index = tl.arange(0, 32)
    low, high, is_odd = tl.full((32,), 1, tl.int32), index, index % 2 == 1
    while rounds > 0:
        low, high, is_odd, rounds = high, low + high, is_odd ^ (low % 2 == 1), rounds - 1
    for _ in range(rounds + 2):
        tl.debug_barrier()
    tl.store(out + index, tl.where(is_odd, low, -high))


def test_a_while_loop_keeps_each_tile_in_one_buffer():
    out, low, high, is_odd = np.zeros(32, np.int32), 1, np.arange(32), np.arange(32) % 2 == 1
    assert "npu.overwrite" in simulate(swap_and_add, (1,), out, 5).asm["npuir"]
    for _ in range(5):
        low, high, is_odd = high, low + high, is_odd ^ (low % 2 == 1)
    np.testing.assert_array_equal(out, np.where(is_odd, low, -high))


@triton.jit
def add_unless(out, x, skips):
    total = tl.load(x + tl.arange(0, 2))
    if skips == 0:
        total += tl.load(x + 2 + tl.arange(0, 2))
    tl.store(out + tl.arange(0, 2), total * total)


def test_a_branch_hands_over_a_tile_that_the_compiler_pads():
    out = np.zeros(2, np.int8)
    assert "npu.overwrite" in simulate(add_unless, (1,), out, np.int8([1, 2, 3, 4]), 0).asm["npuir"]
    assert out.tolist() == [16, 36]


@triton.jit
def choose(out, x, takes_pairs):
    tile = tl.arange(0, 8)[:, None] * 3 + tl.arange(0, 3)[None, :]
    chosen = tl.cumsum(tl.load(x + tile), 0)
    if takes_pairs > 0:
        chosen = tl.split(tl.load(x + 4 * tile[:, :, None] + tl.arange(0, 2)[None, None, :]))[1]
    tl.store(out + tile, chosen)


def test_a_branch_hands_over_short_rows_that_the_compiler_pads_in_two_ways():
    out, x = np.zeros(24, np.float32), np.arange(96, dtype=np.float32)
    assert "tensor<24xf32>" in simulate(choose, (1,), out, x, 2).asm["npuir"]
    np.testing.assert_array_equal(out, x[1::4])


@triton.jit
def square_and_total(out, a, total, x):
    tile = tl.arange(0, 16)[:, None] * 16 + tl.arange(0, 16)[None, :]
    tl.store(out + tile, tl.dot(tl.load(a + tile), tl.load(a + tile)))
    tl.store(total, tl.load(x) + tl.load(x + 1) + tl.load(x + 2))


@pytest.mark.full
def test_float64_beside_a_dot_does_not_keep_the_compiler_for_ever():
    out, total = np.zeros((16, 16), np.float32), np.zeros(1)
    simulate(square_and_total, (1,), out, np.ones((16, 16), np.float16), total, np.array([0.1, 0.2, 0.3]))
    assert (out == 16).all() and total[0] == 0.1 + 0.2 + 0.3


@triton.jit
def square_batches(out, x):
    places = tl.arange(0, 4)[:, None] * 256 + tl.arange(0, 256)[None, :]
    batches = tl.load(x + places).reshape(2, 2, 16, 16)
    tl.store(out + places, tl.dot(batches, batches).reshape(4, 256))


def test_a_factor_that_is_reshaped_is_copied_first():
    out, x = np.zeros((4, 16, 16), np.float32), np.arange(1024).reshape(4, 16, 16) % 5
    simulate(square_batches, (1,), out, x.astype(np.float16))
    np.testing.assert_array_equal(out, x @ x)


@triton.jit
def subtract_repeated(out, x):
    row, one = tl.arange(0, 8)[:, None], tl.arange(0, 1)
    column = tl.broadcast_to(tl.load(x + row), (8, 8))
    tl.store(out + row * 8 + tl.arange(0, 8)[None, :], column - tl.load(x + 3 + one[:, None] + one[None, :]))


def test_a_difference_of_repeated_tiles():
    out, x = np.zeros((8, 8), np.int32), np.arange(8, dtype=np.int32)
    assert "npu.overwrite" in simulate(subtract_repeated, (1,), out, x).asm["npuir"]
    assert (out == x[:, None] - 3).all()


@triton.jit
def choose_wide(out, x, first, last, rounds):
    index = tl.arange(0, 8)
    for turn in range(rounds):
        spare = tl.load(x + 8 + turn + 0 * index, index < last)
        tl.store(out + 8 * turn + index, tl.load(x + turn + index, index >= first, spare))


def test_selects_of_int64_under_masks_from_outside_their_loop():
    out, x = np.zeros((2, 8), np.int64), np.arange(16) << 33
    simulate(choose_wide, (1,), out, x, 3, 2, 2)
    np.testing.assert_array_equal(out >> 33, [[8, 8, 0, 3, 4, 5, 6, 7], [9, 9, 0, 4, 5, 6, 7, 8]])
