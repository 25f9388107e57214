"""Cuts a product's tile into pieces, and gives each its own block, for a grid that leaves most of the device idle.

    column = arange(0, 128)                          column = ttg.piece * 64 + arange(0, 64)
    for k: total += dot(a, load(b + column))   =>    for k: total += dot(a, load(b + column))
    store(c + column, total)                         store(c + column, total)

Each element is still summed by one block, in the same order and by the same kind of instruction, so it keeps its bits.
So that the arithmetic around the product does too, `settle-fusions` runs first, on the whole tile as on the cut one.
"""

from __future__ import annotations

import contextlib
from dataclasses import dataclass
from typing import NamedTuple

from tritium.ir.core import Builder, Effect, Fact, Module, register_pass
from tritium.ir.expressions import Expr, grid_size
from tritium.ir.gpu import ttg
from tritium.ir.gpu.scheduling.clusters import BlockParts, Write, independent_writes
from tritium.ir.tile import arith, build, math, scf, tt
from tritium.ir.tile.access.assumptions import assume
from tritium.ir.tile.access.ranges import Ranges
from tritium.ir.tile.choices import unmoved
from tritium.ir.tile.passes.fusion import Fusible, round_product
from tritium.ir.tile.pipeline import clean_up
from tritium.ir.tile.twins import NoTwin

_SMALLEST = 64, 32
"""With fewer rows a dot gets another instruction, and with fewer columns little less to load."""
_MOST_PROGRAMS = 2**20
_FEWEST_STEPS = 16
"""A shorter loop is over in a few microseconds, which is not worth compiling it again."""


@dataclass(frozen=True)
class Cuttable(Fact, key="ttg.cuttable"):
    """On a module: `cut_tiles` could make up to so many pieces. That may pay in the launches that are `long`."""

    pieces: int
    long: Expr


def note_cuts(module: Module) -> None:
    kernel = tt.kernel_of(module)
    loop = next((loop for loop in map(scf.loop_around, kernel.body.find(tt.Dot)) if isinstance(loop, scf.For)), None)
    if loop is None or (cut := _find_cut(kernel)) is None:
        return
    lower, upper, step = map(Ranges(kernel, speculate=True).interval, (loop.lower, loop.upper, loop.step))
    if lower and upper and step and (long := upper.high - lower.low >= _FEWEST_STEPS * step.low).high:
        Cuttable(1 << len(cut.dims), long).attach(module)


class _Cut(NamedTuple):
    write: Write
    dims: list[int]
    """Those along which the tile may be halved, one after the other. Each time it is the longer."""


def _find_cut(kernel: tt.Func) -> _Cut | None:
    """The kernel's one write must be of its product's tile."""
    dots = list(kernel.body.find(tt.Dot))
    operands = [unmoved(operand) for dot in dots for operand in (dot.a, dot.b)]
    is_plain = all(x.type.bits == 16 and x.op is not None and x.op.effects == Effect.READ for x in operands)
    if not is_plain or [len(shape) for shape in {dot.c.type.shape for dot in dots}] != [2]:
        return None
    # A reduction would add in another order, and a transposed result would have its rows cut for its columns.
    transposes = (op for op in kernel.body.find(tt.Trans) if unmoved(op.src) not in operands)
    if any(kernel.body.find(tt.Fold)) or any(transposes) or any(map(tt.Extents.find, dots)):
        return None
    shape = dots[0].c.type.shape
    steps = [(size >> n, dim) for dim, size in enumerate(shape) for n in range(8) if size >> n > _SMALLEST[dim]]
    if not steps or len(writes := independent_writes(kernel)) != 1 or writes[0].value.type.shape != shape:
        return None
    return _Cut(writes[0], [dim for _, dim in sorted(steps, reverse=True)])


@register_pass("settle-fusions", takes=ttg.Phase.SIMPLE)
def settle_fusions(module: Module) -> None:
    """In a kernel that could be cut, fuses each fusible product now or never.

    Otherwise it would be rounded where a conversion of layouts parts it from its sum, which depends on the tile's size.
    A loop's running sum takes the layout of its terms, and stays a sum for `split-sums` to find.
    """
    kernel = tt.kernel_of(module)
    if _find_cut(kernel) is None:
        return
    for product in [op for op in kernel.body.find(arith.MulF) if Fusible.find(op) and op.result.type.shape]:
        total, *others = product.result.users
        if others or not isinstance(total, arith.AddF | arith.SubF):
            round_product(product.result)
        elif all(operand.op for operand in total.operands):
            _fuse(product, total)


def _fuse(product: arith.MulF, total: arith.AddF | arith.SubF) -> None:
    b, is_first = Builder.before(total), total.lhs is product.result
    factor, term = product.lhs, total.rhs if is_first else total.lhs
    if isinstance(total, arith.SubF):
        factor, term = (factor, b(arith.NegF(term))) if is_first else (b(arith.NegF(factor)), term)
    total.replace_with(b(math.Fma(factor, product.rhs, term)))
    product.erase()


@register_pass("cut-tiles", takes=ttg.Phase.SIMPLE)
def cut_tiles(module: Module, pieces: int = 2) -> None:
    """Makes at most so many pieces, if the kernel's one write is the store of its product's tile."""
    kernel = tt.kernel_of(module)
    if pieces < 2 or (cut := _find_cut(kernel)) is None:
        return
    write, dims = cut.write, cut.dims[: pieces.bit_length() - 1]
    b = Builder.at_start(kernel.body)
    piece = b.insert(ttg.Piece(1))
    shifted = [build.with_constant(b, arith.ShRUI, piece.result, position) for position in range(len(dims))]
    with contextlib.suppress(NoTwin):
        for dim, bit in zip(dims, [build.with_constant(b, arith.RemUI, x, 2) for x in shifted], strict=True):
            half = BlockParts(bit, 2).narrowed(write, dim)
            assert isinstance(half, Write)
            write.erase()
            write, piece.count = half, 2 * piece.count
    assume(module, [grid_size(0) <= _MOST_PROGRAMS], "tile_pieces", 1)
    clean_up(module)
