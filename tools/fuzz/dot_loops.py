"""Loops of dots over strided boxes: what a backend pipelines, turns into bulk copies and spreads over warps."""

from __future__ import annotations

from collections.abc import Iterator
from contextlib import contextmanager
from dataclasses import dataclass, replace

from tritium.tools.conformance.values import type_name
from tritium.tools.fuzz.arguments import INPUT_BOUND
from tritium.tools.fuzz.choices import Node
from tritium.tools.fuzz.expressions import expression
from tritium.tools.fuzz.kernel import EXACT, UNBOUNDED, Goal, Variable, Writer
from tritium.tools.fuzz.matrices import Axes, Axis, Matrix, Operand, draw_axis
from tritium.tools.fuzz.statements import range_hints, statements, store_variables

_FORMATS = {"uint8": "e2m1", "float8_e4m3fn": "e4m3", "bfloat16": "bf16"}
_SCALES = range(126, 129)
"""A half, one and two. With the halves of e2m1, every product is a whole number of sixteenths."""


@dataclass(frozen=True)
class Tile:
    """The part of the result that is being computed, in the variable `total`."""

    writer: Writer
    node: Node
    dtype: str  # of the operands
    batch: Axis
    rows: Axis
    columns: Axis
    total: str
    is_large: bool  # so large that a block has a multiprocessor's memory to itself

    def operand(self, label: str, axes: Axes, moving: int) -> Operand:
        return Operand(self.writer, self.node / label, self.dtype, self.batch, axes, moving)


def _load(writer: Writer, node: Node, operand: Operand, start: str) -> str:
    """A loaded tile, now and then computed on before it reaches the dot."""
    dtype = operand.dtype
    goal = Goal(dtype, tuple(axis.block for axis in operand.axes), UNBOUNDED if dtype == "int8" else 16)
    if dtype.startswith("float8") or writer.has_nans:
        return writer.temporary("t", operand.load(start))
    name = writer.define(node, goal, operand.load(start), assignable=False)
    addend = replace(goal, limit=INPUT_BOUND if goal.is_float else UNBOUNDED)
    if node.chance("computed", 0.12):
        return writer.temporary("t", f"{name} + {expression(writer, node / 'value', addend, 1)}")
    return name


def _disguised(writer: Writer, node: Node, value: str, chance: float = 0.1) -> str:
    """The same number, which now and then depends on memory, as the offsets of a ragged batch do."""
    if not node.chance("loaded", chance):
        return value
    return f"tl.minimum({value}, (tl.load({writer.input('int32')} + tl.program_id(0)) & 4080) + 4096)"


def _phases(tile: Tile, axis: Axis) -> list[tuple[str, str]]:
    """The blocks of an axis in one run or, as under a causal mask, in two."""
    if tile.is_large or not tile.node.chance("two loops", 0.25):
        return [("0", _disguised(tile.writer, tile.node / "end", axis.bound, 0.3 if tile.is_large else 0.1))]
    middle = f"tl.minimum({tile.rows.start} // {axis.block}, tl.cdiv({axis.bound}, {axis.block})) * {axis.block}"
    middle = tile.writer.temporary("middle", middle)
    return [("0", middle), (middle, axis.bound)]


@contextmanager
def _steps(writer: Writer, node: Node, axis: Axis, phase: tuple[str, str], operands: list[Operand]) -> Iterator[str]:
    """An inner loop. Gives the start of the current block."""
    counter, hints = writer.fresh("k"), range_hints(node) + ", warp_specialize=True" * node.chance("specialise", 0.1)
    (first, last), block = phase, axis.block
    by_block = node.chance("by block", 0.4)
    bounds = f"{first} // {block}, tl.cdiv({last}, {block})" if by_block else f"{first}, {last}, {block}"
    with writer.block(f"for {counter} in tl.range({bounds}{hints}):", counter if by_block else f"{counter} // {block}"):
        writer.variables.append(Variable(counter, Goal("int32", (), axis.extent), node.path, assignable=False))
        yield f"{counter} * {block}" if by_block else counter
        if node.chance("extras", 0.2):
            statements(writer, node, "body", 1, 2)
        for operand in operands:
            operand.advance()


