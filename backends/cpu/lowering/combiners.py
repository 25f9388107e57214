"""Runs the scalar regions of reductions, scans and maps."""

from __future__ import annotations

from collections.abc import Sequence

from tritium.backends.cpu.lowering import vectors
from tritium.backends.cpu.lowering.kernel import Kernel, wholes
from tritium.backends.cpu.lowering.places import Coordinate, counting, unflatten
from tritium.ir.core import Region
from tritium.ir.llvm.values import Value
from tritium.ir.tile import arith, tt


def runs_on_vectors(region: Region) -> bool:
    simple = arith.Constant | tt.GridQuery | tt.Assert
    return all(op.is_terminator or isinstance(op, simple) or (op.is_elementwise and op.is_pure) for op in region)


def apply(kernel: Kernel, region: Region, args: Sequence[Value]) -> list[Value]:
    outside, width = kernel.evaluated, vectors.width_of(*args)
    kernel.scalars.update(zip(region.args, args, strict=True))
    results = kernel.run(kernel, region)
    kernel.evaluated = outside
    return [vectors.spread(result, width) for result in results]


@wholes.on(tt.MapElementwise)
def map_elementwise(kernel: Kernel, op: tt.MapElementwise) -> None:
    """One whose body has loops or effects."""
    whole = op.srcs[0].type
    kernel.evaluated = {}
    buffers = [kernel.buffer_for(result) for result in op.results if whole.shape]
    with counting(kernel, whole.size, op.pack) as first:
        group = [unflatten(Coordinate(first + offset), whole.shape) for offset in range(op.pack)]
        results = apply(kernel, op.body, [kernel.elements(src, place) for src in op.srcs for place in group])
        for position, result in enumerate(results if buffers else ()):
            buffers[position // op.pack].write(group[position % op.pack], result)
    if not buffers:
        kernel.scalars.update(zip(op.results, results, strict=True))
