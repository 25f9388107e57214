"""Starts a load beside the earlier ones, before the program stops to reduce, exchange or store.

    x = load(p)                    x = load(p)
    scale = rsqrt(sum(x * x))  =>  w = load(q)
    w = load(q)                    scale = rsqrt(sum(x * x))

An assembler moves no load across a barrier or a store, so the program would wait for memory twice.
"""

from __future__ import annotations

from collections.abc import Iterator
from typing import TypeGuard

from tritium.ir.core import Effect, Module, Op, Region, Value, register_pass
from tritium.ir.gpu import ttg
from tritium.ir.gpu.accesses.ordering import may_alias, synchronises
from tritium.ir.gpu.scheduling.cache_hints import is_cheap
from tritium.ir.gpu.scheduling.prefetch import is_staged, registers_in_flight
from tritium.ir.tile import math, scf, tt

STALLS = (tt.Fold, ttg.ConvertLayout, ttg.MatrixProduct, tt.Store, scf.For, math.Sin, math.Cos)
"""The last two branch."""
_AFTER_PRODUCT = 4
"""An epilogue's tile is as large as the accumulator."""
_LARGE_TILE = 32
"""Registers."""
_FARTHEST = 400
"""Ops. It keeps the pass linear."""


@register_pass("hoist-loads", takes=ttg.Phase.LAID_OUT)
def hoist_loads(module: Module, registers: int = 8) -> None:
    """In each region, moves up as many loads as so many registers of a thread hold; in a loop, twice as many.

    Of kernels with products, it helps only those that do one small one, once. The others have no registers to spare.
    """
    for function in tt.functions(module):
        products = list(function.body.find(ttg.MatrixProduct))
        if len(products) == 1 and not any(function.body.find(scf.For)):
            if len(products[0].result.type.layout.indices) <= (budget := _AFTER_PRODUCT * registers):
                _hoist_within(products[0].parent, budget)
        elif not products:
            for region in flat_regions(function):
                _hoist_within(region, registers << isinstance(region.owner, scf.For))


def flat_regions(function: tt.Func) -> list[Region]:
    """Its body, and those of its loops and branches."""
    owners = (op for op in function.body.walk() if isinstance(op, scf.For | scf.If | scf.While))
    return [function.body, *(region for op in owners for region in op.regions)]


def following(op: Op) -> Iterator[Op]:
    """The ops after it in its region, as far as a pass should look."""
    for _ in range(_FARTHEST):
        if op.next is None:
            return
        yield (op := op.next)


def can_move(op: Op) -> TypeGuard[tt.Load]:
    """Whether it is a load into registers, and one that neither branches nor orders anything."""
    if not isinstance(op, tt.Load) or op.effects != Effect.READ:
        return False
    return not (ttg.AccessFacts.of(op).checked or is_staged(op))


def streams_large_tiles(module: Module) -> bool:
    """Whether a loop's load keeps memory busy without more warps, provided that all of it starts at once."""
    loads = (op for loop in module.body.find(scf.For) for op in loop.body if isinstance(op, tt.Load))
    return any(registers_in_flight(op) >= _LARGE_TILE for op in loads) and not any(module.body.find(ttg.MatrixProduct))


def _hoist_within(region: Region, budget: int) -> None:
    for load in list(filter(can_move, region)):
        if (cost := registers_in_flight(load)) <= budget and _hoist(load):
            budget -= cost


def _hoist(load: tt.Load) -> bool:
    needed: set[Value] = set(load.operands)
    passed: list[Op] = [load]
    """The load and its arithmetic, last first."""
    best, has_stalled, op = None, False, load.previous
    for _ in range(_FARTHEST):
        if op is None:
            break
        is_needed = not needed.isdisjoint(op.results)
        if isinstance(op, tt.Load) and has_stalled and not (is_needed or synchronises(op)):
            best = op, len(passed)
        if not (is_cheap(op) if is_needed else commutes(load, op)):
            break
        if is_needed:
            passed.append(op)
            needed.update(op.operands)
        has_stalled |= isinstance(op, STALLS)
        op = op.previous
    if best:
        neighbour, count = best
        for moved in passed[:count]:
            moved.move_after(neighbour)
    return best is not None


def commutes(load: tt.Load, op: Op) -> bool:
    """An assertion may be what keeps the load in bounds, and a `while` loop may last for any time."""
    if any(isinstance(inner, scf.While) for inner in op.walk()):
        return False
    leaves = (inner for inner in op.walk() if not inner.regions)
    return not any(
        synchronises(inner) or inner.effects & Effect.OTHER or inner.effects & Effect.WRITE and may_alias(load, inner)
        for inner in leaves
    )
