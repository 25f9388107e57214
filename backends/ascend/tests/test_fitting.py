"""What keeps kernels inside the unified buffer: the form of each access, and the cutting of tiles that overflow."""

import numpy as np
import pytest

import tritium as triton
import tritium.language as tl
from tritium.backends.ascend import npu
from tritium.backends.ascend.tests.kernels import needs_compiler, needs_mlir, paths, simulate
from tritium.backends.simulator import Trap
from tritium.errors import OutOfResources
from tritium.ir.text import parse

pytestmark = [needs_mlir, needs_compiler]


def numbers(*shape):
    return np.random.default_rng(0).integers(-8, 9, shape).astype(np.float32)


def largest_buffer(kernel):
    """In elements."""
    return max(int(note.split(" note: ")[1].split()[0]) for note in kernel.metadata.largest_tiles) // 4


@triton.jit
def rotate_pairs(x, angles, rows, stride, ROWS: tl.constexpr, PAIRS: tl.constexpr):
    row, pair = tl.arange(0, ROWS)[:, None], tl.arange(0, PAIRS)[None, :]
    places, turn = x + row * stride + 2 * pair, tl.load(angles + pair)
    even, odd = tl.load(places, row < rows), tl.load(places + 1, row < rows)
    tl.store(places + 1, odd + even * turn, row < rows)
    tl.store(places, even - odd * turn, row < rows)


@pytest.mark.parametrize(("rows", "is_cut"), [(32, False), (512, True)])
def test_interleaved_pairs_move_as_whole_rows(rows, is_cut):
    x, angles = numbers(rows - 3, 128), numbers(64)
    even, odd = x[:, ::2].copy(), x[:, 1::2].copy()
    kernel = simulate(rotate_pairs, (1,), x, angles, rows - 3, 128, rows, 64)
    np.testing.assert_array_equal(x, np.stack([even - odd * angles, odd + even * angles], -1).reshape(x.shape))
    assert ", 2], offset" not in kernel.asm["ttadapter"] and (largest_buffer(kernel) < rows * 128) == is_cut


def test_rows_that_overlap_are_not_updated_piece_by_piece():
    with pytest.raises(OutOfResources):
        simulate(rotate_pairs, (1,), numbers(512, 128), numbers(64), 512, 64, 512, 64)


@triton.jit
def scale_rows(out, x, factors):
    row, column = tl.arange(0, 64)[:, None], tl.arange(0, 32)[None, :]
    tl.store(out + row * 32 + column, tl.load(x + row * 32 + column) * tl.load(factors + row, row < 60))


def test_a_column_is_not_transposed():
    out, x, factors = numbers(64, 32), numbers(64, 32), numbers(60, 1)
    assert "transpose" not in simulate(scale_rows, (1,), out, x, factors).asm["ttadapter"]
    np.testing.assert_array_equal(out, x * np.pad(factors, ((0, 4), (0, 0))))


@triton.jit
def pick(out, x, wanted):
    row, column = tl.arange(0, 3)[:, None], tl.arange(0, 10)[None, :]
    chosen = tl.load(wanted + row * 10 + column)
    tl.store(out + row * 10 + column, tl.load(x + row * 10 + column - 2, chosen, -1))


def test_a_load_under_any_mask_reads_no_further_than_its_elements():
    out, x, wanted = numbers(3, 10), numbers(24), np.zeros((3, 10), bool)
    wanted[0, [2, 5, 9]] = wanted[2, [1, 5]] = True
    assert paths(simulate(pick, (1,), out, x, wanted)) == ["box", "rows", "box"]
    np.testing.assert_array_equal(out, np.where(wanted, np.pad(x, (2, 4)).reshape(3, 10), -1))


@triton.jit
def center(out, peaks, x, size, ROWS: tl.constexpr, COLUMNS: tl.constexpr):
    row, column = tl.arange(0, ROWS), tl.arange(0, COLUMNS)[None, :]
    places = row[:, None] * size + column
    values = tl.load(x + places, column < size)
    tl.store(peaks + row, tl.argmax(values, 1))
    tl.store(out + places, values - tl.sum(values, 1)[:, None], column < size)


@pytest.mark.parametrize(("rows", "columns"), [(128, 1024), (1, 131072)])
@pytest.mark.parametrize("is_in_place", [False, pytest.param(True, marks=pytest.mark.full)])
def test_tiles_are_cut_across_reductions(rows, columns, is_in_place):
    x, peaks = numbers(rows, columns), np.zeros(rows, np.int32)
    out = x.copy()
    simulate(center, (1,), out, peaks, out if is_in_place else x, columns, rows, columns)
    np.testing.assert_array_equal(out, x - x.sum(1, keepdims=True))
    np.testing.assert_array_equal(peaks, x.argmax(1))


