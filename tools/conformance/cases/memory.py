"""Loads and stores through pointers and block pointers."""

import numpy as np

import tritium as triton
import tritium.language as tl
from tritium.tools.conformance.registry import case
from tritium.tools.conformance.values import (
    FLOAT8S,
    NUMBERS,
    WARPS,
    WIDTHS,
    assert_same,
    blank,
    sample,
    whole,
)


@triton.jit
def _copy(out, padded, zeroed, x, size, BLOCK: tl.constexpr):
    index = tl.program_id(0) * BLOCK + tl.arange(0, BLOCK)
    tl.store(out + index, tl.load(x + index, mask=index < size), mask=index < size)
    tl.store(padded + index, tl.load(x + index, mask=index < size, other=1.0))
    tl.store(zeroed + index, tl.load(x + index, mask=index < size))


@case(dtype=(*NUMBERS, "bool", *FLOAT8S[:2]), size=(1000, 1024, 1, 1008, 37), block=(512, 16, 2048))
def masked_tail(device, dtype, size, block):
    x, programs = sample(device.random, dtype, size), triton.cdiv(size, block)
    out, padded, zeroed = (blank(dtype, programs * block) for _ in range(3))
    device.launch(_copy, programs, out, padded, zeroed, x, size, block)
    tail = programs * block - size
    assert_same(out, np.concatenate([x, blank(dtype, tail)]), "masked store")
    assert_same(padded, np.concatenate([x, np.ones(tail, dtype)]), "other")
    assert_same(zeroed, np.concatenate([x, np.zeros(tail, dtype)]), "no other")


@triton.jit
def _rows(out, x, out_stride, stride, columns, BLOCK: tl.constexpr):
    row = tl.program_id(0)
    for first in range(0, columns, BLOCK):
        column = first + tl.arange(0, BLOCK)
        value = tl.load(x + row * stride + column, mask=column < columns, other=0)
        tl.store(out + row * out_stride + column, value + (column % 2).to(value.dtype), mask=column < columns)


@case(dtype=WIDTHS, columns=(1501, 1024, 7, 2050), skip=(0, 1, 3, 8), warps=WARPS[:2])
def unaligned_rows(device, dtype, columns, skip, warps):
    """Neither the base nor the stride is a multiple of a vector's size."""
    x = whole(device.random, dtype, 9 * columns + skip, 50)[skip:].reshape(9, columns)
    out = blank(dtype, (9, columns + 2))
    expected = out.copy()
    expected[:, 1:-1] = x + np.arange(columns) % 2
    device.launch(_rows, 9, out.ravel()[1:], x, columns + 2, columns, columns, 1024, num_warps=warps)
    assert_same(out, expected)


