"""The C for each op of the tile IR, found by the op's class or by one of its bases."""

from __future__ import annotations

import math
from collections.abc import Callable, Sequence

from tritium.ir.core import CompileError, FloatType, Op, Region, Value, f64
from tritium.ir.tile import arith, scf, tt
from tritium_c import formulas
from tritium_c.writer import Pattern, Writer, encoded

PATTERNS: dict[type[Op], Pattern] = {}


def writes(*kinds: type[Op]) -> Callable[[Pattern], Pattern]:
    def register(pattern: Pattern) -> Pattern:
        PATTERNS.update(dict.fromkeys(kinds, pattern))
        return pattern

    return register


def coordinates(index: str, shape: Sequence[int]) -> list[str]:
    return [f"({index} / {math.prod(shape[dim + 1 :])} % {size})" for dim, size in enumerate(shape)]


def flat(places: Sequence[str], shape: Sequence[int]) -> str:
    """A dimension of size 1 ignores its coordinate, which is what broadcasting needs."""
    steps = (f"({place}) * {math.prod(shape[dim + 1 :])}" for dim, place in enumerate(places) if shape[dim] > 1)
    return " + ".join(steps) or "0"


def evaluate(w: Writer, formula: str, operands: Sequence[Value], index: str) -> str:
    signed = {f"s{n}": w.number(operand, index, signed=True) for n, operand in enumerate(operands)}
    return formula.format(*(w.number(operand, index) for operand in operands), **signed, bits=operands[0].type.bits)


@writes(arith.Uniform, arith.Cast, arith.Compare)
def elementwise(op: Op, w: Writer) -> None:
    if isinstance(op, arith.CmpI | arith.CmpF):
        formula = (formulas.INTEGER_COMPARISONS if type(op) is arith.CmpI else formulas.FLOAT_COMPARISONS)[op.predicate]
    elif isinstance(op, tt.ClampF):
        formula = formulas.CLAMPS[op.propagate_nan]
    elif op.name in formulas.FORMULAS:
        formula = formulas.FORMULAS[op.name]
    else:
        raise CompileError(f"the c target does not support {op.name}", op.location)
    w.fill(op.result, lambda i: encoded(op.result.type, evaluate(w, formula, op.operands, i)))


@writes(tt.FpToFp)
def convert_float(op: tt.FpToFp, w: Writer) -> None:
    truncates = op.rounding == "rtz" and op.result_type.element is not f64
    w.fill(op.result, lambda i: encoded(op.result_type, w.number(op.src, i), toward_zero=truncates))


@writes(arith.Constant)
def constant(op: arith.Constant, w: Writer) -> None:
    if isinstance(op.value, float):
        text = op.value.hex().replace("inf", "INFINITY").replace("nan", "NAN")
    else:
        text = f"{op.value % 2**64}u"
    w.fill(op.result, lambda i: encoded(op.result_type, text))


@writes(arith.Poison, tt.Assume, tt.Barrier)
def nothing(op: Op, w: Writer) -> None:
    """One thread needs no barrier, and a poisoned value may hold anything."""


@writes(tt.Bitcast, tt.IntToPtr, tt.PtrToInt, tt.Reshape, tt.ExpandDims, tt.Unsplat)
def same_bytes(op: Op, w: Writer) -> None:
    w.copy(op.results, op.operands)


@writes(arith.Select)
def select(op: arith.Select, w: Writer) -> None:
    w.fill(op.result, lambda i: "{} ? {} : {}".format(*(w.at(operand, i) for operand in op.operands)))


@writes(tt.GridQuery)
def grid_query(op: tt.GridQuery, w: Writer) -> None:
    w.line(f"{w.at(op.result)} = {'program' if isinstance(op, tt.ProgramId) else 'grid'}[{op.axis}];")


@writes(tt.MakeRange)
def make_range(op: tt.MakeRange, w: Writer) -> None:
    w.fill(op.result, lambda i: f"{op.start} + {i}")


@writes(tt.Splat, tt.Broadcast, tt.Trans, tt.Gather, tt.ExtractSlice)
def pick(op: tt.Rearrange | tt.Gather | tt.ExtractSlice, w: Writer) -> None:
    def element(i: str) -> str:
        places = coordinates(i, op.result.type.shape)[: op.src.type.rank]
        if isinstance(op, tt.Trans):
            places = [places[op.order.index(dim)] for dim in range(len(places))]
        elif isinstance(op, tt.Gather):
            places[op.axis] = f"{w.number(op.indices, i)} % {op.src.type.shape[op.axis]}"
        elif isinstance(op, tt.ExtractSlice):
            places = window(w, op, places, op.src.type.shape)
        return w.at(op.src, flat(places, op.src.type.shape))

    w.fill(op.result, element)


