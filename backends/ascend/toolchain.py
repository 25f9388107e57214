"""Runs Huawei's compiler. `bishengir-compile` plans memory and synchronisation, and CANN's `hivmc` makes a binary."""

from __future__ import annotations

import functools
import importlib.util
import math
import os
import re
import shutil
import signal
import subprocess
import tempfile
from collections.abc import Iterator, Sequence
from contextlib import contextmanager
from pathlib import Path
from typing import NamedTuple

from tritium.backends import Compilation
from tritium.backends.ascend.attributes import unquoted
from tritium.backends.ascend.chips import CHIPS, COMPILED_AS
from tritium.backends.ascend.options import AscendOptions
from tritium.backends.ascend.switches import switches
from tritium.errors import AssemblerError, MissingTool, OutOfResources

_COMPILER = "bishengir-compile"
_PATIENCE = 900
"""In seconds. The compiler has been seen to run on and on over long chains of slices."""
_OVERFLOW = re.compile(r"(\w+) overflow, requires (\d+) bits while (\d+) bits available")
_MAY_MULTIBUFFER = re.compile(r'scf\.(for|while)|hivm\.multi_buffer|mix_mode = "mix"')
"""Buffers are doubled only in loops. In a kernel that uses the cube unit, the compiler makes some of its own."""
_LARGE_TILE = 8192
"""In elements. Such a kernel is first tried without multibuffering: the compiler plans 20 times before it gives up."""
_BUFFER_NAMES = {"ub": "the unified buffer", "cbuf": "the L1 buffer", "cc": "the L0C buffer"}
_NOISE = re.compile(
    r"hivmc|Executing:|Failed to run|^\[hivm-|^$|^ *#?\d+ .*0x|^PLEASE submit|^Stack dump|Program arguments:"
)


class BufferOverflow(OutOfResources):
    """A kernel's tiles do not fit on the chip."""

    def __init__(self, required: int, limit: int, name: str, largest: Sequence[str] = ()) -> None:
        super().__init__(required, limit, name)
        self.largest = list(largest)

    def __str__(self) -> str:
        lines = [
            f"even without multibuffering, the kernel needs {self.required} bytes of {self.name} but has {self.limit}"
        ]
        return "\n".join([*lines, *self.largest, "hint: use smaller blocks, or loop over parts of them"])


