"""Accesses whose rows are each contiguous but lie anywhere, as in an embedding lookup."""

from __future__ import annotations

from functools import reduce

from tritium.backends.ascend.passes.copies import clamp, number
from tritium.backends.ascend.passes.loops import element_at, source_index
from tritium.ir.core import Builder, Value, f32, i32, i64
from tritium.ir.tile import arith, build, tt
from tritium.ir.tile.access import AccessAnalysis


class RowAnalysis:
    def __init__(self, analysis: AccessAnalysis) -> None:
        self._analysis = analysis

    def counts_up(self, value: Value, dim: int = -1) -> bool:
        """Whether each element of a row is one more than the last. The analysis knows only runs of a power of two."""
        op, size = value.op, value.type.shape[dim]
        if isinstance(op, tt.MakeRange) or self._analysis.facts(value).contiguity[dim] == size:
            return True
        if isinstance(op, tt.AddPtr | arith.AddI):
            return any(self.counts_up(x, dim) and self.is_level(y, dim) for x, y in (op.operands, op.operands[::-1]))
        is_kept = isinstance(op, tt.Broadcast | tt.ExpandDims | arith.ExtSI) and op.src.type.shape[dim] == size
        return is_kept and op is not None and self.counts_up(op.operands[0], dim)

    def is_level(self, value: Value, dim: int = -1) -> bool:
        """Whether a value is the same all along a dimension."""
        op = value.op
        if isinstance(op, tt.Splat | arith.Constant) or value.type.shape[dim] == 1:
            return True
        if isinstance(op, tt.Broadcast) and op.src.type.shape[dim] == 1:
            return True
        return self._analysis.facts(value).constancy[dim] == value.type.shape[dim]

    def is_prefix(self, mask: Value) -> bool:
        op = mask.op
        if self.is_level(mask):
            return True
        if isinstance(op, arith.AndI | tt.Broadcast | tt.ExpandDims):
            return all(map(self.is_prefix, op.operands))
        if isinstance(op, arith.CmpI) and op.predicate[0] == "s":
            rising, bound = op.operands if op.predicate[1] == "l" else op.operands[::-1]
            return self.counts_up(rising) and self.is_level(bound)
        return False

    def length(self, b: Builder, mask: Value, row: list[Value], size: int) -> Value:
        """Of the prefix that a mask leaves of the row whose first element has the index `row`."""
        op = mask.op
        if self.is_level(mask):
            return b(arith.Select(element_at(b, mask, row), number(b, size), number(b, 0)))
        if isinstance(op, arith.AndI):
            return reduce(lambda x, y: b(arith.MinSI(x, y)), (self.length(b, part, row, size) for part in op.operands))
        if isinstance(op, tt.Rearrange):
            return self.length(b, op.src, source_index(b, op, row) or [], size)
        assert isinstance(op, arith.CmpI)
        sides = op.operands if op.predicate[1] == "l" else op.operands[::-1]
        first, bound = (build.resize(b, element_at(b, side, row), i64) for side in sides)
        # The difference is taken last, when it can no longer overflow.
        least, most = build.with_constant(b, arith.SubI, first, 1), build.with_constant(b, arith.AddI, first, size)
        room = b(arith.SubI(b(arith.MinSI(b(arith.MaxSI(bound, least)), most)), first))
        return clamp(b, build.with_constant(b, arith.AddI, room, int(op.predicate[2] == "e")), size)


def extremes(b: Builder, mask: Value) -> list[Value]:
    """For each row, the first position that a mask lets through and the last. If there is none, the first is larger."""
    shape, found = mask.type.shape, []
    line = b(tt.MakeRange(0, shape[-1]))
    positions = build.along(b, b(arith.SIToFP(line, line.type.with_element(f32))), len(shape) - 1, shape)
    for combiner, absent in ((arith.MinimumF, shape[-1]), (arith.MaximumF, -1)):
        chosen = b(arith.Select(mask, positions, arith.constant(b, float(absent), positions.type)))
        extreme = build.reduce(b, chosen, len(shape) - 1, combiner)
        found.append(b(arith.FPToSI(extreme, extreme.type.with_element(i32))))
    return found
