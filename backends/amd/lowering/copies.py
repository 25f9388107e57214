"""Loads from global memory straight to LDS, the waits for them, and the turns that waves take round those.

One instruction writes a wave's vectors side by side, from the LDS address in `m0` (the CDNA 4 ISA manual, 9.1.9). It
counts on `vmcnt` like any load. No copy is ever behind a branch, so each wave has issued the same number of them.
"""

from __future__ import annotations

from collections.abc import Iterator
from contextlib import contextmanager

from tritium.backends.amd.lowering import waits
from tritium.backends.amd.lowering.buffers import vectors
from tritium.backends.amd.lowering.thread import AmdThread
from tritium.backends.amd.ops import BufferCopy, DirectCopy, KnownSlot, Stagger, Turn, copied_bits
from tritium.ir.core import Op, Region
from tritium.ir.gpu import ttg
from tritium.ir.gpu.layouts import apply, log2, span
from tritium.ir.llvm.conversion.memory import masks_of
from tritium.ir.llvm.patterns import DECLINE, Decline, Patterns, Registers
from tritium.ir.llvm.types import I1, I16, I32
from tritium.ir.llvm.values import Value
from tritium.ir.tile import scf, tt

patterns = Patterns()

_ARITHMETIC = 0x40F
"""The instructions that may pass a scheduling barrier: scalar, vector, matrix and transcendental ones."""
_REACH = 1 << 16


def _targets(op: DirectCopy | BufferCopy, thread: AmdThread) -> Iterator[Value]:
    """For each instruction, where the vector of the wave's first lane goes."""
    type, layout, held = ttg.buffer_type(op.buffer), op.source_layout, copied_bits(op)
    placement, itemsize = type.placement, type.scalar.itemsize
    warp = thread.call("llvm.amdgcn.readfirstlane.i32", I32, thread.warp, pure=True)
    own = thread.linear(warp, [apply(placement.offsets, basis) * itemsize for basis in layout.warps])
    for step in span(basis for basis in layout.registers if basis not in held):
        offset = own ^ placement.offset(step) * itemsize
        gaps = ((offset >> log2(every * itemsize)) * (gap * itemsize) for every, gap in placement.padding)
        yield thread.scalar(op.buffer) + sum(gaps, offset)


def _width(op: DirectCopy | BufferCopy, thread: AmdThread) -> Value:
    width = ttg.buffer_type(op.buffer).scalar.itemsize << len(copied_bits(op))
    op.require(width in thread.chip.direct_copy_bytes, f"cannot move {width} bytes for each lane on {thread.chip.name}")
    return thread.i32(width)


@patterns.lower(ttg.Slot)
def slot(op: ttg.Slot, thread: AmdThread) -> Registers:
    """An instruction's offset has 16 bits. What lies beyond stays with the slot's number, and is added once."""
    type, known = ttg.buffer_type(op.buffer), KnownSlot.find(op)
    base, start = thread.scalar(op.buffer).split()
    moving = thread.scalar(op.slot) * type.slot_bytes
    if known:
        moving, start = thread.i32(0), start + known.number * type.slot_bytes
    near = start % _REACH if start % _REACH + type.slot_bytes <= _REACH else 0
    return [base + (moving if near == start else thread.hidden(moving + (start - near))) + near]


@patterns.lower(ttg.LocalAlloc)
def allocate(op: ttg.LocalAlloc, thread: AmdThread) -> Registers | Decline:
    """Likewise for an author's single tile. Otherwise each access to it would keep an address in a register."""
    start = ttg.Allocation.of(op).offset
    if not op.tracked or op.src or start < _REACH or ttg.buffer_type(op.result).slots > 1:
        return DECLINE
    return [thread.shared_address(0) + thread.hidden(thread.i32(start))]


@patterns.lower(BufferCopy)
def copy_from_buffer(op: BufferCopy, thread: AmdThread) -> None:
    """A lane that is out of the descriptor's range writes zeros."""
    sources = vectors(op, thread, copied_bits(op), thread.constant(I1, 1))
    for (_, (descriptor, offset, zero, policy)), target in zip(sources, _targets(op, thread), strict=True):
        arguments = descriptor, target, _width(op, thread), offset, zero, zero, policy
        thread.copy_to_lds("llvm.amdgcn.raw.ptr.buffer.load.lds", *arguments)


