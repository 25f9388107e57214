"""Keeps a left operand that never changes in the registers that a loop of chained products has to spare.

    for i:                              a = local_load(q); release
        s = wgmma(q, k[i])       =>     for i:
                                            s = wgmma(a, k[i])

Each instruction then reads less of shared memory, and the producer may already fetch the next program's operand.
"""

from __future__ import annotations

from tritium.backends.nvidia import nvg
from tritium.backends.nvidia.passes.product_waits import channel_of
from tritium.backends.nvidia.passes.registers import tensor_registers
from tritium.ir.core import Builder, Module, Remark, Value, register_pass
from tritium.ir.gpu import ttg
from tritium.ir.gpu.memory.registers import Pressure
from tritium.ir.tile import scf


@register_pass("nvidia-keep-operands", takes=ttg.Phase.LAID_OUT)
def keep_operands(module: Module, registers: int = 0) -> None:
    """`registers` is how many a thread may spend on tensors; by default, as many as cost no resident block."""
    products = list(module.body.find(nvg.Wgmma))
    if not any(product.a.type.shape for product in products):
        return
    registers = registers or tensor_registers(module)
    for buffer in dict.fromkeys(product.a for product in products if _is_invariant(product)):
        readers = [product for product in products if product.a is buffer]
        if channel_of(buffer) and set(ttg.buffer_users(buffer)) == set(readers):
            _keep(module, buffer, readers, registers)


def _is_invariant(product: nvg.Wgmma) -> bool:
    loop = product.parent.owner
    return isinstance(loop, scf.For) and not product.a.type.shape and not loop.contains(product.a)


def _keep(module: Module, buffer: Value, readers: list[nvg.Wgmma], registers: int) -> None:
    if len({(product.groups, product.c.type.shape[0]) for product in readers}) > 1:
        return
    if any(product.b is buffer for product in readers):
        return
    load = Builder.after_value(buffer).insert(ttg.LocalLoad(buffer))
    for product in readers:
        product.a = load.result
    load.result.type = load.result.type.with_layout(readers[0].layouts()[0])
    if Pressure().peak_at_products(module.body) > registers:
        load.replace_with(buffer)
        return
    for product in readers:
        Remark.add(product, "from there kept in registers")
    _release_early(load)


def _release_early(load: ttg.LocalLoad) -> None:
    """A place that holds several tiles goes back once the last of them has been read."""
    channel, op = channel_of(load.buffer), load.next
    while not (isinstance(op, nvg.Release) and op.channel is channel):
        assert op is not None
        op = op.next
    op.after_loads = True
    tiles = (other.result for other in load.parent if isinstance(other, ttg.Slot))
    readers = {user for tile in tiles if channel_of(tile) is channel for user in ttg.buffer_users(tile)}
    holders = {load.parent.holder_of(reader) for reader in readers}
    last = op.previous
    while last not in holders:
        assert last is not None
        last = last.previous
    op.move_after(last)
