"""Rewords the arithmetic that Huawei's compiler lacks, or would give another meaning."""

from __future__ import annotations

from math import copysign, isnan
from typing import cast

from tritium.backends.ascend import npu
from tritium.backends.ascend.passes.loops import element_at
from tritium.backends.ascend.passes.unsigned import as_signed
from tritium.ir.core import (
    Builder,
    FloatType,
    IntType,
    Module,
    Op,
    Type,
    Value,
    bf16,
    f16,
    f32,
    i1,
    i8,
    i16,
    i32,
    i64,
    register_pass,
)
from tritium.ir.tile import arith, build, math, scf, tt
from tritium.ir.tile.functions.numbers import Number, Writer

_UNSIGNED = (arith.DivUI, arith.RemUI, arith.ShRUI, arith.MinUI, arith.MaxUI, tt.MulHiUI)
_LOGIC = (arith.AndI, arith.OrI, arith.XOrI)
_EXTREMA = (arith.MaximumF, arith.MinimumF)
_NATIVE_ON_HALVES = (
    *(arith.AddF, arith.SubF, arith.MulF, arith.NegF, arith.CmpF, math.AbsF),
    *(arith.MaxNumF, arith.MinNumF, *_EXTREMA),
)
_OPPOSITES: dict[str, arith.FloatPredicate] = {
    "uno": "ord", "ueq": "one", "ult": "oge", "ule": "ogt", "ugt": "ole", "uge": "olt",
}  # fmt: skip
_SCALAR_FLOAT = (arith.AddF, arith.SubF, arith.MulF, arith.DivF, arith.CmpF)
"""All that the scalar unit does with floats, and only with float32."""


def _retyped(b: Builder, op: Op, operands: list[Value], result: Type) -> Value:
    copy = op.clone(dict(zip(op.operands, operands, strict=True)))
    copy.result.type = result
    return b(copy)


def _in_float32(b: Builder, op: Op) -> Value:
    wide = [build.convert_float(b, x, f32) for x in op.operands]
    if isinstance(op, arith.CmpF):
        return _retyped(b, op, wide, op.result.type)
    return build.convert_float(b, _retyped(b, op, wide, wide[0].type), op.result.type.element)


def _in_int32(b: Builder, op: Op) -> Value:
    is_signed = op.predicate[0] == "s" if isinstance(op, arith.CmpI) else not isinstance(op, _UNSIGNED)
    wide = [build.resize(b, x, i32, is_signed) for x in op.operands]
    if isinstance(op, arith.CmpI):
        return _retyped(b, op, wide, op.result.type)
    if isinstance(op, tt.MulHiUI):
        result = build.with_constant(b, arith.ShRUI, b(arith.MulI(*wide)), op.lhs.type.bits)
    else:
        result = _retyped(b, op, wide, wide[0].type)
    return build.resize(b, result, op.result.type.element)


def _toward_zero(b: Builder, value: Value, element: Type) -> Value:
    """Rounds to nearest, and steps back if that went away from zero."""
    nearest = build.convert_float(b, value, element)
    overshot = b(arith.CmpF("ogt", b(math.AbsF(build.convert_float(b, nearest, f32))), b(math.AbsF(value))))
    bits = b(arith.SubI(build.bitcast(b, nearest, i16), build.resize(b, overshot, i16, signed=False)))
    return build.bitcast(b, bits, element)


def _to_unsigned(b: Builder, value: Value, element: Type) -> Value:
    """The vector unit converts only to signed integers."""
    type = value.type.with_element(i32 if element.bits < 32 else i64)
    if element is not i64:
        return build.resize(b, b(arith.FPToSI(value, type)), element)
    is_large = b(arith.CmpF("oge", value, arith.constant(b, 2.0**63, value.type)))
    wrapped = b(arith.Select(is_large, build.with_constant(b, arith.SubF, value, 2.0**64), value))
    return b(arith.FPToSI(wrapped, type))


def wide_high_product(b: Builder, op: tt.MulHiUI) -> Value:
    """Of 64-bit integers, from the products of their halves."""

    def halves(x: Value) -> tuple[Value, Value]:
        return build.with_constant(b, arith.ShRUI, x, 32), build.with_constant(b, arith.AndI, x, 2**32 - 1)

    (x1, x0), (y1, y0) = map(halves, op.operands)
    carry, middle = halves(b(arith.AddI(b(arith.MulI(x1, y0)), halves(b(arith.MulI(x0, y0)))[0])))
    other_carry, _ = halves(b(arith.AddI(b(arith.MulI(x0, y1)), middle)))
    return b(arith.AddI(b(arith.MulI(x1, y1)), b(arith.AddI(carry, other_carry))))


