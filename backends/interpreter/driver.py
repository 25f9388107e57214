"""Runs kernels on the reference interpreter."""

from __future__ import annotations

from collections.abc import Mapping
from typing import Any

from tritium.backends import Call, Compilation, Driver, GPUTarget, Program


class InterpretedProgram(Program):
    def __init__(self, module: Any) -> None:
        self.module = module

    def launch(self, call: Call) -> None:
        from tritium.ir.tile.interpreter import run

        run(self.module, call.grid, call.arguments, call.regions)


class InterpreterDriver(Driver):
    is_timed = False

    def get_target(self, device: int) -> GPUTarget:
        return GPUTarget("interpreter", "", 1)

    def load(self, compilation: Compilation[Any], asm: Mapping[str, Any], device: int) -> Program:
        return InterpretedProgram(asm["module"])
