"""Printing, assertions and the debugger."""

from __future__ import annotations

import sys
from collections.abc import Sequence

import numpy as np

from tritium.ir.core import FloatType, IntType, PointerType, Type, f8e4m3b15, i1
from tritium.ir.printing import hexadecimal
from tritium.ir.tile import faults, numerics, tt
from tritium.ir.tile.interpreter.memory import address_of
from tritium.ir.tile.interpreter.program import Program, defines
from tritium.ir.tile.numerics import Array


def visible(x: Array, type: Type, is_signed: bool) -> Array:
    """A value as its author thinks of it."""
    element = type.element
    if not isinstance(x, np.ndarray | np.generic):
        return x
    if isinstance(element, PointerType):
        return numerics.unsigned(address_of(x))
    if isinstance(element, IntType) and element is not i1 and not is_signed:
        return numerics.unsigned(x)
    return numerics.decode(x, element) if element is f8e4m3b15 else x


def _texts(x: Array, type: Type, is_signed: bool, hex: bool) -> list[str]:
    if isinstance(type.element, PointerType):
        return [f"{address:#x}" for address in np.ravel(address_of(x)).tolist()]
    if isinstance(type.element, FloatType):
        return list(map(hexadecimal if hex else "{:f}".format, np.ravel(numerics.decode(x, type)).tolist()))
    if hex:
        return [f"0x{bits:0{type.bits // 4}x}" for bits in numerics.unsigned(x).ravel().tolist()]
    return [str(int(number)) for number in np.ravel(visible(x, type, is_signed)).tolist()]


def write_elements(id: tuple[int, ...], prefix: str, operands: Sequence[tuple[Array, Type, bool]], hex: bool) -> None:
    """What `tt.print` writes. An operand is its elements, their type, and whether they are signed."""
    lines = [] if operands else [f"pid {id}{prefix}\n"]
    for position, (x, type, is_signed) in enumerate(operands):
        operand = f"(operand {position}) " if len(operands) > 1 else ""
        widths = [len(str(size - 1)) for size in x.shape]
        for index, text in zip(np.ndindex(x.shape), _texts(x, type, is_signed, hex), strict=True):
            place = ", ".join(f"{i:{width}}" for i, width in zip(index, widths, strict=True))
            lines.append(f"pid {id} idx ({place}){prefix}{operand}{text}\n")
    sys.stdout.write("".join(lines))


@defines(tt.Print)
def print_elements(op: tt.Print, program: Program) -> None:
    shapes = tt.Extents.of_operands(op)
    rows = zip(op.args, op.is_signed, shapes, strict=True)
    operands = [(program[x][tuple(map(slice, shape))], x.type, bool(is_signed)) for x, is_signed, shape in rows]
    write_elements(program.id, op.prefix, operands, op.hex)


@defines(tt.Assert, tt.Assume)
def check(op: tt.Assert | tt.Assume, program: Program) -> None:
    holds = np.asarray(program[op.condition])
    if holds.all():
        return
    if isinstance(op, tt.Assume):
        raise faults.KernelFault(f"this assumption is false in program {program.id}", op.location)
    function = op.attrs.get("function") or next(f.symbol for f in op.ancestors() if isinstance(f, tt.Func))
    index = tuple(map(int, np.unravel_index(np.argmin(holds), holds.shape))) if op.condition.type.shape else ()
    raise faults.failed_assertion(op.message, function, program.id, index, op.location)


@defines(tt.Mark)
def mark(op: tt.Mark, program: Program) -> None:
    if program.on_mark:
        program.on_mark(op.number, program.each(op.operands))


@defines(tt.Inspect)
def inspect(op: tt.Inspect, program: Program) -> None:
    shown = [visible(program[v], v.type, is_signed) for v, is_signed in zip(op.values, op.signed, strict=True)]
    if op.kind == "print":
        text = "".join(f"{label}{x}" for label, x in zip(op.labels[:-1], shown, strict=True)) + op.labels[-1]
        sys.stdout.write(text)
        return
    # The debugger stops in a frame that claims to be the kernel's line, and whose variables are the kernel's.
    file, line = (op.location.file, op.location.line) if op.location else ("<kernel>", 1)
    function = next(ancestor.symbol for ancestor in op.ancestors() if isinstance(ancestor, tt.Func))
    code = compile("\n" * (line - 1) + "breakpoint()", file, "exec").replace(co_name=function)
    exec(code, {"np": np, "program_id": program.id}, dict(zip(op.labels, shown, strict=True)))
