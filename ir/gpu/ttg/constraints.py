"""What an op asks of its tensors' layouts. `assign-layouts` satisfies it, and the verifier checks it.

    class TensorLoad(Op, Constrained, name="toy.load"):
        def layout_constraints(self) -> Constraints:
            return Constraints(alike=[("mask", "results")], accepted={"results": with_a_row_for_each_lane})

A tensor is named by its op's field, or as one of the "operands" or the "results".
"""

from __future__ import annotations

from collections.abc import Callable, Iterable, Mapping, Sequence
from types import MappingProxyType
from typing import NamedTuple

from tritium.ir.core import Op, Value
from tritium.ir.gpu.layouts import Layout

Transfer = Callable[[Layout], Layout]


class Constraints(NamedTuple):
    """By default, any plain layouts without blocks, and any plain buffers."""

    alike: Sequence[Sequence[str]] = ()
    """Groups of tensors that have one layout."""
    fixed: Mapping[str, Layout] = MappingProxyType({})
    accepted: Mapping[str, Transfer] = MappingProxyType({})
    """For any layout, the nearest that the op accepts."""

    needs: Transfer | None = None
    """For a layout of the results, that of the operands in which the op moves no data. Others cost only time."""
    gives: Transfer | None = None
    """The same, for a layout of the operands. With either, the operands are alike, and so are the results."""
    prefers: Transfer | None = None
    """Adjusts the layout that is chosen for the results, unless it is pinned."""

    any_bases: bool = False
    """Its lowering takes layouts that are not plain. Otherwise `convert-to-plain` sees that it meets none."""
    any_buffers: bool = False
    """Its lowering takes buffers that are padded, sliced, or spread over blocks."""
    keeps_to_blocks: Callable[[], bool] | None = None
    """If it takes tensors that are spread over blocks: whether, in their present layouts, no data changes blocks."""

    def groups(self, op: Op) -> list[list[int]]:
        """The positions of the tensors that must have one layout. Those that are in no group are free."""
        sides = [("operands",), ("results",)] if self.needs or self.gives else []
        groups: list[list[int]] = []
        for names in (*self.alike, *sides):
            group = positions(op, names)
            for other in [other for other in groups if not set(other).isdisjoint(group)]:
                groups.remove(other)
                group = list(dict.fromkeys(other + group))
            groups.append(group)
        return groups

    def verify(self, op: Op) -> None:
        values = (*op.operands, *op.results)
        if not self.fixed and not self.accepted and len({value.type for value in values}) < 2:
            return

        def layouts(*names: str) -> set[Layout]:
            return {type.layout for type in {values[position].type for position in positions(op, names)}}

        for name, layout in self.fixed.items():
            if layouts(name) - {layout}:
                op.require(False, f"needs {_spelled([name])} in the layout {layout}")
        for names in (*self.alike, *([("operands",), ("results",)] if self.needs or self.gives else ())):
            if len(layouts(*names)) > 1:
                op.require(False, f"needs {_spelled(names)} in one layout")
        for name, nearest in self.accepted.items():
            for layout in layouts(name):
                if nearest(layout) != layout:
                    op.require(False, f"cannot take {_spelled([name])} in that layout; {nearest(layout)} would do")


class Constrained:
    """Mixed into an op that declares its constraints."""

    def layout_constraints(self) -> Constraints:
        raise NotImplementedError


def positions(op: Op, names: Iterable[str]) -> list[int]:
    """Where the tensors of these names are, among the op's operands followed by its results."""
    values, count = (*op.operands, *op.results), len(op.operands)
    found: list[int] = []
    for name in names:
        is_side = name in ("operands", "results")
        found += (range(count) if name == "operands" else range(count, len(values))) if is_side else op.span_of(name)
    return [position for position in found if values[position].type.shape]


def tensors(values: Iterable[Value]) -> list[Value]:
    return [value for value in values if value.type.shape]


def always() -> bool:
    """`keeps_to_blocks` for an op in which each thread works on its own elements."""
    return True


def _spelled(names: Sequence[str]) -> str:
    return " and ".join(f"its {name}" if name in ("operands", "results") else f"'{name}'" for name in names)
