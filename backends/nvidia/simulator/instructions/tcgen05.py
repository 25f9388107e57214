"""What one thread starts on Blackwell's tensor cores: products, copies into tensor memory, and the commit of both.

The work is done at once, and counts as under way until someone has waited for the mbarrier of a later commit.
"""

from functools import cache
from typing import NamedTuple

import numpy as np

from tritium.backends.nvidia.simulator.batch import WARP_SIZE, Action, Program, WarpBatch
from tritium.backends.nvidia.simulator.decoder import Opcode, instruction
from tritium.backends.nvidia.simulator.descriptors import DEPTH_BYTES, piece_addresses
from tritium.backends.nvidia.simulator.formats import PRED, TYPES, U32, U64, Type
from tritium.backends.nvidia.simulator.instructions import cluster, fragments
from tritium.backends.nvidia.simulator.instructions.mbarrier import barrier_in
from tritium.backends.nvidia.simulator.instructions.tensor_memory import blocks_of, take_group
from tritium.backends.nvidia.simulator.operands import WINDOW_SHIFT, WINDOWS, Mask, Operands, literal
from tritium.backends.nvidia.simulator.tensor_memory import LANES, Issuers, Operation, TensorMemory
from tritium.backends.simulator import IllegalInstruction
from tritium.backends.simulator.memory import Array

_NARROW = {0: "e4m3", 1: "e5m2", 3: "e2m3", 4: "e3m2", 5: "e2m1"}
_KINDS: dict[str, tuple[dict[int, str], dict[int, str]]] = {
    # The codes of the operands' types, and of the accumulator's.
    "f16": ({0: "f16", 1: "bf16"}, {0: "f16", 1: "f32"}),
    "tf32": ({2: "tf32"}, {1: "f32"}),
    "f8f6f4": (_NARROW, {0: "f16", 1: "f32"}),
    "i8": ({0: "u8", 1: "s8"}, {2: "s32"}),
    "mxf8f6f4": (_NARROW, {}),
    "mxf4": ({1: "e2m1"}, {}),
    "mxf4nvf4": ({1: "e2m1"}, {}),
}
_SCALES = {
    # How many of them a row has in one instruction.
    "mxf8f6f4": {"": 1, "scale_vec::1X": 1, "block32": 1},
    "mxf4": {"": 2, "scale_vec::2X": 2, "block32": 2},
    "mxf4nvf4": {"scale_vec::2X": 2, "block32": 2, "scale_vec::4X": 4, "block16": 4},
}
_ALL_LANES = np.arange(LANES)


class _Operand(NamedTuple):
    type: Type
    is_transposed: bool
    is_packed: bool
    """Two elements share a byte, with no padding."""
    first_scale: int


class _Product(NamedTuple):
    m: int
    n: int
    a: _Operand
    b: _Operand
    total: Type
    scale: Type
    sign: int
    saturates: bool


@cache
def _decode(kind: str, bits: int, blocks: int, scales: int) -> _Product:
    """After "Instruction descriptor", and the tables of shapes and transpositions."""
    (operands, totals), m, n = _KINDS[kind], (bits >> 24 & 31) << 4, (bits >> 17 & 63) << 3
    names = operands.get(bits >> 7 & 7), operands.get(bits >> 10 & 7), "f32" if scales else totals.get(bits >> 4 & 3)
    if None in names or bits & (0x8700004F if scales else 0xE0800047):
        raise IllegalInstruction(
            f"{bits:#x} is no dense instruction descriptor of kind::{kind} that the simulator knows"
        )
    a_type, b_type, total = (TYPES[str(name)] for name in names)
    a = _Operand(a_type, bool(bits >> 15 & 1), kind.startswith("mxf4"), bits >> 29 & 3)
    b = _Operand(b_type, bool(bits >> 16 & 1), a.is_packed, bits >> 4 & 3)
    is_coarse = (b.is_transposed and b_type.size == 1) or (kind == "i8" and (n > 32 or blocks == 2))
    rules = {
        "an M of 64 or 128 for each block": m in (64 * blocks, 128 * blocks) and (m >= 128 or not scales),
        "an N up to 256, in the steps of its kind": 0 < n <= 256 and n % (8 * blocks << is_coarse) == 0,
        "operands of 8 or 16 bits to transpose": not any(
            x.is_transposed and (x.type.size == 4 or x.type.name in fragments.NARROW_BITS) for x in (a, b)
        ),
        "equal 16-bit types, and float32 sums of bfloat16": kind != "f16" or a_type is b_type is not TYPES["bf16"]
        or (a_type is b_type and total.size == 4),
        "scales that start at a multiple of their count": not scales or not (a.first_scale | b.first_scale) % scales,
        "e8m0 scales for runs of 32": scales in (0, 4) or bits >> 23 & 1,
        "integers to saturate, and floats to negate": not bits & (0x6000 if kind == "i8" else 8),
    }  # fmt: skip
    for rule, holds in rules.items():
        if not holds:
            raise IllegalInstruction(f"tcgen05.mma needs {rule}: {m=}, {n=}, descriptor {bits:#x}")
    scale = TYPES["ue8m0" if bits >> 23 & 1 else "ue4m3"]
    return _Product(m, n, a, b, total, scale, -1 if (bits >> 13 ^ bits >> 14) & 1 else 1, bool(bits & 8))


