"""Loops of matrix products, which backends pipeline, over shapes that do not divide into their tiles."""

import numpy as np

import tritium as triton
import tritium.language as tl
from tritium.tools.conformance.cases.dots import product, require_dot
from tritium.tools.conformance.registry import case
from tritium.tools.conformance.values import FLOAT8S, assert_same, blank, whole
from tritium.tools.tensor_descriptor import TensorDescriptor

# Block sizes, then warps and stages.
TILES = (
    (128, 128, 64, 8, 3),
    (64, 64, 32, 4, 4),
    (128, 64, 32, 4, 2),
    (32, 32, 32, 2, 3),
    (64, 128, 64, 4, 1),
    (16, 64, 64, 4, 5),
)
# Aligned and ragged, exact, odd, a single step, no step at all, and rows that are multiples of 8 only.
PROBLEMS = ((144, 80, 208), (128, 128, 256), (67, 45, 131), (130, 144, 16), (32, 32, 0), (72, 88, 200), (72, 64, 204))


@triton.jit
def _one_tile(
    c, a, b, M, N, K, a_row, a_column, b_row, b_column, c_row, tile,
    STYLE: tl.constexpr, BM: tl.constexpr, BN: tl.constexpr, BK: tl.constexpr, SUM: tl.constexpr,
):  # fmt: skip
    top, left = tile // tl.cdiv(N, BN) * BM, tile % tl.cdiv(N, BN) * BN
    row, column, inner = top + tl.arange(0, BM)[:, None], left + tl.arange(0, BN)[None, :], tl.arange(0, BK)
    total = tl.zeros((BM, BN), SUM)
    if STYLE == "masked":
        for first in range(0, K, BK):
            k = first + inner
            x = tl.load(a + row * a_row + k[None, :] * a_column, (row < M) & (k[None, :] < K), other=0.0)
            y = tl.load(b + k[:, None] * b_row + column * b_column, (k[:, None] < K) & (column < N), other=0.0)
            total += tl.dot(x, y, out_dtype=SUM)
    elif STYLE == "wrapped":
        a_tile = a + row % M * a_row + inner[None, :] * a_column
        b_tile = b + inner[:, None] * b_row + column % N * b_column
        for step in range(tl.cdiv(K, BK)):
            x = tl.load(a_tile, inner[None, :] < K - step * BK, other=0.0)
            total = tl.dot(x, tl.load(b_tile, inner[:, None] < K - step * BK, other=0.0), total, out_dtype=SUM)
            a_tile += BK * a_column
            b_tile += BK * b_row
    elif STYLE == "backward":
        for first in range((tl.cdiv(K, BK) - 1) * BK, -1, -BK):
            k = first + inner
            x = tl.load(a + row * a_row + k[None, :] * a_column, (row < M) & (k[None, :] < K))
            y = tl.load(b + k[None, :] * b_row + column.T * b_column, (k[None, :] < K) & (column.T < N))
            total = tl.dot(x, y.T, total, out_dtype=SUM)
    else:
        a_block = tl.make_block_ptr(a, (M, K), (a_row, a_column), (top, 0), (BM, BK), (1, 0))
        b_block = tl.make_block_ptr(b, (K, N), (b_row, b_column), (0, left), (BK, BN), (1, 0))
        for _ in range(0, K, BK):
            x = tl.load(a_block, boundary_check=(0, 1), padding_option="zero")
            total = tl.dot(x, tl.load(b_block, boundary_check=(0, 1), padding_option="zero"), total, out_dtype=SUM)
            a_block, b_block = a_block.advance((0, BK)), b_block.advance((BK, 0))
    tl.store(c + row * c_row + column, total, (row < M) & (column < N))


