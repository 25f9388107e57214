"""The order of the passes from the tile IR to the layout IR, and the step from there to LLVM IR."""

from __future__ import annotations

from tritium.backends import Compilation
from tritium.backends.amd import passes, toolchain
from tritium.backends.amd.chips import chip_named
from tritium.backends.amd.lowering import AmdThread, patterns
from tritium.backends.amd.matrix import instructions
from tritium.backends.amd.ops import BUFFER_LIMIT, BufferAccess
from tritium.backends.amd.options import AmdOptions
from tritium.backends.launch import Guard, Launch, all_of, own_parameters, storage_bytes
from tritium.ir.core import Module
from tritium.ir.gpu.accesses import annotate_accesses
from tritium.ir.gpu.assign import assign_layouts
from tritium.ir.gpu.dots import select_dots
from tritium.ir.gpu.machine import Machine
from tritium.ir.gpu.pipeline import place_in_shared, simplify
from tritium.ir.gpu.prefetch import prefetch_loads
from tritium.ir.llvm.thread import lower
from tritium.ir.tile import tt


def make_ttgir(module: Module, compilation: Compilation[AmdOptions]) -> Module:
    options = compilation.options
    chip = chip_named(str(options.arch))
    machine = Machine(chip.lanes, chip.lds_bytes, tuple(instructions(chip).values()))
    simplify(module, options.num_warps, chip.lanes)
    annotate_accesses(module)
    passes.choose_instructions(module, chip.name, options.matrix_instr_nonkdim, options.kpack)
    select_dots(module, machine)
    passes.load_operands_in_patches(module)
    prefetch_loads(module, machine, options.num_stages)
    assign_layouts(module)
    passes.place_operands(module, chip.name)
    place_in_shared(module, patterns.scratch_bytes)
    if options.buffer_accesses:
        passes.use_buffers(module)
    return module


def make_llir(module: Module, compilation: Compilation[AmdOptions]) -> str:
    options, kernel = compilation.options, tt.kernel_of(module)
    chip = chip_named(str(options.arch))
    buffers = sorted({access.base.index for access in kernel.body.find(BufferAccess)})
    are_small = all_of(storage_bytes(index) <= BUFFER_LIMIT for index in buffers)
    compilation.launch = Launch(
        compilation.name,
        own_parameters(compilation.argument_types),
        guards=(Guard(are_small, {"buffer_accesses": False}),) if buffers else (),
        threads=options.num_warps * chip.lanes,
        shared_bytes=module.attrs["ttg.shared"],
        cooperative=options.launch_cooperative_grid,
    )
    return toolchain.optimize(lower(AmdThread(kernel, patterns, chip, options)), chip, options.extern_libs)