class Build(NamedTuple):
    planned: str | None
    """The IR that `hivmc` gets, with its buffers placed and its pipes synchronised."""
    binary: bytes | None
    log: str

    @property
    def overflow(self) -> tuple[int, int, str] | None:
        """The bytes needed and the bytes there are, of a buffer that is too small."""
        found = None if self.planned else _OVERFLOW.search(self.log)
        return found and (int(found[2]) // 8, int(found[3]) // 8, _BUFFER_NAMES.get(found[1], found[1]))

    @property
    def complaint(self) -> str:
        """What the log says of a failure."""
        outcome = "crashed on" if "Stack dump:" in self.log else "refused"
        lines = [line for line in self.log.splitlines() if not _NOISE.search(line)]
        return "\n".join([f"{_COMPILER} {outcome} the kernel", *lines[:30]])


def _search_path() -> str:
    """PATH, and after it the programs of the `ascendnpu-ir` package."""
    package = importlib.util.find_spec("ascendnpuir")
    folders = [os.path.join(folder, "bin") for folder in package and package.submodule_search_locations or ()]
    return os.pathsep.join([os.environ.get("PATH", ""), *folders])


def find_compiler() -> str | None:
    return shutil.which(_COMPILER, path=_search_path())


def find_back_end() -> str | None:
    return shutil.which("hivmc", path=_search_path()) or shutil.which("hivmc-a5", path=_search_path())


def fingerprint() -> str:
    """Changes when the compiler does."""
    compiler = find_compiler()
    return f"{compiler}:{os.stat(compiler).st_mtime_ns}" if compiler else ""


def is_consulted() -> bool:
    """Whether the compiler is asked if it accepts a kernel even when no binary is wanted."""
    return not switches.skip_compiler and find_compiler() is not None


@contextmanager
def _mortal_group() -> Iterator[int]:
    """A process group that ends with the block, or with this process, even if that is killed.

    Its leader waits for a pipe from here to close. It is a group because the compiler starts further programs.
    """
    with subprocess.Popen("read _; kill -KILL 0", shell=True, stdin=subprocess.PIPE, process_group=0) as leader:
        try:
            yield leader.pid
        finally:
            os.killpg(leader.pid, signal.SIGKILL)


@functools.lru_cache(maxsize=32)
def run(text: str, flags: tuple[str, ...]) -> Build:
    """Recent answers are kept: the search for tiles that fit, and then two stages, ask the same."""
    compiler = find_compiler()
    if compiler is None:
        raise MissingTool(f"{_COMPILER} is not on PATH; install CANN, or `pip install tritium[ascend]`")
    with tempfile.TemporaryDirectory(prefix="tritium-") as name:
        folder = Path(name)
        (folder / "kernel.mlir").write_text(text)
        command = [compiler, "kernel.mlir", *flags, f"--save-temps={folder}", "-o", "kernel"]
        with _mortal_group() as group:
            try:
                process = subprocess.run(
                    command,
                    cwd=folder,
                    env=os.environ | {"PATH": _search_path(), "LLVM_DISABLE_SYMBOLIZATION": "1"},
                    stdin=subprocess.DEVNULL,
                    stdout=subprocess.PIPE,
                    stderr=subprocess.STDOUT,
                    timeout=_PATIENCE,
                    process_group=group,
                )
            except subprocess.TimeoutExpired:
                raise AssemblerError(f"{_COMPILER} did not finish in {_PATIENCE} s; try smaller blocks") from None
        planned, image = folder / "module.hivm.opt.mlir", folder / "kernel.o"
        return Build(
            planned.read_text() if planned.exists() else None,
            image.read_bytes() if image.exists() and not process.returncode else None,
            process.stdout.decode(errors="replace"),
        )


def simd_flags(chip: str) -> tuple[str, ...]:
    flags = (
        f"--target={COMPILED_AS.get(chip, chip)}",
        "--enable-hfusion-compile=true",
        "--enable-triton-kernel-compile=true",
    )
    return (*flags, "--disable-ffts") if CHIPS[chip].is_950 else flags


def _simt_flags(options: AscendOptions) -> tuple[str, ...]:
    mode = "--enable-hivm-compile=false", "--enable-triton-ir-compile", "--pure-simt", "--threads-per-warp=32"
    sizes = f"--num-warps={options.num_warps}", f"--shared-mem-dynamic-size={options.shared_mem_dynamic_size}"
    return simd_flags(str(options.arch))[0], *mode, *sizes


@functools.cache
def _known_flags(compiler: str, is_950: bool) -> frozenset[str]:
    """Some releases hand the 950 to a second program, which has flags of its own."""
    program = (is_950 and shutil.which(f"{compiler}-a5")) or compiler
    listing = subprocess.run([program, "--help-hidden"], capture_output=True, text=True, errors="replace").stdout
    return frozenset(re.findall(r"^ +(--[\w-]+)", listing, flags=re.M))


def _flags(text: str, options: AscendOptions) -> tuple[str, ...]:
    chip, compiler = str(options.arch), find_compiler()
    wanted = [*options.compiler_flags, *(() if options.enable_fp_fusion else ["--disable-fma"])]
    if re.search(r"hivm\.hir\.custom.*strided<", text):  # The newer pass aborts on a custom op's global memory.
        wanted.append("--enable-legacy-insert-load-store-for-mix-cv")
    known = _known_flags(compiler, CHIPS[chip].is_950) if compiler and wanted else ()
    bitcode = dict.fromkeys(unquoted(path) for path in re.findall(r'hivm\.hir\.custom.*?[{ ]bitcode = "([^"]*)"', text))
    return (
        *(_simt_flags(options) if options.compile_mode == "simt" else simd_flags(chip)),
        *(flag for flag in wanted if flag.partition("=")[0] in known),
        *(f"--link-aicore-bitcode={path}" for path in bitcode),
    )


def _has_large_tiles(text: str) -> bool:
    shapes = set(re.findall(r"tensor<((?:\d+x)+)", text))
    return any(math.prod(map(int, shape.split("x")[:-1])) >= _LARGE_TILE for shape in shapes)


def attempt(text: str, options: AscendOptions) -> Build:
    """What the compiler makes of a kernel: with multibuffering if that works, and otherwise without."""

    def ask(source: str, doubles: bool) -> Build:
        return run(source, (*_flags(text, options), f"--enable-auto-multi-buffer={str(doubles).lower()}"))

    if not _MAY_MULTIBUFFER.search(text):
        return ask(text, options.multibuffer)
    plain = functools.partial(ask, re.sub(r".*annotation\.mark.*hivm\.multi_buffer.*", "", text), False)
    if _has_large_tiles(text) and plain().overflow:
        return plain()
    wanted = ask(text, options.multibuffer)
    return wanted if wanted.planned else plain()


def build(text: str, compilation: Compilation[AscendOptions]) -> Build:
    """Compiles as far as the installed tools go."""
    result = attempt(text, compilation.options)
    if result.overflow:
        raise BufferOverflow(*result.overflow, compilation.metadata.get("largest_tiles", ()))
    if result.planned is None:
        raise AssemblerError(compilation.metadata.get("failure") or result.complaint)
    return result


def binary(text: str, compilation: Compilation[AscendOptions]) -> bytes:
    result = build(text, compilation)
    if result.binary is not None:
        return result.binary
    if not find_back_end():
        raise MissingTool("hivmc, which makes an Ascend binary, is not on PATH; it comes with Huawei's CANN toolkit")
    raise AssemblerError(f"hivmc refused the kernel:\n{result.log}")


def reported(planned: str, what: str) -> int:
    """A number that the compiler leaves for the launcher, as a host function that returns a constant."""
    if f"_infer_{what}_function(" not in planned:
        return 0
    function = re.search(rf"@\w+_infer_{what}_function\(.*\n.*constant[ (](\d+)", planned)
    if function is None:
        raise AssemblerError(f"{_COMPILER} gives no constant for the kernel's {what.replace('_', ' ')}")
    return int(function[1])
