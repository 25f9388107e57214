"""Gives a short pipelined loop an unrolled twin, for the iterations whose early loads all exist.

    for i in 0..n:                          for i in 0..m step 2:
        copy p[i + 1] to ring[1 - s]            copy p[i + 1] to ring[1];  use(ring[0])
            if i + 1 < n               =>       copy p[i + 2] to ring[0];  use(ring[1])
        use(ring[s]);  s = 1 - s            for i in m..n: as before

Each turn of the twin goes once round the rings, so its addresses in LDS are constants. It runs the very ops that the
loop would, in the same order, so the loop's buffers, barriers and waits serve it as they are.
"""

from __future__ import annotations

import math
from collections.abc import Iterable, Iterator, Mapping, Sequence

from tritium.backends.amd.chips import chip_of
from tritium.backends.amd.ops import InOrder, KnownSlot
from tritium.ir.core import Builder, IntType, Module, Op, Remark, Value, erase_dead, i32, register_pass
from tritium.ir.gpu import ttg
from tritium.ir.gpu.chips.matrix import FMA
from tritium.ir.gpu.memory.registers import Pressure
from tritium.ir.gpu.scheduling.stages import trip_count
from tritium.ir.tile import arith, build, scf, tt
from tritium.ir.tile.access.induction import Step, steps_of
from tritium.ir.tile.folds.control import most_trips

_MOST_WORK, _MOST_CHAINED_WORK = 1 << 19, 1 << 16
"""A wave's multiplications in an iteration, times the bytes of a factor. Beside more, a loop's upkeep is nothing.
Between several products there is other arithmetic too."""
_MOST_COPIES = 4
_ADDRESSES, _MOST_REGISTERS = 64, 192
"""The registers that a twin needs beside its tensors, and the most that both may take."""

Known = Mapping[Value, int]


def is_short(loop: scf.For) -> bool:
    """Whether the loop does little but a few matrix instructions."""
    products = [op for op in loop.body if isinstance(op, ttg.MatrixProduct)]
    if not products or any(op.regions and not isinstance(op, tt.Reduce) for op in loop.body):
        return False
    if any(isinstance(op, ttg.Mma) and op.instruction == FMA.name for op in products):
        return False
    work = sum(op.result.type.size * op.a.type.shape[-1] * op.a.type.itemsize for op in products)
    return work <= (_MOST_WORK if len(products) == 1 else _MOST_CHAINED_WORK) * ttg.KernelInfo.threads_at(loop)[1]


@register_pass("amd-unroll-steady-states", takes=ttg.Phase.ORDERED)
def unroll_steady_states(module: Module, waves_per_eu: int = 0) -> None:
    """Puts a twin before each short loop that has registers to spare, and may run long enough to enter it."""
    registers = chip_of(module).registers(max(ttg.KernelInfo.of(module).warps, 4 * waves_per_eu))
    for loop in list(module.body.find(scf.For)):
        tests = dict(_countdowns(loop))
        if tests and is_short(loop) and Pressure().peak_in(loop) + _ADDRESSES <= min(_MOST_REGISTERS, registers):
            rings = (ttg.buffer_type(op.buffer).slots for op in loop.body if isinstance(op, ttg.Slot))
            copies = max(2, math.lcm(*rings))
            if copies <= _MOST_COPIES and most_trips(loop, whole=True) >= 2 * copies + max(tests.values()):
                _put_twin_before(loop, _cycle(loop, copies, _slot_numbers(module.body.walk(), {})), tests)
    erase_dead(module.body)


def _countdowns(loop: scf.For) -> Iterator[tuple[arith.CmpI, int]]:
    """The tests that more than so many are left, of a number that each iteration lowers by one."""
    for left, following in zip(loop.carried, loop.yielded, strict=True):
        step = following.op
        if left.type is loop.index.type and isinstance(step, arith.SubI) and step.lhs is left:
            for test in left.users if arith.constant_of(step.rhs) == 1 else ():
                if isinstance(test, arith.CmpI) and test.predicate == "ugt" and test.parent is loop.body:
                    if (least := arith.constant_of(test.rhs)) is not None and least > 0:
                        yield test, int(least)


def _slot_numbers(ops: Iterable[Op], known: Known) -> Known:
    """Adds what follows by the arithmetic that steps through a ring."""
    numbers = dict(known)
    for op in ops:
        if isinstance(op, arith.Constant) and op.result.type is i32 and 0 <= op.value <= _MOST_COPIES:
            numbers[op.result] = int(op.value)
        elif all(operand in numbers for operand in op.operands):
            match op, [numbers[operand] for operand in op.operands]:
                case ttg.AsyncCommit() | ttg.AsyncWait(), slots:
                    numbers.update(zip(op.results, slots, strict=True))
                case arith.AddI(), [x, y] if x + y <= _MOST_COPIES:
                    numbers[op.result] = x + y
                case arith.CmpI(predicate="eq"), [x, y]:
                    numbers[op.result] = int(x == y)
                case arith.Select(), [condition, x, y]:
                    numbers[op.result] = x if condition else y
    return numbers