def window(w: Writer, op: tt.ExtractSlice | tt.InsertSlice, places: list[str], whole: Sequence[int]) -> list[str]:
    dimensions = zip(op.offsets, op.strides, places, whole, strict=True)
    return [f"({w.number(start)} + {place} * {step}) % {size}" for start, step, place, size in dimensions]


@writes(tt.InsertSlice)
def insert_slice(op: tt.InsertSlice, w: Writer) -> None:
    w.copy(op.results, [op.dest])
    with w.loop(op.src.type.size) as i:
        places = window(w, op, coordinates(i, op.src.type.shape), op.dest.type.shape)
        w.line(f"{w.at(op.result, flat(places, op.dest.type.shape))} = {w.at(op.src, i)};")


@writes(tt.Split)
def split(op: tt.Split, w: Writer) -> None:
    w.fill(op.results[0], lambda i: w.at(op.src, f"2 * {i}"))
    w.fill(op.results[1], lambda i: w.at(op.src, f"2 * {i} + 1"))


@writes(tt.Join)
def join(op: tt.Join, w: Writer) -> None:
    w.fill(op.result, lambda i: f"{i} % 2 ? {w.at(op.rhs, f'{i} / 2')} : {w.at(op.lhs, f'{i} / 2')}")


@writes(tt.Cat)
def concatenate(op: tt.Cat, w: Writer) -> None:
    size = op.lhs.type.size
    w.fill(op.result, lambda i: f"{i} < {size} ? {w.at(op.lhs, i)} : {w.at(op.rhs, f'{i} - {size}')}")


@writes(tt.AddPtr)
def add_pointer(op: tt.AddPtr, w: Writer) -> None:
    w.fill(op.result, lambda i: evaluate(w, f"{{0}} + (uint64_t){{s1}} * {op.pointee.itemsize}", op.operands, i))


def read(w: Writer, op: tt.Access, i: str) -> str:
    return f"memcpy(&{w.at(op.result, i)}, (void *){w.at(op.ptr, i)}, {op.data_type.itemsize});"


def write(w: Writer, op: tt.Access, value: Value, i: str) -> str:
    return f"memcpy((void *){w.at(op.ptr, i)}, &{w.at(value, i)}, {op.data_type.itemsize});"


@writes(tt.Load)
def load(op: tt.Load, w: Writer) -> None:
    w.fill(op.result, lambda i: w.at(op.other, i) if op.other else "0")
    with w.loop(op.data_type.size) as i:
        w.line(f"if ({w.at(op.mask, i) if op.mask else 1}) {read(w, op, i)}")


@writes(tt.Store)
def store(op: tt.Store, w: Writer) -> None:
    with w.loop(op.data_type.size) as i:
        w.line(f"if ({w.at(op.mask, i) if op.mask else 1}) {write(w, op, op.value, i)}")


@writes(tt.AtomicRMW)
def update(op: tt.AtomicRMW, w: Writer) -> None:
    """Programs take turns, so an atomic is a load and a store."""
    updates = formulas.FLOAT_UPDATES if isinstance(op.data_type.element, FloatType) else formulas.INTEGER_UPDATES
    new = Value(op.data_type, op, 1)
    w.fill(op.result, lambda i: "0")
    with w.loop(op.data_type.size) as i, w.block(f"if ({w.at(op.mask, i) if op.mask else 1})"):
        w.line(read(w, op, i))
        w.line(f"{w.at(new, i)} = {encoded(new.type, evaluate(w, updates[op.kind], [op.result, op.value], i))};")
        w.line(write(w, op, new, i))


@writes(tt.AtomicCAS)
def compare_and_swap(op: tt.AtomicCAS, w: Writer) -> None:
    with w.loop(op.data_type.size) as i:
        w.line(read(w, op, i))
        differs = f"memcmp(&{w.at(op.result, i)}, &{w.at(op.expected, i)}, {op.data_type.itemsize})"
        w.line(f"if (!{differs}) {write(w, op, op.value, i)}")


