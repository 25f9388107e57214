"""Masks that become those of boxes, shuffles that keep their rows, and what is handed on as it is."""

import numpy as np
import pytest

import tritium as triton
import tritium.language as tl
from tritium.backends.ascend.tests.kernels import build, needs_compiler, needs_mlir, paths, simulate
from tritium.backends.simulator import OutOfBounds, SimulationError

pytestmark = needs_mlir


@triton.jit
def mark_below(out, limit):
    index = tl.arange(0, 16)
    tl.store(out + index, 1, 3 * index + 2 < limit)
    tl.store(out + 16 + index, 1, 2 * index <= limit)


def test_a_mask_on_a_multiple_of_the_index_is_a_box():
    for limit in (-(2**31), -7, -1, 2, 3, 5, 6, 31, 2**31 - 1):
        out, index = np.zeros((2, 16), np.int32), np.arange(16)
        assert paths(simulate(mark_below, (1,), out, limit)) == ["box", "box"]
        np.testing.assert_array_equal(out, [3 * index + 2 < limit, 2 * index <= limit])


@triton.jit
def mark_wrapping(out, limit):
    index = tl.arange(0, 16)
    tl.store(out + index, 1, index * 2**28 < limit)


def test_a_multiple_that_wraps_keeps_its_meaning():
    out = np.zeros(16, np.int32)
    simulate(mark_wrapping, (1,), out, 5)
    assert out.tolist() == [1] + [0] * 7 + [1] * 8


@triton.jit
def double_some(out, x, count, IS_SUMMED: tl.constexpr):
    index = tl.arange(0, 16)
    row = tl.load(x + index)
    tl.store(out + index, row * 2 + (tl.sum(row) if IS_SUMMED else 0), index < count)


def test_a_load_moves_only_the_lanes_that_are_stored():
    out = np.zeros(16, np.float32)
    simulate(double_some, (1,), out, np.ones(5, np.float32), 5, False)
    assert out.tolist() == [2] * 5 + [0] * 11
    with pytest.raises(OutOfBounds):
        simulate(double_some, (1,), out, np.ones(5, np.float32), 5, True)


@triton.jit
def raise_to(cells, x, old, count):
    index = tl.arange(0, 8)
    tl.store(old + index, tl.atomic_max(cells + index, tl.load(x + index), index < count), index < count)


def test_an_atomic_maximum_of_floats_moves_whole_tiles():
    first, x = np.float32([-3, -1, 2, 5, -4, 3, -0.0]), np.float32([-2, -2, 4, 4, 1, -9, 0, 99])
    cells, old = first.copy(), np.zeros(7, np.float32)
    assert set(paths(simulate(raise_to, (1,), cells, x, old, 7))) == {"box"}
    assert cells.tobytes() == np.float32([-2, -1, 4, 5, 1, 3, 0]).tobytes() and old.tobytes() == first.tobytes()


@triton.jit
def shuffle(out, x):
    tile = tl.arange(0, 2)[:, None] * 8 + tl.arange(0, 8)[None, :]
    wide = tl.arange(0, 2)[:, None] * 16 + tl.arange(0, 16)[None, :]
    rows = tl.load(x + tile)
    tl.store(out + wide, tl.interleave(tl.sort(rows), rows))
    tl.store(out + 32 + wide, tl.cat(rows, -rows, dim=1))


def test_shuffles_make_no_short_rows():
    out, x = np.zeros((2, 2, 16), np.int32), np.random.default_rng(0).integers(-99, 99, (2, 8), np.int32)
    text = simulate(shuffle, (1,), out, x).asm["npuir"]
    assert "tt.join" not in text and "tt.reduce" not in text
    np.testing.assert_array_equal(out, [np.stack([np.sort(x), x], -1).reshape(2, 16), np.concatenate([x, -x], 1)])


@triton.jit
def repeat(out, x):
    row = tl.load(x + tl.arange(0, 741))
    tl.store(out + tl.arange(0, 1482), tl.cat(row, -row))


@needs_compiler
def test_a_concatenation_that_is_not_aligned_fits():
    out, x = np.zeros(1482, np.float32), np.arange(741, dtype=np.float32)
    simulate(repeat, (1,), out, x)
    np.testing.assert_array_equal(out, [*x, *-x])


@triton.jit
def assemble(x, TEXT: tl.constexpr):
    numbers = tl.load(x + tl.arange(0, 8))
    tl.store(x + tl.arange(0, 8), tl.inline_asm_elementwise(TEXT, "=l,l,l", [numbers, numbers], tl.int64, True, 1))


@needs_compiler
def test_only_a_device_runs_inline_assembly_and_only_its_own():
    assert "ADD.s64" in build(assemble, "*i64", constants={"TEXT": "ADD.s64 $0, $1, $2"}).asm["hivm"]
    with pytest.raises(SimulationError, match="no model of inline assembly"):
        simulate(assemble, (1,), np.zeros(8, np.int64), "ADD.s64 $0, $1, $2")
    with pytest.raises(triton.CompilationError, match="another vendor's"):
        build(assemble, "*i64", constants={"TEXT": "add.s64 $0, $1, $2;"})
