"""A mistake gives the user's line, what is wrong in their terms, and no stack of the compiler's."""

import pickle
import traceback

import pytest

import tritium.language as tl
from tritium.compiler.codegen.tests.kernels import build, define, kernel_with
from tritium.compiler.errors import CompilationError, CompileTimeAssertionFailure


def error_of(kernel):
    with pytest.raises(CompilationError) as caught:
        build(kernel)
    return caught.value


def test_the_whole_message():
    error = error_of(kernel_with("q = tl.zeros((128, 64), tl.float16)\nscore = tl.dot(q, q)"))
    assert str(error).split("\n") == [
        f"{error.location.file}:4:13: error: tl.dot needs matching inner sizes, but got 128x64 and 128x64",
        "    score = tl.dot(q, q)",
        "            ^^^^^^^^^^^^",
        "hint: transpose the second operand: tl.dot(a, b.T)",
    ]
    assert str(pickle.loads(pickle.dumps(error))) == str(error)


def test_no_frames_of_the_evaluator_are_shown():
    shown = "".join(traceback.format_exception(error_of(kernel_with("tl.load(n)"))))
    assert "frame.py" not in shown and "memory.py" not in shown and "needs a pointer" in shown


def test_an_error_in_a_callee_shows_each_call():
    source = """
    @triton.jit
    def inner(x):
        return x + missing
    @triton.jit
    def outer(x):
        return inner(x)
    @triton.jit
    def kernel(p, n):
        outer(n)
    """
    place = error_of(define(source)["kernel"]).location
    assert [(place.line, place.column), place.caller.line, place.caller.caller.line] == [(3, 16), 6, 9]


def test_columns_count_characters():
    error = error_of(kernel_with("größe = 'é'; y = größe + nichts"))
    assert error.location.excerpt()[1] == " " * 29 + "^" * 6


MISTAKES = {
    "x = tl.arange(0, n)": ("must be known at compile time", "tl.constexpr"),
    "x = tl.arange(4, 4)": ("an end above its start", None),
    "x = tl.zeros((2048, 1024), tl.int8)": ("exceeds triton maximum tensor numel (1048576)", None),
    "x = tl.arange(0, 4) + tl.arange(0, 8)": ("4 and 8 cannot be broadcast", "x[:, None]"),
    "x = tl.zeros((4,), tl.uint8) + 300": ("uint8 cannot hold it", "cast"),
    "x = n // n.to(tl.uint32)": ("different signedness", None),
    "x = tl.load(p) & 1": ("invalid operands of type fp32 and fp32 for &", None),
    "x = p + p": ("a pointer moves by an integer", None),
    "x = tl.load(p, mask=n)": ("a mask must be boolean", "!= 0"),
    "x = tl.load(p, other=1.0)": ("no `mask`", None),
    "x = tl.load(p, cache_modifier='.wb')": ("must be one of", None),
    "tl.store(p, tl.zeros((4,), tl.float32))": ("one pointer cannot take", "tl.arange"),
    "tl.store(p, None)": ("expected a number or a tensor", "is not None"),
    "x = tl.exp(n)": ("tl.exp needs floats", None),
    "x = tl.maximun(n, 1)": ("no attribute 'maximun'", "did you mean maximum?"),
    "x = n.dtpye": ("a value of type int32 has no attribute", "did you mean dtype?"),
    "offsets = n\nx = ofsets": ("ofsets is not defined", "did you mean offsets?"),
    "x = PLAIN": ("Cannot access global variable PLAIN", "tl.constexpr(...)"),
    "x = helper(n)": ("Cannot access global variable helper", "@triton.jit"),
    "x = open": ("Python's open is not available", None),
    "x = tl.arange(0, 4)\nx[0] = 1": ("only variables can be assigned", "tl.insert_slice"),
    "x = tl.arange(0, 4)[4]": ("outside a dimension of size 4", None),
    "x = tl.arange(0, 4)[:n]": ("a bound of a slice must be known", "tl.constexpr"),
    "x = tl.extract_slice(tl.arange(0, 4), [2], [4])": ("leaves dimension 0", None),
    "a, b = n, n, n": ("too many values to unpack", None),
    "if tl.arange(0, 4) > 1:\n    pass": ("a condition must be a single value", "tl.where"),
    "if n > 0:\n    x = 1\ntl.store(p, x)": ("x is not defined on every path", "before the `if`"),
    "x = n.to(tl.uint8) if n > 0 else -1": ("uint8 in one branch, and -1 in the other", "same type"),
    "i = 0.5\nfor i in range(n):\n    pass\ny = i": (
        "Mismatched type for i: fp32 before the loop",
        "a name of its own",
    ),
    "if n > 0:\n    x = 1\nelse:\n    x = 1.0\ny = x": ("Mismatched type for x: int32 in one", "same type"),
    "x = p if n > 0 else n": ("inconsistent types", "same type"),
    "for i in range(n):\n    x = i\ny = x": ("x is not defined after the loop", "before the loop"),
    "x = 0.0\nfor i in range(n):\n    x += tl.zeros((4,), tl.float32)": ("initial type fp32, and", "tl.zeros"),
    "for i in range(0, n, 0):\n    pass": ("must not be zero", None),
    "for i in range(1.5):\n    pass": ("must be integers", None),
    "for i in tl.static_range(n):\n    pass": ("must be known at compile time", "tl.constexpr"),
    "for i in n:\n    pass": ("cannot be unpacked or iterated", None),
    "while n > 0:\n    pass\nelse:\n    pass": ("cannot have an `else`", None),
    "f = lambda x: x": ("lambda is not supported", "@triton.jit"),
    "with p:\n    pass": ("`with` is not supported", "scopes"),
    "x = 1 // 0": ("ZeroDivisionError", None),
    "print(f'{n}')": ("only compile-time values", "print("),
    "tl.static_assert(n > 0)": ("is known only at run time", "tl.device_assert"),
    "for i in tl.static_range(10**9):\n    pass": ("unrolled 1000000000 times", "use range"),
    "for i in tl.static_range(200):\n    for j in tl.static_range(200):\n        pass": ("40000 times", "use range"),
    "x = " + " + ".join(["n"] * 900): ("nested too deeply", "split"),
}


