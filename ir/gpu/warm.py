"""Keeps memory busy while a kernel computes, by asking the cache early for what will be loaded later.

    for i:                                 for i:
        x = load(p[i])             =>          warm_cache(p[i + 1])
        ...                                    x = load(p[i])

A program that loads once and then reduces has nothing to fetch for itself, so it fetches for a program that starts a
little later. The hint takes no registers and changes no result, whatever else writes the memory.
"""

from __future__ import annotations

from collections.abc import Sequence

from tritium.ir.core import Builder, Effect, Module, Op, Value, register_pass
from tritium.ir.gpu import ttg
from tritium.ir.gpu.accesses import vector_width
from tritium.ir.gpu.run_ahead import Iteration, Lookahead, restrict
from tritium.ir.tile import arith, scf, tt

LOOP_DISTANCE = 1
BYTES_AHEAD = 3 << 20
"""How far programs fetch ahead: about what all of them together read in the time that one access to memory takes."""
NEEDS_FOLD = True


class WarmCache(Op, name="ttg.warm_cache"):
    """Starts to bring what a load would read into the cache that all programs share."""

    own_effects = Effect.OTHER
    ptr: Value
    mask: Value


@register_pass("warm-cache")
def warm_cache(module: Module) -> None:
    """Prefetches into the cache for the next iteration, or for a later program. It runs after `assign-layouts`."""
    for function in tt.functions(module):
        if any(isinstance(op, ttg.MatrixProduct) for op in function.body.walk()):
            continue
        for loop in list(function.body.find(scf.For)):
            if "tt.num_stages" not in loop.attrs and LOOP_DISTANCE:
                _for_next_iteration(loop)
        if BYTES_AHEAD and (not NEEDS_FOLD or any(isinstance(op, tt.Fold) for op in function.body)):
            _for_later_program(function)


def _streams(op: Op) -> bool:
    """Whether this is a load of a tile in wide pieces."""
    if not isinstance(op, tt.Load) or op.is_volatile or not op.ptr.type.shape:
        return False
    return vector_width(op, op.data_type) * op.data_type.itemsize >= 8


def _addressing(load: tt.Load) -> list[Value]:
    return [load.ptr, load.mask] if load.mask else [load.ptr]


def _is_cheap(op: Op) -> bool:
    return (
        op.is_pure and not op.regions and not isinstance(op, ttg.ConvertLayout | tt.Opaque | tt.Gather | tt.Histogram)
    )


def _warm(b: Builder, load: tt.Load, pointers: Value, mask: Value | None, exists: Value) -> None:
    hint = b.insert(WarmCache(pointers, restrict(b, mask, exists, pointers)))
    hint.location, hint.attrs["vector_widths"] = load.location, load.attrs["vector_widths"]


def _for_next_iteration(loop: scf.For) -> None:
    loads = [
        op
        for op in loop.body
        if isinstance(op, tt.Load)
        and _streams(op)
        and loop.contains(op.ptr)
        and all(map(_is_cheap, Lookahead(loop, _addressing(op)).ops))
    ]
    if not loads:
        return

    def emit(iteration: Iteration) -> Sequence[Value]:
        for load in loads if iteration.number != 0 else ():
            _warm(iteration.b, load, iteration[load.ptr], load.mask and iteration[load.mask], iteration.exists)
        return ()

    assert loads[0].next is not None
    Lookahead(loop, [value for load in loads for value in _addressing(load)]).expand(LOOP_DISTANCE, loads[0].next, emit)


def _for_later_program(function: tt.Func) -> None:
    varying: dict[Value, bool] = {}  # the values that can be computed for another program, and whether they differ
    for op in function.body:
        if _is_cheap(op) and all(value in varying or value.op is None for value in op.operands):
            is_id = isinstance(op, tt.ProgramId) and op.axis == 0
            varying.update(dict.fromkeys(op.results, is_id or any(map(varying.get, op.operands))))
    loads = [
        op
        for op in function.body
        if isinstance(op, tt.Load) and _streams(op) and varying.get(op.ptr) and set(_addressing(op)) <= varying.keys()
    ]
    if not loads:
        return
    size = sum(load.data_type.size * load.data_type.itemsize for load in loads)
    later: dict[Value, Value] = {}
    b = Builder.after(loads[0])
    distance = arith.constant(b, max(1, BYTES_AHEAD // size))
    program = b(arith.AddI(b(tt.ProgramId(0)), distance))
    exists = b(arith.CmpI("ult", program, b(tt.NumPrograms(0))))

    def again(value: Value) -> Value:
        if value.op is not None and value not in later:
            if isinstance(value.op, tt.ProgramId) and value.op.axis == 0:
                return program
            for operand in value.op.operands:
                later[operand] = again(operand)
            b.insert(value.op.clone(later))
        return later.get(value, value)

    for load in loads:
        _warm(b, load, again(load.ptr), load.mask and again(load.mask), exists)
