"""The rules of the layout IR that concern more than one op. Each holds from some phase on."""

from __future__ import annotations

import itertools

from tritium.ir.core import Fact, Module, Op, Type, Value
from tritium.ir.gpu.chips import SHARED_MEMORY
from tritium.ir.gpu.layouts import Layout, log2, redundant
from tritium.ir.gpu.ttg.aliases import PASSING, aliases_of, buffer_users, made_from, may_write
from tritium.ir.gpu.ttg.buffers import BufferType, LocalAlloc, LocalDealloc, LocalStore, Slot, buffer_type
from tritium.ir.gpu.ttg.constraints import tensors
from tritium.ir.gpu.ttg.copies import AsyncCommit, AsyncCopy
from tritium.ir.gpu.ttg.explicit import Explicit, Remote
from tritium.ir.gpu.ttg.facts import AccessFacts, Allocation, IndependentIterations
from tritium.ir.gpu.ttg.kernel import KernelInfo, Phase
from tritium.ir.gpu.ttg.lives import lives
from tritium.ir.gpu.ttg.roles import Role, role_of
from tritium.ir.gpu.ttg.tile_constraints import constraints_of
from tritium.ir.gpu.ttg.tokens import Arrival, Fill
from tritium.ir.tile import arith, flow, scf, tt

_HINTS = ("tt.", "llvm.", "function")
"""What the kernel's author said, under the names that it has in the tile IR."""


def verify_kernel(module: Module, info: KernelInfo) -> None:
    ops, is_explicit = list(module.body.walk()), Explicit.find(module) is not None
    for op in (module, *ops):
        for key, value in op.attrs.items():
            if not isinstance(value, Fact):
                op.require(key.startswith(_HINTS), f"has {key!r}, which is no fact and no hint")
    is_annotated, is_selected, is_laid_out = (
        p <= info.phase for p in (Phase.ANNOTATED, Phase.SELECTED, Phase.LAID_OUT)
    )
    for type, first in {result.type: op for op in reversed(ops) for result in op.results}.items():
        first.require(not type.size & type.size - 1, "gives a size that is no power of two")
    for op in ops:
        if is_annotated and isinstance(op, (tt.Access, AsyncCopy)):
            AccessFacts.of(op)
        op.require(not (is_selected and isinstance(op, tt.Dot)), "has been given no instruction")
        for value in _defined(op):
            if isinstance(value.type, BufferType):
                _verify_buffer(op, value, info)
    if is_laid_out:
        warps = {op: role.warps for role in module.body.find(Role) for op in role.body.walk()}
        seen: set[tuple[Type, int]] = set()
        for op in ops:
            for value in _defined(op):
                if value.type.shape and (spread := (value.type, warps.get(op, info.warps))) not in seen:
                    seen.add(spread)
                    _verify_layout(op, *spread, info)
            _verify_constraints(op, info, is_explicit)
        if info.blocks > 1 and not is_explicit:
            _verify_blocks_apart([op for op in ops if isinstance(op, tt.Access)])
    _verify_lives(ops, is_explicit)
    if Phase.ALLOCATED <= info.phase:
        _verify_allocations(module, info)


def _defined(op: Op) -> list[Value]:
    return [*op.results, *(arg for region in op.regions for arg in region.args)] if op.regions else op.results


def _verify_layout(op: Op, type: Type, warps: int, info: KernelInfo) -> None:
    layout = type.layout
    op.require(isinstance(layout, Layout), "gives a tensor that has no layout")
    op.require(layout.shape == type.shape, "gives a tensor whose layout has another shape")
    is_shared = (len(layout.lanes), len(layout.warps)) == (log2(info.lanes), log2(warps))
    op.require(is_shared, f"gives a tensor that is not spread over {warps} warps of {info.lanes} lanes")
    is_spread = len(layout.blocks) in (0, log2(info.blocks))
    op.require(is_spread, f"gives a tensor that is not spread over the kernel's {info.blocks} blocks")
    op.require(not (flaw := layout.flaw), f"gives a tensor whose layout {flaw}")


def _verify_constraints(op: Op, info: KernelInfo, is_explicit: bool) -> None:
    values, constraints = (*op.operands, *op.results), constraints_of(op)
    constraints.verify(op)
    layouts = [value.type.layout for value in tensors(values)]
    placements = [value.type.placement for value in values if isinstance(value.type, BufferType)]
    if not constraints.any_buffers:
        op.require(all(p.is_plain for p in placements), "cannot take a buffer that is padded, sliced or spread")
    if not constraints.any_bases and Phase.ALLOCATED <= info.phase:
        op.require(all(layout.is_plain for layout in layouts), "needs plain layouts, which --convert-to-plain gives")
    if layouts and any(layout.blocks for layout in (*layouts, *placements)):
        keeps_to_blocks = constraints.keeps_to_blocks
        op.require(keeps_to_blocks, "cannot take a tensor that is spread over blocks")
        if not (Remote.find(op) or is_explicit and not Phase.ALLOCATED <= info.phase):  # Left to `cross-blocks`.
            op.require(keeps_to_blocks and keeps_to_blocks(), "would move data between blocks, which is not supported")


