"""The chips that this backend compiles for, and how they differ.

Capacities are from the CUDA Programming Guide, "Compute capabilities", and versions from the PTX ISA, `.target`.
"""

from __future__ import annotations

import functools
from collections.abc import Sequence
from dataclasses import dataclass, replace
from typing import TYPE_CHECKING, Any, Literal, cast

from tritium.ir.gpu import chips

if TYPE_CHECKING:
    from tritium.ir.core import Module, Op
    from tritium.ir.gpu.chips.matrix import MatrixInstruction
    from tritium.ir.gpu.chips.spaces import Contents

MAX_GRID = (2**31 - 1, 65535, 65535)
"""In blocks, on every chip."""
RESERVED_SHARED_BYTES = 1024
"""What the driver keeps of a multiprocessor's shared memory for each block."""
COLUMN_BYTES = 512
"""Of tensor memory: a word in each of 128 lanes."""

Feature = Literal[
    "mma", "ldmatrix", "deep_mma", "cp.async", "cache_hints", "redux", "paired_extrema", "paired_conversions", "fp8",
    "f64_mma", "stmatrix", "clusters", "dependent_launch", "vector_atomics", "warpgroups", "large_cache",
    "blackwell_ptxas", "sound_extrema", "tma", "multicast", "local_tma", "tcgen05", "tcgen05_i8", "scale_vectors",
    "scaled_mma", "fragile_addends",
]  # fmt: skip

_SINCE: dict[Feature, int] = {
    "mma": 75,  # The 16-row shapes. Volta has only its own.
    "ldmatrix": 75,
    "deep_mma": 80,  # Twice the depth, and bfloat16, tf32 and float64.
    "cp.async": 80,
    "cache_hints": 80,
    "redux": 80,
    "paired_extrema": 80,
    "paired_conversions": 80,  # From two float32 to two 16-bit floats.
    "fp8": 89,
    "f64_mma": 90,  # With 16 rows.
    "stmatrix": 90,
    "clusters": 90,
    "dependent_launch": 90,
    "vector_atomics": 90,  # And those of bfloat16.
    "blackwell_ptxas": 100,  # Upstream has another ptxas, with a switch of its own, for these.
    "local_tma": 100,  # A copy names its block's own memory, without which sm_120 emulates it.
    "sound_extrema": 120,  # ptxas has no need of `errata.keep_extrema_apart`.
}
_ONLY: dict[Feature, tuple[int, ...]] = {
    "tma": (90, 100, 101, 103, 110, 120, 121),  # From producer warps, which can hand their registers over.
    "multicast": (90, 100, 101, 103, 110),  # Elsewhere it is slower than two copies.
    "warpgroups": (90,),  # wgmma.
    "tcgen05": (100, 101, 103, 110),
    "tcgen05_i8": (100, 101, 110),
    "scale_vectors": (100,),  # The spelling of scaled products that CUDA 12.8 knows.
    "scaled_mma": (120, 121),
    "fragile_addends": (120, 121),  # ptxas needs `errata.hide_wide_addends`.
    "large_cache": (90, 100, 103),  # What is prefetched stays in L2 until it is needed.
}


_SPECIFIC: tuple[Feature, ...] = ("tma", "warpgroups", "tcgen05", "tcgen05_i8", "scaled_mma")
"""These need a target such as `sm_90a`, whose code runs on no other chip."""
_FIRST_UNKNOWN = 100
"""Below this, the table has every chip that there is."""


@dataclass(frozen=True)
class TensorMemory(chips.MemorySpace):
    """It is handed out in columns, a power of two of them from 32 up. `tcgen05.py` has its layouts and its ops."""

    name = "tensor memory"

    def footprint(self, buffer: Contents) -> int:
        return max(COLUMN_BYTES, super().footprint(buffer))

    def alignment(self, buffer: Contents) -> int:
        return min(self.footprint(buffer), 32 * COLUMN_BYTES)

    def reservation(self, used: int) -> int:
        return max(32 * COLUMN_BYTES, 1 << (used - 1).bit_length())

    def barrier(self) -> type[Op]:
        from tritium.backends.nvidia.tcgen05 import TmemBarrier

        return TmemBarrier


TENSOR_MEMORY = TensorMemory()


