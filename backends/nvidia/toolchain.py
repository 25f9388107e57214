"""LLVM IR to PTX, with llvmlite and libdevice, and PTX to a cubin, with ptxas."""

from __future__ import annotations

import functools
import glob
import os
import shlex
import sys
from collections.abc import Iterator, Sequence
from pathlib import Path

from tritium import knobs
from tritium.backends.nvidia.switches import switches
from tritium.errors import AssemblerError, MissingTool

_SYSTEM_CALLS = ("vprintf", "__assertfail", "__nvvm_reflect")
_PTX_VERSION = 87
_NEWER_PTX = {103: 88, 110: 90, 121: 88}
_INSTALL = "install it with `pip install 'tritium[nvidia]'`, or set CUDA_HOME to a CUDA toolkit"


def _toolkits() -> Iterator[str]:
    """The folders that are laid out like a CUDA toolkit: the chosen one, NVIDIA's wheels, then the usual places."""
    yield from filter(None, map(os.environ.get, ("CUDA_HOME", "CUDA_PATH")))
    for folder in sys.path:
        yield from (os.path.join(folder, "nvidia", wheel) for wheel in ("cu13", "cuda_nvcc"))
    yield "/usr/local/cuda"
    yield from (os.path.dirname(folder) for folder in os.get_exec_path())
    yield from sorted(glob.glob("/usr/local/cuda-*"), reverse=True)
    yield "/usr/lib/cuda"


@functools.cache
def _find(path: str, chosen: str | None) -> str | None:
    candidates = [chosen] if chosen else (os.path.join(toolkit, path) for toolkit in _toolkits())
    return next(filter(os.path.isfile, candidates), None)


def find_tool(name: str) -> str | None:
    """The path of one of the toolkit's programs: ptxas or nvdisasm."""
    return _find(f"bin/{name}", getattr(switches, f"{name}_path"))


def find_libdevice() -> str | None:
    return _find("nvvm/libdevice/libdevice.10.bc", switches.libdevice_path)


def fingerprint() -> str:
    """Changes when ptxas, libdevice or their switches do. It runs no tool."""
    files = [(path, os.stat(path)) for path in (find_tool("ptxas"), find_libdevice()) if path]
    stamps = [(path, status.st_size, status.st_mtime_ns) for path, status in files]
    return repr((stamps, switches.compiled_values()))


def processor(arch: int) -> str:
    """Hopper's wgmma and `setmaxnreg` exist only in its architecture-specific target."""
    return f"sm_{arch}{'a' * (arch == 90)}"


@functools.cache
def _libdevice(path: str) -> bytes:
    return Path(path).read_bytes()


def _read_library(name: str, path: str) -> bytes | str:
    try:
        return Path(path).read_text() if path.endswith(".ll") else Path(path).read_bytes()
    except OSError as error:
        raise MissingTool(f"cannot read the library {name!r} of `extern_libs`: {error}") from None


def to_ptx(llir: str, arch: int, extern_libs: Sequence[tuple[str, str]] = (), ptx_version: int | None = None) -> str:
    from tritium.backends.nvidia.lowering import errata
    from tritium.backends.nvidia.lowering.thread import TRIPLE, UNCHECKED
    from tritium.ir.core import CompileError
    from tritium.ir.llvm import bitcode, codegen

    machine = codegen.Machine(TRIPLE, processor(arch), f"+ptx{ptx_version or _NEWER_PTX.get(arch, _PTX_VERSION)}")
    program = codegen.Program(llir, machine)

    def missing() -> frozenset[str]:
        return frozenset(program.undefined()).difference(_SYSTEM_CALLS)

    own = [(name, path) for name, path in extern_libs if name != "libdevice"] if missing() else []
    program.link([_read_library(name, path) for name, path in own])
    if any(symbol.startswith("__nv_") for symbol in missing()):
        path = dict(extern_libs).get("libdevice") or find_libdevice()
        if path is None or not os.path.isfile(path):
            raise MissingTool(f"this kernel needs NVIDIA's libdevice for {min(missing())}: {_INSTALL}")
        program.link([bitcode.excerpt(_libdevice(path), missing())])
    if missing():
        hint = "name the bitcode file that defines it with the option extern_libs={name: path}"
        raise CompileError(f"no library defines the function {min(missing())}", hint=hint)
    program.optimize()
    if own or ptx_version or f"!{UNCHECKED} =" in llir:
        ptx = codegen.generate(str(program), machine, isolated=True)
    else:
        ptx = program.assembly()
    return errata.steer_round_faults(ptx, arch)


def to_cubin(ptx: str, arch: int, options: Sequence[str] = ()) -> bytes:
    return assemble(ptx, arch, options)[0]


def assemble(ptx: str, arch: int, options: Sequence[str] = ()) -> tuple[bytes, str]:
    """The cubin, and what ptxas says of its registers and spills."""
    import subprocess
    import tempfile

    ptxas = find_tool("ptxas")
    if ptxas is None:
        raise MissingTool(f"ptxas was not found: {_INSTALL}")
    flags = [f"--gpu-name={processor(arch)}", "-v", *options, *shlex.split(switches.ptxas_options or "")]
    if not knobs.compilation.disable_line_info:
        flags.append("-lineinfo")
    with tempfile.TemporaryDirectory(prefix="tritium-") as folder:
        Path(folder, "kernel.ptx").write_text(ptx, encoding="utf-8")
        command = [os.path.abspath(ptxas), *flags, "kernel.ptx", "-o", "kernel.cubin"]
        done = subprocess.run(command, cwd=folder, capture_output=True, text=True, errors="replace")
        if done.returncode:
            raise AssemblerError(f"ptxas {' '.join(flags)} ended with status {done.returncode}:\n{done.stderr.strip()}")
        if switches.dump_ptxas_log:
            print(done.stderr, end="")
        return Path(folder, "kernel.cubin").read_bytes(), done.stderr


def disassemble(cubin: bytes) -> str:
    import subprocess
    import tempfile

    nvdisasm = find_tool("nvdisasm")
    if nvdisasm is None:
        raise MissingTool("nvdisasm was not found: install nvidia-cuda-nvdisasm, or set CUDA_HOME to a CUDA toolkit")
    with tempfile.NamedTemporaryFile(suffix=".cubin", buffering=0) as file:
        file.write(cubin)
        done = subprocess.run([nvdisasm, "--print-code", file.name], capture_output=True, text=True)
    if done.returncode:
        raise AssemblerError(f"nvdisasm ended with status {done.returncode}:\n{done.stderr.strip()}")
    return done.stdout
