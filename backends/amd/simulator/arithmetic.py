"""What each vector ALU instruction computes, on one NumPy value per lane. `vector.py` applies the encodings."""

import ctypes
import operator
from collections.abc import Callable
from dataclasses import dataclass
from functools import cache
from typing import Any

import numpy as np

from tritium.backends.amd.simulator.wave import Lanes
from tritium.ir.tile.numerics import fused_multiply_add


@dataclass(frozen=True)
class Operation:
    result: str
    """A type such as "f32" or "u16", or "mask" for one bit per lane."""
    sources: list[str]
    """One more than the instruction names means that the destination is read too."""
    compute: Callable[..., Any]
    carries: bool = False
    """Whether a mask follows the destination, and `compute` returns both."""


OPERATIONS: dict[str, Operation] = {}


def define(names: str, types: str, compute: Callable[..., Any], carries: bool = False) -> None:
    result, *sources = types.split()
    for name in names.split():
        OPERATIONS[f"v_{name}"] = Operation(result, sources, compute, carries)


def wide(values: Lanes) -> Lanes:
    return values.astype(np.int64)


def _low24(values: Lanes) -> Lanes:
    return wide(values << 8 >> 8)


def _bit_length(values: Lanes) -> Lanes:
    return np.frexp(values.astype(np.float64))[1]


def _extract(values: Lanes, start: Lanes, width: Lanes) -> Lanes:
    above = (32 - (width & 31)).astype(values.dtype)
    return np.where(width & 31, values >> (start & 31).astype(values.dtype) << above >> above, 0)


def _permute_bytes(high: Lanes, low: Lanes, selectors: Lanes) -> Lanes:
    data = np.stack([low, high], axis=1).view(np.uint8)
    signs = (data[:, 1::2].view(np.int8) >> 7).view(np.uint8)
    choices = np.hstack([data, signs, np.tile(np.array([0, 255], np.uint8), (len(data), 1))])
    chosen = np.minimum(np.ascontiguousarray(selectors).view(np.uint8).reshape(-1, 4), 13)
    return np.take_along_axis(choices, chosen, axis=1).view(np.uint32)[:, 0]


def _reverse_bits(values: Lanes) -> Lanes:
    return np.packbits(np.unpackbits(values.byteswap().view(np.uint8)), bitorder="little").view(np.uint32)


def _lanes_below(first: int, count: int) -> Lanes:
    return (1 << np.clip(np.arange(count) - first, 0, 32)) - 1


def _with_carry(total: Lanes) -> tuple[Lanes, Lanes]:
    return total, total >> 32 != 0


def _multiply_add_64(a: Lanes, b: Lanes, c: Lanes) -> tuple[Lanes, Lanes]:
    total = a.astype(c.dtype) * b + c
    return total, total < c


def _median(a: Lanes, b: Lanes, c: Lanes) -> Lanes:
    return np.maximum(np.minimum(a, b), np.minimum(np.maximum(a, b), c))


def _define_integers(type: str) -> None:
    bits, two, three = int(type[1:]), f"{type} " * 3, f"{type} " * 4
    define(f"min_{type}", two, np.minimum)
    define(f"max_{type}", two, np.maximum)
    define(f"min3_{type}", three, lambda a, b, c: np.minimum(np.minimum(a, b), c))
    define(f"max3_{type}", three, lambda a, b, c: np.maximum(np.maximum(a, b), c))
    define(f"minmax_{type}", three, lambda a, b, c: np.maximum(np.minimum(a, b), c))
    define(f"maxmin_{type}", three, lambda a, b, c: np.minimum(np.maximum(a, b), c))
    define(f"med3_{type}", three, _median)
    # The results below are exact, so that `clamp` can saturate them.
    define(f"add_{type}", two, lambda a, b: wide(a) + b)
    define(f"sub_{type}", two, lambda a, b: wide(a) - b)
    define(f"subrev_{type}", two, lambda a, b: wide(b) - a)
    define(f"mul_lo_{type}", two, operator.mul)
    if bits == 16:
        define(f"mad_{type} mad_legacy_{type}", three, lambda a, b, c: wide(a) * b + c)
        define(f"mad_{type[0]}32_{type}", f"{type[0]}32 {type} {type} {type[0]}32", lambda a, b, c: wide(a) * b + c)
        return
    sign = type[0]
    define(f"mul_hi_{type}", two, lambda a, b: wide(a) * b >> 32)
    define(f"mul_{type}_{sign}24", two, lambda a, b: _low24(a) * _low24(b))
    define(f"mul_hi_{type}_{sign}24", two, lambda a, b: _low24(a) * _low24(b) >> 32)
    define(f"mad_{type}_{sign}24", three, lambda a, b, c: _low24(a) * _low24(b) + c)
    define(f"mad_{sign}64_{type}", f"{sign}64 {type} {type} {sign}64", _multiply_add_64, carries=True)
    define(f"bfe_{type}", f"{type} {type} u32 u32", _extract)


