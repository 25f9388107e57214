"""Shares a product's inner loop among several blocks, for a grid whose last wave leaves the device idle.

                                      for turn in range(ttg.turns):
    for k in range(0, K):                 for k in this block's part of range(0, K):
        total += dot(...)      =>             total += dot(...)
    store(total)                          total = ttg.add_parts total
                                          if is_owner: store(total)

The backend chooses which programs are shared, and among which blocks. Parts are added in a fixed order and without
atomics, so a launch gives the same bits every time. They are not the bits of the undivided loop. The sums may be those
of an online softmax, as in attention.
"""

from __future__ import annotations

import math
from dataclasses import dataclass

from tritium.ir.core import Builder, Effect, Fact, Module, Op, Region, Remark, Value, f32, i64, register_pass
from tritium.ir.expressions import grid_programs
from tritium.ir.gpu import ttg
from tritium.ir.gpu.accesses.ordering import synchronises
from tritium.ir.gpu.scheduling.program_loop import loop_over_programs
from tritium.ir.gpu.scheduling.running_peaks import RunningPeak, find_running_peak
from tritium.ir.gpu.scheduling.stages import trip_count
from tritium.ir.tile import arith, build, scf, tt
from tritium.ir.tile.access.assumptions import assume
from tritium.ir.tile.access.induction import steps_of
from tritium.ir.tile.folds.control import most_trips
from tritium.ir.tile.passes.fusion import round_product

_MOST_PROGRAMS = 2**30
_FEWEST_STEPS = 8
_LATENCY_BYTES = 64 << 10
"""What a multiprocessor could have loaded in the time that a message takes to reach another."""


@dataclass(frozen=True)
class LongSum(Fact, key="ttg.long_sum"):
    """On a module: `split_sums` would apply, to a loop that may be long enough to gain."""


def note_long_sum(module: Module) -> None:
    loop = divisible_loop(tt.kernel_of(module))
    if loop is not None and most_trips(loop, whole=True) >= _FEWEST_STEPS:
        LongSum().attach(module)


@register_pass("split-sums", takes=ttg.Phase.ANNOTATED)
def split_sums(module: Module) -> None:
    """Splits the loop that `divisible_loop` finds, if there is one. The accesses keep their facts."""
    kernel = tt.kernel_of(module)
    if (loop := divisible_loop(kernel)) is None:
        return
    assume(module, [grid_programs() <= _MOST_PROGRAMS], "split_sums")
    epilogue, running, turn = _after(loop), find_running_peak(loop), _take_turns(kernel)
    is_owner = _narrow(loop, turn, running)
    branch = Builder.after(loop).insert(scf.If(is_owner, Region(), Region()))
    for op in epilogue:
        branch.then.insert(op)
    for region in branch.regions:
        region.insert(scf.Yield())
    _add_parts(loop, turn, running, branch)
    for scores in running.scores if running else ():
        round_product(scores)  # A part may begin with masked scores so huge that their rounding error overflows.


def _tensors(loop: scf.For) -> list[Value]:
    return [carried for carried in loop.carried if carried.type.shape]


def _add_parts(loop: scf.For, turn: Value, running: RunningPeak | None, epilogue: scf.If) -> None:
    """What has one element for each row is spread over the largest sum's shape, to meet in the same registers."""
    widest = max(_tensors(loop), key=lambda carried: carried.type.size)
    shape, rows = widest.type.shape, running.rows[widest] if running else 0
    carried = sorted(_tensors(loop), key=lambda value: running is not None and value is running.peak)
    b, own = Builder.before(epilogue), [loop.result_of(value) for value in carried]
    parts = [
        x if x.type.shape == shape else build.along(b, build.reshape(b, x, [x.type.size]), rows, shape) for x in own
    ]
    meeting = ttg.AddParts(turn, parts[:-1], parts[-1], running.rate) if running else ttg.AddParts(turn, parts)
    Remark.add(b.insert(meeting), "the loop is shared among blocks, whose sums are added here")
    b = Builder.at_start(epilogue.then)
    for part, total in zip(own, meeting.results, strict=True):
        if part.type.shape != shape and any(map(epilogue.contains, part.users)):
            total = build.reshape(b, build.reduce(b, total, 1 - rows, arith.MaximumF), part.type.shape)
        part.replace_with(total, epilogue.contains)


def _take_turns(kernel: tt.Func) -> Value:
    """Puts the kernel in a loop over this block's turns, and gives the index of that."""
    ops = [op for op in kernel.body if not op.is_terminator]
    b = Builder.before(kernel.body.terminator)
    count, *sizes = b.insert(ttg.Turns()).results
    bounds = arith.constant(b, 0), count, arith.constant(b, 1)
    return loop_over_programs(b, ops, bounds, sizes, lambda turn: b.insert(ttg.ProgramOf(turn)).results).index


