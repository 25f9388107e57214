"""Patterns for the ops that compute on tensors and rearrange them."""

from __future__ import annotations

import math
from collections.abc import Sequence

from tritium.backends.ascend import npu
from tritium.backends.ascend.linalg.writer import Index, Writer, listed, lowers, spell, tensor_type
from tritium.backends.ascend.passes.reductions import native_combiner, native_scan
from tritium.ir.core import FloatType, Op, Type, Value, f16, f32, i1, i32, i64
from tritium.ir.tile import arith, tt

_ON_FLOATS = ("oeq", "une", "olt", "ole", "ogt", "oge")
_WITH_SCALAR: dict[Type, tuple[str, ...]] = {f16: _ON_FLOATS, f32: _ON_FLOATS, i32: ("eq", "ne")}
_RENAMED: dict[type[Op], str] = {
    tt.PreciseDivF: "arith.divf",
    npu.QuickDivide: "arith.divf",
    tt.PreciseSqrt: "math.sqrt",
    tt.Bitcast: "arith.bitcast",
}


@lowers(arith.Constant, arith.Poison)
def constant(op: arith.Constant | arith.Poison, w: Writer) -> str:
    type = op.result_type
    if isinstance(op, arith.Poison) and type.shape:
        return w.empty(type)
    scalar = w.constant(op.value if isinstance(op, arith.Constant) else 0, type.element)
    return w.fill(scalar, type.element, type.shape) if type.shape else scalar


@lowers(arith.Uniform, npu.Math, npu.QuickDivide)
def elementwise(op: Op, w: Writer) -> str:
    name = f"math.{op.function}" if isinstance(op, npu.Math) else _RENAMED.get(type(op), op.name)
    return w.value(f"{name} {w.names(op.operands)} : {op.result.type}")


@lowers(npu.DivideScalar)
def divide_scalar(op: npu.DivideScalar, w: Writer) -> str:
    type = op.result.type
    return w.value(f"hivm.hir.vdiv ins({w.typed(op.operands)}) outs({w.empty(type)} : {type}) -> {type}")


@lowers(tt.MulHiUI)
def high_product(op: tt.MulHiUI, w: Writer) -> None:
    w.line(f"{w.fresh()}, {w.results(op)}arith.mului_extended {w.names(op.operands)} : {op.result.type}")


def _scalar_in(w: Writer, tile: Value) -> str | None:
    if isinstance(tile.op, tt.Splat):
        return w[tile.op.src]
    number = arith.constant_of(tile)
    return None if number is None else w.constant(number, tile.type.element)


@lowers(arith.CmpI, arith.CmpF)
def compare(op: arith.CmpI | arith.CmpF, w: Writer) -> str:
    """The vector unit can compare with a scalar, but from `arith` Huawei's compiler would first fill a tile with it."""
    type, mask = op.lhs.type, op.result.type
    if type.size > 1 and op.predicate in _WITH_SCALAR.get(type.element, ()) and (scalar := _scalar_in(w, op.rhs)):
        operands = f"ins({w[op.lhs]}, {scalar} : {type}, {type.element}) outs({w.empty(mask)} : {mask})"
        return w.value(
            f"hfusion.compare {{compare_fn = #hfusion.compare_fn<v{op.predicate[-2:]}>}} {operands} -> {mask}"
        )
    return w.value(f"{op.name} {op.predicate}, {w.names(op.operands)} : {op.lhs.type}")


@lowers(arith.Select)
def select(op: arith.Select, w: Writer) -> str:
    condition = f"{op.condition.type}, " if op.condition.type.shape else ""
    return w.value(f"arith.select {w.names(op.operands)} : {condition}{op.result.type}")


@lowers(arith.Cast)
def cast(op: arith.Cast, w: Writer) -> str:
    return w.value(f"{_RENAMED.get(type(op), op.name)} {w.typed([op.src])} to {op.result_type}")


@lowers(tt.MakeRange)
def make_range(op: tt.MakeRange, w: Writer) -> str:
    type, name = op.result.type, w.fresh()
    maps = 'indexing_maps = [affine_map<(i) -> (i)>], iterator_types = ["parallel"]'
    with w.block(f"{name} = linalg.generic {{{maps}}} outs({w.empty(type)} : {type}) {{", f"}} -> {type}"):
        w.line(f"^bb0({w.fresh()}: i32):")
        index = w.value("linalg.index 0 : index")
        w.line(f"linalg.yield {w.value(f'arith.index_cast {index} : index to i32')} : i32")
    if op.start == 0:
        return name
    return w.value(
        f"arith.addi {name}, {w.fill(w.constant(op.start, type.element), type.element, type.shape)} : {type}"
    )


