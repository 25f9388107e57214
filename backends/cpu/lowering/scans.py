"""Prefix scans: in log2(width) steps within a vector, with the last total carried to the next vector."""

from __future__ import annotations

from tritium.backends.cpu.lowering import combiners, vectors
from tritium.backends.cpu.lowering.kernel import Kernel, wholes
from tritium.backends.cpu.lowering.places import count, moved
from tritium.backends.cpu.schedule import innermost
from tritium.ir.llvm.values import Value
from tritium.ir.tile import tt


def _within_vector(kernel: Kernel, op: tt.Scan, values: list[Value]) -> list[Value]:
    width = values[0].type.count
    for level in range(width.bit_length() - 1):
        sources = [lane + (1 << level if op.reverse else -1 << level) for lane in range(width)]
        earlier = [vectors.shuffle(x, [source % width for source in sources]) for x in values]
        picks = [lane + width * (0 <= source < width) for lane, source in enumerate(sources)]
        combined = combiners.apply(kernel, op.combiner, earlier + values)
        values = [vectors.shuffle(old, picks, new) for old, new in zip(values, combined, strict=True)]
    return values


@wholes.on(tt.Scan)
def scan(kernel: Kernel, op: tt.Scan) -> None:
    shape, axis = op.srcs[0].type.shape, op.axis
    # Within a vector, some lanes combine elements that have nothing to do with each other, and drop the result.
    in_lanes = axis == innermost(shape)
    on_vectors = combiners.runs_on_vectors(op.combiner) and (op.is_pure or not in_lanes)
    sweep = kernel.sweep(shape, min(kernel.isa.lanes, shape[innermost(shape)]) if on_vectors else 1)
    width, span, buffers = sweep.width, sweep.spans[axis], [kernel.buffer_for(result) for result in op.results]
    with sweep.over([dim for dim in sweep.looped if dim != axis]) as outer:

        def body(index: Value, totals: list[Value]) -> list[Value]:
            place = moved(outer, axis, index ^ shape[axis] - span if op.reverse else index)
            values = [vectors.spread(kernel.elements(src, place), width) for src in op.srcs]
            local = _within_vector(kernel, op, values) if span > 1 else values
            results = kernel.branch(
                index.eq(0), lambda: local, lambda: combiners.apply(kernel, op.combiner, totals + local)
            )
            for buffer, result in zip(buffers, results, strict=True):
                buffer.write(place, result)
            return (
                [vectors.shuffle(x, [0 if op.reverse else width - 1] * width) for x in results] if span > 1 else results
            )

        blank = [kernel.undefined(vectors.of_width(vectors.scalar_type(src.type), width)) for src in op.srcs]
        count(kernel, shape[axis], span, blank, body)
