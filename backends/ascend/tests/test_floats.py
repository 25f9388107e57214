"""Arithmetic on floats that Huawei's compiler would round or simplify in its own way. The simulator models its way."""

import numpy as np
import pytest

import tritium as triton
import tritium.language as tl
from tritium.backends.ascend import passes
from tritium.backends.ascend.passes import library
from tritium.backends.ascend.tests.kernels import build, needs_compiler, needs_mlir, simulate
from tritium.ir.tile.numerics import fused_multiply_add
from tritium.language.extra import libdevice

pytestmark = needs_mlir

EDGES = np.float32([0, -0.0, 1e-45, -3e-39, 1.5, -3, 2.0**-75, 2.0**64, -3.4028235e38, np.inf, -np.inf, np.nan])


@triton.jit
def mapped(out, x, y, z, FUNCTION: tl.constexpr):
    index = tl.program_id(0) * 256 + tl.arange(0, 256)
    tl.store(out + index, FUNCTION(tl.load(x + index), tl.load(y + index), tl.load(z + index)))


def apply(function, *operands):
    size = len(operands[0])
    padded = [np.resize(x, -(-size // 256) * 256) for x in (*operands, operands[0], operands[0])][:3]
    out = np.zeros_like(padded[0])
    simulate(mapped, (len(out) // 256,), out, *padded, function)
    return out[:size]


def assert_same(found, expected):
    np.testing.assert_array_equal(found, expected)
    np.testing.assert_array_equal(np.signbit(found) | np.isnan(found), np.signbit(expected) | np.isnan(found))


def ulps(found, exact):
    with np.errstate(all="ignore"):
        rounded = exact.astype(np.float32)
        errors = abs(found - exact) / np.spacing(abs(rounded))
    return np.where((found == rounded) | np.isnan(found) & np.isnan(exact), 0, errors).max()


def hard_terms(dtype, count):
    """Factors with few bits or with all, and terms that cancel their product, break its ties, or lie anywhere."""
    random, info = np.random.default_rng(0), np.finfo(dtype)
    low, high = info.minexp - info.nmant - 2, info.maxexp + 2

    def numbers(exponents):
        steps = 2.0 ** random.choice([1, info.nmant // 2, info.nmant // 2 + 1, info.nmant], count)
        digits = random.choice([1 + np.floor(random.random(count) * steps) / steps, 1 + 1 / steps, 2 - 1 / steps], 1)
        return np.ldexp(digits[0] * random.choice([-1, 1], count), exponents).astype(dtype)

    total, first = random.integers(low - 30, high, count), random.integers(low, high, count)
    with np.errstate(all="ignore"):
        a, b = numbers(first), numbers(total - first)
        near, far = numbers(total + random.integers(-52, 28, count)), numbers(random.integers(low, high, count))
        c = np.choose(random.integers(0, 4, count), [-a * b, near, near, far])
        edges = np.reshape(np.meshgrid(*[EDGES.astype(dtype)] * 3), (3, -1))
    return np.concatenate([edges, [a, b, c]], axis=1)


@triton.jit
def fma(x, y, z):
    return tl.fma(x, y, z)


@pytest.mark.parametrize("dtype", [np.float32, np.float16])
def test_a_multiply_add_rounds_once(dtype):
    terms = hard_terms(dtype, 2**17)
    with np.errstate(all="ignore"):
        assert_same(apply(fma, *terms), fused_multiply_add(*terms.astype(np.float64)).astype(dtype))


@triton.jit
def fma_of_bfloat16(x, y, z):
    return tl.fma(x.to(tl.bfloat16), y.to(tl.bfloat16), z.to(tl.bfloat16))


def test_a_multiply_add_of_bfloat16_rounds_once():
    terms = (hard_terms(np.float32, 2**17).view(np.int32) & -(2**16)).view(np.float32)
    with np.errstate(all="ignore"):
        exact = fused_multiply_add(*terms)
        step = 2.0 ** np.maximum(np.frexp(exact)[1] - 8, -133)
        assert_same(apply(fma_of_bfloat16, *terms), (np.rint(exact / step) * step).astype(np.float32))


@triton.jit
def product_downwards(x, y, z):
    return libdevice.mul_rd(x, y)


def test_a_directed_rounding_sees_the_error_of_a_product():
    x, y = np.random.default_rng(0).uniform(-9, 9, (2, 256)).astype(np.float32)
    expected = np.where(x * y > x.astype(np.float64) * y, np.nextafter(x * y, np.float32(-np.inf)), x * y)
    assert_same(apply(product_downwards, x, y), expected)


@triton.jit
def identities(out, x, scalar):
    index = tl.arange(0, 16)
    a, b = tl.load(x + index), tl.load(x + 16 + index)
    results = a + 0.0, a - tl.full([], -0.0, a.dtype), 0.0 - a, a - scalar.to(a.dtype), a * (1 / b)
    results += (a - tl.load(x + 1 + tl.arange(0, 1)),)
    for row in tl.static_range(6):
        tl.store(out + 16 * row + index, results[row])


def check_identities(dtype):
    x = np.resize(np.array([-0.0, 0, 5, 7, 1e-7, 3], dtype), (2, 16))
    x[1] = np.resize([3, 7, 1e-40, 49, 11], 16)
    out, (a, b), zero = np.zeros((6, 16), dtype), x, dtype(0)
    simulate(identities, (1,), out, x, 0.0)
    with np.errstate(all="ignore"):
        expected = a + zero, a + zero, zero - a, a - zero, a * (1 / b.astype(np.float32)), a - zero
        assert_same(out, np.array(expected, dtype))


@pytest.mark.parametrize("dtype", [np.float32, np.float16])
def test_identities_of_real_numbers_are_not_applied(dtype):
    check_identities(dtype)


@needs_compiler
def test_the_plan_keeps_the_sums_with_zero_and_the_reciprocal():
    plan = build(identities, "*fp32 *fp32 fp32").asm["hivm"]
    assert (plan.count("call @vadds_"), plan.count("call @vmul_"), plan.count("arith.subf")) == (4, 1, 0)


@triton.jit
def exp2(x, y, z):
    return tl.exp2(x)


@triton.jit
def log2(x, y, z):
    return tl.log2(x)


@triton.jit
def log10(x, y, z):
    return libdevice.log10(x)


@triton.jit
def atan(x, y, z):
    return libdevice.atan(x)


@triton.jit
def power(x, y, z):
    return libdevice.pow(x, y)


@triton.jit
def sin(x, y, z):
    return tl.sin(x)


def spread():
    random = np.random.default_rng(0)
    parts = random.integers(0, 2**32, 4096, np.uint32).view(np.float32), random.uniform(-160, 160, 4096), EDGES
    return np.concatenate([*parts, random.uniform(0.5, 2, 4096)], dtype=np.float32)


WHOLE = np.arange(-149, 128)


@pytest.mark.parametrize(
    ("function", "reference", "bound", "exact"),
    [
        (exp2, np.exp2, 1.5, WHOLE),
        (log2, np.log2, 2, 2.0**WHOLE),
        (log10, np.log10, 2, 10.0 ** np.arange(11)),
        (atan, np.arctan, 2, [np.inf]),
    ],
)
def test_functions_keep_their_bounds(function, reference, bound, exact):
    with np.errstate(all="ignore"):
        x = np.concatenate([exact, spread()], dtype=np.float32)
        found, expected = apply(function, x), reference(x.astype(np.float64))
    assert ulps(found, expected) <= bound
    assert_same(found[: len(exact)], expected[: len(exact)].astype(np.float32))


def test_whole_powers_are_exact():
    x, y = np.reshape(np.meshgrid(np.float32([-7, -2, -1, 3, 10]), np.float32([0, 1, 2, 3, 7])), (2, -1))
    assert_same(apply(power, x, y), (x.astype(np.float64) ** y).astype(np.float32))


def test_large_angles_keep_their_sine():
    with np.errstate(all="ignore"):
        x = np.concatenate([np.linspace(-9, 9, 256), spread()], dtype=np.float32)
        assert ulps(apply(sin, x), np.sin(x.astype(np.float64))) <= 2


@pytest.mark.full
@pytest.mark.parametrize(
    ("module", "name", "check"),
    [
        (passes, "emulate_fma", lambda: test_a_multiply_add_rounds_once(np.float32)),
        (passes, "block_identities", lambda: check_identities(np.float32)),
        (library, "_extend_ranges", lambda: test_functions_keep_their_bounds(exp2, np.exp2, 1.5, WHOLE)),
        (library, "_extend_ranges", lambda: test_functions_keep_their_bounds(log2, np.log2, 2, 2.0**WHOLE)),
        (library, "_extend_ranges", test_large_angles_keep_their_sine),
    ],
)
def test_the_simulator_shows_a_missing_pass(module, name, check, monkeypatch, tmp_path):
    monkeypatch.setattr(module, name, lambda *_, **__: None)
    monkeypatch.setenv("TRITON_CACHE_DIR", str(tmp_path))
    for kernel in (mapped, identities):
        monkeypatch.setitem(globals(), kernel.__name__, triton.jit(kernel.fn))
    with pytest.raises(AssertionError, match="not equal|<="):
        check()
