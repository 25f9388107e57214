"""One program of the grid: its shared memory, its barriers, and checked access to memory."""

from collections import defaultdict
from collections.abc import Callable
from typing import NamedTuple

import numpy as np

from tritium.backends.simulator.faults import IllegalInstruction, Misaligned, Race, Site, UninitializedRead
from tritium.backends.simulator.memory import CELL_TYPES, Array, GlobalMemory, Memory
from tritium.backends.simulator.ordering import Clocks, Completion, Warps
from tritium.backends.simulator.races import Access, check_races

ProgramId = tuple[int, int, int]
Space = Memory | GlobalMemory

_LOG_LIMIT = 8192
"""A longer log is checked and its older half forgotten, which bounds the memory that a long kernel takes."""
_PATIENCE = 16
"""How many fruitless polls in a row make a program give way to the others."""


class Wait(NamedTuple):
    """What a runner yields: it is resumed once `ready()` holds."""

    ready: Callable[[], bool]
    reason: str


class Barrier:
    """A hardware barrier, which counts warps."""

    def __init__(self, block: "Block", name: int) -> None:
        self._block, self._name = block, name
        self._generation = 0
        self._expected: int | None = None
        self._arrived: list[int] = []
        self._waiting: list[int] = []
        self._knowledge: list[Array] = []

    def arrive(self, warps: Warps, expected: int | None = None, *, wait: bool = True) -> Wait:
        """Counts the warps towards `expected` (by default, all that have not retired). Yield the result to wait."""
        if self._arrived and expected != self._expected:
            everyone = self._block.warps
            if (expected or everyone) != (self._expected or everyone):
                raise IllegalInstruction(f"warps disagree on how many threads take part in barrier {self._name}")
        if again := set(self._arrived).intersection(warps):
            raise Race(f"warp {min(again)} arrives at barrier {self._name} twice before the barrier completes")
        self._expected = expected
        self._arrived.extend(warps)
        self._knowledge.append(self._block.clocks.release(warps))
        if wait:
            self._waiting.extend(warps)
        generation = self._generation
        self.release_if_full()
        return Wait(lambda: self._generation > generation, f"barrier {self._name}")

    def release_if_full(self) -> None:
        expected = self._expected or self._block.live_warps
        if len(self._arrived) > expected:
            raise IllegalInstruction(f"{len(self._arrived)} warps arrive at barrier {self._name}, made for {expected}")
        if self._arrived and len(self._arrived) == expected:
            self._block.clocks.acquire(self._waiting, np.maximum.reduce(self._knowledge))
            self._arrived, self._waiting, self._knowledge = [], [], []
            self._generation += 1


