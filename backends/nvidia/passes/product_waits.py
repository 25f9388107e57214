"""Places the waits for wgmma as late as they can be, so that other work runs beside the tensor cores.

    for i:                                  for i:
        s = acquire                             s = acquire
        c = wgmma(a[s], b[s], c)     =>         c = wgmma(a[s], b[s], c)
        release                                 wait(previous c); release if i > first
                                            c = wait(c); release if the loop ran

A product is waited for just before the first op that needs its result. A loop that only accumulates never waits for
the current iteration's product: it hands back the previous iteration's buffers instead.
"""

from __future__ import annotations

import itertools

from tritium.backends.nvidia import nvg
from tritium.ir.core import Builder, Effect, Module, Op, Region, Value, register_pass
from tritium.ir.gpu import ttg
from tritium.ir.gpu.accesses.ordering import synchronises
from tritium.ir.gpu.scheduling import Place, Schedule, expand
from tritium.ir.tile import scf, tt

_MOST_RUNNING = 16
"""ptxas's time grows as the cube of a chain of products with no wait."""


@register_pass("nvidia-schedule-wgmma", takes=ttg.Phase.LAID_OUT)
def schedule_wgmma(module: Module) -> None:
    """Makes each product asynchronous, and waits for it where it is needed."""
    for region in dict.fromkeys(op.parent for op in module.body.find(nvg.Wgmma)):
        _Waits(region).run()


def channel_of(buffer: Value) -> Value | None:
    """The channel whose place `buffer` is, in whichever iteration that was taken."""
    views = (user for ring in ttg.allocations_of(buffer) for user in ring.result.users)
    takers = (view.slot.op for view in views if isinstance(view, ttg.Slot))
    return next((taker.channel for taker in takers if isinstance(taker, nvg.ChannelOp)), None)


def buffers_of(product: nvg.Wgmma) -> list[Value]:
    return [operand for operand in (product.a, product.b) if not operand.type.shape]


def makers_of(value: Value) -> list[Op]:
    """The op that writes the registers of `value`, and after it those that only rename them."""
    if isinstance(value.op, tt.Trans | tt.Reshape) and value.op.src.region is value.region:
        return [*makers_of(value.op.src), value.op]
    return [value.op] if value.op else []


