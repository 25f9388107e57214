"""Splits PTX text into functions, declarations and statements."""

import re
from dataclasses import dataclass, field
from typing import NamedTuple

from tritium.backends.simulator import IllegalInstruction, Site

_COMMENT = re.compile(r'("[^"\n]*")|//[^\n]*|/\*.*?\*/', re.DOTALL)
_ITEM = re.compile(
    r"""\s*(?:
        \.loc\s+(?P<loc>\d+\s+\d+\s+\d+)[^\n]*
      | (?P<label>[\w$]+)\s*:(?!:)
      | (?P<statement>[@a-z][^;]*);
      | (?P<brace>[{}])
      | \.(?:version|target|address_size|file)\b[^\n]* | \.section\b[^}]*\} | \.pragma\b[^;]*; | ;
      | (?P<function>(?:\.(?:visible|extern|weak)\s+)*\.(?:entry|func)\b[^{;]*[{;])
      | (?P<declaration>\.[^;]*);
      | (?P<unreadable>\S[^\n]*)
    )""",
    re.VERBOSE,
)
_FILE = re.compile(r'^\s*\.file\s+(\d+)\s+"([^"]*)"(?:\s+"([^"]*)")?', re.MULTILINE)
_HEADER = re.compile(r"\.(entry|func)\s*(?:\(([^)]*)\))?\s*([\w$]+)\s*(?:\(([^)]*)\))?(.*)", re.DOTALL)
_VARIABLE = re.compile(r"((?:\s*\.[\w:]+(?:\s+\d+\b)?)+)\s*([^=]*?)\s*(?:=(.*))?", re.DOTALL)
_TYPE = re.compile(r"\.(pred|[busf]\d+(?:x2)?|bf16(?:x2)?)\b")
_OPERAND = re.compile(r"\[[^\]]*\]|\{[^}]*\}|\([^)]*\)|[^,]+")
_GUARD = re.compile(r"@\s*(!?)\s*([%\w$]+)\s+")
_OPCODE = re.compile(r"[\w.:]+")


@dataclass(eq=False)
class Variable:
    name: str
    space: str  # "param" is a kernel's parameter, "argument" a device function's or a call's
    type: str
    count: int | None  # None for an array of unknown size
    alignment: int | None
    initializer: list[str]


@dataclass(eq=False)
class Scope:
    """The names declared between a pair of braces."""

    parent: "Scope | None" = None
    function: "Function | None" = None
    registers: dict[str, str] = field(default_factory=dict)  # name -> type; `%r<9>` is held as `%r<`
    variables: dict[str, Variable] = field(default_factory=dict)
    labels: dict[str, int] = field(default_factory=dict)
    tables: dict[str, list[str]] = field(default_factory=dict)  # the labels of each `.branchtargets`


@dataclass(eq=False)
class Function:
    name: str
    is_kernel: bool
    results: list[Variable]
    parameters: list[Variable]
    directives: dict[str, list[int]]  # such as "reqntid"
    start: int


class Statement(NamedTuple):
    opcode: str
    operands: list[str]  # without white space
    guard: str  # a predicate, "!" and a predicate, or nothing
    scope: Scope
    site: Site


@dataclass
class Module:
    """The statements of all functions stand in one list, and a label is an index into it."""

    statements: list[Statement] = field(default_factory=list)
    functions: dict[str, Function] = field(default_factory=dict)  # those with a body
    variables: list[Variable] = field(default_factory=list)


def split_operands(text: str) -> list[str]:
    return _OPERAND.findall(text)


def parse(text: str) -> Module:
    files = {number: f"{first}/{second}" if second else first for number, first, second in _FILE.findall(text)}
    module, scope = Module(), Scope()
    location = label = ""
    for item in _ITEM.finditer(_COMMENT.sub(r"\1", text)):
        kind = item.lastgroup
        if kind is None:
            continue
        content = item[kind]
        if kind == "statement":
            module.statements.append(_statement(content, scope, location))
        elif kind == "loc":
            file, line, column = content.split()
            if line != "0":
                location = f"{files.get(file, '?')}:{line}:{column}"
        elif kind == "label":
            label = content
            scope.labels[label] = len(module.statements)
        elif content == "{":
            scope = Scope(scope, scope.function)
        elif content == "}" and scope.parent is not None:
            if scope.parent.function is None:
                module.statements.append(_statement("ret", scope, location))
            scope = scope.parent
        elif kind == "function":
            if content.endswith("{"):
                function = _function(content, len(module.statements))
                module.functions[function.name] = function
                scope = Scope(scope, function, variables={v.name: v for v in function.results + function.parameters})
        elif content.startswith(".branchtargets"):
            scope.tables[label] = content.replace(",", " ").split()[1:]
        elif kind == "declaration":
            _declare(content, scope, module)
        else:
            raise IllegalInstruction(f"cannot parse the PTX at {content!r}")
    return module


def _statement(text: str, scope: Scope, location: str) -> Statement:
    guard = _GUARD.match(text)
    opcode = _OPCODE.match(text, guard.end() if guard else 0)
    if opcode is None:
        raise IllegalInstruction(f"cannot parse the PTX at {text!r}")
    operands = split_operands("".join(text[opcode.end() :].split()))
    return Statement(opcode[0], operands, guard[1] + guard[2] if guard else "", scope, Site(text, location))


def _function(text: str, start: int) -> Function:
    header = _HEADER.search(text)
    if header is None:
        raise IllegalInstruction(f"cannot parse the PTX at {text!r}")
    kind, results, name, parameters, tail = header.groups("")
    space = "param" if kind == "entry" else "argument"
    outputs, inputs = (
        [variable for part in group.split(",") if part.strip() for variable in _variables(part, space)]
        for group in (results, parameters)
    )
    directives = {key: list(map(int, re.findall(r"\d+", rest))) for key, rest in re.findall(r"\.(\w+)([\s\d,]*)", tail)}
    return Function(name, kind == "entry", outputs, inputs, directives, start)


def _declare(text: str, scope: Scope, module: Module) -> None:
    space = re.search(r"\.(reg|param|shared|local|global|const)\b", text)
    if space is None:
        raise IllegalInstruction(f"the simulator does not know the directive {text!r}")
    for variable in _variables(text, "argument" if space[1] == "param" else space[1]):
        if variable.space == "reg":
            scope.registers[re.sub(r"<.*", "<", variable.name)] = variable.type
        else:
            scope.variables[variable.name] = variable
            module.variables.append(variable)


def _variables(text: str, space: str) -> list[Variable]:
    declaration = _VARIABLE.fullmatch(text)
    type = declaration and _TYPE.search(declaration[1])
    if not declaration or not type or re.search(r"\.v\d", declaration[1]):
        raise IllegalInstruction(f"the simulator does not know the declaration {text.strip()!r}")
    # After `.ptr`, an alignment is that of what the parameter points to.
    alignment = re.search(r"\.align\s+(\d+)", declaration[1].partition(".ptr")[0])
    initializer = re.findall(r"[^\s,{}]+", declaration[3] or "")
    variables = []
    for declarator in "".join(declaration[2].split()).split(","):
        count: int | None = 1
        for size in re.findall(r"\[(\d*)\]", declarator):
            count = int(size) * (count or 1) if size else len(initializer) or None
        name = declarator.partition("[")[0]
        variables.append(Variable(name, space, type[1], count, alignment and int(alignment[1]), initializer))
    return variables
