"""Lowers tensor memory and its products (PTX ISA, "TensorCore 5th Generation Family Instructions")."""

from __future__ import annotations

import contextlib
import itertools
from collections.abc import Iterator

from tritium.backends.nvidia import tcgen05
from tritium.backends.nvidia.chips import COLUMN_BYTES, TENSOR_MEMORY
from tritium.backends.nvidia.lowering.channels import (
    AFTER_SYNC,
    BEFORE_SYNC,
    CLUSTER_RENDEZVOUS,
    elect,
    group_qualifier,
)
from tritium.backends.nvidia.lowering.descriptors import TCGEN05, SharedOperand, low_word
from tritium.backends.nvidia.lowering.ptx import operands
from tritium.backends.nvidia.lowering.thread import NvidiaThread
from tritium.ir import core
from tritium.ir.gpu import ttg
from tritium.ir.gpu.layouts import Layout, apply, flatten, log2, span
from tritium.ir.llvm import I32, Patterns, Registers, Value, integer
from tritium.ir.llvm.thread import WarpGroup

patterns = Patterns()

_MOST_WORDS = 32
"""Of one load or store. They must be consecutive registers, and more leave ptxas too little freedom."""
_E2M1_CODES = {True: 1, False: 5}
"""By whether both operands are e2m1."""
_TOTAL_CODES: dict[core.Type, int] = {core.f16: 0, core.f32: 1, core.i32: 2}


def _step(offset: int) -> int:
    """What an offset in bytes adds to an address, which has the lane in its upper half."""
    place = tcgen05.place_of(offset)
    return place.lane << 16 | place.column


def address_of(thread: NvidiaThread, buffer: core.Value) -> Value:
    """Of the tile that a buffer is, or is a slice of."""
    return thread.tensor_memory + (thread.scalar(buffer) >> log2(COLUMN_BYTES))


def _offset(buffer: core.Value, *coordinates: int) -> int:
    type = ttg.buffer_type(buffer)
    return type.placement.offset(flatten(type.placement.shape, coordinates)) * type.scalar.itemsize


def step_to(buffer: core.Value, *coordinates: int) -> int:
    """What an element adds to its buffer's address."""
    return _step(_offset(buffer, *coordinates))


def _columns(op: core.Op) -> int:
    return ttg.KernelInfo.around(op).bytes_in(TENSOR_MEMORY) // COLUMN_BYTES


@patterns.lower(tcgen05.TmemBarrier)
def barrier(op: core.Op, thread: NvidiaThread) -> None:
    thread.ptx(BEFORE_SYNC)
    thread.barrier()
    thread.ptx(AFTER_SYNC)


@patterns.lower(tcgen05.TmemReserve)
def reserve(op: tcgen05.TmemReserve, thread: NvidiaThread) -> None:
    """Giving up the permit lets the multiprocessor start another block."""
    word, group = thread.scalar(op.word), group_qualifier(op)
    if tcgen05.blocks_of(op) > 1:  # The other block must have started.
        thread.ptx(CLUSTER_RENDEZVOUS)
    with thread.when(thread.uniform(thread.block_id >> 5).eq(0)):
        thread.ptx(f"tcgen05.alloc.{group}.sync.aligned.shared::cta.b32 [$0], {_columns(op)};", (), [word])
        thread.ptx(f"tcgen05.relinquish_alloc_permit.{group}.sync.aligned;")
    with thread.warp_group(WarpGroup(0, thread.block_warps)):
        barrier(op, thread)
    thread.tensor_memory = thread.uniform(thread.load(I32, word))


@patterns.lower(tcgen05.TmemFree)
def free(op: tcgen05.TmemFree, thread: NvidiaThread) -> None:
    if tcgen05.blocks_of(op) > 1:  # The other roles take part by exiting.
        thread.ptx(f"{BEFORE_SYNC}\nbarrier.cluster.arrive.aligned;\nbarrier.cluster.wait.aligned;\n{AFTER_SYNC}")
    else:
        barrier(op, thread)
    with thread.when(thread.uniform(thread.warp).eq(0)):
        text = f"tcgen05.dealloc.{group_qualifier(op)}.sync.aligned.b32 $0, {_columns(op)};"
        thread.ptx(text, (), [thread.tensor_memory])


