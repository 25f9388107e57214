"""Takes the 64-bit strides of a gather for 32-bit ones, under a guard.

    %o = arith.muli %page, (splat %stride)      =>      %o = arith.muli %page, (splat (extsi (trunci %stride)))

The product keeps its 64 bits. With an index of 32 bits it is then one instruction in each lane, and otherwise five.
"""

from __future__ import annotations

from tritium.ir import expressions
from tritium.ir.core import Builder, Module, Value, i32, i64, register_pass
from tritium.ir.gpu import ttg
from tritium.ir.tile import arith, scf, tt
from tritium.ir.tile.access.assumptions import assume


@register_pass("amd-narrow-strides", takes=ttg.Phase.ORDERED)
def narrow_strides(module: Module) -> None:
    """Narrows the arguments that a loop multiplies by tensors of indices, for the offsets of plain pointers."""
    kernel = tt.kernel_of(module)
    terms = [op.offset for op in kernel.body.find(tt.AddPtr) if op.offset.type.shape and scf.loop_around(op)]
    strides: dict[Value, None] = {}
    seen = set(terms)
    for term in terms:
        if isinstance(op := term.op, arith.AddI | tt.Broadcast | tt.ExpandDims):
            terms += [operand for operand in op.operands if operand not in seen]
            seen.update(op.operands)
        elif isinstance(op, arith.MulI) and scf.loop_around(op):
            factors = (operand.op.src for operand in op.operands if isinstance(operand.op, tt.Splat))
            strides |= {x: None for x in factors if x.owner is kernel.body and x.type is i64}
    for stride in strides:
        b, given = Builder.after_value(stride), expressions.argument(stride.index)
        narrow = b(arith.TruncI(stride, i32))
        stride.replace_with(b(arith.ExtSI(narrow, i64)), where=lambda user: isinstance(user, tt.Splat))
        assume(module, [-(2**31) <= given, given < 2**31], "narrow_strides")
