"""What all of Gluon's named layouts share. Each is a recipe, which gives one of the IR's layouts for any shape."""

from __future__ import annotations

import dataclasses
import operator
from collections.abc import Iterable, Sequence
from typing import Any

from tritium.ir.core import CompileError
from tritium.ir.gpu.layouts import Shape, bits_of, flatten
from tritium.language.constants import Frozen, constexpr
from tritium.language.types import constexpr_type
from tritium.language.values import show_shape, tensor

Step = Sequence[int]
"""A distance along each dimension."""

_made: dict[tuple[type, str], Any] = {}


class _Interning(type):
    """Equal layouts are one object, which lets a launch know one by its address."""

    def __call__(cls, *args: Any, **kwargs: Any) -> Any:
        fresh = super().__call__(*args, **kwargs)
        key = cls, repr(vars(fresh))
        if (known := _made.get(key)) != fresh:  # Its lists can be changed.
            known = _made[key] = fresh
        return known


def _plain(value: Any) -> Any:
    if type(value) in (int, bool):
        return value
    if isinstance(value, constexpr):
        return _plain(value.value)
    if isinstance(value, tuple | list):
        return [_plain(item) for item in value]
    return operator.index(value) if isinstance(value, tensor) else value


@dataclasses.dataclass(frozen=True, eq=False)
class NamedLayout(Frozen, metaclass=_Interning):
    def __post_init__(self) -> None:
        for name, value in vars(self).items():
            vars(self)[name] = [] if value is None and name == "cga_layout" else _plain(value)
        self.verify()

    def verify(self) -> None:
        """Refuses what fits no shape."""

    def __eq__(self, other: object) -> bool:
        return isinstance(other, NamedLayout) and vars(self) == vars(other)

    def __hash__(self) -> int:
        return hash(repr(vars(self)))

    @property
    def type(self) -> constexpr_type:
        return constexpr_type(self)

    def format_tensor_view(self, shape: Sequence[int]) -> str:
        raise NotImplementedError("Tritium does not draw layouts; gl.to_linear_layout gives the bases of one")

    format_hardware_view = format_tensor_view

    def require(self, condition: object, problem: str) -> None:
        if not condition:
            raise ValueError(f"{type(self).__name__} {problem}")

    def require_powers(self, *names: str) -> None:
        for name in names:
            given = getattr(self, name)
            are_powers = all(n > 0 and n.bit_count() == 1 for n in (given if isinstance(given, list) else [given]))
            self.require(are_powers, f"needs powers of two in {name}, but got {given}")

    def require_order(self, order: Sequence[int]) -> None:
        self.require(sorted(order) == list(range(len(order))), f"needs an order of the dimensions, but got {order}")

    def misfit(self, shape: Shape, problem: str) -> CompileError:
        return CompileError(f"{self} does not fit the shape {show_shape(shape)}: it {problem}")

    def check_shape(self, shape: Shape, rank: int) -> None:
        if len(shape) != rank:
            raise self.misfit(shape, f"has {rank} dimensions")
        if any(size.bit_count() != 1 for size in shape):
            raise self.misfit(shape, "needs sizes that are powers of two")


def along(rank: int, dim: int, count: int, first: int = 1) -> list[Step]:
    """The bases that count to `count` along `dim`, in steps of `first`."""
    return [[first * bit if axis == dim % rank else 0 for axis in range(rank)] for bit in bits_of(count - 1)]


def extents(bases: Iterable[Step], rank: int) -> list[int]:
    """The least shape that has all these steps."""
    steps = list(bases)
    return [1 << max((step[dim] for step in steps), default=0).bit_length() for dim in range(rank)]


def split_over_blocks(shape: Shape, cga_layout: Sequence[Step]) -> tuple[Shape, tuple[int, ...]]:
    """One block's part of a shape, and the bases of the block's number. `cga_layout` counts in such parts."""
    part = tuple(max(1, size // parts) for size, parts in zip(shape, extents(cga_layout, len(shape)), strict=True))
    return part, tuple(flatten(shape, list(map(operator.mul, step, part))) for step in cga_layout)


def make_cga_layout(ctas_per_cga: Sequence[int], cta_split_num: Sequence[int], cta_order: Sequence[int]) -> list[Step]:
    """Along each dimension, in order, so many blocks split a tile into so many parts. The others hold copies."""
    rank, bases = len(cta_order), list[Step]()
    for dim in cta_order:
        bases += along(rank, dim, cta_split_num[dim]) + along(rank, dim, ctas_per_cga[dim] // cta_split_num[dim], 0)
    return bases
