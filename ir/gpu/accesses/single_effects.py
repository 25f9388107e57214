"""Finds the opaque effects that must happen once for each element, though several threads may hold copies of it."""

from __future__ import annotations

import re
from typing import NamedTuple

from tritium.ir.core import Effect, Module, Op, register_pass
from tritium.ir.gpu import ttg
from tritium.ir.tile import tt


class Vocabulary(NamedTuple):
    """Regular expressions for a vendor's assembly, and for the names of its intrinsics."""

    writes: str = ""
    collective: str = "(?!)"
    """Instructions that all the threads of a warp must reach."""
    thread_numbers: str = "(?!)"


@register_pass("mark-single-effects", takes=ttg.Phase.SIMPLE)
def mark_single_effects(module: Module, vocabulary: Vocabulary = Vocabulary()) -> None:  # noqa: B008
    """Marks impure assembly that writes memory, impure library calls on tensors, and maps that write or print.

    What is written for threads is left to all of them: collective instructions, calls on scalars, which is how a whole
    block enters a library, and all the assembly and calls of a kernel that reads thread numbers.
    """
    ops = [op for op in module.walk() if isinstance(op, tt.Opaque | tt.MapElementwise)]
    sees_threads = any(re.search(vocabulary.thread_numbers, text_of(op)) for op in ops)
    for op in ops:
        if op.is_pure or any(isinstance(outer, tt.MapElementwise | tt.Fold) for outer in op.ancestors()):
            continue
        if isinstance(op, tt.MapElementwise):
            acts = bool(op.effects & Effect.WRITE) or any(op.body.find(tt.Print))
        elif sees_threads or re.search(vocabulary.collective, text_of(op)):
            acts = False
        else:
            acts = bool(re.search(vocabulary.writes, op.asm) if isinstance(op, tt.InlineAsm) else op.result.type.shape)
        if acts:
            ttg.OncePerElement().attach(op)


def text_of(op: Op) -> str:
    """The assembly or the symbol of an opaque op, and nothing for any other."""
    return op.asm if isinstance(op, tt.InlineAsm) else op.symbol if isinstance(op, tt.ExternElementwise) else ""
