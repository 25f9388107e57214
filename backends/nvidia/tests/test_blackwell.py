"""Plain kernels on simulated Blackwell: their results, with the simulator's checks, and the instructions they get."""

import re

import ml_dtypes
import numpy as np
import pytest

import tritium
import tritium.language as tl
from tritium import knobs

full = pytest.mark.full
F16, BF16, F32, E4M3, E5M2 = np.float16, ml_dtypes.bfloat16, np.float32, ml_dtypes.float8_e4m3fn, ml_dtypes.float8_e5m2


def on(arch, kernel, grid, *arguments, **options):
    with knobs.runtime.scope():
        knobs.runtime.simulate = f"cuda:{arch}"
        compiled = kernel[grid](*arguments, **options)
    assert arch in (110, 130) or compiled.asm["cubin"]
    return compiled


def whole(*shape, dtype=F16):
    return np.random.default_rng(shape).integers(-3, 4, shape).astype(dtype)


def roles(kernel):
    return set(re.findall(r'title = "(\w+)"', kernel.asm["ttgir"]))


@tritium.jit
def matmul(a, b, c, m, n, k, BM: tl.constexpr, BN: tl.constexpr, BK: tl.constexpr, TA: tl.constexpr, TB: tl.constexpr):
    rows, columns = tl.program_id(0) * BM + tl.arange(0, BM)[:, None], tl.program_id(1) * BN + tl.arange(0, BN)[None, :]
    total = tl.zeros((BM, BN), tl.float16 if c.dtype.element_ty == tl.float16 and BN == 16 else c.dtype.element_ty)
    for start in range(0, k, BK):
        inner = start + tl.arange(0, BK)
        left = a + (inner[None, :] * m + rows if TA else rows * k + inner[None, :])
        right = b + (columns * k + inner[:, None] if TB else inner[:, None] * n + columns)
        left, right = tl.load(left, (rows < m) & (inner[None, :] < k)), tl.load(right, inner[:, None] < k)
        total = tl.dot(left, right, total, out_dtype=total.dtype)
    tl.store(c + rows * n + columns, total, rows < m)


