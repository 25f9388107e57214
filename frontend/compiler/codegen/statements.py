"""The statements that neither branch nor loop."""

from __future__ import annotations

import ast
from typing import Any

from tritium.compiler.codegen.expressions import binary, call
from tritium.compiler.codegen.flow import RETURNED, leave, run_block
from tritium.compiler.codegen.frame import Exit, Frame, Unusable, handles
from tritium.compiler.codegen.structure import flatten, name_values
from tritium.ir.core import CompileError
from tritium.language.constants import constexpr, rebuild
from tritium.language.context import is_builtin, warn
from tritium.language.ops.conversion import to_tensor
from tritium.language.ops.debugging import device_assert, require
from tritium.language.promotion import Number
from tritium.language.source import BoundFunction
from tritium.language.values import tensor


def _to_run_time(value: Any) -> Any:
    """What a plain assignment makes of a value: numbers become tensors, also inside tuples."""
    if isinstance(value, tuple):
        return rebuild(value, [_to_run_time(item) for item in value])
    return to_tensor(value) if isinstance(value, Number) else value


def assign(frame: Frame, target: ast.expr, value: Any, keep_constants: bool = False) -> None:
    if isinstance(target, ast.Name):
        if target.id in frame.declared_constant:
            frame.declared_constant.remove(target.id)
            keep_constants = True
        frame.variables[target.id] = value = value if keep_constants else _to_run_time(value)
        name_values(target.id, [value.handle] if isinstance(value, tensor) else flatten(value).handles)
    elif isinstance(target, ast.Tuple | ast.List):
        for part, item in zip(target.elts, _unpack(target.elts, value), strict=True):
            assign(frame, part.value if isinstance(part, ast.Starred) else part, item, keep_constants)
    elif isinstance(target, ast.Attribute) and frame.function.__name__ == "__init__":
        raise CompileError("an aggregate's __init__ cannot be @jit", hint="drop the decorator")
    else:
        raise CompileError(
            "only variables can be assigned in a kernel: tensors, tuples and aggregates never change",
            hint="build a new value, with tl.where or tl.insert_slice; write to memory with tl.store",
        )


def _unpack(targets: list[ast.expr], value: Any) -> list[Any]:
    items = list(value)
    star = next((index for index, target in enumerate(targets) if isinstance(target, ast.Starred)), None)
    if star is not None and (count := len(items) - len(targets) + 1) >= 0:
        items[star : star + count] = [tuple(items[star : star + count])]
    if len(items) != len(targets):
        wrong = "too many" if len(items) > len(targets) else "not enough"
        least = len(targets) if star is None else f"at least {len(targets) - 1}"
        raise ValueError(f"{wrong} values to unpack (expected {least}, got {len(items)})")  # As Python words it.
    return items


@handles(ast.Assign)
def _assign(node: ast.Assign, frame: Frame) -> None:
    value = frame.visit(node.value)
    for target in node.targets:
        assign(frame, target, value)


def _says_constexpr(annotation: ast.expr, frame: Frame) -> bool:
    if isinstance(annotation, ast.Name) and frame.outer.get(annotation.id) is constexpr:
        return True
    text = annotation.attr if isinstance(annotation, ast.Attribute) else ast.unparse(annotation)
    return "constexpr" in text


@handles(ast.AnnAssign)
def _annotated_assign(node: ast.AnnAssign, frame: Frame) -> None:
    is_constant = _says_constexpr(node.annotation, frame)
    if node.value is not None:
        assign(frame, node.target, frame.visit(node.value), keep_constants=is_constant)
    elif is_constant and isinstance(node.target, ast.Name):
        frame.declared_constant.add(node.target.id)


@handles(ast.NamedExpr)
def _named_expression(node: ast.NamedExpr, frame: Frame) -> Any:
    assign(frame, node.target, frame.visit(node.value))
    return frame.variables[node.target.id]


