"""The scalar ALU and control flow. A scalar is a Python integer, and a function returns it unwrapped."""

import operator
import re
from collections.abc import Callable
from dataclasses import dataclass
from typing import Any

import numpy as np

from tritium.backends.amd.simulator.arithmetic import OPERATIONS as VECTOR_OPERATIONS
from tritium.backends.amd.simulator.assembly import EXEC, VCC, Instruction, Program
from tritium.backends.amd.simulator.operands import DTYPES, constant_bits, scalar_reader, scalar_writer
from tritium.backends.amd.simulator.wave import Step, Wave, decoder


@dataclass(frozen=True)
class ScalarOperation:
    types: list[str]
    """The result's type, then the sources'. A last source of type `scc` is the condition code."""
    compute: Callable[..., int]
    sets_scc: str | None = None
    """"nonzero", or "overflow" when the result does not fit its type."""


OPERATIONS: dict[str, ScalarOperation] = {}
COMPARISONS = {"eq": operator.eq, "lg": operator.ne, "gt": operator.gt, "ge": operator.ge, "lt": operator.lt,
               "le": operator.le}  # fmt: skip
LOGIC: dict[str, Callable[[int, int], int]] = {
    "and": operator.and_, "or": operator.or_, "xor": operator.xor,
    "nand": lambda a, b: ~(a & b), "nor": lambda a, b: ~(a | b), "xnor": lambda a, b: ~(a ^ b),
    "andn2": lambda a, b: a & ~b, "orn2": lambda a, b: a | ~b,
    "andn1": lambda a, b: ~a & b, "orn1": lambda a, b: ~a | b,
}  # fmt: skip


def define(name: str, types: str, compute: Callable[..., int], sets_scc: str | None = None) -> None:
    OPERATIONS[f"s_{name}"] = ScalarOperation(types.split(), compute, sets_scc)


def signed(value: int, bits: int) -> int:
    return (value + (1 << bits - 1)) % (1 << bits) - (1 << bits - 1)


def _define_for_width(bits: int) -> None:
    u, i, last = f"u{bits}", f"i{bits}", bits - 1

    def extract(value: int, control: int) -> int:
        return value >> (control & last) & (1 << (control >> 16 & 0x7F)) - 1

    for name, function in LOGIC.items():
        define(f"{name}_b{bits}", f"{u} {u} {u}", function, "nonzero")
    define(f"mov_b{bits}", f"{u} {u}", lambda a: a)
    define(f"not_b{bits}", f"{u} {u}", operator.invert, "nonzero")
    define(f"cselect_b{bits}", f"{u} {u} {u} scc", lambda a, b, scc: a if scc else b)
    define(f"lshl_b{bits}", f"{u} {u} u32", lambda a, n: a << (n & last), "nonzero")
    define(f"lshr_b{bits}", f"{u} {u} u32", lambda a, n: a >> (n & last), "nonzero")
    define(f"ashr_i{bits}", f"{i} {i} u32", lambda a, n: a >> (n & last), "nonzero")
    define(f"bfm_b{bits}", f"{u} u32 u32", lambda width, start: (1 << (width & last)) - 1 << (start & last))
    define(f"bfe_u{bits}", f"{u} {u} u32", extract, "nonzero")
    define(f"bfe_i{bits}", f"{i} {i} u32", lambda a, c: signed(extract(a, c), max(c >> 16 & 0x7F, 1)), "nonzero")
    define(f"brev_b{bits}", f"{u} {u}", lambda a: int(f"{a:0{bits}b}"[::-1], 2))
    define(f"bcnt1_i32_b{bits}", f"u32 {u}", int.bit_count, "nonzero")
    define(f"bcnt0_i32_b{bits}", f"u32 {u}", lambda a: bits - a.bit_count(), "nonzero")
    define(f"ff1_i32_b{bits}", f"u32 {u}", lambda a: (a & -a).bit_length() - 1)
    define(f"ff0_i32_b{bits}", f"u32 {u}", lambda a: (~a & a + 1 & (1 << bits) - 1).bit_length() - 1)
    define(f"cmov_b{bits}", f"{u} {u} {u} scc", lambda old, new, scc: new if scc else old)
    define(f"flbit_i32_b{bits}", f"u32 {u}", lambda a: bits - a.bit_length() if a else -1)
    define(f"bitset0_b{bits}", f"{u} {u} u32", lambda old, n: old & ~(1 << (n & last)))
    define(f"bitset1_b{bits}", f"{u} {u} u32", lambda old, n: old | 1 << (n & last))


