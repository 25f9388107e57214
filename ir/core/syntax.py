"""Turns an op's `syntax` string into one list of elements that both prints and parses it.

    syntax = "$ptr, $value (, $mask^)? attr-dict(boundaryCheck?) : type($ptr)"

| Element | Stands for |
|---|---|
| `word`, `,`, `->`, `( `, ` )` | Itself. A parenthesis that is meant literally has a space on its inner side. |
| `$field`, `@$field` | An operand, a list of operands, a region or an attribute; a string written as a symbol. |
| `type($field)`, `type(operands)` | The types of those operands. `type(!tt.ptr $field)` leaves out that prefix. |
| `type($result)`, `type(results)` | The one type that all results have; a type for each result. |
| `functional-type(A, results)` | `(types of A) -> types of the results`. |
| `attr-dict(name, name?)` | `attrs` and all other attributes, in braces. Those at their default are left out, unless listed without `?`. A listed name is the text's spelling of a field: `isVolatile` for `is_volatile`. |
| `( ... $field^ ... )?` | What is inside, unless the field is empty or at its default. A boolean field prints nothing itself. |
| `custom<module:name>` | An `Element` written by hand, imported when first needed. |

`spellings = {"axis": {0: "x"}}` on the op gives the text's words or codes for a field's values. The syntax `generic`
selects MLIR's generic form, which the parser accepts for every op. An op without a syntax gets one made from its
fields.
"""  # noqa: E501

from __future__ import annotations

import pkgutil
import re
from collections.abc import Iterator

from tritium.ir.core.elements import (
    OPERAND_KINDS,
    Attribute,
    Body,
    Dictionary,
    Element,
    Flag,
    Format,
    Generic,
    Group,
    Operands,
    Signature,
    Token,
    Types,
)
from tritium.ir.core.nodes import Field, Kind, Op

_TOKEN = re.compile(
    r"(?:functional-type|type|attr-dict)\([^)]*\)|custom<\S+>|@?\$\w+\^?|->|[\w-]+|(?P<group>\((?! ))|\)\?|\S"
)
_FORMATS: dict[type[Op], Format] = {}


def _listed_names(syntax: str) -> list[str]:
    listed = re.search(r"(?:attr-dict|^generic)\(([^)]*)\)", syntax)
    return listed[1].replace(",", " ").split() if listed else []


def _default_syntax(kind: type[Op]) -> str:
    by_kind = {role: [f.name for f in kind.fields if f.kind is role] for role in Kind}
    positional = [f for f in kind.fields if f.kind in (Kind.OPERAND, Kind.VARIADIC)]
    return " ".join(
        [
            ", ".join(f"${f.name}" if f.kind is Kind.OPERAND else f"[ ${f.name} ]" for f in positional),
            *(f"({name} ${name}^)?" for name in by_kind[Kind.OPTIONAL]),
            "attr-dict",
            *(f"{name} ${name}" for name in by_kind[Kind.REGION]),
            "(: type(results^))?",
        ]
    )


def _compile(kind: type[Op], syntax: str, tokens: Iterator[str], in_group: bool = False) -> Format:
    """Consumes `tokens` up to their end, or to the end of the optional group that has just opened."""
    fields = {f.name: f for f in kind.fields}
    elements: list[Element] = []
    anchor = ""
    for token in tokens:
        directive, _, argument = token.removesuffix(")").partition("(")
        if token == ")?":
            break
        if "^" in token:
            anchor = re.findall(r"\w+", token)[-1]
        if token == "(?":
            elements.append(_compile(kind, syntax, tokens, in_group=True))
        elif directive == "type":
            elements.append(Types(argument))
        elif directive == "functional-type":
            elements.append(Signature(argument.split(",")[0]))
        elif directive == "attr-dict":
            elsewhere = [*re.findall(r"\$(\w+)", syntax), *(name for e in elements for name in e.covers)]
            names = [name for name in kind.attribute_names if name not in elsewhere]
            elements.append(Dictionary(kind, names, _listed_names(syntax)))
        elif token.startswith("custom<"):
            elements.append(pkgutil.resolve_name(token[len("custom<") : -1])())
        elif "$" in token:
            elements.append(_field_element(kind, fields[token.strip("@$^")], token))
        else:
            elements.append(Token(token))
    if in_group:
        return Group(elements, anchor, fields[anchor].default if anchor in fields else None)
    return Format(elements)


def _field_element(kind: type[Op], declared: Field, token: str) -> Element:
    if declared.kind in OPERAND_KINDS:
        return Operands(declared)
    if declared.kind is Kind.REGION:
        return Body(declared.name)
    if declared.annotation == "bool" and token.endswith("^"):
        return Flag(declared.name)
    return Attribute(kind, declared.name, is_symbol=token.startswith("@"))


def generic_format(kind: type[Op]) -> Generic:
    return Generic(kind, Dictionary(kind, kind.attribute_names, _listed_names(kind.syntax or "")))


def format_of(kind: type[Op]) -> Format:
    if kind not in _FORMATS:
        syntax = kind.syntax or _default_syntax(kind)
        tokens = ("(?" if token["group"] else token[0] for token in _TOKEN.finditer(syntax))
        _FORMATS[kind] = generic_format(kind) if syntax.startswith("generic") else _compile(kind, syntax, tokens)
    return _FORMATS[kind]
