"""Barriers in shared memory, which count arrivals and bytes in flight, phase after phase."""

from collections.abc import Iterator
from itertools import count

import numpy as np

from tritium.backends.nvidia.simulator.batch import WARP_SIZE, Action, Program, WarpBatch, select
from tritium.backends.nvidia.simulator.decoder import Opcode, instruction
from tritium.backends.nvidia.simulator.formats import PRED, U32, U64
from tritium.backends.nvidia.simulator.instructions import cluster
from tritium.backends.nvidia.simulator.instructions.access import ORDERINGS, SCOPES, locate, pack
from tritium.backends.nvidia.simulator.instructions.moves import take_space
from tritium.backends.nvidia.simulator.operands import RANK_SHIFT, WINDOW_SHIFT, WINDOWS, Mask, Operands
from tritium.backends.simulator import Block, Completion, IllegalInstruction, Wait
from tritium.backends.simulator.memory import Array

_LIMIT = 2**20 - 1
_FIRST_TAG = 0x7FF7_BA22_0000_0000


class MBarrier:
    def __init__(self, block: Block, address: int, arrivals: int, earlier: "MBarrier | None") -> None:
        self.address = address
        self.expected = self.pending = arrivals
        self.bytes_pending = 0
        self.phase = 0
        self._clocks = block.clocks
        self._column = block.clocks.counter((block, address))
        # The column goes on counting from the barrier that had this address before.
        self._first_count: int = earlier._first_count + earlier.phase + 1 if earlier else 0
        self._released = self._gathered = np.zeros_like(block.clocks.known[0])

    def arrive(self, warps: list[int], arrivals: int, finished: Array | None = None) -> None:
        """Those who wait learn all that the warps know, and of the asynchronous work that has `finished`."""
        if arrivals > self.pending:
            raise IllegalInstruction(f"{arrivals} arrivals at an mbarrier whose phase expects {self.pending} more")
        self.release(warps)
        if finished is not None:
            self._gathered = np.maximum(self._gathered, finished)
        self.pending -= arrivals
        self.expect(0)

    def release(self, warps: list[int]) -> None:
        self._gathered = np.maximum(self._gathered, self._clocks.release(warps))

    def expect(self, size: int) -> None:
        """Adds to the bytes that the phase waits for, or takes from them."""
        self.bytes_pending += size
        if abs(self.bytes_pending) > _LIMIT:
            raise IllegalInstruction(f"an mbarrier's transaction count reaches {self.bytes_pending}")
        if self.pending == 0 and self.bytes_pending == 0:
            self.phase += 1
            self.pending = self.expected
            self._released = self._gathered.copy()
            self._released[self._column] = self._first_count + self.phase

    def track(self, completion: Completion) -> None:
        """The accesses are over for those who wait for the current phase."""
        completion.at_count(self._column, self._first_count + self.phase + 1)

    def completion(self) -> Completion:
        """For a bulk copy that the current phase waits for."""
        completion = Completion(self._clocks.warps, other_proxy=True)
        self.track(completion)
        return completion

    def acquire(self, warps: list[int]) -> None:
        self._clocks.acquire(warps, self._released)

    def wait(self, parity: int) -> Wait:
        state = f"{self.pending} of {self.expected} arrivals and {self.bytes_pending} bytes were missing"
        return Wait(
            lambda: self.phase % 2 != parity, f"phase {self.phase} of the mbarrier at {self.address:#x} ({state})"
        )


class _Barriers:
    """A barrier's eight bytes hold a tag, so that the usual checks see early use, late use and overwriting."""

    def __init__(self, program: Program) -> None:
        self.by_tag: dict[int, MBarrier] = {}
        self.by_address: dict[int, MBarrier] = {}
        self.tags = count(_FIRST_TAG)


def barriers_at(batch: WarpBatch, space: str, addresses: Array, mask: Mask) -> Iterator[tuple[MBarrier, Mask]]:
    """Each barrier that the threads name, and the threads that name it."""
    distinct = set(select(addresses, mask).tolist())
    for address in distinct:
        part = mask if len(distinct) == 1 else batch.expand(mask) & (addresses == address)
        threads, owner = select(batch.threads, part)[::WARP_SIZE], batch.program
        if space == "shared::cluster":
            owner = cluster.owner_of(batch, address)
        elif not space:
            address -= WINDOWS["shared"] << WINDOW_SHIFT
        for warp in batch.warps_of(part) if owner is not batch.program else ():
            owner.unit(cluster.Visits).note(warp, batch.block.clocks.known[warp, warp])
        yield barrier_in(owner, address, threads), part


def barrier_in(owner: Program, address: int, threads: Array, lags: bool = False) -> MBarrier:
    """If the access `lags`, it is a copy's, and is over with the current phase."""
    block, done = owner.block, Completion(owner.block.clocks.warps) if lags else None
    tags = block.load(block.shared, np.full(len(threads), address), 8, threads, atomic=True, completion=done)
    barrier = owner.unit(_Barriers).by_tag.get(int(tags.view(np.uint64)[0, 0]))
    if barrier is None or barrier.address != address:
        raise IllegalInstruction(f"there is no mbarrier at {address:#x}: it was never made, or was overwritten")
    if done:
        barrier.track(done)
    return barrier


def _take_space(opcode: Opcode) -> str:
    opcode.ignore(*ORDERINGS, *SCOPES)
    return opcode.take("shared::cluster") or take_space(opcode)


