"""Observers of passes, for the compiler's switches and for `triton-opt`: dumps, timings and reproducers.

timing = Timing()
with observe(timing), observe(Dump(sys.stderr, after=EVERY_PASS)):
    optimize(module)
print(timing.report())
"""

from __future__ import annotations

import contextlib
import time
from collections.abc import Collection, Iterator
from dataclasses import dataclass, field
from pathlib import Path
from typing import Any, TextIO

from tritium.ir.core.diagnostics import VerifyError
from tritium.ir.core.nodes import Module
from tritium.ir.core.passes import Pass
from tritium.ir.core.pipelines import Step, reproducer_text
from tritium.ir.core.printer import print_op
from tritium.ir.core.verifier import verify_if_changed

EVERY_PASS = ("all",)


@dataclass
class Dump:
    """Prints the module before and after the passes that are named."""

    stream: TextIO
    before: Collection[str] = ()
    after: Collection[str] = ()
    locations: bool = False

    @contextlib.contextmanager
    def __call__(self, running: Pass[Any], module: Module, options: dict[str, Any]) -> Iterator[None]:
        self._print("Before", self.before, running, module)
        yield
        self._print("After", self.after, running, module)

    def _print(self, when: str, names: Collection[str], running: Pass[Any], module: Module) -> None:
        if running.name in names or "all" in names:
            text = print_op(module, locations=self.locations)
            print(f"// -----// IR Dump {when} {running.name} //----- //\n{text}\n", file=self.stream, flush=True)


@dataclass
class Timing:
    """Adds up the time of each pass. A pass that another one runs is listed under it."""

    seconds: dict[tuple[str, ...], float] = field(default_factory=dict)
    _path: tuple[str, ...] = ()

    def __call__(self, running: Pass[Any], module: Module, options: dict[str, Any]) -> Any:
        return self.measure(running.name)

    @contextlib.contextmanager
    def measure(self, name: str) -> Iterator[None]:
        """Also times work that is no pass, such as parsing."""
        self._path = path = (*self._path, name)
        self.seconds.setdefault(path, 0.0)
        start = time.perf_counter()
        try:
            yield
        finally:
            self.seconds[path] += time.perf_counter() - start
            self._path = path[:-1]

    def report(self) -> str:
        total = sum(seconds for path, seconds in self.seconds.items() if len(path) == 1)
        rank = {path: index for index, path in enumerate(self.seconds)}
        paths = sorted(rank, key=lambda path: [rank[path[: depth + 1]] for depth in range(len(path))])
        rows = [(self.seconds[path], "  " * (len(path) - 1) + path[-1]) for path in paths] + [(total, "Total")]
        lines = (f"{seconds * 1e3:9.2f} ms {seconds / (total or 1):7.1%}  {name}" for seconds, name in rows)
        return "\n".join(["Execution time report", *lines])


@contextlib.contextmanager
def verify_each(running: Pass[Any], module: Module, options: dict[str, Any]) -> Iterator[None]:
    """Checks the module after every pass, so that the one that breaks it is named."""
    yield
    try:
        verify_if_changed(module)
    except VerifyError as error:
        error.hint = f"the pass '{running.name}' left the IR in this state"
        raise


@dataclass
class Reproducer:
    """Before each outermost pass, writes the module and that pass to `path`, for `triton-opt --run-reproducer`.

    The file is complete before the pass starts, so it also survives a crash of the process.
    """

    path: Path
    _is_inside: bool = False

    @contextlib.contextmanager
    def __call__(self, running: Pass[Any], module: Module, options: dict[str, Any]) -> Iterator[None]:
        was_inside, self._is_inside = self._is_inside, True
        if not was_inside:
            text = reproducer_text(print_op(module, locations=True), [Step(running, options)])
            self.path.write_text(text, encoding="utf-8")
        try:
            yield
        finally:
            self._is_inside = was_inside
