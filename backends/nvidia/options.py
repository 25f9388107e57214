"""What a launch on an NVIDIA GPU may pass by keyword."""

from __future__ import annotations

from dataclasses import dataclass
from typing import Literal

from tritium.backends import Options
from tritium.backends.nvidia.chips import chip_numbered
from tritium.errors import OutOfResources

PACKED = "packs_programs"
"""The attribute of a launch in whose blocks each warp runs a program of its own."""


@dataclass(frozen=True)
class NvidiaOptions(Options):
    compiles_gluon = True

    ptx_version: int | None = None
    ptx_options: str = ""
    min_shared_mem: int | None = None  # bytes for each block, to limit how many share a multiprocessor
    clc: bool = False  # upstream's hint to launch blocks by cluster launch control; `persistent` decides here
    sched4reg: bool = False  # upstream's hint to LLVM's scheduler, with no effect
    use_tma: bool = True  # copy tiles with the tensor copy engine, from a producer warp
    persistent: bool = True  # let one block run several programs where that hides their first loads
    overlap: bool = True  # run the arithmetic between chained products beside the tensor cores
    guess_alignment: Literal[0, 1, 2] = 2  # take a product's rows for whole vectors: never, in loads, in stores too
    add_warps: bool = True  # raise `num_warps`, up to 8, if the tiles would spill or the warps would mostly wait
    add_stages: bool = True  # take `num_stages=1` for 2, if the block would run alone and wait for each tile
    pack_programs: bool = True  # give a program with tiny tiles one warp, and several such programs one block
    split_sums: bool = False  # share a product's loop among idle multiprocessors, which reorders its sums
    tile_pieces: int = 0  # cut a product's tile into so many, for as many blocks; 0 is as many as fill the device
    start_early: bool = True  # begin with a wait for the previous kernel, and be started while that drains
    fold_grid: bool = False  # number the blocks in rows; a launch turns this on if its grid is taller than the GPU's
    enable_reflect_ftz: bool = False  # let every `exp`, and libdevice, take subnormal numbers for zero

    @property
    def may_persist(self) -> bool:
        return self.persistent and not (self.launch_cooperative_grid or self.launch_pdl)

    @property
    def may_add_warps(self) -> bool:
        return self.add_warps and self.maxnreg is None and not self.launch_cooperative_grid

    @property
    def may_add_stage(self) -> bool:
        """A cooperative grid must fit on the device as it is."""
        return self.add_stages and self.num_stages == 1 and not self.launch_cooperative_grid

    @property
    def may_narrow(self) -> bool:
        """Whether a program may get fewer warps than were asked for."""
        return self.pack_programs and self.num_ctas == 1 and not self.launch_cooperative_grid

    @property
    def may_pack(self) -> bool:
        return self.may_narrow and not (self.fold_grid or self.plain_launch or self.min_shared_mem)

    @property
    def may_spread(self) -> bool:
        """Each of these gives the device's grid, or the start of a launch, a meaning of its own."""
        is_special = self.launch_cooperative_grid or self.launch_pdl or self.plain_launch
        return not (is_special or self.fold_grid or self.num_ctas > 1)

    def __post_init__(self) -> None:
        super().__post_init__()
        if self.num_warps > 32:
            raise OutOfResources(32 * self.num_warps, 1024, "threads")
        if self.tile_pieces < 0 or self.tile_pieces.bit_count() > 1:
            raise ValueError(f"tile_pieces must be 0 or a power of two, but is {self.tile_pieces}")
        if self.num_ctas > 1 and self.arch and not chip_numbered(int(self.arch)).has("clusters"):
            raise ValueError(f"num_ctas > 1 requires NVIDIA SM90+ (Hopper), but the target is cuda:{self.arch}")
