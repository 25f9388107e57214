"""A launch, described as data. A backend's stages write it; native launchers and simulators read it.

The *arguments* of a launch are the values of the tile IR kernel's parameters, in order: addresses, integers and
floats. The *parameters* are what the generated code takes, each computed from the arguments:

    rows, stride = argument(1), argument(2)
    tile = TensorMap("f16", argument(0), shape=(rows, constant(64)), strides=(stride * 2,), box=(128, 64))
    Launch(
        "kernel",
        parameters=(*own_parameters(["ptr", "i32", "i32"]), tile),
        guards=(Guard(tile.is_valid() & (rows % 128).eq(0), {"use_tma": False}),),
        threads=128,
    )
"""

from __future__ import annotations

import struct
from collections.abc import Iterable, Iterator, Mapping, Sequence
from dataclasses import dataclass, field, fields
from typing import Any, NamedTuple, TypeVar

from tritium.backends.views import View
from tritium.ir.expressions import OPERATORS
from tritium.ir.expressions import Expr as Expr
from tritium.ir.expressions import all_of as all_of
from tritium.ir.expressions import argument as argument
from tritium.ir.expressions import constant as constant
from tritium.ir.expressions import grid_programs as grid_programs
from tritium.ir.expressions import grid_size as grid_size
from tritium.ir.expressions import resident_clusters as resident_clusters
from tritium.ir.expressions import span_bytes as span_bytes
from tritium.ir.expressions import storage_bytes as storage_bytes

Grid = tuple[int, int, int]
Number = int | float
Size = TypeVar("Size", int, Expr)
UNKNOWN_STORAGE = 2**62
ANYWHERE = View.of_bytes(0, UNKNOWN_STORAGE)


class Extent(NamedTuple):
    """What is known of the memory behind a pointer argument."""

    storage_bytes: int = UNKNOWN_STORAGE
    view: View = ANYWHERE

    @property
    def span_bytes(self) -> int:
        return self.view.span[1]


def scalar_bytes(type: str) -> int:
    """The size of "ptr", or of a scalar type as the IR spells it: "i1", "i32", "f16", "bf16", "f8E5M2"."""
    return 8 if type == "ptr" else 1 if type == "i1" or type.startswith("f8") else int(type.lstrip("ibf")) // 8


def pack(type: str, value: Number) -> bytes:
    """A scalar's little-endian bytes. Floats round to nearest, and overflow to infinity."""
    if type == "bf16":
        bits = int.from_bytes(pack("f32", value), "little")
        return pack("i16", 0x7FC0 if value != value else (bits + 0x7FFF + (bits >> 16 & 1)) >> 16)
    if type in ("f16", "f32", "f64"):
        code = {"f16": "<e", "f32": "<f", "f64": "<d"}[type]
        try:
            return struct.pack(code, value)
        except OverflowError:
            return struct.pack(code, value * float("inf"))
    size = scalar_bytes(type)
    return (int(value) % (1 << 8 * size)).to_bytes(size, "little")


@dataclass(frozen=True, slots=True)
class Scalar:
    """A pointer, integer or float parameter. A float's `value` is a bare `argument`."""

    type: str
    value: Expr

    def evaluate(self, arguments: Sequence[Number], grid: Grid, resident: int = 1) -> Number:
        """Its value in one launch."""
        value = self.value
        return arguments[value.value] if value.op == "argument" else value.evaluate(arguments, grid, resident=resident)


def own_parameters(types: Iterable[str]) -> tuple[Scalar, ...]:
    """The parameters of a kernel that takes its arguments as they are."""
    return tuple(Scalar(type, argument(index)) for index, type in enumerate(types))


@dataclass(frozen=True, slots=True)
class TensorMap:
    """A tiled view of global memory for a copy engine: a 128-byte parameter, aligned to 64, passed by value.

    Dimensions run from the outermost to the innermost, as in the language. The innermost is contiguous.
    """

    element: str  # as the IR spells it, or PTX for those that a load changes: "tf32", "b4x16_p64"
    base: Expr  # an address: a pointer argument plus a byte offset
    shape: tuple[Expr, ...]  # in elements; rank 1 to 5
    strides: tuple[Expr, ...]  # in bytes, for every dimension but the innermost
    box: tuple[int, ...]  # in elements
    swizzle: int = 0  # 0, 32, 64 or 128 bytes
    fill: str = "zero"  # what a read outside `shape` gives: "zero" or "nan"
    walk: tuple[tuple[int, ...], ...] = ()
    """For im2col, of each dimension but the first and the last: a step, and how far the ends of the walk lie past the
    image's. The box is then ones, the pixels and the channels (the CUDA driver API, `cuTensorMapEncodeIm2col`)."""

    def is_valid(self) -> Expr:
        """Whether the map can be encoded (the CUDA driver API, `cuTensorMapEncodeTiled`). Put it in a guard."""
        return all_of(
            [
                (self.base % 16).eq(0) & (self.base > 0),
                *((size > 0) & (size <= 2**32) for size in self.shape),
                *((stride % 16).eq(0) & (stride >= 0) & (stride < 2**40) for stride in self.strides),
            ]
        )


@dataclass(frozen=True, slots=True)
class Workspace:
    """A pointer to global memory that lives as long as the launch."""

    size: Expr  # in bytes
    alignment: int = 128
    zeroed: bool = False


Parameter = Scalar | TensorMap | Workspace


