"""What a long-lived process keeps: compiles and launches ever more specialisations on the CPU backend.

python -m benchmarks.specialisations [--count 100000] [--after cuda:90]
"""

import argparse
import gc
import tempfile
import time
from pathlib import Path
from typing import Any

import numpy as np

import tritium
import tritium.language as tl
from tritium import knobs
from tritium.backends import parse_target
from tritium.compiler import ASTSource
from tritium.launcher import memo


@tritium.jit
def _put(out: Any, VALUE: tl.constexpr) -> None:
    tl.store(out, VALUE)


def _report(count: int) -> None:
    gc.collect()
    status = dict(line.split(":") for line in Path("/proc/self/status").read_text().splitlines())
    megabytes = int(status["RssAnon"].split()[0]) / 1024
    mappings = Path("/proc/self/maps").read_bytes().count(b"\n")
    print(f"{count:8} kernels {megabytes:8.1f} MiB {mappings:7} mappings {time.process_time():7.0f} s", flush=True)


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--count", type=int, default=100_000)
    parser.add_argument("--kept", type=int, default=memo.MOST_KERNELS, help="a lower bound is reached sooner")
    parser.add_argument("--after", metavar="TARGET", help="first compile a kernel for it, which sets up its LLVM")
    options, out = parser.parse_args(), np.zeros(1, np.int32)
    memo.MOST_KERNELS = options.kept
    with tempfile.TemporaryDirectory() as knobs.cache.dir:
        if options.after:
            source = ASTSource(_put, {"out": "*i32", "VALUE": "constexpr"}, {"VALUE": 0})
            tritium.compile(source, parse_target(options.after))
        for value in range(1, options.count + 1):
            _put[(1,)](out, value)
            assert out[0] == value
            if value % options.kept == 0:
                _report(value)


if __name__ == "__main__":
    main()
