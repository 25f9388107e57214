"""What a kernel's code asks of a launch, and the guards that check it."""

from __future__ import annotations

import dataclasses
from typing import Any

from tritium.backends import Backend, Options
from tritium.backends.launch import Guard, Launch, all_of, argument
from tritium.compiler import casts
from tritium.compiler.accesses import unordered_pairs, written_parameters
from tritium.ir.core import Module
from tritium.ir.tile import tt
from tritium.ir.tile.access.aliasing import has_overlaps, mark_overlapping
from tritium.ir.tile.access.assumptions import Assumptions, Refusals, Requirements
from tritium.ir.tile.rewrites.optimizations.in_place import assume_in_place


def find_requirements(ttir: Module, backend: Backend[Any], options: Options) -> Requirements:
    """It may change the module to suit what it asks. Variants start from the `ttir` as it was."""
    kernel, equal = tt.kernel_of(ttir), list[tuple[int, int]]()
    written = written_parameters(kernel) if backend.optimizes else None
    recast = () if options.plain_launch else casts.recast_parameters(ttir, backend.optimizes)
    if options.plain_launch and not backend.orders_arguments:
        mark_overlapping(kernel, unordered_pairs(kernel))
    apart = () if backend.orders_arguments else unordered_pairs(kernel)
    if options.assume_in_place and not backend.orders_arguments and has_overlaps(kernel):
        assume_in_place(ttir, equal)
    return Requirements(apart, tuple(equal), written, ttir.attrs.pop(Refusals.key, Refusals()).parts, recast)


def with_guards(launch: Launch, requirements: Requirements, assumptions: Assumptions) -> Launch:
    """The backend's own guards come last."""
    guards = [guard for recast in requirements.recast for guard in casts.guards_of(*recast)]
    guards += [Guard(condition, message=message) for condition, message in requirements.refusals]
    if requirements.equal:
        guards.append(
            Guard(all_of(argument(a).eq(argument(b)) for a, b in requirements.equal), {"assume_in_place": False})
        )
    guards += [Guard(all_of(part.conditions), {part.option: part.fallback}) for part in assumptions.parts]
    return dataclasses.replace(
        launch, apart=requirements.apart, written=requirements.written, guards=(*guards, *launch.guards)
    )