@instruction("mbarrier.init", "mbarrier.inval")
def initialize(opcode: Opcode, texts: list[str], operands: Operands) -> Action:
    space, address = _take_space(opcode), operands.address(texts[0])
    arrivals = operands.reader(texts[1], U32) if opcode.name == "mbarrier.init" else None

    def action(batch: WarpBatch, mask: Mask) -> None:
        barriers, threads = batch.program.unit(_Barriers), select(batch.threads, mask)
        memory, addresses = locate(batch, space, select(address(batch.registers), mask), threads)
        for place, index in zip(*np.unique(addresses, return_index=True), strict=True):
            tag = next(barriers.tags)
            batch.block.store(memory, np.array([place]), np.array([tag], np.uint64), threads[[index]])
            if arrivals is not None:
                expected = int(select(arrivals(batch.registers), mask)[index])
                if not 0 < expected <= _LIMIT:
                    raise IllegalInstruction(f"an mbarrier cannot expect {expected} arrivals")
                barrier = MBarrier(batch.block, int(place), expected, barriers.by_address.get(place))
                barriers.by_tag[tag] = barriers.by_address[place] = barrier

    return action


@instruction("mbarrier.arrive", "mbarrier.arrive_drop")
def arrive(opcode: Opcode, texts: list[str], operands: Operands) -> Action:
    space, expects = _take_space(opcode), opcode.take("expect_tx")
    opcode.ignore("noComplete")
    write, address = operands.writer(texts[0], U64), operands.address(texts[1])
    amount = operands.reader(texts[2] if len(texts) > 2 else "1", U32)

    def action(batch: WarpBatch, mask: Mask) -> None:
        for barrier, part in barriers_at(batch, space, address(batch.registers), mask):
            amounts = select(amount(batch.registers), part)
            write(batch.registers, np.full(len(batch.threads), barrier.phase, np.uint64), part)
            arrivals = len(amounts) if expects else int(amounts.sum())
            if expects:
                barrier.expect(int(amounts.sum()))
            if opcode.name == "mbarrier.arrive_drop":
                barrier.expected -= arrivals
            barrier.arrive(batch.warps_of(part), arrivals)

    return action


@instruction("mbarrier.expect_tx", "mbarrier.complete_tx")
def count_bytes(opcode: Opcode, texts: list[str], operands: Operands) -> Action:
    space, sign = _take_space(opcode), 1 if opcode.name == "mbarrier.expect_tx" else -1
    address, amount = operands.address(texts[0]), operands.reader(texts[1], U32)

    def action(batch: WarpBatch, mask: Mask) -> None:
        for barrier, part in barriers_at(batch, space, address(batch.registers), mask):
            if sign < 0:
                barrier.release(batch.warps_of(part))
            barrier.expect(sign * int(select(amount(batch.registers), part).sum()))

    return action


@instruction("st.async")
def store_and_count(opcode: Opcode, texts: list[str], operands: Operands) -> Action:
    """A store to any block of the cluster, whose bytes count towards a barrier of that block."""
    opcode.need("shared::cluster")
    opcode.need("mbarrier::complete_tx::bytes")
    opcode.ignore("weak", "v2", "v4")
    reads, target, signalled = operands.readers(texts[1], opcode.type), *map(operands.address, texts[::2])

    def action(batch: WarpBatch, mask: Mask) -> None:
        registers = batch.registers
        if len(batch.program.cluster) == 1 or opcode.type.size < 4:
            raise IllegalInstruction("st.async needs a cluster of several blocks, and elements of 32 or 64 bits")
        for barrier, part in barriers_at(batch, "shared::cluster", signalled(registers), mask):
            addresses, rows = select(target(registers), part), select(pack(reads, registers), part)
            if np.count_nonzero((addresses ^ barrier.address) >> RANK_SHIFT):
                raise IllegalInstruction("the barrier of an st.async must be in the block of its destination")
            block, done = cluster.owner_of(batch, barrier.address).block, Completion(batch.block.clocks.warps)
            barrier.track(done)
            block.store(block.shared, addresses, rows, select(batch.threads, part), completion=done)
            barrier.release(batch.warps_of(part))
            barrier.expect(-rows.nbytes)

    return action


@instruction("mbarrier.try_wait", "mbarrier.test_wait")
def wait(opcode: Opcode, texts: list[str], operands: Operands) -> Action:
    """`try_wait` may suspend a thread for as long as it likes, and here does so until the phase is over."""
    space, suspends = _take_space(opcode), opcode.name == "mbarrier.try_wait"
    write, address = operands.writer(texts[0], PRED), operands.address(texts[1])
    phase = operands.reader(texts[2], U32 if opcode.take("parity") else U64)

    def action(batch: WarpBatch, mask: Mask) -> bool:
        registers = batch.registers
        for barrier, part in barriers_at(batch, space, address(registers), mask):
            is_over = phase(registers) & 1 != barrier.phase % 2
            passing, failing = batch.expand(part) & is_over, batch.expand(part) & ~is_over
            write(registers, is_over, part)
            if passing.any():
                barrier.acquire(batch.warps_of(passing))
                batch.resume(batch.pc + 1, passing)
            if failing.any() and suspends:
                batch.park(barrier.wait(barrier.phase % 2), batch.pc, failing)
            elif failing.any():
                batch.block.idle_polls += 1
                batch.resume(batch.pc + 1, failing)
        return True

    return action
