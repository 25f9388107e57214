"""NVIDIA's targets, options and stages: `ttgir`, `llir`, `ptx` and `cubin`."""

from __future__ import annotations

import re
from collections.abc import Mapping, Sequence
from dataclasses import dataclass
from typing import TYPE_CHECKING, Any, Literal

from tritium import knobs
from tritium.backends import Backend, Compilation, GPUTarget, Options, Stage
from tritium.backends.nvidia import toolchain
from tritium.errors import OutOfResources

if TYPE_CHECKING:
    from tritium.ir.core import Module

_SHARED_KIB = {
    70: 96,
    75: 64,
    80: 163,
    86: 99,
    87: 163,
    89: 99,
    90: 227,
    100: 227,
    103: 227,
    110: 227,
    120: 99,
    121: 99,
}
"""The targets, and the most shared memory of a block (CUDA Programming Guide, "Compute capabilities")."""


def shared_bytes_of(arch: int) -> int:
    return _SHARED_KIB[arch] * 1024


@dataclass(frozen=True)
class NvidiaOptions(Options):
    ptx_version: int | None = None
    ptx_options: str = ""
    use_tma: bool = True  # copy tiles with the tensor copy engine, from a producer warp
    persistent: bool = True  # let one block run several programs where that hides their first loads
    overlap: bool = True  # run the arithmetic between chained products beside the tensor cores
    guess_alignment: Literal[0, 1, 2] = 2  # take a product's rows for whole vectors: never, in loads, in stores too
    add_warps: bool = True  # double `num_warps`, up to 8, if the tiles would spill or the block would run alone
    enable_reflect_ftz: bool = True  # libdevice flushes subnormal numbers

    def __post_init__(self) -> None:
        super().__post_init__()
        if self.num_warps > 32:
            raise OutOfResources(32 * self.num_warps, 1024, "threads")
        if self.num_ctas > 1 and int(self.arch or 90) < 90:
            raise ValueError(f"num_ctas > 1 requires NVIDIA SM90+ (Hopper), but the target is cuda:{self.arch}")


def _make_ttgir(module: Module, compilation: Compilation[NvidiaOptions]) -> Module:
    from tritium.backends.nvidia.pipeline import to_layout_ir

    return to_layout_ir(module, int(compilation.target.arch), compilation.options)


def _make_llir(module: Module, compilation: Compilation[NvidiaOptions]) -> str:
    from tritium.backends.nvidia.lowering.kernel import lower_kernel

    return lower_kernel(module, compilation)


def _make_ptx(llir: str, compilation: Compilation[NvidiaOptions]) -> str:
    options = compilation.options
    return toolchain.to_ptx(llir, int(compilation.target.arch), options.extern_libs, options.ptx_version)


def _ptxas_flags(options: NvidiaOptions) -> list[str]:
    return [*["--fmad=false"] * (not options.enable_fp_fusion), *options.ptx_options.split()]


def _make_cubin(ptx: str, compilation: Compilation[NvidiaOptions]) -> bytes:
    return toolchain.to_cubin(ptx, int(compilation.target.arch), _ptxas_flags(compilation.options))


class NvidiaBackend(Backend[NvidiaOptions]):
    options_type = NvidiaOptions
    warp_size = 32

    def __init__(self, target: GPUTarget) -> None:
        if target.arch not in _SHARED_KIB:
            choices = ", ".join(f"cuda:{arch}" for arch in _SHARED_KIB)
            raise ValueError(f"unknown NVIDIA target {target}; the choices are {choices}")
        super().__init__(target)

    @classmethod
    def parse_target(cls, name: str, arch: str) -> GPUTarget:
        return super().parse_target(name, arch.removeprefix("sm").lstrip("_"))

    def default_options(self) -> dict[str, Any]:
        return {
            "default_dot_input_precision": knobs.language.fp32_default or "tf32",
            "max_num_imprecise_acc_default": 2**30 if self.target.arch == 90 else 0,
        }

    @property
    def capabilities(self) -> frozenset[str]:
        return frozenset(
            "fp64 fp8 dot dot_int8 dot_fp8 dot_fp64 dot_scaled atomics atomics_16bit atomics_64bit print assert "
            "libdevice inline_ptx raw_pointers".split()
            + ["clusters"] * (int(self.target.arch) >= 90)
        )

    def stages(self) -> Sequence[Stage]:
        return [
            Stage("ttgir", _make_ttgir, "ir"),
            Stage("llir", _make_llir),
            Stage("ptx", _make_ptx),
            Stage("cubin", _make_cubin, "bytes", tool=True),
            Stage("sass", lambda cubin, _: toolchain.disassemble(cubin), tool=True, listed=False),
        ]

    def hash(self) -> str:
        return toolchain.fingerprint()

    def describe(self, compilation: Compilation[NvidiaOptions], asm: Mapping[str, Any]) -> dict[str, str]:
        assert compilation.launch is not None
        if toolchain.find_tool("ptxas") is None:
            return {"registers": "unknown without ptxas"}
        arch, threads = int(self.target.arch), compilation.launch.threads
        log = toolchain.assemble(asm["ptx"], arch, _ptxas_flags(compilation.options))[1]
        registers, spilled = (
            int(re.findall(pattern, log)[-1]) for pattern in (r"Used (\d+) reg", r"(\d+) bytes spill st")
        )
        limits = {
            "registers": 65536 // (-(-registers // 8) * 8 * threads),
            "shared memory": (shared_bytes_of(arch) + 1024) // (compilation.launch.shared_bytes + 1024),
            "threads": {75: 1024, 86: 1536, 87: 1536, 89: 1536, 110: 1536, 120: 1536, 121: 1536}.get(arch, 2048)
            // threads,
        }
        reason = min(limits, key=limits.__getitem__)
        return {
            "registers": f"{registers} per thread",
            "spills": f"{spilled} bytes",
            "occupancy": f"{limits[reason]} blocks per multiprocessor, limited by {reason}",
        }
