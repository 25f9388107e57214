"""The simulator must agree with a real GPU, bit for bit, on every exact instruction."""

import ctypes
from itertools import product

import numpy as np
import pytest

from tritium.backends.nvidia.simulator.formats import TYPES
from tritium.backends.nvidia.simulator.tests.snippets import kernel_text, simulate

pytestmark = pytest.mark.gpu

INTEGERS = [f"{kind}{bits}" for kind in "su" for bits in (16, 32, 64)]
HALVES, MODES = ["f16", "bf16", "f16x2", "bf16x2"], ["rn", "rz", "rm", "rp"]


def forms(names, types, arity):
    """Each case is an opcode, its result's type and its operands' types."""
    return [(f"{name}.{type}", type, [type] * arity) for name, type in product(names, types)]


def conversions(modifiers, targets, sources, arity=1):
    return [(f"cvt.{m}.{t}.{s}", t, [s] * arity) for m, t, s in product(modifiers, targets, sources)]


CASES = [
    *forms(["mul.hi", "div", "rem", "min", "max"], INTEGERS, 2),
    *forms(["mul24.lo", "mul24.hi"], ["s32", "u32"], 2),
    *forms(["mad.hi", "sad"], INTEGERS, 3),
    *forms(["prmt", "shf.l.wrap", "shf.r.clamp"], ["b32"], 3),
    *forms(["brev"], ["b32", "b64"], 1),
    *forms(["bmsk.clamp", "bmsk.wrap"], ["b32"], 2),
    *forms(["szext.clamp", "szext.wrap"], ["s32", "u32"], 2),
    *forms(["bfe"], ["s32", "u32"], 3),
    *[(f"prmt.b32.{mode}", "b32", ["b32"] * 3) for mode in ("f4e", "b4e", "rc8", "ecl", "ecr", "rc16")],
    *[(f"shr.{type}", type, [type, "u32"]) for type in INTEGERS],
    *[(opcode, "u32", [opcode[-3:]]) for opcode in ("clz.b64", "popc.b64", "bfind.s32", "bfind.shiftamt.u64")],
    *forms([f"{name}.{mode}" for name in ("add", "sub", "mul", "div") for mode in MODES], ["f32", "f64"], 2),
    *forms([f"{name}.{mode}" for name in ("sqrt", "rcp") for mode in MODES], ["f32", "f64"], 1),
    *forms([f"fma.{mode}" for mode in MODES], ["f32", "f64"], 3),
    *forms(["add.ftz", "mul.sat", "min.NaN", "max.ftz"], ["f32", "f16"], 2),
    *forms(["min", "max"], ["f32", "f64", *HALVES], 2),
    *forms(["add.rn", "mul.rn"], HALVES, 2),
    *forms(["fma.rn", "fma.rn.relu"], HALVES, 3),
    *forms(["copysign"], ["f32", "f64"], 2),
    *[(f"testp.{kind}.f32", "pred", ["f32"]) for kind in ("normal", "subnormal", "finite")],
    *[(f"setp.{test}.{type}", "pred", [type] * 2) for test in ("ne", "ltu", "nan") for type in ("f32", "bf16")],
    *conversions(MODES, ["f16", "bf16"], ["f32", "f64", "s32", "u64"]),
    *conversions(MODES, ["f32"], ["f64", "s32", "s64", "u64"]),
    *conversions(MODES, ["f64"], ["s64", "u64"]),
    *conversions(["rzi", "rni"], INTEGERS, ["f16", "bf16", "f32", "f64"]),
    *conversions(["rmi", "rni", "sat"], ["f32"], ["f32"]),
    *conversions(["sat"], ["s16", "u16", "u32"], ["s64"]),
    *conversions(["rn", "rz", "rn.relu", "rn.satfinite"], ["f16x2", "bf16x2"], ["f32"], 2),
    *conversions(["rn.satfinite"], ["e4m3x2", "e5m2x2"], ["f32"], 2),
    *conversions(["rn.satfinite"], ["e4m3x2", "e5m2x2"], ["f16x2"]),
    *conversions(["rn"], ["f16x2"], ["e4m3x2", "e5m2x2"]),
    *conversions(["rna", "rn", "rz"], ["tf32"], ["f32"]),
]


