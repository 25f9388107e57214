"""`@autotune`, which times configurations and keeps the fastest."""

from __future__ import annotations

import functools
import inspect
import itertools
import math
import os
import threading
import time
import warnings
from collections.abc import Callable, Mapping, Sequence
from types import MethodType
from typing import TYPE_CHECKING, Any

from tritium import knobs
from tritium.backends import Options
from tritium.errors import AutotunerError
from tritium.launcher import drivers, journal
from tritium.runtime.config import Config as Config
from tritium.runtime.errors import OutOfResources as OutOfResources
from tritium.runtime.errors import PTXASError as PTXASError
from tritium.runtime.jit import JITFunction, KernelInterface
from tritium.runtime.plan import Plan
from tritium.runtime.tuning import spreading, trials
from tritium.runtime.tuning.keys import Key, Keys
from tritium.runtime.tuning.spreading import Spread
from tritium.runtime.tuning.tuner import Action
from tritium.runtime.wrappers import QUICK_WAYS, Choices
from tritium.runtime.wrappers import Heuristics as Heuristics
from tritium.runtime.wrappers import heuristics as heuristics

if TYPE_CHECKING:
    from tritium.backends import Driver
    from tritium.runtime.tuning.rehearsal import Trial
    from tritium.runtime.tuning.stopwatch import Stopwatch

_QUANTILES = (0.5, 0.2, 0.8)