def _define_bits(bits: int) -> None:
    u, i, count = f"u{bits}", f"i{bits}", "u16" if bits == 16 else "u32"
    define(f"mov_b{bits}", f"{u} {u}", lambda a: a)
    define(f"not_b{bits}", f"{u} {u}", operator.invert)
    define(f"and_b{bits}", f"{u} {u} {u}", operator.and_)
    define(f"or_b{bits}", f"{u} {u} {u}", operator.or_)
    define(f"xor_b{bits}", f"{u} {u} {u}", operator.xor)
    define(f"cndmask_b{bits}", f"{u} {u} {u} mask", lambda a, b, mask: np.where(mask, b, a))
    define(f"lshlrev_b{bits}", f"{u} {count} {u}", lambda n, a: a << (n & bits - 1))
    define(f"lshrrev_b{bits}", f"{u} {count} {u}", lambda n, a: a >> (n & bits - 1))
    define(f"ashrrev_i{bits}", f"{i} {count} {i}", lambda n, a: a >> (n & bits - 1).astype(a.dtype))


for _type in ("u16", "i16", "u32", "i32"):
    _define_integers(_type)
for _bits in (16, 32, 64):
    _define_bits(_bits)

_ONE, _TWO, _THREE = "u32 " * 2, "u32 " * 3, "u32 " * 4
define("add_co_u32", _TWO, lambda a, b: _with_carry(wide(a) + b), carries=True)
define("sub_co_u32", _TWO, lambda a, b: _with_carry(wide(a) - b), carries=True)
define("subrev_co_u32", _TWO, lambda a, b: _with_carry(wide(b) - a), carries=True)
define("add_co_ci_u32", _TWO + "mask", lambda a, b, carry: _with_carry(wide(a) + b + carry), carries=True)
define("sub_co_ci_u32", _TWO + "mask", lambda a, b, borrow: _with_carry(wide(a) - b - borrow), carries=True)
define("subrev_co_ci_u32", _TWO + "mask", lambda a, b, borrow: _with_carry(wide(b) - a - borrow), carries=True)
define("add3_u32", _THREE, lambda a, b, c: a + b + c)
define("or3_b32", _THREE, lambda a, b, c: a | b | c)
define("xor3_b32", _THREE, lambda a, b, c: a ^ b ^ c)
define("xnor_b32", _TWO, lambda a, b: ~(a ^ b))
define("and_or_b32", _THREE, lambda a, b, c: a & b | c)
define("xad_u32", _THREE, lambda a, b, c: (a ^ b) + c)
define("sad_u32", _THREE, lambda a, b, c: abs(wide(a) - b) + c)
define("lshl_or_b32", _THREE, lambda a, n, c: a << (n & 31) | c)
define("lshl_add_u32", _THREE, lambda a, n, c: (a << (n & 31)) + c)
define("lshl_add_u64", "u64 u64 u32 u64", lambda a, n, c: (a << (n & 7)) + c)
define("add_lshl_u32", _THREE, lambda a, b, n: a + b << (n & 31))
define("bfi_b32", _THREE, lambda mask, a, b: mask & a | ~mask & b)
define("bfm_b32", _TWO, lambda width, start: (1 << (width & 31)) - 1 << (start & 31))
define("alignbit_b32", _THREE, lambda high, low, n: (wide(high) << 32 | low) >> (n & 31))
define("alignbyte_b32", _THREE, lambda high, low, n: (wide(high) << 32 | low) >> 8 * (n & 3))
define("perm_b32", _THREE, _permute_bytes)
define("bfrev_b32", _ONE, _reverse_bits)
define("bcnt_u32_b32", _TWO, lambda a, b: np.bitwise_count(a) + b)
define("ffbh_u32", _ONE, lambda a: np.where(a, 32 - _bit_length(a), -1))
define("ffbl_b32", _ONE, lambda a: _bit_length(a & -a) - 1)
define("ffbh_i32", "i32 i32", lambda a: np.where(a ^ a >> 31, 32 - _bit_length(a ^ a >> 31), -1))
define("mbcnt_lo_u32_b32", _TWO, lambda mask, b: np.bitwise_count(mask & _lanes_below(0, len(mask))) + b)
define("mbcnt_hi_u32_b32", _TWO, lambda mask, b: np.bitwise_count(mask & _lanes_below(32, len(mask))) + b)


