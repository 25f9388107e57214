"""Each vendor's matrix instructions take their operands as the kernel holds them."""

import re

import ml_dtypes
import numpy as np
import pytest

from tests.gluon.test_language import offsets
from tritium.experimental import gluon
from tritium.experimental.gluon import language as gl
from tritium.experimental.gluon.nvidia.hopper import TensorDescriptor

MFMA, WMMA = gl.amd.AMDMFMALayout, gl.amd.AMDWMMALayout
AMPERE = gl.NVMMADistributedLayout([2, 0], [2, 2], [16, 8])


def full(*values):
    return pytest.param(*values, marks=pytest.mark.full)


def operands(rows=64, columns=64, depth=64):
    random = np.random.default_rng(0)
    a, b = (random.integers(-3, 4, shape).astype(np.float16) for shape in ((rows, depth), (depth, columns)))
    return a, b, random.integers(-3, 4, (rows, columns)).astype(np.float32)


@gluon.jit
def in_registers(a, b, c, multiply: gl.constexpr, layout: gl.constexpr, k_width: gl.constexpr):
    x = gl.load(a + offsets(64, 64, gl.DotOperandLayout(0, layout, k_width)))
    y = gl.load(b + offsets(64, 64, gl.DotOperandLayout(1, layout, k_width)))
    total = c + offsets(64, 64, layout)
    gl.store(total, multiply(x, y, gl.load(total)))


@pytest.mark.parametrize(
    "target, multiply, layout, k_width",
    [
        ("cuda:80", gl.nvidia.ampere.mma_v2, AMPERE, 8),
        full("cuda:80", gl.nvidia.ampere.mma_v2, AMPERE, 2),
        full("cuda:80", gl.dot_fma, gl.BlockedLayout([2, 2], [4, 8], [2, 2], [1, 0]), 0),
        ("hip:gfx942", gl.amd.cdna3.mfma, MFMA(3, [32, 32, 8], False, [2, 2]), 4),
        full("hip:gfx942", gl.amd.cdna3.mfma, MFMA(3, [16, 16, 16], True, [1, 4]), 16),
        full("hip:gfx950", gl.amd.cdna4.mfma, MFMA(4, [32, 32, 16], True, [4, 1]), 8),
        full("hip:gfx950", gl.amd.cdna4.mfma, MFMA(4, [16, 16, 32], True, [2, 2], tiles_per_warp=[2, 2]), 8),
        full("hip:gfx1100", gl.amd.rdna3.wmma, WMMA(1, True, [[0, 1], [1, 0]]), 16),
        full("hip:gfx1201", gl.amd.rdna4.wmma, WMMA(2, False, [[0, 1], [1, 0]]), 8),
    ],
)
def test_a_product_moves_nothing_between_threads(simulate, target, multiply, layout, k_width):
    simulate(target)
    a, b, c = operands()
    expected = a @ b + c
    kernel = in_registers[(1,)](a, b, c, multiply, layout, k_width)
    np.testing.assert_array_equal(c, expected)
    assert kernel.metadata.shared == 0 and "ttg.renamed_mma" in kernel.asm["ttgir"]


@gluon.jit
def unscaled(x, y, total):
    return gl.amd.cdna4.mfma_scaled(x, None, "e4m3", y, None, "e4m3", total)


@pytest.mark.parametrize("k_width", [32, full(16)])
def test_an_unscaled_product_of_fp8_takes_either_width(simulate, k_width):
    simulate("hip:gfx950")
    a, b, c = operands()
    expected, narrow = a @ b + c, [x.astype(ml_dtypes.float8_e4m3fn) for x in (a, b)]
    kernel = in_registers[(1,)](*narrow, c, unscaled, MFMA(4, [32, 32, 64], True, [2, 2]), k_width)
    np.testing.assert_array_equal(c, expected)
    assert kernel.metadata.shared == 0 and "ttg.convert_layout" not in kernel.asm["ttgir"]


