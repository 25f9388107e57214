"""Divides a multiprocessor's registers among as many blocks as its shared memory has room for.

All warps of a block start with equally many registers, so a producer that needs two dozen takes as many as a consumer
that holds an accumulator. Where that would cost a block, the producer becomes a whole warpgroup, which can hand its
share to the consumers (`setmaxnreg`).
"""

from __future__ import annotations

from tritium.backends.nvidia import nvg
from tritium.ir.core import Module, register_pass
from tritium.ir.gpu.machine import threads_of
from tritium.ir.gpu.pressure import peak, peak_at_products, registers_of

LANE_REGISTERS = 512
"""What one lane of each of a multiprocessor's four schedulers has, for all the warps there."""
SHARED_BYTES = 228 * 1024
RESERVED_SHARED_BYTES = 1024
"""Of a Hopper multiprocessor, and what the driver keeps of it for each block."""
MAX_BLOCKS = 4
"""More blocks than this hide no more latency."""

OVERHEAD = 24
"""The registers that a thread needs beside the tensors that are live across a product."""
ARITHMETIC = 8
"""And those that it needs on top, if it computes a product's operand."""
INSTRUCTION_OVERHEAD = 32
"""ptxas wants one wgmma's accumulator and this many more to fit in the registers that a thread starts with."""
PRODUCER, ROOMY_PRODUCER = 24, 40
GATHERER, ROOMY_GATHERER = 56, 88


def _at_launch(warps: int) -> int:
    """The registers of each thread, when so many warps share a multiprocessor."""
    return min(248, LANE_REGISTERS // -(-warps // 4) // 8 * 8)


def _after_handover(warps: int, blocks: int, producer: int) -> int:
    groups = warps // 4
    return min(248, (_at_launch(blocks * (warps + 4)) * (groups + 1) - producer) // groups // 8 * 8)


def resident_blocks(module: Module) -> int:
    """How many blocks have room in a multiprocessor's shared memory and, once they are divided, in its registers."""
    most: int = module.attrs.get("nvg.blocks", MAX_BLOCKS)
    return min(most, SHARED_BYTES // (int(module.attrs["ttg.shared"]) + RESERVED_SHARED_BYTES))


def tensor_registers(module: Module) -> int:
    """The most registers that a consumer should spend on tensors, given the shared memory allocated so far.

    A second block overlaps with the first at no cost, so it is kept where the kernel can have one as it is.
    """
    _, warps = threads_of(module)
    producer = GATHERER if any(module.body.find(nvg.Gathered)) else PRODUCER
    paired = _after_handover(warps, 2, producer) - OVERHEAD
    keeps_pair = warps == 4 or resident_blocks(module) >= 2 and peak_at_products(module.body) <= paired
    return paired if keeps_pair else _after_handover(warps, 1, producer) - OVERHEAD


@register_pass("nvidia-divide-registers")
def divide_registers(module: Module) -> None:
    """Sets the `registers` of `nvg.specialize`, and the module's `nvg.block_warps`, `nvg.maxnreg` and `nvg.blocks`."""
    _, warps = threads_of(module)
    for roles in module.body.find(nvg.Specialize):
        added, least, roomy = (4, GATHERER, ROOMY_GATHERER) if roles.gathers else (1, PRODUCER, ROOMY_PRODUCER)
        module.attrs["nvg.block_warps"] = warps + added
        needed = peak_at_products(roles.consumer) + OVERHEAD
        if warps < 4 or needed == OVERHEAD:
            return
        has_arithmetic = any(op.a.type.shape for op in roles.consumer.find(nvg.Wgmma))
        safe = peak(roles.consumer) + OVERHEAD + ARITHMETIC if has_arithmetic else needed
        # An instruction of fewer than 128 columns spends its time reading the left operand.
        widest = max((min(64, registers_of(op.result)) for op in roles.consumer.find(nvg.Wgmma)), default=0)
        for blocks in range(max(1, resident_blocks(module)), 0, -1):
            module.attrs["nvg.blocks"] = blocks
            alike, launch = _at_launch(blocks * (warps + added)), _at_launch(blocks * (warps + 4))
            uneven = _after_handover(warps, blocks, least)
            can_hand_over = uneven > alike and (blocks == 1 or launch >= widest + INSTRUCTION_OVERHEAD)
            if can_hand_over and (uneven >= safe or blocks == 1):
                is_roomy = _after_handover(warps, blocks, roomy) >= needed + 48
                producer = roomy if is_roomy and roomy < launch else least
                roles.registers = (producer, _after_handover(warps, blocks, producer))
                module.attrs.update({"nvg.block_warps": warps + 4, "nvg.maxnreg": launch})
                return
            if blocks > 1 and alike >= needed:
                module.attrs["nvg.maxnreg"] = alike
                return
