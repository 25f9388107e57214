"""Calls functions in child processes, so that a hang, a segmentation fault or a device fault loses only one call."""

from __future__ import annotations

import gc
import multiprocessing
import os
import queue
import sys
import time
import traceback
from collections.abc import Callable, Iterable, Iterator, Mapping, Sequence
from concurrent.futures import ThreadPoolExecutor
from contextlib import ExitStack
from dataclasses import dataclass
from multiprocessing.connection import Connection
from multiprocessing.process import BaseProcess
from typing import Any, Self, TypeVar

T = TypeVar("T")
R = TypeVar("R")

# A fork server never touches a device, so its children are free to, and they inherit its imports.
CONTEXT = multiprocessing.get_context("forkserver")
_PROGRESS_SECONDS = 30


def prepare_workers(*modules: str) -> None:
    """Has all later workers share one import of these modules. Call it before the first worker starts."""
    os.environ.setdefault("OPENBLAS_NUM_THREADS", "1")  # or each worker's NumPy spins on every core
    CONTEXT.set_forkserver_preload(list(modules))


@dataclass(frozen=True)
class Failure:
    """A call that did not return."""

    summary: str
    details: str = ""

    @classmethod
    def from_exception(cls, error: BaseException) -> Self:
        summary = f"{type(error).__name__}: {error}".strip().splitlines()[0]
        return cls(summary, "".join(traceback.format_exception(error)))


def _serve(connection: Connection, environment: Mapping[str, str]) -> None:
    os.environ.update(environment)
    # A simulator makes several closures for each instruction, and they live as long as the kernel. At Python's own
    # threshold, looking for cycles among them and the imported modules takes an eighth of the time.
    gc.freeze()
    gc.set_threshold(100_000, 4, 2)
    while True:
        function, arguments = connection.recv()
        try:
            connection.send(function(*arguments))
        except Exception as error:
            connection.send(Failure.from_exception(error))


class Worker:
    """One child process. A failed call ends it, since a device fault is sticky, and the next call starts another."""

    def __init__(self, environment: Mapping[str, str] | None = None) -> None:
        self._environment = dict(environment or {})
        self._child: tuple[BaseProcess, Connection] | None = None

    def call(self, function: Callable[..., R], *arguments: Any, timeout: float) -> R | Failure:
        process, connection = self._child = self._child or self._start()
        result: R | Failure
        try:
            connection.send((function, arguments))
            result = connection.recv() if connection.poll(timeout) else Failure(f"no answer in {timeout:g} s")
        except (EOFError, ConnectionError):
            process.join()
            result = Failure(f"the process died with exit code {process.exitcode}")
        if isinstance(result, Failure):
            self.close()
        return result

    def close(self) -> None:
        if self._child is not None:
            process, connection = self._child
            process.kill()
            process.join()
            connection.close()
            self._child = None

    def __enter__(self) -> Self:
        return self

    def __exit__(self, *exception: object) -> None:
        self.close()

    def _start(self) -> tuple[BaseProcess, Connection]:
        ours, theirs = CONTEXT.Pipe()
        process = CONTEXT.Process(target=_serve, args=(theirs, self._environment))
        process.start()
        theirs.close()
        return process, ours


def map_workers(
    function: Callable[[Worker, T], R], tasks: Iterable[T], jobs: int, environment: Mapping[str, str] | None = None
) -> Iterator[R]:
    """Yields `function(worker, task)` for each task, in order. It runs here, and makes calls on the worker."""
    idle: queue.SimpleQueue[Worker] = queue.SimpleQueue()

    def run(task: T) -> R:
        worker = idle.get()
        try:
            return function(worker, task)
        finally:
            idle.put(worker)

    with ExitStack() as stack:
        for _ in range(jobs):
            idle.put(stack.enter_context(Worker(environment)))
        threads = ThreadPoolExecutor(jobs)
        stack.callback(threads.shutdown, cancel_futures=True)
        yield from threads.map(run, tasks)


def with_progress(tasks: Sequence[T], plural: str) -> Iterator[T]:
    """Yields each task, and says now and then how many the caller is done with."""
    reported = time.monotonic()
    for done, task in enumerate(tasks):
        if time.monotonic() - reported > _PROGRESS_SECONDS:
            print(f"{done} of {len(tasks)} {plural} are done", file=sys.stderr)
            reported = time.monotonic()
        yield task
