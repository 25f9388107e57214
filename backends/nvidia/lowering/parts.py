"""Takes a helper's sums to their owner through a slot of global memory: its registers as they are, and then a flag.

The barrier and the flag's release publish the stores. The owner lowers the flag again.
"""

from __future__ import annotations

import math
from collections.abc import Sequence

from tritium.backends import launch
from tritium.backends.nvidia.lowering import flags
from tritium.backends.nvidia.lowering.ptx import address, operands
from tritium.backends.nvidia.lowering.thread import NvidiaThread
from tritium.backends.nvidia.lowering.turns import MOST_PARTS, SLOTS, turn_of
from tritium.ir.gpu import ttg
from tritium.ir.llvm import I1, I32, I64, Patterns, Registers, Value

patterns = Patterns()

_WORDS = 4
_WORDS_IN_FLIGHT, _OTHER_REGISTERS = 128, 40


class _Slots:
    """Those of all the launch's helpers, for parts like `tiles`."""

    def __init__(self, thread: NvidiaThread, tiles: list[Registers]) -> None:
        self.thread, self.tiles = thread, tiles
        self.words = [self._words_of(tile) for tile in tiles]
        self.stride = thread.group.warps * thread.lanes * _WORDS * I32.bytes  # between the vectors of one thread
        self.count = sum(map(len, self.words))
        self.size = flags.BYTES + self.count // _WORDS * self.stride
        self.memory = thread.hidden_parameter(launch.Workspace(SLOTS * self.size))

    def _words_of(self, tile: Registers) -> Registers:
        """Whole vectors of them."""
        padding = [self.thread.encoded(tile[0].type, 0)] * (-len(tile) % (_WORDS * 32 // tile[0].type.bits))
        return self.thread.repack([*tile, *padding], I32)

    def _flag(self, slot: Value) -> Value:
        return self.memory + slot.zext(I64) * self.size

    def _vectors(self, slot: Value) -> list[Value]:
        first = self._flag(slot) + self.thread.id * (_WORDS * I32.bytes)
        return [first + offset for offset in range(flags.BYTES, self.size, self.stride)]

    def fill(self, slot: Value) -> None:
        thread, words = self.thread, [word for tile in self.words for word in tile]
        for index, pointer in enumerate(self._vectors(slot)):
            place, base = address(pointer, 0)
            thread.ptx(f"st.global.cg.v4.b32 {place}, {operands(1, 4)};", (), [base, *words[index * _WORDS :][:_WORDS]])
        thread.barrier()
        flags.raise_(thread, self._flag(slot), when=thread.id.eq(0))

    def wait(self, first: Value, count: Value) -> None:
        thread = self.thread
        with thread.when(thread.id < count):
            flags.wait(thread, flag := self._flag(first + thread.id))
            flags.lower(thread, flag)
        thread.barrier()

    def read(self, slot: Value, exists: Value) -> Registers:
        """Zeros, unless it exists."""
        thread, loaded, values = self.thread, Registers(), Registers()
        for pointer in self._vectors(slot):
            place, base = address(pointer, _WORDS)
            text, zeros = f"ld.global.cg.v4.b32 {operands(0, _WORDS)}, {place};", [thread.i32(0)] * _WORDS
            loaded += thread.ptx(text, (), [base], updated=zeros, when=exists)
        for tile, words in zip(self.tiles, self.words, strict=True):
            values += thread.repack(loaded[: len(words)], tile[0].type)[: len(tile)]
            del loaded[: len(words)]
        return values


class _Merge:
    """Works on one list, of each sum's elements and then the peaks. An element that is broadcast is there only once."""

    def __init__(self, op: ttg.AddParts, thread: NvidiaThread) -> None:
        self.thread, self.rate = thread, op.rate
        peaks: Sequence[Value | None] = thread[op.peak] if op.peak else [None] * len(thread[op.sums[0]])
        self.pairs = [list(zip(thread[tile], peaks, strict=True)) for tile in op.operands[1:]]
        self.distinct = [list(dict.fromkeys(pairs)) for pairs in self.pairs]
        self.tiles = [[value for value, _ in pairs] for pairs in self.distinct]
        self.peaks = self.tiles[-1] if op.peak else []

    def add(self, totals: Registers, part: Registers, exists: Value) -> Registers:
        thread, count = self.thread, len(totals) - len(self.peaks)
        if not self.peaks:
            return [total + value for total, value in zip(totals, part, strict=True)]
        sides = totals[count:], [exists.select(peak, -math.inf) for peak in part[count:]]
        highest = thread.map(lambda ours, theirs: (theirs > ours).select(theirs, ours), *sides)
        ours, theirs = (dict(zip(self.peaks, thread.map(self._decay, side, highest), strict=True)) for side in sides)
        rows = [peak for pairs in self.distinct[:-1] for _, peak in pairs if peak is not None]
        return [x * ours[row] + y * theirs[row] for x, y, row in zip(totals, part, rows, strict=False)] + highest

    def _decay(self, peak: Value, highest: Value) -> Value:
        """They may both be infinite."""
        return self.thread.flushing_exp2(peak.eq(highest).select(0.0, peak - highest) * self.rate)

    def results(self, totals: Registers) -> tuple[Registers, ...]:
        found = iter(totals)
        tables = [{pair: next(found) for pair in pairs} for pairs in self.distinct]
        return tuple([table[pair] for pair in pairs] for table, pairs in zip(tables, self.pairs, strict=True))


@patterns.lower(ttg.AddParts)
def add_parts(op: ttg.AddParts, thread: NvidiaThread) -> tuple[Registers, ...]:
    turn, merge = turn_of(thread, thread.scalar(op.turn)), _Merge(op, thread)
    slots, collects = _Slots(thread, merge.tiles), turn.part.eq(0) & (turn.helpers > 0)
    with thread.when(turn.part > 0):
        slots.fill(turn.first_slot + turn.part - 1)
    with thread.when(collects):
        slots.wait(turn.first_slot, turn.helpers)

    in_flight = _WORDS_IN_FLIGHT if thread.maxnreg is None else min(_WORDS_IN_FLIGHT, thread.maxnreg - _OTHER_REGISTERS)
    at_once = min(MOST_PARTS, max(1, in_flight // slots.count))
    with thread.loop([thread.i32(0), *(value for tile in merge.tiles for value in tile)], collects) as loop:
        done, *totals = loop.values
        present = [thread.constant(I1, 1), *(done + ahead < turn.helpers for ahead in range(1, at_once))]
        parts = [slots.read(turn.first_slot + done + ahead, exists) for ahead, exists in enumerate(present)]
        for part, exists in zip(parts, present, strict=True):
            totals = merge.add(totals, part, exists)
        loop.repeat([done + at_once, *totals], done + at_once < turn.helpers)
    return merge.results(loop.results[1:])
