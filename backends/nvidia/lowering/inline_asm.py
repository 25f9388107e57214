"""The user's inline PTX. LLVM ends the process on a bad constraint or operand number, so both are checked here."""

from __future__ import annotations

import re

from tritium.backends.nvidia.lowering.ptx import PtxThread
from tritium.ir.core import CompileError
from tritium.ir.llvm import F32, F64, I1, I16, I32, I64, Patterns, Registers, Type, Value, integer
from tritium.ir.tile import tt

patterns = Patterns()

_REGISTERS = {"b": I1, "c": I16, "h": I16, "r": I32, "f": F32, "l": I64, "d": F64}
_IMMEDIATES = ("n", "i")


def _per_register(op: tt.InlineAsm, type: Type) -> int:
    """Elements of 8 or 16 bits share 32-bit registers."""
    return min(op.packed_element, 32 // type.bits) if type.bits in (8, 16) else 1


def _constraints(op: tt.InlineAsm, outputs: int, inputs: int) -> list[str]:
    """The checked constraint of each output and input, without `=` and `&`."""
    written = [text for text in op.constraints.replace(" ", "").split(",") if text and not text.startswith("~")]
    if [text.startswith("=") for text in written] != [True] * outputs + [False] * inputs:
        raise CompileError(
            f"this inline assembly has {outputs} output and {inputs} input registers, "
            f"but its constraints are {op.constraints!r}",
            op.location,
            hint="list the outputs first, each with '='; packed elements of 8 or 16 bits share 32-bit registers",
        )
    letters = [text.lstrip("=&") for text in written]
    tied = [str(number) for number in range(outputs)]
    for position, letter in enumerate(letters):
        if position >= outputs and letter in tied:
            tied.remove(letter)
        elif letter not in _REGISTERS and (position < outputs or letter not in _IMMEDIATES):
            hint = "PTX has b (predicate), h (16 bits), r (32), l (64), f (float), d (double) and n (constant)"
            raise CompileError(f"{written[position]!r} is not a constraint of inline PTX", op.location, hint)
    for reference in re.findall(r"\$(?:\$|\d+|\{\d+\}|\{:uid\}|)", op.asm):
        number = reference.strip("${}")
        if reference == "$" or (number.isdecimal() and int(number) >= len(letters)):
            problem = f"{reference!r} names none of this inline assembly's {len(letters)} operands"
            raise CompileError(problem, op.location, hint="operands count from $0; write a dollar sign as $$")
    return letters


def _register(op: tt.InlineAsm, letter: str, bits: int) -> Type:
    if bits > _REGISTERS[letter].bits:
        raise CompileError(f"an operand of {bits} bits does not fit the constraint {letter!r}", op.location)
    return _REGISTERS[letter]


@patterns.lower(tt.InlineAsm)
def inline_asm(op: tt.InlineAsm, thread: PtxThread) -> tuple[Registers, ...]:
    pack, count = op.packed_element, 1 << len(thread.layout_of(op.results[0].type).registers)
    types = [thread.type_of(result.type) for result in op.results]
    # For each output register, the result that it belongs to and the bits that it holds.
    outputs = [
        (number, type.bits * _per_register(op, type))
        for number, type in enumerate(types)
        for _ in range(0, pack, _per_register(op, type))
    ]

    def input_of(word: Value, letter: str, letters: list[str]) -> Value:
        if letter not in _IMMEDIATES:
            register = _register(op, letters[int(letter)] if letter.isdecimal() else letter, word.type.bits)
            return word.zext(integer(register.bits)).bitcast(register)
        if word.constant is None:
            raise CompileError(f"the constraint {letter!r} needs a constant", op.location)
        return word

    results: list[Registers] = [[] for _ in types]
    for start in range(0, count, pack):
        words: Registers = []
        for argument in map(thread.__getitem__, op.args):
            elements = [argument[(start + step) % len(argument)] for step in range(pack)]
            size = _per_register(op, elements[0].type)
            elements += elements[: -pack % size]
            words += thread.repack(elements, integer(elements[0].type.bits * size))
        letters = _constraints(op, len(outputs), len(words))
        inputs = [input_of(word, letter, letters) for word, letter in zip(words, letters[len(outputs) :], strict=True)]
        registers = [_register(op, letter, bits) for (_, bits), letter in zip(outputs, letters, strict=False)]
        constraints = ["=" * (position < len(outputs)) + letter for position, letter in enumerate(letters)]
        produced = thread.asm(op.asm, ",".join(constraints + ["~{memory}"] * (not op.pure)), registers, inputs, op.pure)
        for (number, bits), value in zip(outputs, produced, strict=True):
            word = value.bitcast(integer(value.type.bits)).trunc(integer(bits))
            results[number] += thread.repack([word], types[number])[: start + pack - len(results[number])]
    return tuple(result[:count] for result in results)
