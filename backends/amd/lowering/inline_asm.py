"""The user's inline assembly. An outside `llc` compiles such a kernel, and is the one to check the text."""

from __future__ import annotations

from tritium.ir.llvm import Patterns, Registers, Type, integer
from tritium.ir.llvm.thread import Thread
from tritium.ir.tile import tt

patterns = Patterns()


def _register(type: Type, pack: int) -> Type:
    """Elements of 8 or 16 bits share a register."""
    return integer(min(32, type.bits * pack)) if type.bits in (8, 16) and pack > 1 else type


@patterns.lower(tt.InlineAsm)
def inline_asm(op: tt.InlineAsm, thread: Thread) -> tuple[Registers, ...]:
    pack, count = op.packed_element, 1 << len(thread.layout_of(op.results[0].type).registers)
    types = [thread.type_of(result.type) for result in op.results]
    owners = [i for i, type in enumerate(types) for _ in range(pack * type.bits // _register(type, pack).bits)]
    results: list[Registers] = [[] for _ in types]
    for start in range(0, count, pack):
        inputs: Registers = []
        for values in map(thread.__getitem__, op.args):
            elements = [values[(start + step) % len(values)] for step in range(pack)]
            inputs += thread.repack(elements, _register(values[0].type, pack))
        outputs = thread.asm(op.asm, op.constraints, [_register(types[i], pack) for i in owners], inputs, op.pure)
        for owner, output in zip(owners, outputs, strict=True):
            results[owner] += thread.repack([output], types[owner])
    return tuple(result[:count] for result in results)
