"""One run of the benchmarks: compile everything in parallel, then check and time one workload after another."""

from __future__ import annotations

import sys
import tempfile
import time
from collections.abc import Callable, Iterator, Mapping, Sequence
from dataclasses import dataclass, field
from typing import Any

from benchmarks import measure, startup
from benchmarks.measure import Side, Variant
from benchmarks.workloads import TRITIUM_ONLY
from benchmarks.workloads.base import Launch, Tensor, Workload
from tritium.tools.conformance.workers import CONTEXT, Failure, Worker, map_workers

COMPILE_LIMIT = 60.0
SETUP_LIMIT = 60.0


def _identity(side: Side, launch: Launch, tensors: Mapping[str, Tensor]) -> str:
    """Equal for launches that share a compiled kernel, so that no cache hit is timed as a compile."""
    kinds = [
        tensors[a].dtype if isinstance(a, str) else (a == 1, a % 16 == 0) if isinstance(a, int) else type(a)
        for a in launch.arguments
    ]
    return repr((side.name, launch.kernel, launch.keywords, kinds))


@dataclass
class Harness:
    workloads: Mapping[str, Workload]
    sides: Sequence[Side]
    device: str
    jobs: int
    configs: Sequence[int] | None = None
    run_limit: float = 10.0
    builds: dict[str, dict | Failure] = field(default_factory=dict)

    def variants(self, name: str) -> Iterator[Variant]:
        for side in self.sides:
            if side.compiler is None or side.is_tuned:
                yield Variant(side)
        for config in range(len(self.workloads[name].configs())):
            for side in self.sides:
                possible = side.compiler == "tritium" or (side.compiler and name not in TRITIUM_ONLY)
                if possible and not side.is_tuned and (self.configs is None or config in self.configs):
                    yield Variant(side, config)

    def kernels(self, name: str, variant: Variant) -> dict[str, Launch]:
        workload = self.workloads[name]
        is_known = variant.side.compiler and not variant.side.is_tuned
        launches = workload.launches(workload.configs()[variant.config]) if is_known else []
        return {_identity(variant.side, launch, workload.tensors()): launch for launch in launches}

    def compile_all(self) -> None:
        tasks = {
            identity: (variant.side, launch, workload.tensors(), self.device)
            for name, workload in reversed(list(self.workloads.items()))  # the slow ones first
            for variant in self.variants(name)
            for identity, launch in self.kernels(name, variant).items()
        }
        results = map_workers(
            lambda worker, task: worker.call(measure.build, *task, timeout=COMPILE_LIMIT), tasks.values(), self.jobs
        )
        self.builds = dict(zip(tasks, results, strict=True))

    def measure_workload(self, worker: Worker, name: str) -> dict[str, Any]:
        workload = self.workloads[name]
        records = {variant: self._check(worker, name, variant) for variant in self.variants(name)}
        right = [variant for variant, record in records.items() if "error" in record]
        if right and not self._time(worker, workload, {variant: records[variant] for variant in right}):
            for side in self.sides:
                self._time(worker, workload, {variant: records[variant] for variant in right if variant.side == side})
        return {
            "unit": workload.unit,
            "work": workload.work(),
            "problem": repr(workload),
            "variants": [*records.values()],
        }

    def _check(self, worker: Worker, name: str, variant: Variant) -> dict[str, Any]:
        workload = self.workloads[name]
        record: dict[str, Any] = {"side": variant.side.name}
        builds = [self.builds[identity] for identity in self.kernels(name, variant)]
        if builds:
            record |= {"index": variant.config, "config": workload.configs()[variant.config]}
        outcome = next((build for build in builds if isinstance(build, Failure)), None)
        if outcome is None:
            record["kernels"] = builds
            # Set-up has its own generous limit, so that a kernel which hangs costs only `run_limit`.
            limit = self.run_limit if builds else SETUP_LIMIT
            outcome = worker.call(measure.prepare, workload, self.device, timeout=SETUP_LIMIT) or worker.call(
                measure.check, workload, variant, self.device, timeout=limit
            )
        if isinstance(outcome, Failure):
            return record | {"failure": outcome.summary, "details": outcome.details}
        return record | outcome

    def _time(self, worker: Worker, workload: Workload, records: Mapping[Variant, dict[str, Any]]) -> bool:
        limit = self.run_limit * (3 if self.device == "cuda" else 30)
        times = (
            worker.call(measure.time_variants, workload, list(records), self.device, timeout=limit) if records else []
        )
        for index, record in enumerate(records.values()):
            record.pop("failure", None)
            record |= (
                {"failure": f"timing: {times.summary}"} if isinstance(times, Failure) else {"seconds": times[index]}
            )
        return not isinstance(times, Failure)

    def measure_startup(self) -> dict[str, Any]:
        results: dict[str, Any] = {}
        for compiler in {side.compiler: None for side in self.sides if side.compiler}:
            with tempfile.TemporaryDirectory() as cache:
                for state in ("empty", "full"):
                    # Not a `Worker`, whose own module would import Tritium before the clock starts.
                    with CONTEXT.Pool(1) as pool:
                        call = pool.apply_async(startup.first_result, (compiler, cache, self.device))
                        try:
                            results.setdefault(state, {})[compiler] = call.get(SETUP_LIMIT)
                        except Exception as error:
                            print(f"first result of {compiler}: {error!r}", file=sys.stderr)
        return results

    def run(self, overheads: bool, save: Callable[[dict[str, Any]], None]) -> dict[str, Any]:
        """The results as JSON data. `save` gets them after each workload, so an interrupted run keeps its figures."""
        start = time.perf_counter()
        self.compile_all()
        phases = {"compile": time.perf_counter() - start}
        results: dict[str, Any] = {"sides": [side.name for side in self.sides], "workloads": {}, "phases": phases}
        with Worker() as worker:
            results["device"] = str(worker.call(measure.device_name, self.device, timeout=SETUP_LIMIT))
            for name in self.workloads:
                results["workloads"][name] = self.measure_workload(worker, name)
                save(results)
            phases["check and time"] = time.perf_counter() - start - sum(phases.values())
            if overheads:
                plain = [side for side in self.sides if not (side.options or side.is_tuned)]
                launch = worker.call(measure.launch_overhead, plain, self.device, timeout=SETUP_LIMIT)
                if isinstance(launch, Failure):
                    print(f"launch overhead: {launch.summary}", file=sys.stderr)
                else:
                    results["launch_seconds"] = launch
        if overheads:
            results["first_result"] = self.measure_startup()
            phases["overheads"] = time.perf_counter() - start - sum(phases.values())
        save(results)
        return results
