"""Hands accesses to the tensor copy engine: those through descriptors, and the plain pointers around a loop of dots.

    %t = tt.load %pointers, %mask      =>      %m = nvg.tensor_map {array = 0}
                                               %t = nvg.tma_load %m [%indices]

The engine's accesses are not ordered with the threads' own, so a load must be of memory that the kernel leaves alone
until its epilogue, and a store or an atomic sum must be to an argument that only the engine touches.
"""

from __future__ import annotations

from collections.abc import Iterable

from tritium.backends.nvidia import nvg
from tritium.backends.nvidia.chips import chip_of
from tritium.backends.nvidia.passes.dependencies import producer_can_compute
from tritium.backends.nvidia.passes.gather import can_gather, tables_of
from tritium.backends.nvidia.passes.scales import stored_operands
from tritium.backends.nvidia.passes.tensor_maps import (
    ALIGNMENT,
    DescriptorWrite,
    MappedTile,
    map_descriptor,
    map_pointers,
)
from tritium.backends.nvidia.passes.wgmma import ROWS
from tritium.ir.core import Builder, Effect, Module, Op, Region, Remark, Value, bf16, f16, f32, register_pass
from tritium.ir.gpu import ttg
from tritium.ir.gpu.accesses.annotate import annotate, annotate_accesses
from tritium.ir.gpu.accesses.masks import apply_other, fills_with_zeros
from tritium.ir.gpu.accesses.ordering import Writes, may_alias, synchronises
from tritium.ir.gpu.assignment.dots import Operand
from tritium.ir.gpu.assignment.preferences import ties
from tritium.ir.gpu.scheduling.prefetch import stages_of
from tritium.ir.tile import rewrites, scf, tt
from tritium.ir.tile.access import AccessAnalysis
from tritium.ir.tile.access.assumptions import assume
from tritium.ir.tile.folds.control import most_trips
from tritium.ir.tile.pipeline import clean_up

MAX_WARPS = 16
"""A block has at most 32 warps, and the producer needs room."""
GATHERING_WARPS = (4, 8)
"""With more, no registers are left for a producer that holds addresses."""
MIN_BYTES = 1024
"""A smaller tile of pointers is not worth a channel."""
MIN_LOOP_BYTES = 8192
"""With less in an iteration, the handshakes cost more than the threads' own copies."""
MIN_TOTAL_BYTES = 32768
"""A loop that is known to move less than this is over before a producer has made up for its start."""


@register_pass("nvidia-use-tma", takes=ttg.Phase.SIMPLE, leaves=ttg.Phase.ANNOTATED)
def use_tma(module: Module, num_stages: int = 3, speculate: bool = True) -> None:
    """Annotates the accesses, as `annotate-accesses` does, and lowers the descriptors that the engine cannot serve."""
    kernel, info = tt.kernel_of(module), ttg.KernelInfo.of(module)
    analysis = AccessAnalysis(kernel, speculate)
    annotate(analysis)
    may_gather = info.warps in GATHERING_WARPS and info.blocks == 1
    tiles = _choose(analysis, num_stages, may_gather, chip_of(module).has("tcgen05")) if info.warps <= MAX_WARPS else {}
    assume(module, analysis.guards)
    arrays = list(dict.fromkeys(mapped.array for mapped in tiles.values()))
    if arrays:
        nvg.Arrays(tuple(arrays)).attach(module)
    stores = [op for op in tiles if op.effects & Effect.WRITE]
    for op, mapped in tiles.items():
        conditions = [mapped.array.is_valid(), *mapped.guards]
        if op in stores:  # The engine writes whole 16-byte chunks.
            conditions.append((mapped.array.shape[-1] * _stored(op).type.itemsize % ALIGNMENT).eq(0))
        assume(module, conditions, "use_tma")
        in_loop = scf.loop_around(op) is not None
        ordered = in_loop or any(other is not op and may_alias(op, other) for other in stores)
        _replace(op, mapped, arrays.index(mapped.array), ordered)
    for op in tiles:
        op.erase()
    if tiles:
        clean_up(module)
    if any(module.body.find(tt.MakeTensorDesc)):
        rewrites.lower_descriptors(module)
        clean_up(module)
        annotate_accesses.function(module, speculate)


