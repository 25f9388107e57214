"""Offsets into a tensor of more than 2^31 elements, written with 32-bit arithmetic as people write them."""

import numpy as np

import tritium as triton
import tritium.language as tl
from tritium.tools.conformance.cases.dots import product
from tritium.tools.conformance.registry import case
from tritium.tools.conformance.sparse import sparse
from tritium.tools.conformance.values import assert_same, blank, whole

ROWS, COLUMNS = 64, 128


def far_apart(device, stride=2**25 + 2**21):
    """A flat int8 array, and a view of its few used elements."""
    flat = sparse("int8", (ROWS - 1) * stride + COLUMNS, [range(i * stride, i * stride + COLUMNS) for i in range(ROWS)])
    rows = np.lib.stride_tricks.as_strided(flat, (ROWS, COLUMNS), (stride, 1))
    rows[...] = whole(device.random, "int8", rows.shape, 50)
    return flat, rows, stride


@triton.jit
def _offset_of(row, stride):
    return row * stride


@triton.jit
def _reading(out, x, stride, count, WAY: tl.constexpr):
    row, column = tl.arange(0, 64)[:, None], tl.arange(0, 128)[None, :]
    if WAY == "tile":
        tl.store(out + row * 128 + column, tl.load(x + (_offset_of(row, stride) + column), row < count))
    elif WAY == "chosen":
        offset = tl.where(row % 2 == 0, row * stride, (row - 1) * stride + stride)
        tl.store(out + row * 128 + column, tl.load(x + offset + column))
    elif WAY == "clamped":
        offset = tl.minimum(tl.maximum(row * stride * 2 | column * 2, 0) // 2, row * stride + 127)
        tl.store(out + row * 128 + column, tl.load(x + offset))
    elif WAY == "sliced":
        offset = row * stride + column
        left, right = tl.split(tl.reshape(tl.cat(offset[:8], offset[8:]), (64, 64, 2)))
        tl.store(out + row * 128 + column, tl.load(x + tl.interleave(left, right)))
    elif WAY == "ranged":
        for i in range(count):
            for first in range(i * stride, i * stride + 128, 64):
                tl.store(
                    out + i * 128 + (first - i * stride) + column, tl.load(x + first + column, column < 64), column < 64
                )
    elif WAY == "block":
        tile = tl.load(tl.make_block_ptr(x, (count, 128), (stride, 1), (0, 0), (64, 128), (1, 0)))
        tl.store(out + row * 128 + column, tile)
    elif WAY == "descriptor":
        tl.store(
            out + row * 128 + column, tl.make_tensor_descriptor(x, [count, 128], [stride, 1], [64, 128]).load([0, 0])
        )
    else:
        offsets, offset = column, 0
        for i in range(count):
            place = offsets if WAY == "carried" else offset + column
            tl.store(out + i * 128 + column, tl.load(x + place))
            offsets += stride
            if i >= 0:
                offset += stride


@case(way=("tile", "carried", "branching", "chosen", "clamped", "sliced", "ranged", "block", "descriptor"))
def loads(device, way):
    (flat, rows, stride), out = far_apart(device), blank("int8", (ROWS, COLUMNS))
    device.launch(_reading, 1, out, flat, stride, ROWS, way)
    assert_same(out, rows)


@triton.jit
def _as_bytes(x):
    return x.to(tl.pointer_type(tl.int8))


@triton.jit
def _reading_bytes(out, x, stride, BY_INTEGER: tl.constexpr):
    row, column = tl.arange(0, 64)[:, None], tl.arange(0, 128)[None, :]
    offset = row * stride + column
    pointers = _as_bytes(x.to(tl.int64) + offset) if BY_INTEGER else _as_bytes(x) + offset
    tl.store(out + row * 128 + column, tl.load(pointers))


def _bytes_of_wider_elements(device, view, by_integer):
    (flat, rows, stride), out = far_apart(device), blank("int8", (ROWS, COLUMNS))
    device.launch(_reading_bytes, 1, out, flat.view("int32")[: None if view == "whole" else 4], stride, by_integer)
    assert_same(out, rows)


@case(view=("whole", "start"))
def bytes_of_wider_elements(device, view):
    _bytes_of_wider_elements(device, view, by_integer=False)


@case("raw_pointers")
def bytes_added_to_an_address(device):
    _bytes_of_wider_elements(device, "whole", by_integer=True)


@triton.jit
def _writing(x, wrapped, stride, columns):
    start, column = tl.program_id(0) * stride, tl.arange(0, 1024)
    tl.store(x + start + column, -tl.load(x + start + column, column < columns), column < columns)
    tl.store(wrapped + tl.program_id(0), start)


@case()
def stores_while_other_uses_wrap(device):
    (flat, rows, stride), wrapped = far_apart(device, 2**25 + 2**21 + 1), blank("int64", ROWS)
    expected = -rows
    device.launch(_writing, ROWS, flat, wrapped, stride, COLUMNS)
    assert_same(rows, expected)
    assert_same(wrapped, (np.arange(ROWS) * stride).astype("int32"))


@triton.jit
def _gram(out, x, stride, K):
    row, inner = tl.arange(0, 64), tl.arange(0, 32)
    total = tl.zeros((64, 64), tl.int32)
    for first in range(0, K, 32):
        left = tl.load(x + row[:, None] * stride + first + inner[None, :])
        right = tl.load(x + row[None, :] * stride + first + inner[:, None])
        total = tl.dot(left, right, total, out_dtype=tl.int32)
    tl.store(out + row[:, None] * 64 + row[None, :], total)


@case("dot_int8")
def pipelined_product(device):
    (flat, rows, stride), out = far_apart(device), blank("int32", (ROWS, ROWS))
    device.launch(_gram, 1, out, flat, stride, COLUMNS)
    assert_same(out, product(rows, rows.T, "int32"))


@triton.jit
def _counting(out, x, block, n, step, WAY: tl.constexpr):
    """Sums the elements from the start of a block to `n`, which is less than a block further."""
    start, i, total = block * 256, tl.arange(0, 64), tl.zeros((64,), tl.int32)
    end = tl.minimum(start + 256, n)
    if WAY == "carried":
        offsets = start + i
        for _ in range(4):
            total += tl.load(x + offsets, ~(offsets >= n))
            offsets += 64
    elif WAY == "remaining":
        for j in range(0, 256, 64):
            total += tl.load(x + start + j + i, i < n - (start + j))
    elif WAY == "chosen":
        for j in range(start, end, 64):
            total += tl.load(x + tl.where(j + i < end, j + i, 0))
    elif WAY == "unrolled":
        for j in tl.range(start, end, loop_unroll_factor=3):
            total += tl.load(x + j + i, i == 0)
    else:
        for j in range(end - 1, start - 1, step):
            total += tl.load(x + j + i, i == 0)
    tl.store(out, tl.sum(total))


@case(way=("carried", "remaining", "chosen", "unrolled", "backwards"))
def masks_and_loops_see_the_true_offsets(device, way):
    x, out = sparse("int8", 2**31 + 1024, [range(16), range(2**31, 2**31 + 1024)]), blank("int32", 1)
    x[2**31 :] = 1
    device.launch(_counting, 1, out, x, 2**23 + 1, 2**31 + 356, -1, way)
    assert_same(out, [100])


@triton.jit
def _times_small(out, x, small, block, K):
    i, start, total = tl.arange(0, 64), block * 256, tl.zeros((64, 64), tl.int32)
    for j in range(start, start + K, 64):
        total += tl.dot(tl.load(x + i[:, None] * 256 + j + i), tl.load(small + (j - start + i)[:, None] * 64 + i))
    tl.store(out + i[:, None] * 64 + i, total)


@case("dot_int8")
def one_index_into_a_large_and_a_small_tensor(device):
    x, small, out = (
        sparse("int8", 2**31 + 64 * 256, [range(2**31, 2**31 + 64 * 256)]),
        whole(device.random, "int8", (256, 64)),
        blank("int32", (64, 64)),
    )
    rows = x[2**31 :].reshape(64, 256)
    rows[...] = whole(device.random, "int8", rows.shape)
    device.launch(_times_small, 1, out, x, small, 2**23, 256)
    assert_same(out, product(rows, small, "int32"))


@triton.jit
def _wrapping(out, x, n, shift, buckets):
    i = tl.arange(0, 64)
    offsets = tl.program_id(0) * 64 + i + shift
    tl.store(out + i, tl.load(x + offsets.to(tl.uint32), offsets.to(tl.uint32) < n, -1))
    scrambled = offsets * 1103515245
    tl.store(out + 64 + i, tl.where(scrambled < 0, -scrambled, scrambled) % buckets)
    tl.store(out + 128 + i, tl.load(x + scrambled.to(tl.uint32).to(tl.int64) % buckets))


@case()
def hashes_and_unsigned_checks_still_wrap(device):
    x, out, offsets = (
        sparse("int8", 2**31 + 64, [range(128)]),
        blank("int32", (3, 64)),
        np.arange(-3, 61, dtype="int32"),
    )
    x[:101] = np.arange(101)
    scrambled = offsets * np.int32(1103515245)
    device.launch(_wrapping, 1, out, x, x.size, -3, 101)
    assert_same(out, [np.maximum(offsets, -1), abs(scrambled) % 101, scrambled.view("uint32") % 101])
