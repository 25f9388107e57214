"""Joins two accesses to the even and the odd elements of an array, as of complex numbers or a rotary embedding.

    store(p + 2 * i, real)
    store(p + 2 * i + 1, imaginary)    =>    store(p + 2 * i[:, None] + arange(2), join(real, imaginary))

Each of the two would touch every sector, and fill half of it.
"""

from __future__ import annotations

import math

from tritium.ir.core import Builder, Module, Op, Value, register_pass
from tritium.ir.gpu import ttg
from tritium.ir.tile import build, tt
from tritium.ir.tile.access import AccessAnalysis
from tritium.ir.tile.folds.integers import integer_of
from tritium.ir.tile.pipeline import clean_up

Access = tt.Load | tt.Store


@register_pass("join-neighbours", takes=ttg.Phase.SIMPLE)
def join_neighbours(module: Module) -> None:
    """In a kernel without dots, joins consecutive loads, or stores, that cover aligned pairs under one mask."""
    threads = math.prod(ttg.KernelInfo.threads_at(module))
    for function in tt.functions(module):
        accesses = [op for op in function.body.walk() if isinstance(op, Access) and op.ptr.type.size >= threads]
        pairs = [(even, odd) for even in accesses if (odd := _partner(even))]
        if not pairs or any(function.body.find(tt.Dot)):
            continue
        analysis = AccessAnalysis(function)
        for even, odd in [p for p in pairs if analysis.facts(p[0].ptr).common >= 2 * p[0].data_type.itemsize]:
            _join(even, odd)
        clean_up(module)


def _partner(even: Access) -> Access | None:
    """The next op with an effect, if it does the same to the next elements."""
    odd = even.next
    while odd is not None and odd.is_pure:
        odd = odd.next
    if not isinstance(odd, Access) or type(odd) is not type(even) or not _is_one_past(odd.ptr, even.ptr):
        return None
    is_plain = even.data_type.bits in (8, 16, 32) and not any(map(_is_special, (even, odd)))
    is_alike = all(
        getattr(even, name, None) == getattr(odd, name, None) for name in ("mask", "other", "cache", "evict")
    )
    return odd if is_plain and is_alike else None


def _is_special(op: Op) -> bool:
    return bool(getattr(op, "is_volatile", False) or op.attrs)


def _is_one_past(later: Value, pointers: Value) -> bool:
    op = later.op
    return isinstance(op, tt.AddPtr) and op.ptr is pointers and integer_of(op.offset) == 1 and op.offset.type.bits > 1


def _join(even: Access, odd: Access) -> None:
    b = Builder.before(even if isinstance(even, tt.Load) else odd)
    b.location = even.location
    shape = [*even.ptr.type.shape, 2]

    def doubled(value: Value) -> Value:
        return build.broadcast(b, b(tt.ExpandDims(value, len(shape) - 1)), shape)

    halves = build.broadcast(b, build.reshape(b, b(tt.MakeRange(0, 2)), [1] * (len(shape) - 1) + [2]), shape)
    both = even.clone()
    both.ptr, both.mask = b(tt.AddPtr(doubled(even.ptr), halves)), even.mask and doubled(even.mask)
    if isinstance(both, tt.Store):
        both.value = b(tt.Join(even.operands[1], odd.operands[1]))
        b.insert(both)
        even.erase()
        odd.erase()
    else:
        both.other = both.other and doubled(both.other)
        both.result.type = both.result.type.with_shape(shape)
        first, second = b.insert(tt.Split(b(both))).results
        even.replace_with(first)
        odd.replace_with(second)
