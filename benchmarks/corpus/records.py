"""A recorded launch, as plain data that names no compiler and needs nothing of the project that it came from."""

from __future__ import annotations

import gzip
import pickle
from dataclasses import dataclass, field
from pathlib import Path
from typing import Any

SUFFIX = ".case"


@dataclass(frozen=True)
class Public:
    """Something of `triton`: a module of it such as `language.math`, or an attribute of that."""

    module: str
    attribute: str = ""


@dataclass(frozen=True)
class Constant:
    """A `tl.constexpr`."""

    value: Any


@dataclass(frozen=True)
class Namespace:
    """A project's module, with those of its attributes that a function uses."""

    name: str
    attributes: tuple[tuple[str, Any], ...]


@dataclass(frozen=True)
class Function:
    name: str
    source: str
    scope: tuple[tuple[str, Any], ...]
    """The names that it takes from outside."""
    decorator: str = "jit"
    settings: tuple[tuple[str, Any], ...] = ()


@dataclass(frozen=True)
class Storage:
    """Small integers are indices, and are kept. Of anything else, only the distribution is."""

    dtype: str
    size: int
    exact: bytes | None = None
    bounds: tuple[float, float] | None = None
    """Of a uniform distribution."""
    deviation: float = 1.0
    """Of a normal distribution, where there are no bounds."""


@dataclass(frozen=True)
class View:
    storage: int
    dtype: str
    offset: int
    shape: tuple[int, ...]
    strides: tuple[int, ...]


@dataclass(frozen=True)
class Descriptor:
    base: View
    shape: tuple[int, ...]
    strides: tuple[int, ...]
    block_shape: tuple[int, ...]


@dataclass(frozen=True)
class Configuration:
    grid: tuple[int, ...]
    keywords: dict[str, Any]
    """Every argument and option."""


@dataclass(frozen=True)
class Launch:
    function: Function
    configurations: tuple[Configuration, ...]
    identity: str
    """Equal for launches that have the same source, types, constants and options, whatever their sizes."""


@dataclass
class Case:
    """What one driver launched, in order. A launch finds in a storage what the earlier ones left there."""

    storages: list[Storage] = field(default_factory=list)
    launches: list[Launch] = field(default_factory=list)

    def save(self, path: Path) -> None:
        path.write_bytes(gzip.compress(pickle.dumps(self)))

    @staticmethod
    def load(path: Path) -> Case:
        return pickle.loads(gzip.decompress(path.read_bytes()))
