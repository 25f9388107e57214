"""The ops on tensors that only the scalar unit can do."""

from __future__ import annotations

from tritium.backends.ascend.passes.loops import sample, tabulate
from tritium.ir.core import Builder, Module, Value, i32, i64, register_pass
from tritium.ir.tile import arith, build, tt


def _gather(b: Builder, op: tt.Gather) -> list[Value]:
    def element(index: list[Value]) -> list[Value]:
        chosen = build.resize(b, sample(b, op.indices, index), i32)
        return [sample(b, op.src, [*index[: op.axis], chosen, *index[op.axis + 1 :]])]

    return tabulate(b, [op.result.type], element)


def _histogram(b: Builder, op: tt.Histogram) -> list[Value]:
    """Compares every value with one bin at a time."""
    size = op.src.type.size
    values = build.resize(b, build.reshape(b, op.src, [size]), i64 if op.src.type.bits > 32 else i32)
    mask = op.mask and build.reshape(b, op.mask, [size])

    def count(index: list[Value]) -> list[Value]:
        hits = b(arith.CmpI("eq", values, build.splat(b, build.resize(b, index[0], values.type.element), [size])))
        ones = build.resize(b, build.all_of(b, [hits, mask]) or hits, i32, signed=False)
        return [build.resize(b, build.reduce(b, ones, 0, arith.AddI), op.result_type.element)]

    return tabulate(b, [op.result_type], count)


def _map(b: Builder, op: tt.MapElementwise) -> list[Value]:
    """Each result is made as `pack` columns, which are then interleaved."""
    rows = op.srcs[0].type.size // op.pack
    sources = [build.reshape(b, source, [rows, op.pack]) for source in op.srcs]
    lanes = [arith.constant(b, lane) for lane in range(op.pack)]

    def apply(index: list[Value]) -> tuple[Value, ...]:
        return b.inline(op.body, [sample(b, source, [index[0], lane]) for source in sources for lane in lanes])

    columns = iter(tabulate(b, [r.type.with_shape([rows]) for r in op.results for _ in lanes], apply))
    results = []
    for result in op.results:
        merged = b(arith.Poison(result.type.with_shape([rows * op.pack])))
        for lane in lanes:
            merged = b(tt.InsertSlice(next(columns), [lane], (op.pack,), merged))
        results.append(build.reshape(b, merged, result.type.shape))
    return results


def _reverse(b: Builder, value: Value, dims: list[bool]) -> Value:
    def element(index: list[Value]) -> list[Value]:
        ends = [arith.constant(b, size - 1) for size in value.type.shape]
        return [
            sample(
                b, value, [b(arith.SubI(end, i)) if flip else i for i, end, flip in zip(index, ends, dims, strict=True)]
            )
        ]

    return tabulate(b, [value.type], element)[0]


def _backward_slice(b: Builder, op: tt.Slice) -> list[Value]:
    """The same window, walked forwards, and reversed."""
    window = op.result.type if isinstance(op, tt.ExtractSlice) else op.src.type
    dims, strides = [stride < 0 for stride in op.strides], tuple(map(abs, op.strides))
    offsets = [
        build.with_constant(b, arith.AddI, offset, min(stride, 0) * (size - 1))
        for offset, stride, size in zip(op.offsets, op.strides, window.shape, strict=True)
    ]
    if isinstance(op, tt.InsertSlice):
        return [b(tt.InsertSlice(_reverse(b, op.src, dims), offsets, strides, op.dest))]
    return [_reverse(b, b(tt.ExtractSlice(op.src, offsets, strides, window)), dims)]


@register_pass("npu-scalarize")
def scalarize(module: Module) -> None:
    """Turns gathers, histograms, backward slices and maps with loops or effects into loops over elements.

    gather(x, indices)    ->    for i: buffer[i] = x[indices[i]]
    """
    for op in reversed(list(module.walk())[1:]):
        b = Builder.before(op)
        if isinstance(op, tt.Gather):
            op.replace_with(*_gather(b, op))
        elif isinstance(op, tt.Histogram):
            op.replace_with(*_histogram(b, op))
        elif isinstance(op, tt.MapElementwise):
            op.replace_with(*_map(b, op))
        elif isinstance(op, tt.Slice) and min(op.strides) < 0:
            op.replace_with(*_backward_slice(b, op))
