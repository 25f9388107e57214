"""Kernels that are worded so as to take less of the unified buffer, or fewer copies."""

import re

import numpy as np
import pytest

import tritium as triton
import tritium.language as tl
from tritium.backends.ascend.tests.kernels import build, needs_compiler, needs_mlir, paths, simulate
from tritium.backends.simulator import Trap
from tritium.language.extra import libdevice

pytestmark = needs_mlir


@triton.jit
def paged_keys(out, cache, pages, count):
    feature, token = tl.arange(0, 16), tl.arange(0, 8)
    slots = tl.load(pages + token)
    keys = tl.load(cache + slots[None, :] * 16 + feature[:, None], token[None, :] < count, other=-1)
    tl.store(out + feature[:, None] * 8 + token[None, :], keys)


def test_columns_that_lie_anywhere_are_copied_as_rows():
    out, cache = np.zeros((16, 8), np.float32), np.arange(320, dtype=np.float32).reshape(20, 16)
    pages = np.int32([7, 3, 19, 0, 3, 1000, 1000, 1000])
    assert paths(simulate(paged_keys, (1,), out, cache, pages, 5)) == ["box", "rows", "box"]
    np.testing.assert_array_equal(out, np.concatenate([cache[pages[:5]].T, np.full((16, 3), -1)], 1))


@triton.jit
def first_of_each_period(out, x, SHIFT: tl.constexpr):
    index = tl.program_id(0) * 64 + tl.arange(0, 64)
    mask = (index + SHIFT) % 16 < 5
    tl.store(out + index, tl.load(x + index, mask, other=7) + tl.sum(tl.load(x + index, mask, other=1)), mask)


@pytest.mark.parametrize(("shift", "is_box"), [(0, True), (3, False), (-32, False)])
def test_a_periodic_mask_cuts_a_box(shift, is_box):
    out, x = np.full(128, -1, np.int32), np.arange(128, dtype=np.int32)
    assert (set(paths(simulate(first_of_each_period, (2,), out, x, shift))) == {"box"}) == is_box
    mask = np.fmod(x + shift, 16) < 5
    np.testing.assert_array_equal(out, np.where(mask, x + np.where(mask, x, 1).reshape(2, 64).sum(1).repeat(64), -1))


@triton.jit
def border(out, rows, columns):
    row, column = tl.arange(0, 8)[:, None], tl.arange(0, 8)[None, :]
    tl.store(out + row * 8 + column, row * 8 + column, (row < rows) | (column < columns))


def test_a_store_under_either_of_two_boxes_is_two_copies():
    out, (row, column) = np.full((8, 8), -1, np.int32), np.indices((8, 8))
    assert paths(simulate(border, (1,), out, 2, 3)) == ["box", "box"]
    np.testing.assert_array_equal(out, np.where((row < 2) | (column < 3), row * 8 + column, -1))


@triton.jit
def below(out, block, limit, STEP: tl.constexpr):
    tl.store(out + tl.arange(0, 16), tl.where(block * STEP + tl.arange(0, 16) < limit, 1.0, 2.0))


@pytest.mark.parametrize(
    ("block", "limit", "step"), [(3, 53, 16), (2**27 - 1, -(2**31), 16), (-(2**27), 2**31 - 1, 16), (2**28 - 1, 0, 8)]
)
def test_a_run_below_a_limit_is_counted(block, limit, step):
    out = np.zeros(16, np.float32)
    assert ("hfusion.compare" in simulate(below, (1,), out, block, limit, step).asm["ttadapter"]) == (step == 16)
    np.testing.assert_array_equal(out, np.where((block * step + np.arange(16)).astype(np.int32) < limit, 1, 2))


@triton.jit
def checked_indices(out, start, wide):
    index = tl.load(start) + tl.arange(0, 8)[:, None] * 8 + tl.arange(0, 8)[None, :]
    tl.store(out + tl.arange(0, 8), tl.sum(index.to(tl.float32), 1) + (tl.arange(0, 8) - tl.load(wide) < 3))


def test_64_bit_comparisons_take_no_tiles():
    out, wide = np.zeros(8, np.float32), np.int64([2])
    text = simulate(checked_indices, (1,), out, np.int32([0]), wide, debug=True).asm["ttadapter"]
    assert "xi64> " not in text.replace("?xi64>", "").replace("<1xi64>", "")
    np.testing.assert_array_equal(out, np.arange(64).reshape(8, 8).sum(1) + (np.arange(8) < 5))
    with pytest.raises(Trap, match="overflow"):
        simulate(checked_indices, (1,), out, np.int32([2**31 - 63]), wide, debug=True)


@triton.jit
def resample(out, x, scale):
    place = tl.clamp(tl.floor((tl.arange(0, 16) - 4) * scale), -3, 5).to(tl.int32)
    tl.store(out + tl.arange(0, 16), tl.load(x + 3 + place))