def _as_bytes(b: Builder, op: Op) -> list[Value]:
    """Booleans are packed as bits, which the vector unit cannot rearrange."""
    wide = {x: build.resize(b, x, i8, signed=False) for x in op.operands if x.type.element is i1}
    copy = b.insert(op.clone(wide))
    for result in copy.results:
        result.type = result.type.with_element(i8)
    return [build.compare(b, "ne", result, 0) for result in copy.results]


def _tested_bytes(condition: Value) -> Value | None:
    """The tile of bytes that a condition was read from. It can become numbers without being packed into bits."""
    op = condition.op
    is_test = isinstance(op, arith.CmpI) and op.predicate == "ne" and arith.constant_of(op.rhs) == 0
    return op.operands[0] if op and is_test and op.operands[0].type.element is i8 and condition.type.size > 1 else None


def _scalar_floor(b: Builder, value: Value) -> Value:
    x, whole = Number(Writer(b, False), value), 2.0**f32.mantissa_bits
    has_fraction = (x > -whole) & (x < whole)
    cut = x.unless(~has_fraction, 0).to(i32).to(f32)
    return x.unless(has_fraction & ~cut.equals(x), cut.unless(cut > x, cut - 1)).value


def _cast(b: Builder, op: arith.Cast) -> Value | None:
    source, target = op.src.type.element, op.result_type.element
    if isinstance(op, tt.FpToFp):
        wide = build.convert_float(b, op.src, f32)
        return (
            _toward_zero(b, wide, target)
            if op.rounding == "rtz" and target is not f32
            else build.convert_float(b, wide, target)
        )
    if isinstance(op, tt.Bitcast):
        return op.src if source is target else None
    if isinstance(op, arith.TruncI) and target is i1:  # Huawei's cast to a boolean asks whether any bit is set.
        return build.compare(b, "ne", build.with_constant(b, arith.AndI, op.src, 1), 0)
    if isinstance(op, arith.ExtSI) and source is i1:
        return b(arith.SubI(arith.constant(b, 0, op.result_type), build.resize(b, op.src, target, signed=False)))
    if isinstance(op, arith.UIToFP) and target in (f16, f32) and (flags := _tested_bytes(op.src)):
        numbers = b(arith.UIToFP(flags, flags.type.with_element(f16)))
        return build.convert_float(b, build.with_constant(b, arith.MinimumF, numbers, 1.0), target)
    if isinstance(op, arith.FPToUI):
        return _to_unsigned(b, build.convert_float(b, op.src, f32), target)
    if (source is bf16 and isinstance(target, IntType)) or (source is f16 and target is i64):
        return _retyped(b, op, [build.convert_float(b, op.src, f32)], op.result_type)
    if target is bf16 and isinstance(source, IntType):
        return build.convert_float(b, _retyped(b, op, [op.src], op.result_type.with_element(f32)), bf16)
    return None


def _by_comparison(b: Builder, op: arith.MaxNumF | arith.MinNumF) -> Value | None:
    """Huawei's compiler tests both operands for NaN, in seven ops on four tiles, and has nothing for scalars."""
    x, bound = op.operands[::-1] if arith.constant_of(op.lhs) is not None else op.operands
    is_maximum, number = isinstance(op, arith.MaxNumF), arith.constant_of(bound)
    if number is not None and not isnan(number):
        yields_ties = (copysign(1, number) > 0) == is_maximum  # Of two zeros, the positive one is the larger.
        predicates: tuple[arith.FloatPredicate, ...] = ("oge", "ogt") if is_maximum else ("ole", "olt")
        return b(arith.Select(b(arith.CmpF(predicates[yields_ties], x, bound)), x, bound))
    if op.result.type.shape:
        return None
    wins = b(arith.OrI(b(arith.CmpF("ogt" if is_maximum else "olt", x, bound)), b(arith.CmpF("une", bound, bound))))
    return b(arith.Select(wins, x, bound))