@triton.jit
def _matmul(
    c, a, b, M, N, K, a_row, a_column, b_row, b_column, c_row,
    STYLE: tl.constexpr, BM: tl.constexpr, BN: tl.constexpr, BK: tl.constexpr, PERSISTENT: tl.constexpr,
):  # fmt: skip
    SUM: tl.constexpr = tl.int32 if a.dtype.element_ty == tl.int8 else tl.float32
    if PERSISTENT:
        for tile in tl.range(
            tl.program_id(0), tl.cdiv(M, BM) * tl.cdiv(N, BN), tl.num_programs(0), flatten=PERSISTENT > 1
        ):
            _one_tile(c, a, b, M, N, K, a_row, a_column, b_row, b_column, c_row, tile, STYLE, BM, BN, BK, SUM)
    else:
        _one_tile(c, a, b, M, N, K, a_row, a_column, b_row, b_column, c_row, tl.program_id(0), STYLE, BM, BN, BK, SUM)


def check_matmul(
    device, problem, tile, style="masked", dtype="float16", major="rr", persistent=0, result=None, **options
):
    """`major` says of each operand whether its rows or its columns are contiguous."""
    (m, n, k), (bm, bn, bk, warps, stages) = problem, tile
    result = result or require_dot(device, dtype)
    a, b = whole(device.random, dtype, (m, max(k, 16))), whole(device.random, dtype, (max(k, 16), n))
    a, b = (x if order == "r" else x.T.copy().T for x, order in zip((a, b), major, strict=True))
    c, expected = blank(result, (m + 1, n + 16)), blank(result, (m + 1, n + 16))
    expected[:m, :n] = product(a[:, :k], b[:k], result)
    strides = [stride // a.itemsize for stride in a.strides + b.strides]
    programs = 2 if persistent else triton.cdiv(m, bm) * triton.cdiv(n, bn)
    arguments = (c, a, b, m, n, k, *strides, n + 16, style, bm, bn, bk, persistent)
    device.launch(_matmul, programs, *arguments, num_warps=warps, num_stages=stages, **options)
    assert_same(c, expected)


@case("dot", tile=TILES, problem=PROBLEMS, style=("masked", "wrapped", "backward", "blocks"))
def ragged(device, tile, problem, style):
    check_matmul(device, problem, tile, style, result="float16")


@case(dtype=("bfloat16", "float32", "int8", *FLOAT8S[:3]), major=("rc", "rr", "cr", "cc"), tile=TILES[1:3])
def types_and_orders(device, dtype, major, tile):
    check_matmul(device, PROBLEMS[0], tile, dtype=dtype, major=major)


@case("dot", tile=TILES[:4], problem=((272, 144, 144), (256, 256, 64), (200, 136, 0)), flatten=(True, False))
def persistent(device, tile, problem, flatten):
    check_matmul(device, problem, tile, "masked" if flatten else "wrapped", persistent=1 + flatten, result="bfloat16")


@case("dot", tile=TILES[:2])
def more_programs_than_the_device_holds(device, tile):
    rows = 400 if device.has_own_memory else 5
    check_matmul(device, (rows * tile[0] - 16, 2 * tile[1], 144), tile, result="float16")


@case("dot", depth=(208, 64, 400, 0), persistent=(0, 1), tile=((128, 256, 64, 8, 4), (128, 128, 64, 4, 4)))
def results_leave_during_the_next_tile(device, depth, persistent, tile):
    """With more tiles than blocks, and fewer steps in a tile than its result has pieces, or more."""
    rows = 150 if device.has_own_memory else 5
    check_matmul(device, (rows * 128 - 16, 272, depth), tile, persistent=persistent, result="float16")


@triton.jit
def _experts(c, a, b, tokens, experts, T, K, BM: tl.constexpr, BK: tl.constexpr, FILL: tl.constexpr):
    token = tl.load(tokens + tl.program_id(0) * BM + tl.arange(0, BM))[:, None]
    column, inner = tl.arange(0, 64)[None, :], tl.arange(0, BK)
    x = a + token // 2 * K + inner[None, :]
    y = b + (tl.load(experts + tl.program_id(0)) * K + inner[:, None]) * 64 + column
    total = tl.zeros((BM, 64), tl.float32)
    for first in range(0, K, BK):
        rows = tl.load(x, (token < T) & (inner[None, :] < K - first), other=FILL)
        total = tl.dot(rows, tl.load(y, inner[:, None] < K - first, other=0), total)
        x, y = x + BK, y + BK * 64
    tl.store(c + token * 64 + column, total, token < T)


@case("dot", rows=(128, 64), step=(64, 32), warps=(4, 8), stages=(3, 2), fill=(0, 1))
def gathered_rows(device, rows, step, warps, stages, fill):
    """A mixture of experts: a table says which rows each program takes, and another which matrix."""
    count, depth = 5 * rows - 6, 208
    tokens, experts = device.random.permutation(5 * rows).astype("int32"), np.array([2, 0, 1, 1, 0], "int32")
    a, b = whole(device.random, "float16", (count // 2, depth)), whole(device.random, "float16", (3, depth, 64))
    c = blank("float16", (count, 64))
    arguments = (c, a, b, tokens, experts, count, depth, rows, step, fill)
    device.launch(_experts, 5, *arguments, num_warps=warps, num_stages=stages)
    chosen = experts[np.argsort(tokens)[:count] // rows]
    assert_same(c, np.stack([product(a[None, token // 2], b[chosen[token]], "float16")[0] for token in range(count)]))


@triton.jit
def _paged(c, a, pages, table, K, BK: tl.constexpr, PAGE: tl.constexpr, STAGES: tl.constexpr):
    row, column, inner = tl.arange(0, 128)[:, None], tl.arange(0, 64)[None, :], tl.arange(0, BK)
    total = tl.zeros((128, 64), tl.float32)
    for first in tl.range(0, K, BK, num_stages=STAGES):
        places = tl.load(table + (first + inner) // PAGE) * PAGE + inner % PAGE
        total = tl.dot(
            tl.load(a + row * K + first + inner[None, :]), tl.load(pages + places[:, None] * 64 + column), total
        )
    for first in range(0, K, BK):
        y = tl.load(pages + (first + inner[:, None]) * 64 + column)
        total = tl.dot(tl.load(a + row * K + first + inner[None, :]), y, total)
    tl.store(c + row * 64 + column, total)


@case("dot", page=(1, 16), step=(128, 64), stages=(3, None), warps=(4, 8))
def paged_operand(device, page, step, stages, warps):
    """Each step looks up where its rows are. A second loop then reads them as they lie."""
    a, pages = whole(device.random, "float16", (128, 512)), whole(device.random, "float16", (512, 64))
    table, c = device.random.permutation(512 // page).astype("int32"), blank("float32", (128, 64))
    device.launch(_paged, 1, c, a, pages, table, 512, step, page, stages, num_warps=warps, num_stages=2)
    assert_same(c, product(a, pages.reshape(-1, page, 64)[table].reshape(512, 64)) + product(a, pages))


@case("dot", warps=(1, 2, 4))
def tiles_too_large_for_their_warps(device, warps):
    check_matmul(device, (144, 80, 96), (64 * warps, 128, 32, warps, 2), result="float16")


@case("dot", "clusters", ctas=(2, 4))
def clusters(device, ctas):
    check_matmul(device, PROBLEMS[0], (128, 128, 32, 4, 3), num_ctas=ctas)


@case(
    "dot",
    option=(
        ("maxnreg", 128),
        ("launch_pdl", True),
        ("launch_cooperative_grid", True),
        ("speculate", False),
        ("debug", True),
    ),
)
def launch_options_change_nothing(device, option):
    device.require(*["assert"] * (option[0] == "debug"))
    check_matmul(device, (112, 64, 208), TILES[1], "wrapped", **dict([option]))


@case("dot", config=((128, 128, 64, 8, 12), (32, 32, 16, 4, 200)))
def stages_that_do_not_fit(device, config):
    check_matmul(device, (config[0], config[1], 320), config)


@triton.jit
def _described(c, a, b, M, N, K, HOST: tl.constexpr, BM: tl.constexpr, BN: tl.constexpr, BK: tl.constexpr):
    if not HOST:
        a = tl.make_tensor_descriptor(a, [M, K], [K, 1], [BM, BK])
        b = tl.make_tensor_descriptor(b, [N, K], [K, 1], [BN, BK])
        c = tl.make_tensor_descriptor(c, [M, N], [N, 1], [BM, BN])
    for tile in tl.range(tl.program_id(0), tl.cdiv(M, BM) * tl.cdiv(N, BN), tl.num_programs(0), flatten=True):
        top, left = tile % tl.cdiv(M, BM) * BM, tile // tl.cdiv(M, BM) * BN
        total = tl.zeros((BM, BN), tl.float32)
        for first in range(0, K, BK):
            total = tl.dot(a.load([top, first]), b.load([left, first]).T, total)
        c.store([top, left], total.to(c.dtype))


@case(tile=TILES[:4], host=(True, False), dtype=("float16", FLOAT8S[0], "float32"))
def descriptors(device, tile, host, dtype):
    require_dot(device, dtype)
    (m, n, k), (bm, bn, bk, warps, stages) = (200, 144, 208), tile
    a, b, c = whole(device.random, dtype, (m, k)), whole(device.random, dtype, (n, k)), blank("float16", (m, n))
    tensors = map(TensorDescriptor.from_tensor, (c, a, b), ([bm, bn], [bm, bk], [bn, bk])) if host else (c, a, b)
    device.launch(_described, 3, *tensors, m, n, k, host, bm, bn, bk, num_warps=warps, num_stages=stages)
    assert_same(c, product(a, b.T, "float16"))


@triton.jit
def _unusual(c, partial, a, b, chosen, K, KIND: tl.constexpr):
    row, inner = tl.arange(0, 64), tl.arange(0, 32)
    square = row[:, None] * 64 + row[None, :]
    total = tl.zeros((64, 64), tl.float32)
    previous = tl.zeros((64, 32), tl.float16)
    for step in range(K // 32):
        first = (tl.load(chosen + step) if KIND == "indirect" else step) * 32
        x = tl.load(a + row[:, None] * K + first + inner[None, :], row[:, None] < 50, other=1 if KIND == "other" else 0)
        y = tl.load(b + (first + inner[:, None]) * 64 + row[None, :])
        if KIND == "conditional":
            if step % 3 != 1:
                total = tl.dot(x, y, total)
        elif KIND == "delayed":
            total = tl.dot(previous, y, total)
            previous = x
        elif KIND == "rescaled":
            total = tl.dot(x, y, -total) + tl.sum(x.to(tl.float32), 1)[:, None]
        else:
            total = tl.dot(x, y, total)
        if KIND == "stored":
            tl.store(partial + step * 4096 + square, total)
        if KIND == "feedback":
            tl.store(b + (first + 32 + inner[:, None]) * 64 + row[None, :], -y, first + 32 < K)
    tl.store(c + square, total)


@case("dot", kind=("other", "indirect", "conditional", "delayed", "rescaled", "stored", "feedback"), stages=(3, 2, 4))
def unusual_loops(device, kind, stages):
    """Loops in which prefetching an operand, or leaving a product in flight, needs care."""
    a, b = whole(device.random, "float16", (64, 224)), whole(device.random, "float16", (224, 64))
    chosen, c, partial = (
        device.random.permutation(7).astype("int32"),
        blank("float32", (64, 64)),
        blank("float32", (7, 64, 64)),
    )
    chosen[2] = chosen[5]
    device.launch(_unusual, 1, c, partial, a, b.copy(), chosen, 224, kind, num_stages=stages)
    a[50:] = kind == "other"
    xs, ys, total = np.split(a, 7, 1), np.split(b, 7), np.zeros((64, 64))
    for step in range(7):
        x, y = (xs[chosen[step]], ys[chosen[step]]) if kind == "indirect" else (xs[step], ys[step])
        x = xs[step - 1] * (step > 0) if kind == "delayed" else x
        y = ys[0] * (-1) ** step if kind == "feedback" else y
        total = x.sum(1, "float32")[:, None] - total if kind == "rescaled" else total
        total = total + product(x, y) * (kind != "conditional" or step % 3 != 1)
        if kind == "stored":
            assert_same(partial[step], total, f"step {step}")
    assert_same(c, total)


@triton.jit
def _split(c, a, b, K):
    row, inner = tl.arange(0, 64), tl.arange(0, 32)
    total = tl.zeros((64, 64), tl.float32)
    for first in range(tl.program_id(0) * 32, K, tl.num_programs(0) * 32):
        x = tl.load(a + row[:, None] * K + first + inner[None, :])
        total = tl.dot(x, tl.load(b + (first + inner[:, None]) * 64 + row[None, :]), total)
    tl.atomic_add(c + row[:, None] * 64 + row[None, :], total, sem="relaxed")


@case("dot", "atomics", warps=(4, 8))
def split_inner_dimension(device, warps):
    a, b, c = (
        whole(device.random, "float16", (64, 320)),
        whole(device.random, "float16", (320, 64)),
        np.zeros((64, 64), "float32"),
    )
    device.launch(_split, 3, c, a, b, 320, num_warps=warps)
    assert_same(c, product(a, b))


@triton.jit
def _one_by_one(c, a, b, UNROLL: tl.constexpr):
    row, inner = tl.arange(0, 64), tl.arange(0, 32)
    y = tl.load(b + inner[:, None] * 32 + inner[None, :])
    for step in tl.range(6, loop_unroll_factor=UNROLL):
        place = (step * 64 + row[:, None]) * 32 + inner[None, :]
        tl.store(c + place, tl.dot(tl.load(a + place), y) * 2)


@case("dot", stages=(1, 2, 3), unroll=(1, 6), warps=(4, 8))
def fresh_products_of_one_buffer(device, stages, unroll, warps):
    """Only the contents of shared memory tell these products apart, which an assembler has overlooked."""
    a, b = whole(device.random, "float16", (6 * 64, 32)), whole(device.random, "float16", (32, 32))
    c = blank("float32", a.shape)
    device.launch(_one_by_one, 1, c, a, b, unroll, num_stages=stages, num_warps=warps)
    assert_same(c, 2 * product(a, b))


@triton.jit
def _round_a_loop(c, a, b, steps):
    tile = tl.arange(0, 64)[:, None] * 64 + tl.arange(0, 64)[None, :]
    c += tl.program_id(0) * 3 * 4096 + tile
    y, total = tl.load(b + tile), tl.zeros((64, 64), tl.float32)
    tl.store(c, tl.dot(tl.load(a + tile), y))
    for step in range(steps):
        total += tl.dot(tl.load(a + step * 4096 + tile), y)
    tl.store(c + 4096, tl.dot(y, tl.load(a + 4096 + tile)))
    tl.store(c + 8192, total)


@case("dot", stages=(2, 3))
def products_before_and_after_a_loop(device, stages):
    """The last must not wait for its operand while the loop's, which are fetched first, still fill their buffers."""
    a, b = whole(device.random, "float16", (5, 64, 64)), whole(device.random, "float16", (64, 64))
    c = blank("float32", (2, 3, 64, 64))
    device.launch(_round_a_loop, 2, c, a, b, 5, num_stages=stages)
    assert_same(c, np.stack([[product(a[0], b), product(b, a[1]), product(a, b).sum(0)]] * 2))


@triton.jit
def _tile_used_twice(out, q, k, steps):
    tile = tl.arange(0, 64)[:, None] * 64 + tl.arange(0, 64)
    query, total = tl.load(q + tile), tl.zeros((64, 64), tl.float32)
    for step in range(steps):
        key = tl.load(k + step * 4096 + tile)
        total = tl.dot(tl.clamp(tl.dot(query, key.T), -4, 4).to(key.dtype), key, total)
    tl.store(out + tile, total)


@case("dot", stages=(2, 3))
def tile_that_two_chained_products_read(device, stages):
    """Its buffer is not free until the second is over, though that may run an iteration late."""
    q, k = whole(device.random, "float16", (64, 64)), whole(device.random, "float16", (448, 64))
    out = blank("float32", (64, 64))
    device.launch(_tile_used_twice, 1, out, q, k, 7, num_stages=stages)
    assert_same(out, product(product(q, k.T).clip(-4, 4), k))


@triton.jit
def _three_in_a_chain(out, q, k, v, steps):
    rows, inner = tl.arange(0, 128)[:, None], tl.arange(0, 16)
    query = tl.make_tensor_descriptor(q, [128, 16], [16, 1], [128, 16]).load([0, 0])
    gradient = tl.load(v + rows * 64 + tl.arange(0, 64))
    first, second = tl.zeros((128, 64), tl.float32), tl.zeros((128, 16), tl.float32)
    for step in range(steps):
        key = tl.load(k + step * 256 + inner[:, None] * 16 + inner)
        value = tl.load(v + step * 1024 + inner[:, None] + tl.arange(0, 64) * 16)
        score = tl.clamp(tl.dot(query, key), -4, 4)
        first = tl.dot(score, value, first)
        second = tl.dot(tl.clamp(tl.dot(gradient, value.T) - score, -4, 4), key.T, second)
    tl.store(out + rows * 80 + tl.arange(0, 64), first)
    tl.store(out + rows * 80 + 64 + inner, second)


@case("dot")
def operand_that_every_step_needs(device):
    """It may be kept in registers, which an assembler has handed to the later products' operands."""
    q, k, v = (whole(device.random, "float32", shape) for shape in ((128, 16), (3, 16, 16), (128, 64)))
    out, values = blank("float32", (128, 80)), v.reshape(-1, 64, 16)[:3]
    device.launch(_three_in_a_chain, 1, out, q, k, v, 3)
    scores = product(q, k).clip(-4, 4)
    changes = (product(v, values) - scores).clip(-4, 4)
    assert_same(out[:, :64], product(scores, values.swapaxes(1, 2)).sum(0))
    assert_same(out[:, 64:], product(changes, k.swapaxes(1, 2)).sum(0))


@triton.jit
def _shared_gradients(dq, dk, q, k, rows, sem: tl.constexpr):
    index, own = tl.arange(0, 64), tl.program_id(0) * 128 + tl.arange(0, 128)
    key, total = tl.load(k + own[:, None] * 64 + index), tl.zeros((128, 64), tl.float32)
    for first in range(0, rows, 64):
        theirs, exists = (first + index)[:, None] * 64 + index, (first + index)[:, None] < rows
        query = tl.load(q + theirs, exists, 0)
        score = tl.clamp(tl.dot(key, query.T), -4, 4).to(key.dtype)
        total = tl.dot(score, query, total)
        tl.atomic_add(dq + theirs, tl.dot(score.T, key), exists, sem=sem)
    tl.store(dk + own[:, None] * 64 + index, total)


@case("dot", "atomics", sem=("relaxed", "acq_rel"), warps=(8, 4), rows=(200, 64))
def products_that_every_step_adds_to_memory(device, sem, warps, rows):
    """As attention's backward pass does for the queries, from the transposed left operand of another product."""
    q, k = whole(device.random, "float16", (rows, 64)), whole(device.random, "float16", (256, 64))
    dq, dk = np.ones((rows, 64), np.float32), blank("float32", (256, 64))
    device.launch(_shared_gradients, 2, dq, dk, q, k, rows, sem, num_warps=warps)
    score = product(k, q.T).clip(-4, 4)
    assert_same(dq, 1 + product(score.T, k))
    assert_same(dk, product(score, q))


@triton.jit
def _quantised(c, a, b, b_row, b_column, K, BM: tl.constexpr, BN: tl.constexpr):
    row, column = tl.arange(0, BM)[:, None], tl.arange(0, BN)[None, :]
    total = tl.load(c + row * BN + column)
    for first in range(0, K, 32):
        k = first + tl.arange(0, 32)
        x = tl.load(a + row * K + k[None, :])
        total = tl.dot(x, tl.load(b + k[:, None] * b_row + column * b_column).to(x.dtype), total)
    tl.store(c + row * BN + column, total)


@case(
    dtype=("bfloat16", "float16"),
    weights=("int8", "uint8"),
    tile=((16, 128, 4), (16, 32, 2), (64, 16, 4)),
    major=("r", "c"),
)
def weights_of_eight_bits(device, dtype, weights, tile, major):
    """Every byte occurs, and the sums are exact."""
    require_dot(device, dtype)
    rows, columns, warps = tile
    a, c = whole(device.random, dtype, (rows, 96)), whole(device.random, "float32", (rows, columns))
    b = device.random.permutation(96 * columns).astype(weights).reshape(96, columns)
    expected = c + a.astype(np.float32) @ b.astype(np.float32)
    stored, strides = (b, (columns, 1)) if major == "r" else (b.T.copy(), (1, 96))
    device.launch(_quantised, 1, c, a, stored, *strides, 96, rows, columns, num_warps=warps)
    assert_same(c, expected)


@case("dot", "split_sums", tile=TILES, style=("masked", "wrapped", "backward", "blocks"), depth=(1040, 48, 0))
def split_sums(device, tile, style, depth):
    check_matmul(device, (tile[0] + 16, tile[1], depth), tile, style, split_sums=True)


@case("dot", "split_sums", tile=TILES, style=("masked", "wrapped", "blocks"), pieces=(4, 2))
def tile_pieces(device, tile, style, pieces):
    check_matmul(device, (tile[0] + 16, tile[1] + 48, 208), tile, style, tile_pieces=pieces)


@triton.jit
def _linear(c, x, w, M, K, x_row, w_row, w_column, BM: tl.constexpr):
    row = tl.program_id(0) * BM + tl.arange(0, BM)[:, None]
    column, inner = tl.program_id(1) * 128 + tl.arange(0, 128)[None, :], tl.arange(0, 64)
    total = tl.zeros((BM, 128), tl.float32)
    for k in range(0, K, 64):
        tokens = tl.load(x + row % M * x_row + k + inner[None, :])
        total = tl.dot(tokens, tl.load(w + column * w_column + (k + inner[:, None]) * w_row), total)
    tl.store(c + row * tl.num_programs(1) * 128 + column, total, row < M)


@case("dot", "split_sums", rows=(16, 128), weights=("rows", "columns", "odd rows", "spaced"), warps=(4, 8))
def a_row_keeps_its_bits_in_a_cut_tile_and_alone(device, rows, weights, warps):
    """A small grid of a long product is also cut without being asked."""
    depth = 1024 if device.has_own_memory else 128
    strides = {"rows": (256, 1), "columns": (1, depth), "odd rows": (257, 1), "spaced": (512, 2)}[weights]
    x, w = device.random.normal(size=(2, 512, depth)).astype("float16")

    def product_of(count, **options):
        c, grid = blank("float32", (count, 256)), (triton.cdiv(count, rows), 2)
        device.launch(_linear, grid, c, x, w, count, depth, depth, *strides, rows, num_warps=warps, **options)
        return c

    whole = product_of(2 * rows, tile_pieces=1)
    assert np.isfinite(whole).all()
    assert_same(product_of(2 * rows, tile_pieces=4), whole)
    assert_same(product_of(1), whole[:1])


@triton.jit
def _scaled_with_residual(c, x, w, scales, residual, K, N, SUBTRACTS: tl.constexpr):
    row, column, inner = tl.arange(0, 16)[:, None], tl.arange(0, 128)[None, :], tl.arange(0, 64)
    total = tl.zeros((16, 128), tl.float32)
    for k in range(0, K, 64):
        weights = tl.load(w + column + (k + inner[:, None]) * 128)
        total = tl.dot(tl.load(x + row * K + k + inner[None, :]), weights, total)
    total, rest = total * tl.load(scales + column) * tl.load(scales + row), tl.load(residual + row * N + column)
    total = total + rest if SUBTRACTS is None else rest - total if SUBTRACTS else total - rest
    tl.store(c + row * N + column, total, column < N)


@case("dot", "split_sums", subtracts=(None, True, False))
def an_epilogue_keeps_its_bits_in_a_cut_tile(device, subtracts):
    """The residual cancels the product, which lays bare whether that was rounded."""
    x, w = (whole(device.random, "float16", shape) for shape in ((16, 64), (64, 128)))
    scales = device.random.normal(size=128).astype("float32")
    exact = x.astype(float) @ w.astype(float) * scales * scales[:16, None]
    rounded, results = exact.astype("float16"), [blank("float16", exact.shape) for _ in range(2)]
    for c, pieces in zip(results, (1, 4), strict=True):
        arguments = c, x, w, scales, -rounded if subtracts is None else rounded, 64, 128, subtracts
        device.launch(_scaled_with_residual, (1,), *arguments, tile_pieces=pieces)
    assert_same(*results)
    expected = rounded - exact if subtracts else exact - rounded
    assert (abs(results[0] - expected) <= 2**-19 * abs(exact) + 2**-24).all()
