"""Multiplies 16-bit floats as they are, where a kernel widens both operands only to have them cut to tf32.

    tt.dot (extf %a), (trans (extf %b)), %c, tf32      =>      tt.dot %a, (trans %b), %c

tf32 holds every float16 and every bfloat16, so the products are the same. A dot that asks for more is left alone:
matrix units do not round their sums as `ieee` must, nor as `tf32x3` does when it adds to its accumulator.
"""

from __future__ import annotations

from tritium.ir.core import Builder, Module, Value, erase_dead, f32, register_pass
from tritium.ir.tile import arith, tt

_LEAST_DEPTH = 16
"""Instructions for 16-bit operands are so deep."""


@register_pass("narrow-dots")
def narrow_dots(module: Module) -> None:
    """For a target whose 16-bit dots keep subnormal operands."""
    for dot in list(module.body.find(tt.Dot)):
        if dot.a.type.element is f32 and dot.precision == "tf32" and dot.a.type.shape[-1] >= _LEAST_DEPTH:
            a, b = _source(dot.a), _source(dot.b)
            if a and b and a.type.element is b.type.element and a.type.bits == 16:
                builder = Builder.before(dot)
                dot.a, dot.b, dot.precision = _narrow(builder, dot.a), _narrow(builder, dot.b), "ieee"
                erase_dead(module.body)


def _source(value: Value) -> Value | None:
    """What `value` was widened from, before any transposition."""
    op = value.op
    return _source(op.src) if isinstance(op, tt.Trans) else op.operands[0] if isinstance(op, arith.ExtF) else None


def _narrow(b: Builder, value: Value) -> Value:
    op = value.op
    assert op is not None
    return b(tt.Trans(_narrow(b, op.src), op.order)) if isinstance(op, tt.Trans) else op.operands[0]
