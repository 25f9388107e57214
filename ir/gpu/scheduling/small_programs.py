"""Programs whose tiles are too small for their warps, or for a block of their own.

A GPU starts about one block in each cycle, so 65,536 programs that each scale a row of 128 elements take as long to
start as the memory takes over five times their data. Such a program gets one warp, which needs no barrier, and several
of them share a block.
"""

from __future__ import annotations

from dataclasses import dataclass
from typing import NamedTuple

from tritium.ir.core import Fact, Module, Op, register_pass
from tritium.ir.gpu import ttg
from tritium.ir.gpu.accesses.ordering import synchronises
from tritium.ir.gpu.chips import Chip
from tritium.ir.gpu.size import ThreadQuota
from tritium.ir.tile import scf, tt
from tritium.ir.tile.clock import Clock

_MOST_ELEMENTS, _MOST_IN_LOOPS = 256, 128
"""A loop may be all that a small grid does, and then every warp that shares its work counts."""
_MANY_WARPS, _FEW_ELEMENTS, _FEW_IN_LOOPS = 16, 8, 4
"""With no more elements for each thread, so many warps spend their time on addresses and barriers."""
_STREAMED_ELEMENTS, _STREAMING_WARPS = 2048, 4
"""A lone warp that loads so much in each step of a loop has nothing to do while it waits, and few neighbours."""
_MOST_SHARED_BYTES, _BANKS_BYTES = 4096, 128


@dataclass(frozen=True)
class Packed(Fact, key="ttg.packed"):
    """On the module: each warp of a block runs a program of its own, with so many bytes of shared memory."""

    programs: int
    shared_bytes: int = 0

    def verify(self, op: Op) -> None:
        info = ttg.KernelInfo.of(op)
        op.require(info.warps == info.blocks == 1, "can pack only programs of one warp")
        op.require(info.shared_bytes <= self.shared_bytes, f"needs {info.shared_bytes} bytes for each program")


class Fit(NamedTuple):
    warps: int
    shares_block: bool = False


def fit_warps(module: Module, warps: int, chip: Chip) -> Fit:
    """Takes away those of `warps` that the tiles clearly do not need, and gives company to one that streams alone."""
    ops = list(module.body.walk())
    if any(map(_needs_its_warps, ops)):
        return Fit(warps)
    largest = max((result.type.size for op in ops for result in op.results), default=1)
    loops = any(isinstance(op, scf.For | scf.While) for op in ops)
    if largest <= (_MOST_IN_LOOPS if loops else _MOST_ELEMENTS) and not any(map(_skips_steps, ops)):
        fit = Fit(1, shares_block=True)
    elif warps == 1 and any(map(_streams_much, ops)):
        fit = Fit(_STREAMING_WARPS)
    else:
        fit, few = Fit(warps), _FEW_IN_LOOPS if loops else _FEW_ELEMENTS
        while fit.warps >= _MANY_WARPS and largest <= few * chip.lanes * fit.warps:
            fit = Fit(fit.warps // 2)
    return fit if fit.warps == warps or ThreadQuota(chip, fit.warps).has_room(ops) else Fit(warps)


def _streams_much(op: Op) -> bool:
    return isinstance(op, tt.Load) and op.result.type.size >= _STREAMED_ELEMENTS and scf.loop_around(op) is not None


def _skips_steps(op: Op) -> bool:
    """The assembler turns a branch round a thread's one load into a predicate, and then overlaps the loop's steps."""
    return isinstance(op, tt.Load) and isinstance(op.parent.owner, scf.If) and scf.loop_around(op) is not None


def _needs_its_warps(op: Op) -> bool:
    """Only in a loop can a program wait for others, and so count on how many are resident."""
    if isinstance(op, tt.Dot | tt.DotScaled | tt.DescriptorAccess | Clock) or ttg.PinnedLayout.find(op):
        return True
    return synchronises(op) and not isinstance(op, tt.Barrier) and scf.loop_around(op) is not None


@register_pass("pack-programs", takes=ttg.Phase.ORDERED)
def pack_programs(module: Module, programs: int = 4) -> None:
    """Has so many programs of one warp share each block, if they need little shared memory."""
    info = ttg.KernelInfo.of(module)
    if info.warps == info.blocks == 1 and info.shared_bytes <= _MOST_SHARED_BYTES:
        Packed(programs, -(-info.shared_bytes // _BANKS_BYTES) * _BANKS_BYTES).attach(module)
