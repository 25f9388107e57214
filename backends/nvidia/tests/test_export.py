"""Exported C, against the stand-in driver: it must make the launch that Python makes."""

import ctypes
import dataclasses
import re
from concurrent.futures import ThreadPoolExecutor

import pytest

import tritium
import tritium.language as tl
from tritium.backends import launch
from tritium.backends.nvidia.tests import stand_in
from tritium.backends.nvidia.tests.stand_in import Tensor
from tritium.tools import compile as compile_tool
from tritium.tools import python_source
from tritium.tools.export.variants import Rung

INVALID_VALUE, INVALID_CONTEXT, STREAM = 1, 201, 7


@tritium.jit
def product(c, a, b, M, K, a_row):
    rows, inner = tl.program_id(0) * 64 + tl.arange(0, 64), tl.arange(0, 64)
    total = tl.zeros((64, 64), tl.float32)
    for k in range(0, K, 64):
        x = tl.load(a + rows[:, None] * a_row + k + inner[None, :], rows[:, None] < M)
        total = tl.dot(x, tl.load(b + (k + inner[:, None]) * 64 + inner[None, :]), total)
    tl.store(c + rows[:, None] * 64 + inner[None, :], total, rows[:, None] < M)


@tritium.jit
def fill(out, half: tl.float16, brain: tl.bfloat16, flag, rows):
    tl.store(out + tl.program_id(1), half + brain + flag)


@pytest.fixture(scope="module")
def cuda(folder):
    with stand_in.installed(folder) as library:
        tritium.runtime.driver.active.set_current_device(0)
        yield library


@pytest.fixture(scope="module")
def export(folder, tmp_path_factory):
    def export(kernel, signature, grid, *option):
        out = tmp_path_factory.mktemp("export") / "kernel"
        given = compile_tool.CompileArgs(__file__, kernel.__name__, signature, grid, "cuda:90:32", 4, out_path=out)
        with pytest.MonkeyPatch.context() as patch:  # Running this file would make `import triton` give Tritium.
            patch.setattr(python_source, "load_kernel", lambda *_: kernel)
            name, (header, source) = compile_tool.compile_kernel(dataclasses.replace(given, option=[*option]))
        flags = "-Wall", "-Werror", "-shared", "-fPIC", "-o", out
        stand_in.run_compiler(*flags, "-x", "c", source, "-x", "none", folder / "libcuda.so.1")
        return Exported(ctypes.CDLL(out), name, header)

    return export


class Exported:
    def __init__(self, library, name, header):
        self.load, self.unload = (getattr(library, f"{verb}_{name}") for verb in ("load", "unload"))
        self.plain, self.sized = (getattr(library, name + suffix) for suffix in ("", "_sized"))
        kinds = {"double": ctypes.c_double, "int32_t": ctypes.c_int32}
        for function in (self.plain, self.sized):
            listed = re.search(rf" {function.__name__}\((.*)\)", header.read_text())[1].split(", ")
            function.argtypes = [kinds.get(parameter.split()[0], ctypes.c_uint64) for parameter in listed]


def last_launch(cuda, kernel, start):
    """What the driver gets, if its parameters are those of `kernel`."""
    described = kernel.launch.parameters
    cuda.parameter_sizes = [launch.scalar_bytes(p.type) if isinstance(p, launch.Scalar) else 80 for p in described]
    start()
    cuda.parameter_sizes = []
    return cuda.launches.pop()


def succeeding(function, *args):
    values = [value.data_ptr() if isinstance(value, Tensor) else value for value in args]

    def start():
        assert function(0, *values) == 0

    return start


@pytest.mark.parametrize("num_ctas", [1, pytest.param(2, marks=pytest.mark.full)])
def test_a_product_has_its_tensor_maps_its_grid_and_its_fallbacks(cuda, export, num_ctas):
    signature = "*fp32:16, *fp16:16, *fp16:16, i32:16, i32:16, i32:16"
    exported = export(product, signature, "(M + 63) / 64, 1, 1", f"num_ctas={num_ctas}")
    c, a, b = Tensor(64000 * 64), Tensor(64000 * 16, "float16"), Tensor(4096, "float16")
    sizes, grid = [tensor.array.nbytes for tensor in (c, a, b)], (1000, 1, 1)
    kernel = product.warmup(c, a, b, 64000, 512, 512, grid=grid, num_ctas=num_ctas)
    assert "tensor maps" in kernel.metadata.launcher_needs

    args = c, a, b, 64000, 512, 512
    expected = last_launch(cuda, kernel, lambda: product[grid](*args, num_ctas=num_ctas))
    assert last_launch(cuda, kernel, succeeding(exported.sized, *args, *sizes)) == expected

    # Without sizes, the arguments may overlap.
    ordered = kernel.variant({"assume_in_place": False}, (), kernel.launch.apart)
    expected = last_launch(cuda, ordered, lambda: ordered[grid](*args))
    assert last_launch(cuda, ordered, succeeding(exported.plain, *args)) == expected

    # No tensor map has a negative stride.
    args, plain = (c, a, b, 64000, 512, -512), ordered.variant({"use_tma": False})
    expected = last_launch(cuda, plain, lambda: plain[grid](*args))
    assert expected.threads == 128
    for start in (succeeding(exported.sized, *args, *sizes), succeeding(exported.plain, *args)):
        assert last_launch(cuda, plain, start) == expected


