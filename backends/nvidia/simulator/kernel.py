"""A kernel, decoded once and launched many times."""

from collections.abc import Sequence
from math import prod

import numpy as np

from tritium.backends.nvidia.chips import MAX_GRID
from tritium.backends.nvidia.simulator import instructions  # noqa: F401 - fills the decoder's table
from tritium.backends.nvidia.simulator.batch import WARP_SIZE, Program, WarpBatch
from tritium.backends.nvidia.simulator.decoder import decode
from tritium.backends.nvidia.simulator.operands import RANK_SHIFT, SHARED_START, Registers, Slot, Symbols, size_of
from tritium.backends.nvidia.simulator.parser import parse
from tritium.backends.simulator import (
    Block,
    Clocks,
    GlobalMemory,
    IllegalInstruction,
    Memory,
    ProgramId,
    Runner,
    run_grid,
)
from tritium.backends.simulator.memory import Array
from tritium.backends.simulator.scheduler import clusters_of

MULTIPROCESSORS = 4
"""Few, so that a persistent kernel's programs each take several tiles of a small problem."""

_WARPGROUP = 128
_UNDEFINED = 0x7FF7_7FF7_7FF7_7FF7
"""What a register holds before it is written: a NaN in every floating-point format, and no valid address."""


class Kernel:
    def __init__(self, ptx: str, name: str | None = None) -> None:
        """Decodes the entry point with that name, by default the first."""
        module = parse(ptx)
        entries = [f for f in module.functions.values() if f.is_kernel and name in (None, f.name)]
        if not entries:
            raise IllegalInstruction(f"the PTX has no entry point {name or ''}")
        self.entry = entries[0]
        self._symbols = Symbols(module, self.entry.parameters)
        self._code = [decode(statement, self._symbols) for statement in module.statements]
        # Warpgroups that multiply or specialise go their own ways, and run faster apart than under masks.
        self._by_warpgroup = any(s.opcode.startswith(("wgmma", "tcgen05", "setmaxnreg")) for s in module.statements)
        self._specials = {number: slot.special for number, slot in enumerate(self._symbols.slots) if slot.special}
        self._in_shared = [number for number, slot in enumerate(self._symbols.slots) if slot.is_shared_address]
        self._templates: dict[int, Registers] = {}

    def launch(
        self,
        grid: ProgramId,
        parameters: Sequence[bytes],
        memory: GlobalMemory,
        *,
        threads: int,
        shared_bytes: int = 0,
        cluster: int = 1,
        packed: bool = False,
    ) -> None:
        """Runs a grid of one-dimensional blocks, in clusters along x, with `shared_bytes` of dynamic shared memory."""
        self._check_block(threads, cluster, grid)
        symbols = self._symbols
        memory.map("the module's variables", symbols.globals.ctypes.data, len(symbols.globals))
        parameter_memory = self._pack(parameters)
        step = _WARPGROUP if self._by_warpgroup else threads
        ranges = [np.arange(first, min(first + step, threads)) for first in range(0, threads, step)]
        total_shared = symbols.sizes["shared"] - SHARED_START + shared_bytes
        facts = {"%ntid.x": threads, "%dynamic_smem_size": shared_bytes, "%total_smem_size": total_shared}
        warps = threads // WARP_SIZE
        members: list[Program] = []
        unstarted = clusters_of(grid, cluster)

        def start(program_id: ProgramId) -> tuple[Block, list[Runner]]:
            nonlocal members
            rank = program_id[0] % cluster
            members = members if rank else []
            block = Block(
                memory,
                program_id,
                warps=warps,
                warp_size=WARP_SIZE,
                shared_bytes=total_shared,
                shared_start=SHARED_START + (rank << RANK_SHIFT),
                packed=packed,
                clocks=members[0].block.clocks if rank else Clocks(cluster * warps, max(128, 32 * cluster)),
            )
            program = Program(block, parameter_memory, symbols.constants, symbols.sizes["local"], members)
            program.unstarted = unstarted
            members.append(program)
            values = _program_registers(program_id, grid, cluster) | facts
            batches = [
                WarpBatch(program, self._code, self._registers(ids, values), ids + rank * threads) for ids in ranges
            ]
            return block, [batch.run(self.entry.start) for batch in batches]

        run_grid(grid, start, cluster, unstarted)

    def _check_block(self, threads: int, cluster: int, grid: ProgramId) -> None:
        directives = self.entry.directives
        if any(size > limit for size, limit in zip(grid, MAX_GRID, strict=True)):
            raise IllegalInstruction(f"a GPU starts at most {MAX_GRID} blocks, not {grid}")
        if grid[0] % cluster or cluster != prod(directives.get("reqnctapercluster", [cluster])):
            raise IllegalInstruction(
                f"{self.entry.name} cannot run {grid} blocks in clusters of {cluster}: {directives}"
            )
        most = min(1024, prod(directives.get("maxntid", [1024])))
        if threads % WARP_SIZE or not 0 < threads <= most or threads != prod(directives.get("reqntid", [threads])):
            raise IllegalInstruction(f"{self.entry.name} cannot be launched with {threads} threads: {directives}")

    def _pack(self, parameters: Sequence[bytes]) -> Memory:
        expected, given = [size_of(p) for p in self.entry.parameters], [len(p) for p in parameters]
        if expected != given:
            raise IllegalInstruction(f"{self.entry.name} takes parameters of {expected} bytes, but was given {given}")
        memory = Memory("the kernel's parameters", 0, self._symbols.sizes["param"])
        for variable, data in zip(self.entry.parameters, parameters, strict=True):
            start = self._symbols.addresses[variable]
            memory.bytes[start : start + len(data)] = np.frombuffer(data, np.uint8)
        return memory

    def _registers(self, threads: Array, values: dict[str, int]) -> Registers:
        """A fresh register file. Its arrays are shared, since instructions replace them and never change them."""
        count = len(threads)
        if count not in self._templates:
            arrays = {slot: _initial(slot, count) for slot in set(self._symbols.slots)}
            self._templates[count] = [arrays[slot] for slot in self._symbols.slots]
        registers = self._templates[count].copy()
        for number, name in self._specials.items():
            value = np.full(count, values[name]) if name in values else _thread_register(name, threads)
            registers[number] = value.astype(np.uint32)
        for number in self._in_shared:
            registers[number] = registers[number] + (values["%cluster_ctarank"] << RANK_SHIFT)
        return registers


