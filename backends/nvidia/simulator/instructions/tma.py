"""Bulk copies by the tensor memory accelerator, and the making of tensor maps on the device."""

import re
from collections.abc import Callable
from typing import NamedTuple

import numpy as np

from tritium.backends.nvidia.simulator import tensor_map
from tritium.backends.nvidia.simulator.batch import WARP_SIZE, Action, Program, WarpBatch, select
from tritium.backends.nvidia.simulator.decoder import Collective, Opcode, instruction
from tritium.backends.nvidia.simulator.formats import TYPES, U32, Type
from tritium.backends.nvidia.simulator.instructions import cluster
from tritium.backends.nvidia.simulator.instructions.access import ORDERINGS, REDUCTIONS, SCOPES, combiner, locate
from tritium.backends.nvidia.simulator.instructions.mbarrier import barrier_in
from tritium.backends.nvidia.simulator.instructions.moves import take_space
from tritium.backends.nvidia.simulator.operands import Mask, Operands, Reader, literal
from tritium.backends.simulator import Completion, IllegalInstruction, Misaligned, Race, Site
from tritium.backends.simulator.memory import Array

_MAP_PIECES = np.arange(0, tensor_map.SIZE, 16)


class _Store(NamedTuple):
    reading: Completion
    writing: Completion


class _Engine:
    def __init__(self, program: Program) -> None:
        self.groups: dict[int, list[list[_Store]]] = {}
        """The stores of each thread that has issued any, by group. The last group is still open."""
        self.unread: dict[Completion, Site] = {}
        self.stale_maps: set[int] = set()
        """Tensor maps in global memory that have changed since their last acquiring fence."""
        program.final_checks.append(self._check_drained)

    def _check_drained(self) -> None:
        for site in self.unread.values():
            raise Race("the program ends, and frees its shared memory, with no wait for this store to read it", site)


class _Transfer(NamedTuple):
    """The two ends of a copy: an address per element in global memory, and per 16 bytes in shared memory."""

    type: Type
    elements: Array
    inside: Array
    pieces: Array
    fill: int = 0
    flushes: bool = False
    rounds: bool = False


Plan = Callable[[WarpBatch, int], _Transfer]


def _read_map(batch: WarpBatch, index: int, address: int) -> tensor_map.TiledView:
    if address % 64:
        raise Misaligned(f"a tensor map must be aligned to 64 bytes, but is at {address:#x}")
    if address in batch.program.unit(_Engine).stale_maps:
        raise Race("a tensor map that this program wrote is used with no fence.proxy.tensormap::generic.acquire")
    threads = batch.threads[[index] * len(_MAP_PIECES)]
    memory, addresses = locate(batch, "", address + _MAP_PIECES, threads)
    if memory is batch.block.shared:
        raise IllegalInstruction("a tensor map in shared memory cannot be used")
    return tensor_map.decode(batch.block.load(memory, addresses, 16, threads).tobytes())


def _tiled_plan(opcode: Opcode, tensor: str, shared: str, offsets: str, operands: Operands, loads: bool) -> Plan:
    rank = int(opcode.need("1d", "2d", "3d", "4d", "5d")[0])
    opcode.ignore("tile")
    by_rows = rank == 2 and opcode.take("tile::gather4" if loads else "tile::scatter4")
    name, _, coordinates = tensor[1:-1].partition(",")
    map_address, start = operands.address(f"[{name}]"), operands.address(shared)
    reads, shifts = operands.readers(coordinates, U32), operands.readers(offsets, TYPES["u16"]) if offsets else []
    if any((held := operands.register(text)) and held[1].bits != 32 for text in re.findall(r"%?\w+", coordinates)):
        raise IllegalInstruction(f"a tensor's coordinates are 32-bit registers, but not all of {coordinates} are")

    def plan(batch: WarpBatch, index: int) -> _Transfer:
        registers = batch.registers
        view = _read_map(batch, index, int(map_address(registers)[index]))
        corner = [int(read(registers).view(np.int32)[index]) for read in reads]
        corners = [[corner[0], row] for row in corner[1:]] if by_rows else [corner]
        if by_rows and (len(corners), view.box[1:]) != (4, [1]):
            raise IllegalInstruction(f"{by_rows} takes a column and four rows, and a map whose box is one row")
        if not view.rank == rank == len(corners[0]):
            raise IllegalInstruction(
                f"a copy of rank {rank} has {len(corner)} coordinates and a map of rank {view.rank}"
            )
        if not loads and min(corner) < 0:
            raise IllegalInstruction(f"a tensor store cannot start at the negative coordinates {corner}")
        moved = [int(read(registers)[index]) for read in shifts]
        elements, inside = map(np.concatenate, zip(*(view.global_addresses(x, moved) for x in corners), strict=True))
        if loads and not inside.any():
            # Even with nothing to read, the hardware touches the tensor's first byte.
            batch.block.memory.split(np.array([view.address]), 1, batch.threads[index:])
        fill = 0x7FF7_7FF7_7FF7_7FF7 % (1 << view.type.bits) if view.nan_fill else 0
        pieces = view.shared_addresses(int(start(registers)[index]), len(corners))
        return _Transfer(view.type, elements, inside, pieces, fill, view.flushes, view.rounds)

    return plan