@triton.jit
def _row_totals(out, x, stride, columns, BLOCK: tl.constexpr):
    x += tl.program_id(0) * stride
    total, peak = 0.0, float("-inf")
    for first in range(0, columns, BLOCK):
        column = first + tl.arange(0, BLOCK)
        value = tl.load(x + column, mask=column < columns, other=-1.0).to(tl.float32)
        total += tl.sum(value) * (first // BLOCK + 1)
        peak = tl.maximum(peak, tl.max(value + column))
    tl.store(out + tl.program_id(0) * 2 + tl.arange(0, 2), tl.join(total, peak))


@case(dtype=("bfloat16", "float32", "int8"), columns=(5003, 2048, 5, 1025), warps=WARPS)
def unaligned_reductions(device, dtype, columns, warps):
    x, out = whole(device.random, dtype, (9, columns), 50), blank("float32", (9, 2))
    device.launch(_row_totals, 9, out, x, columns, columns, 1024, num_warps=warps)
    padded = np.pad(x.astype("float64"), [(0, 0), (0, -columns % 1024)], constant_values=-1)
    column = np.arange(padded.shape[1])
    assert_same(out, np.stack([(padded * (column // 1024 + 1)).sum(1), (padded + column).max(1)], 1))


@triton.jit
def _tile(out, x, rows, columns, row_stride, column_stride, BLOCK_M: tl.constexpr, BLOCK_N: tl.constexpr):
    row = tl.program_id(0) * BLOCK_M + tl.arange(0, BLOCK_M)[:, None]
    column = tl.program_id(1) * BLOCK_N + tl.arange(0, BLOCK_N)[None, :]
    inside = (row < rows) & (column < columns)
    tl.store(out + row * columns + column, tl.load(x + row * row_stride + column * column_stride, inside), inside)


VIEWS = {
    "window": lambda x: x[3:51, 16:96],
    "transposed": lambda x: x.T[:80, :50],
    "stepped": lambda x: x[::2, ::3],
    "reversed": lambda x: x[::-1, ::-1],
    "repeated": lambda x: np.lib.stride_tricks.as_strided(x, (40, 48), (0, x.itemsize)),
}


@case(view=tuple(VIEWS), dtype=WIDTHS, block=((32, 64), (4, 16), (64, 2)), warps=WARPS[:3])
def strided_tile(device, view, dtype, block, warps):
    base = sample(device.random, dtype, (64, 112))
    x = VIEWS[view](base)
    out = blank(dtype, x.shape)
    grid = tuple(map(triton.cdiv, x.shape, block))
    device.launch(_tile, grid, out, x, *x.shape, *(s // x.itemsize for s in x.strides), *block, num_warps=warps)
    assert_same(out, x)


@triton.jit
def _indirect(gathered, scattered, x, order, keep, SIZE: tl.constexpr, WIDTH: tl.constexpr):
    row, column = tl.arange(0, SIZE)[:, None], tl.arange(0, WIDTH)[None, :]
    place, wanted = tl.load(order + row), tl.load(keep + row)
    value = tl.load(x + place * WIDTH + column, mask=wanted, other=(row + column).to(x.dtype.element_ty))
    tl.store(gathered + row * WIDTH + column, value)
    tl.store(scattered + place * WIDTH + column, tl.load(x + row * WIDTH + column), mask=wanted)


@case(dtype=WIDTHS, width=(32, 1, 4), index=("int32", "int64", "uint8"))
def gather_and_scatter(device, dtype, width, index):
    x, keep = sample(device.random, dtype, (64, width)), sample(device.random, "bool", 64)
    order = device.random.permutation(64).astype(index)
    if index == "uint8":
        order = (device.random.permutation(64) % (256 // width)).astype(index)
        keep &= np.arange(64) == np.argmax(order[:, None] == order[None, :], 1)
    gathered, scattered, expected = (blank(dtype, x.shape) for _ in range(3))
    device.launch(_indirect, 1, gathered, scattered, x, order, keep, 64, width)
    assert_same(gathered, np.where(keep[:, None], x[order], np.add.outer(range(64), range(width)).astype(dtype)))
    expected[order[keep]] = x[keep]
    assert_same(scattered, expected)


@triton.jit
def _patterns(out, x, bound):
    index = tl.arange(0, 512)
    value = tl.load(x + index)
    tl.store(out + index, value, mask=index >= bound)
    tl.store(out + 512 + index, value, mask=index <= bound)
    tl.store(out + 1024 + index, value, mask=index % 3 == 0)
    tl.store(out + 1536 + index, value, mask=(index // 2) % 2 == 1)
    tl.store(out + 2048 + index, value, mask=bound > index)
    tl.store(out + 2560 + index, value, mask=(index != bound) & (bound > 0))
    tl.store(out + 3072 + index, value, mask=(index - bound < 0) | (-index < -500))


@case(bound=(32, 33, -16, 1), dtype=WIDTHS[:3])
def mask_patterns(device, bound, dtype):
    x, out, i = sample(device.random, dtype, 512), blank(dtype, (7, 512)), np.arange(512)
    masks = [
        i >= bound,
        i <= bound,
        i % 3 == 0,
        i // 2 % 2 == 1,
        bound > i,
        (i != bound) & (bound > 0),
        (i < bound) | (i > 500),
    ]
    device.launch(_patterns, 1, out, x, bound, num_warps=1)
    assert_same(out, np.where(masks, x, blank(dtype, 1)))


@triton.jit
def _scalars(out, x, size):
    program = tl.program_id(0)
    value = tl.load(x + program, mask=program < size, other=5)
    tl.store(out + program, value, mask=program != 1)
    tl.store(out + 8 + program * 64 + tl.arange(0, 64), value)


@case(dtype=WIDTHS)
def scalars(device, dtype):
    x, out = sample(device.random, dtype, 5), blank(dtype, 8 + 8 * 64)
    device.launch(_scalars, 8, out, x, 5)
    values = np.concatenate([x, np.full(3, 5, dtype)])
    assert_same(out[:8], np.where(np.arange(8) != 1, values, blank(dtype, 1)))
    assert_same(out[8:], values.repeat(64))


@triton.jit
def _hinted(out, x, first, LOAD: tl.constexpr, STORE: tl.constexpr, EVICT: tl.constexpr):
    tl.assume(first >= 0)
    index = tl.max_contiguous(tl.multiple_of(first + tl.arange(0, 256), 8), 256)
    inside = tl.max_constancy(index < 208, 8)
    value = tl.load(x + index, inside, cache_modifier=LOAD) + tl.load(x + index, inside, eviction_policy=EVICT)
    tl.store(out + index, value + tl.load(x + index, inside, volatile=True), inside, cache_modifier=STORE)
    tl.debug_barrier()
    tl.store(out + 256 + index, value, inside, eviction_policy=EVICT)


@case(hints=((".ca", ".wb", "evict_first"), (".cg", ".cg", "evict_last"), (".cv", ".cs", ""), ("", ".wt", "")))
def hints_change_nothing(device, hints):
    x, out = whole(device.random, "float32", 256), blank("float32", (2, 256))
    device.launch(_hinted, 1, out, x, 8, *hints)
    assert_same(out[:, 8:208], [3 * x[8:208], 2 * x[8:208]])


@triton.jit
def _through_addresses(out, table, x, y, choice):
    index = tl.arange(0, 64)
    tl.store(table, y.to(tl.int64))
    tl.debug_barrier()
    stored = tl.load(table).to(tl.pointer_type(tl.float32))
    tl.store(out + index, tl.load(stored + index))
    tl.store(out + 64 + index, tl.load(tl.where(index % 3 == 0, x + index, y + index)))
    tl.store(out + 128 + index, tl.load(((x + index).to(tl.int64) + 4).to(x.dtype), mask=index < 63, other=0))
    tl.store(out + 192 + index, tl.load((x if choice > 5 else y) + index))
    tl.store(out + 256 + index, tl.load(tl.load(table.to(tl.pointer_type(y.dtype))) + index))


@case("raw_pointers", choice=(2, 7))
def addresses_as_values(device, choice):
    x, y, out = sample(device.random, "float32", 64), sample(device.random, "float32", 64), blank("float32", (5, 64))
    device.launch(_through_addresses, 1, out, blank("int64", 1), x, y, choice)
    assert_same(out, [y, np.where(np.arange(64) % 3, y, x), [*x[1:], 0], x if choice > 5 else y, y])


@triton.jit
def _as_bytes(out, x):
    index = tl.arange(0, 256)
    tl.store(out + index, tl.load((x + 1).to(tl.pointer_type(tl.uint8)) + index))


@case("raw_pointers")
def pointer_of_another_type(device):
    x, out = sample(device.random, "int32", 65), blank("uint8", 256)
    device.launch(_as_bytes, 1, out, x)
    assert_same(out, x[1:].view("uint8"))


@triton.jit
def _blocks(out, padded, x, rows, columns, top, PADDING: tl.constexpr, M: tl.constexpr, N: tl.constexpr):
    source = tl.make_block_ptr(x, (rows, columns), (columns, 1), (top, 0), (M, N), (1, 0))
    target = tl.make_block_ptr(out, (columns, rows), (rows, 1), (0, top), (N, M), (1, 0))
    whole = tl.make_block_ptr(padded, (M, 4 * N), (4 * N, 1), (0, 0), (M, N), (1, 0))
    for _ in range(4):
        tile = tl.load(source, boundary_check=(0, 1), padding_option=PADDING)
        tl.store(target, tile.T, boundary_check=(0, 1))
        tl.store(whole, tile)
        source = tl.advance(source, (0, N))
        target = target.advance((N, 0))
        whole = whole.advance((0, N))


@case(dtype=("float32", "float16"), padding=("zero", "nan"), top=(16, -3, 0), columns=(96, 101))
def block_pointers(device, dtype, padding, top, columns):
    x = sample(device.random, dtype, (27, columns))
    out, padded, expected = blank(dtype, (columns, 27)), blank(dtype, (16, 128)), blank(dtype, (columns, 27))
    device.launch(_blocks, 1, out, padded, x, 27, columns, top, padding, 16, 32)
    rows = slice(max(top, 0), top + 16)
    expected[:, rows] = x[rows].T
    assert_same(out, expected)
    fill = np.nan if padding == "nan" else 0
    assert_same(padded, np.pad(x, [(16, 16), (0, 128 - columns)], constant_values=fill)[top + 16 : top + 32])


@triton.jit
def _in_place(x, alias, steps, SIZE: tl.constexpr):
    index = tl.arange(0, SIZE)
    for _ in range(steps):
        tl.store(x + index, tl.load(alias + index) + 1)
        tl.debug_barrier()


@case(warps=WARPS[:3], size=(512, 8))
def one_tensor_passed_twice(device, warps, size):
    x = np.arange(size, dtype="int32")
    device.launch(_in_place, 1, x, x, 5, size, num_warps=warps)
    assert_same(x, np.arange(size) + 5)


@triton.jit
def _transpose(y, x, SIZE: tl.constexpr):
    place = tl.arange(0, SIZE)[:, None] * SIZE + tl.arange(0, SIZE)[None, :]
    tl.store(y + place, tl.load(x + place).T)


@case(size=(8, 16, 64))
def a_transpose_onto_its_own_input(device, size):
    x = np.arange(size * size, dtype="float32").reshape(size, size)
    expected = x.T.copy()
    device.launch(_transpose, 1, x, x, size)
    assert_same(x, expected)


@triton.jit
def _reverse_each_row_into_the_next(x, rows):
    i = tl.arange(0, 256)
    for row in range(rows):
        tl.store(x + (row + 1) * 256 + i, tl.load(x + row * 256 + 255 - i) + 1)


@case()
def a_store_that_other_warps_load_in_the_next_iteration(device):
    x = np.zeros((4, 256), "int32")
    x[0] = first = np.arange(256)
    device.launch(_reverse_each_row_into_the_next, 1, x, 3)
    assert_same(x, [first, first[::-1] + 1, first + 2, first[::-1] + 3])


@triton.jit
def _swap_pairs(out, x, pairs, SKIP: tl.constexpr, SIZE: tl.constexpr):
    i = tl.program_id(0) * SIZE + tl.arange(0, SIZE)
    source, target = x + SKIP + 2 * i, out + SKIP + 2 * i
    even, odd = tl.load(source, i < pairs, other=5), tl.load(source + 1, i < pairs, other=5)
    tl.store(target, odd + 1, i <= pairs)
    tl.store(target + 1, even, i <= pairs)


@case(dtype=("int8", "float16", "float32"), size=(32, 128, 1024), skip=(0, 1), in_place=(False, True))
def even_and_odd_elements(device, dtype, size, skip, in_place):
    pairs = 2 * size - 3
    x = device.random.integers(0, 100, 4 * size + 1).astype(dtype)
    out = x if in_place else np.zeros_like(x)
    expected = out.copy()
    read = np.append(x[skip:][: 2 * pairs], [5, 5]).reshape(-1, 2)
    expected[skip:][: 2 * pairs + 2] = (read[:, ::-1] + [1, 0]).ravel()
    device.launch(_swap_pairs, 2, out, x, pairs, skip, size)
    assert_same(out, expected)
