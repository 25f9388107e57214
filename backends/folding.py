"""Grids that are taller or longer than a GPU's.

A kernel's own code starts one block for each point of the grid, under a guard. The variant behind that guard has the
option `fold_grid`: it takes the grid's sizes as three more parameters, and is started as rows of blocks that number
the programs in order (`Thread.unfold_grid` is its half).
"""

from __future__ import annotations

import dataclasses

from tritium.backends.launch import Grid, Guard, Launch, Scalar, all_of, constant, grid_programs, grid_size

SIZES = tuple(Scalar("i32", grid_size(axis)) for axis in range(3))
_LONGEST_ROW = 2**20


def guarded(launch: Launch, max_grid: Grid, obstacle: str = "") -> Launch:
    """The launch of code that reads its place from the device's grid. `obstacle` says why it cannot be folded."""
    limits = tuple(limit // blocks for limit, blocks in zip(max_grid, launch.cluster, strict=True))
    fits = all_of(grid_size(axis) <= limit for axis, limit in enumerate(limits) if limit < 2**31 - 1)
    refusal = f"{obstacle}, so its grid can be at most {limits}"
    guard = Guard(fits, {} if obstacle else {"fold_grid": True}, refusal if obstacle else "", is_devices_own=True)
    return dataclasses.replace(launch, guards=(*launch.guards, guard))


def folded(launch: Launch, max_grid: Grid) -> Launch:
    """The launch of code that has `SIZES` among its parameters. The rows are even, so few blocks are left over."""
    programs, most = grid_programs(), _LONGEST_ROW * max_grid[1]
    rows = (programs - 1) // _LONGEST_ROW + 1
    guard = Guard(programs <= most, message=f"a grid can have at most {most:,} programs")
    shape = (programs - 1) // rows + 1, rows, constant(1)
    return dataclasses.replace(launch, guards=(*launch.guards, guard), device_grid=shape)
