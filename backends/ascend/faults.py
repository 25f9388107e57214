"""Finds the line of a kernel that a failure of Huawei's compiler is about."""

from __future__ import annotations

import re

from tritium.backends.ascend import linalg
from tritium.ir.core import Location, Module, Op
from tritium.ir.tile import scf, tt

_COMPLAINT = re.compile(r'kernel\.mlir"?:(\d+):\d+.*error')


def _suspect(kernel: tt.Func) -> tuple[Op, str]:
    """The first of the constructs that the compiler is known to fail on, and the way round it."""
    for dot in kernel.body.find(tt.Dot):
        if any(isinstance(op, scf.If | scf.While) for op in dot.ancestors()):
            return dot, "it may fail on a tl.dot inside an `if` or a `while`; try a mask or a `for` loop instead"
    for op in kernel.body.walk():
        if isinstance(op, scf.While):
            return op, "it may fail on tiles in a `while` loop; try a `for` loop instead"
        if isinstance(op, scf.If) and any(result.type.shape for result in op.results):
            return op, "it may fail on a tile that an `if` chooses; try tl.where instead"
    return kernel, "it names no op; try the kernel without some of its statements"


def locate(module: Module, log: str) -> tuple[Location | None, str | None]:
    """The place that the compiler's log names. After a crash it names none, so that is a guess, with a hint."""
    places = linalg.places_of_lines(module)
    for line in _COMPLAINT.findall(log):
        if place := places.get(int(line)):
            return place, None
    kernel = tt.kernel_of(module)
    op, hint = _suspect(kernel)
    return op.location or kernel.location, hint
