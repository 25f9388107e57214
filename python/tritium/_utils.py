"""Paths into nested tuples, under the names that `torch.compile` imports."""

from __future__ import annotations

import functools
import operator
from collections.abc import Callable
from typing import Any

Path = tuple[int, ...]


def get_iterable_path(nested: Any, path: Path) -> Any:
    return functools.reduce(operator.getitem, path, nested)


def find_paths_if(nested: Any, accepts: Callable[[Path, Any], bool], at: Path = ()) -> list[Path]:
    if not isinstance(nested, list | tuple):
        return [at] if accepts(at, nested) else []
    return [path for index, item in enumerate(nested) for path in find_paths_if(item, accepts, (*at, index))]
