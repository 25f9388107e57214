"""Any row of the table as plain arithmetic.

A target needs integer arithmetic, comparisons, selects and casts, and for floats the four operations and the square
root correctly rounded, `floor`, `ceil` and `fma`. A float32 function uses no float64. Only `fmod`, `jn` and `yn` loop.
"""

from __future__ import annotations

import functools
from collections.abc import Callable, Collection, Sequence

from tritium.ir.core import Builder, Module, Region, Value, f32, register_pass
from tritium.ir.tile import build, tt
from tritium.ir.tile.functions import algebraic, bessel, circular, directed, exponentials, integers, statistical
from tritium.ir.tile.functions.calls import TYPES, function_of
from tritium.ir.tile.functions.numbers import Number, Writer
from tritium.ir.tile.functions.table import Function

_FORMULAS: dict[str, Callable[..., Number]] = {
    **{
        formula.__name__: formula
        for module in (algebraic, bessel, circular, exponentials, integers, statistical)
        for formula in module.FORMULAS
    },
    **algebraic.ONE_LINERS,
    **integers.ONE_LINERS,
}
"""By operation. The others have a rounding."""


def expand(b: Builder, row: Function, operands: Sequence[Value], fuses: bool, scales: bool = False) -> Value:
    """Inserts a row's formula, on scalars or on tensors. It may call other rows."""
    writer = Writer(b, fuses, scales)
    numbers = [Number(writer, x, type[0] == "u") for x, type in zip(operands, row.operands, strict=True)]
    formula = _FORMULAS.get(row.operation) or functools.partial(directed.compute, row)
    return formula(*numbers).to(TYPES[row.result]).value


@functools.cache
def scalar_body(row: Function, fuses: bool, scales: bool = False) -> Region:
    """A row's formula as the body of a `tt.map_elementwise`, in which rare cases are branches. Do not change it.

    `scales` says that the target has an instruction for `ldexp`, which the formulas then call.
    """
    body = Region([TYPES[type] for type in row.operands])
    b = Builder(body)
    b.insert(tt.MapReturn([expand(b, row, body.args, fuses, scales)]))
    return body


@functools.cache
def moderate_angle(name: str) -> Region:
    """As `scalar_body`, for the float32 `sin` or `cos` of an angle of up to 2**20, on a target that fuses."""
    body = Region([f32])
    b = Builder(body)
    result = circular.of_moderate_angle(Number(Writer(b, True, False), body.args[0], False), int(name == "cos"))
    b.insert(tt.MapReturn([result.value]))
    return body


@register_pass("expand-math-functions")
def expand_math_functions(module: Module, keep: Collection[str] = (), fuses: bool = False) -> None:
    """Replaces each function of the table by its formula, except the rows whose symbols the target would `keep`.

    __nv_truncf(x)    ->    copysign(floor(abs(x)), x)

    `fuses` says that `math.fma` is one instruction. Run this after `mark-fusible-products`, or `mul_rn` may be fused.
    """
    while calls := [(op, row) for op in module.body.walk() if (row := function_of(op)) and row.symbol not in keep]:
        for op, row in calls:
            b, element = Builder.before(op), op.result.type.element
            if isinstance(op, tt.ExternElementwise):
                op.replace_with(expand(b, row, op.args, fuses))
            else:
                wide = [build.convert_float(b, operand, TYPES[row.result]) for operand in op.operands]
                op.replace_with(build.convert_float(b, expand(b, row, wide, fuses), element))
