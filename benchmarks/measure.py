"""The measurements. Each function runs in a worker process, which owns the device."""

from __future__ import annotations

import functools
import statistics
import time
from collections.abc import Callable, Sequence
from dataclasses import dataclass
from typing import Any

import torch

from benchmarks.compilers import bind, load_kernel
from benchmarks.problem import TorchProblem
from benchmarks.workloads.base import Launch, Tensor, Workload
from benchmarks.workloads.streaming import Axpy

ROUNDS = range(9, 41)
"""The fewest and the most timed runs of a variant. Between them, `SECONDS_PER_WORKLOAD` decides."""
SECONDS_PER_WORKLOAD = 0.6


@dataclass(frozen=True)
class Side:
    """A column of the results: a compiler with extra launch options, or torch's own operators."""

    name: str
    compiler: str | None
    options: tuple[tuple[str, Any], ...] = ()
    is_tuned: bool = False
    """Whether the compiler's own autotuner chooses among the configurations. Otherwise each is timed."""


@dataclass(frozen=True)
class Variant:
    side: Side
    config: int = 0


def _build(compiler: str, launch: Launch, tensors: dict[str, Tensor], device: str, options: dict[str, Any]) -> dict:
    arrays = {name: torch.empty(t.shape, dtype=getattr(torch, t.dtype), device=device) for name, t in tensors.items()}
    kernel, arguments = load_kernel(compiler, launch.kernel), bind(compiler, launch, arrays)
    start = time.perf_counter()
    compiled = kernel.warmup(*arguments, grid=launch.grid, **{**launch.keywords, **options})
    if device != "cuda":
        return {"seconds": time.perf_counter() - start}
    compiled.asm["cubin"]
    seconds = time.perf_counter() - start
    compiled._init_handles()  # upstream builds a launcher for each signature here, which is not counted
    return {"seconds": seconds, "registers": compiled.n_regs, "spills": compiled.n_spills}


@functools.cache
def _warm_up(compiler: str, device: str) -> None:
    """Pays for the compiler's imports and for finding its assembler, on a kernel that no workload uses."""
    workload = Axpy(64)
    launch = workload.launches({"BLOCK": 64})[0]
    knobs = __import__(compiler).knobs.compilation
    with knobs.scope():
        knobs.always_compile = True
        _build(compiler, launch, workload.tensors(), device, {})


def build(side: Side, launch: Launch, tensors: dict[str, Tensor], device: str) -> dict:
    """Compiles one kernel into the cache, and says how long that took."""
    assert side.compiler is not None
    _warm_up(side.compiler, device)
    return _build(side.compiler, launch, tensors, device, dict(side.options))


@functools.lru_cache(maxsize=1)
def _problem(workload: Workload, device: str) -> TorchProblem:
    return TorchProblem(workload, device)


def _runner(problem: TorchProblem, variant: Variant) -> Callable[[], Any] | None:
    side = variant.side
    if side.compiler is None:
        return problem.library()
    if side.is_tuned:
        return problem.tuned_runner(side.compiler)
    return problem.runner(side.compiler, problem.workload.configs()[variant.config], **dict(side.options))


def prepare(workload: Workload, device: str) -> None:
    _ = _problem(workload, device).expected


def check(workload: Workload, variant: Variant, device: str) -> dict:
    """Runs a variant once on poisoned outputs. Gives its `error` if it is right, else its `failure`."""
    problem = _problem(workload, device)
    run = _runner(problem, variant)
    if run is None:
        return {}
    problem.poison()
    try:
        error = problem.check(run())
    except AssertionError as wrong:
        return {"failure": f"wrong result: {wrong}"}
    if not variant.side.is_tuned:
        return {"error": error}
    tuner = problem.tuners[variant.side.compiler]
    index = [vars(config) for config in tuner.configs].index(vars(tuner.best_config))
    return {"error": error, "index": index, "config": tuner.best_config.all_kwargs()}


class _HostEvent:
    def record(self) -> None:
        self.seconds = time.perf_counter()

    def elapsed_time(self, end: _HostEvent) -> float:
        return (end.seconds - self.seconds) * 1e3


def _synchronize(device: str) -> None:
    if device == "cuda":
        torch.cuda.synchronize()


def time_variants(workload: Workload, variants: Sequence[Variant], device: str) -> list[float]:
    return time_runs([_runner(_problem(workload, device), variant) for variant in variants], device)


def time_runs(runs: Sequence[Callable[[], Any]], device: str) -> list[float]:
    """Each one's median seconds. They take turns, so that all meet the same clocks and temperature."""
    event = functools.partial(torch.cuda.Event, enable_timing=True) if device == "cuda" else _HostEvent
    # Filling this empties a GPU's L2 cache, and keeps the GPU busy while the host queues the timed launch.
    eviction = torch.empty(2**26 if device == "cuda" else 0, dtype=torch.int32, device=device)
    events: list[list[Any]] = [[] for _ in runs]

    def one_round(first: int) -> float:
        start = time.perf_counter()
        for turn in range(len(runs)):
            index = (first + turn) % len(runs)
            before, after = event(), event()
            eviction.zero_()
            before.record()
            runs[index]()
            after.record()
            events[index].append((before, after))
        return start

    one_round(0)
    _synchronize(device)
    start = one_round(0)
    _synchronize(device)
    rounds = int(SECONDS_PER_WORKLOAD / (time.perf_counter() - start))
    for first in range(min(max(rounds, ROUNDS[0]), ROUNDS[-1])):
        one_round(first)
    _synchronize(device)
    return [statistics.median(before.elapsed_time(after) for before, after in pairs[2:]) / 1e3 for pairs in events]


def launch_overhead(sides: Sequence[Side], device: str, launches: int = 500) -> dict[str, float]:
    """Host seconds per launch of a five-argument kernel that does almost nothing."""
    out, x, y = (torch.ones(1024, device=device) for _ in range(3))

    def batch(side: Side) -> float:
        kernel = load_kernel(side.compiler, "streaming.axpy") if side.compiler else None
        _synchronize(device)
        start = time.perf_counter()
        if kernel is None:
            for _ in range(launches):
                torch.add(y, x, alpha=1.5, out=out)
        else:
            for _ in range(launches):
                kernel[(1,)](out, x, y, 1.5, 1024, BLOCK=1024)
        return (time.perf_counter() - start) / launches

    rounds = [[batch(side) for side in sides] for _ in range(12)][1:]
    return {side.name: statistics.median(times[i] for times in rounds) for i, side in enumerate(sides)}


def run_once(workload: Workload, variant: Variant, device: str) -> float:
    """Checks a variant with its data made on the host, so that a sanitizer or profiler sees only its kernels."""
    problem = TorchProblem(workload, "cpu")
    problem.arrays = {name: array.to(device) for name, array in problem.arrays.items()}
    _runner(problem, variant)()
    problem.arrays = {name: array.cpu() for name, array in problem.arrays.items()}
    return problem.check()


def device_name(device: str) -> str:
    return torch.cuda.get_device_name() if device == "cuda" else f"CPU, {torch.get_num_threads()} threads"
