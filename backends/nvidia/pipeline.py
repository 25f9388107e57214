"""The order of the passes that take the tile IR to the layout IR: analyse, plan, then build the plan."""

from __future__ import annotations

import dataclasses

from tritium.backends.nvidia import migration, nvg  # noqa: F401  (the first registers itself)
from tritium.backends.nvidia.chips import Chip
from tritium.backends.nvidia.explicit import pipeline as explicit
from tritium.backends.nvidia.lowering import kernel  # noqa: F401  (it registers the last pass)
from tritium.backends.nvidia.lowering.inline_asm import VOCABULARY
from tritium.backends.nvidia.options import NvidiaOptions
from tritium.backends.nvidia.passes.dealing import deal_programs
from tritium.backends.nvidia.passes.deferred_stores import defer_stores
from tritium.backends.nvidia.passes.estimate import Plan
from tritium.backends.nvidia.passes.issuer import look_ahead
from tritium.backends.nvidia.passes.kept_operands import keep_operands
from tritium.backends.nvidia.passes.multicast import multicast
from tritium.backends.nvidia.passes.overlap import overlap_products
from tritium.backends.nvidia.passes.pairs import pair_products
from tritium.backends.nvidia.passes.persistent import counts_on_block, make_persistent, may_see_hardware
from tritium.backends.nvidia.passes.plan import NvidiaPlanner
from tritium.backends.nvidia.passes.producer import specialize_warps
from tritium.backends.nvidia.passes.product_waits import schedule_wgmma
from tritium.backends.nvidia.passes.registers import divide_registers
from tritium.backends.nvidia.passes.scaled_mma import select_scaled_mma
from tritium.backends.nvidia.passes.scales import apply_scales, keep_scales
from tritium.backends.nvidia.passes.staged_stores import stage_stores
from tritium.backends.nvidia.passes.tensor_dots import select_tcgen05
from tritium.backends.nvidia.passes.tensor_memory import reserve_tensor_memory
from tritium.backends.nvidia.passes.tma import use_tma
from tritium.backends.nvidia.passes.wgmma import fence_proxies, orient_operands, select_wgmma
from tritium.ir.core import Module, Op
from tritium.ir.gpu import pipeline, ttg
from tritium.ir.gpu.accesses.annotate import annotate_accesses
from tritium.ir.gpu.accesses.assumed_alignment import assume_alignment
from tritium.ir.gpu.accesses.neighbours import join_neighbours
from tritium.ir.gpu.accesses.partial_vectors import widen_partial_vectors
from tritium.ir.gpu.accesses.single_effects import mark_single_effects
from tritium.ir.gpu.assignment.assign import assign_layouts
from tritium.ir.gpu.assignment.byte_pairs import pair_bytes
from tritium.ir.gpu.assignment.dots import select_dots
from tritium.ir.gpu.memory.operand_copies import copy_operands
from tritium.ir.gpu.scheduling.cache_hints import prefetch_to_cache
from tritium.ir.gpu.scheduling.clusters import split_programs
from tritium.ir.gpu.scheduling.cut_tiles import cut_tiles, note_cuts, settle_fusions
from tritium.ir.gpu.scheduling.early_loads import hoist_loads
from tritium.ir.gpu.scheduling.late_reductions import defer_reductions
from tritium.ir.gpu.scheduling.light_loops import unroll_light_loops
from tritium.ir.gpu.scheduling.load_batches import batch_loads
from tritium.ir.gpu.scheduling.partial_copies import widen_partial_copies
from tritium.ir.gpu.scheduling.prefetch import prefetch_loads
from tritium.ir.gpu.scheduling.small_programs import Fit, fit_warps, pack_programs
from tritium.ir.gpu.scheduling.split_sums import note_long_sum, split_sums
from tritium.ir.tile import rewrites, scf, tt


def to_layout_ir(source: Module, chip: Chip, options: NvidiaOptions) -> Module:
    if ttg.Explicit.find(source):
        return explicit.to_layout_ir(source, chip, options)
    if options.tile_pieces > 1:  # With less in each stage, more stages must be in flight.
        options = dataclasses.replace(options, num_stages=2 * options.num_stages)
    fit = _fit(source, chip, options)
    options = dataclasses.replace(options, num_warps=fit.warps)
    may_deepen = options.may_add_stage and any(map(scf.loop_around, source.body.find(tt.Dot)))
    planner = _planner(source.clone() if may_deepen else source, chip, options)
    if may_deepen and planner.runs_alone():
        deeper = _planner(source, chip, dataclasses.replace(options, num_stages=2))
        planner = deeper if deeper.choose()[0].stages > 1 else planner
    built = planner.run()
    if fit.shares_block:
        pack_programs(built)
    return built