@triton.jit
def multiply(c, a, b, depth, SIDE: tl.constexpr):
    side, k = tl.arange(0, SIDE), tl.arange(0, 32)
    total = tl.zeros((SIDE, SIDE), tl.float32)
    for start in range(0, depth, 32):
        left = tl.load(a + side[:, None] * depth + start + k[None, :])
        total += tl.dot(left, tl.load(b + (start + k[:, None]) * SIDE + side[None, :]))
    tl.store(c + side[:, None] * SIDE + side[None, :], total)


def test_an_accumulator_is_cut_with_its_loop():
    c, a, b = numbers(256, 256), numbers(256, 64).astype(np.float16), numbers(64, 256).astype(np.float16)
    assert largest_buffer(simulate(multiply, (1,), c, a, b, 64, 256)) < 256 * 256
    np.testing.assert_array_equal(c, a.astype(np.float32) @ b.astype(np.float32))


@triton.jit
def shift_down(x, BLOCK: tl.constexpr):
    block = tl.load(x + tl.arange(0, BLOCK))
    tl.store(x + 1 + tl.arange(0, BLOCK), block)


def test_an_overflow_that_no_cut_can_mend_fails_the_simulation_and_names_the_tiles():
    with pytest.raises(OutOfResources) as caught:
        simulate(shift_down, (1,), numbers(131073), 131072)
    assert caught.value.required >= 524288 and caught.value.limit == 196608
    assert "note: 524288 bytes for 131072 of f32\n    block = tl.load(" in str(caught.value)


def test_a_simulation_can_do_without_huaweis_compiler(monkeypatch):
    monkeypatch.setenv("TRITIUM_ASCEND_SKIP_COMPILER", "1")
    x = numbers(65537)
    expected = x[:-1].copy()
    simulate(shift_down, (1,), x, 65536)
    np.testing.assert_array_equal(x[1:], expected)


@triton.jit
def count_from(out, start, BLOCK: tl.constexpr):
    index = tl.program_id(0) * BLOCK + tl.arange(0, BLOCK)
    tl.store(out + index, start + index)


def test_the_launcher_checks_for_overflow_where_it_can():
    out = np.zeros(16384, np.int32)
    assert "assert" not in simulate(count_from, (2,), out, 7, 8192, debug=True).asm["ttadapter"]
    np.testing.assert_array_equal(out, 7 + np.arange(16384))
    with pytest.raises(Trap, match="overflow"):
        simulate(count_from, (2,), out, 2**31 - 16383, 8192, debug=True)


@triton.jit
def publish(data, flags, BLOCK: tl.constexpr):
    index = tl.arange(0, BLOCK)
    tl.store(data + index, index)
    tl.atomic_add(flags + index, 1, sem="release")


def test_a_store_is_complete_before_any_piece_of_the_atomic_that_releases_it():
    data, flags = np.zeros((2, 65536), np.int32)
    module = parse(simulate(publish, (1,), data, flags, 65536).asm["npuir"])
    store, atomic = module.body.find(npu.CopyOut)
    assert store.parent is not atomic.parent and (data == np.arange(65536)).all() and (flags == 1).all()


@triton.jit
def sum_until(out, x, limit, BLOCK: tl.constexpr):
    total, row = tl.zeros([BLOCK], tl.float32), 0
    while tl.load(x + row * BLOCK) < limit:
        total += tl.load(x + row * BLOCK + tl.arange(0, BLOCK))
        row += 1
    tl.store(out + tl.arange(0, BLOCK), total)


def test_a_tile_is_cut_with_its_while_loop():
    out, x = numbers(65536), numbers(4, 65536)
    x[2, 0] = 99
    simulate(sum_until, (1,), out, x, 50, 65536)
    np.testing.assert_array_equal(out, x[:2].sum(0))


def test_an_update_in_place_is_cut_without_speculation():
    x, angles = numbers(512, 128), numbers(64)
    even, odd = x[:, ::2].copy(), x[:, 1::2].copy()
    simulate(rotate_pairs, (1,), x, angles, 512, 128, 512, 64, speculate=False)
    np.testing.assert_array_equal(x, np.stack([even - odd * angles, odd + even * angles], -1).reshape(x.shape))


@triton.jit
def fold_in_rows(out, x):
    rows = tl.load(x + tl.arange(0, 65536)).reshape(256, 256)
    tl.store(out + tl.arange(0, 256)[:, None] * 512 + tl.arange(0, 256)[None, :], rows)


def test_a_tile_is_cut_through_a_reshape():
    out, x = numbers(256, 512), numbers(65536) + 1
    simulate(fold_in_rows, (1,), out, x)
    np.testing.assert_array_equal(out[:, :256], x.reshape(256, 256))
