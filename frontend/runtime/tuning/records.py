"""Tuning results on disk. They are the user's: nothing of Tritium's own code is in their keys, and none is evicted."""

from __future__ import annotations

import json
import warnings
from collections.abc import Mapping, Sequence
from typing import TYPE_CHECKING, Any

from tritium import knobs
from tritium.cache import bundles
from tritium.cache.managers import get_cache_manager
from tritium.compiler.causes import Facts
from tritium.runtime.config import Config
from tritium.runtime.plan import Plan
from tritium.runtime.tuning import version1
from tritium.runtime.tuning.fingerprint import Fingerprint
from tritium.runtime.tuning.keys import Key
from tritium.runtime.tuning.spreading import Spread

if TYPE_CHECKING:
    from tritium.runtime.tuning.tuner import Tuner

_FILENAME = "autotune-2.json"
_HEIR = "autotune-heir.json"
# With the target, these tell one model of device from another.
_PROPERTIES = ("multiprocessor_count", "max_shared_mem", "sm_clock_rate", "mem_clock_rate", "mem_bus_width")


class Record:
    """One tuning's times: `{"version": 2, "key": ..., "kernel": ..., "timings": [[configuration, times], ...]}`."""

    def __init__(self, tuner: Tuner, plan: Plan, key: Key, configs: Sequence[Config], facts: Facts) -> None:
        self.facts = facts
        self.tuner, self.plan, self.configs, self.setting = tuner, plan, configs, key[-1]
        properties = plan.driver.get_device_properties(plan.device)
        device = str(plan.target), plan.driver.is_timed, *map(properties.get, _PROPERTIES)
        # What a hook refers to is often state that changes, so its code alone stands for it.
        candidates = [(config.all_kwargs(), getattr(config.pre_hook, "__code__", None)) for config in configs]
        launch = key[:-1], self.setting.arguments, self.setting.is_checked
        self.key = Fingerprint(device, plan.function, tuner.inner_heuristics, candidates, launch).digest

    def load(self, arguments: Mapping[str, Any]) -> dict[Config, Any] | None:
        """From the bundle, or else from the cache's folder if the tuner keeps results there."""
        timings = self._timings(_parse(bundles.find(bundles.TUNINGS, f"{self.key}.json") or b""))
        if timings is None and self.tuner.cache_results:
            timings = self._timings(_read(self.key, _FILENAME))
            if timings is None and not self.setting.is_checked:
                timings = self._inherit(arguments)
        if timings is not None:
            self.note(timings)
        return timings

    def store(self, timings: Mapping[Config, Any]) -> None:
        if self.tuner.cache_results:
            _write(self.key, _FILENAME, self._content(timings))
        self.note(timings)

    def note(self, timings: Mapping[Config, Any]) -> None:
        """Adds them to the record that this process keeps, if it keeps one."""
        bundles.record(bundles.TUNINGS, self.key, self._content(timings) | {"facts": self.facts})

    def _content(self, timings: Mapping[Config, Any]) -> dict[str, Any]:
        listed = [(str(config), timings[config]) for config in self.configs]
        content = {"version": 2, "key": self.key, "kernel": self.plan.function.__name__, "timings": listed}
        spread = [
            (self.configs.index(config.origin), config.options, timing)
            for config, timing in timings.items()
            if isinstance(config, Spread)
        ]
        return content | {"spread": spread} if spread else content

    def _timings(self, stored: Mapping[str, Any]) -> dict[Config, Any] | None:
        if stored.get("key") != self.key or len(stored.get("timings", ())) != len(self.configs):
            return None
        timings = {config: timing for config, (_, timing) in zip(self.configs, stored["timings"], strict=True)}
        spread = stored.get("spread", ())
        return timings | {Spread(self.configs[index], options): timing for index, options, timing in spread}

    def _inherit(self, arguments: Mapping[str, Any]) -> dict[Config, Any] | None:
        """Takes over a result of version 1. Its key told fewer launches apart, so only the first to ask gets it."""
        old_key = version1.key_of(self.plan, self.tuner.keys, arguments, self.configs)
        named = _read(old_key, version1.FILENAME).get("timings", {})
        if named.keys() != set(map(str, self.configs)) or _read(old_key, _HEIR).get("key", self.key) != self.key:
            return None
        timings = {config: named[str(config)] for config in self.configs}
        self.store(timings)
        _write(old_key, _HEIR, {"key": self.key})
        return timings


def _read(key: str, filename: str) -> dict[str, Any]:
    try:
        with open(get_cache_manager(key).get_file(filename) or "", "rb") as file:
            return _parse(file.read())
    except OSError:
        return {}


def _parse(content: bytes) -> dict[str, Any]:
    """The object on a file's last line, which in version 1 follows a checksum. Empty if it is damaged."""
    try:
        return dict(json.loads(content.strip().rpartition(b"\n")[2]))
    except (TypeError, ValueError):
        return {}


def _write(key: str, filename: str, record: Mapping[str, Any]) -> None:
    try:
        get_cache_manager(key).put(json.dumps(record, default=float).encode(), filename)
    except OSError as error:
        warnings.warn(
            f"Tritium cannot keep tuning results in {knobs.cache.dir} ({error.strerror}); "
            "set TRITON_CACHE_DIR to another folder",
            stacklevel=1,
        )
