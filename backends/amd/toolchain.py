"""From LLVM IR to assembly and to a code object: the device libraries, LLVM and the linker."""

from __future__ import annotations

import functools
import re
import subprocess
import tempfile
from collections.abc import Mapping, Sequence
from pathlib import Path
from typing import Literal

import llvmlite.binding as llvm

from tritium.backends.amd import llvm20, rocm
from tritium.backends.amd.chips import Chip
from tritium.backends.amd.errata import follow_traps, hide_wide_ors, widen_divisions
from tritium.errors import AssemblerError, MissingTool, OutOfResources
from tritium.ir.core import CompileError
from tritium.ir.llvm import libraries
from tritium.ir.llvm.codegen import Machine, Program, generate_apart, gpu_options, is_llvm_20, version

TRIPLE = "amdgcn-amd-amdhsa"
UNCHECKED = "tritium.unchecked"
"""Named metadata: the module calls an intrinsic that the user chose, and which the chip may lack."""
OVERSIZED = "tritium.oversized"
"""Named metadata: a single tile overflows a thread's registers, so the kernel lives in memory whatever LLVM does."""
OVERSIZED_REGISTERS = 512
_MANY_STORES = 600
"""The scheduler that follows register allocation takes 3 s over 800 stores in a row, and grows faster than that."""
_MANY_INSTRUCTIONS = 12_000
"""Over 17,000 with MFMAs that spill, the allocator spends 37 s on choosing which values to evict."""
_NO_EVICTIONS = "-regalloc-eviction-max-interference-cutoff=1"
_PLAIN_ACCUMULATORS = "-amdgpu-mfma-vgpr-form=true"
"""Accumulators stay in the registers that arithmetic can reach, unless those run out."""
_FRAME_OVERFLOW = re.compile(r"stack frame size \((\d+)\) exceeds limit \((\d+)\)")

Kind = Literal["assembly", "object"]


@functools.cache
def machine_for(chip: Chip) -> Machine:
    llvm.set_option("tritium", _PLAIN_ACCUMULATORS)
    # LLVM's use of half registers on RDNA is young, and costs moves around matrix instructions.
    features = ["-real-true16"] * (not chip.is_cdna)
    # LLVM would merge narrow reads of LDS into misaligned ones, which depend on a mode that the driver sets.
    features.append("-unaligned-access-mode")
    return Machine(TRIPLE, chip.name, ",".join(features), level=3, relocation="pic", verbose=True)


def is_oversized(llir: str) -> bool:
    return f"!{OVERSIZED} =" in llir


def _machine_of(llir: str, chip: Chip) -> Machine:
    """The chip's machine, without the passes that would stall on this module."""
    machine = machine_for(chip)
    if is_oversized(llir):  # The optimising allocator takes minutes over so many spills, and saves few of them.
        return machine._replace(level=0)
    options = ["-enable-post-misched=false"] * (llir.count("buffer.store") > _MANY_STORES)
    if "amdgcn.mfma" in llir and llir.count("\n  ") > _MANY_INSTRUCTIONS:
        options.append(_NO_EVICTIONS)
    return machine._replace(options=(*options, *gpu_options(llir)))


def _controls(chip: Chip) -> str:
    """The constants that configure the device libraries."""
    constants = {
        "ISA_version": f"i32 {chip.isa_version}",
        "ABI_version": "i32 500",
        "wavefrontsize64": f"i8 {int(chip.lanes == 64)}",
        "wavefrontsize_log2": f"i32 {chip.lanes.bit_length() - 1}",
        "correctly_rounded_sqrt32": "i8 1",
        **dict.fromkeys(("finite_only_opt", "unsafe_math_opt", "daz_opt"), "i8 0"),
    }
    return "\n".join(f"@__oclc_{name} = linkonce_odr hidden addrspace(4) constant {x}" for name, x in constants.items())


def optimize(text: str, chip: Chip, extern_libs: Sequence[tuple[str, str]]) -> str:
    """The `llir` stage. Without the device libraries their functions stay declared, which a simulator can run."""
    program = Program(llvm20.respell(text) if is_llvm_20() else text, machine_for(chip))
    paths = [path for name, path in extern_libs if name not in ("libdevice", "ocml", "ockl")]
    is_foreign = libraries.link(program, paths)
    if called := program.undefined():
        _link_device_libraries(program, chip, called, dict(extern_libs))
        libraries.require([name for name in program.undefined() if not name.startswith(("__ocml_", "__ockl_"))], paths)
    llir = follow_traps(hide_wide_ors(str(program.optimize())))
    if is_oversized(llir):
        llir = widen_divisions(llir)
    return f"{llir}!{UNCHECKED} = !{{}}\n" if is_foreign and UNCHECKED not in llir else llir


