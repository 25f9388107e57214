"""Copies of host arrays in a device's own memory, made through its driver alone."""

from __future__ import annotations

from dataclasses import dataclass
from typing import Any

import numpy as np
from numpy.typing import NDArray

from tritium.backends import Driver

_MARGIN, _PATTERN = 512, 0xA5


@dataclass(frozen=True)
class _Place:
    type: str
    index: int


@dataclass(frozen=True)
class _Storage:
    address: int
    size: int
    owner: object

    def data_ptr(self) -> int:
        return self.address

    def nbytes(self) -> int:
        return self.size


@dataclass(frozen=True)
class _Tensor:
    """As much of torch's interface as a launch reads."""

    storage: _Storage
    offset: int
    dtype: Any
    device: _Place

    def data_ptr(self) -> int:
        return self.storage.address + self.offset

    def get_device(self) -> int:
        return self.device.index

    def untyped_storage(self) -> _Storage:
        return self.storage


class Mirror:
    """The arrays of one launch. Views of one array stay views, and margins round each catch stray writes."""

    def __init__(self, driver: Driver) -> None:
        self._driver = driver
        self._place = _Place(driver.memory, driver.get_current_device())
        self._stream = driver.get_current_stream()
        self._copies: dict[int, tuple[NDArray[np.uint8], NDArray[np.uint8], _Storage]] = {}

    def upload(self, array: NDArray[Any]) -> _Tensor:
        whole = array.base if isinstance(array.base, np.ndarray) else array
        if id(whole) not in self._copies:
            host, margins = whole.ravel("K").view(np.uint8), np.full((2, _MARGIN), _PATTERN, np.uint8)
            address, owner = self._driver.allocate(host.size + margins.size, self._place.index, self._stream)
            self._copies[id(whole)] = host, margins, _Storage(address + _MARGIN, host.size, owner)
            for piece, place in self._pieces(*self._copies[id(whole)]):
                self._driver.copy(place, piece.ctypes.data, piece.size, self._stream)
        return _Tensor(self._copies[id(whole)][2], array.ctypes.data - whole.ctypes.data, array.dtype, self._place)

    def download(self) -> None:
        for host, margins, storage in self._copies.values():
            for piece, place in self._pieces(host, margins, storage):
                self._driver.copy(piece.ctypes.data, place, piece.size, self._stream)
            self._driver.synchronize()
            assert (margins == _PATTERN).all(), "the kernel wrote outside an argument"

    @staticmethod
    def _pieces(host: NDArray[np.uint8], margins: NDArray[np.uint8], storage: _Storage) -> list[tuple[Any, int]]:
        return [
            (margins[0], storage.address - _MARGIN),
            (host, storage.address),
            (margins[1], storage.address + host.size),
        ]
