"""Flash attention over lengths and head sizes that do not divide into tiles."""

import numpy as np

import tritium as triton
import tritium.language as tl
from tritium.tools.conformance.registry import case
from tritium.tools.conformance.values import assert_within, blank, sample

# Query and key block sizes, then warps and stages.
TILES = ((128, 64, 8, 3), (64, 64, 4, 2), (64, 32, 4, 4), (16, 32, 4, 3), (128, 128, 8, 2), (32, 16, 1, 1))


@triton.jit
def _attention(
    out, q, k, v, queries, keys, scale,
    CAUSAL: tl.constexpr, TRANSPOSED: tl.constexpr, DIM: tl.constexpr, BM: tl.constexpr, BN: tl.constexpr,
):  # fmt: skip
    head = tl.program_id(1)
    row, feature = tl.program_id(0) * BM + tl.arange(0, BM), tl.arange(0, DIM)
    own = (head * queries + row[:, None]) * DIM + feature[None, :]
    query = tl.load(q + own, row[:, None] < queries, other=0.0)
    total = tl.zeros((BM, DIM), tl.float32)
    weight_sum = tl.zeros((BM,), tl.float32)
    peak = tl.full((BM,), float("-inf"), tl.float32)
    end = tl.minimum(keys, (tl.program_id(0) + 1) * BM) if CAUSAL else keys
    for first in range(0, end, BN):
        column = first + tl.arange(0, BN)
        offset = (head * keys + column[:, None]) * DIM + feature[None, :]
        if TRANSPOSED:
            key = tl.load(
                k + (head * keys + column[None, :]) * DIM + feature[:, None], column[None, :] < keys, other=0.0
            )
        else:
            key = tl.load(k + offset, column[:, None] < keys, other=0.0).T
        visible = column[None, :] < keys
        if CAUSAL:
            visible &= column[None, :] <= row[:, None]
        score = tl.where(visible, tl.dot(query, key) * scale, float("-inf"))
        new_peak = tl.maximum(peak, tl.max(score, 1))
        weight, decay = tl.exp(score - new_peak[:, None]), tl.exp(peak - new_peak)
        weight_sum = weight_sum * decay + tl.sum(weight, 1)
        value = tl.load(v + offset, column[:, None] < keys, other=0.0)
        total = tl.dot(weight.to(value.dtype), value, total * decay[:, None])
        peak = new_peak
    tl.store(out + own, total / weight_sum[:, None], row[:, None] < queries)


def check_attention(device, lengths, dim, tile, causal, dtype="float16", transposed=False, **options):
    (queries, keys), (bm, bn, warps, stages) = lengths, tile
    q, k, v = (sample(device.random, dtype, (2, length, dim)) for length in (queries, keys, keys))
    out = blank(dtype, q.shape)
    arguments = (out, q, k, v, queries, keys, dim**-0.5, causal, transposed, dim, bm, bn)
    device.launch(_attention, (triton.cdiv(queries, bm), 2), *arguments, num_warps=warps, num_stages=stages, **options)
    q, k, v = (x.astype("float64") for x in (q, k, v))
    weight = np.exp(q @ k.swapaxes(1, 2) * dim**-0.5) * (np.tri(queries, keys) if causal else 1)
    weight /= weight.sum(-1, keepdims=True)
    # Each weight is rounded to the operands' type, and so is the result.
    assert_within(out, weight @ v, 2.5 * {"float16": 2**-11, "bfloat16": 2**-8}[dtype] * (weight @ abs(v)))


@case("dot", tile=TILES, lengths=((150, 203), (128, 320), (70, 5)), causal=(False, True))
def ragged(device, tile, lengths, causal):
    check_attention(device, lengths, 64, tile, causal, transposed=tile[0] == 64)


@case("dot", dim=(96, 128, 80, 16, 192), dtype=("bfloat16", "float16"), tile=TILES[1:2] + TILES[:1])
def head_sizes(device, dim, dtype, tile):
    check_attention(device, (100, 160), dim, tile, False, dtype)


@case(
    "dot",
    "split_sums",
    tile=(TILES[3], TILES[1], TILES[5]),
    lengths=((9, 700), (150, 203), (16, 40)),
    causal=(False, True),
)
def split_sums(device, tile, lengths, causal):
    check_attention(device, lengths, 64, tile, causal, split_sums=True)