def _choose(analysis: AccessAnalysis, num_stages: int, may_gather: bool, has_issuer: bool) -> dict[Op, MappedTile]:
    """Also marks the loads that are to be gathered."""
    kernel = analysis.function
    ops, refused = list(kernel.body.walk()), set[Op]()
    # The consumers have received every tile before they get to what follows the last of these.
    takers = [op for op in ops if isinstance(op, tt.Dot | tt.DescriptorLoad)]
    dots = [op for op in takers if isinstance(op, tt.Dot)]
    writes = Writes(kernel.body, until=kernel.body.holder_of(takers[-1]) if dots else None)
    # Not so if the tiles go to an issuer: a persistent kernel's own warps wait for that only when they need a sum.
    overtaking = [op for op in ops if has_issuer and not op.regions and op.effects & Effect.WRITE]

    def find(op: Op) -> MappedTile | None:
        if isinstance(op, tt.DescriptorLoad | DescriptorWrite):
            mapped = map_descriptor(op, analysis)
        else:
            assert isinstance(op, tt.Access)
            mapped = map_pointers(op, analysis)
        if not isinstance(mapped, str) and not op.effects & Effect.WRITE:
            if not writes.spare(op) or any(may_alias(op, write) for write in overtaking):
                mapped = "the kernel may change what it reads"
            elif not producer_can_compute(mapped.inputs, op, kernel):
                mapped = "its place depends on what the kernel computes"
        if isinstance(mapped, str):
            Remark.update(op, missed=f"not done by TMA: {mapped}")
            refused.add(op)
            return None
        return mapped

    def found(candidates: list[Op]) -> dict[Op, MappedTile]:
        return {op: mapped for op in candidates if (mapped := find(op))}

    loads = found([op for op in ops if isinstance(op, tt.Load) and _is_large(op.result) and _feeds_dot(op.result)])
    sources = [(dot, Operand(value).source.op) for dot in dots for value in stored_operands(dot)[:2]]
    missed = {op: dot for dot, op in sources if isinstance(op, tt.Load) and op in refused}
    in_loops = [op for op in missed if may_gather and isinstance(op.parent.owner, scf.For)]
    gathers = [op for op in in_loops if missed[op].a.type.shape[0] >= ROWS and can_gather(op, kernel)]
    # The producer needs a gather's tables in its own registers.
    gathers = [op for op in gathers if not any(table in loads or table in missed for table in tables_of(op))]
    # A loop in which the consumers have to copy one operand themselves gains nothing from a producer.
    mixed = {op.parent for op in missed if op not in gathers} - {kernel.body}
    loads = {op: mapped for op, mapped in loads.items() if op.parent not in mixed}
    gathers = [op for op in gathers if op.parent not in mixed]
    described = found([op for op in ops if isinstance(op, tt.DescriptorLoad)])
    regions = {op.parent for op in (*loads, *gathers)}
    if not any(_is_worth_a_producer(region, [*loads, *gathers, *described], num_stages) for region in regions):
        loads, gathers = {}, []
    for load in gathers:
        apply_other(load)
        nvg.ForProducer().attach(load)
    # What else those loops load may as well come along, and spare the consumers its latency and its registers.
    bodies = {op.parent for op in (*loads, *gathers) if isinstance(op.parent.owner, scf.For)}
    others = [op for body in bodies for op in body if isinstance(op, tt.Load) and op not in refused]
    taken = {*loads, *(table for load in gathers for table in tables_of(load))}
    loads |= found([op for op in ops if op in others and op not in taken and op.result.type.shape])
    loads |= described
    if any(map(synchronises, ops)):
        return loads
    stores = [op for op in ops if isinstance(op, tt.Store | tt.DescriptorStore) or _only_adds(op)]
    products = [op for op in stores if (loads or gathers) and _is_large(_stored(op)) and _comes_from_dot(_stored(op))]
    sent = found([op for op in stores if isinstance(op, DescriptorWrite) or op in products])
    while True:
        rest = [op for op in ops if not op.regions and op.effects & (Effect.READ | Effect.WRITE) and op not in sent]
        safe = {op: mapped for op, mapped in sent.items() if not any(may_alias(op, other) for other in rest)}
        if len(safe) == len(sent):
            return loads | sent
        sent = safe


