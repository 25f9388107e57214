"""Folds that do work on as few elements as can be, and merge rearrangements."""

from __future__ import annotations

from tritium.ir.core import Builder, Op, Outcome, Value
from tritium.ir.tile import arith, build, tt
from tritium.ir.tile.folds.matching import Folds, producer

rules = Folds()


def is_uniform(value: Value) -> bool:
    return not value.type.shape or isinstance(value.owner, arith.Constant) or bool(producer(value, tt.Splat))


def uniform_as(b: Builder, value: Value, shape: tuple[int, ...]) -> Value:
    """A value that `is_uniform`, in another shape."""
    if isinstance(value.owner, arith.Constant):
        return b(arith.Constant(value.owner.value, value.type.with_shape(shape)))
    return build.splat(b, value.owner.src if isinstance(value.owner, tt.Splat) else value, shape)


@rules.on_unhinted(tt.Splat, tt.Unsplat, tt.ExpandDims, tt.Broadcast, tt.Reshape, tt.Trans, tt.Split, tt.ExtractSlice)
def rearrange_uniform(op: tt.Rearrange | tt.ExtractSlice, b: Builder) -> Outcome:
    if isinstance(op.src.owner, arith.Constant) or producer(op.src, tt.Splat):
        return [uniform_as(b, op.src, result.type.shape) for result in op.results]
    return None


@rules.on(tt.MakeRange)
def one_element(op: tt.MakeRange, b: Builder) -> Outcome:
    return arith.constant(b, op.start, op.result.type) if op.result.type.size == 1 else None


@rules.on_unhinted(tt.Broadcast, tt.Reshape)
def merge_repeated(op: tt.Broadcast | tt.Reshape, b: Builder) -> Outcome:
    if op.src.type is op.result_type:
        return op.src
    inner = producer(op.src, type(op))
    return b(type(op)(inner.src, op.result_type)) if inner else None


@rules.on_unhinted(tt.Reshape)
def expose_new_axes(op: tt.Reshape, b: Builder) -> Outcome:
    """A reshape that only inserts dimensions of size 1 is `expand_dims`, which analyses and layouts see through."""
    old, axes = list(op.src.type.shape), []
    for axis, size in enumerate(op.result_type.shape):
        if old and old[0] == size:
            old.pop(0)
        elif size == 1:
            axes.append(axis)
        else:
            return None
    if old:
        return None
    value = op.src
    for axis in axes:
        value = b(tt.ExpandDims(value, axis))
    return value


@rules.on_unhinted(tt.ExpandDims)
def broadcast_last(op: tt.ExpandDims, b: Builder) -> Outcome:
    inner = producer(op.src, tt.Broadcast)
    return b(tt.Broadcast(b(tt.ExpandDims(inner.src, op.axis)), op.result.type)) if inner else None


@rules.on_unhinted(tt.Trans)
def merge_transposes(op: tt.Trans, b: Builder) -> Outcome:
    if list(op.order) == sorted(op.order):
        return op.src
    inner = producer(op.src, tt.Trans)
    return b(tt.Trans(inner.src, tuple(inner.order[dim] for dim in op.order))) if inner else None


@rules.on(tt.Split)
def split_joined(op: tt.Split, b: Builder) -> Outcome:
    inner = producer(op.src, tt.Join)
    return inner.operands if inner else None


@rules.on_unhinted(tt.Join)
def join_split(op: tt.Join, b: Builder) -> Outcome:
    inner = producer(op.lhs, tt.Split)
    return inner.src if inner and list(op.operands) == inner.results else None


@rules.on_unhinted(tt.Join)
def join_twins(op: tt.Join, b: Builder) -> Outcome:
    """A broadcast can be had in any layout, whereas a join ties each pair to one thread."""
    if op.lhs is not op.rhs or not op.lhs.type.shape:
        return None
    return b(tt.Broadcast(b(tt.ExpandDims(op.lhs, op.lhs.type.rank)), op.result.type))


@rules.on_unhinted(tt.ExtractSlice, tt.InsertSlice)
def whole_slice(op: tt.Slice, b: Builder) -> Outcome:
    return op.src if op.src.type is op.result.type and set(op.strides) == {1} else None


@rules.on(tt.Fold)
def fold_one_element(op: tt.Fold, b: Builder) -> Outcome:
    if op.srcs[0].type.shape[op.axis] != 1:
        return None
    return [build.reshape(b, src, result.type.shape) for src, result in zip(op.srcs, op.results, strict=True)]


@rules.on_unhinted(Op)
def compute_before_repeating(op: Op, b: Builder) -> Outcome:
    """`f(splat x, splat y)` is `splat f(x, y)`, and likewise for broadcasts from one shape."""
    if not op.is_elementwise or op.regions or len(op.results) != 1 or isinstance(op, tt.Opaque):
        return None
    result = op.result.type
    if not result.shape or all(isinstance(operand.owner, arith.Constant) for operand in op.operands):
        return None
    sources: dict[Value, Value] = {}
    for operand in op.operands:
        if repeated := producer(operand, tt.Broadcast):
            sources[operand] = repeated.src
        elif not is_uniform(operand):
            return None
    shapes = {source.type.shape for source in sources.values()} or {()}
    if len(shapes) > 1:
        return None
    (shape,) = shapes
    uniform = {x: uniform_as(b, x, shape) for x in op.operands if x.type.shape and x not in sources}
    smaller = op.clone(sources | uniform)
    smaller.result.type = result.with_shape(shape)
    return build.broadcast(b, b(smaller), result.shape)


@rules.on(arith.AddF, arith.AddI)
def accumulate(op: arith.Binary, b: Builder) -> Outcome:
    """`dot(a, b, 0) + c` is `dot(a, b, c)`, which only reorders a sum.

    A dot that may accumulate imprecisely is left alone: its author adds outside it to keep the precision.
    """
    for product, addend in (op.operands, op.operands[::-1]):
        dot = producer(product, tt.Dot)
        if dot and arith.constant_of(dot.c) == 0 and not dot.max_num_imprecise_acc:
            if len(product.users) == 1 and addend is not product and _is_close(dot, op):
                fused = dot.clone()
                fused.c = addend
                return b(fused)
    return None


def _is_close(dot: tt.Dot, user: Op) -> bool:
    """Whether `dot` can move to `user` without keeping its operands alive through other dots."""
    op = dot.next
    while op is not None and op is not user and not isinstance(op, tt.Dot):
        op = op.next
    return op is user
