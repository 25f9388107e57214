"""Instructions that move data between the lanes of a wave."""

from collections.abc import Callable
from dataclasses import dataclass

import numpy as np

from tritium.backends.amd.simulator.assembly import Instruction, Program
from tritium.backends.amd.simulator.counters import issue
from tritium.backends.amd.simulator.operands import scalar_reader, scalar_writer, vector_reader, vector_writer
from tritium.backends.amd.simulator.wave import Lanes, Step, Wave, decoder

_DPP: dict[str, Callable[[Lanes, int], Lanes]] = {
    "row_shl": lambda lane, n: np.where(lane % 16 + n < 16, lane + n, -1),
    "row_shr": lambda lane, n: np.where(lane % 16 >= n, lane - n, -1),
    "row_ror": lambda lane, n: lane & ~15 | lane - n & 15,
    "row_mirror": lambda lane, _: lane ^ 15,
    "row_half_mirror": lambda lane, _: lane ^ 7,
    "row_xmask": lambda lane, n: lane ^ n,
    "row_share": lambda lane, n: lane & ~15 | n,
    "row_newbcast": lambda lane, n: lane & ~15 | n,
    "row_bcast": lambda lane, n: (lane & ~15) - 1 if n == 15 else np.where(lane >= 32, 31, -1),
    "wave_shl": lambda lane, _: np.where(lane < 63, lane + 1, -1),
    "wave_shr": lambda lane, _: lane - 1,
    "wave_rol": lambda lane, _: (lane + 1) % 64,
    "wave_ror": lambda lane, _: (lane - 1) % 64,
}


@dataclass(frozen=True)
class DppSources:
    lanes: Lanes
    """The lane that each lane reads, or -1."""
    enabled: Lanes
    """The lanes that the row and bank masks let write."""


def dpp_sources(instruction: Instruction, count: int) -> DppSources:
    lane = np.arange(count)
    control, argument = next(item for item in instruction.modifiers.items() if item[0] in (*_DPP, "quad_perm", "dpp8"))
    if control in _DPP:
        sources = _DPP[control](lane, int(argument or 0))
    else:
        group = np.array(instruction.flags(control))
        sources = lane - lane % len(group) + group[lane % len(group)]
    rows, banks = instruction.integer("row_mask", 15), instruction.integer("bank_mask", 15)
    return DppSources(sources, (rows >> lane // 16) & (banks >> lane // 4 % 4) & 1 != 0)


@decoder(r"v_read(first)?lane_b32")
def read_lane(name: str, instruction: Instruction, program: Program) -> Step:
    destination, source, *lane = instruction.operands
    write, read = scalar_writer(destination, 32), vector_reader(source, "u32", program.lanes)
    chosen = scalar_reader(lane[0], 32) if lane else lambda wave: int(wave.active.argmax())
    return lambda wave: write(wave, int(read(wave)[chosen(wave) % program.lanes]))


@decoder(r"v_writelane_b32")
def write_lane(name: str, instruction: Instruction, program: Program) -> Step:
    value, lane = (scalar_reader(operand, 32) for operand in instruction.operands[1:3])

    def step(wave: Wave) -> None:
        wave.vectors[instruction.operands[0].number, lane(wave) % program.lanes] = value(wave)

    return step


@decoder(r"v_permlanex?16_b32")
def permute_rows(name: str, instruction: Instruction, program: Program) -> Step:
    """Each lane reads the lane that its four bits of the selector name, in its own row of 16 or the other one."""
    destination, source, *selectors = instruction.operands
    low, high = (scalar_reader(selector, 32) for selector in selectors)
    fetch_inactive, zero_inactive, *_ = instruction.flags("op_sel")
    lane = np.arange(program.lanes)
    row = lane & ~15 ^ (16 if "x16" in name else 0)
    write = vector_writer(destination, "u32")

    def step(wave: Wave) -> None:
        sources = row | np.where(lane & 8, high(wave), low(wave)) >> 4 * (lane & 7) & 15
        otherwise = 0 if zero_inactive else wave.vectors[destination.number]
        write(
            wave, np.where(wave.active[sources] | bool(fetch_inactive), wave.vectors[source.number][sources], otherwise)
        )

    return step


@decoder(r"v_permlane(16|32)_swap_b32")
def swap_rows(name: str, instruction: Instruction, program: Program) -> Step:
    """The upper groups of 16 or 32 lanes of the first register change places with the lower groups of the second."""
    lane, size = np.arange(program.lanes), int(name[10:12])
    first, second = (operand.number for operand in instruction.operands)
    write_first, write_second = (vector_writer(operand, "u32") for operand in instruction.operands)

    def step(wave: Wave) -> None:
        a, b = wave.vectors[[first, second]]
        write_first(wave, np.where(lane & size, b[lane ^ size], a))
        write_second(wave, np.where(lane & size, b, a[lane ^ size]))

    return step


def _swizzle_sources(pattern: str, lane: Lanes) -> Lanes:
    mode, *arguments = pattern.removeprefix("swizzle(").rstrip(")").split(",")
    if mode == "BITMASK_PERM":
        actions = arguments[0].strip('"')[::-1]
        keep, force, invert = (sum(1 << i for i, c in enumerate(actions) if c in kinds) for kinds in ("pi", "1", "i"))
        return (lane & (keep | 32) | force) ^ invert
    numbers = [int(argument) for argument in arguments]
    if mode == "QUAD_PERM":
        return lane & ~3 | np.array(numbers)[lane & 3]
    if mode == "BROADCAST":
        return lane & -numbers[0] | numbers[1]
    return lane ^ {"SWAP": numbers[0], "REVERSE": numbers[0] - 1}[mode]


@decoder(r"ds_(bpermute|swizzle)_b32")
def permute_through_lds(name: str, instruction: Instruction, program: Program) -> Step:
    """Uses the wiring of LDS, and its counter, but none of its memory. An inactive lane reads as zero."""
    destination, source = instruction.operands[0], instruction.operands[-1]
    write = vector_writer(destination, "u32")

    def step(wave: Wave) -> None:
        if name == "ds_swizzle_b32":
            sources = _swizzle_sources(instruction.modifiers["offset"], np.arange(program.lanes))
        else:
            addresses = wave.vectors[instruction.operands[1].number] + instruction.integer("offset")
            sources = addresses // 4 % program.lanes
        write(wave, np.where(wave.active[sources], wave.vectors[source.number][sources], 0))
        issue(wave, "lds", destination.registers)

    return step
