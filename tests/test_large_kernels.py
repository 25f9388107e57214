"""Kernels at the edge of what a target takes: refused by name beyond it, and right within it."""

import gc

import numpy as np
import pytest

import tritium as triton
import tritium.language as tl
from tritium.backends import parse_target
from tritium.backends.nvidia.toolchain import is_long
from tritium.errors import OutOfResources
from tritium.ir.core import Module
from tritium.tools.conformance.runner import Target

SIGNATURE = {"x": "*fp32", "out": "*fp32", "n": "i32"}


@triton.jit
def double(x, out, n, BLOCK: tl.constexpr, ROUNDS: tl.constexpr = 1):
    i = tl.arange(0, BLOCK)
    y = tl.load(x + i, i < n, 0)
    for _ in tl.static_range(ROUNDS):
        y += y
    tl.store(out + i, y - tl.max(y), i < n)


@triton.jit
def product(x, out, n, BLOCK: tl.constexpr):
    square = tl.arange(0, BLOCK)[:, None] * BLOCK + tl.arange(0, BLOCK)[None, :]
    a = tl.load(x + square)
    tl.store(out + square, tl.dot(a, a, input_precision="ieee"))


@triton.jit
def products(x, y, out, COUNT: tl.constexpr):
    square = tl.arange(0, 64)[:, None] * 64 + tl.arange(0, 64)[None, :]
    total = tl.zeros((64, 64), tl.float32)
    for k in tl.static_range(COUNT):
        total = tl.dot(tl.load(x + k * 4096 + square), tl.load(y + k * 4096 + square), total)
    tl.store(out + square, total)


@pytest.mark.parametrize("target", ["cuda:90", "hip:gfx1100"])
@pytest.mark.parametrize(
    ("kernel", "constants", "line", "message"),
    [
        (double, {"BLOCK": 1 << 20, "ROUNDS": 1}, "tl.arange", "elements of this tensor, and the limit is 2048"),
        (double, {"BLOCK": 1 << 17, "ROUNDS": 300}, "y += y", "single elements, and the limit is 131072"),
        (product, {"BLOCK": 256}, "tl.dot", "single elements, and the limit is 131072"),
    ],
)
def test_too_much_code_is_refused_at_its_line(target, kernel, constants, line, message):
    source = triton.compiler.ASTSource(kernel, SIGNATURE | dict.fromkeys(constants, "constexpr"), constants)
    with pytest.raises(OutOfResources, match=message) as caught:
        triton.compile(source, parse_target(target))
    assert line in str(caught.value)


@triton.jit
def counted_products(x, y, out, COUNT: tl.constexpr):
    square = tl.arange(0, 64)[:, None] * 64 + tl.arange(0, 64)[None, :]
    total = tl.zeros((64, 64), tl.float32)
    for k in tl.static_range(COUNT):
        tl.static_print(k)
        total = tl.dot(tl.load(x + k * 4096 + square), tl.load(y + k * 4096 + square), total)
    tl.store(out + square, total)


@pytest.mark.parametrize("target", ["cuda:80", "hip:gfx1100"])
def test_a_long_kernel_with_too_much_code_is_refused_before_it_is_built(target, capsys):
    signature = {"x": "*fp16", "y": "*fp16", "out": "*fp32", "COUNT": "constexpr"}
    source = triton.compiler.ASTSource(counted_products, signature, {"COUNT": 1200})
    with pytest.raises(OutOfResources, match="(?s)the limit is 131072.*tl.static_range") as caught:
        triton.compile(source, parse_target(target))
    assert isinstance(caught.value, triton.CompilationError) and caught.value.limit == 131072
    assert len(capsys.readouterr().out.split()) < 10


@triton.jit
def same_again(x, out, n):
    i = tl.arange(0, 1 << 13)
    for _ in tl.static_range(2100):
        place = i * n + i
    tl.store(out + place, 1.0)


def test_what_a_long_kernel_computes_again_counts_once():
    assert triton.compile(triton.compiler.ASTSource(same_again, SIGNATURE), parse_target("cuda:80")).asm["ptx"]