class _Waits:
    def __init__(self, region: Region) -> None:
        self._region = region
        self._products = sum(isinstance(op, nvg.Wgmma) for op in region)
        self._running: list[nvg.Wgmma] = []
        self._releases: list[nvg.Release] = []

    def run(self) -> None:
        for op in self._region:
            if isinstance(op, nvg.Release) and self._is_read(op.channel):
                self._releases.append(op)
            elif op.is_terminator and self._only_accumulates():
                self._wait_one_iteration_late()
            else:
                self._wait(self._needed_by(op), op)
            if isinstance(op, nvg.Wgmma) and op.can_be_asynchronous:
                op.asynchronous = True
                self._running.append(op)

    def _is_read(self, channel: Value) -> bool:
        return any(channel_of(buffer) is channel for product in self._running for buffer in buffers_of(product))

    def _needed_by(self, op: Op) -> int:
        """How many of the running products, oldest first, must finish before `op`."""
        if op.is_terminator or (op.regions and not isinstance(op, tt.Fold)):
            return len(self._running)
        if isinstance(op, nvg.Wgmma) and not op.can_be_asynchronous or self._follows_peak(op):
            return len(self._running)
        if isinstance(op, nvg.Acquire) and any(release.channel is op.channel for release in self._releases):
            return len(self._running)
        if isinstance(op, ttg.LocalDealloc) and not set(self._running).isdisjoint(ttg.buffer_users(op.buffer)):
            return len(self._running)
        if isinstance(op, ttg.LocalAlloc) and self._holds_too_much() or len(self._running) >= _MOST_RUNNING:
            return len(self._running)
        accumulates = isinstance(op, nvg.Wgmma) and len(op.c.users) == 1 and op.a is not op.c
        used = op.operands[:2] if accumulates else op.operands
        needed = [product.result in used or self._overwrites(op, product) for product in self._running]
        return max((count for count, is_needed in enumerate(needed, 1) if is_needed), default=0)

    def _follows_peak(self, op: Op) -> bool:
        """Whether `op` follows a reduction of what the other products gave, as of attention's scores.

        By then the delayed one is over, and its operand's registers can be filled in the shadow of the exponentials.
        """
        return isinstance(op.previous, tt.Reduce) and self._only_delayed_runs() and self._products > 1

    def _only_delayed_runs(self) -> bool:
        return len(self._running) == 1 and self._running[0].a.owner is self._region

    def _holds_too_much(self) -> bool:
        """Whether the running products keep half of shared memory from being reused, as an unrolled loop's would."""
        buffers = (buffer for product in self._running for buffer in buffers_of(product))
        held = {op for buffer in buffers for op in ttg.allocations_of(buffer)}
        own = sum(ttg.buffer_type(op.result).bytes for op in held if op.parent is self._region)
        return own > 0 and own > ttg.KernelInfo.around(self._running[0]).chip.shared_bytes // 2

    def _overwrites(self, op: Op, product: nvg.Wgmma) -> bool:
        """Whether `op` computes the next iteration's value of the registers that `product` reads."""
        loop = self._region.owner
        carried = isinstance(loop, scf.For) and product.a.owner is self._region
        return carried and op in makers_of(self._region.terminator.operands[product.a.index - 1])

    def _wait(self, count: int, before: Op) -> None:
        if not count:
            return
        # Any other wait is better left to ptxas than kept to the last possible place.
        is_pinned = self._follows_peak(before) or self._only_delayed_runs() and self._products == 1
        done, self._running = self._running[:count], self._running[count:]
        # A result that a later product accumulates into lives on in that one's registers.
        products = [*done, *self._running]
        values = [product.result for product in done if not any(other.c is product.result for other in products)]
        held = [operand for product in done for operand in (product.a, product.b)]
        b = Builder.before(before)
        after = [product.result for product in done if product.result not in values]
        wait = b.insert(nvg.WgmmaWait(values=values, held=held, after=after))
        wait.pinned = is_pinned
        for value, finished in zip(values, wait.results, strict=True):
            value.replace_with(finished, where=lambda user: user is not wait)
        for release in [release for release in self._releases if not self._is_read(release.channel)]:
            self._releases.remove(release)
            b.insert(release)
            if release.after_loads:  # Behind the wait, its fence would keep the tensor cores idle.
                release.after_loads = False
                if not isinstance(wait.previous, nvg.ProxyFence):
                    Builder.before(wait).insert(nvg.ProxyFence())

    def _only_accumulates(self) -> bool:
        loop = self._region.owner
        if not isinstance(loop, scf.For) or self._running != list(loop.body.find(nvg.Wgmma)):
            return False
        for product in self._running:
            carried = product.c
            if carried not in loop.carried or loop.yielded[carried.index - 1] is not product.result:
                return False
            if len(carried.users) > 1 or len(product.result.users) > 1 or loop.yielded.count(product.result) > 1:
                return False
            if any(loop.contains(operand) and not _is_in_ring(operand) for operand in (product.a, product.b)):
                return False
        return bool(self._running)

    def _wait_one_iteration_late(self) -> None:
        loop = self._region.owner
        assert isinstance(loop, scf.For)
        totals = [loop.result_of(product.c) for product in self._running]
        between, end = _fill_last_product(loop, totals), loop.body.terminator
        b = Builder.before(end)
        wait = b.insert(nvg.WgmmaWait(after=[product.result for product in self._running]))
        schedule = Schedule().place([wait, *self._releases], Place(1, end))
        # The copies overwrite the slot of the previous iteration, which every warpgroup must have finished reading.
        if copies := [op for op in loop.body if isinstance(op, ttg.AsyncCopy | ttg.AsyncCommit)]:
            schedule.place([b.insert(tt.Barrier()), *copies], Place(0, end))
        expand(schedule)

        # The epilogue's wait is for the totals themselves.
        last = next(
            op for op in itertools.dropwhile(lambda op: op is not loop, loop.parent) if isinstance(op, nvg.WgmmaWait)
        )
        for op in reversed(between):
            op.move_after(loop)
        held = [operand for op in self._running for operand in (op.a, op.b) if not loop.contains(operand)]
        wait = Builder.before(last).insert(nvg.WgmmaWait(values=totals, held=held, pinned=bool(between)))
        last.erase()
        for total, finished in zip(totals, wait.results, strict=True):
            total.replace_with(finished, where=lambda user: user is not wait)


def _fill_last_product(loop: scf.For, totals: list[Value]) -> list[Op]:
    """Gathers behind `loop` what only the epilogue needs, and can do without the totals: its place, and small loads.

    Before the loop it would keep the tensor cores waiting, as it would after the last product.
    """
    order = list(loop.parent)
    earlier, later = order[: order.index(loop)], order[order.index(loop) + 1 :]
    unready, ready = set(totals), []
    for op in itertools.takewhile(lambda op: not (op.regions or op.effects & Effect.WRITE or synchronises(op)), later):
        if _is_light(op) and unready.isdisjoint(op.operands):
            ready.append(op)
        else:
            unready.update(op.results)
    between: list[Op] = []
    for op in reversed(ready):
        users = (user for result in op.results for user in result.users)
        if _is_scalar(op) or isinstance(op, tt.Load) or any(user in between for user in users):
            between.append(op)
    epilogue = {inner for op in later for inner in op.walk()}
    for op in reversed(earlier) if isinstance(loop.parent.owner, scf.For) else ():
        if op.is_pure and _is_scalar(op) and all(epilogue.issuperset(result.users) for result in op.results):
            epilogue.add(op)
            between.append(op)
    for op in between:
        op.move_after(loop)
    return between[::-1]


def _is_scalar(op: Op) -> bool:
    return not op.regions and not any(value.type.shape for value in (*op.operands, *op.results))


def _is_light(op: Op) -> bool:
    """Whether `op` gives no more than a row or a column, and waits for no other thread."""
    is_free = op.is_pure and not (op.is_terminator or isinstance(op, ttg.ConvertLayout)) or isinstance(op, tt.Load)
    return is_free and all(sum(size > 1 for size in result.type.shape) <= 1 for result in op.results)


def _is_in_ring(operand: Value) -> bool:
    return any(ttg.buffer_type(allocation.result).slots > 1 for allocation in ttg.allocations_of(operand))
