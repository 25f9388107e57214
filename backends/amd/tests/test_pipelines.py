"""Each stage that is asked for is one more iteration in flight, as far as LDS has room."""

import itertools

import numpy as np
import pytest

import tritium
import tritium.language as tl
from tritium.backends.amd.chips import CHIPS
from tritium.backends.amd.tests.test_copies import loop_of
from tritium.backends.amd.tests.test_copies import multiply as multiply_ragged
from tritium.backends.amd.tests.test_copies import product as ragged_product
from tritium.backends.amd.tests.test_matrix import multiply
from tritium.ir.gpu import ttg
from tritium.ir.text import parse
from tritium.ir.tile import scf, tt


@tritium.jit
def product(out, a, b, K, DEPTH: tl.constexpr):
    rows, inner = tl.arange(0, 64), tl.arange(0, DEPTH)
    total = tl.zeros((64, 64), tl.float32)
    for first in range(0, K, DEPTH):
        x = tl.load(a + rows[:, None] * K + first + inner[None, :])
        total = tl.dot(x, tl.load(b + (first + inner[:, None]) * 64 + rows[None, :]), total)
    tl.store(out + rows[:, None] * 64 + rows[None, :], total)


def depth_of(kernel):
    """The iterations that the prologue starts, and the one that the steady state does; and the places in LDS."""
    body = tt.kernel_of(parse(kernel.asm["ttgir"])).body
    ops = list(body)
    prologue = ops[: ops.index(next(body.find(scf.For)))]
    loads = [op for op in prologue if ttg.AccessFacts.find(op)]
    return len(loads) // 2 + 1, {ttg.buffer_type(op.result).slots for op in body.find(ttg.LocalAlloc)}


@pytest.mark.parametrize(
    "arch, depth, stages, fitting",
    [
        *((arch, 32, stages, stages) for arch in ("gfx942", "gfx950") for stages in (2, 3, 4)),
        ("gfx942", 128, 4, 3),
        ("gfx950", 128, 4, 4),
    ],
)
def test_stages(arch, depth, stages, fitting):
    for steps in (0, 2, 5) if depth == 32 else (3,):
        a, b = (np.random.default_rng(0).integers(-3, 4, 64 * steps * depth + 1).astype(np.float16) for _ in "ab")
        out = np.ones((64, 64), np.float32)
        with tritium.knobs.runtime.scope():
            tritium.knobs.runtime.simulate = f"hip:{arch}"
            kernel = product[(1,)](out, a, b, steps * depth, depth, num_stages=stages)
        assert (out == a[:-1].reshape(64, steps * depth).astype("f") @ b[:-1].reshape(steps * depth, 64)).all()
        assert depth_of(kernel) == (fitting, {fitting if arch == "gfx950" else fitting - 1})


@pytest.mark.parametrize(
    "shape, dtype",
    [((16, 128, 256), np.float16), pytest.param((128, 128, 128), np.float32, marks=pytest.mark.full)],
)
def test_operands_that_overflow_lds_pass_in_pieces(simulate, shape, dtype):
    simulate("gfx942")
    assert multiply(shape, (dtype, dtype, np.float32), num_stages=1).metadata.shared <= 64 << 10


@pytest.mark.full
def test_a_tile_that_is_both_summed_and_multiplied_transposed_fits(simulate):
    @tritium.jit
    def both(x, y, out, sums):
        rows, columns = tl.arange(0, 128), tl.arange(0, 128)
        square = rows[:, None] * 128 + columns[None, :]
        tile = tl.load(x + square)
        tl.store(sums + columns, tl.sum(tile.to(tl.float32), 0))
        tl.store(out + square, tl.dot(tile.T, tl.load(y + square)))

    simulate("gfx942")
    x, y = np.random.default_rng(0).integers(-3, 4, (2, 128, 128)).astype(np.float16)
    out, sums = np.ones((128, 128), np.float32), np.ones(128, np.float32)
    both[(1,)](x, y, out, sums, num_stages=1)
    np.testing.assert_array_equal(out, x.T.astype(np.float32) @ y)
    np.testing.assert_array_equal(sums, x.sum(0))


@pytest.mark.parametrize("arch, stages", [("gfx942", 2), ("gfx950", 3)])
def test_every_count_of_iterations_round_an_unrolled_loop(simulate, arch, stages):
    simulate(arch)
    for depth in range(0, 9 * 32, 32):
        loop = loop_of(multiply_ragged((32, 32, 32), depth=depth + 16, num_stages=stages, num_warps=1))
    assert loop.count("v_mfma") == stages * (4 if arch == "gfx942" else 2) and "s_cselect" not in loop


