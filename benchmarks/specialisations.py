"""What a long-lived process keeps: compiles and launches ever more specialisations on the CPU backend.

python -m benchmarks.specialisations [--count 100000] [--after cuda:90] [--stencil]

With `--stencil`, LLVM compiles only the first kernel, and each later one is that code with another constant. The
frontend, the caches, the loader and the launcher do all their work.
"""

import argparse
import gc
import struct
import tempfile
import time
from pathlib import Path
from typing import Any

import numpy as np

import tritium
import tritium.language as tl
from tritium import knobs
from tritium.backends import Compilation, Stage, make_backend, parse_target
from tritium.compiler import ASTSource
from tritium.ir.core import Module
from tritium.ir.tile import arith, tt
from tritium.launcher import memo


@tritium.jit
def _put(out: Any, VALUE: tl.constexpr) -> None:
    tl.store(out, VALUE)


def _use_stencil() -> None:
    mark = 0x5A3C6B1D
    first = _put[(1,)](np.zeros(1, np.int32), mark)

    def fill_in(module: Module, compilation: Compilation[Any]) -> bytes:
        (store,) = module.body.find(tt.Store)
        compilation.launch = first.compilation.launch
        return bytes(first.asm["object"]).replace(
            *(struct.pack("i", n) for n in (mark, arith.constant_of(store.value)))
        )

    vars(make_backend(first.compilation.target))["stages"] = lambda: [Stage("object", fill_in, "bytes")]


def _report(count: int) -> None:
    gc.collect()
    status = dict(line.split(":") for line in Path("/proc/self/status").read_text().splitlines())
    megabytes = int(status["RssAnon"].split()[0]) / 1024
    mappings = Path("/proc/self/maps").read_bytes().count(b"\n")
    files = [path.stat().st_blocks for path in Path(knobs.cache.dir).rglob("*")]
    memory = f"{megabytes:8.1f} MiB {mappings:5} mappings {len(list(Path('/proc/self/fd').iterdir())):3} open files"
    print(f"{count:8} kernels {memory}; cache {sum(files) / 2048:6.1f} MiB; {time.process_time():5.0f} s", flush=True)


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--count", type=int, default=100_000)
    parser.add_argument("--kept", type=int, default=memo.MOST_KERNELS, help="a lower bound is reached sooner")
    parser.add_argument("--after", metavar="TARGET", help="first compile a kernel for it, which sets up its LLVM")
    parser.add_argument("--stencil", action="store_true", help="run LLVM only once")
    options, out = parser.parse_args(), np.zeros(1, np.int32)
    memo.MOST_KERNELS = options.kept
    with tempfile.TemporaryDirectory() as knobs.cache.dir:
        if options.after:
            source = ASTSource(_put, {"out": "*i32", "VALUE": "constexpr"}, {"VALUE": 0})
            tritium.compile(source, parse_target(options.after))
        if options.stencil:
            _use_stencil()
        for value in range(1, options.count + 1):
            _put[(1,)](out, value)
            assert out[0] == value
            if value % options.kept == 0 or value == options.count:
                _report(value)


if __name__ == "__main__":
    main()
