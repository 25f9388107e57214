"""Loads the shared library and calls it."""

from __future__ import annotations

import ctypes
import tempfile
from collections.abc import Mapping
from typing import Any

from tritium.backends import Call, Compilation, Program, Simulator
from tritium.backends.launch import pack


class CProgram(Program):
    def __init__(self, library: bytes, types: tuple[str, ...]) -> None:
        with tempfile.NamedTemporaryFile(suffix=".so") as file:
            file.write(library)
            file.flush()
            self.function = ctypes.CDLL(file.name).launch
        self.types = types

    def launch(self, call: Call) -> None:
        packed = b"".join(pack(type, value) for type, value in zip(self.types, call.arguments, strict=True))
        if self.function((ctypes.c_uint32 * 3)(*call.grid), packed):
            raise MemoryError("the kernel's tiles do not fit in memory")


class CRunner(Simulator):
    def load(self, compilation: Compilation[Any], asm: Mapping[str, Any], device: int) -> Program:
        return CProgram(asm["so"], compilation.argument_types)
