"""Ping-pong: the two waves of each SIMD take turns, so that one multiplies while the other does the rest.

The late half of the waves is always one barrier behind. The early half thus starts to read a slot while the late half
is a turn short of that, and so each wave waits for its part of the slot a turn early. Each half has finished its reads
of the slot before by then too, so the other may fill that again. With one product:

                                 wait;  if late: barrier
    for:                         for:
        wait and barrier             barrier;  copy;  read
        copy;  read        =>        wait;  barrier
        multiply                     multiply
                                 if early: barrier

Tiles that the threads store in a ring themselves have no wait, and the barriers alone order them in the same way.

In attention, one turn is the softmax, and the other runs from the second product to the next iteration's first:

                                 wait and barrier;  if late: barrier
    for:                         for:
        wait and barrier             read keys;  multiply
        copy                         wait for the next slot, and barrier
        read keys;  multiply  =>     copy;  softmax;  read values
        softmax                      barrier
        read values;  multiply       multiply
                                 if early: barrier
"""

from __future__ import annotations

from collections.abc import Sequence

from tritium.backends.amd.chips import chip_of
from tritium.backends.amd.ops import Stagger, Turn
from tritium.ir.core import Builder, Effect, Module, Op, Remark, register_pass
from tritium.ir.gpu import ttg
from tritium.ir.gpu.memory.registers import Pressure
from tritium.ir.tile import scf, tt

WARPS = 8
_LEAST_TILE = 256 * 128
"""A smaller product would not last as long as the other wave's turn."""
_TENSOR_SHARE = 0.8
_COPYING = (ttg.AsyncCopy, ttg.AsyncCommit)
_STORING = (tt.Barrier, ttg.LocalStore)


@register_pass("amd-take-turns", takes=ttg.Phase.ORDERED)
def take_turns(module: Module) -> None:
    """Staggers the waves in each loop of one or two large products, if a wait a turn early leaves copies in flight."""
    if ttg.KernelInfo.of(module).warps != WARPS or not chip_of(module).is_cdna:
        return
    for loop in module.body.find(scf.For):
        waits = [op for op in loop.body if isinstance(op, ttg.AsyncWait)]
        products = [op for op in loop.body if isinstance(op, ttg.MatrixProduct)]
        is_copied = len(waits) == 1 and 1 <= len(products) <= min(2, waits[0].pending)
        is_stored = not waits and len(products) == 1 and _stores_in_rings(loop)
        if not (is_copied or is_stored) or not _suits(loop, products, _STORING if is_stored else _COPYING, module):
            continue
        before = Builder.before(loop)
        if len(products) == 1:
            for b in (before, Builder.before(products[0])) if is_copied else ():
                b.insert(ttg.AsyncWait(pending=waits[0].pending))
            Builder.before(loop.body.terminator).insert(Turn(multiplies=False))
        else:
            _wait_after(products[0], waits[0], loop)
            Builder.after(loop).insert(Turn(multiplies=False))
        before.insert(Stagger(late=True))
        Builder.before(products[-1]).insert(Turn(multiplies=True))
        Builder.after(loop).insert(Stagger(late=False))
        Remark.add(products[0], "the two halves of the waves take turns")


def _wait_after(product: Op, wait: ttg.AsyncWait, loop: scf.For) -> None:
    """Moves the wait and the copies behind the product. The loop then carries a slot in place of its oldest token."""
    (oldest,), following = wait.tokens, product.next
    assert following is not None
    position = loop.carried.index(oldest)
    first = Builder.before(loop)(ttg.AsyncWait(tokens=[loop.inits[position]], pending=wait.pending))
    loop.inits = [first if index == position else init for index, init in enumerate(loop.inits)]
    b = Builder.before(following)
    b.insert(Turn(multiplies=False))
    loop.set_yielded(oldest, b(ttg.AsyncWait(tokens=[loop.yielded[position]], pending=wait.pending - 1)))
    for op in [op for op in loop.body if isinstance(op, _COPYING)]:
        op.move_before(following)
    wait.replace_with(oldest)


def _stores_in_rings(loop: scf.For) -> bool:
    """Whether the loop's one barrier comes first, so that all it stores is for later iterations."""
    ops = [op for op in loop.body if op.effects]
    is_only = [op for op in ops if isinstance(op, tt.Barrier)] == ops[:1]
    stores = [op for op in ops if isinstance(op, ttg.LocalStore)]
    return is_only and bool(stores) and all(isinstance(op.buffer.op, ttg.Slot) for op in stores)


def _suits(loop: scf.For, products: Sequence[Op], filling: tuple[type[Op], ...], module: Module) -> bool:
    """Nothing else may need the waves to be together, and the whole of the last operands must fit in registers."""
    ops = list(loop.body)
    first, rest = ops[: ops.index(products[-1])], ops[ops.index(products[-1]) :]
    is_plain = all(isinstance(op, (ttg.AsyncWait, ttg.LocalLoad, tt.Load, *filling)) or not op.effects for op in first)
    is_plain &= not any(op.effects & ~Effect.READ for op in rest)
    is_plain &= not any(op.regions and not isinstance(op, tt.Reduce) or ttg.Allocation.find(op) for op in ops)
    fits = Pressure().of(*products[-1].operands) <= _TENSOR_SHARE * chip_of(module).registers(WARPS)
    return is_plain and fits and products[-1].result.type.size >= _LEAST_TILE
