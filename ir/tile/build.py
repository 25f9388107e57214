"""Short ways to build common groups of tile ops, for rewrites."""

from __future__ import annotations

from collections.abc import Callable, Iterable, Sequence

from tritium.ir.core import Builder, Region, Type, Value, i1
from tritium.ir.tile import arith, tt


def splat(b: Builder, scalar: Value, shape: Sequence[int]) -> Value:
    return b(tt.Splat(scalar, scalar.type.with_shape(shape))) if shape else scalar


def broadcast(b: Builder, value: Value, shape: Sequence[int]) -> Value:
    """A scalar, or a tensor of the same rank, repeated to `shape`."""
    if value.type.shape == tuple(shape):
        return value
    return b(tt.Broadcast(value, value.type.with_shape(shape))) if value.type.shape else splat(b, value, shape)


def reshape(b: Builder, value: Value, shape: Sequence[int]) -> Value:
    if value.type.shape == tuple(shape):
        return value
    if not value.type.shape:
        return splat(b, value, shape)
    return b(tt.Reshape(value, value.type.with_shape(shape)) if shape else tt.Unsplat(value))


def move_axis(b: Builder, value: Value, old: int, new: int) -> Value:
    order = list(range(value.type.rank))
    order.insert(new % len(order), order.pop(old))
    return value if order == sorted(order) else b(tt.Trans(value, tuple(order)))


def along(b: Builder, vector: Value, dim: int, shape: Sequence[int]) -> Value:
    """A tensor of `shape` that varies as `vector` does along `dim`, and along no other dimension."""
    for axis in range(len(shape)):
        if axis != dim:
            vector = b(tt.ExpandDims(vector, axis))
    return broadcast(b, vector, shape)


def indices(b: Builder, dim: int, shape: Sequence[int]) -> Value:
    """Each element's position along `dim`."""
    return along(b, b(tt.MakeRange(0, shape[dim])), dim, shape)


def resize(b: Builder, value: Value, element: Type, signed: bool = True) -> Value:
    """Integers in another width."""
    if value.type.element is element:
        return value
    kind = arith.TruncI if element.bits < value.type.bits else arith.ExtSI if signed else arith.ExtUI
    return b(kind(value, value.type.with_element(element)))


def convert_float(b: Builder, value: Value, element: Type) -> Value:
    """Floats in another format, rounded to nearest."""
    old, new = value.type.element, value.type.with_element(element)
    if old is element:
        return value
    if 8 in (old.bits, element.bits) or old.bits == element.bits:
        return b(tt.FpToFp(value, new, "rtne" if element.bits <= old.bits else None))
    return b((arith.ExtF if element.bits > old.bits else arith.TruncF)(value, new))


def bitcast(b: Builder, value: Value, element: Type) -> Value:
    return value if value.type.element is element else b(tt.Bitcast(value, value.type.with_element(element)))


def with_constant(b: Builder, kind: type[arith.Binary], value: Value, number: int | float) -> Value:
    return b(kind(value, arith.constant(b, number, value.type)))


def compare(b: Builder, predicate: arith.IntPredicate, value: Value, number: int) -> Value:
    return b(arith.CmpI(predicate, value, arith.constant(b, number, value.type)))


def all_of(b: Builder, masks: Iterable[Value | None]) -> Value | None:
    """The conjunction of the masks that are there."""
    result = None
    for mask in masks:
        if mask is not None:
            assert mask.type.element is i1
            result = mask if result is None else b(arith.AndI(result, mask))
    return result


def reduce(b: Builder, value: Value, axis: int, combine: Callable[[Value, Value], arith.Binary]) -> Value:
    with b.inside(Region([value.type.element] * 2)) as combiner:
        b.insert(tt.ReduceReturn([b(combine(*combiner.args))]))
    return b(tt.Reduce([value], axis, combiner))
