"""Ops that work register by register."""

from __future__ import annotations

from collections.abc import Callable
from functools import partial

from tritium.ir import core
from tritium.ir.core import Op
from tritium.ir.gpu import ttg
from tritium.ir.gpu.layouts import dim_mask
from tritium.ir.llvm.conversion.casts import float_type, narrowed, widened
from tritium.ir.llvm.floats import LOG2_E
from tritium.ir.llvm.owners import once, once_bytes
from tritium.ir.llvm.packing import by_layout, by_neighbours
from tritium.ir.llvm.patterns import Patterns, Registers
from tritium.ir.llvm.thread import Thread
from tritium.ir.llvm.types import F32, F64, I1, I32, integer
from tritium.ir.llvm.values import Value
from tritium.ir.tile import arith, math, tt
from tritium.ir.tile.passes.fusion import Fusible
from tritium.ir.tile.passes.underflow import MayFlush

patterns = Patterns()

_INSTRUCTIONS: dict[type[Op], str] = {
    arith.AddI: "add", arith.SubI: "sub", arith.MulI: "mul",
    arith.DivSI: "sdiv", arith.DivUI: "udiv", arith.RemSI: "srem", arith.RemUI: "urem",
    arith.AndI: "and", arith.OrI: "or", arith.XOrI: "xor",
    arith.ShLI: "shl", arith.ShRSI: "ashr", arith.ShRUI: "lshr",
    arith.AddF: "fadd", arith.SubF: "fsub", arith.MulF: "fmul",
}  # fmt: skip
_INTRINSICS: dict[type[Op], str] = {
    arith.MinSI: "smin", arith.MinUI: "umin", arith.MaxSI: "smax", arith.MaxUI: "umax",
    arith.MinimumF: "minimum", arith.MaximumF: "maximum", arith.MinNumF: "minnum", arith.MaxNumF: "maxnum",
    math.Fma: "fma",
}  # fmt: skip
_EXACT: dict[type[Op], str] = {math.Floor: "floor", math.Ceil: "ceil", tt.PreciseSqrt: "sqrt"}
_FUNCTIONS = (math.Exp, math.Exp2, math.Log, math.Log2, math.Sin, math.Cos, math.Erf, math.Sqrt, math.Rsqrt)


def in_f32(op: Op, thread: Thread, function: Callable[..., Value]) -> Registers:
    """Applies a function that exists only for f32 and f64."""
    return narrowed(thread, thread.map(function, *(widened(thread, operand) for operand in op.operands)), op.result)


def in_own_type(op: Op, thread: Thread, function: Callable[..., Value]) -> Registers:
    """Applies one of LLVM's operations, two elements at a time where the hardware does that. fp8 has no arithmetic."""
    operands = [widened(thread, operand, below=16) for operand in op.operands]
    if operands[0][0].type in thread.paired_types and len(operands[0]) > 1:
        ordered = [by_neighbours(operand, op.result.type) for operand in operands]
        pairs = [thread.map(lambda *pair: thread.pack(pair), operand[::2], operand[1::2]) for operand in ordered]
        return by_layout(
            [half for pair in thread.map(function, *pairs) for half in thread.unpack(pair)], op.result.type
        )
    return narrowed(thread, thread.map(function, *operands), op.result)


def scalar_function(kind: type[Op], thread: Thread) -> Callable[..., Value] | None:
    """What an op does to one register of each operand, if it is a single operation of LLVM."""
    if kind in _INSTRUCTIONS:
        return partial(thread.binary, _INSTRUCTIONS[kind])
    return partial(thread.intrinsic, _INTRINSICS[kind]) if kind in _INTRINSICS else None


@patterns.lower(*_INSTRUCTIONS, *_INTRINSICS)
def arithmetic(op: Op, thread: Thread) -> Registers:
    function = partial(thread.binary, "fmul", fusible=True) if Fusible.find(op) else scalar_function(type(op), thread)
    assert function is not None
    return in_own_type(op, thread, function)


@patterns.lower(*_EXACT)
def exact_function(op: Op, thread: Thread) -> Registers:
    return in_f32(op, thread, partial(thread.intrinsic, _EXACT[type(op)]))


@patterns.lower(*_FUNCTIONS)
def elementary_function(op: Op, thread: Thread) -> Registers:
    if MayFlush.find(op):
        return in_f32(op, thread, lambda x: thread.flushing_exp2(x * LOG2_E if isinstance(op, math.Exp) else x))
    return in_f32(op, thread, partial(thread.math, op.name.removeprefix("math.")))