def _verify_blocks_apart(accesses: list[tt.Access]) -> None:
    """A barrier orders only its own block, so no block may touch global memory that another of its program writes."""
    for earlier, later in itertools.combinations_with_replacement(accesses, 2):
        layouts = [op.ptr.type.layout for op in (earlier, later)]
        first, second = AccessFacts.of(earlier), AccessFacts.of(later)
        if not any(layout and layout.blocks for layout in layouts) or type(earlier) is type(later) is tt.Load:
            continue
        if first.groups is not None and second.groups is not None and set(first.groups).isdisjoint(second.groups):
            continue
        loops = [op for op in scf.loops_around(earlier) if op.contains(later) and not IndependentIterations.find(op)]
        is_fresh = not loops or len(loops) == 1 and first.streaming and second.streaming
        is_own = earlier.ptr is later.ptr and first.distinct and second.distinct and not redundant(layouts[0].blocks)
        is_apart = is_fresh and (earlier is later or is_own)
        later.require(is_apart, f"may meet another block's '{earlier.name}' in memory, and nothing orders blocks")


def _verify_buffer(op: Op, buffer: Value, info: KernelInfo) -> None:
    type = buffer_type(buffer)
    op.require(isinstance(op, LocalAlloc | arith.Poison) or made_from(buffer), "gives a buffer that nothing allocated")
    op.require(type.slots > 0, "gives a buffer without slots")
    op.require(not (flaw := type.placement.flaw), f"gives a buffer whose layout {flaw}")
    is_spread = len(type.placement.blocks) in (0, log2(info.blocks))
    op.require(is_spread, f"gives a buffer that is not spread over the kernel's {info.blocks} blocks")
    op.require(info.chip.capacity(type.space), f"gives a buffer in {type.space.name}, which {info.target} lacks")


def _verify_lives(ops: list[Op], is_explicit: bool) -> None:
    position = {op: index for index, op in enumerate(ops)}
    is_counted_by_hand = is_explicit or any(isinstance(op, AsyncCommit) and not op.results for op in ops)
    for allocation in (op for op in ops if isinstance(op, LocalAlloc)):
        buffer, loops = allocation.result, scf.loops_around(allocation)
        users = [user for user in buffer_users(buffer) if not isinstance(user, PASSING)]
        for alias in aliases_of(buffer):
            for user in alias.users:
                # Each iteration's buffer has the same bytes, so the next would overwrite the one that is carried.
                is_carried = isinstance(user, scf.Yield) and user.parent.owner in loops
                allocation.require(not is_carried, "is carried round the loop that it is in; allocate it before that")
                is_written = isinstance(user, LocalStore | Fill) and may_write(user, alias)
                user.require(not (allocation.src and is_written), "needs a managed buffer")
        for end in (user for user in users if isinstance(user, LocalDealloc)):
            end.require(scf.loops_around(end) == loops, "ends, in a loop, a buffer that was allocated before it")
            for user in users:
                is_beside = len({role_of(user), role_of(end)} - {None}) == 2  # Only their channel orders roles.
                user.require(is_beside or position[user] <= position[end], "uses a buffer after its ttg.local_dealloc")
        if any(isinstance(user, Fill) for user in users) and not is_counted_by_hand:
            for alias in aliases_of(
                buffer, lambda user: not (isinstance(user, Slot) and _has_arrived(user.slot, set()))
            ):
                for user in alias.users:
                    is_reader = not isinstance(user, (LocalDealloc, *PASSING))
                    is_reader &= not (isinstance(user, Fill) and user.filled is alias)
                    user.require(
                        not is_reader, "reads a buffer that is filled asynchronously, in a slot that no wait gave"
                    )


def _has_arrived(slot: Value, seen: set[Value]) -> bool:
    if slot in seen or isinstance(slot.op, Arrival):
        return True
    passed = flow.slot_of(slot)
    return passed is not None and all(_has_arrived(source, seen | {slot}) for source in passed.sources)


def _verify_allocations(module: Module, info: KernelInfo) -> None:
    needs = lives(module, info.chip.scratch_bytes)
    for life in needs:
        place = Allocation.of(life.op)
        life.op.require(place.size >= life.size, f"needs {life.size} bytes, but has {place.size}")
        life.op.require(
            place.offset % life.alignment == 0 or not isinstance(life.op, LocalAlloc),
            f"must be aligned to {life.alignment} bytes",
        )
        reserved, capacity = info.bytes_in(life.space), info.chip.capacity(life.space)
        life.op.require(place.bytes.stop <= reserved, f"lies beyond the kernel's {reserved} bytes")
        fits = life.space == SHARED_MEMORY or reserved <= capacity
        life.op.require(fits, f"is in {reserved} bytes of {life.space.name}, but {info.target} has {capacity}")
    for earlier, later in itertools.combinations(needs, 2):
        a, b = (Allocation.of(life.op).bytes for life in (earlier, later))
        is_apart = not earlier.meets(later) or a.stop <= b.start or b.stop <= a.start
        later.op.require(is_apart, f"shares bytes with a '{earlier.op.name}' that is still live")
