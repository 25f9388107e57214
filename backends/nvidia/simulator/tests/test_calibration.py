"""The simulator must get NumPy's answers from upstream Triton's PTX, and find no fault in it."""

import math

import ml_dtypes
import numpy as np
import pytest

from tritium.backends.nvidia.simulator.tests.peer import run, tl, triton
from tritium.backends.simulator import OutOfBounds, Trap

full = pytest.mark.full
BF16, E4M3, E5M2 = ml_dtypes.bfloat16, ml_dtypes.float8_e4m3fn, ml_dtypes.float8_e5m2


def normal(*shape, dtype=np.float32):
    return np.random.default_rng(shape).standard_normal(shape).astype(dtype)


def small_integers(*shape, dtype):
    return np.random.default_rng(shape).integers(-3, 4, shape).astype(dtype)


@triton.jit
def softmax(x, out, n, BLOCK: tl.constexpr):
    columns = tl.arange(0, BLOCK)
    row = tl.load(x + tl.program_id(0) * n + columns, columns < n, -float("inf")).to(tl.float32)
    top = tl.exp(row - tl.max(row))
    tl.store(out + tl.program_id(0) * n + columns, top / tl.sum(top), columns < n)


@pytest.mark.parametrize(("dtype", "n"), [(np.float32, 777), (BF16, 1024)])
def test_softmax(dtype, n):
    x, out = normal(3, n, dtype=dtype), np.zeros((3, n), np.float32)
    run(softmax, (3,), x, out, n, BLOCK=1024)
    expected = np.exp(x.astype(np.float64))
    np.testing.assert_allclose(out, expected / expected.sum(1, keepdims=True), rtol=1e-5)


def test_a_stray_access_names_the_source_line():
    with pytest.raises(OutOfBounds, match=r"test_calibration.py:\d+:\d+: error: .* outside every argument"):
        run(softmax, (4,), normal(3, 777), np.zeros((4, 777), np.float32), 777, BLOCK=1024)


@triton.jit
def matmul(a, b, c, m, n, k, BM: tl.constexpr, BN: tl.constexpr, BK: tl.constexpr, TA: tl.constexpr, TB: tl.constexpr):
    rows, columns = tl.program_id(0) * BM + tl.arange(0, BM)[:, None], tl.program_id(1) * BN + tl.arange(0, BN)[None, :]
    total = tl.zeros((BM, BN), c.dtype.element_ty)
    for start in range(0, k, BK):
        inner = start + tl.arange(0, BK)
        left = tl.load(a + (inner[None, :] * m + rows if TA else rows * k + inner[None, :]), inner[None, :] < k, 0.0)
        right = tl.load(
            b + (columns * k + inner[:, None] if TB else inner[:, None] * n + columns), inner[:, None] < k, 0.0
        )
        total = tl.dot(left, right, total, out_dtype=c.dtype.element_ty)
    tl.store(c + rows * n + columns, total)