@dataclass(frozen=True, slots=True)
class Guard:
    """What the code assumes of a launch. If `condition` is 0, the variant compiled with `fallback` options runs."""

    condition: Expr
    fallback: Mapping[str, Any] = field(default_factory=dict)
    message: str = ""  # with no fallback, the launch is refused with this reason
    is_devices_own: bool = False  # the device itself refuses a launch that breaks it
    wide: tuple[tuple[int, int], ...] = ()  # in place of a fallback: arguments, each with the `tt.wide` that it needs

    def holds(self, arguments: Sequence[Number], grid: Grid, extents: Sequence[Extent] = ()) -> bool:
        """Whether a launch meets the condition. One that divides by zero does not."""
        try:
            return self.condition.evaluate(arguments, grid, extents) != 0
        except ArithmeticError:
            return False


@dataclass(frozen=True, slots=True)
class Alternative:
    """A variant that gives the same bits sooner, on a device with at least so many `multiprocessors`.

    Unlike a guard's fallback it is never needed, so a launcher may ignore it.
    """

    multiprocessors: Expr
    options: Mapping[str, Any]

    def as_guard(self, multiprocessors: int) -> Guard:
        """It fails where the alternative is to run."""
        return Guard(self.multiprocessors > multiprocessors, self.options)


@dataclass(frozen=True, slots=True)
class Launch:
    """How to start a compiled kernel. A stage sets it as `Compilation.launch`, and the driver reads it there."""

    name: str  # the entry point's symbol
    parameters: tuple[Parameter, ...]
    guards: tuple[Guard, ...] = ()
    threads: int = 1  # of one block, counting the warps that the compiler added
    shared_bytes: int = 0  # dynamic shared memory of one block
    cluster: Grid = (1, 1, 1)  # blocks per program: the device's grid is the launch's times this
    cooperative: bool = False
    dependent: bool = False  # may start before the previous kernel of the stream has ended
    persistent: bool = False  # start, along x alone, only as many of the grid's programs as the device holds at once
    attributes: Mapping[str, Any] = field(default_factory=dict)  # JSON data that only the vendor's driver reads
    apart: tuple[tuple[int, int], ...] = ()  # pairs of arguments whose accesses the code does not order; see `Backend`
    written: tuple[int, ...] | None = None  # the arguments that it may write through, if that is known
    device_grid: tuple[Expr, ...] = ()  # in programs, as expressions of the launch's grid, if the two differ
    alternatives: tuple[Alternative, ...] = ()  # the best first

    @property
    def block_counts(self) -> tuple[Expr, ...]:
        """The device's grid."""
        x, y, z = self.device_grid or map(grid_size, range(3))
        if self.persistent:
            x, y, z = _persistent_clusters(x * y * z), constant(1), constant(1)
        return x * self.cluster[0], y * self.cluster[1], z * self.cluster[2]

    @property
    def fills_device(self) -> bool:
        """Whether the device's grid depends on how many clusters the device holds at once."""
        pending = list(self.block_counts)
        while pending and pending[-1].op != resident_clusters().op:
            pending += pending.pop().operands
        return bool(pending)

    def blocks(self, grid: Grid, resident: int = 1) -> Grid:
        """The device's grid for a launch's, on a device that holds `resident` clusters at once."""
        x, y, z = (count.evaluate((), grid, resident=resident) for count in self.block_counts)
        return x, y, z

    @property
    def workspaces(self) -> list[Workspace]:
        return [need for need in self.parameters if isinstance(need, Workspace)]

    @property
    def workspace_offsets(self) -> list[Expr]:
        """Where each lies in one allocation, which is aligned for them all."""
        return list(self._offsets(constant(0), [need.size for need in self.workspaces]))

    def place_workspaces(self, arguments: Sequence[Number], grid: Grid, resident: int = 1) -> list[tuple[int, int]]:
        """The offset and size of each in one launch."""
        sizes = [need.size.evaluate(arguments, grid, resident=resident) for need in self.workspaces]
        return list(zip(self._offsets(0, sizes), sizes, strict=True))

    def _offsets(self, end: Size, sizes: Sequence[Size]) -> Iterator[Size]:
        for need, size in zip(self.workspaces, sizes, strict=True):
            yield (start := (end + (need.alignment - 1)) // need.alignment * need.alignment)
            end = start + size


def _persistent_clusters(programs: Expr) -> Expr:
    """A few are left out if that adds no round: a multiple of 8 keeps to the bands in which programs share tiles."""
    resident = resident_clusters()
    rounds = (programs - 1) // resident + 1
    even = ((programs - 1) // rounds // 8 + 1) * 8
    is_nearly_full = (7 * resident <= 8 * even) & (even <= resident)
    return programs.min(resident - is_nearly_full * (resident - even))


_RECORDS = {record.__name__: record for record in (Scalar, TensorMap, Workspace, Guard, Alternative, Launch)}


def to_json(item: Any) -> Any:
    """A launch, or a part of one, as JSON data. An expression reads like `{"mul": [{"argument": 2}, ...]}`."""
    if isinstance(item, Expr):
        return {item.op: to_json(item.operands) if item.operands else item.value}
    if isinstance(item, tuple | list):
        return [to_json(element) for element in item]
    if type(item).__name__ in _RECORDS:
        return {"kind": type(item).__name__} | {part.name: to_json(getattr(item, part.name)) for part in fields(item)}
    return {"data": dict(item)} if isinstance(item, Mapping) else item


def from_json(data: Any) -> Any:
    if isinstance(data, list):
        return tuple(from_json(element) for element in data)
    if not isinstance(data, dict):
        return data
    if "kind" in data:
        return _RECORDS[data["kind"]](**{name: from_json(part) for name, part in data.items() if name != "kind"})
    ((op, content),) = data.items()
    if op == "data":
        return content
    return Expr(op, operands=from_json(content)) if op in OPERATORS else Expr(op, content)