@lowers(tt.Splat)
def splat(op: tt.Splat, w: Writer) -> str:
    if isinstance(op.src.op, npu.Element) and op.src.op.src.type is op.result_type and op.result_type.size == 1:
        return w[op.src.op.src]
    return w.fill(w[op.src], op.src.type, op.result_type.shape)


@lowers(npu.Element)
def element(op: npu.Element, w: Writer) -> str:
    return w.value(f"tensor.extract {w[op.src]}{w.indices(op.indices)} : {op.src.type}")


@lowers(npu.WithElement)
def with_element(op: npu.WithElement, w: Writer) -> str:
    return w.value(f"tensor.insert {w[op.value]} into {w[op.dest]}{w.indices(op.indices)} : {op.dest.type}")


@lowers(npu.Overwrite)
def overwrite(op: npu.Overwrite, w: Writer) -> str:
    """As `x | x`: of a plain copy, Huawei's compiler cannot tell the core."""
    return w.value(f"hivm.hir.vor ins({w.typed([op.value] * 2)}) outs({w.typed([op.dest])}) -> {op.dest.type}")


def _groups(fine: Sequence[int], coarse: Sequence[int]) -> str | None:
    """The dimensions of `fine` that merge into each of `coarse`, if they can."""
    groups: list[list[int]] = []
    dims = list(range(len(fine)))
    for size in coarse:
        groups.append([])
        while dims and (not groups[-1] or math.prod(fine[dim] for dim in groups[-1]) < size):
            groups[-1].append(dims.pop(0))
        if not groups[-1] or math.prod(fine[dim] for dim in groups[-1]) != size:
            return None
    if groups:
        groups[-1] += dims
    return str(groups)


def reshaped(w: Writer, name: str, old: Sequence[int], new: Sequence[int], element: Type) -> str:
    source, target = tensor_type(old, element), tensor_type(new, element)
    if source == target:
        return name
    if len(old) > len(new) and (groups := _groups(old, new)):
        return w.value(f"tensor.collapse_shape {name} {groups} : {source} into {target}")
    if len(old) < len(new) and (groups := _groups(new, old)):
        return w.value(f"tensor.expand_shape {name} {groups} output_shape {listed(new)} : {source} into {target}")
    flat = [math.prod(old)]
    return reshaped(w, reshaped(w, name, old, flat, element), flat, new, element)


def _as_shape(w: Writer, value: Value, shape: Sequence[int]) -> str:
    """Looks through earlier reshapes: Huawei's compiler mistypes an expansion that is collapsed again."""
    while isinstance(value.op, tt.Reshape | tt.ExpandDims):
        value = value.op.src
    return reshaped(w, w[value], value.type.shape, shape, value.type.element)


@lowers(tt.Reshape, tt.ExpandDims)
def reshape(op: tt.Rearrange, w: Writer) -> str:
    return _as_shape(w, op.src, op.result.type.shape)


@lowers(tt.Broadcast)
def broadcast(op: tt.Broadcast, w: Writer) -> str:
    old, type = op.src.type.shape, op.result_type
    added = [dim for dim, size in enumerate(old) if size != type.shape[dim]]
    kept = [size for dim, size in enumerate(old) if dim not in added]
    source = f"{_as_shape(w, op.src, kept)} : {tensor_type(kept, type.element)}"
    return w.value(f"linalg.broadcast ins({source}) outs({w.empty(type)} : {type}) dimensions = {added}")


@lowers(tt.Trans)
def transpose(op: tt.Trans, w: Writer) -> str:
    target = f"{w.empty(op.result.type)} : {op.result.type}"
    return w.value(f"linalg.transpose ins({w.typed([op.src])}) outs({target}) permutation = {listed(op.order)}")


def window(offsets: Sequence[Index], sizes: Sequence[Index], strides: Sequence[Index] = ()) -> str:
    return f"{listed(offsets)} {listed(sizes)} {listed(strides or [1] * len(sizes))}"


@lowers(tt.ExtractSlice)
def extract_slice(op: tt.ExtractSlice, w: Writer) -> str:
    place = window([w.index(offset) for offset in op.offsets], op.result_type.shape, op.strides)
    return w.value(f"tensor.extract_slice {w[op.src]}{place} : {op.src.type} to {op.result_type}")


