"""Rewords the handovers of tiles that Huawei's compiler fails on: by loops, by branches, to atomics and to products."""

from __future__ import annotations

from collections.abc import Callable, Sequence
from itertools import zip_longest
from typing import TypeVar

from tritium.backends.ascend import npu
from tritium.backends.ascend.passes.loops import TileBuilder, each_index, element_at, tabulate
from tritium.backends.ascend.passes.narrowing import through_vector_unit
from tritium.ir.core import Builder, Module, Op, Region, Type, Value, register_pass
from tritium.ir.tile import arith, build, flow, scf, tt
from tritium.ir.tile.folds.tensors import is_uniform

OpT = TypeVar("OpT", bound=Op)


def _hoist_condition(loop: scf.While) -> scf.While:
    """Tiles come first: Huawei's compiler pairs a loop's operands with its results by position."""
    b = Builder.before(loop)
    go, *state = b.inline(loop.before, list(loop.inits))
    order = sorted(range(len(state)), key=lambda position: not state[position].type.shape)
    types = [state[position].type for position in order]

    def as_written(values: Sequence[Value]) -> list[Value]:
        return [values[order.index(position)] for position in range(len(order))]

    with b.inside(Region([*types, go.type])) as before:
        b.insert(scf.Condition(before.args[-1], before.args[:-1]))
    with b.inside(Region(types)) as after:
        goes_on, *following = b.inline(loop.before, list(b.inline(loop.after, as_written(after.args))))
        b.insert(scf.Yield([*(following[position] for position in order), goes_on]))
    hoisted = b.insert(scf.While([*(state[position] for position in order), go], before, after))
    hoisted.attrs.update(loop.attrs)
    loop.replace_with(*as_written(hoisted.results))
    return hoisted


@register_pass("npu-hoist-while-conditions")
def hoist_while_conditions(module: Module) -> None:
    """Evaluates a condition that touches memory once before its loop, and again at the end of each round.

    while test(): body    ->    go = test(); while go: body; go = test()
    """
    for loop in reversed(list(module.body.find(scf.While))):
        if any(loop.before.find(npu.Copy)):
            _hoist_condition(loop)


def _copy(b: Builder, value: Value, home: Value | None = None) -> Value:
    """A tile in its home, or without one in a buffer of its own."""
    return b(npu.Overwrite(value, home or b(arith.Poison(value.type)))) if value.type.shape else value


def _yield_copies(region: Region, homes: Sequence[Value] = ()) -> None:
    end = region.terminator
    b = Builder.before(end)
    values = [_copy(b, value) if value in homes else value for value in end.operands]  # Two may change places.
    b.insert(scf.Yield([_copy(b, value, home) for value, home in zip_longest(values, homes)]))
    end.erase()


def _with_tiles(module: Module, kind: type[OpT]) -> list[OpT]:
    """Inner ones first."""
    ops = [op for op in module.body.find(kind) if npu.PIECEWISE not in op.attrs]
    return [op for op in reversed(ops) if any(value.type.shape for value in (*op.operands, *op.results))]


def _lines(type: Type) -> list[int]:
    return [size for size in type.shape if size > 1]


def _has_short_rows(type: Type) -> bool:
    sizes = _lines(type)
    return len(sizes) > 1 and sizes[-1] * type.bits % (8 * npu.ALIGNMENT) != 0


def _reshape_by_element(b: Builder, value: Value, type: Type) -> Value:
    """To rank 1 or from it. Huawei's compiler would move a plain reshape away, or pad both of its sides."""
    tile, shape = TileBuilder(b, type), max(type.shape, value.type.shape, key=len)
    with each_index(b, shape, [tile]) as index:
        flat = index[0]
        for size, position in zip(shape[1:], index[1:], strict=True):
            flat = b(arith.AddI(build.with_constant(b, arith.MulI, flat, size), position))
        source, target = (index, [flat]) if type.rank == 1 else ([flat], index)
        tile.set(target, element_at(b, value, source, 0))
    return tile.finish()


def _flatten(op: Op, slot: flow.Slot) -> None:
    type = slot.values[0].type
    flat = type.with_shape([type.size])
    for value in slot.values:
        users, value.type = set(value.users), flat
        if users:
            value.replace_with(_reshape_by_element(Builder.after_value(value), value, type), where=users.__contains__)
    handovers = flow.handovers(op, flow.slot_of(slot.values[0]) or slot)
    flow.set_sources(op, slot, [_reshape_by_element(Builder.before(end), source, flat) for end, source in handovers])


