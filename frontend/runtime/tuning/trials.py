"""The autotuner's chores: planning its candidates' launches, compiling them in parallel, and showing progress."""

from __future__ import annotations

import contextlib
import sys
from collections.abc import Callable, Iterator, Mapping, Sequence
from typing import TYPE_CHECKING, Any, TypeVar

from tritium import knobs
from tritium.backends.launch import Grid
from tritium.errors import AssemblerError, AutotunerError, OutOfResources
from tritium.launcher.executable import advising_guards
from tritium.launcher.launch import make_grid
from tritium.runtime.plan import Plan, on_warmup

if TYPE_CHECKING:
    from tritium.compiler import CompiledKernel
    from tritium.runtime.config import Config

T = TypeVar("T")


def misfits() -> tuple[type[Exception], ...]:
    """The errors that rule out one configuration, and not the kernel."""
    from tritium.compiler.errors import CompileTimeAssertionFailure

    return OutOfResources, AssemblerError, CompileTimeAssertionFailure


def plans_of(kernel: Any, args: Sequence[Any], kwargs: Mapping[str, Any]) -> list[Plan]:
    """The calls that may reach a `jit` function through the wrappers of `kernel`: several, if one of them tunes."""
    plans = _collect(lambda: kernel.run(*args, **{**kwargs, "warmup": True}))
    if not plans:
        raise AutotunerError(f"{kernel!r} did not pass `warmup=True` on to a jit function")
    return plans


def _collect(warm_up: Callable[[], object]) -> list[Plan]:
    plans: list[Plan] = []
    token = on_warmup.set(plans.append)
    try:
        warm_up()
    finally:
        on_warmup.reset(token)
    return plans


def in_parallel(name: str, warm_up: Callable[[], T]) -> T:
    """Has the kernels that a warm-up will ask for compiled together beforehand, unless the caller has its own way."""
    if on_warmup.get() is Plan.prepare:
        compile_all(name, _collect(warm_up))
    return warm_up()


def warm_up_each(plans: Sequence[Plan]) -> None:
    """It passes over misfits."""
    for plan in plans:
        with contextlib.suppress(*misfits()):
            on_warmup.get()(plan)


def grid_of(plan: Plan, arguments: Mapping[str, Any]) -> Grid:
    """The grid that a plan would be launched on, given the arguments that its tuner was."""
    grid, special = arguments["grid"], plan.specialization
    if callable(grid):
        # Wrappers have added to the arguments since, and the plan has what they added.
        passed = {leaf.name: leaf.buffer.owner if leaf.buffer else leaf.values[0] for leaf in special.leaves}
        constants = {
            plan.function.arg_names[path[0]]: value for path, value in special.constants.items() if not path[1:]
        }
        grid = grid({**passed, **arguments, **constants})
    return make_grid(grid)


def compile_one(plan: Plan) -> CompiledKernel | None:
    try:
        return plan.prepare()
    except misfits():
        return None


def compile_all(name: str, plans: Sequence[Plan]) -> list[CompiledKernel | None]:
    """None for each misfit."""
    from concurrent.futures import ThreadPoolExecutor

    from tritium.runtime.background import submit

    pool = ThreadPoolExecutor(knobs.compilation.processes)
    try:
        futures = [submit(plan, pool) for plan in plans]
        steps = progress(f"Compiling {name}", futures)
        return [None if isinstance(future.exception(), misfits()) else future.result() for future in steps]
    finally:
        pool.shutdown(cancel_futures=True)


def compile_alternatives(kernels: Mapping[Config, tuple[Plan, CompiledKernel]], arguments: Mapping[str, Any]) -> None:
    """Together, those that the trials would otherwise compile one by one. Any error is left for them to meet."""
    from concurrent.futures import ThreadPoolExecutor

    from tritium.compiler import workers

    with ThreadPoolExecutor(knobs.compilation.processes) as pool:
        for config, (plan, kernel) in kernels.items():
            if guards := advising_guards(kernel.launch, plan.driver, plan.device):
                grid = grid_of(plan, {**arguments, **config.all_kwargs()})
                values = [value for leaf in plan.specialization.leaves for value in leaf.values]
                if options := next((guard.fallback for guard in guards if not guard.holds(values, grid)), None):
                    pool.submit(kernel.variant, options, lowering=workers.lower)


def fits(plan: Plan) -> bool:
    """Whether it compiles and loads."""
    with contextlib.suppress(*misfits()):
        if (kernel := plan.compile()) is not None:
            kernel.load(plan.driver, plan.device)
        return True
    return False


def first_that_fits(plans: Sequence[Plan]) -> int:
    """Its index. With none, 0, so that launching it gives the error."""
    return next((index for index, plan in enumerate(plans) if fits(plan)), 0)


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
