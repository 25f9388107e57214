"""Keeps a cast to a narrower type, where Huawei's compiler would cancel it against the cast back.

It does so for int64 through int32, for single floats, for floats that come from a product, and round a loop.
"""

from __future__ import annotations

from tritium.backends.ascend import npu
from tritium.ir.core import Builder, Module, Op, Value, i32, register_pass
from tritium.ir.tile import arith, build, scf, tt

_WIDENING = (arith.ExtF, arith.ExtSI)


def through_vector_unit(value: Value) -> None:
    """Gives a value's users a copy, of which Huawei's compiler knows nothing."""
    b, users = Builder.after_value(value), set(value.users)
    tile = value if value.type.shape else build.splat(b, value, [1])
    copy = b(npu.Overwrite(tile, b(arith.Poison(tile.type))))
    copy = copy if value.type.shape else b(npu.Element(copy, [arith.constant(b, 0)]))
    value.replace_with(copy, where=users.__contains__)


def _is_widened(value: Value) -> bool:
    moved = (result for user in value.users if isinstance(user, tt.Rearrange | npu.Element) for result in user.results)
    return any(isinstance(user, _WIDENING) for user in value.users) or any(map(_is_widened, moved))


def _is_widened_next_round(value: Value) -> bool:
    loop = value.region.owner
    pairs = zip(loop.carried, loop.yielded, strict=True) if isinstance(loop, scf.For) else ()
    return any(last is value and len(first.users) == 1 and _is_widened(first) for first, last in pairs)


def _products(module: Module) -> set[Op]:
    """The ops whose results come from a product."""
    found, pending = set[Op](), list[Op](module.body.find(tt.Dot))
    while pending:
        op = pending.pop()
        op = op.parent.owner if op.is_terminator else op
        if op not in found:
            found.add(op)
            pending += [user for result in op.results for user in result.users]
    return found


@register_pass("npu-keep-narrowing")
def keep_narrowing(module: Module) -> None:
    """Puts a copy between the two casts.

    extsi(trunci(x))    ->    extsi(copy(trunci(x)))
    """
    products = _products(module)
    for op in list(module.body.find(arith.Cast)):
        type = op.result.type
        if isinstance(op, arith.TruncF):
            is_at_risk = type.size == 1 or op in products
        elif not (is_at_risk := isinstance(op, arith.TruncI) and type.element is i32 and bool(type.shape)):
            continue
        is_accumulator = isinstance(op.src.op, tt.Dot)  # The cube unit keeps it wide.
        if (is_at_risk and _is_widened(op.result)) or (not is_accumulator and _is_widened_next_round(op.result)):
            through_vector_unit(op.result)
