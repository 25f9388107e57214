"""Simplification of scalar integer arithmetic, as it is emitted.

A thread's elements differ by constants: `tid * 4 + 0`, `tid * 4 + 1`, ... Two facts keep that visible. A constant
addend stays outside (`Sum`), and every value knows which of its bits may be set (`ones`). So

    ((tid * 4 + 513) * 2) ^ 48      becomes      ((tid << 3) ^ 48) + 1026

and one instruction serves all the elements. Every rule is exact in wrapping arithmetic.

Kernels compute in all lanes and then discard some, as in `where(y != 0, x // y, 0)`. So an operation that the language
leaves undefined must give some value and do nothing else. LLVM would take that division as proof that `y` is not zero,
and would let the poison of an oversized shift spread through a multiplication by zero.
"""

from __future__ import annotations

import operator
from collections.abc import Callable

from tritium.ir.llvm.types import I1, Type, integer, signed
from tritium.ir.llvm.values import Comparison, Sum, Value

Rule = Callable[[Value, Value], Value]


def _emit(opcode: str, left: Value, right: Value, ones: int = -1) -> Value:
    result = left.emitter.pure(left.type, f"{opcode} {left}, {right.text}", max(left.depth, right.depth))
    result.ones &= ones
    return result


def _constant(like: Value, number: int) -> Value:
    return like.emitter.encoded(like.type, number & like.type.mask)


def _span(lowest: int, highest: int) -> int:
    """The bits from the lowest set bit of `lowest` to the highest set bit of `highest`."""
    return (1 << highest.bit_length()) - (lowest & -lowest) if highest else 0


def _sum_ones(left: int, right: int) -> int:
    return _span(left | right, left + right) if left & right else left | right


def _plus(value: Value, number: int) -> Value:
    if value.constant is not None:
        return _constant(value, value.constant + number)
    base, offset = value.split()
    offset = (offset + number) & value.type.mask
    if not offset:
        return base
    result = Sum(base, offset)
    result.ones &= _sum_ones(base.ones, offset) & _sum_ones(value.ones, number & value.type.mask)
    return result


def _disjoint(value: Value) -> tuple[Value, int]:
    """The value as a base and a constant that have no bit in common, so that adding them is an exclusive or."""
    base, offset = value.split()
    offset &= value.type.mask
    return (value, 0) if base.ones & offset else (base, offset)


def _is_power_of_two(number: int | None) -> bool:
    return number is not None and number.bit_count() == 1


def _non_negative(value: Value) -> bool:
    return not value.ones >> (value.type.bits - 1)


def _add(left: Value, right: Value) -> Value:
    if right.constant is not None:
        return _plus(left, right.constant)
    (first, first_offset), (second, second_offset) = left.split(), right.split()
    return _plus(_emit("add", first, second, _sum_ones(first.ones, second.ones)), first_offset + second_offset)


def _sub(left: Value, right: Value) -> Value:
    if right.constant is not None:
        return _plus(left, -right.constant)
    (first, first_offset), (second, second_offset) = left.split(), right.split()
    if first is second:
        return _constant(left, first_offset - second_offset)
    return _plus(_emit("sub", first, second), first_offset - second_offset)


def _mul(left: Value, right: Value) -> Value:
    factor = right.constant
    if factor == 0:
        return right
    if factor is not None and _is_power_of_two(factor):
        return _shl(left, _constant(left, factor.bit_length() - 1))
    base, offset = (left, 0) if factor is None else left.split()
    product = _emit("mul", base, right, _span(base.ones * right.ones, base.ones * right.ones))
    return _plus(product, offset * (factor or 0))


def _shift(opcode: str, left: Value, right: Value, ones: int = -1) -> Value:
    result = _emit(opcode, left, right, ones)
    if right.ones >= left.type.bits:
        result = left.emitter.freeze(result)
        result.ones &= ones
    return result


def _shl(left: Value, right: Value) -> Value:
    count = right.constant
    if count is None:
        return _shift("shl", left, right)
    if count == 0:
        return left
    if count >= left.type.bits:
        return _constant(left, 0)
    base, offset = left.split()
    return _plus(_emit("shl", base, right, base.ones << count), offset << count)


