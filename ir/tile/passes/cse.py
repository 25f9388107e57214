"""Common subexpression elimination."""

from __future__ import annotations

from collections.abc import Hashable

from tritium.ir.core import Effect, Module, Op, Region, Value, register_pass
from tritium.ir.tile import arith, tt


def _key(op: Op, local: dict[Value, Hashable]) -> Hashable:
    """Equal for ops that compute the same. `local` numbers the values inside the regions that are being compared."""
    operands: Hashable = tuple(local.get(operand, operand) for operand in op.operands) if local else op.operands
    if op.is_commutative and not local:
        operands = frozenset(op.operands)
    attributes = repr(op.value) if isinstance(op, arith.Constant) else op.attributes  # 0.0 is not -0.0.
    inner = []
    for region in op.regions:
        local.update({arg: len(local) + arg.index for arg in region.args})
        for nested in region:
            inner.append(_key(nested, local))
            local.update({result: len(local) + result.index for result in nested.results})
    absent = (op.a_scale is None) if isinstance(op, tt.DotScaled) else None
    types = tuple(result.type for result in op.results)
    return op.name, operands, attributes, types, repr(op.attrs) if op.attrs else None, absent, tuple(inner)


def _eliminate(region: Region, known: dict[Hashable, Op]) -> None:
    added = []
    loads: dict[Hashable, Op] = {}  # Since the last write in this region.
    for op in region:
        for inner in op.regions:
            _eliminate(inner, known)
        if op.is_terminator:
            continue
        effects = op.effects
        if effects and not isinstance(op, tt.Assume) and effects != Effect.READ:
            loads.clear()
        elif op.results and (not effects or isinstance(op, tt.Load)) and (not op.regions or isinstance(op, tt.Fold)):
            key = _key(op, {})
            earlier = (loads if effects else known).setdefault(key, op)
            if earlier is not op:
                op.replace_with(*earlier.results)
            elif not effects:
                added.append(key)
    for key in added:
        del known[key]


@register_pass("cse")
def cse(module: Module) -> None:
    """Reuses the results of an equal, earlier op: a pure one, or a load with no write in between.

    a = x + y; b = y + x; f(a, b)    ->    a = x + y; f(a, a)
    """
    for function in tt.functions(module):
        _eliminate(function.body, {})
