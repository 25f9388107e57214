"""The matrix instructions of each chip, as rows for the shared dot passes.

An MFMA or a WMMA leaves one column of its result in each lane. A row of this table gives it `b` transposed as its first
factor and `a` transposed as its second, so that a lane ends up with part of one *row*. Which column of `b` a lane
supplies is also free, and is chosen so that this part comes in runs of up to eight: a 128-bit store of halves, and
the very layout in which the next dot wants its left operand.

The order along K is free too, so long as both factors agree. A row may therefore take a longer *run* of neighbours
from each lane than one instruction does, which makes for wider reads of LDS, and issue several instructions.
"""

from __future__ import annotations

from collections.abc import Iterator
from dataclasses import dataclass
from functools import cache
from typing import NamedTuple

from tritium.backends.amd.chips import Chip
from tritium.ir.core import Type, bf16, f8e4m3fn, f8e4m3fnuz, f8e5m2, f8e5m2fnuz, f16, f32, f64, i8, i32
from tritium.ir.gpu.chips.matrix import Fragment, MatrixInstruction, Step
from tritium.ir.gpu.layouts import bits_of, log2

LONGEST_RUN_BYTES = 16


class Intrinsic(NamedTuple):
    """One instruction of the hardware, with a square result. `name` follows `llvm.amdgcn.`."""

    name: str
    size: int
    k: int
    types: tuple[Type, Type, Type]


@dataclass(frozen=True, kw_only=True)
class Row(MatrixInstruction):
    intrinsic: Intrinsic
    run: int
    """How many neighbours along K each lane holds."""

    @property
    def packing(self) -> int:
        """How many instructions it issues."""
        return self.k // self.intrinsic.k


def _mfma(result: Type, suffix: str, k: int, a: Type, b: Type | None = None) -> Iterator[Intrinsic]:
    """Both sizes of an instruction; `k` is that of the larger."""
    for size, depth in ((32, k), (16, 2 * k)):
        yield Intrinsic(f"mfma.{result}.{size}x{size}x{depth}{suffix}", size, depth, (a, b or a, result))


def fp8_formats(chip: Chip) -> dict[Type, str]:
    """The 8-bit floats that the chip has, and what its instructions call them."""
    formats = {None: (), "fnuz": (f8e4m3fnuz, f8e5m2fnuz), "ocp": (f8e4m3fn, f8e5m2)}[chip.fp8]
    return dict(zip(formats, ("fp8", "bf8"), strict=False))


def _fp8_pairs(chip: Chip) -> Iterator[tuple[str, Type, Type]]:
    """An intrinsic's suffix names its first factor, which is `b`, first."""
    names = fp8_formats(chip)
    return ((f".{names[b]}.{names[a]}", a, b) for a in names for b in names)


def _cdna(chip: Chip) -> Iterator[Intrinsic]:
    if chip.has("deep_mfma"):
        yield from (*_mfma(f32, ".f16", 16, f16), *_mfma(f32, ".bf16", 16, bf16), *_mfma(i32, ".i8", 32, i8))
        for _, a, b in _fp8_pairs(chip):
            for plain in _mfma(f32, ".f8f6f4.v8i32.v8i32", 64, a, b):
                yield plain._replace(name=plain.name.replace("mfma", "mfma.scale"))
    if chip.has("xf32_mfma"):
        yield from _mfma(f32, ".xf32", 4, f32)
    yield from (*_mfma(f32, "f16", 8, f16), *_mfma(f32, "f32", 2, f32))
    yield from _mfma(f32, "bf16.1k", 8, bf16) if chip.has("wide_mfma") else _mfma(f32, "bf16", 4, bf16)
    yield from _mfma(i32, ".i8", 16, i8) if chip.has("deep_int8_mfma") else _mfma(i32, "i8", 8, i8)
    for suffix, a, b in _fp8_pairs(chip):
        yield from _mfma(f32, suffix, 16, a, b)
    if chip.has("wide_mfma"):
        yield Intrinsic("mfma.f64.16x16x4f64", 16, 4, (f64, f64, f64))


def _rdna(chip: Chip) -> Iterator[Intrinsic]:
    for suffix, a, b in [(".f16", f16, f16), (".bf16", bf16, bf16), (".iu8", i8, i8), *_fp8_pairs(chip)]:
        result = i32 if a is i8 else f32
        yield Intrinsic(f"wmma.{result}.16x16x16{suffix}", 16, 16, (a, b, result))


def _down(distances: list[int]) -> tuple[Step, ...]:
    return tuple((distance, 0) for distance in distances)


def _across(distances: list[int]) -> tuple[Step, ...]:
    return tuple((0, distance) for distance in distances)


def _row(chip: Chip, intrinsic: Intrinsic, run: int, is_split: bool = False) -> Row:
    """With `is_split`, a run lies in two halves, which are half of K apart."""
    size, (a, b, result) = intrinsic.size, intrinsic.types
    groups = chip.lanes // size
    depths = [0] if chip.has("replicated_factors") else [run * bit for bit in bits_of(groups - 1)]
    k = run + sum(depths)
    along = _across(bits_of(run - 1))
    if is_split:
        along, depths = _across([*bits_of(run // 2 - 1), k // 2]), [depth // 2 for depth in depths]

    # The hardware numbers a result's rows by this many register bits, then the lane's group, then more register bits.
    first = 0 if chip.has("replicated_factors") or result is f64 else 2 if chip.is_cdna else 3
    columns, group_bits = bits_of(size - 1), log2(groups)
    held = min(3, len(columns) - group_bits)
    in_lanes = columns[held : held + group_bits]
    in_registers = [step for step in columns if step not in in_lanes]
    supplied = in_registers[:first] + in_lanes + in_registers[first:]

    rows = _down(columns)
    return Row(
        f"{intrinsic.name} {a} {b} k{k}{' split' * is_split}", size, size, k, intrinsic.types,
        a=Fragment(along, (*rows, *_across(depths))),
        b=Fragment(along, (*_down(supplied), *_across(depths))).transposed(),
        c=Fragment(_across(in_registers), (*rows, *_across(in_lanes))),
        reduced_precision=intrinsic.name.endswith("xf32"), intrinsic=intrinsic, run=run,
    )  # fmt: skip


@cache
def instructions(chip: Chip) -> dict[str, Row]:
    """The chip's rows by name. Of two that take the same operands, the faster comes first."""
    rows = []
    for intrinsic in _cdna(chip) if chip.is_cdna else _rdna(chip) if chip.has("wmma") else ():
        own = intrinsic.k if chip.has("replicated_factors") else intrinsic.k * intrinsic.size // chip.lanes
        longest = max(own, 8, LONGEST_RUN_BYTES // intrinsic.types[0].itemsize)
        rows += [_row(chip, intrinsic, run) for run in bits_of(2 * longest - own)]
        if chip.is_cdna and (intrinsic.size, own, intrinsic.types[0].bits) == (16, 8, 16):
            rows.append(_row(chip, intrinsic, own, is_split=True))  # For the fours that a result of this size has.
    return {row.name: row for row in rows}