@pytest.mark.parametrize("scale", [0.7, -1.0, 3e9])
def test_coordinates_are_computed_on_scalars(scale):
    out, x = np.zeros(16, np.int32), np.arange(-3, 6, dtype=np.int32)
    assert "xf32>" not in simulate(resample, (1,), out, x, scale).asm["ttadapter"]
    np.testing.assert_array_equal(out, np.clip(np.floor(np.arange(-4, 12, dtype="f") * np.float32(scale)), -3, 5))


@triton.jit
def count_twice(counter):
    tl.store(counter, tl.load(counter) + 1)
    tl.debug_barrier()
    tl.store(counter + 1, tl.load(counter) + 1)


def test_only_a_scalar_that_is_read_before_any_write_uses_the_cache():
    counter = np.int32([5, 0])
    assert simulate(count_twice, (1,), counter).asm["ttadapter"].count("memref.load") == 1
    assert counter.tolist() == [6, 7]


@triton.jit
def overwrite(out, x):
    old = tl.load(x)
    tl.store(x + tl.arange(0, 8), tl.load(out + tl.arange(0, 8)))
    tl.store(out + 8, old)


@needs_compiler
def test_a_copy_waits_for_the_scalar_that_it_overwrites():
    plan = build(overwrite, "*i32 *i32").asm["hivm"].partition("hacc.entry")[2]
    between = plan.partition("memref.load")[2].partition("call @store_")[0]
    assert "<PIPE_S>, <PIPE_MTE3>" in between or "PIPE_ALL" in between


@triton.jit
def small_things(out, halves, flags, whole):
    index = tl.arange(0, 16)
    x, y = tl.load(halves + index), tl.load(halves + 16 + index)
    tl.store(out + index, libdevice.fast_dividef(x, y).to(tl.float16))
    tl.store(out + 16 + index, libdevice.signbit(x))
    tl.store(out + 32 + index, tl.load(flags + index).to(tl.float32))
    tl.store(out + 48 + index, tl.load(whole + index) // (index + 1))
    tl.store(out + 64 + index, libdevice.pow(x.to(tl.float32), 2.0))


def test_cheaper_forms_give_the_same_numbers():
    out, halves = np.zeros((5, 16), np.float32), np.resize(np.float16([-0.0, 0, -3, 7, 0.1]), (2, 16))
    halves[1] += 10
    flags, whole = np.resize(np.uint8([0, 1, 255]), 16), np.arange(16, dtype=np.int32) * 1001
    simulate(small_things, (1,), out, halves, flags.view(bool), whole)
    x, y = halves
    expected = x / y, np.signbit(x), flags != 0, whole // np.arange(1, 17), x.astype(np.float32) ** 2
    np.testing.assert_array_equal(out, expected)


@triton.jit
def larger(a, b):
    return tl.where(a > b, a, b)


@triton.jit
def in_short_rows(out, x, pitch):
    row, column = tl.arange(0, 512)[:, None], tl.arange(0, 16)[None, :]
    tile = tl.load(x + row * pitch + column * 3)
    tl.store(x + row * pitch + column * 3, tl.cumsum(tile, 0))
    tl.store(out + tl.arange(0, 512), tl.reduce(tile, 1, larger))


@needs_compiler
@pytest.mark.full
def test_the_scalar_unit_is_the_last_resort_of_padded_rows():
    out, x = np.zeros(512, np.int32), np.random.default_rng(0).integers(-99, 99, (512, 48), np.int32)
    expected = x[:, ::3].max(1), x[:, ::3].cumsum(0)
    assert paths(simulate(in_short_rows, (1,), out, x, 48))[:2] == ["elements", "elements"]
    np.testing.assert_array_equal(out, expected[0])
    np.testing.assert_array_equal(x[:, ::3], expected[1])


@triton.jit
def narrow_and_wide(out, halves, small, wide):
    index = tl.arange(0, 32)
    x, y = tl.load(halves + index), tl.load(halves + 32 + index)
    tl.store(out + index, tl.maximum(-x, y))
    tl.store(out + 32 + index, libdevice.isnan(x))
    tl.store(out + 64 + index, tl.abs(tl.load(small + index)))
    tl.store(out + 96 + index, tl.cumprod(tl.load(wide + index).reshape(4, 8), 0).reshape(32))


def test_types_keep_their_width():
    out, halves = np.zeros((4, 32), np.float32), np.resize(np.float16([np.nan, -3, 7, 0.1, 2]), (2, 32))
    small, wide = np.resize(np.int8([-128, -1, 127]), 32), np.arange(32) - 9
    text = simulate(narrow_and_wide, (1,), out, halves, small, wide).asm["ttadapter"]
    assert re.search(r"maxnumf .*xf16>", text) and re.search(r"cmpf .*xf16>", text) and "insert_slice" not in text
    expected = np.fmax(-halves[0], halves[1]), np.isnan(halves[0]), abs(small), wide.reshape(4, 8).cumprod(0).ravel()
    np.testing.assert_array_equal(out, expected)
