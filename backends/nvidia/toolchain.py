"""LLVM IR to PTX, with llvmlite and libdevice, and PTX to a cubin, with ptxas."""

from __future__ import annotations

import functools
import os
import re
import shlex
from collections.abc import Sequence
from pathlib import Path
from typing import NamedTuple

from tritium import knobs
from tritium.backends.nvidia.chips import Chip, chip_numbered
from tritium.backends.nvidia.switches import switches
from tritium.backends.nvidia.toolkit import INSTALL, Release, choose_ptxas, find_libdevice, find_tool
from tritium.errors import AssemblerError, MissingTool

_SYSTEM_CALLS = ("vprintf", "__assertfail", "__nvvm_reflect")
_LARGE_PAGES = f"glibc.malloc.hugetlb=1:glibc.malloc.top_pad={64 << 20}"
"""Otherwise a fifth of ptxas's time on a small kernel goes to growing its heap."""
_VERSION = re.compile(r"^[ \t]*\.version[ \t]+(\d+)\.(\d)", re.MULTILINE)
_FOREIGN_PTX = 87
"""The version for code that is not ours, which may use any instruction. Every LLVM that we take knows it."""
_MANY_BRANCHES = 1500
"""Beyond these, CodeGenPrepare, whose time grows as their square, takes seconds."""
_USAGE = re.compile(r"(?P<spilled>\d+) bytes spill stores.*\n.*Used (?P<registers>\d+) registers")
_FEW_SPILLED_BYTES, _FEW_REGISTERS = 256, 56
_LONG_PTX = 30_000
"""Statements beyond which ptxas runs at -O1. At -O3 it takes 10 s over 13,000 that spill, and grows as their square."""
_MANY_LOOPS = 500
"""Likewise. At -O3 it unrolls them, and takes 18 s over 1,000 short ones."""


class Assembled(NamedTuple):
    cubin: bytes
    log: str
    """What ptxas says of its registers and spills."""


def with_version(ptx: str, version: int) -> str:
    """The same code, declared to be of another version. A tool refuses any later than its own unread, and under its
    own it takes every instruction that it knows."""
    return _VERSION.sub(f".version {version // 10}.{version % 10}", ptx, count=1)


@functools.cache
def _libdevice(path: str) -> bytes:
    return Path(path).read_bytes()


def to_ptx(llir: str, arch: int, extern_libs: Sequence[tuple[str, str]] = (), ptx_version: int | None = None) -> str:
    """PTX that depends on no installed tool: of the oldest version that has our instructions for the chip."""
    from tritium.backends.nvidia.lowering import errata, llvm20
    from tritium.backends.nvidia.lowering.inline_asm import INLINE_PTX
    from tritium.backends.nvidia.lowering.thread import TRIPLE, UNCHECKED
    from tritium.ir.llvm import bitcode, codegen, libraries

    chip, is_unchecked = chip_numbered(arch), f"!{UNCHECKED} =" in llir
    known = chip_numbered(chip.relative or arch)
    processor = f"sm_{known.number}{'a' * chip.is_specific}"
    level = max(known.first_ptx, min(ptx_version or _FOREIGN_PTX, _FOREIGN_PTX) * bool(is_unchecked or extern_libs))
    machine = codegen.Machine(TRIPLE, processor, f"+ptx{level}")
    paths = [path for name, path in extern_libs if name != "libdevice"]
    path = dict(extern_libs).get("libdevice")

    def from_libdevice(symbols: frozenset[str]) -> bytes:
        found = path or find_libdevice()
        if found is None or not os.path.isfile(found):
            raise MissingTool(f"this kernel needs NVIDIA's libdevice for {min(symbols)}: {INSTALL}")
        return bitcode.excerpt(_libdevice(found), symbols)

    if not paths and (path is None or path.endswith(".bc")):  # Only libdevice can define them, and as bitcode.
        llir = libraries.limit_inlining(llir, "__nv_", from_libdevice)
    program = codegen.Program(llvm20.respell(llir) if codegen.is_llvm_20() else llir, machine)

    def missing() -> frozenset[str]:
        return frozenset(program.undefined()).difference(_SYSTEM_CALLS)

    is_unchecked |= libraries.link(program, paths)
    if path and not all(symbol.startswith("__nv_") for symbol in missing()):
        is_unchecked |= libraries.link(program, [path])
    if any(symbol.startswith("__nv_") for symbol in missing()):
        program.link([from_libdevice(missing())])
    libraries.require(missing(), paths)
    program.optimize()
    options = codegen.gpu_options(llir) + ("-disable-cgp",) * (llir.count("\n  br ") > _MANY_BRANCHES)
    machine = machine._replace(options=options)
    is_apart = is_unchecked or machine.options
    ptx = codegen.generate(str(program), machine, isolated=True) if is_apart else program.assembly()
    version = ptx_version or max(chip.ptx, level, _FOREIGN_PTX * (f"!{INLINE_PTX} =" in llir))
    ptx = with_version(ptx, version).replace(f".target {processor}", f".target {chip.processor}", 1)
    return errata.steer_round_faults(ptx, arch)