def _read_shared(owner: Program, descriptor: int, operation: Operation, *shape: int, width: int = 16) -> Array:
    """The first `width` bytes of each piece. `shape` is what `piece_addresses` takes."""
    if descriptor >> 46 & 7 != 1:
        raise IllegalInstruction(f"bits 46 to 48 of a matrix descriptor must be 1, but it is {descriptor:#x}")
    addresses, block = piece_addresses(descriptor, *shape), owner.block
    threads = np.full(len(addresses), operation.thread)
    addresses, done = cluster.within(owner, addresses), operation.completion
    return block.load(block.shared, addresses, width, threads, alignment=width & -width, completion=done)


def _shared_operand(owner: Program, descriptor: int, rows: int, operand: _Operand, operation: Operation) -> Array:
    """A matrix of `rows` by K. Unless they are packed, sixteen narrow elements lie at the start of each piece."""
    type, bits = operand.type, fragments.NARROW_BITS.get(operand.type.name)
    width = 2 * bits if bits and not operand.is_packed else 16
    data = _read_shared(owner, descriptor, operation, rows, type.size, operand.is_transposed, width=width)
    if bits:
        data = fragments.unpack_bits(data, bits)
    values = fragments.numbers(data.view(type.storage), type)
    return values.reshape(-1, rows).T if operand.is_transposed else values.reshape(rows, -1)


