"""`tl.extra`: `libdevice`, which every target has, and the modules that backends register, such as `cuda`.

A backend's module also answers to `tritium.language.extra.NAME`, and has `libdevice` unless it brings its own.
"""

from __future__ import annotations

import importlib
import sys
from importlib.machinery import ModuleSpec
from types import ModuleType
from typing import Any


def _home(path: str) -> str | None:
    """The module that `tl.extra.PATH` stands for."""
    from tritium.backends import language_extras

    vendor, dot, rest = path.partition(".")
    home = language_extras(everywhere=False).get(vendor) or language_extras().get(vendor)
    if home is None or rest != "libdevice":
        return home and home + dot + rest
    return str(getattr(importlib.import_module(home), "libdevice", __getattr__("libdevice")).__name__)


class _Aliases:
    """Finds and loads `tritium.language.extra.NAME`, by putting the backend's module in its place."""

    def find_spec(self, name: str, path: object = None, target: object = None) -> ModuleSpec | None:
        inner = name.removeprefix(f"{__name__}.")
        home = None if inner in (name, "libdevice") else _home(inner)
        return None if home is None else ModuleSpec(name, self, origin=home)  # type: ignore[arg-type]

    def create_module(self, spec: ModuleSpec) -> None:
        return None

    def exec_module(self, placeholder: Any) -> None:
        module = sys.modules[placeholder.__name__] = importlib.import_module(placeholder.__spec__.origin)
        if placeholder.__name__.rpartition(".")[0] == __name__:
            vars(module).setdefault("libdevice", __getattr__("libdevice"))
            vars(module).setdefault("__path__", [])


sys.meta_path.insert(0, _Aliases())


def __getattr__(name: str) -> ModuleType:
    if name != "libdevice" and (name.startswith("_") or _home(name) is None):
        raise AttributeError(f"module {__name__!r} has no attribute {name!r}: no installed backend provides it")
    return importlib.import_module(f"{__name__}.{name}")
