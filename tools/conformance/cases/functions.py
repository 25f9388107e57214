"""Mathematical functions and random numbers."""

import math

import numpy as np

from tritium.tools.conformance.registry import case
from tritium.tools.conformance.source import define, evaluate
from tritium.tools.conformance.values import assert_same, assert_within, blank, sample

LIBDEVICE = "from tritium.language.extra import libdevice"

erf, erfc = np.vectorize(math.erf), np.vectorize(math.erfc)


def uniform(device, low, high, dtype):
    x = device.random.uniform(low, high, 512).astype(dtype)
    return x, x.astype("float64")


def narrowed(expected, dtype):
    return {expression: values.astype(dtype) for expression, values in expected.items()}


@case(dtype=("float32", "float64"))
def elementary(device, dtype):
    (x, a), (y, b) = uniform(device, -8, 8, dtype), uniform(device, 0.01, 100, dtype)
    expected = {
        "tl.exp2(x)": np.exp2(a),
        "tl.log(y)": np.log(b),
        "tl.log2(y)": np.log2(b),
        "tl.sin(x)": np.sin(a),
        "tl.cos(x)": np.cos(a),
        "tl.sqrt(y)": np.sqrt(b),
        "tl.rsqrt(y)": 1 / np.sqrt(b),
        "tl.erf(x / 4)": erf(a / 4),
        "tl.fdiv(x, y)": a / b,
        **({"tl.fdiv(x, y, approx=True)": a / b} if dtype == "float32" else {}),
    }
    evaluate(device, {"x": x, "y": y}, narrowed(expected, dtype), ulps=4, typed=True)
    # exp(x) may be computed as exp2(x * log2(e)), whose product is rounded: that costs up to |x| * 1.5 ulps more.
    expected = {"tl.exp(x)": np.exp(a), "tl.sigmoid(x)": 1 / (1 + np.exp(-a))}
    evaluate(device, {"x": x}, narrowed(expected, dtype), ulps=16, typed=True)


