"""Overlaps the arithmetic between two chained products with the tensor cores' work.

    for i:                              for i:
        s = wgmma(q, k[i])                  s = wgmma(q, k[i])
        p = softmax(s)           =>         o = wgmma(p, v[i - 1], o)
        o = wgmma(p, v[i], o)               p = softmax(s)

The second product is delayed by an iteration; `schedule-wgmma` then waits for it only after the arithmetic.
So is a loop's only product, if its left operand is computed, as dequantised weights are.
A product that needs nothing from the arithmetic is instead started before it.
Rows that the arithmetic reads from a channel, as attention's backward pass does, are read before the products start.
"""

from __future__ import annotations

from tritium.backends.nvidia import nvg
from tritium.backends.nvidia.passes.late_sums import downstream, split_running_sums
from tritium.backends.nvidia.passes.product_waits import buffers_of, channel_of, makers_of
from tritium.backends.nvidia.passes.registers import tensor_registers
from tritium.ir.core import Module, Op, Remark, Value, register_pass
from tritium.ir.gpu import ttg
from tritium.ir.gpu.memory.registers import Pressure
from tritium.ir.gpu.scheduling import Place, Schedule, expand
from tritium.ir.tile import arith, scf, tt

_LASTING_COLUMNS = 64


@register_pass("nvidia-overlap-products", takes=ttg.Phase.LAID_OUT)
def overlap_products(module: Module, registers: int = 0) -> None:
    """`registers` is how many a thread may spend on tensors; by default, as many as cost no resident block."""
    if not any(module.body.find(nvg.Wgmma)):
        return
    registers = registers or tensor_registers(module)
    for loop in list(module.body.find(scf.For)):
        products = [op for op in loop.body if isinstance(op, nvg.Wgmma)]
        if not products or not all(product.can_be_asynchronous for product in products):
            continue
        _start_early(loop, products, registers)
        _delay_last(loop, registers)
        _read_rows_early(loop, registers)


def _delay_last(loop: scf.For, registers: int) -> None:
    *starting, last = [op for op in loop.body if isinstance(op, nvg.Wgmma)]
    late = _delayable(loop, last)
    live = {*loop.captures(), *loop.carried, last.a, *(product.result for product in starting)}
    if late is None or Pressure().of(*live) > registers or not (starting or _hides_operand(last, live, registers)):
        return
    Remark.add(last, "overlapped with the next iteration")
    sums = split_running_sums(loop) if starting else set()
    ops = [op for group in (late, sums) for op in loop.body if op in group]
    schedule = Schedule().place(ops, Place(1, starting[-1].next if starting else loop.body.first))
    # What this iteration takes from the same channel comes before the wait that a release needs.
    taken = {op.channel for op in loop.body if isinstance(op, nvg.Acquire) and op not in late}
    releases = [op for op in ops if isinstance(op, nvg.Release) and op.channel in taken]
    expand(schedule.place(releases, Place(1, loop.body.terminator)))
    _convert_last(loop)


def _read_rows_early(loop: scf.For, registers: int) -> None:
    """Running products have first call on shared memory, so a read that starts where it is needed waits long."""
    for load in [op for op in loop.body if isinstance(op, ttg.LocalLoad) and op.result.type.rank == 1]:
        slot, order = load.buffer.op, list(loop.body)
        if not (isinstance(slot, ttg.Slot) and isinstance(taken := slot.slot.op, nvg.Acquire) and taken in order):
            continue
        slot.move_after(taken)
        for product in (op for op in order[order.index(load) : order.index(taken) : -1] if isinstance(op, nvg.Wgmma)):
            place = load.next
            assert place is not None
            load.move_before(product)
            if Pressure().peak_in(loop) > registers:
                load.move_before(place)
                break


def _hides_operand(product: nvg.Wgmma, live: set[Value], registers: int) -> bool:
    """Whether a product lasts long enough, and leaves room enough, for its next operand to be made meanwhile.

    The last step of that must wait for the product, so there have to be earlier ones.
    """
    sources = (value.op for op in makers_of(product.a)[:1] for value in op.operands)
    if product.c.type.shape[1] < _LASTING_COLUMNS or not any(op and op.is_elementwise for op in sources):
        return False
    return Pressure().of(*live, product.a, product.a) <= registers


def _start_early(loop: scf.For, products: list[nvg.Wgmma], registers: int) -> None:
    previous: Op = products[0]
    for product in products[1:]:
        setup = _setup_of(product, previous)
        if setup is None:
            continue
        order = list(loop.body)
        for op in reversed((*setup, product)):
            op.move_after(previous)
        if Pressure().peak_in(loop) <= registers:
            previous = product
        else:
            for op in order:
                loop.body.insert(op)


def _setup_of(product: nvg.Wgmma, previous: Op) -> list[Op] | None:
    """The ops behind `previous` that `product` needs, if they only name its buffers and it starts from a constant."""
    between, op = [], previous.next
    while op is not product:
        assert op is not None
        # The producer fills in the program's order. To reach a later fill it needs an inner loop to take the earlier.
        if any(isinstance(inner, nvg.ChannelOp) for region in op.regions for inner in region.walk()):
            return None
        between.append(op)
        op = op.next
    needed = set(product.operands)
    setup = []
    for op in reversed(between):
        if not needed.isdisjoint(op.results):
            setup.append(op)
            needed.update(op.operands)
    movable = all(isinstance(op, ttg.View | nvg.Acquire | arith.Constant) for op in setup)
    return setup[::-1] if movable and isinstance(product.c.op, arith.Constant) else None


def _delayable(loop: scf.For, product: nvg.Wgmma) -> set[Op] | None:
    """All that must move if `product` is delayed: the ops on its accumulator's way round the loop, and its buffers."""
    totals = [carried for carried, value in zip(loop.carried, loop.yielded, strict=True) if value is product.result]
    if len(totals) != 1 or not product.a.type.shape or not loop.contains(product.a):
        return None
    late = downstream(loop, *totals)
    carried_on = [value for value in loop.yielded if value is totals[0] or value.owner in late]
    if product not in late or len(carried_on) != 1 or not all(op is product or op.is_pure for op in late):
        return None
    for op in reversed(loop.body):
        users = [user for result in op.results for user in result.users if result is not product.a]
        if isinstance(op, ttg.View | nvg.Acquire | tt.Rearrange) and users and late.issuperset(users):
            late.add(op)
    for buffer in buffers_of(product):
        channel = channel_of(buffer)
        accesses = [op for op in loop.body if isinstance(op, nvg.ChannelOp) and op.channel is channel]
        # With a single place, the producer could be waiting for it while the consumers wait for the next iteration.
        if loop.contains(buffer) and not (accesses and accesses[0].queue.slots > 1):
            return None
        late.update(op for op in accesses if isinstance(op, nvg.Release))
    return late


def _convert_last(loop: scf.For) -> None:
    """The op that computes the delayed product's next operand has to wait for that product, so it goes last."""
    for product in loop.body.find(nvg.Wgmma):
        if product.a in loop.carried:
            ops = makers_of(loop.yielded[product.a.index - 1])
            if ops and all(op.is_pure and len(op.result.users) == 1 for op in ops):
                for op in ops:
                    op.move_before(loop.body.terminator)