def _cycle(loop: scf.For, copies: int, fixed: Known) -> list[Known]:
    """The numbers in each of so many iterations, given the carried ones that are back at their start after the last."""
    start = {arg: fixed[init] for arg, init in zip(loop.carried, loop.inits, strict=True) if init in fixed}
    while True:
        iterations, carried = list[Known](), start
        for _ in range(copies):
            iterations.append(known := _slot_numbers(loop.body, {**fixed, **carried}))
            carried = {arg: known[value] for arg in start if (value := loop.yielded[arg.index - 1]) in known}
        if carried == start:
            return iterations
        start = {arg: number for arg, number in start.items() if carried.get(arg) == number}


def _counters(loop: scf.For) -> dict[Value, list[Step]]:
    """The carried integers that move by the same steps in every iteration."""
    scalars = (arg for arg in loop.carried if isinstance(arg.type, IntType) and arg.type.bits >= 32)
    return {
        arg: steps
        for arg in scalars
        if (steps := steps_of(arg, loop))
        and all(isinstance(step.amount.op, arith.Constant) or not loop.contains(step.amount) for step in steps)
    }


def _steady_turns(b: Builder, loop: scf.For, copies: int, tests: Mapping[arith.CmpI, int]) -> Value:
    """For how many whole turns of so many iterations all the tests pass."""
    count = trip_count(b, loop)
    for test, least in tests.items():
        left = loop.inits[test.lhs.index - 1]
        count = b(arith.MinUI(count, b(arith.SubI(left, build.with_constant(b, arith.MinUI, left, least)))))
    return build.with_constant(b, arith.DivUI, count, copies)


def _put_twin_before(loop: scf.For, cycle: Sequence[Known], tests: Mapping[arith.CmpI, int]) -> None:
    """The twin counts its turns, and computes all other counters from that. Their low bits are then known."""
    b, type, copies = Builder.before(loop), loop.index.type, len(cycle)
    turns, counters = _steady_turns(b, loop, copies, tests), {loop.index: [Step(1, loop.step)], **_counters(loop)}
    starts = dict(zip(loop.body.args, (loop.lower, *loop.inits), strict=True))
    tokens = [arg for arg in loop.carried if isinstance(starts[arg].op, ttg.AsyncCommit | ttg.AsyncWait)]
    slots = [arg for arg in loop.carried if arg not in tokens and all(arg in known for known in cycle)]
    others = [arg for arg in loop.carried if arg not in counters and arg not in slots]
    bounds = arith.constant(b, 0, type), turns, arith.constant(b, 1, type)
    twin = b.insert(scf.For.empty(*bounds, [starts[arg] for arg in others]))
    twin.unsigned, twin.attrs = True, dict(loop.attrs)

    def state(iterations: Value, carried: Sequence[Value], known: Known) -> dict[Value, Value]:
        values = dict(zip(others, carried, strict=True))
        values |= {arg: arith.constant(b, known[arg], arg.type) for arg in slots}
        for arg, steps in counters.items():
            values[arg], times = starts[arg], build.resize(b, iterations, arg.type, signed=False)
            for sign, amount in steps:
                amount = b(amount.op.clone()) if isinstance(amount.op, arith.Constant) else amount
                values[arg] = b((arith.AddI if sign > 0 else arith.SubI)(values[arg], b(arith.MulI(times, amount))))
        return values

    with b.inside(twin.body):
        carried, first = twin.carried, build.with_constant(b, arith.MulI, twin.index, copies)
        for copy, known in enumerate(cycle):
            values = state(build.with_constant(b, arith.AddI, first, copy), carried, known)
            for op in list(loop.body)[:-1]:
                _repeat(b, op, values, known, holds=op in tests)
            carried = [values.get(value, value) for value in (loop.yielded[arg.index - 1] for arg in others)]
        b.insert(scf.Yield(carried))
    values = state(build.with_constant(b, arith.MulI, turns, copies), twin.results, cycle[0])
    loop.lower, loop.inits = values[loop.index], [values[arg] for arg in loop.carried]
    for value in (*twin.inits, *twin.yielded):
        if isinstance(value.op, tt.Load):
            InOrder().attach(value.op)
    Remark.add(twin, f"unrolled {copies} times, while all the early loads exist")


def _repeat(b: Builder, op: Op, values: dict[Value, Value], known: Known, holds: bool) -> None:
    if holds:
        values[op.result] = arith.constant(b, 1, op.result.type)
        return
    copy = b.insert(op.clone(values))
    if isinstance(op, ttg.Slot) and op.slot in known:
        KnownSlot(known[op.slot]).attach(copy)
