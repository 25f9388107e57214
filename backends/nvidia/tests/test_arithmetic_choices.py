"""What the simulator cannot show: that ptxas gets no choice of fusing, and that attention keeps its short loop."""

import re

import pytest

import tritium as triton
from tritium.backends.compiler import GPUTarget
from tritium.tools.conformance.source import define


def instructions(expression):
    kernel = define(f"""
@triton.jit
def kernel(out, pointer, c):
    tile = tl.arange(0, 64)[:, None] * 64 + tl.arange(0, 64)[None, :]
    x = tl.load(pointer + tile)
    s = tl.dot(x, x)
    tl.store(out + tile, {expression})
""")
    source = triton.compiler.ASTSource(kernel, {"out": "*fp32", "pointer": "*fp32", "c": "fp32"})
    ptx = triton.compile(source, target=GPUTarget("cuda", 80, 32)).asm["ptx"]
    return set(re.findall(r"\b(?:mul|fma|ex2)\.[\w.]*f32", ptx))


@pytest.mark.parametrize(
    ("expression", "expected"),
    [
        ("x * c + 1", {"fma.rn.f32"}),
        ("x * c - tl.max(x * c)", {"mul.rn.f32"}),
        ("x * c - tl.max(x) * c", {"mul.rn.f32"}),
        ("tl.exp2(x)", {"ex2.approx.f32"}),
        ("1 + tl.exp2(x)", {"ex2.approx.ftz.f32"}),
        ("x + tl.sum(tl.exp2(x - tl.max(x, 1)[:, None]), 1)", {"ex2.approx.ftz.f32"}),
        (
            "tl.dot(tl.exp2(s * c - (tl.max(s, 1) * c)[:, None]), x)",
            {"mul.rn.f32", "fma.rn.f32", "ex2.approx.ftz.f32"},
        ),
    ],
)
def test_roundings(expression, expected):
    assert instructions(expression) == expected


def test_random_numbers_are_drawn_once_for_stores_of_two_widths():
    kernel = define("""
@triton.jit
def kernel(out, kept, seed):
    index = tl.program_id(0) * 2048 + tl.arange(0, 2048)
    keeps = tl.rand(seed, index) > 0.1
    tl.store(kept + index, keeps)
    tl.store(out + index, keeps * tl.load(out + index))
""")
    aligned = {(index,): [["tt.divisibility", 16]] for index in range(2)}
    source = triton.compiler.ASTSource(kernel, {"out": "*bf16", "kept": "*i8", "seed": "i32"}, attrs=aligned)
    compiled = triton.compile(source, target=GPUTarget("cuda", 90, 32))
    assert compiled.asm["ttgir"].count("tt.mulhiui") == compiled.asm["ttir"].count("tt.mulhiui")
    assert compiled.asm["ptx"].count("mul.wide.u32") > compiled.asm["ptx"].count("mul.hi.u32")
