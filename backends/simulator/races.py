"""Finds data races in the log of one program's accesses to one memory.

Checking each access as it happens would cost dozens of small NumPy calls per instruction. Instead accesses are only
logged, and a whole log is checked at once: sorted by address, each access must be ordered after the write before it,
and each read before the write after it. The verdict comes from the clocks, so it does not depend on the schedule.

A write that leaves the bytes as they were harms nobody. Layouts that repeat a value over threads store that way.
"""

from typing import NamedTuple

import numpy as np

from tritium.backends.simulator.faults import Race, Site
from tritium.backends.simulator.memory import Array, Memory
from tritium.backends.simulator.ordering import NEVER, Completion


class Access(NamedTuple):
    """What one instruction did to one memory."""

    site: Site
    cells: Array
    width: int
    threads: Array
    known: Array
    completion: Completion | None
    atomic: bool
    old: Array | None = None
    new: Array | None = None
    """The cells before and after a write. None for a read."""


def check_races(memory: Memory, log: list[Access], warp_size: int, lockstep: bool, within_warps: bool) -> None:
    """Raises `Race` for the earliest one. With `lockstep`, the lanes of a warp cannot race with each other.

    With `within_warps`, only they can.
    """
    if len(log) > 1 and any(access.new is not None for access in log) and not all(access.atomic for access in log):
        _Records(memory, log, warp_size, lockstep, within_warps).check()