def _only_adds(op: Op) -> bool:
    """Whether `op` is an atomic sum of floats that asks for no more than the engine gives: no old value, no order."""
    if isinstance(op, tt.AtomicRMW):
        is_plain = op.kind == "fadd" and op.sem == "relaxed" and op.scope != "sys" and not op.result.users
    else:
        is_plain = isinstance(op, tt.DescriptorReduce) and op.kind == "add"
    return is_plain and _stored(op).type.element in (f16, bf16, f32)


def _is_worth_a_producer(body: Region, loads: Iterable[Op], num_stages: int) -> bool:
    loop, tiles = body.owner, (op.result.type for op in loads if op.parent is body)
    if not isinstance(loop, scf.For) or stages_of(loop, num_stages) < 2:
        return False
    size = sum(tile.nbytes for tile in tiles)
    return size >= MIN_LOOP_BYTES and (scf.loop_around(loop) is not None or size * most_trips(loop) >= MIN_TOTAL_BYTES)


def _is_large(tile: Value) -> bool:
    return tile.type.rank >= 2 and tile.type.bits >= 8 and tile.type.nbytes >= MIN_BYTES


def _feeds_dot(value: Value) -> bool:
    seen, pending = {value}, [value]
    while pending:
        value = pending.pop()
        for user in value.users:
            if isinstance(user, tt.Dot | nvg.Scaled) and value in user.operands[: 1 + isinstance(user, tt.Dot)]:
                return True
            if isinstance(user, tt.Trans | tt.Reshape | tt.Join) or user.is_elementwise:
                pending += [result for result in user.results if result not in seen]
                seen.update(user.results)
    return False


def _comes_from_dot(value: Value) -> bool:
    seen: set[Value] = set()
    pending = [value]
    while pending:
        if (value := pending.pop()) not in seen and value.type.rank >= 2:
            seen.add(value)
            op = value.op or value.region.owner
            if isinstance(op, tt.Dot):
                return True
            pending += op.operands if op.is_elementwise or isinstance(op, tt.Trans) else ()
            pending += [other for group in ties(op) if value in group for other in group]
    return False


def _stored(op: Op) -> Value:
    assert isinstance(op, tt.Store | tt.AtomicRMW | DescriptorWrite)
    return op.value


def _replace(op: Op, mapped: MappedTile, array: int, ordered: bool) -> None:
    if isinstance(op, tt.Load) and not fills_with_zeros(op):
        apply_other(op)
    b = Builder.before(op)
    map, indices = b(nvg.TensorMap(array)), mapped.indices(b)
    is_transposed = mapped.order != tuple(sorted(mapped.order))
    access: Op
    if isinstance(op, tt.Load | tt.DescriptorLoad):
        tile = op.result.type.with_shape([op.result.type.shape[dim] for dim in mapped.order])
        access = b.insert(nvg.TmaLoad(map, indices, tile, op.evict))
        whole_rows = (1,) * (tile.rank - 1) + (tile.shape[-1],)
        ttg.AccessFacts(whole_rows, whole_rows).attach(access)
        back = tuple(mapped.order.index(dim) for dim in range(tile.rank))
        op.result.replace_with(b(tt.Trans(access.result, back)) if is_transposed else access.result)
    else:
        value = b(tt.Trans(_stored(op), mapped.order)) if is_transposed else _stored(op)
        access = b.insert(nvg.TmaStore(map, indices, value, None, ordered, adds=(adds := _only_adds(op))))
        Remark.add(access, "added by TMA" if adds else "stored by TMA")
    ttg.AccessFacts.update(access, groups=ttg.AccessFacts.of(op).groups)
