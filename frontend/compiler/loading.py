"""The devices that a compiled kernel is loaded on, and the hooks that hear of it."""

from __future__ import annotations

import weakref
from typing import TYPE_CHECKING

from tritium import knobs
from tritium.backends import Driver, Program
from tritium.launcher.executable import Executable

if TYPE_CHECKING:
    from tritium.compiler.kernel import CompiledKernel


class Loads:
    def __init__(self) -> None:
        self._programs: dict[tuple[Driver, int], Program] = {}
        self._executables: dict[tuple[Driver, int], Executable] = {}

    @property
    def first(self) -> Program | None:
        return next(iter(self._programs.values()), None)

    def program(self, kernel: CompiledKernel, driver: Driver, device: int) -> Program:
        program = self._programs.get((driver, device))
        if program is None:
            _announce("kernel_load_start_hook", kernel.module, kernel.function, kernel.name, kernel.hash)
            program = self._programs.setdefault((driver, device), driver.load(kernel.compilation, kernel.asm, device))
            kernel.module, kernel.function = program.module_handle, program.handle
            facts = program.module_handle, program.handle, kernel.name, kernel.hash
            _announce("kernel_load_end_hook", *facts)
            weakref.finalize(program, _announce, "kernel_unload_hook", *facts).atexit = False
        return program

    def executable(self, kernel: CompiledKernel, driver: Driver, device: int) -> Executable:
        place = driver, device
        return self._executables.get(place) or self._executables.setdefault(place, Executable(kernel, *place))


def _announce(hook_name: str, module: int | None, function: int | None, name: str, hash: str) -> None:
    if hook := getattr(knobs.runtime, hook_name):
        hook(module, function, name, {}, hash)
