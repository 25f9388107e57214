"""Turns loads, stores and atomics into copies, as `access_plans` has decided."""

from __future__ import annotations

from functools import partial
from itertools import takewhile

from tritium.backends.ascend import npu
from tritium.backends.ascend.passes import copies, locks, rows
from tritium.backends.ascend.passes.access_plans import Assumptions, Plan, Planner, needs_lock
from tritium.backends.ascend.passes.copies import CopyOperands
from tritium.backends.ascend.passes.loops import TileBuilder, each_index, element_at, when
from tritium.backends.ascend.passes.pointers import Pointers
from tritium.backends.ascend.passes.shuffles import deinterleaved, interleaved
from tritium.ir.core import Builder, CompileError, Effect, Module, Op, Value, i1, i8, i64, register_pass
from tritium.ir.tile import arith, build, tt
from tritium.ir.tile.access import AccessAnalysis, Box, written_arguments
from tritium.ir.tile.access.aliasing import group_of
from tritium.ir.tile.folds.tensors import is_uniform, uniform_as
from tritium.ir.tile.phase import WITHOUT_LAYOUTS

_DENSE_STEPS = (2, 4)
"""A load in such steps is cheaper as the whole run, from which the vector unit takes every other element."""


@register_pass("npu-lower-accesses", takes=WITHOUT_LAYOUTS)
def lower_accesses(module: Module, assumptions: Assumptions | None = None, frugal: bool = False) -> None:
    """Replaces every access through pointers by copies between global memory and on-chip buffers.

    load(p + o + arange(64), o + arange(64) < n)    ->    alloc; fill; copy_in p[o], size clamp(n - o, 0, 64); freeze
    """
    _Lowering(tt.kernel_of(module), assumptions or Assumptions(), frugal).run()