def test_the_limits_count_added_warps(monkeypatch):
    monkeypatch.setattr("tritium.ir.gpu.size.MAX_ELEMENTS", 256)
    constants = {"BLOCK": 1 << 16, "ROUNDS": 1}
    source = triton.compiler.ASTSource(double, SIGNATURE | dict.fromkeys(constants, "constexpr"), constants)
    assert ".reqntid 256" in triton.compile(source, parse_target("cuda:90")).asm["ptx"]
    with pytest.raises(OutOfResources, match="512 elements"):
        triton.compile(source, parse_target("cuda:90"), {"add_warps": False})


def test_explain_says_when_a_vendors_tool_optimises_less(monkeypatch, capsys):
    monkeypatch.setenv("TRITIUM_EXPLAIN", "1")
    monkeypatch.setattr("tritium.backends.amd.lowering.thread.OVERSIZED_REGISTERS", 2)
    monkeypatch.setattr("tritium.backends.nvidia.toolchain._LONG_PTX", 10)
    constants = {"BLOCK": 512, "ROUNDS": 3}
    source = triton.compiler.ASTSource(double, SIGNATURE | dict.fromkeys(constants, "constexpr"), constants)
    for target, words in (("cuda:90", "ptxas runs at -O1"), ("hip:gfx942", "LLVM runs at -O0")):
        triton.compile(source, parse_target(target))
        assert words in "".join(capsys.readouterr())


def test_ptxas_optimises_less_where_loops_are_many():
    def ptx(branch):
        return "".join(f"$L__BB0_{n}:\n@%p1 bra $L__BB0_{n + branch};\n" for n in range(600))

    assert is_long(ptx(0)) and not is_long(ptx(1))


@pytest.mark.full
@pytest.mark.parametrize("target", ["cpu", "cuda:90", "hip:gfx942", "npu:Ascend910B3"])
def test_no_ir_outlives_its_compilation(target, tmp_path, monkeypatch):
    def modules():
        gc.collect()
        return sum(type(thing) is Module for thing in gc.get_objects())

    monkeypatch.setenv("TRITON_CACHE_DIR", str(tmp_path))
    before, signature = modules(), {"x": "*fp16", "y": "*fp16", "out": "*fp32", "COUNT": "constexpr"}
    triton.compile(triton.compiler.ASTSource(products, signature, {"COUNT": 1}), parse_target(target))
    assert modules() <= before


def test_too_many_accesses_are_refused_on_ascend():
    signature = {"x": "*fp16", "y": "*fp16", "out": "*fp32", "COUNT": "constexpr"}
    source = triton.compiler.ASTSource(products, signature, {"COUNT": 650})
    with pytest.raises(triton.CompilationError, match="(?s)more than 640 memory accesses.*tl.static_range"):
        triton.compile(source, parse_target("npu:Ascend910B3"))


def test_the_autotuner_skips_what_has_too_much_code():
    configs = [triton.Config({"BLOCK": 1 << 20}), triton.Config({"BLOCK": 128})]
    x, out = np.arange(100, dtype=np.float32), np.zeros(100, np.float32)
    Target("cuda:80", simulate=True).open().launch(triton.autotune(configs, [])(double), (1,), x, out, 100)
    np.testing.assert_array_equal(out, 2 * x - 198)


@pytest.mark.parametrize(
    "target", ["hip:gfx1100", *(pytest.param(f"hip:gfx{n}", marks=pytest.mark.full) for n in (942, 950, "90a", 1201))]
)
def test_a_tile_that_overflows_the_registers(target):
    x, out = np.arange(16000, dtype=np.float32), np.zeros(16000, np.float32)
    block = 512 * parse_target(target).warp_size
    compiled = Target(target, simulate=True).open().launch(double, (1,), x, out, 15999, BLOCK=block, num_warps=1)
    assert "tritium.oversized" in compiled.asm["llir"]
    np.testing.assert_array_equal(out, [*(2 * x[:-1] - 2 * 15998), 0])


