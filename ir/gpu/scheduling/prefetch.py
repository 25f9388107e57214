"""Chooses the schedules in which a loop's loads start some iterations before their data is needed.

    for i:                               t0 = copy(p[0], ring[0]);  t1 = copy(p[1], ring[1])
        a = local_alloc(load(p[i]))  =>  for i:
        use(a)                               slot = wait(t0)
                                             t0, t1 = t1, copy(p[i + 2], ring[(i + 2) % 3])
                                             use(ring[slot])

A load that cannot be an asynchronous copy runs one iteration early into registers instead, and so do the loads that
addresses depend on.
"""

from __future__ import annotations

import math
from collections.abc import Sequence

from tritium.ir.core import Effect, FloatType, Module, Op, Remark, erase_dead, register_pass
from tritium.ir.gpu import ttg
from tritium.ir.gpu.accesses import coalescing
from tritium.ir.gpu.accesses.masks import apply_other
from tritium.ir.gpu.accesses.ordering import Writes
from tritium.ir.gpu.scheduling import (
    CopyRing,
    Place,
    Schedule,
    Slice,
    Transfer,
    expand,
    ring_type,
)
from tritium.ir.tile import scf, tt
from tritium.ir.tile.folds.control import most_trips

REGISTER_BUDGET, WITH_ACCUMULATORS = 96, 192
"""The 32-bit registers of a thread that may hold prefetched data, and that and the loop's accumulators."""
WITH_FOLDS = 10
MOST_STAGES = 32
_MOST_UNROLLED = 16
_SMALLER = 8
"""By this factor, a recurrence's state is larger than anything that it loads."""


def stages_of(loop: Op, num_stages: int, limit: int = MOST_STAGES) -> int:
    """How many iterations of `loop` should be in flight. Without a hint, that is for loops with a dot."""
    has_dot = any(isinstance(op, ttg.MatrixProduct | tt.Dot) for op in loop.regions[-1])
    stages: int = loop.attrs.get(scf.NUM_STAGES, num_stages if has_dot else 1)
    return min(stages, limit)


def most_stages(module: Module, num_stages: int) -> int:
    """The limit at which every loop has all the stages that were asked for."""
    hints = [loop.attrs.get(scf.NUM_STAGES, 1) for loop in module.body.find(scf.For)]
    return min(MOST_STAGES, max([1, num_stages, *hints]))


@register_pass("prefetch-loads", takes=ttg.Phase.SELECTED)
def prefetch_loads(module: Module, num_stages: int = 3, stage_limit: int = MOST_STAGES) -> None:
    """Schedules the loads of each loop early: as copies through a ring where the chip can, and else into registers."""
    for loop in reversed(list(module.body.find(scf.For))):
        stages, threads = stages_of(loop, num_stages, stage_limit), math.prod(ttg.KernelInfo.threads_at(loop))
        if stages < 2:
            expand(_unhinted_loads(loop, threads, ttg.KernelInfo.of(module).chip.spare_registers))
        else:
            expand(_copies(loop, copied_loads(loop, threads), stages))
            expand(_register_loads(loop, threads))
    erase_dead(module.body)


def _copies(loop: scf.For, loads: Sequence[tt.Load], stages: int) -> Schedule:
    if not loads:
        return Schedule()
    for load in loads:
        apply_other(load)
    ring = CopyRing([ring_type(load, stages) for load in loads])
    return Schedule().send(Transfer(loads, ring), Place(1 - stages, loop.body.first))


def _early_loads(loop: scf.For) -> list[tt.Load]:
    loads, writes = [], Writes(loop.body)
    for op in loop.body:
        if isinstance(op, tt.Load):
            if Slice(loop, op.results).can_run_early(writes):
                loads.append(op)
            else:
                Remark.update(
                    op, chosen="not prefetched: the loop may write what it reads, or computes its address late"
                )
    return loads


def copied_loads(loop: scf.For, threads: int) -> list[tt.Load]:
    """The loads that can be asynchronous copies which run early, but for those that only serve to address others."""
    if not (sizes := ttg.KernelInfo.around(loop).chip.async_copy_bytes):
        return []
    loads = _early_loads(loop)
    addressing = set(Slice(loop, [operand for load in loads for operand in load.operands]).ops)
    return [load for load in loads if load not in addressing and _copy_bytes(load, threads) in sizes]


