"""On gfx950 a loop's operands go straight to LDS, and each wait leaves the later stages' loads in flight."""

import re

import ml_dtypes
import numpy as np
import pytest

import tritium
import tritium.language as tl
from tritium.backends.amd.simulator import kernel as simulator
from tritium.backends.amd.tests.outside import require_rocm
from tritium.backends.amd.tests.test_matrix import bank_conflicts
from tritium.backends.simulator import Race


@tritium.jit
def product(a, b, c, K, SIZES: tl.constexpr, FLIP: tl.constexpr):
    rows, columns, inner = tl.arange(0, SIZES[0]), tl.arange(0, SIZES[1]), tl.arange(0, SIZES[2])
    total = tl.zeros((SIZES[0], SIZES[1]), c.dtype.element_ty)
    for start in range(0, K, SIZES[2]):
        across, down = (start + inner)[None, :], (start + inner)[:, None]
        x = tl.load(a + (rows[:, None] + across * SIZES[0] if FLIP[0] else rows[:, None] * K + across), across < K, 0.0)
        y = tl.load(b + (down + columns[None, :] * K if FLIP[1] else down * SIZES[1] + columns[None, :]), down < K, 0.0)
        total = tl.dot(x, y, total, out_dtype=total.dtype)
    tl.store(c + rows[:, None] * SIZES[1] + columns[None, :], total)


def multiply(sizes, dtype=np.float16, flip=(False, False), depth=208, **options):
    random, (m, n, _) = np.random.default_rng(0), sizes
    a, b = random.integers(-4, 5, (m, depth)).astype(dtype), random.integers(-4, 5, (depth, n)).astype(dtype)
    c = np.ones((m, n), np.int32 if dtype is np.int8 else np.float32)
    stored = (x.T.copy() if is_flipped else x for x, is_flipped in zip((a, b), flip, strict=True))
    kernel = product[(1,)](*stored, c, depth, sizes, flip, **options)
    np.testing.assert_array_equal(c, a.astype(np.float64) @ b.astype(np.float64))
    return kernel.asm["amdgcn"]


def loop_of(assembly):
    return re.search(r"Inner Loop Header.*?s_cbranch", assembly, re.S)[0]


@pytest.fixture(autouse=True)
def on_gfx950(simulate):
    simulate("gfx950")


@pytest.mark.parametrize("buffers", [True, False])
@pytest.mark.parametrize("stages", [3, *(pytest.param(stages, marks=pytest.mark.full) for stages in (2, 4))])
def test_one_wait_and_one_barrier(stages, buffers):
    loop = loop_of(multiply((64, 64, 64), num_stages=stages, buffer_accesses=buffers))
    copies = len(re.findall(r"offen lds" if buffers else r"global_load_lds", loop))
    assert re.findall(r"vmcnt\((\d+)\)", loop) == [str(4 * (stages - 2))] * stages  # It goes once round the ring.
    assert copies == 4 * loop.count("s_barrier") == 4 * stages
    assert "ds_write" not in loop and "ds_read_b64_tr_b16" in loop


def test_an_older_chip_copies_on_request(simulate):
    simulate("gfx942")
    loop = loop_of(multiply((32, 32, 32), flip=(False, True), direct_copies=True))
    assert re.search("buffer_load_dword .* lds", loop) and "ds_write" not in loop


def test_a_wait_that_is_one_too_lax_is_reported(monkeypatch):
    parse = simulator.parse
    monkeypatch.setattr(simulator, "parse", lambda text: parse(text.replace("vmcnt(2)", "vmcnt(3)")))
    with pytest.raises(Race):
        multiply((32, 32, 64), num_stages=3)


