"""Bounds the time that Huawei's compiler takes to share a kernel between the cube core and the vector cores.

From each op of one core, it follows every path back through the scalar ops that both cores run, with no memory of where
it has been. An emulated float64 addition has millions of paths. It stops at an op of the vector unit.
"""

from __future__ import annotations

from collections.abc import Iterator

from tritium.backends.ascend import npu
from tritium.backends.ascend.passes.narrowing import through_vector_unit
from tritium.ir.core import Module, Op, Region, Value, register_pass
from tritium.ir.tile import tt

_MOST_PATHS = 1 << 17
"""A lower limit makes more detours, and the compiler then takes longer to synchronise them than it saves."""


def _ends_paths(op: Op, result: Value) -> bool:
    """The compiler turns the ops on a tile of one element into scalar ones, and a marked loop is the vector core's."""
    return isinstance(op, npu.Overwrite) or npu.PIECEWISE in op.attrs or result.type.size > 1


def _beyond(region: Region, paths: dict[Value, int]) -> Iterator[Value]:
    """The scalars that more paths lead to, if each of them then ends its paths."""
    for op in region:
        for inner in op.regions:
            yield from _beyond(inner, paths)
        sources = [*op.operands, *(value for inner in op.regions for value in inner.terminator.operands)]
        count = 1 + sum(paths.get(value, 0) for value in sources)
        for result in (result for result in op.results if not _ends_paths(op, result)):
            if count > _MOST_PATHS and not result.type.shape and result.type.bits >= 32:
                yield result
            else:
                paths[result] = count


@register_pass("npu-break-scalar-chains")
def break_scalar_chains(module: Module) -> None:
    """In a kernel that uses the cube unit, passes a scalar that too many paths lead to through the vector unit.

    y = f(x)    ->    y = copy(splat(f(x)))[0]
    """
    if npu.uses_cube(module):
        for value in list(_beyond(tt.kernel_of(module).body, {})):
            through_vector_unit(value)
