"""Atomics that the copy engine cannot do.

It adds, and takes signed minima and maxima, of up to 32 bits, and never tells the old value. Any other atomic is a
copy in, an operation and a copy out, while the block holds the launch's one lock. That lock is a turnstile: blocks
pass it in the order of their numbers, once each.
"""

from __future__ import annotations

from tritium.backends.ascend import npu
from tritium.ir.core import Builder, FloatType, IntType, Module, Op, Value, i1, register_pass
from tritium.ir.tile import arith, build, tt

NEEDS_LOCK = "npu.needs_lock"

_ON_INTEGERS: dict[str, type[arith.Binary]] = {
    "and": arith.AndI,
    "or": arith.OrI,
    "xor": arith.XOrI,
    "add": arith.AddI,
    "max": arith.MaxSI,
    "min": arith.MinSI,
    "umax": arith.MaxUI,
    "umin": arith.MinUI,
}
_ON_FLOATS: dict[str, type[arith.Binary]] = {"fadd": arith.AddF, "max": arith.MaxNumF, "min": arith.MinNumF}


def is_native(op: Op) -> bool:
    if not isinstance(op, tt.AtomicRMW) or op.result.users or op.value.type.element is i1:
        return False
    kinds = ("fadd",) if isinstance(op.value.type.element, FloatType) else ("add", "max", "min")
    return op.kind in kinds and op.value.type.bits <= 32


def updated(b: Builder, op: tt.Atomic, old: Value, operands: list[Value]) -> Value:
    """What an atomic leaves in memory."""
    if not isinstance(op, tt.AtomicRMW):
        found, expected = (build.bitcast(b, value, IntType(old.type.bits)) for value in (old, operands[0]))
        return b(arith.Select(b(arith.CmpI("eq", found, expected)), operands[1], old))
    table = _ON_FLOATS if isinstance(old.type.element, FloatType) else _ON_INTEGERS
    return operands[0] if op.kind == "exch" else b(table[op.kind](old, operands[0]))


def _is_atomic(op: Op) -> bool:
    return NEEDS_LOCK in op.attrs or (isinstance(op, npu.CopyOut) and op.combine != "none")


@register_pass("npu-lock-atomics")
def lock_atomics(module: Module) -> None:
    """Holds the lock from the first atomic of a kernel to its last, if any of them needs it.

    a; if c: atomic; b; for: atomic; d    ->    a; lock; if c: atomic; b; for: atomic; barrier; unlock; d
    """
    if not any(NEEDS_LOCK in op.attrs for op in module.walk()):
        return
    guarded = [op for op in tt.kernel_of(module).body if any(map(_is_atomic, op.walk()))]
    Builder.before(guarded[0]).insert(npu.Lock())
    b = Builder.after(guarded[-1])
    b.insert(tt.Barrier())
    b.insert(npu.Unlock())
