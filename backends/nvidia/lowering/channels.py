"""Lowers warp specialisation, and its channels, to mbarriers.

Place `s` of a channel has a "full" barrier, which completes when the producer has arrived and its bytes have landed,
and an "empty" one, at which one lane of each consumer warp arrives. Each side keeps a cursor: a place, and the parity
of the round that it is in.
"""

from __future__ import annotations

import contextlib
from collections.abc import Iterator

from tritium.backends.nvidia import nvg, tcgen05
from tritium.backends.nvidia.lowering.thread import NvidiaThread
from tritium.ir.core import Op
from tritium.ir.gpu import ttg
from tritium.ir.llvm import I1, I16, I32, PTR, Patterns, Registers, Value
from tritium.ir.llvm.conversion.roles import group_of
from tritium.ir.llvm.patterns import DECLINE, Decline

patterns = Patterns()

FULL, EMPTY = 0, 1
_FILLING, _TAKING, _RETURNING = range(3)
_CURSOR_BYTES = 8
CLUSTER_RENDEZVOUS = "barrier.cluster.arrive.relaxed.aligned;\nbarrier.cluster.wait.aligned;"
"""A releasing arrival would also wait for all of global memory."""
BEFORE_SYNC, AFTER_SYNC = "tcgen05.fence::before_thread_sync;", "tcgen05.fence::after_thread_sync;"
"""Only between these does a barrier order the accesses of two threads to tensor memory."""


def barrier_of(thread: NvidiaThread, channel: Registers, slot: Value, side: int = FULL) -> Value:
    return channel[0] + slot * 16 + 8 * side


def elect(thread: NvidiaThread) -> Value:
    """True in one lane of the warp, always the same, in a way from which ptxas knows that it is only one."""
    return thread.ptx("elect.sync _|$0, 0xffffffff;", [I1])[0]


def pair_of(thread: NvidiaThread) -> Value:
    """The receivers of a multicast to this block and its partner."""
    return (3 << (thread.block_rank() & -2)).trunc(I16)


def group_qualifier(op: Op) -> str:
    return f"cta_group::{tcgen05.blocks_of(op)}"


def is_joint(channel: nvg.Channel) -> bool:
    """Whether its issuer is in the first block of a pair, and works for both."""
    return channel.for_products and tcgen05.blocks_of(channel) > 1


def in_block(thread: NvidiaThread, address: Value, rank: Value) -> Value:
    return thread.ptx("mapa.shared::cluster.u32 $0, $1, $2;", [I32], [address, rank], pure=True)[0]


def _commit(op: nvg.ChannelOp, thread: NvidiaThread, barrier: Value, when: Value | None = None) -> None:
    commit_products(op, thread, barrier, pair_of(thread) if op.queue.paired or is_joint(op.queue) else None, when)


def commit_products(
    op: Op, thread: NvidiaThread, barrier: Value, receivers: Value | None, when: Value | None = None
) -> None:
    """Arrives at the barrier, in this block or in each of `receivers`, once the thread's products are over."""
    name = f"tcgen05.commit.{group_qualifier(op)}.mbarrier::arrive::one.shared::cluster"
    if receivers is not None:
        thread.ptx(f"{name}.multicast::cluster.b64 [$0], $1;", (), [barrier, receivers], when=when)
    else:
        thread.ptx(f"{name}.b64 [$0];", (), [barrier], when=when)


@contextlib.contextmanager
def as_leader(thread: NvidiaThread) -> Iterator[None]:
    """Lowers for one thread of the producer."""
    if thread.group.warps == 1:
        yield
    else:
        with thread.when(thread.uniform(thread.warp).eq(0)), thread.when(elect(thread)):
            yield


def _arrivals(op: nvg.Channel, thread: NvidiaThread) -> tuple[int, int]:
    """At a place's two barriers. Each thread that gathers arrives; otherwise one lane of each warp does."""

    def warps(kind: type[Op]) -> int:
        role = next((ttg.role_of(user) for user in op.result.users if isinstance(user, kind)), None)
        return 0 if role is None else group_of(role).warps

    if draws := [user for user in op.result.users if isinstance(user, nvg.NextProgram)]:
        return 1, sum(role.warps for draw in draws if draw.is_receiver and (role := ttg.role_of(draw)))
    from_both = op.paired or (is_joint(op) and warps(nvg.Publish) > 0)
    return max(1, warps(nvg.Publish)) + warps(nvg.Gathered) * thread.lanes, max(1, warps(nvg.Release)) << from_both