@pytest.mark.full
def test_a_product_that_splits_its_sums_fills_the_device(cuda, export):
    signature = "*fp32:16, *fp16:16, *fp16:16, i32:16, i32:16, i32:16"
    exported = export(product, signature, "(M + 63) / 64, 1, 1", "split_sums=True")
    tensors = Tensor(128 * 64), Tensor(128 * 8192, "float16"), Tensor(8192 * 64, "float16")
    args, sizes = (*tensors, 128, 8192, 8192), [tensor.array.nbytes for tensor in tensors]
    cuda.parameter_sizes = []
    product[(2,)](*args, split_sums=True)
    succeeding(exported.sized, *args, *sizes)()
    assert cuda.launches[-1] == cuda.launches[-2] and cuda.launches[-1].grid != (2, 1, 1)


@pytest.fixture(scope="module")
def exported_fill(cuda, export):
    return export(fill, "*fp32:16, fp16, bf16, i32, i32", "1, rows, 1")


@pytest.mark.parametrize("rows", [3, 70_000])
@pytest.mark.parametrize("real", [0.1, -6e-8, 2049.0, 65520.0, float("nan")])
def test_scalars_and_tall_grids(cuda, exported_fill, rows, real):
    args = Tensor(), real, real, -5, rows
    kernel = fill.warmup(*args, grid=(1,))
    kernel = kernel.variant({"fold_grid": True}) if rows > 65535 else kernel
    expected = last_launch(cuda, kernel, lambda: fill[1, rows](*args))
    assert last_launch(cuda, kernel, succeeding(exported_fill.plain, *args)) == expected
    assert expected.parameters[1:3] == [launch.pack("f16", real), launch.pack("bf16", real)]


def test_refused_and_empty_launches_start_nothing(cuda, exported_fill):
    cuda.launches.clear()
    results = [exported_fill.plain(0, address, 0, 0, 0, rows) for address, rows in ((4, 1), (16, -1), (16, 0))]
    assert (results, cuda.launches) == ([INVALID_VALUE, INVALID_VALUE, 0], [])


def test_each_context_gets_its_own_modules(cuda, exported_fill):
    """The stand-in refuses a function in any context but its own."""
    for device in (0, 1, 1, 0):
        tritium.runtime.driver.active.set_current_device(device)
        assert exported_fill.plain(STREAM, 16, 0, 0, 0, 1) == 0
        assert (cuda.launches[-1].device, cuda.launches[-1].stream) == (device, STREAM)
        exported_fill.unload()
    with ThreadPoolExecutor() as pool:
        assert pool.submit(exported_fill.plain, 0, 16, 0, 0, 0, 1).result() == INVALID_CONTEXT


def test_a_workspace_is_aligned_zeroed_and_freed(cuda, export, monkeypatch):
    def with_workspace(fastest, _):
        needed = launch.Workspace(launch.argument(4) * 8, alignment=256, zeroed=True)
        fastest.compilation.launch = dataclasses.replace(fastest.launch, parameters=(needed,))
        return [Rung(fastest, "It has a workspace", {})]

    def hear(name, address, stream):
        heard.append((name, stream, cuda.variable("live_allocations").value))

    monkeypatch.setattr(compile_tool, "ladder", with_workspace)
    exported, heard = export(fill, "*fp32:16, fp16, bf16, i32, i32", "1, 1, 1"), []
    callback = ctypes.CFUNCTYPE(None, ctypes.c_char_p, ctypes.c_uint64, ctypes.c_uint64)(hear)
    monkeypatch.setattr(
        cuda.variable("on_call", ctypes.c_void_p), "value", ctypes.cast(callback, ctypes.c_void_p).value
    )
    cuda.parameter_sizes = [8]
    assert [exported.plain(STREAM, 16, 0, 0, 0, rows) for rows in (100, -1)] == [0, INVALID_VALUE]
    assert int.from_bytes(cuda.launches[-1].parameters[0], "little") % 256 == 0
    assert exported.plain(STREAM, 16, 0, 0, 0, 0) == 0 and cuda.launches[-1].parameters == [bytes(8)]
    assert heard == [(b"zero", STREAM, 1)] and cuda.variable("live_allocations").value == 0
