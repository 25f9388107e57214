"""Branches, loops, calls and early exits. Python itself runs the same source for the reference."""

import textwrap

import numpy as np

import tritium as triton
import tritium.language as tl
from tritium.tools.conformance.registry import case
from tritium.tools.conformance.source import define
from tritium.tools.conformance.values import WARPS, assert_same, blank

PROGRAMS = {
    "branches": """
        if n > 5:
            x = x * 2
            if n % 2 == 0:
                total = 7
        elif n > 2 and n != 4:
            total = n
        else:
            x = -x
        return x + (total if n != 0 else -1)
    """,
    "nested_loops": """
        for i in range(n):
            for j in range(i, n, 2):
                x += i * j
                total += 1
            x, total = x + total, total - 1
        return x + total
    """,
    "swapped_values": """
        y = x + 1
        for i in range(n):
            x, y = y, x + y
        return x - 2 * y
    """,
    "while_loop": """
        while n > 1 or total == 0:
            n = n // 2 if n % 2 == 0 else 3 * n + 1
            x += n
            total += 1
        return x * total
    """,
    "falling_range": """
        for i in range(n, -3, -2):
            x = x * 2 + i
        for i in range(5, n):
            total += i
        return x + total
    """,
    "early_returns": """
        if n == 1:
            return x
        x += 10
        if n > 4:
            if n % 3 == 0:
                return x * n
            x += 1
        return -x
    """,
    "break": """
        for i in range(6):
            x += i
            if i == n:
                total = 100
                break
            x *= 2
        return x + total
    """,
    "continue": """
        for i in range(n):
            if i % 3 == 1:
                continue
            x += i
            if i == 3:
                continue
            total += 1
        return x * total
    """,
    "exits_from_nested_loops": """
        for i in range(5):
            for j in range(n):
                if j > i:
                    break
                if i + j == 6:
                    return x - 1000
                if j == 1:
                    continue
                x += j + 1
            total += 1
        return x + total
    """,
    "exits_from_while": """
        while True:
            total += 1
            if total % 2 == 0:
                continue
            x += total
            if total > n:
                break
            if total == 5:
                return -x
        return x + total
    """,
    "nested_choices": """
        x = x + 1 if n > 5 else (x * 2 if n > 2 else -x)
        return x + ((1 if n % 2 == 0 else 2) if n != 4 else 3)
    """,
}


@case(program=tuple(PROGRAMS), warps=WARPS[:2])
def agrees_with_python(device, program, warps):
    function = "def function(x, n, total):" + textwrap.indent(textwrap.dedent(PROGRAMS[program]), "    ")
    kernel = define(f"""
@triton.jit
{function}
@triton.jit
def kernel(out):
    index = tl.arange(0, 64)
    tl.store(out + tl.program_id(0) * 64 + index, function(index, tl.program_id(0), tl.program_id(1)))
""")
    out, scope = blank("int32", (9, 64)), {}
    device.launch(kernel, 9, out, num_warps=warps)
    exec(function, scope)
    assert_same(out, [[scope["function"](x, n, 0) for x in range(64)] for n in range(9)])


@triton.jit
def _leaves_early(out, x, limit):
    index = tl.arange(0, 128)
    if tl.program_id(0) == 2:
        return
    for step in range(5):
        total = tl.sum(tl.load(x + index) * (step + tl.program_id(0)))
        if total > limit:
            return
        tl.store(out + (tl.program_id(0) * 5 + step) * 128 + index, total)


@case(warps=WARPS[:3])
def return_stops_effects(device, warps):
    out = blank("int32", (4, 5, 128))
    device.launch(_leaves_early, 4, out, np.ones(128, "int32"), 128 * 4, num_warps=warps)
    program, step = np.ogrid[:4, :5]
    assert_same(out, np.where((program != 2) & (program + step <= 4), 128 * (program + step), 111)[..., None])


@triton.jit
def _visits(out, start, stop, step):
    count, last = 0, start - start
    for i in range(start, stop, step):
        count += 1
        last = i
    tl.store(out, count)
    tl.store(out + 1, last)


BOUNDS = (
    (3, 20, 4),
    (20, 3, -4),
    (5, 5, 2),
    (9, 2, 3),
    (2, 9, -3),
    (-7, 8, 1),
    (2**31 - 20, 2**31 - 1, 7),
    (-(2**31) + 9, -(2**31), -5),
    (-(2**31), 2**31 - 1, 2**30),
    (2**40, 2**40 + 10, 3),
)


@case(bounds=BOUNDS)
def range_bounds(device, bounds):
    out, visited = blank("int64", 2), range(*bounds)
    device.launch(_visits, 1, out, *bounds)
    assert_same(out, [len(visited), visited[-1] if visited else 0])


@triton.jit
def _hinted(out, x, count, STAGES: tl.constexpr, UNROLL: tl.constexpr):
    index = tl.arange(0, 256)
    total = tl.zeros((256,), tl.int32)
    x += index
    for step in tl.range(count, num_stages=STAGES, loop_unroll_factor=UNROLL, disable_licm=UNROLL == 3):
        total = total * 3 + tl.load(x)
        tl.store(out + step * 256 + index, total)
        x += 256
    for step in tl.static_range(2, 8, 3):
        total += step
    tl.store(out + count * 256 + index, total)


@case(count=(7, 0, 2, 16), stages=(3, None, 5), unroll=(None, 2, 3))
def loop_hints(device, count, stages, unroll):
    x, out = device.random.integers(-9, 9, (max(count, 1), 256), "int32"), blank("int32", (count + 1, 256))
    device.launch(_hinted, 1, out, x, count, stages, unroll)
    total = np.zeros(256, "int32")
    for step in range(count):
        total = total * 3 + x[step]
        assert_same(out[step], total, f"step {step}")
    assert_same(out[count], total + 7)


@triton.jit
def _guarded(out, x, divisor, count):
    total = 0
    for _ in range(count):
        total += tl.load(x + 2**24) + 100 // divisor
    if divisor != 0:
        total += 100 % divisor + tl.load(x - 2**24)
    tl.store(out, total)


@case()
def dead_code_has_no_effect(device):
    out = blank("int32", 1)
    device.launch(_guarded, 1, out, np.zeros(4, "int32"), 0, 0)
    assert_same(out, 0)


@triton.jit(noinline=True)
def _apart(out, n):
    if n > 3:
        tl.store(out + 1, n)
    return n * 2, n + 0.5


@triton.jit
def _calls_apart(out, n):
    double, more = _apart(out, n)
    tl.store(out, double + more)


@case()
def noinline(device):
    out = blank("float32", 2)
    device.launch(_calls_apart, 1, out, 5)
    assert_same(out, [15.5, 5])


@triton.jit
def _first_positive(out, x):
    for j in tl.static_range(3):
        value, place = tl.load(x + j), j
        if value > 0:
            break
    tl.store(out, place * 100 + value)


@case(found=(1, 0, 2))
def an_unrolled_loop_that_breaks_leaves_its_variables(device, found):
    out = blank("int32", 1)
    device.launch(_first_positive, 1, out, np.where(np.arange(3) == found, 7, -1).astype("int32"))
    assert_same(out, [found * 100 + 7])
