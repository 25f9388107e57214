"""Lowers what feeds and runs the warp-wide tensor cores: `cp.async` and `mma.sync`."""

from __future__ import annotations

from tritium.backends.nvidia import nvg
from tritium.backends.nvidia.instructions import BYTES_MMA
from tritium.backends.nvidia.lowering.memory import cache_hint
from tritium.backends.nvidia.lowering.ptx import PtxThread, address, operands
from tritium.ir.gpu import ttg
from tritium.ir.gpu.chips.matrix import FMA
from tritium.ir.gpu.layouts import coordinates
from tritium.ir.gpu.ttg import Mma
from tritium.ir.llvm import F32, I32, Patterns, Registers, Value, integer
from tritium.ir.llvm.copies import pieces_of
from tritium.ir.llvm.dot import lower_mma
from tritium.ir.llvm.patterns import DECLINE, Decline

patterns = Patterns()


def as_operand(thread: PtxThread, elements: Registers) -> Registers:
    """The elements of a matrix operand as the 32-bit words, or doubles, that PTX takes."""
    return elements if elements[0].type.bits == 64 else thread.repack(elements, I32)


def as_accumulator(thread: PtxThread, elements: Registers) -> Registers:
    return elements if elements[0].type.bits >= 32 else thread.repack(elements, I32)


@patterns.lower(Mma)
def mma(op: Mma, thread: PtxThread) -> Registers | Decline:
    instruction = next((row for row in thread.chip.instructions() if row.name == op.instruction), None)
    if instruction is None or op.instruction == FMA.name:
        return DECLINE

    def emit(a: Registers, b: Registers, c: Registers) -> Registers:
        x, y, z = as_operand(thread, a), as_operand(thread, b), as_accumulator(thread, c)
        lists = [operands(0, len(z)), operands(len(z), len(x)), operands(len(z) + len(x), len(y))]
        lists.append(operands(len(z) + len(x) + len(y), len(z)))
        words = thread.ptx(f"{instruction.name} {', '.join(lists)};", [word.type for word in z], [*x, *y, *z])
        return words if z is c else thread.repack(words, c[0].type)

    return lower_mma(op, thread, instruction, emit)


@patterns.lower(nvg.ScaledMma)
def scaled_mma(op: nvg.ScaledMma, thread: PtxThread) -> Registers:
    """Each instruction takes its scales from the low bytes of the first lanes of each quad."""
    a, b, _ = op.layouts()
    left, right, total, layouts = thread[op.a], thread[op.b], list(thread[op.c]), op.scale_layouts()
    count = op.a_scales.type.shape[1] * BYTES_MMA.k // a.shape[1]

    def scales(side: int, line: int, k: int) -> Value:
        layout, held = layouts[side], thread[(op.a_scales, op.b_scales)[side]]
        first, size = k // BYTES_MMA.k * count, min(4, layout.shape[1])
        run = [held[layout.register_of[line * layout.shape[1] + first // size * size + n]] for n in range(size)]
        (word,) = thread.repack(run, integer(8 * size))
        return (word if size == 4 else word.zext(I32)) >> first % size * 8

    for x, y, z in op.tiles(BYTES_MMA):
        (row, k), (_, column) = coordinates(a.shape, a.indices[x[0]]), coordinates(b.shape, b.indices[y[0]])
        inputs = [*as_operand(thread, [left[r] for r in x]), *as_operand(thread, [right[r] for r in y])]
        inputs += [*(total[r] for r in z), scales(0, row, k), scales(1, column, k)]
        lists = f"{operands(0, 4)}, {operands(4, 4)}, {operands(8, 2)}, {operands(10, 4)}, $14, {{0, 0}}, $15, {{0, 0}}"
        for register, value in zip(z, thread.ptx(f"{op.instruction} {lists};", [F32] * 4, inputs), strict=True):
            total[register] = value
    return total


@patterns.lower(ttg.AsyncCopy)
def copy(op: ttg.AsyncCopy, thread: PtxThread) -> None:
    layout = op.ptr.type.layout
    is_owner = thread.is_owner(layout) if layout.copies else None
    hint, policy = cache_hint(thread, op.evict)
    for piece in pieces_of(op, thread):
        name = f"cp.async.{'cg' if piece.size == 16 else 'ca'}.shared.global{hint}"
        (target, target_base), (source, source_base) = address(piece.target, 0), address(piece.source, 1)
        if policy:
            # If ptxas 13.0 can keep part of the target in a uniform register, it reads the policy from one that it
            # never writes, and Hopper traps. An identity permutation hides the parts.
            (target_base,) = thread.ptx("prmt.b32 $0, $1, 0, 0x3210;", [I32], [target_base], pure=True)
        text = f"{name} {target}, {source}, {piece.size}, $2{', $3' * len(policy)};"
        extent = ~piece.mask if piece.length is None else piece.length
        thread.ptx(text, (), [target_base, source_base, extent, *policy], when=is_owner)


@patterns.lower(ttg.AsyncCommit)
def commit(op: ttg.AsyncCommit, thread: PtxThread) -> tuple[Registers, ...]:
    thread.ptx("cp.async.commit_group;")
    return tuple(thread[slot] for slot in op.operands)


@patterns.lower(ttg.AsyncWait)
def wait(op: ttg.AsyncWait, thread: PtxThread) -> tuple[Registers, ...]:
    thread.ptx(f"cp.async.wait_group {op.pending};")
    if op.tokens:
        thread.barrier()
    return tuple(thread[token] for token in op.tokens)
