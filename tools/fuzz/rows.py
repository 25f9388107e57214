"""Kernels that stream over rows of any length and alignment, where a backend tries for wide accesses all the same."""

from __future__ import annotations

from collections.abc import Iterator
from contextlib import contextmanager

from tritium.tools.conformance.values import type_name
from tritium.tools.fuzz.arguments import INPUT_BOUND, Buffer
from tritium.tools.fuzz.choices import Node
from tritium.tools.fuzz.expressions import expression
from tritium.tools.fuzz.kernel import EXACT, UNBOUNDED, Goal, Variable, Writer
from tritium.tools.fuzz.statements import range_hints, store

_TOTALS = {
    "sum": ["{total} + tl.sum({tile}, {along})"],
    "max": ["tl.maximum(tl.max({tile}, {along}), {total})", "tl.max(tl.maximum({tile}, {total}), {along})"],
}
"""The ways in which a loop may gather its reductions and still leave them to the end."""


class Rows:
    """Each program works on its own rows of several matrices."""

    def __init__(self, writer: Writer, node: Node) -> None:
        self.writer, self.node = writer, node
        self.block = node.weighted("block", {1024: 4, 128: 0.5, 512: 0.5, 2048: 3, 4096: 2})
        self.height = node.weighted("height", {0: 7, 2: self.block <= 1024})  # no row axis at all, or several rows
        self.shape = (self.height, self.block) if self.height else (self.block,)
        self.looped = node.chance("looped", 0.5)
        short = node.pick("short by", [0, 1, 7, 16, 24, 101, self.block - 3])
        self.length = self.block * (node.pick("blocks", [2, 1, 3]) if self.looped else 1) - short
        self.bound = writer.number(node / "length", self.length, 0.8)

    def pointer(self, node: Node, dtype: str, seed: int | None) -> str:
        """The start of this program's rows in a new argument."""
        writer, rows = self.writer, self.writer.programs * max(self.height, 1)
        node = node if node.chance("unlike the others", 0.12) else self.node
        pitch = self.length + node.pick("padding", [0, 3, -self.length % 16])
        skip = node.weighted("skip", {0: 10, 1: 1, 6: 1})
        name = writer.argument("out" if seed is None else "m", Buffer(dtype, skip + rows * pitch, seed))
        row = "tl.program_id(0)" + ".to(tl.int64)" * node.chance("wide", 0.3)
        row = f"({row} * {self.height} + tl.arange(0, {self.height})[:, None])" if self.height else row
        start = f" + {writer.number(node / 'skip', skip)}" * bool(skip)
        return writer.temporary("p", f"{name}{start} + {row} * {writer.number(node / 'pitch', pitch, 0.9)}")

    @contextmanager
    def columns(self, node: Node) -> Iterator[str]:
        """Goes over the row. Gives the columns in hand."""
        writer, variables = self.writer, len(self.writer.variables)
        goal = Goal("int32", (1, self.block) if self.height else (self.block,), self.length + self.block)
        arange = f"tl.arange(0, {self.block})" + "[None, :]" * bool(self.height)
        if self.looped:
            first, hints = writer.fresh("k"), range_hints(node) * node.chance("hinted", 0.3)
            with writer.block(
                f"for {first} in tl.range(0, {self.bound}, {self.block}{hints}):",
                f"{first} // {self.block}",
            ):
                yield writer.define(node, goal, f"{first} + {arange}", assignable=False)
        else:
            yield writer.define(node, goal, arange, assignable=False)
            del writer.variables[variables:]


def _goal(writer: Writer, node: Node, rows: Rows) -> Goal:
    dtype = node.pick("type", writer.dtypes)
    return Goal(dtype, rows.shape, 64 if dtype in EXACT else UNBOUNDED)


def _sweep(writer: Writer, node: Node, rows: Rows, sources: list[tuple[str, Goal]]) -> None:
    """One pass: it loads the sources, and then reduces, stores or both."""
    dtype = node.pick("total", ["float32", "int32"])
    goal = Goal(dtype, rows.shape, 64 if dtype in EXACT else UNBOUNDED)
    reduced = Goal(dtype, (rows.height, 1) if rows.height else (), goal.limit * 4 * rows.block)
    kind = node.weighted("kind", {"sum": 4, "max": 2, "argmax": 1, "lanes": 2, "none": 2})
    total = writer.temporary("v", f"tl.zeros({rows.shape if kind == 'lanes' else reduced.shape}, {type_name(dtype)})")
    written = _goal(writer, node / "written", rows)
    target = rows.pointer(node / "target", written.dtype, None) if kind == "none" or node.chance("stores", 0.4) else ""
    along = f"-1, keep_dims={bool(rows.height)}"
    with rows.columns(node) as column:
        inside = f"{column} < {rows.bound}"
        for index, (pointer, source) in enumerate(sources):
            other = node.pick(f"other {index}", ["", ", other=0", ", other=1"])
            place, mask = column, inside
            if node.chance(f"appended {index}", 0.1):  # As one piece of a concatenation is read.
                start, margin = node.pick("start", [64, 8, 5]), node.pick("margin", [0, 8])
                place = f"({column} - {start}) {node.pick('wrapped', ['% 64', '// 8', '% 24'])}"
                mask = f"({inside}) & ({column} >= {start + margin})"
            writer.define(node / index, source, f"tl.load({pointer} + {place}, {mask}{other})", assignable=False)
        if node.chance("pairs", 0.15) and (goal_of_pairs := sources[0][1]).dtype not in EXACT:
            even, mask = writer.temporary("p", f"{sources[0][0]} + 2 * {column}"), f"2 * {column} + 1 < {rows.bound}"
            writer.define(node / "pairs", goal_of_pairs, f"tl.load({even}, {mask}) ^ ~tl.load({even} + 1, {mask})")
        value = expression(writer, node / "value", goal, 2)
        if kind == "lanes":
            writer.line(f"{total} += {value}")
        elif kind in _TOTALS and node.chance("plain total", 0.5):
            form = node.pick("form", _TOTALS[kind][: 1 if rows.height else None])
            writer.line(f"{total} = {form.format(total=total, tile=value, along=along)}")
        elif kind != "none":
            writer.line(f"{total} = tl.{kind}({value}, {along}).to({type_name(dtype)}) - {total}")
        if target:
            writer.line(f"tl.store({target} + {column}, {expression(writer, node / 'result', written, 2)}, {inside})")
    if kind == "lanes":
        total = writer.temporary("v", f"tl.sum({total}, {along})")
    writer.variables.append(Variable(total, reduced, node.path, assignable=False))
    store(writer, node / "total out", reduced, total)


def row_sweeps(writer: Writer, node: Node) -> None:
    writer.programs = node.pick("programs", [3, 1, 5])
    # Now and then any operation is allowed, so that a pass must notice when the order of a row's elements matters.
    writer.only_elementwise = not node.chance("anything", 0.25)
    rows, sources = Rows(writer, node), []
    for child in node.several("sources", 1, 2):
        goal = _goal(writer, child, rows)
        goal = Goal(goal.dtype, goal.shape, INPUT_BOUND if goal.is_float else UNBOUNDED)
        sources.append((rows.pointer(child, goal.dtype, child.bits() % 1000), goal))
    for child in node.several("sweeps", 1, 2):
        _sweep(writer, child, rows, sources)
