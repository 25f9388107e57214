"""The native dispatcher must repeat exactly what Python decided, and leave everything else to Python."""

import gc
import struct
import weakref

import numpy as np
import pytest

import tritium
import tritium.language as tl
from tritium import knobs
from tritium.backends.launch import pack
from tritium.backends.nvidia.tests import stand_in
from tritium.backends.nvidia.tests.stand_in import Tensor
from tritium.launcher import launch as launcher
from tritium.tools.tensor_descriptor import TensorDescriptor

STEP = tl.constexpr(1)


@pytest.fixture
def cuda(folder, monkeypatch):
    """`cuda.slow` counts the launches that Python made."""
    with stand_in.installed(folder) as library:
        library.slow, launch = 0, launcher.launch

        def counted(*args):
            library.slow += 1
            launch(*args)

        monkeypatch.setattr(launcher, "launch", counted)
        yield library


@pytest.fixture
def fill():
    @tritium.jit
    def fill(out, n, value=2.0, BLOCK: tl.constexpr = 128):
        tl.store(out + n + tl.arange(0, 2048), value + STEP + BLOCK)  # Enough for a block of its own.

    return fill


def test_the_second_launch_is_native_and_passes_the_same(cuda, fill):
    out, cuda.parameter_sizes = Tensor(), [8, 4, 4]
    first = fill[(3, 2)](out, 5, 0.5)
    assert fill[lambda meta: [meta["n"], meta["BLOCK"]]](out, value=1.5, n=7) is first
    assert fill.run(out, 9, grid=(1,), warmup=False) is first
    assert cuda.slow == 1
    assert [seen.grid for seen in cuda.launches] == [(3, 2, 1), (7, 128, 1), (1, 1, 1)]
    expected = [[pack("ptr", out.data_ptr()), pack("i32", n), pack("f32", x)] for n, x in [(5, 0.5), (7, 1.5), (9, 2)]]
    assert [seen.parameters for seen in cuda.launches] == expected


def test_a_launcher_that_is_kept_from_before_the_first_launch_becomes_native(cuda, fill):
    launch, out = fill[(1,)], Tensor()
    for _ in range(3):
        launch(out, 5)
    assert (cuda.slow, len(cuda.launches)) == (1, 3)


def test_the_native_key_tells_apart_all_that_python_does(cuda, fill):
    out = Tensor()
    calls = [((out, n), {}) for n in (5, 1, 32, 2**31, 2**31 + 1, 2**63, True)]
    calls += [((out, 5, x), {}) for x in (2, False, tl.constexpr(2), tl.constexpr(2.0))]
    calls += [((tensor, 5), {}) for tensor in (Tensor(dtype="float16"), Tensor(offset=1), Tensor(device=1))]
    calls += [((Tensor(storage_bytes=4 * 2**31 + 4), 5), {}), ((tritium.reinterpret(out, tl.int32), 5), {})]
    calls += [((out, 5), {"BLOCK": x}) for x in (1, True, 1.0, 0.0, -0.0)]
    calls += [((out, 5), option) for option in ({"num_warps": 2}, {"num_stages": 2}, {"debug": True})]
    kernels = [fill[(1,)](*args, **kwargs) for args, kwargs in calls]
    assert len(set(kernels)) == len(calls)
    assert [fill[(1,)](*args, **kwargs) for args, kwargs in calls] == kernels
    assert cuda.slow == len(calls) + 1  # Only the integer beyond 63 bits goes to Python twice.
    assert fill[(1,)](Tensor(storage_bytes=4 * 2**31), 5) is kernels[0]


def test_a_changed_global_or_switch_is_seen(cuda, fill, monkeypatch):
    out = Tensor()
    first = fill[(1,)](out, 5)
    with monkeypatch.context() as patch:
        patch.setitem(globals(), "STEP", tl.constexpr(2))
        assert fill[(1,)](out, 5) is not first
    assert fill[(1,)](out, 5) is first
    with knobs.runtime.scope():
        knobs.runtime.debug = True
        assert fill[(1,)](out, 5).metadata.debug


def test_hooks_see_every_launch(cuda, fill):
    out, names = Tensor(), []
    fill[(1,)](out, 5)
    with knobs.runtime.scope():
        knobs.runtime.launch_enter_hook = lambda facts: names.append(facts.get()["name"])
        fill[(1,)](out, 5)
    fill.add_pre_run_hook(lambda *args: names.append(args[1]))
    fill[(1,)](out, 7)
    assert names == ["fill", 7]


@pytest.mark.parametrize(
    "grid, args, kwargs, text",
    [
        ((1, 2**31), (5,), {}, "too large"),
        ((2**20, 65536), (5,), {}, "at most 68,718,428,160 programs"),
        ((-1,), (5,), {}, "negative"),
        ((1.5,), (5,), {}, "must be integers"),
        ((1, 1, 1, 1), (5,), {}, "one to three"),
        ((1,), (), {}, "missing argument `n`"),
        ((1,), (5,), {"n": 5}, "multiple values"),
        ((1,), ([5],), {}, "argument `n`: a kernel cannot take a list"),
        ((1,), (5, Tensor(device=1)), {}, "`value` is on cuda:1, but `out` is on cuda:0"),
        ((1,), (5, Tensor().array), {}, "`value` is on cpu, but `out` is on cuda:0"),
    ],
)
def test_a_bad_launch_is_refused_after_a_good_one(cuda, fill, grid, args, kwargs, text):
    out = Tensor()
    fill[(1,)](out, 5)
    fill[(0, 4)](out, 5)
    with pytest.raises((TypeError, ValueError), match=text):
        fill[grid](out, *args, **kwargs)
    assert len(cuda.launches) == 1


