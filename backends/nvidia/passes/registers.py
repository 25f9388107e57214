"""Divides a multiprocessor's registers among as many blocks as its shared memory has room for.

All warps of a block start with equally many registers, so a producer that needs two dozen takes as many as a consumer
that holds an accumulator. Where that would cost a block, the producer becomes a whole warpgroup, which can hand its
share to the consumers (`setmaxnreg`).
"""

from __future__ import annotations

from dataclasses import dataclass
from typing import NamedTuple

from tritium.backends.nvidia import nvg, tcgen05
from tritium.backends.nvidia.chips import TENSOR_MEMORY, Chip, chip_of
from tritium.ir.core import Fact, Module, Value, register_pass
from tritium.ir.gpu import ttg
from tritium.ir.gpu.assignment.dots import MOST_KEPT_BYTES
from tritium.ir.gpu.memory.allocate import lives_of, total_bytes
from tritium.ir.gpu.memory.registers import Pressure
from tritium.ir.tile.access.assumptions import Assumptions

LANE_REGISTERS = 512
"""What one lane of each of a multiprocessor's four schedulers has, for all the warps there."""
MAX_BLOCKS = 4
"""More blocks than this hide no more latency."""

OVERHEAD = 24
"""The registers that a thread needs beside the tensors that are live across a product."""
ARITHMETIC = 8
"""And those that it needs on top, if it computes a product's operand."""
COPYING_OVERHEAD = 64
"""In place of `OVERHEAD`, if it copies its own operands. ptxas took 32 to 62 over five tilings of a matmul."""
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


def blocks_in_shared(chip: Chip, shared_bytes: int) -> int:
    """How many blocks have room in a multiprocessor's shared memory."""
    return sum(shared_bytes <= chip.shared_for_each(blocks) for blocks in range(1, MAX_BLOCKS + 1))


def tensor_registers(module: Module) -> int:
    """The most registers that a consumer should spend on tensors, given the shared memory that is needed so far.

    A second block overlaps with the first at no cost, so it is kept where the kernel can have one as it is.
    """
    warps = ttg.KernelInfo.of(module).warps
    producer = GATHERER if any(module.body.find(nvg.Gathered)) else PRODUCER
    paired = _after_handover(warps, 2, producer) - OVERHEAD
    keeps_pair = warps == 4 or (
        Pressure().peak_at_products(module.body) <= paired
        and blocks_in_shared(chip_of(module), total_bytes(lives_of(module))) >= 2
    )
    return paired if keeps_pair else _after_handover(warps, 1, producer) - OVERHEAD