class Autotuner(KernelInterface):
    """See `autotune`. Libraries subclass it, so its attributes and `_bench` keep Triton's names."""

    def __init__(
        self,
        fn: Any,
        arg_names: Sequence[str],
        configs: Sequence[Config] | None,
        key: Sequence[str],
        reset_to_zero: Sequence[str] | None = None,
        restore_value: Sequence[str] | None = None,
        pre_hook: Callable[..., object] | None = None,
        post_hook: Callable[..., object] | None = None,
        prune_configs_by: Mapping[str, Any] | None = None,
        warmup: float | None = None,
        rep: float | None = None,
        use_cuda_graph: bool = False,
        do_bench: Callable[..., Any] | None = None,
        cache_results: bool = False,
    ) -> None:
        self.fn, self.arg_names, self.keys = fn, arg_names, key
        self.configs = configs or [Config({})]
        self.reset_to_zero, self.restore_value = list(reset_to_zero or ()), list(restore_value or ())
        self.user_defined_pre_hook, self.user_defined_post_hook = pre_hook is not None, post_hook is not None
        self.pre_hook: Callable[..., object] = pre_hook or self._zero
        self.post_hook: Callable[..., object] = post_hook or (lambda arguments, exception: None)
        pruning = prune_configs_by or {}
        self.perf_model, self.early_config_prune = pruning.get("perf_model"), pruning.get("early_config_prune")
        self.configs_top_k = pruning.get("top_k", 1.0)
        self.num_warmups, self.num_reps, self.use_cuda_graph, self._do_bench = warmup, rep, use_cuda_graph, do_bench
        self.cache_results = cache_results or knobs.autotuning.cache
        self.base_fn, constexprs = fn, set[str]()
        self.inner_heuristics: list[Mapping[str, Any]] = []
        while not inspect.isfunction(self.base_fn):
            if isinstance(self.base_fn, Heuristics):
                self.inner_heuristics.append(self.base_fn.values)
            elif isinstance(self.base_fn, JITFunction):
                constexprs = {parameter.name for parameter in self.base_fn.params if parameter.is_constexpr}
            self.base_fn = self.base_fn.fn
        self.cache: dict[Key, Config] = {}
        self.configs_timings: dict[Config, Any] = {}
        self.nargs: dict[str, Any] | None = None
        self._keys, self._choices = Keys(constexprs), Choices()
        self._reset: Callable[[], None] | None = None
        self._driver: Driver | None = None
        self._stopwatch: Stopwatch | None = None
        self._warn_of_unknown_keys()

    def _warn_of_unknown_keys(self) -> None:
        """Libraries ship such keys, so it is no error."""
        code = self.base_fn.__code__
        for name in self.keys or ():
            if name not in self.arg_names and not hasattr(Options, name):
                meant = "".join(f"; did you mean `{own}`?" for own in self.arg_names if own.lower() == name.lower())
                message = f"autotune's key `{name}` is not a parameter of {code.co_name}, so it has no effect{meant}"
                warnings.warn_explicit(message, UserWarning, code.co_filename, code.co_firstlineno)

    def _zero(self, arguments: Mapping[str, Any], reset_only: bool = False) -> None:
        for name in self.reset_to_zero:
            if hasattr(arguments[name], "zero_"):
                arguments[name].zero_()
            elif arguments[name] is not None:
                arguments[name][...] = 0

    def run(self, /, *args: Any, **kwargs: Any) -> Any:
        config = self.configs[0]
        if len(self.configs) > 1:
            key = self._keys.find(self, args, kwargs)
            config = self.cache.get(key) or self._tune(key, args, kwargs)
            if isinstance(config, Spread):
                config = config.or_fallback(kwargs)
        self.best_config = config
        settings = config.all_kwargs()
        if not kwargs.keys().isdisjoint(settings):
            _refuse_conflict(kwargs, settings)
        if config.pre_hook is not None:
            config.pre_hook(dict(zip(self.arg_names, args, strict=False), **kwargs, **settings))
        return self.fn.run(*args, **kwargs, **settings)

    def __getitem__(self, grid: Any) -> Callable[..., Any]:
        if getattr(self.run, "__func__", None) is _RUN:
            return MethodType(self._choices.launch, (self, grid))
        return super().__getitem__(grid)

    def _launch(self, grid: Any, /, *args: Any, **kwargs: Any) -> Any:
        """A launch that the quick way does not know yet."""
        kernel = self.run(*args, grid=grid, warmup=False, **kwargs)
        if self.best_config.pre_hook is not None:
            return kernel
        if found := self._keys.settled(self, args, kwargs) if len(self.configs) > 1 else (self.configs[0], []):
            self._choices.remember(self, args, kwargs, *found)
        return kernel

    def _tune(self, key: Key, args: Sequence[Any], kwargs: Mapping[str, Any]) -> Config:
        with _tuning, journal.tuning():
            # Libraries fill the cache beforehand, under Triton's own key.
            if known := self.cache.get(key) or self.cache.get(key[:-1]):
                return known
            started, self.nargs = time.perf_counter(), dict(zip(self.arg_names, args, strict=False))
            try:
                configs = self.prune_configs(kwargs)
                best = configs[0] if len(configs) == 1 else self._choose(key, configs, args, kwargs)
            finally:
                self.nargs = self._reset = self._driver = self._stopwatch = None
            self._keys.watch(spreading.with_fallbacks(best))
            if kwargs.get("warmup") and len(configs) > 1:
                return best  # Nothing was timed.
            self.cache[key], self.bench_time = best, time.perf_counter() - started
            if knobs.autotuning.listener is not None and len(configs) > 1:
                self._tell(knobs.autotuning.listener, key)
            if knobs.autotuning.print:
                print(
                    f"Tuned {self.base_fn.__name__} for the key {key[:-1]} on {key[-1].device} "
                    f"in {self.bench_time:.2f} s; best config: {best}"
                )
            return best

    def _tell(self, listener: Callable[..., object], key: Key) -> None:
        function, duration = self.fn, None if self._was_stored else self.bench_time
        while not isinstance(function, JITFunction):
            function = function.fn
        found = {"best_config": self.cache[key], "configs_timings": self.configs_timings}
        listener(fn=function, key=key[:-1], **found, duration=duration, cache_hit=self._was_stored)

    def _choose(self, key: Key, configs: list[Config], args: Sequence[Any], kwargs: Mapping[str, Any]) -> Config:
        from tritium.runtime.tuning.snapshot import Unrepeatable

        arguments = {**(self.nargs or {}), **kwargs}
        reached = [self._plans(config, args, kwargs) for config in configs]
        plans = [group[-1] for group in reached]
        if kwargs.get("warmup"):  # A tuner around this one must undo whatever any of them writes.
            trials.in_parallel(self.base_fn.__name__, lambda: trials.warm_up_each([*itertools.chain(*reached)]))
        first, ranking, timings = plans[0], list(range(len(configs))), {}
        self._driver, self._was_stored = first.driver, False
        if not kwargs.get("warmup") and knobs.runtime.sanitize:
            from tritium.runtime.tuning.agreement import check_agreement

            try:
                check_agreement(self, configs, args, kwargs, first.driver)
            except Unrepeatable as reason:
                warnings.warn(f"only one configuration of {self.base_fn.__name__} runs, because {reason}", stacklevel=4)
        elif not kwargs.get("warmup") and (first.driver.is_timed or self._do_bench):
            try:
                timings = self._timings(key, configs, reached, args, kwargs)
            except Unrepeatable as reason:
                config = configs[trials.first_that_fits(plans)]
                message = f"{self.base_fn.__name__} is not tuned, and runs with {config}, because {reason}"
                warnings.warn(message, stacklevel=4)
            else:
                self.configs_timings = timings
                ranking.sort(key=lambda index: trials.median(timings[configs[index]]))
        # What was fastest under an earlier release may not fit under this one.
        best = configs[ranking[trials.first_that_fits([plans[index] for index in ranking])]]
        if (rival := spreading.winner(timings, best, kwargs)) and trials.fits(self._plans(rival, args, kwargs)[-1]):
            best = rival
        return self._finish(arguments, best)

    def _timings(
        self, key: Key, configs: list[Config], reached: list[list[Plan]], args: Sequence[Any], kwargs: Mapping[str, Any]
    ) -> dict[Config, Any]:
        """The stored times, or else new ones."""
        from tritium.compiler import causes
        from tritium.runtime.tuning import occasion
        from tritium.runtime.tuning.snapshot import Unrepeatable

        arguments, first, record = {**(self.nargs or {}), **kwargs}, reached[0][-1], None
        facts = occasion.facts_of(self, first, arguments)
        if self.cache_results or knobs.cache.record or knobs.cache.bundle:
            from tritium.runtime.tuning.records import Record

            record = Record(self, first, key, configs, facts)
        timings = record.load(arguments) if record else None
        self._was_stored = bool(timings)
        if not timings:
            occasion.announce(self, self.base_fn.__name__, facts)
            try:
                timings = self._time(configs, reached, args, kwargs)
            except Unrepeatable:
                if record:  # A tie, so that the first that fits runs from a bundle too.
                    record.note(dict.fromkeys(configs, math.inf))
                raise
            if record:
                record.store(timings)
        causes.remember(self, facts)
        return timings

    def _time(
        self, configs: list[Config], reached: list[list[Plan]], args: Sequence[Any], kwargs: Mapping[str, Any]
    ) -> dict[Config, Any]:
        from tritium.runtime.tuning.rehearsal import rehearse

        name, plans = self.base_fn.__name__, [plan for group in reached for plan in group]
        kernels = dict(zip(plans, trials.compile_all(name, plans), strict=True))
        fitting = [config for config, group in zip(configs, reached, strict=True) if any(map(kernels.get, group))]
        trials_of, place = functools.partial(self.trials, fitting), (plans[0].driver, plans[0].device)
        trusted = self.user_defined_pre_hook or self.user_defined_post_hook
        with rehearse(trials_of, args, kwargs, place, self.restore_value, trusted) as rehearsal:
            self.nargs, self._reset = dict(zip(self.arg_names, rehearsal.args, strict=False)), rehearsal.reset
            if fitting:
                rehearsal.vet(self.trial(fitting[0], rehearsal.args, rehearsal.kwargs)[0])
            timed = {
                config: (plan, kernel)
                for config, (plan, *others) in zip(configs, reached, strict=True)
                if (kernel := kernels[plan]) and not others
            }
            arguments = {**self.nargs, **rehearsal.kwargs}
            trials.compile_alternatives(timed, arguments)
            steps, self._stopwatch = trials.progress(f"Tuning {name}", configs), self._new_stopwatch()
            bench = functools.partial(self._bench, *rehearsal.args, **rehearsal.kwargs)
            timings = {config: bench(config=config) for config in steps}
            extra = spreading.propose(timed, timings, arguments)
            if extra:
                trials.compile_all(name, [self._plans(config, rehearsal.args, rehearsal.kwargs)[0] for config in extra])
            return timings | {config: bench(config=config) for config in extra}

    def trials(self, configs: list[Config], args: Sequence[Any], kwargs: Mapping[str, Any]) -> list[Trial]:
        from tritium.runtime.tuning.rehearsal import Trial

        found = []
        for config in configs:
            arguments = dict(zip(self.arg_names, args, strict=False), **kwargs, **config.all_kwargs())
            for plan in self._plans(config, args, kwargs):
                if (kernel := trials.compile_one(plan)) is not None:
                    grid = functools.partial(trials.grid_of, plan, arguments)
                    found.append(Trial(kernel, plan.specialization.leaves, grid))
        return found

    def _finish(self, arguments: Mapping[str, Any], best: Config) -> Config:
        """The first launch for a key sees zeros in `reset_to_zero`, whether or not trials came before it."""
        if not arguments.get("warmup"):
            self.pre_hook({**arguments, **best.all_kwargs()}, reset_only=True)
        return best

    def _plans(self, config: Config, args: Sequence[Any], kwargs: Mapping[str, Any]) -> list[Plan]:
        settings = config.all_kwargs()
        _refuse_conflict(kwargs, settings)
        if config.pre_hook is not None:
            from tritium.runtime.tuning.shaping import shape_descriptors

            shape_descriptors(config.pre_hook, dict(zip(self.arg_names, args, strict=False), **kwargs, **settings))
        return trials.plans_of(self.fn, args, {**kwargs, **settings})

    def trial(self, config: Config, args: Sequence[Any], meta: Mapping[str, Any]) -> tuple[Action, Action]:
        """What comes before a trial launch, and the launch."""
        current = {**meta, **config.all_kwargs()}
        arguments = {**dict(zip(self.arg_names, args, strict=False)), **current}

        def prepare() -> None:
            if self._reset is not None:
                self._reset()
            if config.pre_hook is not None:
                config.pre_hook(arguments)
            self.pre_hook(arguments)

        def launch() -> None:
            try:
                self.fn.run(*args, **current)
            except Exception as error:
                self.post_hook(arguments, exception=error)
                raise
            self.post_hook(arguments, exception=None)

        return prepare, launch

    def _bench(self, *args: Any, config: Config, **meta: Any) -> Any:
        """The median, 20th and 80th percentile of one configuration's time; infinite if it cannot be compiled."""
        prepare, launch = self.trial(config, args, meta)

        def trial() -> None:
            prepare()
            launch()

        try:
            if self._do_bench is not None or self.use_cuda_graph or "do_bench" in vars(self):
                return self.do_bench(trial, quantiles=_QUANTILES)
            from tritium.backends.timing import summarize

            return summarize((self._stopwatch or self._new_stopwatch()).time(launch, prepare), _QUANTILES)
        except trials.misfits() as error:
            if knobs.autotuning.print:
                print(f"Autotuning failed with {error}")
            return [math.inf] * len(_QUANTILES)

    def _new_stopwatch(self) -> Stopwatch:
        from tritium.runtime.tuning.stopwatch import Stopwatch

        return Stopwatch(self._driver or drivers.get_active(), self.num_warmups, self.num_reps)

    @functools.cached_property
    def do_bench(self) -> Callable[..., Any]:
        return self._do_bench or self._default_timer

    def _default_timer(self, trial: Callable[[], object], **settings: Any) -> Any:
        from tritium.backends.timing import do_bench_cudagraph

        driver = self._driver or drivers.get_active()
        if self.use_cuda_graph and driver.memory != "cpu":
            return do_bench_cudagraph(trial, **{"rep": self.num_reps or 100, **settings})
        return driver.get_benchmarker()(trial, **settings)

    def prune_configs(self, kwargs: Mapping[str, Any]) -> list[Config]:
        configs = list(self.configs)
        if self.early_config_prune is not None:
            configs = list(self.early_config_prune(configs, self.nargs, **kwargs))
            if not configs:
                raise AutotunerError(
                    "No valid autotuner configs after pruning. `early_config_prune` should return at least one config."
                )
        if self.perf_model is not None:
            model, count = self.perf_model, self.configs_top_k
            if isinstance(count, float) and count <= 1:
                count = max(1, int(len(configs) * count))
            if not isinstance(count, int):
                raise TypeError(f"top_k is a number of configurations, or a share up to 1.0, but got {count!r}")
            if len(configs) > count:
                configs.sort(key=lambda config: model(**(self.nargs or {}), **kwargs, **config.all_kwargs()))
            configs = configs[:count]
        return configs

    def warmup(self, /, *args: Any, **kwargs: Any) -> list[Any]:
        """Compiles every configuration that survives pruning."""
        self.nargs = dict(zip(self.arg_names, args, strict=False))
        try:
            settings = [config.all_kwargs() for config in self.prune_configs(kwargs)]
            return trials.in_parallel(
                self.base_fn.__name__, lambda: [self.fn.warmup(*args, **kwargs, **each) for each in settings]
            )
        finally:
            self.nargs = None


