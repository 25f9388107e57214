"""Compares the AMDGCN of the benchmark kernels with upstream Triton's. It needs no GPU, and measures no time.

python -m benchmarks.amd_code                       # gfx942 and gfx950
python -m benchmarks.amd_code 'matmul*' --arch gfx950
python -m benchmarks.amd_code --aiter ../aiter      # the kernels of ROCm/aiter, with its own configurations

Each cell is Tritium's figure, then upstream's. Both get the first configuration that upstream fits in LDS, with the two
stages that are usual on AMD. Where a compiler has unrolled the main loop, both figures are for the same number of
iterations. Where one has no main loop, the whole kernels are compared.
"""

import argparse
import math
import os
import re
import subprocess
import sys
from collections import defaultdict
from collections.abc import Iterator
from pathlib import Path
from statistics import geometric_mean
from tempfile import TemporaryDirectory
from typing import NamedTuple

from benchmarks.compilers import COMPILERS, compile_launch
from benchmarks.one import select
from benchmarks.workloads import TRITIUM_ONLY, WORKLOADS
from benchmarks.workloads.base import Workload
from tritium.backends.amd.chips import CHIPS
from tritium.backends.amd.simulator.names import canonical

LONGEST_LOOP = 1.1
_ROUNDS = 8  # Enough for the deepest pipeline to fill.
_SLACK = 0.25  # An unrolled loop may merge a few of its loads.
_MATRIX = ("v_mfma", "v_wmma")


class Code(NamedTuple):
    loop: int
    matrix: int
    products: int
    """The multiplications that those matrix instructions do, in units of 1024."""
    barriers: int
    full_waits: int
    """The waits for every load from global memory."""
    in_flight: int
    """The most bytes that a thread is loading at a time."""
    load_bits: int
    store_bits: int
    registers: int
    spills: int

    def shortfalls(self, peer: "Code") -> list[str]:
        checks = {
            "longer loop": self.loop > LONGEST_LOOP * peer.loop,
            "more matrix instructions": self.matrix > peer.matrix,
            "more barriers": self.barriers > peer.barriers,
            "more full waits": self.full_waits > peer.full_waits,
            "less in flight": self.in_flight < peer.in_flight,
            "narrower accesses": self.load_bits < peer.load_bits or self.store_bits < peer.store_bits,
            "spills": self.spills > 0 and peer.spills == 0,
        }
        return [problem for problem, found in checks.items() if found]


def _name(instruction: str) -> str:
    """A wait for loads from global memory is named by how many it leaves."""
    if wait := re.search(r"vmcnt\((\d+)\)|s_wait_loadcnt(_dscnt)? (\w+)", instruction):
        return f"wait {int(wait[1] or wait[3], 0) >> 8 * bool(wait[2])}"
    return canonical(instruction.split()[0])


def _bits(kind: str, name: str) -> int:
    match = re.fullmatch(rf"(?:global|buffer)_{kind}_\w*?(\d+)", name)
    return int(match[1]) if match else 0


def _loaded(instructions: list[str]) -> int:
    return sum(_bits("load", name) for name in instructions)


def _products(instructions: list[str]) -> int:
    shapes = re.findall(r"v_(?:mfma|wmma)\w*?_(\d+)x(\d+)x(\d+)", " ".join(instructions))
    return sum(math.prod(map(int, shape)) for shape in shapes)


