"""What upstream refuses in Python's own syntax, seen as the frontend evaluates it."""

from __future__ import annotations

import ast
import builtins
import contextlib
import warnings
from collections.abc import Iterator, Sequence
from typing import Any

from tritium.compiler.codegen.frame import Frame, Unusable
from tritium.compiler.codegen.program import Program
from tritium.compiler.codegen.structure import flatten
from tritium.compiler.portable.calls import NEW, OLD, Refusal, is_literal_variable, out_of_range, refusals
from tritium.errors import PortabilityWarning
from tritium.ir.core import Location
from tritium.language import loops
from tritium.language.constants import constexpr
from tritium.language.context import is_builtin
from tritium.language.ops.conversion import to_tensor
from tritium.language.promotion import Number
from tritium.language.source import JITCallable
from tritium.language.values import tensor

_BUILTINS = "len list range float int isinstance getattr hasattr print min max".split()
_SYNTAX: dict[type, Refusal] = {
    ast.Break: Refusal("`break`"),
    ast.Continue: Refusal("`continue`"),
    ast.Delete: Refusal("`del`"),
    ast.GeneratorExp: Refusal("a generator expression"),
    ast.NamedExpr: Refusal("the := operator", OLD),
}

_warned: set[tuple[str, int, Refusal]] = set()


def _warn(place: Location | None, refusal: Refusal) -> None:
    if place is not None and (key := (place.file, place.line, refusal)) not in _warned:
        warnings.warn_explicit(f"{refusal.who} refuses {refusal.what}", PortabilityWarning, place.file, place.line)
        _warned.add(key)


def _kind(value: Any) -> Any:
    """What must not differ between the paths that meet after a branch or a loop."""
    return tuple(leaf.type if isinstance(leaf, tensor) else constexpr for leaf in flatten(value).leaves)


class _Frame(Frame):
    def __init__(self, program: Program, function: JITCallable) -> None:
        super().__init__(program, function)
        self._values: dict[ast.AST, Any] = {}
        self._assigned: dict[ast.AST, dict[str, Any]] = {}  # the kinds that each assignment has given
        self._loops: list[ast.For | ast.While] = []
        self._conditions = {node.test for node in ast.walk(self.definition) if isinstance(node, ast.If | ast.IfExp)}

    def visit(self, node: ast.AST, is_operand: bool = True) -> Any:
        is_loop = isinstance(node, ast.For | ast.While)
        before = dict(self.variables) if isinstance(node, ast.stmt) else {}
        self._loops += [node] * is_loop  # type: ignore[list-item]
        value = self._values[node] = super().visit(node, is_operand)
        del self._loops[len(self._loops) - is_loop :]
        if isinstance(node, ast.Assign | ast.AugAssign | ast.AnnAssign):
            changed = {name: new for name, new in self.variables.items() if new is not before.get(name)}
            self._assigned[node] = {name: _kind(new) for name, new in changed.items()}
        for refusal in self._refusals(node, value, before):
            _warn(self.locate(node), refusal)
        return value

    @contextlib.contextmanager
    def at(self, node: ast.AST) -> Iterator[None]:
        before = dict(self.variables)
        with super().at(node):
            yield
        if isinstance(node, ast.If):  # Only one whose condition is known at run time comes here.
            self._check_paths(before, node.body, node.orelse)

    def _check_paths(self, before: dict[str, Any], *blocks: list[ast.stmt]) -> None:
        kinds = {name: _kind(value) for name, value in before.items() if not isinstance(value, Unusable)}
        for block in blocks:
            assignments = [node for statement in block for node in ast.walk(statement) if node in self._assigned]
            assignments.sort(key=lambda node: (node.lineno, node.col_offset))  # type: ignore[attr-defined]
            last = {name: node for node in assignments for name in self._assigned[node]}
            for name, node in last.items():
                if kinds.setdefault(name, self._assigned[node][name]) != self._assigned[node][name]:
                    _warn(self.locate(node), Refusal(f"a type of `{name}` that differs between paths"))

    def _runs_later(self, loop: ast.For | ast.While) -> bool:
        return isinstance(loop, ast.While) or isinstance(self._values[loop.iter], loops.range)

    def _refusals(self, node: ast.AST, value: Any, before: dict[str, Any]) -> Iterator[Refusal]:
        values = self._values
        if type(node) in _SYNTAX:
            yield _SYNTAX[type(node)]
        if node in self._conditions and not isinstance(value, tensor | int | None):
            yield Refusal(f"a {type(value).__name__} as a condition")
        match node:
            case ast.Name(name) if name not in (*self.variables, *_BUILTINS) and hasattr(builtins, name):
                if name not in self.outer:
                    yield Refusal(f"Python's {name}")
            case ast.Call(ast.Name("int" | "float" as name), [x]) if isinstance(values[x], tensor):
                yield Refusal(f"{name}() of a tensor")
            case ast.Call(ast.Name("min" | "max" as name), operands) if not isinstance(value, tensor):
                if any(type(zero := values.get(x)) is float and str(zero) == "-0.0" for x in operands):
                    yield Refusal(f"{name}() of a compile-time -0.0")
            case ast.Return() if any(map(self._runs_later, self._loops)):
                yield Refusal("`return` inside a loop")
            case ast.For() | ast.While() if self._runs_later(node):
                self._check_paths(before, node.body)
            case ast.For(iter=items):
                if not isinstance(unrolled := values[items], loops.static_range):
                    yield Refusal("a loop over anything but a range")
                elif is_literal_variable((unrolled.start, unrolled.end, unrolled.step)):
                    yield Refusal("a variable that is not a tl.constexpr as a bound of tl.static_range")
            case ast.ListComp(generators=clauses) if not all(
                isinstance(values.get(c.iter, ()), tuple) for c in clauses
            ):
                yield Refusal("a comprehension over anything but a tuple")
            case ast.Assign(targets) if any(isinstance(x, ast.Starred) for target in targets for x in ast.walk(target)):
                yield Refusal("a starred assignment")
            case ast.Assign(value=text) if isinstance(values[text], str):
                yield Refusal("text in a variable that is not a tl.constexpr")
            case ast.Tuple(items) | ast.List(items) if any(isinstance(item, ast.Starred) for item in items):
                yield Refusal("a starred item in a tuple")
            case ast.AnnAssign(ast.Name(name), note) if name in before and "constexpr" in ast.unparse(note):
                yield Refusal("a constexpr that is defined again")
            case ast.IfExp(test) if isinstance(values[test], tensor):
                arms = (values[arm] for arm in (node.body, node.orelse))
                if len({_kind(to_tensor(arm) if isinstance(arm, Number) else arm) for arm in arms}) > 1:
                    yield Refusal("a conditional expression whose two values differ in type")
            case _:
                yield from _of_operators(node, values)


