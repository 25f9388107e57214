"""The stages of an Ascend compilation: npuir, ttadapter, hivm, npubin."""

from __future__ import annotations

from collections.abc import Mapping, Sequence
from typing import TYPE_CHECKING, Any

from tritium.backends import Backend, Compilation, GPUTarget, Stage
from tritium.backends.ascend.chips import CHIPS
from tritium.backends.ascend.options import AscendOptions, in_own_terms
from tritium.backends.ascend.switches import switches

if TYPE_CHECKING:
    from tritium.ir.tile.size import Quota


class AscendBackend(Backend[AscendOptions]):
    options_type = AscendOptions
    reserved_names = r"triton_(print|assert|cum|flip|gather|sort)\w*|__hmf_\w+"  # Huawei's compiler knows these.

    @classmethod
    def parse_target(cls, name: str, arch: str) -> GPUTarget:
        for chip in CHIPS:
            if chip.lower() in (arch.lower(), f"ascend{arch.lower()}"):
                return super().parse_target(name, chip)
        raise ValueError(f"the chips are {', '.join(CHIPS)}")

    def parse_options(self, given: Mapping[str, Any]) -> AscendOptions:
        return super().parse_options(in_own_terms(given))

    @property
    def capabilities(self) -> frozenset[str]:
        atomics = {"atomics", "atomics_16bit", "atomics_64bit"}
        dots = {"dot", "dot_int8", "dot_fp8", "dot_scaled"}
        return frozenset({"fp8", "fp64", "print", "assert", "libdevice", "raw_pointers", *dots, *atomics})

    def stages(self) -> Sequence[Stage]:
        from tritium.backends.ascend import stages, toolchain

        return [
            Stage("npuir", stages.prepare, "ir"),
            Stage("ttadapter", stages.write),
            Stage("hivm", lambda text, compilation: toolchain.build(text, compilation).planned, tool=True),
            Stage("npubin", toolchain.binary, "bytes", tool=True, source="ttadapter"),
        ]

    def quota(self, options: AscendOptions) -> Quota:
        from tritium.backends.ascend.passes.signature import AccessQuota

        return AccessQuota()

    def hash(self) -> str:
        from tritium.backends.ascend import toolchain

        # The keys of version 1's tuning results have this text, so a later switch shows only when it is changed.
        return toolchain.fingerprint() + ":unconsulted" * switches.skip_compiler

    def describe(self, compilation: Compilation[AscendOptions], asm: Mapping[str, Any]) -> dict[str, str]:
        ways = {"box": "one strided copy", "rows": "a copy for each row", "elements": "element by element"}
        return {f"{op} at {place}": ways[path] for place, op, path in compilation.metadata.get("accesses", ())}