@patterns.lower(DirectCopy)
def copy_from_pointers(op: DirectCopy, thread: AmdThread) -> None:
    """These count on `vmcnt` alone (the manual, 10.4), but LLVM 22 counts them on `lgkmcnt` too, and so would wait too
    little for an older access to LDS (llvm-project pull request 179305). None is left pending across them.
    """
    pointers, policy = thread[op.ptr], thread.i32(thread.chip.streaming_policy * op.streaming)
    masks = masks_of(thread, op.mask, len(pointers))
    sources = [thread.or_zeros(pointers[r], masks[r]) for r, *_ in op.source_layout.groups(copied_bits(op))]
    with _apart_from_lds(thread):
        waits.for_lds(thread, thread.chip)
        for source, target in zip(sources, _targets(op, thread), strict=True):
            thread.copy_to_lds("llvm.amdgcn.global.load.lds", source, target, _width(op, thread), thread.i32(0), policy)


@contextmanager
def _apart_from_lds(thread: AmdThread) -> Iterator[None]:
    """An exchange between lanes counts as an access to LDS, though it touches no memory and so passes a fence."""
    thread.order_accesses()
    thread.call_void("llvm.amdgcn.sched.barrier", thread.i32(_ARITHMETIC))
    yield
    thread.call_void("llvm.amdgcn.sched.barrier", thread.i32(_ARITHMETIC))
    thread.order_accesses()


@patterns.lower(ttg.AsyncCommit)
def commit(op: ttg.AsyncCommit, thread: AmdThread) -> tuple[Registers, ...]:
    """The hardware has no groups. The waits count on the order of the copies, so none may move past here."""
    thread.order_accesses()
    return (thread[op.slot],) if op.slot else ()


@patterns.lower(ttg.AsyncWait)
def wait(op: ttg.AsyncWait, thread: AmdThread) -> tuple[Registers, ...]:
    thread.order_accesses()
    waits.for_loads(thread, copies_since(op))
    if op.tokens:
        thread.barrier()
    else:
        thread.order_accesses()
    return tuple(thread[token] for token in op.tokens)


@patterns.lower(Stagger)
def stagger(op: Stagger, thread: AmdThread) -> None:
    """Waves go to the four SIMDs in turn, so each gets one of either half."""
    warp = thread.call("llvm.amdgcn.readfirstlane.i32", I32, thread.warp, pure=True)
    with thread.when((warp // (thread.group.warps // 2)).eq(int(op.late))):
        thread.barrier()


@patterns.lower(Turn)
def turn(op: Turn, thread: AmdThread) -> None:
    thread.call_void("llvm.amdgcn.sched.barrier", thread.i32(0))
    if op.multiplies:
        thread.barrier()
    thread.call_void("llvm.amdgcn.s.setprio", thread.constant(I16, op.multiplies))
    thread.call_void("llvm.amdgcn.sched.barrier", thread.i32(0))


def copies_since(wait: ttg.AsyncWait) -> int:
    """The fewest instructions that a wave can have issued for copies after the last group that must have arrived."""
    counts: list[int] = []
    seen: dict[tuple[Op | Region, int], int] = {}
    paths = [(wait.previous, wait.parent, wait.pending, 0)]
    while paths:  # Walks back from the wait along every path, past as many groups as may be pending.
        op, region, groups, count = paths.pop()
        if seen.get((op or region, groups), count + 1) <= count:
            continue
        seen[op or region, groups] = count
        owner = op or region.owner
        if isinstance(op, ttg.AsyncCommit) and not groups:
            counts.append(count)
        elif not isinstance(owner, tt.Func):
            if isinstance(op, DirectCopy | BufferCopy):
                count += len(op.source_layout.indices) >> len(copied_bits(op))
            paths.append((owner.previous, owner.parent, groups - isinstance(op, ttg.AsyncCommit), count))
            if isinstance(owner, scf.For | scf.While) or isinstance(op, scf.If):
                paths += [(inner.last, inner, groups, count) for inner in owner.regions]
    return min(counts, default=0)