def _lshr(left: Value, right: Value) -> Value:
    count = right.constant
    if count is None:
        return _shift("lshr", left, right, _span(1, left.ones))
    if count == 0:
        return left
    base, offset = _disjoint(left)
    ones = base.ones >> count
    return _plus(_emit("lshr", base, right, ones), offset >> count) if ones else _constant(left, offset >> count)


def _ashr(left: Value, right: Value) -> Value:
    return _lshr(left, right) if _non_negative(left) else _shift("ashr", left, right)


def _and(left: Value, right: Value) -> Value:
    mask = right.constant
    if not left.ones & right.ones:
        return _constant(left, 0)
    if left is right or (mask is not None and not left.ones & ~mask):
        return left
    base, offset = _disjoint(left)
    if mask is not None and offset:
        return _plus(_and(base, right), offset & mask)
    return _emit("and", left, right, left.ones & right.ones)


def _or(left: Value, right: Value) -> Value:
    if left is right or (right.constant is not None and not left.ones & ~right.constant):
        return right
    if not left.ones & right.ones:
        return _xor(left, right)
    return _emit("or", left, right, left.ones | right.ones)


def _xor(left: Value, right: Value) -> Value:
    if left.constant is not None:
        left, right = right, left
    if left is right:
        return _constant(left, 0)
    base, flips = _disjoint(left)
    if right.constant is not None:
        flips ^= right.constant
    else:
        other, more = _disjoint(right)
        base = _emit("xor" if base.ones & other.ones else "or disjoint", base, other, base.ones | other.ones)
        flips ^= more
    ones = base.ones
    if flips & ones:
        base = _emit("xor", base, _constant(left, flips & ones), ones)
    return _plus(base, flips & ~ones)


def _too_small_to_carry(value: Value, divisor: int) -> int:
    """The part of a value's constant that is less than what divides both the rest of the value and `divisor`."""
    base, offset = value.split()
    common = base.ones | divisor
    return offset & (common & -common) - 1


def _divide(opcode: str, left: Value, right: Value) -> Value:
    if _non_negative(left) and _non_negative(right):
        opcode = "u" + opcode[1:]
    divisor = right.constant
    if opcode[0] == "u" and divisor is not None and _is_power_of_two(divisor):
        if opcode == "udiv":
            return _lshr(left, _constant(left, divisor.bit_length() - 1))
        return _and(left, _constant(left, divisor - 1))
    if divisor == 0:
        return right
    if opcode[0] == "u" and divisor is not None and (rest := _too_small_to_carry(left, divisor)):
        shared = _divide(opcode, _plus(left, -rest), right)
        return shared if opcode == "udiv" else _plus(shared, rest)
    if opcode == "urem" and divisor is not None:
        lowest = left.ones | divisor
        return _emit(opcode, left, right, _span(lowest, max(min(left.ones, divisor - 1), lowest & -lowest)))
    if divisor not in (None, left.type.mask):
        return _emit(opcode, left, right, _span(1, left.ones) if opcode[0] == "u" else -1)
    if left.type.bits == 32 and left.depth > right.depth:
        return _divide_by_reciprocal(opcode, left, right)
    emitter, may_overflow = left.emitter, opcode[0] == "s" and not (_non_negative(left) or _non_negative(right))
    nonzero = emitter.intrinsic("umax", right, _constant(right, 1))
    # An overflow traps on a CPU, so the division stays under the conditions that guard it.
    result = emitter.pure(left.type, f"{opcode} {left}, {nonzero.text}", emitter.depth)
    return emitter.freeze(result) if may_overflow else result


def _divide_by_reciprocal(opcode: str, left: Value, right: Value) -> Value:
    """For a divisor that a loop does not change. The reciprocal is rounded down, so the estimate is at most 1 short."""
    emitter, wide = left.emitter, integer(64)

    def negative(value: Value) -> Value:
        return value < 0 if opcode[0] == "s" and not _non_negative(value) else emitter.constant(I1, 0)

    dividend, divisor = (negative(value).select(-value, value) for value in (left, right))
    divisor = emitter.intrinsic("umax", divisor, _constant(right, 1))
    reciprocal = emitter.pure(left.type, f"udiv {left.type.name} -1, {divisor.text}", divisor.depth)
    estimate = (dividend.zext(wide) * reciprocal.zext(wide) >> 32).trunc(left.type)
    rest = dividend - estimate * divisor
    is_short = rest.compare("uge", divisor)
    if opcode.endswith("div"):
        result, is_negative = is_short.select(estimate + 1, estimate), negative(left) ^ negative(right)
    else:
        result, is_negative = is_short.select(rest - divisor, rest), negative(left)
    return is_negative.select(-result, result)


