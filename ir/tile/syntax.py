"""The parts of TTIR's syntax that a format string cannot describe."""

from __future__ import annotations

import functools
from collections.abc import Sequence
from typing import Any

from tritium.ir.core import FloatType, IntType, Region, Type, Value, i1
from tritium.ir.core.elements import Draft, Element
from tritium.ir.core.literals import spell_float, spell_name
from tritium.ir.core.parser import Parameter, Parser
from tritium.ir.core.printer import Printer
from tritium.ir.tile import arith, scf, tt


class Constant(Element):
    """`1 : i32`, `dense<0.0> : tensor<4xf32>` or `true`, after any `attrs`."""

    gives_result_types = True

    def print(self, op: arith.Constant, printer: Printer) -> str:
        type, element = op.result_type, op.result_type.element
        if isinstance(element, FloatType):
            number = spell_float(op.value, element)
        else:
            number = str(bool(op.value)).lower() if element is i1 else str(op.value)
        text = number if type is i1 else f"{f'dense<{number}>' if type.shape else number} : {printer.type(type)}"
        return f"{printer.dictionary(op.attrs)} {text}" if op.attrs else text

    def parse(self, draft: Draft, parser: Parser) -> None:
        draft.attrs = parser.dictionary() if parser.sees("{") else {}
        start, is_dense = parser.position, parser.accept("dense")
        if is_dense:
            parser.expect("<")
            if parser.sees("[") or parser.sees('"'):
                parser.fail("a tensor constant is one number, repeated", hint="build others from tt.make_range")
        is_truth = parser.sees("true") or parser.sees("false")
        number = parser.number()
        if is_dense:
            parser.expect(">")
        type: Type = i1
        if is_dense or not is_truth or parser.sees(":"):
            parser.expect(":")
            type = parser.type()
        if is_dense != bool(type.shape):
            parser.fail("write dense<number> for a tensor, and the number alone for a scalar", start)
        draft.fields["value"], draft.result_types = number(type.element), [type]

    def suggest_name(self, op: arith.Constant) -> str:
        if op.result_type is i1:
            return str(bool(op.value)).lower()
        return f"c{op.value}_{op.result_type}" if isinstance(op.result_type, IntType) else "cst"


class SelectTypes(Element):
    """The type of the result, after that of the condition if it is a tensor."""

    gives_result_types = True

    def print(self, op: arith.Select, printer: Printer) -> str:
        return printer.types([op.condition, op.result] if op.condition.type.shape else [op.result])

    def parse(self, draft: Draft, parser: Parser) -> None:
        if draft.fields["condition"].type.shape:
            parser.types_of([draft.fields["condition"]])
            parser.expect(",")
        draft.result_types = [parser.type()]


class Function(Element):
    """`public @name(%x: i32 {facts}) -> types attributes {...} {...}`"""

    def print(self, op: tt.Func, printer: Printer) -> str:
        parameters = []
        for arg in op.body.args:
            facts = {key: value for index, key, value in op.arg_attrs if index == arg.index}
            parameters.append(printer.parameter(arg) + (f" {printer.dictionary(facts)}" if facts else ""))
        returns = ", ".join(map(printer.type, op.returns))
        arrow = f" -> ({returns})" if len(op.returns) > 1 else returns and f" -> {returns}"
        attributes = printer.dictionary({**op.attrs, "noinline": op.noinline})
        header = f"{'public' if op.public else 'private'} @{spell_name(op.symbol)}({', '.join(parameters)}){arrow}"
        return f"{header} attributes {attributes} {printer.region(op.body, args=False)}"

    def parse(self, draft: Draft, parser: Parser) -> None:
        public = parser.accept("public") or not parser.accept("private")
        parser.expect("@")
        symbol = parser.name()
        declared = parser.enclosed("()", functools.partial(self._parameter, parser))
        returns = parser.result_types() if parser.accept("->") else []
        start = parser.position
        draft.attrs = parser.dictionary() if parser.accept("attributes") else {}
        draft.fields = {
            "symbol": symbol,
            "public": public,
            "returns": returns,
            "noinline": parser.checked(draft.attrs.pop("noinline", False), tt.Func, "noinline", start),
            "arg_attrs": [(index, *fact) for index, (_, facts) in enumerate(declared) for fact in facts.items()],
            "body": parser.region([parameter for parameter, _ in declared]),
        }

    def _parameter(self, parser: Parser) -> tuple[Parameter, dict[str, Any]]:
        parameter, facts = parser.parameter(), parser.dictionary() if parser.sees("{") else {}
        parser.skip_location()
        return parameter, facts


