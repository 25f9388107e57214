"""Loops of dots over strided boxes, in the many ways that people write them.

These are what a backend pipelines, turns into bulk copies and spreads over specialised warps.
"""

from __future__ import annotations

from collections.abc import Iterator
from contextlib import contextmanager
from dataclasses import dataclass, replace

from tritium.backends.conformance.values import type_name
from tritium.tools.fuzz.choices import Node
from tritium.tools.fuzz.expressions import expression
from tritium.tools.fuzz.kernel import EXACT, INPUT_BOUND, UNBOUNDED, Buffer, Goal, Variable, Writer
from tritium.tools.fuzz.statements import range_hints, statements, store_variables


@dataclass(frozen=True)
class Axis:
    """One dimension of a problem, and the block of it that is in hand."""

    extent: int
    block: int
    bound: str  # the extent, as the kernel spells it
    start: str = "0"

    @property
    def blocks(self) -> int:
        return -(-self.extent // self.block)

    def coordinates(self, position: int) -> str:
        return f"({self.start} + tl.arange(0, {self.block}))[{('None, :' if position else ':, None')}]"


def _axis(writer: Writer, node: Node, blocks: dict[int, float], counts: list[int]) -> Axis:
    block = node.weighted("block", blocks)
    extent = max(block * node.pick("count", counts) - node.weighted("short by", {0: 5, 16: 3, 8: 1, 3: 1}), 0)
    extent = extent or block * (0 not in counts)
    return Axis(extent, block, writer.number(node / "extent", extent, 0.8))


class Matrix:
    """An argument that holds a matrix in either order, perhaps padded, and perhaps not aligned."""

    def __init__(self, writer: Writer, node: Node, dtype: str, axes: tuple[Axis, Axis], output: bool = False) -> None:
        self.writer, self.node, self.dtype = writer, node, dtype
        self.minor = 0 if node.chance("column major", 0.1 if output else 0.4) else 1
        regular = not node.chance("unaligned", 0.15)
        pitch = -(-max(axes[self.minor].extent, 1) // 16) * 16 + node.pick("padding", [0, 16] if regular else [1, 4, 0])
        skip = node.pick("skip", [0, 64] if regular else [0, 1, 4])
        size = skip + pitch * max(axes[1 - self.minor].extent, 1)
        name = writer.argument("out" if output else "m", Buffer(dtype, size, None if output else node.bits() % 1000))
        self.base = f"{name} + {writer.number(node / 'skip', skip)}" if skip else name
        self.strides = ["1", "1"]
        self.strides[1 - self.minor] = writer.number(node / "pitch", pitch, 0.8)
        self.describable = regular and all(axis.extent for axis in axes)

    def pointers(self, axes: tuple[Axis, Axis], wrapped: int | None = None) -> str:
        terms = [
            f"{axis.coordinates(i)}{f' % {axis.bound}' * (i == wrapped)} * {stride}".removesuffix(" * 1")
            for i, (axis, stride) in enumerate(zip(axes, self.strides, strict=True))
        ]
        return " + ".join([self.base, *terms])

    def mask(self, axes: tuple[Axis, Axis], wrapped: int | None = None) -> str:
        terms = [
            f"({axis.coordinates(i)} < {axis.bound})"
            for i, axis in enumerate(axes)
            if i != wrapped and (axis.extent % axis.block or self.node.chance(f"needless mask {i}", 0.5))
        ]
        return ", mask=" + " & ".join(terms) if terms else ""

    def descriptor(self, axes: tuple[Axis, Axis]) -> str:
        first, last = axes[:: 1 if self.minor else -1]
        shape, strides = f"[{first.bound}, {last.bound}]", f"[{self.strides[1 - self.minor]}, 1]"
        making = f"tl.make_tensor_descriptor({self.base}, {shape}, {strides}, [{first.block}, {last.block}])"
        return self.writer.temporary("d", making)

    def corner(self, axes: tuple[Axis, Axis]) -> str:
        return "[{}, {}]".format(*(axis.start for axis in axes[:: 1 if self.minor else -1]))


class Operand:
    """Reads the tiles of a matrix, one per step of a loop along the axis `moving`. Create it before the loop."""

    def __init__(self, writer: Writer, node: Node, dtype: str, axes: tuple[Axis, Axis], moving: int) -> None:
        self.writer, self.node, self.axes, self.moving = writer, node, axes, moving
        self.matrix = matrix = Matrix(writer, node, dtype, axes)
        styles = {"fresh": 4, "carried": 4, "transposed": 2, "block": 1, "descriptor": 2 * matrix.describable}
        self.style = node.weighted("style", styles)
        self.wrapped = 1 - moving if axes[1 - moving].extent and node.chance("wrapped", 0.25) else None
        if self.style == "carried":
            self.handle = writer.temporary("p", matrix.pointers(axes, self.wrapped))
        elif self.style == "descriptor":
            self.handle = matrix.descriptor(axes)
        elif self.style == "block":
            fields = [(a.bound, stride, a.start, a.block) for a, stride in zip(axes, matrix.strides, strict=True)]
            tuples = ", ".join(f"({first}, {second})" for first, second in zip(*fields, strict=True))
            self.handle = writer.temporary(
                "p", f"tl.make_block_ptr({matrix.base}, {tuples}, {(matrix.minor, 1 - matrix.minor)})"
            )

    def load(self, start: str) -> str:
        first, second = (replace(a, start=start) if i == self.moving else a for i, a in enumerate(self.axes))
        axes, matrix = (first, second), self.matrix
        if self.style == "descriptor":
            return f"{self.handle}.load({matrix.corner(axes)})" + ".T" * (matrix.minor == 0)
        if self.style == "block":
            return f"tl.load({self.handle}, boundary_check=(0, 1), padding_option='zero')"
        masked = matrix.mask(axes, self.wrapped)
        masked += self.node.weighted("other", {"": 3, ", other=0.0": 5, ", other=1.0": 1}) * bool(masked)
        text = f"tl.load({self.handle if self.style == 'carried' else matrix.pointers(axes, self.wrapped)}{masked})"
        if self.style == "transposed":
            return text.replace(":, None", "ROW").replace("None, :", ":, None").replace("ROW", "None, :") + ".T"
        return text

    def advance(self) -> None:
        block = self.axes[self.moving].block
        if self.style == "carried":
            self.writer.line(f"{self.handle} += {block} * {self.matrix.strides[self.moving]}".removesuffix(" * 1"))
        elif self.style == "block":
            self.writer.line(f"{self.handle} = tl.advance({self.handle}, {(0, block) if self.moving else (block, 0)})")


def _tile(writer: Writer, node: Node, operand: Operand, start: str) -> str:
    """A loaded tile, now and then computed on before it reaches the dot."""
    dtype = operand.matrix.dtype
    goal = Goal(dtype, tuple(axis.block for axis in operand.axes), UNBOUNDED if dtype == "int8" else INPUT_BOUND)
    if dtype.startswith("float8"):
        return writer.temporary("t", operand.load(start))
    name = writer.define(node, goal, operand.load(start), assignable=False)
    return (
        writer.temporary("t", f"{name} + {expression(writer, node / 'value', goal, 1)}")
        if node.chance("computed", 0.12)
        else name
    )


@contextmanager
def _steps(writer: Writer, node: Node, axis: Axis, operands: list[Operand]) -> Iterator[str]:
    """The inner loop. Gives the start of the current block."""
    counter, hints = writer.fresh("k"), range_hints(node) + ", warp_specialize=True" * node.chance("specialise", 0.1)
    by_block = node.chance("by block", 0.4)
    bounds = f"tl.cdiv({axis.bound}, {axis.block})" if by_block else f"0, {axis.bound}, {axis.block}"
    with writer.block(
        f"for {counter} in tl.range({bounds}{hints}):", counter if by_block else f"{counter} // {axis.block}"
    ):
        writer.variables.append(Variable(counter, Goal("int32", (), axis.extent), node.path, assignable=False))
        yield f"{counter} * {axis.block}" if by_block else counter
        if node.chance("extras", 0.25):
            statements(writer, node, "body", 1, 2)
        for operand in operands:
            operand.advance()


@contextmanager
def _tiles(writer: Writer, node: Node, rows: Axis, columns: Axis) -> Iterator[tuple[Axis, Axis]]:
    """Gives each tile of the result to one program, directly or in a persistent loop."""

    def place(tile: str) -> tuple[Axis, Axis]:
        across = f"tl.cdiv({columns.bound}, {columns.block})"
        top, left = f"{tile} // {across} * {rows.block}", f"{tile} % {across} * {columns.block}"
        return replace(rows, start=writer.temporary("top", top)), replace(columns, start=writer.temporary("left", left))

    if writer.programs == rows.blocks * columns.blocks and not node.chance("persistent", 0.15):
        yield place("tl.program_id(0)")
        return
    tile, tiles = (
        writer.fresh("tile"),
        f"tl.cdiv({rows.bound}, {rows.block}) * tl.cdiv({columns.bound}, {columns.block})",
    )
    flatten = ", flatten=True" * node.chance("flatten", 0.4)
    with writer.block(f"for {tile} in tl.range(tl.program_id(0), {tiles}, tl.num_programs(0){flatten}):", tile):
        yield place(tile)


def _product(writer: Writer, node: Node, dtype: str, rows: Axis, columns: Axis, total: str) -> None:
    blocks: dict[int, float] = {32: 3, 64: 4, 16: dtype in EXACT, 128: dtype != "float32"}
    inner = _axis(writer, node / "inner", blocks, [2, 1, 3, 5, 7] + [0] * node.chance("empty", 0.3))
    a, b = Operand(writer, node / "a", dtype, (rows, inner), 1), Operand(writer, node / "b", dtype, (inner, columns), 0)
    with _steps(writer, node / "loop", inner, [a, b]) as start:
        x, y = _tile(writer, node / "x", a, start), _tile(writer, node / "y", b, start)
        kind = "tl.int32" if dtype == "int8" else "tl.float32"
        forms = {
            f"{total} = tl.dot({x}, {y}, {total}, out_dtype={kind})": 8.0,
            f"{total} += tl.dot({x}, {y})": 4,
            f"{total} = tl.dot({x}, {y}, -{total}, out_dtype={kind})": 1,
            f"{total} = tl.maximum({total}, tl.dot({x}, {y}))": 1,
            f"{total} = tl.dot({x}, {y}, tl.dot({x}, {y}, {total}, out_dtype={kind}), out_dtype={kind})": 1,
        }
        form = list(forms)[node.weighted("form", dict(enumerate(forms.values())))]
        if node.chance("conditional", 0.06):
            with writer.block(f"if {writer.counters[-1]} % 3 != 1:"):
                writer.line(form)
        else:
            writer.line(form)


def _chain(writer: Writer, node: Node, dtype: str, rows: Axis, columns: Axis, total: str) -> None:
    """Attention's shape, with exact stand-ins for the exponentials."""
    features = _axis(writer, node / "features", {32: 2, 64: 4, 16: 1, 128: 1}, [1])
    keys = _axis(writer, node / "keys", {32: 3, 64: 4, 16: 1, 128: 1}, [2, 1, 3, 5])
    query = writer.temporary("t", Operand(writer, node / "q", dtype, (rows, features), 1).load("0"))
    k, v = (
        Operand(writer, node / "k", dtype, (features, keys), 1),
        Operand(writer, node / "v", dtype, (keys, columns), 0),
    )
    row = Goal("float32", (rows.block,), 2**20)
    peak, weights = (writer.temporary("v", f"tl.zeros({row.shape}, tl.float32)") for _ in range(2))
    with _steps(writer, node / "loop", keys, [k, v]) as start:
        score = writer.temporary("t", f"tl.dot({query}, {_tile(writer, node / 'key', k, start)})")
        if node.chance("causal", 0.4):
            visible = f"{rows.coordinates(0)} >= {replace(keys, start=start).coordinates(1)}"
            writer.line(f"{score} = tl.where({visible}, {score}, -99.0)")
        scaled = total
        if node.chance("running", 0.75):
            higher = writer.temporary("t", f"tl.maximum({peak}, tl.max({score}, 1))")
            scaled = f"{total} * tl.where({higher} > {peak}, -1.0, 1.0)[:, None]"
            writer.line(f"{score} = {score} - {higher}[:, None] + 40")
            writer.line(f"{peak} = {higher}")
        writer.line(f"{score} = tl.clamp({score}, -40, 40)")
        writer.line(f"{weights} += tl.sum({score}, 1)")
        writer.line(
            f"{total} = tl.dot({score}.to({type_name(dtype)}), {_tile(writer, node / 'value', v, start)}, {scaled})"
        )
    writer.line(f"{total} += {weights}[:, None] - {peak}[:, None]")


def dot_loop(writer: Writer, node: Node) -> None:
    rows = _axis(writer, node / "rows", {64: 5, 128: 5, 32: 1, 16: 1}, [1, 2, 3])
    columns = _axis(writer, node / "columns", {32: 3, 64: 4, 128: 2, 16: 1}, [1, 2])
    if not node.chance("few programs", 0.3):
        writer.programs = rows.blocks * columns.blocks
    statements(writer, node, "before", 0, 1)
    chained, able = node.chance("chained", 0.4), writer.capabilities
    narrow = {"int8": "dot_int8" in able, "float8_e4m3fn": "dot_fp8" in able and "fp8e4nv" in able}
    dtype = node.weighted("type", {"float16": 6, "bfloat16": 4, "float32": 1, **({} if chained else narrow)})
    goal = (
        Goal("int32", (rows.block, columns.block))
        if dtype == "int8"
        else Goal("float32", (rows.block, columns.block), 2**22)
    )
    with _tiles(writer, node, rows, columns) as axes:
        outer = len(writer.variables)
        total = writer.temporary(
            "v", f"tl.full({goal.shape}, {node.weighted('initial', {0: 6, 2: 1})}, {type_name(goal.dtype)})"
        )
        (_chain if chained else _product)(writer, node, dtype, *axes, total)
        writer.variables.append(Variable(total, goal, node.path, assignable=False))
        if node.chance("epilogue", 0.3):
            writer.line(f"{total} += {expression(writer, node / 'addend', goal, 2)}")
            writer.variables[-1] = Variable(total, replace(goal, limit=2 * goal.limit), node.path, assignable=False)
        result = Matrix(
            writer,
            node / "result",
            node.pick("stored", [goal.dtype, "bfloat16"][: 1 + goal.is_float]),
            axes,
            output=True,
        )
        value = f"{total}.to({type_name(result.dtype)})"
        if result.describable and node.chance("by descriptor", 0.2):
            writer.line(f"{result.descriptor(axes)}.store({result.corner(axes)}, {value}{'.T' * (result.minor == 0)})")
        else:
            writer.line(f"tl.store({result.pointers(axes)}, {value}{result.mask(axes)})")
        store_variables(writer, node / "results", writer.variables[outer:])