def _fit(source: Module, chip: Chip, options: NvidiaOptions) -> Fit:
    fit = fit_warps(source, options.num_warps, chip)
    is_allowed = (
        options.may_add_warps and options.num_ctas == 1 if fit.warps > options.num_warps else options.may_narrow
    )
    return fit if is_allowed and not any(map(_counts_on_threads, source.body.walk())) else Fit(options.num_warps)


def _planner(source: Module, chip: Chip, options: NvidiaOptions) -> NvidiaPlanner:
    has_tiles = any(isinstance(op, tt.Dot | tt.DotScaled | tt.DescriptorAccess) for op in source.body.walk())
    may_add_roles = options.maxnreg is None and not any(map(counts_on_block, source.body.walk()))
    tries_tma = has_tiles and chip.has("tma") and options.use_tma and may_add_roles
    module = _analyse(source.clone() if tries_tma else source, chip, options, tries_tma)

    def build(plan: Plan) -> Module:
        gives_up_tma = planner.has_tma and not plan.uses_tma
        annotated = _analyse(source.clone(), chip, options, with_tma=False) if gives_up_tma else module.clone()
        return _build(annotated, chip, options, plan)

    planner = NvidiaPlanner(module, options, build, tries_tma)
    return planner


def _counts_on_threads(op: Op) -> bool:
    """Assembly that branches may wait there for other programs, which must then be resident."""
    is_suspect = isinstance(op, tt.InlineAsm) and (".shared" in op.asm or not op.pure and "bra" in op.asm)
    return may_see_hardware(op) or counts_on_block(op) or is_suspect


def _is_spread(module: Module) -> bool:
    return any(isinstance(op, ttg.Piece | ttg.Turns) for op in module.body.walk())


def _may_spread(module: Module, options: NvidiaOptions) -> bool:
    return options.may_spread and not (_is_spread(module) or any(map(may_see_hardware, module.body.walk())))


def _analyse(module: Module, chip: Chip, options: NvidiaOptions, with_tma: bool) -> Module:
    """Leaves only accesses through pointers, with their facts, and those of the copy engine."""
    if chip.has("scaled_mma") or (chip.has("tcgen05") and with_tma):
        keep_scales(module)
    rewrites.narrow_dots(module)
    pipeline.simplify(
        module, target=chip.target, warps=options.num_warps, keep_descriptors=with_tma, speculate=options.speculate
    )
    join_neighbours(module)
    defer_reductions(module)
    unroll_light_loops(module)
    mark_single_effects(module, vocabulary=VOCABULARY)
    if options.enable_fp_fusion:
        settle_fusions(module)
    if options.num_ctas > 1:
        split_programs(module, blocks=options.num_ctas)
    if options.tile_pieces > 1 and _may_spread(module, options):
        cut_tiles(module, pieces=options.tile_pieces)
    elif not (options.tile_pieces or options.split_sums) and chip.has("warpgroups") and _may_spread(module, options):
        note_cuts(module)
    for level in range(options.guess_alignment if options.speculate else 0):
        assume_alignment(module, stores=level > 0)
    if with_tma:
        use_tma(module, num_stages=options.num_stages, speculate=options.speculate)
    else:
        annotate_accesses(module, speculate=options.speculate)
    if chip.has("cp.async"):
        widen_partial_copies(module, num_stages=options.num_stages)
    return module


def _build(module: Module, chip: Chip, options: NvidiaOptions, plan: Plan) -> Module:
    pipeline.use_warps(module, warps=plan.warps)
    widen_partial_vectors(module)
    if _may_spread(module, options):
        (split_sums if options.split_sums else note_long_sum)(module)
    if plan.uses_tma and plan.may_persist and options.may_persist and not _is_spread(module):
        make_persistent(module)
    if chip.has("warpgroups"):
        select_wgmma(module)
    if chip.has("tcgen05") and plan.uses_tma:
        select_tcgen05(module)
    if chip.has("scaled_mma"):
        select_scaled_mma(module)
    apply_scales(module)
    if chip.has("ldmatrix"):
        pair_bytes(module)
    select_dots(module)

    if plan.uses_tma:
        specialize_warps(module, num_stages=options.num_stages, stage_limit=plan.stages)
    if plan.uses_tma and chip.has("multicast"):
        pair_products(module)
        multicast(module)
    if options.overlap:
        look_ahead(module)
    prefetch_loads(module, num_stages=options.num_stages, stage_limit=plan.stages)
    assign_layouts(module)
    orient_operands(module)

    hoist_loads(module)
    batch_loads(module)
    if chip.has("large_cache"):
        prefetch_to_cache(module)
    if options.overlap:
        overlap_products(module)
        keep_operands(module)
    schedule_wgmma(module)
    copy_operands(module)
    fence_proxies(module)
    stage_stores(module)
    if options.overlap:
        defer_stores(module)
    if (persistence := nvg.Persistent.find(module)) and persistence.is_uneven:
        deal_programs(module)
    reserve_tensor_memory(module)
    pipeline.place_in_shared(module)
    divide_registers(module)
    return module
