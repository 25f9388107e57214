"""Keeps memory busy while a kernel computes, by asking the cache early for what will be loaded later.

    for i:                                 for i:
        x = load(p[i])             =>          prefetch(p[i + 1])
        ...                                    x = load(p[i])

A program that loads once and then waits at barriers has nothing to fetch for itself, so it fetches for a program that
starts a little later. The hint takes no registers and changes no result, whatever else writes the memory.
"""

from __future__ import annotations

import itertools
from collections.abc import Iterable, Sequence

from tritium.ir.core import Builder, Module, Op, Value, register_pass
from tritium.ir.gpu import ttg
from tritium.ir.gpu.accesses.coalescing import fastest_dim, vector_width
from tritium.ir.gpu.accesses.ordering import synchronises
from tritium.ir.gpu.scheduling import (
    Place,
    Schedule,
    Slice,
    expand,
)
from tritium.ir.tile import arith, scf, tt
from tritium.ir.tile.folds.control import most_trips

_MOST_HINTS = 16
"""The instructions of one thread for one load."""
_PROGRAM_BYTES, _MOST_ITERATIONS = 4096, 4
"""A loop that reads less than this at a time is too quick to hide an access behind one iteration."""
_BRIEF_BYTES = 512
_MANY_ARRAYS, _MANY_TRIPS, _LONG_LOOP = 4, 8, 64
_MOST_LOOPS = 32
"""A kernel with more would take long to compile."""
_STALLS = (tt.Fold, ttg.ConvertLayout)
"""The ops that may wait at a barrier."""


@register_pass("prefetch-to-cache", takes=ttg.Phase.LAID_OUT)
def prefetch_to_cache(module: Module, bytes_ahead: int = 6 << 20) -> None:
    """Prefetches into the cache for the next iteration, or for a later program.

    `bytes_ahead` is about what the device reads while one access to memory is under way, and a small part of its cache.
    """
    for function in tt.functions(module):
        if any(function.body.find(ttg.MatrixProduct)):
            continue
        loops = list(function.body.find(scf.For))
        for loop in loops if len(loops) <= _MOST_LOOPS else ():
            if loop.attrs.get(scf.NUM_STAGES, 1) <= 1 and _waits_for_loads(loop):
                _for_next_iteration(loop, bytes_ahead)
        if not any(synchronises(op) or isinstance(op, ttg.Wait) for op in function.body.walk()):
            _for_later_program(function, bytes_ahead)


def _waits_for_loads(loop: scf.For) -> bool:
    """Where neither a barrier nor a store is in the way, the loads themselves start early. That is not enough if
    they are many, or if the loop is long."""
    if any(isinstance(op, (*_STALLS, tt.Store)) for op in loop.body.walk()):
        return most_trips(loop) > 2
    if most_trips(loop) >= _LONG_LOOP:
        return True
    late = [op for op in loop.body if isinstance(op, tt.Load) and op.result not in loop.yielded]
    return len({ttg.AccessFacts.of(op).groups for op in late}) >= _MANY_ARRAYS and most_trips(loop) >= _MANY_TRIPS


def crosses_warps(op: Op) -> bool:
    if isinstance(op, tt.Fold):
        return bool(op.operands[0].type.layout.spans_warps(op.axis))
    return isinstance(op, ttg.ConvertLayout) and op.src.type.layout.warps != op.result.type.layout.warps


