"""Blocks whose warps each run a program of their own.

The device's grid is one row, in which the warps number the programs in order, with x running fastest.
"""

from __future__ import annotations

import dataclasses

from tritium.backends import launch
from tritium.backends.nvidia.lowering.thread import LANES, NvidiaThread
from tritium.backends.nvidia.options import PACKED
from tritium.ir.gpu.scheduling.small_programs import Packed
from tritium.ir.llvm import I32, I64, Value

_SIZES = [launch.grid_size(axis) for axis in range(3)]
_PROGRAMS = launch.grid_programs()


def enter_program(thread: NvidiaThread, packed: Packed) -> None:
    """Finds this warp's program and its shared memory. A warp past the grid's end returns."""

    given = thread.launch_value

    def divided(number: Value, size: launch.Expr) -> tuple[Value, Value]:
        """Below 2**31, the product with the rounded reciprocal is at most one too small."""
        guess = (number.zext(I64) * given((2**32 - 1) // size.max(1)).zext(I64) >> 32).trunc(I32)
        rest = number - guess * given(size)
        is_short = rest.compare("uge", given(size))
        return guess + is_short.zext(I32), is_short.select(rest - given(size), rest)

    warp = thread.uniform(thread.block_id // LANES)
    number = thread.program_id(0) * packed.programs + warp
    with thread.when(number.compare("uge", given(_PROGRAMS))):
        thread.statement("ret void")
    row, x = divided(number, _SIZES[0])
    z, y = divided(row, _SIZES[1])
    thread.assume_place([x, y, z], [given(size) for size in _SIZES])
    thread.own_shared = warp * packed.shared_bytes


def launch_of(single: launch.Launch, packed: Packed) -> launch.Launch:
    """`single` would give each program a block."""
    guard = launch.Guard(_PROGRAMS < 2**31, {"fold_grid": True})
    return dataclasses.replace(
        single,
        guards=(*single.guards, guard),
        threads=single.threads * packed.programs,
        shared_bytes=packed.shared_bytes * packed.programs,
        attributes={**single.attributes, PACKED: True},
        device_grid=((_PROGRAMS + (packed.programs - 1)) // packed.programs, launch.constant(1), launch.constant(1)),
    )
