"""`lower-float8` converts exactly as the interpreter does."""

import numpy as np
import pytest

from tritium.ir.core.types import FLOAT_TYPES
from tritium.ir.text import parse
from tritium.ir.tile import numerics
from tritium.ir.tile.rewrites import lower_float8
from tritium.ir.tile.tests.kernels import interpret

FORMATS = [type for type in FLOAT_TYPES.values() if type.bits == 8]


def converted(values, source, target, rounding=""):
    n = len(values)
    module = parse(f"""
      tt.func @convert(%out: !tt.ptr<{target}>, %x: !tt.ptr<{source}>) {{
        %i = tt.make_range {{start = 0 : i32, end = {n} : i32}} : tensor<{n}xi32>
        %xs = tt.splat %x : !tt.ptr<{source}> -> tensor<{n}x!tt.ptr<{source}>>
        %outs = tt.splat %out : !tt.ptr<{target}> -> tensor<{n}x!tt.ptr<{target}>>
        %from = tt.addptr %xs, %i : tensor<{n}x!tt.ptr<{source}>>, tensor<{n}xi32>
        %to = tt.addptr %outs, %i : tensor<{n}x!tt.ptr<{target}>>, tensor<{n}xi32>
        %old = tt.load %from : tensor<{n}x!tt.ptr<{source}>>
        %new = tt.fp_to_fp %old {rounding} : tensor<{n}x{source}> -> tensor<{n}x{target}>
        tt.store %to, %new : tensor<{n}x!tt.ptr<{target}>>
        tt.return
      }}""")
    lower_float8(module)
    assert "f8E" not in str(module)
    out = np.empty(n, numerics.dtype_of(FLOAT_TYPES[str(target)]))
    return interpret(module, out, values)[0]


def assert_same_floats(actual, expected):
    np.testing.assert_array_equal(actual, expected)
    np.testing.assert_array_equal(np.signbit(actual[actual == 0]), np.signbit(expected[expected == 0]))


@pytest.mark.parametrize("format", FORMATS, ids=str)
def test_every_byte_is_decoded(format):
    values = np.arange(256, dtype=np.uint8).view(numerics.dtype_of(format))
    assert_same_floats(converted(values, format, "f32"), numerics.decode(values, format))


@pytest.mark.parametrize("rounding", ["rtne", "rtz"])
@pytest.mark.parametrize("format", FORMATS, ids=str)
def test_ties_and_their_neighbours_are_encoded(format, rounding):
    values = ((np.arange(2**13) << 19)[:, None] + [-1, 0, 1, 12345]).astype(np.uint32).view(np.float32).ravel()
    with np.errstate(invalid="ignore"):
        expected = numerics.encode(values, format, rounding)
    actual = converted(values, "f32", format, f", rounding = {rounding}")
    assert_same_floats(numerics.decode(actual, format), numerics.decode(expected, format))
