"""Loads each element of a tile once, where neighbours share an address, as in packed weights and their scales.

%x = tt.load %p + (arange(64) // 8)     =>     %w = tt.load %p + (8 * arange(8) // 8)
                                               %x = tt.reshape (tt.broadcast %w : 8x8) : 64
"""

from __future__ import annotations

from tritium.ir.core import Builder, Module, Op, Value, erase_dead, register_pass
from tritium.ir.tile import arith, build, tt
from tritium.ir.tile.access import AccessAnalysis
from tritium.ir.tile.choices import unmoved

_DIVISIONS = (arith.DivSI, arith.DivUI, arith.ShRSI, arith.ShRUI)


@register_pass("deduplicate-loads")
def deduplicate_loads(module: Module) -> None:
    """Shrinks a load whose addresses repeat in runs, and repeats its result instead."""
    for function in tt.functions(module):
        loads = [load for load in function.body.find(tt.Load) if load.ptr.type.shape and not load.is_volatile]
        if not any(isinstance(op, _DIVISIONS) and op.result.type.shape for op in function.body.walk()):
            loads = list(filter(_repeats_one_row, loads))
        if not loads:
            continue
        analysis = AccessAnalysis(function)
        runs = [tuple(map(min, op.ptr.type.shape, *(analysis.facts(v).constancy for v in op.operands))) for op in loads]
        for load, steps in zip(loads, runs, strict=True):
            if max(steps) > 1 and _is_index(load, set()):
                _load_once(load, steps)
        erase_dead(function.body)


def _repeats_one_row(load: tt.Load) -> bool:
    """As the left operand of a plain product does for one token, if its rows are taken `% M`."""
    op = load.ptr.op
    while isinstance(op, tt.AddPtr) and isinstance(op.offset.op, tt.Splat):
        op = op.ptr.op
    if not (isinstance(op, tt.Broadcast) and op.src.type.shape[0] == 1 and load.result.type.bits >= 16):
        return False
    rights = [dot.b if isinstance(dot, tt.Dot) and dot.a is load.result else None for dot in load.result.users]
    return all(right and isinstance(unmoved(right).op, tt.Load) for right in rights)


def _is_index(user: Op, seen: set[Op]) -> bool:
    """Whether all of an op's tensors are computed from positions and scalars."""
    for op in (operand.op for operand in user.operands if operand.type.shape):
        if op not in seen:
            follows = op is not None and op.is_elementwise and op.is_pure and not op.regions and len(op.results) == 1
            is_shape = isinstance(op, tt.MakeRange | tt.Splat | tt.ExpandDims | tt.Broadcast | arith.Constant)
            if op is None or not (follows or is_shape) or not _is_index(op, seen):
                return False
            seen.add(op)
    return True


def _load_once(load: tt.Load, steps: tuple[int, ...]) -> None:
    b = Builder.before(load)
    known: dict[tuple[Value, tuple[int, ...]], Value] = {}

    def sample(value: Value, steps: tuple[int, ...]) -> Value:
        """Every `steps[dim]`-th element of an index tensor, along each dimension."""
        steps = tuple(map(min, steps, value.type.shape))
        if value.op is None or max(steps, default=1) == 1:
            return value
        if (value, steps) not in known:
            known[value, steps] = shrink(value.op, steps)
        return known[value, steps]

    def shrink(op: Op, steps: tuple[int, ...]) -> Value:
        type = op.result.type.with_shape([size // step for size, step in zip(op.result.type.shape, steps, strict=True)])
        if isinstance(op, tt.MakeRange):
            scaled = b(arith.MulI(b(tt.MakeRange(0, type.size)), arith.constant(b, steps[0], type)))
            return b(arith.AddI(scaled, arith.constant(b, op.start, type)))
        inner = steps[: op.axis] + steps[op.axis + 1 :] if isinstance(op, tt.ExpandDims) else steps
        clone = b.insert(op.clone({operand: sample(operand, inner) for operand in op.operands}))
        clone.attrs.clear()  # hints speak of the whole tensor
        clone.result.type = type
        return clone.result

    small = shrink(load, steps)
    split = [length for size, step in zip(small.type.shape, steps, strict=True) for length in (size, step)]
    spread = build.reshape(b, small, [length if dim % 2 == 0 else 1 for dim, length in enumerate(split)])
    load.replace_with(build.reshape(b, build.broadcast(b, spread, split), load.result.type.shape))
