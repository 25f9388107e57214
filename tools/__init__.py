"""Command-line tools, and helpers for host code."""

import importlib
from typing import Any


def __getattr__(name: str) -> Any:
    if name != "LinearLayout":
        raise AttributeError(f"module {__name__!r} has no attribute {name!r}")
    return importlib.import_module(f"{__name__}.linear_layout").LinearLayout
