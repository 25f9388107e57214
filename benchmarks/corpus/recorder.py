"""Runs a driver with every launch written down instead of compiled."""

from __future__ import annotations

import contextlib
import importlib
import sys
import traceback
from pathlib import Path
from typing import Any

import torch
import triton
from torch.utils._python_dispatch import _disable_current_modes
from triton.runtime.autotuner import Autotuner
from triton.tools.tensor_descriptor import TensorDescriptor

from benchmarks.corpus import functions, tensors
from benchmarks.corpus.projects import drivers
from benchmarks.corpus.records import SUFFIX, Case, Configuration, Descriptor, Launch, View
from tritium.backends.nvidia.simulator import driver as simulator

MOST_CONFIGURATIONS = 2
MULTIPROCESSORS = 132
"""An H100's or an H200's, by which projects size their persistent kernels' grids."""


def evenly(configurations: list[Any]) -> list[Any]:
    """Of a long list, those a quarter and three quarters of the way along."""
    count = min(len(configurations), MOST_CONFIGURATIONS)
    return [configurations[(2 * part + 1) * len(configurations) // (2 * count)] for part in range(count)]


class Recorder:
    def __init__(self) -> None:
        self.case = Case()
        self._storages: dict[tuple[int, int], tuple[int, Any]] = {}

    def launch(self, kernel: Any, *args: Any, grid: Any, warmup: bool = False, **keywords: Any) -> None:
        if warmup:
            return
        keywords = dict(zip(kernel.arg_names, args, strict=False)) | keywords
        defaults = {parameter.name: parameter.default for parameter in kernel.params if parameter.has_default}
        sizes = tuple(map(int, grid(defaults | keywords) if callable(grid) else grid))
        described = {name: self._argument(value) for name, value in keywords.items()}
        variables = {parameter.name for parameter in kernel.params if not parameter.is_constexpr}
        kinds = [getattr(x, "dtype", type(x).__name__) if name in variables else x for name, x in described.items()]
        function = functions.describe(kernel)
        identity = functions.digest(repr((function, kinds)).replace(function.name, ""))
        self.case.launches.append(Launch(function, (Configuration(sizes, described),), identity))

    def join(self, first: int) -> None:
        """The launches from `first` on are one launch, in several configurations."""
        launches = self.case.launches
        configurations = tuple(launch.configurations[0] for launch in launches[first:])
        launches[first:] = [Launch(launches[first].function, configurations, launches[first].identity)]

    def tune(self, tuner: Any, *args: Any, **keywords: Any) -> None:
        tuner.nargs, first = dict(zip(tuner.arg_names, args, strict=False)), len(self.case.launches)
        for config in reversed(evenly(tuner.prune_configs(keywords))):
            if config.pre_hook is not None:
                config.pre_hook(tuner.nargs | keywords | config.all_kwargs())
            tuner.fn.run(*args, **keywords, **config.all_kwargs())
            tuner.best_config = config
        self.join(first)

    def _argument(self, value: Any) -> Any:
        if isinstance(value, TensorDescriptor):
            sizes = (tuple(map(int, each)) for each in (value.shape, value.strides, value.block_shape))
            return Descriptor(self._argument(value.base), *sizes)
        if isinstance(value, tuple | list):
            return tuple(map(self._argument, value))
        if not isinstance(value, torch.Tensor):
            return functions.describe(str(value) if isinstance(value, torch.dtype) else value)
        storage = value.untyped_storage()
        key = storage._cdata, value._version  # What torch has changed since is another storage.
        if key not in self._storages:
            self._storages[key] = len(self.case.storages), storage
            with _disable_current_modes():
                self.case.storages.append(tensors.describe_storage(value))
        place = value.storage_offset(), tuple(value.shape), value.stride()
        return View(self._storages[key][0], str(value.dtype).removeprefix("torch."), *place)


current = Recorder()


def record(project: str, names: list[str], folder: Path) -> None:
    """Writes a file for each of the project's drivers, or for those in `names`. One that fails keeps what it had."""
    global current
    simulator.MULTIPROCESSORS = MULTIPROCESSORS
    triton.JITFunction.run = lambda *args, **keywords: current.launch(*args, **keywords)
    Autotuner.run = lambda *args, **keywords: current.tune(*args, **keywords)
    module = importlib.import_module(f"benchmarks.corpus.projects.{project}")
    for name in names or drivers(project):
        current = Recorder()
        torch.manual_seed(0)
        try:
            with contextlib.nullcontext() if project == "inductor" else tensors.SkipLarge():
                getattr(module, name)()
        except Exception:
            print(f"{project}.{name} failed:\n{traceback.format_exc(-3)}", file=sys.stderr)
        print(f"{project}.{name}: {len(current.case.launches)} launches", flush=True)
        if current.case.launches:
            current.case.save(folder / f"{project}.{name}{SUFFIX}")