def _of_operators(node: ast.AST, values: dict[ast.AST, Any]) -> Iterator[Refusal]:
    def is_number(operand: ast.AST) -> bool:
        return isinstance(x := values.get(operand), tensor) and not x.dtype.is_bool()

    match node:
        case ast.BinOp(op=ast.MatMult()) | ast.AugAssign(op=ast.MatMult()):
            yield Refusal("the @ operator")
        case ast.BinOp(op=ast.Pow()) if isinstance(values[node], tensor):
            yield Refusal("** of a tensor")
        case ast.UnaryOp(ast.UAdd(), x) if isinstance(values[x], tensor):
            yield Refusal("a unary + of a tensor")
        case ast.UnaryOp(ast.Not(), x) if is_number(x):
            yield Refusal("`not` of a number")
        case ast.BoolOp(_, operands) if any(map(is_number, operands)):
            if sum(isinstance(values.get(x), tensor) for x in operands) > 1:
                yield Refusal("`and` and `or` of numbers")
        case ast.Compare(left, ops, others):
            if len(ops) > 1:
                yield Refusal("a chained comparison", OLD)
            if any(isinstance(op, ast.In | ast.NotIn) for op in ops):
                yield Refusal("`in`")
            if out_of_range([values.get(x) for x in (left, *others)]):
                yield Refusal("a number that the other operand's type cannot hold", NEW)
        case ast.Subscript(x, index) if isinstance(values[x], tensor):
            parts = values[index] if isinstance(values[index], tuple) else (values[index],)
            colons = [part for part in parts if isinstance(part, slice) and part == slice(None)]
            if len(colons) + sum(part is None for part in parts) < len(parts):
                yield Refusal("a tensor's subscript other than `:` and None")
            elif len(colons) > len(values[x].shape):
                yield Refusal("more colons than the tensor has dimensions", NEW)


class PortableProgram(Program):
    frame_type = _Frame

    def call(self, function: Any, args: Sequence[Any], kwargs: dict[str, Any], is_used: bool = True) -> Any:
        result, place = super().call(function, args, kwargs, is_used), self.builder.location
        if is_builtin(function) and str(function.__module__).startswith("tritium.language"):
            for refusal in refusals(function, args, kwargs, result):
                _warn(place, refusal)
        elif isinstance(function, JITCallable) and function.noinline:
            if any(leaf.shape for leaf in flatten((*args, *kwargs.values())).tensors):
                _warn(place, Refusal("a block as an argument of a noinline function"))
        return result
