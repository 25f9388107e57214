"""What a kernel's code depends on: its source, the functions that it reaches, and the outer values that they read."""

from __future__ import annotations

import ast
import enum
import functools
import hashlib
import inspect
import os
import sys
import types
from collections.abc import Iterable, Mapping
from typing import Any, NamedTuple

from tritium import language as tl
from tritium.language.source import JITCallable

_MISSING = object()
_ATOMS = (type(None), bool, int, float, complex, str, bytes, range, type(Ellipsis))
_PROCESS = os.urandom(8).hex()
_INSTALLED = (sys.prefix + os.sep + "lib", sys.base_prefix + os.sep + "lib")


class Watch(NamedTuple):
    """A binding that a kernel read: a key of a dict, or an attribute of any other object."""

    owner: Any
    name: str
    value: Any

    def holds(self) -> bool:
        return _look_up(self.owner, self.name) is self.value


def _look_up(owner: Any, name: str) -> Any:
    return owner.get(name, _MISSING) if isinstance(owner, dict) else getattr(owner, name, _MISSING)


def _is_language(module: str | None) -> bool:
    """The language's own code is part of every cache key already, so a name stands for it."""
    parts = (module or "").split(".")
    return parts == ["tritium"] or (parts[0] == "tritium" and "language" in parts and "tests" not in parts)


