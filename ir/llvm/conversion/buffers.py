"""Buffers. In shared memory a buffer's value is its address, and in a vendor's space its offset in bytes."""

from __future__ import annotations

from tritium.ir.gpu import ttg
from tritium.ir.gpu.chips import SHARED_MEMORY
from tritium.ir.llvm.patterns import Patterns, Registers
from tritium.ir.llvm.remote import load_remote, store_remote
from tritium.ir.llvm.shared import load_shared, store_shared
from tritium.ir.llvm.thread import Thread

patterns = Patterns()


@patterns.lower(ttg.LocalAlloc)
def allocate(op: ttg.LocalAlloc, thread: Thread) -> Registers:
    if ttg.buffer_type(op.result).space != SHARED_MEMORY:
        return [thread.i32(ttg.Allocation.of(op).offset)]
    address = thread.shared_address(ttg.Allocation.of(op).offset)
    if op.src is not None:
        store_shared(thread, address, ttg.buffer_type(op.result).placement, op.src.type.layout, thread[op.src])
    return [address]


@patterns.lower(ttg.LocalDealloc)
def deallocate(op: ttg.LocalDealloc, thread: Thread) -> None:
    """Only the allocator cares where a buffer's life ends."""


@patterns.lower(ttg.Slot)
def slot(op: ttg.Slot, thread: Thread) -> Registers:
    return [thread.scalar(op.buffer) + thread.scalar(op.slot) * ttg.buffer_type(op.buffer).slot_bytes]


@patterns.lower(ttg.Window)
def window(op: ttg.Window, thread: Thread) -> Registers:
    return [thread.scalar(op.buffer) + op.start]


@patterns.lower(ttg.Reinterpret, ttg.Slice)
def retype(op: ttg.View, thread: Thread) -> Registers:
    return thread[op.buffer]


@patterns.lower(ttg.LocalLoad)
def load(op: ttg.LocalLoad, thread: Thread) -> Registers:
    placement, type = ttg.buffer_type(op.buffer).placement, op.result.type
    read = load_remote if ttg.Remote.find(op) else load_shared
    return read(thread, thread.scalar(op.buffer), placement, type.layout, thread.type_of(type))


@patterns.lower(ttg.LocalStore)
def store(op: ttg.LocalStore, thread: Thread) -> None:
    placement, write = ttg.buffer_type(op.buffer).placement, store_remote if ttg.Remote.find(op) else store_shared
    write(thread, thread.scalar(op.buffer), placement, op.src.type.layout, thread[op.src])