@dataclass(frozen=True)
class Chip(chips.Chip):
    number: int
    """The compute capability: 90 for 9.0."""
    threads: int
    """The most that a multiprocessor holds."""
    first_ptx: int
    """The first version of PTX that has the chip, and no earlier than CUDA 12.0's."""
    ptx: int
    """The first version that also has every instruction that we may choose for it."""
    flops_per_clock: tuple[int, int] = (1024, 256)
    """Of one multiprocessor: dense 16-bit floats on its tensor cores, and float32 outside them."""
    last_ptx: int | None = None
    """The last version that has the chip, if CUDA has dropped it."""
    relative: int | None = None
    """An older chip whose PTX is valid for this one. LLVM compiles for that, as not every LLVM knows this one."""
    is_unknown: bool = False
    """The table lacks it, so it gets its relative's PTX, which its driver assembles."""

    def has(self, feature: Feature) -> bool:
        return _has(self.number, feature)

    def shared_for_each(self, blocks: int) -> int:
        """The most shared memory with which so many blocks share a multiprocessor."""
        return (self.shared_bytes + RESERVED_SHARED_BYTES) // blocks - RESERVED_SHARED_BYTES

    def runs_code_of(self, other: chips.Chip) -> bool:
        if not isinstance(other, Chip) or other.number > self.number:
            return False
        return all(self.has(feature) for feature in _SPECIFIC if other.has(feature))

    def instructions(self) -> Sequence[MatrixInstruction]:
        from tritium.backends.nvidia.instructions import instructions_of

        return instructions_of(self)

    @property
    def is_specific(self) -> bool:
        """Whether its code runs on no later chip."""
        return any(map(self.has, _SPECIFIC))

    @property
    def processor(self) -> str:
        return f"sm_{self.relative if self.is_unknown else self.number}{'a' * self.is_specific}"

    def is_in(self, ptx: int) -> bool:
        """Whether the tools of a version of PTX know this chip."""
        return not self.is_unknown and self.first_ptx <= ptx <= (self.last_ptx or ptx)


def _has(number: int, feature: Feature) -> bool:
    return number in _ONLY[feature] if feature in _ONLY else number >= _SINCE[feature]


def _row(number: int, shared_kib: int, *rest: Any, **named: Any) -> Chip:
    named |= {"async_copy_bytes": (4, 8, 16) if _has(number, "cp.async") else (), "spare_registers": 24}
    named["joins_writes"] = False
    named["splits_computed_operands"] = number >= 120  # Their large dots have no instruction but `mma.sync`.
    named["spaces"] = ((TENSOR_MEMORY, 512 * COLUMN_BYTES),) * _has(number, "tcgen05")
    return Chip(number, *rest, target=f"cuda:{number}", shared_bytes=shared_kib << 10, **named)


CHIPS = {
    chip.number: chip
    for chip in [
        _row(70, 96, 2048, 80, 80, (1024, 128), last_ptx=88),
        _row(72, 96, 2048, 80, 80, (1024, 128), last_ptx=88),
        _row(75, 64, 1024, 80, 80, (1024, 128)),
        _row(80, 163, 2048, 80, 80, (2048, 128)),
        _row(86, 99, 1536, 80, 80),
        _row(87, 163, 1536, 80, 80),
        _row(88, 99, 1536, 90, 90, relative=86),
        _row(89, 99, 1536, 80, 84),
        _row(90, 227, 2048, 80, 84, (4096, 256)),
        _row(100, 227, 2048, 86, 87, (8192, 256)),
        _row(101, 227, 1536, 86, 88, last_ptx=88),  # CUDA 13 calls it 110.
        _row(103, 227, 2048, 88, 88, relative=100),
        _row(107, 227, 1024, 94, 94, relative=100),
        _row(110, 227, 1536, 90, 90, relative=101),
        _row(120, 99, 1536, 87, 87),
        _row(121, 99, 1536, 88, 88, relative=120),
    ]
}


@functools.cache
def _unknown(number: int) -> Chip:
    """It has the least shared memory of any recent chip, and nothing that a later one may drop."""
    older = CHIPS[120 if number > 120 else 100]
    named: dict[str, Any] = {"target": f"cuda:{number}", "shared_bytes": CHIPS[120].shared_bytes, "spaces": ()}
    return replace(older, number=number, relative=older.number, is_unknown=True, **named)


def find_chip(number: int | str) -> Chip | None:
    is_new = isinstance(number, int) and number >= _FIRST_UNKNOWN and number not in CHIPS
    return _unknown(int(number)) if is_new else CHIPS.get(cast(int, number))


def chip_numbered(number: int | str) -> Chip:
    chip = find_chip(number)
    if chip is None:
        choices = ", ".join(f"cuda:{known}" for known in CHIPS)
        raise ValueError(f"unknown NVIDIA target cuda:{number}; the choices are {choices}, and any later chip")
    return chip


def chip_of(module: Module) -> Chip:
    from tritium.ir.gpu.ttg import KernelInfo

    chip = KernelInfo.of(module).chip
    module.require(isinstance(chip, Chip), f"is for {chip.target}, which is no NVIDIA chip")
    return cast(Chip, chip)


def chip_for(capability: int, shared_bytes: int) -> Chip | None:
    """A device's own row. If that asks too much shared memory of a new device, the latest whose PTX it can run."""
    older = [c for c in CHIPS.values() if c.number < capability and not (c.is_specific or c.last_ptx)]
    rows = filter(None, [find_chip(capability), *reversed(older)])
    return CHIPS.get(capability) or next((chip for chip in rows if chip.shared_bytes <= shared_bytes), None)
