"""The ops that only AMD has."""

from __future__ import annotations

from collections.abc import Sequence
from dataclasses import dataclass

from tritium.ir.core import Effect, Fact, Op, Type, Value
from tritium.ir.expressions import Expr
from tritium.ir.gpu import ttg
from tritium.ir.gpu.layouts import Layout, apply, bits_of, dim_bits, union

BUFFER_BIAS = (1 << 31) - (1 << 23)
"""A buffer descriptor starts this far before its argument, because a kernel may index backwards and offsets cannot."""
BUFFER_LIMIT = BUFFER_BIAS - (1 << 23)
"""The largest storage that a descriptor reaches all of, leaving room for an instruction's immediate offset."""


@dataclass(frozen=True)
class Reaches(Fact, key="amdg.reaches"):
    """On a module: some arguments by position, each with bounds on how many bytes away its accesses lie."""

    distances: tuple[tuple[int, tuple[Expr, ...]], ...] = ()


@dataclass(frozen=True)
class ReadOnly(Fact, key="amdg.read_only"):
    """This load, or each in this loop, reads what the kernel never writes. The loop's barriers need order only LDS."""


@dataclass(frozen=True)
class LastLoad(Fact, key="amdg.last_load"):
    """Nothing after this load may start before it. To save a few registers, LLVM would first use part of a tile."""


@dataclass(frozen=True)
class Nearby(Fact, key="amdg.nearby"):
    """On an access: its author vouches that its tensor of offsets stays within 2 GiB of its single pointer."""


@dataclass(frozen=True)
class KnownSlot(Fact, key="amdg.known_slot"):
    """The number that a `ttg.slot` is always given. Its operand still shows which wait it follows."""

    number: int


@dataclass(frozen=True)
class InOrder(Fact, key="amdg.in_order"):
    """LLVM may not shuffle this load's instructions. They arrive in order, so its first use would wait for them all."""


class BufferAccess(Op, ttg.Constrained):
    """An access at `offsets` bytes into the descriptor of the pointer `base`, where `mask` holds.

    Nothing is accessed unless the scalar `condition` holds. Neither needs a branch: the hardware ignores offsets that
    are out of the descriptor's range.
    """

    base: Value
    offsets: Value
    mask: Value | None
    condition: Value | None
    streaming: bool

    def layout_constraints(self) -> ttg.Constraints:
        return ttg.Constraints([("operands", "results")], any_bases=True)


class BufferLoad(BufferAccess, name="amdg.buffer_load"):
    """Gives zero where nothing is accessed."""

    own_effects = Effect.READ
    result_type: Type


class BufferStore(BufferAccess, name="amdg.buffer_store"):
    own_effects = Effect.WRITE
    value: Value


class DirectCopy(ttg.AsyncCopy, name="amdg.direct_copy"):
    """A copy in which each wave's vectors land side by side. `ttg.async_commit` and `ttg.async_wait` order it."""

    streaming: bool = False

    @property
    def source_layout(self) -> Layout:
        layout: Layout = self.ptr.type.layout
        return layout

    def layout_constraints(self) -> ttg.Constraints:
        return ttg.Constraints([("ptr", "mask")], any_bases=True, any_buffers=True)

    def verify(self) -> None:
        super().verify()
        if self.ptr.type.layout:
            copied_bits(self)


class BufferCopy(BufferAccess, ttg.Fill, name="amdg.buffer_copy"):
    """A direct copy through a descriptor."""

    own_effects = Effect.READ | Effect.OTHER
    buffer: Value

    @property
    def filled(self) -> Value:
        return self.buffer

    @property
    def source_layout(self) -> Layout:
        layout: Layout = self.offsets.type.layout
        return layout

    def layout_constraints(self) -> ttg.Constraints:
        return super().layout_constraints()._replace(any_buffers=True)

    def verify(self) -> None:
        copied_bits(self)


def copied_bits(op: DirectCopy | BufferCopy) -> list[int]:
    """The register bases that count through one lane's vector. It is an error if the hardware cannot make the copy."""
    layout, placement = op.source_layout, ttg.buffer_type(op.buffer).placement
    length, bases = (
        apply(placement.offsets, layout.lanes[0]),
        {apply(placement.offsets, r): r for r in layout.registers},
    )
    held, wave = [bases.get(offset, 0) for offset in bits_of(length - 1)], length << len(layout.lanes)
    others = [apply(placement.offsets, basis) for basis in (*layout.registers, *layout.warps) if basis not in held]
    is_dense = [apply(placement.offsets, basis) for basis in (*held, *layout.lanes)] == bits_of(wave - 1)
    breaks = union((*others, placement.origin, *(every for every, _ in placement.padding)))
    op.require(
        is_dense and breaks % wave == 0, "needs a layout in which a wave's vectors lie side by side in the buffer"
    )
    widths = zip(range(len(layout.shape)), ttg.AccessFacts.of(op).vector_widths, strict=False)
    is_whole = not held or any(held == dim_bits(layout.shape, dim)[: len(held)] and n >= length for dim, n in widths)
    op.require(is_whole, f"needs runs of {length} elements that are contiguous, aligned and under one mask")
    return held


class Advance(Op, name="amdg.advance"):
    """An i32 by which a loop has moved its offsets, hidden from LLVM. That would give each offset its own counter."""

    src: Value

    def infer(self) -> Sequence[Type]:
        return [self.src.type]


class Uniform(Op, name="amdg.uniform"):
    """An i32 or a pointer that is equal in all lanes, in scalar registers."""

    src: Value

    def infer(self) -> Sequence[Type]:
        return [self.src.type]


class Stagger(Op, name="amdg.stagger"):
    """A barrier at which only half of the waves arrive. The other half meets them with its next one."""

    own_effects = Effect.OTHER
    late: bool


class Turn(Op, name="amdg.turn"):
    """No instruction moves past it. A turn in which the wave `multiplies` starts with a barrier, and has priority."""

    own_effects = Effect.OTHER
    multiplies: bool