def _flat_plan(opcode: Opcode, outer: str, shared: str, size: str, operands: Operands) -> Plan:
    type = opcode.types[0] if opcode.types else TYPES["b64"]
    reads = operands.address(outer), operands.address(shared), operands.reader(size, U32)

    def plan(batch: WarpBatch, index: int) -> _Transfer:
        address, start, count = (int(read(batch.registers)[index]) for read in reads)
        if (address | start | count) % 16:
            raise Misaligned("the addresses and the size of a bulk copy must be multiples of 16")
        elements = np.arange(address, address + count, type.size)
        return _Transfer(type, elements, np.ones(len(elements), np.bool_), np.arange(start, start + count, 16))

    return plan


@instruction("cp.async.bulk", "cp.reduce.async.bulk")
def bulk_copy(opcode: Opcode, texts: list[str], operands: Operands) -> Action:
    spaces = take_space(opcode), take_space(opcode)
    opcode.ignore("L2::cache_hint", "noftz")
    loads, is_tiled = spaces == ("shared", "global"), opcode.take("tensor")
    if not loads and spaces != ("global", "shared"):
        raise opcode.unknown()
    outer, shared = texts[loads], texts[not loads]
    if is_tiled:
        offsets, texts = (texts[3], texts[:3] + texts[4:]) if loads and opcode.take("im2col") else ("", texts)
        plan = _tiled_plan(opcode, outer, shared, offsets, operands, loads)
    else:
        plan = _flat_plan(opcode, outer, shared, texts[2], operands)
    opcode.need("mbarrier::complete_tx::bytes" if loads else "bulk_group")
    if loads:
        group = opcode.take("cta_group::1", "cta_group::2")
        barrier, *rest = texts[2 if is_tiled else 3 :]
        receivers = operands.reader(rest[0], TYPES["b16"]) if opcode.take("multicast::cluster") else None
        return _load(plan, operands.address(barrier), receivers, group == "cta_group::2")
    return _store(plan, opcode.need(*REDUCTIONS) if "reduce" in opcode.name else "")


def _nearest_tf32(bits: Array) -> Array:
    return np.where(np.isfinite(bits.view(np.float32)), bits + 0xFFF + (bits >> 13 & 1) >> 13 << 13, bits)


def _load(plan: Plan, barrier_address: Reader, receivers: Reader | None, is_paired: bool) -> Action:
    """A multicast goes to the same addresses in each block whose bit is set in `receivers`. If it `is_paired`, each
    destination signals the even or the odd block of its pair, as the barrier's address says."""

    def action(batch: WarpBatch, mask: Mask) -> None:
        block, registers, programs = batch.block, batch.registers, batch.program.cluster
        for index in np.flatnonzero(batch.expand(mask)).tolist():
            type, elements, inside, pieces, fill, _, rounds = plan(batch, index)
            thread, place = batch.threads[index], int(barrier_address(registers)[index])
            home, signalled = (programs.index(cluster.owner_of(batch, address)) for address in (int(pieces[0]), place))
            if signalled >> is_paired != home >> is_paired:
                raise IllegalInstruction(
                    "a bulk copy's barrier must be in the block of its destination, or in its pair"
                )
            targets = cluster.members(batch, int(receivers(registers)[index]) if receivers else 1 << home)
            owners = {x: programs[programs.index(x) & ~1 | signalled & 1] if is_paired else x for x in targets}
            barriers = {
                x: barrier_in(y, cluster.within(y, place), np.array([thread]), lags=y is not batch.program)
                for x, y in owners.items()
            }
            done = {target: barrier.completion() for target, barrier in barriers.items()}
            box, sources = np.full(len(elements), fill, type.storage), elements[inside]
            reading = done.get(batch.program) or done[targets[0]]
            data = block.load(block.memory, sources, type.size, np.full(len(sources), thread), completion=reading)
            box[inside] = data.view(type.storage).ravel()
            box = _nearest_tf32(box) if rounds else box
            for target, barrier in barriers.items():
                addresses, threads = cluster.within(target, pieces), np.full(len(pieces), thread)
                target.block.store(target.block.shared, addresses, box, threads, completion=done[target])
                barrier.expect(-box.nbytes)
                for visited in {target, owners[target]} - {batch.program}:
                    visited.unit(cluster.Visits).note(done[target].column, done[target].column_time)

    return action


