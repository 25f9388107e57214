"""What Triton's TTIR says in other words than the tile IR, reworded as the text is read."""

from __future__ import annotations

from tritium.ir.core import Builder, Module, Type, Value
from tritium.ir.tile import arith, tt


class Bitcast(arith.Cast, name="arith.bitcast"):
    growth = 0


def adopt(module: Module) -> None:
    for op in module.body.find(Bitcast):
        op.replace_with(_bitcast(Builder.before(op), op.src, op.result_type))


def _bitcast(b: Builder, value: Value, type: Type) -> Value:
    return value if value.type is type else b(tt.Bitcast(value, type))
