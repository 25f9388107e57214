"""NVIDIA's targets and stages: `ttgir`, `llir`, `ptx` and `cubin`."""

from __future__ import annotations

import re
from collections.abc import Mapping, Sequence
from typing import TYPE_CHECKING, Any

from tritium import knobs
from tritium.backends import Backend, Compilation, GPUTarget, Stage
from tritium.backends.nvidia import toolkit
from tritium.backends.nvidia.chips import chip_numbered
from tritium.backends.nvidia.options import NvidiaOptions
from tritium.backends.plain import checking_own_guards
from tritium.errors import MissingTool

if TYPE_CHECKING:
    from tritium.backends.nvidia.toolchain import Assembled
    from tritium.ir.core import Module
    from tritium.ir.tile.size import Quota


def _make_ttgir(module: Module, compilation: Compilation[NvidiaOptions]) -> Module:
    from tritium.backends.nvidia.overrides import options_for_layouts
    from tritium.backends.nvidia.passes.registers import keep_resident_blocks
    from tritium.backends.nvidia.pipeline import to_layout_ir
    from tritium.ir.gpu.scheduling.split_sums import LongSum

    options = options_for_layouts(module, compilation)
    module = to_layout_ir(module, chip_numbered(compilation.target.arch), options)
    if module.attrs.pop(LongSum.key, None) is not None:
        compilation.metadata["has_long_sum"] = True
    if options.plain_launch and options.maxnreg is None:
        keep_resident_blocks(module)
    return module


def _make_llir(module: Module, compilation: Compilation[NvidiaOptions]) -> str:
    from tritium.backends.nvidia.lowering.kernel import lower_kernel

    return lower_kernel(module, compilation)


def _make_ptx(llir: str, compilation: Compilation[NvidiaOptions]) -> str:
    from tritium.backends.nvidia.toolchain import to_ptx

    options = compilation.options
    ptx = to_ptx(llir, int(compilation.target.arch), options.extern_libs, options.ptx_version)
    if toolkit.switches.dump_nvptx:
        print(ptx)
    return ptx


def _assemble(ptx: str, compilation: Compilation[NvidiaOptions]) -> Assembled:
    from tritium.backends.nvidia.libcuda import driver_release
    from tritium.backends.nvidia.toolchain import assemble

    options = compilation.options
    flags = [*["--fmad=false"] * (not options.enable_fp_fusion), *options.ptx_options.split()]
    return assemble(ptx, chip_numbered(compilation.target.arch), flags, driver_release())


def _make_cubin(ptx: str, compilation: Compilation[NvidiaOptions]) -> bytes:
    return _assemble(ptx, compilation).cubin


def _make_sass(cubin: bytes, compilation: Compilation[NvidiaOptions]) -> str:
    from tritium.backends.nvidia.toolchain import disassemble

    return disassemble(cubin)


class NvidiaBackend(Backend[NvidiaOptions]):
    options_type = NvidiaOptions
    warp_size = 32
    plain_options = {
        "use_tma": False,
        "persistent": False,
        "add_warps": False,
        "pack_programs": False,
        "guess_alignment": 0,
        "split_sums": False,
    }
    # The words of ptxas's grammar that have no dot or percent sign, the system calls, and its and libdevice's own.
    reserved_names = r"A7|WARP_SZ|function_name|inlined_at|vprintf|__assertfail|__(cuda|cudart|nv|nvvm|internal)_\w+"

    def __init__(self, target: GPUTarget) -> None:
        super().__init__(target)
        self.chip = chip_numbered(target.arch)

    @classmethod
    def parse_target(cls, name: str, arch: str) -> GPUTarget:
        """Also as NVIDIA writes it: `sm_90a`, `compute_90`, `9.0`. The code for a chip always has its own features."""
        number = re.fullmatch(r"(?:sm|compute)?_?(\d+)\.?(\d)[af]?", arch.lower())
        return super().parse_target(name, str(chip_numbered(int(number[1] + number[2]) if number else arch).number))

    def default_options(self) -> dict[str, Any]:
        return {
            "default_dot_input_precision": knobs.language.fp32_default or "tf32",
            "max_num_imprecise_acc_default": 2**30 if self.chip.has("warpgroups") else 0,
        }

    @property
    def capabilities(self) -> frozenset[str]:
        return frozenset(
            "fp64 fp8 dot dot_int8 dot_fp8 dot_fp64 dot_scaled atomics atomics_16bit atomics_64bit print assert "
            "libdevice inline_ptx raw_pointers concurrent_programs split_sums pack_programs".split()
            + ["clusters"] * self.chip.has("clusters")
        )

    def quota(self, options: NvidiaOptions) -> Quota:
        from tritium.ir.gpu.size import ThreadQuota

        return ThreadQuota(self.chip, options.num_warps * options.num_ctas)

    def may_fit(self, compilation: Compilation[NvidiaOptions]) -> bool:
        """Tiles that overflow shared memory also spill, on which ptxas can spend minutes."""
        return compilation.launch is None or compilation.launch.shared_bytes <= self.chip.shared_bytes

    def spreading_options(self, compilation: Compilation[NvidiaOptions]) -> list[Mapping[str, Any]]:
        return [{"split_sums": True}] if "has_long_sum" in compilation.metadata else []

    def stages(self) -> Sequence[Stage]:
        return [
            Stage("ttgir", checking_own_guards(_make_ttgir), "ir"),
            Stage("llir", _make_llir),
            Stage("ptx", _make_ptx),
            Stage("cubin", _make_cubin, "bytes", tool=True),
            Stage("sass", _make_sass, tool=True, listed=False),
        ]

    def hash(self) -> str:
        return toolkit.fingerprint()

    def describe(self, compilation: Compilation[NvidiaOptions], asm: Mapping[str, Any]) -> dict[str, str]:
        from tritium.backends.nvidia.toolchain import is_long

        assert compilation.launch is not None
        try:
            log, threads = _assemble(asm["ptx"], compilation).log, compilation.launch.threads
        except MissingTool:
            return {"registers": "unknown without ptxas"}
        registers, spilled = (
            int(re.findall(pattern, log)[-1]) for pattern in (r"Used (\d+) reg", r"(\d+) bytes spill st")
        )
        limits = {
            "registers": 65536 // (-(-registers // 8) * 8 * threads),
            "shared memory": (self.chip.shared_bytes + 1024) // (compilation.launch.shared_bytes + 1024),
            "threads": self.chip.threads // threads,
        }
        reason = min(limits, key=limits.__getitem__)
        facts = {
            "registers": f"{registers} per thread",
            "spills": f"{spilled} bytes",
            "occupancy": f"{limits[reason]} blocks per multiprocessor, limited by {reason}",
        }
        if is_long(asm["ptx"]) and not re.search(r"-O|--opt-level", compilation.options.ptx_options):
            facts["optimisation"] = 'ptxas runs at -O1, as the kernel is very long; ptx_options="-O3" overrides that'
        return facts
