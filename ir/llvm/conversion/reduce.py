"""Reductions: over registers, then over lanes, then over warps.

The warps' partial results change layout so that each thread holds all that it needs, in registers or in idle lanes, and
are reduced in the same way again. That takes a single barrier. All copies of a result are equal bit for bit.
"""

from __future__ import annotations

import functools
from typing import NamedTuple

from tritium.ir.gpu import ttg
from tritium.ir.gpu.layouts import Layout, bits_of, dim_mask, span, stride
from tritium.ir.llvm.conversion.casts import float_type
from tritium.ir.llvm.conversion.combiner import Combiner, Item, Items, choose, items_of, sole_op, tiles_of
from tritium.ir.llvm.exchange import without
from tritium.ir.llvm.packing import packing_order
from tritium.ir.llvm.patterns import Patterns, Registers
from tritium.ir.llvm.relayout import relayout, relayout_bytes
from tritium.ir.llvm.thread import Thread
from tritium.ir.tile import arith, tt

patterns = Patterns()

_EXTREMA = (arith.MaxNumF, arith.MinNumF, arith.MaximumF, arith.MinimumF)
_CHAINS, _SHORTEST_CHAIN = 4, 8  # independent chains of dependent instructions hide each other's latency
_WARP_BITS_IN_REGISTERS = 3  # reading eight partial results is quicker than shuffling them, if one op combines them


class Plan(NamedTuple):
    axis: int  # the index bits that go
    trades: dict[int, int]  # the register bit that each of some lane bits takes over once it is reduced
    partial: Layout  # of what each warp makes of its own elements
    gathered: Layout  # of the same, spread like the result
    result: Layout  # in the operands' index bits


def _plan(op: tt.Reduce) -> Plan:
    source: Layout = op.srcs[0].type.layout
    axis, inner, size = dim_mask(source.shape, op.axis), stride(source.shape, op.axis), source.shape[op.axis]
    result = without(source, axis)
    if (layout := op.results[0].type.layout) is not None:
        bases = (layout.registers, layout.lanes, layout.warps)
        result = Layout(source.shape, *(tuple(bit * size if bit >= inner else bit for bit in part) for part in bases))
    lanes, warps = ([bit for bit in bits if bit & axis] for bits in (source.lanes, source.warps))

    # Two lanes with several results each can reduce half of them apiece, which halves the shuffles that follow.
    # It pays if the results have to move anyway, or if there are enough steps to make up for moving them back.
    others = [bit for bit in reversed(source.registers) if not bit & axis]
    pays = sole_op(op) and (warps or (len(lanes) > 2 and len(others) > 1))
    trades = dict(zip(lanes, others, strict=False)) if pays else {}
    registers = tuple(bit for bit in reversed(others) if bit not in trades.values())
    partial = Layout(source.shape, registers, tuple(trades.get(b, b & ~axis) for b in source.lanes), source.warps)

    idle = [position for position, bit in enumerate(result.lanes) if not bit]
    in_lanes = dict(zip(idle, sorted(warps)[_WARP_BITS_IN_REGISTERS if sole_op(op) else 0 :], strict=False))
    gathered = Layout(
        source.shape,
        result.registers + tuple(bit for bit in sorted(warps) if bit not in in_lanes.values()),
        tuple(in_lanes.get(position, bit) for position, bit in enumerate(result.lanes)),
        result.warps,
    )
    return Plan(axis, trades, partial, gathered, result)


def _scratch(op: tt.Reduce) -> int:
    plan = _plan(op)
    return relayout_bytes(plan.partial, plan.gathered, [source.type.itemsize for source in op.srcs])


