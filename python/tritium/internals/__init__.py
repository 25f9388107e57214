"""What popular projects use of upstream Triton's runtime, though it is not public.

Nothing in Tritium imports this layer or calls what it adds. Where `import triton` gives Tritium, each part is imported
just after the module that it adds to. A backend's part is the `internals` module in its own folder.
"""

from __future__ import annotations

import functools
import importlib
import importlib.util
import sys
from collections.abc import Callable, Sequence
from importlib.machinery import ModuleSpec, PathFinder
from types import ModuleType
from typing import Any, TypeVar

T = TypeVar("T")

_PARTS = {
    "torch.version": ".old_inductor",
    "tritium.backends.driver": ".benchmarks",
    "tritium.compiler.codegen.program": ".semantic",
    "tritium.knobs": ".switches",
    "tritium.runtime.jit": ".launches",
    "tritium.testing": ".testing",
}


def _part_for(module: str) -> str | None:
    """The name of the part that adds to a module, if it may have one."""
    package, _, last = module.rpartition(".")
    if last in ("compiler", "driver") and package.rpartition(".")[0] == "tritium.backends":
        return f"{package}.internals"
    return _PARTS.get(module)


def _add_to(module: str) -> None:
    if (part := _part_for(module)) and importlib.util.find_spec(part, __name__):
        importlib.import_module(part, __name__)


class _Finder:
    def find_spec(self, name: str, path: Sequence[str] | None, target: object = None) -> ModuleSpec | None:
        spec: Any = PathFinder.find_spec(name, path) if _part_for(name) else None
        if spec is None:
            return None
        execute = spec.loader.exec_module

        def exec_module(module: ModuleType) -> None:
            execute(module)
            _add_to(name)

        spec.loader.exec_module = exec_module
        return spec  # type: ignore[no-any-return]


@functools.cache
def attach() -> None:
    sys.meta_path.insert(0, _Finder())
    for module in list(sys.modules):
        _add_to(module)


def added_to(owner: Any, kind: Callable[[Any], Any] = lambda function: function) -> Callable[[T], T]:
    """Makes a function an attribute of a module or a class, as it is or as a `property`."""

    def add(value: Any) -> Any:
        setattr(owner, value.__name__, kind(value))
        return value

    return add
