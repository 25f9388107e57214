"""Arguments that a kernel addresses in smaller units than their elements, so that offsets pass 2^31 sooner.

A launch marks an argument as wide by its own elements. For these, a guard marks it by the smaller unit. A plain
launch has no guards, so there they are always marked.
"""

from __future__ import annotations

from collections.abc import Iterator

from tritium.backends.launch import UNKNOWN_STORAGE, Guard, span_bytes, storage_bytes
from tritium.ir.core import Module, Op, PointerType, Type
from tritium.ir.tile import pipeline, tt
from tritium.ir.tile.access import Origins
from tritium.launcher.arguments import WIDE_ELEMENTS
from tritium.launcher.specialize import WIDE

Recast = tuple[int, int, int]
"""A parameter, the bytes of the smallest unit in which it is addressed, and the `width_of` that it has already."""


def _unit(pointer: Type) -> int:
    return pointer.element.pointee.itemsize if isinstance(pointer.element, PointerType) else 1


def _is_narrowing(op: Op) -> bool:
    return isinstance(op, tt.Bitcast | tt.PtrToInt) and _unit(op.result.type) < _unit(op.src.type)


def recast_parameters(module: Module, is_optimized: bool) -> tuple[Recast, ...]:
    if not any(map(_is_narrowing, module.body.walk())):
        return ()
    if not is_optimized:
        pipeline.optimize(module := module.clone())
    kernel = tt.kernel_of(module)
    origins, has_raw_pointers = Origins(kernel), any(kernel.body.find(tt.IntToPtr))
    units = {parameter: _unit(parameter.type) for parameter in kernel.body.args}
    for cast in filter(_is_narrowing, kernel.body.walk()):
        if has_raw_pointers or isinstance(cast, tt.Bitcast):
            for parameter in origins.of(cast.operands[0]) or ():
                units[parameter] = min(units[parameter], _unit(cast.result.type))
    return tuple((x.index, unit, kernel.arg_attr(x, WIDE, 0)) for x, unit in units.items() if unit < _unit(x.type))


def mark_as_wide(module: Module) -> None:
    """With the lesser width, which changes the meaning of no hash and so suits a small tensor too."""
    kernel = tt.kernel_of(module)
    for index, _, width in recast_parameters(module, is_optimized=False):
        kernel.set_arg_attr(kernel.body.args[index], WIDE, max(width, 1))


def guards_of(index: int, unit: int, width: int) -> Iterator[Guard]:
    for needed, size in ((2, span_bytes(index)), (1, storage_bytes(index))):
        if needed > width:
            is_small = (size <= unit * WIDE_ELEMENTS) | storage_bytes(index).eq(UNKNOWN_STORAGE)
            yield Guard(is_small, wide=((index, needed),))
