"""Lowers warpgroup products (PTX ISA, "Asynchronous warpgroup level matrix multiply-accumulate operation").

All the instructions of one product go into one piece of inline assembly. LLVM then sees each accumulator once, and
cannot place a copy of one between two instructions, which would make ptxas run them one at a time.
"""

from __future__ import annotations

from collections.abc import Sequence

from tritium.backends.nvidia import nvg
from tritium.backends.nvidia.instructions import ACCUMULATOR_NAMES, OPERAND_NAMES, fragment, per_word
from tritium.backends.nvidia.lowering.descriptors import SharedOperand, low_word
from tritium.backends.nvidia.lowering.mma import as_accumulator, as_operand
from tritium.backends.nvidia.lowering.thread import NvidiaThread
from tritium.backends.nvidia.passes.product_waits import buffers_of, channel_of
from tritium.backends.nvidia.passes.registers import INSTRUCTION_OVERHEAD
from tritium.ir import core
from tritium.ir.gpu import ttg
from tritium.ir.gpu.layouts import dim_mask, flatten, log2, span
from tritium.ir.llvm import I32, Patterns, Registers, Value
from tritium.ir.llvm.conversion.control import counted_loop, while_loop
from tritium.ir.llvm.patterns import DECLINE, Decline
from tritium.ir.tile import arith, scf

patterns = Patterns()

MAX_COLUMNS = 256
_NEVER = ".reg .pred never; .reg .b32 blocks; mov.u32 blocks, %nctaid.x; setp.eq.u32 never, blocks, 0;"
_NEW_BLOCK = f"{{ {_NEVER}\nagain: @never nanosleep.u32 0; @never bra again; }}\n"
"""A branch that is never taken, which ends one of ptxas's basic blocks."""
_MANY_PRODUCTS = 64
"""ptxas takes minutes over 200 products and waits that update the same registers, and seconds if waits move them."""


def _first_descriptor(
    op: nvg.Wgmma, buffer: core.Value, depth: int, thread: NvidiaThread
) -> tuple[SharedOperand, Value]:
    """With the low word of the descriptor of this warpgroup's part."""
    operand = SharedOperand(ttg.buffer_type(buffer), depth)
    steps = [operand.bytes_to(step[2 - depth], 0) ^ operand.bytes_to(0, 0) for step in op.groups]
    ring, slot = _place_of(buffer)
    start = thread.scalar(ring).bitcast(I32) + thread.linear(thread.uniform(thread.id >> 7), steps)
    low = low_word(start, operand.leading_bytes)
    return operand, low + thread.scalar(slot) * (ttg.buffer_type(ring).slot_bytes >> 4) if slot else low


def _place_of(buffer: core.Value) -> tuple[core.Value, core.Value | None]:
    """A ring and a slot of it. The ring's descriptor is made outside the loop, which leaves one addition inside."""
    op = buffer.op
    while isinstance(op, ttg.Reinterpret):
        op = op.buffer.op
    return (op.buffer, op.slot) if isinstance(op, ttg.Slot) else (buffer, None)


def _most_columns(thread: NvidiaThread) -> int:
    registers = thread.maxnreg or 65536 // (thread.block_warps * thread.lanes)
    return min(MAX_COLUMNS, 1 << log2(max(8, 2 * (registers - INSTRUCTION_OVERHEAD))))


def _vector(numbers: Sequence[int]) -> str:
    return "{" + ", ".join(f"${number}" for number in numbers) + "}"


