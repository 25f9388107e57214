"""The errors of a compilation."""

from __future__ import annotations

from typing import TYPE_CHECKING

from tritium.errors import OutOfResources, TritonError
from tritium.ir.core.diagnostics import CompileError, Location

if TYPE_CHECKING:
    import ast


class CompilationError(CompileError, TritonError):
    """A mistake in a kernel, or something that its target cannot do, with the user's file, line and source."""

    src: str | None = None
    node: ast.AST | None = None
    """For a mistake that the frontend finds: the `src` of the function that has it, and the syntax there."""

    def within(self, src: str, node: ast.AST) -> CompilationError:
        """The first place that it is given, which is the innermost, stands."""
        if self.node is None:
            self.src, self.node = src, node
        return self

    @property
    def error_message(self) -> str:
        return self.message


class CompileTimeAssertionFailure(CompilationError):
    """A `tl.static_assert` failed. The autotuner skips such a configuration."""


class KernelTooLarge(CompilationError, OutOfResources):
    """The kernel is heading beyond a GPU's limit. The autotuner skips such a configuration."""

    def __init__(self, cause: OutOfResources, location: Location) -> None:
        Exception.__init__(self, *cause.args)
        vars(self).update(vars(cause), location=location)


class UnsupportedLanguageConstruct(CompilationError):
    """Python that has no meaning in a kernel."""


class InternalError(TritonError, RuntimeError):
    """A fault in Tritium or in a backend. The message says where a reproducer was left."""