@pytest.mark.full
@pytest.mark.parametrize("flip", [(False, False), (False, True), (True, False)])
@pytest.mark.parametrize("size", [16, 32])
@pytest.mark.parametrize(
    "sizes, dtype",
    [
        ((64, 128, 64), np.float16),
        ((32, 64, 128), ml_dtypes.bfloat16),
        ((128, 32, 32), np.float16),
        ((64, 64, 128), ml_dtypes.float8_e4m3fn),
        ((16, 64, 64), np.int8),
        ((32, 32, 32), np.float32),
    ],
)
def test_every_type_and_direction(monkeypatch, sizes, dtype, size, flip):
    worst = bank_conflicts(monkeypatch, "gfx950")
    assembly = multiply(sizes, dtype, flip, matrix_instr_nonkdim=size)
    if "ds_write" not in assembly:
        assert {cycles for name, cycles in worst.items() if name.startswith("ds_read")} == {1}, worst


@pytest.mark.parametrize("depth", [112, *(pytest.param(depth, marks=pytest.mark.full) for depth in (0, 16, 208))])
def test_the_halves_of_the_waves_take_turns(depth):
    assembly = multiply((256, 128, 32), depth=depth, num_stages=3, num_warps=8)
    turns = re.split(r"s_setprio \d", loop_of(assembly))
    assert [("v_mfma" in turn, "ds_read" in turn or " lds" in turn) for turn in turns[:2]] == [(0, 1), (1, 0)]


@pytest.mark.parametrize("depth", [176, *(pytest.param(depth, marks=pytest.mark.full) for depth in (0, 16, 112))])
def test_they_take_turns_with_tiles_that_they_store(simulate, depth):
    simulate("gfx942")
    turns = re.split(r"s_setprio \d", loop_of(multiply((256, 128, 32), depth=depth, num_stages=3, num_warps=8)))
    assert [("v_mfma" in turn, "ds_" in turn or "buffer_load" in turn) for turn in turns[:2]] == [(0, 1), (1, 0)]


@tritium.jit
def attend(q, k, v, out, steps):
    """Exact, as every weight is 0 or 1."""
    rows, keys, width = tl.arange(0, 256)[:, None], tl.arange(0, 32)[:, None], tl.arange(0, 128)[None, :]
    queries, total = tl.load(q + rows * 128 + width), tl.zeros((256, 128), tl.float32)
    for step in range(steps):
        tile = (step * 32 + keys) * 128 + width
        scores = tl.dot(queries, tl.load(k + tile).T)
        total = tl.dot((scores == tl.max(scores, 1)[:, None]).to(tl.float16), tl.load(v + tile), total)
    tl.store(out + rows * 128 + width, total)


@pytest.mark.parametrize(
    "steps, stages", [(5, 4), *(pytest.param(*case, marks=pytest.mark.full) for case in [(0, 4), (2, 4), (7, 5)])]
)
def test_one_half_multiplies_during_the_softmax_of_the_other(steps, stages):
    random, out = np.random.default_rng(0), np.ones((256, 128), np.float32)
    q, k, v = (random.integers(-4, 5, (*rows, 128)).astype(np.float16) for rows in ([256], [7, 32], [7, 32]))
    assembly = attend[(1,)](q, k, v, out, steps, num_warps=8, num_stages=stages).asm["amdgcn"]
    scores = q.astype(np.float32) @ k[:steps].mT
    np.testing.assert_array_equal(out, ((scores == scores.max(2, keepdims=True)) @ v[:steps].astype("f")).sum(0))
    turns = re.split(r"s_setprio \d", loop_of(assembly))
    assert [("v_mfma" in turn, "v_max" in turn, " lds" in turn) for turn in turns] == [(1, 0, 0), (0, 1, 1), (1, 0, 0)]


def test_integers_that_are_filled_with_a_float_zero_are_copied():
    assert "ds_write" not in loop_of(multiply((64, 64, 64), np.int8, (False, True)))


@pytest.mark.full
def test_the_zeros_of_masked_lanes_link():
    require_rocm()
    a, c = np.zeros(16, np.float16), np.zeros(16, np.float32)
    kernel = product.warmup(a, a, c, 208, (32, 32, 64), (False, False), buffer_accesses=False, grid=(1,))
    assert "tritium_zeros" in kernel.asm["amdgcn"] and kernel.asm["hsaco"].startswith(b"\x7fELF")
