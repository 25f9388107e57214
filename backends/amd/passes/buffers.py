"""Turns accesses through pointers into buffer accesses, which take 32-bit offsets and need no branch for a mask.

    %p = tt.addptr (splat %x), %i          %o = arith.addi (splat BIAS), (arith.muli %i, 4)
    %v = tt.load %p, %mask           =>    %v = amdg.buffer_load %x, %o, %mask

Offsets are computed modulo 2^32. That is exact whenever the address lies near the argument, and a launch guard sees to
that, argument by argument. An offset that no launch can bound keeps its pointers (see `distances`).
"""

from __future__ import annotations

from tritium.backends.amd.ops import (
    BUFFER_BIAS,
    BUFFER_LIMIT,
    Advance,
    BufferCopy,
    BufferLoad,
    BufferStore,
    DirectCopy,
    Nearby,
    Reaches,
    Uniform,
)
from tritium.ir.core import Builder, Module, Op, PointerType, Value, erase_dead, i8, i32, register_pass
from tritium.ir.expressions import storage_bytes
from tritium.ir.gpu import ttg
from tritium.ir.gpu.accesses.masks import apply_other
from tritium.ir.gpu.assignment.preferences import ties
from tritium.ir.tile import arith, build, scf, tt
from tritium.ir.tile.access.assumptions import assume

_MOVES = (tt.Splat, tt.Broadcast, tt.ExpandDims, tt.Reshape, tt.Trans, tt.Bitcast, ttg.ConvertLayout, arith.Select)
_CONTROL = (scf.For, scf.While, scf.Yield, scf.Condition)
_Parts = tuple[tt.Splat, Value, int]
"""A single pointer, a tensor of offsets from it, and their unit."""
_FEW_BYTES = 16
"""For one vector, an addition in each lane costs less than a new descriptor."""


@register_pass("amd-use-buffers", takes=ttg.Phase.ORDERED)
def use_buffers(module: Module, plain_pointers: int = 0) -> None:
    """Addresses global memory through buffer descriptors, but for the arguments whose bits `plain_pointers` has."""
    kernel = tt.kernel_of(module)
    ops, reaches = list(kernel.body.walk()), dict(Reaches.of(module).distances)
    del module.attrs[Reaches.key]
    groups = [tuple(group) for op in ops for group in ties(op) if _is_pointer(group[0])]
    for argument in kernel.body.args:
        if isinstance(argument.type, PointerType) and argument.users and not plain_pointers >> argument.index & 1:
            family = _family(argument, groups)
            if not (_is_closed(family, argument, groups) and _gains(family, ttg.KernelInfo.of(module).warps)):
                continue
            users = [op for op in ops if op.is_attached and not family.isdisjoint(op.operands)]
            if argument.index in reaches:
                _convert(argument, family, users)
            elif not _convert_nearby(users):
                continue
            guards = (
                size <= BUFFER_LIMIT for size in (storage_bytes(argument.index), *reaches.get(argument.index, ()))
            )
            assume(module, guards, "plain_pointers", plain_pointers | 1 << argument.index)
    erase_dead(kernel.body)


def _is_pointer(value: Value) -> bool:
    return isinstance(value.type.element, PointerType)


def _family(argument: Value, groups: list[tuple[Value, ...]]) -> set[Value]:
    """The argument and the pointers that are computed from it."""
    family, pending = set(), [argument]
    while pending:
        if (value := pending.pop()) not in family:
            family.add(value)
            pending += [user.result for user in value.users if isinstance(user, (tt.AddPtr, *_MOVES))]
            for group in groups:
                if value in group:
                    pending += [other for other in group if not isinstance(other.op, (tt.AddPtr, *_MOVES))]
    return family


def _is_closed(family: set[Value], argument: Value, groups: list[tuple[Value, ...]]) -> bool:
    """Whether the family never mixes with other pointers, and serves only for accesses that a buffer can make."""

    def is_plain_use(user: Op, value: Value) -> bool:
        if isinstance(user, tt.Load):
            return not user.is_volatile and user.cache != "cv" and user.other is not value
        if isinstance(user, tt.Store):
            return user.cache != "wt" and user.value is not value
        if isinstance(user, _MOVES):
            return _is_pointer(user.result) and all(x in family for x in user.operands if _is_pointer(x))
        return isinstance(user, (tt.AddPtr, DirectCopy, *_CONTROL))

    def is_derived(value: Value) -> bool:
        owner = value.op or value.region.owner
        return value is argument or isinstance(owner, (tt.AddPtr, scf.If, *_MOVES, *_CONTROL))

    return all(family.issuperset(group) or family.isdisjoint(group) for group in groups) and all(
        is_derived(value) and all(is_plain_use(user, value) for user in value.users) for value in family
    )


def _gains(family: set[Value], warps: int) -> bool:
    """Not if it serves only scalars that need no branch. LLVM can load those into scalar registers."""
    accesses = (user for value in family for user in value.users if isinstance(user, tt.Load | tt.Store | DirectCopy))
    return any(op.mask or op.ptr.type.shape or (isinstance(op, tt.Store) and warps > 1) for op in accesses)


