"""Lowers the drawing of programs from a counter in global memory.

A block's first program is the one of its own number. After each program it takes a ticket, so a launch hands out as
many tickets as it has programs. The first block zeroes the counter and raises its flag, and whoever gets the last
ticket lowers that. A block thus waits only for the first one, which started before it and waits for nobody.
"""

from __future__ import annotations

from tritium.backends import launch
from tritium.backends.nvidia import nvg
from tritium.backends.nvidia.lowering import channels, flags
from tritium.backends.nvidia.lowering.thread import NvidiaThread
from tritium.ir.llvm import I32, Patterns, Registers, Value
from tritium.ir.tile import tt

patterns = Patterns()

_PROGRAMS = launch.grid_programs()
_WORKSPACE = launch.Workspace((launch.resident_clusters() < _PROGRAMS) * flags.BYTES)
"""The flag, and behind it the counter. A grid that the device holds at once needs neither."""
_COUNTER = 8


def device_grid(kernel: tt.Func) -> tuple[launch.Expr, ...]:
    """Nothing, unless the kernel draws its programs."""
    if not any(kernel.body.find(nvg.NextProgram)):
        return ()
    return _PROGRAMS.min(launch.resident_clusters()), launch.constant(1), launch.constant(1)


@patterns.lower(nvg.ResetTickets)
def reset(op: nvg.ResetTickets, thread: NvidiaThread) -> None:
    flag, is_needed = thread.hidden_parameter(_WORKSPACE), thread.num_programs(0) < thread.scalar(op.programs)
    with thread.when(is_needed & thread.program_id(0).eq(0)), channels.as_leader(thread):
        thread.ptx(f"st.relaxed.gpu.global.b32 [$0+{_COUNTER}], 0;", (), [flag])
        flags.raise_(thread, flag)


def _draw(op: nvg.NextProgram, thread: NvidiaThread) -> Value:
    flag, blocks, programs = thread.hidden_parameter(_WORKSPACE), thread.num_programs(0), thread.scalar(op.programs)

    def take() -> Registers:
        with thread.when(thread.scalar(op.program) < blocks):
            flags.wait(thread, flag)
        (ticket,) = thread.ptx(f"atom.relaxed.gpu.global.add.u32 $0, [$1+{_COUNTER}], 1;", [I32], [flag])
        with thread.when(ticket.eq(programs - 1)):
            flags.lower(thread, flag)
        return [blocks + ticket]

    return thread.branch(blocks < programs, take, lambda: [programs])[0]


@patterns.lower(nvg.NextProgram)
def next_program(op: nvg.NextProgram, thread: NvidiaThread) -> Registers:
    def place(slot: Value) -> Value:
        return thread.scalar(op.numbers) + slot * I32.bytes

    def announce(slot: Value) -> Registers:
        thread.store(number := _draw(op, thread), place(slot))
        channels.arrive(thread, channels.barrier_of(thread, thread[op.channel], slot))
        return [number]

    if op.draws:
        slot = channels.wait_for_room(op.queue, thread)
        if not op.is_receiver:
            return announce(slot)
        with channels.as_leader(thread):
            announce(slot)
    slot = channels.wait_for_data(op.queue, thread)
    number = thread.uniform(thread.load(I32, place(slot)))
    thread.warp_barrier()
    channels.arrive(thread, channels.barrier_of(thread, thread[op.channel], slot, channels.EMPTY), thread.lane.eq(0))
    return [number.below(2**31)]
