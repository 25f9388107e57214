"""A workload's data, in NumPy or torch, and the check of its results."""

from __future__ import annotations

import functools
import importlib
import math
from collections.abc import Callable
from types import ModuleType, SimpleNamespace
from typing import Any

import numpy as np

from benchmarks.compilers import bind, load_kernel
from benchmarks.workloads.base import Config, Given, Normal, Results, Tensor, Workload

ELEMENT_SLACK = 8
"""How far one element's error may pass the tolerance, which bounds the average."""
_OPTIONS = ("num_warps", "num_stages")


class Problem:
    """Random inputs and poisoned outputs for a workload, as NumPy arrays."""

    xp: ModuleType = np

    def __init__(self, workload: Workload, seed: int = 0) -> None:
        self.workload = workload
        self.tensors = workload.tensors()
        self.tuners: dict[str | None, Any] = {}
        self.random = np.random.default_rng(seed)
        self.arrays = {name: self._empty(tensor) for name, tensor in self.tensors.items()}
        for name, tensor in self.tensors.items():
            if isinstance(tensor, Normal):
                self.arrays[name][...] = self._normal(tensor.shape)
        if any(isinstance(tensor, Given) for tensor in self.tensors.values()):
            for name, values in self._evaluate(workload.given, Normal).items():
                self.arrays[name][...] = self.xp.asarray(values)
        self.poison()

    def poison(self) -> None:
        for name, tensor in self.tensors.items():
            if type(tensor) is Tensor:
                self.arrays[name][...] = math.nan

    def runner(self, compiler: str, config: Config, **options: Any) -> Callable[[], None]:
        """A function that makes the workload's launches and does nothing else."""
        calls = [
            (
                load_kernel(compiler, launch.kernel)[launch.grid],
                bind(compiler, launch, self.arrays),
                {**launch.keywords, **options},
            )
            for launch in self.workload.launches(config)
        ]

        def run() -> None:
            for call, arguments, keywords in calls:
                call(*arguments, **keywords)

        return run

    def tuned_runner(self, compiler: str) -> Callable[[], None]:
        """The same through `autotune` with its defaults, for a workload of one launch that only the grid varies in."""
        configs, triton = self.workload.configs(), importlib.import_module(compiler)
        (launch,) = self.workload.launches(configs[0])
        if compiler not in self.tuners:
            candidates = [
                triton.Config(
                    {name: value for name, value in config.items() if name not in _OPTIONS},
                    **{name: value for name, value in config.items() if name in _OPTIONS},
                )
                for config in configs
            ]
            self.tuners[compiler] = triton.autotune(candidates, key=[])(load_kernel(compiler, launch.kernel))
        call = self.tuners[compiler][lambda meta: self.workload.launches(meta)[0].grid]
        arguments = bind(compiler, launch, self.arrays)
        keywords = {name: value for name, value in launch.keywords.items() if name not in configs[0]}

        def run() -> None:
            call(*arguments, **keywords)

        return run

    @functools.cached_property
    def expected(self) -> Results:
        return self._evaluate(self.workload.reference, Normal | Given)

    def check(self, results: Results | None = None) -> float:
        """Compares results, by default the output arrays, with the reference. Returns the worst relative error."""
        tolerance, worst = self.workload.tolerance, 0.0
        for name in results or self.expected:
            expected = self.expected[name]
            difference = abs(self._widen((results or self.arrays)[name]) - expected)
            squares = expected * expected
            error = float((difference * difference).sum() / squares.sum()) ** 0.5
            # The norm hides a few wrong elements among millions, so each is also held to the size of its row.
            size = abs(expected) + squares.mean(axis=-1, keepdims=True) ** 0.5 + squares.mean() ** 0.5
            wrong = int((~(difference <= ELEMENT_SLACK * tolerance * size)).sum())
            if wrong or not error <= tolerance:
                raise AssertionError(
                    f"{name}: relative error {error:.2g} (limit {tolerance:g}), {wrong} elements wrong"
                )
            worst = max(worst, error)
        return worst

    def _evaluate(self, function: Callable[[ModuleType, SimpleNamespace], Results], kinds: Any) -> Results:
        inputs = {
            name: self._widen(self.arrays[name]) if "float" in tensor.dtype else self.arrays[name]
            for name, tensor in self.tensors.items()
            if isinstance(tensor, kinds)
        }
        return function(self.xp, SimpleNamespace(**inputs))

    def _empty(self, tensor: Tensor) -> Any:
        return np.empty(tensor.shape, tensor.dtype)

    def _normal(self, shape: tuple[int, ...]) -> Any:
        return self.random.standard_normal(shape, np.float32)

    def _widen(self, array: Any) -> Any:
        return array.astype(np.float64)


class TorchProblem(Problem):
    """The same as torch tensors on a device, where the reference is computed too."""

    def __init__(self, workload: Workload, device: str, seed: int = 0) -> None:
        import torch

        self.xp, self.device = torch, torch.device(device)
        torch.manual_seed(seed)
        with self.device:
            super().__init__(workload, seed)

    def library(self) -> Callable[[], Results] | None:
        return self.workload.library(self.xp, SimpleNamespace(**self.arrays))

    def _evaluate(self, function: Callable[[ModuleType, SimpleNamespace], Results], kinds: Any) -> Results:
        with self.device:
            return super()._evaluate(function, kinds)

    def _empty(self, tensor: Tensor) -> Any:
        return self.xp.empty(tensor.shape, dtype=getattr(self.xp, tensor.dtype))

    def _normal(self, shape: tuple[int, ...]) -> Any:
        return self.xp.randn(shape)

    def _widen(self, array: Any) -> Any:
        return array.double()