def _tensor_operand(owner: Program, address: int, lanes: Array, operand: _Operand, operation: Operation) -> Array:
    """Unless they are packed, each narrow element has a byte, in which e2m1 starts at bit 2 ("Packing formats")."""
    if operand.is_transposed:
        raise IllegalInstruction("an operand in tensor memory cannot be transposed")
    data = np.ascontiguousarray(owner.unit(TensorMemory).read(address, lanes, DEPTH_BYTES // 4, operation))
    if bits := fragments.NARROW_BITS.get(operand.type.name):
        data = data.view(np.uint8)
        data = fragments.unpack_bits(data, 4) if operand.is_packed else data >> 6 - bits & (1 << bits) - 1
    return fragments.numbers(data, operand.type)


def _scales(owner: Program, address: int, rows: int, bytes: slice, type: Type, operation: Operation) -> Array:
    """Row r has a word in lane r % 32 and column r // 32, and a copy in each other quarter of the lanes."""
    words = owner.unit(TensorMemory).read(address, _ALL_LANES, -(-rows // WARP_SIZE), operation)
    by_row = words.reshape(4, WARP_SIZE, -1).transpose(0, 2, 1).copy().view(np.uint8).reshape(4, -1, 4)[:, :rows, bytes]
    if np.count_nonzero(by_row != by_row[0]):
        raise IllegalInstruction(f"the scales at {address:#x} differ between the quarters of tensor memory's lanes")
    return fragments.scales(by_row[0], type)


@cache
def _lanes(rows: int, blocks: int) -> Array:
    """Those of a block's rows, after "Data Path Layout Organization". In a pair, 64 rows take all lanes, as the
    second half of their columns lies below the first."""
    return _ALL_LANES if rows * blocks >= LANES else _ALL_LANES[_ALL_LANES % WARP_SIZE < 16]


def _accumulate(owner: Program, address: int, lanes: Array, product: _Product, sums: Array, weight: float,
                operation: Operation) -> None:  # fmt: skip
    memory, type = owner.unit(TensorMemory), product.total
    if len(sums) < len(lanes):
        sums = np.vstack(np.hsplit(sums, 2))
    if weight:
        previous = memory.read(address, lanes, sums.shape[1], operation)
        sums = sums + weight * fragments.numbers(previous.astype(type.storage, copy=False), type)
    if type.kind == "f":
        words = sums.astype(type.value).view(type.storage).astype(np.uint32, copy=False)
    else:
        words = fragments.to_registers(sums, type, product.saturates)
    memory.write(address, lanes, words, operation)


@instruction("tcgen05.mma")
def multiply_accumulate(opcode: Opcode, texts: list[str], operands: Operands) -> Action:
    size, kind = take_group(opcode), opcode.need(*(f"kind::{kind}" for kind in _KINDS)).removeprefix("kind::")
    scales, scale_addresses, rest = 0, [], texts[4:]
    if kind in _SCALES:
        opcode.need("block_scale")
        if not (scales := _SCALES[kind].get(opcode.take(*filter(None, _SCALES[kind])), 0)):
            raise opcode.unknown()
        scale_addresses, rest = [operands.address(text) for text in rest[:2]], rest[2:]
    if rest[0][0] == "{" or len(rest) > 1 + (kind in ("f16", "tf32")):
        raise IllegalInstruction(f"the simulator does not know these operands of {opcode.text}")
    accumulates, weight = operands.reader(rest[0], PRED), 2.0 ** -literal(rest[1], U32) if rest[1:] else 1.0
    a_is_shared = texts[1][0] != "["
    reads = [operands.address(texts[0]), operands.reader(texts[1], U64) if a_is_shared else operands.address(texts[1])]
    reads += [operands.reader(texts[2], U64), operands.reader(texts[3], U32), accumulates, *scale_addresses]

    def action(batch: WarpBatch, mask: Mask) -> None:
        for index in np.flatnonzero(batch.expand(mask)).tolist():
            d, a, b, bits, adds, *places = (int(read(batch.registers)[index]) for read in reads)
            product, owners = _decode(kind, bits, size, scales), blocks_of(batch, size)
            rows, operation = product.m // size, batch.program.unit(Issuers).start("mma", int(batch.threads[index]))
            operation.accumulator, lanes = (d, product.m, product.n), _lanes(rows, size)
            if rows < len(lanes) and (scales or not a_is_shared):
                raise IllegalInstruction("for 64 rows in each of a pair, the simulator knows only shared operands")
            if not a_is_shared and a >> 16 != d >> 16:
                raise IllegalInstruction("an operand in tensor memory must start at the same lane as the accumulator")
            right = np.vstack([_shared_operand(x, b, product.n // size, product.b, operation) for x in owners])
            for owner in owners:
                if a_is_shared:
                    left = _shared_operand(owner, a, rows, product.a, operation)
                else:
                    left = _tensor_operand(owner, a, lanes, product.a, operation)
                factors = [left, right]
                for side, place in enumerate(places):
                    first, count = (product.a, product.b)[side].first_scale, len(factors[side])
                    numbers = _scales(owner, place, count, slice(first, first + scales), product.scale, operation)
                    factors[side] = factors[side] * numbers.repeat(left.shape[1] // scales, axis=1)
                _accumulate(
                    owner, d, lanes, product, product.sign * factors[0] @ factors[1].T, adds * weight, operation
                )

    return action


@instruction("tcgen05.cp")
def copy(opcode: Opcode, texts: list[str], operands: Operands) -> Action:
    size, shape = take_group(opcode), opcode.need("128x256b", "128x128b", "32x128b")
    rows, bits = map(int, shape[:-1].split("x"))
    if rows < LANES:
        opcode.need("warpx4")
    reads = operands.address(texts[0]), operands.reader(texts[1], U64)

    def action(batch: WarpBatch, mask: Mask) -> None:
        for index in np.flatnonzero(batch.expand(mask)).tolist():
            address, descriptor = (int(read(batch.registers)[index]) for read in reads)
            operation = batch.program.unit(Issuers).start("cp", int(batch.threads[index]))
            for owner in blocks_of(batch, size):
                words = _read_shared(owner, descriptor, operation, rows, 1, False, bits // 8).view(np.uint32)
                words = np.tile(words.reshape(rows, -1), (LANES // rows, 1))
                owner.unit(TensorMemory).write(address, _ALL_LANES, words, operation)

    return action


@instruction("tcgen05.commit")
def commit(opcode: Opcode, texts: list[str], operands: Operands) -> Action:
    """A multicast arrives at the same address in each block whose bit is set."""
    size, is_generic = take_group(opcode), not opcode.take("shared::cluster")
    opcode.need("mbarrier::arrive::one")
    address = operands.address(texts[0])
    receivers = operands.reader(texts[1], TYPES["b16"]) if opcode.take("multicast::cluster") else None

    def action(batch: WarpBatch, mask: Mask) -> None:
        blocks_of(batch, size)
        for index in np.flatnonzero(batch.expand(mask)).tolist():
            thread, place = int(batch.threads[index]), int(address(batch.registers)[index])
            # Triton 3.6 gives a shared address where the syntax asks for a generic one, and the hardware takes it.
            home = cluster.owner_of(batch, place & ~(is_generic * WINDOWS["shared"] << WINDOW_SHIFT))
            targets = cluster.members(batch, int(receivers(batch.registers)[index])) if receivers else [home]
            warp, finished = thread // WARP_SIZE, batch.program.unit(Issuers).commit(thread)
            for target in targets:
                barrier = barrier_in(target, cluster.within(target, place), np.array([thread]))
                if target is not batch.program:
                    target.unit(cluster.Visits).note(warp, batch.block.clocks.known[warp, warp])
                barrier.arrive([warp], 1, finished)

    return action
