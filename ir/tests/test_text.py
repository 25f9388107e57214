from __future__ import annotations

import itertools
import math
import random
import struct
from collections.abc import Sequence
from pathlib import Path
from typing import NamedTuple

import ml_dtypes
import numpy as np
import pytest

from tritium.ir.core import CompileError, Location, Op, Region, Type, Value, types
from tritium.ir.core.literals import float_from_bits, round_to
from tritium.ir.core.scanner import MAX_NESTING
from tritium.ir.text import parse, parse_file, print_op
from tritium.ir.tile import arith, tt
from tritium.ir.tile.interpreter import run

SAMPLE = Path(__file__).with_name("syntax.mlir")


def constant_in(text):
    return parse(f"%c = arith.constant {text}").body.first.value


def test_printing_gives_back_the_text():
    text = SAMPLE.read_text()
    assert str(parse(text)) + "\n" == text[text.index("module") :]


def test_locations_survive():
    module = parse_file(SAMPLE)
    inlined = Location('dir/é "q".py', 3, 5, 9, caller=Location("main.py", 7, 2))
    tt.kernel_of(module).body.first.location, tt.kernel_of(module).body.last.location = inlined, None
    text = print_op(module, locations=True)
    assert [op.location for op in parse(text).walk()] == [op.location for op in module.walk()]
    assert {op.location.file for op in parse(text, "dump.ttir", source_locations=False).walk()} == {"dump.ttir"}


def test_triton_reads_what_is_printed(tmp_path):
    ir = pytest.importorskip("triton._C.libtriton").ir
    context = ir.context()
    ir.load_dialects(context)
    (tmp_path / "ours.ttir").write_text(print_op(parse_file(SAMPLE), locations=True))
    theirs = str(ir.parse_mlir_module(str(tmp_path / "ours.ttir"), context))
    facts = [[(op.name, op.attributes, op.attrs) for op in m.walk()] for m in (parse(theirs), parse_file(SAMPLE))]
    assert facts[0] == facts[1]


def test_crlf_and_a_byte_order_mark_read_the_same(tmp_path):
    (tmp_path / "saved.ttir").write_bytes(b"\xef\xbb\xbf" + SAMPLE.read_bytes().replace(b"\n", b"\r\n"))
    assert str(parse_file(tmp_path / "saved.ttir")) == str(parse_file(SAMPLE))


def test_another_encoding_is_named(tmp_path):
    (tmp_path / "wide.ttir").write_text("module {}", encoding="utf-16")
    with pytest.raises(CompileError, match="wide.ttir:1:1: error: the file is not UTF-8"):
        parse_file(tmp_path / "wide.ttir")


@pytest.mark.parametrize(
    ("line", "culprit", "message"),
    [
        ("%y = arith.addi %x, %z : i32", "%z", "%z is not defined here"),
        ("%y = arith.adi %x, %x : i32", "arith.adi", "there is no op named 'arith.adi'"),
        ("%x = arith.addi %x, %x : i32", "%x", "%x is defined twice"),
        ("%y = arith.addf %x, %x : i32", "arith.addf", "'arith.addf' is not defined on i32"),
        ("%y = arith.cmpi less, %x, %x : i32", "less", "'predicate' must be one of eq, ne"),
        ("%y = arith.extsi %x : i16 to i64", "i16", "the operand has type i32, not i16"),
        ("%y = arith.constant 256 : i8", "256", "256 is no i8"),
        ("%y = tt.load %x : i32", "tt.load", "'tt.load' is not defined on these operands"),
        ("%y = tt.make_range {end = 4} : tensor<4xi32>", "tt.make_range", "'tt.make_range' needs 'start'"),
        ("tt.call @g() : () -> ()", "tt.call", "'tt.call' calls @g, which is not defined"),
    ],
)
def test_an_error_points_at_its_token(line, culprit, message):
    with pytest.raises(CompileError) as raised:
        parse(f"tt.func @f(%x: i32) {{\n{line}\ntt.return\n}}", "bad.ttir")
    first, quoted, carets = str(raised.value).split("\n")[:3]
    assert first.startswith(f"bad.ttir:2:{line.index(culprit) + 1}: error: {message}")
    assert (quoted, carets) == (line, " " * line.index(culprit) + "^" * len(culprit))


@pytest.mark.parametrize(
    "text",
    [
        "tt.func @f(%c: i1) {" + "scf.if %c {" * 5000,
        "%p = ub.poison : " + "!tt.ptr<" * 5000,
        "module attributes {a = " + "[" * 5000,
        "#a = #a",
        '#l0 = loc(unknown)\n#l1 = loc("f":1:1)\n'
        + "".join(f"#l{i + 1} = loc(callsite(#l{i} at #l{i}))\n" for i in range(1, 60)),
        "tt.func @f(%c: i1) {"
        + "".join(f"cf.cond_br %c, ^exit{i}, ^next{i} ^exit{i}: tt.return ^next{i}:" for i in range(500))
        + "tt.return }",
    ],
    ids=["regions", "types", "attributes", "aliases", "calls", "branches"],
)
def test_deep_nesting_is_refused(text):
    with pytest.raises(CompileError, match=f"more than {MAX_NESTING} levels"):
        parse(text)


