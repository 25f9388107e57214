"""Processes that run jobs. Most of the compiler is Python, so threads alone would share one core.

A worker is a fresh interpreter. `multiprocessing` would either fork a process that has a GPU open, or run the user's
script again. Workers start only when jobs queue up, and leave after an idle while, or with this process.
"""

from __future__ import annotations

import atexit
import contextlib
import os
import subprocess
import threading
import warnings
from collections.abc import Callable
from multiprocessing.connection import Connection, Pipe
from typing import Any

from tritium import knobs
from tritium.children import command_for
from tritium.compiler.jobs import Job, Lowered, Mismatch

PATIENCE_SECONDS = 0.2
"""How long a job waits for this process before it starts a worker. Small kernels are done sooner than one starts."""
_IDLE_SECONDS = 30


def serve(descriptor: str) -> None:
    """Answers each job with its products and warnings, or with None if it fails."""
    connection = Connection(int(descriptor))
    with contextlib.suppress(EOFError, OSError):
        while True:
            job, answer = connection.recv(), None
            try:
                with warnings.catch_warnings(record=True) as caught:
                    answer = job.run(), [(str(w.message), w.category, w.filename, w.lineno) for w in caught]
            except Mismatch:  # The program has changed its tools since. A new worker may agree with it.
                return
            except Exception:
                pass
            connection.send(answer)


class _Worker:
    def __init__(self) -> None:
        self.connection, theirs = Pipe()
        with theirs:
            if (command := command_for(__name__, "serve", str(theirs.fileno()))) is None:
                raise FileNotFoundError("there is no Python to start")
            # In a session of its own, it leaves Ctrl-C to the program.
            apart: dict[str, Any] = {"stdin": subprocess.DEVNULL, "start_new_session": True}
            self.process = subprocess.Popen(command, pass_fds=[theirs.fileno()], **apart)

    def run(self, job: Job) -> Lowered | None:
        self.connection.send(job)
        answer: tuple[Lowered, list[Any]] | None = self.connection.recv()
        for warning in answer[1] if answer else ():
            warnings.warn_explicit(*warning)
        return answer and answer[0]

    def stop(self) -> None:
        self.connection.close()
        self.process.kill()
        self.process.wait()


class _Pool:
    def __init__(self) -> None:
        self.changed = threading.Condition()
        self.workers: set[_Worker] = set()
        self.idle: list[_Worker] = []
        self.is_free = True  # Whether no job is running in this process.
        self.losses = 0  # A worker that dies is not replaced, or a fault would start them without end.
        self.timer: threading.Timer | None = None

    def lower(self, job: Job, here: Callable[[], Lowered]) -> Lowered:
        if (worker := self._hire()) is not None:
            if lowered := self._run_on(worker, job):
                return lowered
            with self.changed:  # Repeating it here gives the error, as if there were no workers.
                self.changed.wait_for(lambda: self.is_free)
                self.is_free = False
        try:
            return here()
        finally:
            with self.changed:
                self.is_free = True
                self.changed.notify_all()

    def _hire(self) -> _Worker | None:
        """None for this process. An idle worker comes first, as the program has more to do here."""
        with self.changed:
            while not self.changed.wait_for(lambda: self.idle or self.is_free, PATIENCE_SECONDS):
                if 1 + len(self.workers) + self.losses < knobs.compilation.processes:
                    try:
                        self.workers.add(worker := _Worker())
                        return worker
                    except OSError:
                        self.losses += 1
            if self.idle:
                return self.idle.pop()
            self.is_free = False
            return None

    def _run_on(self, worker: _Worker, job: Job) -> Lowered | None:
        try:
            lowered = worker.run(job)
        except BaseException as error:
            worker.stop()
            with self.changed:
                self.workers.discard(worker)
                self.losses += 1
            if isinstance(error, EOFError | OSError):
                return None
            raise
        with self.changed:
            self.idle.append(worker)
            self.changed.notify_all()
            if self.timer is not None:
                self.timer.cancel()
            self.timer = threading.Timer(_IDLE_SECONDS, self.dismiss)
            self.timer.daemon = True
            self.timer.start()
        return lowered

    def dismiss(self) -> None:
        with self.changed:
            idle, self.idle, self.losses = self.idle, [], 0
            self.workers.difference_update(idle)
        for worker in idle:
            worker.stop()


_pool = _Pool()


def lower(job: Job, here: Callable[[], Lowered]) -> Lowered:
    """A `Lowering` for threads: one of them at a time works in this process, and each of the others in a worker."""
    return _pool.lower(job, here)


def dismiss() -> None:
    """Ends the idle workers."""
    _pool.dismiss()


def _forget_in_child() -> None:
    """The workers are the parent's, and must see the end of their connections when it ends."""
    global _pool
    for worker in _pool.workers:
        worker.connection.close()
    _pool = _Pool()


atexit.register(dismiss)
os.register_at_fork(after_in_child=_forget_in_child)
