"""What a plan needs of a multiprocessor: estimated from the annotated tile IR, or measured on what was built of it."""

from __future__ import annotations

import functools
from collections import Counter
from collections.abc import Iterator
from typing import NamedTuple

from tritium.backends.nvidia import nvg
from tritium.backends.nvidia.chips import Chip, chip_of
from tritium.backends.nvidia.passes import gather, persistent
from tritium.backends.nvidia.passes.channels import slots_of
from tritium.backends.nvidia.passes.registers import Demand, blocks_in_shared, divide
from tritium.backends.nvidia.passes.scaled_mma import is_scaled_mma
from tritium.backends.nvidia.passes.scales import stored_factors, stored_operands
from tritium.backends.nvidia.passes.staged_stores import MAX_SLOTS, PIECE_BYTES, bytes_with_staging
from tritium.backends.nvidia.passes.tensor_dots import WARPS, tensor_dots
from tritium.backends.nvidia.passes.wgmma import ROWS, form_of, is_readable, reads_left_from_shared
from tritium.ir.core import Module, Op, Region, Value
from tritium.ir.gpu import ttg
from tritium.ir.gpu.assignment.dots import (
    READ_AGAIN_SHARE,
    Invariants,
    Operand,
    chained_dots,
    choose_instruction,
    has_room_for_operands,
    holders,
    is_invariant,
    warp_steps,
)
from tritium.ir.gpu.memory.allocate import lives_of
from tritium.ir.gpu.memory.estimate import Need, Timeline, peak_bytes
from tritium.ir.gpu.memory.registers import Pressure
from tritium.ir.gpu.scheduling.prefetch import copied_loads, stages_of
from tritium.ir.tile import scf, tt

_BARRIER_BYTES = 512
_MANY_DOTS = 4
"""A chunked delta rule has four, and is 17% faster with one place for each tile and twice the blocks."""
_ROWS_OF_LANES = 8
"""In an accumulator's layout, a warp's lanes hold so many rows at a time."""


class Plan(NamedTuple):
    warps: int
    stages: int
    """The most that any loop gets."""
    uses_tma: bool
    """And roles, without which there is no tcgen05 either."""
    may_persist: bool = True


class Usage(NamedTuple):
    shared: int
    """In bytes, if TMA stores get the least staging."""
    unstaged: int
    """And if they got none."""
    registers: Demand
    producer_warps: int
    """0 with no producer."""
    has_rows_for_two: bool
    """Whether every wgmma has rows enough for two warpgroups."""

    def resident_blocks(self, chip: Chip, warps: int) -> int:
        blocks = blocks_in_shared(chip, self.shared)
        return divide(warps, self.producer_warps > 1, self.registers, blocks).blocks if self.producer_warps else blocks


def measure(module: Module) -> Usage:
    info, products = ttg.KernelInfo.of(module), list(module.body.find(nvg.Wgmma))
    shared = unstaged = info.shared_bytes
    if any(module.body.find(nvg.TmaStore)):
        shared, unstaged = (bytes_with_staging(lives_of(module), slots) for slots in (info.warps, 0))
    producers = [1 if role.single_thread else role.warps for role in module.body.find(ttg.Role)][:-1]
    return Usage(shared, unstaged, Demand.of(module), sum(producers), all(op.c.type.shape[0] > ROWS for op in products))


