"""Kernels that reduce or scan the rows of a matrix."""

import triton
import triton.language as tl


@triton.jit
def softmax(out, x, stride, columns, BLOCK: tl.constexpr):
    start = tl.program_id(0) * stride
    column = tl.arange(0, BLOCK)
    inside = column < columns
    value = tl.load(x + start + column, mask=inside, other=float("-inf")).to(tl.float32)
    weight = tl.exp(value - tl.max(value, axis=0))
    tl.store(out + start + column, weight / tl.sum(weight, axis=0), mask=inside)


@triton.jit
def cumsum(out, x, stride, columns, BLOCK: tl.constexpr):
    start = tl.program_id(0) * stride
    column = tl.arange(0, BLOCK)
    value = tl.load(x + start + column, mask=column < columns, other=0.0)
    tl.store(out + start + column, tl.cumsum(value, axis=0), mask=column < columns)


@triton.jit
def rms_norm(out, x, weight, stride, columns, epsilon, BLOCK: tl.constexpr):
    start = tl.program_id(0) * stride
    column = tl.arange(0, BLOCK)
    inside = column < columns
    value = tl.load(x + start + column, mask=inside, other=0.0).to(tl.float32)
    scale = tl.rsqrt(tl.sum(value * value, axis=0) / columns + epsilon)
    gain = tl.load(weight + column, mask=inside, other=0.0).to(tl.float32)
    tl.store(out + start + column, value * scale * gain, mask=inside)


@triton.jit
def layer_norm(out, means, scales, x, weight, bias, stride, columns, epsilon, BLOCK: tl.constexpr):
    row = tl.program_id(0)
    column = tl.arange(0, BLOCK)
    inside = column < columns
    value = tl.load(x + row * stride + column, mask=inside, other=0.0).to(tl.float32)
    mean = tl.sum(value, axis=0) / columns
    centred = tl.where(inside, value - mean, 0.0)
    scale = 1 / tl.sqrt(tl.sum(centred * centred, axis=0) / columns + epsilon)
    tl.store(means + row, mean)
    tl.store(scales + row, scale)
    gain = tl.load(weight + column, mask=inside).to(tl.float32)
    shift = tl.load(bias + column, mask=inside).to(tl.float32)
    tl.store(out + row * stride + column, centred * scale * gain + shift, mask=inside)


@triton.jit
def layer_norm_backward(
    dx, dweight_parts, dbias_parts, dy, x, weight, means, scales, stride, rows, columns, BLOCK: tl.constexpr
):
    """Each program takes every n-th row, and leaves its share of the parameters' gradients."""
    part = tl.program_id(0)
    column = tl.arange(0, BLOCK)
    inside = column < columns
    gain = tl.load(weight + column, mask=inside, other=0.0).to(tl.float32)
    dweight = tl.zeros([BLOCK], tl.float32)
    dbias = tl.zeros([BLOCK], tl.float32)
    for row in range(part, rows, tl.num_programs(0)):
        value = tl.load(x + row * stride + column, mask=inside, other=0.0).to(tl.float32)
        gradient = tl.load(dy + row * stride + column, mask=inside, other=0.0).to(tl.float32)
        scale = tl.load(scales + row)
        normal = (value - tl.load(means + row)) * scale
        scaled = gradient * gain
        along = tl.sum(normal * scaled, axis=0) / columns
        offset = tl.sum(scaled, axis=0) / columns
        tl.store(dx + row * stride + column, (scaled - normal * along - offset) * scale, mask=inside)
        dweight += gradient * normal
        dbias += gradient
    tl.store(dweight_parts + part * columns + column, dweight, mask=inside)
    tl.store(dbias_parts + part * columns + column, dbias, mask=inside)


@triton.jit
def sum_parts(dweight, dbias, dweight_parts, dbias_parts, parts, columns, BLOCK_M: tl.constexpr, BLOCK_N: tl.constexpr):
    column = tl.program_id(0) * BLOCK_N + tl.arange(0, BLOCK_N)
    weight_total = tl.zeros([BLOCK_M, BLOCK_N], tl.float32)
    bias_total = tl.zeros([BLOCK_M, BLOCK_N], tl.float32)
    for first in range(0, parts, BLOCK_M):
        part = first + tl.arange(0, BLOCK_M)
        offset = part[:, None] * columns + column[None, :]
        inside = (part[:, None] < parts) & (column[None, :] < columns)
        weight_total += tl.load(dweight_parts + offset, mask=inside, other=0.0)
        bias_total += tl.load(dbias_parts + offset, mask=inside, other=0.0)
    tl.store(dweight + column, tl.sum(weight_total, axis=0), mask=column < columns)
    tl.store(dbias + column, tl.sum(bias_total, axis=0), mask=column < columns)


@triton.jit
def cross_entropy(losses, logits, labels, stride, classes, BLOCK: tl.constexpr):
    row = tl.program_id(0)
    logits += row.to(tl.int64) * stride
    peak = float("-inf")
    total = 0.0
    for first in range(0, classes, BLOCK):
        column = first + tl.arange(0, BLOCK)
        value = tl.load(logits + column, mask=column < classes, other=float("-inf")).to(tl.float32)
        new_peak = tl.maximum(peak, tl.max(value, axis=0))
        total = total * tl.exp(peak - new_peak) + tl.sum(tl.exp(value - new_peak), axis=0)
        peak = new_peak
    chosen = tl.load(logits + tl.load(labels + row)).to(tl.float32)
    tl.store(losses + row, peak + tl.log(total) - chosen)
