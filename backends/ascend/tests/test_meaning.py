"""Arithmetic to which Huawei's compiler would give another meaning than MLIR does.

The simulator models the integer cases. For the others, the compiler's plan is read.
"""

import re

import numpy as np
import pytest

import tritium as triton
import tritium.language as tl
from tritium.backends.ascend.simulator.translation import translate
from tritium.backends.ascend.tests.kernels import build, needs_compiler, needs_mlir, simulate

pytestmark = needs_mlir


def any_bits(dtype, *shape):
    return np.random.default_rng(0).integers(0, 256, (*shape, np.dtype(dtype).itemsize), np.uint8).view(dtype)[..., 0]


@triton.jit
def on_unsigned(out, x):
    index = tl.arange(0, 32)
    a, b = tl.load(x + index), tl.load(x + 32 + index)
    results = a, a >> 3, a >> (b & 15), tl.minimum(a, b), tl.maximum(a, 9), a // b, a % b, tl.max(a)
    for row in tl.static_range(8):
        tl.store(out + 32 * row + index, results[row])


@pytest.mark.parametrize("dtype", [np.uint16, np.uint32, pytest.param(np.uint64, marks=pytest.mark.full)])
def test_unsigned_tiles_stay_unsigned(dtype):
    out, x = np.zeros((8, 32), np.uint64), any_bits(dtype, 2, 32)
    simulate(on_unsigned, (1,), out, x)
    a, b = x
    expected = a, a >> 3, a >> (b & 15), np.minimum(a, b), np.maximum(a, 9), a // b, a % b, np.full(32, a.max())
    np.testing.assert_array_equal(out, expected)


