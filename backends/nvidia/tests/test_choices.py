"""What the pipeline chooses for whole kernels, and that the simulator agrees with NumPy on each choice."""

import numpy as np
import pytest

import tritium
import tritium.language as tl
from tritium.tools.tensor_descriptor import TensorDescriptor

pytestmark = pytest.mark.usefixtures("simulated_hopper")


@tritium.jit
def scale(out, x, SIZE: tl.constexpr, SEES_THREADS: tl.constexpr = False):
    index = tl.arange(0, SIZE)
    row = tl.load(x + index)
    if SEES_THREADS:
        row += tl.inline_asm_elementwise("mov.u32 $0, %tid.x;", "=r", [], tl.int32, True, 1) // 32
    tl.store(out + index, row * tl.max(row))


@pytest.mark.parametrize(
    "size, options, threads",
    [
        (4096, {}, 32),
        (16384, {}, 128),
        (16384, {"add_warps": False}, 32),
        (16384, {"maxnreg": 128}, 32),
        (16384, {"SEES_THREADS": True}, 32),
    ],
)
def test_warps_are_added_until_the_tiles_fit(size, options, threads):
    x, out = np.arange(size, dtype=np.float32) % 7, np.zeros(size, np.float32)
    assert scale[(1,)](out, x, size, num_warps=1, **options).launch.threads == threads
    assert (out == 6 * x).all()


@pytest.mark.parametrize(
    "size, options, threads, blocks",
    [
        (128, {}, 128, 3),
        (128, {"pack_programs": False}, 256, 10),
        (128, {"SEES_THREADS": True}, 256, 10),
        (128, {"plain_launch": True}, 256, 10),
        (128, {"fold_grid": True}, 32, 10),
        (2048, {}, 256, 10),
        (2048, {"num_warps": 32}, 256, 10),
        (8192, {"num_warps": 32}, 512, 10),
        (16384, {"num_warps": 32}, 1024, 10),
    ],
)
def test_programs_with_tiny_tiles_share_blocks(size, options, threads, blocks):
    x = np.zeros(size, np.float32)
    launch = scale.warmup(x.copy(), x, size, grid=(5, 2), **{"num_warps": 8, **options}).launch
    assert (launch.threads, np.prod(launch.blocks((5, 2, 1)))) == (threads, blocks)


@tritium.jit
def gram(out, a, K):
    rows, inner = tl.arange(0, 64)[:, None], tl.arange(0, 64)[None, :]
    total = tl.zeros((64, 64), tl.float32)
    for first in range(0, K, 64):
        x = tl.load(a + rows * K + first + inner, first + inner < K)
        total = tl.dot(x, x.T, total)
    tl.store(out + rows * 64 + inner, total)


def test_rows_of_whole_vectors_are_assumed_and_a_failed_guard_falls_back():
    for depth in (200, 201, 72):
        a, out = np.random.default_rng(0).integers(-3, 3, (64, depth)).astype(np.float16), np.zeros((64, 64), "f")
        kernel = gram[(1,)](out, a, depth)
        assert (out == a.astype("f") @ a.T).all()
    assert "cp.async.bulk.tensor.2d" in kernel.asm["ptx"]
    assert "cp.async" not in kernel.variant({"guess_alignment": 0}).asm["ptx"]


@tritium.jit
def skinny(out, a, b, M, K):
    rows, inner = tl.arange(0, 64)[:, None], tl.arange(0, 64)[None, :]
    total = tl.zeros((64, 64), tl.float32)
    for first in range(0, K, 64):
        x = tl.load(a + rows * K + first + inner, rows < M)
        total = tl.dot(x, tl.load(b + (first + rows) * 64 + inner), total)
    tl.store(out + rows * 64 + inner, total)


@pytest.mark.parametrize("rows, fallbacks", [(60, []), (20, [{"use_tma": False}])])
def test_tiles_that_are_mostly_empty_are_not_left_to_the_copy_engine(rows, fallbacks):
    a, b, out = np.ones((rows, 256), np.float16), np.ones((256, 64), np.float16), np.ones((64, 64), "f")
    guards = skinny[(1,)](out, a, b, rows, 256).launch.guards
    arguments = [4096, 8192, 16384, rows, 256]
    assert [guard.fallback for guard in guards if not guard.holds(arguments, (1, 1, 1))] == fallbacks
    assert (out[:rows] == 256).all() and not out[rows:].any()