@triton.jit
def divide(x, y, out):
    i = tl.arange(0, 256)
    a, b = tl.load(x + i), tl.load(y + i)
    tl.store(out + i, a // b)
    tl.store(out + 256 + i, a % b)


@pytest.mark.parametrize("dtype", ["int8", "int16", "uint16"])
def test_narrow_divisions_without_llvms_optimisations(monkeypatch, dtype):
    monkeypatch.setattr("tritium.backends.amd.lowering.thread.OVERSIZED_REGISTERS", 0)
    x, y = np.arange(-128, 128).astype(dtype), (np.arange(256) % 9 + 1).astype(dtype)
    out = np.zeros((2, 256), dtype)
    compiled = Target("hip:gfx1100", simulate=True).open().launch(divide, (1,), x, y, out)
    assert "tritium.oversized" in compiled.asm["llir"]
    np.testing.assert_array_equal(out, [np.trunc(x / y), np.fmod(x, y)])


def test_unrolled_products_reuse_shared_memory():
    x, y = np.random.default_rng(0).integers(-2, 3, (2, 20, 64, 64)).astype(np.float16)
    out = np.zeros((64, 64), np.float32)
    Target("cuda:90", simulate=True).open().launch(products, (1,), x, y, out, COUNT=20)
    np.testing.assert_array_equal(out, (x.astype(np.float32) @ y.astype(np.float32)).sum(0))


@pytest.mark.parametrize("asynchronous", [True, False])
def test_the_accumulators_of_many_products_change_registers(monkeypatch, asynchronous):
    monkeypatch.setattr("tritium.backends.nvidia.lowering.wgmma._MANY_PRODUCTS", 2)
    monkeypatch.setattr("tritium.backends.nvidia.passes.product_waits._MOST_RUNNING", 2)
    monkeypatch.setattr("tritium.backends.nvidia.nvg.Wgmma.can_be_asynchronous", asynchronous)
    count = 3 + asynchronous
    x, y = np.random.default_rng(0).integers(-3, 4, (2, count, 64, 64)).astype(np.float16)
    out = np.zeros((64, 64), np.float32)
    compiled = Target("cuda:90", simulate=True).open().launch(products, (1,), x, y, out, COUNT=count)
    assert compiled.asm["ptx"].count("0x3210") >= 64
    np.testing.assert_array_equal(out, (x.astype(np.float32) @ y).sum(0))


@triton.jit
def sines(x, out, COUNT: tl.constexpr):
    i = tl.arange(0, 128)
    y = tl.load(x + i)
    for k in tl.static_range(COUNT):
        y = tl.sin(y + k)
    tl.store(out + i, y)


@pytest.mark.parametrize(("count", "calls"), [(2, 0), (300, 300)])
def test_a_long_function_is_called_where_its_copies_would_be_many(count, calls):
    x, out = np.geomspace(1e-3, 1e9, 128, dtype=np.float32), np.zeros(128, np.float32)
    compiled = Target("cuda:90", simulate=True).open().launch(sines, (1,), x, out, COUNT=count)
    assert compiled.asm["ptx"].count("call.uni") == calls
    for k in range(count):
        x = np.sin(x + np.float32(k))
    np.testing.assert_allclose(out, x, atol=1e-4)


@triton.jit
def walks(x, out, seed, STEPS: tl.constexpr):
    i = tl.arange(0, 32)
    pointers = x + (i - 8) % 24
    for k in tl.static_range(STEPS):
        pointers += (seed ^ k) & 1
    tl.store(out + i, tl.load(pointers, i >= 8, 0))


@pytest.mark.full
def test_a_wrapped_pointer_may_advance_many_times():
    x, out = np.arange(512, dtype=np.int32), np.zeros(32, np.int32)
    Target("cuda:90", simulate=True).open().launch(walks, (1,), x, out, 2, STEPS=600)
    assert out.tolist() == [0] * 8 + list(range(300, 324))
