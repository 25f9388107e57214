"""What a kernel's author promises about a value: `tl.multiple_of`, `tl.max_contiguous` and `tl.max_constancy`.

A hint is an attribute of the op that computes the value, with a number for each dimension. A value that has no op of
its own gets one: a `tt.bitcast` to its own type.
"""

from __future__ import annotations

from collections.abc import Mapping
from typing import Any

from tritium.ir.core import Builder, Op, Value
from tritium.ir.tile import tt

DIVISIBILITY, CONTIGUITY, CONSTANCY = NAMES = ("tt.divisibility", "tt.contiguity", "tt.constancy")


def hints_of(op: Op) -> dict[str, Any]:
    return {name: op.attrs[name] for name in NAMES if name in op.attrs}


def is_carrier(op: Op | None) -> bool:
    """Whether `op` changes nothing, and is there only to hold hints."""
    return isinstance(op, tt.Bitcast) and op.src.type is op.result_type


def with_hints(b: Builder, value: Value, hints: Mapping[str, Any]) -> Value:
    """`value`, with promises that hold from the builder's place onwards."""
    if not hints:
        return value
    carrier = b.insert(tt.Bitcast(value, value.type))
    carrier.attrs.update(hints)
    carrier.result.name = value.name
    return carrier.result
