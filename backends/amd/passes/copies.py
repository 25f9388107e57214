"""Loads the operands of a loop's products straight into a ring of LDS buffers, some iterations early.

    for i:                                    t = direct_copy(p[0], ring[0])
        a = ttg.local_alloc (load p[i])  =>   for i:
        use(a)                                    slot = wait(t);  t = direct_copy(p[i + 1], ring[1 - slot])
                                                  use(ring[slot])

A wave's vectors land side by side, so the buffer keeps the rows of global memory, and is swizzled by the choice of what
each lane loads: the layout of the pointers is the inverse of the placement.
"""

from __future__ import annotations

from collections.abc import Sequence

from tritium.backends.amd import placement
from tritium.backends.amd.chips import Chip, chip_of
from tritium.backends.amd.ops import DirectCopy
from tritium.backends.amd.passes.operands import Read, place, reads_of
from tritium.ir.core import Builder, Module, Op, Remark, Value, erase_dead, register_pass
from tritium.ir.gpu import ttg
from tritium.ir.gpu.accesses import coalescing
from tritium.ir.gpu.accesses.masks import fills_with_zeros
from tritium.ir.gpu.layouts import Layout, bits_of, dim_bits, log2
from tritium.ir.gpu.scheduling import CopyRing, Place, Schedule, Slice, Transfer, expand
from tritium.ir.gpu.scheduling.prefetch import MOST_STAGES, stages_of
from tritium.ir.tile import scf, tt


class DirectRing(CopyRing):
    def fill(self, b: Builder, sources: Sequence[Op], buffers: Sequence[Value], slot: Value) -> None:
        for load, buffer in zip(sources, buffers, strict=True):
            assert isinstance(load, tt.Load)
            copy = b.insert(DirectCopy.of(load, buffer))
            copy.streaming = load.cache in ("cg", "cs")
            Remark.add(copy, f"loaded straight into LDS, {self.slots} stages")


@register_pass("amd-copy-operands", takes=ttg.Phase.SELECTED)
def copy_operands(module: Module, num_stages: int = 2, stage_limit: int = MOST_STAGES) -> None:
    """Gives each stage of a loop a buffer. Operands that cannot be copied are left to `prefetch-loads`."""
    for loop in reversed(list(module.body.find(scf.For))):
        stages = stages_of(loop, num_stages, stage_limit)
        reads = reads_of(loop) if stages > 1 else {}
        candidates = {op.src.op: op for op in reads if op.src and _can_copy(op.src.op, loop)}
        addressing = set(Slice(loop, [operand for load in candidates if load for operand in load.operands]).ops)
        loads = [op for op in loop.body if op in candidates and op not in addressing]
        if loads := [load for load in loads if _arrange(candidates[load], reads[candidates[load]], chip_of(module))]:
            ring = DirectRing([ttg.buffer_type(candidates[load].result).with_slots(stages) for load in loads])
            expand(Schedule().send(Transfer(loads, ring), Place(1 - stages, loop.body.first)))
    erase_dead(module.body)


def _can_copy(load: Op | None, loop: scf.For) -> bool:
    if not isinstance(load, tt.Load) or load.parent is not loop.body or load.is_volatile or load.cache == "cv":
        return False
    is_staged_once = sum(isinstance(user, ttg.LocalAlloc) for user in load.result.users) == 1
    return is_staged_once and fills_with_zeros(load) and Slice(loop, load.results).can_run_early()


def _arrange(allocation: ttg.LocalAlloc, reads: Sequence[Read], chip: Chip) -> bool:
    """Places the buffer and pins its load to the matching layout, if the copy and all the reads can then be wide."""
    assert allocation.src is not None and allocation.src.op is not None
    load, tile, (lanes, warps) = allocation.src.op, allocation.src.type, ttg.KernelInfo.threads_at(allocation)
    along = dim_bits(tile.shape, coalescing.fastest_dim(load))
    run, order = along[: log2(coalescing.VECTOR_BYTES // tile.itemsize)], [*along, *bits_of(tile.size - 1)]
    phases = [read.served_together(chip, run) for read in reads]
    # Every lane of a wave writes, and waves that have no part of their own repeat another's.
    most = min(coalescing.vector_width(load, tile), tile.size // lanes) * tile.itemsize
    widths = [width for width in chip.direct_copy_bytes if tile.itemsize <= width <= most]
    if not widths or None in phases:
        return False
    width = next((width for width in widths if 2 * tile.nbytes >= width * lanes * warps), widths[-1])
    order = list(dict.fromkeys(order))
    basis = placement.swizzle(chip, order, run, order, phases[0] or [], tile.itemsize)
    place(allocation, placement.inverse(basis))
    vector = log2(width // tile.itemsize)
    # Swizzled steps go to the warps first: between registers, they would each need addresses of their own.
    rest = sorted(basis[vector + log2(lanes) :], key=lambda step: step.bit_count() == 1)
    registers, own = (*basis[:vector], *rest[log2(warps) :]), (*rest, *[0] * warps)[: log2(warps)]
    ttg.PinnedLayout(Layout(tile.shape, registers, tuple(basis[vector:][: log2(lanes)]), own)).attach(load)
    return True
