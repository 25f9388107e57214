"""Decides when a kernel is better off with twice the warps that its author asked for.

A thread has at most 255 registers, so four warps can use only half of a multiprocessor's. If their tiles do not fit,
or if they have the multiprocessor to themselves, eight warps do the same work without spilling, and take turns at the
tensor cores. More than eight gain no room.
"""

from __future__ import annotations

from tritium.backends.nvidia import nvg
from tritium.backends.nvidia.passes.persistent import may_see_hardware
from tritium.backends.nvidia.passes.registers import OVERHEAD, resident_blocks
from tritium.backends.nvidia.passes.wgmma import ROWS
from tritium.ir.core import Module
from tritium.ir.gpu.pressure import peak
from tritium.ir.gpu.run_ahead import synchronises
from tritium.ir.tile import tt

MOST_WARPS, MOST_REGISTERS = 8, 255


def may_add_warps(module: Module) -> bool:
    """Not if the tile IR could tell, or if programs may wait for each other and so count on being resident together."""
    return not any(
        may_see_hardware(op) or synchronises(op) and not isinstance(op, tt.Barrier) for op in module.body.walk()
    )


def overflows_registers(module: Module) -> bool:
    return peak(module.body) + OVERHEAD > MOST_REGISTERS


def is_alone(module: Module) -> bool:
    """Whether the tensor cores would idle during the arithmetic between products, with rows enough for two groups."""
    products = list(module.body.find(nvg.Wgmma))
    has_rows = all(op.result.type.shape[0] > ROWS for op in products)
    return has_rows and any(op.a.type.shape for op in products) and resident_blocks(module) == 1