def multiply(arch, dtype, result, block, transposed=(False, False), sizes=(400, 256, 208), **options):
    (bm, bn, bk), (ta, tb), (m, n, k) = block, transposed, sizes
    a, b, c = whole(m, k, dtype=dtype), whole(k, n, dtype=dtype), np.full((m, n), 7, result)
    stored, grid = (a.T.copy() if ta else a, b.T.copy() if tb else b), (-(-m // bm), n // bn)
    kernel = on(arch, matmul, grid, *stored, c, m, n, k, bm, bn, bk, ta, tb, **options)
    np.testing.assert_array_equal(c, a.astype(np.float64) @ b.astype(np.float64))
    return kernel


def test_a_matmul_gets_three_roles_and_two_accumulators():
    kernel = multiply(100, F16, F32, (128, 128, 64))
    assert roles(kernel) == {"producer", "issuer", "consumer"} and kernel.launch.persistent
    assert re.search(r"tcgen05\.alloc.*, 256;", kernel.asm["ptx"]) and "tcgen05.st" not in kernel.asm["ptx"]


@full
@pytest.mark.parametrize(
    ("dtype", "result", "block", "transposed", "options"),
    [
        (BF16, F32, (128, 256, 64), (False, True), {}),
        (F16, F32, (256, 128, 32), (True, False), {"num_warps": 8}),
        (F16, F32, (64, 64, 64), (True, True), {"num_warps": 8}),
        (F16, F32, (64, 32, 16), (False, False), {"num_warps": 16}),
        (F16, F16, (128, 16, 32), (False, False), {}),
        (F32, F32, (128, 64, 32), (False, True), {}),
        (F32, F32, (128, 64, 32), (True, False), {}),
        (E4M3, F32, (128, 128, 128), (False, True), {}),
        (E5M2, F32, (128, 128, 64), (True, False), {}),
        (np.int8, np.int32, (128, 128, 64), (False, False), {}),
        (F16, F32, (128, 128, 64), (False, False), {"num_stages": 1}),
        (F16, F32, (128, 128, 64), (False, False), {"sizes": (130, 128, 75)}),
        (F16, F32, (128, 128, 64), (False, False), {"sizes": (130, 128, 0)}),
    ],
)
def test_matmuls(dtype, result, block, transposed, options):
    kernel = multiply(100, dtype, result, block, transposed, **options)
    assert "tcgen05.mma" in kernel.asm["ptx"] and "mma.sync" not in kernel.asm["ptx"]


@full
@pytest.mark.parametrize(
    ("dtype", "block", "transposed", "instruction"),
    [
        (F16, (256, 128, 64), (False, False), "tcgen05.mma.cta_group::2"),
        (E4M3, (256, 256, 64), (True, True), "tcgen05.mma.cta_group::2"),
        (F16, (128, 256, 64), (False, True), "cta_group::1.mbarrier::arrive::one.shared::cluster.multicast"),
    ],
)
def test_two_blocks_share_their_products_or_else_their_copies(dtype, block, transposed, instruction):
    assert instruction in multiply(100, dtype, F32, block, transposed, (720, 256, 320), num_ctas=2).asm["ptx"]


@full
@pytest.mark.parametrize(
    ("arch", "dtype", "options", "instruction"),
    [
        (103, F16, {}, "tcgen05.mma"),
        (103, np.int8, {}, "mma.sync"),
        (110, np.int8, {}, "tcgen05.mma"),
        (100, F16, {"use_tma": False}, "mma.sync"),
        (121, F16, {"num_ctas": 2}, "cp.async.bulk.tensor"),
        (130, F16, {}, ".target sm_120\n"),
    ],
)
def test_each_chip_gets_what_it_has(arch, dtype, options, instruction):
    kernel = multiply(arch, dtype, F32 if dtype is F16 else np.int32, (128, 64, 64), sizes=(128, 128, 192), **options)
    assert instruction in kernel.asm["ptx"]


def test_sm120_gets_a_producer_within_its_shared_memory():
    kernel = multiply(120, F16, F32, (128, 128, 64), sizes=(200, 128, 208), num_warps=8, num_stages=4)
    assert roles(kernel) == {"producer", "consumer"} and kernel.launch.shared_bytes <= 99 << 10
    assert "mma.sync" in kernel.asm["ptx"] and "shared::cluster" not in kernel.asm["ptx"]


@tritium.jit
def unpacking_matmul(a, b, c):
    tile = tl.arange(0, 64)[:, None] * 64 + tl.arange(0, 64)
    tl.store(c + tile, tl.dot(tl.load(a + tile), (tl.load(b + tile) >> 1).to(tl.float16)))


def test_on_sm120_no_two_warps_unpack_the_same_weights():
    a, b, c = whole(64, 64), whole(64, 64, dtype=np.int32), np.zeros((64, 64), F32)
    holders = re.search(r"b_threads = array<i32: (.*?)>", on(120, unpacking_matmul, (1,), a, b, c).asm["ttgir"])[1]
    np.testing.assert_array_equal(c, a.astype(F32) @ (b >> 1))
    assert "0" not in holders.split(", ")


@tritium.jit
def attention(q, k, v, out, n, split, M: tl.constexpr):
    tile = (tl.program_id(0) * M + tl.arange(0, M))[:, None] * 64 + tl.arange(0, 64)
    query, total = tl.load(q + tile), tl.zeros((M, 64), tl.float32)
    top, weight = tl.full((M,), -1e30, tl.float32), tl.zeros((M,), tl.float32)
    for part in tl.static_range(2):
        for start in range(part * split * 64, n if part else split * 64, 64):
            keys = (start + tl.arange(0, 64))[:, None] * 64 + tl.arange(0, 64)
            score = tl.dot(query, tl.load(k + keys).T) * 0.125
            peak = tl.maximum(top, tl.max(score, 1))
            share, decay = tl.exp(score - peak[:, None]), tl.exp(top - peak)
            total *= decay[:, None]
            total = tl.dot(share.to(tl.float16), tl.load(v + keys), total)
            top, weight = peak, weight * decay + tl.sum(share, 1)
    tl.store(out + tile, total / weight[:, None])


@pytest.mark.parametrize(
    ("rows", "split", "options"),
    [
        (128, 2, {}),
        pytest.param(128, 0, {"num_warps": 8, "num_stages": 2}, marks=full),
        pytest.param(64, 5, {"num_stages": 1}, marks=full),
        pytest.param(256, 3, {"num_warps": 8}, marks=full),
    ],
)
def test_attention(rows, split, options):
    q, k, v = np.random.default_rng(0).standard_normal((3, 320, 64)).astype(F16)
    out = np.zeros((rows, 64), F32)
    kernel = on(100, attention, (1,), q, k, v, out, 320, split, rows, **options)
    share = np.exp(q[:rows].astype(np.float64) @ k.astype(np.float64).T * 0.125)
    np.testing.assert_allclose(out, share / share.sum(1, keepdims=True) @ v.astype(np.float64), atol=1e-3)
    assert re.search(r"tcgen05\.mma\S+ \[[^]]*\], \[", kernel.asm["ptx"]), "the shares pass through tensor memory"
    assert ("nvg.tcgen05_mma, nvg.release, nvg.publish: stage 1" in kernel.asm["ttgir"]) == (rows != 64)


@tritium.jit
def sums(a, b, out, steps, FORM: tl.constexpr):
    tile = tl.arange(0, 64)[:, None] * 64 + tl.arange(0, 64)
    total, other = tl.load(out + tile), tl.zeros((64, 64), tl.float32)
    for step in range(steps):
        x, y = tl.load(a + step * 4096 + tile), tl.load(b + step * 4096 + tile)
        if FORM == "sometimes":
            if step % 3:
                total = tl.dot(x, y, total)
        elif FORM == "flattened":
            total = tl.dot(x, y, total)
            if step % 3 == 1:
                tl.store(out + (1 + step // 3) * 4096 + tile, total)
                total = tl.zeros((64, 64), tl.float32)
        elif FORM == "watched":
            total = tl.dot(x, y, total)
            other = tl.maximum(other, total)
        elif FORM == "swapped":
            total, other = other, tl.dot(x, y, total)
        elif FORM == "last":
            total = tl.dot(x, y)
        elif FORM == "either":
            first, second = tl.dot(x, y, total), tl.dot(y, x, total)
            total = first if step % 2 else second
        elif FORM == "twice":
            total = tl.dot(y.T, x, tl.dot(x, y, total))
            other += x.to(tl.float32)
        elif FORM == "while":
            left = step
            while left > 2:
                total, left = tl.dot(x, y, total), left - 1
        elif FORM == "by the data":
            if tl.sum(x) > 0:
                total = tl.dot(x, y, total)
            other = tl.dot(y, y, other)
        else:
            total = tl.dot(tl.clamp(total, -2, 2).to(tl.float16), y, tl.dot(x, y))
    tl.store(out + tile, total + 2 * other)


@full
@pytest.mark.parametrize("steps", [0, 5])
@pytest.mark.parametrize(
    "form",
    ["sometimes", "flattened", "watched", "swapped", "last", "either", "twice", "while", "by the data", "recurrent"],
)
def test_a_sum_may_take_any_path(form, steps):
    (a, b), out, expected = whole(2, 5, 64, 64), whole(3, 64, 64, dtype=F32), whole(3, 64, 64, dtype=F32)
    sums[(1,)](a, b, expected, steps, form)
    assert "tcgen05.mma" in on(100, sums, (1,), a, b, out, steps, form).asm["ptx"]
    np.testing.assert_array_equal(out, expected)


@tritium.jit
def scaled_matmul(a, b, a_scales, b_scales, c, k, N: tl.constexpr, K: tl.constexpr, A: tl.constexpr, B: tl.constexpr,
                  RUN: tl.constexpr, SCALES: tl.constexpr):  # fmt: skip
    rows, columns, total = tl.arange(0, 128)[:, None], tl.arange(0, N)[:, None], tl.zeros((128, N), tl.float32)
    PA: tl.constexpr = 2 if A == "e2m1" else 1
    PB: tl.constexpr = 2 if B == "e2m1" else 1
    for step in range(k // K):
        left = tl.load(a + rows * (k // PA) + step * (K // PA) + tl.arange(0, K // PA))
        right = tl.load(b + columns * (k // PB) + step * (K // PB) + tl.arange(0, K // PB))
        left_scales = None if a_scales is None else _scales(a_scales, step, k // RUN, 128, K // RUN, SCALES)
        total += tl.dot_scaled(left, left_scales, A, right.T, _scales(b_scales, step, k // RUN, N, K // RUN, SCALES), B)
    tl.store(c + rows * N + columns.T, total)


@tritium.jit
def _scales(scales, step, length, ROWS: tl.constexpr, COUNT: tl.constexpr, SCALES: tl.constexpr):
    if SCALES == "plain":
        return tl.load(scales + tl.arange(0, ROWS)[:, None] * length + step * COUNT + tl.arange(0, COUNT))
    if SCALES == "shuffled":
        tile = tl.load(
            scales + tl.arange(0, ROWS // 128)[:, None] * length * 128 + step * COUNT * 128 + tl.arange(0, COUNT * 128)
        )
    else:
        shape, strides = [ROWS // 128, 6, 2, 256], [6 * 512, 512, 256, 1]
        described = tl.make_tensor_descriptor(scales, shape, strides, [ROWS // 128, COUNT // 4, 2, 256])
        tile = described.load([0, step * (COUNT // 4), 0, 0])
    return tile.reshape(ROWS // 128, COUNT // 4, 32, 4, 4).trans(0, 3, 2, 1, 4).reshape(ROWS, COUNT)


def scaled_operand(format, rows, k, run, layout):
    """An operand and its scales as they are stored, and its values."""
    random = np.random.default_rng([rows, k, *format.encode()])
    if format == "e2m1":
        codes = random.integers(0, 16, (rows, k), np.uint8)
        stored, values = codes[:, ::2] | codes[:, 1::2] << 4, codes.view(ml_dtypes.float4_e2m1fn)
    else:
        values = (random.integers(-6, 7, (rows, k)) / 2).astype(
            {"e4m3": E4M3, "e5m2": E5M2, "e2m3": "float6_e2m3fn"}[format]
        )
        stored = values.view(np.uint8)
    if run == 16:
        scales = factors = (random.integers(1, 7, (rows, k // run)) / 2).astype(E4M3)
    else:
        scales = random.integers(126, 130, (rows, k // run), np.uint8)
        factors = scales.view(ml_dtypes.float8_e8m0fnu)
    if layout != "plain":
        scales = scales.reshape(rows // 128, 4, 32, -1, 4).transpose(0, 3, 2, 1, 4).copy()
    return stored, scales, values.astype(np.float64), factors.astype(np.float64).repeat(run, 1)


@pytest.mark.parametrize("arch", [100, pytest.param(120, marks=full), pytest.param(103, marks=full)])
@pytest.mark.parametrize(
    ("formats", "run", "n", "depth", "layout"),
    [
        (("e2m1", "e2m1"), 16, 128, 128, "plain"),
        pytest.param(("e2m1", "e2m1"), 32, 256, 256, "described", marks=full),
        pytest.param(("e2m1", "e2m1"), 32, 64, 64, "plain", marks=full),
        pytest.param(("e4m3", "e5m2"), 32, 128, 128, "shuffled", marks=full),
        pytest.param(("e4m3", "e4m3"), 32, 256, 128, "plain", marks=full),
        pytest.param(("e2m1", "e5m2"), 32, 128, 64, "plain", marks=full),
        pytest.param(("e2m1", "e4m3"), 32, 64, 128, "plain", marks=full),
        pytest.param(("e2m3", "e2m1"), 32, 32, 128, "plain", marks=full),
    ],
)
def test_scaled_matmuls(arch, formats, run, n, depth, layout):
    k, c = 3 * depth, np.zeros((128, n), F32)
    (a, a_scales, left, x), (b, b_scales, right, y) = (
        scaled_operand(format, rows, k, run, layout) for format, rows in zip(formats, (128, n), strict=True)
    )
    a_scales, x = (None, 1) if n == 32 else (a_scales, x)
    kernel = on(arch, scaled_matmul, (1,), a, b, a_scales, b_scales, c, k, n, depth, *formats, run, layout)
    np.testing.assert_array_equal(c, left * x @ (right * y).T)
    assert "block_scale" in kernel.asm["ptx"]
    if arch != 120 and layout != "plain":
        assert "ttg.local_store" not in kernel.asm["ttgir"], "operands and scales need not pass through registers"


@tritium.jit
def chain_round_a_loop(c, a, steps):
    tile = tl.arange(0, 64)[:, None] * 64 + tl.arange(0, 64)[None, :]
    queries, total = tl.load(a + tile), tl.zeros((64, 64), tl.float32)
    for step in range(steps):
        values = tl.load(a + (step + 1) * 4096 + tile)
        scores = tl.dot(queries, tl.load(a + step * 4096 + tile))
        for _ in range(steps):
            scores += 1
        total = tl.dot(scores.to(tl.float16), values, total)
    tl.store(c + tile, total)


def test_the_issuer_keeps_its_order_where_operands_have_one_slot():
    a, c = whole(4, 64, 64, dtype=F32), np.zeros((64, 64), F32)
    assert "issuer" in roles(on(100, chain_round_a_loop, (1,), c, a.astype(F16), 3))
    np.testing.assert_array_equal(c, ((a[0] @ a[:3] + 3) @ a[1:]).sum(0))


@tritium.jit
def with_epilogue(c, a, b, threads, k, EPILOGUE: tl.constexpr):
    index, rows = tl.arange(0, 64), tl.program_id(0) * 64 + tl.arange(0, 64)[:, None]
    total = tl.zeros((64, 64), tl.float32)
    for first in range(0, k, 64):
        total += tl.dot(tl.load(a + rows * k + first + index), tl.load(b + (first + index[:, None]) * 64 + index))
    if EPILOGUE == "clear":
        tl.store(a + rows * k + k - 64 + index, 0.0)
    else:
        tl.store(threads, tl.inline_asm_elementwise("bar.sync 0; mov.u32 $0, %ntid.x;", "=r", [], tl.int32, False, 1))
    tl.store(c + rows * 64 + index, total)


@pytest.mark.parametrize("arch", [90, 100])
def test_an_operand_is_overwritten_only_once_it_has_been_read(arch):
    a, b, c = whole(128, 256), whole(256, 64), np.zeros((128, 64), F32)
    expected = a.astype(F32) @ b
    on(arch, with_epilogue, (2,), c, a, b, None, 256, "clear")
    assert (c == expected).all() and not a[:, -64:].any()


@pytest.mark.parametrize("arch", [90, 100])
def test_assembly_for_a_whole_block_finds_only_the_warps_that_were_asked_for(arch):
    a, b, c, threads = whole(64, 256), whole(256, 64), np.zeros((64, 64), F32), np.int32([0])
    on(arch, with_epilogue, (1,), c, a, b, threads, 256, "count")
    assert threads == 128 and (c == a.astype(F32) @ b).all()
