"""`device_print` and `device_assert`."""

from __future__ import annotations

import functools
import operator

from tritium.ir import core
from tritium.ir.gpu.layouts import stride
from tritium.ir.llvm.conversion.casts import widened
from tritium.ir.llvm.patterns import Patterns
from tritium.ir.llvm.thread import Thread
from tritium.ir.llvm.types import F64, I1, I32, I64, integer
from tritium.ir.llvm.values import Value
from tritium.ir.tile import tt

patterns = Patterns()


def _formatted(thread: Thread, operand: core.Value, is_signed: bool, hex: bool) -> tuple[str, list[Value]]:
    """A conversion of printf, and each register as the type that it takes."""
    element, values = operand.type.element, thread[operand]
    wide, length = (I64, "ll") if element.bits == 64 else (I32, "")
    if isinstance(element, core.PointerType):
        return "0x%llx", [value.bitcast(I64) for value in values]
    if isinstance(element, core.FloatType):
        return "%a" if hex else "%f", [thread.cast("fpext", value, F64) for value in widened(thread, operand)]
    if hex:
        digits = (element.bits + 3) // 4
        return f"0x%0{digits}{length}x", [value.bitcast(integer(element.bits)).zext(wide) for value in values]
    if is_signed and values[0].type is not I1:
        return f"%{length}d", [value.sext(wide) for value in values]
    return f"%{length}u", [value.zext(wide) for value in values]


@patterns.lower(tt.Print)
def device_print(op: tt.Print, thread: Thread) -> None:
    program = [thread.place_in_grid(axis) for axis in range(3)]
    prefix = op.prefix.replace("%", "%%")
    if not op.args:
        with thread.when(thread.id.eq(0)):
            thread.printf(f"pid (%u, %u, %u){prefix}\n", program)
    for number, (operand, is_signed) in enumerate(zip(op.args, op.is_signed, strict=True)):
        layout, shape = thread.layout_of(operand.type), operand.type.shape
        conversion, values = _formatted(thread, operand, bool(is_signed), op.hex)
        extents = tt.Extents.of_operands(op)[number]
        place = ", ".join(f"%{len(str(size - 1))}u" for size in extents)
        label = f"(operand {number}) " if len(op.args) > 1 else ""
        line = f"pid (%u, %u, %u) idx ({place}){prefix}{label}{conversion}\n"
        for index, value in zip(thread.indices(layout), values, strict=True):
            coordinates = [index // stride(shape, dim) % size for dim, size in enumerate(shape)]
            inside = [coordinate < extent for coordinate, extent in zip(coordinates, extents, strict=True)]
            with thread.when(functools.reduce(operator.and_, inside, thread.is_owner(layout))):
                thread.printf(line, [*program, *coordinates, value])


@patterns.lower(tt.Assert)
def device_assert(op: tt.Assert, thread: Thread) -> None:
    holds = functools.reduce(operator.and_, thread[op.condition])
    if not holds.constant:
        with thread.when(~holds):
            thread.fail(op.message, op.location, op.attrs.get("function", thread.name))
        if op.condition.type.shape:  # or another warp may fault on what was asserted, before the message is out
            thread.barrier()
