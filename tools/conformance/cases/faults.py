"""Kinds of wrong result that Triton's users have reported, or that a vendor's own tools give."""

import numpy as np

import tritium as triton
import tritium.language as tl
from tritium.tools.conformance.cases.dots import product
from tritium.tools.conformance.registry import case
from tritium.tools.conformance.source import define, evaluate
from tritium.tools.conformance.values import (
    WARPS,
    assert_same,
    assert_within,
    blank,
    quotient,
    sample,
    whole,
    with_specials,
)
from tritium.tools.tensor_descriptor import TensorDescriptor


@triton.jit
def _stepping(out, x, step):
    total = 0
    for i in range(88, -1, step):
        total += tl.load(x + i)
    tl.store(out, total)


@case()
def step_known_only_at_run_time(device):
    out = blank("int32", 1)
    device.launch(_stepping, 1, out, np.arange(1, 90, dtype="int32"), -8)
    assert_same(out, 540)


@triton.jit
def _negative_indices(out, table, shift):
    i = tl.arange(0, 1024)
    tl.store(out + i, tl.load(table + 16 + (i - 512) // 32))
    tl.store(out + 1024 + i, tl.load(table + 32 + (i - 512) % 32))
    tl.store(out + 2048 + i, tl.load(table + 32 + (i + shift) % 32))
    tl.store(out + 3072 + i, tl.load(table + 128 + i.to(tl.int8).to(tl.int32)))
    tl.store(out + 4096 + i, tl.load(table + (i + 3).to(tl.uint8).to(tl.int32)))


@case(warps=(1, 4))
def negative_and_wrapping_indices(device, warps):
    table, out, i = sample(device.random, "float32", 256), blank("float32", (5, 1024)), np.arange(1024)
    device.launch(_negative_indices, 1, out, table, -512, num_warps=warps)
    remainder = 32 + np.fmod(i - 512, 32)
    assert_same(out, table[[16 + quotient(i - 512, 32), remainder, remainder, (i + 128) % 256, (i + 3) % 256]])


@triton.jit
def _outer_sum(out, a, b):
    row, inner = tl.arange(0, 32), tl.arange(0, 16)
    x, y = tl.load(a + row[:, None] * 16 + inner[None, :]), tl.load(b + inner[:, None] * 32 + row[None, :])
    tl.store(out + row[:, None] * 32 + row[None, :], tl.sum(x[:, :, None] * y[None, :, :], 1))


@case(dtype=("float32", "float16"))
def sum_of_products_keeps_precision(device, dtype):
    a, b, out = sample(device.random, dtype, (32, 16)), sample(device.random, dtype, (16, 32)), blank(dtype, (32, 32))
    device.launch(_outer_sum, 1, out, a, b)
    assert_within(out, product(a, b, "float64"), 8 * np.finfo(dtype).eps * product(abs(a), abs(b)))


@triton.jit
def _widening(out, n):
    tl.static_assert(n.dtype == tl.int32)
    tl.store(out, n.to(tl.int64) << 40)
    tl.store(out + 1, -n // 2)
    tl.store(out + 2, (tl.full((), 100, tl.int8) + n) * 2)


@case(n=(1, 42))
def specialisation_keeps_types(device, n):
    out = blank("int64", 3)
    device.launch(_widening, 1, out, n)
    assert_same(out, [n << 40, -(n // 2), (100 + n) * 2])


@case("atomics")
def tuning_leaves_no_trace(device):
    kernel = define("""
@triton.autotune([triton.Config({"BLOCK": block}) for block in (64, 128)], key=["size"], warmup=1, rep=1)
@triton.jit
def kernel(total, x, size, BLOCK: tl.constexpr):
    index = tl.program_id(0) * BLOCK + tl.arange(0, BLOCK)
    tl.atomic_add(total, tl.sum(tl.load(x + index, index < size, other=0)))
""")
    kernel.cache.clear()
    total = np.zeros(1, "int32")
    device.launch(kernel, lambda meta: (triton.cdiv(120, meta["BLOCK"]),), total, np.ones(120, "int32"), 120)
    assert_same(total, 120)


@case()
def cumsum_of_comparisons(device):
    evaluate(device, {"x": np.ones(8, "float32")}, {"tl.cumsum(x > 0, 0)": np.arange(1, 9, dtype="int32")})


@triton.jit
def _float_extrema(highs, lows, x):
    index = tl.arange(0, 4)
    tl.atomic_max(highs + index, tl.load(x + index))
    tl.atomic_min(lows + index, -tl.load(x + index))


@case("atomics")
def atomic_max_of_negative_zero(device):
    x, lowest = np.array([-0.0, 0.0, -1.0, -np.inf], "float32"), np.finfo("float32").min
    highs, lows = np.full(4, lowest, "float32"), np.full(4, -lowest, "float32")
    device.launch(_float_extrema, 1, highs, lows, x)
    assert_same(highs, np.maximum(x, lowest), signed_zeros=True)
    assert_same(lows, np.minimum(-x, -lowest))


@case()
def changed_global(device):
    kernel = define("""
VALUE = tl.constexpr(123)

@triton.jit
def kernel(out):
    tl.store(out, VALUE)
""")
    out = blank("int32", 1)
    for value in (123, 1234):
        kernel.fn.__globals__["VALUE"] = tl.constexpr(value)
        device.launch(kernel, 1, out)
        assert_same(out, value)


@case()
def edited_function_behind_an_alias(device):
    out = blank("int32", 1)
    for value in (5, 6):
        source = f"""
@triton.jit
def helper():
    return {value}

class Namespace:
    alias = helper

@triton.jit
def kernel(out):
    tl.store(out, Namespace.alias())
"""
        device.launch(define(source), 1, out)
        assert_same(out, value)


@case("dot")
def bfloat16_dot_is_exact(device):
    a, b = whole(device.random, "bfloat16", (16, 16), 9), whole(device.random, "bfloat16", (16, 16), 9)
    evaluate(device, {"a": a, "b": b}, {"tl.dot(a, b)": product(a, b)})


@triton.jit
def _mixed_operands(c, a, b, K, SPECIALISE: tl.constexpr):
    row, inner = tl.arange(0, 128), tl.arange(0, 64)
    total = tl.zeros((128, 64), tl.float32)
    for first in tl.range(0, K, 64, warp_specialize=SPECIALISE):
        total = tl.dot(tl.load(a + row[:, None] * K + first + inner[None, :]), b.load([first, 0]), total)
    tl.store(c + row[:, None] * 64 + inner[None, :], total)


@case("dot", specialise=(True, False), warps=(4, 8))
def warp_specialisation_is_only_a_hint(device, specialise, warps):
    a, b, c = (
        whole(device.random, "float16", (128, 320)),
        whole(device.random, "float16", (320, 64)),
        blank("float32", (128, 64)),
    )
    device.launch(_mixed_operands, 1, c, a, TensorDescriptor.from_tensor(b, [64, 64]), 320, specialise, num_warps=warps)
    assert_same(c, product(a, b))


@triton.jit
def _reversing(out, x, rounds, SIZE: tl.constexpr):
    index = tl.arange(0, SIZE)
    tl.store(x + index, index)
    tl.store(out + index, tl.load(x + SIZE - 1 - index))
    for _ in range(rounds):
        tl.store(x + index, tl.load(x + (index + 1) % SIZE) + 1)
    tl.store(x, tl.load(x + SIZE - 1) + tl.load(x))
    tl.store(out + SIZE + index, tl.load(x + index) + tl.load(x))


@case(size=(1024, 32, 4), warps=(8, 4, 1))
def accesses_keep_program_order(device, size, warps):
    out, x = blank("int32", (2, size)), blank("int32", size)
    device.launch(_reversing, 1, out, x, 3, size, num_warps=warps)
    expected = np.roll(np.arange(size), -3) + 3
    expected[0] += expected[-1]
    assert_same(out, [np.arange(size)[::-1], expected + expected[0]])


@triton.jit
def _far_rows(out, x, stride):
    column = tl.arange(0, 64)
    tl.store(out + tl.program_id(0) * 64 + column, tl.load(x + tl.program_id(0) * stride + column))


@case()
def more_than_2_to_the_31_elements(device):
    """The host never touches most of the array, so it takes almost no memory there."""
    stride = 2**30 + 16
    x, out = np.zeros(2 * stride + 64, "int8"), blank("int8", (3, 64))
    rows = np.lib.stride_tricks.as_strided(x, (3, 64), (stride, 1))
    rows[...] = expected = sample(device.random, "int8", (3, 64))
    device.launch(_far_rows, 3, out, x, stride)
    assert_same(out, expected)


@case(warps=WARPS[:2])
def scan_of_a_broadcast_value(device, warps):
    expected = {"tl.flip(tl.cumsum(tl.broadcast_to(s, (32,)), 0), 0)": np.arange(32, 0, -1, dtype="float32") * 3}
    evaluate(device, {"s": np.array(3, "float32")}, expected, num_warps=warps)


@case(dtype=("int32", "int16", "int8", "int64", "uint16"))
def extrema_of_negated_integers(device, dtype):
    """NVIDIA's ptxas 12.8 and 13.0 drop the negation when they fuse two signed minima into one instruction."""
    x, y, z = (whole(device.random, dtype, 512, 120) for _ in range(3))
    expected = {
        "tl.minimum(tl.minimum(x, -y), z)": np.minimum(np.minimum(x, -y), z),
        "tl.maximum(tl.maximum(-z, 0 - x), y)": np.maximum(np.maximum(-z, -x), y),
        "tl.max(-x.reshape(64, 8), 1)": (-x).reshape(64, 8).max(1),
    }
    evaluate(device, {"x": x, "y": y, "z": z}, expected, num_warps=1)


@case(dtype=("int16", "int32", "int64", "int8"))
def the_lowest_integer_is_its_own_negation(device, dtype):
    x, y = sample(device.random, dtype, 256), (abs(whole(device.random, dtype, 256, 9)) + 2).astype(dtype)
    x[::3] = np.iinfo(dtype).min
    expected = {
        "tl.abs(x) // y": quotient(abs(x), y),
        "tl.abs(x) % y": np.fmod(abs(x), y),
        "tl.minimum(tl.abs(x), y * 0)": np.minimum(abs(x), 0),
        "(-x).to(tl.int64)": (-x).astype("int64"),
        "tl.abs(x).to(tl.int64)": abs(x).astype("int64"),
    }
    evaluate(device, {"x": x, "y": y}, expected)


@case(dtype=("float32", "float16", "float64"))
def nan_is_not_above_a_negative_number(device, dtype):
    x = with_specials(device.random, dtype, 256)
    expected = {"tl.abs(x) >= -0.5": x == x, "tl.abs(x) > -1": x == x, "tl.exp2(x.to(tl.float32)) >= 0": x == x}
    evaluate(device, {"x": x}, expected | {"tl.abs(x) * 2": abs(x) * 2})


@triton.jit
def _count_where(counts, a, b):
    tile = tl.arange(0, 16)[:, None] * 16 + tl.arange(0, 16)[None, :]
    tl.atomic_add(counts + tile, tl.dot(tl.load(a + tile), tl.load(b + tile)).to(tl.int32), mask=tile < 80)


@case("dot", "atomics", warps=(1, 4))
def a_product_that_only_some_threads_use(device, warps):
    """LLVM 22 moves AMD's matrix instruction, which needs every lane, into the branch of the mask."""
    a, b = (whole(device.random, "float16", (16, 16)) for _ in range(2))
    counts, expected = np.zeros((16, 16), "int32"), product(a, b).astype("int32")
    expected[5:] = 0
    device.launch(_count_where, 1, counts, a, b, num_warps=warps)
    assert_same(counts, expected)


@triton.jit
def _sum_corner(out, x, COLUMNS: tl.constexpr):
    row, column = tl.arange(0, 4), tl.arange(0, 32)[None, :]
    tl.store(out + row, tl.sum(tl.load(x + row[:, None] * 32 + column, (row[:, None] < 2) & (column < COLUMNS)), 1))


@case(columns=(17, 4, 21), dtype=("int32", "float32"))
def a_mask_that_is_partly_constant(device, columns, dtype):
    """With AVX2, LLVM 22 loads the vectors whose mask is false whatever the row."""
    x, out = np.arange(128, dtype=dtype).reshape(4, 32), blank(dtype, 4)
    device.launch(_sum_corner, 1, out, x, columns)
    assert_same(out, x[:, :columns].sum(1, dtype) * np.array([1, 1, 0, 0], dtype))


@case(dtype=("uint64", "int64"))
def an_or_with_half_a_word_of_ones(device, dtype):
    """LLVM 22 gives AMD's `x | -1` as `x`, when it finds the constant only after splitting 64 bits in two."""
    x, z, y = sample(device.random, dtype, 256), sample(device.random, dtype, 256), sample(device.random, "uint32", 256)
    wide = y.astype(dtype)
    expected = {
        "(x | ~y.to(x.dtype)) + (z & ~y.to(x.dtype))": (x | ~wide) + (z & ~wide),
        "~((~x & y.to(x.dtype)) - (~y.to(x.dtype) & z)) & x": ~((~x & wide) - (~wide & z)) & x,
        "(x | ~(z & 0xFFFFFFFF)) * ~(z & 0xFFFFFFFF)": (x | ~(z & 0xFFFFFFFF)) * ~(z & 0xFFFFFFFF),
        "(x | ~(z << 32)) * ~(z << 32)": (x | ~(z << 32)) * ~(z << 32),
        "tl.minimum(x, tl.program_id(0).to(x.dtype) | (tl.program_id(0) > 0).to(x.dtype))": np.minimum(x, 0),
    }
    for expression, values in expected.items():
        evaluate(device, {"x": x, "y": y, "z": z}, {expression: values})


@triton.jit
def _converted_for_an_inner_loop(out, count):
    result = tl.arange(0, 64).to(tl.float32)
    for i in range(2):
        for _ in range(count):
            result = tl.max(tl.broadcast_to(i.to(tl.float32), (64, 8)), 1)
    tl.store(out + tl.arange(0, 64), result)


@case()
def a_shared_read_that_is_unused_until_after_its_loop(device):
    """On AMD, LLVM 22 drops the wait before a loop's first barrier, though the last iteration's read is outstanding."""
    out = blank("float32", 64)
    device.launch(_converted_for_an_inner_loop, 1, out, 2)
    assert_same(out, np.ones(64))


@triton.jit
def _last_index(out, count, earlier):
    small, given = -1, earlier
    for small in range(tl.load(count)):  # noqa: B007
        pass
    for given in range(tl.load(count)):  # noqa: B007
        pass
    tl.store(out, small)
    tl.store(out + 1, given)


@case(dtype=("int64", "int32", "uint32", "int8"), count=(0, 3))
def a_loop_that_does_not_run_leaves_its_variable(device, dtype, count):
    out = blank("int64", 2)
    device.launch(_last_index, 1, out, np.array([count], dtype), 2**40)
    assert_same(out, [2, 2] if count else [-1, 2**40])


@case(dtype=("int32", "float32"))
def a_number_or_a_default(device, dtype):
    x = np.array([5, 0, -3, 0], dtype)
    evaluate(device, {"x": x}, {"x or 9": np.where(x, x, 9), "x and 7": np.where(x, 7, x), "x or 0": x})


@triton.jit
def _flagged(out, x, FLAG: tl.constexpr):
    if tl.load(x) or FLAG:
        first = 1
    tl.store(out, first + (2 if tl.load(x) and FLAG else 0))


@case()
def a_number_and_a_constant_as_a_condition(device):
    out = blank("int32", 1)
    device.launch(_flagged, 1, out, np.ones(1, "uint8"), 256)
    assert_same(out, [3])


@triton.jit
def _scaled_high_words(out, x, multiplier, scale, steps):
    index = tl.arange(0, 128)
    for step in range(steps):
        word = tl.load(x + step * 128 + index)
        tl.store(out + step * 256 + index, word - tl.umulhi(word, multiplier.to(tl.uint32)) * scale.to(tl.uint32))
        tl.store(out + step * 256 + 128 + index, (word & 1023) % scale.to(tl.uint32))


@case()
def high_word_of_a_product_times_an_invariant(device):
    x, out = device.random.integers(0, 2**32, (3, 128), np.uint32), blank("uint32", (3, 2, 128))
    device.launch(_scaled_high_words, 1, out, x, 123456789, 97, 3)
    high = (x.astype(np.uint64) * 123456789 >> 32).astype(np.uint32)
    assert_same(out, np.stack([x - high * np.uint32(97), (x & 1023) % 97], 1))
