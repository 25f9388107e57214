"""`split_sums` on the simulator, which has a few multiprocessors. The products' sums are exact in any order."""

import math

import numpy as np
import pytest

import tritium
import tritium.language as tl
from tritium.backends.launch import Workspace

pytestmark = pytest.mark.usefixtures("simulated_hopper")


@tritium.jit
def product(c, a, b, first, K, BM: tl.constexpr, BN: tl.constexpr, STYLE: tl.constexpr):
    if STYLE == "returns" and tl.program_id(0) > 0:
        return
    row = (tl.program_id(0) * tl.num_programs(1) + tl.program_id(1) + tl.program_id(2)) * BM + tl.arange(0, BM)[:, None]
    column, inner = tl.arange(0, BN)[None, :], tl.arange(0, 32)
    total = tl.load(c + row * BN + column)
    twice = tl.zeros_like(total)
    a_tile, b_start = a + row * 512 + first + inner[None, :], b + first * BN
    for k in range(first, K, 32):
        x = tl.load(a_tile, inner[None, :] < K - k, other=0)
        y = tl.load(b_start + inner[:, None] * BN + column, inner[:, None] < K - k, other=0)
        total += tl.dot(x, y, out_dtype=total.dtype)
        if STYLE == "two":
            twice = tl.dot(x + x, y, twice, out_dtype=total.dtype)
        if STYLE == "decays":
            total = -total
        a_tile += 32
        b_start += 32 * BN
    tl.store(c + row * BN + column, total + twice)


def launch(grid, style="plain", first=0, depth=400, tile=(64, 64), dtype=np.float16, **options):
    random, rows = np.random.default_rng(0), max(3, math.prod(grid)) * tile[0]
    a, b = (random.integers(-3, 4, shape).astype(dtype) for shape in ((rows, 512), (512, tile[1])))
    c = random.integers(-9, 9, (rows, tile[1])).astype(np.int32 if dtype is np.int8 else np.float32)
    expected = c.copy()
    product[grid](expected, a, b, first, depth, *tile, style, **options)
    kernel = product[grid](c, a, b, first, depth, *tile, style, split_sums=True, **options)
    assert (c == expected).all()
    return any(isinstance(parameter, Workspace) for parameter in kernel.launch.parameters)


@pytest.mark.parametrize("first, depth", [(0, 400), (32, 80), (64, 32), (0, 512)])
@pytest.mark.parametrize("programs", [1, 2, 3])
def test_any_number_of_steps_and_of_parts(programs, first, depth):
    assert launch((programs,), first=first, depth=depth)


@pytest.mark.parametrize("grid", [(4,), (5,), (2, 3), (1, 7), (3, 3)], ids=str)
def test_only_the_last_wave_is_shared(grid):
    assert launch(grid, depth=160)


@pytest.mark.full
@pytest.mark.parametrize("programs", [1, 5, 8, 17, 30])
def test_long_and_short_parts_on_a_larger_device(monkeypatch, programs):
    monkeypatch.setattr("tritium.backends.nvidia.simulator.driver.MULTIPROCESSORS", 22)
    monkeypatch.setattr("tritium.ir.gpu.scheduling.split_sums._LATENCY_BYTES", 0)
    with tritium.knobs.compilation.scope():
        tritium.knobs.compilation.always_compile = True
        assert launch((programs,), depth=512, tile=(16, 16), num_warps=1, num_stages=1)


@pytest.mark.parametrize(
    "settings",
    [
        {"style": "two"},
        {"style": "returns"},
        {"use_tma": False},
        {"tile": (16, 16), "num_warps": 8},
        {"dtype": np.int8},
        {"dtype": np.float32, "tile": (16, 32), "num_stages": 1},
    ],
    ids=str,
)
def test_kinds_of_product(settings):
    assert launch((2,), **settings)


def test_a_loop_that_does_more_than_add_stays_whole():
    assert not launch((1,), "decays")


def test_a_grid_may_have_a_third_axis():
    assert launch((1, 1, 3))


@pytest.mark.full
@pytest.mark.parametrize("target", ["cuda:80", "cuda:100", "cuda:120"])
def test_other_chips(target):
    with tritium.knobs.runtime.scope():
        tritium.knobs.runtime.simulate = target
        assert launch((1,), tile=(128, 64))


