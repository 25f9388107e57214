"""The part of a tile that one strided copy moves."""

from __future__ import annotations

from functools import reduce
from typing import NamedTuple

from tritium.backends.ascend import npu
from tritium.backends.ascend.passes.loops import sample, source_index
from tritium.ir.core import Builder, Value, i64
from tritium.ir.tile import arith, build, tt
from tritium.ir.tile.access import AccessAnalysis, Box, Polynomial


class Window(NamedTuple):
    """The operands of an `npu.Copy`."""

    memory: Value
    offset: Value
    strides: list[Value]
    starts: list[Value]
    sizes: list[Value]

    def copy_in(self, b: Builder, buffer: Value) -> npu.CopyIn:
        return b.insert(npu.CopyIn(*self, buffer))

    def copy_out(self, b: Builder, value: Value) -> npu.CopyOut:
        return b.insert(npu.CopyOut(*self, value))

    def permuted(self, order: list[int]) -> Window:
        strides, starts, sizes = ([part[dim] for dim in order] for part in (self.strides, self.starts, self.sizes))
        return Window(self.memory, self.offset, strides, starts, sizes)


def _number(b: Builder, number: int) -> Value:
    return arith.constant(b, number, i64)


def _clamp(b: Builder, value: Value, size: int) -> Value:
    return build.with_constant(b, arith.MinSI, build.with_constant(b, arith.MaxSI, value, 0), size)


def single(b: Builder, memory: Value, offset: Value) -> Window:
    return Window(memory, offset, [_number(b, 1)], [_number(b, 0)], [_number(b, 1)])


def of_box(b: Builder, memory: Value, start: Value, box: Box) -> Window:
    """A dimension along which the address does not move gets at most one element, at index 0."""
    origin = sum((dimension.start * dimension.stride for dimension in box.dimensions), box.offset + box.carry)
    window = Window(memory, b(arith.AddI(start, origin.emit(b, i64))), [], [], [])
    for size, first, stride, limits, floors in box.dimensions:
        low, high = _number(b, 0), _number(b, size)
        for floor in floors:
            low = b(arith.MaxSI(low, _clamp(b, (floor - first).emit_saturated(b), size)))
        for limit in limits:
            high = b(arith.MinSI(high, _clamp(b, (limit - first).emit_saturated(b), size)))
        count = _clamp(b, b(arith.SubI(high, low)), size if stride else 1) if floors or not stride else high
        moves = bool(stride) and size > 1
        window.strides.append((stride if moves else Polynomial.of(1)).emit(b, i64))
        window.starts.append(low if moves else _number(b, 0))
        window.sizes.append(count)
        if moves:
            window = window._replace(offset=b(arith.AddI(window.offset, b(arith.MulI(low, window.strides[-1])))))
    if (condition := build.all_of(b, box.conditions)) is not None:
        window.sizes[0] = b(arith.Select(condition, window.sizes[0], _number(b, 0)))
    return window


class Rows:
    """Accesses whose rows are each contiguous, and masked to a prefix, but lie anywhere: an embedding lookup, say."""

    def __init__(self, analysis: AccessAnalysis) -> None:
        self._analysis = analysis

    def fit(self, pointer: Value, mask: Value | None, itemsize: int) -> bool:
        if not pointer.type.shape or pointer.type.shape[-1] * itemsize % npu.ALIGNMENT:
            return False
        return self._counts_up(pointer) and (mask is None or self._is_prefix(mask))

    def window(
        self, b: Builder, memory: Value, offset: Value, shape: tuple[int, ...], row: list[Value], mask: Value | None
    ) -> Window:
        """`row` is the index of the row's first element. The window is that of a tile of this one row."""
        length = _number(b, shape[-1]) if mask is None else self._length(b, mask, row, shape[-1])
        strides = [_number(b, shape[-1]) for _ in shape[1:]] + [_number(b, 1)]
        starts = [_number(b, 0) for _ in row]
        return Window(memory, offset, strides, starts, [*(_number(b, 1) for _ in shape[1:]), length])

    def _counts_up(self, value: Value) -> bool:
        return self._analysis.facts(value).contiguity[-1] == value.type.shape[-1]

    def is_level(self, value: Value) -> bool:
        op = value.op
        if isinstance(op, tt.Splat) or value.type.shape[-1] == 1:
            return True
        if isinstance(op, tt.Broadcast) and op.src.type.shape[-1] == 1:
            return True
        return self._analysis.facts(value).constancy[-1] == value.type.shape[-1]

    def _is_prefix(self, mask: Value) -> bool:
        op = mask.op
        if self.is_level(mask):
            return True
        if isinstance(op, arith.AndI | tt.Broadcast | tt.ExpandDims):
            return all(map(self._is_prefix, op.operands))
        if isinstance(op, arith.CmpI) and op.predicate[0] == "s":
            rising, bound = op.operands if op.predicate[1] == "l" else op.operands[::-1]
            return self._counts_up(rising) and self.is_level(bound)
        return False

    def _length(self, b: Builder, mask: Value, row: list[Value], size: int) -> Value:
        op = mask.op
        if self.is_level(mask):
            return b(arith.Select(sample(b, mask, row), _number(b, size), _number(b, 0)))
        if isinstance(op, arith.AndI):
            return reduce(lambda x, y: b(arith.MinSI(x, y)), (self._length(b, part, row, size) for part in op.operands))
        if isinstance(op, tt.Rearrange):
            return self._length(b, op.src, source_index(b, op, row) or [], size)
        assert isinstance(op, arith.CmpI)
        first, bound = (
            build.resize(b, sample(b, side, row), i64)
            for side in (op.operands if op.predicate[1] == "l" else op.operands[::-1])
        )
        # The difference is taken last, when it can no longer overflow.
        reach = build.with_constant(b, arith.AddI, first, size)
        room = b(
            arith.SubI(
                b(arith.MinSI(b(arith.MaxSI(bound, build.with_constant(b, arith.SubI, first, 1))), reach)), first
            )
        )
        return _clamp(b, build.with_constant(b, arith.AddI, room, int(op.predicate[2] == "e")), size)