def dot_product(first: type, second: type | None = None) -> Callable[[Lanes, Lanes, Lanes], Lanes]:
    def dot(a: Lanes, b: Lanes, c: Lanes) -> Lanes:
        factors: list[Lanes] = [np.ascontiguousarray(a).view(first), np.ascontiguousarray(b).view(second or first)]
        left, right = (factor.reshape(len(c), -1).astype(np.float64) for factor in factors)
        total = (left * right).sum(axis=1) + c
        return total if c.dtype.kind == "f" else wide(total)

    return dot


define("dot4_i32_i8 dot4c_i32_i8", "i32 u32 u32 i32", dot_product(np.int8))
define("dot4_u32_u8", _THREE, dot_product(np.uint8))
define("dot2_i32_i16 dot2c_i32_i16", "i32 u32 u32 i32", dot_product(np.int16))
define("dot2_u32_u16", _THREE, dot_product(np.uint16))
define("dot2_f32_f16 dot2c_f32_f16 dot2acc_f32_f16", "f32 u32 u32 f32", dot_product(np.float16))


_double_fma = np.frompyfunc(ctypes.CFUNCTYPE(*[ctypes.c_double] * 4)(("fma", ctypes.CDLL("libm.so.6"))), 3, 1)


def fma(a: Lanes, b: Lanes, c: Lanes) -> Lanes:
    exact: Lanes = (_double_fma if a.dtype == np.float64 else fused_multiply_add)(a, b, c)
    return exact.astype(a.dtype)


def _flush(values: Lanes) -> Lanes:
    """Single-precision transcendental instructions and `v_mad_f32` treat denormal numbers as zero."""
    if values.dtype != np.float32:
        return values
    return np.where(abs(values) < np.finfo(np.float32).tiny, values * 0, values)


def _transcendental(function: Callable[[Lanes], Lanes]) -> Callable[[Lanes], Lanes]:
    return lambda x: _flush(function(_flush(x).astype(np.float64)).astype(x.dtype))


def _minimum(a: Lanes, b: Lanes) -> Lanes:
    return np.where(np.isnan(b) | (a < b) | (a == b) & np.signbit(a), a, b)


def _maximum(a: Lanes, b: Lanes) -> Lanes:
    return np.where(np.isnan(b) | (a > b) | (a == b) & np.signbit(b), a, b)


def _propagating(choose: Callable[[Lanes, Lanes], Lanes]) -> Callable[[Lanes, Lanes], Lanes]:
    return lambda a, b: np.where(np.isnan(a) | np.isnan(b), a + b, choose(a, b))


def _float_median(a: Lanes, b: Lanes, c: Lanes) -> Lanes:
    median = _maximum(_minimum(a, b), _minimum(_maximum(a, b), c))
    return np.where(np.isnan(a) | np.isnan(b) | np.isnan(c), _minimum(_minimum(a, b), c), median)


def _fraction(x: Lanes) -> Lanes:
    return np.minimum(x - np.floor(x), np.nextafter(x.dtype.type(1), x.dtype.type(0)))


def _has_class(x: Lanes, classes: Lanes) -> Lanes:
    """The classes are numbered: two kinds of NaN, then from -inf through normal, denormal and zero up to +inf."""
    size, limits = abs(x), np.finfo(x.dtype)
    rank = wide(size > 0) + (size >= limits.tiny) + np.isinf(x)
    quiet = wide(x.view(f"u{x.itemsize}") >> limits.nmant - 1 & 1)
    return classes >> np.where(np.isnan(x), quiet, np.where(np.signbit(x), 5 - rank, 6 + rank)) & 1 != 0


def _compose(first: Callable[..., Lanes], second: Callable[..., Lanes]) -> Callable[[Lanes, Lanes, Lanes], Lanes]:
    return lambda a, b, c: second(first(a, b), c)