class _Lowering:
    def __init__(self, function: tt.Func, assumptions: Assumptions, frugal: bool) -> None:
        self.function, analysis = function, AccessAnalysis(function, assumptions.speculate)
        self.pointers = Pointers(function, analysis)
        self.planner = Planner(analysis, self.pointers, assumptions, frugal)
        self.written = written_arguments(function)
        self.first_reads = set(() if npu.uses_cube(function) else takewhile(_only_reads, function.body))
        """The ops that run once, before any write or wait. Beside a product, several cores run them at any time."""

    def run(self) -> None:
        plans = self.planner.plan_all()
        self.pointers.flatten()
        views = {(plan.argument, plan.element) for plan in plans}
        # Last first: a plan refers to the results of earlier loads, which lowering them replaces.
        for plan in (plan for plan in reversed(plans) if not plan.is_merged):
            b = Builder.before(plan.op)
            aliases = [view for view in views if self._may_overlap(view[0], plan.argument)]
            if len(aliases) > 1 and self._may_change(plan.argument):
                # Huawei's compiler orders only the accesses that go through one parameter.
                b.insert(tt.Barrier())
            if plan.lanes:
                self._lower_lanes(b, plan)
            else:
                _replace(plan.op, self._lower(b, plan))
        self.pointers.finish()

    def _may_change(self, argument: Value | None) -> bool:
        return self.written is None or any(self._may_overlap(argument, other) for other in self.written)

    def _may_overlap(self, first: Value | None, second: Value | None) -> bool:
        return not (first and second) or group_of(self.function, first) == group_of(self.function, second)

    def _lower(self, b: Builder, plan: Plan) -> Value | None:
        op, memory = plan.op, self.pointers.memory(plan.argument, plan.element)
        if isinstance(op, npu.Reach):
            return self._view(b, plan, memory)
        data = [op.expected, op.value] if isinstance(op, tt.AtomicCAS) else [op.value] if hasattr(op, "value") else []
        data = [_as_stored(b, value) for value in data]
        if plan.box is not None:
            return self._by_box(b, plan, plan.box, memory, data)
        return (self._by_rows if plan.path == "rows" else self._by_elements)(b, plan, memory, data)

    def _offset(self, b: Builder, plan: Plan, index: list[Value]) -> Value:
        return self.pointers.index(b, element_at(b, plan.op.ptr, index, floats=True), plan.element)

    def _of_box(self, b: Builder, plan: Plan, box: Box, memory: Value) -> CopyOperands:
        start = arith.constant(b, 0, i64)
        if box.base is not plan.argument:
            start = self.pointers.index(b, self.pointers.integer(box.base), plan.element)
        return copies.of_box(b, memory, start, box)

    def _view(self, b: Builder, plan: Plan, memory: Value) -> Value:
        """The memory that a custom op is given."""
        tile = npu.buffer_type(plan.op.result).tile.with_element(plan.element)
        if not plan.shape:
            single = copies.of_element(b, memory, self._offset(b, plan, []))
            return b(npu.View(*single, npu.BufferType(tile, strides=[1])))
        strides = [(d.stride.constant or 0) if d.size > 1 else 1 for d in plan.box.dimensions] if plan.box else [0]
        if plan.box is None or not all(strides):
            hint = "pass one pointer, and the strides as numbers"
            raise CompileError(
                "a custom op takes a block of pointers only with constant strides", plan.op.location, hint
            )
        return b(npu.View(*self._of_box(b, plan, plan.box, memory), npu.BufferType(tile, strides=strides)))

    def _lower_lanes(self, b: Builder, plan: Plan) -> None:
        assert plan.box is not None
        copy = self._of_box(b, plan, plan.box, self.pointers.memory(plan.argument, plan.element))
        data = [_as_stored(b, op.value) for op in plan.lanes if isinstance(op, tt.Store)]
        is_partial, shape = copy.is_partial(b, plan.shape), (*plan.shape[:-1], 2 * plan.shape[-1])
        both = _transfer(b, plan, copy.with_gaps(b, 2, beyond=1), shape, data and [interleaved(b, data)], is_partial)
        for lane, op in enumerate(plan.lanes):
            b = Builder.before(op)
            _replace(op, both and _with_other(b, op, deinterleaved(b, both, lane), False))

    def _by_box(self, b: Builder, plan: Plan, box: Box, memory: Value, data: list[Value]) -> Value | None:
        dimensions, copy = box.dimensions, self._of_box(b, plan, box, memory)
        order = _contiguous_last(box)
        shape = tuple(dimensions[dim].size if dimensions[dim].stride else 1 for dim in order)
        is_cut = bool(box.conditions) or any(dimension.limits or dimension.floors for dimension in dimensions)
        copy, step = copy.permuted(order), dimensions[order[-1]].stride.constant
        is_partial = copy.is_partial(b, shape) if is_cut else None
        if step and step in _DENSE_STEPS and shape[-1] > 1 and plan.op.effects == Effect.READ:
            found = _transfer(b, plan, copy.with_gaps(b, step), (*shape[:-1], shape[-1] * step), [], is_partial)
            while found and found.type.shape != shape:
                found = deinterleaved(b, found, 0)
        else:
            found = _transfer(b, plan, copy, shape, [_permute(b, value, order) for value in data], is_partial)
        if found is None:
            return None
        found = _permute(b, found, [order.index(dim) for dim in range(len(order))])
        is_misread = any(dimension.floors for dimension in dimensions) or not _pads_with_zeros(plan.op)
        return _with_other(
            b, plan.op, found, found.type.shape != plan.shape or (is_misread and _feeds_dot(plan.op.result))
        )

    def _by_rows(self, b: Builder, plan: Plan, memory: Value, data: list[Value]) -> Value | None:
        op, analysis, width = plan.op, self.planner.rows, plan.shape[-1]
        mask: Value | None = getattr(op, "mask", None)
        extremes = rows.extremes(b, mask) if mask and not analysis.is_prefix(mask) else []
        # A branch skips a whole row, as Huawei's compiler crashes on a product's row that is all or nothing.
        skips = mask if mask and analysis.is_level(mask) else None
        buffer = b(npu.Alloc(npu.BufferType(plan.element.with_shape(plan.shape)))) if isinstance(op, tt.Load) else None
        if buffer and mask and not extremes:
            b.insert(npu.Fill(buffer, _padding(b, plan)))

        def move(index: list[Value]) -> None:
            offset, length = self._offset(b, plan, index), copies.number(b, width)
            if extremes:
                first, last = (build.resize(b, element_at(b, extreme, index[:-1]), i64) for extreme in extremes)
                length = copies.clamp(b, build.with_constant(b, arith.AddI, b(arith.SubI(last, first)), 1), width)
                offset, index = b(arith.AddI(offset, first)), [*index[:-1], first]
            elif mask and not skips:
                length = analysis.length(b, mask, index, width)
            copy = copies.of_row(b, memory, offset, index, width, length)
            if buffer:
                copy.copy_in(b, buffer)
            else:
                _transfer(b, plan, copy, plan.shape, data)

        with each_index(b, (*plan.shape[:-1], 1), []) as index:
            when(b, skips and element_at(b, skips, index), partial(move, index))
        if buffer is None:
            return None
        found, is_factor = b(npu.Freeze(buffer)), _feeds_dot(op.result)
        if is_factor and mask is None:
            found = b(npu.Overwrite(found, b(arith.Poison(found.type))))
        return _with_other(b, op, found, bool(extremes) or is_factor)

    def _by_elements(self, b: Builder, plan: Plan, memory: Value, data: list[Value]) -> Value | None:
        op, mask = plan.op, getattr(plan.op, "mask", None)
        padding = _padding(b, plan) if isinstance(op, tt.Load) or needs_lock(op) else None
        tiles = [TileBuilder(b, plan.element.with_shape(plan.shape))] if padding and plan.shape else []
        with each_index(b, plan.shape, tiles) as index:
            offset, elements = self._offset(b, plan, index), [element_at(b, value, index) for value in data]
            access = partial(self._one, b, plan, memory, offset, elements)
            found = when(b, mask and element_at(b, mask, index), access, padding)
            if tiles and found:
                tiles[0].set(index, found)
        return _with_other(b, op, tiles[0].finish(), False) if tiles else found

    def _one(self, b: Builder, plan: Plan, memory: Value, offset: Value, data: list[Value]) -> Value | None:
        """Accesses a single element."""
        is_fresh = not self._may_change(plan.argument) or (plan.op in self.first_reads and not plan.shape)
        if isinstance(plan.op, tt.Load) and not plan.op.is_volatile and is_fresh:
            return b(npu.LoadScalar(memory, offset))
        tiles = [build.splat(b, value, [1]) for value in data]
        found = _transfer(b, plan, copies.of_element(b, memory, offset), (1,), tiles)
        return found and b(npu.Element(found, [arith.constant(b, 0)]))


