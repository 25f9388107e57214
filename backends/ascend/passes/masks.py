"""Gives an access the mask of a box, which one copy can move, where that changes no result."""

from __future__ import annotations

from collections.abc import Iterator

from tritium.backends.ascend.passes.access_plans import Assumptions
from tritium.ir.core import Builder, Module, Op, Value, i32, i64, register_pass
from tritium.ir.tile import arith, build, tt
from tritium.ir.tile.access import AccessAnalysis
from tritium.ir.tile.access.ranges import Ranges
from tritium.ir.tile.folds.tensors import is_uniform, uniform_as
from tritium.ir.tile.passes import dce

_LANE_BY_LANE = (arith.Uniform, arith.Compare, arith.Cast, arith.Select)
_NEUTRAL = {"max": (-1, 0), "min": (1, -1), "umax": (0, 0), "umin": (0, -1)}
"""By kind of atomic, the operand that leaves memory as it is: so many times the top bit's weight, and so much more."""

_Operands = dict[str, Value | None]


def terms(mask: Value, kind: type[arith.Binary]) -> list[Value]:
    return [term for part in mask.op.operands for term in terms(part, kind)] if isinstance(mask.op, kind) else [mask]


def _as_multiple(value: Value) -> tuple[Value, int, int] | None:
    """`x`, `factor` and `addend`, if the value is `x * factor + addend`."""
    op, addend = value.op, 0
    if isinstance(op, arith.AddI) and (number := arith.constant_of(op.rhs)) is not None:
        op, addend = op.lhs.op, int(number)
    factor = arith.constant_of(op.rhs) if isinstance(op, arith.MulI) else None
    return (op.operands[0], int(factor), addend) if op and factor and factor > 1 and abs(addend) < 2**30 else None


def _divide_through(op: arith.CmpI, ranges: Ranges, assumptions: Assumptions) -> None:
    if op.predicate not in ("slt", "sle") or op.lhs.type.element is not i32 or not is_uniform(op.rhs):
        return
    if (multiple := _as_multiple(op.lhs)) is None:
        return
    x, factor, addend = multiple
    exact = [ranges.interval(value) for value in (x, op.lhs)]
    if None in exact:
        return
    assumptions.guards += [guard for interval in exact if interval for guard in interval.guards]
    b = Builder.before(op)
    room = build.resize(b, uniform_as(b, op.rhs, ()), i64)
    room = build.with_constant(b, arith.SubI, room, addend - (op.predicate == "sle"))
    rounds_up = build.compare(b, "sgt", build.with_constant(b, arith.RemSI, room, factor), 0)
    limit = b(arith.AddI(build.with_constant(b, arith.DivSI, room, factor), build.resize(b, rounds_up, i64, False)))
    op.replace_with(b(arith.CmpI("slt", x, build.splat(b, build.resize(b, limit, i32), x.type.shape))))


def _mask_of_readers(load: tt.Load) -> Value | None:
    """The mask of the stores that a load ends in, lane for lane, if they share one and nothing else reads it."""
    masks, seen, pending = set[Value | None](), {load.result}, [load.result]
    while pending:
        value = pending.pop()
        for user in value.users:
            if isinstance(user, tt.Store) and user.parent is load.parent and value not in (user.ptr, user.mask):
                masks.add(user.mask)
            elif not isinstance(user, _LANE_BY_LANE):
                return None
            elif user.result not in seen:
                seen.add(user.result)
                pending.append(user.result)
    return masks.pop() if len(masks) == 1 else None


def _hoist(value: Value, place: Op) -> bool:
    """Computes a value before an op of its region, unless it takes more than arithmetic that comes later."""
    later, op = set[Op](), place
    while op is not None:
        later.add(op)
        op = op.next  # type: ignore[assignment]
    needed, pending = set[Op](), [value]
    while pending:
        if (maker := pending.pop().op) in later - needed and maker:
            if not maker.is_pure or maker.regions or not maker.is_speculatable:
                return False
            needed.add(maker)
            pending += maker.operands
    for maker in [op for op in place.parent if op in needed]:
        maker.move_before(place)
    return True