class _Transfer:
    """How a thread's registers reach a buffer: in runs of words, each of which lies in consecutive columns."""

    def __init__(self, thread: NvidiaThread, buffer: core.Value, layout: Layout) -> None:
        type = ttg.buffer_type(buffer)
        places, itemsize = tcgen05.places_of(type), type.scalar.itemsize

        def step(index: int) -> int:
            return _step(apply(type.placement.offsets, index) * itemsize)

        warp = thread.uniform(thread.warp)
        quarter = (warp + thread.group.first & 3) << 21
        self.address = address_of(thread, buffer) + quarter + thread.linear(warp >> 2, [*map(step, layout.warps[2:])])
        is_halved = step(layout.lanes[4]) != 16 << 16
        self.shape, self.split = ("16x32bx2", f", {step(layout.lanes[4])}") if is_halved else ("32x32b", "")
        within = sorted((bit for bit in layout.registers if places[bit].byte), key=lambda bit: places[bit].byte)
        by_column = {places[bit].column: bit for bit in layout.registers}
        run = list(itertools.takewhile(bool, (by_column.get(1 << power, 0) for power in range(log2(_MOST_WORDS)))))
        self.words, self.per_word = 1 << len(run), 1 << len(within)
        self.runs = [
            (
                _step(type.placement.offset(first) * itemsize),
                [layout.register_of[first | x] for x in span(within + run)],
            )
            for first in span(bit for bit in layout.registers if bit not in within + run)
        ]


@patterns.lower(tcgen05.TmemLoad)
def load(op: tcgen05.TmemLoad, thread: NvidiaThread) -> Registers:
    """The words pass through the wait, so that LLVM keeps their users behind it."""
    transfer, element = _Transfer(thread, op.buffer, op.result.type.layout), thread.type_of(op.result.type)
    name, count = f"tcgen05.ld.sync.aligned.{transfer.shape}.x{transfer.words}.b32", transfer.words
    words: Registers = []
    for step, _ in transfer.runs:
        text = f"{name} {operands(0, count)}, [${count}]{transfer.split};"
        words += thread.ptx(text, [I32] * count, [transfer.address + step])
    words = thread.ptx("tcgen05.wait::ld.sync.aligned;", updated=words)
    if transfer.per_word * element.bits < 32:
        words = [word.trunc(integer(transfer.per_word * element.bits)) for word in words]
    order = [register for _, registers in transfer.runs for register in registers]
    held = dict(zip(order, thread.repack(words, element), strict=True))
    return [held[register] for register in range(len(order))]


@patterns.lower(tcgen05.TmemStore)
def store(op: tcgen05.TmemStore, thread: NvidiaThread) -> None:
    layout, values = op.src.type.layout, thread[op.src]
    transfer = _Transfer(thread, op.buffer, layout)
    name, bits = f"tcgen05.st.sync.aligned.{transfer.shape}.x{transfer.words}.b32", transfer.per_word * op.src.type.bits
    copies = sum(1 << position for position, basis in enumerate(layout.warps) if position >= 2 and not basis)
    with thread.when((thread.uniform(thread.warp) & copies).eq(0)):
        for step, registers in transfer.runs:
            words = thread.repack([values[register] for register in registers], integer(bits))
            inputs = [transfer.address + step, *(word.zext(I32) if bits < 32 else word for word in words)]
            thread.ptx(f"{name} [$0]{transfer.split}, {operands(1, len(words))};", (), inputs)
        thread.ptx("tcgen05.wait::st.sync.aligned;")


@contextlib.contextmanager
def as_issuer(op: core.Op, thread: NvidiaThread) -> Iterator[None]:
    """Lowers for the one thread of a role that starts its products, and commits them."""
    role = ttg.role_of(op)
    if role and role.single_thread:
        yield
    else:
        is_first = (thread.block_rank() & 1).eq(0) if tcgen05.blocks_of(op) > 1 else None
        with thread.when(is_first), thread.when(thread.uniform(thread.warp).eq(0)), thread.when(elect(thread)):
            yield