def _leading_sign_bits(value: int, bits: int) -> int:
    return bits - max(value, ~value).bit_length() if value not in (0, -1) else -1


_define_for_width(32)
_define_for_width(64)
for _type in ("u32", "i32"):
    define(f"add_{_type}", f"{_type} " * 3, operator.add, "overflow")
    define(f"sub_{_type}", f"{_type} " * 3, operator.sub, "overflow")
    define(f"mul_hi_{_type}", f"{_type} " * 3, lambda a, b: a * b >> 32)
    define(f"min_{_type}", f"{_type} " * 3, min, "less")
    define(f"max_{_type}", f"{_type} " * 3, max, "greater")
for _shift in range(1, 5):
    define(f"lshl{_shift}_add_u32", "u32 u32 u32", lambda a, b, shift=_shift: (a << shift) + b, "overflow")
define("addc_u32", "u32 u32 u32 scc", lambda a, b, carry: a + b + carry, "overflow")
define("subb_u32", "u32 u32 u32 scc", lambda a, b, borrow: a - b - borrow, "overflow")
define("add_u64", "u64 u64 u64", operator.add)
define("sub_u64", "u64 u64 u64", operator.sub)
define("mul_u64", "u64 u64 u64", operator.mul)
define("mul_i32", "i32 i32 i32", operator.mul)
define("abs_i32", "i32 i32", abs, "nonzero")
define("absdiff_i32", "i32 i32 i32", lambda a, b: abs(signed(a - b, 32)), "nonzero")
define("flbit_i32", "u32 i32", lambda a: _leading_sign_bits(a, 32))
define("flbit_i32_i64", "u32 i64", lambda a: _leading_sign_bits(a, 64))
define("sext_i32_i8", "i32 u32", lambda a: signed(a, 8))
define("sext_i32_i16", "i32 u32", lambda a: signed(a, 16))
define("movk_i32", "i32 i16", lambda a: a)
define("addk_i32", "i32 i32 i16", operator.add, "overflow")
define("mulk_i32", "i32 i32 i16", operator.mul)
define("cmovk_i32", "i32 i32 i16 scc", lambda old, new, scc: new if scc else old)
define("pack_ll_b32_b16", "u32 u32 u32", lambda a, b: a & 0xFFFF | b << 16)
define("pack_lh_b32_b16", "u32 u32 u32", lambda a, b: a & 0xFFFF | b & 0xFFFF0000)
define("pack_hl_b32_b16", "u32 u32 u32", lambda a, b: a >> 16 | b << 16)
define("pack_hh_b32_b16", "u32 u32 u32", lambda a, b: a >> 16 | b & 0xFFFF0000)
define("getpc_b64", "u64", lambda: 0)


def _integer_reader(instruction: Instruction, position: int, type: str) -> Callable[[Wave], int]:
    if type == "scc":
        return lambda wave: int(wave.scc)
    bits = int(type[1:])
    read = scalar_reader(instruction.operands[position], max(bits, 32))
    return read if type[0] == "u" else lambda wave: signed(read(wave), bits)


@decoder(OPERATIONS)
def integer_operation(name: str, instruction: Instruction, program: Program) -> Step:
    operation = OPERATIONS[name]
    result_type, *types = operation.types
    reads_destination = sum(type != "scc" for type in types) == len(instruction.operands)
    readers = [_integer_reader(instruction, i + (not reads_destination), type) for i, type in enumerate(types)]
    bits = int(result_type[1:])
    write = scalar_writer(instruction.operands[0], bits)
    lowest = -(1 << bits - 1) if result_type[0] == "i" else 0
    compute, sets_scc, size = operation.compute, operation.sets_scc, 1 << bits

    def step(wave: Wave) -> None:
        sources = [read(wave) for read in readers]
        result = compute(*sources)
        write(wave, result)
        if sets_scc == "nonzero":
            wave.scc = result % size != 0
        elif sets_scc == "overflow":
            wave.scc = not lowest <= result < lowest + size
        elif sets_scc:
            wave.scc = sources[0] < sources[1] if sets_scc == "less" else sources[0] > sources[1]

    return step


@decoder(r"s_(cmpk?_\w\w_[iu]|bitcmp[01]_b)(32|64)")
def compare(name: str, instruction: Instruction, program: Program) -> Step:
    _, kind, *_, type = name.split("_")
    test: Callable[[int, int], Any]
    if kind.startswith("bitcmp"):
        types = ["u" + type[1:], "u32"]
        test = lambda value, bit: value >> bit % int(type[1:]) & 1 == int(kind[-1])  # noqa: E731
    else:
        types = [type, "i16" if kind == "cmpk" and type[0] == "i" else type]
        test = COMPARISONS[name.split("_")[2]]
    left, right = (_integer_reader(instruction, i, type) for i, type in enumerate(types))

    def step(wave: Wave) -> None:
        wave.scc = test(left(wave), right(wave))

    return step


