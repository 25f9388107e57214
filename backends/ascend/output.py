"""What a kernel prints: the same lines from the simulator and from a device.

A kernel prints only integers, each run of them under a short label (see `passes/prints.py`), and the host formats them.
On a device they arrive through CANN's debug tunnel, whose layout is that of `debug_tunnel/payload.h` in CANN's headers,
and of `Write` in the device library that comes with Huawei's compiler.
"""

from __future__ import annotations

import math
import struct
import sys
from collections.abc import Iterator, Sequence
from typing import Any, NamedTuple

import ml_dtypes
import numpy as np

from tritium.ir.printing import hexadecimal

AXES = ("x", "y", "z")
"""The labels of the program's ids. That of a value is the number of its `Format`."""

LOG_HEADER_BYTES = 64
TUNNEL = struct.Struct("<QI4xQ40x")
"""DebugTunnelData: the address of the logs, the number of blocks, the size of a log, and fields that stay zero."""

_END, _TEXT, _FLOAT, _INTEGER, _CHARACTER, _STRING, _POINTER = range(7)
_PARAMETER_BYTES = {_TEXT: 0, _FLOAT: 4, _INTEGER: 8, _CHARACTER: 1, _POINTER: 8}
_FAILURE = b"Assertion Failure"


class Format(NamedTuple):
    prefix: str
    shape: Sequence[int] = ()
    dtype: str = ""  # NumPy's name for it; empty if there is no value
    is_hex: bool = False


def dtype_named(name: str) -> np.dtype[Any]:
    return np.dtype(getattr(ml_dtypes, name, name))


class Printer:
    """Writes the lines of one core."""

    def __init__(self, formats: Sequence[Sequence[Any]]) -> None:
        self._formats, self._ids = formats, dict.fromkeys(AXES, "?")

    def take(self, label: str, numbers: Sequence[int]) -> None:
        if label in AXES:
            self._ids[label] = str(numbers[0])
            return
        prefix, shape, name, is_hex = self._formats[int(label)]
        program = f"pid ({', '.join(self._ids.values())})"
        if not name:
            sys.stdout.write(f"{program}{prefix}\n")
            return
        dtype = dtype_named(name)
        bits = np.array(numbers[: math.prod(shape)], np.int64).astype(f"u{dtype.itemsize}")
        if "float" in name:
            texts = [hexadecimal(float(value)) if is_hex else f"{float(value):f}" for value in bits.view(dtype)]
        elif is_hex:
            texts = [f"0x{number:0{2 * dtype.itemsize}x}" for number in bits.tolist()]
        else:
            texts = [str(value) for value in bits.view(dtype)]
        for index, text in zip(np.ndindex(*shape), texts, strict=False):
            place = ", ".join(f"{i:{len(str(size - 1))}}" for i, size in zip(index, shape, strict=True))
            sys.stdout.write(f"{program} idx ({place}){prefix}{text}\n")


def _records(log: bytes) -> Iterator[tuple[int, bytes, bytes]]:
    """The kind, the parameter and the format of each piece of each `printf`, as far as they are whole."""
    at = 0
    while at < len(log) and (log[at] == _END or log[at] in _PARAMETER_BYTES):
        kind, at = log[at], at + 1
        if kind != _END:
            middle = at + _PARAMETER_BYTES[kind]
            end = middle + 2 + int.from_bytes(log[middle : middle + 2], "little")
            if end <= len(log):
                yield kind, log[at:middle], log[middle + 2 : end]
            at = end


def _runs(log: bytes) -> Iterator[tuple[str, list[int] | None]]:
    """Each label with its integers, and an assertion's message with None. Both come one character at a time."""
    text, numbers, has_failed = b"", list[int](), False
    for kind, parameter, format in _records(log):
        if numbers and (kind == _CHARACTER or _FAILURE in format):
            yield text.decode(), numbers
            text, numbers = b"", []
        has_failed |= _FAILURE in format
        if kind == _CHARACTER:
            text += parameter
        elif kind == _INTEGER and not has_failed:
            numbers.append(int.from_bytes(parameter, "little", signed=True))
    if has_failed or numbers:
        yield text.decode(errors="replace"), None if has_failed else numbers


def read_logs(logs: bytes, log_bytes: int, formats: Sequence[Sequence[Any]]) -> list[str]:
    """Writes what a launch has printed, and gives the messages of its failed assertions."""
    failures, is_cut_short = [], False
    for start in range(LOG_HEADER_BYTES, len(logs), LOG_HEADER_BYTES + log_bytes):
        # A header counts what did not fit, too.
        printer, (used,) = Printer(formats), struct.unpack_from("<Q", logs, start - LOG_HEADER_BYTES)
        is_cut_short |= used > log_bytes
        for text, numbers in _runs(logs[start : start + min(used, log_bytes)]):
            if numbers is None:
                failures.append(text)
            else:
                printer.take(text, numbers)
    if is_cut_short:
        sys.stderr.write(f"some output is lost: a core of this launch has room for {log_bytes} bytes\n")
    return failures