def _link_device_libraries(program: Program, chip: Chip, called: Sequence[str], chosen: Mapping[str, str]) -> None:
    found = {Path(path).stem: path for path in rocm.device_libraries()} | dict(chosen)
    paths = [found[name] for name in ("ocml", "ockl") if name in found and f"__{name}_" in " ".join(called)]
    if not paths:
        return
    try:
        program.link([*(Path(path).read_bytes() for path in paths), _controls(chip)])
    except (CompileError, OSError) as error:
        raise MissingTool(
            f"LLVM {version()} cannot link {' and '.join(paths)}: {error}\nIf they are of a later LLVM, "
            "upgrade llvmlite, or set HIP_DEVICE_LIB_PATH to the device libraries of an earlier ROCm"
        ) from None


def assemble(llir: str, chip: Chip) -> str:
    """The `amdgcn` stage."""
    return _generate(llir, chip, "assembly").decode()


def link(llir: str, chip: Chip) -> bytes:
    """The `hsaco` stage. llvmlite has no assembler for AMDGPU, so it too starts from LLVM IR."""
    linker, program = rocm.linker(), Program(llir, _machine_of(llir, chip))
    if missing := program.undefined():
        if not missing[0].startswith(("__ocml_", "__ockl_")) or rocm.device_libraries():
            raise AssemblerError(f"the kernel calls {missing[0]}, which none of its libraries defines")
        raise MissingTool(
            f"{missing[0]} is in ROCm's device libraries ({', '.join(rocm.DEVICE_LIBRARIES)}), which are not under "
            f"{' or '.join(rocm.roots())}. Set ROCM_PATH or HIP_DEVICE_LIB_PATH"
        )
    with tempfile.TemporaryDirectory() as folder:
        code, linked = Path(folder, "kernel.o"), Path(folder, "kernel.hsaco")
        code.write_bytes(_generate(llir, chip, "object", program))
        _run([linker, "-shared", "--no-undefined", str(code), "-o", str(linked)])
        return linked.read_bytes()


def _generate(llir: str, chip: Chip, kind: Kind, parsed: Program | None = None) -> bytes:
    """Without evictions, the allocator may find no register for a value that cannot spill. It then gets them back."""
    machine = _machine_of(llir, chip)
    try:
        return _generate_with(machine, llir, kind, parsed)
    except (AssemblerError, CompileError) as error:
        if _NO_EVICTIONS not in machine.options or "ran out of registers" not in str(error):
            raise
    options = tuple(option for option in machine.options if option != _NO_EVICTIONS)
    return _generate_with(machine._replace(options=options), llir, kind, parsed)


def _generate_with(machine: Machine, llir: str, kind: Kind, parsed: Program | None) -> bytes:
    """In another process, if LLVM might end this one: over a user's intrinsic, or spills beyond a thread's scratch."""
    try:
        if _has_inline_assembly(llir):
            return _generate_outside(llir, machine, "obj" if kind == "object" else "asm")
        if machine.options or UNCHECKED in llir or is_oversized(llir):
            return generate_apart(llir, machine._replace(options=(_PLAIN_ACCUMULATORS, *machine.options)), kind)
    except (AssemblerError, CompileError) as error:
        if overflow := _FRAME_OVERFLOW.search(str(error)):
            raise OutOfResources(int(overflow[1]), int(overflow[2]), "scratch memory of a thread") from None
        raise
    program = parsed or Program(llir, machine)
    return program.object() if kind == "object" else program.assembly().encode()


def _has_inline_assembly(llir: str) -> bool:
    """llvmlite would end the process on it. The device libraries have only empty statements, which are harmless."""
    return re.search(r'\bcall [^@"\n]*\basm [a-z ]*"[^"]', llir) is not None


def _generate_outside(llir: str, machine: Machine, kind: str) -> bytes:
    flags = [
        f"-mcpu={machine.cpu}",
        f"-mattr={machine.features}",
        f"-O{machine.level}",
        "-relocation-model=pic",
        _PLAIN_ACCUMULATORS,
        *machine.options,
    ]
    return _run([rocm.code_generator(), *flags, f"-filetype={kind}", "-o", "-"], llir.encode())


def _run(command: list[str], input: bytes = b"") -> bytes:
    done = subprocess.run(command, input=input, capture_output=True)
    if done.returncode:
        raise AssemblerError(f"{command[0]} failed:\n{done.stderr.decode(errors='replace').strip()}")
    return done.stdout