@tritium.jit
def decayed(out, a, b):
    tile = tl.arange(0, 16)[:, None] * 16 + tl.arange(0, 16)[None, :]
    tl.store(out + tile, tl.dot(tl.load(a + tile), tl.exp2(tl.load(b + tile)), input_precision="ieee"))


def test_an_operand_that_many_threads_hold_is_computed_by_one():
    a, b, out = np.eye(16, dtype="f"), np.arange(256, dtype="f").reshape(16, 16) % 5, np.zeros((16, 16), "f")
    assert decayed[(1,)](out, a, b).asm["ptx"].count("ex2.") == 2
    assert (out == 2**b).all()


@tritium.jit
def column_sums(out, x):
    columns = tl.arange(0, 128)
    tl.store(out + columns, tl.sum(tl.load(x + tl.arange(0, 16)[:, None] * 128 + columns[None, :]), 0))


def test_sums_that_cross_warps_arrive_spread_over_the_threads():
    x, out = np.arange(2048, dtype="f").reshape(16, 128), np.zeros(128, "f")
    assert "st.global.v" not in column_sums[(1,)](out, x).asm["ptx"]
    assert (out == x.sum(0)).all()


@tritium.jit
def operands(x, DEPTH: tl.constexpr):
    outer, inner = tl.arange(0, 128), tl.arange(0, DEPTH)
    left = tl.load(x + outer[:, None] * DEPTH + inner[None, :])
    return left, tl.load(x + 2**15 + inner[:, None] * 128 + outer[None, :])


@tritium.jit
def repeated_products(out, x, count):
    results = tl.make_tensor_descriptor(out, [256, 128], [128, 1], [128, 128])
    (a, b), (c, d), (e, f) = operands(x, 256), operands(x, 128), operands(x, 64)
    total = tl.zeros((128, 128), tl.float32)
    for step in range(count):
        total = tl.dot(e, f, tl.dot(c, d, tl.dot(a, b, total)))
        results.store([step * 128, 0], total)


def test_a_store_gives_up_the_copy_engine_if_its_staging_does_not_fit():
    out = np.zeros((256, 128), "f")
    kernel = repeated_products[(1,)](out, np.ones(2**16, np.float16), 2, num_warps=8)
    assert "nvg.tma_store" not in kernel.asm["ttgir"]
    assert (out[:128] == 448).all() and (out[128:] == 896).all()