def flatten_short_rows(module: Module) -> bool:
    """Hands tiles whose rows are not aligned through loops and branches as vectors, and says whether there were any.

    Huawei's compiler pads such rows, and does not always agree with itself on the two sides of a handover.
    """
    found = [(op, slot) for kind in flow.CONTROL for op in _with_tiles(module, kind) for slot in flow.slots(op)]
    found = [(op, slot) for op, slot in found if _has_short_rows(slot.values[0].type)]
    for op, slot in found:
        _flatten(op, slot)
    return bool(found)


def pin_while_loops(module: Module) -> bool:
    """Keeps each tile that goes round a `while` loop in one buffer, and says whether there was any.

    x = first; while go: x = f(x)    ->    x = copy(first); while go: x[:] = f(x)

    Huawei's planner frees a buffer that the loop hands to its next round, and pads one end of that handover alone.
    """
    loops = _with_tiles(module, scf.While)
    for loop in map(_hoist_condition, loops):
        loop.inits = [_copy(Builder.before(loop), first) for first in loop.inits]
        _yield_copies(loop.after, loop.after.args)
    return bool(loops)


def pin_other_handovers(module: Module) -> bool:
    """Likewise for `for` loops, and for the tiles that an `if` chooses."""
    ops = [*_with_tiles(module, scf.For), *_with_tiles(module, scf.If)]
    for op in ops:
        if isinstance(op, scf.For):
            op.inits = [_copy(Builder.before(op), first) for first in op.inits]
        for region in op.regions:
            _yield_copies(region, op.carried if isinstance(op, scf.For) else ())
    return bool(ops)


def pin_atomic_operands(module: Module) -> bool:
    """Takes what an atomic adds through the vector unit.

    Huawei's compiler would send a part of a product to L1, and take a part of a load before its bounds are known.
    """
    atomics = [op for op in module.body.find(npu.CopyOut) if op.combine != "none"]
    for op in atomics:
        op.value = _copy(Builder.before(op), op.value)
    return bool(atomics)


def _pin_factors(module: Module, is_chosen: Callable[[Value], bool]) -> bool:
    dots = [op for op in module.body.find(tt.Dot) if is_chosen(op.a) or is_chosen(op.b)]
    for op in dots:
        op.a, op.b = (_copy(Builder.before(op), x) if is_chosen(x) else x for x in (op.a, op.b))
    return bool(dots)


def pin_reshaped_factors(module: Module) -> bool:
    """Copies a product's factor that is reshaped. Huawei's compiler would copy it to L1 in its first shape."""
    return _pin_factors(module, lambda factor: isinstance(factor.op, tt.Reshape))


def pin_repetitions(module: Module) -> bool:
    """Writes out the tiles that repeat a row or a scalar, where Huawei's compiler would fold that into what follows.

    It then mistypes a difference of two such tiles, a cast of one, and a product with one for a factor.
    """
    tiles = [op.result for op in module.body.find(tt.Broadcast)]
    tiles += [op.src for op in module.body.find(arith.Cast) if op.src.type.shape and is_uniform(op.src)]
    for tile in dict.fromkeys(tiles):
        through_vector_unit(tile)
    return _pin_factors(module, is_uniform) or bool(tiles)


def rearrange_short_rows(module: Module) -> None:
    """Reshapes, transposes and narrows element by element where either side has rows that are not aligned.

    Huawei's compiler pads such rows, at times a thousandfold, and may find no padding that suits both sides.
    """
    for op in [op for op in module.body.walk() if isinstance(op, tt.Reshape | tt.Trans | arith.TruncI)]:
        b, value, wanted = Builder.before(op), op.src, op.result.type
        if not (_has_short_rows(value.type) or _has_short_rows(wanted)):
            continue
        if not isinstance(op, tt.Reshape):
            op.replace_with(_by_element(b, op.result))
        elif _lines(value.type) != _lines(wanted):
            for type in (value.type.with_shape([value.type.size]), wanted):
                value = value if value.type is type else _reshape_by_element(b, value, type)
            op.replace_with(value)


def _by_element(b: Builder, value: Value) -> Value:
    return tabulate(b, [value.type], lambda index: [element_at(b, value, index, 1)])[0]
