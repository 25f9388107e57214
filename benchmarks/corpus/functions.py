"""Takes a `@jit` function out of its project with all that it names, and builds it again under either compiler."""

from __future__ import annotations

import ast
import contextlib
import enum
import functools
import hashlib
import importlib
import inspect
import linecache
import textwrap
from collections.abc import Sequence
from types import ModuleType
from typing import Any

from benchmarks.corpus.records import Constant, Function, Namespace, Public

_MODULES = ("language", "language.math", "language.extra", "language.extra.libdevice", "language.extra.cuda", "")
_MODULES += ("language.extra.cuda.libdevice", "language.core", "language.standard")
_SETTINGS = ("do_not_specialize", "do_not_specialize_on_alignment")

Path = list[str]
"""A name and the attributes that follow it."""


def _module(compiler: str, path: str) -> Any:
    return importlib.import_module(f"{compiler}.{path}".rstrip("."))


def digest(text: str) -> str:
    return hashlib.sha1(text.encode()).hexdigest()[:10]


@functools.cache
def _public() -> dict[int, Public]:
    modules = {path: _module("triton", path) for path in _MODULES}
    found = {id(module): Public(path) for path, module in reversed(modules.items())}
    for path, module in modules.items():
        for name in dir(module):
            found.setdefault(id(getattr(module, name, None)), Public(path, name))
    return found


def describe(value: Any, paths: Sequence[Path] = ()) -> Any:
    """Of a project's module, only what `paths` lead to is kept. Raises `TypeError` for what has no record."""
    language = _module("triton", "language")
    if isinstance(value, enum.Enum):
        return describe(value.value)
    if value is None or type(value) in (bool, int, float, str):
        return value
    if isinstance(value, tuple | list):
        return tuple(map(describe, value))
    if isinstance(value, language.constexpr):
        return Constant(describe(value.value))
    if id(value) in _public():
        return _public()[id(value)]
    if isinstance(value, ModuleType):
        return Namespace(value.__name__, _scope(vars(value), paths))
    if isinstance(value, _module("triton", "runtime.jit").JITCallable):
        return _function(value)
    if isinstance(value, _module("triton", "runtime.jit").KernelInterface):
        return describe(value.fn)
    raise TypeError(f"a {type(value).__name__} cannot be recorded")


def _scope(known: dict[str, Any], paths: Sequence[Path]) -> tuple[tuple[str, Any], ...]:
    """What has no record is left out: most often a local has its name, or a branch for another device uses it."""
    scope = []
    for name in sorted(known.keys() & {path[0] for path in paths if path}):
        with contextlib.suppress(TypeError):
            scope.append((name, describe(known[name], [path[1:] for path in paths if path[:1] == [name]])))
    return tuple(scope)


def _name_defaults(arguments: ast.arguments, kernel: Any) -> dict[str, Any]:
    """Puts a name in the place of each default, whose expression may use anything."""
    values = {f"_default_{x.name}": x.default for x in kernel.signature.parameters.values() if x.default is not x.empty}
    arguments.defaults = [ast.Name(name) for name in list(values)[: len(arguments.defaults)]]
    return values


_described: dict[int, tuple[Any, Function]] = {}


def _function(kernel: Any) -> Function:
    if id(kernel) not in _described:
        tree = ast.parse(textwrap.dedent(kernel.src))
        known = kernel.fn.__globals__ | dict(inspect.getclosurevars(kernel.fn).nonlocals)
        known |= _name_defaults(tree.body[0].args, kernel)
        paths = [ast.unparse(x).split(".") for x in ast.walk(tree) if isinstance(x, ast.Name | ast.Attribute)]
        scope = _scope(
            known, [path for path in paths if path[0] not in (kernel.__name__, *kernel.signature.parameters)]
        )
        is_kernel = isinstance(kernel, _module("triton", "runtime.jit").JITFunction)
        settings = tuple((name, tuple(getattr(kernel, name))) for name in _SETTINGS if getattr(kernel, name, None))
        source = f"from __future__ import annotations\n{ast.unparse(tree)}\n"
        decorator = "jit" if is_kernel else "constexpr_function"
        _described[id(kernel)] = kernel, Function(tree.body[0].name, source, scope, decorator, settings)
    return _described[id(kernel)][1]


def build(value: Any, compiler: str) -> Any:
    """The inverse of `describe`."""
    match value:
        case tuple():
            return tuple(build(item, compiler) for item in value)
        case Public(path, attribute):
            return getattr(_module(compiler, path), attribute) if attribute else _module(compiler, path)
        case Constant(inner):
            return _module(compiler, "language").constexpr(build(inner, compiler))
        case Namespace(name, attributes):
            module = ModuleType(name)
            vars(module).update(_built_scope(attributes, compiler))
            return module
        case Function():
            return _built_function(value, compiler)
    return value


def _built_scope(scope: tuple[tuple[str, Any], ...], compiler: str) -> dict[str, Any]:
    built = {}
    for name, value in scope:
        with contextlib.suppress(AttributeError):  # An older Triton may lack it, and the kernel may not reach it.
            built[name] = build(value, compiler)
    return built


@functools.cache
def _built_function(function: Function, compiler: str) -> Any:
    module = f"corpus_{digest(repr(function))}"
    path = f"{module}.py"
    linecache.cache[path] = len(function.source), None, function.source.splitlines(keepends=True), path
    scope = {"__name__": module, **_built_scope(function.scope, compiler)}
    exec(compile(function.source, path, "exec", dont_inherit=True), scope)
    return getattr(_module(compiler, ""), function.decorator)(scope[function.name], **dict(function.settings))
