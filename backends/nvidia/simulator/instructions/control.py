"""Branches, barriers and fences."""

import numpy as np

from tritium.backends.nvidia.simulator.batch import WARP_SIZE, Action, Program, WarpBatch, select
from tritium.backends.nvidia.simulator.decoder import Collective, Opcode, instruction
from tritium.backends.nvidia.simulator.formats import PRED, U32
from tritium.backends.nvidia.simulator.instructions.access import ORDERINGS, SCOPES
from tritium.backends.nvidia.simulator.instructions.moves import take_space
from tritium.backends.nvidia.simulator.operands import Mask, Operands, literal
from tritium.backends.simulator import IllegalInstruction, Trap, Wait

_BARRIERS = 16
_REGISTER_FILE = 65536


@instruction("bra")
def branch(opcode: Opcode, texts: list[str], operands: Operands) -> Action:
    opcode.ignore("uni")
    target = operands.label(texts[0])

    def action(batch: WarpBatch, mask: Mask) -> bool:
        if target <= batch.pc and batch.block.spinning:
            return batch.park(batch.block.give_way(), target, mask)
        return batch.resume(target, mask)

    return action


@instruction("brx.idx")
def branch_by_index(opcode: Opcode, texts: list[str], operands: Operands) -> Action:
    opcode.ignore("uni")
    index, targets = operands.reader(texts[0], U32), operands.table(texts[1])

    def action(batch: WarpBatch, mask: Mask) -> bool:
        indices = index(batch.registers)
        for value in np.unique(select(indices, mask)):
            if value >= len(targets):
                raise IllegalInstruction(f"a branch to entry {value} of a table of {len(targets)}")
            batch.resume(targets[value], batch.expand(mask) & (indices == value))
        return True

    return action


@instruction("exit")
def end_thread(opcode: Opcode, texts: list[str], operands: Operands) -> Action:
    return WarpBatch.exit


@instruction("trap")
def trap(opcode: Opcode, texts: list[str], operands: Operands) -> Action:
    def action(batch: WarpBatch, mask: Mask) -> None:
        raise Trap("the kernel executed a trap")

    return action


@instruction("bar", "barrier")
def barrier(opcode: Opcode, texts: list[str], operands: Operands) -> Collective:
    opcode.ignore("cta", "aligned")
    waits = opcode.need("sync", "arrive") == "sync"
    name, count = operands.reader(texts[0], U32), operands.reader(texts[1] if len(texts) > 1 else "0", U32)

    def action(batch: WarpBatch, mask: Mask) -> bool:
        names = name(batch.registers)
        for number in set(select(names, mask).tolist()):
            part = batch.expand(mask) & (names == number)
            wait = _arrive(batch, number, batch.uniform(count, part), part, waits)
            if waits:
                batch.park(wait, batch.pc + 1, part)
        return waits

    return Collective(action)


def _arrive(batch: WarpBatch, name: int, threads: int, mask: Mask, waits: bool) -> Wait:
    if name >= _BARRIERS or threads % WARP_SIZE:
        raise IllegalInstruction(f"there is no barrier {name} for {threads} threads")
    return batch.block.barrier(name).arrive(batch.warps_of(mask), threads // WARP_SIZE or None, wait=waits)


@instruction("bar.red", "barrier.red", "barrier.cta.red")
def barrier_with_reduction(opcode: Opcode, texts: list[str], operands: Operands) -> Collective:
    """Supported where one batch is all that takes part."""
    opcode.ignore("aligned")
    kind = opcode.need("popc", "and", "or")
    type = opcode.type
    write, name, vote = (
        operands.writer(texts[0], type),
        operands.reader(texts[1], U32),
        operands.reader(texts[-1], PRED),
    )

    def action(batch: WarpBatch, mask: Mask) -> None:
        if len(texts) > 3 or not _arrive(batch, batch.uniform(name, mask), 0, mask, True).ready():
            raise opcode.unknown()
        votes = select(vote(batch.registers), mask)
        result = {"popc": votes.sum(), "and": votes.all(), "or": votes.any()}[kind]
        write(batch.registers, np.full(len(batch.threads), result, type.storage), mask)

    return Collective(action, warpgroup=True)


@instruction("bar.warp.sync")
def warp_barrier(opcode: Opcode, texts: list[str], operands: Operands) -> Collective:
    return Collective(lambda batch, mask: batch.block.clocks.tick(batch.warps_of(mask)), texts[0])


@instruction("fence.proxy.async")
def proxy_fence(opcode: Opcode, texts: list[str], operands: Operands) -> Action:
    take_space(opcode)
    return lambda batch, mask: batch.block.clocks.fence_proxy(batch.warps_of(mask))


@instruction("fence", "membar", "nanosleep", "griddepcontrol", "pmevent")
def already_ordered(opcode: Opcode, texts: list[str], operands: Operands) -> Action:
    """Memory is sequentially consistent here, and launches do not overlap."""
    opcode.ignore(*ORDERINGS, *SCOPES, "sc", "gl", "mbarrier_init", "wait", "launch_dependents", "mask")
    return lambda batch, mask: None


class _RegisterPool:
    """The registers per thread that each warp has asked for, in order."""

    def __init__(self, program: Program) -> None:
        self.shares: list[list[int]] = [[] for _ in range(program.block.warps)]
        program.final_checks.append(self._check_alike)

    def _check_alike(self) -> None:
        if any(counts != self.shares[warp // 4 * 4] for warp, counts in enumerate(self.shares)):
            raise IllegalInstruction(f"the warps of a warpgroup differ in their setmaxnreg: {self.shares}")


@instruction("setmaxnreg")
def set_register_count(opcode: Opcode, texts: list[str], operands: Operands) -> Collective:
    """An increase blocks until others have given back enough of what `.maxnreg` gave the block at launch."""
    opcode.ignore("sync", "aligned")
    grows, count = opcode.need("inc", "dec") == "inc", literal(texts[0], U32)
    if count % 8 or not 24 <= count <= 256:
        raise IllegalInstruction("setmaxnreg takes a multiple of 8 from 24 to 256")
    kernel = operands.scope.function
    declared = kernel.directives.get("maxnreg", [256])[0] if kernel else 256

    def action(batch: WarpBatch, mask: Mask) -> bool:
        shares, warps = batch.program.unit(_RegisterPool).shares, batch.block.warps
        own = [warp % warps for warp in batch.warps_of(mask)]
        initial = min(declared, _REGISTER_FILE // (-(-warps // 4) * 128)) // 8 * 8

        def held(warp: int) -> int:
            return shares[warp][-1] if shares[warp] else initial

        if any(count != held(warp) and grows != (count > held(warp)) for warp in own):
            raise IllegalInstruction(f"setmaxnreg cannot go that way from {held(own[0])} registers to {count}")

        def fits() -> bool:
            return sum(count if warp in own else held(warp) for warp in range(warps)) <= initial * warps

        if grows and not fits():
            return batch.park(Wait(fits, "other warpgroups to release registers"), batch.pc, mask)
        for warp in own:
            shares[warp].append(count)
        return False

    return Collective(action)
