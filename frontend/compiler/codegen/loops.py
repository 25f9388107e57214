"""`for` and `while`.

A loop carries the variables that exist before it and that its body assigns. A `for` is an `scf.for` unless its body
can `break` or `return`; then it is an `scf.while` that also carries the hidden variables of `flow`.
"""

from __future__ import annotations

import ast
import contextlib
import functools
from collections.abc import Callable, Collection, Iterator
from typing import Any, NamedTuple

from tritium.compiler.codegen.expressions import refuse_assignment
from tritium.compiler.codegen.flow import (
    EXIT,
    RETURNED,
    Arm,
    absorb,
    at_run_time,
    choose,
    run_block,
    truth,
    unless_left,
)
from tritium.compiler.codegen.frame import Exit, Frame, Unusable, handles
from tritium.compiler.codegen.names import static_items
from tritium.compiler.codegen.ranges import Counter, counter_of, holding
from tritium.compiler.codegen.statements import assign
from tritium.compiler.codegen.structure import Flat, flatten, leaf_signature, name_values
from tritium.compiler.errors import UnsupportedLanguageConstruct
from tritium.ir.core import Op, Region, Value
from tritium.ir.tile import arith, scf
from tritium.ir.tile.passes.unroll import extra_copies
from tritium.language import loops
from tritium.language.ops.arithmetic import add, compare
from tritium.language.ops.conversion import cast, to_tensor
from tritium.language.values import static_int, tensor

_BEFORE_THE_LOOP = "assign it before the loop"


class _Syntax(NamedTuple):
    assigned: tuple[str, ...]
    may_leave: bool


def _index_of(loop: ast.stmt) -> str:
    """The hidden variable that carries a loop's latest index, which Python leaves readable after the loop."""
    return f"<index {loop.lineno}>"


def _names_in(target: ast.AST) -> list[str]:
    return [node.id for node in ast.walk(target) if isinstance(node, ast.Name)]


@functools.lru_cache(maxsize=1024)
def _scan(loop: ast.For | ast.While) -> _Syntax:
    """What the body might do, in any branch."""
    assigned: dict[str, None] = {}
    may_leave = False
    pending = loop.body[::-1]
    while pending:
        statement = pending.pop()
        may_leave |= isinstance(statement, ast.Break | ast.Return)
        for target in getattr(statement, "targets", None) or [getattr(statement, "target", ast.Pass())]:
            assigned.update(dict.fromkeys(_names_in(target)))
        for part in ast.iter_child_nodes(statement):
            named = (node for node in ast.walk(part) if isinstance(node, ast.NamedExpr))
            assigned.update(dict.fromkeys(node.target.id for node in named) if isinstance(part, ast.expr) else {})
        pending += [*getattr(statement, "body", ()), *getattr(statement, "orelse", ())][::-1]
    return _Syntax(tuple(assigned), may_leave)


@contextlib.contextmanager
def _iteration(frame: Frame) -> Iterator[None]:
    outer = frame.loop_variables
    frame.loop_variables = {name for name, value in frame.variables.items() if not isinstance(value, Unusable)}
    yield
    frame.loop_variables = outer


