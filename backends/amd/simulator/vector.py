"""The encodings of the vector ALU: source modifiers, SDWA, DPP, packed and mixed precision, and dual issue."""

from dataclasses import replace

import numpy as np

from tritium.backends.amd.simulator.arithmetic import OPERATIONS, Operation, dot_product, fma, pack
from tritium.backends.amd.simulator.assembly import Instruction, Operand, Program, parse_operand
from tritium.backends.amd.simulator.lanes import dpp_sources
from tritium.backends.amd.simulator.names import canonical
from tritium.backends.amd.simulator.operands import (
    DTYPES,
    Reader,
    Writer,
    bits_reader,
    mask_reader,
    mask_writer,
    typed_reader,
    vector_reader,
    vector_writer,
)
from tritium.backends.amd.simulator.wave import Lanes, Step, Wave, decoder

_HALVES = ("WORD_0", "WORD_1")


def _sources(operation: Operation, instruction: Instruction, program: Program, writes: int) -> list[Reader]:
    operands = instruction.operands[writes:]
    if len(operands) < len(operation.sources):
        operands = [*operands, parse_operand("vcc") if operation.sources[-1] == "mask" else instruction.operands[0]]
    readers = []
    for position, (operand, type) in enumerate(zip(operands, operation.sources, strict=True)):
        if type == "mask":
            readers.append(mask_reader(operand, program.lanes))
            continue
        read = bits_reader(operand, type, program.lanes)
        if position == 0 and instruction.mnemonic.endswith("dpp"):
            read = _from_other_lanes(read, dpp_sources(instruction, program.lanes).lanes, "fi" in instruction.modifiers)
        field = "WORD_1" if instruction.flags("op_sel")[position] else "DWORD"
        readers.append(typed_reader(read, operand, type, instruction.modifiers.get(f"src{position}_sel", field)))
    return readers


def _from_other_lanes(read: Reader, lanes: Lanes, fetch_inactive: bool) -> Reader:
    return lambda wave: np.where((lanes >= 0) & (wave.active[lanes] | fetch_inactive), read(wave)[lanes], 0)


def _destination(operation: Operation, instruction: Instruction, program: Program) -> Writer:
    operand, type, modifiers = instruction.operands[0], operation.result, instruction.modifiers
    if type == "mask":
        return mask_writer(operand, program.lanes)
    if "dst_sel" in modifiers:
        write = vector_writer(operand, type, modifiers["dst_sel"], modifiers["dst_unused"])
    elif type.endswith("16"):
        # CDNA clears the other half, but for its instructions with three sources. RDNA always keeps it.
        selects = len(instruction.operands) == 4 and "k_f16" not in instruction.mnemonic or "op_sel" in modifiers
        keeps = program.generation > 9 or selects and "legacy" not in instruction.mnemonic
        high = operand.half == "h" or instruction.flags("op_sel")[len(operation.sources)]
        write = vector_writer(operand, type, _HALVES[high], "UNUSED_PRESERVE" if keeps else "UNUSED_PAD")
    else:
        write = vector_writer(operand, type)
    if not modifiers.keys() & {"clamp", "mul", "div"}:
        return write
    return lambda wave, values: write(wave, _modify_result(values, type, instruction))


def _modify_result(values: Lanes, type: str, instruction: Instruction) -> Lanes:
    if type[0] == "f":
        values = values.astype(DTYPES[type]) * instruction.integer("mul", 1) / instruction.integer("div", 1)
    if "clamp" not in instruction.modifiers:
        return values
    if type[0] == "f":
        return np.where(values > 0, np.minimum(values, 1), 0)
    return values.clip(np.iinfo(DTYPES[type]).min, np.iinfo(DTYPES[type]).max)


def _both(first: Writer, second: Writer) -> Writer:
    def write(wave: Wave, results: tuple[Lanes, Lanes]) -> None:
        first(wave, results[0])
        second(wave, results[1])

    return write


def _step(operation: Operation, instruction: Instruction, program: Program) -> Step:
    readers = _sources(operation, instruction, program, writes=1 + operation.carries)
    write, compute = _destination(operation, instruction, program), operation.compute
    if operation.carries:
        write = _both(write, mask_writer(instruction.operands[1], program.lanes))
    if not instruction.mnemonic.endswith("dpp"):
        return lambda wave: write(wave, compute(*[read(wave) for read in readers]))
    dpp = dpp_sources(instruction, program.lanes)

    def step(wave: Wave) -> None:
        results, active = compute(*[read(wave) for read in readers]), wave.active
        valid = (dpp.lanes >= 0) & (active[dpp.lanes] | ("fi" in instruction.modifiers))
        wave.active = active & dpp.enabled & (valid | ("bound_ctrl" in instruction.modifiers))
        write(wave, results)
        wave.update_active_lanes()

    return step


@decoder(r"v_dual_\w+")
def dual_issue(name: str, instruction: Instruction, program: Program) -> Step:
    """Two instructions, which both read their sources before either writes."""
    halves = []
    for text in instruction.text.split(" :: "):
        half = Instruction(text)
        operation = OPERATIONS[canonical(half.mnemonic)]
        halves.append(
            (operation.compute, _sources(operation, half, program, 1), _destination(operation, half, program))
        )

    def step(wave: Wave) -> None:
        results = [compute(*[read(wave) for read in readers]).copy() for compute, readers, _ in halves]
        for (_, _, write), result in zip(halves, results, strict=True):
            write(wave, result)

    return step


