"""Writes IR as text. The tile IR comes out as Triton's TTIR."""

from __future__ import annotations

import re
from collections.abc import Iterable, Sequence

from tritium.ir.core.elements import Format
from tritium.ir.core.nodes import Kind, Module, Op, Region, Value
from tritium.ir.core.syntax import format_of, generic_format
from tritium.ir.core.terms import TermWriter

MISFIT = (LookupError, TypeError, ValueError, AttributeError, AssertionError, ArithmeticError)
"""What the methods of an op may raise when its operands or regions are not of the kind that it declares."""

_NOT_IN_A_NAME = re.compile(r"^(?=[0-9])|[^A-Za-z0-9_$.]")


def print_op(op: Op, *, locations: bool = False) -> str:
    """The text of `op` and all that it contains. An op inside a function uses the names that it has there."""
    printer = Printer(use_aliases=isinstance(op, Module), locations=locations)
    enclosing = [ancestor for ancestor in op.ancestors() if not isinstance(ancestor, Module)]
    if enclosing:
        printer.name_all(enclosing[-1])
    text = printer.op(op)
    aliases = [f"{name} = {definition}" for definition, name in printer.definitions.items()]
    before = [line for line in aliases if not line.startswith("#loc")]
    return "\n".join([*before, text, *(line for line in aliases if line.startswith("#loc"))])


class Printer(TermWriter):
    """Each method gives a piece of text. A value is named when it is first seen, after its variable if it has one."""

    def __init__(self, use_aliases: bool, locations: bool) -> None:
        super().__init__(use_aliases)
        self._locations = locations
        self._indent = ""
        self._names: dict[Value, str] = {}
        self._next_suffix: dict[str, int] = {}
        self._next_number = 0

    def name_all(self, root: Op) -> None:
        """Names the values in `root` in the order in which printing would."""
        for value in root.results:
            self.value(value)
        for region in root.regions:
            self.values(region.args)
            for op in region:
                self.name_all(op)

    def value(self, value: Value) -> str:
        if value not in self._names:
            self._name(value)
        return self._names[value]

    def _name(self, value: Value) -> None:
        op = value.op
        stem = value.name or ("arg" if op is None else _suggested_name(op))
        if stem:
            self._names[value] = "%" + self._unique(_NOT_IN_A_NAME.sub("_", stem), numbered=not op and not value.name)
            return
        number, self._next_number = self._next_number, self._next_number + 1
        if op is not None and _is_pack(op):
            self._names.update((result, f"%{number}#{index}") for index, result in enumerate(op.results))
        self._names.setdefault(value, f"%{number}")

    def _unique(self, stem: str, numbered: bool) -> str:
        name = "" if numbered else stem
        while not name or name in self._next_suffix:
            suffix = self._next_suffix.get(stem, 0)
            self._next_suffix[stem] = suffix + 1
            name = f"{stem}{suffix}" if numbered else f"{stem}_{suffix}"
        self._next_suffix[name] = 0
        return name

    def values(self, values: Iterable[Value]) -> str:
        return ", ".join(map(self.value, values))

    def types(self, values: Iterable[Value]) -> str:
        return ", ".join(self.type(value.type) for value in values)

    def parameter(self, value: Value) -> str:
        return f"{self.value(value)}: {self.type(value.type)}"

    def signature(self, inputs: Sequence[Value], outputs: Sequence[Value]) -> str:
        return f"({self.types(inputs)}) -> " + (
            self.types(outputs) if len(outputs) == 1 else f"({self.types(outputs)})"
        )

    def region(self, region: Region, *, args: bool = True, terminator: bool = True) -> str:
        """An op whose syntax declares the arguments, or implies the terminator, has them left out."""
        outer = self._indent
        lines = ["{"]
        if args and region.args:
            lines.append(f"{outer}^bb0({', '.join(map(self.parameter, region.args))}):")
        self._indent = outer + "  "
        lines += [self._indent + self.op(op) for op in region if terminator or not op.is_terminator]
        self._indent = outer
        return "\n".join([*lines, outer + "}"])

    def op(self, op: Op) -> str:
        if op.regions and not op.results and isinstance(next(op.ancestors(), None), Module):
            self._next_suffix, self._next_number = {}, 0
        if isinstance(op, Module):
            attributes = f"attributes {self.dictionary(op.attrs)} " if op.attrs else ""
            text = f"module {attributes}{self.region(op.body)}"
        else:
            text = self._results(op) + self._body(op)
        return f"{text} {self.location(op.location)}" if self._locations else text

    def _results(self, op: Op) -> str:
        names = self.values(op.results)
        if names and "#" in self._names[op.results[0]]:
            names = f"{names.partition('#')[0]}:{len(op.results)}"
        return f"{names} = " if names else ""

    def _body(self, op: Op) -> str:
        """The op's own syntax if that can express it. A broken op gets the generic form, so that it can be debugged."""
        indent, syntax = self._indent, format_of(type(op))
        try:
            if _recovers_result_types(syntax, op):
                return syntax.print(op, self, op.name)
        except MISFIT:
            self._indent = indent
        return generic_format(type(op)).print(op, self)


def _is_pack(op: Op) -> bool:
    """Whether the results go by one number, as `%5#0` and `%5#1`."""
    return len(op.results) > 1 and not any(result.name for result in op.results)


def _suggested_name(op: Op) -> str | None:
    try:
        return format_of(type(op)).suggest_name(op)
    except MISFIT:
        return None


def _recovers_result_types(syntax: Format, op: Op) -> bool:
    if syntax.gives_result_types:
        return True
    if any(field.kind in (Kind.RESULT_TYPE, Kind.RESULT_TYPES) for field in op.fields):
        return False
    return list(op.infer()) == [result.type for result in op.results]