def _in_flight(instructions: list[str]) -> int:
    loads, most = list[int](), 0
    for name in instructions:
        if name.startswith("wait"):
            del loads[: max(0, len(loads) - int(name.split()[1]))]
        elif bits := _bits("load", name):
            loads.append(bits // 8)
            most = max(most, sum(loads))
    return most


def _copies(loop: list[str], main: list[str]) -> int:
    """How many times `main` repeats the products and loads of `loop`; 0 if it is no such repetition."""
    if not _products(loop):
        return loop is main
    copies = _products(main) // _products(loop)
    return copies * ((_products(main), _loaded(main)) == (copies * _products(loop), copies * _loaded(loop)))


class Listing:
    """The names of a kernel's instructions.

    The main loop is the innermost with the most matrix instructions, or else the one that loads the most.
    """

    def __init__(self, assembly: str) -> None:
        self.assembly, self.everything = assembly, list[str]()
        loops, innermost = defaultdict[str, list[str]](list), []
        for label, notes, body in re.findall(
            r"^(?:\.L|; %)(BB\w+|bb\.\d+):((?:.*\n)(?: +;.*\n)*)((?:(?!\.LBB|; %bb).*\n)*)", assembly, re.M
        ):
            instructions = [_name(line) for line in re.findall(r"^\t([a-z].*)", body, re.M)]
            self.everything += instructions
            member = re.search(r"in Loop: Header=(\w+)", notes)
            loops[member[1] if member else label] += instructions
            innermost += [label] * ("Inner Loop Header" in notes)
        working = [loops[label] for label in innermost if _products(loops[label]) or _loaded(loops[label])]
        self.loop = max(working, key=lambda loop: (_products(loop), _loaded(loop), len(loop)), default=[])
        self.copies, self.rolled = max(((_copies(loop, self.loop), loop) for loop in working), default=(1, []))
        """If it is unrolled and another loop does the iterations that are left over: how often, and that loop."""

    def measure(self, iterations: int) -> Code:
        """Of the main loop, or with no iterations of the whole kernel."""
        main = self.loop * iterations or self.everything
        barriers = main.count("s_barrier") + main.count("s_barrier_wait")
        waiting = barriers, main.count("wait 0"), _in_flight(self.loop * _ROUNDS if iterations else main)
        widths = (max(_bits(kind, name) for name in self.everything) for kind in ("load", "store"))
        usage = (int(re.findall(rf"\.{key}: +(\d+)", self.assembly)[0]) for key in ("vgpr_count", "vgpr_spill_count"))
        matrix = sum(name.startswith(_MATRIX) for name in main)
        return Code(len(main), matrix, _products(main) // 1024, *waiting, *widths, *usage)


def _iterations(loop: list[str], other: list[str]) -> int:
    """How many of `loop` do the work of one of `other`. Products alone do not tell: waves may repeat each other's."""
    ratios = [int(work(other) / work(loop) + _SLACK) for work in (_products, _loaded) if work(loop)]
    return max(1, min(ratios))


def measure(own_assembly: str, peer_assembly: str) -> tuple[Code, Code]:
    own, peer = Listing(own_assembly), Listing(peer_assembly)
    if not (own.loop and peer.loop):
        return own.measure(0), peer.measure(0)
    mine, theirs = own.copies * _iterations(peer.rolled, own.rolled), peer.copies * _iterations(own.rolled, peer.rolled)
    both = math.lcm(mine, theirs)
    return own.measure(both // mine), peer.measure(both // theirs)


def compare(workload: Workload, arch: str) -> Iterator[tuple[str, Code, Code]]:
    """For each kernel of the workload: its name, Tritium's code and upstream's."""
    for config in workload.configs():
        launches = workload.launches({**config, "num_stages": 2})
        peers = [compile_launch("triton", launch, workload.tensors(), f"hip:{arch}") for launch in launches]
        if all(peer.metadata.shared <= CHIPS[arch].shared_bytes for peer in peers):
            break
    for launch, peer in zip(launches, peers, strict=True):
        own = compile_launch("tritium", launch, workload.tensors(), f"hip:{arch}")
        yield launch.kernel.partition(".")[2], *measure(own.asm["amdgcn"], peer.asm["amdgcn"])


def of_workloads(arch: str, patterns: list[str]) -> Iterator[tuple[str, Code, Code]]:
    for name in select([name for name in WORKLOADS["gpu"] if name not in TRITIUM_ONLY], patterns):
        if name == "matmul_fp8" and CHIPS[arch].fp8 is None:
            continue  # Upstream takes many minutes to compile its emulation of fp8 for such a chip.
        kernels = list(compare(WORKLOADS["gpu"][name], arch))
        yield from ((name if len(kernels) == 1 else f"{name}: {kernel}", own, peer) for kernel, own, peer in kernels)


def of_aiter(checkout: Path, arch: str, patterns: list[str]) -> Iterator[tuple[str, Code, Code]]:
    """Each compiler imports the library in a process of its own."""
    environment = os.environ | {"PYTHONPATH": os.pathsep.join([str(checkout), *sys.path])}
    pattern = " or ".join(pattern.strip("*") or "test" for pattern in patterns)
    with TemporaryDirectory() as own, TemporaryDirectory() as peer:
        for compiler, folder in zip(COMPILERS, (own, peer), strict=True):
            command = [sys.executable, "-m", "tests.outside.assemblies", compiler, arch, folder, pattern]
            subprocess.run(command, env=environment, stdout=subprocess.DEVNULL, check=True)
        distinct = {Path(peer, name).read_text(): name for name in sorted(os.listdir(peer), reverse=True)}
        for name in sorted(distinct.values()):
            yield name, *measure(Path(own, name).read_text(), Path(peer, name).read_text())
        for name in sorted({*os.listdir(own)} - {*os.listdir(peer)}):
            print(f"upstream does not compile {name}", file=sys.stderr)


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__, formatter_class=argparse.RawDescriptionHelpFormatter)
    parser.add_argument("workloads", nargs="*", default=["*"], help="names or glob patterns; for aiter, parts of names")
    parser.add_argument("--arch", nargs="+", choices=CHIPS, default=["gfx942", "gfx950"])
    parser.add_argument("--aiter", type=Path, metavar="FOLDER", help="a checkout of ROCm/aiter")
    args = parser.parse_args()
    for arch in args.arch:
        headings = [arch, *(name.replace("_", " ") for name in Code._fields), "falls short"]
        print(f"\n| {' | '.join(headings)} |\n{'|---' * len(headings)}|")
        ratios, short = [], 0
        rows = of_aiter(args.aiter, arch, args.workloads) if args.aiter else of_workloads(arch, args.workloads)
        for label, own, peer in rows:
            figures = [f"{mine} / {theirs}" for mine, theirs in zip(own, peer, strict=True)]
            print(f"| {' | '.join([label, *figures, ', '.join(own.shortfalls(peer))])} |", flush=True)
            ratios.append(own.loop / peer.loop)
            short += bool(own.shortfalls(peer))
        print(f"\n{short} of {len(ratios)} fall short. The loops are {geometric_mean(ratios):.2f} times as long.")


if __name__ == "__main__":
    main()
