"""The shared steps that begin and end the way from the tile IR to the layout IR.

`default_pipeline` shows their order. A vendor calls them in that order, with its own passes between.
"""

from __future__ import annotations

from collections.abc import Callable

from tritium.ir.core import Module, register_pass
from tritium.ir.gpu import ttg
from tritium.ir.gpu.accesses.full_tiles import drop_full_masks
from tritium.ir.gpu.accesses.repeated_addresses import deduplicate_loads
from tritium.ir.gpu.accesses.signs import drop_masked_signs
from tritium.ir.gpu.assignment.plain import convert_to_plain
from tritium.ir.gpu.chips import GENERIC
from tritium.ir.gpu.memory.allocate import allocate_shared
from tritium.ir.gpu.memory.barriers import insert_barriers
from tritium.ir.gpu.scheduling.counts import count_waits
from tritium.ir.gpu.size import check_size
from tritium.ir.tile import rewrites
from tritium.ir.tile.passes import cse, dce, mark_fusible_products, mark_harmless_underflows
from tritium.ir.tile.pipeline import clean_up


@register_pass("simplify", takes=ttg.Phase.TILE)
def simplify(
    module: Module,
    target: str = GENERIC.target,
    warps: int = 4,
    keep_descriptors: bool = False,
    speculate: bool = False,
) -> None:
    """Rewrites the ops that no GPU lowers directly, and records the chip and the warps that will share each tensor."""
    module.require(warps > 0 and warps.bit_count() == 1, f"needs a power of two of warps, not {warps}")
    before = list(module.body.walk())
    rewrites.lower_dot_scaled(module)
    rewrites.lower_dot_precisions(module)
    rewrites.lower_map_elementwise(module)
    rewrites.lower_block_pointers(module)
    if not keep_descriptors:
        rewrites.lower_descriptors(module)
    rewrites.pad_to_powers_of_two(module)
    rewrites.lower_slices(module)
    rewrites.peel_first_iterations(module)
    rewrites.mask_dead_rows(module, speculate=speculate)
    rewrites.carry_offsets(module)
    drop_full_masks(module)
    drop_masked_signs(module)
    deduplicate_loads(module)
    if before != list(module.body.walk()):
        clean_up(module)
    mark_harmless_underflows(module)
    mark_fusible_products(module)
    ttg.KernelInfo(ttg.Phase.SIMPLE, target, ttg.KernelInfo(target=target).chip.lanes, warps).attach(module)


@register_pass("use-warps", takes=ttg.Phase.ANNOTATED)
def use_warps(module: Module, warps: int) -> None:
    """Has so many warps share each tensor, and refuses a kernel that gives each thread too much code."""
    ttg.KernelInfo.update(module, warps=warps)
    check_size(module)


def place_in_shared(module: Module, once_allocated: Callable[[Module], None] | None = None) -> None:
    """Counts the waits, allocates shared memory and inserts barriers. `once_allocated` runs before the last."""
    convert_to_plain(module)
    cse(module)
    dce(module)
    count_waits(module)
    allocate_shared(module)
    if once_allocated:
        once_allocated(module)
    insert_barriers(module)
