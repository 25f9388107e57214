"""`@heuristics`, and the quick way through it and `@autotune`, which tritium/python/wrappers.h takes.

A wrapper's `run` defines what it does. The quick way does the same with no Python frame, so it is closed to whoever
replaces `run`, and to a wrapper round anything but Tritium's own kernels.
"""

from __future__ import annotations

import functools
from collections.abc import Callable, Mapping, Sequence
from types import MethodType
from typing import TYPE_CHECKING, Any

from tritium import knobs
from tritium import language as tl
from tritium.cache.watches import Watch
from tritium.launcher import memo
from tritium.launcher.arguments import TensorWrapper
from tritium.launcher.descriptor import TensorDescriptor
from tritium.runtime.config import Config
from tritium.runtime.jit import JITFunction, KernelInterface
from tritium.runtime.tuning import spreading

if TYPE_CHECKING:
    from tritium.backends import _core

QUICK_WAYS: set[Callable[..., Any]] = {JITFunction.__getitem__}
"""The `__getitem__` of each class whose `kernel[grid]` is known to do what its `run` does."""


@functools.cache
def _apply_heuristics() -> Callable[..., Any]:
    from tritium.backends import _core

    return _core.apply_heuristics


class Heuristics(KernelInterface):
    def __init__(self, fn: Any, arg_names: Sequence[str], values: Mapping[str, Callable[[Any], Any]]) -> None:
        self.fn, self.arg_names, self.values = fn, arg_names, values

    def run(self, /, *args: Any, **kwargs: Any) -> Any:
        named = dict(zip(self.arg_names, args, strict=False)) | kwargs
        for name, heuristic in self.values.items():
            named[name] = kwargs[name] = heuristic(named)
        return self.fn.run(*args, **kwargs)

    def __getitem__(self, grid: Any) -> Callable[..., Any]:
        is_plain = getattr(self.run, "__func__", None) is _RUN and "grid" not in self.values
        if is_plain and getattr(type(self.fn), "__getitem__", None) in QUICK_WAYS:
            return MethodType(_apply_heuristics(), (self, grid))
        return super().__getitem__(grid)


_RUN = Heuristics.run
QUICK_WAYS.add(Heuristics.__getitem__)


def heuristics(values: Mapping[str, Callable[[Any], Any]]) -> Callable[[Any], Heuristics]:
    """Computes some of a kernel's arguments from the others, at every launch.

    Args:
        values: For each such parameter's name, a function of the dict of arguments.

    Example:
        >>> @triton.heuristics({"BLOCK": lambda args: triton.next_power_of_2(args["n"])})
        ... @triton.jit
        ... def block_for(out, n, BLOCK: tl.constexpr):
        ...     tl.store(out, BLOCK)
        >>> out = np.zeros(1, np.int32)
        >>> compiled = block_for[(1,)](out, 100)
        >>> out.item()
        128
    """
    return lambda fn: Heuristics(fn, fn.arg_names, values)


def _unknown(start: tuple[Any, Any], /, *args: Any, **kwargs: Any) -> Any:
    tuner, grid = start
    return tuner._launch(grid, *args, **kwargs)


class Choices:
    """`launch((tuner, grid), *args, **kwargs)` repeats one of a tuner's choices, or else calls its `_launch`."""

    def __init__(self) -> None:
        self.launch: Callable[..., Any] = _unknown
        self._current: tuple[object, _core.Choices | None] = (None, None)

    def __reduce__(self) -> tuple[Any, ...]:
        return Choices, ()

    def remember(
        self, tuner: Any, args: Sequence[Any], kwargs: Mapping[str, Any], config: Config, watches: Sequence[Watch]
    ) -> None:
        """Remembers that a call got `config`, which holds while `watches` do."""
        is_known = getattr(type(tuner.fn), "__getitem__", None) in QUICK_WAYS
        if isinstance(config, spreading.Spread):
            watches = [*watches, Watch.result(spreading.may_reorder, spreading.may_reorder())]
            config = config.or_fallback(kwargs)
        if not is_known or type(config) not in (Config, spreading.Spread) or config.pre_hook is not None:
            return
        choices, named = self._native(tuner), dict(zip(tuner.arg_names, args, strict=False), **kwargs)
        if all(memo.teach(choices, value, name in tuner.keys) for name, value in named.items()):
            parts = [getattr(tuner, name) for name in ("configs", "keys", "arg_names")]
            held = [
                *(Watch(vars(tuner), name, getattr(tuner, name)) for name in ("fn", "configs", "keys", "arg_names")),
                *map(Watch.contents, [part for part in parts if isinstance(part, list)]),
                *map(Watch.contents, [vars(config), config.kwargs]),
                Watch(vars(knobs), "revision", knobs.revision),
            ]
            choices.remember(tuner, tuple(args), dict(kwargs), config, config.all_kwargs(), (*held, *watches))

    def _native(self, tuner: Any) -> _core.Choices:
        """The one in use, or an empty one if that cannot serve."""
        from tritium.backends import _core

        (made_for, choices), names = self._current, (tuple(tuner.arg_names), frozenset(tuner.keys))
        if choices is None or made_for != names or choices.size() >= memo.MOST_KERNELS:
            choices = _core.Choices(*names, tl.constexpr, TensorDescriptor, TensorWrapper)
            self._current, self.launch = (names, choices), choices.entry()
        return choices
