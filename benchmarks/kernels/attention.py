"""Flash attention. Tensors are [batch * heads, length, DIM], and the length is a multiple of the block sizes."""

import triton
import triton.language as tl

LOG2_E = tl.constexpr(1.4426950408889634)


@triton.jit
def load_rows(pointers, DIM: tl.constexpr, BLOCK_D: tl.constexpr):
    if DIM == BLOCK_D:
        rows = tl.load(pointers)
    else:
        rows = tl.load(pointers, mask=tl.arange(0, BLOCK_D)[None, :] < DIM, other=0.0)
    return rows


@triton.jit
def attend(
    total, weight_sum, peak, query, k, v, row, stride, scale, begin, end,
    DIAGONAL: tl.constexpr, DIM: tl.constexpr, BLOCK_D: tl.constexpr, BLOCK_N: tl.constexpr,
):  # fmt: skip
    column = tl.arange(0, BLOCK_N)
    offset = (begin + column)[:, None] * stride + tl.arange(0, BLOCK_D)[None, :]
    keys = k + offset
    values = v + offset
    for first in range(begin, end, BLOCK_N):
        score = tl.dot(query, tl.trans(load_rows(keys, DIM, BLOCK_D)))
        if DIAGONAL:
            score = tl.where(row[:, None] >= first + column[None, :], score, float("-inf"))
        new_peak = tl.maximum(peak, tl.max(score, 1) * scale)
        weight = tl.exp2(score * scale - new_peak[:, None])
        decay = tl.exp2(peak - new_peak)
        weight_sum = weight_sum * decay + tl.sum(weight, 1)
        value = load_rows(values, DIM, BLOCK_D)
        total = tl.dot(weight.to(value.dtype), value, total * decay[:, None])
        peak = new_peak
        keys += BLOCK_N * stride
        values += BLOCK_N * stride
    return total, weight_sum, peak


@triton.jit
def forward(
    out, log_sums, q, k, v, head_stride, stride, length, scale,
    CAUSAL: tl.constexpr, DIM: tl.constexpr, BLOCK_D: tl.constexpr, BLOCK_M: tl.constexpr, BLOCK_N: tl.constexpr,
):  # fmt: skip
    top = tl.program_id(0) * BLOCK_M
    head = tl.program_id(1)
    base = head.to(tl.int64) * head_stride
    k += base
    v += base
    row = top + tl.arange(0, BLOCK_M)
    feature = tl.arange(0, BLOCK_D)
    offset = row[:, None] * stride + feature[None, :]
    query = load_rows(q + base + offset, DIM, BLOCK_D)
    scale *= LOG2_E
    total = tl.zeros([BLOCK_M, BLOCK_D], tl.float32)
    weight_sum = tl.zeros([BLOCK_M], tl.float32)
    peak = tl.full([BLOCK_M], float("-inf"), tl.float32)
    end = top if CAUSAL else length
    total, weight_sum, peak = attend(
        total, weight_sum, peak, query, k, v, row, stride, scale, 0, end, False, DIM, BLOCK_D, BLOCK_N
    )
    if CAUSAL:
        total, weight_sum, peak = attend(
            total, weight_sum, peak, query, k, v, row, stride, scale, top, top + BLOCK_M, True, DIM, BLOCK_D, BLOCK_N
        )
    tl.store(log_sums + head * length + row, peak + tl.log2(weight_sum))
    result = (total / weight_sum[:, None]).to(out.dtype.element_ty)
    if DIM == BLOCK_D:
        tl.store(out + base + offset, result)
    else:
        tl.store(out + base + offset, result, mask=feature[None, :] < DIM)


@triton.jit
def backward_deltas(deltas, out, dout, stride, DIM: tl.constexpr, BLOCK: tl.constexpr):
    row = tl.program_id(0) * BLOCK + tl.arange(0, BLOCK)
    offset = row[:, None] * stride + tl.arange(0, DIM)[None, :]
    product = tl.load(out + offset).to(tl.float32) * tl.load(dout + offset).to(tl.float32)
    tl.store(deltas + row, tl.sum(product, 1))


@triton.jit
def backward_keys(
    dk, dv, q, k, v, dout, log_sums, deltas, head_stride, stride, length, scale,
    DIM: tl.constexpr, BLOCK: tl.constexpr, STEP: tl.constexpr,
):  # fmt: skip
    """A program owns BLOCK keys and values, and walks over the queries. Scores are held transposed."""
    head = tl.program_id(1)
    base = head.to(tl.int64) * head_stride
    feature = tl.arange(0, DIM)[None, :]
    own = base + (tl.program_id(0) * BLOCK + tl.arange(0, BLOCK))[:, None] * stride + feature
    key = tl.load(k + own)
    value = tl.load(v + own)
    dkey = tl.zeros([BLOCK, DIM], tl.float32)
    dvalue = tl.zeros([BLOCK, DIM], tl.float32)
    for first in range(0, length, STEP):
        row = first + tl.arange(0, STEP)
        query = tl.load(q + base + row[:, None] * stride + feature)
        gradient = tl.load(dout + base + row[:, None] * stride + feature)
        log_sum = tl.load(log_sums + head * length + row)
        weight = tl.exp2(tl.dot(key, tl.trans(query)) * (scale * LOG2_E) - log_sum[None, :])
        dvalue = tl.dot(weight.to(gradient.dtype), gradient, dvalue)
        dweight = tl.dot(value, tl.trans(gradient))
        dscore = weight * (dweight - tl.load(deltas + head * length + row)[None, :])
        dkey = tl.dot(dscore.to(query.dtype), query, dkey)
    tl.store(dk + own, dkey * scale)
    tl.store(dv + own, dvalue)