@pytest.mark.parametrize("transposed, size", [(False, 32), full(False, 16), full(True, 32), full(True, 16)])
def test_a_scaled_product_keeps_its_accumulator_either_way_round(simulate, transposed, size):
    @gluon.jit
    def scaled(a, b, c, scales, layout: gl.constexpr):
        left: gl.constexpr = gl.DotOperandLayout(0, layout, 16)
        right: gl.constexpr = gl.DotOperandLayout(1, layout, 16)
        x, y = gl.load(a + offsets(64, 128, left)), gl.load(b + offsets(128, 128, right))
        s = gl.load(scales + offsets(64, 4, gl.amd.cdna4.get_mfma_scale_layout(left, [64, 4])))
        t = gl.load(scales + offsets(128, 4, gl.amd.cdna4.get_mfma_scale_layout(right, [128, 4])))
        total = c + offsets(64, 128, layout)
        gl.store(total, gl.amd.cdna4.mfma_scaled(x, s, "e4m3", y, t, "e5m2", gl.load(total)))

    simulate("hip:gfx950")
    (a, b, c), powers = operands(64, 128, 128), np.random.default_rng(1).integers(0, 3, (128, 4))
    factors = np.repeat(2.0**powers, 32, 1)
    expected, scales = (a * factors[:64]) @ (b * factors.T) + c, (powers + 127).astype(np.uint8)
    layout = MFMA(4, [size, size, 2048 // size], transposed, [2, 2])
    kernel = scaled[(1,)](a.astype(ml_dtypes.float8_e4m3fn), b.astype(ml_dtypes.float8_e5m2), c, scales, layout)
    np.testing.assert_array_equal(c, expected)
    assert "ttg.convert_layout" not in kernel.asm["ttgir"]


@gluon.jit
def by_warpgroups(a, b, c, adds, left: gl.constexpr, right: gl.constexpr, layout: gl.constexpr):
    rows: gl.constexpr = gl.BlockedLayout([1, 8], [4, 8], [gl.num_warps(), 1], [1, 0])
    y = gl.allocate_shared_memory(gl.float16, [64, 64], right, gl.load(b + offsets(64, 64, rows)))
    if left is None:
        x = gl.load(a + offsets(64, 64, gl.DotOperandLayout(0, layout, 2)))
    else:
        x = gl.allocate_shared_memory(gl.float16, [64, 64], left, gl.load(a + offsets(64, 64, rows)))
    total = c + offsets(64, 64, layout)
    gl.store(total, gl.nvidia.hopper.warpgroup_mma(x, y, gl.load(total), use_acc=adds > 0))


_EIGHT, _REST = (1, 2, 4), (8, 16, 32)
UNSWIZZLED = gl.SharedLinearLayout(
    [*([0, n] for n in _EIGHT), *([n, 0] for n in _EIGHT + _REST), *([0, n] for n in _REST)]
)


@pytest.mark.parametrize(
    "left, right, warps",
    [
        (UNSWIZZLED, UNSWIZZLED, [4, 1]),
        full(None, gl.NVMMASharedLayout(32, 16), [4, 2]),
        full(gl.NVMMASharedLayout(64, 16, transposed=True), gl.NVMMASharedLayout(128, 16, transposed=True), [4, 2]),
    ],
)
def test_warpgroups_read_any_layout_of_atoms(simulate, left, right, warps):
    simulate("cuda:90")
    layout = gl.NVMMADistributedLayout([3, 0], warps, [16, 16, 16])
    for adds in (0, 16):
        a, b, c = operands()
        expected = a @ b + c * bool(adds)
        by_warpgroups[(1,)](a, b, c, adds, left, right, layout, num_warps=warps[0] * warps[1])
        np.testing.assert_array_equal(c, expected)


@gluon.jit
def sum_backwards(x, out, count):
    layout: gl.constexpr = gl.BlockedLayout([4], [64], [1], [0])
    linear: gl.constexpr = gl.SwizzledSharedLayout(1, 1, 1, [0])
    near, far = (
        gl.allocate_shared_memory(gl.int32, [16384], linear),
        gl.allocate_shared_memory(gl.int32, [1024], linear),
    )
    places, total = gl.arange(0, 1024, layout), gl.zeros([1024], gl.int32, layout)
    x, behind = x + 1024 * count, places - 1024
    for _ in range(count):
        far.store(gl.amd.cdna4.buffer_load(x, behind))
        total = 2 * total + far.load(layout)
        x -= 1024
    near._keep_alive()
    gl.store(out + places, total)


def test_a_buffer_moves_with_its_pointer(simulate):
    simulate("hip:gfx950")
    x, out = np.arange(3 * 1024, dtype=np.int32).reshape(3, 1024), np.zeros(1024, np.int32)
    assert "amdg.uniform" in sum_backwards[(1,)](x, out, 3, num_warps=1).asm["ttgir"]
    np.testing.assert_array_equal(out, [1, 2, 4] @ x)


@gluon.jit
def through_one_buffer(a, b, c, WAITS_FIRST: gl.constexpr):
    hopper: gl.constexpr = gl.nvidia.hopper
    shared: gl.constexpr = gl.NVMMASharedLayout.get_default_for([64, 64], gl.float16)
    plain: gl.constexpr = gl.BlockedLayout([1, 8], [4, 8], [4, 1], [1, 0])
    layout: gl.constexpr = gl.NVMMADistributedLayout([3, 0], [4, 1], [16, 64, 16])
    x = gl.allocate_shared_memory(gl.float16, [64, 64], shared, gl.load(a + offsets(64, 64, plain)))
    y, total = gl.allocate_shared_memory(gl.float16, [64, 64], shared), gl.zeros([64, 64], gl.float32, layout)
    for step in range(3):
        if WAITS_FIRST:
            total = hopper.warpgroup_mma_wait(0, deps=[total])
        y.store(gl.load(b + step * 64 * 64 + offsets(64, 64, plain)))
        total = hopper.warpgroup_mma_wait(0, deps=[total])
        total = hopper.warpgroup_mma(x, y.permute([1, 0]), total, is_async=True)
    gl.store(c + offsets(64, 64, layout), hopper.warpgroup_mma_wait(0, deps=[total]))


@pytest.mark.parametrize("waits_first", [False, True])
def test_a_product_ends_before_its_role_refills_the_same_tile(simulate, waits_first):
    simulate("cuda:90")
    (a, _, c), b = operands(), operands(3 * 64)[0]
    kernel = through_one_buffer[(1,)](a, b, c, waits_first)
    np.testing.assert_array_equal(c, a.astype(np.float32) @ b.reshape(3, 64, 64).sum(0).T)
    assert ("asynchronous = true" in kernel.asm["ttgir"]) == waits_first


@gluon.jit
def through_two_buffers(a, b, c):
    hopper: gl.constexpr = gl.nvidia.hopper
    layout: gl.constexpr = gl.NVMMADistributedLayout([3, 0], [gl.num_warps(), 1], [16, 256, 16])
    left = gl.allocate_shared_memory(gl.float16, [2] + a.block_shape, a.layout)
    right = gl.allocate_shared_memory(gl.float16, [2] + b.block_shape, b.layout)
    full, total = hopper.mbarrier.allocate_mbarrier(), gl.zeros([a.block_shape[0], 256], gl.float32, layout)
    hopper.mbarrier.init(full, count=1)
    for step in range(a.shape[1] // 16):
        x, y = left.index(step % 2), right.index(step % 2)
        hopper.mbarrier.expect(full, a.nbytes_per_cta + b.nbytes_per_cta)
        hopper.tma.async_load(a, [0, 16 * step], full, x)
        hopper.tma.async_load(b, [16 * step, 0], full, y)
        hopper.mbarrier.wait(full, step % 2)
        total = hopper.warpgroup_mma(x, y, hopper.warpgroup_mma_wait(0, deps=[total]), is_async=True)
    gl.store(c + offsets(a.block_shape[0], 256, layout), hopper.warpgroup_mma_wait(0, deps=[total]))


@pytest.mark.parametrize("rows", [128, full(64)])
def test_warps_meet_before_a_product_and_share_the_next_tiles_boxes(simulate, rows):
    simulate("cuda:90")
    a, b, c = operands(rows, 256, 64)
    described = [
        TensorDescriptor.from_tensor(x, block, gl.NVMMASharedLayout.get_default_for(block, gl.float16))
        for x, block in ((a, [rows, 16]), (b, [16, 256]))
    ]
    kernel = through_two_buffers[(1,)](*described, c, num_warps=rows // 16)
    np.testing.assert_array_equal(c, a.astype(np.float32) @ b)
    loop = kernel.asm["ttgir"].partition("scf.for")[2].partition("scf.yield")[0]
    assert re.findall(r"gpu\.barrier|held_wgmma\w*", loop) == ["held_wgmma_wait", "gpu.barrier", "held_wgmma"]
    assert kernel.asm["ptx"].count("cp.async.bulk.tensor") == 2
