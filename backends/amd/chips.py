"""The chips that this backend compiles for, and how they differ."""

from __future__ import annotations

from collections.abc import Sequence
from dataclasses import dataclass
from typing import TYPE_CHECKING, Any, Literal, cast

from tritium.backends.launch import Launch
from tritium.errors import OutOfResources
from tritium.ir.gpu import chips

if TYPE_CHECKING:
    from tritium.backends.amd.matrix import Row
    from tritium.ir.core import Module

MAX_THREADS = 1024

Feature = Literal[
    "unified_registers",  # An MFMA's accumulator may lie in ordinary registers.
    "packed_f32",
    "wide_mfma",  # Of fp64, and of bf16 at the depth of fp16.
    "preloaded_arguments",  # The firmware puts the first arguments in scalar registers before a wave starts.
    "deep_int8_mfma",
    "xf32_mfma",
    "deep_mfma",  # Twice the depth for every narrow type, and block scales.
    "lane_swaps",
    "transposing_reads",
    "bfloat_conversion",
    "ieee_extrema",  # A minimum and a maximum that keep NaNs.
    "wmma",
    "replicated_factors",  # Both halves of a wave hold the whole of each factor of a WMMA.
    "split_counters",  # Each kind of access has a wait instruction of its own.
]


@dataclass(frozen=True)
class Chip(chips.Chip):
    name: str
    family: str
    lds_banks: int
    fp8: str | None
    """The 8-bit floats that it converts and multiplies: "fnuz" or "ocp"."""
    features: frozenset[Feature]
    direct_copy_bytes: tuple[int, ...]
    """The sizes in which a lane can load from global memory straight to LDS, the largest first."""

    def has(self, feature: Feature) -> bool:
        return feature in self.features

    @property
    def is_cdna(self) -> bool:
        return self.family.startswith("CDNA")

    @property
    def streaming_policy(self) -> int:
        """The cache bits of a buffer access whose data will not be used again."""
        return 1 if self.family == "RDNA 4" else 2

    @property
    def isa_version(self) -> int:
        """As the device libraries number it."""
        return int(self.name[3:-2]) * 1000 + int(self.name[-2], 16) * 100 + int(self.name[-1], 16)

    def runs_code_of(self, other: chips.Chip) -> bool:
        return isinstance(other, Chip) and other.family == self.family

    def instructions(self) -> Sequence[Row]:
        from tritium.backends.amd.matrix import instructions

        return tuple(instructions(self).values())

    def registers(self, waves: int) -> int:
        """The most vector registers that a thread of a workgroup can have. On CDNA, four SIMDs have 512 each."""
        return 512 // max(1, waves // 4) if self.is_cdna else 256

    def check_resources(self, launch: Launch) -> None:
        if launch.shared_bytes > self.shared_bytes:
            raise OutOfResources(launch.shared_bytes, self.shared_bytes, "shared memory")
        if launch.threads > MAX_THREADS:
            raise OutOfResources(launch.threads, MAX_THREADS, "threads")


def _family(
    family: str, names: str, lds_kib: int, banks: int, fp8: str | None, copies: tuple[int, ...], *features: Feature
) -> list[Chip]:
    shared: dict[str, Any] = {"lanes": 64 if family.startswith("CDNA") else 32, "shared_bytes": lds_kib << 10}
    shared["conversions_synchronise"] = True
    return [
        Chip(name, family, banks, fp8, frozenset(features), copies, target=f"hip:{name}", **shared)
        for name in names.split()
    ]


_CDNA_2: tuple[Feature, ...] = "unified_registers", "packed_f32", "wide_mfma"
_CDNA_3: tuple[Feature, ...] = *_CDNA_2, "preloaded_arguments", "deep_int8_mfma"
_CDNA_4: tuple[Feature, ...] = *_CDNA_3, "deep_mfma", "lane_swaps", "transposing_reads", "bfloat_conversion"

CHIPS = {
    chip.name: chip
    for chip in [
        *_family("CDNA 1", "gfx908", 64, 32, None, (4,)),
        *_family("CDNA 2", "gfx90a", 64, 32, None, (4,), *_CDNA_2),
        *_family("CDNA 3", "gfx942", 64, 32, "fnuz", (4,), *_CDNA_3, "xf32_mfma"),
        *_family("CDNA 4", "gfx950", 160, 64, "ocp", (16, 4), *_CDNA_4, "ieee_extrema"),
        *_family("RDNA 2", "gfx1030", 64, 32, None, ()),
        *_family("RDNA 3", "gfx1100 gfx1101 gfx1102 gfx1103", 64, 32, None, (), "wmma", "replicated_factors"),
        *_family("RDNA 3.5", "gfx1150 gfx1151 gfx1152 gfx1153", 64, 32, None, (), "wmma", "replicated_factors"),
        *_family("RDNA 4", "gfx1200 gfx1201", 64, 32, "ocp", (), "wmma", "split_counters"),
    ]
}

FAMILIES = list({chip.family: name for name, chip in reversed(CHIPS.items())}.values())[::-1]
"""The first chip of each family. The others get the same instructions."""


def chip_named(name: str) -> Chip:
    """Features, as in `gfx942:sramecc+:xnack-`, are ignored: the code runs with any."""
    name = name.partition(":")[0].lower()
    if name not in CHIPS:
        raise ValueError(f"unknown AMD architecture {name!r}; the choices are {', '.join(CHIPS)}")
    return CHIPS[name]


def chip_of(module: Module) -> Chip:
    from tritium.ir.gpu.ttg import KernelInfo

    chip = KernelInfo.of(module).chip
    module.require(isinstance(chip, Chip), f"is for {chip.target}, which is no AMD chip")
    return cast(Chip, chip)
