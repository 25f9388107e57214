"""Host memory, reached through pointers that remember their argument.

A pointer is an int64 with the address in its low 52 bits and its argument's number, from 1, above them. So an overrun
is caught even when it lands in another tensor. A pointer that was made from an integer or loaded from memory has the
number 0, and may reach whatever the process has mapped.
"""

from __future__ import annotations

from collections.abc import Sequence
from typing import Any, NamedTuple

import numpy as np

from tritium.ir.tile.numerics import Array

_ADDRESS_BITS = 52


def _origin_of(pointers: Array) -> Array:
    return (pointers + (1 << _ADDRESS_BITS - 1)) >> _ADDRESS_BITS  # Rounded, as an address may have gone below 0.


def address_of(pointers: Array) -> Array:
    return pointers - (_origin_of(pointers) << _ADDRESS_BITS)


class _Origin(NamedTuple):
    name: str
    address: int
    start: int
    end: int


class Overrun(Exception):
    """The pointer at `position` is outside its storage. `offset` and `valid` count elements from its argument."""

    def __init__(self, position: int, argument: str, offset: int, valid: range) -> None:
        self.position, self.argument, self.offset, self.valid = position, argument, offset, valid


class _Window:
    """Host memory as `count` cells of `size` bytes, one starting at every byte, so that any address has its cell."""

    def __init__(self, address: int, count: int, size: int) -> None:
        layout = {"shape": (count,), "strides": (1,), "typestr": f"<u{size}"}
        self.__array_interface__ = {"version": 3, "data": (address, False), **layout}


class Memory:
    def __init__(self, regions: Sequence[tuple[str, int, int]]) -> None:
        self._regions = regions
        self._origins = [_Origin("memory", 0, 0, 0)]

    def pointer(self, address: int, name: str) -> Array:
        """The pointer for an argument. Its storage is the region of that name if there is one, else any around it."""
        around = [region for region in self._regions if region[1] <= address <= region[1] + region[2]]
        if not around and address:
            return np.int64(address)
        around.sort(key=lambda region: (region[0] != name, region[1] + region[2] == address, -region[2]))
        _, start, size = around[0] if around else (name, 0, 0)
        self._origins.append(_Origin(name, address, start, start + size))
        return np.int64(address + (len(self._origins) - 1 << _ADDRESS_BITS))

    def cells(self, pointers: Array, dtype: np.dtype[Any]) -> tuple[Array, Array]:
        """Checks a vector of pointers. Gives an array over host memory, and the index in it of each."""
        size = dtype.itemsize
        low, high = int(pointers.min()), int(pointers.max())
        number = _origin_of(low)
        origin = self._origin(number)
        if origin.start <= address_of(low) and high - (number << _ADDRESS_BITS) <= origin.end - size:
            first, indices = address_of(low), pointers - low
        else:
            self._check_each(pointers, size)
            addresses = address_of(pointers)
            first = int(addresses.min())
            indices = addresses - first
        count = int(indices.max()) + 1
        return np.asarray(_Window(first, count, size)), indices

    def _origin(self, number: int) -> _Origin:
        return self._origins[number if 0 < number < len(self._origins) else 0]

    def _check_each(self, pointers: Array, size: int) -> None:
        numbers, addresses = _origin_of(pointers), address_of(pointers)
        legal = np.zeros(pointers.shape, np.bool_)
        for number in np.unique(numbers):
            for start, end in [self._origin(number)[2:]] if number else _mapped_spans():
                legal |= (numbers == number) & (start <= addresses) & (addresses <= end - size)
        if not legal.all():
            position = int(np.argmin(legal))
            name, address, start, end = self._origin(int(numbers[position]))
            valid = range(-((address - start) // size), (end - address) // size)
            raise Overrun(position, name, (int(addresses[position]) - address) // size, valid)


def _mapped_spans() -> list[tuple[int, ...]]:
    with open("/proc/self/maps") as maps:
        entries = [line.split() for line in maps]
    return [tuple(int(bound, 16) for bound in entry[0].split("-")) for entry in entries if entry[1].startswith("r")]
