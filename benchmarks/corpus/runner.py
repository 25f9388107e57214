"""One run over a folder of cases: all workers compile and compare at once, then time in turn on an idle machine."""

from __future__ import annotations

import queue
import sys
import time
from collections.abc import Sequence
from concurrent.futures import ThreadPoolExecutor
from contextlib import ExitStack, suppress
from pathlib import Path
from typing import Any, NamedTuple

from benchmarks.corpus import replay
from benchmarks.corpus.functions import digest
from benchmarks.corpus.records import Case
from tritium.tools.conformance.workers import Failure, Worker

_LAUNCHES_PER_TASK = 12
_GRACE = 6
"""Seconds in which to finish a compilation that has begun."""


class Task(NamedTuple):
    path: Path
    case: Case
    chosen: list[int]

    @property
    def size(self) -> int:
        """Grows with the time to compile."""
        launches = [self.case.launches[index] for index in self.chosen]
        return sum(len(launch.function.source) * len(launch.configurations) for launch in launches)


def tasks_of(paths: Sequence[Path]) -> list[Task]:
    """The longest first. A kernel that is launched more than once counts only at its first launch."""
    seen, tasks = set(), []
    for path in paths:
        case, chosen = Case.load(path), []
        for index, launch in enumerate(case.launches):
            chosen += [index] * (launch.identity not in seen)
            seen.add(launch.identity)
        tasks += [Task(path, case, chosen[i:][:_LAUNCHES_PER_TASK]) for i in range(0, len(chosen), _LAUNCHES_PER_TASK)]
    return sorted(tasks, key=lambda task: -task.size)


def run(paths: Sequence[Path], jobs: int, seconds: float) -> dict[str, Any]:
    """What has not been compiled within `seconds` is reported as lost."""
    pending: queue.SimpleQueue[Task] = queue.SimpleQueue()
    for task in tasks_of(paths):
        pending.put(task)
    start = time.monotonic()

    def compare(worker: Worker) -> list[tuple[Worker, Task, Any]]:
        done = []
        with suppress(queue.Empty):
            while (left := start + seconds - time.monotonic()) > 0:
                task = pending.get_nowait()
                result = worker.call(replay.compare, task.path, task.chosen, start + seconds, timeout=left + _GRACE)
                done.append((worker, task, result))
        return done

    rows, lost = [], []
    with ExitStack() as stack, ThreadPoolExecutor(jobs) as threads:
        workers = [stack.enter_context(Worker()) for _ in range(jobs)]
        compared = [each for done in threads.map(compare, workers) for each in done]
        print(f"compiled and compared in {time.monotonic() - start:.0f} s", file=sys.stderr)
        ended = {worker for worker, _, result in compared if isinstance(result, Failure)}
        spare = next((worker for worker in workers if worker not in ended), workers[0])
        for worker, task, result in compared:
            if not isinstance(result, Failure):
                lost += [f"{task.path.stem}: no time was left"] * (len(result) < len(task.chosen))
                worker = spare if worker in ended else worker
                result = worker.call(replay.measure, task.path, result, timeout=20)
            if isinstance(result, Failure):
                lost.append(f"{task.path.stem}: {result.summary}")
                print(result.details, file=sys.stderr)
            else:
                rows += [_labelled(task, index, row) for index, row in result.items()]
        machine = spare.call(replay.describe_machine, timeout=20)
    print(f"done in {time.monotonic() - start:.0f} s", file=sys.stderr)
    lost += [f"{pending.get().path.stem}: no time was left" for _ in range(pending.qsize())]
    return {"machine": str(machine), "rows": rows, "lost": lost}


def _labelled(task: Task, index: int, row: dict[str, Any]) -> dict[str, Any]:
    function = task.case.launches[index].function
    body = digest(function.source.replace(function.name, ""))
    return {"case": task.path.stem, "index": index, "name": function.name, "function": body, **row}
