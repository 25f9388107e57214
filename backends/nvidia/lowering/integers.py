"""Integer arithmetic for which PTX has a better instruction than LLVM picks."""

from __future__ import annotations

from tritium.backends.nvidia.lowering.ptx import PtxThread
from tritium.ir.core import i32
from tritium.ir.llvm import I32, Patterns, Registers, Value
from tritium.ir.llvm.patterns import DECLINE, Decline
from tritium.ir.tile import arith, tt

patterns = Patterns()

_WHOLE_PRODUCT = "{ .reg .b64 p; mul.wide.u32 p, $2, $3; cvt.u32.u64 $0, p; shr.u64 p, p, 32; cvt.u32.u64 $1, p; }"


@patterns.lower(arith.MulI, tt.MulHiUI)
def half_of_product(op: arith.MulI | tt.MulHiUI, thread: PtxThread) -> Registers | Decline:
    """A round of Philox wants both halves of its products by constants. One instruction gives them."""
    factor, multiplier = sorted(op.operands, key=lambda value: arith.constant_of(value) is not None)
    is_high = isinstance(op, tt.MulHiUI)
    others = (user for user in factor.users if isinstance(user, arith.MulI if is_high else tt.MulHiUI))
    if op.result.type.element is not i32 or abs(arith.constant_of(multiplier) or 0) < 2:
        return DECLINE
    if not any(multiplier in other.operands for other in others):
        return DECLINE

    def half(x: Value, y: Value) -> Value:
        return thread.ptx(_WHOLE_PRODUCT, [I32, I32], [x, y], pure=True)[is_high]

    return thread.map(half, thread[factor], thread[multiplier])
