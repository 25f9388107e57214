"""The types at both ends: atomics on 8 and 16 bits, float64 in integer arithmetic, and pointers from memory."""

from fractions import Fraction

import numpy as np
import pytest

import tritium as triton
import tritium.language as tl
from tritium.backends.ascend.tests.kernels import needs_mlir, paths, simulate
from tritium.errors import OutOfResources

pytestmark = needs_mlir


@triton.jit
def update(cells, old, values):
    index = tl.arange(0, 32)
    value = tl.load(values + tl.program_id(0) * 32 + index)
    tl.atomic_max(cells + index, value)
    tl.atomic_xor(cells + 32 + index, value)
    tl.store(old + tl.program_id(0) * 32 + index, tl.atomic_add(cells + 64 + index, value))


@pytest.mark.parametrize("dtype", ["uint8", "int16"])
def test_narrow_atomics(dtype):
    values = np.random.default_rng(0).integers(0, 2**16, (3, 32)).astype(dtype)
    cells, old = np.zeros((2, 3, 32), dtype)
    simulate(update, (3,), cells, old, values)
    sums = np.cumsum(values, 0, dtype)
    np.testing.assert_array_equal(cells, [values.max(0, initial=0), np.bitwise_xor.reduce(values), sums[-1]])
    np.testing.assert_array_equal(old, sums - values)


@triton.jit
def copy_layers(table, source, target):
    layer = tl.load(table + tl.program_id(0)).to(tl.pointer_type(tl.float16))
    rows = tl.arange(0, 2)[:, None]
    found = tl.load(layer + tl.load(source + rows) * 10 + tl.arange(0, 10))
    tl.store(layer + tl.load(target + rows) * 10 + tl.arange(0, 10), found)


def test_pointers_may_come_from_memory():
    layers = [np.arange(50, dtype=np.float16).reshape(5, 10) + k for k in range(2)]
    expected = [layer[[0, 4, 2, 0, 4]] for layer in layers]
    table = np.array([layer.ctypes.data for layer in layers], np.uint64)
    kernel = simulate(copy_layers, (2,), table, np.array([4, 0], np.int32), np.array([1, 3], np.int32))
    np.testing.assert_array_equal(layers, expected)
    assert "elements" not in paths(kernel)


@triton.jit
def compute(out, narrow, whole, x, y, z, size):
    index = tl.program_id(0) * 256 + tl.arange(0, 256)
    a, b, c = tl.load(x + index), tl.load(y + index), tl.load(z + index)
    results = a + b, a * b, a / b, tl.sqrt(a), tl.floor(a), tl.maximum(a, b), (a < b).to(tl.float64), tl.fma(a, b, c)
    for row in tl.static_range(8):
        tl.store(out + row * size + index, results[row])
    tl.store(out + 8 * size + index, a.to(tl.float32).to(tl.float64))
    tl.store(out + 9 * size + index, a.to(tl.int64, bitcast=True).to(tl.float64))
    tl.store(narrow + index, a.to(tl.float16))
    tl.store(whole + index, tl.where(tl.abs(a) < 2.0**63, a, 0.0).to(tl.int64))


def exact_fma(a, b, c):
    if not np.isfinite([a, b]).all() or not np.isfinite(c):
        return c if np.isfinite([a, b]).all() else a * b + c
    exact = Fraction(a) * Fraction(b) + Fraction(c)
    if abs(exact) >= Fraction(2) ** 1024 - Fraction(2) ** 970:
        return np.inf if exact > 0 else -np.inf
    return float(exact) if exact else a * b + c


def doubles(random, size):
    """Any bits, the edges of the format, and numbers of like size with few digits, which round at ties and cancel."""
    edges = np.array([0, 5e-324, 2.2250738585072014e-308, 1, 1 + 2**-52, 0.5, 65520, 1e-40, 1.7e308, np.inf, np.nan])
    kinds = [
        random.integers(-(2**63), 2**63, size).view(np.float64),
        random.choice(edges, size),
        random.normal(size=size) * 2.0 ** random.integers(-30, 30, size),
        random.integers(1, 2**28, size) * 2.0 ** random.choice([-1074, -540, -30, 0, 25], size),
    ]
    return np.copysign(np.choose(random.integers(0, 4, size), kinds), random.normal(size=size))


