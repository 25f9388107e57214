"""Tensor maps. The hardware's 128 bytes are opaque, so the simulator keeps the same fields in a layout of its own."""

from collections.abc import Sequence
from functools import lru_cache

import numpy as np

from tritium.backends.nvidia.simulator.formats import TYPES
from tritium.backends.simulator import IllegalInstruction, Misaligned
from tritium.backends.simulator.memory import Array

SIZE = 128
FIELDS = np.dtype(
    [
        # Named and encoded as in `tensormap.replace`. Dimensions run from the innermost.
        ("global_address", "u8", 1),
        ("global_stride", "u8", 4),
        ("global_dim", "u4", 5),
        ("box_dim", "u4", 5),
        ("element_stride", "u4", 5),
        ("rank", "u4", 1),  # less one
        ("elemtype", "u4", 1),
        ("interleave_layout", "u4", 1),
        ("swizzle_mode", "u4", 1),
        ("fill_mode", "u4", 1),
        ("is_im2col", "u4", 1),  # The box is then the channels, the pixels, and a pair of 16-bit corners for each side.
        ("unused", "u4", 1),
    ]
)
ELEMENT_TYPES = (
    "u8",
    "u16",
    "u32",
    "s32",
    "u64",
    "s64",
    "f16",
    "f32",
    "f32.ftz",
    "f64",
    "bf16",
    "tf32",
    "",
    "",
    "b4x16_p64",
)
_SWIZZLE_BYTES = (0, 32, 64, 128)


def swizzle(addresses: Array, span: int) -> Array:
    """Permutes the 16-byte pieces of each row of `span` bytes, by the address bits from 7 up."""
    swizzled: Array = addresses ^ (addresses >> 3 & max(span, 16) - 16)
    return swizzled


def encode(
    element: str,
    address: int,
    shape: Sequence[int],
    strides: Sequence[int],
    box: Sequence[int],
    swizzle_bytes: int = 0,
    nan_fill: bool = False,
    walk: Sequence[Sequence[int]] = (),
) -> bytes:
    """What `cuTensorMapEncodeTiled` makes, or with a `walk` `cuTensorMapEncodeIm2col`.

    Dimensions run from the innermost, which has no stride.
    """
    fields, rank = np.zeros((), FIELDS), len(shape)
    if not 1 <= rank <= 5 or not all(0 < size <= 2**32 for size in shape) or min(strides, default=0) < 0:
        raise IllegalInstruction(f"a tensor map cannot have the shape {list(shape)} and the strides {list(strides)}")
    fields["global_address"], fields["rank"], fields["elemtype"] = address, rank - 1, ELEMENT_TYPES.index(element)
    fields["global_stride"][: rank - 1], fields["global_dim"][:rank] = strides, [size % 2**32 for size in shape]
    fields["box_dim"][:rank], fields["element_stride"][:rank] = box, 1
    fields["swizzle_mode"], fields["fill_mode"] = _SWIZZLE_BYTES.index(swizzle_bytes), nan_fill
    for dim, (step, *corners) in enumerate(walk, 1):
        fields["is_im2col"], fields["element_stride"][dim] = 1, step
        fields["box_dim"][dim + 1 : dim + 2].view(np.int16)[:] = corners
    return decode(fields.tobytes()).encoding


