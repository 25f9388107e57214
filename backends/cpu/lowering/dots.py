"""Matrix products. A block of the result stays in registers while the whole inner dimension passes by."""

from __future__ import annotations

from tritium.backends.cpu.lowering import prefetch, vectors
from tritium.backends.cpu.lowering.kernel import Kernel, wholes
from tritium.backends.cpu.lowering.places import Coordinate, count, counting
from tritium.ir.llvm.values import Value
from tritium.ir.tile import tt

_UNROLL = 2


def _block(kernel: Kernel, rows: int, columns: int, bits: int) -> tuple[int, int, int]:
    """The rows of a block, its vectors per row, and their width. It takes half of the registers."""
    width, accumulators = min(columns, kernel.isa.lanes * 32 // bits), kernel.isa.registers // 2
    across = min(columns // width, max(accumulators // 4, accumulators // 2 // rows))
    return min(rows, accumulators // across), across, width


@wholes.on(tt.Dot)
def dot(kernel: Kernel, op: tt.Dot) -> None:
    a, b, result = kernel.buffers[op.a], kernel.buffers[op.b], kernel.buffer_for(op.result)
    *batches, rows, columns = op.result.type.shape
    inner = op.a.type.shape[-1]
    down, across, width = _block(kernel, rows, columns, op.result.type.bits)
    unroll = min(inner, _UNROLL)
    streams = [stream for operand in (op.a, op.b) if (stream := prefetch.stream_of(kernel, op, operand))]
    # Columns are outside, so that a panel of `b` stays in the first-level cache while the rows of `a` stream past.
    with (
        kernel.sweep(batches, 1).over() as batch,
        counting(kernel, columns, across * width) as left,
        counting(kernel, rows, down) as top,
    ):
        for stream in streams:
            block = left // (across * width) * (rows // down) + top // down
            stream.fetch(kernel, block, columns // (across * width) * (rows // down))
        ys = [Coordinate(top + row) for row in range(down)]
        xs = [Coordinate.of(left + column * width, range(width)) for column in range(across)]
        places = [(*batch, y, x) for y in ys for x in xs]

        def accumulate(first: Value, totals: list[Value]) -> list[Value]:
            for k in (Coordinate(first + offset) for offset in range(unroll)):
                line = [b.read((*batch, k, x)) for x in xs]
                factors = (
                    (factor, part)
                    for y in ys
                    for factor in [vectors.spread(a.read((*batch, y, k)), width)]
                    for part in line
                )
                totals = [_multiply_add(*pair, total) for pair, total in zip(factors, totals, strict=True)]
            return totals

        initial = [vectors.spread(kernel.elements(op.c, place), width) for place in places]
        for place, total in zip(places, count(kernel, inner, unroll, initial, accumulate), strict=True):
            result.write(place, total)


def _multiply_add(a: Value, b: Value, c: Value) -> Value:
    return a.emitter.intrinsic("fmuladd", a, b, c) if a.type.element.kind == "float" else a * b + c