@tritium.jit
def trailing_stores(out, rows, columns):
    """The tile that is stored has a counter of its own, as in persistent matrix products."""
    stored = tl.program_id(0) - 4
    for _ in range(tl.program_id(0), rows * columns, 4):
        stored += 4
        first = stored // (2 * columns) * 2
        height = min(rows - first, 2)
        tile = tl.full((16, 64), 1, tl.float16)
        out.store([(first + stored % height) * 16, stored % (2 * columns) // height * 64], tile)


def test_a_counter_that_keeps_pace_with_a_loop_does_not_lose_tma():
    out = np.zeros((4 * 16, 3 * 64), np.float16)
    kernel = trailing_stores[(4,)](TensorDescriptor.from_tensor(out, [16, 64]), 4, 3)
    assert (out == 1).all() and "nvg.tma_store" in kernel.asm["ttgir"]
    assert all(guard.holds([1024, *out.shape, 192, 1, 4, 3], (4, 1, 1)) for guard in kernel.launch.guards)


@tritium.jit
def add_columns(out, x, COLUMNS: tl.constexpr):
    column = tl.arange(0, COLUMNS)
    tl.atomic_add(out + column, tl.sum(tl.load(x + tl.arange(0, 16)[:, None] * COLUMNS + column[None, :]), 0))


@pytest.mark.parametrize("columns", [2, 32, 128])
def test_halves_are_added_in_pairs_though_threads_stay_idle(columns):
    x, out = (np.arange(16 * columns) % 5).astype(np.float16).reshape(16, columns), np.ones(columns, np.float16)
    ptx = add_columns[(3,)](out, x, columns).asm["ptx"]
    assert (out == 1 + 3 * x.sum(0)).all()
    assert columns < 16 or "add.noftz.f16x2" in ptx and "add.noftz.f16 " not in ptx


@tritium.jit
def bytes_by_rows(out, a, b, K, ROWS: tl.constexpr):
    row, column, inner = tl.arange(0, ROWS)[:, None], tl.arange(0, 64)[None, :], tl.arange(0, 64)
    total = tl.zeros((ROWS, 64), tl.int32)
    for first in range(0, K, 64):
        total += tl.dot(
            tl.load(a + row * K + first + inner[None, :]), tl.load(b + (first + inner[:, None]) * 64 + column)
        )
    tl.store(out + row * 64 + column, total)


@pytest.mark.parametrize("rows, warps", [(64, 4), (16, 2)])
def test_bytes_are_transposed_in_pairs(rows, warps):
    a, b = (np.random.default_rng(0).integers(-128, 128, shape, np.int8) for shape in ((rows, 192), (192, 64)))
    out = np.zeros((rows, 64), np.int32)
    ptx = bytes_by_rows[(1,)](out, a, b, 192, rows, num_warps=warps).asm["ptx"]
    assert (out == a.astype(np.int32) @ b).all()
    assert ".trans.shared" in ptx and "ld.shared.b8" not in ptx


@tritium.jit
def hands_over(out, x, data, flag):
    i = tl.arange(0, 128)
    if tl.program_id(0) == 1:
        tl.store(data + i, i)
        tl.debug_barrier()
        tl.atomic_xchg(flag, 1)
    else:
        total = tl.sum(tl.load(x + i))
        while tl.atomic_add(flag, 0, sem="relaxed") == 0:
            pass
        tl.store(out + i, tl.load(data + i, cache_modifier=".cg") + total)


def test_a_load_is_not_hoisted_past_a_wait():
    out, x, data, flag = (np.full(128, value, np.int32) for value in (0, 1, 0, 0))
    hands_over[(2,)](out, x, data, flag)
    assert (out == np.arange(128) + 128).all()


@tritium.jit
def hands_over_rows(out, data, flags, rows, STAGES: tl.constexpr, TRIES: tl.constexpr):
    i = tl.arange(0, 128)
    if tl.program_id(0) == 1:
        for row in range(rows):
            tl.store(data + row * 128 + i, i)
            tl.debug_barrier()
            tl.atomic_xchg(flags + row, 1)
    else:
        total = i
        for row in tl.range(rows, num_stages=STAGES):
            if TRIES:
                seen = 0
                for _ in range(TRIES):
                    if seen == 0:
                        seen = tl.atomic_add(flags + row, 0, sem="relaxed")
            else:
                while tl.atomic_add(flags + row, 0, sem="relaxed") == 0:
                    pass
            total += tl.load(data + row * 128 + i, cache_modifier=".cg")
        tl.store(out + i, total)


@pytest.mark.parametrize("stages, tries", [(1, 0), (3, 0), (3, 300)])
def test_a_load_is_not_prefetched_past_a_wait(stages, tries):
    out, data, flags = (np.zeros(size, np.int32) for size in (128, 512, 4))
    hands_over_rows[(2,)](out, data, flags, 4, stages, tries)
    assert (out == 5 * np.arange(128)).all()


@tritium.jit
def streamed(out, x, length, BLOCK: tl.constexpr):
    peak, total = -5.0, 3.0
    for first in range(0, length, BLOCK):
        column = first + tl.arange(0, BLOCK)
        row = tl.load(x + column, column < length, other=-1.0)
        peak = tl.max(tl.maximum(row, peak))
        total += tl.sum(row)
    tl.store(out, peak)
    tl.store(out + 1, total)


@pytest.mark.parametrize("length", [0, 1008, 5008])
def test_a_loop_leaves_its_reductions_to_the_end(length):
    x, out = -(np.arange(5008, dtype="f") % 7 + 2), np.zeros(2, "f")
    ir = streamed[(1,)](out, x, length, 512).asm["ttgir"]
    assert ir.rindex("scf.yield") < ir.index("tt.reduce")
    assert out.tolist() == [-1 if length else -5, 3 + x[:length].sum() - -length % 512]


@pytest.mark.parametrize("block, options, threads", [(2048, {}, 128), (2048, {"add_warps": False}, 32), (512, {}, 32)])
def test_a_warp_that_would_stream_alone_gets_company(block, options, threads):
    x, out = np.ones(4096, "f"), np.zeros(2, "f")
    assert streamed[(1,)](out, x, 4096, block, num_warps=1, **options).launch.threads == threads
    assert out.tolist() == [1, 4099]


@tritium.jit
def streams_then_meets(out, x, length, arrived):
    streamed(out, x, length, 2048)
    tl.atomic_add(arrived, 1)
    spin: tl.constexpr = "{ .reg .pred p; again: ld.acquire.gpu.b32 $0, [$1]; setp.lt.s32 p, $0, $2; @p bra again; }"
    tl.inline_asm_elementwise(spin, "=&r,l,r", [arrived, tl.num_programs(0)], tl.int32, False, 1)


def test_a_warp_that_waits_in_assembly_stays_alone():
    x, out, arrived = np.ones(4096, "f"), np.zeros(2, "f"), np.zeros(1, np.int32)
    assert streams_then_meets[(2,)](out, x, 4096, arrived, num_warps=1).launch.threads == 32


@tritium.jit
def times(x, y):
    return x * y


@tritium.jit
def product(out, x, rows):
    total = 1.0
    for _ in range(rows):
        total *= tl.reduce(tl.load(x + tl.arange(0, 2)), 0, times)
    tl.store(out, total)


def test_a_product_is_not_deferred_into_an_overflow():
    out = np.zeros(1, "f")
    product[(1,)](out, np.float32([2**40, 2**-40]), 5)
    assert out == 1


@tritium.jit
def highest(out, x):
    tl.extra.cuda.gdc_wait()
    tl.atomic_max(out, tl.max(tl.load(x + 64 * tl.program_id(0) + tl.arange(0, 64))))


def test_programs_that_order_their_accesses_but_never_wait_share_blocks():
    x, out = np.arange(640, dtype=np.int32) % 333, np.zeros(1, np.int32)
    assert np.prod(highest[(10,)](out, x).launch.blocks((10, 1, 1))) == 3 and out[0] == 332


@tritium.jit
def last_one_adds(out, parts, done):
    column, programs = tl.arange(0, 64), tl.num_programs(0)
    tl.store(parts + 64 * tl.program_id(0) + column, column)
    if tl.atomic_add(done, 1) == programs - 1:
        total = tl.zeros((64,), tl.int32)
        for row in range(programs):
            total += tl.load(parts + 64 * row + column)
        tl.store(out + column, total)


def test_programs_of_one_block_hand_over_rows_without_a_race():
    out, parts, done = (np.zeros(size, np.int32) for size in (64, 7 * 64, 1))
    assert np.prod(last_one_adds[(7,)](out, parts, done).launch.blocks((7, 1, 1))) == 2
    assert (out == 7 * np.arange(64)).all()


@tritium.jit
def chained(out, q, k, length, ROWS: tl.constexpr):
    rows, inner = tl.arange(0, ROWS)[:, None], tl.arange(0, 128)
    queries, total = tl.load(q + rows * 128 + inner), tl.zeros((ROWS, 128), tl.float32)
    for first in range(0, length, 128):
        keys = tl.load(k + (first + inner[:, None]) * 128 + inner)
        total = tl.dot(tl.dot(queries, keys.T).to(tl.float16), keys, total)
    tl.store(out + rows * 128 + inner, total)


@pytest.mark.parametrize(
    "rows, options, stages",
    [
        (128, {}, 2),
        (128, {"add_stages": False}, 1),
        (64, {}, 1),
        pytest.param(128, {"maxnreg": 128}, 1, marks=pytest.mark.full),
        pytest.param(128, {"launch_cooperative_grid": True}, 1, marks=pytest.mark.full),
    ],
)
def test_a_block_that_would_wait_alone_gets_a_second_stage(rows, options, stages):
    q, k = (np.random.default_rng(0).integers(-1, 2, (n, 128)).astype(np.float16) for n in (rows, 256))
    out = np.zeros((rows, 128), "f")
    kernel = chained[(1,)](out, q, k, 256, rows, num_warps=rows // 16, num_stages=1, **options)
    assert f"at most {stages} stages" in kernel.asm["ttgir"]
    assert (out == q.astype("f") @ k.T @ k).all()


@pytest.mark.parametrize("warps", [8, pytest.param(4, marks=pytest.mark.full)])
@pytest.mark.parametrize("add_stages", [False, pytest.param(True, marks=pytest.mark.full)])
def test_an_override_keeps_the_stages_that_it_was_made_with(tmp_path, add_stages, warps):
    q, k = np.random.default_rng(0).integers(-1, 2, (2, 128, 128)).astype(np.float16)
    out, path, options = np.zeros((128, 128), "f"), tmp_path / "saved.ptx", {"num_warps": warps, "num_stages": 1}
    made = chained.warmup(out, q, k, 128, 128, grid=(1,), add_stages=add_stages, **options)
    path.write_text(made.asm["ptx"])
    kernel = chained[(1,)](out, q, k, 128, 128, ir_override=str(path), **options)
    assert kernel.launch.threads == (384 if add_stages else 256)
    assert (out == q.astype("f") @ k.T @ k).all()


@tritium.jit
def half_described(out, a, b, length):
    rows, inner, total = tl.arange(0, 128)[:, None], tl.arange(0, 64), tl.zeros((128, 256), tl.float32)
    for first in range(0, length, 64):
        total = tl.dot(tl.load(a + rows * 128 + first + inner), b.load([first, 0]), total)
    tl.store(out + rows * 256 + tl.arange(0, 256), total)


@pytest.mark.parametrize("stage", ["ptx", pytest.param("llir", marks=pytest.mark.full)])
@pytest.mark.parametrize("add_stages", [False, pytest.param(True, marks=pytest.mark.full)])
def test_an_override_keeps_its_tensor_maps_where_a_stage_adds_no_threads(tmp_path, add_stages, stage):
    a, b = (np.random.default_rng(0).integers(-1, 2, (128, n)).astype(np.float16) for n in (128, 256))
    out, path, options = np.zeros((128, 256), "f"), tmp_path / f"saved.{stage}", {"num_warps": 8, "num_stages": 1}
    arguments = out, a, TensorDescriptor.from_tensor(b, [64, 256]), 128
    made = half_described.warmup(*arguments, grid=(1,), add_stages=add_stages, **options)
    path.write_text(made.asm[stage])
    kernel = half_described[(1,)](*arguments, ir_override=str(path), **options)
    assert (kernel.launch.threads, kernel.launch.shared_bytes) == (384, made.launch.shared_bytes)
    assert (out == a.astype("f") @ b).all()


@tritium.jit
def deep(out, q, k, length):
    rows, keys, inner = tl.arange(0, 16)[:, None], tl.arange(0, 32)[:, None], tl.arange(0, 512)
    queries, total = tl.load(q + rows * 512 + inner), tl.zeros((16, 512), tl.float32)
    for first in range(0, length, 32):
        tile = tl.load(k + (first + keys) * 512 + inner)
        total = tl.dot(tl.dot(queries, tile.T).to(tl.float16), tile, total)
    tl.store(out + rows * 512 + inner, total)


def test_an_operand_that_is_read_in_pieces_needs_no_more_warps():
    q, k, out = np.eye(16, 512, dtype=np.float16), np.eye(64, 512, dtype=np.float16), np.ones((16, 512), "f")
    assert deep[(1,)](out, q, k, 64, num_stages=1).launch.threads == 128 and (out == q).all()


@tritium.jit
def weighted(out, a, b, weights):
    rows, columns = tl.arange(0, 64)[:, None], tl.arange(0, 64)[None, :]
    right = tl.load(b + rows * 64 + columns) * tl.load(weights + rows)
    tl.store(out + rows * 64 + columns, tl.dot(tl.load(a + rows * 64 + columns), right))


def test_a_computed_operand_goes_to_its_buffer_in_vectors():
    a, b = np.random.default_rng(0).integers(-3, 3, (2, 64, 64)).astype(np.float16)
    out, weights = np.zeros((64, 64), "f"), np.arange(64, dtype=np.float16)
    ptx = weighted[(1,)](out, a, b, weights, num_warps=8).asm["ptx"]
    assert "wgmma" in ptx and "st.shared.b16" not in ptx
    assert (out == a.astype("f") @ (b * weights[:, None])).all()


@tritium.jit
def down_the_rows(out, x):
    at = tl.arange(0, 64)[:, None] * 128 + tl.arange(0, 128)[None, :]
    tl.store(out + at, tl.cumsum(tl.load(x + at), 0))


def test_a_thread_scans_neighbouring_rows_by_itself():
    x, out = np.arange(64 * 128, dtype=np.int32).reshape(64, 128) % 11, np.zeros((64, 128), np.int32)
    ir = down_the_rows[(1,)](out, x).asm["ttgir"]
    assert "shape = [64, 128], registers = [1, 2, 128, 256, 512, 1024]," in ir and (out == x.cumsum(0)).all()


@tritium.jit
def many_loops(out, x, length, LOOPS: tl.constexpr):
    total = tl.zeros([1024], tl.float32)
    for part in tl.static_range(LOOPS):
        for first in range(0, length, 1024):
            total += tl.load(x + part * length + first + tl.arange(0, 1024))
    tl.store(out + tl.arange(0, 1024), total)


@pytest.mark.parametrize("loops, has_hints", [(1, True), (33, False)])
def test_long_loops_prefetch_unless_there_are_very_many(loops, has_hints):
    x = np.zeros(1024, "f")
    assert ("ttg.warm_cache" in many_loops.warmup(x.copy(), x, 4096, loops, grid=(1,)).asm["ttgir"]) == has_hints
