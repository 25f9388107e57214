"""With `plain_launch`, a binary is right for a launcher that checks nothing."""

import re

import numpy as np
import pytest

import tritium
import tritium.language as tl
from tritium import knobs
from tritium.backends import Call, Region, make_simulator
from tritium.compiler import ASTSource
from tritium.errors import BackendError
from tritium.tools.conformance.sparse import sparse

TARGETS = ["cuda:90", "hip:gfx942"]


@tritium.jit
def wrap(out, x, first, period):
    i = first + tl.program_id(0) * 512 + tl.arange(0, 512)
    tl.store(out + (i - first), tl.load(x + i % period))


@tritium.jit
def product(c, a, b, M, K):
    rows, inner = tl.program_id(0) * 64 + tl.arange(0, 64), tl.arange(0, 64)
    total = tl.zeros((64, 64), tl.float32)
    for k in range(0, K, 64):
        x = tl.load(a + (rows % M)[:, None] * K + k + inner[None, :])
        total = tl.dot(x, tl.load(b + (k + inner[:, None]) * 64 + inner[None, :]), total)
    tl.store(c + rows[:, None] * 64 + inner[None, :], total)


@tritium.jit
def reverse(out, x):
    i = tl.arange(0, 512)
    tl.store(out + i, tl.load(x + 511 - i))


def compiled(kernel, types, target, **options):
    aligned = {name: [("tt.divisibility", 16)] for name in kernel.arg_names}
    source = ASTSource(kernel, dict(zip(kernel.arg_names, types.split(), strict=True)), {}, aligned)
    return tritium.compile(source, target, options)


def start_plainly(kernel, programs, *arguments):
    """Starts the kernel's own binary, with no check and no choice of a variant."""
    assert kernel.metadata.launcher_needs == () and kernel.launch.threads == 4 * kernel.metadata.warp_size
    arrays = [x for x in arguments if isinstance(x, np.ndarray)]
    wholes = [x.base if isinstance(x.base, np.ndarray) else x for x in arrays]
    values = [x.ctypes.data if isinstance(x, np.ndarray) else x for x in arguments]
    regions = [Region("an array", whole.ctypes.data, whole.nbytes) for whole in wholes]
    kernel.load(make_simulator(kernel.compilation.target), 0).launch(Call((programs, 1, 1), values, (), regions, 0))


@pytest.mark.parametrize("target", TARGETS)
def test_the_kernel_checks_its_own_guards(target):
    assert "guards" in compiled(wrap, "*fp32 *fp32 i32 i32", target).metadata.launcher_needs
    kernel = compiled(wrap, "*fp32 *fp32 i32 i32", target, plain_launch=True)
    widths = re.findall(r"tt\.load .*?vector_widths = \[(\d+)\]", kernel.asm["ttgir"])
    assert int(widths[0]) > int(widths[1]) == 1
    x = np.arange(256, dtype=np.float32)
    for first in (0, -256, 2**31 - 512):  # Below zero, a remainder's neighbours are not its successors.
        out = np.zeros(1024, np.float32)
        start_plainly(kernel, 2, out, x[128:], first, 48)
        np.testing.assert_array_equal(out, 128 + np.fmod((first + np.arange(1024)).astype(np.int32), 48))


@pytest.mark.parametrize("target", TARGETS)
def test_arguments_may_overlap(target):
    x = np.arange(512, dtype=np.float32)
    start_plainly(compiled(reverse, "*fp32 *fp32", target, plain_launch=True), 1, x, x)
    np.testing.assert_array_equal(x, np.arange(512)[::-1])


@tritium.jit
def count(counter):
    tl.atomic_add(counter, 1)


@pytest.mark.parametrize("target", TARGETS)
def test_a_kernel_without_tensors_keeps_its_warps(target):
    usual, counter = compiled(count, "*i32", target), np.zeros(1, np.int32)
    assert ("fewer warps" in usual.metadata.launcher_needs) == (usual.launch.threads < 4 * usual.metadata.warp_size)
    start_plainly(compiled(count, "*i32", target, plain_launch=True), 3, counter)
    assert counter == 3


@tritium.jit
def first_bytes(out, x, stride):
    row = tl.arange(0, 64)
    tl.store(out + row, tl.load(x.to(tl.pointer_type(tl.int8)) + row * stride))


@pytest.mark.parametrize("target", TARGETS)
def test_offsets_from_a_narrowed_pointer_do_not_wrap(target):
    stride, out = 2**25 + 2**21, np.zeros(64, np.int8)
    x = sparse(np.int32, 64 * stride // 4, [])
    x[:: stride // 4] = np.arange(64)
    start_plainly(compiled(first_bytes, "*i8 *i32 i32", target, plain_launch=True), 1, out, x, stride)
    np.testing.assert_array_equal(out, np.arange(64))


@pytest.mark.parametrize(
    "target", ["cuda:90", *(pytest.param(t, marks=pytest.mark.full) for t in ("cuda:80", *TARGETS[1:]))]
)
def test_both_versions_of_a_pipelined_product(target):
    kernel = compiled(product, "*fp32 *fp16 *fp16 i32 i32", target, plain_launch=True)
    a, b = (np.random.default_rng(0).integers(-3, 3, shape).astype(np.float16) for shape in ((48, 128), (128, 64)))
    for rows in (48, -48):
        c = np.zeros((64, 64), np.float32)
        start_plainly(kernel, 1, c, a, b, rows, 128)
        np.testing.assert_array_equal(c, a[np.arange(64) % 48].astype(np.float32) @ b)


def test_the_metadata_refuses_other_launchers_by_default():
    metadata = compiled(reverse, "*fp32 *fp32", "cuda:90").metadata
    with pytest.raises(BackendError, match="needs a check for overlapping arguments; compile it with plain_launch"):
        _ = metadata.profile_scratch_size
    with knobs.compilation.scope():
        knobs.compilation.plain_launch = True
        assert compiled(reverse, "*fp32 *fp32", "cuda:90").metadata.profile_scratch_size == 0
        assert compiled(reverse, "*fp32 *fp32", "cuda:90", num_ctas=2).metadata.launcher_needs == ("clusters",)


def test_the_general_version_of_a_product_does_not_cost_resident_blocks():
    kernel = compiled(product, "*fp32 *fp16 *fp16 i32 i32", "cuda:90", plain_launch=True)
    assert int(re.search(r"\.maxnreg (\d+)", kernel.asm["ptx"])[1]) * kernel.launch.threads * 4 <= 65536
