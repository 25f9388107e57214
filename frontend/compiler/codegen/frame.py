"""One function being compiled: its variables, and the dispatch from syntax to the code that evaluates it."""

from __future__ import annotations

import ast
import contextlib
import enum
from collections.abc import Callable, Collection, Hashable, Iterator
from typing import TYPE_CHECKING, Any, TypeVar

from tritium.compiler.codegen.names import look_up_outer
from tritium.compiler.codegen.structure import Flat
from tritium.compiler.errors import (
    CompilationError,
    CompileTimeAssertionFailure,
    KernelTooLarge,
    UnsupportedLanguageConstruct,
)
from tritium.errors import OutOfResources
from tritium.ir.core import CompileError, Location
from tritium.language.ops.debugging import StaticAssertionError
from tritium.language.source import JITCallable
from tritium.language.values import tensor

if TYPE_CHECKING:
    from tritium.compiler.codegen.program import Program

_Handler = TypeVar("_Handler", bound=Callable[[Any, "Frame"], Any])
_HANDLERS: dict[type, Callable[[Any, Frame], Any]] = {}

_UNSUPPORTED = {
    ast.ClassDef: "a class definition",
    ast.FunctionDef: "a nested function",
    ast.Lambda: "lambda",
    ast.Set: "a set",
    ast.SetComp: "a set",
    ast.DictComp: "a dict comprehension",
    ast.ImportFrom: "import",
    ast.YieldFrom: "yield",
}


def handles(*kinds: type) -> Callable[[_Handler], _Handler]:
    """Registers the function that evaluates an expression, or runs a statement, of these kinds."""

    def register(handler: _Handler) -> _Handler:
        _HANDLERS.update(dict.fromkeys(kinds, handler))
        return handler

    return register


class Exit(enum.IntFlag):
    """How control leaves the statements that have been compiled so far."""

    NONE = enum.auto()
    BREAK = enum.auto()
    CONTINUE = enum.auto()
    RETURN = enum.auto()


class Unusable:
    """What a variable holds when control flow has left it without one value. Only reading it is an error."""

    def __init__(self, message: str, hint: str | None = None) -> None:
        self.message, self.hint = message, hint


class Frame:
    def __init__(self, program: Program, function: JITCallable) -> None:
        self.program, self.function, self.builder = program, function, program.builder
        self.is_kernel = not program.frames
        self.definition: Any = function.parse().body[0]
        self.outer = program.reads.scope(function)
        self.variables: dict[str, Any] = {}
        self.exits = Exit.NONE
        """The ways in which control may have left. Which one it did is a variable; see `flow`."""
        self.loop_variables: Collection[str] = ()
        """The variables that outlive an iteration of the innermost loop."""
        self.tests: set[ast.AST] = set()
        """The expressions of which only the truth matters."""
        self.first_return: Flat | None = None
        self.result_is_used = False
        self.conditions = 0
        """How many branches a run-time value has decided so far."""
        self.returns_from_loop = False
        self.declared_constant: set[str] = set()
        """The variables that were annotated `tl.constexpr` without a value, and still await it."""
        self.unrolled: tuple[int, ...] = ()
        """Which iteration of each enclosing compile-time loop is being compiled."""
        self.adaptations: dict[Hashable, list[tuple[str, Hashable, Any]]] = {}
        """What each run-time loop has learnt about its variables; see `loops`."""
        self.nesting = 0
        self._lines = function.src.split("\n")
        self._is_ascii = function.src.isascii()

    def read(self, name: str) -> Any:
        value = self.variables[name] if name in self.variables else look_up_outer(name, self)
        if isinstance(value, Unusable):
            raise CompileError(value.message, hint=value.hint)
        return value

    def visit(self, node: ast.AST, is_operand: bool = True) -> Any:
        """Evaluates an expression or runs a statement. Its ops, and any error, get its location.

        An operand may meet any of Python's operators. Other values are only looked into through `program.reads`.
        """
        builder = self.builder
        outer = builder.location
        try:
            if type(node) is not ast.Name and type(node) is not ast.Constant:  # These emit nothing, and are many.
                builder.location = self.locate(node)
            value = _HANDLERS.get(type(node), _refuse)(node, self)
            if is_operand and type(value) is not tensor:
                self.program.reads.use(value)
            return value
        except CompilationError as error:
            error.within(self.function.src, node)
            raise
        except Exception as error:
            raise self.diagnose(error, node).within(self.function.src, node) from error
        finally:
            builder.location = outer

    def visit_test(self, node: ast.AST) -> Any:
        self.tests.add(node)
        return self.visit(node)

    @contextlib.contextmanager
    def at(self, node: ast.AST) -> Iterator[None]:
        """Like `visit`, for work on `node` that is not its handler's."""
        outer, self.builder.location = self.builder.location, self.locate(node)
        try:
            yield
        except CompilationError as error:
            error.within(self.function.src, node)
            raise
        except Exception as error:
            raise self.diagnose(error, node).within(self.function.src, node) from error
        finally:
            self.builder.location = outer

    def locate(self, node: Any) -> Location:
        start, function = node.col_offset, self.function
        end = node.end_col_offset if node.end_lineno == node.lineno else len(self._lines[node.lineno - 1].encode())
        if not self._is_ascii:  # The syntax tree counts UTF-8 bytes.
            text = self._lines[node.lineno - 1].encode()
            start, end = len(text[:start].decode()), len(text[:end].decode())
        margin = function.indentation + 1
        return Location(
            function.file_name, function.starting_line_number + node.lineno - 1, start + margin, end + margin
        )

    def diagnose(self, error: Exception, node: ast.AST) -> CompilationError:
        location = self.locate(node)
        if isinstance(error, OutOfResources) and isinstance(error, CompileError):
            return KernelTooLarge(error, location)
        if isinstance(error, CompileError):
            kind = CompileTimeAssertionFailure if isinstance(error, StaticAssertionError) else CompilationError
            return kind(error.message, location, error.hint)
        if isinstance(error, RecursionError):
            return CompilationError("the kernel is nested too deeply", location, "split this into several statements")
        speaks_for_itself = isinstance(error, TypeError | ValueError | AttributeError | IndexError)
        return CompilationError(str(error) if speaks_for_itself else f"{type(error).__name__}: {error}", location)


def _refuse(node: ast.AST, frame: Frame) -> None:
    what = _UNSUPPORTED.get(type(node), f"`{type(node).__name__.lower()}`")
    is_function = isinstance(node, ast.FunctionDef | ast.Lambda)
    hint = "define the function outside the kernel, with @triton.jit" if is_function else None
    raise UnsupportedLanguageConstruct(f"{what} is not supported in a kernel", frame.locate(node), hint)