def _narrowed_loads(kernel: tt.Func) -> Iterator[tuple[tt.Access, _Operands]]:
    for load in list(kernel.body.find(tt.Load)):
        choices = terms(load.mask, arith.OrI) if load.mask else []
        if not load.result.type.shape or load.is_volatile or len(choices) == 1:
            continue
        mask = _mask_of_readers(load)
        if mask and (not choices or set(choices) & set(terms(mask, arith.AndI))) and _hoist(mask, load):
            yield load, {"mask": mask}


def _is_negation(value: Value, of: Value) -> bool:
    op = value.op
    if isinstance(op, arith.CmpI) and isinstance(of.op, arith.CmpI) and op.operands == of.op.operands:
        return {op.predicate, of.op.predicate} == {"slt", "sge"}
    return isinstance(op, arith.XOrI) and op.lhs is of and arith.constant_of(op.rhs) == 1


def _address(pointer: Value) -> Value:
    return _address(pointer.op.src) if isinstance(pointer.op, tt.Bitcast) else pointer


def _widened_atomics(kernel: tt.Func) -> Iterator[tuple[tt.Access, _Operands]]:
    """A float's `atomic_max` is two atomics on integers, of which one takes the lanes that the other leaves."""
    atomics = list(kernel.body.find(tt.AtomicRMW))
    for pair in zip(atomics, atomics[1:], strict=False):
        first, second = pair
        if not (first.mask and second.mask and first.kind in _NEUTRAL and second.kind in _NEUTRAL):
            continue
        if first.parent is not second.parent or _address(first.ptr) is not _address(second.ptr):
            continue
        if first.value.type is not second.value.type or first.value.type.size == 1:
            continue
        sides = terms(first.mask, arith.AndI), terms(second.mask, arith.AndI)
        shared = [term for term in sides[0] if term in sides[1]]
        own = [[term for term in side if term not in shared] for side in sides]
        if list(map(len, own)) != [1, 1] or not _is_negation(own[0][0], own[1][0]):
            continue
        for op, (takes_part,) in zip(pair, own, strict=True):
            b = Builder.before(op)
            tops, more = _NEUTRAL[op.kind]
            neutral = arith.constant(b, (tops << op.value.type.bits - 1) + more, op.value.type)
            yield op, {"mask": build.all_of(b, shared), "value": b(arith.Select(takes_part, op.value, neutral))}


def _exchange(op: tt.Access, operands: _Operands) -> None:
    for name, value in operands.items():
        operands[name] = getattr(op, name)
        setattr(op, name, value)


@register_pass("npu-square-masks")
def square_masks(module: Module, assumptions: Assumptions | None = None) -> None:
    """Rewords three kinds of mask.

    2 * i < n                                      ->    i < ceil(n / 2)
    store(q, f(load(p)), m)                        ->    store(q, f(load(p, m)), m)
    atomic_max(p, x, c); atomic_umin(p, x, not c)  ->    atomic_max(p, where(c, x, least)); atomic_umin(p, ...)
    """
    kernel, assumptions = tt.kernel_of(module), assumptions or Assumptions()
    ranges = Ranges(kernel, assumptions.speculate)
    for op in [op for op in kernel.body.find(arith.CmpI) if op.result.type.shape]:
        _divide_through(op, ranges, assumptions)
    changes = [*_narrowed_loads(kernel), *_widened_atomics(kernel)]
    for access, operands in changes:
        _exchange(access, operands)
    analysis = AccessAnalysis(kernel, assumptions.speculate)
    boxes = [analysis.box(access) if access.ptr.type.shape else None for access, _ in changes]
    for (access, operands), box in zip(changes, boxes, strict=True):
        if box is None or not all(d.stride for d in box.dimensions if d.size > 1):
            _exchange(access, operands)
    dce(module)
