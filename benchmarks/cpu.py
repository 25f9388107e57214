"""Times the CPU backend beside torch at equal thread counts, and beside Triton's interpreter.

python -m benchmarks.cpu
python -m benchmarks.cpu 'matmul*' --threads 1 2 --interpreter

Triton's interpreter needs NumPy below 2.3 for kernels with loops. What it cannot run is left out of its mean.
"""

import argparse
import os
import statistics
import tempfile
import time
import unittest.mock
from collections.abc import Callable, Sequence
from typing import Any

import torch

from benchmarks import measure
from benchmarks.one import select
from benchmarks.problem import TorchProblem
from benchmarks.workloads import WORKLOADS
from benchmarks.workloads.base import Config, Workload
from tritium.backends.cpu import machines


def seconds(run: Callable[[], Any]) -> float:
    start = time.perf_counter()
    run()
    return time.perf_counter() - start


def medians(runs: Sequence[Callable[[], Any]], rounds: int) -> list[float]:
    """The runs take turns, so that all meet the same noise."""
    return [
        statistics.median(times) for times in zip(*([seconds(run) for run in runs] for _ in range(rounds)), strict=True)
    ]


def with_threads(count: int, run: Callable[[], Any]) -> Callable[[], Any]:
    return lambda: (torch.set_num_threads(count), run())


def best_config(workload: Workload, problem: TorchProblem) -> tuple[Config, float]:
    """Checks each set of block sizes. Gives the fastest, and the longest time that any took to compile."""
    configs = list({tuple(size for name, size in c.items() if name.isupper()): c for c in workload.configs()}.values())
    side, compiling = measure.Side("tritium", "tritium"), []
    for config in configs:
        compiling += [
            measure.build(side, launch, problem.tensors, "cpu")["seconds"] for launch in workload.launches(config)
        ]
        problem.poison()
        problem.check(problem.runner("tritium", config)())
    times = medians([problem.runner("tritium", config) for config in configs], 3)
    return configs[times.index(min(times))], max(compiling)


def interpreted(problem: TorchProblem, config: Config) -> float | None:
    with unittest.mock.patch.dict(os.environ, TRITON_INTERPRET="1"):
        import triton  # Its standard library reads the switch when it is imported.

        try:
            return seconds(problem.runner("triton", config))
        except triton.runtime.errors.InterpreterError:
            return None


def main() -> None:
    parser = argparse.ArgumentParser(
        "benchmarks.cpu", description=__doc__, formatter_class=argparse.RawTextHelpFormatter
    )
    parser.add_argument("workloads", nargs="*", default=["*"], help="names or glob patterns")
    parser.add_argument("--threads", nargs="+", type=int, default=sorted({1, len(os.sched_getaffinity(0))}))
    parser.add_argument("--rounds", type=int, default=11)
    parser.add_argument("--interpreter", action="store_true", help="also run Triton's interpreter, which takes minutes")
    args = parser.parse_args()
    print(f"{machines.choose('')}, torch {torch.__version__}; milliseconds, and torch's time over Tritium's")
    speedups = []
    for name in select(WORKLOADS["cpu"], args.workloads):
        workload = WORKLOADS["cpu"][name]
        problem = TorchProblem(workload, "cpu")
        config, compiling = best_config(workload, problem)
        line = f"{name:14} compiles in {compiling:.2f} s"
        sides = problem.runner("tritium", config), problem.library()
        times = medians([with_threads(count, run) for count in args.threads for run in sides], args.rounds)
        for count, ours, theirs in zip(args.threads, times[::2], times[1::2], strict=True):
            line += f" | {count} threads: {ours * 1e3:7.2f} vs {theirs * 1e3:7.2f}, {theirs / ours:5.2f}x"
        if args.interpreter and (slow := interpreted(problem, config)):
            speedups.append(slow / ours)
            line += f" | {speedups[-1]:.0f}x the interpreter"
        print(line, flush=True)
    if speedups:
        print(f"Triton's interpreter: {statistics.geometric_mean(speedups):.0f}x over {len(speedups)} workloads")
    launch = measure.launch_overhead([measure.Side("tritium", "tritium"), measure.Side("torch", None)], "cpu")
    print(f"a launch of 1024 elements: {launch['tritium'] * 1e6:.2f} us; torch.add: {launch['torch'] * 1e6:.2f} us")


if __name__ == "__main__":
    with tempfile.TemporaryDirectory() as cache:
        os.environ["TRITON_CACHE_DIR"] = cache
        main()
