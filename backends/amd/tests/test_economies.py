"""The passes that spare a loop registers, barriers or arithmetic keep its result, and do spare them."""

import mmap
import re

import numpy as np
import pytest

import tritium
import tritium.language as tl
from tritium.experimental import gluon
from tritium.experimental.gluon import language as gl

PLAIN, ROWS = (gl.constexpr(gl.SwizzledSharedLayout(1, 1, 1, order)) for order in ([0], [1, 0]))


def whole(*shape, dtype=np.float16):
    return np.random.default_rng(sum(shape)).integers(-2, 3, shape).astype(dtype)


def in_loop(kernel):
    """The layout IR of its first loop."""
    return kernel.asm["ttgir"].partition("scf.for")[2].partition("scf.yield")[0]


@tritium.jit
def decode(q, keys, values, table, out, length, stride: tl.int64):
    row, feature = tl.arange(0, 16)[:, None], tl.arange(0, 64)[None, :]
    query, total = tl.load(q + row * 64 + feature), tl.zeros([16, 64], tl.float32)
    for first in range(0, length, 64):
        token = first + tl.arange(0, 64)
        offsets = (tl.load(table + token // 16) * stride + token % 16 * 64)[:, None] + feature
        scores = tl.dot(query, tl.trans(tl.load(keys + offsets)))
        weights = scores - tl.max(scores, 1)[:, None]
        total = tl.dot(weights.to(tl.float16), tl.load(values + offsets), total)
    tl.store(out + row * 64 + feature, total)


@pytest.mark.parametrize("arch", [pytest.param("gfx942", marks=pytest.mark.full), "gfx950"])
def test_decoding_passes_nothing_but_its_tiles_between_waves(simulate, arch):
    simulate(arch)
    q, cache, table = whole(16, 64), whole(8, 16, 64), np.arange(8, dtype=np.int32)[::-1].copy()
    kernel = decode[(1,)](q, cache, cache, table, out := np.zeros((16, 64), np.float32), 128, 1024)
    tiles = cache[table].reshape(2, 64, 64).astype(np.float32)
    scores = q @ tiles.transpose(0, 2, 1)
    np.testing.assert_array_equal(out, ((scores - scores.max(2, keepdims=True)) @ tiles).sum(0))
    assert not re.search(r"convert_layout|\}\) \{ttg.allocation", in_loop(kernel))


def test_a_weight_is_computed_once_and_all_loads_start_together(simulate):
    @tritium.jit
    def merge(powers, parts, out):
        index = tl.arange(0, 16)[:, None] * 16 + tl.arange(0, 16)[None, :]
        weights = tl.exp2(tl.load(powers + index))
        tile = tl.load(parts + index[:, :, None] * 128 + tl.arange(0, 128)[None, None, :])
        tl.store(out + tl.arange(0, 2048), tl.ravel(tl.sum(tile * weights[:, :, None], 0)))

    @tritium.jit
    def add_parts(parts, out):
        i = tl.arange(0, 1024)
        tl.store(out + i, tl.sum(tl.load(parts + tl.arange(0, 4)[:, None] * 1024 + i[None, :]), 0))

    simulate("gfx950")
    powers, parts, out = whole(16, 16, dtype=np.float32), whole(16, 16, 128), np.zeros((16, 128), np.float32)
    assert merge[(1,)](powers, parts, out).asm["amdgcn"].count("v_exp_f32") == 1
    np.testing.assert_array_equal(out, (2 ** powers[:, :, None] * parts).sum(0))
    assert "buffer_load" not in add_parts[(1,)](parts.astype(np.float32), out).asm["amdgcn"].partition("vmcnt")[2]
    np.testing.assert_array_equal(out.ravel()[:1024], parts.reshape(-1, 1024)[:4].sum(0))


def test_a_scalar_that_is_never_written_is_loaded_as_one(simulate):
    @tritium.jit
    def scale(x, factors, out):
        i = tl.arange(0, 256)
        total = tl.sum(tl.load(x + i))
        tl.store(out + i, total * tl.load(factors + total))

    simulate("gfx942")
    x, factors, out = np.ones(256, np.int32), np.arange(257, dtype=np.int32), np.zeros(256, np.int32)
    assert "global_load" not in scale[(1,)](x, factors, out).asm["amdgcn"] and set(out) == {256 * 256}


def test_a_stride_of_more_than_32_bits(simulate):
    @tritium.jit
    def add_rows(x, table, out, n, stride: tl.int64):
        i, total = tl.arange(0, 256), tl.zeros([256], tl.int8)
        for first in range(0, n, 256):
            total += tl.load(x + tl.load(table + first + i) * stride + i)
        tl.store(out + i, total)

    simulate("gfx942")
    x, table = np.frombuffer(mmap.mmap(-1, 2**32 + 512), np.int8), np.repeat(np.int32([0, 1]), 256)
    x[:256], x[256:512], x[2**32 + 256 :] = 1, 2, 4
    for stride, expected in (256, 3), (2**32 + 256, 5):
        add_rows[(1,)](x, table, out := np.zeros(256, np.int8), 512, stride)
        assert set(out) == {expected}
    assert "v_mad_i64_i32" in add_rows.warmup(x, table, out, 512, 256, grid=(1,)).asm["amdgcn"]


@tritium.jit
def scaled_product(a, b, scales, c, depth, pitch, M: tl.constexpr, K: tl.constexpr):
    i, k, total = tl.arange(0, M), tl.arange(0, K), tl.zeros([M, M], tl.float32)
    scale = tl.load(scales + i)
    for first in range(0, depth, K):
        offsets = i[:, None] * pitch + (first + k)[None, :]
        total = tl.dot(tl.load(a + offsets), tl.trans(tl.load(b + offsets)), total)
    tl.store(c + i[:, None] * M + i[None, :], total * scale[None, :])


def multiply(size, depth, pitch, **options):
    a, b, scales = whole(size, pitch), whole(size + 1, pitch)[1:].copy(), whole(size, dtype=np.float32)
    c = np.zeros((size, size), np.float32)
    kernel = scaled_product[(1,)](a, b, scales, c, depth, pitch, size, depth, **options)
    np.testing.assert_array_equal(c, a[:, :depth].astype(np.float32) @ b[:, :depth].T * scales)
    return kernel


def test_rows_of_whole_vectors_are_loaded_in_vectors(simulate):
    simulate("gfx942")
    assert "load_ushort" not in multiply(32, 32, pitch=40).asm["amdgcn"]
    multiply(32, 32, pitch=41)


@pytest.mark.parametrize("waves_per_eu", [pytest.param(1, marks=pytest.mark.full), 4])
def test_scales_are_loaded_after_a_crowded_loop(simulate, waves_per_eu):
    simulate("gfx942")
    before = multiply(64, 32, 32, num_warps=1, waves_per_eu=waves_per_eu).asm["ttgir"].partition("scf.for")[0]
    assert ("buffer_load %scales" in before) == (waves_per_eu == 1)


@pytest.mark.full
def test_multiply_adds_that_lds_cannot_hold_do_not_spill(simulate):
    simulate("gfx1030")
    assert re.search(r"vgpr_spill_count: +0\n", multiply(64, 256, 256, num_warps=8, num_stages=1).asm["amdgcn"])


@pytest.mark.full
def test_multiply_adds_that_are_cut_round_a_narrow_sum_once(simulate):
    @tritium.jit
    def product(a, b, c):
        i, k = tl.arange(0, 16), tl.arange(0, 1024)
        left, right = tl.load(a + i[:, None] * 1024 + k[None, :]), tl.load(b + k[:, None] * 16 + i[None, :])
        tl.store(c + i[:, None] * 16 + i[None, :], tl.dot(left, right, out_dtype=tl.float16))

    simulate("gfx1030")
    a, c = np.zeros((16, 1024), np.float16), np.zeros((16, 16), np.float16)
    a[:, 0], a[:, 127::128] = 2048, 1
    product[(1,)](a, np.ones((1024, 16), np.float16), c, num_warps=8)
    assert set(c.flat) == {2056}


def test_waves_share_a_load_that_only_fills_lds(simulate):
    @gluon.jit
    def relay(x, out, n):
        copies: gl.constexpr = gl.SliceLayout(1, gl.BlockedLayout([1, 1], [64, 1], [1, 4], [0, 1]))
        spread: gl.constexpr = gl.BlockedLayout([1], [64], [4], [0])
        i, buffer = gl.arange(0, 256, layout=copies), gl.allocate_shared_memory(gl.int32, [256], PLAIN)
        tile, total = gl.load(x + i), gl.zeros([256], gl.int32, spread)
        for row in range(1, n):
            buffer.store(tile)
            tile = gl.load(x + row * 256 + i)
            total += buffer.load(spread)
        gl.store(out + gl.arange(0, 256, layout=spread), total)

    simulate("gfx942")
    x, out = whole(4, 256, dtype=np.int32), np.zeros(256, np.int32)
    assembly = relay[(1,)](x, out, 4).asm["amdgcn"]
    np.testing.assert_array_equal(out, x[:3].sum(0))
    assert assembly.count("\tbuffer_load_dword ") == assembly.count("\tbuffer_load") <= 2


def test_a_crowded_loop_reads_an_operand_late_but_before_it_is_overwritten(simulate):
    @gluon.jit
    def products(x, out, n):
        mfma: gl.constexpr = gl.amd.AMDMFMALayout(3, [32, 32, 8], True, [1, 1])
        rows: gl.constexpr = gl.BlockedLayout([1, 8], [8, 8], [1, 1], [1, 0])
        i, j = gl.arange(0, 64, layout=gl.SliceLayout(1, rows)), gl.arange(0, 64, layout=gl.SliceLayout(0, rows))
        offsets, total = i[:, None] * 64 + j[None, :], gl.zeros([64, 64], gl.float32, mfma)
        left = gl.allocate_shared_memory(gl.float16, [64, 64], ROWS, gl.load(x + offsets))
        right = gl.allocate_shared_memory(gl.float16, [64, 64], ROWS, gl.load(x + offsets))
        for step in range(1, n):
            a, b = left.load(gl.DotOperandLayout(0, mfma, 4)), right.load(gl.DotOperandLayout(1, mfma, 4))
            right.store(gl.load(x + step * 4096 + offsets))
            total = gl.amd.cdna3.mfma(a, b, total)
        gl.store(out + offsets, gl.convert_layout(total, rows))

    simulate("gfx942")
    x, out = whole(3, 64, 64), np.zeros((64, 64), np.float32)
    kernel = products[(1,)](x, out, 3, num_warps=1, waves_per_eu=4)
    np.testing.assert_array_equal(out, x[0] @ (x[0] + x[1]))
    assert re.findall(r"local_(load|store)", in_loop(kernel)) == ["load", "store", "load"]
