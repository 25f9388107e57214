"""Kernels that touch each element once."""

import triton
import triton.language as tl


@triton.jit
def axpy(out, x, y, alpha, size, BLOCK: tl.constexpr):
    index = tl.program_id(0) * BLOCK + tl.arange(0, BLOCK)
    inside = index < size
    result = alpha * tl.load(x + index, mask=inside) + tl.load(y + index, mask=inside)
    tl.store(out + index, result, mask=inside)


@triton.jit
def transpose(out, x, rows, columns, BLOCK_M: tl.constexpr, BLOCK_N: tl.constexpr):
    row = tl.program_id(1) * BLOCK_M + tl.arange(0, BLOCK_M)
    column = tl.program_id(0) * BLOCK_N + tl.arange(0, BLOCK_N)
    tile = tl.load(
        x + row[:, None] * columns + column[None, :], mask=(row[:, None] < rows) & (column[None, :] < columns)
    )
    inside = (column[:, None] < columns) & (row[None, :] < rows)
    tl.store(out + column[:, None] * rows + row[None, :], tl.trans(tile), mask=inside)


@triton.jit
def rope(out, x, cos, sin, length, heads, BLOCK_H: tl.constexpr, HALF: tl.constexpr):
    token = tl.program_id(0)
    head = tl.program_id(1) * BLOCK_H + tl.arange(0, BLOCK_H)
    pair = tl.arange(0, HALF)
    c = tl.load(cos + (token % length) * HALF + pair)[None, :]
    s = tl.load(sin + (token % length) * HALF + pair)[None, :]
    offset = (token * heads + head[:, None]) * (2 * HALF) + pair[None, :]
    inside = head[:, None] < heads
    low = tl.load(x + offset, mask=inside, other=0.0).to(tl.float32)
    high = tl.load(x + offset + HALF, mask=inside, other=0.0).to(tl.float32)
    tl.store(out + offset, low * c - high * s, mask=inside)
    tl.store(out + offset + HALF, high * c + low * s, mask=inside)