def _tile_loads(ops: Iterable[Op], brief_bytes: int = 0) -> list[tt.Load]:
    """Those that take few hints. A load of up to `brief_bytes` takes few in any layout."""

    def is_worthwhile(load: tt.Load) -> bool:
        layout, dim = load.ptr.type.layout, fastest_dim(load)
        vectors = len(layout.indices) // min(vector_width(load, load.data_type), layout.run(dim))
        is_gather = ttg.AccessFacts.of(load).contiguity[dim] == 1
        is_wide = vectors <= min(_MOST_HINTS, max(1, len(layout.indices) // 2))
        return (is_wide or _bytes([load]) <= brief_bytes and len(layout.shape) == 1) and not is_gather

    return [
        op for op in ops if isinstance(op, tt.Load) and op.ptr.type.shape and not op.is_volatile and is_worthwhile(op)
    ]


def _bytes(loads: Sequence[tt.Load]) -> int:
    return sum(load.data_type.nbytes for load in loads)


def _addressing(load: tt.Load) -> list[Value]:
    return [load.ptr, load.mask] if load.mask else [load.ptr]


def is_cheap(op: Op) -> bool:
    moves_data = isinstance(op, ttg.ConvertLayout | tt.Gather | tt.Histogram)
    return op.is_pure and not (op.regions or moves_data or isinstance(op, tt.Opaque))


def _hint(b: Builder, load: tt.Load, pointers: Value, mask: Value | None, condition: Value) -> Op:
    hint = b.insert(ttg.PrefetchCache(pointers, mask, condition))
    hint.location = load.location
    ttg.AccessFacts.of(load).attach(hint)
    return hint


def _for_next_iteration(loop: scf.For, budget: int) -> None:
    """Only for a small grid: a device full of programs keeps memory busy by itself, and is slowed by the hints."""
    loads = [load for load in _tile_loads(loop.body, _BRIEF_BYTES) if loop.contains(load.ptr)]
    loads = [load for load in loads if all(map(is_cheap, Slice(loop, _addressing(load)).ops))]
    if not loads:
        return
    b = Builder.before(loop)
    x, y, z = (b(tt.NumPrograms(axis)) for axis in range(3))
    programs = b(arith.MulI(b(arith.MulI(x, y)), z))
    distance = min(_MOST_ITERATIONS, -(-_PROGRAM_BYTES // _bytes(loads)))
    is_small = b(arith.CmpI("ule", programs, arith.constant(b, budget // (distance * _bytes(loads)))))

    # The hints' branch goes before the loads: between two of them, it would keep the assembler from spreading them out.
    first, earlier = loop.body.first, set(loop.parent)
    hints = [_hint(Builder.before(load), load, load.ptr, load.mask, is_small) for load in loads]
    expand(Schedule().place(hints, Place(-distance, first)))
    for hint in [op for op in loop.parent if isinstance(op, ttg.PrefetchCache) and op not in earlier][: len(hints)]:
        hint.erase()  # The first iteration is about to load that itself.


def _for_later_program(function: tt.Func, budget: int) -> None:
    if any(op.axis for op in function.body.find(tt.ProgramId)):  # Its rows of programs are mostly too short.
        return
    varies = dict.fromkeys(function.body.args, False)  # for what another program's value is known: whether it differs
    for op in function.body:
        if is_cheap(op) and all(value in varies for value in op.operands):
            is_id = isinstance(op, tt.ProgramId) and op.axis == 0
            varies.update(dict.fromkeys(op.results, is_id or any(map(varies.get, op.operands))))
    loads = [op for op in _tile_loads(function.body) if varies.get(op.ptr) and set(_addressing(op)) <= varies.keys()]
    stalls = [op for op in function.body if crosses_warps(op)]
    # A program that has more tiles on their way than barriers to meet keeps memory busy enough.
    at_first = list(itertools.takewhile(lambda op: op not in stalls, function.body))
    if not loads or not stalls or len(stalls) < sum(load in at_first for load in loads):
        return
    b = Builder.after(loads[0])
    program = b(arith.AddI(b(tt.ProgramId(0)), arith.constant(b, max(1, budget // _bytes(loads)))))
    exists = b(arith.CmpI("ult", program, b(tt.NumPrograms(0))))
    needed = {value for load in loads for value in _addressing(load)}
    for op in reversed(function.body):
        if not needed.isdisjoint(op.results):
            needed.update(op.operands)
    later: dict[Value, Value] = {}
    for op in function.body:
        if isinstance(op, tt.ProgramId) and op.axis == 0:
            later[op.result] = program
        elif not needed.isdisjoint(op.results):
            b.insert(op.clone(later))
    for load in loads:
        _hint(b, load, later[load.ptr], load.mask and later[load.mask], exists)