def _store(plan: Plan, reduction: str) -> Action:
    def action(batch: WarpBatch, mask: Mask) -> None:
        block, engine = batch.block, batch.program.unit(_Engine)
        for index in np.flatnonzero(batch.expand(mask)).tolist():
            type, elements, inside, pieces, _, flushes, _ = plan(batch, index)
            thread = int(batch.threads[index])
            store = _Store(
                Completion(block.clocks.warps, other_proxy=True), Completion(block.clocks.warps, other_proxy=True)
            )
            engine.groups.setdefault(thread, [[]])[-1].append(store)
            engine.unread[store.reading] = block.site
            box = block.load(block.shared, pieces, 16, np.full(len(pieces), thread), completion=store.reading)
            values, targets = box.view(type.storage).ravel()[inside], elements[inside]
            threads = np.full(len(targets), thread)
            if not reduction:
                block.store(block.memory, targets, values, threads, completion=store.writing)
            elif type.size < 4 and type.kind != "f" or type.kind == "f" and reduction not in _float_reductions(type):
                raise IllegalInstruction(f"a bulk reduction cannot {reduction} elements of type {type.name}")
            else:
                combine = combiner(reduction, type, flushes=flushes)
                block.update(block.memory, targets, combine, [values], threads, completion=store.writing)

    return action


def _float_reductions(type: Type) -> tuple[str, ...]:
    return ("add", "min", "max") if type.size == 2 else ("add",)


def _groups_of(batch: WarpBatch, mask: Mask) -> list[tuple[int, list[list[_Store]]]]:
    threads = set(select(batch.threads, mask).tolist())
    return [(thread, groups) for thread, groups in batch.program.unit(_Engine).groups.items() if thread in threads]


@instruction("cp.async.bulk.commit_group")
def commit(opcode: Opcode, texts: list[str], operands: Operands) -> Action:
    def action(batch: WarpBatch, mask: Mask) -> None:
        for _, groups in _groups_of(batch, mask):
            groups.append([])

    return action


@instruction("cp.async.bulk.wait_group")
def wait(opcode: Opcode, texts: list[str], operands: Operands) -> Action:
    """With `.read`, the source may be reused, but the data may not have reached global memory."""
    only_reads, pending = opcode.take("read"), literal(texts[0], U32)

    def action(batch: WarpBatch, mask: Mask) -> None:
        unread = batch.program.unit(_Engine).unread
        for thread, groups in _groups_of(batch, mask):
            stores = [store for group in groups[: -pending - 1] for store in group]
            done = [store.reading for store in stores if unread.pop(store.reading, None)]
            if not only_reads:
                done += [store.writing for store in stores]
                del groups[: -pending - 1]
            batch.block.clocks.complete([thread // WARP_SIZE], done)

    return action


@instruction("cp.async.bulk.prefetch")
def prefetch(opcode: Opcode, texts: list[str], operands: Operands) -> Action:
    opcode.ignore("tensor", "1d", "2d", "3d", "4d", "5d", "L2", "global", "tile", "L2::cache_hint")
    return lambda batch, mask: None


@instruction("tensormap.replace.tile")
def replace_field(opcode: Opcode, texts: list[str], operands: Operands) -> Action:
    opcode.need("b1024")
    fields = dict(tensor_map.FIELDS.fields or {})
    field, start = fields[opcode.need(*fields)][:2]
    type, space = opcode.type, take_space(opcode)
    start += (literal(texts[1], U32) if len(texts) == 3 else 0) * type.size
    if field.base != type.storage:
        raise opcode.unknown()
    address, value = operands.address(texts[0]), operands.reader(texts[-1], type)

    def action(batch: WarpBatch, mask: Mask) -> None:
        threads = select(batch.threads, mask)
        memory, addresses = locate(batch, space, select(address(batch.registers), mask), threads)
        batch.block.store(memory, addresses + start, select(value(batch.registers), mask), threads)
        if memory is batch.block.memory:
            batch.program.unit(_Engine).stale_maps.update(addresses.tolist())

    return action


@instruction("tensormap.cp_fenceproxy")
def publish_map(opcode: Opcode, texts: list[str], operands: Operands) -> Collective:
    opcode.ignore("global", "shared::cta", "tensormap::generic", "sync", "aligned", *ORDERINGS, *SCOPES)
    target, source = operands.address(texts[0]), operands.address(texts[1])

    def action(batch: WarpBatch, mask: Mask) -> None:
        block = batch.block
        for warp in batch.warps_of(mask):
            lanes, threads = batch.threads // WARP_SIZE == warp, np.full(len(_MAP_PIECES), warp * WARP_SIZE)
            address = batch.uniform(target, lanes)
            block.clocks.tick([warp])
            data = block.load(block.shared, batch.uniform(source, lanes) + _MAP_PIECES, 16, threads)
            block.store(block.memory, address + _MAP_PIECES, data, threads)
            block.clocks.tick([warp])
            batch.program.unit(_Engine).stale_maps.add(address)

    return Collective(action)


@instruction("fence.proxy.tensormap::generic")
def map_fence(opcode: Opcode, texts: list[str], operands: Operands) -> Action:
    opcode.ignore(*SCOPES)
    if opcode.need("acquire", "release") == "release":
        return lambda batch, mask: None
    address = operands.address(texts[0])

    def action(batch: WarpBatch, mask: Mask) -> None:
        batch.program.unit(_Engine).stale_maps.difference_update(select(address(batch.registers), mask).tolist())

    return action