class _Loop:
    """The body of a run-time loop, compiled, and the values that it carries.

    Which variables can be carried shows only once the body is compiled. It is compiled again in the rare case that a
    compile-time number turns out to change, or a variable to change its type. The frame remembers those cases, or each
    attempt at an outer loop would repeat every attempt at the loops inside it.
    """

    def __init__(self, frame: Frame, node: ast.For | ast.While, counter: Counter | None = None) -> None:
        self.frame, self.node, self.counter = frame, node, counter
        self.names = [*_scan(node).assigned, *([_index_of(node)] if counter else [])]
        self.adaptations = frame.adaptations.setdefault((node, frame.unrolled), [])
        for name, signature, final in self.adaptations:
            if name in frame.variables and flatten(frame.variables[name]).signature == signature:
                self._adapt(name, final)
        budget = frame.program.budget
        spent = budget.spent
        while True:
            values = ((name, frame.variables[name]) for name in self.names if name in frame.variables)
            self.initial = {name: flatten(value) for name, value in values if not isinstance(value, Unusable)}
            self.inits = [counter.lower.handle] if counter else []
            self.inits += [handle for flat in self.initial.values() for handle in flat.handles]
            self.body = Arm(frame, Region([init.type for init in self.inits]))
            self.body.extend(self._compile_body)
            if self._types_are_stable():
                break
            for op in reversed(self.body.region):
                op.erase()
            budget.spent = spent

    def bind(self, state: list[Value]) -> None:
        """Makes the carried variables hold `state`, which is laid out like `inits`."""
        remaining = iter(state[1:] if self.counter else state)
        for name, flat in self.initial.items():
            self.frame.variables[name] = value = flat.with_handles(remaining)
            name_values(name, flatten(value).handles)

    def _compile_body(self) -> None:
        frame, state = self.frame, self.body.region.args
        self.bind(state)
        self.entry = {name: frame.variables[name] for name in self.initial}
        if self.counter:
            assert isinstance(self.node, ast.For)
            index = self.counter.variable(tensor(state[0], self.counter.lower.type))
            if isinstance(latest := frame.variables[_index_of(self.node)], tensor):
                frame.variables[_index_of(self.node)] = cast(tensor(index.handle, index.type), latest.dtype)
            assign(frame, self.node.target, index)
        with _iteration(frame):
            run_block(frame, [*self.node.body, Exit.CONTINUE])

    def _final(self, name: str) -> Any:
        return self.entry[name] if self.body.exits == Exit.RETURN else self.body.variables[name]

    def _types_are_stable(self) -> bool:
        """If they are not, prepares the variables for another attempt."""
        stable = True
        for name, before in self.initial.items():
            if before.signature != flatten(final := self._final(name)).signature:
                stable = False
                self.adaptations.append((name, before.signature, final))
                self._adapt(name, final)
        return stable

    def _adapt(self, name: str, final: Any) -> None:
        """Makes a variable start as the body leaves it, by making tensors of its numbers; or else unusable."""
        variables = self.frame.variables
        before, after = flatten(variables[name]), flatten(final)
        if before.outline == after.outline:
            pairs = zip(before.leaves, after.leaves, strict=True)
            leaves = [a if leaf_signature(a) == leaf_signature(b) else at_run_time(a, b) for a, b in pairs]
            if len((promoted := Flat(before.outline, leaves)).tensors) > len(before.tensors):
                variables[name] = promoted.assemble()
                return
        changed = Unusable(
            f"Loop-carried variable {name} has initial type {variables[name]!r}, and an iteration makes it {final!r}",
            "start it with the type and shape that the loop gives it, as in tl.zeros([BLOCK], tl.float32)",
        )
        variables[name] = final if isinstance(final, Unusable) else changed

    def _finals(self) -> list[Value]:
        return [handle for name in self.initial for handle in flatten(self._final(name)).handles]

    def _finish(self, op: Op, state: list[Value]) -> None:
        self.frame.builder.insert(op)
        for name in self.names:
            self.frame.variables.setdefault(name, Unusable(f"{name} is not defined after the loop", _BEFORE_THE_LOOP))
        self.bind(state)

    def emit_for(self) -> scf.For:
        assert self.counter is not None
        with self.frame.builder.inside(self.body.region):
            self.frame.builder.insert(scf.Yield(self._finals()))
        bounds = (self.counter.lower, self.counter.upper, self.counter.step)
        lower, upper, step = (bound.handle for bound in bounds)
        op = scf.For(lower, upper, step, self.inits[1:], self.body.region)
        self._finish(op, [lower, *op.results])
        return op

    def emit_while(self, test: Callable[[list[Value]], tensor]) -> Op:
        """`test` gives the loop's condition from its state, which is bound to the variables."""
        frame, builder, body = self.frame, self.frame.builder, self.body
        exits = body.exits & (Exit.BREAK | Exit.RETURN)
        with builder.inside(body.region):
            hidden = flatten((to_tensor(body.variables[EXIT]), body.variables.get(RETURNED)) if exits else ())
            counts = [] if self.counter is None else [self._next_count(self.counter)]
            builder.insert(scf.Yield([*counts, *self._finals(), *hidden.handles]))
        inits = list(self.inits)
        for position, handle in enumerate(hidden.handles):
            body.region.add_arg(handle.type)
            inits.append(builder(arith.Poison(handle.type)) if position else to_tensor(Exit.CONTINUE.value).handle)
        header = Arm(frame, Region([init.type for init in inits]))

        def compile_header() -> None:
            state = header.region.args
            self.bind(state)
            if exits:
                code = tensor(state[len(self.inits)], hidden.tensors[0].type)
                going = choose(frame, compare("eq", code, Exit.CONTINUE.value), lambda: test(state), lambda: False)
            else:
                going = test(state)
            builder.insert(scf.Condition(going.handle, state))

        header.extend(compile_header)
        op = scf.While(inits, header.region, body.region)
        self._finish(op, op.results)
        if Exit.RETURN in exits:
            frame.returns_from_loop = True
            frame.variables[EXIT], returned = hidden.with_handles(iter(op.results[len(self.inits) :]))
            frame.variables.update({RETURNED: returned} if RETURNED in body.variables else {})
            frame.exits = exits | Exit.CONTINUE
            absorb(frame, Exit.CONTINUE)
            absorb(frame, Exit.BREAK)
        return op

    def _next_count(self, counter: Counter) -> Value:
        return add(tensor(self.body.region.args[0], counter.lower.type), counter.step, sanitize_overflow=False).handle


