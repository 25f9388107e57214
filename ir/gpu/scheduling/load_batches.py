"""Starts neighbouring loads together, and keeps the assembler from parting them again.

    x = load(p)            x = load(p)
    y = f(x)         =>    z = load(q)
    z = load(q)            schedule_fence
                           y = f(x)

To save registers, an assembler puts off each load until shortly before its use, as if it were sure to hit the cache. A
thread then waits for memory once for each, even among the loads of one tile.
"""

from __future__ import annotations

import itertools

from tritium.ir.core import Builder, Module, Op, Region, Value, register_pass
from tritium.ir.gpu import ttg
from tritium.ir.gpu.scheduling.cache_hints import crosses_warps, is_cheap
from tritium.ir.gpu.scheduling.early_loads import STALLS, can_move, commutes, flat_regions, following
from tritium.ir.gpu.scheduling.prefetch import registers_in_flight
from tritium.ir.tile import math, scf, tt

_FEWEST_REGISTERS = 10
"""An assembler seldom parts a smaller batch."""
_MANY_REGISTERS = 96
_BUSY = (scf.For, ttg.MatrixProduct, math.Sin, math.Cos)
"""On an H100 and an H200, kernels with these, or with a reduction across warps, lost as often as they gained."""

Batch = dict[tt.Load, list[Op]]
"""Loads in their order, each with the ops that must move up with it, last first."""


@register_pass("batch-loads", takes=ttg.Phase.LAID_OUT)
def batch_loads(module: Module, registers: int = 64) -> None:
    """A batch fills at most so many registers of a thread, or half as many in a kernel that reduces or scans."""
    for function in filter(_only_streams, tt.functions(module)):
        budget = registers // 2 if any(function.body.find(tt.Fold)) else registers
        for region in flat_regions(function):
            _batch_within(region, budget)


def loads_many_tiles(module: Module) -> bool:
    """Whether a thread has more to load at once than a batch holds, so that more registers serve better than warps."""
    kernel = tt.kernel_of(module)
    registers = sum(map(registers_in_flight, filter(can_move, kernel.body)))
    return registers >= _MANY_REGISTERS and _only_streams(kernel) and not any(kernel.body.find(tt.Fold))


def _only_streams(function: tt.Func) -> bool:
    return not any(
        isinstance(op, _BUSY) or isinstance(op, tt.Fold) and crosses_warps(op) for op in function.body.walk()
    )


def _batch_within(region: Region, budget: int) -> None:
    op = region.first
    while op:
        if can_move(op):
            batch = _batch_from(op)
            op = next(reversed(batch))
            if _FEWEST_REGISTERS <= sum(map(registers_in_flight, batch)) <= budget:
                for earlier, later in itertools.pairwise(batch):
                    for moved in batch[later]:
                        moved.move_after(earlier)
                op = Builder.after(op).insert(ttg.ScheduleFence())
        op = op.next


def _batch_from(first: tt.Load) -> Batch:
    """The loads that need nothing which `first`, or anything after it, has to wait for."""
    batch: Batch = {first: []}
    late, effects = set[Value](first.results), list[Op]()
    ready: dict[Op, None] = {}
    """The arithmetic that could run before `first`, and that no load has taken along yet."""
    for op in following(first):
        is_ready = late.isdisjoint(op.operands)
        if is_ready and is_cheap(op):
            ready[op] = None
            continue
        late.update(op.results)
        if is_ready and can_move(op) and all(commutes(op, other) for other in effects):
            batch[op] = [op, *_take_needed(op, ready)]
        elif isinstance(op, STALLS):
            break
        elif not op.is_pure:
            effects.append(op)
    return batch


def _take_needed(load: tt.Load, ready: dict[Op, None]) -> list[Op]:
    """Removes from `ready` what `load` needs, and gives that, last first."""
    taken, needed = [], set(load.operands)
    for op in list(reversed(ready)):
        if not needed.isdisjoint(op.results):
            taken.append(op)
            needed.update(op.operands)
            del ready[op]
    return taken
