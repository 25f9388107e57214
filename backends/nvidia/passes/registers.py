"""Divides a multiprocessor's registers between the producer's warpgroup and the consumers (`setmaxnreg`).

Registers are handed out to all warps of a block alike, so without this a producer that needs two dozen would take as
many as a consumer that holds an accumulator.
"""

from __future__ import annotations

from tritium.backends.nvidia import nvg
from tritium.ir.core import Module, register_pass
from tritium.ir.gpu.machine import threads_of
from tritium.ir.gpu.pressure import peak_at_products

REGISTERS = 65536
SHARED_BYTES = 228 * 1024
RESERVED_SHARED_BYTES = 1024
"""Of a Hopper multiprocessor, and what the driver keeps of it for each block."""

OVERHEAD = 28
"""The registers that a thread needs beside the tensors that are live across a product."""


def _split(groups: int, blocks: int, producer: int) -> tuple[int, int]:
    """The registers of a thread at launch, and of a consumer afterwards, when `blocks` share a multiprocessor."""
    launch = min(248, REGISTERS // (blocks * (groups + 1) * 128) // 8 * 8)
    return launch, min(248, (launch * (groups + 1) - producer) // groups // 8 * 8)


def resident_blocks(module: Module) -> int:
    """How many blocks have room in a multiprocessor's shared memory."""
    return SHARED_BYTES // (int(module.attrs["ttg.shared"]) + RESERVED_SHARED_BYTES)


def tensor_registers(warps: int) -> int:
    """The most registers that a consumer can spend on tensors."""
    return _split(warps // 4, 2 if warps == 4 else 1, 24)[1] - OVERHEAD


@register_pass("nvidia-divide-registers")
def divide_registers(module: Module) -> None:
    """Sets the `registers` of `nvg.specialize`, and the module's `nvg.block_warps` and `nvg.maxnreg`."""
    _, warps = threads_of(module)
    for roles in module.body.find(nvg.Specialize):
        needed = peak_at_products(roles.consumer) + OVERHEAD
        groups = warps // 4
        module.attrs["nvg.block_warps"] = warps + 1
        if not groups or needed == OVERHEAD:
            return
        room = resident_blocks(module)
        # A lone warpgroup has nothing to overlap with, so a second block is worth a tight fit.
        least = min(room, 2) if groups == 1 and needed <= 256 else 1
        blocks = next((n for n in range(min(room, 4), 1, -1) if _split(groups, n, 24)[1] >= needed + 28), max(least, 1))
        if blocks == 1 and groups == 1:
            return
        producer = 40 if _split(groups, blocks, 40)[1] >= needed + 44 else 24
        launch, consumer = _split(groups, blocks, producer)
        roles.registers = (producer, consumer)
        module.attrs.update({"nvg.block_warps": warps + 4, "nvg.maxnreg": launch})