@pytest.mark.parametrize(
    ("arch", "dtype", "result", "block", "transposed", "warps"),
    [
        (90, np.float16, np.float32, (128, 128, 64), (False, False), 8),
        (90, BF16, np.float32, (64, 32, 16), (True, True), 4),
        (90, E4M3, np.float32, (64, 64, 64), (False, True), 4),
        (80, np.float16, np.float32, (64, 64, 32), (False, False), 4),
        (80, np.float32, np.float32, (32, 32, 32), (False, True), 2),
        pytest.param(90, np.float16, np.float16, (64, 16, 32), (False, False), 4, marks=full),
        pytest.param(90, np.float16, np.float32, (64, 32, 32), (True, False), 4, marks=full),
        pytest.param(90, np.float32, np.float32, (64, 64, 32), (False, False), 4, marks=full),
        pytest.param(90, np.int8, np.int32, (64, 64, 64), (False, True), 4, marks=full),
        pytest.param(90, E5M2, np.float32, (64, 64, 32), (False, False), 4, marks=full),
        pytest.param(90, np.float64, np.float64, (32, 32, 16), (False, False), 4, marks=full),
        pytest.param(80, np.float64, np.float64, (32, 32, 16), (False, False), 4, marks=full),
        pytest.param(80, np.int8, np.int32, (32, 32, 64), (False, False), 4, marks=full),
        pytest.param(80, np.float16, np.float16, (32, 32, 32), (True, True), 4, marks=full),
        pytest.param(80, BF16, np.float32, (32, 64, 16), (True, False), 1, marks=full),
        pytest.param(89, E4M3, np.float32, (32, 32, 32), (False, True), 4, marks=full),
        pytest.param(75, np.float16, np.float32, (32, 32, 16), (False, False), 4, marks=full),
    ],
)
def test_matmul(arch, dtype, result, block, transposed, warps):
    (bm, bn, bk), (ta, tb), m, n, k = block, transposed, 128, 128, 240
    a, b, c = small_integers(m, k, dtype=dtype), small_integers(k, n, dtype=dtype), np.zeros((m, n), result)
    stored = a.T.copy() if ta else a, b.T.copy() if tb else b
    run(matmul, (m // bm, n // bn), *stored, c, m, n, k, BM=bm, BN=bn, BK=bk, TA=ta, TB=tb, arch=arch, num_warps=warps)
    np.testing.assert_array_equal(c, a.astype(np.float64) @ b.astype(np.float64))


@triton.jit
def descriptor_matmul(a, b, c, m, n, k):
    left = tl.make_tensor_descriptor(a, [m, k], [k, 1], [128, 64])
    right = tl.make_tensor_descriptor(b, [k, n], [n, 1], [64, 128])
    out = tl.make_tensor_descriptor(c, [m, n], [n, 1], [128, 128])
    for row in range(0, m, 128):
        total = tl.zeros((128, 128), tl.float32)
        for start in range(0, k, 64):
            total = tl.dot(left.load([row, start]), right.load([start, 0]), total)
        out.store([row, 0], total.to(tl.float16))


def test_matmul_through_descriptors():
    m, n, k = 200, 104, 328
    a, b = small_integers(m, k, dtype=np.float16), small_integers(k, n, dtype=np.float16)
    c = np.zeros((m, n), np.float16)
    run(descriptor_matmul, (1,), a, b, c, m, n, k)
    np.testing.assert_array_equal(c, a.astype(np.float32) @ b.astype(np.float32))


@triton.jit
def shift_and_add(x, out):
    source = tl.make_tensor_descriptor(x, [3, 5, 24], [120, 24, 1], [4, 8, 16])
    target = tl.make_tensor_descriptor(out, [3, 5, 24], [120, 24, 1], [4, 8, 16])
    target.atomic_add([0, 0, 12], source.load([-1, -2, -4]))


def test_tensor_copies_clip_and_reduce():
    x, out = normal(3, 5, 24), np.ones((3, 5, 24), np.float32)
    run(shift_and_add, (1,), x, out)
    expected = np.ones_like(out)
    expected[1:, 2:, 16:] += x[:2, :3, :8]
    np.testing.assert_array_equal(out, expected)


@triton.jit
def attention(q, k, v, out, n, D: tl.constexpr):
    rows, features = tl.program_id(0) * 64 + tl.arange(0, 64), tl.arange(0, D)
    query = tl.load(q + rows[:, None] * D + features)
    top, weight, total = tl.full((64,), -1e30, tl.float32), tl.zeros((64,), tl.float32), tl.zeros((64, D), tl.float32)
    for start in range(0, n, 32):
        keys = (start + tl.arange(0, 32))[:, None] * D + features
        score = tl.dot(query, tl.load(k + keys).T) * 0.125
        peak = tl.maximum(top, tl.max(score, 1))
        share, decay = tl.exp(score - peak[:, None]), tl.exp(top - peak)
        total = tl.dot(share.to(tl.float16), tl.load(v + keys), total * decay[:, None])
        top, weight = peak, weight * decay + tl.sum(share, 1)
    tl.store(out + rows[:, None] * D + features, total / weight[:, None])


@pytest.mark.parametrize("arch", [90, pytest.param(80, marks=full)])
def test_attention(arch):
    (q, k, v), out = normal(3, 128, 64, dtype=np.float16), np.zeros((128, 64), np.float32)
    run(attention, (2,), q, k, v, out, 128, D=64, arch=arch)
    share = np.exp(q.astype(np.float64) @ k.astype(np.float64).T * 0.125)
    np.testing.assert_allclose(out, share / share.sum(1, keepdims=True) @ v.astype(np.float64), atol=1e-3)


@triton.jit
def library(x, out, NAME: tl.constexpr):
    i = tl.arange(0, 128)
    tl.store(out + i, getattr(tl.extra.cuda.libdevice, NAME)(tl.load(x + i)))


@pytest.mark.parametrize("dtype", [np.float32, np.float64])
@pytest.mark.parametrize(
    "name",
    ["tan", *(pytest.param(n, marks=full) for n in "exp log1p sin erf log2 cbrt asinh atan sqrt tanh".split())],
)
def test_libdevice(name, dtype):
    x = np.geomspace(1e-3, 80 if name == "exp" else 1e12, 128).astype(dtype)
    out = np.zeros_like(x)
    run(library, (1,), x, out, NAME=name)
    np.testing.assert_allclose(out, [getattr(math, name)(value) for value in x.tolist()], rtol=8 * np.finfo(dtype).eps)


@triton.jit
def integers(x, out, counts):
    i = tl.arange(0, 256)
    values = tl.load(x + i)
    tl.store(out + i, tl.cumsum(values // 7 + values % 5, 0))
    tl.store(out + 256 + i, tl.sort(values))
    tl.store(out + 512 + i, tl.reshape(tl.trans(tl.reshape(values.to(tl.int8), (8, 32))), (256,)))
    tl.store(out + 768 + tl.arange(0, 16), tl.histogram(values & 15, 16))
    tl.store(out + 784, tl.argmax(values, 0))
    tl.store(out + 785, tl.min(values))
    tl.atomic_add(counts + (values & 3), 1)


def test_scans_sorts_and_atomics():
    x = np.random.default_rng(0).integers(-1000, 1000, 256, np.int32)
    out, counts = np.zeros(786, np.int32), np.zeros(4, np.int32)
    run(integers, (1,), x, out, counts)
    parts = np.cumsum(np.trunc(x / 7) + np.fmod(x, 5)), np.sort(x), x.astype(np.int8).reshape(8, 32).T.ravel()
    np.testing.assert_array_equal(out, np.concatenate([*parts, np.bincount(x & 15), [x.argmax(), x.min()]]))
    np.testing.assert_array_equal(counts, np.bincount(x & 3))


@triton.jit
def take_turns(turn, order):
    mine = tl.num_programs(0) - 1 - tl.program_id(0)
    while tl.atomic_add(turn, 0) != mine:
        pass
    tl.store(order + mine, tl.program_id(0))
    tl.atomic_add(turn, 1)


def test_programs_wait_for_later_ones():
    order = np.zeros(3, np.int32)
    run(take_turns, (3,), np.zeros(1, np.int32), order)
    assert order.tolist() == [2, 1, 0]


@triton.jit
def complain(x):
    values = tl.load(x + tl.arange(0, 32))
    tl.device_print("x", values)
    tl.device_assert(values < 30, "too large")


def test_print_and_assert(capsys):
    with pytest.raises(Trap, match="too large"):
        run(complain, (1,), np.arange(32, dtype=np.float32), num_warps=1, debug=True)
    assert "pid (0, 0, 0) idx ( 3) x: 3.000000\n" in capsys.readouterr().out
