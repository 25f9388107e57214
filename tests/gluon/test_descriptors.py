"""Descriptors that do more than copy a block, on the simulator."""

import itertools

import numpy as np
import pytest

from tritium.experimental import gluon
from tritium.experimental.gluon import language as gl
from tritium.experimental.gluon.language.nvidia.hopper import mbarrier, tma
from tritium.experimental.gluon.nvidia.hopper import TensorDescriptor, TensorDescriptorIm2Col
from tritium.ir.core import CompileError

LAYOUT = gl.NVMMASharedLayout(32, 32)


@gluon.jit
def copy(source, target, corner, offsets):
    tile, landed = (
        gl.allocate_shared_memory(source.dtype, source.block_shape, source.layout),
        mbarrier.allocate_mbarrier(),
    )
    mbarrier.init(landed, 1)
    mbarrier.expect(landed, source.nbytes_per_cta)
    if offsets is None:
        tma.async_load(source, corner, landed, tile, multicast=True)
    else:
        tma.async_load_im2col(source, corner, offsets, landed, tile, multicast=True)
    mbarrier.wait(landed, 0)
    tma.async_store(target, [0, 0], tile)
    tma.store_wait(0)


@pytest.fixture
def copied(simulate):
    def launch(source, corner, offsets=None):
        simulate("cuda:90")
        out, blocks = np.zeros(source.block_shape, np.float32), source.layout.cga_layout
        target = TensorDescriptor.from_tensor(out, out.shape, gl.NVMMASharedLayout(32, 32, cga_layout=blocks))
        launch.compiled = copy[(1,)](source, target, corner, offsets, num_warps=1, num_ctas=1 << len(blocks))
        return out

    return launch


def test_a_load_rounds_to_tf32(copied):
    x = np.resize(np.float32([1 + 2**-11, 1 + 3 * 2**-11, 1 + 3 * 2**-12, np.inf]), (16, 8))
    out = copied(TensorDescriptor.from_tensor(x, x.shape, LAYOUT, round_f32_to_tf32=True), (0, 0))
    np.testing.assert_array_equal(out, np.resize([1, 1 + 2**-9, 1 + 2**-10, np.inf], x.shape))


def test_a_layout_for_other_elements_is_refused(copied):
    with pytest.raises(CompileError, match="a layout for elements of fp32"):
        copied(
            TensorDescriptor.from_tensor(np.zeros((16, 8), np.float32), [16, 8], gl.NVMMASharedLayout(0, 16)), (0, 0)
        )


@pytest.mark.parametrize("step, pixels, blocks", [(2, 16, []), (1, 512, []), (1, 32, [[0, 0], [1, 0]])])
def test_im2col_walks_lines_and_images(copied, step, pixels, blocks):
    images = np.arange(1, 1 + 3 * 4 * 5 * 12, dtype=np.float32).reshape(3, 4, 5, 12)
    padded, layout = np.pad(images, [(0, 50), (1, 2), (1, 2), (0, 4)]), gl.NVMMASharedLayout(32, 32, cga_layout=blocks)
    box = {"pixel_box_lower_corner": [-1, -1], "pixel_box_upper_corner": [-1, 0]}
    source = TensorDescriptorIm2Col.from_tensor(images, [pixels, 8], layout, element_strides=[1, step, 2, 1], **box)
    walk = list(itertools.product(range(50), range(-1, 3, step), range(-1, 5, 2)))
    expected = [padded[n, y + 3, x + 2, 8:] for n, y, x in walk[walk.index((0, 1, 3)) :][:pixels]]
    np.testing.assert_array_equal(copied(source, (0, 1, 3, 8), (2, 1)), expected)
    assert copied.compiled.asm["cubin"]


def test_a_multicast_fills_each_block_that_has_the_part(copied):
    x = np.arange(16 * 16, dtype=np.float32).reshape(16, 16)
    source = TensorDescriptor.from_tensor(x, x.shape, gl.NVMMASharedLayout(32, 32, cga_layout=[[0, 1], [0, 0]]))
    np.testing.assert_array_equal(copied(source, (0, 0)), x)
    assert ".multicast::cluster" in copied.compiled.asm["ptx"] and copied.compiled.asm["cubin"]


@gluon.jit
def through_right_half(source, target):
    rows: gl.constexpr = source.block_shape[0]
    columns: gl.constexpr = source.block_shape[1]
    half = gl.allocate_shared_memory(source.dtype, [rows, 2 * columns], source.layout).slice(columns, columns, 1)
    landed = mbarrier.allocate_mbarrier()
    mbarrier.init(landed, 1)
    mbarrier.expect(landed, source.nbytes_per_cta)
    tma.async_load(source, [0, 0], landed, half)
    mbarrier.wait(landed, 0)
    tma.async_store(target, [0, 0], half)


@pytest.mark.parametrize("warps", [2, 8])
def test_warps_share_the_boxes_of_a_slice(simulate, warps):
    simulate("cuda:90")
    x, out = np.arange(16 * 32, dtype=np.float32).reshape(16, 32), np.zeros((16, 32), np.float32)
    through_right_half[(1,)](*(TensorDescriptor.from_tensor(y, y.shape, LAYOUT) for y in (x, out)), num_warps=warps)
    np.testing.assert_array_equal(out, x)


@gluon.jit
def added(target):
    bits = gl.full(target.block_shape, 1.5, gl.float32).to(gl.int32, bitcast=True)
    tma.async_atomic_add(target, [0, 0], gl.allocate_shared_memory(gl.int32, target.block_shape, target.layout, bits))


def test_a_reduction_has_the_type_of_its_descriptor(simulate):
    simulate("cuda:90")
    x = np.ones((16, 8), np.float32)
    added[(1,)](TensorDescriptor.from_tensor(x, x.shape, LAYOUT), num_warps=1)
    np.testing.assert_array_equal(x, 2.5)
