"""Deals out a grid's programs to the blocks that the device holds at once, sharing those of the last wave.

Each of those is cut into as many long parts as there are blocks for, of which its owner does one. The
blocks that are still spare take a short part from several programs each. With room for 8 blocks and 11 programs:

    block     0    1    2    3    4    5    6    7
    turns     8s   9s   8l   9l   10l  5    6    7       s: a short part
              10s  1    2    3    4    8o   9o   10o     l: a helper's long part
              0                                          o: the owner's

Neighbouring blocks thus do the same steps of neighbouring programs at the same time, and share their operands in the
cache. Helpers help first and owners finish last. So a block waits only for blocks with lower numbers, which started
before it and wait for nobody, even if the device holds fewer blocks than was reckoned.
"""

from __future__ import annotations

from typing import NamedTuple

from tritium.backends import launch
from tritium.backends.nvidia.lowering.thread import NvidiaThread
from tritium.ir.gpu import ttg
from tritium.ir.llvm import I32, I64, Patterns, Registers, Value
from tritium.ir.tile import tt

patterns = Patterns()

MOST_PARTS = 16
"""The owner reads every part, and with more of them that takes longer than the split saves."""
_MOST_SHORT_LENGTHS = 10
"""A short part must be about a tenth of its loop, to be worth handing over."""
_FRACTION_BITS = 20

_SIZES = [launch.grid_size(axis) for axis in range(3)]
_PROGRAMS = launch.grid_programs()
_ROOM = (launch.resident_clusters() // 8 * 8).max(launch.resident_clusters().min(96))
"""A multiple of 8 keeps to the bands in which programs share tiles, which is worth more than a few multiprocessors."""
_WAVES, _LEFT = (_PROGRAMS - 1) // _ROOM, (_PROGRAMS - 1) % _ROOM + 1
"""The waves before the last, and the programs of that."""
_LONG = (_ROOM // _LEFT).min(MOST_PARTS)
"""The long parts of each of those."""
_RATIO = (_LEFT - 1) // (_ROOM - _LONG * _LEFT).max(1) + 1
"""The short parts of each spare block, and so the length of a long part in short ones."""
_SHORT = (_LONG * _LEFT < _ROOM) & (_LONG * _RATIO <= _MOST_SHORT_LENGTHS)
_SPARE = _SHORT * ((_LEFT - 1) // _RATIO + 1)
_SHORT_SHARE = (2**_FRACTION_BITS - 1) // (_LONG * _RATIO + _SHORT) + 1
SLOTS = _LEFT * (_LONG - 1 + _SHORT)
"""The parts that helpers do, in all."""


def device_grid(kernel: tt.Func) -> tuple[launch.Expr, ...]:
    """Nothing, if each program has one block."""
    if any(kernel.body.find(ttg.Turns)):
        return (_SPARE + _LONG * _LEFT).max(_WAVES.min(1) * _ROOM), launch.constant(1), launch.constant(1)
    return next(((_SIZES[0] * op.count, *_SIZES[1:]) for op in kernel.body.find(ttg.Piece)), ())


def hide_pieces(thread: NvidiaThread) -> None:
    """The blocks for the pieces of a tile are neighbours along x."""
    for op in thread.kernel.body.find(ttg.Piece):
        place, sizes = ([query(axis) for axis in range(3)] for query in (thread.program_id, thread.num_programs))
        thread.assume_place([place[0] // op.count, *place[1:]], [sizes[0] // op.count, *sizes[1:]])


@patterns.lower(ttg.Piece)
def piece(op: ttg.Piece, thread: NvidiaThread) -> Registers:
    return [thread.program_id(0) % op.count]


class Turn(NamedTuple):
    program: Value
    part: Value
    """0 for the owner. The short one is the last."""
    helpers: Value
    """Of this program: none, if it is in a full wave."""
    first_slot: Value
    """That of its first helper. The others follow."""


def _duties(thread: NvidiaThread) -> tuple[Value, Value, Value, Value]:
    """The first shared program of this block, its part in that, and its turns before and after the full waves."""
    left, long, spare = map(thread.launch_value, (_LEFT, _LONG, _SPARE))
    block = thread.program_id(0)
    is_spare = block < spare
    number, divisor = is_spare.select(left - 1 - block, block - spare), is_spare.select(spare, left)
    row = number.below(2**31) // divisor.below(2**31)
    part = is_spare.select(long, long - 1 - row)
    before = is_spare.select(row + 1, (part > 0).zext(I32))
    return is_spare.select(block, number - row * left), part, before, part.eq(0).zext(I32)


def turn_of(thread: NvidiaThread, turn: Value) -> Turn:
    waves, spare, long, short = map(thread.launch_value, (_WAVES, _SPARE, _LONG, _SHORT))
    first, part, before, _ = _duties(thread)
    wave, helpers = turn - before, long - 1 + short
    is_whole, shared = wave.compare("ult", waves), (wave < 0).select(first + turn * spare, first)
    program = is_whole.select(wave, waves) * thread.num_programs(0) + is_whole.select(thread.program_id(0), shared)
    return Turn(program, is_whole.select(0, part), is_whole.select(0, helpers), shared * helpers)


@patterns.lower(ttg.Turns)
def turns(op: ttg.Turns, thread: NvidiaThread) -> tuple[Registers, ...]:
    waves, *sizes = map(thread.launch_value, (_WAVES, *_SIZES))
    *_, before, after = _duties(thread)
    return [before + waves + after], *([size.below(2**31)] for size in sizes)


@patterns.lower(ttg.ProgramOf)
def program_of(op: ttg.ProgramOf, thread: NvidiaThread) -> tuple[Registers, ...]:
    columns, rows = (size.below(2**31) for size in map(thread.launch_value, _SIZES[:2]))
    program = turn_of(thread, thread.scalar(op.turn)).program.below(2**31)
    return [program % columns], [program // columns % rows], [program // columns // rows]


@patterns.lower(ttg.PartOf)
def part_of(op: ttg.PartOf, thread: NvidiaThread) -> tuple[Registers, ...]:
    """Handovers count as steps. After full waves the parts lie ready, and the owner pays for them and its epilogue."""
    waves, ratio, share = map(thread.launch_value, (_WAVES, _RATIO, _SHORT_SHARE))
    turn, steps = turn_of(thread, thread.scalar(op.turn)), thread.scalar(op.steps).zext(I64)
    reading = (waves > 0).select(turn.helpers + 1, 0)
    work = steps + ((turn.helpers + reading) * op.handover).zext(I64)

    def end(part: Value) -> Value:
        done = work * ((part + 1) * ratio * share).zext(I64) >> _FRACTION_BITS
        done -= ((part + reading) * op.handover).zext(I64)
        done = (done < 1).select(1, done)
        return ((done > steps) | part.eq(turn.helpers)).select(steps, done).trunc(I32)

    is_owner = turn.part.eq(0)
    return [is_owner], [is_owner.select(0, end(turn.part - 1))], [end(turn.part)]