def is_long(ptx: str) -> bool:
    return ptx.count(";") > _LONG_PTX or ptx.count("bra") > _MANY_LOOPS and _count_loops(ptx) > _MANY_LOOPS


def _count_loops(ptx: str) -> int:
    """The blocks to which a later one branches."""
    seen, headers = set[str](), set[str]()
    for label, colon in re.findall(r"(\$L__BB\w+)(:?)", ptx):
        if colon:
            seen.add(label)
        elif label in seen:
            headers.add(label)
    return len(headers)


def to_cubin(ptx: str, arch: int, options: Sequence[str] = ()) -> bytes:
    return assemble(ptx, chip_numbered(arch), options).cubin


def assemble(ptx: str, chip: Chip, options: Sequence[str] = (), driver: Release | None = None) -> Assembled:
    """Runs the ptxas that best suits the code, the chip and the `driver`, if there is one.

    When ptxas sees that a kernel must spill, it may aim at a full multiprocessor instead, and spill nearly everything.
    It is then told that one block is enough, unless the kernel itself limits its registers.
    """
    first = _run_ptxas(ptx, chip, options, driver)
    usage = None if ".maxnreg" in ptx else _USAGE.search(first.log)
    has_given_up = usage and int(usage["spilled"]) > _FEW_SPILLED_BYTES and int(usage["registers"]) <= _FEW_REGISTERS
    return _run_ptxas(ptx, chip, ["--minnctapersm=1", *options], driver) if has_given_up else first


def _run_ptxas(ptx: str, chip: Chip, options: Sequence[str], driver: Release | None) -> Assembled:
    import subprocess
    import tempfile

    header = _VERSION.search(ptx)
    version = int(header[1] + header[2]) if header else chip.ptx
    ptxas = choose_ptxas(chip, version, driver)
    flags = [f"--gpu-name={chip.processor}", "-v", *["-O1"] * is_long(ptx)]
    flags += [*options, *shlex.split(switches.ptxas_options or "")]
    if not knobs.compilation.disable_line_info:
        flags.append("-lineinfo")
    if switches.disable_ptxas_opt:
        flags.append("--opt-level=0")
    with tempfile.TemporaryDirectory(prefix="tritium-") as folder:
        Path(folder, "kernel.ptx").write_text(with_version(ptx, ptxas.release.ptx), encoding="utf-8")
        command = [os.path.abspath(ptxas.path), *flags, "kernel.ptx", "-o", "kernel.cubin"]
        environment = {"GLIBC_TUNABLES": _LARGE_PAGES, **os.environ}
        done = subprocess.run(command, cwd=folder, env=environment, capture_output=True, text=True, errors="replace")
        if done.returncode:
            failure = f"ptxas {' '.join(flags)} ended with status {done.returncode}:\n{done.stderr.strip()}"
            if ptxas.release.ptx < version:
                age = f"{ptxas.path} is of CUDA {ptxas.release}, older than this kernel's PTX"
                raise MissingTool(f"{failure}\n{age}; for a later one, {INSTALL}")
            raise AssemblerError(failure)
        if switches.dump_ptxas_log:
            print(done.stderr, end="")
        return Assembled(Path(folder, "kernel.cubin").read_bytes(), done.stderr)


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
