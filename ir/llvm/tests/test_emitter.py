"""The emitter's folding is checked by running its output on the host."""

import ctypes
import math
import random

import llvmlite.binding as llvm
import pytest

from tritium.ir.core import CompileError
from tritium.ir.llvm import BF16, F16, F32, GLOBAL, I1, I8, I32, I64, PTR, Emitter, Unit
from tritium.ir.llvm.codegen import Machine, Program, generate
from tritium.ir.llvm.types import float_bits, signed

HOST = Machine(llvm.get_process_triple(), "")
MASK = 2**32 - 1


def run(emitter, *arguments):
    engine = llvm.create_mcjit_compiler(Program(str(emitter.unit), HOST).optimize().module, HOST.create())
    engine.finalize_object()
    function = ctypes.CFUNCTYPE(ctypes.c_int32, *[ctypes.c_int64] * len(arguments))
    return function(engine.get_function_address(emitter.name))(*arguments)


def s32(x):
    return signed(x, 32)


STEPS = [
    (lambda a, b: a + b, lambda a, b: a + b),
    (lambda a, b: a - b, lambda a, b: a - b),
    (lambda a, b: a * b, lambda a, b: a * b),
    (lambda a, b: a & b, lambda a, b: a & b),
    (lambda a, b: a | b, lambda a, b: a | b),
    (lambda a, b: a ^ b, lambda a, b: a ^ b),
    (lambda a, b: a << (b & 31), lambda a, b: a << (b & 31)),
    (lambda a, b: a >> (b & 31), lambda a, b: a >> (b & 31)),
    (lambda a, b: a.emitter.binary("ashr", a, b & 31), lambda a, b: s32(a) >> (b & 31)),
    (lambda a, b: a // ((b & 255) + 1), lambda a, b: a // ((b & 255) + 1)),
    (lambda a, b: a % ((b & 255) + 1), lambda a, b: a % ((b & 255) + 1)),
    (lambda a, b: a.emitter.binary("sdiv", a, (b & 7) + 1), lambda a, b: int(s32(a) / ((b & 7) + 1))),
    (lambda a, b: ((a << 3) + (b & 7)) // 24, lambda a, b: ((a << 3) + (b & 7) & MASK) // 24),
    (lambda a, b: ((a << 2) - 7) // 12 + b, lambda a, b: ((a << 2) - 7 & MASK) // 12 + b),
    (lambda a, b: ((a << 4) + 29) % 40 | b, lambda a, b: ((a << 4) + 29 & MASK) % 40 | b),
    (lambda a, b: (a < b).zext(I32), lambda a, b: s32(a) < s32(b)),
    (lambda a, b: a.compare("uge", b).sext(I32), lambda a, b: -(a >= b)),
    (lambda a, b: (a & -16 > b).zext(I32), lambda a, b: s32(a & -16) > s32(b)),
    (lambda a, b: (a < b << 4).zext(I32), lambda a, b: s32(a) < s32(b << 4 & MASK)),
    (lambda a, b: (a & -8).compare("ule", b).zext(I32), lambda a, b: a & -8 <= b),
    (lambda a, b: a.compare("ult", b & -8).zext(I32), lambda a, b: a < b & -8),
    (lambda a, b: (a.trunc(I8) >= b.trunc(I8)).zext(I32), lambda a, b: signed(a & 255, 8) >= signed(b & 255, 8)),
    (lambda a, b: (a.trunc(I1) + b.trunc(I1)).sext(I32), lambda a, b: -(a + b & 1)),
    (lambda a, b: a.emitter.binary("srem", a, (b & 7) + 1), lambda a, b: math.fmod(s32(a), (b & 7) + 1)),
    (lambda a, b: (((a << 3) + 5).sext(I64) < -64).zext(I32), lambda a, b: s32((a << 3) + 5 & MASK) < -64),
    (lambda a, b: a.eq(b).select(a, 5), lambda a, b: a if a == b else 5),
    (lambda a, b: a.trunc(I8).sext(I32), lambda a, b: signed(a & 255, 8)),
    (lambda a, b: (a.trunc(I8) + b.trunc(I8)).zext(I32), lambda a, b: (a + b) & 255),
    (lambda a, b: ((a.sext(I64) + b.zext(I64)) >> 20).trunc(I32), lambda a, b: (s32(a) + b) % 2**64 >> 20),
]


@pytest.mark.parametrize("seed", [*range(12), *(pytest.param(n, marks=pytest.mark.full) for n in range(12, 150))])
def test_folding_is_exact(seed):
    choose = random.Random(seed)
    emitter = Emitter(Unit(HOST.triple), "f")
    out, x, lane = emitter.parameter(PTR), emitter.parameter(I32), emitter.parameter(I32).below(32)
    inputs = choose.choice([0, 5, MASK, 2**31, 2**31 - 3, choose.getrandbits(32)]), choose.randrange(32)
    constants = [0, 1, 2, 3, 4, 7, 31, 32, 64, 96, 127, 128, 255, 1024, 2**31, 2**31 - 1, MASK, MASK - 7]
    expected = []
    for _ in range(150):
        pool = [(x, inputs[0]), (lane, inputs[1]), (lane << 3, inputs[1] << 3)]
        for _ in range(8):
            number = choose.choice(constants)
            other = choose.choice(pool) if choose.random() < 0.3 else (emitter.i32(number), number)
            (a, known_a), (b, known_b) = choose.choice([(pool[-1], other)] * 4 + [(other, pool[-1])])
            emit, compute = choose.choice(STEPS[:8] + STEPS)
            pool.append((emit(a, b), int(compute(known_a, known_b)) & MASK))
            emitter.store(pool[-1][0], out + 4 * len(expected))
            expected.append(pool[-1][1])
    emitter.finish(result=x)
    results = (ctypes.c_uint32 * len(expected))()
    run(emitter, ctypes.addressof(results), *inputs)
    assert list(results) == expected


@pytest.mark.parametrize("count, total", [(0, 0), (5, 3 * 25 + 1 + 3)])
def test_loops_and_branches(count, total):
    emitter = Emitter(Unit(HOST.triple, "LineTablesOnly"), "f", ('na"me é.py', 1))
    limit = emitter.parameter(I32)
    with emitter.loop([emitter.i32(0), emitter.i32(0)], guard=limit > 0) as loop:
        index, partial = loop.values
        square = limit * limit
        (term,) = emitter.branch((index & 1).eq(0), lambda: [square], lambda: [index])
        loop.repeat([index + 1, partial + term], index + 1 < limit)
    emitter.finish(result=loop.results[1])
    assert run(emitter, count) == total
    assert str(emitter.unit).index(" mul ") < str(emitter.unit).index("loop1:")


@pytest.mark.parametrize("opcode", ["sdiv", "srem", "udiv", "urem"])
def test_a_loop_divides_by_a_reciprocal(opcode):
    edges = [1, 2, 3, 7, 641, 2**16, 2**16 + 1, 2**31 - 1, 2**31, 2**31 + 1, MASK - 6, MASK - 1, MASK]
    numbers = [0, *edges, *(random.Random(seed).getrandbits(32) for seed in range(50))]
    emitter = Emitter(Unit(HOST.triple), "f")
    table, divisors = emitter.parameter(PTR), emitter.parameter(PTR)
    for row in range(len(edges)):
        divisor = emitter.load(I32, divisors + 4 * row)
        with emitter.loop([emitter.i32(0)]) as loop:
            place = table + (loop.values[0] + row * len(numbers)) * 4
            emitter.store(emitter.binary(opcode, emitter.load(I32, place), divisor), place)
            loop.repeat([loop.values[0] + 1], loop.values[0] + 1 < len(numbers))
    emitter.finish(result=emitter.i32(0))
    assert str(emitter.unit).count("udiv i32 -1") == len(edges)
    results, given = ((ctypes.c_uint32 * len(x))(*x) for x in (numbers * len(edges), edges))
    run(emitter, ctypes.addressof(results), ctypes.addressof(given))
    pairs = [(s32(a), s32(b)) if opcode[0] == "s" else (a, b) for b in edges for a in numbers]
    rests = [int(math.fmod(a, b)) for a, b in pairs]
    expected = rests if opcode.endswith("rem") else [(a - r) // b for (a, b), r in zip(pairs, rests, strict=True)]
    assert list(results) == [x & MASK for x in expected]


def test_a_value_is_not_reused_outside_its_branch():
    emitter = Emitter(Unit(HOST.triple), "f")
    x = emitter.parameter(I32)
    (first,) = emitter.branch(x > 3, lambda: [x * x], lambda: [x])
    emitter.finish(result=first + x * x)
    assert run(emitter, 2) == 6


def test_addresses_are_one_base_plus_constants():
    emitter = Emitter(Unit(HOST.triple), "f")
    pointer, row, lane = emitter.parameter(GLOBAL), emitter.parameter(I32), emitter.parameter(I32).below(32)
    parts = [emitter.gep(pointer, row + (lane * 4 + step), 2).split() for step in (0, 1, 128)]
    assert len({base for base, _ in parts}) == 1
    assert [offset for _, offset in parts] == [0, 2, 256]


def test_repacking_gives_the_words_back():
    emitter = Emitter(Unit(HOST.triple), "f")
    words = [emitter.parameter(I32), emitter.parameter(I32)]
    assert emitter.repack(emitter.repack(words, F16), I32) == words
    assert emitter.repack([emitter.constant(F16, 1.0), emitter.constant(F16, -2.0)], I32)[0].constant == 0xC0003C00


def test_float_constants_round_to_nearest_even():
    assert float_bits(F16, 65520.0) == 0x7C00
    assert float_bits(F16, 2.0**-25) == 0
    assert float_bits(BF16, 1 + 3 * 2.0**-8) == 0x3F82
    assert float_bits(F32, -(2.0**-149)) == 0x80000001


def test_a_fatal_error_of_llvm_is_reported():
    machine = Machine("nvptx64-nvidia-cuda", "sm_70")
    emitter = Emitter(Unit(machine.triple), "f")
    emitter.finish(result=emitter.call("llvm.nvvm.redux.sync.add", I32, emitter.parameter(I32), emitter.i32(-1)))
    with pytest.raises(CompileError, match="sm_70.*redux"):
        generate(str(emitter.unit), machine, isolated=True)