def _define_floats(type: str) -> None:
    one, two, three = f"{type} " * 2, f"{type} " * 3, f"{type} " * 4
    exponent = "i16" if type == "f16" else "i32"
    define(f"add_{type}", two, operator.add)
    define(f"sub_{type}", two, operator.sub)
    define(f"subrev_{type}", two, lambda a, b: b - a)
    define(f"mul_{type}", two, operator.mul)
    define(f"fma_{type} fma_legacy_{type} fmac_{type} fmaak_{type} fmamk_{type}", three, fma)
    unfused = " ".join(f"{name}_{type}" for name in ("mad", "mad_legacy", "mac", "madak", "madmk"))
    define(unfused, three, lambda a, b, c: _flush(_flush(_flush(a) * _flush(b)) + _flush(c)))
    extremes = {"min": _minimum, "max": _maximum}
    for suffix in ("", "imum"):
        low, high = (_propagating(choose) if suffix else choose for choose in extremes.values())
        define(f"min{suffix}_{type}", two, low)
        define(f"max{suffix}_{type}", two, high)
        define(f"min{suffix}3_{type}", three, _compose(low, low))
        define(f"max{suffix}3_{type}", three, _compose(high, high))
        define(f"min{suffix}max{suffix}_{type}", three, _compose(low, high))
        define(f"max{suffix}min{suffix}_{type}", three, _compose(high, low))
    define(f"med3_{type}", three, _float_median)
    for name, rounding in {"floor": np.floor, "ceil": np.ceil, "trunc": np.trunc, "rndne": np.rint}.items():
        define(f"{name}_{type}", one, rounding)
    define(f"fract_{type}", one, _fraction)
    define(f"rcp_{type} rcp_iflag_{type}", one, _transcendental(np.reciprocal))
    define(f"sqrt_{type}", one, _transcendental(np.sqrt))
    define(f"rsq_{type}", one, _transcendental(lambda x: 1 / np.sqrt(x)))
    define(f"exp_{type}", one, _transcendental(np.exp2))
    define(f"log_{type}", one, _transcendental(np.log2))
    define(f"sin_{type}", one, _transcendental(lambda turns: np.sin(2 * np.pi * (turns - np.rint(turns)))))
    define(f"cos_{type}", one, _transcendental(lambda turns: np.cos(2 * np.pi * (turns - np.rint(turns)))))
    define(f"ldexp_{type}", f"{one} {exponent}", np.ldexp)
    define(f"frexp_mant_{type}", one, lambda x: np.frexp(x)[0])
    define(f"frexp_exp_{exponent}_{type}", f"{exponent} {type}", lambda x: np.where(np.isfinite(x), np.frexp(x)[1], 0))
    define(f"cmp_class_{type}", f"mask {type} u32", _has_class)
    # These three only occur in the sequence for a correctly rounded division, which is taken as a whole.
    define(f"div_scale_{type}", three, lambda x, *_: (x, np.zeros(len(x), bool)), carries=True)
    define(f"div_fmas_{type}", three, fma)
    define(f"div_fixup_{type} div_fixup_legacy_{type}", three, lambda _, divisor, dividend: dividend / divisor)


def _define_comparisons(type: str) -> None:
    tests: dict[str, Callable[[Lanes, Lanes], Lanes]] = {
        name: getattr(operator, name) for name in ("lt", "le", "eq", "ne", "ge", "gt")
    }
    if type[0] == "f":
        tests |= {"lg": lambda a, b: (a < b) | (a > b), "o": lambda a, b: (a == a) & (b == b)}
    for name, test in tests.items():
        define(f"cmp_{name}_{type}", f"mask {type} {type}", test)
        opposite = "u" if name == "o" else f"n{name}"
        define(f"cmp_{opposite}_{type}", f"mask {type} {type}", lambda a, b, test=test: ~test(a, b))


for _type in ("f16", "f32", "f64"):
    _define_floats(_type)
for _type in ("f16", "f32", "f64", "u16", "u32", "u64", "i16", "i32", "i64"):
    _define_comparisons(_type)