def _copy_bytes(load: tt.Load, threads: int) -> int:
    tile = load.result.type
    if not tile.shape or tile.bits < 8 or tile.size < threads:
        return 0
    return min(coalescing.vector_width(load, tile), tile.size // threads) * tile.itemsize


def _register_loads(loop: scf.For, threads: int) -> Schedule:
    totals = (op.result.type for op in loop.body if isinstance(op, ttg.MatrixProduct))
    budget = min(REGISTER_BUDGET, WITH_ACCUMULATORS - max((t.nbytes for t in totals), default=0) // (4 * threads))
    loads, registers = [], 0
    others = set() if ttg.KernelInfo.around(loop).chip.async_copy_bytes else _worth_registers(loop)
    for load in sorted(_early_loads(loop), key=lambda load: load.result.type.size):
        registers += _registers(load, threads)
        if registers <= budget and (load in others or load.result.type.size <= threads or is_staged(load)):
            Remark.update(load, chosen="loaded into registers one iteration early")
            loads.append(load)
    # Once the last iteration's data has gone to shared memory, its registers are free for the next.
    staged = [
        op for op in loop.body if any(op in load.result.users for load in loads) and isinstance(op, ttg.LocalAlloc)
    ]
    return Schedule().place(
        (op for op in loop.body if op in loads), Place(-1, staged[-1].next if staged else loop.body.first)
    )


def _worth_registers(loop: scf.For) -> set[Op]:
    """On a chip that cannot copy: what operands are computed from, or all in a loop that has stages by a hint alone."""
    products = [op for op in loop.body if isinstance(op, ttg.MatrixProduct)]
    slices = (Slice(loop, [operand]) for op in products for operand in (op.a, op.b))
    return {op for part in slices if part.can_run_early() for op in part.ops} if products else set(loop.body)


def _unhinted_loads(loop: scf.For, threads: int, budget: int) -> Schedule:
    """Runs the loads of an accumulation or a recurrence one iteration early, if `budget` registers hold them.

    A loop that reduces or scans has less to spare.
    """
    if not budget or scf.NUM_STAGES in loop.attrs:
        return Schedule()
    if not (_only_accumulates(loop) or _is_recurrence(loop)):
        if not _folds_each_tile(loop):
            return Schedule()
        budget = min(budget, WITH_FOLDS)
    loads = _early_loads(loop)
    fit = sum(_registers(load, threads) for load in loads) <= budget
    is_whole = not any(ttg.AccessFacts.of(load).checked for load in loads)
    return Schedule().place(loads if fit and is_whole else (), Place(-1, loop.body.first))


def _only_accumulates(loop: scf.For) -> bool:
    """Not if it is known to be short: the assembler will unroll it."""
    has_more = any(op.regions or op.effects & ~Effect.READ or isinstance(op, ttg.MatrixProduct) for op in loop.body)
    return most_trips(loop) > _MOST_UNROLLED and not has_more


def _folds_each_tile(loop: scf.For) -> bool:
    """Not if it reads several tiles of one array, as an unrolled loop does. Those already wait together."""
    arrays = [ttg.AccessFacts.of(op).groups for op in loop.body if isinstance(op, tt.Load)]
    if len(set(arrays)) < len(arrays):
        return False
    with_regions = [op for op in loop.body if op.regions or isinstance(op, ttg.MatrixProduct)]
    return bool(with_regions) and all(isinstance(op, tt.Fold) for op in with_regions) and most_trips(loop) > 8


def _is_recurrence(loop: scf.For) -> bool:
    """Whether each step updates a tile from a few rows and columns, and so would mostly wait for those."""
    state = max((value.type.size for value in loop.carried if isinstance(value.type.element, FloatType)), default=0)
    is_flat = not any(
        op.regions and not isinstance(op, tt.Fold) or isinstance(op, ttg.MatrixProduct) for op in loop.body
    )
    return is_flat and all(op.result.type.size * _SMALLER <= state for op in loop.body if isinstance(op, tt.Load))


def _registers(load: tt.Load, threads: int) -> int:
    """What is on its way takes a whole register for each instruction, however narrow."""
    tile = load.result.type
    width = min(coalescing.vector_width(load, tile), -(-tile.size // threads)) if tile.shape else 1
    return -(-tile.size // (width * threads)) * -(-width * tile.itemsize // 4)


def registers_in_flight(load: tt.Load) -> int:
    """The same, for a load that has its layout."""
    if not (layout := load.result.type.layout):
        return -(-load.result.type.itemsize // 4)
    width = min(coalescing.vector_width(load, load.data_type), layout.run(coalescing.fastest_dim(load)))
    return len(layout.indices) // width * -(-width * load.data_type.itemsize // 4)


def is_staged(load: tt.Load) -> bool:
    return any(isinstance(user, ttg.LocalAlloc) for user in load.result.users)
