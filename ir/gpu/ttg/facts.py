"""The facts that the layout IR keeps on its ops."""

from __future__ import annotations

from dataclasses import dataclass
from typing import Literal

from tritium.ir.core import Fact, Op, Type
from tritium.ir.gpu.layouts import Layout
from tritium.ir.gpu.ttg.buffers import LocalAlloc, buffer_type
from tritium.ir.tile import arith, scf
from tritium.ir.tile.flow import CONTROL


def _tile_of(access: Op) -> Type:
    return next(
        (value.type for value in (*access.operands, *access.results) if value.type.shape), access.operands[0].type
    )


@dataclass(frozen=True)
class AccessFacts(Fact, key="ttg.access"):
    """What the analysis proved of an access to global memory. Scheduling keeps it true, but hides it from the analysis.

    The first three have a power of two for each dimension, or are empty if the access is not through pointers.
    """

    vector_widths: tuple[int, ...] = ()
    """How many neighbours are contiguous, aligned to their total size, and under one mask."""
    contiguity: tuple[int, ...] = ()
    constancy: tuple[int, ...] = ()
    """How many neighbours have one address and one mask."""
    groups: tuple[int, ...] | None = None
    """The alias groups of the arguments that it may reach; None if it may reach anything."""
    checked: Literal["masked", "shifted"] | None = None
    """If set, the vectors are only likely to be whole, and each is checked when it runs. See `partial_vectors`."""
    distinct: bool = False
    """No two of its elements share an address."""
    streaming: bool = False
    """Nor do any two iterations of its loop."""
    part: tuple[int, int] | None = None
    """A family and a number. Accesses of one family with different numbers share no address in one run of a region."""
    parts_stream: bool = False
    """Nor in any two iterations of the loop whose body that is."""

    def verify(self, op: Op) -> None:
        op.require(op.operands, "accesses nothing")
        shape = _tile_of(op).shape
        for runs in filter(None, (self.vector_widths, self.contiguity, self.constancy)):
            op.require(len(runs) == len(shape), f"needs facts for {len(shape)} dimensions")
            op.require(all(run > 0 and not run & run - 1 for run in runs), "needs runs that are powers of two")
        op.require(self.distinct or not self.streaming, "cannot stream unless its addresses are distinct")


@dataclass(frozen=True)
class SharedDivisor(Fact, key="ttg.shared_divisor"):
    """The dimensions along which a division's divisor does not change, though no broadcast shows that."""

    dims: tuple[int, ...]

    def verify(self, op: Op) -> None:
        op.require(isinstance(op, arith.DivF), "is no division")
        op.require(all(0 <= dim < op.result.type.rank for dim in self.dims), "lacks those dimensions")


@dataclass(frozen=True)
class PinnedLayout(Fact, key="ttg.layout"):
    """The layout that an op's results must have, or its operands if it gives no tensor. It is one more constraint."""

    layout: Layout

    def verify(self, op: Op) -> None:
        tile = next((value.type for value in (*op.results, *op.operands) if value.type.shape), None)
        op.require(tile and not isinstance(op, CONTROL), "has no layout of its own to pin")
        op.require(not self.layout.flaw, f"is pinned to a layout that {self.layout.flaw}")
        assert tile is not None
        op.require(tile.shape == self.layout.shape, "is pinned to a layout of another shape")
        op.require(tile.layout in (None, self.layout), "does not have the layout that it is pinned to")


@dataclass(frozen=True)
class Allocation(Fact, key="ttg.allocation"):
    """The bytes of an op's buffer, or of the scratch memory that it uses while it runs."""

    offset: int
    size: int

    @property
    def bytes(self) -> range:
        return range(self.offset, self.offset + self.size)

    def verify(self, op: Op) -> None:
        op.require(self.offset >= 0 < self.size, "has no bytes")
        if isinstance(op, LocalAlloc):
            type = buffer_type(op.result)
            op.require(self.size >= type.bytes, f"needs {type.bytes} bytes, but has {self.size}")
            op.require(self.offset % type.alignment == 0, f"must be aligned to {type.alignment} bytes")


@dataclass(frozen=True)
class IndependentIterations(Fact, key="ttg.independent"):
    """The iterations of this loop are separate programs, which promise each other no order in global memory."""

    def verify(self, op: Op) -> None:
        op.require(isinstance(op, scf.For | scf.While), "is no loop")


@dataclass(frozen=True)
class OncePerElement(Fact, key="ttg.once"):
    """Only an element's owner runs the op, which counts as a write to any global memory."""
