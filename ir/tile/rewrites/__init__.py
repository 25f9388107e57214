"""The `lowerings` and `optimizations` of the tile IR. A backend runs those that suit its target, then `clean_up`."""

from tritium.ir.tile.rewrites.lowerings.blocks import lower_block_pointers, lower_descriptors
from tritium.ir.tile.rewrites.lowerings.float8 import lower_float8
from tritium.ir.tile.rewrites.lowerings.mapping import lower_map_elementwise
from tritium.ir.tile.rewrites.lowerings.padding import pad_to_powers_of_two
from tritium.ir.tile.rewrites.lowerings.precisions import lower_dot_precisions
from tritium.ir.tile.rewrites.lowerings.scaled import lower_dot_scaled
from tritium.ir.tile.rewrites.lowerings.slices import lower_slices
from tritium.ir.tile.rewrites.lowerings.wide import widen_addresses
from tritium.ir.tile.rewrites.optimizations.dead_rows import mask_dead_rows
from tritium.ir.tile.rewrites.optimizations.narrow_dots import narrow_dots
from tritium.ir.tile.rewrites.optimizations.offsets import carry_offsets
from tritium.ir.tile.rewrites.optimizations.peel import peel_first_iterations

__all__ = [
    "carry_offsets", "lower_block_pointers", "lower_descriptors", "lower_dot_precisions", "lower_dot_scaled",
    "lower_float8", "lower_map_elementwise", "lower_slices", "mask_dead_rows", "narrow_dots", "pad_to_powers_of_two",
    "peel_first_iterations", "widen_addresses",
]  # fmt: skip
