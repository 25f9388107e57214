"""Applies the folds."""

from __future__ import annotations

from tritium.ir.core import Module, register_pass
from tritium.ir.tile.folds import RULES


@register_pass("canonicalize")
def canonicalize(module: Module) -> None:
    """Folds constants and identities, and computes before splatting or broadcasting.

    splat(x) * splat(y) + 0    ->    splat(x * y)
    """
    RULES.apply(module)
