"""The passes that only AMD needs. Importing this package registers them, and their ops."""

from tritium.backends.amd.passes.buffers import use_buffers
from tritium.backends.amd.passes.copies import copy_operands
from tritium.backends.amd.passes.depths import cut_deep_dots
from tritium.backends.amd.passes.descriptors import assume_whole_vectors
from tritium.backends.amd.passes.distances import measure_reaches
from tritium.backends.amd.passes.divisions import divide_unsigned
from tritium.backends.amd.passes.instructions import choose_instructions
from tritium.backends.amd.passes.lookups import prefetch_lookups, repeat_lookups
from tritium.backends.amd.passes.loop_order import (
    buffer_loops,
    delay_loads,
    delay_reads,
    mark_last_loads,
    mark_read_only_loops,
    reread_operands,
    schedule_loops,
)
from tritium.backends.amd.passes.operands import (
    load_operands_in_patches,
    place_operands,
    stage_both_ways,
    stage_computed_operands,
)
from tritium.backends.amd.passes.relays import share_relays
from tritium.backends.amd.passes.scaled import select_scaled_dots, stage_scaled_operands
from tritium.backends.amd.passes.scratch import separate_scratch
from tritium.backends.amd.passes.steady import unroll_steady_states
from tritium.backends.amd.passes.strides import narrow_strides
from tritium.backends.amd.passes.turns import take_turns
from tritium.backends.amd.passes.weights import share_weights

__all__ = [
    "assume_whole_vectors",
    "buffer_loops",
    "choose_instructions",
    "copy_operands",
    "cut_deep_dots",
    "delay_loads",
    "delay_reads",
    "divide_unsigned",
    "load_operands_in_patches",
    "mark_last_loads",
    "mark_read_only_loops",
    "measure_reaches",
    "narrow_strides",
    "place_operands",
    "prefetch_lookups",
    "repeat_lookups",
    "reread_operands",
    "schedule_loops",
    "select_scaled_dots",
    "separate_scratch",
    "share_relays",
    "share_weights",
    "stage_both_ways",
    "stage_computed_operands",
    "stage_scaled_operands",
    "take_turns",
    "unroll_steady_states",
    "use_buffers",
]
