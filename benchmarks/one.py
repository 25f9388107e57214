"""Compiles or runs single workloads, with no GPU and no torch.

python -m benchmarks.one matmul_4096 --target cuda:90 --emit ptx --compiler triton
python -m benchmarks.one 'attention*' --target hip:gfx942            # only compile
python -m tritium --simulate cuda:90 -m benchmarks.one 'matmul*'     # run the small size and check it
"""

import argparse
import ast
import fnmatch
import sys
import time
from collections.abc import Iterable, Sequence
from typing import Any

from benchmarks.compilers import COMPILERS, compile_launch
from benchmarks.problem import Problem
from benchmarks.workloads import WORKLOADS


def settings(text: str) -> dict[str, Any]:
    """Reads `name=value,name=value`, whose values are Python literals."""
    return {name: ast.literal_eval(value) for name, value in (item.split("=") for item in text.split(",") if item)}


def select(names: Iterable[str], patterns: Sequence[str]) -> list[str]:
    chosen = [name for name in names if any(fnmatch.fnmatch(name, pattern) for pattern in patterns)]
    if not chosen:
        sys.exit(f"no workload matches {' '.join(patterns)}; there are: {' '.join(names)}")
    return chosen


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__, formatter_class=argparse.RawDescriptionHelpFormatter)
    parser.add_argument("workloads", nargs="*", default=["*"], help="names or glob patterns")
    parser.add_argument("--target", help="compile for this target instead of running")
    parser.add_argument("--emit", metavar="STAGE", help="print this stage: ttir, ttgir, llir, ptx, amdgcn, ...")
    parser.add_argument("--compiler", choices=COMPILERS, default="tritium")
    parser.add_argument("--size", choices=WORKLOADS, help="default: gpu when compiling, small when running")
    parser.add_argument("--config", type=int, default=0, help="which of the workload's configurations")
    parser.add_argument("--set", type=settings, default={}, help="overrides, such as BLOCK_M=64,num_stages=2")
    args = parser.parse_args()
    workloads = WORKLOADS[args.size or ("gpu" if args.target else "small")]
    for name in select(workloads, args.workloads):
        workload, start = workloads[name], time.perf_counter()
        config = {**workload.configs()[args.config], **args.set}
        if args.target:
            for launch in workload.launches(config):
                compiled = compile_launch(args.compiler, launch, workload.tensors(), args.target)
                if args.emit:
                    print(compiled.asm[args.emit])
            outcome = "compiled"
        else:
            problem = Problem(workload)
            problem.runner(args.compiler, config)()
            outcome = f"relative error {problem.check():.1e}"
        print(f"{name}: {outcome} in {time.perf_counter() - start:.2f} s", file=sys.stderr)


if __name__ == "__main__":
    main()
