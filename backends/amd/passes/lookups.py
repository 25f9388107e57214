"""Keeps a page table's entries one iteration ahead of the tiles that they locate, which are themselves ahead.

    for (%x):                              for (%x, %page):
        %page = tt.load table[i + 1]           %page1 = tt.load table[i + 2]
        %x1 = tt.load cache[%page]     =>      %x1 = tt.load cache[%page]
        use(%x)                                use(%x)

All loads share one counter, so a wait for the entry would leave nothing in flight.
"""

from __future__ import annotations

import math
from collections import defaultdict

from tritium.ir.core import Builder, Module, Op, Value, register_pass
from tritium.ir.gpu import ttg
from tritium.ir.gpu.scheduling import Place, Schedule, Slice, expand
from tritium.ir.gpu.scheduling.prefetch import stages_of
from tritium.ir.tile import scf, tt


@register_pass("amd-repeat-lookups", takes=ttg.Phase.SELECTED)
def repeat_lookups(module: Module, num_stages: int = 2) -> None:
    """In each loop that will be pipelined, gives every tile its own copy of the small loads that locate it."""
    for loop in [loop for loop in module.body.find(scf.For) if stages_of(loop, num_stages) > 1]:
        for lookup, (_, *others) in _lookups(loop).items():
            for load in others if lookup.result.type.shape else ():
                _look_up_again(loop, lookup, load)


@register_pass("amd-prefetch-lookups", takes=ttg.Phase.SELECTED)
def prefetch_lookups(module: Module, num_stages: int = 2) -> None:
    """In each pipelined loop, starts the small loads that tiles' addresses depend on one more iteration early."""
    for loop in [loop for loop in module.body.find(scf.For) if stages_of(loop, num_stages) > 1]:
        expand(Schedule().place(_lookups(loop), Place(-1, loop.body.first)))


def _lookups(loop: scf.For) -> dict[Op, list[Op]]:
    """The small loads, as from a page table, each with the loads of tiles that would wait for it in its iteration."""
    lookups, threads = defaultdict[Op, list[Op]](list), math.prod(ttg.KernelInfo.threads_at(loop))
    for load in [op for op in loop.body if isinstance(op, tt.Load) and op.result.type.size > threads]:
        addressing = Slice(loop, load.operands)
        for op in addressing.ops if addressing.can_run_early() else ():
            if isinstance(op, tt.Load) and op.result.type.size <= threads:
                if any(not user.is_terminator for user in op.result.users):
                    lookups[op].append(load)
    return lookups


def _look_up_again(loop: scf.For, lookup: Op, load: Op) -> None:
    """A carried tensor has one layout, and keys and values want their page numbers in different ones."""
    copies: dict[Value, Value] = {}
    for op in Slice(loop, load.operands).ops:
        if op is lookup or any(operand in copies for operand in op.operands):
            Builder.after(op).insert(op.clone(copies))
    load.map_operands(lambda operand: copies.get(operand, operand))