def _product(tile: Tile) -> None:
    writer, node, total = tile.writer, tile.node, tile.total
    blocks: dict[int, float] = {32: 3, 64: 4, 16: tile.dtype in EXACT, 128: tile.dtype != "float32"}
    blocks = {128: 1} if tile.is_large else blocks
    steps = [2, 1, 3, 5, 7] + [0] * node.chance("empty", 0.3)
    if not (tile.is_large or writer.far_dtype) and node.chance("long", 0.06):
        blocks, steps = {32: 1}, [16, 17]
    inner = draw_axis(writer, node / "inner", blocks, steps)
    a, b = tile.operand("a", (tile.rows, inner), 1), tile.operand("b", (inner, tile.columns), 0)
    lagging = node.chance("lagging", 0.08) and not tile.dtype.startswith("float8")
    held = (
        writer.temporary("v", f"tl.zeros({(inner.block, tile.columns.block)}, {type_name(tile.dtype)})")
        if lagging
        else ""
    )
    for index, phase in enumerate(_phases(tile, inner)):
        step = node / f"loop {index}"
        with _steps(writer, step, inner, phase, [a, b]) as start:
            x, y = _load(writer, step / "x", a, start), _load(writer, step / "y", b, start)
            if step.chance("barrier", 0.05):
                writer.line("tl.debug_barrier()")
            if lagging:
                writer.line(f"{held}, {y} = {y}, {held}")
            if tile.rows.block == tile.columns.block and step.chance("square", 0.15):
                y = f"{x}.T"
            operands = f"{x}, {y}"
            forms = {
                "= tl.dot({0}, {1}{2})": 40.0 if tile.is_large else 8.0,
                "+= tl.dot({0})": 4,
                "= tl.dot({0}, -{1}{2})": 1,
                "= tl.maximum({1}, tl.dot({0}))": 1,
                "= tl.dot({0}, tl.dot({0}, {1}{2}){2})": 1,
            }
            update = step.weighted("form", forms).format(
                operands, total, ", out_dtype=tl.int32" * (tile.dtype == "int8")
            )
            if step.chance("conditional", 0.06):
                with writer.block(f"if {writer.counters[-1]} % 3 != 1:"):
                    writer.line(f"{total} {update}")
            else:
                writer.line(f"{total} {update}")


