"""Sends a tile's result while the next tile is being multiplied, a piece in each step.

    for tile:                           for tile:
        for k:                              for k:
            c = wgmma(...)                      c = wgmma(...)
            wait                =>              tma_store(previous, piece k)
        tma_store(c)                            wait
                                            tma_store(previous, any pieces left); previous = c
                                        tma_store(previous)

A piece takes a warp some hundred cycles, in which the tensor cores would otherwise be idle. The result waits in
registers, so this is for kernels that have them to spare, and no second block to fill the gap.
"""

from __future__ import annotations

from tritium.backends.nvidia import nvg
from tritium.backends.nvidia.passes.registers import resident_blocks, tensor_registers
from tritium.backends.nvidia.passes.stores import count_pieces
from tritium.ir.core import Builder, Module, Op, Value, register_pass
from tritium.ir.gpu import ttg
from tritium.ir.gpu.pressure import peak_in, registers_of
from tritium.ir.tile import arith, build, scf


@register_pass("nvidia-defer-stores")
def defer_stores(module: Module) -> None:
    """It runs after `nvidia-stage-stores`."""
    for tiles in list(module.body.find(scf.For)):
        stores = list(tiles.body.find(nvg.TmaStore))
        loops = [op for op in tiles.body.walk() if isinstance(op, scf.For | scf.While)]
        if not stores or len(loops) != 1 or resident_blocks(module) > 1:
            continue
        order, (steps,) = list(tiles.body), loops
        wait = next((op for op in steps.regions[0] if isinstance(op, nvg.WgmmaWait)), None)
        if wait is None or not wait.pending or wait.values or not isinstance(steps, scf.For) or steps not in order:
            continue
        fits = peak_in(tiles) + sum(registers_of(store.value) for store in stores) <= tensor_registers(module)
        if fits and set(stores) <= set(order[order.index(steps) :]):
            _defer(tiles, steps, wait, stores)


def _defer(tiles: scf.For, steps: scf.For, wait: Op, stores: list[nvg.TmaStore]) -> None:
    """The pieces of all the stores are numbered in a row. The loops carry how many of them have been sent."""
    outside = Builder.before(tiles)
    counts = [count_pieces(op.value.type, ttg.buffer_type(op.staging).placement.shape) for op in stores if op.staging]
    held: dict[Value, Value] = {}
    for value in dict.fromkeys(value for store in stores for value in (store.value, *store.indices)):
        if tiles.contains(value):
            held[value] = tiles.carry(outside(arith.Poison(value.type)))
            tiles.set_yielded(held[value], value)
    for store in stores:
        assert store.map.op is not None
        store.map = outside.insert(store.map.op.clone()).result
        store.attrs["remark"] += ", during the next tile's product"
    total = arith.constant(outside, sum(counts))
    sent_before = tiles.carry(total)
    tiles.set_yielded(sent_before, arith.constant(outside, 0))
    sent = steps.carry(sent_before)

    def send(b: Builder, values: dict[Value, Value], first: Value, stop: Value) -> None:
        for number, store in enumerate(stores):
            part = store.clone(dict(values))
            part.first, part.stop = (build.with_constant(b, arith.SubI, x, sum(counts[:number])) for x in (first, stop))
            b.insert(part)

    b = Builder.before(wait)
    following = b(arith.MinSI(build.with_constant(b, arith.AddI, sent, 1), total))
    steps.set_yielded(sent, following)
    send(b, held, sent, following)
    send(Builder.after(steps), held, steps.result_of(sent), total)
    last = {value: tiles.result_of(carried) for value, carried in held.items()}
    send(Builder.after(tiles), last, tiles.result_of(sent_before), total)
    for store in stores:
        store.erase()
