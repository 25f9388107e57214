"""MFMA and WMMA, and the conversions of 8-bit floats.

Which lane holds which element is written here as reshapes, after AMD's matrix instruction calculator. The compiler
states the same facts on its own, as bit bases; neither side imports the other's.
"""

import re
from typing import Any

import ml_dtypes
import numpy as np

from tritium.backends.amd.simulator.assembly import Instruction, Operand, Program
from tritium.backends.amd.simulator.operands import FIELDS, constant_bits, vector_reader, vector_writer
from tritium.backends.amd.simulator.wave import Lanes, Step, Wave, decoder
from tritium.backends.simulator import IllegalInstruction

_SATURATE_FP16 = 1 << 23
"""The bit of the mode register that makes conversions to narrow floats saturate."""


def _dtype(name: str, program: Program) -> Any:
    if name in ("fp8", "bf8"):
        if program.arch == "gfx942":
            return ml_dtypes.float8_e4m3fnuz if name == "fp8" else ml_dtypes.float8_e5m2fnuz
        return ml_dtypes.float8_e4m3fn if name == "fp8" else ml_dtypes.float8_e5m2
    return {"f16": np.float16, "bf16": ml_dtypes.bfloat16, "f32": np.float32, "xf32": np.float32, "f64": np.float64,
            "i8": np.int8, "u8": np.uint8, "i32": np.int32}[name]  # fmt: skip


def _elements(wave: Wave, operand: Operand, dtype: Any) -> Lanes:
    """One row per lane, with the elements in the order that the registers hold them."""
    return np.ascontiguousarray(wave.vectors[operand.number : operand.number + operand.count].T).view(dtype)


def _input_types(suffix: str, instruction: Instruction) -> list[str]:
    if suffix == "f8f6f4":
        return [("fp8", "bf8")[instruction.integer(format)] for format in ("cbsz", "blgp")]
    if unknown := instruction.modifiers.keys() - {"neg", "neg_lo", "neg_hi"}:
        raise IllegalInstruction(f"the simulator does not know {min(unknown)} on a matrix instruction")
    if suffix == "iu8":
        return [("u8", "i8")[signed] for signed in instruction.flags("neg_lo")[:2]]
    return (suffix.removesuffix("_1k").split("_") * 2)[:2]


@decoder(r"v_(mfma|wmma)_[fi](32|64)_\d+x\d+x\w+")
def matrix_multiply(name: str, instruction: Instruction, program: Program) -> Step:
    shape = re.fullmatch(r"v_\w+?_(\w\d+)_(\d+)x\d+x(\d+)_?(\w+)", name)
    assert shape is not None
    size, depth, types = int(shape[2]), int(shape[3]), _input_types(shape[4], instruction)
    result_dtype = np.dtype(_dtype(shape[1], program))
    destination, a, b, c = instruction.operands
    groups = program.lanes // size
    # Each lane holds one column of the result. Runs of this many rows go to the groups of lanes in turn.
    run = {9: 1 if shape[1] == "f64" else 4, 11: 1, 12: 8}[program.generation]

    # For a factor of floats, these negate the even and the odd elements. For C, they negate and take the magnitude.
    low, high = (instruction.flags("neg" if "neg" in instruction.modifiers else name) for name in ("neg_lo", "neg_hi"))
    signs = [np.where([low[i], high[i]], -1, 1) if result_dtype.kind == "f" else np.ones(2) for i in (0, 1)]
    takes_magnitude = instruction.flags("neg_hi")[2]

    def operand_matrix(wave: Wave, operand: Operand, type: str) -> Lanes:
        """A, or B transposed. Both number the inner dimension alike, so its order within a row is immaterial."""
        if operand.kind != "vector":
            raise IllegalInstruction("the simulator takes the factors of a matrix instruction from registers only")
        held = _elements(wave, operand, _dtype(type, program))
        if type == "xf32":
            held = (held.view(np.uint32) & 0xFFFFE000).view(np.float32)
        if program.generation == 11:
            if held[:16].tobytes() != held[16:].tobytes():
                raise IllegalInstruction("WMMA on RDNA 3 needs the same factors in both halves of the wave")
            return held[:16].astype(np.float64)
        return held.astype(np.float64).reshape(groups, size, -1).transpose(1, 0, 2).reshape(size, depth)

    def step(wave: Wave) -> None:
        if not wave.active.all():
            raise IllegalInstruction("a matrix instruction ran with some lanes inactive")
        left, right = (
            operand_matrix(wave, operand, type) * np.resize(sign, depth)
            for operand, type, sign in zip((a, b), types, signs, strict=True)
        )
        product = left @ right.T
        held = product.reshape(-1, groups, run, size).transpose(1, 3, 0, 2).reshape(program.lanes, -1)
        if c.kind == "vector":
            addend = _elements(wave, c, result_dtype)
        else:
            addend = np.array(constant_bits(c, shape[1]), f"u{result_dtype.itemsize}").view(result_dtype)
        held = held + (abs(addend) if takes_magnitude else addend) * (-1 if low[2] else 1)
        held = held.astype(np.int64) if result_dtype.kind == "i" else held
        words = np.ascontiguousarray(held, result_dtype).view(np.uint32)
        wave.vectors[destination.number : destination.number + destination.count] = words.T

    return step