@patterns.lower(arith.DivF)
def divide(op: arith.DivF, thread: Thread) -> Registers:
    dividends, divisors = (widened(thread, operand) for operand in op.operands)
    if (shared := ttg.SharedDivisor.find(op)) and (layout := op.result.type.layout).is_plain:
        kept = ~sum(dim_mask(layout.shape, dim) for dim in shared.dims)
        divisors = [divisors[layout.register_of[index & kept]] for index in layout.indices]
    quotients = thread.map(lambda x, y: x / y if x.type is F64 else thread.divide(x, y), dividends, divisors)
    return narrowed(thread, quotients, op.result)


@patterns.lower(tt.PreciseDivF)
def divide_precisely(op: tt.PreciseDivF, thread: Thread) -> Registers:
    return in_f32(op, thread, lambda x, y: x / y)


@patterns.lower(arith.RemF)
def remainder(op: arith.RemF, thread: Thread) -> Registers:
    # A GPU's `frem` is x - trunc(x / y) * y, which is inexact for large quotients.
    return in_f32(op, thread, lambda x, y: thread.library("__nv_fmod" + "f" * (x.type is F32), x.type, x, y))


@patterns.lower(arith.NegF)
def negate(op: arith.NegF, thread: Thread) -> Registers:
    return in_own_type(op, thread, lambda x: -x)


@patterns.lower(math.AbsF)
def absolute_float(op: math.AbsF, thread: Thread) -> Registers:
    element = float_type(op.operand)
    if element.bits > 8:
        return in_own_type(op, thread, partial(thread.intrinsic, "fabs"))
    if element in (core.f8e4m3fnuz, core.f8e5m2fnuz):  # their NaN is the bare sign bit
        return thread.map(lambda x: x.eq(0x80).select(x, x & 0x7F), thread[op.operand])
    return thread.map(lambda x: x & 0x7F, thread[op.operand])


@patterns.lower(math.AbsI)
def absolute_integer(op: math.AbsI, thread: Thread) -> Registers:
    return thread.map(lambda x: thread.intrinsic("abs", x, thread.constant(I1, 0)), thread[op.operand])


@patterns.lower(tt.MulHiUI)
def multiply_high(op: tt.MulHiUI, thread: Thread) -> Registers:
    bits = op.result.type.bits
    wide = integer(2 * bits)
    return in_own_type(op, thread, lambda x, y: (x.zext(wide) * y.zext(wide) >> bits).trunc(x.type))


@patterns.lower(tt.ClampF)
def clamp(op: tt.ClampF, thread: Thread) -> Registers:
    lower, upper = ("maximum", "minimum") if op.propagate_nan == "all" else ("maxnum", "minnum")
    return in_own_type(op, thread, lambda x, low, high: thread.intrinsic(upper, thread.intrinsic(lower, x, low), high))


@patterns.lower(arith.CmpI, arith.CmpF)
def compare(op: arith.CmpI | arith.CmpF, thread: Thread) -> Registers:
    return thread.map(partial(thread.compare, op.predicate), widened(thread, op.lhs, 16), widened(thread, op.rhs, 16))


@patterns.lower(arith.Select)
def select(op: arith.Select, thread: Thread) -> Registers:
    return thread.map(thread.select, thread[op.condition], thread[op.true_value], thread[op.false_value])


@patterns.lower(tt.AddPtr)
def add_pointer(op: tt.AddPtr, thread: Thread) -> Registers:
    offsets = thread[op.offset]
    if op.offset.type.bits == 1:
        offsets = [offset.zext(I32) for offset in offsets]
    return thread.map(partial(thread.gep, stride=op.pointee.itemsize), thread[op.ptr], offsets)


@patterns.lower(tt.ExternElementwise, scratch=once_bytes)
def extern_call(op: tt.ExternElementwise, thread: Thread) -> Registers:
    type = thread.type_of(op.result_type)
    count = 1 << len(thread.layout_of(op.result_type).registers)

    def call(*arguments: Value) -> Value:
        return thread.library(op.symbol, type, *arguments, pure=op.pure)

    operands = [thread[argument] for argument in op.args]
    if op.pure and operands:
        return thread.map(call, *operands)
    rows = [[operand[register % len(operand)] for operand in operands] for register in range(count)]
    return once(op, thread, lambda: [[call(*row) for row in rows]])[0]


@patterns.lower(tt.MapElementwise, scratch=once_bytes)
def map_elementwise(op: tt.MapElementwise, thread: Thread) -> tuple[Registers, ...]:
    return once(op, thread, partial(_map_registers, op, thread))


def _map_registers(op: tt.MapElementwise, thread: Thread) -> tuple[Registers, ...]:
    sources = [thread[source] for source in op.srcs]
    count = len(sources[0])
    results: list[Registers] = [[] for _ in op.results]
    for start in range(0, count, op.pack):
        arguments = [[source[(start + step) % count]] for source in sources for step in range(op.pack)]
        for position, (value,) in enumerate(thread.inline(op.body, *arguments)):
            results[position // op.pack].append(value)
    return tuple(result[:count] for result in results)
