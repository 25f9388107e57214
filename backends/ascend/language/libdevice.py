"""`tl.extra.cann.libdevice`: the libdevice that every target has, and the few names that triton-ascend adds to it."""

from __future__ import annotations

import math
from typing import Any

import tritium.language as tl
from tritium.backends.ascend.language.tiles import flip as flip
from tritium.language.context import builtin
from tritium.language.extra import libdevice as shared
from tritium.language.ops.conversion import to_tensor

fdiv, umulhi, max, min = tl.fdiv, tl.umulhi, tl.maximum, tl.minimum


@builtin
def reciprocal(arg0: Any) -> tl.tensor:
    x = to_tensor(arg0)
    return tl.cast(1.0 / x, x.dtype)


@builtin
def relu(arg0: Any) -> tl.tensor:
    return tl.maximum(to_tensor(arg0), 0, tl.PropagateNan.ALL)


@builtin
def gamma(arg0: Any) -> Any:
    return shared.tgamma(arg0)


@builtin
def isfinited(arg0: Any) -> tl.tensor:
    x = to_tensor(arg0)
    return tl.abs(x) < (tl.full([], math.inf, x.dtype) if x.dtype.is_standard_floating() else math.inf)


finitef = isfinited


def __getattr__(name: str) -> Any:
    return getattr(shared, name)


def __dir__() -> list[str]:
    return sorted({*dir(shared), "fdiv", "flip", "gamma", "max", "min", "reciprocal", "relu", "umulhi"})
