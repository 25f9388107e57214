"""Assumes that the sizes and strides of a matrix product are aligned, where the launch has not said so.

A launch tells only whether an integer is a multiple of 16. A row of 1,000 or of 72 halves is not, yet it is a whole
number of 16-byte vectors; without knowing that, a product runs ten times slower. So it is assumed, under a guard.

    func @kernel(%K: i32)      =>      func @kernel(%K: i32 {tt.divisibility = 8})
"""

from __future__ import annotations

from collections.abc import Sequence

from tritium.ir import expressions
from tritium.ir.core import IntType, Module, Value, register_pass
from tritium.ir.gpu import ttg
from tritium.ir.gpu.accesses.coalescing import VECTOR_BYTES
from tritium.ir.tile import hints, tt
from tritium.ir.tile.access import AccessAnalysis
from tritium.ir.tile.access.assumptions import assume

SMALLEST_TILE = 1024
"""In bytes. Below this, narrow accesses cost less than a failed guard, which means compiling again."""


@register_pass("assume-alignment", takes=ttg.Phase.SIMPLE)
def assume_alignment(module: Module, stores: bool = False) -> None:
    """Assumes what widens the loads of a kernel with dots, or else its `stores`."""
    kernel = tt.kernel_of(module)
    unknown = [arg for arg in kernel.body.args if _is_free_integer(arg, kernel)]
    if not unknown or not any(kernel.body.find(tt.Dot)):
        return
    tiles = [op for op in kernel.body.find(tt.Store if stores else tt.Load) if _is_large(op)]
    wide = _wide(kernel, tiles)
    narrow = [op for op in tiles if op not in wide]
    if not narrow:
        return
    given, multiple = kernel.arg_attrs, VECTOR_BYTES // min(op.data_type.itemsize for op in narrow)

    def widened_by(arguments: Sequence[Value]) -> list[tt.Access]:
        kernel.arg_attrs = given
        for argument in arguments:
            kernel.set_arg_attr(argument, hints.DIVISIBILITY, multiple)
        return _wide(kernel, narrow)

    possible = widened_by(unknown)
    needed = unknown if possible else []
    for argument in list(needed):
        others = [other for other in needed if other is not argument]
        needed = others if widened_by(others) == possible else needed
    widened_by(needed)
    multiples = ((expressions.argument(arg.index, arg.type.bits) % multiple).eq(0) for arg in needed)
    assume(module, multiples, "guess_alignment", int(stores))


def _is_free_integer(argument: Value, kernel: tt.Func) -> bool:
    is_used_integer = isinstance(argument.type, IntType) and argument.type.bits >= 32 and bool(argument.users)
    return is_used_integer and kernel.arg_attr(argument, hints.DIVISIBILITY) is None


def _is_large(access: tt.Access) -> bool:
    """And of elements so wide that fewer than 16 fill a vector."""
    tile = access.data_type
    return tile.rank > 1 and tile.itemsize > 1 and tile.nbytes >= SMALLEST_TILE


def _wide(kernel: tt.Func, accesses: Sequence[tt.Access]) -> list[tt.Access]:
    analysis = AccessAnalysis(kernel, speculate=True)
    return [op for op in accesses if max(analysis.vector_widths(op)) * op.data_type.itemsize >= VECTOR_BYTES]