def _only_reads(op: Op) -> bool:
    return op.effects in (Effect.NONE, Effect.READ) and not op.regions and not getattr(op, "is_volatile", False)


def _replace(op: tt.Access, found: Value | None) -> None:
    if found is not None:
        is_boolean = op.result.type.element is i1
        op.result.replace_with(build.compare(Builder.before(op), "ne", found, 0) if is_boolean else found)
    op.erase()


def _contiguous_last(box: Box) -> list[int]:
    """The order of dimensions that the copy engine wants. Those of one element stay, so a column is not transposed."""
    strides = [dimension.stride.constant for dimension in box.dimensions]
    moving = [dim for dim, dimension in enumerate(box.dimensions) if dimension.size > 1 and dimension.stride]
    if not any(strides[dim] == 1 for dim in moving[:-1]):
        return list(range(len(strides)))
    is_known = None not in (strides[dim] for dim in moving)
    chosen = iter(sorted(moving, key=lambda dim: -(strides[dim] or 0) if is_known else strides[dim] == 1))
    return [next(chosen) if dim in moving else dim for dim in range(len(strides))]


def _as_stored(b: Builder, value: Value) -> Value:
    return build.resize(b, value, i8, signed=False) if value.type.element is i1 else value


def _permute(b: Builder, value: Value, order: list[int]) -> Value:
    return value if order == sorted(order) else b(tt.Trans(value, tuple(order)))


def _padding(b: Builder, plan: Plan) -> Value:
    """The scalar that masked elements get, as far as one scalar can say."""
    other = getattr(plan.op, "other", None)
    is_scalar = other is not None and is_uniform(other)
    return _as_stored(b, uniform_as(b, other, ())) if other and is_scalar else arith.constant(b, 0, plan.element)


def _with_other(b: Builder, op: tt.Access, found: Value, always: bool) -> Value:
    """Gives what was read the access's shape, and `other` where the mask is false unless padding has done so."""
    mask, other = getattr(op, "mask", None), getattr(op, "other", None)
    found = build.broadcast(b, found, op.ptr.type.shape)
    if mask is None or not (always or (other and not is_uniform(other))):
        return found
    return b(arith.Select(mask, found, _as_stored(b, other) if other else arith.constant(b, 0, found.type)))


def _pads_with_zeros(op: tt.Access) -> bool:
    other = getattr(op, "other", None)
    return other is None or arith.constant_of(other) == 0


def _feeds_dot(value: Value) -> bool:
    """Huawei's compiler takes a copy's sizes for those of the product that it feeds, and the rest for zeros."""
    views = [user.result for user in value.users if isinstance(user, tt.Trans | tt.Reshape | tt.ExpandDims)]
    return any(isinstance(user, tt.Dot) for user in value.users) or any(map(_feeds_dot, views))


def _transfer(
    b: Builder,
    plan: Plan,
    copy: CopyOperands,
    shape: tuple[int, ...],
    data: list[Value],
    is_partial: Value | None = None,
) -> Value | None:
    """Does an access by one copy, or under the lock by two, and gives what it read."""
    op = plan.op
    if not isinstance(op, tt.Load) and not needs_lock(op):
        copy_out = copy.copy_out(b, data[0])
        if isinstance(op, tt.AtomicRMW):
            copy_out.combine = op.kind  # type: ignore[assignment]
        return None
    buffer = b(npu.Alloc(npu.BufferType(plan.element.with_shape(shape))))
    if is_partial:
        fill = npu.Fill(buffer, _padding(b, plan))

        def pad() -> None:
            b.insert(fill)

        when(b, is_partial, pad)
    copy_in, found = copy.copy_in(b, buffer), b(npu.Freeze(buffer))
    if isinstance(op, tt.Atomic):
        for locked in (copy_in, copy.copy_out(b, locks.updated(b, op, found, data))):
            locked.attrs[locks.NEEDS_LOCK] = True
    return found