def test_pinned_memory_may_accompany_a_gpu_tensor(cuda):
    @tritium.jit
    def copy(out, source):
        tl.store(out, tl.load(source))

    pinned = Tensor().array
    cuda.variable("pinned_address", stand_in.u64).value = pinned.ctypes.data
    copy[(1,)](Tensor(device=1), pinned)
    assert cuda.launches[0].device == 1


def test_tuples_are_flattened(cuda):
    @tritium.jit
    def nested(pair, rest):
        tl.store(pair[0], pair[1] + rest[1][0])

    out, cuda.parameter_sizes = Tensor(), [8, 4, 4]
    for n in (3, 5):
        nested[(1,)]((out, n), (None, (0.25, "text")))
    assert cuda.slow == 1
    assert cuda.launches[1].parameters == [pack("ptr", out.data_ptr()), pack("i32", 5), pack("f32", 0.25)]


def test_a_failed_guard_finds_its_fallback_natively(cuda):
    @tritium.jit
    def wrapped(out, n):
        offsets = (tl.program_id(0) * 512 + tl.arange(0, 512)) % n
        tl.store(out + offsets, 1.0)

    out = Tensor()
    kernel = wrapped[(1,)](out, 1024)
    assert kernel.launch.guards[0].fallback == {"speculate": False}
    for grid in (2**30, 2**30, 2, 2**30):  # `program_id * 512` overflows.
        wrapped[(grid,)](out, 1024)
    assert (cuda.slow, len(cuda.launches)) == (2, 5)
    assert kernel.variant({"speculate": False}).launch.guards == kernel.launch.guards[1:]


def test_a_descriptor_is_flattened_and_checked_at_every_launch(cuda):
    @tritium.jit
    def first(desc, out):
        tl.store(out, tl.sum(desc.load([0, 0])))

    out, cuda.parameter_sizes = Tensor(), [8, 4, 4, 8]
    desc = TensorDescriptor(Tensor(4096), [40, 60], [64, 1], [8, 32])
    kernel = first[(1,)](desc, out)
    desc.shape = [41, 60]
    assert first[(1,)](desc, out) is kernel and cuda.slow == 1
    assert struct.unpack("<qiiq", b"".join(cuda.launches[1].parameters)) == (desc.base.data_ptr(), 41, 60, 64)
    desc.block_shape = [16, 32]
    assert first[(1,)](desc, out) is not kernel
    desc.strides = [65, 1]
    with pytest.raises(ValueError, match="16-byte aligned"):
        first[(1,)](desc, out)


def test_a_compiled_kernel_launches_by_itself(cuda, fill):
    out, cuda.parameter_sizes = Tensor(), [8, 4, 4]
    kernel = fill.warmup(out, 32, grid=(1,))
    for n in (32, 48):
        kernel[(2, 1, 1)](out, n, 1.0, 128, stream=7)
        kernel.run(2, 1, 1, 7, kernel.function, kernel.packed_metadata, None, None, None, out, n, 1.0, 128)
    assert cuda.slow == 2
    assert [(seen.stream, seen.parameters[1]) for seen in cuda.launches[2:]] == [(7, pack("i32", 48))] * 2
    with pytest.raises(ValueError, match="`n` being a multiple of 16"):
        kernel[(1,)](out, 33, 1.0, 128)


def test_a_hook_finds_the_module_of_a_new_kernel(cuda, fill):
    """torch gives it to NVSHMEM so."""
    heard, kernel = [], fill.warmup(Tensor(), 32, grid=(1,))
    with knobs.runtime.scope():
        knobs.runtime.kernel_load_end_hook = lambda module, function, *_: heard.append((module, function))
        assert kernel.module is None and kernel.run and kernel.module
    assert heard == [(kernel.module, kernel.function)]


def test_a_kernel_that_has_been_launched_can_be_collected(cuda):
    def make():
        @tritium.jit
        def kernel(out):
            tl.store(out, 1.0)

        kernel[(1,)](Tensor())
        return weakref.ref(kernel)

    reference = make()
    gc.collect()
    assert reference() is None


def test_numpy_scalars_are_read_natively(cuda, fill):
    out, cuda.parameter_sizes = Tensor(), [8, 4, 4]
    kernels = {fill[(1,)](out, np.int64(n), np.float32(n), np.int32(64), num_warps=np.int8(2)) for n in (3, 5)}
    assert (cuda.slow, len(kernels)) == (1, 1)
    assert cuda.launches[1].parameters[1:] == [pack("i32", 5), pack("f32", 5)]


def test_a_grid_of_numpy_integers_is_read_natively(cuda, fill):
    out = Tensor()
    for size in (2, 3):
        fill[(np.int64(size), np.uint8(4))](out, 5)
    assert (cuda.slow, cuda.launches[1].grid) == (1, (3, 4, 1))


def test_a_kernel_that_cannot_fit_is_not_assembled_in_advance(cuda):
    @tritium.jit
    def put(out):
        tl.store(out, 1.0)

    source = tritium.compiler.ASTSource(put, {"out": "*fp32"})
    kernel = tritium.compile(source, "cuda:90", {"min_shared_mem": 1 << 20})
    with pytest.raises(tritium.OutOfResources, match="shared memory"):
        kernel[(1,)](Tensor())
    assert "cubin" not in kernel.asm.made and kernel.asm["cubin"]
