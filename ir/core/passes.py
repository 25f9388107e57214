"""The registry of passes, and the manager that runs them under observation."""

from __future__ import annotations

import contextlib
import contextvars
from collections.abc import Callable, Iterator
from contextlib import AbstractContextManager
from typing import Any, Concatenate, Generic, ParamSpec

from tritium.ir.core.nodes import Module

P = ParamSpec("P")

Observer = Callable[["Pass[Any]", Module, dict[str, Any]], AbstractContextManager[Any]]
"""Given a pass, its module and its options, makes the context in which the pass runs."""

PASSES: dict[str, Pass[Any]] = {}
"""Every pass that has been imported, by its name on `triton-opt`'s command line."""

_observers: contextvars.ContextVar[tuple[Observer, ...]] = contextvars.ContextVar("observers", default=())


class Pass(Generic[P]):
    """A named function that changes a module in place. Its keyword parameters are its options.

    A pipeline is plain Python that calls passes; whoever wants dumps, timings or reproducers uses `observe`.
    """

    def __init__(self, name: str, function: Callable[Concatenate[Module, P], object]) -> None:
        self.name = name
        self.function = function
        self.__doc__ = function.__doc__

    def __call__(self, module: Module, *args: P.args, **options: P.kwargs) -> None:
        with contextlib.ExitStack() as stack:
            for observer in _observers.get():
                stack.enter_context(observer(self, module, options))
            self.function(module, *args, **options)


def register_pass(name: str) -> Callable[[Callable[Concatenate[Module, P], object]], Pass[P]]:
    def register(function: Callable[Concatenate[Module, P], object]) -> Pass[P]:
        registered = PASSES[name] = Pass(name, function)
        return registered

    return register


@contextlib.contextmanager
def observe(observer: Observer) -> Iterator[None]:
    """Wraps `observer` around every pass that this thread runs inside the `with` block."""
    token = _observers.set((*_observers.get(), observer))
    try:
        yield
    finally:
        _observers.reset(token)
