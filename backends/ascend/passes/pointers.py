"""Replaces pointers by integers, since the linalg form has none.

Usually a pointer is a count of elements past the one argument that it comes from. In a kernel that chooses between
arguments, or makes pointers from integers, it is a byte address instead, and is used as an index into a memory that
starts at address 0.
"""

from __future__ import annotations

from tritium.backends.ascend.passes.signature import add_parameter, drop_parameters, memory_element, source_of
from tritium.ir.core import Builder, Op, PointerType, Type, Value, i64
from tritium.ir.tile import arith, build, tt
from tritium.ir.tile.access import AccessAnalysis


def _is_pointer(value: Value) -> bool:
    return isinstance(value.type.element, PointerType)


def _needs_addresses(op: Op, analysis: AccessAnalysis) -> bool:
    if isinstance(op, tt.Access):
        return len(analysis.arguments(op.ptr) or ()) != 1 or isinstance(op.data_type.element, PointerType)
    if isinstance(op, tt.Bitcast) and _is_pointer(op.src):
        return memory_element(op.src.type).bits != memory_element(op.result_type).bits
    return isinstance(op, tt.PtrToInt | tt.Print) and any(map(_is_pointer, op.operands))


class Pointers:
    """Makes every pointer in a function an i64. The accesses are left ill-typed, for the caller to replace."""

    def __init__(self, function: tt.Func, analysis: AccessAnalysis) -> None:
        self.function = function
        self.are_addresses = any(_needs_addresses(op, analysis) for op in function.body.walk())
        self.arguments = [parameter for parameter in function.body.args if _is_pointer(parameter)]
        self.memories: dict[tuple[Value | None, Type], Value] = {}
        self._integers: dict[Value, Value] = {}

    def flatten(self) -> None:
        ops = list(self.function.body.walk())
        sizes = {op: op.pointee.itemsize for op in ops if isinstance(op, tt.AddPtr)}
        b = Builder.at_start(self.function.body)
        for argument in self.arguments:
            source = source_of(self.function, argument)
            start = add_parameter(self.function, i64, source) if self.are_addresses else arith.constant(b, 0, i64)
            self._replace(argument, start)
        for op in ops:
            for value in filter(_is_pointer, (*op.results, *(arg for region in op.regions for arg in region.args))):
                value.type = value.type.with_element(i64)
        for op in ops:
            if isinstance(op, tt.AddPtr):
                b = Builder.before(op)
                step = build.resize(b, op.offset, i64)
                step = build.with_constant(b, arith.MulI, step, sizes[op]) if self.are_addresses else step
                self._replace(op.result, b(arith.AddI(op.ptr, step)))
                op.erase()
            elif isinstance(op, tt.PtrToInt | tt.IntToPtr | tt.Bitcast) and op.src.type is op.result_type:
                self._replace(op.result, op.src)
                op.erase()

    def integer(self, pointer: Value) -> Value:
        """What stands for a value after `flatten`."""
        return self.integer(self._integers[pointer]) if pointer in self._integers else pointer

    def index(self, b: Builder, position: Value, element: Type) -> Value:
        """The index in its memory of what a flattened pointer points to."""
        shift = element.itemsize.bit_length() - 1
        return build.with_constant(b, arith.ShRSI, position, shift) if self.are_addresses else position

    def memory(self, argument: Value | None, element: Type) -> Value:
        """The parameter through which an argument, or with None all of memory, is accessed as `element`s."""
        if (argument, element) not in self.memories:
            source = source_of(self.function, argument) if argument else ("constant", 0)
            memory = add_parameter(self.function, PointerType(element), source, argument.name if argument else "all")
            if argument and (divisibility := self.function.arg_attr(argument, "tt.divisibility")):
                self.function.set_arg_attr(memory, "tt.divisibility", divisibility)
            self.memories[argument, element] = memory
        return self.memories[argument, element]

    def finish(self) -> None:
        drop_parameters(self.function, self.arguments)

    def _replace(self, old: Value, new: Value) -> None:
        old.replace_with(new)
        self._integers[old] = new
