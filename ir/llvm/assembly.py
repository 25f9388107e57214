"""What the vendors' inline assembly has in common: how elements are dealt to its registers."""

from __future__ import annotations

from collections.abc import Callable

from tritium.ir.llvm.patterns import Registers
from tritium.ir.llvm.thread import Thread
from tritium.ir.llvm.types import Type, integer
from tritium.ir.tile import tt


def instantiate(
    op: tt.InlineAsm, thread: Thread, run: Callable[[Registers, list[Type]], Registers]
) -> tuple[Registers, ...]:
    """Calls `run(inputs, output_types)` for each `packed_element` elements. Both are integers as wide as their
    contents: elements of 8 or 16 bits share up to 32. A thread with too few elements repeats them."""
    pack, count = op.packed_element, 1 << len(thread.layout_of(op.results[0].type).registers)
    types = [thread.type_of(result.type) for result in op.results]

    def sharing(type: Type) -> int:
        return min(pack, 32 // type.bits) if type.bits in (8, 16) else 1

    owners = [number for number, type in enumerate(types) for _ in range(0, pack, sharing(type))]
    outputs = [integer(types[number].bits * sharing(types[number])) for number in owners]
    results: list[Registers] = [[] for _ in types]
    for start in range(0, count, pack):
        inputs: Registers = []
        for argument in map(thread.__getitem__, op.args):
            type = argument[0].type
            elements = [argument[(start + step) % len(argument)] for step in range(pack + -pack % sharing(type))]
            inputs += thread.repack(elements, integer(type.bits * sharing(type)))
        for number, word in zip(owners, run(inputs, outputs), strict=True):
            results[number] += thread.repack([word], types[number])[: start + pack - len(results[number])]
    return tuple(result[:count] for result in results)