class Estimator:
    """Reads the kernel once for each number of warps, so ask for those before the kernel changes."""

    def __init__(self, module: Module, num_stages: int, may_persist: bool, has_roles: bool) -> None:
        self.module, self.num_stages, self.kernel = module, num_stages, tt.kernel_of(module)
        self.timeline, self.chained = Timeline(self.kernel.body), chained_dots(module)
        self.produced = list(gather.produced(self.kernel.body))
        self.stores = list(self.kernel.body.find(nvg.TmaStore))
        self.issued = tensor_dots(module) if has_roles else []
        persistence = persistent.persistence_for(module) if may_persist and self.produced else None
        self.is_persistent, self.is_dealt = persistence is not None, persistence is not None and persistence.is_uneven
        self.holds_tiles_briefly = _are_held_briefly(self.produced)
        self.computes_on_tiles = any(map(_is_made_an_operand, self.produced))
        # Caches on the class would keep every kernel's module for ever.
        self.usage, self._dots = functools.cache(self._usage), functools.cache(self._find_dots)
        self._copied = functools.cache(self._find_copied)

    def _usage(self, plan: Plan) -> Usage:
        dots = self._dots(plan.warps, bool(self.issued) and plan.uses_tma and plan.warps in WARPS)
        rings = self._rings(plan)
        needs = [*rings.values(), *(need for tile, need in dots.buffers.items() if tile.op not in rings)]
        staging = list(self._staging(plan)) if plan.uses_tma else []
        has_producer = plan.uses_tma and bool(self.produced)
        barriers = _BARRIER_BYTES * has_producer
        gathers = any(isinstance(op, tt.Load) for op in self.produced)
        added = 0 if not has_producer else nvg.GROUP_WARPS if gathers else 1
        shared, unstaged = peak_bytes(needs + staging) + barriers, peak_bytes(needs) + barriers
        return Usage(shared, unstaged, dots.demand, added, dots.has_rows_for_two)

    def _find_dots(self, warps: int, has_issuer: bool) -> _Dots:
        return _Dots(self, warps, self.issued if has_issuer else [])

    def _find_copied(self, loop: scf.For, warps: int) -> list[Op]:
        return [*copied_loads(loop, warps * ttg.KernelInfo.of(self.module).lanes)]

    def _persists(self, plan: Plan) -> bool:
        return self.is_persistent and plan.may_persist

    def _rings(self, plan: Plan) -> dict[Op, Need]:
        rings = self._channels(plan) if plan.uses_tma else {}
        for loop in self.kernel.body.find(scf.For):
            if (stages := stages_of(loop, self.num_stages, plan.stages)) > 1:
                for load in (*self._copied(loop, plan.warps), *(op for op in self.produced if op.parent is loop.body)):
                    rings.setdefault(load, self.timeline.throughout(loop, stages * load.result.type.nbytes))
        return rings

    def _channels(self, plan: Plan) -> dict[Op, Need]:
        """They live from the start. Loops that run one after the other share those of a kind."""
        rings: dict[Op, Need] = {}
        owners: dict[tuple[object, ...], Op] = {}
        seen: Counter[tuple[Region, object]] = Counter()
        for load in self.produced:
            slots = slots_of(load, self.num_stages, plan.stages)
            kind = load.result.type, slots, isinstance(load.parent.owner, scf.For)
            seen[load.parent, kind] += 1
            owner = owners.setdefault((kind, seen[load.parent, kind]), load)
            readers = [user for value in _views(load.result) for user in value.users]
            last = max(self.timeline.end_of(ttg.outside_loops(op)) for op in (load, *readers))
            rings[load] = Need(0, 0, 0)
            rings[owner] = Need(slots * load.result.type.nbytes, 0, self.timeline.end if self._persists(plan) else last)
        return rings

    def _staging(self, plan: Plan) -> Iterator[Need]:
        """Stores of one size share theirs."""
        starts: dict[int, Need] = {}
        for store in self.stores:
            first = 0 if self._persists(plan) else self.timeline.position[ttg.outside_loops(store)]
            size = min(store.value.type.nbytes, plan.warps * PIECE_BYTES)
            starts.setdefault(min(store.value.type.nbytes, MAX_SLOTS * size), Need(size, first, self.timeline.end))
        yield from starts.values()


def _is_made_an_operand(load: Op) -> bool:
    """Whether the threads compute a dot's operand from a tile that a loop loads."""
    if not isinstance(load.parent.owner, scf.For) or load.result.type.rank < 2:
        return False
    computed = {user for view in _views(load.result) for user in view.users if user.is_elementwise}
    pending = list(computed)
    while pending:
        for value in pending.pop().results:
            if any(isinstance(user, tt.Dot) and value in (user.a, user.b) for user in value.users):
                return True
            later = {user for user in value.users if user.is_elementwise or isinstance(user, tt.Rearrange)} - computed
            computed |= later
            pending += later
    return False


def _are_held_briefly(loads: list[Op]) -> bool:
    """Whether the tiles of each loop go to many dots, and none to more than one. Their other operands are computed."""
    dots: dict[Op, set[Op]] = {}
    for load in (load for load in loads if isinstance(load.parent.owner, scf.For)):
        readers = {user for view in _views(load.result) for user in view.users if isinstance(user, tt.Dot)}
        if len(readers) > 1 or any(Operand(dot.a).is_loaded and Operand(dot.b).is_loaded for dot in readers):
            return False
        dots.setdefault(load.parent.owner, set()).update(readers)
    return min(map(len, dots.values()), default=0) >= _MANY_DOTS