def _initial(slot: Slot, count: int) -> Array:
    if slot.argument_bytes:
        return np.zeros((count, slot.argument_bytes), np.uint8)
    return np.full(count, _UNDEFINED if slot.constant is None else slot.constant, np.uint64).astype(slot.type.storage)


def _program_registers(program_id: ProgramId, grid: ProgramId, cluster: int) -> dict[str, int]:
    """The special registers that are the same for all of a block's threads."""
    x, y, z = program_id
    values = {"%smid": (x + grid[0] * (y + grid[1] * z)) % MULTIPROCESSORS, "%nsmid": MULTIPROCESSORS, "%nwarpid": 64}
    values |= {"%tid.y": 0, "%tid.z": 0, "%cluster_ctarank": x % cluster, "%cluster_nctarank": cluster}
    for axis, index, size, span in zip("xyz", program_id, grid, (cluster, 1, 1), strict=True):
        values |= {f"%ctaid.{axis}": index, f"%nctaid.{axis}": size, f"%ntid.{axis}": 1}
        values |= {f"%clusterid.{axis}": index // span, f"%nclusterid.{axis}": size // span}
        values |= {f"%cluster_ctaid.{axis}": index % span, f"%cluster_nctaid.{axis}": span}
    return values


def _thread_register(name: str, threads: Array) -> Array:
    lane = threads % WARP_SIZE
    if not name.startswith("%lanemask"):
        return {"%tid.x": threads, "%laneid": lane, "%warpid": threads // WARP_SIZE}[name]
    own = 1 << lane
    masks: dict[str, Array] = {"eq": own, "lt": own - 1, "le": 2 * own - 1, "ge": -own, "gt": -2 * own}
    return masks[name[-2:]]
