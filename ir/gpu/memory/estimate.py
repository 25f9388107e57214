"""Estimates from the tile IR, before there are buffers or layouts, what a plan will need of shared memory."""

from __future__ import annotations

import itertools
from collections.abc import Iterable
from typing import NamedTuple

from tritium.ir.core import Op, Region, Value
from tritium.ir.tile import scf


class Need(NamedTuple):
    """So many bytes, from the op with the number `first` to that with the number `last`."""

    bytes: int
    first: int
    last: int


class Timeline:
    """Numbers the ops of a kernel in the order of its text."""

    def __init__(self, body: Region) -> None:
        self.position = {op: index for index, op in enumerate(body.walk())}
        self.end = len(self.position)

    def end_of(self, op: Op) -> int:
        return self.end_of(last) if op.regions and (last := op.regions[-1].last) else self.position[op]

    def throughout(self, op: Op, size: int) -> Need:
        return Need(size, self.position[op], self.end_of(op))

    def staged(self, tile: Value, readers: Iterable[Op], is_read_early: bool = False) -> Need:
        """A buffer that is filled as soon as `tile` exists. If it `is_read_early`, it need not last through loops."""
        first, ends = self.position.get(tile.op or tile.region.owner, 0), []
        for reader in readers:
            loops = [op for op in scf.loops_around(reader) if not op.contains(tile)]
            ends.append(self.end_of(reader) if not loops else first if is_read_early else self.end_of(loops[-1]))
        return Need(tile.type.nbytes, first, max(ends))


def peak_bytes(needs: Iterable[Need]) -> int:
    changes = sorted(change for size, first, last in needs for change in ((first, size), (last + 1, -size)))
    return max(itertools.accumulate((size for _, size in changes), initial=0))
