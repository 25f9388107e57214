"""Tensor memory and its products, on the simulator."""

import ml_dtypes
import numpy as np
import pytest

from tests.gluon.test_language import offsets
from tests.gluon.test_products import operands
from tritium.backends.simulator import Race
from tritium.experimental import gluon
from tritium.experimental.gluon import language as gl
from tritium.experimental.gluon.language.nvidia import blackwell
from tritium.experimental.gluon.language.nvidia.blackwell import mbarrier, tma
from tritium.experimental.gluon.nvidia.blackwell import TensorDescriptor
from tritium.ir.core import CompileError

ROWS = gl.constexpr(gl.BlockedLayout([1, 8], [8, 4], [4, 1], [1, 0]))
SWIZZLED = gl.constexpr(gl.NVMMASharedLayout(64, 16))


@gluon.jit
def gathered_product(a, rows, b, c, COPIES: gl.constexpr, WAITS: gl.constexpr):
    x = gl.allocate_shared_memory(gl.float16, [256, 32], a.layout).slice(128, 128)
    y = gl.allocate_shared_memory(gl.float16, [32, 32], SWIZZLED, gl.load(b + offsets(32, 32, ROWS)))
    barrier, layout = mbarrier.allocate_mbarrier(), blackwell.TensorMemoryLayout([128, 32], 1)
    mbarrier.init(barrier, count=1)
    mbarrier.expect(barrier, x.nbytes_per_cta)
    tma.async_gather(a, gl.load(rows + gl.arange(0, 128, gl.SliceLayout(1, ROWS))), 0, barrier, x)
    mbarrier.wait(barrier, 0)
    if COPIES:
        left = blackwell.allocate_tensor_memory(gl.float16, [128, 32], layout)
        blackwell.tcgen05_copy(x, left)
    else:
        left = x
    totals = blackwell.allocate_tensor_memory(gl.float32, [2, 128, 32], layout)
    totals.index(1).store(gl.load(c + offsets(128, 32, ROWS)))
    blackwell.tcgen05_mma(left, y, totals.index(1), mbarriers=[barrier])
    if WAITS:
        mbarrier.wait(barrier, 1)
    half = totals.index(1).slice(16, 16).load()
    gl.store(c + offsets(128, 16, ROWS), gl.convert_layout(half, ROWS))


@pytest.mark.parametrize("copies", [True, pytest.param(False, marks=pytest.mark.full)])
def test_a_product_of_gathered_rows(simulate, copies):
    simulate("cuda:100")
    random = np.random.default_rng(0)
    a, b = (random.integers(-3, 4, shape).astype(np.float16) for shape in ((50, 32), (32, 32)))
    rows, c = random.integers(0, 50, 128, np.int32), random.integers(-3, 4, (128, 32)).astype(np.float32)
    expected, described = (a[rows] @ b + c)[:, 16:], TensorDescriptor.from_tensor(a, [1, 32], SWIZZLED)
    gathered_product[(1,)](described, rows, b, c, copies, True)
    np.testing.assert_array_equal(c.ravel()[: 128 * 16], expected.ravel())
    with pytest.raises(Race, match="tcgen05.mma"):
        gathered_product[(1,)](described, rows, b, c, copies, False)