def test_nesting_up_to_the_limit_is_read_and_printed():
    depth = MAX_NESTING - 1
    assert (
        str(parse("tt.func @f(%c: i1) {" + "scf.if %c {" * depth + "}" * depth + "tt.return }")).count("scf.if")
        == depth
    )


FLOATS = {
    types.f16: np.float16,
    types.bf16: ml_dtypes.bfloat16,
    types.f8e5m2: ml_dtypes.float8_e5m2,
    types.f8e4m3fn: ml_dtypes.float8_e4m3fn,
    types.f8e4m3fnuz: ml_dtypes.float8_e4m3fnuz,
    types.f8e5m2fnuz: ml_dtypes.float8_e5m2fnuz,
    types.f32: np.float32,
    types.f64: np.float64,
}


@pytest.mark.parametrize("type", FLOATS, ids=str)
def test_floats_keep_their_value(type):
    rng = random.Random(0)
    for bits in range(256) if type.bits == 8 else [rng.getrandbits(type.bits) for _ in range(256)]:
        with np.errstate(invalid="ignore"):
            expected = float(np.array(bits, f"u{type.itemsize}").view(FLOATS[type]))
        assert repr(float_from_bits(bits, type)) == repr(expected)
        assert repr(parse(str(arith.Constant(expected, type))).body.first.value) == repr(expected)


def test_decimals_round_to_their_type():
    assert constant_in("0.1 : f32") == struct.unpack("f", struct.pack("f", 0.1))[0]
    assert constant_in("65520.0 : f16") == math.inf and constant_in("65519.0 : f16") == 65504
    assert round_to(2.0**-25, types.f16) == 0 and round_to(1.5 * 2.0**-24, types.f16) == 2.0**-23
    assert constant_in("255 : i8") == -1


class Tiling(NamedTuple):
    sizes: tuple[int, ...]
    element: Type


class Undeclared(Op, name="test.undeclared"):
    first: Value
    rest: Sequence[Value]
    mask: Value | None
    tiling: Tiling
    body: Region
    result_type: Type


def test_an_op_needs_no_syntax_of_its_own():
    text = """#tiling = #Tiling<sizes = [2, 4], element = f16>
module {
  %x = ub.poison : i32
  %y = test.undeclared %x, [%x, %x] mask %x {tiling = #tiling} body {
  ^bb0(%z: i32):
  } : i64
}"""
    module = parse(text)
    assert module.body.last.tiling == Tiling((2, 4), types.f16)
    assert str(module) == text


def test_a_broken_op_still_prints():
    loop = next(op for op in parse_file(SAMPLE).walk() if op.name == "scf.for")
    loop.body.add_arg(types.f32)
    assert str(loop).startswith('%total = "scf.for"(%one, %n, %one, %one)')


@pytest.mark.parametrize("seed", range(40))
def test_branches_keep_their_meaning(seed):
    """Each block of a random acyclic graph appends its number to a code, which the exits store."""
    rng, count = random.Random(seed), 7
    later = [
        [rng.randrange(block + 1, count) for _ in range(rng.choice([0, 1, 2, 2, 2]))] for block in range(count - 1)
    ]
    lines = ["tt.func @f(%p: !tt.ptr<i32>, %a: i1, %b: i1, %c: i1, %in0: i32) {", "%ten = arith.constant 10 : i32"]
    for block, targets in enumerate([*later, []]):
        edges = ", ".join(f"^b{target}(%out{block} : i32)" for target in targets)
        lines += [
            f"^b{block}(%in{block}: i32):" if block else "",
            f"%n{block} = arith.constant {block + 1} : i32",
            f"%shifted{block} = arith.muli %in{block}, %ten : i32",
            f"%out{block} = arith.addi %shifted{block}, %n{block} : i32",
            [
                f"tt.store %p, %out{block} : !tt.ptr<i32> tt.return",
                f"cf.br {edges}",
                f"cf.cond_br %{'abc'[block % 3]}, {edges}",
            ][len(targets)],
        ]
    module = parse("\n".join([*lines, "}"]))
    for flags in itertools.product([0, 1], repeat=3):
        block, code = 0, 1
        while block < count - 1 and later[block]:
            block = later[block][0 if flags[block % 3] else -1]
            code = code * 10 + block + 1
        out = np.zeros(1, np.int32)
        run(module, (1, 1, 1), [out.ctypes.data, *flags, 0], [("out", out.ctypes.data, out.nbytes)])
        assert out[0] == code