class Block:
    """The state that the warps of one program share.

    An access takes an integer address and a thread number per participating thread. Values are arrays with a row per
    thread, 1, 2, 4, 8 or 16 bytes long. Data moves at once, even for an asynchronous access: its `Completion` tells
    the race check until when others must keep away.
    """

    def __init__(
        self,
        memory: GlobalMemory,
        program_id: ProgramId,
        *,
        warps: int,
        warp_size: int,
        shared_bytes: int,
        shared_start: int = 0,
        lockstep: bool = False,
        packed: bool = False,
        clocks: Clocks | None = None,
    ) -> None:
        """`lockstep` says that the hardware keeps the lanes of a warp in order without being asked.

        In a `packed` block each warp is a program, and so races between them in global memory are not looked for.
        The blocks of a cluster share their `clocks`, and number their warps and threads through the whole cluster.
        """
        self.memory = memory
        self.program_id = program_id
        self.warps = warps
        self.retired: set[int] = set()
        self.warp_size = warp_size
        self.shared = Memory("shared memory", shared_start, shared_bytes, initialized=False)
        self.clocks = clocks or Clocks(warps)
        self.site = Site("")
        """The instruction being executed. Runners keep it current, at least when they access memory, wait or fail."""
        self.idle_polls = 0
        self._lockstep, self._packed = lockstep, packed
        self._barriers: dict[int, Barrier] = {}
        self._logs: defaultdict[Memory, list[Access]] = defaultdict(list)

    @property
    def live_warps(self) -> int:
        return self.warps - len(self.retired)

    @property
    def spinning(self) -> bool:
        """Whether the program seems to wait for another. A runner that loops should then yield `give_way()`."""
        return self.idle_polls >= _PATIENCE

    def give_way(self) -> Wait:
        return Wait(lambda: True, "a change in global memory")

    def barrier(self, name: int = 0) -> Barrier:
        if name not in self._barriers:
            self._barriers[name] = Barrier(self, name)
        return self._barriers[name]

    def retire(self, warps: Warps) -> None:
        """The warps have ended, and barriers for the whole block no longer wait for them."""
        self.retired.update(warps)
        for barrier in self._barriers.values():
            barrier.release_if_full()

    def load(
        self,
        space: Space,
        addresses: Array,
        width: int,
        threads: Array,
        *,
        alignment: int | None = None,
        completion: Completion | None = None,
        atomic: bool = False,
    ) -> Array:
        """A row of `width` bytes per thread. Addresses must be multiples of `alignment`, by default the width."""
        if alignment is not None and alignment < width:
            addresses, threads = _pieces(addresses, threads, width, alignment)
            return self.load(space, addresses, alignment, threads, completion=completion, atomic=atomic).reshape(
                -1, width
            )
        values = np.empty(len(addresses), CELL_TYPES[width])
        for memory, part, cells, owners in self._resolve(space, addresses, width, threads):
            self._require_written(memory, cells, width, owners)
            values[part] = memory.cells[width].take(cells)
            self._record(memory, Access(self.site, cells, width, owners, self.clocks.known, completion, atomic))
        if space is self.memory:
            self._note_activity(not atomic)
        return values.view(np.uint8).reshape(-1, width)

    def store(
        self,
        space: Space,
        addresses: Array,
        values: Array,
        threads: Array,
        *,
        alignment: int | None = None,
        completion: Completion | None = None,
        atomic: bool = False,
    ) -> None:
        """Writes a row of `values` (of any type) per thread."""
        if not len(addresses):
            return
        width = values.nbytes // len(addresses)
        if alignment is not None and alignment < width:
            addresses, threads = _pieces(addresses, threads, width, alignment)
            width = alignment
        values = values.flatten().view(CELL_TYPES[width])
        for memory, part, cells, owners in self._resolve(space, addresses, width, threads):
            contents, new = memory.cells[width], values[part]
            old = contents.take(cells)
            contents[cells] = new
            if memory.written is not None:
                memory.written.reshape(-1, width)[cells] = True
            if memory is self.shared and contents.take(cells).tobytes() != new.tobytes():
                loser = owners[np.argmax(contents.take(cells) != new)]
                raise Race(f"race in shared memory: thread {loser} and another write different values to one address")
            self._record(
                memory, Access(self.site, cells, width, owners, self.clocks.known, completion, atomic, old, new)
            )
        if space is self.memory:
            self._note_activity(True)

    def update(
        self,
        space: Space,
        addresses: Array,
        combine: Callable[..., Array],
        operands: list[Array],
        threads: Array,
        *,
        completion: Completion | None = None,
    ) -> Array:
        """Atomically replaces each value by `combine(value, *operands)`, thread by thread, and gives the old values.

        Operands are one-dimensional, and memory is read as the type of the first.
        """
        dtype = operands[0].dtype
        results = np.empty(len(addresses), dtype)
        for memory, part, cells, owners in self._resolve(space, addresses, dtype.itemsize, threads):
            self._require_written(memory, cells, dtype.itemsize, owners)
            contents = memory.cells[dtype.itemsize].view(dtype)
            old, seen = contents[cells], np.empty(len(cells), dtype)
            arguments = [operand[part] for operand in operands]
            for turn in _turns(cells):
                seen[turn] = contents[cells[turn]]
                contents[cells[turn]] = combine(seen[turn], *(argument[turn] for argument in arguments))
            results[part], new = seen, contents[cells]
            known = self.clocks.known
            self._record(memory, Access(self.site, cells, dtype.itemsize, owners, known, completion, True, old, new))
            if space is self.memory:
                self._note_activity(old.tobytes() != new.tobytes())
        return results

    def check_races(self) -> None:
        """Raises the first race so far. The scheduler calls it when the program ends or fails."""
        for memory in self._logs:
            self._check_log(memory)

    def _check_log(self, memory: Memory) -> None:
        within_warps = self._packed and memory is not self.shared
        check_races(memory, self._logs[memory], self.warp_size, self._lockstep, within_warps)

    def _resolve(
        self, space: Space, addresses: Array, width: int, threads: Array
    ) -> list[tuple[Memory, Array | slice, Array, Array]]:
        """For each memory that is accessed: which of the threads access it, their cells, and their numbers."""
        if not len(addresses):
            return []
        addresses = addresses.astype(np.int64, copy=False)
        if width > 1 and np.count_nonzero(addresses & (width - 1)):
            first = np.argmax(addresses & (width - 1) != 0)
            raise Misaligned(
                f"thread {threads[first]} accesses {width} bytes at {addresses[first]:#x}, which is misaligned"
            )
        shift = width.bit_length() - 1
        return [
            (memory, part, (addresses[part] - memory.origin) >> shift, threads[part])
            for memory, mask in space.split(addresses, width, threads)
            for part in [slice(None) if mask is None else mask]
        ]

    def _require_written(self, memory: Memory, cells: Array, width: int, threads: Array) -> None:
        if memory.written is None:
            return
        written = memory.written.reshape(-1, width).take(cells, axis=0)
        if np.count_nonzero(written) < written.size:
            first = written.all(axis=1).argmin()
            offset = memory.origin + cells[first] * width - memory.start
            raise UninitializedRead(
                f"thread {threads[first]} reads byte {offset} of {memory.name}, which nothing has written"
            )

    def _record(self, memory: Memory, access: Access) -> None:
        log = self._logs[memory]
        log.append(access)
        if len(log) >= _LOG_LIMIT:
            self._check_log(memory)
            del log[: _LOG_LIMIT // 2]

    def _note_activity(self, fruitful: bool) -> None:
        self.memory.activity += fruitful
        self.idle_polls = 0 if fruitful else self.idle_polls + 1


def _pieces(addresses: Array, threads: Array, width: int, piece: int) -> tuple[Array, Array]:
    """Splits each access into narrower ones."""
    return (addresses.astype(np.int64)[:, None] + np.arange(0, width, piece)).ravel(), np.repeat(
        threads, width // piece
    )


def _turns(cells: Array) -> list[Array]:
    """Groups of indices such that no group names a cell twice, and each cell's users keep their order."""
    order = np.argsort(cells, kind="stable")
    rank = np.arange(len(cells)) - np.searchsorted(cells[order], cells[order])
    return [order[rank == turn] for turn in range(rank.max() + 1)]
