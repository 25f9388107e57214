"""Lowers a whole kernel, and describes how to launch it."""

from __future__ import annotations

from dataclasses import dataclass

from tritium.backends import Compilation, folding, launch
from tritium.backends.nvidia import early_start, lowering, nvg
from tritium.backends.nvidia.chips import MAX_GRID, TENSOR_MEMORY, Chip, chip_numbered, chip_of, find_chip
from tritium.backends.nvidia.lowering import channels, explicit, mma, packed, parts, tcgen05, tickets, tma, turns, wgmma
from tritium.backends.nvidia.options import NvidiaOptions
from tritium.ir.core import Fact, Module, Op, register_pass
from tritium.ir.core.facts import Output
from tritium.ir.gpu import ttg
from tritium.ir.gpu.scheduling.cut_tiles import Cuttable
from tritium.ir.gpu.scheduling.early_loads import streams_large_tiles
from tritium.ir.gpu.scheduling.load_batches import loads_many_tiles
from tritium.ir.gpu.scheduling.small_programs import Packed
from tritium.ir.tile import tt

patterns = lowering.patterns + mma.patterns + wgmma.patterns + channels.patterns + tma.patterns
patterns += tcgen05.patterns + explicit.patterns + turns.patterns + parts.patterns + tickets.patterns
Chip.set_scratch(patterns.scratch_bytes)

_ANY_DEVICE = 2**20
"""More multiprocessors than any has."""


@dataclass(frozen=True)
class HiddenParameters(Fact, key="nvg.hidden_parameters"):
    """On a module that has been lowered: the parameters that lowering has added."""

    needs: tuple[launch.Parameter, ...] = ()


@register_pass("nvidia-lower", takes=ttg.Phase.ORDERED)
def lower_to_llvm(
    module: Module,
    arch: int | None = None,
    maxnreg: int | None = None,
    fp_fusion: bool = True,
    flush_subnormals: bool = False,
    fold_grid: bool = False,
    wait_at_entry: bool = False,
) -> None:
    """Writes the kernel as LLVM IR, by default for the chip that it was laid out for."""
    module.require(not arch or find_chip(arch), f"cannot be lowered for cuda:{arch}, which is no NVIDIA chip")
    chip = chip_numbered(arch) if arch else chip_of(module)
    ttg.KernelInfo.require_runs_on(module, chip)
    info, limit = ttg.KernelInfo.of(module), nvg.RegisterLimit.find(module)
    packing = Packed.find(module)
    thread = tma.CopyingThread(
        tt.kernel_of(module),
        patterns,
        chip.number,
        info.warps,
        block_warps=packing.programs if packing else ttg.KernelInfo.block_warps(module),
        maxnreg=limit.at_launch if limit else maxnreg,
        num_ctas=info.blocks,
        fp_fusion=fp_fusion,
        flush_subnormals=flush_subnormals,
    )
    thread.arrays = (nvg.Arrays.find(module) or nvg.Arrays()).maps
    keeps_memory_busy = streams_large_tiles(module) or info.warps <= nvg.GROUP_WARPS and loads_many_tiles(module)
    thread.is_sole_block = info.shared_bytes > chip.shared_for_each(2) or keeps_memory_busy
    if wait_at_entry:
        thread.ptx(early_start.WAIT)
    if packing:
        packed.enter_program(thread, packing)
    elif fold_grid:
        thread.unfold_grid()
    turns.hide_pieces(thread)
    Output(lowering.lower(thread)).attach(module)
    HiddenParameters(tuple(thread.hidden_parameters)).attach(module)


def lower_kernel(module: Module, compilation: Compilation[NvidiaOptions]) -> str:
    ttg.Phase.ORDERED.require(module, lower_to_llvm.name)
    options, kernel, is_persistent = compilation.options, tt.kernel_of(module), nvg.Persistent.find(module) is not None
    is_folded = options.fold_grid and not is_persistent
    if not options.may_pack:
        module.attrs.pop(Packed.key, None)
    info, assembly = ttg.KernelInfo.of(module), [op.asm for op in module.body.find(tt.InlineAsm)]
    shared_bytes = max(info.shared_bytes, _least_shared(module), options.min_shared_mem or 0)
    waits = early_start.should_wait(options, shared_bytes, assembly)
    lower_to_llvm(
        module,
        arch=int(compilation.target.arch),
        maxnreg=options.maxnreg,
        fp_fusion=options.enable_fp_fusion,
        flush_subnormals=options.enable_reflect_ftz,
        fold_grid=is_folded,
        wait_at_entry=waits,
    )
    # A kernel that is read from this stage has the hidden parameters too.
    compilation.argument_types = compilation.argument_types[: len(kernel.body.args) - 3 * is_persistent]
    own = launch.own_parameters(compilation.argument_types)
    device_grid = turns.device_grid(kernel) or tickets.device_grid(kernel)
    compilation.launch = launch.Launch(
        compilation.name,
        (*own, *folding.SIZES * (is_persistent or is_folded), *HiddenParameters.of(module).needs),
        threads=ttg.KernelInfo.block_warps(module) * info.lanes,
        shared_bytes=shared_bytes,
        cooperative=options.launch_cooperative_grid,
        dependent=options.launch_pdl,
        persistent=is_persistent and not device_grid,
        cluster=(info.blocks, 1, 1),
        attributes={early_start.WAITS: True} if waits else {},
        device_grid=device_grid,
        alternatives=() if compilation.is_replaceable else _cuts(module),
    )
    if packing := Packed.find(module):
        compilation.launch = packed.launch_of(compilation.launch, packing)
    elif is_folded:
        compilation.launch = folding.folded(compilation.launch, MAX_GRID)
    elif not is_persistent:
        obstacle = "it reads its block's number itself" if any(map(_reads_block_number, kernel.body.walk())) else ""
        compilation.launch = folding.guarded(compilation.launch, MAX_GRID, obstacle)
    return Output.of(module).text


def _cuts(module: Module) -> tuple[launch.Alternative, ...]:
    """On an H100, the most pieces that each have a multiprocessor were the fastest for every tile and shape tried."""
    if (cuttable := Cuttable.find(module)) is None:
        return ()
    programs = launch.grid_programs().min(_ANY_DEVICE)
    needed = programs + (1 - cuttable.long) * _ANY_DEVICE
    counts = (1 << halvings for halvings in range(cuttable.pieces.bit_length() - 1, 0, -1))
    return tuple(launch.Alternative(needed * pieces, {"tile_pieces": pieces}) for pieces in counts)


def _least_shared(module: Module) -> int:
    """The hardware starts a block with no regard to its tensor memory, and then lets it wait. So a block takes enough
    shared memory that no more start than have room."""
    columns = ttg.KernelInfo.of(module).bytes_in(TENSOR_MEMORY)
    chip = chip_of(module) if columns else None
    return chip.shared_for_each(chip.capacity(TENSOR_MEMORY) // columns + 1) + 1 if chip else 0


def _reads_block_number(op: Op) -> bool:
    text = op.asm if isinstance(op, tt.InlineAsm) else op.symbol if isinstance(op, tt.ExternElementwise) else ""
    return "ctaid" in text or "clusterid" in text
