"""One LLVM function: parameters, structured control flow and line information.

emitter = Emitter(unit, "sum")
pointer, count = emitter.parameter(GLOBAL), emitter.parameter(I32)
with emitter.loop([emitter.i32(0), emitter.constant(F32, 0)], guard=count > 0) as loop:
    index, total = loop.values
    total += emitter.load(F32, emitter.gep(pointer, index, 4))
    loop.repeat([index + 1, total], index + 1 < count)
emitter.store(loop.results[1], pointer)
emitter.finish()
"""

from __future__ import annotations

from collections.abc import Callable, Iterator, Sequence
from contextlib import contextmanager

from tritium.ir.llvm.instructions import Block, Instructions, Scope
from tritium.ir.llvm.types import Type
from tritium.ir.llvm.unit import Unit, escape
from tritium.ir.llvm.values import Value

Edge = tuple[str, list[str]]  # the block that control leaves, and the operands that it carries to phis


class Loop:
    """A loop being emitted. `values` are the carried values inside it, and `results` what it leaves with."""

    def __init__(self, emitter: Emitter, header: Block, exit: Block, values: list[Value]) -> None:
        self._emitter = emitter
        self._header = header
        self._exit = exit
        self.values = values
        self.results: list[Value] = []
        self.entries: list[Edge] = []
        self.exits: list[Edge] = []
        self.result_types = [value.type for value in values]

    def exit_unless(self, condition: Value, results: Sequence[Value]) -> None:
        """Leaves the loop with `results` if the condition is false."""
        rest = self._emitter._block("body")
        self.exits.append(self._emitter._leave(results, rest, condition, self._exit))
        self.result_types = [value.type for value in results]
        self._emitter._enter(rest)

    def repeat(self, values: Sequence[Value], condition: Value | None = None) -> None:
        """Ends the body: goes round again with `values`, or leaves with them if a condition is given and false."""
        edge = self._emitter._leave(values, self._header, condition, self._exit)
        self.entries.append(edge)
        if condition is not None:
            self.exits.append(edge)


class Emitter(Instructions):
    """Writes one function into a unit. `source` is the file and line where it starts, for line information."""

    def __init__(self, unit: Unit, name: str, source: tuple[str, int] | None = None) -> None:
        super().__init__(unit)
        self.name = name
        self._parameters: list[str] = []
        self._labels = 0
        self._subprogram = unit.subprogram(name, *source) if source and unit.line_info else None
        if source:
            self.locate(*source, 0)

    def parameter(self, type: Type, attributes: str = "") -> Value:
        """Appends a parameter."""
        value = Value(self, type, f"%arg{len(self._parameters)}")
        self._parameters.append(" ".join(filter(None, (type.name, attributes, value.text))))
        return value

    def locate(self, path: str, line: int, column: int) -> None:
        """Attributes the instructions that follow to a place in the user's source."""
        if self._subprogram:
            unit = self.unit
            file = f"!DILexicalBlockFile(scope: {self._subprogram}, file: {unit.file(path)}, discriminator: 0)"
            place = f"!DILocation(line: {line}, column: {min(column, 0xFFFF)}, scope: {unit.metadata(file)})"
            self._debug = f", !dbg {unit.metadata(place)}"

    def finish(self, convention: str = "", attributes: str = "", result: Value | None = None) -> None:
        """Returns from the function, and adds its text to the unit."""
        self._scopes[0].block.terminator = ("ret void" if result is None else f"ret {result}") + self._debug
        signature = f'@"{escape(self.name)}"({", ".join(self._parameters)})'
        debug = f"!dbg {self._subprogram}" if self._subprogram else ""
        returned = "void" if result is None else result.type.name
        lines = [" ".join(filter(None, ("define", convention, returned, signature, attributes, debug, "{")))]
        lines += ["\n  ".join([f"{block.label}:", *block.lines, block.terminator]) for block in self._blocks]
        self.unit.functions.append("\n".join([*lines, "}"]))

    # Control flow

    @contextmanager
    def when(self, condition: Value | None) -> Iterator[None]:
        """Runs the body only where the condition holds (always, for None). Its values end with it."""
        if condition is None or condition.constant:
            yield
            return
        body, join = self._block("then"), self._block("join")
        self._leave((), body, condition, join)
        with self._scope(body, is_loop=False):
            yield
            self._leave((), join)
        self._enter(join)

    def branch(
        self, condition: Value | None, then: Callable[[], Sequence[Value]], otherwise: Callable[[], Sequence[Value]]
    ) -> list[Value]:
        """The values of one of two arms, each emitted by a function. A condition of None is true."""
        if condition is None or condition.constant is not None:
            return list(then() if condition is None or condition.constant else otherwise())
        first, second, join = self._block("then"), self._block("else"), self._block("join")
        self._leave((), first, condition, second)
        edges = []
        for block, arm in ((first, then), (second, otherwise)):
            with self._scope(block, is_loop=False):
                values = arm()
                edges.append(self._leave(values, join))
        self._enter(join)
        results = [self.fresh(value.type, self.depth) for value in values]
        self._phis(join, results, edges)
        return results

    @contextmanager
    def loop(self, initial: Sequence[Value], guard: Value | None = None) -> Iterator[Loop]:
        """A loop that carries values; its body ends with `repeat`. If `guard` is false, the results are `initial`."""
        header, exit = self._block("loop"), self._block("exit")
        if guard is not None and guard.constant:
            guard = None
        loop = Loop(self, header, exit, [self.fresh(value.type, self.depth + 1) for value in initial])
        entry = self._leave(initial, header, guard, exit)
        loop.entries.append(entry)
        if guard is not None:
            loop.exits.append(entry)
        with self._scope(header, is_loop=True):
            yield loop
        self._phis(header, loop.values, loop.entries)
        self._enter(exit)
        loop.results = [self.fresh(type, self.depth) for type in loop.result_types]
        self._phis(exit, loop.results, loop.exits)

    def _block(self, name: str) -> Block:
        self._labels += 1
        return Block(f"{name}{self._labels}")

    def _enter(self, block: Block) -> None:
        self._blocks.append(block)
        self._scopes[-1].block = block

    def _leave(
        self, values: Sequence[Value], target: Block, condition: Value | None = None, otherwise: Block | None = None
    ) -> Edge:
        block = self._scopes[-1].block
        if condition is None or otherwise is None:
            block.terminator = f"br label %{target.label}{self._debug}"
        else:
            block.terminator = f"br {condition}, label %{target.label}, label %{otherwise.label}{self._debug}"
        return block.label, [value.text for value in values]

    @contextmanager
    def _scope(self, block: Block, is_loop: bool) -> Iterator[None]:
        self._scopes.append(Scope(block, self._scopes[-1].floor if is_loop else len(self._scopes)))
        self._blocks.append(block)
        yield
        self._scopes.pop().is_open = False

    @staticmethod
    def _phis(block: Block, values: Sequence[Value], edges: Sequence[Edge]) -> None:
        block.lines[:0] = [
            f"{value.text} = phi {value.type.name} " + ", ".join(f"[{texts[i]}, %{label}]" for label, texts in edges)
            for i, value in enumerate(values)
        ]