def test_a_kernel_of_scalars_needs_no_barriers(simulate):
    @tritium.jit
    def count(keys, totals, n):
        for i in range(n):
            total = totals + tl.load(keys + i)
            tl.store(total, tl.load(total) + 1)

    simulate("gfx942")
    keys, totals = np.array([2, 0, 2, 2, 1], np.int32), np.zeros(3, np.int32)
    assert "s_barrier" not in count[(1,)](keys, totals, 5).asm["amdgcn"]
    assert totals.tolist() == [1, 1, 3]


def test_waves_that_share_rows_meet_once_for_each_exchange(simulate):
    @tritium.jit
    def attend(q, k, out, steps):
        """Exact, as every weight is 0 or 1."""
        square = tl.arange(0, 32)[:, None] * 32 + tl.arange(0, 32)[None, :]
        queries, total = tl.load(q + square), tl.zeros((32, 32), tl.float32)
        for step in range(steps):
            keys = tl.load(k + step * 1024 + square)
            scores = tl.dot(queries, keys.T)
            total = tl.dot((scores == tl.max(scores, 1)[:, None]).to(tl.float16), keys, total)
        tl.store(out + square, total)

    simulate("gfx950")
    x, out = np.random.default_rng(0).integers(-4, 5, (6, 32, 32)).astype(np.float16), np.ones((32, 32), np.float32)
    *_, loop = tt.kernel_of(parse(attend[(1,)](x[0], x[1:], out, 5).asm["ttgir"])).body.find(scf.For)
    scores = x[0].astype(np.float32) @ x[1:].mT
    np.testing.assert_array_equal(out, ((scores == scores.max(2, keepdims=True)) @ x[1:].astype("f")).sum(0))
    assert sum(bool(ttg.Allocation.find(op)) for op in loop.body) == 2 and not any(loop.body.find(tt.Barrier))


def sweep():
    sides, dtypes = (16, 64, 128, 256), (np.int8, np.float16, np.float32)
    every = itertools.product(("gfx942", "gfx950"), sides, sides, (64, 128, 256), dtypes, (4, 8), (1, 2, 3))
    return [case for case in every if (case[1] + case[2]) * case[3] * np.dtype(case[4]).itemsize >= 32 << 10]


@pytest.mark.full
@pytest.mark.parametrize("arch, m, n, k, dtype, warps, stages", sweep())
def test_no_dot_is_refused_for_lds(simulate, arch, m, n, k, dtype, warps, stages):
    simulate(arch)
    a, c = np.zeros(16, dtype), np.zeros(16, np.int32 if dtype is np.int8 else np.float32)
    options = {"num_warps": warps, "num_stages": stages, "grid": (1,)}
    kernel = ragged_product.warmup(a, a, c, 1024, (m, n, k), (False, False), **options)
    assert kernel.metadata.shared <= CHIPS[arch].shared_bytes


@pytest.mark.parametrize("pages", [3, *(pytest.param(pages, marks=pytest.mark.full) for pages in (0, 2))])
@pytest.mark.parametrize("arch", ["gfx942", pytest.param("gfx950", marks=pytest.mark.full)])
def test_no_load_waits_for_a_page_table_within_its_iteration(simulate, arch, pages):
    @tritium.jit
    def paged(table, cache, out, pages):
        square, total = tl.arange(0, 32)[:, None] * 32 + tl.arange(0, 32)[None, :], tl.zeros((32, 32), tl.float32)
        for page in range(pages):
            tile = tl.load(cache + tl.load(table + page) * 1024 + square)
            total = tl.dot(tile, tile.T, total)
        tl.store(out + square, total)

    simulate(arch)
    table, out = np.array([2, 0, 3][: pages or 1], np.int32), np.ones((32, 32), np.float32)
    cache = np.random.default_rng(0).integers(-3, 4, (4, 32, 32)).astype(np.float16)
    assembly = paged[(1,)](table, cache, out, pages, num_warps=1).asm["amdgcn"]
    loop = loop_of(assembly[assembly.rindex("Inner Loop Header") :])  # The one that is not unrolled.
    np.testing.assert_array_equal(out, (cache @ cache.mT)[table[:pages]].sum(0))
    assert "vmcnt" not in loop[loop.index("buffer_load") : loop.rindex("buffer_load")]