def _refuse_else(node: ast.For | ast.While, frame: Frame) -> None:
    if node.orelse:
        raise UnsupportedLanguageConstruct("a loop cannot have an `else` in a kernel", frame.locate(node))


@handles(ast.While)
def _while(node: ast.While, frame: Frame) -> None:
    _refuse_else(node, frame)
    refuse_assignment(node.test, "the condition of a `while`")
    hints: dict[str, bool] = {}

    def test(_: list[Value]) -> tensor:
        with frame.at(node.test):
            condition = frame.visit_test(node.test)
            if isinstance(condition, loops.condition) and condition.disable_licm:
                hints["tt.disable_licm"] = True
            return to_tensor(truth(condition))

    _Loop(frame, node).emit_while(test).attrs.update(hints)


@handles(ast.For)
def _for(node: ast.For, frame: Frame) -> None:
    _refuse_else(node, frame)
    with frame.at(node.iter):
        iterable = frame.visit(node.iter)
        counter = counter_of(iterable, _scan(node).may_leave) if isinstance(iterable, loops.range) else None
        items = () if counter else static_items(iterable)
    if counter is None:
        return _unroll(node, frame, items)
    if not isinstance(node.target, ast.Name):
        raise TypeError("a loop over a range gives single numbers, which cannot be unpacked")
    name = node.target.id
    frame.variables[_index_of(node)] = _index_without_iterations(name, frame.variables.get(name), counter)
    budget = frame.program.budget
    spent, loop = budget.spent, _Loop(frame, node, counter)
    if loop.body.exits == Exit.CONTINUE:
        op = loop.emit_for()
        counts = {key: static_int(count, key) for key, count in iterable.counts.items() if count is not None}
        flags = {key: True for key, flag in iterable.flags.items() if flag}
        op.attrs.update({f"tt.{key}": value for key, value in (counts | flags).items()})
        budget.repeat(budget.spent.minus(spent), extra_copies(op))
    else:
        loop.emit_while(lambda state: tensor(state[0], counter.lower.type) < counter.upper)
    last = frame.variables.pop(_index_of(node))
    if name not in loop.names:
        frame.variables[name] = last


def _index_without_iterations(name: str, earlier: Any, counter: Counter) -> tensor | Unusable:
    """A loop that does not run leaves its variable alone, so the variable gets a type that holds both values."""
    first, (lower, upper) = counter.first, (counter.lower.constant, counter.upper.constant)
    if earlier is None or isinstance(earlier, Unusable) or (lower is not None and upper is not None and lower < upper):
        return first
    earlier = at_run_time(earlier, first)
    if not isinstance(earlier, tensor) or earlier.shape or not earlier.dtype.is_int():
        return Unusable(
            f"Mismatched type for {name}: {earlier!r} before the loop, and {first!r} in it",
            "the loop may not run, so give its index a name of its own",
        )
    return cast(earlier, holding(earlier.dtype, first.dtype))


def _unroll(node: ast.For, frame: Frame, items: Collection[Any]) -> None:
    def iterate(item: Any) -> None:
        assign(frame, node.target, item, keep_constants=True)
        frame.loop_variables = {*frame.loop_variables, *_names_in(node.target), *_scan(node).assigned}
        run_block(frame, [*node.body, Exit.CONTINUE])
        absorb(frame, Exit.CONTINUE)

    outer = frame.unrolled
    with frame.program.budget.unrolling(items) as counted:
        for position, item in enumerate(counted):
            if Exit.NONE not in frame.exits:
                break
            frame.unrolled = (*outer, position)
            with _iteration(frame):
                unless_left(frame, functools.partial(iterate, item))
    frame.unrolled = outer
    absorb(frame, Exit.BREAK)