@case(largest=(1e-3, 100, 6e4, 1e30))
def angles_of_every_size_side_by_side(device, largest):
    x = (np.geomspace(1e-40, largest, 1024) * device.random.choice([-1, 1], 1024)).astype("float32")
    x[::3] = (np.arange(0, 1024, 3) ** 2 // 26 * np.pi / 2).clip(max=largest)
    x[:4] = 0.0, -0.0, np.nan, np.inf if largest > 1e5 else 1
    x = device.random.permutation(x)
    with np.errstate(invalid="ignore"):
        expected = {"tl.sin(x)": np.sin(x.astype("float64")), "tl.cos(x)": np.cos(x.astype("float64"))}
    evaluate(device, {"x": x}, narrowed(expected, "float32"), ulps=2, signed_zeros=True)


@case()
def correctly_rounded(device):
    (x, _), (y, _) = uniform(device, -8, 8, "float32"), uniform(device, 0.01, 100, "float32")
    expected = {
        "tl.sqrt_rn(y)": np.sqrt(y),
        "tl.div_rn(x, y)": x / y,
        "tl.floor(x)": np.floor(x),
        "tl.ceil(x)": np.ceil(x),
    }
    evaluate(device, {"x": x, "y": y}, expected, signed_zeros=True)


@case()
def limits(device):
    x = np.array([-np.inf, np.inf, np.nan, 0.0, -200.0, 200.0, -1e30, 1e30], "float32")
    y = np.array([0.0, np.inf, np.nan, -1.0, 1.0, -np.inf, 4.0, 2.0**100], "float32")
    expected = {
        "tl.exp(x)": np.exp(x),
        "tl.exp2(x)": np.exp2(x),
        "tl.erf(x)": erf(x),
        "tl.sigmoid(x)": 1 / (1 + np.exp(-x)),
        "tl.log(y)": np.log(y),
        "tl.log2(y)": np.log2(y),
        "tl.sqrt(y)": np.sqrt(y),
        "tl.rsqrt(y)": 1 / np.sqrt(y),
    }
    evaluate(device, {"x": x, "y": y}, narrowed(expected, "float32"), ulps=4)


@case(axis=(1, 0))
def softmax(device, axis):
    x = sample(device.random, "float32", (16, 64))
    weight = np.exp(x.astype("float64"))
    expected = (weight / weight.sum(axis, keepdims=True)).astype("float32")
    evaluate(device, {"x": x}, {f"tl.softmax(x, {axis}, keep_dims=True)": expected}, ulps=64)


@case("libdevice", dtype=("float32", "float64"))
def libdevice_floats(device, dtype):
    (x, a), (y, b) = uniform(device, -0.99, 0.99, dtype), uniform(device, 1.01, 9, dtype)
    expected = {
        "tanh(x)": np.tanh(a),
        "tan(x)": np.tan(a),
        "asin(x)": np.arcsin(a),
        "acos(x)": np.arccos(a),
        "atan(y)": np.arctan(b),
        "atan2(x, y)": np.arctan2(a, b),
        "sinh(y)": np.sinh(b),
        "cosh(y)": np.cosh(b),
        "asinh(y)": np.arcsinh(b),
        "acosh(y)": np.arccosh(b),
        "atanh(x)": np.arctanh(a),
        "expm1(x)": np.expm1(a),
        "log1p(x)": np.log1p(a),
        "log10(y)": np.log10(b),
        "exp(y)": np.exp(b),
        "pow(y, x)": b**a,
        "hypot(x, y)": np.hypot(a, b),
        "erfc(x)": erfc(a),
        "rsqrt(y)": 1 / np.sqrt(b),
        "fmod(y, x)": np.fmod(b, a),
    }
    expected = {f"libdevice.{call}": values for call, values in expected.items()}
    evaluate(device, {"x": x, "y": y}, narrowed(expected, dtype), ulps=8, typed=True, helpers=LIBDEVICE)


@case("libdevice")
def libdevice_exact(device):
    x = (device.random.integers(-40, 40, 128) / 4).astype("float32")
    y = x.copy()
    y[:3] = [np.nan, np.inf, -np.inf]
    expected = {
        "libdevice.trunc(x)": np.trunc(x),
        "libdevice.nearbyint(x)": np.rint(x),
        "libdevice.round(x)": np.trunc(x + np.copysign(0.5, x)),
        "libdevice.llrint(x)": np.rint(x).astype("int64"),
        "libdevice.copysign(x, -x)": -x,
        "libdevice.isnan(y)": np.isnan(y),
        "libdevice.isinf(y)": np.isinf(y),
        "libdevice.signbit(x) != 0": np.signbit(x),
    }
    evaluate(device, {"x": x, "y": y}, expected, helpers=LIBDEVICE)


def philox(seed, counters):
    """Philox-4x32 with ten rounds (Salmon et al., "Parallel random numbers: as easy as 1, 2, 3")."""
    word = 2**32 - 1
    state, key = [counters.astype("uint64"), *np.zeros((3, len(counters)), "uint64")], [seed & word, seed >> 32]
    for _ in range(10):
        first, second = state[0] * 0xD2511F53, state[2] * 0xCD9E8D57
        state = [(second >> 32) ^ state[1] ^ key[0], second & word, (first >> 32) ^ state[3] ^ key[1], first & word]
        key = [(key[0] + 0x9E3779B9) & word, (key[1] + 0xBB67AE85) & word]
    return np.array(state, "uint32")


RANDOM = """
@triton.jit
def kernel(words, uniform, normal, seed):
    index = tl.program_id(0) * 1024 + tl.arange(0, 1024)
    four = tl.randint4x(seed, index)
    for i in tl.static_range(4):
        tl.store(words + i * 4096 + index, four[i])
    tl.store(uniform + index, tl.rand(seed, index))
    tl.store(normal + index, tl.randn(seed, index))
"""


@case(seed=(42, 1, 2**40 + 7))
def random_numbers(device, seed):
    words, flat, normal = blank("uint32", (4, 4096)), blank("float32", 4096), blank("float32", 4096)
    device.launch(define(RANDOM), 4, words, flat, normal, seed)
    assert_same(words, philox(seed, np.arange(4096)))
    assert 0 <= flat.min() and flat.max() < 1
    quantiles = np.linspace(0, 1, 4096)
    assert_within(np.sort(flat), quantiles, 0.03, "the uniform distribution")
    assert_within((1 + erf(np.sort(normal) / 2**0.5)) / 2, quantiles, 0.03, "the normal distribution")
