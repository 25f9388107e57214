"""Structured control flow, the grid and barriers. Conditions are scalars, so all threads branch alike."""

from __future__ import annotations

from collections.abc import Sequence

from tritium.ir import core
from tritium.ir.llvm.conversion.shape import register_count
from tritium.ir.llvm.packing import by_layout, by_neighbours
from tritium.ir.llvm.patterns import Patterns, Registers
from tritium.ir.llvm.thread import Thread
from tritium.ir.llvm.types import I32
from tritium.ir.llvm.values import Value
from tritium.ir.tile import scf, tt

patterns = Patterns()


class Carried:
    """Turns the registers of several IR values into one list for phis, and back. Narrow elements travel in words."""

    def __init__(self, thread: Thread, values: Sequence[core.Value]) -> None:
        self.thread = thread
        self.types = [value.type for value in values]
        self.packed = [bool(t.shape) and t.bits in (8, 16) and t.bits * register_count(t) >= 32 for t in self.types]
        self.counts: list[int] = []

    def flatten(self, tiles: Sequence[Registers]) -> Registers:
        tiles = [
            self.thread.repack(by_neighbours(tile, type), I32) if packed else tile
            for tile, type, packed in zip(tiles, self.types, self.packed, strict=True)
        ]
        self.counts = [len(tile) for tile in tiles]
        return [value for tile in tiles for value in tile]

    def restore(self, values: Sequence[Value]) -> tuple[Registers, ...]:
        tiles, start = [], 0
        for type, packed, count in zip(self.types, self.packed, self.counts, strict=True):
            tile, start = list(values[start : start + count]), start + count
            tiles.append(by_layout(self.thread.repack(tile, self.thread.type_of(type)), type) if packed else tile)
        return tuple(tiles)


@patterns.lower(scf.If)
def branch(op: scf.If, thread: Thread) -> tuple[Registers, ...]:
    carried = Carried(thread, op.results)
    results = thread.branch(
        thread.scalar(op.condition),
        lambda: carried.flatten(thread.inline(op.then)),
        lambda: carried.flatten(thread.inline(op.otherwise)),
    )
    return carried.restore(results)


@patterns.lower(scf.For)
def counted_loop(op: scf.For, thread: Thread) -> tuple[Registers, ...]:
    lower, upper, step = (thread.scalar(bound) for bound in (op.lower, op.upper, op.step))
    less, largest = ("ult", lower.type.mask) if op.unsigned else ("slt", lower.type.mask >> 1)
    carried = Carried(thread, op.results)
    initial = carried.flatten([thread[value] for value in op.inits])
    with thread.loop([lower, *initial], guard=lower.compare(less, upper)) as loop:
        index, *values = loop.values
        strides = lower.ones | step.ones
        index.ones &= -(strides & -strides) & (largest if lower.ones <= largest else -1)
        yielded = carried.flatten(thread.inline(op.body, [index], *carried.restore(values)))
        if step.constant == 1 or upper.ones + step.ones <= largest:
            again = (index + step).compare(less, upper)
        else:  # the last step may overflow, so stop at an index from which it would reach the end
            again = index.compare(less, (upper - lower).compare("ugt", step).select(upper - step, lower))
        loop.repeat([index + step, *yielded], again)
    return carried.restore(loop.results[1:])


@patterns.lower(scf.While)
def while_loop(op: scf.While, thread: Thread) -> tuple[Registers, ...]:
    carried, forwarded = Carried(thread, op.inits), Carried(thread, op.results)
    with thread.loop(carried.flatten([thread[value] for value in op.inits])) as loop:
        (condition,), *values = thread.inline(op.before, *carried.restore(loop.values))
        loop.exit_unless(condition, forwarded.flatten(values))
        loop.repeat(carried.flatten(thread.inline(op.after, *values)))
    return forwarded.restore(loop.results)


@patterns.lower(tt.ProgramId)
def program_id(op: tt.ProgramId, thread: Thread) -> Registers:
    return [thread.program_id(op.axis).below(2**31)]


@patterns.lower(tt.NumPrograms)
def num_programs(op: tt.NumPrograms, thread: Thread) -> Registers:
    return [thread.num_programs(op.axis).below(2**31)]


@patterns.lower(tt.Barrier)
def barrier(op: tt.Barrier, thread: Thread) -> None:
    thread.barrier()


@patterns.lower(tt.Assume)
def assume(op: tt.Assume, thread: Thread) -> None:
    """The analyses of the tile IR have had their use of it."""