@cache
def _two_over_pi(bits: int) -> int:
    """The first `bits` bits of 2/pi, by Machin's formula."""
    one = 1 << bits + 64

    def arc_cotangent(x: int) -> int:
        return sum((-1) ** n * (one // ((2 * n + 1) * x ** (2 * n + 1))) for n in range(bits // 4))

    return (2 * one << bits) // (16 * arc_cotangent(5) - 4 * arc_cotangent(239))


def _segment_of_two_over_pi(x: Lanes, segment: Lanes) -> Lanes:
    exponent = wide(x.view(np.uint64) >> 52 & 0x7FF)
    shifts = wide(segment & 31) * 53 + np.maximum(exponent - 1077, 0)
    mantissas = [(_two_over_pi(1201) << int(shift) >> 1201 - 53) % (1 << 53) for shift in shifts]
    return np.ldexp(np.array(mantissas, np.float64), -53 - shifts + 128 * (exponent >= 1968))


def _to_integer(type: str) -> Callable[[Lanes], Lanes]:
    limits = np.iinfo(f"{type[0]}{int(type[1:]) // 8}")
    return lambda x: wide(np.clip(np.nan_to_num(x.astype(np.float64)), limits.min, limits.max))


def pack(low: Lanes, high: Lanes) -> Lanes:
    return np.stack([low, high], axis=1).view(np.uint32)[:, 0]


def _half_toward_zero(x: Lanes) -> Lanes:
    nearest = x.astype(np.float16)
    return np.where(abs(nearest) > abs(x), np.nextafter(nearest, np.float16(0)), nearest)


def _bfloat(x: Lanes) -> Lanes:
    bits = x.view(np.uint32)
    return (np.where(np.isnan(x), bits | 1 << 22, bits + 0x7FFF + (bits >> 16 & 1)) >> 16).astype(np.uint16)


define("trig_preop_f64", "f64 f64 u32", _segment_of_two_over_pi)
for _float, _integers in {"f16": ("i16", "u16"), "f32": ("i32", "u32"), "f64": ("i32", "u32")}.items():
    for _type in _integers:
        define(f"cvt_{_float}_{_type}", f"{_float} {_type}", lambda x: x)
        define(f"cvt_{_type}_{_float}", f"{_type} {_float}", _to_integer(_type))
for _type in ("f16_f32", "f32_f16", "f32_f64", "f64_f32", "u32_u16", "i32_i16"):
    define(f"cvt_{_type}", _type.replace("_", " "), lambda x: x)
for _byte in range(4):
    define(f"cvt_f32_ubyte{_byte}", "f32 u32", lambda x, byte=_byte: x >> 8 * byte & 0xFF)
define("cvt_f32_bf16", "u32 u16", lambda x: x.astype(np.uint32) << 16)
define("cvt_flr_i32_f32", "i32 f32", lambda x: _to_integer("i32")(np.floor(x)))
define("cvt_rpi_i32_f32 cvt_nearest_i32_f32", "i32 f32", lambda x: _to_integer("i32")(np.floor(x + 0.5)))
define("sat_pk_u8_i16", "u16 i32", lambda x: (x << 16 >> 16).clip(0, 255) | (x >> 16).clip(0, 255) << 8)
define("pack_b32_f16", "u32 f16 f16", pack)
define("cvt_pkrtz_f16_f32", "u32 f32 f32", lambda a, b: pack(_half_toward_zero(a), _half_toward_zero(b)))
define("cvt_pk_f16_f32", "u32 f32 f32", lambda a, b: pack(a.astype(np.float16), b.astype(np.float16)))
define("cvt_pk_bf16_f32", "u32 f32 f32", lambda a, b: pack(_bfloat(a), _bfloat(b)))
define("cvt_pk_u16_u32", _TWO, lambda a, b: pack(*(np.minimum(x, 0xFFFF).astype(np.uint16) for x in (a, b))))
define("cvt_pk_i16_i32", "u32 i32 i32", lambda a, b: pack(*(x.clip(-32768, 32767).astype(np.int16) for x in (a, b))))
for _type in ("i16", "u16"):
    define(
        f"cvt_pk_{_type}_f32", "u32 f32 f32",
        lambda a, b, type=_type: pack(*(_to_integer(type)(x).astype(np.uint16) for x in (a, b))),
    )  # fmt: skip
for _type, _limits in {"i8": (-128, 127), "u8": (0, 255)}.items():
    define(
        f"ashr_pk_{_type}_i32", "u16 i32 i32 i32",
        lambda a, b, n, limits=_limits: (a >> (n & 31)).clip(*limits) & 0xFF | (b >> (n & 31)).clip(*limits) << 8,
    )  # fmt: skip