def samples(type, random, count):
    """Random bits, small numbers and edge values, in equal parts."""
    lanes, bits = count * type.lanes, type.lane.storage
    top = 1 << type.lane.bits - 1
    edges = np.array([0, 1, top, top - 1, top + 1, 2 * top - 1], bits)
    if type.kind == "f":
        edges = np.r_[edges, np.array([np.inf, -np.inf, 1, -1, 0.5, 2.5]).astype(type.value).view(bits)]
    small = random.normal(0, 20, lanes)
    small = (small if type.kind == "f" else small.astype(int)).astype(type.value).view(bits)
    pool = [random.integers(0, 2 * top, lanes, bits), small, random.choice(edges, lanes)]
    return np.choose(random.integers(0, 3, lanes), pool).view(type.storage)


def on_gpu(lines, rows):
    torch, cuda = pytest.importorskip("torch"), pytest.importorskip("cuda.bindings.driver")
    tensor = torch.from_numpy(rows.view(np.int64)).cuda()
    status, module = cuda.cuModuleLoadData(kernel_text(lines).encode() + b"\0")
    assert status == 0
    _, function = cuda.cuModuleGetFunction(module, b"snippet")
    cuda.cuLaunchKernel(
        function, len(rows) // 256, 1, 1, 256, 1, 1, 4096, 0, ((tensor.data_ptr(),), (ctypes.c_void_p,)), 0
    )
    return tensor.cpu().numpy().view(np.uint64)[:, 3]


@pytest.mark.parametrize(("opcode", "result", "sources"), CASES, ids=[case[0] for case in CASES])
def test_instruction(opcode, result, sources):
    result, random, rows = TYPES[result], np.random.default_rng(0), np.zeros((1024, 4), np.uint64)
    for index, name in enumerate(sources):
        rows[:, index] = samples(TYPES[name], random, len(rows))
    if opcode.startswith(("div", "rem")) and result.kind != "f":
        rows[rows[:, 1] == 0, 1] = 3
    operands = ", ".join(f"{letter}{TYPES[name].bits}" for letter, name in zip("abc", sources, strict=False))
    lines = f"{opcode} {'p' if result.kind == 'pred' else f'd{result.bits}'}, {operands};"
    real, simulated = on_gpu(lines, rows), simulate(lines, rows, 256)
    a, b = (values.astype(result.storage).view(result.lane.storage) for values in (real, simulated))
    # Which NaN an operation gives is not specified.
    agree = (a == b) | (result.kind == "f" and np.isnan(a.view(result.value)) & np.isnan(b.view(result.value)))
    wrong = np.flatnonzero(~agree)[:3] // result.lanes
    assert not len(wrong), [opcode] + [
        f"{[hex(x) for x in rows[i, : len(sources)]]}: {real[i]:#x}, not {simulated[i]:#x}" for i in wrong
    ]


@pytest.mark.parametrize("orders", ["row.col", "col.row"])
@pytest.mark.parametrize("register", range(8))
def test_volta_fragments(orders, register):
    rows = np.random.default_rng(0).integers(-3, 4, (256, 16)).astype(np.float16).view(np.uint64)
    lines = f"""{{
        .reg .b32 x<4>;
        mov.b64 {{x0, x1}}, a64; mov.b64 {{x2, x3}}, b64; mov.b32 c32, 0;
        mma.sync.aligned.m8n8k4.{orders}.f32.f16.f16.f32 {{t0, t1, t2, t3, t4, t5, t6, t7}}, {{x0, x1}}, {{x2, x3}},
            {{c32, c32, c32, c32, c32, c32, c32, c32}};
        cvt.rzi.s32.f32 d32, t{register};
    }}"""
    np.testing.assert_array_equal(on_gpu(lines, rows), simulate(lines, rows, 256))
