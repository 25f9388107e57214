"""The stages: the order of the passes that lead to the layout IR, and the steps from there to a code object."""

from __future__ import annotations

import dataclasses

from tritium.backends import Compilation, folding
from tritium.backends.amd import (
    explicit,
    migration,  # noqa: F401  (it registers itself)
    passes,
    toolchain,
)
from tritium.backends.amd.chips import CHIPS, chip_named, chip_of
from tritium.backends.amd.grid import max_grid
from tritium.backends.amd.lowering import AmdThread, patterns
from tritium.backends.amd.lowering.inline_asm import VOCABULARY
from tritium.backends.amd.options import AmdOptions, switches
from tritium.backends.amd.passes.plan import AmdPlanner, Plan
from tritium.backends.launch import Launch, own_parameters
from tritium.ir.core import Module, register_pass
from tritium.ir.core.facts import Output
from tritium.ir.gpu import ttg
from tritium.ir.gpu.accesses.annotate import annotate_accesses
from tritium.ir.gpu.accesses.assumed_alignment import assume_alignment
from tritium.ir.gpu.accesses.single_effects import mark_single_effects
from tritium.ir.gpu.assignment.assign import assign_layouts
from tritium.ir.gpu.assignment.dots import select_dots
from tritium.ir.gpu.pipeline import place_in_shared, simplify, use_warps
from tritium.ir.gpu.scheduling.prefetch import prefetch_loads
from tritium.ir.llvm.thread import lower
from tritium.ir.tile import tt
from tritium.ir.tile.clock import Clock


def make_ttgir(module: Module, compilation: Compilation[AmdOptions]) -> Module:
    options = compilation.options
    if ttg.Explicit.find(module):
        return explicit.to_layout_ir(module, options)
    if options.speculate:
        passes.assume_whole_vectors(module)
    chip, size = chip_named(str(options.arch)), options.matrix_instr_nonkdim
    passes.select_scaled_dots(module, arch=chip.name, warps=options.num_warps, matrix_instr_nonkdim=size)
    passes.divide_unsigned(module)
    simplify(module, target=chip.target, warps=options.num_warps, speculate=options.speculate)
    passes.cut_deep_dots(module)
    if options.speculate and options.guess_alignment:
        assume_alignment(module)
    if options.buffer_accesses:
        passes.measure_reaches(module)
    mark_single_effects(module, vocabulary=VOCABULARY)
    annotate_accesses(module, speculate=options.speculate)
    return AmdPlanner(module, options, lambda plan: _build(module.clone(), options, plan)).run()


def _is_scalar(module: Module) -> bool:
    """Whether further waves would only repeat the first, and have it wait for them at barriers."""
    ops = list(module.body.walk())
    return not any(isinstance(op, tt.Opaque | Clock) or any(result.type.shape for result in op.results) for op in ops)


def _build(module: Module, options: AmdOptions, plan: Plan) -> Module:
    use_warps(module, warps=1 if _is_scalar(module) and not options.plain_launch else options.num_warps)
    passes.choose_instructions(module, matrix_instr_nonkdim=options.matrix_instr_nonkdim, kpack=options.kpack)
    select_dots(module, stage_operands=plan.stages > 0)
    if plan.stages:
        passes.stage_scaled_operands(module)
    if plan.spends_lds:
        passes.stage_computed_operands(module)
    if plan.stages > 1:
        passes.repeat_lookups(module, num_stages=options.num_stages)
    if plan.copies:
        passes.copy_operands(module, num_stages=options.num_stages, stage_limit=plan.stages)
    if plan.spends_lds:
        passes.stage_both_ways(module)
    passes.load_operands_in_patches(module)
    if plan.stages > 1:
        prefetch_loads(module, num_stages=options.num_stages)
        passes.prefetch_lookups(module, num_stages=options.num_stages)
        passes.schedule_loops(module)
    passes.share_weights(module)
    assign_layouts(module)
    if plan.spends_lds:
        passes.reread_operands(module)
    passes.delay_loads(module, waves_per_eu=options.waves_per_eu)
    passes.place_operands(module)
    passes.mark_read_only_loops(module)
    passes.mark_last_loads(module)
    passes.buffer_loops(module, num_stages=options.num_stages, stage_limit=plan.stages)
    place_in_shared(module, once_allocated=passes.separate_scratch)
    if options.ping_pong:
        passes.take_turns(module)
    passes.unroll_steady_states(module, waves_per_eu=options.waves_per_eu)
    if options.buffer_accesses:
        passes.use_buffers(module, plain_pointers=options.plain_pointers)
    if options.speculate and options.narrow_strides:
        passes.narrow_strides(module)
    return module


@register_pass("amd-lower", takes=ttg.Phase.ORDERED)
def lower_to_llvm(module: Module, arch: str = "", options: AmdOptions | None = None) -> None:
    """Writes the kernel as LLVM IR, by default for the chip that it was laid out for."""
    module.require(not arch or arch in CHIPS, f"cannot be lowered for {arch}, which is no AMD chip")
    chip = chip_named(arch) if arch else chip_of(module)
    ttg.KernelInfo.require_runs_on(module, chip)
    options = dataclasses.replace(options or AmdOptions(), num_warps=ttg.KernelInfo.of(module).warps)
    thread = AmdThread(tt.kernel_of(module), patterns, chip, options)
    if options.fold_grid:
        thread.unfold_grid()
    Output(lower(thread)).attach(module)


def make_llir(module: Module, compilation: Compilation[AmdOptions]) -> str:
    options, chip = compilation.options, chip_named(str(compilation.target.arch))
    lower_to_llvm(module, arch=chip.name, options=options)
    info = ttg.KernelInfo.of(module)
    launch = Launch(
        compilation.name,
        own_parameters(compilation.argument_types) + folding.SIZES * options.fold_grid,
        threads=info.warps * chip.lanes,
        shared_bytes=info.shared_bytes,
        cooperative=options.launch_cooperative_grid,
    )
    compilation.launch = (folding.folded if options.fold_grid else folding.guarded)(launch, max_grid(launch.threads))
    llir = toolchain.optimize(Output.of(module).text, chip, options.extern_libs)
    if switches.dump_amdgcn:  # A GPU never asks for that stage.
        print(toolchain.assemble(llir, chip))
    return llir


def make_amdgcn(llir: str, compilation: Compilation[AmdOptions]) -> str:
    return toolchain.assemble(llir, chip_named(str(compilation.target.arch)))


def make_hsaco(llir: str, compilation: Compilation[AmdOptions]) -> bytes:
    return toolchain.link(llir, chip_named(str(compilation.target.arch)))
