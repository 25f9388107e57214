"""What a workload declares: its tensors, its launches, the right answer and torch's way to get it."""

from __future__ import annotations

import math
from abc import ABC, abstractmethod
from collections.abc import Callable, Mapping, Sequence
from dataclasses import dataclass
from types import ModuleType, SimpleNamespace
from typing import Any, ClassVar

import ml_dtypes  # noqa: F401  (it teaches NumPy the names of bfloat16 and the float8 types)
import numpy as np

Config = Mapping[str, int]
Results = dict[str, Any]


@dataclass(frozen=True)
class Tensor:
    """A contiguous tensor. Kernels write it, unless it is one of the subclasses."""

    shape: tuple[int, ...]
    dtype: str

    @property
    def bytes(self) -> int:
        return math.prod(self.shape) * np.dtype(self.dtype).itemsize


class Normal(Tensor):
    """An input drawn from the standard normal distribution."""


class Given(Tensor):
    """An input whose values come from `Workload.given`."""


@dataclass(frozen=True)
class Descriptor:
    """An argument that is a host-side descriptor of the named tensor."""

    tensor: str
    block_shape: tuple[int, ...]


@dataclass(frozen=True)
class Launch:
    """A call of `file.function` in the kernels folder. A string argument names one of the workload's tensors."""

    kernel: str
    grid: tuple[int, ...]
    arguments: Sequence[str | int | float | Descriptor]
    keywords: Config


class Workload(ABC):
    """A problem of one size.

    References are written once for `xp`, which is NumPy or torch, and get their inputs in float64.
    """

    unit: ClassVar[str] = "GB/s"
    dtype: str

    @abstractmethod
    def configs(self) -> list[Config]:
        """Block sizes and launch options. Each compiler is judged by its best."""

    @abstractmethod
    def tensors(self) -> dict[str, Tensor]: ...

    @abstractmethod
    def launches(self, config: Config) -> list[Launch]: ...

    @abstractmethod
    def reference(self, xp: ModuleType, t: SimpleNamespace) -> Results: ...

    def given(self, xp: ModuleType, t: SimpleNamespace) -> Results:
        """The `Given` inputs, which may depend on the `Normal` ones."""
        return {}

    def library(self, torch: ModuleType, t: SimpleNamespace) -> Callable[[], Results] | None:
        """The same computation by torch's own operators, if it has them."""
        return None

    def work(self) -> float:
        """The least work that solves the problem, such that dividing by seconds gives `unit`."""
        return sum(tensor.bytes for tensor in self.tensors().values()) / 1e9

    @property
    def tolerance(self) -> float:
        """The bound on |result - reference| / |reference|, in the 2-norm."""
        return {"float32": 1e-5, "float16": 2e-3, "bfloat16": 1e-2}[self.dtype]


def cdiv(size: int, block: int) -> int:
    return -(-size // block)


def next_power_of_2(size: int) -> int:
    return 1 << (size - 1).bit_length()


def table(names: str, *rows: tuple[int, ...]) -> list[Config]:
    """Configurations from a header of names and one row of values each."""
    return [dict(zip(names.split(), row, strict=True)) for row in rows]


def softmax(xp: ModuleType, x: Any) -> tuple[Any, Any]:
    """The softmax over the last axis, and the logarithm of its denominator."""
    peak = xp.amax(x, axis=-1, keepdims=True)
    weight = xp.exp(x - peak)
    total = weight.sum(axis=-1, keepdims=True)
    return weight / total, (peak + xp.log(total))[..., 0]