@triton.jit
def backward_queries(
    dq, q, k, v, dout, log_sums, deltas, head_stride, stride, length, scale,
    DIM: tl.constexpr, BLOCK: tl.constexpr, STEP: tl.constexpr,
):  # fmt: skip
    head = tl.program_id(1)
    base = head.to(tl.int64) * head_stride
    feature = tl.arange(0, DIM)[None, :]
    row = tl.program_id(0) * BLOCK + tl.arange(0, BLOCK)
    own = base + row[:, None] * stride + feature
    query = tl.load(q + own)
    gradient = tl.load(dout + own)
    log_sum = tl.load(log_sums + head * length + row)[:, None]
    delta = tl.load(deltas + head * length + row)[:, None]
    dquery = tl.zeros([BLOCK, DIM], tl.float32)
    for first in range(0, length, STEP):
        offset = (first + tl.arange(0, STEP))[:, None] * stride + feature
        key = tl.load(k + base + offset)
        value = tl.load(v + base + offset)
        weight = tl.exp2(tl.dot(query, tl.trans(key)) * (scale * LOG2_E) - log_sum)
        dscore = weight * (tl.dot(gradient, tl.trans(value)) - delta)
        dquery = tl.dot(dscore.to(key.dtype), key, dquery)
    tl.store(dq + own, dquery * scale)


@triton.jit
def backward_at_once(
    dq, dk, dv, q, k, v, dout, log_sums, deltas, head_stride, stride, length, scale,
    DIM: tl.constexpr, BLOCK: tl.constexpr, STEP: tl.constexpr,
):  # fmt: skip
    """As `backward_keys`, but each program also adds its share to the float32 `dq`, so the scores are computed once."""
    head = tl.program_id(1)
    base = head.to(tl.int64) * head_stride
    feature = tl.arange(0, DIM)[None, :]
    own = base + (tl.program_id(0) * BLOCK + tl.arange(0, BLOCK))[:, None] * stride + feature
    key = tl.load(k + own)
    value = tl.load(v + own)
    dkey = tl.zeros([BLOCK, DIM], tl.float32)
    dvalue = tl.zeros([BLOCK, DIM], tl.float32)
    for first in range(0, length, STEP):
        row = first + tl.arange(0, STEP)
        theirs = base + row[:, None] * stride + feature
        query = tl.load(q + theirs)
        gradient = tl.load(dout + theirs)
        log_sum = tl.load(log_sums + head * length + row)
        weight = tl.exp2(tl.dot(key, tl.trans(query)) * (scale * LOG2_E) - log_sum[None, :])
        dvalue = tl.dot(weight.to(gradient.dtype), gradient, dvalue)
        dweight = tl.dot(value, tl.trans(gradient))
        dscore = (weight * (dweight - tl.load(deltas + head * length + row)[None, :])).to(query.dtype)
        dkey = tl.dot(dscore, query, dkey)
        tl.atomic_add(dq + theirs, tl.dot(tl.trans(dscore), key), sem="relaxed")
    tl.store(dk + own, dkey * scale)
    tl.store(dv + own, dvalue)


@triton.jit
def clear(out, BLOCK: tl.constexpr):
    tl.store(out + tl.program_id(0) * BLOCK + tl.arange(0, BLOCK), 0.0)


@triton.jit
def rescale(out, source, scale, BLOCK: tl.constexpr):
    index = tl.program_id(0) * BLOCK + tl.arange(0, BLOCK)
    tl.store(out + index, tl.load(source + index) * scale)


@triton.jit
def decode(
    out, q, key_pages, value_pages, page_table, lengths, table_stride, kv_heads, scale,
    SHARING: tl.constexpr, PAGE: tl.constexpr, DIM: tl.constexpr, BLOCK_H: tl.constexpr, BLOCK_N: tl.constexpr,
):  # fmt: skip
    """One new token per sequence. SHARING query heads read one head of a [pages, PAGE, kv_heads, DIM] cache."""
    kv_head = tl.program_id(0)
    sequence = tl.program_id(1)
    length = tl.load(lengths + sequence)
    member = tl.arange(0, BLOCK_H)[:, None]
    feature = tl.arange(0, DIM)[None, :]
    own = ((sequence * kv_heads + kv_head) * SHARING + member) * DIM + feature
    query = tl.load(q + own, mask=member < SHARING, other=0.0)
    total = tl.zeros([BLOCK_H, DIM], tl.float32)
    weight_sum = tl.zeros([BLOCK_H], tl.float32)
    peak = tl.full([BLOCK_H], float("-inf"), tl.float32)
    for first in range(0, length, BLOCK_N):
        token = first + tl.arange(0, BLOCK_N)
        present = token < length
        page = tl.load(page_table + sequence * table_stride + token // PAGE, mask=present, other=0)
        offset = ((page * PAGE + token % PAGE) * kv_heads + kv_head)[:, None] * DIM + feature
        key = tl.load(key_pages + offset, mask=present[:, None], other=0.0)
        score = tl.where(present[None, :], tl.dot(query, tl.trans(key)) * scale, float("-inf"))
        new_peak = tl.maximum(peak, tl.max(score, 1))
        weight = tl.exp(score - new_peak[:, None])
        decay = tl.exp(peak - new_peak)
        weight_sum = weight_sum * decay + tl.sum(weight, 1)
        value = tl.load(value_pages + offset, mask=present[:, None], other=0.0)
        total = tl.dot(weight.to(value.dtype), value, total * decay[:, None])
        peak = new_peak
    tl.store(out + own, total / weight_sum[:, None], mask=member < SHARING)