class _Records:
    """One record per thread, access and granule (the narrowest width in the log), by address and then by time."""

    def __init__(self, memory: Memory, log: list[Access], warp_size: int, lockstep: bool, within_warps: bool) -> None:
        self.memory, self.log, self.within_warps = memory, log, within_warps
        self.granule = min(access.width for access in log)
        parts = [access.width // self.granule for access in log]
        granules = np.concatenate(
            [
                a.cells if n == 1 else (a.cells * n + np.arange(n)[:, None]).ravel()
                for a, n in zip(log, parts, strict=True)
            ]
        )
        # NumPy sorts 16-bit keys by radix, several times faster.
        self.order = np.argsort(granules.astype(np.uint16) if granules.max() < 2**16 else granules, kind="stable")
        self.address = granules[self.order]
        sizes = [len(access.cells) * n for access, n in zip(log, parts, strict=True)]
        self.access = np.repeat(np.arange(len(log)), sizes)[self.order]
        self.thread = np.concatenate([a.threads for a, n in zip(log, parts, strict=True) for _ in range(n)])[self.order]
        self.warp = self.thread // warp_size
        self.agent = self.warp if lockstep else self.thread
        self.writes = np.array([access.new is not None for access in log])[self.access]

    def check(self) -> None:
        if not (self.address[1:] == self.address[:-1]).any():
            return
        self._tabulate()
        earlier, later = self._conflicts(self.writes)
        if len(earlier):
            earlier, later = self._harmful(earlier, later)
        if len(earlier):
            first = self.access[later].argmin()
            raise self._describe(earlier[first], later[first])

    def _tabulate(self) -> None:
        log = self.log
        moments = {id(access.known): access.known for access in log}
        numbers = {key: number for number, key in enumerate(moments)}
        self.known = np.array(list(moments.values()))
        self.moment = np.array([numbers[id(access.known)] for access in log])
        self.finish = self.known.diagonal(axis1=1, axis2=2)[self.moment]
        self.atomic = np.array([access.atomic for access in log])
        self.column, self.column_time = np.zeros(len(log), np.intp), np.full(len(log), NEVER)
        self.in_order = np.ones(len(log), np.bool_)
        self.other_proxy = np.zeros(len(log), np.bool_)
        self.needs_fence = np.array([access.new is not None for access in log])
        for index, access in enumerate(log):
            if (completion := access.completion) is not None:
                self.finish[index] = completion.times
                self.column[index], self.column_time[index] = completion.column, completion.column_time
                self.in_order[index] = completion.in_order
                self.other_proxy[index] = completion.other_proxy
        self.needs_fence &= ~self.other_proxy

    def _conflicts(self, writes: Array) -> tuple[Array, Array]:
        """The unordered pairs of a record and the nearest of `writes` before it or, for a read, after it."""
        count = len(writes)
        index = np.arange(count)
        before = np.maximum.accumulate(np.where(writes, index, -1))[:-1]
        after = np.minimum.accumulate(np.where(writes, index, count)[::-1])[::-1]
        follows = np.flatnonzero(before >= 0)
        precedes = np.flatnonzero(~self.writes & (after < count))
        earlier = np.concatenate([before[follows], precedes])
        later = np.concatenate([follows + 1, after[precedes]])
        same = self.address[earlier] == self.address[later]
        earlier, later = earlier[same], later[same]
        doubtful = ~self._is_common_knowledge(earlier, later)
        earlier, later = earlier[doubtful], later[doubtful]
        unordered = ~self._ordered(earlier, later, proxies=True)
        return earlier[unordered], later[unordered]

    def _is_common_knowledge(self, earlier: Array, later: Array) -> Array:
        """A quick case of `_ordered`, as after a barrier: every warp knows of the earlier record, by either proxy."""
        warps, half = self.known.shape[1], self.known.shape[2] // 2
        least = self.known[:, :, :warps].min(axis=1)[self.moment]
        fenced = self.known[:, :, half : half + warps].min(axis=1)[self.moment]
        least = np.where(self.other_proxy[:, None], np.minimum(least, fenced), least)
        warp = self.warp.take(earlier)
        finish = self.finish.take(self.access.take(earlier) * warps + warp)
        is_known: Array = finish < least.take(self.access.take(later) * warps + warp)
        return is_known

    def _ordered(self, earlier: Array, later: Array, *, proxies: bool) -> Array:
        first, second, warp = self.access[earlier], self.access[later], self.warp[earlier]
        unfenced = self.needs_fence[first] & self.other_proxy[second] & ~self.writes[later] & proxies
        moment, observer, half = self.moment[second], self.warp[later], unfenced * (self.known.shape[2] // 2)
        ordered: Array = self.finish[first, warp] < self.known[moment, observer, half + warp]
        if self.column.any():
            ordered |= self.column_time[first] < self.known[moment, observer, half + self.column[first]]
        ordered |= (self.agent[earlier] == self.agent[later]) & self.in_order[first] & ~unfenced
        ordered |= (first == second) | (self.atomic[first] & self.atomic[second])
        if self.within_warps:
            ordered |= warp != observer
        return ordered

    def _harmful(self, earlier: Array, later: Array) -> tuple[Array, Array]:
        """Drops the conflicts that only involve writing the value that was already there."""
        changes = np.concatenate([self._changes(access) for access in self.log])[self.order]
        written = np.flatnonzero(self.writes)
        first_write = np.r_[True, self.address[written[1:]] != self.address[written[:-1]]]
        new_access = np.r_[True, self.access[written[1:]] != self.access[written[:-1]]]
        starts = np.zeros(len(changes), np.bool_)
        starts[written] = first_write | (changes[written] & new_access)

        # A *run* is the life of one value at one address. Who wrote that value too may read it without waiting.
        run = np.cumsum(starts)
        author = run * (self.agent.max() + 1) + self.agent
        authors = author[self.writes & self.in_order[self.access]]
        excused = np.isin(author, authors) & ~self.other_proxy[self.access] & ~starts

        keep = starts[later] | (~self.writes[later] & ~excused[later])
        reread = keep & ~self.writes[later]
        origin = np.flatnonzero(starts)[run[later[reread]] - 1]
        keep[reread] = ~self._ordered(origin, later[reread], proxies=True)
        return earlier[keep], later[keep]

    def _changes(self, access: Access) -> Array:
        parts = access.width // self.granule
        if access.old is None or access.new is None:
            return np.zeros(len(access.cells) * parts, np.bool_)
        differs = access.old.view(np.uint8) != access.new.view(np.uint8)
        changes: Array = differs.reshape(-1, parts, self.granule).any(axis=2).T.ravel()
        return changes

    def _describe(self, earlier: int, later: int) -> Race:
        first, second = self.log[self.access[earlier]], self.log[self.access[later]]
        if self._ordered(np.array([earlier]), np.array([later]), proxies=False)[0]:
            missing = "no proxy fence"
        elif first.completion is not None:
            missing = "no wait for that asynchronous access, or no barrier after the wait,"
        else:
            missing = "no barrier"
        offset = self.memory.origin + int(self.address[later]) * self.granule - self.memory.start
        return Race(
            f"race on byte {offset} of {self.memory.name}: thread {self.thread[later]} "
            f"{'reads' if second.new is None else 'writes'} what thread {self.thread[earlier]} "
            f"{'read' if first.new is None else 'wrote'} at {first.site}, with {missing} in between",
            second.site,
        )