def divisible_loop(kernel: tt.Func) -> scf.For | None:
    """The loop that has all the kernel's dots and only adds them up, if nothing is written until it ends."""
    ops = list(kernel.body.walk())
    loop, *others = {op.parent.owner for op in ops if isinstance(op, tt.Dot)} or {kernel}
    if others or not isinstance(loop, scf.For) or loop.lower.type.bits != 32:
        return None
    if any(synchronises(op) or isinstance(op, tt.Print | tt.Assert) for op in ops):
        return None
    around = [op for op in loop.ancestors() if kernel.contains(op) and op is not kernel]
    if any(not isinstance(op, scf.If) or op.results or _after(op) for op in around):
        return None
    late = {inner for op in _after(loop) for inner in op.walk()}
    for op in (op for op in ops if not op.regions and op.effects and not isinstance(op, tt.Assume)):
        # A read that another role may make cannot depend on which block is the owner.
        if (op.effects == Effect.READ) == (op in late) and not isinstance(op, tt.Load):
            return None
    counters = [carried for carried in loop.carried if not carried.type.shape]
    return loop if all(_is_counter(carried, loop) for carried in counters) and _only_sums(loop) else None


def _only_sums(loop: scf.For) -> bool:
    """Whether the loop's tensors are sums of one shape. With a running peak, others may have one element a row."""
    tensors = _tensors(loop)
    if (running := find_running_peak(loop)) is None:
        return len({value.type.shape for value in tensors}) == 1 and all(_is_sum(value, loop) for value in tensors)
    tiles = {
        (value.type.shape, rows) for value, rows in running.rows.items() if value.type.size > running.peak.type.size
    }
    is_additive = all(_is_sum(value, loop, decays=True) for value in tensors if value is not running.peak)
    return is_additive and [len(shape) for shape, _ in tiles] == [2]


def _after(op: Op) -> list[Op]:
    ops = [other for other in op.parent if not other.is_terminator]
    return ops[ops.index(op) + 1 :]


def _is_sum(carried: Value, loop: scf.For, decays: bool = False) -> bool:
    """Whether the loop does nothing with the value but add to it, after one product if it `decays`."""
    value = carried
    while len(users := list(value.users)) == 1 and users[0].operands.count(value) == 1:
        (user,) = users
        if user is loop.body.terminator:
            return loop.yielded[carried.index - 1] is value
        adds = isinstance(user, arith.AddF | arith.AddI) or isinstance(user, tt.Dot) and user.c is value
        if not (isinstance(user, arith.MulF) if decays and value is carried else adds):
            break
        value = user.result
    return False


def _is_counter(carried: Value, loop: scf.For) -> bool:
    steps = steps_of(carried, loop)
    is_regular = steps is not None and not any(loop.contains(step.amount) for step in steps)
    return is_regular and not loop.result_of(carried).users


def _handover_steps(loop: scf.For) -> int:
    """Both a step and a handover are counted by the bytes that they move."""
    operands = [operand for dot in loop.body.find(tt.Dot) for operand in (dot.a, dot.b)]
    handed, loaded = (sum(x.type.nbytes for x in tiles) for tiles in (_tensors(loop), operands))
    return (handed + _LATENCY_BYTES) // loaded


def _narrow(loop: scf.For, turn: Value, running: RunningPeak | None) -> Value:
    """Leaves this block its part of the iterations, and says if it is the owner.

    A helper's sums start from zero. If it has no steps, its peak must count for nothing.
    """
    b = Builder.before(loop)
    trips = trip_count(b, loop)
    is_owner, first, end = b.insert(ttg.PartOf(turn, trips, _handover_steps(loop))).results

    def bound(iteration: Value) -> Value:
        """The index after the last could overflow."""
        index = b(arith.AddI(loop.lower, b(arith.MulI(iteration, loop.step))))
        return b(arith.Select(b(arith.CmpI("ult", iteration, trips)), index, loop.upper))

    def start(carried: Value, init: Value) -> Value:
        if shape := init.type.shape:
            neutral = arith.constant(b, 0, init.type)
            if running and carried is running.peak:
                lows = (arith.constant(b, low, f32) for low in (running.start, -math.inf))
                neutral = build.splat(b, b(arith.Select(b(arith.CmpI("ult", first, end)), *lows)), shape)
            return b(arith.Select(build.splat(b, is_owner, shape), init, neutral))
        for sign, amount in steps_of(carried, loop) or ():
            if init.type is not amount.type:  # A pointer moves by the amount's value, whatever its width.
                amount = build.resize(b, amount, i64)
            distance = b(arith.MulI(build.resize(b, first, amount.type, signed=False), amount))
            add = tt.AddPtr if init.type is not amount.type else arith.AddI if sign > 0 else arith.SubI
            init = b(add(init, distance))
        return init

    loop.inits = [start(carried, init) for carried, init in zip(loop.carried, loop.inits, strict=True)]
    loop.lower, loop.upper = bound(first), bound(end)
    return is_owner
