"""Buffer accesses give what pointers would, and are left out wherever they might not."""

import mmap
import re

import numpy as np
import pytest

import tritium
import tritium.language as tl
from tritium.backends.amd.ops import BUFFER_LIMIT


@pytest.mark.parametrize("arch", ["gfx942", "gfx1201"])
def test_negative_offsets_masks_and_other(simulate, arch):
    @tritium.jit
    def look_back(x, out, n):
        i = tl.arange(0, 256)
        tl.store(out + i, tl.load((x + 2**29) + (-i - 2**29), i < n, other=-1), i != 5)

    simulate(arch)
    x, out = np.arange(300, dtype=np.int32), np.zeros(256, np.int32)
    assembly = look_back[(1,)](x[199:], out, 200).asm["amdgcn"]
    expected = np.where(np.arange(256) < 200, 199 - np.arange(256), -1)
    expected[5] = 0
    np.testing.assert_array_equal(out, expected)
    assert "buffer_load" in assembly and "buffer_store" in assembly and "s_cbranch" not in assembly


def test_the_end_of_a_large_storage(simulate):
    @tritium.jit
    def mark(x, index):
        tl.store(x + index + tl.arange(0, 4), 1)

    simulate("gfx942")
    for size in (BUFFER_LIMIT // 4, 2**29 + 2**20):
        x = np.zeros(size, np.int32)
        mark[(1,)](x, size - 4)
        mark[(1,)](x[-4:], 4 - size)
        assert x[:5].tolist() == x[:-6:-1].tolist() == [1, 1, 1, 1, 0]


def test_pointers_that_may_lead_elsewhere_stay_pointers(simulate):
    @tritium.jit
    def pick(x, y, z, out, flag, distance: tl.int64):
        i = tl.arange(0, 64)
        tl.store(out + i, tl.load((x if flag else y) + i) + tl.load(z + distance + i))

    simulate("gfx942")
    x, y, z, out = (np.full(64, value, np.int8) for value in (1, 2, 4, 0))
    x = np.ones(2**26, np.int8)  # A large array is mapped far from the heap.
    assembly = pick[(1,)](x, y, z, out, False, x.ctypes.data - z.ctypes.data).asm["amdgcn"]
    assert set(out) == {3} and "global_load" in assembly and "buffer_store" in assembly


@pytest.mark.parametrize("step", [1, -1])
def test_a_32_bit_distance_leads_to_another_tensor(simulate, step):
    @tritium.jit
    def both(x, out, distance, other):
        i = tl.program_id(0) * 64 + tl.arange(0, 64)
        tl.store(out + i, tl.load(x + tl.program_id(0) * distance + i % 64))

    simulate("gfx942")
    memory, out = mmap.mmap(-1, 2**32 + 256), np.zeros(128, np.int32)
    near, far = [np.frombuffer(memory, np.int32, 64, start) for start in (0, 2**32)][::step]
    near[:], far[:] = 1, 2
    both[(2,)](near, out, step * 2**30, far)
    np.testing.assert_array_equal(out, np.repeat([1, 2], 64))


@tritium.jit
def gather(table, cache, out, stride, other=None):
    i = tl.arange(0, 2048)
    tl.store(out + i, tl.load(cache + tl.load(table + i // 512).to(tl.int64) * stride + i % 512))


def test_a_gather_keeps_its_buffers_and_only_a_large_argument_loses_its_own(simulate):
    simulate("gfx942")
    for pages, plain, loads in (5, 0, ["buffer", "buffer"]), (2**22 + 1, 0b10, ["buffer", "global"]):
        table, out = np.array([pages - 1, 0, 2, 1], np.int32), np.zeros(2048, np.int8)
        cache = np.zeros((pages, 512), np.int8)
        cache[table] = np.arange(1, 5)[:, None]
        gather[(1,)](table, cache, out, 512)
        np.testing.assert_array_equal(out, cache[table].ravel())
        assembly = gather.warmup(table, cache, out, 512, plain_pointers=plain, grid=(1,)).asm["amdgcn"]
        assert re.findall(r"\t(buffer|global)_load", assembly) == loads and "buffer_store" in assembly


def test_a_loaded_distance_in_rows_leads_to_another_tensor(simulate):
    simulate("gfx942")
    memory, out = mmap.mmap(-1, 2**32 + 512), np.zeros(2048, np.int8)
    near, far = (np.frombuffer(memory, np.int8, 512, start) for start in (0, 2**32))
    near[:], far[:] = 1, 2
    gather[(1,)](np.array([0, 2**23, 2**23, 0]), near, out, 512, far)
    np.testing.assert_array_equal(out, np.repeat([1, 2, 2, 1], 512))


@pytest.mark.parametrize("columns", [64, 61])
def test_descriptor_rows_need_not_end_with_a_whole_vector(simulate, columns):
    from tritium.tools.tensor_descriptor import TensorDescriptor

    @tritium.jit
    def copy(source, target):
        target.store([0, 0], source.load([0, 0]) + 1)

    simulate("gfx1100")
    x, y = np.ones((16, 64), np.float16), np.zeros((16, 64), np.float16)
    copy[(1,)](*(TensorDescriptor(array, [16, columns], [64, 1], [16, 64]) for array in (x, y)))
    np.testing.assert_array_equal(y, np.tile(np.where(np.arange(64) < columns, 2, 0), (16, 1)))