def _spliced(op: tt.InsertSlice, w: Writer, start: int) -> str:
    """Huawei's compiler crashes on one insertion into another unless they are aligned, but it can concatenate."""
    whole, (*rows, width) = op.dest.type, op.src.type.shape

    def columns(first: int, end: int) -> list[tuple[str, Type]]:
        if first == end:
            return []
        type, place = whole.with_shape([*rows, end - first]), window([*[0] * len(rows), first], [*rows, end - first])
        return [(w.value(f"tensor.extract_slice {w[op.dest]}{place} : {whole} to {type}"), type)]

    names, types = zip(
        *columns(0, start), (w[op.src], op.src.type), *columns(start + width, whole.shape[-1]), strict=True
    )
    joined = w.value(f"tensor.concat dim({len(rows)}) {', '.join(names)} : ({', '.join(map(str, types))}) -> {whole}")
    # It never finishes moving a later reshape across such a seam, so a buffer hides the seam.
    memory = spell(npu.BufferType(whole))
    buffer = w.allocate(memory)
    w.materialize(joined, str(whole), buffer, memory)
    return w.to_tensor(buffer, memory)


@lowers(tt.InsertSlice)
def insert_slice(op: tt.InsertSlice, w: Writer) -> str:
    start, part = op.static_offsets[-1], op.src.type
    if start is not None and set(op.strides) == {1} and part.shape[:-1] == op.dest.type.shape[:-1]:
        if start * part.itemsize % npu.ALIGNMENT or part.shape[-1] * part.itemsize % npu.ALIGNMENT:
            return _spliced(op, w, start)
    place = window([w.index(offset) for offset in op.offsets], op.src.type.shape, op.strides)
    return w.value(f"tensor.insert_slice {w[op.src]} into {w[op.dest]}{place} : {op.src.type} into {op.dest.type}")


@lowers(tt.Cat)
def concatenate(op: tt.Cat, w: Writer) -> str:
    type = op.lhs.type
    return w.value(f"tensor.concat dim(0) {w.names(op.operands)} : ({type}, {type}) -> {op.result.type}")


def _lane(shape: Sequence[int], lane: int) -> str:
    """Every other element along the last dimension, which Huawei's compiler knows as a (de)interleaving."""
    return window([*[0] * len(shape), lane], [*shape, 1], [*[1] * len(shape), 2])


@lowers(tt.Join)
def join(op: tt.Join, w: Writer) -> str:
    shape, type = op.lhs.type.shape, op.result.type
    result, column = w.empty(type), type.with_shape([*shape, 1])
    for lane, value in enumerate(op.operands):
        part = _as_shape(w, value, column.shape) if shape else w.fill(w[value], value.type, [1])
        result = w.value(f"tensor.insert_slice {part} into {result}{_lane(shape, lane)} : {column} into {type}")
    return result


@lowers(tt.Split)
def split(op: tt.Split, w: Writer) -> list[str]:
    type, shape = op.src.type, op.results[0].type.shape
    if not shape:
        return [
            w.value(f"tensor.extract {w[op.src]}[{w.value(f'arith.constant {i} : index')}] : {type}") for i in (0, 1)
        ]
    column = type.with_shape([*shape, 1])
    parts = [w.value(f"tensor.extract_slice {w[op.src]}{_lane(shape, lane)} : {type} to {column}") for lane in (0, 1)]
    return [reshaped(w, part, column.shape, shape, type.element) for part in parts]


def _identity(combiner: str, element: Type) -> float:
    top = 2 ** (element.bits - 1)
    identities: dict[str, float] = {"maxsi": -top, "minsi": top - 1, "maximumf": -math.inf, "minimumf": math.inf}
    identities |= {"maxnumf": math.nan, "minnumf": math.nan, "maxui": 0, "minui": -1}
    identities |= {"mulf": 1, "addf": 0, "addi": 0, "xori": 0}
    return identities[combiner.removeprefix("arith.")]


