"""Chooses the schedule in which every TMA load and every gather is done by a producer, ahead of the other warps.

    for i:                       producer:                          consumer:
        a = tma_load(i)              for i:                             for i:
        use(a)              =>           s = reserve(channel)               s = acquire(channel)
                                         tma_copy(i, ring[s])               use(ring[s])
                                                                            release(channel)

In a persistent kernel it is already fetching the next tile during this one's epilogue. Loads that one op consumes share
a channel, and so do the loads of loops that run one after the other.
"""

from __future__ import annotations

from collections.abc import Iterator, Sequence

from tritium.backends.nvidia import nvg, tcgen05
from tritium.backends.nvidia.chips import chip_of
from tritium.backends.nvidia.passes import gather
from tritium.backends.nvidia.passes.channels import BarrierChannel, Barriers, slots_of
from tritium.backends.nvidia.passes.issuer import schedule_issuer, separate_operands
from tritium.backends.nvidia.passes.operand_channels import sole_buffer
from tritium.ir.core import Builder, Module, Op, Region, Value, erase_dead, register_pass
from tritium.ir.gpu import ttg
from tritium.ir.gpu.scheduling import Channel, Place, Schedule, Transfer, expand, ring_type
from tritium.ir.gpu.scheduling.prefetch import MOST_STAGES
from tritium.ir.tile import tt

SMALL_BYTES = 2048
"""A smaller tile travels with the one before it."""


@register_pass("nvidia-specialize-warps", takes=ttg.Phase.SELECTED)
def specialize_warps(module: Module, num_stages: int = 3, stage_limit: int = MOST_STAGES) -> None:
    """Schedules every TMA load and every gather in a role of its own, and every tcgen05 product in another."""
    kernel, barriers = tt.kernel_of(module), Barriers()
    erase_dead(kernel.body)
    issuer = ttg.Role(Region(), 1, "issuer", single_thread=True) if any(kernel.body.find(tcgen05.Dot)) else None
    if issuer:
        separate_operands(kernel)
    schedule = schedule_producer(kernel, barriers, num_stages, stage_limit, issuer)
    finish = schedule_issuer(schedule, issuer, kernel, barriers, num_stages, stage_limit) if issuer else None
    expand(schedule)
    if finish:
        for ring in dict.fromkeys(ring for sent in schedule.transfers if sent.receiver for ring in sent.channel.rings):
            Builder.after(finish).insert(ttg.LocalDealloc(ring))
    if not chip_of(module).has("warpgroups"):
        for release in kernel.body.find(nvg.Release):
            _follow_product(release)
    if barriers.buffer is not None:
        *_, consumer = kernel.body.find(ttg.Role)
        Builder.before(consumer.body.terminator).insert(ttg.LocalDealloc(barriers.buffer))


def _follow_product(release: nvg.Release) -> None:
    """No load moves past a release. Before a product, it would have all the operands in registers at once."""
    op = release.next if release.after_loads else None
    while op and not isinstance(op, ttg.Mma) and (op.is_pure or isinstance(op, ttg.LocalLoad | nvg.Release)):
        op = op.next
    if isinstance(op, ttg.Mma):
        release.move_after(op)


def schedule_producer(
    kernel: tt.Func, barriers: Barriers, num_stages: int, stage_limit: int, issuer: ttg.Role | None = None
) -> Schedule:
    """The tiles that only tcgen05 products read go straight to their `issuer`."""
    groups, schedule = _groups(kernel), Schedule()
    gathers = any(isinstance(load, tt.Load) for loads in groups for load in loads)
    producer = ttg.Role(Region(), nvg.GROUP_WARPS if gathers else 1, "producer", single_thread=not gathers)
    channels: dict[tuple[object, ...], dict[Channel, list[Region]]] = {}
    for loads in groups:
        slots, is_issued = slots_of(loads[0], num_stages, stage_limit), _issued_type(loads[0]) is not None
        types = tuple((_issued_type(load) or ring_type(load, 1)).with_slots(slots) for load in loads)
        region, is_gathered = loads[0].parent, any(isinstance(load, tt.Load) for load in loads)
        alike = channels.setdefault((is_gathered, is_issued, *types), {})
        free = (channel for channel, regions in alike.items() if _is_free(regions, region))
        channel = next(free, None) or BarrierChannel(types, barriers, is_gathered, is_issued)
        alike.setdefault(channel, []).append(region)
        schedule.send(Transfer(loads, channel, issuer if is_issued else None), Place(role=producer))
    return schedule


def _issued_type(load: Op) -> ttg.BufferType | None:
    """That of the buffer in which only tcgen05 products read a tile, if the producer can fill it."""
    type = sole_buffer(load)
    is_usual = type is ring_type(load, 1)
    return type if type and (is_usual or (isinstance(load, nvg.TmaLoad) and nvg.is_unswizzled(type))) else None


def _readers(value: Value) -> Iterator[Op]:
    """The ops that look at the contents of a tile, be it through a buffer."""
    for user in value.users:
        if isinstance(user, ttg.View | ttg.LocalAlloc | ttg.LocalLoad | tt.Trans):
            yield from _readers(user.result)
        else:
            yield user


def _groups(kernel: tt.Func) -> list[list[Op]]:
    groups: dict[object, list[Op]] = {}
    loads = dict.fromkeys(gather.produced(kernel.body))
    for region in dict.fromkeys(load.parent for load in loads):
        position = {op: index for index, op in enumerate(region)}
        latest: tuple[Op, int, bool] | None = None
        nested = 0  # The producer must not wait for an inner loop's consumers between the loads of one place.
        for op in region:
            nested += bool(op.regions)
            if op in loads:
                first = min(map(region.holder_of, _readers(op.result)), key=position.__getitem__)
                key = (first, nested, _issued_type(op) is not None)
                if op.result.type.nbytes < SMALL_BYTES and latest and latest[1:] == key[1:]:
                    key = latest
                groups.setdefault(latest := key, []).append(op)
    return list(groups.values())


def _is_free(users: Sequence[Region], region: Region) -> bool:
    """Whether no place of a channel is ever held while `region` runs, nor taken while one of `region`'s is."""
    return not any(
        other.owner.contains(region.terminator) or region.owner.contains(other.terminator) for other in users
    )
