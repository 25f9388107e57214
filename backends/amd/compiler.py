"""The compiling half of the AMD backend. A cache hit needs only this file; the stages import the rest."""

from __future__ import annotations

import importlib
import os
import re
from collections.abc import Callable, Mapping, Sequence
from typing import TYPE_CHECKING, Any

from tritium.backends import Backend, Compilation, GPUTarget, Stage
from tritium.backends.amd import rocm
from tritium.backends.amd.chips import chip_named
from tritium.backends.amd.options import AmdOptions, switches
from tritium.backends.plain import checking_own_guards

if TYPE_CHECKING:
    from tritium.ir.tile.size import Quota

_CAPABILITIES = frozenset(
    "fp64 fp8 dot dot_int8 dot_fp8 dot_fp64 dot_scaled atomics atomics_16bit atomics_64bit print assert libdevice "
    "raw_pointers concurrent_programs".split()
)
_USAGE = {"vgpr_count": "vector registers", "sgpr_count": "scalar registers", "vgpr_spill_count": "spilled registers"}


def _lazy(stage: str) -> Callable[[Any, Compilation[AmdOptions]], Any]:
    return lambda *arguments: getattr(importlib.import_module("tritium.backends.amd.pipeline"), stage)(*arguments)


class AmdBackend(Backend[AmdOptions]):
    options_type = AmdOptions
    plain_options = {"buffer_accesses": False, "guess_alignment": 0, "narrow_strides": False}
    reserved_names = r"_GLOBAL_OFFSET_TABLE_|_DYNAMIC|__oc(ml|kl|lc)_\w+"  # The linker's, and the device libraries'.

    def __init__(self, target: GPUTarget) -> None:
        super().__init__(target)
        self.chip = chip_named(str(target.arch))
        if target.warp_size != self.chip.lanes:
            raise ValueError(f"{self.chip.name} runs waves of {self.chip.lanes} lanes, not {target.warp_size}")

    @classmethod
    def parse_target(cls, name: str, arch: str) -> GPUTarget:
        chip = chip_named(arch)
        return GPUTarget(name, chip.name, chip.lanes)

    def default_options(self) -> dict[str, Any]:
        return {
            "buffer_accesses": switches.use_buffer_ops,
            "direct_copies": switches.use_async_copy,
            "ping_pong": switches.use_block_pingpong is not False,
        }

    @property
    def capabilities(self) -> frozenset[str]:
        return _CAPABILITIES

    def stages(self) -> Sequence[Stage]:
        # Each of the last two runs LLVM's code generator. A GPU needs only one of them, and a simulator the other.
        return [
            Stage("ttgir", checking_own_guards(_lazy("make_ttgir")), "ir"),
            Stage("llir", _lazy("make_llir")),
            Stage("amdgcn", _lazy("make_amdgcn"), tool=True),
            Stage("hsaco", _lazy("make_hsaco"), "bytes", tool=True, source="llir"),
        ]

    def quota(self, options: AmdOptions) -> Quota:
        from tritium.ir.gpu.size import ThreadQuota

        return ThreadQuota(self.chip, options.num_warps)

    def hash(self) -> str:
        libraries = [f"{path}@{os.stat(path).st_mtime_ns}" for path in rocm.device_libraries()]
        # The keys of version 1's tuning results have this text, so a later switch shows only when it is changed.
        chosen = zip(("buffers", "direct copies", "ping-pong"), self.default_options().values(), strict=True)
        return ",".join(libraries + [f"no {name}" for name, is_on in chosen if is_on is False])

    def describe(self, compilation: Compilation[AmdOptions], asm: Mapping[str, Any]) -> dict[str, str]:
        from tritium.backends.amd.toolchain import is_oversized

        assembly = asm["amdgcn"]
        facts = {label: re.findall(rf"\.{key}: +(\d+)", assembly)[0] for key, label in _USAGE.items()}
        if is_oversized(asm["llir"]):
            facts["optimisation"] = "LLVM runs at -O0, as one tile overflows the registers; use more warps"
        return facts | {"waves per SIMD": re.findall(r"; Occupancy: (.*)", assembly)[0]}