@lowers(tt.Reduce)
def reduce(op: tt.Reduce, w: Writer) -> str:
    combiner, element, shape = native_combiner(op), op.result.type.element, op.result.type.shape
    assert combiner is not None
    start, type = (
        w.fill(w.constant(_identity(combiner.name, element), element), element, shape),
        tensor_type(shape, element),
    )
    name, a, b = w.fresh(), w.fresh(), w.fresh()
    head = f"linalg.reduce ins({w.typed(op.srcs)}) outs({start} : {type}) dimensions = [{op.axis}]"
    with w.block(f"{name} = {head} ({a}: {element}, {b}: {element}) {{"):
        w.line(f"linalg.yield {w.value(f'{combiner.name} {a}, {b} : {element}')} : {element}")
    return name if shape else w.value(f"tensor.extract {name}[] : {type}")


def _choose(w: Writer, op: npu.ArgExtreme, new: str, new_index: str, old: str, old_index: str) -> None:
    """Huawei's compiler reads only the signedness from this, but the simulator runs it."""
    element, order = op.src.type.element, "gt" if op.kind == "max" else "lt"
    if isinstance(element, FloatType):
        beats, ties, is_number = (w.value(f"arith.cmpf {test} : {element}") for test in (
            f"u{order}, {new}, {old}", f"oeq, {new}, {old}", f"oeq, {old}, {old}"
        ))  # fmt: skip
        beats = w.value(f"arith.andi {beats}, {is_number} : i1")
    else:
        tests = f"{'u' if op.is_unsigned else 's'}{order}", "eq"
        beats, ties = (w.value(f"arith.cmpi {test}, {new}, {old} : {element}") for test in tests)
    is_earlier = w.value(f"arith.cmpi slt, {new_index}, {old_index} : i32")
    wins = w.value(f"arith.ori {beats}, {w.value(f'arith.andi {ties}, {is_earlier} : i1')} : i1")
    value = w.value(f"arith.select {wins}, {new}, {old} : {element}")
    w.line(f"linalg.yield {value}, {w.value(f'arith.select {wins}, {new_index}, {old_index} : i32')} : {element}, i32")


@lowers(npu.ArgExtreme)
def reduce_with_index(op: npu.ArgExtreme, w: Writer) -> list[str]:
    element, shape = op.src.type.element, op.results[0].type.shape
    combiner = op.kind + ("imumf" if isinstance(element, FloatType) else "ui" if op.is_unsigned else "si")
    firsts = (combiner, element), ("minsi", i32)
    starts = [w.fill(w.constant(_identity(*first), first[1]), first[1], shape) for first in firsts]
    types = [tensor_type(shape, type) for _, type in firsts]
    names, args = [w.fresh() for _ in types], [w.fresh() for _ in types * 2]
    mode = (
        f'reduce_mode = "{op.kind}_with_index", tie_break_left = "true", unsigned_src = "{str(op.is_unsigned).lower()}"'
    )
    head = f"ins({w.typed(op.operands)}) outs({', '.join(starts)} : {', '.join(types)}) dimensions = [{op.axis}]"
    parameters = ", ".join(f"{arg}: {type}" for arg, (_, type) in zip(args, firsts * 2, strict=True))
    with w.block(f"{', '.join(names)} = linalg.reduce {head} {{{mode}}} ({parameters}) {{"):
        _choose(w, op, *args)
    return names if shape else [w.value(f"tensor.extract {x}[] : {type}") for x, type in zip(names, types, strict=True)]


@lowers(tt.Scan)
def scan(op: tt.Scan, w: Writer) -> str:
    operands = [(w[op.srcs[0]], op.result.type), (w.constant(op.axis, i32), i32), (w.constant(op.reverse, i1), i1)]
    return w.value(w.call(str(native_scan(op)), operands, str(op.result.type)))


@lowers(npu.Routine)
def routine(op: npu.Routine, w: Writer) -> str:
    types = [i1 if isinstance(number, bool) else i64 for number in op.constants]
    constants = [(w.constant(number, type), type) for number, type in zip(op.constants, types, strict=True)]
    return w.value(
        w.call(op.function, [*((w[value], value.type) for value in op.args), *constants], str(op.result_type))
    )


@lowers(tt.Dot)
def dot(op: tt.Dot, w: Writer) -> str:
    """The cube unit's reduced float32, hf32, keeps one bit more than tf32."""
    name = "linalg.matmul" if op.c.type.rank == 2 else "linalg.batch_matmul"
    precision = "hf32" if op.precision in ("hf32", "tf32") and op.a.type.element is f32 else "ieee"
    operands = f"ins({w.typed([op.a, op.b])}) outs({w.typed([op.c])})"
    return w.value(f'{name} {{input_precision = "{precision}"}} {operands} -> {op.c.type}')
