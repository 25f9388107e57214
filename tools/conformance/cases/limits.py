"""Bounds, counters and masks at the limits of their types."""

import re
import textwrap

import numpy as np

import tritium as triton
import tritium.language as tl
from tritium.tools.conformance.cases.dots import product
from tritium.tools.conformance.registry import case
from tritium.tools.conformance.source import define
from tritium.tools.conformance.values import assert_same, blank, whole

LOWEST, HIGHEST = -(2**63), 2**63 - 1


@triton.jit
def _between(out, x, low, high):
    i = tl.program_id(0) * 64 + tl.arange(0, 64)
    tl.store(out + i, tl.load(x + i, (i >= low) & (i <= high), 0.0))


@case(bounds=((0, HIGHEST), (-HIGHEST, 99), (LOWEST, HIGHEST), (HIGHEST, HIGHEST), (LOWEST, LOWEST), (2**40, 5)))
def a_mask_with_no_bound(device, bounds):
    x, out = np.arange(1, 129, dtype="float32"), blank("float32", 128)
    device.launch(_between, 2, out, x, *bounds)
    assert_same(out, x * np.array([bounds[0] <= i <= bounds[1] for i in range(128)]))


@triton.jit
def _some_rows(out, a, b, counters, last, K, WAY: tl.constexpr):
    i, total = tl.arange(0, 64), tl.zeros((64, 64), tl.float32)
    row, mask = i[:, None], None
    if WAY == "argument":
        mask = row <= last
    elif WAY == "loaded":
        mask = row <= tl.load(counters)
    elif WAY == "difference":
        row += tl.load(counters) - tl.load(counters + 1)
    elif WAY == "rebased":
        row = row + tl.load(counters) - (2**31 - 5)
    elif WAY == "doubled":
        row += tl.load(counters) * 2 + 2
    else:
        row = (row + tl.load(counters) - tl.load(counters + 1)).to(tl.int64)
    for k in range(0, K, 64):
        total += tl.dot(tl.load(a + row * K + (k + i), mask), tl.load(b + (k + i)[:, None] * 64 + i))
    tl.store(out + i[:, None] * 64 + i, total)


@case("dot", last=(LOWEST, HIGHEST, 2**40), way=("loaded", "argument"))
def a_dot_under_a_mask_with_no_bound(device, last, way):
    a, b = whole(device.random, "float16", (64, 256)), whole(device.random, "float16", (256, 64))
    out = blank("float32", (64, 64))
    device.launch(_some_rows, 1, out, a, b, np.array([last]), last, 256, way)
    assert_same(out, product(a, b) * (last > 0))


WRAPPED = np.array([-(2**31) + 3, 2**31 - 5], "int32")
"""The head of a ring buffer, eight places past its tail."""


@case("dot", way=("difference", "rebased", "doubled", "widened"))
def a_dot_at_the_difference_of_wrapped_counters(device, way):
    a, b = whole(device.random, "float16", (72, 256)), whole(device.random, "float16", (256, 64))
    out = blank("float32", (64, 64))
    device.launch(_some_rows, 1, out, a, b, WRAPPED.copy(), 0, 256, way)
    assert_same(out, product(a[8:], b))


@triton.jit
def _at_difference(out, x, counters, head, tail):
    i = tl.arange(0, 64)
    tl.store(out + i, tl.load(x + (tl.load(counters) - tl.load(counters + 1)) + i))
    tl.store(out + 64 + i, tl.load(x + (head - tail) + i))


@case()
def loads_at_the_difference_of_wrapped_counters(device):
    x, out = np.arange(72, dtype="float32"), blank("float32", (2, 64))
    device.launch(_at_difference, 1, out, x, WRAPPED.copy(), *WRAPPED.tolist())
    assert_same(out, [x[8:], x[8:]])


@triton.jit
def _indices(out, start, stop, STEP: tl.constexpr):
    count = 0
    for i in range(start, stop, STEP):
        tl.store(out + count, i - start)
        count += 1


@case(
    bounds=(
        (2**31 - 10, 2**31 - 1, 4),
        (HIGHEST - 9, HIGHEST, 4),
        (HIGHEST - 1, HIGHEST + 5, 2),
        (HIGHEST + 3, HIGHEST - 2, -2),
        (HIGHEST + 3, 5, 1),
        (5, 0, 2**64 - 1),
        (0, 5, HIGHEST + 2),
    )
)
def a_loop_with_a_constant_step(device, bounds):
    out, visited = np.zeros(8, "int64"), [i - bounds[0] for i in range(*bounds)]
    device.launch(_indices, 1, out, *bounds)
    assert_same(out, visited + [0] * (8 - len(visited)))


@triton.jit
def _stepping_rows(out, a, b, counters, steps, rows, CARRIED: tl.constexpr):
    i, total, first = tl.arange(0, 64), tl.zeros((64, 64), tl.float32), 0
    step = tl.load(counters) - tl.load(counters + 1)
    for j in range(steps):
        row = first + i[:, None] if CARRIED else (j * step + i[:, None]).to(tl.int64)
        total += tl.dot(tl.load(a + row * 64 + i, row < rows), tl.load(b + (j * 64 + i[:, None]) * 64 + i))
        first += step
    tl.store(out + i[:, None] * 64 + i, total)


@case("dot", carried=(True, False))
def a_masked_loop_that_steps_by_such_a_difference(device, carried):
    a, b, out = (
        whole(device.random, "float16", (256, 64)),
        whole(device.random, "float16", (256, 64)),
        blank("float32", (64, 64)),
    )
    device.launch(_stepping_rows, 1, out, a, b, WRAPPED.copy(), 4, 72, carried)
    a[72:] = 0
    assert_same(out, sum(product(a[8 * j :][:64], b[64 * j :][:64]) for j in range(4)))


OPENINGS = {"for": "for k{0} in range(count):", "while": "k{0} = count\nwhile k{0} > 0:\n k{0} -= 1"}


@case(nest=(("while", 19), ("for", 14)))
def deeply_nested_loops(device, nest):
    """A target may have a stated limit on `while` loops."""
    kind, depth = nest
    loops = "\n".join(textwrap.indent(OPENINGS[kind].format(level), " " * (level + 1)) for level in range(depth))
    body = f" i = tl.arange(0, 64)\n x = i\n{loops}\n{' ' * (depth + 1)}x += i + 1\n tl.store(out + i, x)"
    out = blank("int32", (64,))
    kernel = define(f"@triton.jit(do_not_specialize=['count'])\ndef kernel(out, count):\n{body}\n")
    try:
        device.launch(kernel, 1, out, 1)
    except triton.CompilationError as error:
        assert kind == "while" and re.search(r"nested more than \d+ deep", error.message), error
    else:
        assert_same(out, 2 * np.arange(64) + 1)
