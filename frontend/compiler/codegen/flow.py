"""Branches, and the one mechanism that lowers `return`, `break` and `continue` to structured control flow.

Leaving early is an assignment to a hidden variable, which branches merge like any other. While that variable is known
at compile time, the statements after it are compiled plainly or not at all. Once it is not, they are guarded:

    if a:                   exit = scf.if a { scf.if b { RETURN } else { NONE } } else { NONE }
        if b: return        scf.if exit == NONE { rest }
    rest

In the usual case, where one arm always leaves, the rest goes into the other arm and no variable is needed.
"""

from __future__ import annotations

import ast
import inspect
from collections import deque
from collections.abc import Callable, Iterable
from typing import Any

from tritium.compiler.codegen.frame import Exit as Exit
from tritium.compiler.codegen.frame import Frame, Unusable
from tritium.compiler.codegen.structure import Flat, flatten, leaf_signature, name_values
from tritium.ir.core import CompileError, Region, Value
from tritium.ir.tile import arith, scf
from tritium.language import loops
from tritium.language.ops.arithmetic import compare, where
from tritium.language.ops.conversion import cast, convert, to_tensor
from tritium.language.ops.shapes import item
from tritium.language.promotion import Number, type_beside
from tritium.language.types import int1
from tritium.language.values import show_shape, tensor

EXIT, RETURNED, _CHOSEN = "<exit>", "<returned>", "<chosen>"

_MAX_NESTING = 16
"""Beyond this depth the rest of a block is guarded rather than nested, which keeps the IR shallow."""

Statement = ast.stmt | Exit
"""An `Exit` is the `continue` that a loop's body implies at its end."""


def leave(frame: Frame, exit: Exit) -> None:
    frame.exits, frame.variables[EXIT] = exit, exit.value


def absorb(frame: Frame, exit: Exit) -> None:
    """Marks the place where control carries on after `exit`."""
    if exit not in frame.exits:
        return
    exits = frame.exits & ~exit | Exit.NONE
    if exits == Exit.NONE:
        return leave(frame, Exit.NONE)
    code = frame.variables[EXIT]
    frame.exits, frame.variables[EXIT] = exits, where(compare("eq", code, exit.value), Exit.NONE.value, code)


def truth(value: Any) -> bool | tensor:
    """A condition: a Python bool if it is known at compile time, or else a scalar int1."""
    value = value.arg1 if isinstance(value, loops.condition) else value
    if inspect.ismethod(value):
        raise CompileError(f"the method {value.__name__} is always true", hint="call it: add ()")
    if not isinstance(value, tensor):
        return bool(value)
    if value.numel != 1:
        raise CompileError(
            f"a condition must be a single value, but this one has shape {show_shape(value.shape)}",
            hint="choose element by element with tl.where, or reduce the condition first",
        )
    return cast(item(value), int1)


def run_block(frame: Frame, statements: Iterable[Statement]) -> None:
    pending = deque(statements)
    while pending and Exit.NONE in frame.exits:
        unless_left(frame, lambda: _run_rest(frame, pending))


def _run_rest(frame: Frame, pending: deque[Statement]) -> None:
    """Runs the rest of a block here, so that none of its variables has to be merged; or, deep down, a part of it."""
    _run_straight(frame, pending)
    if pending and Exit.NONE in frame.exits and frame.nesting < _MAX_NESTING:
        unless_left(frame, lambda: _run_rest(frame, pending))


def unless_left(frame: Frame, work: Callable[[], None]) -> None:
    """Compiles `work` so that it runs only if control has not left."""
    if frame.exits == Exit.NONE:
        return work()
    condition = compare("eq", frame.variables[EXIT], Exit.NONE.value)
    going, gone = Arm(frame), Arm(frame)
    going.exits, gone.exits = Exit.NONE, frame.exits & ~Exit.NONE
    going.variables[EXIT] = Exit.NONE.value
    going.variables.pop(RETURNED, None)
    if len(gone.exits) == 1:
        gone.variables[EXIT] = gone.exits.value
    going.extend(work)
    _join(frame, condition, going, gone)


def _run_straight(frame: Frame, pending: deque[Statement]) -> None:
    """Runs statements for as long as control is sure to reach them."""
    while pending and frame.exits == Exit.NONE:
        statement = pending.popleft()
        if isinstance(statement, Exit):
            leave(frame, statement)
            continue
        frame.program.budget.spend(1)
        if not isinstance(statement, ast.If):
            frame.visit(statement)
            continue
        with frame.at(statement.test):
            condition = truth(frame.visit_test(statement.test))
        if isinstance(condition, bool):
            frame.program.budget.decisions += 1
            pending.extendleft(reversed(statement.body if condition else statement.orelse))
        else:
            with frame.at(statement):
                _run_if(frame, condition, statement, pending)


def _run_if(frame: Frame, condition: tensor, node: ast.If, rest: deque[Statement]) -> None:
    frame.conditions += condition.constant is None
    then, otherwise = Arm(frame), Arm(frame)
    then.extend(lambda: run_block(frame, node.body))
    otherwise.extend(lambda: run_block(frame, node.orelse))
    for arm, other in ((then, otherwise), (otherwise, then)):
        if arm.exits == Exit.NONE and Exit.NONE not in other.exits and frame.nesting < _MAX_NESTING:
            arm.extend(lambda: _run_rest(frame, rest))
            break
    _join(frame, condition, then, otherwise)