@decoder(r"s_(cmp_\w+|add|sub|mul|(min|max)(imum)?|fma\w+|ceil|floor|trunc|rndne)_f(16|32)|s_cvt_\w+|v_s_\w+")
def float_operation(name: str, instruction: Instruction, program: Program) -> Step:
    """RDNA 4's scalar floating point, which computes what the vector instruction of the same name does."""
    twin = re.sub(r"^(v_)?s_", "v_", name).replace("_hi_", "_").replace("pk_rtz", "pkrtz")
    operation = VECTOR_OPERATIONS[twin]
    compares = name.startswith("s_cmp")
    sources = instruction.operands[0 if compares else 1 :] + instruction.operands[:1]
    shift = 16 if "_hi_" in name else 0
    write = scalar_writer(instruction.operands[0], 32)

    def step(wave: Wave) -> None:
        values = []
        for operand, type in zip(sources, operation.sources, strict=False):
            bits = constant_bits(operand, type) if operand.kind == "float" else scalar_reader(operand, 32)(wave)
            value = np.array([bits >> shift]).astype("u" + str(DTYPES[type].itemsize)).view(DTYPES[type])
            value = abs(value) if operand.abs else value
            values.append(-value if operand.neg else value)
        result = operation.compute(*values)
        if compares:
            wave.scc = bool(result[0])
        else:
            write(wave, int.from_bytes(result.astype(DTYPES[operation.result]).tobytes(), "little"))

    return step


@decoder(r"s_\w+_saveexec_b(32|64)")
def save_exec(name: str, instruction: Instruction, program: Program) -> Step:
    combine, bits = LOGIC[name.split("_")[1]], int(name[-2:])
    save, read = scalar_writer(instruction.operands[0], bits), scalar_reader(instruction.operands[1], bits)

    def step(wave: Wave) -> None:
        before = wave.mask(EXEC)
        wave.set_exec(combine(read(wave), before))
        save(wave, before)
        wave.scc = wave.mask(EXEC) != 0

    return step


_CONDITIONS: dict[str, Callable[[Wave], bool]] = {
    "s_branch": lambda wave: True,
    "s_cbranch_scc0": lambda wave: not wave.scc,
    "s_cbranch_scc1": lambda wave: wave.scc,
    "s_cbranch_vccz": lambda wave: not wave.mask(VCC),
    "s_cbranch_vccnz": lambda wave: bool(wave.mask(VCC)),
    "s_cbranch_execz": lambda wave: not wave.mask(EXEC),
    "s_cbranch_execnz": lambda wave: bool(wave.mask(EXEC)),
}


@decoder(_CONDITIONS)
def branch(name: str, instruction: Instruction, program: Program) -> Step:
    taken, target = _CONDITIONS[name], program.labels[instruction.operands[0].text]

    def step(wave: Wave) -> None:
        if taken(wave):
            wave.pc = target

    return step


@decoder(r"s_(set|swap)pc_b64")
def jump(name: str, instruction: Instruction, program: Program) -> Step:
    """A code address is the instruction's number."""
    target, link = scalar_reader(instruction.operands[-1], 64), scalar_writer(instruction.operands[0], 64)

    def step(wave: Wave) -> None:
        following, wave.pc = wave.pc, target(wave)
        if name == "s_swappc_b64":
            link(wave, following)

    return step


@decoder(r"s_setreg_imm32_b32")
def set_mode(name: str, instruction: Instruction, program: Program) -> Step:
    _, *field = instruction.operands[0].text[:-1].split(",")
    start, width = map(int, field or (0, 32))
    mask = (1 << width) - 1 << start

    def step(wave: Wave) -> None:
        wave.mode = wave.mode & ~mask | instruction.operands[1].number << start & mask

    return step


@decoder(
    r"s_(nop|clause|delay_alu|wait_alu|waitcnt_depctr|setprio|denorm_mode|inst_prefetch|set_inst_prefetch_distance"
    r"|dcache_inv|wait_(sample|bvh|exp)cnt)|v_nop|global_(inv|wb)|buffer_(gl[01]_inv|inv\w*|wbl2|wbinvl1\w*)"
)
def no_effect(name: str, instruction: Instruction, program: Program) -> Step:
    """Timing hints and cache maintenance: the simulated machine has neither a clock nor caches."""
    return lambda wave: None
