"""One row of a vendor's table of chips. A cache hit reads these, so a row imports passes only when asked to."""

from __future__ import annotations

from collections.abc import Callable, Sequence
from dataclasses import dataclass
from typing import TYPE_CHECKING

from tritium.ir.gpu.chips.spaces import SHARED_MEMORY, MemorySpace

if TYPE_CHECKING:
    from tritium.ir.core import Op
    from tritium.ir.gpu.chips.matrix import MatrixInstruction

_CHIPS: dict[str, Chip] = {}
_SCRATCH: dict[type, Callable[[Op], int]] = {}


@dataclass(frozen=True, kw_only=True)
class Chip:
    """A vendor subclasses it with what only its own passes read. Making a row lets IR refer to it by its target."""

    target: str
    """As users write it: `cuda:90`."""
    shared_bytes: int
    """The most that one block may have."""
    spaces: tuple[tuple[MemorySpace, int], ...] = ()
    """Its other on-chip memories, each with the most bytes that one block may have."""
    lanes: int = 32
    """The threads of a warp."""
    async_copy_bytes: tuple[int, ...] = ()
    """The sizes in which a thread can copy from global to shared memory without waiting."""
    spare_registers: int = 0
    """What a thread may spend on loading early in a loop without dots, before fewer resident blocks cost more."""
    joins_writes: bool = True
    """Whether its cache makes whole sectors of a thread's consecutive writes, as every cache does of reads."""
    splits_computed_operands: bool = False
    """Whether warps should each compute their own columns of a right operand, though each then reads all the left."""
    conversions_synchronise: bool = False
    """Whether a change of layout through shared memory has a barrier of all warps, even if each keeps to itself."""

    def __post_init__(self) -> None:
        _CHIPS[self.target] = self

    def capacity(self, space: MemorySpace) -> int:
        """In bytes; 0 if the chip lacks the space."""
        return self.shared_bytes if space == SHARED_MEMORY else dict(self.spaces).get(space, 0)

    def runs_code_of(self, other: Chip) -> bool:
        """Whether layout IR that was built for `other` can be lowered for this chip."""
        return other is self

    def instructions(self) -> Sequence[MatrixInstruction]:
        """Of the rows that suit a dot, it takes the first that overhangs its tile least."""
        return ()

    def scratch_bytes(self, op: Op) -> int:
        """The shared memory that lowering `op` needs while it runs."""
        return next((_SCRATCH[kind](op) for kind in type(self).__mro__ if kind in _SCRATCH), 0)

    @classmethod
    def set_scratch(cls, scratch_bytes: Callable[[Op], int]) -> None:
        """A vendor's lowering calls this with its `Patterns.scratch_bytes`, as it is imported."""
        _SCRATCH[cls] = scratch_bytes


def find_chip(target: str) -> Chip | None:
    return _CHIPS.get(target)


GENERIC = Chip(
    target="generic", shared_bytes=48 << 10, async_copy_bytes=(4, 8, 16), spare_registers=24, joins_writes=False
)
"""For trying the shared passes by themselves."""