_RUN = Autotuner.run
QUICK_WAYS.add(Autotuner.__getitem__)

# Two threads that tuned at once would disturb each other's times.
_tuning = threading.RLock()


def _unlock_in_child() -> None:
    """The thread that held the lock does not exist there."""
    global _tuning
    _tuning = threading.RLock()


os.register_at_fork(after_in_child=_unlock_in_child)


def _refuse_conflict(kwargs: Mapping[str, Any], settings: Mapping[str, Any]) -> None:
    if conflicts := sorted(kwargs.keys() & settings.keys()):
        raise ValueError(f"Conflicting meta-parameters: the autotuner sets {', '.join(conflicts)}, so a launch cannot")


def autotune(
    configs: Sequence[Config],
    key: Sequence[str],
    prune_configs_by: Mapping[str, Any] | None = None,
    reset_to_zero: Sequence[str] | None = None,
    restore_value: Sequence[str] | None = None,
    pre_hook: Callable[..., object] | None = None,
    post_hook: Callable[..., object] | None = None,
    warmup: float | None = None,
    rep: float | None = None,
    use_cuda_graph: bool = False,
    do_bench: Callable[..., Any] | None = None,
    cache_results: bool = False,
) -> Callable[[Any], Autotuner]:
    """Times configurations of a kernel at its first launch, and keeps the fastest.

    Each device has its own choice, and the trials leave no trace in the arguments. Where a product's grid leaves the
    device idle, a few configurations are also tried with their work spread over it.

    Args:
        configs: The candidates. One that needs more than the device has, or fails a `static_assert`, is skipped.
        key: The parameters whose new values cause a new tuning. New types of the tensors do too.
        prune_configs_by: A dict. Its `early_config_prune(configs, named_args, **kwargs)` gives the configurations to
            keep; its `perf_model(**arguments)` estimates a time, and the `top_k` best are kept.
        reset_to_zero: Tensors to zero before each trial, and after the last.
        restore_value: Tensors to restore before each trial, even if the kernel does not seem to write them.
        pre_hook, post_hook: Called round each trial as `pre_hook(arguments, reset_only=False)` and
            `post_hook(arguments, exception)`.
        warmup, rep: Milliseconds to spend on each configuration before and while timing it.
        use_cuda_graph: Time replays of a graph, which leaves out the host's time.
        do_bench: Replaces the timer, and is called as `do_bench(trial, quantiles=...)`.
        cache_results: Keep the times on disk for later processes.

    Example:
        >>> @triton.autotune([triton.Config({"BLOCK": 2}), triton.Config({"BLOCK": 4})], key=["n"])
        ... @triton.jit
        ... def increment(x, n, BLOCK: tl.constexpr):
        ...     i = tl.program_id(0) * BLOCK + tl.arange(0, BLOCK)
        ...     tl.store(x + i, tl.load(x + i, i < n) + 1, i < n)
        >>> x = np.zeros(3, np.int32)
        >>> compiled = increment[lambda meta: (triton.cdiv(3, meta["BLOCK"]),)](x, 3)
        >>> x.tolist()
        [1, 1, 1]
    """
    return lambda fn: Autotuner(
        fn, fn.arg_names, configs, key, reset_to_zero, restore_value, pre_hook, post_hook, prune_configs_by, warmup,
        rep, use_cuda_graph, do_bench, cache_results,
    )  # fmt: skip
