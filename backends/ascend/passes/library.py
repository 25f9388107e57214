"""The table of math functions: the rows that Huawei's compiler has, and the portable formulas for the rest."""

from __future__ import annotations

from tritium.backends.ascend import npu
from tritium.ir.core import Builder, CompileError, Module, register_pass
from tritium.ir.tile import tt
from tritium.ir.tile.functions.calls import OPS, function_of
from tritium.ir.tile.functions.expansion import expand_math_functions
from tritium.ir.tile.functions.table import FUNCTIONS

_IN_BOTH = {"tan": "tan", "atan": "atan", "pow": "powf"}
"""By operation, the names in MLIR's `math` dialect."""
_IN_SIMT = _IN_BOTH | {"tanh": "tanh", "log1p": "log1p"}
_IN_SIMD = _IN_BOTH | {"log10": "log10"}
"""There, Huawei's `log1p`, `expm1` and `tanh` add 1 or take it away, which leaves no right digit of a small result."""


@register_pass("npu-expand-library-calls")
def expand_library_calls(module: Module, simt: bool = False) -> None:
    """Replaces each call of a libdevice function by one of Huawei's ops, or by arithmetic.

    __nv_atanf(x)     ->    npu.math "atan" (x)
    __nv_truncf(x)    ->    copysign(floor(abs(x)), x)
    """
    names = _IN_SIMT if simt else _IN_SIMD
    expand_math_functions(module, keep={row.symbol for row in FUNCTIONS if row.operation in {*OPS, *names}})
    for op in list(module.body.find(tt.ExternElementwise)):
        if (row := function_of(op)) is None:
            raise CompileError(f"the Ascend backend has no function {op.symbol}", op.location)
        native = OPS[row.operation](*op.args) if row.operation in OPS else npu.Math(op.args, names[row.operation])
        op.replace_with(Builder.before(op)(native))
