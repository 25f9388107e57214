"""The user's inline assembly. An outside `llc` compiles such a kernel, and is the one to check the text."""

from __future__ import annotations

from tritium.ir.llvm.assembly import instantiate
from tritium.ir.llvm.patterns import Patterns, Registers
from tritium.ir.llvm.thread import Thread
from tritium.ir.tile import tt

patterns = Patterns()


@patterns.lower(tt.InlineAsm)
def inline_asm(op: tt.InlineAsm, thread: Thread) -> tuple[Registers, ...]:
    return instantiate(op, thread, lambda inputs, outputs: thread.asm(op.asm, op.constraints, outputs, inputs, op.pure))
