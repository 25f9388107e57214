"""The autotuner's chores: compiling its candidates in parallel, showing progress, and keeping times on disk."""

from __future__ import annotations

import contextlib
import hashlib
import json
import os
import sys
from collections.abc import Iterator, Mapping, Sequence
from typing import TYPE_CHECKING, Any, TypeVar

from tritium.errors import AssemblerError, AutotunerError, MissingTool, OutOfResources
from tritium.runtime import cache
from tritium.runtime.config import Config
from tritium.runtime.plan import Plan, on_warmup

if TYPE_CHECKING:
    from tritium.compiler import CompiledKernel

T = TypeVar("T")


def misfits() -> tuple[type[Exception], ...]:
    """The errors that rule out one configuration, and not the kernel."""
    from tritium.compiler.errors import CompileTimeAssertionFailure

    return OutOfResources, AssemblerError, CompileTimeAssertionFailure


def plans_of(kernel: Any, args: Sequence[Any], kwargs: Mapping[str, Any]) -> list[Plan]:
    """The calls that may reach a `jit` function through the wrappers of `kernel`: several, if one of them tunes."""
    plans: list[Plan] = []
    token = on_warmup.set(plans.append)
    try:
        kernel.run(*args, **{**kwargs, "warmup": True})
    finally:
        on_warmup.reset(token)
    if not plans:
        raise AutotunerError(f"{kernel!r} did not pass `warmup=True` on to a jit function")
    return plans


def _compile(plan: Plan) -> CompiledKernel | None:
    try:
        kernel = plan.compile()
    except misfits():
        return None
    if kernel is not None and plan.driver.is_timed:
        # This only saves time later. The kernel may run all the same: a driver can compile what an assembler cannot.
        with contextlib.suppress(MissingTool, AssemblerError):
            kernel.asm.assemble()
    return kernel


def compile_all(name: str, plans: Sequence[Plan]) -> list[CompiledKernel | None]:
    """None for each misfit. Threads suffice: LLVM and the vendors' assemblers run outside the interpreter's lock."""
    from concurrent.futures import ThreadPoolExecutor

    first = _compile(plans[0])  # Alone: it imports the compiler, and finds a mistake in the kernel once.
    pool = ThreadPoolExecutor(min(8, len(os.sched_getaffinity(0))))
    try:
        futures = [pool.submit(_compile, plan) for plan in plans[1:]]
        return [first, *(future.result() for future in progress(f"Compiling {name}", futures))]
    finally:
        pool.shutdown(cancel_futures=True)


def first_that_fits(plans: Sequence[Plan]) -> int:
    """The index of the first plan that compiles and loads. With none, 0, so that launching it gives the error."""
    for index, plan in enumerate(plans):
        with contextlib.suppress(*misfits()):
            if (kernel := plan.compile()) is not None:
                kernel.load(plan.driver, plan.device)
            return index
    return 0


def progress(label: str, items: Sequence[T]) -> Iterator[T]:
    """Counts the items on one line of a terminal, which it leaves clean."""
    if not (sys.stderr and sys.stderr.isatty()):
        yield from items
        return
    try:
        for done, item in enumerate(items):
            print(f"\r\033[K{label}: {done}/{len(items)}", end="", file=sys.stderr, flush=True)
            yield item
    finally:
        print("\r\033[K", end="", file=sys.stderr, flush=True)


def median(timing: Any) -> float:
    """A user's timer may give the quantiles that were asked for, or one number."""
    return float(timing[0] if isinstance(timing, list | tuple) else timing)


class Record:
    """The times of one tuning on disk, as JSON: `{"version": 1, "timings": {configuration: [milliseconds, ...]}}`."""

    def __init__(self, plan: Plan, key: tuple[Any, ...], configs: Sequence[Config]) -> None:
        self.configs, self.filename = configs, "autotune.json"
        device = plan.driver.get_device_properties(plan.device)
        identity = cache.target_key(plan.target), device, plan.function.cache_key, key, list(map(str, configs))
        self.key = hashlib.sha256(repr(identity).encode(errors="backslashreplace")).hexdigest()

    def load(self) -> dict[Config, Any] | None:
        content = cache.load(self.key, self.filename)
        if content is None:
            return None
        timings = json.loads(content)["timings"]
        return {config: timings[str(config)] for config in self.configs}

    def store(self, timings: Mapping[Config, Any]) -> None:
        named = {str(config): timing for config, timing in timings.items()}
        cache.store(self.key, self.filename, json.dumps({"version": 1, "timings": named}, default=float).encode())
