"""Which arguments a compiled kernel reads and writes."""

from __future__ import annotations

from typing import NamedTuple

from tritium.ir.core import Effect, Op, Value
from tritium.ir.text import parse
from tritium.ir.tile import pipeline, tt
from tritium.ir.tile.access import Origins, written_arguments
from tritium.ir.tile.access.origins import is_address


class Accesses(NamedTuple):
    """Indices of the IR's parameters. "Elsewhere" is through a pointer that cannot be traced to one."""

    read: frozenset[int]
    written: frozenset[int]
    reads_elsewhere: bool
    writes_elsewhere: bool


def find_accesses(ttir: str, is_optimized: bool) -> Accesses:
    module = parse(ttir)
    if not is_optimized:
        pipeline.optimize(module)
    kernel = tt.kernel_of(module)
    origins = Origins(kernel)
    traced: dict[Effect, set[int]] = {Effect.READ: set(), Effect.WRITE: set()}
    reads_elsewhere = False
    for op in kernel.body.walk():
        for effect, indices in traced.items():
            if not op.regions and op.effects & effect:
                sources = [origins.of(pointer) for pointer in _pointers(op)]
                indices.update(argument.index for source in sources for argument in source or ())
                reads_elsewhere |= effect is Effect.READ and (None in sources or not sources)
    writes_elsewhere = written_arguments(kernel) is None
    return Accesses(frozenset(traced[Effect.READ]), frozenset(traced[Effect.WRITE]), reads_elsewhere, writes_elsewhere)


def _pointers(op: Op) -> list[Value]:
    return [op.ptr] if isinstance(op, tt.Access) else [operand for operand in op.operands if is_address(operand)]
