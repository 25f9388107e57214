"""Unrolls the loops that load so little, and do so little with it, that they would mostly wait.

    for i in range(n):              for i in range(0, m, 4):
        f(load(p[i]))       =>          f(load(p[i])); ...; f(load(p[i + 3]))
                                    for i in range(m, n): ...

`hoist-loads` then starts the loads of those iterations together. Every operation keeps its order.
"""

from __future__ import annotations

from tritium.ir.core import Module, Op, register_pass
from tritium.ir.gpu import ttg
from tritium.ir.gpu.size import ThreadQuota
from tritium.ir.tile import scf, tt
from tritium.ir.tile.access import Origins
from tritium.ir.tile.folds.control import most_trips
from tritium.ir.tile.passes.unroll import FACTOR, unroll
from tritium.ir.tile.pipeline import clean_up
from tritium.ir.tile.size import FORMULAS

_REGISTERS, _MOST_COPIES = 16, 4
_FORMULA, _MOST_OPERATIONS = 10, 140
"""Of one thread in one iteration. On an H100, heavier loops gained as often as they lost."""
_ASSEMBLER_TRIPS, _ASSEMBLER_OPERATIONS = 16, 60
"""The assembler unrolls all of a loop within both."""
_MOST_WARPS = 8
"""With more, a few registers cost a multiprocessor one of its few blocks."""
_MOST_LOOPS = 8
"""A kernel with more would take long to compile."""


@register_pass("unroll-light-loops", takes=ttg.Phase.SIMPLE)
def unroll_light_loops(module: Module) -> None:
    """In a kernel without dots, repeats a loop's body as often as a few registers hold its loads."""
    info = ttg.KernelInfo.of(module)
    quota, threads = ThreadQuota(info.chip, info.warps), info.lanes * info.warps
    for function in tt.functions(module):
        loops = list(function.body.find(scf.For))
        if not 0 < len(loops) <= _MOST_LOOPS or info.warps > _MOST_WARPS or any(function.body.find(tt.Dot)):
            continue
        origins = Origins(function)
        factors = {loop: _factor(loop, quota, threads) for loop in loops if _streams(loop, origins)}
        chosen = [loop for loop, factor in factors.items() if factor > 1]
        if chosen and quota.has_room(function.body.walk()):
            for loop in chosen:
                loop.attrs[FACTOR] = factors[loop]
            unroll(module)
            clean_up(module)


def _streams(loop: scf.For, origins: Origins) -> bool:
    """Whether it only loads, computes and stores, and no iteration's loads must wait for the last one's stores."""

    def is_plain(op: Op) -> bool:
        if isinstance(op, tt.Load):
            return not op.is_volatile
        return (
            isinstance(op, tt.Store) or op.is_terminator or op.is_pure and isinstance(op, tt.Fold) >= bool(op.regions)
        )

    if loop.attrs.get(scf.NUM_STAGES, 1) > 1 or not all(map(is_plain, loop.body)):
        return False
    read, written = ([origins.groups(op.ptr) for op in loop.body.find(kind)] for kind in (tt.Load, tt.Store))
    return bool(read) and all(a is not None and b is not None and a.isdisjoint(b) for a in read for b in written)


def _factor(loop: scf.For, quota: ThreadQuota, threads: int) -> int:
    trips = most_trips(loop)
    work = sum(quota.share(op) * (_FORMULA if isinstance(op, FORMULAS) else 1) for op in loop.body.walk())
    stalls = any(isinstance(op, tt.Fold | tt.Store) for op in loop.body)
    if work > _MOST_OPERATIONS or not stalls and trips <= _ASSEMBLER_TRIPS and work <= _ASSEMBLER_OPERATIONS:
        return 1
    registers = sum(max(1, op.result.type.nbytes // (4 * threads)) for op in loop.body.find(tt.Load))
    most = int(min(_MOST_COPIES, _REGISTERS // registers, trips if stalls else trips // 2))
    return 1 << max(0, most.bit_length() - 1)
