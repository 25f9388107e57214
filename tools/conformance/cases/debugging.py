"""Printing, assertions and the checked mode."""

import ctypes
import os
import sys
import tempfile
from contextlib import contextmanager

import numpy as np

import tritium as triton
import tritium.language as tl
from tritium import knobs
from tritium.errors import OutOfResources
from tritium.tools.conformance.device import Unsupported
from tritium.tools.conformance.registry import case
from tritium.tools.conformance.source import define, offsets
from tritium.tools.conformance.values import WARPS, assert_same, blank


@contextmanager
def captured(lines):
    """Collects what is written to standard output and error, by Python or by a driver."""

    def flush():
        sys.stdout.flush()
        sys.stderr.flush()
        ctypes.CDLL(None).fflush(None)

    flush()
    originals, streams = [os.dup(1), os.dup(2)], (sys.stdout, sys.stderr)
    with tempfile.TemporaryFile("a+") as file:
        try:
            sys.stdout = sys.stderr = file
            os.dup2(file.fileno(), 1)
            os.dup2(file.fileno(), 2)
            yield
        finally:
            flush()
            sys.stdout, sys.stderr = streams
            for number, original in enumerate(originals, 1):
                os.dup2(original, number)
                os.close(original)
            file.seek(0)
            lines += file.read().splitlines()


def check_print(device, arguments, x, expected, programs=1, **options):
    kernel = define(f"""
@triton.jit
def kernel(pointer):
    x = tl.load(pointer + {offsets(x.shape)})
    tl.device_print({arguments})
""")
    lines = []
    with captured(lines):
        device.launch(kernel, programs, x, **options)
    printed, expected = sorted(line for line in lines if line.startswith("pid")), sorted(expected)
    assert printed == expected, (
        f"printed {len(printed)} lines from {printed[:2]}, not {len(expected)} from {expected[:2]}"
    )


@case(
    "print",
    dtype=("int32", "float32", "uint32", "int8", "float16", "int64", "uint8"),
    size=(16, 128, 12),
    warps=WARPS[:2],
)
def print_each_element_once(device, dtype, size, warps):
    x = (np.arange(size) - 3).astype(dtype)
    texts = [f"{value:f}" if "float" in dtype else str(value) for value in x.tolist()]
    width = len(str(size - 1))
    expected = [f"pid (0, 0, 0) idx ({i:{width}}) x: {text}" for i, text in enumerate(texts)]
    check_print(device, "'x', x", x, expected, num_warps=warps)


@case("print")
def print_several_operands(device):
    x = np.arange(32, dtype="int32").reshape(2, 16)
    expected = [
        f"pid ({program}, 0, 0) idx ({i}, {j:2}) pair: (operand {n}) {x[i, j] + n}"
        for program in range(2)
        for i, j in np.ndindex(2, 16)
        for n in range(2)
    ]
    check_print(device, "'pair', x, x + 1", x, expected, programs=2)


@case("print")
def print_scalars_and_text(device):
    x = np.array(-2, "int16")
    check_print(device, "'x', x, hex=True", x, ["pid (0, 0, 0) idx () x: 0xfffe"])
    check_print(device, """'100%s "sure" %n', x""", x, ['pid (0, 0, 0) idx () 100%s "sure" %n: -2'])
    check_print(device, "'no operands'", x, ["pid (0, 0, 0) no operands"])


@case("print", dtype=("float16", "float32", "float64"))
def print_floats_exactly(device, dtype):
    texts = ["0x1p+0", "-0x1.8p+1", "-0x0p+0", "0x1.004p-3"]
    x = np.array([float.fromhex(text) for text in texts], dtype)
    check_print(device, "'x', x, hex=True", x, [f"pid (0, 0, 0) idx ({i}) x: {text}" for i, text in enumerate(texts)])


def failure_text(device, *launch, **options):
    """All that a launch which must fail has raised and printed."""
    lines = []
    try:
        with captured(lines):
            device.launch(*launch, **options)
    except (Unsupported, OutOfResources):
        raise
    except Exception as error:
        return "\n".join([str(error), *lines])
    raise AssertionError("the launch succeeded")


@triton.jit
def _asserting(out, x):
    index = tl.arange(0, 128)
    value = tl.load(x + index)
    tl.device_assert(value >= 0, 'x is 100%s "negative"')
    tl.store(out + index, value + value)


@case("assert", debug=(True, False))
def assert_that_holds_or_is_off(device, debug):
    is_off = not debug and device.backend is not None  # The interpreter always asserts.
    x, out = np.arange(128, dtype="int32") - 5 * is_off, blank("int32", 128)
    device.launch(_asserting, 1, out, x, debug=debug)
    assert_same(out, 2 * x)


@case("assert")
def assert_that_fails(device):
    text = failure_text(device, _asserting, 1, blank("int32", 128), 126 - np.arange(128, dtype="int32"), debug=True)
    for part in ('x is 100%s "negative"', "debugging.py", "_asserting"):
        assert part in text, f"{part!r} is missing from {text!r}"


@case("assert")
def overflow_in_debug_mode(device):
    text = failure_text(device, _asserting, 1, blank("int32", 128), np.full(128, 2**30, "int32"), debug=True)
    assert "overflow" in text, text


@triton.jit
def _reaching(out, table, stride, size):
    index = tl.arange(0, 64)
    tl.store(out + index, tl.load(table + tl.program_id(0) * stride + index, index < size), tl.program_id(0) == 0)


@case("assert")
def checked_mode(device):
    out, table = blank("float32", 64), np.arange(50, dtype="float32")
    with knobs.runtime.scope():
        knobs.runtime.check = True
        device.launch(_reaching, 1, out, table, 4096, 50)
        assert_same(out[:50], table)
        text = failure_text(device, _reaching, 2, out, table, 4096, 2)
    for part in ("table", "debugging.py", "409"):
        assert part in text, f"{part!r} is missing from {text!r}"
