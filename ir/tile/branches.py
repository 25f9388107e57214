"""Turns the branches that Triton writes for an early `return` into nested `scf.if`s, as the text is read.

      cf.cond_br %done, ^exit, ^work          scf.if %done {
    ^exit:                                    } else {
      tt.return                        ->       tt.store %p, %x
    ^work:                                    }
      tt.store %p, %x                         tt.return
      tt.return

A block is emitted as soon as all the edges into it are in hand, so it lands in the innermost region that dominates
it, and nothing is duplicated. Edges that are still open leave an `scf.if` as its results: whether each was taken, and
the values that it carries.
"""

from __future__ import annotations

import collections
from collections.abc import Sequence
from typing import NamedTuple

from tritium.ir.core import Builder, Op, Region, Type, Value, VerifyError, i1
from tritium.ir.core.elements import Draft, Element
from tritium.ir.core.parser import Parser
from tritium.ir.core.printer import Printer
from tritium.ir.core.scanner import MAX_NESTING
from tritium.ir.tile import arith, scf

_EXIT = "exit"


class Successors(Element):
    """`^label(%x : type)`, once or twice."""

    def print(self, op: Branch, printer: Printer) -> str:
        arguments = (
            f"({printer.values(values)} : {printer.types(values)})" if values else "" for _, values in op.edges
        )
        return ", ".join(label + text for label, text in zip(op.labels, arguments, strict=True))

    def parse(self, draft: Draft, parser: Parser) -> None:
        labels = draft.fields["labels"] = []
        for name in ("first", "second") if draft.kind is ConditionalBranch else ("first",):
            if labels:
                parser.expect(",")
            labels.append(parser.label())
            if parser.accept("("):
                draft.fields[name] = parser.operands()
                parser.expect(":")
                parser.types_of(draft.fields[name])
                parser.expect(")")


class Branch(Op, name="cf.br"):
    syntax = "custom<tritium.ir.tile.branches:Successors>"
    is_terminator = True
    labels: tuple[str, ...]
    first: Sequence[Value]

    @property
    def edges(self) -> list[tuple[str, Sequence[Value]]]:
        return [(self.labels[0], self.first)]


class ConditionalBranch(Branch, name="cf.cond_br"):
    syntax = "$condition, custom<tritium.ir.tile.branches:Successors>"
    second: Sequence[Value]
    condition: Value

    @property
    def edges(self) -> list[tuple[str, Sequence[Value]]]:
        return [(self.labels[0], self.first), (self.labels[1], self.second)]


class Arrival(NamedTuple):
    """Some of the `edges` into one block, merged. `taken` is None where control can go nowhere else."""

    edges: int
    values: Sequence[Value]
    taken: Value | None = None


Arrivals = dict[str, Arrival]


def structure(blocks: dict[str, Region]) -> Region:
    entry = next(iter(blocks.values()))
    if len(blocks) == 1 and not isinstance(entry.last, Branch):
        return entry
    return _Structurer(blocks).run()


class _Structurer:
    def __init__(self, blocks: dict[str, Region]) -> None:
        self.blocks = blocks
        self.entry = next(iter(blocks))
        self.edge_counts = collections.Counter([self.entry])
        self.exits: list[Op] = []
        self.branches: list[Branch] = []

    def run(self) -> Region:
        self._check_reachable_blocks()
        for label, block in reversed(self.blocks.items()):
            if label not in self.edge_counts:
                for op in reversed(block):
                    op.erase()
        region = Region([arg.type for arg in self.blocks[self.entry].args])
        arrivals = self._advance({self.entry: Arrival(1, region.args)}, Builder(region), depth=0)
        if list(arrivals) != [_EXIT]:
            raise VerifyError("branches may not form a loop", self.branches[-1].location, "use scf.while")
        last = region.insert(self.exits[0])
        (name,) = (field.name for field in last.fields)
        setattr(last, name, arrivals[_EXIT].values)
        return region

    def _check_reachable_blocks(self) -> None:
        labels = [self.entry]
        for label in labels:
            last = self.blocks[label].last
            if last is None or not last.is_terminator:
                culprit = last or next(op for block in self.blocks.values() for op in block)
                raise VerifyError(f"block {label or '^bb0'} must end in a branch or a return", culprit.location)
            if not isinstance(last, Branch):
                self.exits.append(last)
                alike = type(last) is type(self.exits[0]) and _types(last.operands) == _types(self.exits[0].operands)
                last.require(alike and len(last.fields) == 1, "must leave the region as its other exits do")
                continue
            self.branches.append(last)
            for target, values in last.edges:
                last.require(target in self.blocks, f"goes to {target}, which is not defined")
                last.require(_types(values) == _types(self.blocks[target].args), f"must pass the arguments of {target}")
                self.edge_counts[target] += 1
                if self.edge_counts[target] == 1:
                    labels.append(target)

    def _advance(self, arrivals: Arrivals, b: Builder, depth: int) -> Arrivals:
        """Emits every block whose edges are all among `arrivals`, and gives the arrivals that remain."""
        while ready := [label for label, arrival in arrivals.items() if arrival.edges == self.edge_counts[label]]:
            arrival = arrivals.pop(ready[0])
            if arrivals:
                assert arrival.taken is not None
                arrivals = self._choose(arrival.taken, {ready[0]: arrival._replace(taken=None)}, arrivals, b, depth)
            else:
                arrivals = self._emit(self.blocks[ready[0]], arrival.values, b, depth)
        return arrivals

    def _emit(self, block: Region, values: Sequence[Value], b: Builder, depth: int) -> Arrivals:
        for arg, value in zip(block.args, values, strict=True):
            arg.replace_with(value)
        last = block.terminator
        for op in block:
            b.insert(op)
        last.erase()
        b.location = last.location
        if not isinstance(last, Branch):
            return {_EXIT: Arrival(1, last.operands)}
        sides = [{label: Arrival(1, passed)} for label, passed in last.edges]
        if not isinstance(last, ConditionalBranch):
            return sides[0]
        return self._choose(last.condition, sides[0], sides[1], b, depth)

    def _choose(self, condition: Value, then: Arrivals, otherwise: Arrivals, b: Builder, depth: int) -> Arrivals:
        if depth == MAX_NESTING:
            raise VerifyError(f"the branches nest more than {MAX_NESTING} levels deep", b.location)
        op = b.insert(scf.If(condition, Region(), Region()))
        builders = [Builder(region, location=b.location) for region in op.regions]
        sides = [self._advance(side, inner, depth + 1) for side, inner in zip((then, otherwise), builders, strict=True)]
        targets = sides[0] | sides[1]
        yielded: list[list[Value]] = [[], []]
        merged = {}
        for label, example in targets.items():
            for side, inner, values in zip(sides, builders, yielded, strict=True):
                arrival = side.get(label)
                values += arrival.values if arrival else [inner(arith.Poison(type)) for type in _types(example.values)]
                if len(targets) > 1:
                    values.append((arrival and arrival.taken) or arith.constant(inner, arrival is not None, i1))
            merged[label] = Arrival(
                sum(side[label].edges for side in sides if label in side),
                [op.add_result(value.type) for value in example.values],
                op.add_result(i1) if len(targets) > 1 else None,
            )
        for inner, values in zip(builders, yielded, strict=True):
            inner.insert(scf.Yield(values))
        return merged


def _types(values: Sequence[Value]) -> list[Type]:
    return [value.type for value in values]
