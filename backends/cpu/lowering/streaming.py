"""An output that is larger than the caches goes past them, which spares reading each line before it is overwritten."""

from __future__ import annotations

from tritium.backends.cpu.lowering.kernel import Kernel
from tritium.ir.llvm.types import I1
from tritium.ir.llvm.values import Value
from tritium.ir.tile import tt

_LEAST_OUTPUT = 32 << 20
_LEAST_ROW = 1024
"""In bytes. A line that is written in part costs more than an ordinary store, and each row may have two."""
_ALIGNMENT = 16


def is_worthwhile(kernel: Kernel, op: tt.Store, value: Value) -> Value:
    tile, facts = op.data_type, kernel.analysis.facts(op.ptr)
    is_aligned = min(facts.divisibility[-1], value.type.bytes) >= _ALIGNMENT
    if not (is_aligned and facts.contiguity[-1] * tile.itemsize >= _LEAST_ROW and op in kernel.final_stores):
        return kernel.constant(I1, 0)
    return kernel.program_count() >= _LEAST_OUTPUT // tile.nbytes


def store(kernel: Kernel, value: Value, pointer: Value) -> list[Value]:
    kernel.statement(f"store {value}, {pointer}, align {_ALIGNMENT}, !nontemporal !{{i32 1}}")
    return []
