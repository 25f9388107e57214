"""Bounds the time that Huawei's compiler takes to share a kernel between the cube core and the vector cores.

From each op of one core, it follows every path back through the scalar ops that both cores run, with no memory of where
it has been. An emulated float64 addition has millions of paths. It stops at an op of the vector unit.
"""

from __future__ import annotations

from collections.abc import Iterator

from tritium.backends.ascend import npu
from tritium.backends.ascend.passes.narrowing import through_vector_unit
from tritium.ir.core import Module, Region, Value, register_pass
from tritium.ir.tile import tt

_BEARABLE_PATHS, _MOST_PATHS = 1 << 17, 1 << 11
"""A kernel within the first is left alone, as the detour is slow. Any other is brought within the second."""


def _beyond(limit: int, region: Region, paths: dict[Value, int]) -> Iterator[Value]:
    """The scalars that more paths lead to, if each of them then ends its paths."""
    for op in region:
        for inner in op.regions:
            yield from _beyond(limit, inner, paths)
        sources = [*op.operands, *(value for inner in op.regions for value in inner.terminator.operands)]
        count = 1 + sum(paths.get(value, 0) for value in sources)
        for result in (result for result in op.results if not result.type.shape):
            if count > limit and result.type.bits >= 32:
                yield result
            else:
                paths[result] = count


@register_pass("npu-break-scalar-chains")
def break_scalar_chains(module: Module) -> None:
    """In a kernel that uses the cube unit, passes a scalar that too many paths lead to through the vector unit.

    y = f(x)    ->    y = copy(splat(f(x)))[0]
    """
    body = tt.kernel_of(module).body
    if npu.uses_cube(module) and any(_beyond(_BEARABLE_PATHS, body, {})):
        for value in list(_beyond(_MOST_PATHS, body, {})):
            through_vector_unit(value)
