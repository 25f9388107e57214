"""Structured control flow, the grid and barriers. Conditions are scalars, so all threads branch alike."""

from __future__ import annotations

import itertools
from collections.abc import Sequence

from tritium.ir import core
from tritium.ir.llvm.packing import by_layout, by_neighbours
from tritium.ir.llvm.patterns import Patterns, Registers
from tritium.ir.llvm.thread import Thread
from tritium.ir.llvm.values import Value
from tritium.ir.tile import scf, tt
from tritium.ir.tile.clock import Clock

patterns = Patterns()


class Carried:
    """Turns the registers of several IR values into one list for phis, and back."""

    def __init__(self, thread: Thread, values: Sequence[core.Value]) -> None:
        self.thread = thread
        self.types = [value.type for value in values]
        self.counts: list[int] = []

    def flatten(self, tiles: Sequence[Registers]) -> Registers:
        tiles = [self._pack(tile, type) for tile, type in zip(tiles, self.types, strict=True)]
        self.counts = [len(tile) for tile in tiles]
        return [value for tile in tiles for value in tile]

    def restore(self, values: Sequence[Value]) -> tuple[Registers, ...]:
        rest = iter(values)
        tiles = (list(itertools.islice(rest, count)) for count in self.counts)
        return tuple(map(self._unpack, tiles, self.types))

    def _pack(self, tile: Registers, type: core.Type) -> Registers:
        carrier = self.thread.carrier(type)
        if carrier is None:
            return tile
        return self.thread.repack(by_neighbours(tile, type) if type.bits < 32 else tile, carrier)

    def _unpack(self, words: Registers, type: core.Type) -> Registers:
        if self.thread.carrier(type) is None:
            return words
        tile = self.thread.repack(words, self.thread.type_of(type))
        return by_layout(tile, type) if type.bits < 32 else tile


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
            last = (upper - lower).compare("ugt", step).select(thread.hidden(upper - step), lower)
            again = index.compare(less, last)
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
    return [thread.place_in_grid(op.axis).below(2**31)]


@patterns.lower(tt.NumPrograms)
def num_programs(op: tt.NumPrograms, thread: Thread) -> Registers:
    return [thread.size_of_grid(op.axis).below(2**31)]


@patterns.lower(Clock)
def clock(op: Clock, thread: Thread) -> Registers:
    return [thread.clock()]


@patterns.lower(tt.Barrier)
def barrier(op: tt.Barrier, thread: Thread) -> None:
    if not thread.is_alone:
        thread.barrier()


@patterns.lower(tt.Assume)
def assume(op: tt.Assume, thread: Thread) -> None:
    """The analyses of the tile IR have had their use of it."""
