"""The errors of the vectorised functions, as docs/cpu.md states them, and the exactness of conversions."""

import math

import ml_dtypes
import numpy as np
import pytest

import tritium
import tritium.language as tl
from tritium.ir import core
from tritium.ir.tile import numerics
from tritium.language.extra import libdevice

REFERENCES = {
    "exp": (np.exp, 1.5),
    "exp2": (np.exp2, 1.5),
    "log": (np.log, 1.5),
    "log2": (np.log2, 2),
    "sin": (np.sin, 2),
    "cos": (np.cos, 2),
    "tanh": (np.tanh, 2),
    "erf": (np.vectorize(math.erf), 1.5),
    "rsqrt": (lambda x: 1 / np.sqrt(x), 1.5),
}


@tritium.jit
def apply(out, x, NAME: tl.constexpr):
    index = tl.program_id(0) * 1024 + tl.arange(0, 1024)
    tl.store(out + index, getattr(libdevice if NAME == "tanh" else tl, NAME)(tl.load(x + index)))


def floats(count):
    """Evenly spread over all bit patterns, after the special values."""
    bits = (np.arange(count, dtype=np.uint64) * (2**32 // count - 1)).astype(np.uint32)
    x = bits.view(np.float32)
    x[:8] = [0.0, -0.0, np.inf, -np.inf, np.nan, 1, 2**-149, np.finfo(np.float32).max]
    return x


@np.errstate(all="ignore")
def worst_error(name, x):
    out = np.empty_like(x)
    apply[(len(x) // 1024,)](out, x, name)
    exact = REFERENCES[name][0](x.astype(np.float64))
    rounded = exact.astype(np.float32)
    finite = np.isfinite(rounded)
    np.testing.assert_array_equal(out[~finite], rounded[~finite])
    np.testing.assert_array_equal(np.signbit(out[exact == 0]), np.signbit(exact[exact == 0]))
    return np.nanmax(np.abs(out - exact)[finite] / np.spacing(np.abs(rounded[finite])))


@pytest.mark.parametrize("count", [2**16, pytest.param(2**24, marks=pytest.mark.full)])
@pytest.mark.parametrize("name", REFERENCES)
def test_error_in_ulps(name, count, isa):
    assert worst_error(name, floats(count)) <= REFERENCES[name][1]


@pytest.mark.parametrize("rounding", ["rtne", "rtz"])
@pytest.mark.parametrize(
    ("dtype", "type"),
    [
        (np.float16, core.f16),
        (ml_dtypes.bfloat16, core.bf16),
        (ml_dtypes.float8_e4m3fn, core.f8e4m3fn),
        (ml_dtypes.float8_e5m2, core.f8e5m2),
    ],
)
@np.errstate(all="ignore")
def test_narrow_floats_round_as_in_the_interpreter(dtype, type, rounding, isa):
    @tritium.jit
    def narrow(out, x, ROUNDING: tl.constexpr):
        index = tl.program_id(0) * 1024 + tl.arange(0, 1024)
        tl.store(out + index, tl.load(x + index).to(out.dtype.element_ty, fp_downcast_rounding=ROUNDING))

    ties = np.arange(2**20, dtype=np.uint32) << 12
    x = np.concatenate([floats(2**16), ties.view(np.float32)])
    out = np.empty(len(x), dtype)
    narrow[(len(x) // 1024,)](out, x, rounding)
    np.testing.assert_array_equal(out.astype(np.float32), numerics.encode(x, type, rounding).astype(np.float32))