def _convert(argument: Value, family: set[Value], users: list[Op]) -> None:
    strides = {op: op.pointee.itemsize for op in users if isinstance(op, tt.AddPtr)}
    parts = {op: found for op in users if Nearby.find(op) and (found := _moving_parts(op.operands[0]))}
    argument.replace_with(arith.constant(Builder.after_value(argument), BUFFER_BIAS, i32))
    for value in family - {argument}:
        value.type = value.type.with_element(i32)
    for op in users:
        b = Builder.before(op)
        place = _from_own_pointer(b, argument, *parts[op]) if op in parts else (argument, op.operands[0])
        if isinstance(op, tt.AddPtr):
            op.replace_with(b(arith.AddI(op.ptr, _in_bytes(b, op.offset, strides[op]))))
        elif isinstance(op, tt.Splat) and isinstance(op.src.region.owner, scf.For):
            op.src = b(Advance(op.src))
        elif isinstance(op, tt.Bitcast):
            op.replace_with(op.src)
        else:
            _access(op, *place)


def _convert_nearby(users: list[Op]) -> bool:
    """Gives each access that its author made a buffer access a descriptor at its own pointer, wherever that leads."""
    parts = {op: found for op in users if Nearby.find(op) and (found := _parts(op.operands[0]))}
    for op, (single, offsets, unit) in parts.items():
        _access(op, Builder.before(op)(Uniform(single.src)), _from_bias(offsets, unit))
    return bool(parts)


def _access(op: Op, base: Value, offsets: Value) -> None:
    """Replaces an access through pointers by one through the descriptor of `base`."""
    b = Builder.before(op)
    if isinstance(op, tt.Load):
        apply_other(op)
        load = BufferLoad(base, offsets, *_split_mask(b, op.mask), op.cache in ("cg", "cs"), op.result.type)
        load.attrs = op.attrs
        op.replace_with(b(load))
    elif isinstance(op, tt.Store):
        store = b.insert(BufferStore(base, offsets, *_split_mask(b, op.mask), op.cache == "cs", op.value))
        store.attrs = op.attrs
        op.erase()
    elif isinstance(op, DirectCopy):
        copy = b.insert(BufferCopy(base, offsets, *_split_mask(b, op.mask), op.streaming, op.buffer))
        copy.attrs = op.attrs
        op.erase()


def _parts(pointers: Value) -> _Parts | None:
    if isinstance(pointers.op, tt.AddPtr) and isinstance(single := pointers.op.ptr.op, tt.Splat):
        return single, pointers.op.offset, pointers.op.pointee.itemsize
    return None


def _moving_parts(pointers: Value) -> _Parts | None:
    """The parts, if a loop moves only the single pointer, and a lane has many offsets."""
    if parts := _parts(pointers):
        single, offsets, unit = parts
        loop, is_fixed = single.src.region.owner, offsets.region is not single.src.region
        if isinstance(loop, scf.For | scf.While) and is_fixed and len(offsets.type.layout.indices) * unit > _FEW_BYTES:
            return parts
    return None


def _from_own_pointer(b: Builder, argument: Value, single: tt.Splat, offsets: Value, unit: int) -> tuple[Value, Value]:
    """The descriptor moves with the pointer, so the loop adds nothing to each lane's offsets."""
    distance = build.with_constant(b, arith.SubI, single.src, BUFFER_BIAS)
    start = b(tt.AddPtr(b(tt.Bitcast(argument, PointerType(i8))), b(Uniform(distance))))
    return start, _from_bias(offsets, unit)


def _from_bias(offsets: Value, unit: int) -> Value:
    b = Builder.after_value(offsets)
    return build.with_constant(b, arith.AddI, _in_bytes(b, offsets, unit), BUFFER_BIAS)


def _in_bytes(b: Builder, offset: Value, stride: int) -> Value:
    if isinstance(offset.op, tt.Splat) and isinstance(offset.op.src.region.owner, scf.For):
        return b(tt.Splat(b(Advance(_in_bytes(b, offset.op.src, stride))), offset.type.with_element(i32)))
    type, bits = offset.type.with_element(i32), offset.type.bits
    if bits != 32:
        offset = b((arith.TruncI if bits > 32 else arith.ExtSI if bits > 1 else arith.ExtUI)(offset, type))
    return b(arith.MulI(offset, arith.constant(b, stride, type)))


def _split_mask(b: Builder, mask: Value | None) -> tuple[Value | None, Value | None]:
    """A mask as the conjunction of a tensor and a scalar, either of which may be missing."""
    if mask is None or not mask.type.shape:
        return None, mask
    if isinstance(mask.op, tt.Splat):
        return None, mask.op.src
    if isinstance(mask.op, arith.AndI):
        parts = zip(*(_split_mask(b, operand) for operand in mask.op.operands), strict=True)
        tensor, scalar = (b(arith.AndI(x, y)) if x and y else x or y for x, y in parts)
        if scalar:
            return tensor, scalar
    return mask, None
