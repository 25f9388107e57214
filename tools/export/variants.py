"""Which variants an exported kernel carries.

From Python, a launch compiles just the variant that it needs. All of those would be too many to carry, so an export
has a ladder. Each rung gives up one more assumption, and the first that has no objection to a call runs.
"""

from __future__ import annotations

from collections.abc import Iterator, Mapping
from typing import Any, NamedTuple

from tritium.compiler import CompiledKernel
from tritium.launcher.arguments import WIDE_ELEMENTS

_WIDE_VIEW = 2


class Rung(NamedTuple):
    kernel: CompiledKernel
    purpose: str
    limits: Mapping[int, int]
    """For each pointer, the most bytes that its offsets can reach."""


def ladder(fastest: CompiledKernel, element_bytes: Mapping[int, int]) -> list[Rung]:
    """`element_bytes` has an entry for each argument that is a pointer."""
    limits = {index: size * WIDE_ELEMENTS for index, size in element_bytes.items()}
    rungs = [Rung(fastest, "The fastest", limits), *(Rung(*step, limits) for step in _descent(fastest))]
    if wide := tuple((index, _WIDE_VIEW) for index in element_bytes):
        first, last = (rung.kernel.variant({}, wide) for rung in (rungs[0], rungs[-1]))
        rungs += [Rung(first, "For tensors of over 2^31 elements", {})]
        rungs += [Rung(last, "For such tensors, assuming nothing", {})] * (last is not first)
    return rungs


def _descent(kernel: CompiledKernel) -> Iterator[tuple[CompiledKernel, str]]:
    if kernel.launch.apart:
        kernel = kernel.variant({"assume_in_place": False}, overlapping=kernel.launch.apart)
        yield kernel, "For arguments that may overlap"
    while fallback := _first_fallback(kernel):
        kernel = kernel.variant(fallback)
        yield kernel, "The same, with " + ", ".join(f"{name}={value}" for name, value in fallback.items())


def _first_fallback(kernel: CompiledKernel) -> Mapping[str, Any] | None:
    """The last rungs serve the calls that need wider offsets."""
    return next((guard.fallback for guard in kernel.launch.guards if guard.fallback), None)
