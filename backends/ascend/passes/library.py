"""The table of math functions: the rows that Huawei's compiler has, and the portable formulas for the rest."""

from __future__ import annotations

from collections.abc import Callable

from tritium.backends.ascend import npu
from tritium.backends.ascend.passes import functions
from tritium.ir.core import Builder, CompileError, Module, f16, f32, register_pass
from tritium.ir.tile import arith, build, math, tt
from tritium.ir.tile.functions.calls import OPS, function_of, real
from tritium.ir.tile.functions.expansion import expand, expand_math_functions
from tritium.ir.tile.functions.numbers import Number, Writer
from tritium.ir.tile.functions.table import FUNCTIONS

_IN_SIMT = {"tan": "tan", "atan": "atan", "pow": "powf", "tanh": "tanh", "log1p": "log1p"}
"""By operation, the names in MLIR's `math` dialect."""
_IN_SIMD = {"tan": "tan"}
"""There, Huawei's `log1p`, `expm1` and `tanh` add 1 or take it away, which leaves no right digit of a small result. Its
`pow` and `log10` miss whole results, and its `atan` stops rising at 10,000."""
_EXTENDED: dict[type, Callable[[Number], Number]] = {math.Exp2: functions.exp2, math.Log2: functions.log2}


def _shorten(op: tt.ExternElementwise) -> None:
    """A square is a product, and a quick quotient of halves is left in halves."""
    b, row, sources = Builder.before(op), function_of(op), [x.op for x in op.args]
    if row and row.operation == "pow" and arith.constant_of(op.args[1]) == 2:
        return op.replace_with(b(arith.MulF(op.args[0], op.args[0])))
    halves = [cast.src for cast in sources if isinstance(cast, arith.ExtF) and cast.src.type.element is f16]
    is_narrowed = all(isinstance(user, arith.TruncF) and user.result.type.element is f16 for user in op.result.users)
    if op.symbol == "__nv_fast_fdividef" and len(halves) == 2 and is_narrowed and op.result.type.size > 1:
        quotient = b(npu.QuickDivide(*halves))
        for user in list(op.result.users):
            user.replace_with(quotient)
        op.erase()


def _extend_ranges(module: Module) -> None:
    """Huawei's `exp2` and `log2` are good enough for 16 bits, and no float16 is a large angle."""
    for op in [op for op in module.body.walk() if isinstance(op, arith.Unary | npu.Math)]:
        b, element = Builder.before(op), op.result.type.element
        if type(op) in _EXTENDED and element is f32:
            op.replace_with(_EXTENDED[type(op)](Number(Writer(b, False), op.operands[0])).value)
        elif isinstance(op, math.Sin | math.Cos | npu.Math) and element is not f16:
            row = real(op.function if isinstance(op, npu.Math) else op.name.removeprefix("math."), f32)
            angles = build.convert_float(b, op.operands[0], f32)
            if angles.type.shape:
                quick = op.clone({op.operands[0]: angles})
                quick.result.type = angles.type
                result = functions.with_large_angles(b, row, angles, b(quick))
            else:
                result = expand(b, row, [angles], fuses=False)
            op.replace_with(build.convert_float(b, result, element))


@register_pass("npu-expand-library-calls")
def expand_library_calls(module: Module, simt: bool = False) -> None:
    """Replaces each call of a libdevice function by one of Huawei's ops, or by arithmetic.

    __nv_tanf(x)      ->    npu.math "tan" (x)
    __nv_truncf(x)    ->    copysign(floor(abs(x)), x)
    """
    names = _IN_SIMT if simt else _IN_SIMD
    for op in () if simt else list(module.body.find(tt.ExternElementwise)):
        _shorten(op)
    expand_math_functions(module, keep={row.symbol for row in FUNCTIONS if row.operation in {*OPS, *names}})
    for op in list(module.body.find(tt.ExternElementwise)):
        if (row := function_of(op)) is None:
            raise CompileError(f"the Ascend backend has no function {op.symbol}", op.location)
        native = OPS[row.operation](*op.args) if row.operation in OPS else npu.Math(op.args, names[row.operation])
        op.replace_with(Builder.before(op)(native))
    if not simt:
        _extend_ranges(module)
