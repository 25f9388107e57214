"""The arguments of a generated kernel, as recipes that travel to a worker and become arrays there."""

from __future__ import annotations

from dataclasses import dataclass
from typing import Any

import numpy as np

from tritium.tools.conformance.sparse import sparse
from tritium.tools.conformance.values import Array, blank, is_float, sample, whole, with_specials
from tritium.tools.tensor_descriptor import TensorDescriptor

INPUT_BOUND = 3
"""Float inputs are whole numbers up to this size."""


@dataclass(frozen=True)
class Buffer:
    """A flat array. Without a seed it is an output."""

    dtype: str
    size: int
    seed: int | None = None
    any_float: bool = False  # floats are not only whole numbers
    nans: tuple[range, ...] = ()  # the elements that are NaN
    name: str = ""  # views of buffers of one name share a storage
    used: tuple[range, ...] = ()  # if any, the array is sparse, and only these elements exist, in this order
    among: range = range(0)  # if any, the integers are drawn from these

    def create(self) -> Array:
        if self.used:
            array, places = sparse(self.dtype, self.size, self.used), _elements(self.used)
            array[places] = self._values(places.size)
        else:
            array = self._values(self.size)
        if self.nans:
            array[_elements(self.nans)] = np.nan
        return array

    def _values(self, count: int) -> Array:
        if self.seed is None:
            return blank(self.dtype, count)
        random = np.random.default_rng(self.seed)
        if self.among:
            return random.choice(self.among, count).astype(self.dtype)
        if not is_float(self.dtype):
            return sample(random, self.dtype, count)
        if self.any_float:
            return with_specials(random, self.dtype, count)
        return whole(random, self.dtype, count, INPUT_BOUND)

    def __str__(self) -> str:
        notes = [f"seed {self.seed}"] * (self.seed is not None) + ["any floats"] * self.any_float
        notes += [f"in {self.among}"] * bool(self.among)
        notes += [f"NaN in {len(self.nans)} ranges"] * bool(self.nans) + [f"{len(self.used)} used ranges"] * bool(
            self.used
        )
        return ", ".join([f"{self.name} {self.dtype}[{self.size}]".strip(), *notes])


@dataclass(frozen=True)
class View:
    """Part of a buffer that other arguments may show too. With a `block`, it is passed as a descriptor."""

    storage: Buffer
    offset: int
    shape: tuple[int, ...]
    strides: tuple[int, ...]  # in elements
    block: tuple[int, ...] = ()

    def __str__(self) -> str:
        blocks = f", in blocks of {self.block}" * bool(self.block)
        return f"shape {self.shape} and strides {self.strides}{blocks}, at {self.offset} of {self.storage}"


Argument = Buffer | View | int


class Memory:
    """The arrays of one launch."""

    def __init__(self) -> None:
        self._storages: dict[str, tuple[Buffer, Array]] = {}

    def place(self, name: str, argument: Argument) -> Any:
        if isinstance(argument, int):
            return argument
        if isinstance(argument, Buffer):
            return self._storage(name, argument)
        flat = self._storage(argument.storage.name, argument.storage)
        strides = [stride * flat.itemsize for stride in argument.strides]
        array = np.ndarray(argument.shape, flat.dtype, flat.view("uint8"), argument.offset * flat.itemsize, strides)
        return TensorDescriptor(array, argument.shape, argument.strides, argument.block) if argument.block else array

    def contents(self) -> dict[str, Array]:
        return {
            name: array[_elements(buffer.used)] if buffer.used else array
            for name, (buffer, array) in self._storages.items()
        }

    def _storage(self, name: str, buffer: Buffer) -> Array:
        if name not in self._storages:
            self._storages[name] = buffer, buffer.create()
        return self._storages[name][1]


def _elements(parts: tuple[range, ...]) -> Array:
    return np.concatenate([np.arange(part.start, part.stop, part.step) for part in parts])
