"""The order of the passes for a kernel whose author has planned it, as in Gluon."""

from __future__ import annotations

from tritium.backends.amd import passes
from tritium.backends.amd.chips import Chip, chip_named
from tritium.backends.amd.lowering.inline_asm import VOCABULARY
from tritium.backends.amd.ops import DirectCopy, copied_bits
from tritium.backends.amd.options import AmdOptions
from tritium.backends.amd.passes.scaled import has_instruction
from tritium.backends.amd.scaled import BLOCK, LANES, ScaledMma
from tritium.ir.core import Builder, CompileError, Module, Value, VerifyError
from tritium.ir.gpu import explicit, ttg
from tritium.ir.gpu.accesses.assumed_alignment import assume_alignment
from tritium.ir.gpu.accesses.single_effects import mark_single_effects
from tritium.ir.gpu.layouts import coordinates
from tritium.ir.gpu.pipeline import place_in_shared
from tritium.ir.tile import tt


def to_layout_ir(module: Module, options: AmdOptions) -> Module:
    chip = chip_named(str(options.arch))
    for worker in module.body.find(ttg.Worker):
        raise CompileError(f"{chip.name} has one barrier for all warps, so it cannot warp_specialize", worker.location)
    _select_scaled_dots(module)
    explicit.prepare(module, chip.target, options.num_warps)
    passes.share_relays(module)
    if options.speculate and options.guess_alignment:
        assume_alignment(module)
    if options.buffer_accesses:
        passes.measure_reaches(module)
    mark_single_effects(module, vocabulary=VOCABULARY)
    explicit.lay_out(module, options.speculate, lambda load, buffer: _direct_copy(load, buffer, chip))
    passes.delay_reads(module, waves_per_eu=options.waves_per_eu)
    passes.mark_read_only_loops(module)
    place_in_shared(module)
    if options.buffer_accesses:
        passes.use_buffers(module, plain_pointers=options.plain_pointers)
    if options.speculate and options.narrow_strides:
        passes.narrow_strides(module)
    return module


def _select_scaled_dots(module: Module) -> None:
    """With the instruction's size and the warps of the author's accumulator.

    It gives neighbouring lanes different rows. For an author who has them take columns, it makes the transpose.
    """
    for dot in module.body.find(tt.DotScaled):
        if not ((given := ttg.OperandLayouts.find(dot)) and has_instruction(dot)):
            continue
        b, rank = Builder.before(dot), dot.c.type.rank
        first, fifth = (coordinates(given.c.shape, given.c.lanes[bit]) for bit in (0, 4))
        size, order = 32 if bool(first[-1]) == bool(fifth[-1]) else 16, (*range(rank - 2), rank - 1, rank - 2)
        if is_transposed := bool(first[-1]):
            x, y, z = (b(tt.Trans(operand, order)) for operand in (dot.b, dot.a, dot.c))
            fields, warps = (
                (x, y, z, dot.b_scale, dot.a_scale, dot.b_format, dot.a_format),
                given.c.transposed(order).warps,
            )
        else:
            fields, warps = (dot.a, dot.b, dot.c, dot.a_scale, dot.b_scale, dot.a_format, dot.b_format), given.c.warps
        product = b.insert(ScaledMma(*fields, size, warps, keeps_columns=True))
        product.size = size if product.blocks >= LANES // size else 32
        is_reorderable = not (dot.a_scale or dot.b_scale) and {dot.a_format, dot.b_format} <= {"e4m3", "e5m2"}
        product.keeps_blocks = is_reorderable and given.a.run(rank - 1) >= BLOCK
        dot.replace_with(b(tt.Trans(product.result, order)) if is_transposed else product.result)


def _direct_copy(load: tt.Load, buffer: Value, chip: Chip) -> DirectCopy | None:
    copy = DirectCopy.of(load, buffer)
    copy.streaming = load.cache in ("cg", "cs")
    try:
        if load.result.type.itemsize << len(copied_bits(copy)) in chip.direct_copy_bytes:
            return copy
    except VerifyError:
        pass
    copy.erase()
    return None