@patterns.lower(nvg.Channel)
def channel(op: nvg.Channel, thread: NvidiaThread) -> Registers:
    """The barriers' address, then the cursors' address. LLVM turns the cursors into registers."""
    cursors = thread.alloca(3 * _CURSOR_BYTES, PTR)
    for offset in range(0, 3 * _CURSOR_BYTES, 4):
        thread.store(thread.i32(0), cursors + offset)
    registers = [thread.scalar(op.barriers) + 16 * op.first, cursors]
    with thread.when(thread.block_id.eq(0)):
        for slot in range(op.slots):
            for side, arrivals in enumerate(_arrivals(op, thread)):
                barrier = barrier_of(thread, registers, thread.i32(slot), side)
                thread.ptx(f"mbarrier.init.shared::cta.b64 [$0], {arrivals};", (), [barrier])
    return registers


def _cursor(op: nvg.Channel, thread: NvidiaThread, cursor: int) -> tuple[Value, Value, Value]:
    """Its address, its place and its parity."""
    state = thread[op.result][1] + cursor * _CURSOR_BYTES
    return state, thread.load(I32, state).below(op.slots), thread.load(I32, state + 4)


def _advance(op: nvg.Channel, thread: NvidiaThread, cursor: int, when: Value | None = None) -> tuple[Value, Value]:
    """The cursor's place and parity, which it then leaves."""
    state, slot, parity = _cursor(op, thread, cursor)
    wraps = slot.eq(op.slots - 1)
    following = wraps.select(0, slot + 1)
    thread.store(following if when is None else when.select(following, slot), state)
    thread.store(parity ^ wraps.zext(I32), state + 4)
    return slot, parity


def _wait(thread: NvidiaThread, barrier: Value, parity: Value) -> None:
    test = "mbarrier.try_wait.parity.shared::cta.b64 done, [$0], $1;"
    thread.ptx(f"{{ .reg .pred done;\nagain:\n{test}\n@!done bra again; }}", (), [barrier, parity])


def wait_for_room(op: nvg.Channel, thread: NvidiaThread) -> Value:
    slot, parity = _advance(op, thread, _FILLING)
    # A thread that does not arrive holds nobody back, and could miss a whole phase if it waited.
    with contextlib.nullcontext() if op.gathered else as_leader(thread):
        # A fresh barrier counts as having completed a phase of parity 1, so the first round does not wait.
        _wait(thread, barrier_of(thread, thread[op.result], slot, EMPTY), parity ^ 1)
    return slot


def wait_for_data(op: nvg.Channel, thread: NvidiaThread) -> Value:
    slot, parity = _advance(op, thread, _TAKING)
    _wait(thread, barrier_of(thread, thread[op.result], slot), parity)
    return slot


def arrive(thread: NvidiaThread, barrier: Value, when: Value | None = None) -> None:
    thread.ptx("mbarrier.arrive.shared::cta.b64 _, [$0];", (), [barrier], when=when)


@patterns.lower(ttg.ClusterRank)
def cluster_rank(op: Op, thread: NvidiaThread) -> Registers:
    return [thread.block_rank()]


@patterns.lower(nvg.Reserve)
def reserve(op: nvg.Reserve, thread: NvidiaThread) -> Registers:
    slot = wait_for_room(op.queue, thread)
    full = barrier_of(thread, thread[op.channel], slot)
    size, when = (2 * op.bytes, thread.block_rank().eq(0)) if is_joint(op.queue) else (op.bytes, None)
    with as_leader(thread):
        thread.ptx(f"mbarrier.arrive.expect_tx.shared::cta.b64 _, [$0], {size};", (), [full], when=when)
    return [slot]


@patterns.lower(nvg.Claim)
def claim(op: nvg.Claim, thread: NvidiaThread) -> Registers:
    _, slot, parity = _cursor(op.queue, thread, _FILLING)
    _wait(thread, barrier_of(thread, thread[op.channel], slot, EMPTY), parity ^ 1)
    thread.ptx(AFTER_SYNC)
    return [slot]


@patterns.lower(nvg.Publish)
def publish(op: nvg.Publish, thread: NvidiaThread) -> None:
    with thread.when(thread.scalar(op.condition) if op.condition else thread.constant(I1, 1)):
        full = barrier_of(thread, thread[op.channel], _advance(op.queue, thread, _FILLING)[0])
        if op.after_products:
            _commit(op, thread, full)
        else:
            thread.ptx(BEFORE_SYNC)
            thread.warp_barrier()
            arrive(thread, full, thread.lane.eq(0))