class TiledView:
    """A valid tensor map. Its lists run from the innermost dimension."""

    def __init__(self, encoding: bytes) -> None:
        self.encoding = encoding
        fields = {name: np.frombuffer(encoding, FIELDS)[0][name].tolist() for name in FIELDS.names or ()}
        (self.address,), (code,), (mode,) = fields["global_address"], fields["elemtype"], fields["swizzle_mode"]
        self.rank = fields["rank"][0] + 1
        if (
            self.rank > 5
            or not any(ELEMENT_TYPES[code:][:1])
            or mode >= len(_SWIZZLE_BYTES)
            or fields["interleave_layout"][0]
        ):
            raise IllegalInstruction("these bytes are not a tensor map that the simulator knows")
        element = ELEMENT_TYPES[code]
        self.flushes, self.rounds = "ftz" in element, element == "tf32"
        self.has_gaps = element == "b4x16_p64"
        """Its elements have four bits, and are counted here in pairs. Each eight pairs take up 16 bytes of a box."""
        self.type = TYPES["f32" if self.flushes or self.rounds else "u8" if self.has_gaps else element]
        self.shape = [size or 2**32 for size in fields["global_dim"][: self.rank]]
        self.strides = [self.type.size, *fields["global_stride"][: self.rank - 1]]
        self.box, steps = fields["box_dim"][: self.rank], fields["element_stride"][: self.rank]
        self.walk: list[range] = []
        """For im2col: the places that a line of pixels takes, along each dimension of an image."""
        if fields["is_im2col"][0]:
            corners = np.array(self.box[2:], np.uint32).view(np.int16).reshape(-1, 2).tolist()
            sides = zip(corners, self.shape[1:-1], steps[1:-1], strict=True)
            self.walk = [range(lower, size + upper, step) for (lower, upper), size, step in sides]
            self.box, steps = self.box[:2], [steps[0], steps[-1]]
        self.span, self.nan_fill = _SWIZZLE_BYTES[mode], bool(fields["fill_mode"][0])
        row = self.box[0] * self.type.size
        rules = {
            "an address and strides that are multiples of 16": not any(
                n % 16 for n in (self.address, *self.strides[1:])
            ),
            "strides below 2^40": max(self.strides) < 2**40,
            "box sizes from 1 to 256, or up to 1,024 pixels": all(
                1 <= size <= (1024 if dim and self.walk else 256) for dim, size in enumerate(self.box)
            ),
            "a box of pixels that is not empty": all(self.walk),
            "box rows that are a multiple of 16 bytes": row % 16 == 0,
            "box rows as wide as its swizzle": self.span in (0, row),
            "element strides of 1": set(steps) == {1},
            "floating-point elements to fill with NaN": self.type.kind == "f" or not self.nan_fill,
            "for four bits, rows that are a multiple of 128 elements and start at one of 32 bytes": not self.has_gaps
            or not (self.shape[0] % 128 or any(n % 32 for n in (self.address, *self.strides[1:]))),
        }
        for rule, holds in rules.items():
            if not holds:
                raise IllegalInstruction(f"a tensor map needs {rule}: {self.box=}, {self.strides=}, {self.span=}")
        self.box_bytes = int(np.prod(self.box)) * self.type.size
        self.shape[0], self.box[0] = self.shape[0] >> self.has_gaps, self.box[0] >> self.has_gaps

    def global_addresses(self, corner: Sequence[int], shifts: Sequence[int] = ()) -> tuple[Array, Array]:
        """The address of each element of the box at `corner`, in order, and whether it is inside the tensor."""
        corner = [corner[0] >> self.has_gaps, *corner[1:]]
        if corner[0] * self.type.size % 16:
            raise Misaligned(f"a box must start at a multiple of 16 bytes, but starts at element {corner[0]} of a row")
        if len(shifts) != len(self.walk):
            raise IllegalInstruction("a copy and its tensor map must both be for im2col, or both be tiled")
        spans = [np.arange(start, start + length) for start, length in zip(corner, self.box, strict=False)]
        places = [spans[0], *self._pixels(corner[1:], shifts)] if shifts else np.ix_(*spans[::-1])[::-1]
        addresses, inside = np.array(self.address), np.array(True)
        for index, size, stride in zip(places, self.shape, self.strides, strict=True):
            addresses, inside = index * stride + addresses, (index >= 0) & (index < size) & inside
        return addresses.ravel(), inside.ravel()

    def _pixels(self, first: Sequence[int], shifts: Sequence[int]) -> list[Array]:
        """Each pixel's place in each dimension but the channels', as a column (PTX ISA, "im2col mode")."""
        most_shift = 1 << 16 // len(self.walk)
        for start, shift, line in zip(first, shifts, self.walk, strict=False):
            if not (line.start <= start < line.stop and shift < most_shift):
                problem = f"a start from {line.start} to {line.stop - 1} and an offset from 0 to {most_shift - 1}"
                raise IllegalInstruction(f"im2col needs {problem}, but has {start} and {shift}")
        place, places = list(first), []
        for _ in range(self.box[1]):
            places.append(place.copy())
            for dim, line in enumerate(self.walk):
                place[dim] += line.step
                if place[dim] < line.stop:
                    break
                place[dim] = line.start
            else:
                place[-1] += 1
        return list((np.array(places) + [*shifts, 0]).T[:, :, None])

    def shared_addresses(self, start: int, boxes: int = 1) -> Array:
        """The address of each 16 bytes of so many boxes, in order."""
        if start % 128:
            raise Misaligned(f"a box in shared memory must start at a multiple of 128 bytes, not at {start:#x}")
        return swizzle(np.arange(start, start + boxes * self.box_bytes, 16), self.span)


@lru_cache(maxsize=256)
def decode(encoding: bytes) -> TiledView:
    return TiledView(encoding)
