"""The autotuner's own candidates: a user's configuration, with options that share its sums among idle blocks."""

from __future__ import annotations

import math
import sys
from collections.abc import Collection, Mapping
from typing import TYPE_CHECKING, Any

from tritium import knobs
from tritium.backends import make_backend
from tritium.runtime.config import Config
from tritium.runtime.plan import Plan
from tritium.runtime.tuning import trials

if TYPE_CHECKING:
    from tritium.compiler import CompiledKernel

_TRIED = 2
"""Of the fastest configurations, and of those that would be the fastest on a full device."""
_PROMISE = 1.1
"""By this a candidate would have to win if sharing its last wave were free."""
_MARGIN = 1.02
"""By this a split must win, as its launch takes the host longer, and its results depend on the grid."""


class Spread(Config):
    """`origin`, whose attributes it shares, launched with more `options`."""

    __slots__ = ("origin", "options", "fallback")
    fallback: Config
    """Once this one is chosen: the fastest of the user's, for the launches that this does not suit."""

    def __init__(self, origin: Config, options: Mapping[str, Any]) -> None:
        self.__dict__, self.origin, self.options = vars(origin), origin, dict(options)

    def all_kwargs(self) -> dict[str, Any]:
        return super().all_kwargs() | self.options

    def suits(self, keywords: Collection[str]) -> bool:
        """Whether a launch with these keywords may use it just now."""
        return may_reorder() and self.options.keys().isdisjoint(keywords)

    def or_fallback(self, keywords: Collection[str]) -> Config:
        return self if self.suits(keywords) else self.fallback


def with_fallbacks(config: Config) -> list[Config]:
    return [config, config.fallback] if isinstance(config, Spread) else [config]


def may_reorder() -> bool:
    is_deterministic = getattr(sys.modules.get("torch"), "are_deterministic_algorithms_enabled", bool)
    return not (knobs.autotuning.keep_sum_order or is_deterministic())


def propose(
    timed: Mapping[Config, tuple[Plan, CompiledKernel]], timings: Mapping[Config, Any], arguments: Mapping[str, Any]
) -> list[Spread]:
    """The few that are worth timing. An option that the user has given, either way, is left alone."""
    times, ideal_times, fastest = {}, {}, min(map(trials.median, timings.values()))
    for config, (plan, kernel) in timed.items():
        offers, time = make_backend(plan.target).spreading_options(kernel.compilation), trials.median(timings[config])
        if type(config) is not Config or math.isinf(time) or not offers:
            continue
        programs = max(1, math.prod(trials.grid_of(plan, {**arguments, **config.all_kwargs()})))
        multiprocessors = plan.driver.get_device_properties(plan.device)["multiprocessor_count"]
        ideal_time = time * programs / (programs + -programs % multiprocessors)
        for options in offers:
            candidate = Spread(config, options)
            if _PROMISE * ideal_time < fastest and candidate.suits([*plan.options, *plan.function.arg_names]):
                times[candidate], ideal_times[candidate] = time, ideal_time
    best = {each for table in (times, ideal_times) for each in sorted(table, key=table.__getitem__)[:_TRIED]}
    return [candidate for candidate in times if candidate in best]


def winner(timings: Mapping[Config, Any], fastest: Config, keywords: Collection[str]) -> Spread | None:
    """The one that has beaten the user's `fastest`, if any has."""
    times = {config: trials.median(timing) for config, timing in timings.items()}
    best = min((each for each in times if isinstance(each, Spread)), key=times.__getitem__, default=None)
    if best is None or not best.suits(keywords) or _MARGIN * times[best] >= times[fastest]:
        return None
    best.fallback = fastest
    return best