def test_without_the_option_a_row_has_the_same_bits_in_any_batch():
    a, b = (np.random.default_rng(0).normal(size=shape).astype(np.float16) for shape in ((192, 512), (512, 64)))
    alone, among = np.zeros((2, 192, 64), np.float32)
    for c, programs in ((alone, 1), (among, 3)):
        product[(programs,)](c, a, b, 0, 512, 64, 64, "plain")
    assert alone[:64].any() and alone[:64].tobytes() == among[:64].tobytes()


@tritium.jit
def attend(out, peaks, q, k, v, bias, length, STYLE: tl.constexpr):
    row, feature = tl.arange(0, 16)[:, None], tl.arange(0, 32)[None, :]
    query, total = tl.load(q + row * 32 + feature), tl.zeros((16, 32), tl.float32)
    peak, weights = tl.full((16,), float("-inf"), tl.float32), tl.full((16,), 1, tl.float32)
    for first in range(0, length, 128):
        token = first + tl.arange(0, 128)
        score = tl.dot(query, tl.load(k + token[:, None] * 32 + feature).T) + tl.load(bias + token)[None, :]
        new = highest = tl.maximum(peak, tl.max(score, 1) * 0.5)
        if STYLE == "guarded" or STYLE == "guarded aside":
            new = tl.where(new > float("-inf"), new, 0.0)
        weight, decay = tl.exp2(score * 0.5 - new[:, None]), tl.exp2(peak - new)
        if STYLE == "natural":
            weight, decay = tl.exp((score * 0.5 - new[:, None]) * 0.25), tl.exp((peak - new) * 0.25)
        if STYLE == "two bases":
            decay = tl.exp(peak - new)
        if STYLE == "squared":
            weight *= weight
        weights = weights * decay + tl.sum(weight + 1 if STYLE == "shifted" else weight, 1)
        scaled = total if STYLE == "stale" else total * decay[:, None]
        total = tl.dot(weight.to(tl.float16), tl.load(v + token[:, None] * 32 + feature), scaled)
        peak = highest if STYLE == "guarded aside" else new
    tl.store(out + row * 32 + feature, total / weights[:, None])
    tl.store(peaks + tl.arange(0, 16), peak)


def attention(style, length=2048, masked=slice(0), mask=-np.inf):
    random, bias = np.random.default_rng(0), np.zeros(2048, np.float32)
    q, k, v = (random.normal(size=(rows, 32)).astype(np.float16) for rows in (16, 2048, 2048))
    bias[masked], outs, peaks = mask, np.ones((2, 16, 32), np.float32), np.ones((2, 16), np.float32)
    for out, peak, is_split in zip(outs, peaks, (False, True), strict=True):
        kernel = attend[(1,)](out, peak, q, k, v, bias, length, style, split_sums=is_split)
    assert (peaks[0] == peaks[1]).all()
    np.testing.assert_allclose(outs[1], outs[0], rtol=0, atol=2**-10 * abs(v).max())
    assert np.isfinite(outs).all() or not np.isfinite(bias).any()
    return bool(kernel.launch.workspaces)


@pytest.mark.parametrize(
    "settings",
    [
        {"style": "plain"},
        {"style": "plain", "length": 0},
        {"style": "plain", "length": 256},
        {"style": "plain", "masked": slice(100, 1900)},
        {"style": "plain", "masked": slice(100, 1900), "mask": -1e30},
        pytest.param({"style": "natural"}, marks=pytest.mark.full),
        pytest.param({"style": "guarded", "masked": slice(0, 1900)}, marks=pytest.mark.full),
        pytest.param({"style": "guarded aside", "masked": slice(0, 1900)}, marks=pytest.mark.full),
        pytest.param({"style": "guarded aside", "masked": slice(0, 2048)}, marks=pytest.mark.full),
    ],
    ids=str,
)
def test_an_online_softmax_is_merged(settings):
    assert attention(**settings)


@pytest.mark.parametrize("style", ["two bases", "squared", "shifted", "stale"])
def test_what_only_looks_like_one_stays_whole(style):
    arrays = (np.zeros(1, dtype) for dtype in "ffeeef")
    assert not attend.warmup(*arrays, 2048, style, split_sums=True, grid=(1,)).launch.workspaces