def _scaled(tile: Tile) -> None:
    """Microscaled products. Each side has a format of its own, and most have scales."""
    writer, node, total = tile.writer, tile.node, tile.total
    inner = draw_axis(writer, node / "scaled inner", {64: 2, 128: 4, 32: 1, 256: 0.5}, [2, 1, 3])
    formats = {"uint8": 4.0, "float8_e4m3fn": 4.0 * ("fp8e4nv" in writer.capabilities), "bfloat16": 1.0}

    def coarser(label: str, run: int, extent: int) -> Axis:
        return Axis(extent // run, inner.block // run, writer.number(node / label, extent // run, 0.8))

    sides = []
    for label, outer, moving in (("a", tile.rows, 1), ("b", tile.columns, 0)):
        dtype = node.weighted(f"{label} format", formats)
        depth = coarser(f"{label} bytes", 2, inner.extent) if dtype == "uint8" else inner
        axes = (outer, depth) if moving else (depth, outer)
        # Scales cover whole blocks, as the zero of a masked one would stand for 2^-127.
        runs = (replace(outer, extent=outer.blocks * outer.block), coarser("runs", 32, inner.blocks * inner.block))
        scales = Matrix(writer, node / f"{label} scales", "uint8", tile.batch, runs, among=_SCALES)
        has_scales = not node.chance(f"{label} unscaled", 0.9 if dtype == "bfloat16" else 0.05)
        sides.append((Operand(writer, node / label, dtype, tile.batch, axes, moving), scales, runs, has_scales))
    with _steps(writer, node / "loop", inner, ("0", inner.bound), [side[0] for side in sides]) as start:
        arguments = []
        for operand, scales, (outer, run), has_scales in sides:
            elements = writer.temporary("t", operand.load(f"{start} // 2" if operand.dtype == "uint8" else start))
            pointers = scales.pointers((outer, replace(run, start=f"{start} // 32")))
            arguments += [elements, f"tl.load({pointers})" if has_scales else "None", repr(_FORMATS[operand.dtype])]
        fast = ", fast_math=True" * node.chance("fast", 0.3)
        form = node.weighted("form", {"= tl.dot_scaled({0}, {1}{2})": 4, "+= tl.dot_scaled({0}{2})": 1})
        writer.line(f"{total} {form.format(', '.join(arguments), total, fast)}")
    writer.line(f"{total} *= 16")


def _chain(tile: Tile) -> None:
    """The shape of attention, forward or backward, with exact stand-ins for the exponentials."""
    writer, node, total, rows = tile.writer, tile.node, tile.total, tile.rows
    features = draw_axis(writer, node / "features", {32: 2, 64: 4, 16: 1, 128: 1}, [1])
    keys = draw_axis(writer, node / "keys", {32: 3, 64: 4, 16: 1, 128: 1}, [2, 1, 3, 5])
    query = writer.temporary("t", tile.operand("q", (rows, features), 1).load("0"))
    backward = node.chance("backward", 0.3)
    if backward:
        gradient = writer.temporary("t", tile.operand("gradient", (rows, tile.columns), 1).load(tile.columns.start))
        second = writer.temporary("v", f"tl.zeros(({rows.block}, {features.block}), tl.float32)")
    k, v = tile.operand("k", (features, keys), 1), tile.operand("v", (keys, tile.columns), 0)
    peak, weights = (writer.temporary("v", f"tl.zeros(({rows.block},), tl.float32)") for _ in range(2))
    narrow = f".to({type_name(tile.dtype)})"
    for index, phase in enumerate(_phases(tile, keys)):
        step = node / f"loop {index}"
        with _steps(writer, step, keys, phase, [k, v]) as start:
            key = _load(writer, step / "key", k, start)
            score, scaled = writer.temporary("t", f"tl.dot({query}, {key})"), total
            if step.chance("causal", 0.4):
                visible = f"{rows.coordinates(0)} >= {replace(keys, start=start).coordinates(1)}"
                writer.line(f"{score} = tl.where({visible}, {score}, -99.0)")
            if step.chance("running", 0.2 if backward else 0.8):
                higher = writer.temporary("t", f"tl.maximum({peak}, tl.max({score}, 1))")
                scaled = f"{total} * tl.where({higher} > {peak}, -1.0, 1.0)[:, None]"
                scaled = writer.temporary("t", scaled)
                writer.line(f"{score} = {score} - {higher}[:, None] + 40")
                writer.line(f"{peak} = {higher}")
            writer.line(f"{score} = tl.clamp({score}, -40, 40)")
            writer.line(f"{weights} += tl.sum({score}, 1)")
            value = _load(writer, step / "value", v, start)
            writer.line(f"{total} = tl.dot({score}{narrow}, {value}, {scaled})")
            if backward:
                change = f"tl.clamp(tl.dot({gradient}, {value}.T) - {score}, -40, 40)"
                change = writer.temporary("t", change + narrow)
                writer.line(f"{second} = tl.dot({change}, {key}.T, {second})")
                if step.chance("turned", 0.3):
                    turned = f"tl.clamp(tl.dot({change}.T, {query}), -40, 40)"
                    writer.line(f"{second} += tl.sum({turned}, 0)[None, :]")
    writer.line(f"{total} += {weights}[:, None] - {peak}[:, None]")
    if backward:
        writer.variables.append(
            Variable(second, Goal("float32", (rows.block, features.block), 2**22), (node / "second").path)
        )


def _softmax(tile: Tile) -> None:
    """An online softmax, as `split_sums` merges it. Its powers of two are small and whole, so its sums are exact."""
    writer, node, total, rows = tile.writer, tile.node, tile.total, tile.rows
    features = draw_axis(writer, node / "features", {32: 2, 64: 4, 16: 1}, [1])
    keys = draw_axis(writer, node / "keys", {32: 3, 64: 4, 128: 2}, [2, 5, 9, 17])
    query = writer.temporary("t", tile.operand("q", (rows, features), 1).load("0"))
    k, v = tile.operand("k", (features, keys), 1), tile.operand("v", (keys, tile.columns), 0)
    peak, weights = (writer.temporary("v", f"tl.zeros(({rows.block},), tl.float32)") for _ in range(2))
    with _steps(writer, node / "loop", keys, ("0", _disguised(writer, node / "end", keys.bound)), [k, v]) as start:
        score = writer.temporary("t", f"tl.dot({query}, {k.load(start)})")
        writer.line(f"{score} = tl.clamp(tl.floor({score} * 0.0078125), 0, 5)")
        higher = writer.temporary("t", f"tl.maximum({peak}, tl.max({score}, 1))")
        weight = writer.temporary("t", f"tl.exp2({score} - {higher}[:, None])")
        decay = writer.temporary("t", f"tl.exp2({peak} - {higher})")
        writer.line(f"{weights} = {weights} * {decay} + tl.sum({weight}, 1)")
        operands = f"{weight}.to({type_name(tile.dtype)}), {v.load(start)}"
        writer.line(f"{total} = tl.dot({operands}, {total} * {decay}[:, None])")
        writer.line(f"{peak} = {higher}")
    writer.line(f"{total} = ({total} + {weights}[:, None]) * tl.exp2({peak})[:, None]")


def _invariant(tile: Tile) -> None:
    """Products with an operand that never changes, each of which is then reduced, perhaps across the warps."""
    writer, node, total, rows, columns = tile.writer, tile.node, tile.total, tile.rows, tile.columns
    inner = draw_axis(writer, node / "inner", {32: 2, 64: 4, 16: 1}, [2, 1, 3])
    operands = [tile.operand("a", (rows, inner), 1), tile.operand("b", (inner, columns), 0)]
    side = node.weighted("invariant side", {0: 2, 1: 2, 2: 1})
    fixed = {i: writer.temporary("t", operand.load("0")) for i, operand in enumerate(operands) if side in (i, 2)}
    moving = [operand for i, operand in enumerate(operands) if i not in fixed]
    with _steps(writer, node / "loop", inner, ("0", inner.bound), moving) as start:
        x, y = (fixed.get(i) or _load(writer, node / i, operand, start) for i, operand in enumerate(operands))
        score = writer.temporary(
            "t", f"tl.dot({x}, {y}" + f", tl.clamp({total}, -9, 9))" * (side == 2) + ")" * (side < 2)
        )
        for child in node.several("reductions", 1, 2):
            reduction = f"tl.{child.pick('kind', ['max', 'sum', 'min'])}(tl.clamp({score}, -40, 40)"
            axis = child.pick("axis", ["0, keep_dims=True", "1, keep_dims=True", "None"])
            writer.line(f"{score} += tl.clamp({reduction}, {axis}), -999, 999)")
        writer.line(f"{total} += {score}")


@contextmanager
def _places(writer: Writer, node: Node, batch: Axis, rows: Axis, columns: Axis) -> Iterator[list[Axis]]:
    """Gives each tile of the result to one program, directly or in a persistent loop."""
    down, across = (f"tl.cdiv({axis.bound}, {axis.block})" for axis in (rows, columns))

    def place(tile: str) -> list[Axis]:
        top = f"{tile} // {across}" + f" % {down}" * (batch.extent > 1)
        starts = [f"{tile} // ({down} * {across})", f"{top} * {rows.block}", f"{tile} % {across} * {columns.block}"]
        starts = [_disguised(writer, node / f"start {i}", start) for i, start in enumerate(starts)]
        return [
            replace(a, start=writer.temporary("at", s)) for a, s in zip((batch, rows, columns), starts, strict=True)
        ]

    if writer.programs == batch.extent * rows.blocks * columns.blocks and not node.chance("persistent", 0.1):
        if node.chance("idle programs", 0.1):
            writer.line(f"if tl.load({writer.input('int32')} + tl.program_id(0)) % 3 == 0: return")
        yield place("tl.program_id(0)")
        return
    tile, flatten = writer.fresh("tile"), ", flatten=True" * node.chance("flatten", 0.4)
    bounds = f"tl.program_id(0), {batch.bound} * {down} * {across}, tl.num_programs(0){flatten}"
    with writer.block(f"for {tile} in tl.range({bounds}):", tile):
        yield place(tile)


def _write_result(tile: Tile, goal: Goal) -> None:
    writer, node, axes = tile.writer, tile.node, (tile.rows, tile.columns)
    if not writer.has_nans:
        writer.variables.append(Variable(tile.total, goal, node.path, assignable=False))
    value = tile.total
    if node.chance("epilogue", 0.3):
        value = f"({value} + {expression(writer, node / 'addend', goal, 2)})"
    dtype = node.pick("stored", [goal.dtype, "bfloat16"][: 1 + goal.is_float])
    result = Matrix(writer, node / "result", dtype, tile.batch, axes, output=True)
    adds = dtype == "float32" and "atomics" in writer.capabilities and node.chance("added", 0.25)
    if result.is_initialised and not adds:
        value = f"({value} + tl.load({result.pointers(axes)}{result.mask(axes)}))"
    value += f".to({type_name(dtype)})"
    if result.describable and node.chance("by descriptor", 0.2):
        access = f"{result.descriptor(axes)}.{'atomic_add' if adds else 'store'}"
        writer.line(f"{access}({result.corner(axes)}, {value}{'.T' * (result.minor == 0)})")
    elif adds:
        order = node.pick("order", ["relaxed", "acq_rel"])
        writer.line(f"tl.atomic_add({result.pointers(axes)}, {value}{result.mask(axes)}, sem='{order}')")
    else:
        writer.line(f"tl.store({result.pointers(axes)}, {value}{result.mask(axes)})")


def dot_loop(writer: Writer, node: Node, is_huge: bool = False) -> int:
    """Returns the fewest warps that should run it. With fewer, assemblers take minutes over the spills."""
    is_large = node.chance("large", 0.15)
    heights = {128: 1.0} if is_large else {64: 5, 128: 5, 32: 1, 16: 1, 256: 0.3}
    rows = draw_axis(writer, node / "rows", heights, [3] if is_large else [1, 2, 3])
    widths = {128: 1.0} if is_large else {32: 3, 64: 4, 128: 2, 16: 1, 256: 0.3 * (rows.block < 256)}
    columns = draw_axis(writer, node / "columns", widths, [2] if is_large else [1, 2])
    batches = node.weighted("batches", {1: 3, 3: rows.blocks * columns.blocks <= 3})
    batch = Axis(batches, 1, writer.number(node / "batch", batches))
    if not node.chance("few programs", 0.3):
        writer.programs = batches * rows.blocks * columns.blocks
    if node.chance("prologue", 0.3):
        statements(writer, node, "before", 1, 1)
    chained, able = not is_large and node.chance("chained", 0.5), writer.capabilities
    narrow = {"int8": "dot_int8" in able, "float8_e4m3fn": {"dot_fp8", "fp8e4nv"} <= able}
    dtype = node.weighted(
        "type", {"float16": 6, "bfloat16": 4, "float32": not (is_large or is_huge), **({} if chained else narrow)}
    )
    writer.far_dtype = dtype * is_huge
    is_scaled = not (chained or is_huge) and dtype != "int8" and "dot_scaled" in able and node.chance("scaled", 0.2)
    writer.has_nans = not (chained or is_huge or is_scaled) and node.chance("NaN", 0.25)
    is_invariant = chained and node.chance("invariant", 0.3)
    is_softmax = chained and "split_sums" in able and node.chance("softmax", 0.25)
    shape = (rows.block, columns.block)
    goal = Goal("int32", shape) if dtype == "int8" else Goal("float32", shape, 2**22)
    with _places(writer, node, batch, rows, columns) as (batch, rows, columns):
        outer, initial = len(writer.variables), node.weighted("initial", {0: 6, 2: 1})
        total = writer.temporary("v", f"tl.full({shape}, {initial}, {type_name(goal.dtype)})")
        tile = Tile(writer, node, dtype, batch, rows, columns, total, is_large)
        single = _scaled if is_scaled else _product
        (_softmax if is_softmax else _invariant if is_invariant else _chain if chained else single)(tile)
        _write_result(tile, goal)
        store_variables(writer, node / "results", writer.variables[outer:])
    return 8 if is_large else rows.block * columns.block // 4096