def test_float64_is_correctly_rounded():
    random, size = np.random.default_rng(0), 16384
    with np.errstate(all="ignore"):
        a, b, c = (doubles(random, size) for _ in range(3))
        c[::3], b[1::7] = -(a * b)[::3], -np.nextafter(a, 0)[1::7]
        out, narrow, whole = np.zeros((10, size)), np.zeros(size, np.float16), np.zeros(size, np.int64)
        simulate(compute, (size // 256,), out, narrow, whole, a, b, c, size)
        largest = np.where(
            (a == 0) & (b == 0), a + b, np.where(np.isnan(a), b, np.where(np.isnan(b), a, np.maximum(a, b)))
        )
        expected = [a + b, a * b, a / b, np.sqrt(a), np.floor(a), largest, a < b, list(map(exact_fma, a, b, c))]
        expected = np.array([*expected, a.astype(np.float32), a.view(np.int64)], np.float64)
        np.testing.assert_array_equal(out, expected)
        np.testing.assert_array_equal(np.signbit(out) | np.isnan(out), np.signbit(expected) | np.isnan(out))
        np.testing.assert_array_equal(narrow, a.astype(np.float16))
        np.testing.assert_array_equal(whole, np.where(abs(a) < 2.0**63, a, 0).astype(np.int64))


@triton.jit
def exponentials(x, COUNT: tl.constexpr):
    value = tl.load(x + tl.arange(0, 32))
    for _ in tl.static_range(COUNT):
        value = tl.exp(value)
    tl.store(x + tl.arange(0, 32), value)


def test_a_float64_function_is_a_short_loop_without_selects():
    x = np.array([*np.linspace(-745, 709, 28), 710, -np.inf, np.nan, 0])
    with np.errstate(all="ignore"):
        expected = np.exp(x)
    text = simulate(exponentials, (1,), x, 1).asm["ttadapter"]
    np.testing.assert_allclose(x, expected, rtol=2**-51)
    assert "arith.select" not in text and text.count("scf.for") == 2  # Over the elements, and over the coefficients.


def test_too_much_float64_is_refused_at_its_line():
    with pytest.raises(OutOfResources, match=r"(?s)float64 operations; Ascend emulates at most 300.*tl\.exp"):
        simulate(exponentials, (1,), np.zeros(32), 50)


@triton.jit
def unsigned_arithmetic(out, floats, a, b):
    index = tl.arange(0, 64)
    x, y = tl.load(a + index), tl.load(b + index)
    tl.store(out + index, x // y)
    tl.store(out + 64 + index, tl.where(x > y, x % y, 0))
    tl.store(floats + index, x.to(tl.float32))


@pytest.mark.parametrize("dtype", ["uint16", pytest.param("uint32", marks=pytest.mark.full), "uint64"])
def test_unsigned_tiles_use_signed_instructions(dtype):
    top = int(np.iinfo(dtype).max)
    edges = np.array([1, 2, 3, top // 3, top // 2, top // 2 + 1, top - top // 2**25 - 1, top], dtype)
    a, b, out, floats = edges.repeat(8), np.tile(edges, 8), np.zeros((2, 64), dtype), np.zeros(64, np.float32)
    simulate(unsigned_arithmetic, (1,), out, floats, a, b)
    np.testing.assert_array_equal(out, [a // b, np.where(a > b, a % b, 0)])
    np.testing.assert_array_equal(floats, a.astype(np.float32))


@triton.jit
def sum_rows(out, x):
    row, column = tl.arange(0, 4), tl.arange(0, 64)
    tl.store(out + row, tl.sum(tl.load(x + row[:, None] * 64 + column[None, :]), 1))


def test_a_float64_reduction_has_its_combiner_once():
    out, x = np.zeros(4), np.arange(256).reshape(4, 64) + 2.0**40
    assert simulate(sum_rows, (1,), out, x).asm["ttadapter"].count("scf.for") == 3
    np.testing.assert_array_equal(out, x.sum(1))