def _compare_bytes(b: Builder, op: arith.CmpI) -> Value:
    """With a constant. Huawei's compiler takes them as float16 too, but fills a tile with the constant."""
    number, halves, relation = int(arith.constant_of(op.rhs) or 0), op.lhs.type.with_element(f16), op.predicate[-2:]
    kind, number = (arith.UIToFP, number % 256) if op.predicate[0] == "u" else (arith.SIToFP, number)
    predicate = cast(arith.FloatPredicate, ("u" if relation == "ne" else "o") + relation)
    return b(arith.CmpF(predicate, b(kind(op.lhs, halves)), arith.constant(b, float(number), halves)))


def _is_widened_half(value: Value) -> bool:
    return isinstance(value.op, arith.ExtF) and value.op.src.type.element is f16


def _tests_sign_bit(op: arith.CmpI) -> bool:
    is_bits = isinstance(op.lhs.op, tt.Bitcast) and op.lhs.type.element is i32 and op.lhs.type.size > 1
    return is_bits and op.predicate == "slt" and arith.constant_of(op.rhs) == 0


def _by_plain_comparisons(b: Builder, op: arith.CmpF) -> Value:
    """The vector unit has only C's six. Huawei's compiler takes the nearest for the others, or aborts."""
    if op.predicate == "ord":
        return b(arith.AndI(*(b(arith.CmpF("oeq", x, x)) for x in op.operands)))
    if op.predicate == "one":
        return b(arith.OrI(b(arith.CmpF("olt", op.lhs, op.rhs)), b(arith.CmpF("ogt", op.lhs, op.rhs))))
    return build.with_constant(b, arith.XOrI, b(arith.CmpF(_OPPOSITES[op.predicate], op.lhs, op.rhs)), 1)


def _needs_vector_unit(op: Op) -> bool:
    if not op.is_elementwise or op.results[0].type.shape or isinstance(op, arith.Select | tt.Bitcast):
        return False
    floats = {value.type for value in (*op.operands, *op.results) if isinstance(value.type, FloatType)}
    return bf16 in floats or (bool(floats) and not isinstance(op, (*_SCALAR_FLOAT, arith.Cast)))


def _reword(b: Builder, op: Op) -> Value | None:
    """One step towards legal ops, or None if `op` is legal."""
    element = op.operands[0].type.element if op.operands else None
    if isinstance(op, arith.Cast) and (value := _cast(b, op)):
        return value
    if value := as_signed(b, op):
        return value
    if isinstance(op, tt.MulHiUI) and element is i64:
        return wide_high_product(b, op)
    if isinstance(op, arith.CmpF) and op.result.type.size > 1 and all(map(_is_widened_half, op.operands)):
        return b(arith.CmpF(op.predicate, *(x.op.operands[0] for x in op.operands if x.op)))
    if isinstance(op, math.AbsI) and not (element is i8 and op.result.type.size > 1):
        return b(arith.MaxSI(op.operand, b(arith.SubI(arith.constant(b, 0, op.result.type), op.operand))))
    if isinstance(op, tt.ClampF):
        above, below = (arith.MaximumF, arith.MinimumF) if op.propagate_nan == "all" else (arith.MaxNumF, arith.MinNumF)
        return b(below(b(above(op.x, op.min)), op.max))
    if isinstance(op, arith.CmpF) and op.result.type.shape and op.predicate in ("ord", "one", *_OPPOSITES):
        return _by_plain_comparisons(b, op)
    if isinstance(op, arith.CmpI) and element is i8 and op.result.type.shape and arith.constant_of(op.rhs) is not None:
        return _compare_bytes(b, op)
    if isinstance(op, arith.CmpI) and _tests_sign_bit(op):  # Of integers, it would take one tile more.
        numbers = b(arith.SIToFP(op.lhs, op.lhs.type.with_element(f32)))
        return b(arith.CmpF("olt", numbers, arith.constant(b, 0.0, numbers.type)))
    if isinstance(op, math.Floor) and op.result.type is f32:
        return _scalar_floor(b, op.operand)
    if isinstance(op, arith.MaxNumF | arith.MinNumF) and element is not bf16 and (value := _by_comparison(b, op)):
        return value
    if isinstance(op, arith.Uniform | arith.Compare):
        if element is bf16 or (element is f16 and not (op.result.type.shape and isinstance(op, _NATIVE_ON_HALVES))):
            return _in_float32(b, op)
        if (element is i1 and not isinstance(op, _LOGIC)) or (isinstance(op, tt.MulHiUI) and op.lhs.type.bits < 32):
            return _in_int32(b, op)
    if isinstance(op, arith.Select) and op.result.type.shape != op.condition.type.shape:
        return b(arith.Select(build.splat(b, op.condition, op.result.type.shape), op.true_value, op.false_value))
    if isinstance(op, tt.Dot) and op.c.type.bits == 16:  # The cube unit accumulates in 32 bits.
        wide = b(tt.Dot(op.a, op.b, build.convert_float(b, op.c, f32), op.precision))
        return build.convert_float(b, wide, op.c.type.element)
    if isinstance(op, tt.Reduce) and (
        element is bf16 or element is f16 and not isinstance(op.combiner.first, _EXTREMA)
    ):
        kind = type(op.combiner.first)
        assert issubclass(kind, arith.Binary)
        return build.convert_float(b, build.reduce(b, build.convert_float(b, op.srcs[0], f32), op.axis, kind), element)
    if isinstance(op, tt.Broadcast) and op.src.type.size == 1:  # Huawei's compiler crashes on reshaping rank 0.
        return build.splat(b, element_at(b, op.src, [arith.constant(b, 0)] * op.src.type.rank), op.result.type.shape)
    if isinstance(op, tt.Unsplat):
        return element_at(b, op.src, [arith.constant(b, 0)] * op.src.type.rank)
    if _needs_vector_unit(op):
        tile = _retyped(b, op, [build.splat(b, x, [1]) for x in op.operands], op.result.type.with_shape([1]))
        return b(npu.Element(tile, [arith.constant(b, 0)]))
    return None


