"""Conversions between types."""

import ml_dtypes
import numpy as np

from tritium.tools.conformance.registry import case
from tritium.tools.conformance.source import evaluate
from tritium.tools.conformance.values import FLOAT8S, FLOATS, INTEGERS, sample, type_name


def to(dtype, options=""):
    return f"x.to({type_name(dtype)}{options})"


def floats(device):
    return [dtype for dtype in FLOATS if dtype != "float64" or device.supports("fp64")]


def grid(dtype):
    """Every finite value of a narrow float type that is not negative, in order."""
    size = np.dtype(dtype).itemsize
    values = np.arange(2 ** (8 * size - 1), dtype=f"u{size}").view(dtype).astype("float64")
    return values[np.isfinite(values)]


def rounded(x, dtype, rounding):
    """One rounding to a narrow type, saturating at its largest finite value."""
    points, size = grid(dtype), abs(np.nan_to_num(x.astype("float64"), posinf=1e300, neginf=-1e300))
    low = np.searchsorted(points, size, "right") - 1
    high = np.minimum(low + 1, len(points) - 1)
    above, below = points[high] - size, size - points[low]
    up = ((above < below) | ((above == below) & (high % 2 == 0))) & (rounding == "rtne")
    return np.where(x != x, np.nan, np.copysign(points[np.where(up, high, low)], x.astype("float64"))).astype(dtype)


def awkward(device, source, target, size=1024):
    """Values of the source type on, just beside and halfway between the values of the target type."""
    points = grid(target)
    index = device.random.integers(0, len(points) - 1, size)
    fraction = device.random.choice([0, 0.5, 0.5 - 2**-12, 0.5 + 2**-12, 0.3, 0.9], size)
    values = (points[index] + fraction * (points[index + 1] - points[index])) * device.random.choice([-1, 1], size)
    return values.astype(source)


@case(source=(*INTEGERS, "bool"))
def from_integer(device, source):
    x = sample(device.random, source, 256)
    expected = {to(target): x.astype(target) for target in (*INTEGERS, "bool")}
    evaluate(device, {"x": x}, expected)
    # float32 holds these exactly, so that the reference rounds only once on its way to a narrower type.
    x = x >> max(8 * x.itemsize - 24, 0) if source != "bool" else x
    evaluate(device, {"x": x}, {to(target): x.astype("float32").astype(target) for target in floats(device)})


@case(target=("float16", "bfloat16"))
def neighbours_with_different_fields_to_float(device, target):
    x = sample(device.random, "int32", 1024)
    fields = x & 3 << np.arange(1024) % 2 * 2 & 13
    expression = f"(x & 3 << tl.arange(0, 1024) % 2 * 2 & 13).to({type_name(target)})"
    evaluate(device, {"x": x}, {expression: fields.astype("float32").astype(target)})


@case(source=("int32", "uint32", "int64", "uint64"))
def large_integer_to_float(device, source):
    x = sample(device.random, source, 256)
    evaluate(device, {"x": x}, {to(target): x.astype(target) for target in floats(device) if target[-2:] != "16"})


@case(source=FLOATS)
def float_to_integer(device, source):
    x = device.random.uniform(-127, 127, 256).astype(source)
    x[:4] = [0.0, -0.0, 0.5, -0.5]
    wide = x.astype("float64")
    expected = {to(target): wide.astype(target) for target in INTEGERS if target.startswith("int")}
    expected |= {f"tl.abs(x).{to(target)[2:]}": abs(wide).astype(target) for target in INTEGERS if target[0] == "u"}
    evaluate(device, {"x": x}, expected | {"x.to(tl.int1)": wide != 0})


@case()
def large_float_to_integer(device):
    x = device.random.uniform(2**31, 2**32 - 512, 128).astype("float32")
    expected = {"x.to(tl.uint32)": x.astype("uint32"), "(x * -1024).to(tl.int64)": (x * -1024).astype("int64")}
    evaluate(device, {"x": x}, expected | {"(x * 4294967296.0).to(tl.uint64)": (x * 2.0**32).astype("uint64")})


@case(source=FLOATS)
def between_floats(device, source):
    x = np.concatenate([awkward(device, "float32", target, 512) for target in ("float16", "bfloat16")]).astype(source)
    x[:6] = [np.nan, np.inf, -np.inf, -0.0, 65520, -65519]
    exact = x.astype("float32")
    evaluate(device, {"x": x}, {to(target): exact.astype(target) for target in floats(device)}, signed_zeros=True)


@case(target=("float16", "bfloat16"))
def toward_zero(device, target):
    x = awkward(device, "float32", target)
    x[:2] = [np.finfo("float32").max, np.nan]
    evaluate(device, {"x": x}, {to(target, ", fp_downcast_rounding='rtz'"): rounded(x, target, "rtz")})


@case(source=FLOAT8S)
def from_float8(device, source):
    x = np.arange(256, dtype="uint8").view(source)
    expected = {to(target): x.astype("float32").astype(target) for target in ("float32", "float16", "bfloat16")}
    evaluate(device, {"x": x}, expected, signed_zeros=True)


@case(target=FLOAT8S, source=("float32", "float16", "bfloat16"), rounding=("rtne", "rtz"))
def to_float8(device, target, source, rounding):
    x = awkward(device, source, target)
    x[:6] = [np.nan, np.inf, -np.inf, 0.0, float(ml_dtypes.finfo(target).max) * 1.1, -60000]
    evaluate(device, {"x": x}, {to(target, f", fp_downcast_rounding={rounding!r}"): rounded(x, target, rounding)})


@case("fp8")
def float8_with_bias_15(device):
    device.require_choice("supported_fp8_dtypes", "fp8e4b15")
    x = np.arange(256, dtype="uint8")
    x[(x & 0x7F) == 0x7F] = 0
    values = (x.view("float8_e4m3fn").astype("float32") / 256).astype("float16")
    expected = {
        "x.to(tl.float8e4b15, bitcast=True).to(tl.float16)": values,
        "values.to(tl.float8e4b15).to(tl.uint8, bitcast=True)": x,
    }
    evaluate(device, {"x": x, "values": values}, expected)


@case(types=(("float32", "int32"), ("bfloat16", "uint16"), ("float16", "int16"), ("float64", "uint64")))
def bit_casts(device, types):
    x = sample(device.random, types[0], 128)
    bits, cast = x.view(types[1]), to(types[1], ", bitcast=True")
    flipped = (bits ^ bits.dtype.type(1)).view(types[0])
    evaluate(device, {"x": x}, {cast: bits, f"({cast} ^ 1).to(x.dtype, bitcast=True)": flipped}, typed=True)


@case()
def narrowing_is_not_undone(device):
    x, n = sample(device.random, "float32", 128), sample(device.random, "int32", 128)
    expected = {
        "x.to(tl.bfloat16).to(tl.float32)": x.astype("bfloat16").astype("float32"),
        "x.to(tl.float16).to(tl.float32) * 2": x.astype("float16").astype("float32") * 2,
        "(x * 8).to(tl.int32).to(tl.float32)": np.trunc(x * 8),
        "n.to(tl.int8).to(tl.int32)": n.astype("int8").astype("int32"),
        "n.to(tl.uint16).to(tl.int64)": n.astype("uint16").astype("int64"),
        "(n + n).to(tl.int64)": (n + n).astype("int64"),
        "n.to(tl.int16).to(tl.uint32)": n.astype("int16").astype("uint32"),
    }
    evaluate(device, {"x": x, "n": n}, expected, typed=True)