@triton.jit
def divide(out, x):
    index = tl.arange(0, 32)
    a = tl.load(x + index)
    tl.store(out + index, a // 3)
    tl.store(out + 32 + index, a // 8)
    tl.store(out + 64 + index, (index - 9) // 5)


def test_quotients_of_int32_are_exact():
    out, x = np.zeros((3, 32), np.int32), any_bits(np.int32, 32)
    text = simulate(divide, (1,), out, x).asm["ttadapter"]
    np.testing.assert_array_equal(out, np.trunc([x / 3, x / 8, (np.arange(32) - 9) / 5]))
    assert translate(text).llvm.count("fdiv") == 1  # Only the small dividend goes through float32.


@triton.jit
def remainder(out, x, BLOCK: tl.constexpr):
    index = tl.arange(0, BLOCK)
    tl.store(out + index, tl.load(x + index) % tl.load(x + BLOCK + index))


def test_remainders_of_floats_are_exact():
    edges = np.float32([0, -0.0, 1e-45, 3e-39, 0.1, -3, 6, 1e10, 3e38, np.inf, np.nan])
    out, x = np.zeros(1024, np.float32), any_bits(np.float32, 2, 1024)
    x[:, : edges.size**2] = np.reshape(np.meshgrid(edges, edges), (2, -1))
    assert "remf" not in simulate(remainder, (1,), out, x, 1024).asm["ttadapter"]
    with np.errstate(invalid="ignore"):
        expected = np.fmod(*x)
    np.testing.assert_array_equal(out, expected)
    assert (np.signbit(out) == np.signbit(expected))[~np.isnan(out)].all()


@triton.jit
def extremes(out, x):
    row = tl.arange(0, 4)
    tile = tl.load(x + row[:, None] * 16 + tl.arange(0, 16)[None, :])
    tl.store(out + row, tl.max(tile, 1))
    tl.store(out + 4 + row, tl.argmin(tile, 1))
    tl.store(out + 8, tl.min(tile))


@pytest.mark.parametrize("dtype", [np.float32, np.float16])
def test_extremes_ignore_nans(dtype):
    out, x = np.zeros(9, np.float32), np.arange(64, dtype=dtype).reshape(4, 16)
    x[0, 0] = x[1] = x[2, 15] = np.nan
    text = simulate(extremes, (1,), out, x).asm["ttadapter"]
    np.testing.assert_array_equal(out, [15, np.nan, 46, 63, 1, 0, 0, 0, 1])
    assert "numf" not in text and "min_with_index" in text


@pytest.mark.parametrize("dtype", [np.int8, np.uint8, pytest.param(np.uint16, marks=pytest.mark.full)])
def test_extremes_of_narrow_integers(dtype):
    out, x = np.zeros(9, np.int32), any_bits(dtype, 4, 16)
    simulate(extremes, (1,), out, x)
    np.testing.assert_array_equal(out, [*x.max(1), *x.argmin(1), x.min()])


@triton.jit
def there_and_back(x, NARROW: tl.constexpr, SIZE: tl.constexpr):
    places = x + tl.arange(0, SIZE)
    tl.store(places, tl.load(places).to(NARROW).to(x.dtype.element_ty))


@needs_compiler
@pytest.mark.parametrize(
    ("wide", "narrow", "size", "cast"), [("*i64", tl.int32, 64, "int64_t_to_int32_t"), ("*fp32", tl.float16, 1, "f16")]
)
def test_a_narrowing_cast_reaches_the_plan(wide, narrow, size, cast):
    assert cast in build(there_and_back, wide, constants={"NARROW": narrow, "SIZE": size}).asm["hivm"]


@triton.jit
def near_zero(x):
    places = x + tl.arange(0, 8)
    tl.store(places, tl.extra.libdevice.tanh(tl.extra.libdevice.expm1(tl.extra.libdevice.log1p(tl.load(places)))))


def test_functions_that_are_small_near_zero_come_from_the_formulas():
    x = np.full(8, 1e-10, np.float32)
    text = simulate(near_zero, (1,), x).asm["ttadapter"]
    np.testing.assert_allclose(x, 1e-10, rtol=1e-6)
    assert not any(f"math.{name}" in text for name in ("tanh", "expm1", "log1p"))


@triton.jit
def peaks_of_product(out, a, b):
    row = tl.arange(0, 16)
    tile = row[:, None] * 16 + row[None, :]
    tl.store(out + row, tl.max(tl.dot(tl.load(a + tile), tl.load(b + tile)), 1))


def test_a_maximum_beside_a_product_ignores_nans_without_the_scalar_unit():
    out, a, b = np.zeros(16, np.float32), np.ones((16, 16), np.float16), np.diag(np.arange(16, dtype=np.float16))
    a[3, 0] = b[0, 15] = np.nan
    assert "scf.for" not in simulate(peaks_of_product, (1,), out, a, b).asm["ttadapter"]
    np.testing.assert_array_equal(out, np.where(np.arange(16) == 3, np.nan, 14))


@triton.jit
def narrow_pairs(out, x):
    even, odd = tl.load(x + tl.arange(0, 64)).to(tl.int32).reshape(32, 2).split()
    tl.store(out + tl.arange(0, 32), even.to(tl.int64) + odd)


def test_a_narrowing_cast_may_be_split():
    out, x = np.zeros(32, np.int64), any_bits(np.int64, 64)
    simulate(narrow_pairs, (1,), out, x)
    np.testing.assert_array_equal(out, x.astype(np.int32).reshape(32, 2).sum(1, np.int64))


@triton.jit
def finite_bytes(out, x):
    index = tl.arange(0, 2)
    tl.store(out + index, tl.extra.cann.libdevice.isfinited(tl.load(x + index).to(tl.float8e4nv, bitcast=True)))


def test_the_largest_float8_is_finite():
    out = np.zeros(2, bool)
    simulate(finite_bytes, (1,), out, np.uint8([0x7E, 0x7F]))
    assert out.tolist() == [True, False]


@triton.jit
def split_product(out, x):
    tile = tl.arange(0, 16)[:, None] * 16 + tl.arange(0, 16)[None, :]
    tl.store(out + tile, tl.dot(tl.load(x + tile), tl.load(x + tile), input_precision="bf16x3"))


@needs_compiler
def test_a_test_for_nan_in_a_split_product_is_accepted():
    assert "hacc.entry" in build(split_product, "*fp32 *fp32").asm["hivm"]


@triton.jit
def product_of_chosen_rows(out, x, chosen):
    row, column = tl.arange(0, 32), tl.arange(0, 16)
    rows = tl.load(x + tl.load(chosen + row)[:, None] * 16 + column[None, :])
    square = tl.load(x + column[:, None] * 16 + column[None, :])
    tl.store(out + row[:, None] * 16 + column[None, :], tl.dot(rows, square))


@needs_compiler
def test_a_factor_that_is_loaded_by_rows_has_all_its_rows_in_the_plan():
    plan = build(product_of_chosen_rows, "*fp32 *fp16 *i32").asm["hivm"]
    assert re.search(r"call @mma_tile\w*\(%\w+, %\w+, %true, %c32\w*, %c16\w*, %c16", plan)
