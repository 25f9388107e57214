"""Buffer loads and stores."""

from __future__ import annotations

from collections.abc import Iterator

from tritium.backends.amd.lowering.thread import AmdThread
from tritium.backends.amd.ops import BUFFER_BIAS, Advance, BufferAccess, BufferLoad, BufferStore, InOrder, Uniform
from tritium.ir.llvm.conversion.memory import masks_of, repeating_registers, vector_bits
from tritium.ir.llvm.packing import from_memory, memory_type, to_memory
from tritium.ir.llvm.patterns import Patterns, Registers
from tritium.ir.llvm.shared import VECTOR_BYTES
from tritium.ir.llvm.types import I1, I16, I32, I64, Type, integer, pointer, vector
from tritium.ir.llvm.values import Value

patterns = Patterns()

_DESCRIPTOR = pointer(8, 128)
_SIZE = _OUT_OF_RANGE = BUFFER_BIAS + (1 << 31)
# The last word of a descriptor: 32-bit float data, and on RDNA a range check of the offset alone.
_FLAGS, _RDNA_FLAGS = 7 << 12 | 4 << 15, 1 << 24 | 3 << 28


def vectors(op: BufferAccess, thread: AmdThread, bits: list[int], acts: Value) -> Iterator[tuple[list[int], Registers]]:
    """For each instruction, its registers, which differ by `bits`, and the arguments that follow its data."""
    size = thread.constant(I64, _SIZE)
    if op.condition is not None:
        size = thread.scalar(op.condition).select(size, 0)
    descriptor = thread.call(
        "llvm.amdgcn.make.buffer.rsrc.p8.p1", _DESCRIPTOR, thread.scalar(op.base) + -BUFFER_BIAS,
        thread.constant(I16, 0), size, thread.i32(_FLAGS | _RDNA_FLAGS * (not thread.chip.is_cdna)), pure=True,
    )  # fmt: skip
    layout, offsets = thread.layout_of(op.offsets.type), thread[op.offsets]
    masks, policy = masks_of(thread, op.mask, len(offsets)), thread.chip.streaming_policy * op.streaming
    for group in layout.groups(bits):
        base, constant = offsets[group[0]].split()
        # The immediate stays outside the choice, so that accesses under one mask share the rest.
        immediate = constant & 0xFFF
        offset = (masks[group[0]] & acts).select(base + (constant - immediate), _OUT_OF_RANGE) + immediate
        yield group, [descriptor, offset, thread.i32(0), thread.i32(policy)]


def _words(bits: int) -> Type:
    return integer(bits) if bits <= 32 else vector(I32, bits // 32)


@patterns.lower(BufferLoad)
def load(op: BufferLoad, thread: AmdThread) -> Registers:
    type = thread.type_of(op.result_type)
    element, loaded = memory_type(type), dict[int, Value]()
    layout = thread.layout_of(op.offsets.type)
    bits, repeats = vector_bits(op, layout, VECTOR_BYTES // element.bytes), repeating_registers(op, layout)
    for group, arguments in vectors(op, thread, bits, thread.constant(I1, 1)):
        if not group[0] & repeats:
            words = _words(element.bits * len(group))
            data = thread.call(f"llvm.amdgcn.raw.ptr.buffer.load.{words.suffix}", words, *arguments)
            loaded.update(zip(group, thread.repack([data], element), strict=True))
            if InOrder.find(op):
                thread.order_accesses()
    return [from_memory(loaded[register & ~repeats], type) for register in range(len(layout.indices))]


@patterns.lower(BufferStore)
def store(op: BufferStore, thread: AmdThread) -> None:
    values = thread.map(to_memory, thread[op.value])
    layout = thread.layout_of(op.offsets.type)
    bits = vector_bits(op, layout, VECTOR_BYTES // values[0].type.bytes)
    for group, arguments in vectors(op, thread, bits, thread.is_writer(layout)):
        words = _words(values[0].type.bits * len(group))
        (data,) = thread.repack([values[register] for register in group], words)
        thread.call_void(f"llvm.amdgcn.raw.ptr.buffer.store.{words.suffix}", data, *arguments)


@patterns.lower(Advance)
def advance(op: Advance, thread: AmdThread) -> Registers:
    """The iterations of an unrolled loop share what is hidden. It takes the bias along, which then costs nothing."""
    base, constant = thread.scalar(op.src).split()
    return [thread.hidden(base + BUFFER_BIAS) + (constant - BUFFER_BIAS)]


@patterns.lower(Uniform)
def uniform(op: Uniform, thread: AmdThread) -> Registers:
    value = thread.scalar(op.src)
    bits = value.bitcast(integer(value.type.bits))
    return [
        thread.call(f"llvm.amdgcn.readfirstlane.{bits.type.suffix}", bits.type, bits, pure=True).bitcast(value.type)
    ]