def _start(op: nvg.Wgmma, thread: NvidiaThread, depths: range, totals: Registers | None, wait: bool) -> Registers:
    """Starts the instructions for the terms `depths`, adding to `totals`, or from zero."""
    a_layout, _, layout = op.layouts()
    element = thread.type_of(op.c.type)
    a_type = op.a.type.element if a_layout else ttg.buffer_type(op.a).scalar
    b_type = ttg.buffer_type(op.b).scalar
    b, b_low = _first_descriptor(op, op.b, 0, thread)
    columns = min([_most_columns(thread), b.reach, layout.shape[1], *(column for _, _, column in op.groups if column)])
    members = fragment(16, columns, 2).elements(layout.shape)
    origins = span(basis for basis in layout.registers if basis not in members)
    if op.extent and columns == layout.shape[1]:
        columns = min(columns, -(-op.extent[1] // 16) * 16)
        members = members[: columns // 2]
    order = [layout.register_of[origin | member] for origin in origins for member in members]
    updated = [] if totals is None else as_accumulator(thread, [totals[register] for register in order])
    count = len(order) * element.bits // 32
    outputs = [element if element.bits == 32 else I32] * (count - len(updated))

    a, a_low = (None, None) if a_layout else _first_descriptor(op, op.a, 1, thread)
    inputs = [b_low] if a_low is None else [b_low, a_low]
    types = ".".join([ACCUMULATOR_NAMES[op.c.type.element], OPERAND_NAMES[a_type], OPERAND_NAMES[b_type]])
    flags = [] if a_type is core.i8 else [1, 1]
    flags += [int(operand.is_transposed) for operand in (a, b) if operand and a_type.bits == 16]
    lines = ["{ .reg .b32 low; .reg .b64 a, b;", "wgmma.fence.sync.aligned;"]
    adds_first = str(int(totals is not None))
    if totals is not None and (condition := getattr(op, "accumulates", None)):
        adds_first = f"${count + len(inputs)}"
        inputs.append(thread.scalar(condition))
    for k in depths:
        for tile, origin in enumerate(origins):
            row, column = origin // layout.shape[1], origin & dim_mask(layout.shape, 1)
            lines.append(b.setup("b", f"${count}", column, k))
            if a is not None:
                lines.append(a.setup("a", f"${count + 1}", row, k))
                left = "a"
            else:
                assert a_layout is not None
                first = flatten(a_layout.shape, (row, k))
                held = fragment(16, depths.step, per_word(a_type)).elements(a_layout.shape)
                words = as_operand(thread, [thread[op.a][a_layout.register_of[first | index]] for index in held])
                left = _vector(range(count + len(inputs), count + len(inputs) + len(words)))
                inputs += words
            size = count // len(origins)
            accumulates = adds_first if k == depths.start else "1"
            arguments = [_vector(range(tile * size, (tile + 1) * size)), left, "b", *map(str, [accumulates, *flags])]
            lines.append(f"wgmma.mma_async.sync.aligned.m64n{columns}k{depths.step}.{types} {', '.join(arguments)};")
    lines += ["wgmma.commit_group.sync.aligned;", *["wgmma.wait_group.sync.aligned 0;"] * wait, "}"]
    words = thread.ptx("\n".join(lines), outputs, inputs, updated=updated)
    if wait and totals is not None:
        words = _moved(thread, words)
    results = dict(zip(order, words if element.bits == 32 else thread.repack(words, element), strict=True))
    return [results.get(register, unchanged) for register, unchanged in enumerate(totals or thread[op.c])]


def _may_look_repeated(op: nvg.Wgmma, thread: NvidiaThread) -> bool:
    """Whether another product could have the same registers and descriptors, but other tiles behind those.

    Within a basic block, which may be an unrolled loop, ptxas 12.8 to 13.0 then keep only the first, whatever was
    written to shared memory in between. The wait for a channel's next tile is a loop, and so ends a block.
    """
    staged = [buffer for buffer in buffers_of(op) if not channel_of(buffer)]
    registers = [op.a] * bool(op.a.type.shape) + [op.c] * (not op.flush_every)
    if not staged or any(_is_new(value, op) for value in registers):
        return False
    if any(isinstance(other, nvg.Acquire) for other in op.parent):
        staged = [buffer for buffer in staged if buffer.region is op.parent]
    is_only = ttg.outside_loops(op) is op and thread.wgmma_count == 1
    return bool(staged) and not is_only


def _is_new(value: core.Value, op: nvg.Wgmma) -> bool:
    """Whether `value` is for `op` alone, and is computed anew each time from what a product gave."""
    if value.region is not op.parent or any(isinstance(user, nvg.Wgmma) and user is not op for user in value.users):
        return False
    loop, seen, pending = op.parent.owner, {value}, [value]
    while pending:
        source = pending.pop()
        if isinstance(source.op, nvg.Wgmma):
            return True
        passed = [loop.yielded[source.index - 1]] if isinstance(loop, scf.For) and source in loop.carried else []
        earlier = {other for other in (source.op.operands if source.op else passed) if other.region is op.parent}
        pending += earlier - seen
        seen |= earlier
    return False


@patterns.lower(nvg.Wgmma)
def wgmma(op: nvg.Wgmma, thread: NvidiaThread) -> Registers:
    if _may_look_repeated(op, thread):
        thread.ptx(_NEW_BLOCK)
    b = ttg.buffer_type(op.b)
    depth, step = (op.extent or b.placement.shape)[0], 32 // b.scalar.itemsize
    totals = thread[op.c]
    if not op.flush_every:
        starts_at_zero = str(arith.constant_of(op.c)) in ("0", "0.0")
        return _start(op, thread, range(0, depth, step), None if starts_at_zero else totals, not op.asynchronous)
    terms = op.flush_every // step * step
    for first in range(0, depth, terms):
        partial = _start(op, thread, range(first, min(depth, first + terms), step), None, wait=True)
        totals = [total + part for total, part in zip(totals, partial, strict=True)]
    return totals


@patterns.lower(nvg.WgmmaWait)
def wait(op: nvg.WgmmaWait, thread: NvidiaThread) -> tuple[Registers, ...]:
    """The results pass through the assembly, so that LLVM keeps their users behind it.

    ptxas moves a wait up to the start of its basic block, above the work that was meant to overlap.
    """
    held = [word for value in op.held if value.type.shape for word in as_operand(thread, thread[value])]
    registers = [register for value in op.values for register in thread[value]]
    text = f"wgmma.wait_group.sync.aligned {op.pending};"
    registers = thread.ptx(_NEW_BLOCK + text if op.pinned else text, (), held, updated=registers)
    finished = iter(registers if op.pending else _moved(thread, registers))
    return tuple([next(finished) for _ in thread[value]] for value in op.values)


def _moved(thread: NvidiaThread, finished: Registers) -> Registers:
    """In a kernel of very many products, the same values in other registers, by a permutation that changes nothing."""

    def move(word: Value) -> Value:
        return thread.ptx("prmt.b32 $0, $1, 0, 0x3210;", [I32], [word])[0]

    return [thread.by_words(value, move) for value in finished] if thread.wgmma_count > _MANY_PRODUCTS else finished


@patterns.lower(scf.For, scf.While)
def loop_with_kept_operands(op: scf.For | scf.While, thread: NvidiaThread) -> tuple[Registers, ...] | Decline:
    """If only products read a register, ptxas 12.8 to 13.0 may reuse it later in the loop, though the next iteration
    needs it. So a store that never happens reads it behind the loop."""
    operands = (inner.a for inner in op.walk() if isinstance(inner, nvg.Wgmma)) if thread.wgmma_count else ()
    kept = dict.fromkeys(operand for operand in operands if operand.type.shape and not op.contains(operand))
    if not kept:
        return DECLINE
    results = counted_loop(op, thread) if isinstance(op, scf.For) else while_loop(op, thread)
    words = [word for operand in kept for word in as_operand(thread, thread[operand])]
    stores = "".join(f"\n@never st.volatile.shared.b32 [blocks], ${number};" for number in range(len(words)))
    thread.ptx(f"{{ {_NEVER}{stores} }}", (), words)
    return results


@patterns.lower(nvg.ProxyFence)
def proxy_fence(op: nvg.ProxyFence, thread: NvidiaThread) -> None:
    """Before a wait for products, the lanes meet: one of them may then release a place for all, and ptxas 12.8 and
    12.9 can crash without a barrier between the two."""
    thread.ptx("fence.proxy.async.shared::cta;")
    if op.parent in thread.waiting_regions:
        thread.warp_barrier()
