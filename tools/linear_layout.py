"""`triton.tools.LinearLayout`: a linear map over F2 between named indices, for working layouts out on the host."""

from __future__ import annotations

from collections.abc import Iterable, Mapping, Sequence

from tritium.ir.gpu.layouts import bits

Sizes = dict[str, int]


def _pack(sizes: Sizes, point: Mapping[str, int]) -> int:
    """The indices as one number, whose lowest bits are the first dimension's."""
    number = 0
    for name, size in reversed(sizes.items()):
        if not 0 <= point.get(name, 0) < size:
            raise ValueError(f"the index {point[name]} lies outside `{name}`, whose size is {size}")
        number = number * size + point.get(name, 0)
    return number


def _unpack(sizes: Sizes, number: int) -> dict[str, int]:
    point = {}
    for name, size in sizes.items():
        number, point[name] = divmod(number, size)
    return point


def _steps(size: int) -> list[int]:
    if size < 1 or size & (size - 1):
        raise ValueError(f"the size of a layout's dimension must be a power of two, but is {size}")
    return bits.bits_of(size - 1)


def _same_names(first: Iterable[str], second: Iterable[str]) -> None:
    if sorted(first) != sorted(second):
        raise ValueError(f"expected the dimensions {sorted(first)}, but got {sorted(second)}")


class LinearLayout:
    """Each bit of an input has a *basis*, a point of the outputs. An input gives the XOR of its bits' bases.

    Example:
        >>> rows = triton.tools.LinearLayout.identity_1d(4, "lane", "row")
        >>> (rows * triton.tools.LinearLayout.identity_1d(8, "lane", "column")).apply({"lane": 6})
        {'row': 2, 'column': 1}
    """

    def __init__(self, bases: Mapping[str, Sequence[Mapping[str, int]]], outputs: Sizes) -> None:
        self._bases, self._outputs = bases, outputs
        self._inputs = {name: 1 << len(points) for name, points in bases.items()}
        self._columns = tuple(_pack(outputs, point) for points in bases.values() for point in points)
        self._output_bits = sum(len(_steps(size)) for size in outputs.values())
        self._rank = sum(map(bool, bits.pivots(self._columns)))

    @classmethod
    def from_bases(
        cls,
        bases: Iterable[tuple[str, Sequence[Sequence[int]]]],
        out_dim_names: Sequence[str],
        out_dim_sizes: Sequence[int] | None = None,
        require_surjective: bool = True,
    ) -> LinearLayout:
        """By default each output is just large enough for the bases."""
        points = {name: [dict(zip(out_dim_names, basis, strict=True)) for basis in own] for name, own in bases}
        sizes = out_dim_sizes or [
            1 << bits.union(point[name] for own in points.values() for point in own).bit_length()
            for name in out_dim_names
        ]
        layout = cls(points, dict(zip(out_dim_names, sizes, strict=True)))
        if require_surjective and not layout.is_surjective():
            raise ValueError("these bases do not reach every output; pass require_surjective=False if that is meant")
        return layout

    @classmethod
    def strided_1d(cls, size: int, stride: int, inDim: str, outDim: str) -> LinearLayout:
        return cls({inDim: [{outDim: step * stride} for step in _steps(size)]}, {outDim: size * stride})

    @classmethod
    def identity_1d(cls, size: int, inDim: str, outDim: str) -> LinearLayout:
        return cls.strided_1d(size, 1, inDim, outDim)

    @classmethod
    def zeros_1d(cls, size: int, inDim: str, outDim: str, outDimSize: int = 1) -> LinearLayout:
        return cls({inDim: [{} for _ in _steps(size)]}, {outDim: outDimSize})

    @property
    def bases(self) -> list[tuple[str, list[list[int]]]]:
        return [
            (name, [[point.get(output, 0) for output in self._outputs] for point in points])
            for name, points in self._bases.items()
        ]

    @property
    def out_dims(self) -> list[tuple[str, int]]:
        return list(self._outputs.items())

    @property
    def num_in_dims(self) -> int:
        return len(self._inputs)

    @property
    def num_out_dims(self) -> int:
        return len(self._outputs)

    def get_in_dim_names(self) -> list[str]:
        return list(self._inputs)

    def get_out_dim_names(self) -> list[str]:
        return list(self._outputs)

    def get_matrix_view(self) -> list[list[int]]:
        """A row for each bit of the outputs, and a column for each bit of the inputs."""
        return [[column >> row & 1 for column in self._columns] for row in range(self._output_bits)]

    def is_surjective(self) -> bool:
        return self._rank == self._output_bits

    def is_injective(self) -> bool:
        return self._rank == len(self._columns)

    def is_invertible(self) -> bool:
        return self.is_surjective() and self.is_injective()

    def apply(self, inputs: Mapping[str, int]) -> dict[str, int]:
        _same_names(self._inputs, inputs)
        return _unpack(self._outputs, bits.apply(self._columns, _pack(self._inputs, inputs)))

    def _preimage(self, point: Mapping[str, int]) -> dict[str, int]:
        """The input that gives `point` with the earliest bases. Elimination carries it along above the outputs."""
        mask, reduced = (1 << self._output_bits) - 1, list[int]()
        tagged = [column | 1 << self._output_bits + index for index, column in enumerate(self._columns)]
        for column in [*tagged, _pack(self._outputs, point)]:
            for earlier in reduced:
                if column & earlier & -earlier & mask:
                    column ^= earlier
            reduced.append(column)
        if reduced[-1] & mask:
            raise ValueError(f"no input of this layout gives {point}")
        return _unpack(self._inputs, reduced[-1] >> self._output_bits)

    def compose(self, outer: LinearLayout) -> LinearLayout:
        """This layout, and then `outer`."""
        _same_names(outer._inputs, self._outputs)
        origin = dict.fromkeys(self._outputs, 0)
        bases = {name: [outer.apply({**origin, **point}) for point in points] for name, points in self._bases.items()}
        return LinearLayout(bases, outer._outputs)

    def invert_and_compose(self, outer: LinearLayout) -> LinearLayout:
        """From each input of this layout to an input of `outer` that gives the same point."""
        _same_names(outer._outputs, self._outputs)
        return LinearLayout({name: list(map(outer._preimage, own)) for name, own in self._bases.items()}, outer._inputs)

    def pseudoinvert(self) -> LinearLayout:
        """From each output to one of the inputs that give it."""
        identity = {name: [{name: step} for step in _steps(size)] for name, size in self._outputs.items()}
        return LinearLayout(identity, self._outputs).invert_and_compose(self)

    def invert(self) -> LinearLayout:
        if not self.is_invertible():
            raise ValueError("this layout has no inverse; see pseudoinvert")
        return self.pseudoinvert()

    def __mul__(self, major: LinearLayout) -> LinearLayout:
        """Both side by side. In a dimension that they share, `major` has the higher bits."""
        bases = {name: list(points) for name, points in self._bases.items()}
        for name, points in major._bases.items():
            moved = [{dim: index * self._outputs.get(dim, 1) for dim, index in point.items()} for point in points]
            bases.setdefault(name, []).extend(moved)
        sizes = {name: size * self._outputs.get(name, 1) for name, size in major._outputs.items()}
        return LinearLayout(bases, self._outputs | sizes)

    def __eq__(self, other: object) -> bool:
        return isinstance(other, LinearLayout) and (self.bases, self.out_dims) == (other.bases, other.out_dims)

    def __repr__(self) -> str:
        names, sizes = list(self._outputs), list(self._outputs.values())
        return f"LinearLayout.from_bases({self.bases}, {names}, {sizes}, {self.is_surjective()})"