_RULES: dict[str, Rule] = {
    "add": _add, "sub": _sub, "mul": _mul, "shl": _shl, "lshr": _lshr, "ashr": _ashr,
    "and": _and, "or": _or, "xor": _xor,
}  # fmt: skip
_ON_BITS = {"add": "xor", "sub": "xor", "mul": "and"}
_COMMUTATIVE: dict[str, Callable[[int, int], int]] = {
    "add": operator.add, "mul": operator.mul, "and": operator.and_, "or": operator.or_, "xor": operator.xor,
}  # fmt: skip


def _evaluate(opcode: str, left: int, right: int, width: int) -> int:
    if opcode in _COMMUTATIVE:
        return _COMMUTATIVE[opcode](left, right)
    if opcode == "sub":
        return left - right
    if opcode in ("shl", "lshr", "ashr"):
        count = min(right, width)
        return left << count if opcode == "shl" else (signed(left, width) if opcode == "ashr" else left) >> count
    if right == 0:
        return 0
    if opcode[0] == "s":
        left, right = signed(left, width), signed(right, width)
    quotient = abs(left) // abs(right) * (-1 if (left < 0) != (right < 0) else 1)
    return quotient if opcode.endswith("div") else left - quotient * right


def binary(opcode: str, left: Value, right: Value) -> Value:
    if left.constant is not None:
        if right.constant is not None:
            return _constant(left, _evaluate(opcode, left.constant, right.constant, left.type.bits))
        if opcode in _COMMUTATIVE:
            left, right = right, left
    rule = _RULES.get(_ON_BITS.get(opcode, opcode) if left.type is I1 else opcode)
    return rule(left, right) if rule else _divide(opcode, left, right)


def _bounds(value: Value, is_signed: bool) -> tuple[int, int]:
    width = value.type.bits
    if value.constant is not None:
        number = signed(value.constant, width) if is_signed else value.constant
        return number, number
    limit = value.type.mask >> is_signed
    base, offset = value.split()
    if offset >= 0 and base.ones + offset <= limit:
        return offset, base.ones + offset
    return (-limit - 1, limit) if is_signed else (0, limit)


def _block_start(value: Value, bound: Value) -> Value:
    """All of an aligned block lies on one side of a multiple of its size, so one comparison serves the block."""
    base, offset = value.split()
    ones = base.ones | bound.ones | 1 << value.type.bits - 1
    alignment = ones & -ones
    return _plus(base, offset & -alignment) if offset & alignment - 1 else value


def compare(predicate: str, left: Value, right: Value) -> Value:
    if predicate[1:] in ("lt", "ge"):
        left = _block_start(left, right)
    elif predicate[1:] in ("gt", "le"):
        right = _block_start(right, left)
    (low, high), (other_low, other_high) = _bounds(left, predicate[0] == "s"), _bounds(right, predicate[0] == "s")
    if predicate in ("eq", "ne"):
        if high < other_low or other_high < low or low == high == other_low == other_high:
            return left.emitter.encoded(I1, (low == other_low) == (predicate == "eq"))
    else:
        holds = getattr(operator, predicate[1:])
        if (outcome := holds(low, other_high)) == holds(high, other_low):
            return left.emitter.encoded(I1, outcome)
    known, key = left.emitter.comparisons, (predicate, *left.split(), *right.split())
    if key not in known:
        known[key] = Comparison(predicate, left, right)
    return known[key]


def resize(opcode: str, value: Value, type: Type) -> Value:
    """`trunc`, `zext` or `sext`."""
    emitter, width = value.emitter, value.type.bits
    if value.constant is not None:
        number = signed(value.constant, width) if opcode == "sext" else value.constant
        return emitter.encoded(type, number & type.mask)
    base, offset = value.split()
    if opcode != "trunc":
        no_carry_out = base.ones + offset <= value.type.mask >> (opcode == "sext") or not base.ones & offset
        if offset < 0 or not no_carry_out:
            base, offset = value, 0
    result = emitter.pure(type, f"{opcode} {base} to {type.name}", base.depth)
    result.ones &= base.ones | (-1 << width if opcode == "sext" and not _non_negative(base) else 0)
    return _plus(result, offset)
