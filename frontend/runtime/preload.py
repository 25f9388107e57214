"""A specialisation as JSON. `jit_cache_hook` receives it, and `JITFunction.preload` compiles from it in a later run."""

from __future__ import annotations

import json
import pkgutil
import weakref
from typing import TYPE_CHECKING, Any

from tritium import language as tl
from tritium.language.source import JITCallable
from tritium.launcher.specialize import Specialization

if TYPE_CHECKING:
    from tritium.runtime.jit import JITFunction

_seen = weakref.WeakValueDictionary[str, JITCallable]()
"""The functions that have been written out, of which the local ones cannot be imported."""


def encode(value: Any) -> Any:
    """Gives what JSON would lose a tag. A value that cannot be written is refused when it is read."""
    if isinstance(value, tl.constexpr):
        return encode(value.value)
    if value is None or type(value) in (bool, int, float, str):
        return value
    if type(value) in (tuple, list):
        return {type(value).__name__: [encode(element) for element in value]}
    if isinstance(value, dict):
        return {"dict": [[encode(key), encode(element)] for key, element in value.items()]}
    if type(value) is tl.dtype:
        return {"dtype": value.name}
    if isinstance(value, JITCallable):
        _seen[name := f"{value.__module__}:{value.__qualname__}"] = value
        return {"function": name}
    return {"other": type(value).__name__}


def _decode(data: Any) -> Any:
    if not isinstance(data, dict):
        return data
    ((tag, content),) = data.items()
    if tag in ("tuple", "list"):
        return (tuple if tag == "tuple" else list)(map(_decode, content))
    if tag == "dict":
        return {_decode(key): _decode(element) for key, element in content}
    if tag == "dtype":
        return tl.dtype(content)
    if tag == "function" and (content in _seen or "<locals>" not in content):
        return _seen.get(content) or pkgutil.resolve_name(content)
    raise RuntimeError(f"a kernel that takes {content} cannot be preloaded")


def serialize(function: JITFunction, special: Specialization, options: dict[str, Any]) -> str:
    parts = {"signature": special.signature, "constants": special.constants, "attrs": special.attrs, "options": options}
    return json.dumps({"name": function.__qualname__, **{name: encode(part) for name, part in parts.items()}})


def deserialize(function: JITFunction, text: str) -> tuple[Specialization, dict[str, Any]]:
    data = json.loads(text)
    if "constants" not in data:
        raise RuntimeError("this specialisation is upstream Triton's; record it again, with jit_cache_hook")
    if data["name"] != function.__qualname__:
        raise RuntimeError(f"this specialisation is of {data['name']}, not of {function.__qualname__}")
    return Specialization(*(_decode(data[name]) for name in ("signature", "constants", "attrs"))), _decode(
        data["options"]
    )
