"""Cuts a large dot that no matrix instruction suits into shallow ones.

    %d = tt.dot %a, %b, %c      =>      %e = tt.dot %a[:, :8], %b[:8, :], %c
                                        %d = tt.dot %a[:, 8:], %b[8:, :], %e

A thread multiplies whole rows by whole columns. If LDS cannot hold the operands, it gets all of those at once and
spills them, and LLVM's register allocator takes minutes over that.
"""

from __future__ import annotations

from tritium.backends.amd.chips import chip_of
from tritium.ir.core import Builder, Module, Value, i32, register_pass
from tritium.ir.gpu import ttg
from tritium.ir.gpu.assignment.dots import cast_element, choose_instruction, has_room_for_operands
from tritium.ir.tile import arith, rewrites, tt
from tritium.ir.tile.passes import cse

_DEPTH, _MOST_PIECES = 8, 16


@register_pass("amd-cut-deep-dots", takes=ttg.Phase.SIMPLE)
def cut_deep_dots(module: Module) -> None:
    """Has multiply-adds take their operands a few columns and rows at a time, unless LDS has room for all of them."""
    choices = {dot: choose_instruction(dot, chip_of(module).instructions()) for dot in module.body.find(tt.Dot)}
    dots = {dot: types[2] for dot, (row, types) in choices.items() if not row}
    if not dots or has_room_for_operands(module):
        return
    for dot, wide in dots.items():
        b, depth = Builder.before(dot), dot.a.type.shape[-1]
        total = cast_element(b, dot.c, wide)  # A narrow sum is rounded once, and not after each piece.
        step = min(depth, max(_DEPTH, depth // _MOST_PIECES))
        for first in range(0, depth, step):
            left, right = (_piece(b, x, x.type.rank - back, first, step) for back, x in enumerate((dot.a, dot.b), 1))
            total = b(tt.Dot(left, right, total, dot.precision))
        dot.replace_with(cast_element(b, total, dot.c.type.element))
    rewrites.lower_slices(module)
    cse(module)


def _piece(b: Builder, tile: Value, dim: int, first: int, size: int) -> Value:
    dims = range(tile.type.rank)
    offsets = [arith.constant(b, first * (axis == dim), i32) for axis in dims]
    shape = tuple(size if axis == dim else tile.type.shape[axis] for axis in dims)
    return b(tt.ExtractSlice(tile, offsets, (1,) * len(dims), tile.type.with_shape(shape)))