def _scale(instruction: Instruction, wave: Wave) -> Lanes | float:
    """The power of two that a `scalef32` conversion takes from its last operand."""
    if "scalef32" not in instruction.mnemonic:
        return 1.0
    bits = vector_reader(instruction.operands[-1], "u32", len(wave.active))(wave)
    return np.exp2((bits >> 23 & 0xFF) - 127.0)


@decoder(r"v_cvt_(scalef32_)?(pk_)?(f32|f16|bf16)_(fp8|bf8)")
def widen_fp8(name: str, instruction: Instruction, program: Program) -> Step:
    *_, result, source = name.split("_")
    count, selects = 2 if "pk_" in name else 1, instruction.flags("op_sel")
    first = instruction.integer("byte_sel", selects[0] * count + selects[1] * 2 * (count == 1))
    first += FIELDS[instruction.modifiers.get("src0_sel", "DWORD")][0] // 8 + 2 * (instruction.operands[1].half == "h")
    read = vector_reader(instruction.operands[1].whole, "u32", program.lanes)
    bits = 8 * count * np.dtype(_dtype(result, program)).itemsize
    write = vector_writer(instruction.operands[0], f"u{bits}")

    def step(wave: Wave) -> None:
        narrow = np.ascontiguousarray(read(wave)).view(_dtype(source, program)).reshape(-1, 4)[:, first : first + count]
        values = (narrow.astype(np.float64).T * _scale(instruction, wave)).T
        write(wave, np.ascontiguousarray(values.astype(_dtype(result, program))).view(f"u{bits // 8}")[:, 0])

    return step


@decoder(r"v_cvt_(scalef32_)?pk_(fp8|bf8)_(f32|f16|bf16)")
def narrow_to_fp8(name: str, instruction: Instruction, program: Program) -> Step:
    *_, result, source = name.split("_")
    dtype = _dtype(result, program)
    largest = float(ml_dtypes.finfo(dtype).max)
    sources = instruction.operands[1 : 3 if source == "f32" else 2]
    readers = [vector_reader(operand, "f32", program.lanes) for operand in sources]
    high = any(instruction.flags("op_sel")[2:]) or instruction.operands[0].half == "h"
    write = vector_writer(instruction.operands[0], "u16", "WORD_1" if high else "WORD_0", "UNUSED_PRESERVE")

    def step(wave: Wave) -> None:
        pairs = np.stack([read(wave) for read in readers], axis=1).view(_dtype(source, program))
        values = (pairs.astype(np.float32).T / _scale(instruction, wave)).T.astype(np.float32)
        if wave.mode & _SATURATE_FP16:
            values = np.where(np.isfinite(values), values.clip(-largest, largest), values)
        write(wave, np.ascontiguousarray(values.astype(dtype)).view(np.uint16)[:, 0])

    return step