@writes(tt.Dot)
def dot(op: tt.Dot, w: Writer) -> None:
    with w.loop(op.result.type.size) as i:
        *batch, row, column = coordinates(i, op.result.type.shape)
        total = "double" if isinstance(op.c.type.element, FloatType) else "int64_t"
        w.line(f"{total} total = {w.number(op.c, i, signed=True)};")
        with w.loop(op.a.type.shape[-1]) as k:
            a = w.number(op.a, flat([*batch, row, k], op.a.type.shape), signed=True)
            b = w.number(op.b, flat([*batch, k, column], op.b.type.shape), signed=True)
            w.line(f"total += ({total}){a} * {b};")
        w.line(f"{w.at(op.result, i)} = {encoded(op.result.type, 'total')};")


@writes(tt.Histogram)
def histogram(op: tt.Histogram, w: Writer) -> None:
    w.fill(op.result, lambda i: "0")
    with w.loop(op.src.type.size) as i:
        bin = w.number(op.src, i)
        w.line(f"if ({w.at(op.mask, i) if op.mask else 1} && {bin} < {op.result_type.size}) {w.at(op.result, bin)}++;")


def apply(w: Writer, region: Region, arguments: Sequence[str], results: Sequence[str]) -> None:
    """Runs a region of scalars."""
    for parameter, argument in zip(region.args, arguments, strict=True):
        w.line(f"{w.at(parameter)} = {argument};")
    for result, value in zip(results, w.region(region), strict=True):
        w.line(f"{result} = {w.at(value)};")


@writes(tt.Fold)
def fold(op: tt.Fold, w: Writer) -> None:
    """A reduction keeps its running value in one element; a scan moves it along."""
    shape = op.srcs[0].type.shape
    length, step = shape[op.axis], math.prod(shape[op.axis + 1 :])
    is_scan, backward = isinstance(op, tt.Scan), isinstance(op, tt.Scan) and op.reverse
    with w.loop(math.prod(shape) // length) as row, w.loop(length) as k:
        here = (
            f"{row} / {step} * {length * step} + {row} % {step} + {f'({length - 1} - {k})' if backward else k} * {step}"
        )
        before = f"{here} {'+' if backward else '-'} {step}"
        elements = [w.at(src, here) for src in op.srcs]
        results = [w.at(result, here if is_scan else row) for result in op.results]
        with w.block(f"if ({k} == 0)"):
            w.line(" ".join(f"{result} = {element};" for result, element in zip(results, elements, strict=True)))
        with w.block("else"):
            apply(w, op.combiner, [w.at(r, before if is_scan else row) for r in op.results] + elements, results)


@writes(tt.MapElementwise)
def map_elements(op: tt.MapElementwise, w: Writer) -> None:
    with w.loop(op.srcs[0].type.size // op.pack) as i:
        packs = (
            [w.at(v, f"{i} * {op.pack} + {n}") for v in side for n in range(op.pack)] for side in (op.srcs, op.results)
        )
        apply(w, op.body, *packs)


@writes(scf.If)
def branch(op: scf.If, w: Writer) -> None:
    for header, region in (f"if ({w.at(op.condition)})", op.then), ("else", op.otherwise):
        with w.block(header):
            w.copy(op.results, w.region(region))


@writes(scf.For)
def counted_loop(op: scf.For, w: Writer) -> None:
    """The results hold the carried values between rounds, so that a round may swap two of them."""
    lower, upper, step = (w.number(bound, signed=not op.unsigned) for bound in (op.lower, op.upper, op.step))
    w.copy(op.results, op.inits)
    with w.loop(f"({lower} < {upper} ? ((uint64_t){upper} - {lower} - 1) / {step} + 1 : 0)") as round:
        w.line(f"{w.at(op.index)} = {lower} + (uint64_t){round} * {step};")
        w.copy(op.carried, op.results)
        w.copy(op.results, w.region(op.body))


@writes(scf.While)
def conditional_loop(op: scf.While, w: Writer) -> None:
    pending = [Value(arg.type, op, arg.index) for arg in op.before.args]
    w.copy(pending, op.inits)
    with w.block("for (;;)"):
        w.copy(op.before.args, pending)
        condition, *forwarded = w.region(op.before)
        w.copy(op.results, forwarded)
        w.line(f"if (!{w.at(condition)}) break;")
        w.copy(op.after.args, op.results)
        w.copy(pending, w.region(op.after))