class Dependencies:
    """A digest of some values and of all that they reach, and the means to tell cheaply that it still stands."""

    def __init__(self, *roots: object) -> None:
        self.watches: list[Watch] = []
        self.volatile = False
        """Something mutable was read, so that only a new digest can tell whether it changed."""
        self._words: list[str] = []
        self._seen: dict[int, tuple[int, object]] = {}
        self._attributes: set[str] = set()
        self._namespaces: list[tuple[object, set[str]]] = []
        for root in roots:
            self._visit(root)
        self._visit_namespaces()
        self.digest = hashlib.sha256("\0".join(self._words).encode(errors="backslashreplace")).hexdigest()
        self.is_plain = not self._seen
        """The values are numbers, strings, types of the language and tuples of them: none has attributes to read."""
        del self._words, self._seen, self._namespaces

    def is_current(self) -> bool:
        return not self.volatile and all(watch.holds() for watch in self.watches)

    def _read(self, owner: Any, name: str) -> None:
        value = _look_up(owner, name)
        if value is _MISSING:
            return
        if _look_up(owner, name) is value:
            self.watches.append(Watch(owner, name, value))
        elif not callable(value):  # A property may give anything next time; a bound method is merely made anew.
            self.volatile = True
        self._words.append(name)
        self._visit(value)

    def _visit(self, value: Any) -> None:
        say = self._words.append
        if type(value) in _ATOMS:
            say(f"{type(value).__name__}:{hex(value) if type(value) is int else repr(value)}")
        elif isinstance(value, tl.constexpr):
            self._visit(value.value)
        elif isinstance(value, tl.dtype):
            say(f"dtype:{value}:{getattr(value, 'const', '')}")
        elif isinstance(value, tuple):
            self._visit_all("tuple", value if type(value) is tuple else (type(value), *value))
        elif isinstance(value, enum.Enum):
            self._visit_all(value.name, (type(value), value.value))
        elif id(value) in self._seen:
            say(f"again:{self._seen[id(value)][0]}")
        else:
            self._seen[id(value)] = (len(self._seen), value)
            self._visit_object(value)

    def _visit_all(self, label: str, elements: Iterable[object]) -> None:
        self._words.append(f"{label}(")
        for element in elements:
            self._visit(element)
        self._words.append(")")

    def _visit_object(self, value: Any) -> None:
        say = self._words.append
        if isinstance(value, JITCallable):
            self._visit_source(value)
        elif isinstance(value, types.MethodType):
            self._visit_all("method", (value.__func__, value.__self__))
        elif isinstance(value, property):
            self._visit(value.fget)
        elif isinstance(value, functools.partial):
            self._visit_all("partial", (value.func, value.args, tuple(value.keywords.items())))
        elif isinstance(value, types.FunctionType):
            self._visit_function(value)
        elif isinstance(value, types.ModuleType):
            say(value.__name__)
            if not _is_language(value.__name__):
                self._namespaces.append((value, set()))
        elif isinstance(value, type | types.BuiltinFunctionType):
            say(f"{value.__module__}.{value.__qualname__}")
            if not _is_language(value.__module__) or hasattr(value, "hash_attrs"):
                fields = getattr(value, "_fields", ()), tuple(getattr(value, "__annotations__", ()))
                self._visit_all(str(fields), getattr(value, "hash_attrs", ()))
                self._namespaces.append((value, set()))
        elif isinstance(value, list | Mapping | set | frozenset):
            self.volatile |= not isinstance(value, frozenset)
            items = value.items() if isinstance(value, Mapping) else value
            self._visit_all(type(value).__name__, sorted(items, key=repr) if isinstance(value, set) else items)
        elif hasattr(value, "tolist"):  # An array's repr leaves elements out.
            self.volatile = True
            self._visit_all(f"array:{getattr(value, 'dtype', '')}", [value.tolist()])
        else:
            text = repr(value)
            if text == object.__repr__(value) and hasattr(value, "__dict__"):
                self._visit(type(value))
                for name in vars(value):
                    self._read(value, name)
            else:
                # An address identifies an object only inside this process.
                say(f"{type(value).__qualname__}:{text}{_PROCESS if ' at 0x' in text else ''}")
            self._namespaces.append((value, set()))

    def _visit_source(self, function: Any) -> None:
        self._words.append(f"{type(function).__name__}:{function.__name__}")
        # Locations reach the generated code, in line information and in the text of assertions.
        self._words.append(f"{function.file_name}:{function.starting_line_number}:{function.noinline}:{function.debug}")
        self._read(function, "src")
        loaded, local = set[str](), set[str]()
        inner = set[ast.AST]()
        for node in ast.walk(function.parse()):
            if isinstance(node, ast.comprehension):
                inner.update(ast.walk(node.target))  # These hide an outer name only inside the comprehension.
            elif isinstance(node, ast.Name) and node not in inner:
                (loaded if isinstance(node.ctx, ast.Load) else local).add(node.id)
            elif isinstance(node, ast.arg):
                local.add(node.arg)
            elif isinstance(node, ast.Attribute):
                self._attributes.add(node.attr)
            elif isinstance(node, ast.Constant) and isinstance(node.value, str) and node.value.isidentifier():
                self._attributes.add(node.value)  # For getattr.
        scope = function.__globals__
        # Unlike Python, a kernel may read a global constexpr and then assign a variable of the same name.
        outer = {name for name in loaded if name not in local or isinstance(scope.get(name), tl.constexpr)}
        self._visit_scope(inspect.unwrap(function.fn), scope, outer)

    def _visit_function(self, function: types.FunctionType) -> None:
        self._words.append(f"{function.__module__}.{function.__qualname__}:{function.__name__}")
        is_builtin = hasattr(function, "__triton_builtin__")
        if _is_language(function.__globals__.get("__name__")):
            if not hasattr(function, "__wrapped__") or _is_language(function.__module__):
                return
            function = inspect.unwrap(function)  # A user's function under one of the language's decorators.
        names: set[str] = set()
        self._visit_code(function.__code__, names)
        # A library's code is hashed but not followed: it would lead through the whole library.
        if is_builtin or not function.__code__.co_filename.startswith(_INSTALLED):
            self._attributes |= names
            self._visit_scope(function, function.__globals__, names | set(function.__code__.co_freevars))

    def _visit_code(self, code: types.CodeType, names: set[str]) -> None:
        self._words.append(f"{code.co_code.hex()}{code.co_names}")
        names.update(code.co_names)
        for constant in code.co_consts:
            if isinstance(constant, types.CodeType):
                self._visit_code(constant, names)
            else:
                self._visit(constant)

    def _visit_scope(self, function: types.FunctionType, scope: dict[str, Any], names: set[str]) -> None:
        cells = dict(zip(function.__code__.co_freevars, function.__closure__ or (), strict=True))
        for name in sorted(names):
            if name not in cells:
                self._read(scope, name)
            elif cells[name] != types.CellType():
                self._read(cells[name], "cell_contents")
        self._visit_all("defaults", (*(function.__defaults__ or ()), *(function.__kwdefaults__ or {}).values()))

    def _visit_namespaces(self) -> None:
        """Reads, of each module, class and object reached, every attribute that any source names.

        That is more than is used, but it sees through aliases such as `config = settings; config.BLOCK`.
        """
        progress = True
        while progress:
            progress = False
            for namespace, done in list(self._namespaces):
                is_module = isinstance(namespace, types.ModuleType)
                is_library = is_module and (getattr(namespace, "__file__", None) or sys.prefix).startswith(_INSTALLED)
                for name in sorted(self._attributes - done):
                    done.add(name)
                    progress = True
                    if not is_module:
                        self._read(namespace, name)
                    elif not (is_library and isinstance(vars(namespace).get(name), Mapping | list | set)):
                        self._read(vars(namespace), name)
