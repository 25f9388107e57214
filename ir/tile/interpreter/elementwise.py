"""The ops that work element by element. Their results are rounded once, from exact or float64 values."""

from __future__ import annotations

import ctypes
import functools
import operator
from collections.abc import Callable
from typing import Any

import numpy as np

from tritium.ir.core import Op, Type, f64, i1
from tritium.ir.tile import arith, math, numerics, tt
from tritium.ir.tile.interpreter.program import MEANINGS, Program, defines
from tritium.ir.tile.numerics import Array, decode, encode, signed, unsigned, wrap

Function = Callable[..., Array]


@functools.cache
def libm(name: str, operands: str = "d") -> Function:
    """A function of the C library that gives a double, over arrays. `operands` has a d or an i for each."""
    function = getattr(ctypes.CDLL("libm.so.6"), name)
    function.restype = ctypes.c_double
    function.argtypes = [ctypes.c_double if kind == "d" else ctypes.c_int for kind in operands]
    over_arrays = np.frompyfunc(function, len(operands), 1)
    return lambda *args: np.asarray(over_arrays(*args), np.float64)


def _integer(function: Function, read: Function = signed) -> Function:
    return lambda type, *args: wrap(function(*map(read, args)), type)


def _float(function: Function) -> Function:
    """For the basic operations, rounding through float32 gives a narrower type the same result as rounding once."""
    return lambda type, *args: encode(function(*(decode(x, type) for x in args)), type)


def _precise(function: Function) -> Function:
    return _float(lambda x: function(x.astype(np.float64)))


def _quotient(a: Array, b: Array) -> Array:
    return (a - np.fmod(a, b)) // b


def high_product(a: Array, b: Array) -> Array:
    """The upper half of the full product of two integers, which are signed or not as their dtype says."""
    bits = 8 * a.dtype.itemsize
    wide: Any = object if bits == 64 else a.dtype.kind + "8"
    return np.asarray(np.asarray(a).astype(wide) * np.asarray(b).astype(wide) >> bits, dtype=wide).astype(a.dtype)


def _extreme(pick: Function, wanted_sign: bool) -> Function:
    """Orders -0.0 below 0.0, which NumPy leaves to chance."""
    return lambda a, b: np.where((a == b) & (np.signbit(a) == wanted_sign), a, np.where(a == b, b, pick(a, b)))


def _fma(type: Type, *args: Array) -> Array:
    if type.element is f64:
        return libm("fma", "ddd")(*args)
    return encode(numerics.fused_multiply_add(*(decode(x, type) for x in args)), type)


def _on_sign(function: Function) -> Function:
    def apply(type: Type, x: Array) -> Array:
        if str(type).endswith("UZ"):  # Their only NaN has the bits of -0.0.
            return encode(function(decode(x, type)), type)
        sign = 1 << type.bits - 1
        bits = unsigned(x)
        return np.asarray(bits ^ sign if function is np.negative else bits & sign - 1).view(x.dtype)

    return apply


FUNCTIONS: dict[type[Op], Function] = {
    arith.AddI: _integer(np.add),
    arith.SubI: _integer(np.subtract),
    arith.MulI: _integer(np.multiply),
    arith.DivSI: _integer(_quotient),
    arith.DivUI: _integer(np.floor_divide, unsigned),
    arith.RemSI: _integer(np.fmod),
    arith.RemUI: _integer(np.remainder, unsigned),
    arith.AndI: _integer(np.bitwise_and),
    arith.OrI: _integer(np.bitwise_or),
    arith.XOrI: _integer(np.bitwise_xor),
    arith.ShLI: _integer(np.left_shift, unsigned),
    arith.ShRSI: _integer(np.right_shift),
    arith.ShRUI: _integer(np.right_shift, unsigned),
    arith.MinSI: _integer(np.minimum),
    arith.MinUI: _integer(np.minimum, unsigned),
    arith.MaxSI: _integer(np.maximum),
    arith.MaxUI: _integer(np.maximum, unsigned),
    math.AbsI: _integer(np.abs),
    tt.MulHiUI: _integer(high_product, unsigned),
    arith.AddF: _float(np.add),
    arith.SubF: _float(np.subtract),
    arith.MulF: _float(np.multiply),
    arith.DivF: _float(np.divide),
    tt.PreciseDivF: _float(np.divide),
    arith.RemF: _float(np.fmod),
    arith.MinimumF: _float(_extreme(np.minimum, True)),
    arith.MaximumF: _float(_extreme(np.maximum, False)),
    arith.MinNumF: _float(_extreme(np.fmin, True)),
    arith.MaxNumF: _float(_extreme(np.fmax, False)),
    arith.NegF: _on_sign(np.negative),
    math.AbsF: _on_sign(np.abs),
    math.Floor: _float(np.floor),
    math.Ceil: _float(np.ceil),
    math.Sqrt: _float(np.sqrt),
    tt.PreciseSqrt: _float(np.sqrt),
    math.Rsqrt: _precise(lambda x: 1 / np.sqrt(x)),
    math.Exp: _precise(np.exp),
    math.Exp2: _precise(np.exp2),
    math.Log: _precise(np.log),
    math.Log2: _precise(np.log2),
    math.Sin: _precise(np.sin),
    math.Cos: _precise(np.cos),
    math.Erf: _precise(lambda x: libm("erf")(x)),
    math.Fma: _fma,
}
"""Each takes the element type and the operands."""