def choose(frame: Frame, condition: tensor, then: Callable[[], Any], otherwise: Callable[[], Any]) -> Any:
    """`then() if condition else otherwise()`, decided at run time."""

    def arm(compute: Callable[[], Any]) -> Arm:
        def assign() -> None:
            frame.variables[_CHOSEN] = compute()  # A choice inside that gives the frame other `variables`.

        (made := Arm(frame)).extend(assign)
        return made

    first, second = arm(then), arm(otherwise)
    _join(frame, condition, first, second)
    chosen = frame.read(_CHOSEN)
    del frame.variables[_CHOSEN]
    return chosen


class Arm:
    """A region under construction, with the variables and the exits at its end."""

    def __init__(self, frame: Frame, region: Region | None = None) -> None:
        self.frame, self.region = frame, region or Region()
        self.variables, self.exits = {EXIT: Exit.NONE.value, **frame.variables}, frame.exits

    def extend(self, work: Callable[[], Any]) -> None:
        frame = self.frame
        outside = frame.variables, frame.exits
        frame.variables, frame.exits = self.variables, self.exits
        frame.nesting += 1
        with frame.builder.inside(self.region):
            work()
        frame.nesting -= 1
        self.variables, self.exits = frame.variables, frame.exits
        frame.variables, frame.exits = outside

    def passes_on(self, name: str) -> bool:
        """Whether anything can read the value that a variable has at the end of this arm."""
        if name == RETURNED:
            return name in self.variables
        if name == EXIT or Exit.NONE in self.exits:
            return True
        return bool(self.exits & (Exit.BREAK | Exit.CONTINUE)) and name in self.frame.loop_variables


def _join(frame: Frame, condition: tensor, then: Arm, otherwise: Arm) -> None:
    """Emits the `scf.if`, and makes the frame's variables those that hold after it."""
    variables: dict[str, Any] = {}
    differing: dict[str, tuple[Flat, Flat]] = {}
    for name in {**then.variables, **otherwise.variables}:
        values = [arm.variables.get(name, _UNSET) for arm in (then, otherwise) if arm.passes_on(name)]
        if not values or all(value is _UNSET for value in values):
            continue
        if all(value is frame.variables.get(name, _UNSET) for value in values):
            variables[name] = values[0]
            continue
        pair = _reconcile(name, *values) if len(values) == 2 else _one_sided(frame, values[0], name, then, otherwise)
        if isinstance(pair, Unusable):
            variables[name] = pair
        else:
            differing[name] = pair
    yields = {
        (first.handle, second.handle): None
        for pair in differing.values()
        for first, second in zip(pair[0].tensors, pair[1].tensors, strict=True)
        if first.handle is not second.handle
    }
    for side, arm in enumerate((then, otherwise)):
        with frame.builder.inside(arm.region):
            frame.builder.insert(scf.Yield([pair[side] for pair in yields]))
    op = frame.builder.insert(scf.If(condition.handle, then.region, otherwise.region, [a.type for a, _ in yields]))
    results: dict[tuple[Value, Value], Value] = dict(zip(yields, op.results, strict=True))
    for name, (first, second) in differing.items():
        merged = [results.get(pair, pair[0]) for pair in zip(first.handles, second.handles, strict=True)]
        name_values(name, merged)
        variables[name] = first.with_handles(iter(merged))
    frame.variables, frame.exits = variables, then.exits | otherwise.exits


_UNSET: Any = object()


def _one_sided(frame: Frame, value: Any, name: str, then: Arm, otherwise: Arm) -> tuple[Flat, Flat] | Unusable:
    """A value that only one arm passes on. The other arm yields something of the same type that is never read."""
    if isinstance(value, Unusable):
        return value
    source = then if then.passes_on(name) else otherwise
    flat = flatten(value)

    def stand_in(leaf: Any) -> Any:
        if not isinstance(leaf, tensor) or leaf.handle.region is not source.region:
            return leaf
        return tensor(frame.builder(arith.Poison(leaf.handle.type)), leaf.type)

    other = Flat(flat.outline, list(map(stand_in, flat.leaves)))
    return (flat, other) if source is then else (other, flat)


def _reconcile(name: str, first: Any, second: Any) -> tuple[Flat, Flat] | Unusable:
    """Two values of a variable with equal signatures, if making tensors of numbers can give them that."""
    for value in (first, second):
        if isinstance(value, Unusable):
            return value
        if value is _UNSET:
            return Unusable(f"{name} is not defined on every path", "assign it before the `if`, or in both branches")
    a, b = flatten(first), flatten(second)
    if a.outline == b.outline:
        for index, (left, right) in enumerate(zip(a.leaves, b.leaves, strict=True)):
            if leaf_signature(left) != leaf_signature(right):
                a.leaves[index], b.leaves[index] = at_run_time(left, right), at_run_time(right, left)
    if a.signature == b.signature:
        return a, b
    subject = "Ternary expression with dynamic condition has inconsistent types" if name == _CHOSEN else None
    return Unusable(
        f"{subject or f'Mismatched type for {name}'}: {first!r} in one branch, and {second!r} in the other",
        "the condition is known only at run time, so both branches must give the same type and shape",
    )


def at_run_time(leaf: Any, counterpart: Any) -> Any:
    """`leaf`, as a tensor if it is a number: of its counterpart's type, where it may adopt that and fits."""
    if not isinstance(leaf, Number):
        return leaf
    if isinstance(counterpart, tensor) and type_beside(leaf, counterpart.dtype) is counterpart.dtype:
        return convert(leaf, counterpart.dtype, counterpart.shape)
    return to_tensor(leaf)
