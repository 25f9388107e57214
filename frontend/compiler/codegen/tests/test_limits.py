"""A kernel beyond a limit is refused at its line, and before most of it is built."""

import pytest

import tritium
from tritium.backends import GPUTarget
from tritium.compiler import ASTSource, CompilationError
from tritium.compiler.codegen.tests.kernels import build, define, kernel_with
from tritium.ir import text
from tritium.ir.core import CompileError
from tritium.ir.tile import pipeline
from tritium.ir.tile.size import MAX_HEAVY, Size

HEAVY = "more than 4096 memory accesses, reductions, dots, branches and loops"
SQUARES = " + ".join(["n * n"] * 10)


@pytest.mark.parametrize(
    ("body", "message"),
    [
        ("\n    ".join(["pass"] * 10), "more than 131072 statements"),
        (f"n = {SQUARES}", "more than 131072 operations"),
        ("tl.store(p + k, 1.0)", HEAVY),
        ("n += tl.sum(tl.arange(0, 4) * n)", HEAVY),
        ("if n > k:\n        n += 1", HEAVY),
        ("for j in range(n):\n        n += 1", HEAVY),
        ("store(p + k)", HEAVY),
        ("x = tl.sin(n * 1.0)", "more than 2048 calls of library functions"),
    ],
)
def test_a_loop_is_refused_by_where_it_is_heading(body, message, capsys):
    store = define("@triton.jit\ndef store(p):\n    tl.store(p, 1.0)")["store"]
    kernel = kernel_with(f"for k in tl.static_range(16000):\n    tl.static_print(k)\n    {body}", store=store)
    with pytest.raises(CompilationError, match=message) as caught:
        build(kernel)
    assert caught.value.location.line == 3
    assert 0 < len(capsys.readouterr().out.split()) < 100


def test_a_loop_whose_first_rounds_alone_are_large_is_accepted():
    module = build(kernel_with("for k in tl.static_range(9000):\n    if k < 8:\n        tl.store(p + k, 1.0)"))
    assert Size.of(module.body.walk()).heavy == 8


def test_the_limit_itself_is_accepted():
    module = build(kernel_with(f"for k in tl.static_range({MAX_HEAVY}):\n    tl.load(p)"))
    assert Size.of(module.body.walk()).heavy == MAX_HEAVY


def test_unroll_factors_multiply():
    kernel = kernel_with("""
        for i in tl.range(n, loop_unroll_factor=100):
            for j in tl.range(n, loop_unroll_factor=100):
                tl.store(p + i + j, 1.0)
    """)
    with pytest.raises(CompileError, match=HEAVY) as caught:
        tritium.compile(ASTSource(kernel, {"p": "*fp32", "n": "i32"}), GPUTarget("cpu", "", 1))
    assert caught.value.location.line == 3
    assert "loop_unroll_factor" in caught.value.hint


def test_calls_that_double_in_ir_text_are_refused():
    calls = "".join(
        f"tt.func {'private' if level else 'public'} @f{level}() {{\n"
        + f"tt.call @f{level + 1}() : () -> ()\n" * 2 * (level < 30)
        + "tt.return\n}\n"
        for level in range(31)
    )
    with pytest.raises(CompileError, match="more than 131072 statements"):
        pipeline.optimize(text.parse(calls))
