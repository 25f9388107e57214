"""How the operands of small dots get from memory to the tensor cores, and that the simulator agrees with NumPy."""

import re

import numpy as np
import pytest

import tritium
import tritium.language as tl
from tritium.tools.tensor_descriptor import TensorDescriptor

pytestmark = pytest.mark.usefixtures("simulated_hopper")


def integers(*shape, dtype=np.float16):
    return np.random.default_rng(sum(shape)).integers(-3, 4, shape).astype(dtype)


def conversions(kernel):
    return re.findall(r"ttg.convert_layout .* : tensor<(\w+),", kernel.asm["ttgir"])


@tritium.jit
def gated(out, a, gate, b):
    rows, inner, columns = tl.arange(0, 16)[:, None], tl.arange(0, 128), tl.arange(0, 32)[None, :]
    x = tl.load(a + rows * 128 + inner[None, :]).to(tl.float32)
    x *= tl.exp2(tl.load(gate + rows * 128 + inner[None, :]))
    x /= tl.max(tl.abs(x), 1)[:, None]
    tl.store(out + rows * 32 + columns, tl.dot(x.to(tl.float16), tl.load(b + inner[:, None] * 32 + columns)))


def test_a_computed_operand_is_converted_once_and_when_it_is_narrowest():
    a, gate, b, out = integers(16, 128), integers(16, 128, dtype="f") % 2, integers(128, 32), np.zeros((16, 32), "f")
    a[:, 0], gate[:, 0] = 4, 1
    assert [tile for tile in conversions(gated[(1,)](out, a, gate, b)) if "128" in tile] == ["16x128xf16"]
    assert (out == a * 2**gate / 8 @ b).all()


@tritium.jit
def low_rank(out, a, b, ranks, INCLUSIVE: tl.constexpr):
    rows, inner, columns = tl.arange(0, 16)[:, None], tl.arange(0, 16), tl.arange(0, 64)[None, :]
    total, rank = tl.zeros((16, 64), tl.float32), tl.load(ranks)
    for first in range(0, rank, 16):
        x = tl.load(a + rows * 48 + first + inner[None, :])
        in_rank = inner[:, None] <= rank - first - 1 if INCLUSIVE else inner[:, None] < rank - first
        total += tl.dot(x, tl.load(b + columns * 48 + first + inner[:, None], in_rank, 0))
    tile = out + rows * 64 + columns
    tl.store(tile, total.to(tl.float16) + tl.load(tile))


@pytest.mark.parametrize("stages, inclusive", [(1, False), (3, False), (3, True)])
def test_a_copy_stops_inside_a_vector_where_its_mask_ends(stages, inclusive):
    for rank in (1, 8, 21, 47):
        a, b, out = integers(16, 48), integers(64, 48), np.ones((16, 64), np.float16)
        b[:, rank:] = np.nan
        kernel = low_rank[(1,)](
            out, a, b.ravel()[: 63 * 48 + rank].copy(), np.int32([rank]), inclusive, num_stages=stages
        )
        assert (out == 1 + a[:, :rank] @ b[:, :rank].T).all()
    assert ("ld.global.b16" in kernel.asm["ptx"]) == (stages == 1)
    assert conversions(kernel) == ["16x64xf16"]


@tritium.jit
def weighted(out, a, b, weights, lengths):
    rows, inner = tl.arange(0, 64)[:, None], tl.arange(0, 64)
    total, length = tl.zeros((64, 64), tl.float32), tl.load(lengths)
    for first in range(0, length, 64):
        weight = tl.exp2(tl.load(weights + first + inner, inner < length - first, 0))
        x = tl.load(a + rows * 128 + first + inner[None, :]) * weight[None, :]
        total += tl.dot(x.to(tl.float16), tl.load(b + (first + inner[:, None]) * 64 + inner[None, :]))
    tl.store(out + rows * 64 + inner[None, :], total)


def test_a_row_that_each_thread_would_load_piecemeal_is_passed_round():
    a, b, weights, out = integers(64, 128), integers(128, 64), integers(128, dtype="f"), np.zeros((64, 64), "f")
    assert "64xf32" in conversions(weighted[(1,)](out, a, b, weights, np.int32([128])))
    assert (out == a * 2**weights @ b).all()


@tritium.jit
def picked_rows(out, a, picks, b, K):
    rows, inner, columns = tl.arange(0, 64), tl.arange(0, 32)[None, :], tl.arange(0, 64)[None, :]
    total, picked = tl.zeros((64, 64), tl.float32), tl.load(picks + rows)
    for first in range(0, K, 32):
        total += tl.dot(tl.load(a + picked[:, None] * K + first + inner), b.load([first, 0]))
    tl.store(out + rows[:, None] * 64 + columns, total)


def test_a_producer_that_serves_a_descriptor_also_gathers():
    a, b, picks, out = integers(64, 96), integers(96, 64), np.arange(64, dtype="i") * 5 % 64, np.zeros((64, 64), "f")
    kernel = picked_rows[(1,)](out, a, picks, TensorDescriptor.from_tensor(b, [32, 64]), 96)
    assert "nvg.gathered" in kernel.asm["ttgir"]
    assert (out == a[picks] @ b).all()


@tritium.jit
def tall_by_wide(out, a, b, K, COLUMNS: tl.constexpr):
    rows, inner, columns = tl.arange(0, 64)[:, None], tl.arange(0, 64), tl.arange(0, COLUMNS)[None, :]
    total = tl.zeros((64, COLUMNS), tl.float32)
    for first in range(0, K, 64):
        x = tl.load(a + rows * K + first + inner[None, :]).to(tl.float16)
        total = tl.dot(x, tl.load(b + (first + inner[:, None]) * COLUMNS + columns), total)
    tl.store(out + rows * COLUMNS + columns, total)


def multiply(dtype, columns, **options):
    a, b, out = integers(64, 128, dtype=dtype), integers(128, columns), np.zeros((64, columns), "f")
    kernel = tall_by_wide[(1,)](out, a, b, 128, columns, **options)
    assert (out == a @ b).all()
    return kernel


@pytest.mark.parametrize("dtype, stages", [(np.float32, 3), (np.float16, 5)])
def test_only_warps_that_compute_their_operand_trade_stages_for_blocks(dtype, stages):
    assert f"producer warp, {stages} stages" in multiply(dtype, 32, num_stages=5).asm["ttgir"]


@pytest.mark.parametrize("columns, has_group", [(32, False), (128, True)])
def test_two_warps_that_are_short_of_registers_become_a_warpgroup(columns, has_group):
    assert ("wgmma" in multiply(np.float32, columns, num_warps=2, num_stages=1).asm["ptx"]) == has_group
