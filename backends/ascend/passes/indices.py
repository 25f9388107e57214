"""Keeps run-time indices inside their tiles. The chip's buffers lie side by side, with nothing to stop a stray one."""

from __future__ import annotations

from tritium.ir.core import Builder, Module, Value, i32, register_pass
from tritium.ir.tile import arith, build, tt
from tritium.ir.tile.access.ranges import Ranges


def _clamp(b: Builder, ranges: Ranges, index: Value, first: int, last: int) -> Value:
    known = ranges.interval(index)
    if known is None or known.low.low < first:
        index = build.with_constant(b, arith.MaxSI, index, first)
    return build.with_constant(b, arith.MinSI, index, last) if known is None or known.high.high > last else index


@register_pass("npu-clamp-indices")
def clamp_indices(module: Module) -> None:
    """Clamps the indices of gathers, and the offsets of slices, unless they are known to be inside.

    x[j] of 64    ->    x[min(max(j, 0), 63)]
    """
    ranges = Ranges(tt.kernel_of(module), False)
    for op in list(module.walk()):
        if isinstance(op, tt.Gather):
            b = Builder.before(op)
            op.indices = _clamp(b, ranges, build.resize(b, op.indices, i32), 0, op.src.type.shape[op.axis] - 1)
        elif isinstance(op, tt.Slice):
            b, rows = Builder.before(op), zip(op.offsets, op.static_offsets, op.valid_offsets, strict=True)
            op.offsets = [_clamp(b, ranges, x, valid[0], valid[-1]) if known is None else x for x, known, valid in rows]
