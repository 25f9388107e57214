"""The ops that move elements one by one: on the scalar unit, unless Huawei's compiler has a routine for them."""

from __future__ import annotations

from tritium.backends.ascend import npu
from tritium.backends.ascend.passes.loops import TileBuilder, each_index, element_at, tabulate
from tritium.ir.core import Builder, Module, Value, i32, i64, register_pass
from tritium.ir.tile import arith, build, tt


def _has_routine(value: Value) -> bool:
    """Whether the vector unit can gather and flip a tile like this one."""
    return value.type.bits in (16, 32) and value.type.shape[-1] * value.type.itemsize % npu.ALIGNMENT == 0


def _gather(b: Builder, op: tt.Gather) -> list[Value]:
    if _has_routine(op.src) and _has_routine(op.result) and op.axis == op.src.type.rank - 1:
        return [b(npu.Routine([op.src, op.indices], "gather", (op.axis,), op.result.type))]

    def element(index: list[Value]) -> list[Value]:
        chosen = build.resize(b, element_at(b, op.indices, index), i32)
        return [element_at(b, op.src, [*index[: op.axis], chosen, *index[op.axis + 1 :]])]

    return tabulate(b, [op.result.type], element)


def _histogram(b: Builder, op: tt.Histogram) -> list[Value]:
    """A value that is masked off, or outside the bins, is counted in a spare one."""
    bins = op.result_type.size
    counts = TileBuilder.holding(b, arith.constant(b, 0, op.result_type.with_shape([bins + 1])))
    with each_index(b, op.src.type.shape, [counts]) as index:
        value = build.resize(b, element_at(b, op.src, index), i64)
        is_counted = build.all_of(b, [build.compare(b, "ult", value, bins), op.mask and element_at(b, op.mask, index)])
        assert is_counted is not None
        place = [b(arith.Select(is_counted, build.resize(b, value, i32), arith.constant(b, bins)))]
        counts.set(place, build.with_constant(b, arith.AddI, counts.get(place), 1))
    return [b(tt.ExtractSlice(counts.finish(), [arith.constant(b, 0)], (1,), op.result_type))]


def _map(b: Builder, op: tt.MapElementwise) -> list[Value]:
    """Each result is made as `pack` columns, which are then interleaved."""
    rows = op.srcs[0].type.size // op.pack
    sources = [build.reshape(b, source, [rows, op.pack]) for source in op.srcs]
    lanes = [arith.constant(b, lane) for lane in range(op.pack)]

    def apply(index: list[Value]) -> tuple[Value, ...]:
        return b.inline(op.body, [element_at(b, source, [index[0], lane]) for source in sources for lane in lanes])

    columns = iter(tabulate(b, [r.type.with_shape([rows]) for r in op.results for _ in lanes], apply))
    results = []
    for result in op.results:
        merged = b(arith.Poison(result.type.with_shape([rows * op.pack])))
        for lane in lanes:
            merged = b(tt.InsertSlice(next(columns), [lane], (op.pack,), merged))
        results.append(build.reshape(b, merged, result.type.shape))
    return results


def _assembly(b: Builder, op: tt.InlineAsm) -> list[Value]:
    def instance(index: list[Value]) -> list[Value]:
        operands = [element_at(b, x, index) for x in op.operands]
        return [b(npu.Assembly(operands, op.asm, op.constraints, not op.is_pure, op.result.type.element))]

    return tabulate(b, [op.result.type], instance) if op.result.type.shape else instance([])


def _select(b: Builder, op: arith.Select) -> list[Value]:
    return tabulate(
        b, [op.result.type], lambda index: [b(arith.Select(*(element_at(b, x, index) for x in op.operands)))]
    )


def _reverse(b: Builder, value: Value, dims: list[bool]) -> Value:
    if _has_routine(value):
        for dim in (dim for dim, flips in enumerate(dims) if flips):
            value = b(npu.Routine([value], "flip", (dim,), value.type))
        return value

    def element(index: list[Value]) -> list[Value]:
        ends = [arith.constant(b, size - 1) for size in value.type.shape]
        return [
            element_at(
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
    """Turns gathers, histograms, backward slices, assembly and maps with loops or effects into loops over elements.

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
        elif isinstance(op, tt.InlineAsm):
            op.replace_with(*_assembly(b, op))
        elif isinstance(op, tt.Slice) and min(op.strides) < 0:
            op.replace_with(*_backward_slice(b, op))


def select_wide_by_element(module: Module) -> bool:
    """Takes the selects of 64-bit tiles to the scalar unit, and says whether there were any.

    Huawei's compiler gives them a mask of bytes, and may then call one routine with both bytes and bits.
    """
    selects = [op for op in module.body.find(arith.Select) if op.result.type.shape and op.result.type.bits == 64]
    for op in selects:
        op.replace_with(*_select(Builder.before(op), op))
    return bool(selects)
