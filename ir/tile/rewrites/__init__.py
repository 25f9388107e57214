"""Rewrites that express some tile ops by others. A backend runs those that its target needs, then `clean_up`."""

from tritium.ir.tile.rewrites.blocks import lower_block_pointers, lower_descriptors
from tritium.ir.tile.rewrites.dead_rows import mask_dead_rows
from tritium.ir.tile.rewrites.float8 import lower_float8
from tritium.ir.tile.rewrites.mapping import lower_map_elementwise
from tritium.ir.tile.rewrites.offsets import carry_offsets
from tritium.ir.tile.rewrites.padding import pad_to_powers_of_two
from tritium.ir.tile.rewrites.peel import peel_first_iterations
from tritium.ir.tile.rewrites.precisions import lower_dot_precisions
from tritium.ir.tile.rewrites.scaled import lower_dot_scaled
from tritium.ir.tile.rewrites.slices import lower_slices
from tritium.ir.tile.rewrites.wide import widen_addresses

__all__ = [
    "carry_offsets", "lower_block_pointers", "lower_descriptors", "lower_dot_precisions", "lower_dot_scaled",
    "lower_float8", "lower_map_elementwise", "lower_slices", "mask_dead_rows", "pad_to_powers_of_two",
    "peel_first_iterations", "widen_addresses",
]  # fmt: skip
