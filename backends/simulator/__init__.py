"""The machine that GPU simulators share: memories, warps, barriers, a scheduler, and the checks on all of them.

A vendor supplies the instructions. It runs each program of the grid as a `Block` and some *runners*: generators that
execute instructions for one or more warps, reach memory through the block, and yield a `Wait` when they cannot go on.

    def wave(block: Block, index: int) -> Runner:
        block.site = Site("ds_write_b32 v0, v1", "kernel.py:12:4")
        block.store(block.shared, addresses, values, threads)
        yield block.barrier().arrive([index])
        values = block.load(block.shared, addresses[::-1], 4, threads)
        block.retire([index])

    def start(program_id: ProgramId) -> tuple[Block, list[Runner]]:
        block = Block(memory, program_id, warps=4, warp_size=64, shared_bytes=1024, lockstep=True)
        return block, [wave(block, index) for index in range(4)]

    run_grid((8, 1, 1), start)
"""

from tritium.backends.simulator.block import Barrier, Block, ProgramId, Wait
from tritium.backends.simulator.faults import (
    Deadlock,
    IllegalInstruction,
    Misaligned,
    OutOfBounds,
    Race,
    SimulationError,
    Site,
    Trap,
    UninitializedRead,
)
from tritium.backends.simulator.memory import GlobalMemory, Memory
from tritium.backends.simulator.ordering import Clocks, Completion
from tritium.backends.simulator.scheduler import Runner, run_grid

__all__ = [
    "Barrier",
    "Block",
    "Clocks",
    "Completion",
    "Deadlock",
    "GlobalMemory",
    "IllegalInstruction",
    "Memory",
    "Misaligned",
    "OutOfBounds",
    "ProgramId",
    "Race",
    "Runner",
    "SimulationError",
    "Site",
    "Trap",
    "UninitializedRead",
    "Wait",
    "run_grid",
]