@patterns.lower(nvg.Gathered)
def gathered(op: nvg.Gathered, thread: NvidiaThread) -> None:
    full = barrier_of(thread, thread[op.channel], thread.scalar(op.slot))
    thread.ptx("cp.async.mbarrier.arrive.noinc.shared::cta.b64 [$0];", (), [full])


@patterns.lower(nvg.Acquire)
def acquire(op: nvg.Acquire, thread: NvidiaThread) -> Registers:
    slot = wait_for_data(op.queue, thread)
    if op.queue.for_products:
        thread.ptx(AFTER_SYNC)
    return [slot]


@patterns.lower(nvg.Release)
def release(op: nvg.Release, thread: NvidiaThread) -> None:
    condition = None if op.condition is None else thread.scalar(op.condition)
    slot, _ = _advance(op.queue, thread, _RETURNING, condition)
    if op.after_products:
        _commit(op, thread, barrier_of(thread, thread[op.channel], slot, EMPTY), condition)
        return
    if op.after_loads or op.queue.for_products:  # What comes next writes through the async proxy, or is a product.
        thread.ptx("fence.proxy.async.shared::cta;" if op.after_loads else BEFORE_SYNC)
        thread.warp_barrier()
    empty, when = barrier_of(thread, thread[op.channel], slot, EMPTY), thread.lane < 1 + op.queue.paired
    if is_remote := op.queue.paired or is_joint(op.queue):
        empty = in_block(thread, empty, thread.block_rank() ^ thread.lane & 1 if op.queue.paired else thread.i32(0))
    text = f"mbarrier.arrive.shared::{'cluster' if is_remote else 'cta'}.b64 _, [$0];"
    thread.ptx(text, (), [empty], when=when if condition is None else when & condition)


def start_roles(op: ttg.Specialize, thread: NvidiaThread) -> bool:
    """Publishes the barriers. True if that has made the block's warps meet, too."""
    thread.ptx("fence.mbarrier_init.release.cluster;")
    if meets := bool(_paired(op)) or tcgen05.blocks_of(op) > 1:
        thread.ptx(CLUSTER_RENDEZVOUS)
    return meets


def _paired(op: Op) -> list[nvg.Channel]:
    return [channel for channel in op.parent.find(nvg.Channel) if channel.paired]


def _shares_warpgroup(role: ttg.Role) -> bool:
    return role.registers > 0 and role.warps < nvg.GROUP_WARPS


@patterns.lower(ttg.Specialize)
def specialize(op: ttg.Specialize, thread: NvidiaThread) -> Decline | None:
    """All the warps of a warpgroup must execute one and the same `setmaxnreg`, so two roles in one part after it."""
    *added, own = op.roles
    if len(added) != 2 or not all(map(_shares_warpgroup, added)):
        return DECLINE

    def lower(role: ttg.Role) -> Registers:
        thread.lower(role)
        return []

    def hand_over() -> Registers:
        thread.ptx(f"setmaxnreg.dec.sync.aligned.u32 {added[0].registers};")
        return thread.branch(warp >= op.first_warp(added[1]), lambda: lower(added[1]), lambda: lower(added[0]))

    thread.start_roles(op)
    warp = thread.uniform(thread.block_id >> 5)
    thread.branch(warp >= own.warps, hand_over, lambda: lower(own))
    return None


@patterns.lower(ttg.Role)
def role(op: ttg.Role, thread: NvidiaThread) -> None:
    group = group_of(op)
    if op.registers and not _shares_warpgroup(op):
        thread.ptx(f"setmaxnreg.{'dec' if group.first else 'inc'}.sync.aligned.u32 {op.registers};")
    if not op.single_thread:
        with thread.warp_group(group):
            thread.inline(op.body)
        if any(op.body.find(nvg.Gathered)):
            thread.ptx("cp.async.wait_all;")
        return
    is_first_warp = thread.uniform(thread.block_id >> 5).eq(group.first)
    with thread.when(is_first_warp), thread.when(elect(thread)), thread.warp_group(group):
        thread.inline(op.body)
        # The block must outlive the other one's last arrivals at its barriers.
        for channel in _paired(op.parent.owner) if any(op.body.find(nvg.Reserve)) else ():
            for _ in range(channel.slots):
                wait_for_room(channel, thread)
