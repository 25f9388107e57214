"""Has a role's warps meet before they start a product, if the next thing that one of them does is to refill a buffer.

    for k:                                         for k:
        barrier; bulk_load(a[k % 2])                   bulk_load(a[k % 2])
        wait for a; wait for the product    =>         wait for a; wait for the product; barrier
        acc = wgmma(a, b, acc) {asynchronous}          acc = wgmma(a, b, acc) {asynchronous}

Warps take turns at a tensor core, so the last of them has started its product only when most of the work is done. A
barrier behind that would keep the copy engine idle until then. A loop that loads for later iterations is left alone:
its tensor cores are what must not wait.
"""

from __future__ import annotations

import itertools

from tritium.backends.nvidia import explicit_ops as ops
from tritium.backends.nvidia import nvg
from tritium.ir.core import Builder, Module, Op, register_pass
from tritium.ir.gpu import ttg
from tritium.ir.tile import scf, tt


@register_pass("nvidia-meet-before-products", takes=ttg.Phase.LAID_OUT)
def meet_before_products(module: Module) -> None:
    """It only adds this barrier. `insert-barriers` then finds no need for the other."""
    for loop in module.body.find(scf.For):
        steps = [op for op in loop.body if not (op.is_pure or op.is_terminator)]
        for position, wait in enumerate(steps if _waits_for_own_load(steps) else ()):
            following = steps[position + 1 :] + steps[:position]
            if isinstance(wait, nvg.WgmmaWait) and following and _starts_product(following[0]):
                if isinstance(next(itertools.filterfalse(_starts_product, following), None), ttg.Signal):
                    Builder.after(wait).insert(tt.Barrier())


def _waits_for_own_load(steps: list[Op]) -> bool:
    awaited = {op.barrier for op in steps if isinstance(op, ops.MbarrierWait)}
    return any(isinstance(op, ops.BulkLoad) and op.barrier in awaited for op in steps)


def _starts_product(op: Op) -> bool:
    return isinstance(op, nvg.Wgmma) and op.asynchronous
