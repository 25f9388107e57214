"""Reductions to a maximum or a minimum. The vector unit's give NaN if any element is one, and Triton's ignore NaNs."""

from __future__ import annotations

import math
from collections.abc import Sequence

from tritium.backends.ascend.passes.loops import reduce_by_element
from tritium.ir.core import Builder, Op, Value, f16, f32, i8, i16
from tritium.ir.tile import arith, build, tt

KEEPS_NAN: dict[type[Op], type[arith.Binary]] = {arith.MaxNumF: arith.MaximumF, arith.MinNumF: arith.MinimumF}
_UNSIGNED: dict[type[Op], type[arith.Binary]] = {arith.MaxSI: arith.MaxUI, arith.MinSI: arith.MinUI}
_KINDS = (*KEEPS_NAN, *KEEPS_NAN.values(), *_UNSIGNED)


def before_widening(op: tt.Reduce, combiner: Op | None) -> Value | None:
    """The result, from the narrow numbers that were widened only to be reduced: `max(extf(x))` is `extf(max(x))`."""
    cast = op.srcs[0].op
    if not isinstance(combiner, _KINDS) or not isinstance(cast, arith.ExtF | arith.ExtSI | arith.ExtUI):
        return None
    is_unsigned = isinstance(cast, arith.ExtUI)
    if len(cast.result.users) > 1 or cast.src.type.element not in ((i8,) if is_unsigned else (i8, i16, f16)):
        return None
    assert isinstance(combiner, arith.Binary)
    b, kind = Builder.before(op), _UNSIGNED[type(combiner)] if is_unsigned else type(combiner)
    return b(type(cast)(build.reduce(b, cast.src, op.axis, kind), op.result.type))


def with_nans_ignored(b: Builder, op: tt.Reduce, quick: Sequence[Value]) -> list[Value]:
    """The results of `op`, from those of the vector unit. Only if one is NaN does the scalar unit go over the elements.

    It starts from those results, which does no harm, as they are among the elements.
    """
    worst = quick[0]
    while worst.type.shape:
        worst = build.reduce(b, worst, 0, arith.MaximumF)
    has_nan, size = b(arith.CmpF("une", worst, worst)), op.srcs[0].type.shape[op.axis]
    return reduce_by_element(b, op, quick, 0, b(arith.Select(has_nan, arith.constant(b, size), arith.constant(b, 0))))


def ignoring_nans(op: tt.Reduce, combiner: Op) -> Value:
    """Of a reduction by `maxnumf` or `minnumf`."""
    b, source, element = Builder.before(op), op.srcs[0], op.result.type.element
    assert isinstance(combiner, arith.Binary)
    if element not in (f16, f32):  # The scalar unit has no bfloat16.
        wide = build.reduce(b, build.convert_float(b, source, f32), op.axis, type(combiner)).op
        assert isinstance(wide, tt.Reduce)
        result = ignoring_nans(wide, combiner)
        wide.erase()
        return build.convert_float(b, result, element)
    return with_nans_ignored(b, op, [build.reduce(b, source, op.axis, KEEPS_NAN[type(combiner)])])[0]


def without_nans(op: tt.Reduce, combiner: Op) -> Value:
    """Likewise, but on the vector unit alone, at the price of two tiles and a second reduction.

    That is for kernels with a product, whose rows Huawei's compiler shares between two vector cores if no scalar
    depends on them all.
    """
    b, source = Builder.before(op), op.srcs[0]
    is_number = b(arith.CmpF("oeq", source, source))
    loser = -math.inf if isinstance(combiner, arith.MaxNumF) else math.inf
    numbers = b(arith.Select(is_number, source, arith.constant(b, loser, source.type)))
    extreme = build.reduce(b, numbers, op.axis, KEEPS_NAN[type(combiner)])
    any_number = build.reduce(b, b(arith.UIToFP(is_number, source.type.with_element(f16))), op.axis, arith.MaximumF)
    has_number = b(arith.CmpF("ogt", any_number, arith.constant(b, 0, any_number.type)))
    return b(arith.Select(has_number, extreme, arith.constant(b, math.nan, extreme.type)))