@decoder(OPERATIONS)
def operation(name: str, instruction: Instruction, program: Program) -> Step:
    return _step(OPERATIONS[name], instruction, program)


@decoder(r"v_cmpx_\w+")
def compare_into_exec(name: str, instruction: Instruction, program: Program) -> Step:
    comparison = OPERATIONS[name.replace("cmpx", "cmp")]
    named = len(instruction.operands) - 2
    left, right = _sources(comparison, instruction, program, named)
    writers = [
        mask_writer(operand, program.lanes) for operand in [*instruction.operands[:named], parse_operand("exec")]
    ]

    def step(wave: Wave) -> None:
        flags = comparison.compute(left(wave), right(wave))
        for write in writers:
            write(wave, flags)

    return step


@decoder(r"v_dot4_i32_iu8")
def dot_of_bytes(name: str, instruction: Instruction, program: Program) -> Step:
    """`neg_lo` says which of the two sources are signed."""
    dtypes = [np.int8 if signed else np.uint8 for signed in instruction.flags("neg_lo")[:2]]
    return _step(Operation("i32", ["u32", "u32", "i32"], dot_product(*dtypes)), instruction, program)


@decoder(r"v_bitop3_b(16|32)")
def truth_table(name: str, instruction: Instruction, program: Program) -> Step:
    rows = [row for row in range(8) if instruction.integer("bitop3") >> row & 1]

    def compute(a: Lanes, b: Lanes, c: Lanes) -> Lanes:
        result = np.zeros_like(a)
        for row in rows:
            result |= (a if row & 4 else ~a) & (b if row & 2 else ~b) & (c if row & 1 else ~c)
        return result

    type = "u" + name[-2:]
    return _step(Operation(type, [type] * 3, compute), instruction, program)


def _packed_half(operand: Operand, type: str, high: int, negate: int, lanes: int) -> Reader:
    """One half of a packed source: a 16-bit half of a register, or one register of a pair."""
    operand = replace(operand, neg=bool(negate))
    if type[1:] == "16":
        read = bits_reader(operand, "f16" if operand.kind == "float" and type[0] == "f" else "u32", lanes)
        return typed_reader(read, operand, type, _HALVES[high])
    if operand.kind in ("vector", "scalar"):
        return vector_reader(replace(operand, number=operand.number + high), type, lanes)
    extension = replace(operand, kind="integer", number=-(operand.number < 0))
    return vector_reader(extension if high else operand, type, lanes)


@decoder(r"v_pk_\w+")
def packed(name: str, instruction: Instruction, program: Program) -> Step:
    destination, *operands = instruction.operands
    if name == "v_pk_mov_b32":
        selects = instruction.flags("op_sel")
        halves = [[_packed_half(operands[i], "u32", selects[i], 0, program.lanes)] for i in range(2)]
        each = OPERATIONS["v_mov_b32"]
    else:
        each = OPERATIONS[name.replace("pk_", "")]
        operands = [*operands, destination][: len(each.sources)]
        halves = [
            [
                _packed_half(*source, program.lanes)
                for source in zip(operands, each.sources, selects, negate, strict=False)
            ]
            for selects, negate in [
                (instruction.flags("op_sel"), instruction.flags("neg_lo")),
                (instruction.flags("op_sel_hi", default=1), instruction.flags("neg_hi")),
            ]
        ]
    dtype = DTYPES[each.result]
    write = vector_writer(destination, f"u{16 * dtype.itemsize}")

    def step(wave: Wave) -> None:
        results = [each.compute(*[read(wave) for read in readers]) for readers in halves]
        if "clamp" in instruction.modifiers:
            results = [_modify_result(result, each.result, instruction) for result in results]
        low, high = (result.astype(dtype) for result in results)
        write(wave, pack(low, high) if dtype.itemsize == 2 else np.stack([low, high], 1).view(np.uint64)[:, 0])

    return step


@decoder(r"v_(fma|mad)_mix(_f32|lo_f16|hi_f16)")
def mixed_precision(name: str, instruction: Instruction, program: Program) -> Step:
    """A single-precision multiply-add whose sources and result may each be a half."""
    readers = []
    modes = zip(instruction.operands[1:], instruction.flags("op_sel_hi"), instruction.flags("op_sel"), strict=False)
    for operand, is_half, high in modes:
        type = "f16" if is_half else "f32"
        read = bits_reader(operand, type, program.lanes)
        readers.append(typed_reader(read, operand, type, _HALVES[high] if is_half else "DWORD"))
    result = name[-3:]
    field = "DWORD" if result == "f32" else _HALVES["mixhi" in name]
    write = vector_writer(instruction.operands[0], result, field, "UNUSED_PRESERVE")

    def step(wave: Wave) -> None:
        values = fma(*[read(wave).astype(np.float32) for read in readers])
        write(wave, _modify_result(values, result, instruction))

    return step


@decoder(r"v_swap_b32")
def swap(name: str, instruction: Instruction, program: Program) -> Step:
    registers = [operand.number for operand in instruction.operands]

    def step(wave: Wave) -> None:
        wave.vectors[registers] = np.where(wave.active, wave.vectors[registers[::-1]], wave.vectors[registers])

    return step