@patterns.lower(tcgen05.TmemCopy)
def copy(op: tcgen05.TmemCopy, thread: NvidiaThread) -> None:
    """Each instruction takes 32 lines of 16 bytes, which come in groups of eight, to every quarter of the lanes."""
    target = ttg.buffer_type(op.target)
    lines, high = ["{ .reg .b32 low; .reg .b64 source;"], 8 | TCGEN05
    for origin in span(bit for bit, place in tcgen05.places_of(target).items() if place.column >= 4):
        row, first = divmod(origin, target.placement.shape[1])
        lines += [
            f"add.s32 low, $1, {_offset(op.source, row, first) // 16}; mov.b64 source, {{low, {high}}};",
            f"tcgen05.cp.{group_qualifier(op)}.32x128b.warpx4 [$0+{step_to(op.target, row, first)}], source;",
        ]
    inputs = [address_of(thread, op.target), low_word(thread.scalar(op.source).bitcast(I32), 0)]
    with as_issuer(op, thread):
        thread.ptx("\n".join([*lines, "}"]), (), inputs)


def _form(op: tcgen05.Product, thread: NvidiaThread) -> tuple[str, int, int]:
    """The instruction's kind, the types' bits of its descriptor, and how many scales it takes for each row."""
    a, b, total = (ttg.buffer_type(value) for value in (op.a, op.b, op.total))
    (kind, a_code), (_, b_code) = tcgen05.KINDS[a.scalar], tcgen05.KINDS[b.scalar]
    is_packed = a.scalar is b.scalar is core.i8
    if op.a_scales is not None:
        a_code, b_code = (
            _E2M1_CODES[is_packed] if x.scalar is core.i8 else code for x, code in ((a, a_code), (b, b_code))
        )
    bits = a_code << 7 | b_code << 10
    if op.a_scales is None:
        return kind, bits | _TOTAL_CODES[total.scalar] << 4, 0
    scales = ttg.buffer_type(op.a_scales)
    is_e8m0 = scales.scalar is core.i8
    kind, count = ("mxf8f6f4", 1) if not is_packed else ("mxf4", 2) if is_e8m0 else ("mxf4nvf4", 4)
    size = f"scale_vec::{count}X" if thread.chip.has("scale_vectors") else f"block{32 if is_e8m0 else 16}"
    return f"{kind}.block_scale.{size}", bits | is_e8m0 << 23, count


@patterns.lower(tcgen05.Product)
def product(op: tcgen05.Product, thread: NvidiaThread) -> None:
    a_type, total = ttg.buffer_type(op.a), ttg.buffer_type(op.total)
    (rows, columns), depth = total.placement.shape, op.depth or a_type.placement.shape[1]
    m, n = op.instruction_shape
    a = None if a_type.space == TENSOR_MEMORY else SharedOperand(a_type, 1, TCGEN05)
    b, (kind, bits, scales) = SharedOperand(ttg.buffer_type(op.b), 0, TCGEN05), _form(op, thread)
    bits |= bool(a and a.is_transposed) << 15 | b.is_transposed << 16
    bits |= (n // 8) << 17 | (m * tcgen05.blocks_of(op) // 16) << 24

    def start(buffer: core.Value, operand: SharedOperand | None = None) -> Value:
        address = thread.scalar(buffer)
        return low_word(address.bitcast(I32), operand.leading_bytes) if operand else address_of(thread, buffer)

    inputs = [start(op.total), start(op.a, a), start(op.b, b), thread.scalar(op.accumulates)]
    inputs += [start(buffer) for buffer in (op.a_scales, op.b_scales) if buffer]
    lines, step = ["{ .reg .b32 low; .reg .b64 a, b;"], tcgen05.DEPTH_BYTES // a_type.scalar.itemsize
    for row, column, k in itertools.product(range(0, rows, m), range(0, columns, n), range(0, depth, step)):
        lines += [b.setup("b", "$2", column, k), *([a.setup("a", "$1", row, k)] if a else [])]
        first = k // step * scales
        texts = [f"[$0+{step_to(op.total, row, column)}]", "a" if a else f"[$1+{step_to(op.a, row, k)}]"]
        texts += ["b", str(bits | first % 4 << 4 | first % 4 << 29)]
        for number, buffer, outer in ((4, op.a_scales, row), (5, op.b_scales, column)):
            texts += [f"[${number}+{step_to(buffer, outer, first)}]"] if buffer else []
        lines.append(f"tcgen05.mma.{group_qualifier(op)}.kind::{kind} {', '.join(texts)}, {1 if k else '$3'};")
    with as_issuer(op, thread):
        thread.ptx("\n".join([*lines, "}"]), (), inputs)
