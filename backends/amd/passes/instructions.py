"""Picks a row of the chip's table for each dot, with which the shared pass then tiles it.

tt.dot 128x32 f16, 32x128 f16    =>    ttg.mma ... {instruction = "mfma.f32.32x32x8f16 f16 f16 k16"}
"""

from __future__ import annotations

import math

from tritium.backends.amd.chips import chip_of
from tritium.backends.amd.matrix import LONGEST_RUN_BYTES, Row
from tritium.ir.core import Module, Op, Value, register_pass
from tritium.ir.gpu import ttg
from tritium.ir.gpu.assignment.dots import PreferredInstruction, choose_instruction
from tritium.ir.tile import scf, tt

_MOST_REPEATED = 64 * 128
"""The elements of a right operand that every wave reads."""


@register_pass("amd-choose-instructions", takes=ttg.Phase.ANNOTATED)
def choose_instructions(module: Module, matrix_instr_nonkdim: int = 0, kpack: int = 0) -> None:
    """Names a row on each dot. A nonzero option fixes the instruction's size, or its packing along K."""
    table = chip_of(module).instructions()
    warps = ttg.KernelInfo.of(module).warps
    chosen: dict[tt.Dot, Row] = {}
    for dot in module.body.find(tt.Dot):
        if default := choose_instruction(dot, table)[0]:
            kind, depth = (default.types, default.reduced_precision), dot.a.type.shape[-1]
            rows = [row for row in table if (row.types, row.reduced_precision) == kind and row.k <= depth]
            size = matrix_instr_nonkdim or _size(dot, warps)
            producer = next((row for op, row in reversed(chosen.items()) if _feeds(op, dot.a)), None)
            chosen[dot] = min(rows, key=lambda row: _cost(row, size, kpack, producer))
    for dot, row in chosen.items():
        is_exchanged = _is_small(dot, row) and any(_feeds(dot, other.a) for other in chosen)
        PreferredInstruction(row.name, whole_rows=is_exchanged and scf.loop_around(dot) is not None).attach(dot)


def _is_small(dot: tt.Dot, row: Row) -> bool:
    """Whether each wave may as well do it all, as in decoding, rather than exchange scores and sums behind barriers."""
    *_, rows, columns = dot.c.type.shape
    return rows <= row.m == 16 and columns * dot.a.type.shape[-1] <= _MOST_REPEATED


def _size(dot: tt.Dot, warps: int) -> int:
    """The larger instruction reads half as much per product, but only serves if every wave has a tile to itself."""
    *batches, rows, columns = dot.c.type.shape
    tiles = math.prod(batches) * (rows // 32) * (columns // 32)
    return 32 if tiles >= warps else 16


def _feeds(dot: Op, value: Value) -> bool:
    """Whether `value` is computed from the dot's result element by element, and so can stay where that lies."""
    pending, seen = [value], set()
    while pending:
        op = pending.pop().op
        if op is dot:
            return True
        if op is not None and op.is_elementwise and op not in seen:
            seen.add(op)
            pending += op.operands
    return False


def _cost(row: Row, size: int, kpack: int, producer: Row | None) -> tuple[int, ...]:
    """What matters, in order. The table breaks ties."""
    moves_operand = producer is not None and row.a.lanes != producer.c.lanes
    read_bytes = row.run * row.types[0].itemsize
    packing = abs(row.packing - kpack) if kpack else abs(read_bytes - LONGEST_RUN_BYTES)
    return row.m != size, -row.intrinsic.k, moves_operand, packing
