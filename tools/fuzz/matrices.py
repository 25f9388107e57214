"""Matrix arguments, and the many ways in which people address their tiles."""

from __future__ import annotations

from dataclasses import dataclass, replace

from tritium.tools.conformance.values import type_name
from tritium.tools.fuzz.arguments import Buffer, View
from tritium.tools.fuzz.choices import Node
from tritium.tools.fuzz.kernel import FAR, Writer

_BAND, _BANDS = 1024, 16
"""In the far storage, each matrix has a band of this many columns to itself."""
_REACH = 2**31 + 2**26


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


Axes = tuple[Axis, Axis]


def draw_axis(writer: Writer, node: Node, blocks: dict[int, float], counts: list[int]) -> Axis:
    block = node.weighted("block", blocks)
    extent = max(block * node.pick("count", counts) - node.weighted("short by", {0: 5, 16: 3, 8: 1, 3: 1}), 0)
    extent = extent or block * (0 not in counts)
    return Axis(extent, block, writer.number(node / "extent", extent, 0.8))


def _far_view(writer: Writer, lines: int, width: int) -> View:
    """A band of the far storage, with its lines so far apart that the last ones lie beyond 2^31 elements."""
    taken = {line.start % (_BAND * _BANDS) for line in writer.far_lines}
    start = len(taken) * _BAND
    pitch = _BAND * _BANDS * (-(-_REACH // ((lines - 1) * _BAND * _BANDS)) if writer.is_far else 1)
    assert width <= _BAND and len(taken) < _BANDS
    writer.far_lines += [range(start + line * pitch, start + line * pitch + max(width, 1)) for line in range(lines)]
    return View(Buffer(writer.far_dtype, 0, 8, name=FAR), start, (lines, max(width, 1)), (pitch, 1))


class Matrix:
    """An argument that holds a matrix in either order, perhaps padded, and perhaps not aligned."""

    def __init__(
        self,
        writer: Writer,
        node: Node,
        dtype: str,
        batch: Axis,
        axes: Axes,
        output: bool = False,
        among: range = range(0),
    ) -> None:
        self.writer, self.node, self.dtype = writer, node, dtype
        self.minor = 0 if node.chance("column major", 0.1 if output else 0.4) else 1
        regular = not node.chance("unaligned", 0.15)
        pitch = -(-max(axes[self.minor].extent, 1) // 16) * 16 + node.pick(
            "padding", [0, 16] if regular else [1, 4, 0, 8]
        )
        skip = node.pick("skip", [0, 64] if regular else [0, 1, 4])
        lines = max(axes[1 - self.minor].extent, 1)
        size = pitch * lines
        seed = node.bits() % 1000 if not output or node.chance("initialised", 0.2) else None
        self.is_initialised = seed is not None
        fits_band = skip + axes[self.minor].extent <= _BAND
        is_far = dtype == writer.far_dtype and lines * batch.extent > 2 and fits_band and node.chance("far", 0.7)
        argument: Buffer | View = Buffer(dtype, skip + size * batch.extent, seed, among=among)
        if is_far:
            argument = _far_view(writer, lines * batch.extent, skip + axes[self.minor].extent)
            pitch, size = argument.strides[0], argument.strides[0] * lines
        elif writer.has_nans and not output and "float" in dtype:
            # The padding must never reach a result, and the one NaN among the elements must reach its whole line.
            end, stray = skip + size * batch.extent, skip + node.bits("NaN") % size
            padding = [range(skip + column, end, pitch) for column in range(axes[self.minor].extent, pitch)]
            argument = Buffer(dtype, end, seed, nans=(range(skip), range(stray, stray + 1), *padding))
        name = writer.argument("out" if output else "m", argument)
        # Lines may run backwards, and an input's may coincide or overlap.
        loose = not (output or is_far)
        odd = node.weighted("lines", {"forward": 30, "backward": 1, "repeated": loose, "overlapping": loose})
        pitch = {"forward": pitch, "backward": -pitch, "repeated": 0, "overlapping": min(pitch, 16)}[odd]
        skip += max(-pitch, 0) * (lines - 1)
        self.base = f"{name} + {writer.number(node / 'skip', skip)}" if skip else name
        if batch.extent > 1:
            wide = ".to(tl.int64)" * node.chance("wide", 0.3)
            self.base += f" + {batch.start}{wide} * {writer.number(node / 'batch', size, 1 if is_far else 0.8)}"
        self.strides = ["1", "1"]
        self.strides[1 - self.minor] = writer.number(node / "pitch", pitch, 0.8)
        self.describable = regular and odd == "forward" and all(axis.extent for axis in axes)

    def pointers(self, axes: Axes, wrapped: int | None = None, paged: int | None = None) -> str:
        """The coordinates of the axis `wrapped` are brought into range, by a remainder or through a table. Those of
        `paged` go through a table too, and keep their mask."""
        terms = [self.base]
        for i, (axis, stride) in enumerate(zip(axes, self.strides, strict=True)):
            place = axis.coordinates(i)
            if i == paged or i == wrapped and self.node.chance("gathered", 0.4):
                place = f"(tl.load({self.writer.input('int32')} + {place}) & 1023)"
            elif i == wrapped and self.node.chance("hinted", 0.5):
                terms.append(f"{self._hinted(axis)}[{'None, :' if i else ':, None'}] * {stride}".removesuffix(" * 1"))
                continue
            terms.append(f"{place}{f' % {axis.bound}' * (i in (wrapped, paged))} * {stride}".removesuffix(" * 1"))
        return " + ".join(terms)

    def _hinted(self, axis: Axis) -> str:
        """Coordinates in range, with the hints that matrix products commonly give. A partial block belies them."""
        place = f"({axis.start} + tl.arange(0, {axis.block}))"
        place = self.node.pick("in range", [f"{place} % {axis.bound}", f"tl.where({place} < {axis.bound}, {place}, 0)"])
        return f"tl.max_contiguous(tl.multiple_of({place}, {axis.block}), {axis.block})"

    def mask(self, axes: Axes, wrapped: int | None = None) -> str:
        terms = []
        for i, axis in enumerate(axes):
            node, place = self.node / f"mask {i}", axis.coordinates(i)
            if i != wrapped and (axis.extent % axis.block or node.chance("needless", 0.5)):
                forms = {"({0} < {1})": 10, "({1} > {0})": 1, "({0} <= {1} - 1)": 1, "({0} - {1} < 0)": 1}
                terms.append(node.weighted("form", forms).format(place, axis.bound))
            if node.chance("more", 0.06):
                forms = {"({0} >= 16)": 1, "({0} < 48)": 1, "({1} != 64)": 1, "(tl.program_id(0) != 1)": 1}
                terms.append(node.weighted("other form", forms).format(place, f"tl.cast({axis.start}, tl.int32)"))
        return ", mask=" + " & ".join(terms) if terms else ""

    def descriptor(self, axes: Axes) -> str:
        first, last = axes[:: 1 if self.minor else -1]
        shape, strides = f"[{first.bound}, {last.bound}]", f"[{self.strides[1 - self.minor]}, 1]"
        making = f"tl.make_tensor_descriptor({self.base}, {shape}, {strides}, [{first.block}, {last.block}])"
        return self.writer.temporary("d", making)

    def corner(self, axes: Axes) -> str:
        return "[{}, {}]".format(*(axis.start for axis in axes[:: 1 if self.minor else -1]))


class Operand:
    """Reads the tiles of a matrix, one per step of a loop along the axis `moving`. Create it before the loop."""

    def __init__(self, writer: Writer, node: Node, dtype: str, batch: Axis, axes: Axes, moving: int) -> None:
        self.writer, self.node, self.axes, self.moving = writer, node, axes, moving
        self.dtype, self.packed = dtype, dtype.endswith("float16") and node.chance("packed", 0.1)
        self.matrix = matrix = Matrix(writer, node, "int32" if self.packed else dtype, batch, axes)
        styles = {"fresh": 4, "carried": 4, "transposed": 2, "block": 1, "descriptor": 2 * matrix.describable}
        self.style = "packed" if self.packed else node.weighted("style", styles)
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
        is_paged = self.style == "fresh" and axes[self.moving].extent and self.node.chance("paged", 0.3)
        paged = self.moving if is_paged else None
        text = (
            f"tl.load({self.handle if self.style == 'carried' else matrix.pointers(axes, self.wrapped, paged)}{masked})"
        )
        if self.packed:
            place = axes[self.moving].coordinates(self.moving)
            words = text.replace(f"{place} *", f"{place} // 8 *") if self.moving != matrix.minor else text
            return f"((({words} >> {place} % 8 * 4) & 15) - 8).to({type_name(self.dtype)})"
        if self.style == "transposed":
            return text.replace(":, None", "ROW").replace("None, :", ":, None").replace("ROW", "None, :") + ".T"
        return text

    def advance(self) -> None:
        block = self.axes[self.moving].block
        if self.style == "carried":
            self.writer.line(f"{self.handle} += {block} * {self.matrix.strides[self.moving]}".removesuffix(" * 1"))
        elif self.style == "block":
            self.writer.line(f"{self.handle} = tl.advance({self.handle}, {(0, block) if self.moving else (block, 0)})")
