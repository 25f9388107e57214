"""Finishes a product at once if its own role is certain to refill an operand before any wait.

    for k:                                         for k:
        bulk_load(a); wait for a                       bulk_load(a); wait for a
        wait for the product              =>           wait for the product
        acc = wgmma(a, b, acc) {asynchronous}          acc = wgmma(a, b, acc)

That is a race in the source. Such kernels are in use all the same, as they work wherever ptxas happens to run the
instructions one at a time. A race that depends on a slot's number, or on another role, is left for the simulator.
"""

from __future__ import annotations

import itertools

from tritium.backends.nvidia import nvg
from tritium.backends.nvidia.explicit_ops import BulkLoad
from tritium.ir.core import Module, Op, Remark, Value, register_pass
from tritium.ir.gpu import ttg
from tritium.ir.tile import scf


@register_pass("nvidia-finish-before-refills", takes=ttg.Phase.LAID_OUT)
def finish_before_refills(module: Module) -> None:
    """It changes no kernel that has its waits."""
    for product in module.body.find(nvg.Wgmma):
        if product.asynchronous and any(_is_refilled(product, x) for x in (product.a, product.b) if not x.type.shape):
            product.asynchronous = False
            Remark.update(product, missed="not asynchronous: an operand is refilled before any wait for it")


def _is_refilled(product: nvg.Wgmma, operand: Value) -> bool:
    tile, loop, order = _tile_of(operand), product.parent.owner, list(product.parent)
    position = order.index(product)
    goes_round = isinstance(loop, scf.For) and not loop.contains(tile)
    following = order[position + 1 :] + order[:position] * goes_round
    unawaited = itertools.takewhile(lambda op: not _waits(op), following)
    return any(
        isinstance(op, BulkLoad | ttg.AsyncCopy | ttg.LocalStore) and _tile_of(op.buffer) is tile for op in unawaited
    )


def _tile_of(buffer: Value) -> Value:
    return _tile_of(buffer.op.buffer) if isinstance(buffer.op, ttg.Reinterpret) else buffer


def _waits(op: Op) -> bool:
    return any(
        isinstance(inner, nvg.WgmmaWait) or isinstance(inner, nvg.Wgmma) and not inner.asynchronous
        for inner in op.walk()
    )
