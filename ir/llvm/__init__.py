"""Lowering to LLVM, as text.

`Emitter` writes one function for any target, and `codegen` runs LLVM on the result. For GPUs, `thread.Thread` adds the
registers of each IR value and a vendor's primitives, and `conversion` holds the patterns that all vendors share.
"""

from tritium.ir.llvm.emitter import Emitter
from tritium.ir.llvm.patterns import DECLINE, Decline, Patterns, Registers
from tritium.ir.llvm.types import (
    BF16,
    F16,
    F32,
    F64,
    GLOBAL,
    I1,
    I8,
    I16,
    I32,
    I64,
    PTR,
    SHARED,
    Type,
    integer,
    pointer,
    vector,
)
from tritium.ir.llvm.unit import Unit
from tritium.ir.llvm.values import Value

__all__ = [
    "BF16", "DECLINE", "F16", "F32", "F64", "GLOBAL", "I1", "I8", "I16", "I32", "I64", "PTR", "SHARED", "Decline",
    "Emitter", "Patterns", "Registers", "Type", "Unit", "Value", "integer", "pointer", "vector",
]  # fmt: skip
