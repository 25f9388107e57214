"""Descriptors that walk the pixels of a batch of images, and give each one's channels as a row.

The walk keeps to a box, from `lower` to `upper` past the image's size, in `steps`. At the end of a line of the box it
goes on at the start of the next, and at the end of the box in the next image (PTX ISA, "im2col mode").
"""

from __future__ import annotations

import dataclasses
from collections.abc import Sequence
from dataclasses import dataclass, field
from typing import Any, cast

from tritium.language import types
from tritium.language.aggregates import Aggregate, parts_of
from tritium.language.constants import unwrap
from tritium.language.gluon.descriptors import tensor_descriptor
from tritium.language.gluon.shared_layouts import NVMMASharedLayout
from tritium.language.ops import conversion
from tritium.language.ops.arithmetic import where
from tritium.language.values import tensor


@dataclass(frozen=True, eq=False)
class Im2ColLayout(NVMMASharedLayout):
    """A descriptor's layout with its walk, which a kernel is specialised for too."""

    steps: list[int] = field(default_factory=list)
    lower: list[int] = field(default_factory=list)
    upper: list[int] = field(default_factory=list)

    def verify(self) -> None:
        super().verify()
        are_alike = len(self.steps) == len(self.lower) == len(self.upper) and 1 <= len(self.steps) <= 3
        self.require(are_alike, "needs a stride and two corners for each of an image's 1 to 3 dimensions")
        self.require(all(1 <= step <= 8 for step in self.steps), f"needs strides from 1 to 8, but got {self.steps}")
        most = 1 << 16 // len(self.steps) - 1
        are_near = all(-most <= corner < most for corner in self.lower + self.upper)
        self.require(are_near, f"needs corners from {-most} to {most - 1}, but got {self.lower} and {self.upper}")

    @property
    def sides(self) -> tuple[tuple[int, int, int], ...]:
        return tuple(zip(self.steps, self.lower, self.upper, strict=True))


class tensor_descriptor_im2col(tensor_descriptor):
    walk: Any

    @property
    def block_type(self) -> types.block_type:
        whole = cast(types.tensor_descriptor_type, self.handle.type).block_type
        return types.block_type(whole.scalar, whole.shape[-2:])


def with_walk(plain: Any, walk: Im2ColLayout) -> Aggregate:
    """From one of `tl`'s descriptors."""
    layout = NVMMASharedLayout(*(getattr(walk, part.name) for part in dataclasses.fields(NVMMASharedLayout)))
    return tensor_descriptor_im2col.from_parts(parts_of(plain) | {"layout": layout, "walk": walk})


def walked(desc: tensor_descriptor_im2col, corner: Sequence[Any], pixels: Any) -> list[tensor]:
    """Where a walk from `corner` is after so many pixels."""
    places = [corner[-1]]
    sides: Any = zip(corner[1:-1], desc.shape[1:-1], unwrap(desc.walk).sides, strict=True)
    for start, size, (step, lower, upper) in reversed(list(sides)):
        left, line = ((size + upper - first + step - 1) // step for first in (start, lower))
        places.insert(0, where(pixels < left, start + pixels * step, lower + (pixels - left) % line * step))
        pixels = where(pixels < left, 0, 1 + (pixels - left) // line)
    return [conversion.cast(place, types.int32) for place in (corner[0] + pixels, *places)]