@handles(ast.AugAssign)
def _augmented_assign(node: ast.AugAssign, frame: Frame) -> None:
    assign(frame, node.target, binary(node.op, frame.visit(node.target), frame.visit(node.value)))


@handles(ast.Expr)
def _expression(node: ast.Expr, frame: Frame) -> None:
    if not isinstance(node.value, ast.Call):
        frame.visit(node.value)
        return
    function = frame.visit(node.value.func)
    marked = function.function if isinstance(function, BoundFunction) else function
    if (advice := getattr(marked, "_must_use_result", None)) is not None:
        raise CompileError(f"The result of {ast.unparse(node.value.func)} is not being used. {advice}".rstrip())
    if advice := getattr(function, "warn_if_unused", None):
        warn(advice)
    call(node.value, frame, function, is_used=False)


@handles(ast.Assert)
def _assert(node: ast.Assert, frame: Frame) -> None:
    device_assert(frame.visit_test(node.test), "" if node.msg is None else frame.visit(node.msg))


@handles(ast.Delete)
def _delete(node: ast.Delete, frame: Frame) -> None:
    for target in node.targets:
        frame.visit(target)
        assign(frame, target, Unusable(f"{ast.unparse(target)} was deleted"))


@handles(ast.With)
def _with(node: ast.With, frame: Frame) -> None:
    """A manager's `__enter__` and `__exit__` are builtins, which emit ops before and after those of the block."""
    managers = []
    for item in node.items:
        managers.append(manager := frame.visit(item.context_expr))
        if not is_builtin(getattr(type(manager), "__enter__", None)):
            raise CompileError(f"`with` is not supported for {manager!r}", hint="it takes a backend's scopes")
        entered = frame.program.call(manager.__enter__, (), {})
        if item.optional_vars:
            assign(frame, item.optional_vars, entered)
    run_block(frame, node.body)
    if frame.exits != Exit.NONE:
        raise CompileError("return, break and continue cannot leave a `with` block")
    for manager in reversed(managers):
        frame.program.call(manager.__exit__, (None, None, None), {})


@handles(ast.Pass)
def _nothing(node: ast.stmt, frame: Frame) -> None:
    pass


@handles(ast.Break, ast.Continue)
def _jump(node: ast.stmt, frame: Frame) -> None:
    leave(frame, Exit.BREAK if isinstance(node, ast.Break) else Exit.CONTINUE)


@handles(ast.Return)
def _return(node: ast.Return, frame: Frame) -> None:
    value = None if node.value is None else frame.visit(node.value)
    if not frame.is_kernel:  # A launch has nowhere to put a result.
        # A number stays a compile-time value, unless another `return` gives another: then they merge as scalars.
        returned = flatten(_to_run_time(value))
        first = frame.first_return = frame.first_return or returned
        if returned.signature != first.signature:
            raise CompileError(
                f"Inconsistent return types: {first.assemble()!r} before, and {returned.assemble()!r} here",
                hint="which return is taken is known only at run time, so all must give the same type and shape",
            )
        frame.variables[RETURNED] = value
    leave(frame, Exit.RETURN)


class End(ast.stmt):
    """The place after a function's last statement."""


def body_of(definition: ast.FunctionDef) -> list[ast.stmt]:
    return [*definition.body, ast.copy_location(End(), definition.body[-1])]


@handles(End)
def _end(node: End, frame: Frame) -> None:
    """Control may get here although the caller needs a value.

    If one run-time condition decides that, it is a mistake. Several conditions, or a loop that searches, may cover
    every case that occurs, which only a run can show.
    """
    if frame.result_is_used and frame.first_return and frame.first_return.assemble() is not None:
        name = frame.function.__name__
        if frame.conditions == 1 and not frame.returns_from_loop:
            hint = "return a value on the other path too"
            raise CompileError(f"{name} returns a value in one branch, but can also end without a return", hint=hint)
        require(to_tensor(False), f"{name} ended without a return")
    leave(frame, Exit.RETURN)
