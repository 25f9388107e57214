"""The kinds of switch with which a library declares a group of its own, as a subclass of `knobs.base_knobs`."""

from __future__ import annotations

from tritium import knobs
from tritium.knobs import Knob


def env_str(key: str, default: str) -> Knob[str]:
    return Knob(key, str, lambda: default)


def env_int(key: str, default: int = 0) -> Knob[int]:
    return Knob(key, int, lambda: default)


vars(knobs).update(
    env_str=env_str, env_int=env_int, env_bool=knobs.flag, env_opt_str=knobs.text, env_opt_bool=knobs.choice
)