class _Scheduled(Pressure):
    """ptxas reads a deep operand of `mma.sync` from its buffer piece by piece, between the instructions. It cannot
    if the buffer is handed back to a producer first."""

    def _registers(self, value: Value, depth: int) -> int:
        whole = super()._registers(value, depth)
        is_read_at_once = all(isinstance(user, ttg.Mma) and user.parent is value.region for user in value.users)
        return min(whole, MOST_KEPT_BYTES // 4) if isinstance(value.op, ttg.LocalLoad) and is_read_at_once else whole


@dataclass(frozen=True)
class Demand(Fact, key="nvg.demand"):
    """On the module: the registers that a consumer's tensors take."""

    at_products: int
    anywhere: int
    widest: int
    """Of one wgmma's accumulator."""
    computes_operand: bool
    """Whether a wgmma takes its left operand from registers."""

    @staticmethod
    def count(module: Module) -> Demand:
        pressure = Pressure() if any(module.body.find(nvg.Release)) else _Scheduled()
        products = list(module.body.find(ttg.MatrixProduct))
        at_products = pressure.peak_at_products(module.body) if products else 0
        is_issued = any(module.body.find(tcgen05.Product))
        products = [op for op in products if isinstance(op, nvg.Wgmma)]
        return Demand(
            at_products,
            max(pressure.peak(module.body), pressure.peak(module.body, (tcgen05.TmemAccess,)) if is_issued else 0),
            max((pressure.of(op.result) for op in products), default=0),
            any(op.a.type.shape for op in products),
        )


class Division(NamedTuple):
    """How many blocks share a multiprocessor, and the registers of each thread there. 0 is whatever it needs."""

    blocks: int
    at_launch: int = 0
    producer: int = 0
    consumer: int = 0


def divide(warps: int, gathers: bool, demand: Demand, most_blocks: int) -> Division:
    """For a kernel with a producer. It keeps as many blocks as it can."""
    if warps < 4 or not demand.at_products:
        return Division(most_blocks)
    added, least, roomy = (4, GATHERER, ROOMY_GATHERER) if gathers else (1, PRODUCER, ROOMY_PRODUCER)
    needed = demand.at_products + OVERHEAD
    safe = demand.anywhere + OVERHEAD + ARITHMETIC if demand.computes_operand else needed
    widest = min(64, demand.widest)  # An instruction of fewer than 128 columns spends its time on the left operand.
    for blocks in range(most_blocks, 0, -1):
        alike, launch = _at_launch(blocks * (warps + added)), _at_launch(blocks * (warps + 4))
        uneven = _after_handover(warps, blocks, least)
        can_hand_over = uneven > alike and (blocks == 1 or launch >= widest + INSTRUCTION_OVERHEAD)
        if can_hand_over and (uneven >= safe or blocks == 1):
            is_roomy = _after_handover(warps, blocks, roomy) >= needed + 48
            producer = roomy if is_roomy and roomy < launch else least
            return Division(blocks, launch, producer, _after_handover(warps, blocks, producer))
        if blocks > 1 and alike >= needed:
            return Division(blocks, alike)
    return Division(min(1, most_blocks))


def keep_resident_blocks(module: Module) -> None:
    """Products that check their own guards share the kernel with a version that would take twice their registers."""
    demand, info = Demand.find(module), ttg.KernelInfo.of(module)
    if not (demand and demand.at_products and Assumptions.find(module)):
        return
    for blocks in range(blocks_in_shared(chip_of(module), info.shared_bytes), 1, -1):
        if (limit := _at_launch(blocks * info.warps)) >= demand.anywhere + COPYING_OVERHEAD:
            return nvg.RegisterLimit(limit).attach(module)


@register_pass("nvidia-divide-registers", takes=ttg.Phase.ORDERED)
def divide_registers(module: Module) -> None:
    """Sets the `registers` of the roles, and the kernel's `Demand` and `RegisterLimit`."""
    (demand := Demand.count(module)).attach(module)
    for op in module.body.find(ttg.Specialize):
        (producer, *others, consumer), info = op.roles, ttg.KernelInfo.of(module)
        blocks = max(1, blocks_in_shared(chip_of(module), info.shared_bytes))
        if any(op.body.find(tcgen05.Product)):
            _divide_with_issuer(module, op, demand, blocks)
            return
        if others:  # The division is worked out for one producer. With more, all warps keep an even share.
            return
        division = divide(info.warps, not producer.single_thread, demand, blocks)
        if division.at_launch:
            nvg.RegisterLimit(division.at_launch).attach(module)
        if division.producer:
            producer.warps, producer.registers, consumer.registers = nvg.GROUP_WARPS, *division[2:]


def _divide_with_issuer(module: Module, op: ttg.Specialize, demand: Demand, most_blocks: int) -> None:
    """The roles of one thread make up a warpgroup if they must hand their registers over."""
    (*added, own), info = op.roles, ttg.KernelInfo.of(module)
    singles, needed = [role for role in added if role.single_thread], demand.anywhere + OVERHEAD + ARITHMETIC
    kept = {role: ROOMY_PRODUCER if role.single_thread else GATHERER for role in added}
    groups, given = len(added) - len(singles) + 1, ROOMY_PRODUCER + GATHERER * (len(added) - len(singles))
    for blocks in range(min(most_blocks, info.chip.capacity(TENSOR_MEMORY) // info.bytes_in(TENSOR_MEMORY)), 0, -1):
        alike = _at_launch(blocks * sum(role.warps for role in op.roles))
        launch = _at_launch(blocks * (own.warps + 4 * groups))
        uneven = min(248, (launch * (own.warps // 4 + groups) - given) // (own.warps // 4) // 8 * 8)
        if alike >= needed or (blocks == 1 and uneven <= alike):
            nvg.RegisterLimit(alike).attach(module)
            return
        if launch >= GATHERER and (uneven >= needed or blocks == 1):
            nvg.RegisterLimit(launch).attach(module)
            own.registers = uneven
            for role in added:
                role.registers, role.warps = kept[role], nvg.GROUP_WARPS // (len(singles) if role in singles else 1)
            return
