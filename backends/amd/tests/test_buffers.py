"""Buffer accesses give what pointers would, and are left out wherever they might not."""

import mmap
import re

import numpy as np
import pytest

import tritium
import tritium.language as tl
from tritium.backends.amd.ops import BUFFER_LIMIT
from tritium.experimental import gluon
from tritium.experimental.gluon import language as gl


@pytest.mark.parametrize("arch", ["gfx942", "gfx1201"])
def test_negative_offsets_masks_and_other(simulate, arch):
    @tritium.jit
    def look_back(x, out, n):
        i = tl.arange(0, 256)
        tl.store(out + i, tl.load((x + 2**27) + (-i - 2**27), i < n, other=-1), i != 5)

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


def far_apart(dtype, size, distance=2**32):
    """Ones, and twos so many bytes after them."""
    memory = mmap.mmap(-1, distance + size * np.dtype(dtype).itemsize)
    near, far = (np.frombuffer(memory, dtype, size, start) for start in (0, distance))
    near[:], far[:] = 1, 2
    return near, far


@pytest.mark.parametrize(
    "arch, dtype, rows", [("gfx942", np.int64, 2**23), ("gfx950", np.int32, 2**23), ("gfx1100", np.int16, 2**14)]
)
def test_a_loaded_distance_leads_to_another_tensor(simulate, arch, dtype, rows):
    @tritium.jit
    def gather(table, cache, out, stride, n, other):
        i = tl.arange(0, 2048)
        pages = cache + tl.load(table + i // 512).to(tl.int64) * stride
        tl.store(out + i, tl.load(pages + i % 512, i < n, other=7))

    simulate(arch)
    (near, far), out = far_apart(np.int8, 512), np.zeros(2048, np.int8)
    kernel = gather[(1,)](np.array([0, rows, rows, -1], dtype), near, out, 2**32 // rows, 1536, far)
    np.testing.assert_array_equal(out, np.repeat([1, 2, 2, 7], 512))
    assert "s_cbranch" not in kernel.asm["amdgcn"] and "buffer_store" in kernel.asm["amdgcn"]


@pytest.mark.parametrize("how", ["entry", "counter", "product", "constant"])
def test_a_uniform_distance_leads_to_another_tensor(simulate, how):
    @tritium.jit
    def leap(table, x, out, rows, stride, other, how: tl.constexpr):
        i, distance = tl.arange(0, 64), tl.load(table)
        if how == "counter":
            for start in range(distance, distance + rows, rows):
                tl.store(out + i, tl.load(x + start + i))
        else:
            distance = distance if how == "entry" else rows * stride if how == "product" else 2**30
            tl.store(out + i, tl.load(x + distance + i))

    simulate("gfx942")
    (near, far), out = far_apart(np.int32, 64), np.zeros(64, np.int32)
    leap[(1,)](np.array([2**30], np.int32), near, out, 2**15, 2**15, far, how)
    assert set(out) == {2}


@pytest.mark.parametrize("how", ["carried", "nested", "loaded", "while", "doubled", "index", "program"])
def test_many_small_steps_lead_to_another_tensor(simulate, how):
    @tritium.jit
    def walk(table, x, out, steps, stride, other, how: tl.constexpr):
        i, count = tl.arange(0, 64), tl.load(table) if how == "loaded" else steps
        if how == "program":
            x += tl.program_id(0) * stride
        elif how == "while":
            while count > 0:
                x, count = x + stride, count - 1
        elif how == "doubled":
            for _ in range(steps // 16 - 1):
                stride += stride
            x += stride
        elif how == "nested":
            for _ in range(steps // 8):
                for _ in range(steps // 16):
                    x += stride
        elif how == "index":
            for step in range(steps + 1):
                tl.store(out + i, tl.load(x + step * stride + i, step == steps))
            return
        else:
            for _ in range(count):
                x += stride
        is_last = tl.program_id(0) == tl.num_programs(0) - 1
        tl.store(out + i, tl.load(x + i, is_last), is_last)

    simulate("gfx942")
    (near, far), out = far_apart(np.int32, 64), np.zeros(64, np.int32)
    walk[(129 if how == "program" else 1,)](np.array([128], np.int32), near, out, 128, 2**23, far, how, num_warps=1)
    assert set(out) == {2}


@pytest.mark.parametrize("is_constant", [False, True])
def test_an_unsigned_distance_is_not_a_step_backwards(simulate, is_constant):
    @tritium.jit
    def leap(x, out, distance: tl.uint32, other, fixed: tl.constexpr):
        i, step = tl.arange(0, 64), tl.full([], fixed, tl.uint32) if fixed else distance
        tl.store(out + tl.program_id(0) * 64 + i, tl.load(x + tl.program_id(0) * step + i))

    simulate("gfx942")
    (near, far), out = far_apart(np.int8, 64, 2**32 - 64), np.zeros(128, np.int8)
    leap[(2,)](near, out, 2**32 - 64, far, (2**32 - 64) * is_constant)
    np.testing.assert_array_equal(out, np.repeat([1, 2], 64))
    assert "buffer_load" in leap[(1,)](near, out, 64, far, 64 * is_constant).asm["amdgcn"]


def test_a_buffer_load_of_gluon_starts_at_its_own_pointer(simulate):
    @gluon.jit
    def leap(table, x, out, other):
        i = gl.arange(0, 256, layout=gl.BlockedLayout([1], [64], [4], [0]))
        gl.store(out + i, gl.amd.cdna3.buffer_load(x + gl.load(table), gl.load(table + 1 + i), i < 200, 7))

    simulate("gfx942")
    (near, far), out = far_apart(np.int32, 256), np.zeros(256, np.int32)
    table = np.array([2**29 + 256, *range(2**29 - 256, 2**29)], np.int32)
    assert leap[(1,)](table, near, out, far).asm["amdgcn"].count("\tbuffer_load") >= 2
    np.testing.assert_array_equal(out, np.repeat([2, 7], [200, 56]))


def test_only_a_large_argument_loses_its_buffer(simulate):
    @tritium.jit
    def add_rows(length, x, y, out):
        i, total = tl.arange(0, 256), tl.zeros([256], tl.int8)
        for row in range(length):
            total += tl.load(x + row * 256 + i) + tl.load(y + row * 256 + i)
        tl.store(out + i, total)

    simulate("gfx942")
    for size, plain, loads in (768, 0, {"buffer"}), (2**31, 0b100, {"buffer", "global"}):
        arrays = 3, np.ones(768, np.int8), np.zeros(size, np.int8), np.zeros(256, np.int8)
        arrays[2][:768] = 2
        add_rows[(1,)](*arrays)
        assembly = add_rows.warmup(*arrays, plain_pointers=plain, grid=(1,)).asm["amdgcn"]
        assert set(arrays[3]) == {9} and set(re.findall(r"\t(buffer|global)_load_[us]byte", assembly)) == loads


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
