"""Calls: of device functions, which are never recursive, and of the driver's `vprintf` and `__assertfail`."""

import re
import sys
from collections.abc import Callable

import numpy as np

from tritium.backends.nvidia.simulator.batch import Action, WarpBatch, select
from tritium.backends.nvidia.simulator.decoder import Opcode, instruction
from tritium.backends.nvidia.simulator.formats import U32
from tritium.backends.nvidia.simulator.instructions.access import locate
from tritium.backends.nvidia.simulator.operands import Mask, Operands, Slot, elements
from tritium.backends.nvidia.simulator.parser import Function
from tritium.backends.simulator import IllegalInstruction, Trap
from tritium.ir.printing import CONVERSION, format_number, size_of

_MOST_PRINTF_ARGUMENTS = 32


def _link_slot(function: Function, operands: Operands) -> int:
    """Holds the place of the call that the function will return to."""
    return operands.symbols.slot(function, Slot(U32))


def _parameter_slots(names: list[str], operands: Operands) -> list[int]:
    variables = [operands.variable(name) for name in names]
    if None in variables:
        raise IllegalInstruction("the simulator passes arguments only in .param variables")
    return [operands.symbols.argument_slot(variable) for variable in variables if variable]


def _split_call(texts: list[str]) -> tuple[list[str], str, list[str]]:
    results = elements(texts[0]) if texts[0][0] == "(" else []
    name, *rest = texts[texts[0][0] == "(" :]
    return results, name, elements(rest[0]) if rest else []


def _copy(batch: WarpBatch, targets: list[int], sources: list[int], mask: Mask) -> None:
    registers = batch.registers
    for target, source in zip(targets, sources, strict=True):
        registers[target] = np.where(batch.expand(mask)[:, None], registers[source], registers[target])


@instruction("call")
def call(opcode: Opcode, texts: list[str], operands: Operands) -> Action:
    opcode.ignore("uni")
    _, name, names = _split_call(texts)
    arguments, symbols = _parameter_slots(names, operands), operands.symbols
    if name in _SYSTEM_CALLS:

        def system_call(batch: WarpBatch, mask: Mask) -> None:
            for index in np.flatnonzero(batch.expand(mask)):
                values = [int.from_bytes(batch.registers[slot][index].tobytes(), "little") for slot in arguments]
                _SYSTEM_CALLS[name](batch, int(batch.threads[index]), *values)

        return system_call

    callee = symbols.module.functions.get(name)
    if callee is None or callee is operands.scope.function:
        raise IllegalInstruction(f"the simulator cannot call {name}, which is {'recursive' if callee else 'undefined'}")
    parameters, link = [symbols.argument_slot(p) for p in callee.parameters], _link_slot(callee, operands)

    def action(batch: WarpBatch, mask: Mask) -> bool:
        _copy(batch, parameters, arguments, mask)
        batch.registers[link] = np.where(batch.expand(mask), np.uint32(batch.pc), batch.registers[link])
        return batch.resume(callee.start, mask)

    return action


@instruction("ret")
def return_to_caller(opcode: Opcode, texts: list[str], operands: Operands) -> Action:
    opcode.ignore("uni")
    function, symbols = operands.scope.function, operands.symbols
    if function is None or function.is_kernel:
        return WarpBatch.exit
    link, results = _link_slot(function, operands), [symbols.argument_slot(result) for result in function.results]

    def action(batch: WarpBatch, mask: Mask) -> bool:
        calls = batch.registers[link]
        for pc in np.unique(select(calls, mask)).tolist():
            statement, part = symbols.module.statements[pc], batch.expand(mask) & (calls == pc)
            targets = _parameter_slots(_split_call(statement.operands)[0], symbols.operands(statement.scope))
            _copy(batch, targets, results, part)
            batch.resume(pc + 1, part)
        return True

    return action


def _string(batch: WarpBatch, address: int) -> str:
    return batch.block.memory.read_string(address).decode(errors="replace")


def _printf(batch: WarpBatch, thread: int, format: int, arguments: int) -> None:
    """The arguments lie in a buffer, each aligned to its size, after C's default promotions."""
    threads, taken = np.array([thread]), 0

    def convert(conversion: re.Match[str]) -> str:
        nonlocal arguments, taken
        flags, length, kind = conversion.groups()
        if kind == "%":
            return "%"
        taken += 1
        if kind not in "diuxXocspafFeEgG" or taken > _MOST_PRINTF_ARGUMENTS:
            raise IllegalInstruction(f"printf cannot take {conversion[0]!r} as conversion number {taken}")
        size = size_of(length, kind)
        arguments += -arguments % size
        memory, addresses = locate(batch, "", np.array([arguments]), threads)
        data = batch.block.load(memory, addresses, size, threads).tobytes()
        arguments += size
        if kind == "s":
            return f"%{flags}s" % _string(batch, int.from_bytes(data, "little"))
        return format_number(flags, length, kind, data)

    sys.stdout.write(CONVERSION.sub(convert, _string(batch, format)))


def _assert_failed(batch: WarpBatch, thread: int, message: int, file: int, line: int, function: int, _: int) -> None:
    """Writes the line that the driver writes."""
    text = (
        f"{_string(batch, file)}:{line}: {_string(batch, function)}: "
        f"block: [{','.join(map(str, batch.block.program_id))}], thread: [{thread},0,0] "
        f"Assertion `{_string(batch, message)}` failed."
    )
    print(text, file=sys.stderr)
    raise Trap(f"device-side assert triggered: {text}")


_SYSTEM_CALLS: dict[str, Callable[..., None]] = {"vprintf": _printf, "__assertfail": _assert_failed}
