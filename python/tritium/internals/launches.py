"""The steps of upstream's `JITFunction.run`. vLLM's warm-up and Helion's precompiler repeat them by hand:

    kernels, keys, target, backend, binder = kernel.device_caches[device]
    bound, specialization, options = binder(*args, **kwargs)
    if compute_cache_key(keys, specialization, options) not in kernels:
        options, *parts = kernel._pack_args(backend, kwargs, bound, specialization, options)
        kernel.compile(kernel.ASTSource(kernel, *parts), target=target, options=options.__dict__)

Two calls get one key only if they get one kernel, and what is compiled so is what a launch then finds on disk.
"""

from __future__ import annotations

import functools
import json
from collections import UserDict
from collections.abc import Callable, Iterator, Mapping
from typing import Any

import tritium
from tritium import _utils
from tritium.internals import added_to
from tritium.runtime import jit
from tritium.runtime.jit import ConstexprFunction, JITCallable, JITFunction

added_to(jit)(_utils.find_paths_if)
added_to(jit)(_utils.get_iterable_path)


class _Kernels(UserDict[str, Any]):
    """Those of one device. A kernel that is taken out must not be launched from memory again."""

    def __init__(self, function: JITFunction, device: Any) -> None:
        self.function, self.data = function, function._kernels[device]

    def __delitem__(self, key: str) -> None:
        del self.data[key]
        self.function._forget_launches()


class _DeviceCaches(Mapping[Any, tuple[Any, ...]]):
    def __init__(self, function: JITFunction) -> None:
        self.function = function

    def __getitem__(self, device: Any) -> tuple[Any, ...]:
        """Helion names a device as torch does."""
        drivers, index = tritium.runtime.driver, getattr(device, "index", device)
        target = drivers.active.get_current_target()
        kernels = _Kernels(self.function, drivers.active.get_current_device() if index is None else index)
        return kernels, {}, target, tritium.compiler.make_backend(target), functools.partial(_bind, self.function)

    def __contains__(self, device: object) -> bool:
        return device in self.function._kernels

    def __iter__(self) -> Iterator[Any]:
        return iter(self.function._kernels)

    def __len__(self) -> int:
        return len(self.function._kernels)

    def clear(self) -> None:
        self.function._forget()


def _bind(function: JITFunction, /, *args: Any, **kwargs: Any) -> tuple[dict[str, Any], list[Any], dict[str, Any]]:
    """The arguments by name; for each, its type and all else that the code may rest on; and the options."""
    bound = function._bind(args, kwargs)
    special, options = function._specialize(bound), {name: kwargs[name] for name in kwargs if name not in bound}
    entries = []
    for number, type in enumerate(special.signature.values()):
        facts = {path: fact for path, fact in (special.attrs | special.constants).items() if path[0] == number}
        entries.append((type, facts[number,] if type == "constexpr" else repr(facts)))
    return bound, entries, options


@added_to(JITFunction, property)
def device_caches(self: JITFunction) -> _DeviceCaches:
    return _DeviceCaches(self)


@added_to(JITFunction)
def _pack_args(
    self: JITFunction, backend: Any, kwargs: Mapping[str, Any], bound: Mapping[str, Any], *_: object
) -> tuple[Any, ...]:
    """The parsed options, then the signature, the constants and the attributes for `ASTSource`."""
    special = self._specialize(bound)
    return backend.parse_options(self._options(bound, kwargs)), special.signature, special.constants, special.attrs


@added_to(JITFunction, property)
def ASTSource(self: JITFunction) -> type:
    return tritium.compiler.ASTSource


@added_to(JITFunction, property)
def compile(self: JITFunction) -> Callable[..., Any]:
    return tritium.compiler.compile


def _position(name: str, first: int) -> property:
    """Another name for one of a kernel's, which counts from `first` more."""
    return property(lambda self: getattr(self, name) + first, lambda self, value: setattr(self, name, value - first))


# `triton_kernels` copies these to the kernels that it generates.
JITCallable.def_file_line_number = _position("starting_line_number", 0)  # type: ignore[attr-defined]
JITCallable.def_file_col_number = _position("indentation", 1)  # type: ignore[attr-defined]
ConstexprFunction.cache_key = JITFunction.cache_key  # type: ignore[attr-defined]


@added_to(JITFunction)
def is_gluon(self: JITFunction) -> bool:
    return self.dialect == "gluon"


@added_to(jit)
def compute_cache_key(known_keys: object, specialization: list[Any], options: Mapping[str, Any]) -> str:
    return repr(_with_sources(specialization)) + repr(options)


def _with_sources(value: Any) -> Any:
    if isinstance(value, tuple | list):
        return [_with_sources(part) for part in value]
    return value.cache_key if isinstance(value, JITFunction) else value


@added_to(jit)
def serialize_specialization_data(
    name: str, signature: Any, constants: Any, attrs: Any, options: Any, *_: object
) -> str:
    """What `JITFunction.preload` takes. vLLM's monitor wraps it."""
    from tritium.runtime.preload import encode

    parts = {"signature": signature, "constants": constants, "attrs": attrs, "options": vars(options)}
    return json.dumps({"name": name, **{part: encode(value) for part, value in parts.items()}})