@pytest.mark.parametrize("body", MISTAKES, ids=lambda body: body[:40])
def test_mistakes(body):
    message, hint = MISTAKES[body]
    error = error_of(kernel_with(body, PLAIN=3, helper=lambda x: x))
    assert message in error.message
    assert error.hint is None if hint is None else hint in error.hint
    assert error.location.line >= 3


def test_a_failed_static_assertion_has_its_own_class():
    error = error_of(kernel_with("B: tl.constexpr = 3\ntl.static_assert(B % 2 == 0, f'{B} is odd')"))
    assert isinstance(error, CompileTimeAssertionFailure) and error.message.endswith("3 is odd")


CALLS = """
@triton.jit
def forever(x):
    return forever(x)
@triton.jit
def deeper(x, N: tl.constexpr):
    return deeper(x, N + 1)
@triton.jit
def doubling(x, N: tl.constexpr):
    return doubling(x, N - 1) + doubling(x, N - 1) if N else x
@triton.jit
def two_types(x):
    if x > 0:
        return x
    return 1.5
@triton.must_use_result("Assign it.")
@triton.jit
def precious(x):
    return x
"""


@pytest.mark.parametrize(
    ("call", "message"),
    [
        ("forever(n)", "calls itself"),
        ("deeper(n, 0)", "nested more than 40 deep"),
        ("doubling(n, 35)", "expands to more than"),
        ("two_types(n)", "Inconsistent return types: int32 before, and fp32 here"),
        ("two_types(n, n)", "too many positional arguments"),
        ("precious(n)", "The result of precious is not being used. Assign it."),
    ],
)
def test_calls(call, message):
    functions = {name: value for name, value in define(CALLS).items() if name[0] != "_"}
    assert message in error_of(kernel_with(call, **functions)).message


def test_dropping_an_advanced_block_pointer_warns():
    with pytest.warns(UserWarning, match="no side effect"):
        build(kernel_with("b = tl.make_block_ptr(p, [n], [1], [0], [8], [0])\ntl.advance(b, [8])"))


def test_a_builtin_outside_a_kernel():
    with pytest.raises(ValueError, match="forget @triton.jit"):
        tl.arange(0, 4)
