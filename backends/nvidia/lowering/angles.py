"""`sin` and `cos` of float32.

libdevice branches for each element, round a long reduction that only huge angles need. Here a thread asks once for all
its elements, so the arithmetic runs straight through, and a sine and a cosine of one angle share nearly all of it.
"""

from __future__ import annotations

from tritium.backends.nvidia.lowering.thread import NvidiaThread
from tritium.ir.core import f64
from tritium.ir.llvm import F32, Patterns, Registers
from tritium.ir.llvm.conversion.casts import narrowed, widened
from tritium.ir.llvm.patterns import DECLINE, Decline
from tritium.ir.tile import math

patterns = Patterns()

_LARGEST_MODERATE = 2.0**16
_MOST_CALLS = 32
"""More copies of the formula would take long to assemble."""


@patterns.lower(math.Sin, math.Cos)
def sine_or_cosine(op: math.Sin | math.Cos, thread: NvidiaThread) -> Registers | Decline:
    if op.result.type.element is f64 or thread.angle_count > _MOST_CALLS:
        return DECLINE
    from tritium.ir.tile.functions.expansion import moderate_angle  # Few kernels need the formulas.

    name, angles = op.name.removeprefix("math."), widened(thread, op.operand)
    distinct = list(dict.fromkeys(angles))
    quick = [thread.inline(moderate_angle(name), [x])[0][0] for x in distinct]
    sizes = [thread.intrinsic("fabs", x) for x in distinct]
    largest = sizes[0]
    for size in sizes[1:]:
        largest = thread.intrinsic("maxnum", largest, size)

    def patched() -> Registers:
        exact = (thread.library(f"__nv_{name}f", F32, x) for x in distinct)
        return [(size > _LARGEST_MODERATE).select(*both) for size, *both in zip(sizes, exact, quick, strict=True)]

    results = dict(zip(distinct, thread.branch(largest > _LARGEST_MODERATE, patched, lambda: quick), strict=True))
    return narrowed(thread, [results[x] for x in angles], op.result)
