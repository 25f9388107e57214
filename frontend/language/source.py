"""Functions that are compiled from their source text."""

from __future__ import annotations

import ast
import functools
import inspect
import linecache
import re
from collections.abc import Callable
from dataclasses import dataclass
from typing import Any, TypeVar

from tritium.language.constants import constexpr, rebuild, unwrap

_F = TypeVar("_F")
_DEF = re.compile(r"^([ \t\f]*)def\s", re.MULTILINE)


class JITCallable:
    """A Python function together with its source.

    `src` runs from `def` to the end of the body, without the indentation of `def`. Line `n` of it is line
    `starting_line_number + n - 1` of `file_name`, shifted left by `indentation` characters.
    """

    noinline: bool | None = False
    debug: bool | None = None
    hash: str | None = None

    def __init__(self, fn: Callable[..., Any]) -> None:
        self.fn = fn
        self.signature = inspect.signature(fn)
        self.__name__, self.__qualname__, self.__module__ = fn.__name__, fn.__qualname__, fn.__module__
        self.__doc__ = fn.__doc__
        fn = inspect.unwrap(fn)
        self.__globals__: dict[str, Any] = fn.__globals__
        self.file_name = fn.__code__.co_filename
        self.raw_src, first_line = _source_lines(fn)
        text = "".join(self.raw_src)
        definition = _DEF.search(text)
        if definition is None:
            raise ValueError(f"{fn.__name__} cannot be compiled: a kernel must be written with def")
        self.starting_line_number = first_line + text.count("\n", 0, definition.start())
        self.indentation = len(definition[1])
        self._src = re.sub(f"(?m)^{definition[1]}", "", text[definition.start() :])
        self._tree: ast.Module | None = None

    @property
    def src(self) -> str:
        return self._src

    @src.setter
    def src(self, _: str) -> None:
        raise AttributeError("Cannot set attribute 'src' directly: use _unsafe_update_src(), and recompile its callers")

    def _unsafe_update_src(self, src: str) -> None:
        """Replaces the source. Kernels that call this function and are compiled already do not notice."""
        self._src, self._tree, self.hash = src, None, None

    def parse(self) -> ast.Module:
        """The syntax tree of `src`. It is shared between callers, who must not change it."""
        if self._tree is None:
            self._tree = ast.parse(self._src, self.file_name)
        return self._tree

    def get_capture_scope(self) -> dict[str, Any]:
        """The names that the body can see besides its own: the globals and the closure."""
        fn = inspect.unwrap(self.fn)
        if not fn.__closure__:
            return self.__globals__
        scope = dict(self.__globals__)
        for name, cell in zip(fn.__code__.co_freevars, fn.__closure__, strict=True):
            try:
                scope[name] = cell.cell_contents
            except ValueError:  # The enclosing function has not assigned it yet.
                scope.pop(name, None)
        return scope


def _source_lines(fn: Any) -> tuple[list[str], int]:
    """The lines of a function's definition, decorators included, and the number of the first."""
    code = fn.__code__
    linecache.checkcache(code.co_filename)
    lines = linecache.getlines(code.co_filename, fn.__globals__)
    if len(lines) < code.co_firstlineno:
        raise ValueError(
            f"the source of {fn.__name__} is not available ({code.co_filename}): "
            "@jit functions should be defined in a Python file or a notebook cell"
        )
    return inspect.getblock(lines[code.co_firstlineno - 1 :]), code.co_firstlineno


class ConstexprFunction(JITCallable):
    """A function that runs as ordinary Python, on the host or while a kernel that calls it is compiled."""

    def __get__(self, instance: object, owner: type | None = None) -> Any:
        return self if instance is None else BoundFunction(self, instance)

    def __call__(self, *args: Any, _semantic: object = None, **kwargs: Any) -> Any:
        result = self.fn(*map(_unbox, args), **{name: _unbox(value) for name, value in kwargs.items()})
        return result if _semantic is None else constexpr(result)

    def __repr__(self) -> str:
        return f"ConstexprFunction({self.__module__}:{self.__qualname__})"


def _unbox(value: Any) -> Any:
    """Like `unwrap`, but a list stays a list, as the function's author expects."""
    if isinstance(value, list):
        return [_unbox(item) for item in value]
    return rebuild(value, [_unbox(item) for item in value]) if isinstance(value, tuple) else unwrap(value)


@dataclass(frozen=True)
class BoundFunction:
    """A compiled function that was reached through an instance, which becomes its first argument."""

    function: Any
    instance: object

    def __call__(self, *args: Any, **kwargs: Any) -> Any:
        return self.function(self.instance, *args, **kwargs)


def constexpr_function(fn: Callable[..., Any]) -> ConstexprFunction:
    """Lets kernels call a Python function on compile-time values."""
    return ConstexprFunction(fn)


def must_use_result(fn_or_advice: Any, advice: str = "") -> Any:
    """Makes it an error to call a function and drop its result. `@must_use_result("advice")` adds to the message."""

    def mark(fn: _F, text: str) -> _F:
        fn._must_use_result = text  # type: ignore[attr-defined]
        return fn

    return functools.partial(mark, text=fn_or_advice) if isinstance(fn_or_advice, str) else mark(fn_or_advice, advice)
