"""The order of the passes for an explicit kernel. There is nothing to plan or to schedule."""

from __future__ import annotations

from tritium.backends.nvidia.chips import Chip
from tritium.backends.nvidia.explicit.clusters import join_blocks, meet_by_roles
from tritium.backends.nvidia.explicit.early_barriers import meet_before_products
from tritium.backends.nvidia.explicit.fences import fence_uses
from tritium.backends.nvidia.explicit.passes import finish_copies, finish_stores, guard_buffers, map_descriptors
from tritium.backends.nvidia.explicit.refills import finish_before_refills
from tritium.backends.nvidia.explicit.workers import group_workers, hand_over_registers
from tritium.backends.nvidia.lowering.inline_asm import VOCABULARY
from tritium.backends.nvidia.options import NvidiaOptions
from tritium.backends.nvidia.passes.tensor_memory import reserve_tensor_memory
from tritium.ir.core import Module
from tritium.ir.gpu import explicit
from tritium.ir.gpu.accesses.single_effects import mark_single_effects
from tritium.ir.gpu.pipeline import place_in_shared


def to_layout_ir(module: Module, chip: Chip, options: NvidiaOptions) -> Module:
    explicit.prepare(module, chip.target, options.num_warps, options.num_ctas)
    mark_single_effects(module, vocabulary=VOCABULARY)
    map_descriptors(module)
    group_workers(module)
    explicit.form_roles(module)
    explicit.lay_out(module, options.speculate)
    finish_before_refills(module)
    meet_before_products(module)
    finish_stores(module)
    finish_copies(module)
    join_blocks(module)
    meet_by_roles(module)
    guard_buffers(module)
    reserve_tensor_memory(module)
    place_in_shared(module, once_allocated=fence_uses)
    hand_over_registers(module, maxnreg=options.maxnreg)
    return module