def _widen_loop(loop: scf.For) -> None:
    """Loops are signed. Counting in 64 bits also keeps the last step from overflowing."""
    b, narrow, index = Builder.before(loop), loop.index.type, loop.index
    bias = -(2**63) if narrow is i64 else 0
    loop.lower, loop.upper = (
        build.with_constant(b, arith.XOrI, x, bias) if bias else build.resize(b, x, i64, not loop.unsigned)
        for x in (loop.lower, loop.upper)
    )
    loop.step, loop.unsigned, index.type = build.resize(b, loop.step, i64, signed=False), False, i64
    b = Builder.at_start(loop.body)
    value = build.with_constant(b, arith.XOrI, index, bias) if bias else build.resize(b, index, narrow)
    index.replace_with(value, where=lambda user: user is not value.owner)


def _may_step_past_limit(loop: scf.For) -> bool:
    """MLIR's loops add the step and then compare, so an index that wraps would carry on."""
    upper, step = arith.constant_of(loop.upper), arith.constant_of(loop.step)
    return step != 1 and (upper is None or step is None or upper + step > 1 << loop.index.type.bits - 1)


def _count_from_zero(loop: scf.For) -> None:
    b, lower = Builder.before(loop), loop.lower
    loop.lower, loop.upper = arith.constant(b, 0, i64), b(arith.SubI(b(arith.MaxSI(loop.upper, lower)), lower))
    value = Builder.at_start(loop.body)(arith.AddI(lower, loop.index))
    loop.index.replace_with(value, where=lambda user: user is not value.owner)


def _legalize(op: Op) -> None:
    previous, region = op.previous, op.parent
    if isinstance(op, tt.Slice | tt.Split | tt.Pair | tt.Trans) and op.results[0].type.element is i1:
        values = _as_bytes(Builder.before(op), op)
    elif len(op.results) == 1 and (value := _reword(Builder.before(op), op)):
        values = [value]
    else:
        return
    made, item = [], previous.next if previous else region.first
    while item is not None and item is not op:
        made.append(item)
        item = item.next
    op.replace_with(*values)
    for item in made:
        _legalize(item)


@register_pass("npu-legalize-arithmetic")
def legalize_arithmetic(module: Module) -> None:
    """Computes on bfloat16 and booleans in 32 bits, and takes the math of scalars to the vector unit.

    addf(x, y) : bf16    ->    truncf(addf(extf(x), extf(y)))
    exp(x) : f32         ->    exp(splat(x))[0]
    """
    for loop in list(module.body.find(scf.For)):
        if loop.unsigned or loop.index.type.bits < 32 or (loop.index.type is i32 and _may_step_past_limit(loop)):
            _widen_loop(loop)
        elif _may_step_past_limit(loop) and arith.constant_of(loop.lower) != 0:
            _count_from_zero(loop)
    casts = [op for op in module.body.find(arith.UIToFP) if _tested_bytes(op.src)]  # Before their tests are reworded.
    for op in [*casts, *module.body.walk()]:
        if op.is_attached and not isinstance(op.parent.owner, tt.Fold):
            _legalize(op)