def _over_registers(combine: Combiner, items: Items, layout: Layout, axis: int) -> Items:
    steps = sorted(span(bit for bit in layout.registers if bit & axis))
    firsts = [index for index in items if not index & axis]
    length = max(_SHORTEST_CHAIN, len(items) // _CHAINS)
    reduced = {}
    for first in firsts:
        row = [items[first | step] for step in steps]
        chains = [functools.reduce(combine, row[start : start + length]) for start in range(0, len(row), length)]
        reduced[first] = functools.reduce(combine, chains)
    return reduced


def _over_lanes(combine: Combiner, items: Items, layout: Layout, axis: int, trades: dict[int, int]) -> Items:
    thread = combine.thread
    lane_of = {bit: 1 << position for position, bit in enumerate(layout.lanes) if bit & axis}
    # A lane that fused its own product into the sum would disagree with its partner.
    flags, thread.float_flags = thread.float_flags, ""
    for bit, register in trades.items():
        upper, shuffle = (thread.lane & lane_of[bit]).ne(0), functools.partial(thread.shuffle_xor, mask=lane_of[bit])
        halves = {index: (low, items[index | register]) for index, low in items.items() if not index & register}
        items = {
            index: combine(choose(upper, high, low), combine.move(choose(upper, low, high), shuffle))
            for index, (low, high) in halves.items()
        }
    mask = sum(lane for bit, lane in lane_of.items() if bit not in trades)
    if mask:
        items = {index: _butterfly(combine, item, mask) for index, item in items.items()}
    thread.float_flags = flags
    return items


def _butterfly(combine: Combiner, item: Item, mask: int) -> Item:
    thread = combine.thread
    native = thread.reduce_lanes(combine.kind, item[0], mask) if combine.kind else None
    if native is not None:
        return [native]
    for lane in bits_of(mask):
        item = combine(item, combine.move(item, functools.partial(thread.shuffle_xor, mask=lane)))
    if combine.kind:
        return item
    # The lanes have seen the operands in different orders, which a user's combiner may round differently.
    return combine.move(item, functools.partial(thread.shuffle, lane=thread.lane & ~mask))


def _narrow_extrema(op: tt.Reduce, combine: Combiner, axis: int) -> tuple[list[Registers], Layout] | None:
    """An extremum of widened 16-bit floats starts on the narrow ones, two at a time. Gives what is left to reduce."""
    thread, widening, layout = combine.thread, op.srcs[0].op, op.srcs[0].type.layout
    if not (thread.has_paired_extrema and combine.kind in _EXTREMA and isinstance(widening, arith.ExtF)):
        return None
    values = thread[widening.src]
    if values[0].type not in thread.paired_types or values[0].type.bits != 16 or len(values) < 4:
        return None
    halves, left = _in_pairs(combine, values, layout, axis)
    return [thread.convert_floats(halves, float_type(widening.src), float_type(widening.result), "rtne")], left


def _paired_sums(op: tt.Reduce, combine: Combiner, axis: int) -> tuple[list[Registers], Layout] | None:
    thread, values = combine.thread, combine.thread[op.srcs[0]]
    if not (thread.has_paired_sums and combine.kind is arith.AddF and values[0].type in thread.paired_types):
        return None
    if len(values) < 4:
        return None
    halves, left = _in_pairs(combine, values, op.srcs[0].type.layout, axis)
    return [halves], left


def _in_pairs(combine: Combiner, values: Registers, layout: Layout, axis: int) -> tuple[Registers, Layout]:
    """Reduces neighbours side by side, over all of a thread's registers but the bit that tells them apart."""
    thread, bit = combine.thread, packing_order(layout)[0]
    pairs, left = without(layout, bit), without(layout, axis & sum(layout.registers) & ~bit)
    packed = [thread.pack([values[low], values[high]]) for low, high in layout.groups([bit])]
    reduced = _over_registers(combine, items_of([packed], pairs), pairs, axis)
    return [thread.unpack(reduced[index & ~bit][0])[bool(index & bit)] for index in left.indices], left


@patterns.lower(tt.Reduce, scratch=_scratch)
def reduce(op: tt.Reduce, thread: Thread) -> tuple[Registers, ...]:
    plan, combine, source = _plan(op), Combiner(op, thread), op.srcs[0].type.layout

    def within_warps(tiles: list[Registers], layout: Layout, trades: dict[int, int]) -> Items:
        items = _over_registers(combine, items_of(tiles, layout), layout, plan.axis)
        return _over_lanes(combine, items, layout, plan.axis, trades)

    started = _narrow_extrema(op, combine, plan.axis) or _paired_sums(op, combine, plan.axis)
    tiles, source = started or ([thread[value] for value in op.srcs], source)
    partial = tiles_of(within_warps(tiles, source, plan.trades), plan.partial)
    if plan.partial.warps == plan.gathered.warps and ttg.Allocation.find(op):
        thread.barrier()  # Scratch space promises a full one, which an exchange within warps lacks.
    gathered = relayout(thread, op, partial, plan.partial, plan.gathered)
    return tuple(tiles_of(within_warps(gathered, plan.gathered, {}), plan.result))
