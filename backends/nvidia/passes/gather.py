"""Finds the operands that are no boxes, but that a producer's threads can copy: rows picked by a table or by division.

Consumers that copy for themselves meet at two barriers in each step, and leave the tensor cores idle meanwhile.
"""

from __future__ import annotations

from collections.abc import Iterator

from tritium.backends.nvidia import nvg
from tritium.backends.nvidia.passes.dependencies import dependencies
from tritium.ir.core import Op, Region
from tritium.ir.gpu.accesses import coalescing
from tritium.ir.gpu.accesses.ordering import is_stable
from tritium.ir.gpu.assignment.preferences import SMALL_LOAD, is_recomputable, ties
from tritium.ir.gpu.layouts import Layout
from tritium.ir.tile import scf, tt

LANES = 32
MOST_VECTORS = 16
"""For one thread and tile. Each has an address, which the producer's few registers must hold."""


def produced(region: Region) -> Iterator[Op]:
    """The loads that are a producer's work."""
    return (op for op in region.walk() if isinstance(op, nvg.TmaLoad) or nvg.ForProducer.find(op))


def _addressing(load: tt.Load) -> Iterator[Op]:
    return dependencies(filter(None, (load.ptr, load.mask)), load)


def tables_of(load: tt.Load) -> list[Op]:
    """The loads on which its pointers and its mask depend."""
    return [op for op in _addressing(load) if isinstance(op, tt.Load)]


def can_gather(load: tt.Load, kernel: tt.Func) -> bool:
    tile = load.result.type
    vectors = tile.nbytes // (coalescing.VECTOR_BYTES * LANES * nvg.GROUP_WARPS)
    is_wide = coalescing.vector_width(load, tile) * tile.itemsize == coalescing.VECTOR_BYTES
    if not (is_wide and 1 <= vectors <= MOST_VECTORS and is_stable(load, kernel.body)):
        return False
    # Tensors that follow from indices and from short tables are computed in the copy's layout, and never converted.
    needed = list(_addressing(load))
    used = {load.ptr, load.mask, *(value for op in needed if not op.regions for value in op.operands)}
    for op in needed:
        if isinstance(op, scf.For | scf.If | scf.While):
            is_simple = not any(value.type.shape and value in used for group in ties(op) for value in group)
        elif isinstance(op, tt.Load):
            is_simple = op.result.type.size <= min(SMALL_LOAD, tile.size // 8) and is_stable(op, kernel.body)
        else:
            is_simple = is_recomputable(op) or op.is_pure and not any(value.type.shape for value in op.operands)
        if not is_simple:
            return False
    return True


def layout_of(load: tt.Load) -> Layout:
    tile = load.result.type
    width = coalescing.vector_width(load, tile)
    return coalescing.blocked(tile.shape, coalescing.fastest_dim(load), width, LANES, nvg.GROUP_WARPS)