def _uniform(op: Op, program: Program) -> Array:
    return FUNCTIONS[type(op)](op.results[0].type.element, *program.each(op.operands))


MEANINGS.update(dict.fromkeys(FUNCTIONS, _uniform))


@defines(arith.Constant)
def constant(op: arith.Constant, program: Program) -> Array:
    number = numerics.number(op.value, op.result_type)
    return np.broadcast_to(number, op.result_type.shape) if op.result_type.shape else number


@defines(arith.Poison)
def poison(op: arith.Poison, program: Program) -> Array:
    return np.zeros(op.result_type.shape, numerics.dtype_of(op.result_type))


@defines(tt.ClampF)
def clamp(op: tt.ClampF, program: Program) -> Array:
    above, below = (arith.MaximumF, arith.MinimumF) if op.propagate_nan == "all" else (arith.MaxNumF, arith.MinNumF)
    type = op.result.type
    return FUNCTIONS[below](type, FUNCTIONS[above](type, program[op.x], program[op.min]), program[op.max])


@defines(arith.CmpI)
def compare_integers(op: arith.CmpI, program: Program) -> Array:
    read = unsigned if op.predicate[0] == "u" else signed
    return getattr(operator, op.predicate[-2:])(read(program[op.lhs]), read(program[op.rhs]))


@defines(arith.CmpF)
def compare_floats(op: arith.CmpF, program: Program) -> Array:
    a, b = (decode(program[operand], operand.type) for operand in op.operands)
    unordered = np.isnan(a) | np.isnan(b)
    if op.predicate in ("ord", "uno"):
        return unordered if op.predicate == "uno" else ~unordered
    holds = getattr(operator, op.predicate[1:])(a, b)
    return holds | unordered if op.predicate[0] == "u" else holds & ~unordered


@defines(arith.Select)
def select(op: arith.Select, program: Program) -> Array:
    condition, first, second = program.each(op.operands)
    return np.where(condition, first, second) if condition.ndim else first if condition else second


@defines(arith.ExtSI, arith.ExtUI, arith.TruncI)
def resize_integer(op: arith.Cast, program: Program) -> Array:
    return wrap((signed if isinstance(op, arith.ExtSI) else unsigned)(program[op.src]), op.result_type)


@defines(arith.ExtF, arith.TruncF, tt.FpToFp)
def convert_float(op: arith.Cast, program: Program) -> Array:
    rounding = op.rounding if isinstance(op, tt.FpToFp) else None
    return encode(decode(program[op.src], op.src.type), op.result_type, rounding)


@defines(arith.SIToFP, arith.UIToFP)
def int_to_float(op: arith.Cast, program: Program) -> Array:
    read = signed if isinstance(op, arith.SIToFP) else unsigned
    return numerics.int_to_float(read(program[op.src]), op.result_type)


@defines(arith.FPToSI, arith.FPToUI)
def float_to_int(op: arith.Cast, program: Program) -> Array:
    return numerics.float_to_int(decode(program[op.src], op.src.type), op.result_type, isinstance(op, arith.FPToSI))


@defines(tt.Bitcast)
def bitcast(op: tt.Bitcast, program: Program) -> Array:
    x = program[op.src]
    return x if op.result_type.element is i1 else np.asarray(x).view(numerics.dtype_of(op.result_type))