def _print_bindings(printer: Printer, args: Sequence[Value], inits: Sequence[Value]) -> str:
    pairs = (f"{printer.value(arg)} = {printer.value(init)}" for arg, init in zip(args, inits, strict=True))
    return f"({', '.join(pairs)})"


def _parse_binding(parser: Parser) -> tuple[Parameter, Value]:
    name, position = parser.new_name()
    parser.expect("=")
    init = parser.operand()
    return Parameter(name, position, init.type), init


def _print_yielding(printer: Printer, region: Region) -> str:
    """A region without its arguments, and without its `scf.yield` if that yields nothing."""
    implied = isinstance(region.last, scf.Yield) and not region.last.operands
    return printer.region(region, args=False, terminator=not implied)


def _with_yield(region: Region) -> Region:
    if region.last is None or not region.last.is_terminator:
        region.insert(scf.Yield())
    return region


class ForLoop(Element):
    """`%i = %lower to %upper step %step iter_args(%x = %init) -> (types) : i32 {...}`"""

    gives_result_types = True
    covers = ("unsigned",)

    def print(self, op: scf.For, printer: Printer) -> str:
        index, lower, upper, step = map(printer.value, (op.index, op.lower, op.upper, op.step))
        text = f"{'unsigned ' if op.unsigned else ''}{index} = {lower} to {upper} step {step}"
        if op.inits:
            text += f" iter_args{_print_bindings(printer, op.carried, op.inits)} -> ({printer.types(op.results)})"
        if [arg.type for arg in op.body.args] != [op.lower.type, *op.infer()]:
            raise ValueError("the syntax gives the arguments the types of their first values")
        return f"{text} : {printer.type(op.lower.type)} {_print_yielding(printer, op.body)}"

    def parse(self, draft: Draft, parser: Parser) -> None:
        fields = draft.fields
        fields["unsigned"] = parser.accept("unsigned")
        index, fields["lower"] = _parse_binding(parser)
        for word, name in ("to", "upper"), ("step", "step"):
            parser.expect(word)
            fields[name] = parser.operand()
        bindings = []
        if parser.accept("iter_args"):
            bindings = parser.enclosed("()", functools.partial(_parse_binding, parser))
            parser.expect("->")
            draft.result_types = parser.result_types()
        parser.expect(":")
        parser.types_of([fields["lower"]])
        fields["inits"] = [init for _, init in bindings]
        fields["body"] = _with_yield(parser.region([index, *(parameter for parameter, _ in bindings)]))


class Branches(Element):
    """`-> (types) {...} else {...}`"""

    gives_result_types = True

    def print(self, op: scf.If, printer: Printer) -> str:
        text = (f"-> ({printer.types(op.results)}) " if op.results else "") + _print_yielding(printer, op.then)
        is_empty = not op.results and op.otherwise.first is op.otherwise.terminator
        return text if is_empty else f"{text} else {_print_yielding(printer, op.otherwise)}"

    def parse(self, draft: Draft, parser: Parser) -> None:
        draft.result_types = parser.result_types() if parser.accept("->") else []
        draft.fields["then"] = _with_yield(parser.region())
        draft.fields["otherwise"] = _with_yield(parser.region() if parser.accept("else") else Region())


class WhileLoop(Element):
    """`(%x = %init) : (types) -> types {...} do {...} attributes {...}`"""

    gives_result_types = True

    def print(self, op: scf.While, printer: Printer) -> str:
        bindings = _print_bindings(printer, op.before.args, op.inits) + " " if op.inits else ""
        regions = f"{printer.region(op.before, args=False)} do {printer.region(op.after)}"
        attributes = f" attributes {printer.dictionary(op.attrs)}" if op.attrs else ""
        return f"{bindings}: {printer.signature(op.inits, op.results)} {regions}{attributes}"

    def parse(self, draft: Draft, parser: Parser) -> None:
        bindings = parser.enclosed("()", functools.partial(_parse_binding, parser)) if parser.sees("(") else []
        inits = draft.fields["inits"] = [init for _, init in bindings]
        parser.expect(":")
        draft.result_types = parser.signature(inits)
        draft.fields["before"] = parser.region([parameter for parameter, _ in bindings])
        parser.expect("do")
        draft.fields["after"] = parser.region()
        draft.attrs = parser.dictionary() if parser.accept("attributes") else {}