def _views(tile: Value) -> Iterator[Value]:
    yield tile
    for user in tile.users:
        yield from _views(user.result) if isinstance(user, tt.Trans | tt.Reshape) else ()


class _Dots(Pressure):
    """Where the operands of each dot will be, with so many warps, and so how many elements a thread will hold."""

    def __init__(self, estimator: Estimator, warps: int, issued: list[tt.Dot]) -> None:
        super().__init__()
        self._warps, self._info = warps, ttg.KernelInfo.of(estimator.module)
        self._copies: dict[Value, int] = {}
        """Of an operand, how many threads hold each element: none if it is read where it is needed."""
        self._readers: dict[Value, list[Op]] = {}
        self._read_early: set[Value] = set()
        self._is_roomy, self._invariants = has_room_for_operands(estimator.module), Invariants(estimator.module)
        self._has_producer = bool(estimator.produced)
        self._may_read_again = has_room_for_operands(estimator.module, READ_AGAIN_SHARE)
        body, totals, computes_operand, rows = estimator.kernel.body, [], False, []
        for dot in body.find(tt.Dot):
            is_chained = dot in estimator.chained
            form = form_of(dot, warps, is_chained) if chip_of(estimator.module).has("warpgroups") else None
            if dot in issued or (is_scaled_mma(dot) and chip_of(estimator.module).has("scaled_mma")):
                self._copies.update({dot.a: 0, dot.b: 0})
                in_tensor_memory = (
                    dot in issued and is_chained and not (stored_factors(dot) or Operand(dot.a).is_loaded)
                )
                for value in stored_operands(dot)[in_tensor_memory:]:
                    self._stage(Operand(value), True, dot)
            elif form is None:
                self._by_warps(dot, is_chained)
            else:
                computes_operand |= self._by_groups(dot, form == "transposed")
                totals.append(dot.result)
                rows.append(dot.c.type.shape[form == "transposed"])
        self._has_dots = bool(self._copies or totals)
        timeline = estimator.timeline
        self.buffers = {
            tile: timeline.staged(tile, ops, tile in self._read_early) for tile, ops in self._readers.items()
        }
        at_products = self.peak_at_products(body) if self._has_dots else 0
        self.demand = Demand(at_products, self.peak(body), max(map(self.of, totals), default=0), computes_operand)
        self.has_rows_for_two = all(count > ROWS for count in rows)

    def elements(self, value: Value) -> int:
        is_row = self._has_dots and sum(size > 1 for size in value.type.shape) == 1
        holders = self._warps * (_ROWS_OF_LANES if is_row else self._info.lanes)
        return -(-value.type.size * self._copies.get(value, 1) // holders)

    def _stage(self, operand: Operand, as_loaded: bool, dot: Op) -> None:
        self._readers.setdefault(operand.source if as_loaded else operand.value, []).append(dot)
        self._copies.update(dict.fromkeys(_views(operand.source if as_loaded else operand.value), 0))

    def _by_groups(self, dot: tt.Dot, is_transposed: bool) -> bool:
        """Gives whether the left operand is in registers."""
        a, b = Operand(dot.a), Operand(dot.b)
        if is_transposed:
            self._stage(a, True, dot)
            return True
        self._stage(b, is_readable(b, 0), dot)
        if in_shared := reads_left_from_shared(dot):
            self._stage(a, is_readable(a, 1), dot)
        return not in_shared

    def _by_warps(self, dot: tt.Dot, is_chained: bool) -> None:
        row, _ = choose_instruction(dot, self._info.chip.instructions())
        steps = warp_steps(dot, row, self._warps, is_chained) if row else ()
        for side, value in enumerate((dot.a, dot.b), 1):
            operand, is_kept = Operand(value), is_invariant(value, dot)
            is_large = self._invariants.would_spill(value, dot, holders(steps, side), self._warps * self._info.lanes)
            is_read_again = self._may_read_again and is_large and operand.is_loaded
            is_kept, is_read_in_pieces = is_kept and not is_read_again, is_read_again and not self._has_producer
            if not row and self._is_roomy:
                self._stage(operand, True, dot)
            elif operand.is_loaded:
                self._stage(operand, True, dot)
                self._read_early.update([operand.source] * (is_kept or not is_invariant(value, dot)))
            if row and not is_read_in_pieces and (is_kept or side == 1 or not operand.is_loaded):
                self._copies[value] = holders(steps, side)