@gluon.jit
def reinterpreted(out, ROWS_COUNT: gl.constexpr, block: gl.constexpr):
    numbers = offsets(ROWS_COUNT, 4096 // ROWS_COUNT, ROWS)
    tile = blackwell.allocate_tensor_memory(gl.int32, numbers.shape, blackwell.TensorMemoryLayout(block, 1), numbers)
    words = tile.reinterpret(shape=[128, 32], layout=blackwell.TensorMemoryLayout([128, 32], 1))
    gl.store(out + offsets(128, 32, ROWS), words.load(ROWS))


@pytest.mark.parametrize(
    "rows, block, sides, order",
    [(256, (128, 8), (2, 128, 2, 8), (1, 2, 0, 3)), (64, (64, 16), (4, 16, 2, 2, 16), (0, 3, 1, 2, 4))],
)
def test_blocks_lie_where_triton_puts_them(simulate, rows, block, sides, order):
    simulate("cuda:100")
    out = np.zeros(4096, np.int32)
    reinterpreted[(1,)](out, rows, block)
    np.testing.assert_array_equal(out, np.arange(4096).reshape(sides).transpose(order).ravel())


@gluon.jit
def fetch(a, b, x, y, full, empty):
    for step in range(2):
        mbarrier.wait(empty, step + 1)
        mbarrier.expect(full, x.nbytes_per_cta + y.nbytes_per_cta)
        tma.async_load(a, [0, 32 * step], full, x)
        tma.async_load(b, [32 * step, 0], full, y, multicast=True)


@gluon.jit
def multiply(c, x, y, full, empty, layout: gl.constexpr):
    held: gl.constexpr = gl.BlockedLayout([1, 8], [8, 4], [4, 1], [1, 0], layout.cga_layout)
    places = c + offsets(x.shape[0], y.shape[1], held)
    total = blackwell.allocate_tensor_memory(gl.float32, places.shape, layout, gl.load(places))
    for step in range(2):
        mbarrier.wait(full, step)
        blackwell.tcgen05_mma(x, y, total, multicast=True, mbarriers=[empty])
        mbarrier.wait(empty, step)
    gl.store(places, total.load(held))


@gluon.jit
def in_a_cluster(a, b, c, layout: gl.constexpr):
    x, y = (gl.allocate_shared_memory(gl.float16, desc.block_shape, desc.layout) for desc in (a, b))
    full, empty = mbarrier.allocate_mbarrier(two_ctas=layout.two_ctas), mbarrier.allocate_mbarrier()
    mbarrier.init(full, 1)
    mbarrier.init(empty, blackwell.tcgen05_mma_barrier_count([x, y], True, layout.two_ctas))
    gl.warp_specialize([(multiply, (c, x, y, full, empty, layout)), (fetch, (a, b, x, y, full, empty))], [1])
    mbarrier.invalidate(full)


@pytest.mark.parametrize(
    "is_paired, rows", [(True, 64), *(pytest.param(x, 128, marks=pytest.mark.full) for x in (True, False))]
)
def test_a_product_over_two_blocks(simulate, is_paired, rows):
    simulate("cuda:100")
    a, b, c = operands(2 * rows, 64, 64)
    expected = a @ b + c
    left = TensorDescriptor.from_tensor(a, [2 * rows, 32], gl.NVMMASharedLayout(64, 16, cga_layout=[[1, 0]]))
    right = TensorDescriptor.from_tensor(b, [32, 64], gl.NVMMASharedLayout(64, 16, cga_layout=[[0, int(is_paired)]]))
    layout = blackwell.TensorMemoryLayout([rows, 64], 1, [[1, 0]], is_paired)
    assert in_a_cluster[(1,)](left, right, c, layout, num_ctas=2).asm["cubin"]
    np.testing.assert_array_equal(c, expected)
    with pytest.raises(CompileError, match="split over the blocks"):
        in_a_cluster[(1,)](left, right, c, blackwell.TensorMemoryLayout([64, 64], 1, [[0, 1]]), num_ctas=2)


@gluon.jit
def take_over(out):
    layout: gl.constexpr = gl.SwizzledSharedLayout(1, 1, 1, [0])
    response, landed = gl.allocate_shared_memory(gl.int64, [2], layout), mbarrier.allocate_mbarrier()
    mbarrier.init(landed, 1)
    x, y, done, has_work = gl.program_id(0), gl.program_id(1), 0, True
    while has_work:
        mbarrier.expect(landed, 16)
        gl.barrier(cluster=True)
        blackwell.clc.try_cancel(response, landed)
        gl.atomic_add(out + 3 * y + x, done + 1)
        mbarrier.wait(landed, done)
        taken = blackwell.clc.load_result(response)
        x, y, done, has_work = taken.program_id(0), taken.program_id(1), done + 1, taken.is_canceled()


@pytest.mark.parametrize("blocks", [2, pytest.param(1, marks=pytest.mark.full)])
def test_a_program_takes_over_those_that_have_not_started(simulate, blocks):
    simulate("cuda:100")
    out = np.zeros(6, np.int32)
    assert take_over[(3, 2)](out, num_ctas=blocks).asm["cubin"]
    assert out.tolist() == [1, 2, 3, 4, 5, 6]


@gluon.jit
def mixed_product(a, b, c):
    x = gl.allocate_shared_memory(
        gl.float8e4nv, [128, 128], gl.NVMMASharedLayout(128, 8), gl.load(a + offsets(128, 128, ROWS))
    )
    y, barrier = gl.allocate_shared_memory(gl.uint8, b.block_shape, b.layout), mbarrier.allocate_mbarrier()
    mbarrier.init(barrier, 1)
    mbarrier.expect(barrier, y.nbytes_per_cta)
    tma.async_load(b, [0, 64], barrier, y)
    mbarrier.wait(barrier, 0)
    twos, layout = gl.full([128, 4], 128, gl.uint8), blackwell.TensorMemoryScalesLayout()
    scales = blackwell.allocate_tensor_memory(gl.uint8, [128, 4], layout, twos)
    total = blackwell.allocate_tensor_memory(gl.float32, [128, 128], blackwell.TensorMemoryLayout([128, 128], 1))
    blackwell.tcgen05_mma_scaled(
        x, y.permute((1, 0)), total, scales, scales, "e4m3", "e2m1", use_acc=False, mbarriers=[barrier]
    )
    mbarrier.wait(barrier, 1)
    gl.store(c + offsets(128, 128, ROWS), total.load(ROWS))


@pytest.mark.full
def test_fp8_by_padded_e2m1(simulate):
    simulate("cuda:100")
    a, b, c = operands(128, 128, 128)
    codes = b.T.astype(ml_dtypes.float4_e2m1fn).view(np.uint8)
    storage = np.zeros(128 * 128 + 32, np.uint8)
    packed = storage[-storage.ctypes.data % 32 :][: 128 * 128].reshape(128, 128)
    packed[:, 64:] = codes[:, ::2] | codes[:, 1::2] << 4
    described = TensorDescriptor.from_tensor(packed, [128, 64], gl.NVMMASharedLayout(128, 8, fp4_padded=True))
    mixed_product[(1,)](a.astype(ml_dtypes.float8_e4m3fn), described, c)
    np.testing.assert_array_equal(c, 4 * a @ b)


@gluon.jit
def halves(out):
    layout: gl.constexpr = blackwell.TensorMemoryLayout([128, 32], 1)
    words = blackwell.allocate_tensor_memory(gl.int32, [128, 32], layout, offsets(128, 32, ROWS) * 3 << 12)
    tile = gl.allocate_shared_memory(gl.int16, [128, 32], gl.SwizzledSharedLayout(1, 1, 1, [1, 0]))
    tile.store(words.slice(16, 16).reinterpret(gl.int16, [128, 32], layout).load(ROWS))
    gl.store(out + offsets(32, 64, ROWS), tile.slice(96, 32).reinterpret(gl.int8, [32, 64]).load(ROWS))


def test_a_slice_is_reinterpreted_from_its_own_start(simulate):
    simulate("cuda:100")
    out = np.zeros((32, 64), np.int8)
    halves[(1,)](out)
    words = np.arange(128 * 32, dtype=np.int32).reshape(128, 32) * 3 << 12
    np.testing.assert_array_equal(out, words[96:, 16:].copy().view(np.int8))


@gluon.jit
def copy_and_leave(x):
    tile = gl.allocate_shared_memory(gl.float16, [128, 32], SWIZZLED, gl.load(x + offsets(128, 32, ROWS)))
    layout: gl.constexpr = blackwell.TensorMemoryLayout([128, 32], 1)
    blackwell.tcgen05_copy(tile, blackwell.allocate_tensor_memory(gl.float16, [128, 32], layout))


def test_a_kernel_waits_for_its_copies_before_it_frees_their_target(simulate):
    simulate("cuda:100")
    ptx = copy_and_leave[(1,)](np.ones((128, 32), np.float16)).asm["ptx"]
    assert ptx.index("tcgen05.cp") < ptx.index("try_wait") < ptx.index("tcgen05.dealloc")


@gluon.jit
def windows(out, ROWS_FIRST: gl.constexpr):
    layout: gl.constexpr = blackwell.TensorMemoryLayout([128, 16], 1)
    tiles = blackwell.allocate_tensor_memory(gl.int32, [3, 256, 16], layout)
    tiles.index(2).store(offsets(256, 16, ROWS))
    tile = tiles.slice(1, 2, 0).index(1)
    part = tile.slice(128, 128, 0).slice(5, 8) if ROWS_FIRST else tile.slice(5, 8).slice(128, 128, 0)
    gl.store(out + offsets(128, 8, ROWS), part.load(ROWS))


@pytest.mark.parametrize("rows_first", [True, False])
def test_slices_of_tiles_rows_and_odd_columns(simulate, rows_first):
    simulate("cuda:100")
    out = np.zeros((128, 8), np.int32)
    windows[(1,)](out, rows_first)
    np.testing.assert_array_equal(out, np.arange(256 * 16).reshape(256, 16)[128:, 5:13])
