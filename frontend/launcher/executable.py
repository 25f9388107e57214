"""A kernel on one device, with the variants that its launches have needed so far.

The launcher core (backends/include/tritium/executable.h) chooses among them, for simulators as for devices. Python only
compiles the one that it lacks, or words its objection.
"""

from __future__ import annotations

import dataclasses
import operator
from collections.abc import Container, Mapping, Sequence
from typing import TYPE_CHECKING, Any, Protocol

from tritium.backends import Call, Compilation, Driver, Program, Region
from tritium.backends.driver import NativeProgram
from tritium.backends.launch import Alternative, Expr, Extent, Guard, Launch, Scalar
from tritium.errors import TritonError
from tritium.launcher.allocation import allocate

if TYPE_CHECKING:
    from tritium.backends import _core

Pairs = tuple[tuple[int, int], ...]


class Kernel(Protocol):
    """What a launch needs of a `CompiledKernel`."""

    name: str
    compilation: Compilation[Any]

    @property
    def launch(self) -> Launch: ...
    @property
    def written(self) -> Container[int]: ...
    def may_reach(self, index: int) -> bool: ...
    def variant(
        self, overrides: Mapping[str, Any], wide: Pairs = (), overlapping: Pairs = (), broken: Expr | None = None
    ) -> Kernel: ...
    def load(self, driver: Driver, device: int) -> Program: ...
    def executable(self, driver: Driver, device: int) -> Executable: ...
    def launch_metadata(self, grid: Sequence[int], stream: int | None, *args: Any) -> object: ...


class Executable:
    def __init__(self, kernel: Kernel, driver: Driver, device: int) -> None:
        self.driver, self.device = driver, device
        self.is_native = isinstance(kernel.load(driver, device), NativeProgram)
        """Whether the core can also start it."""
        from tritium.backends import _core

        self._kernels: dict[_core.Variant, Kernel] = {}
        self._origins: dict[_core.Variant, Kernel] = {}
        """For each alternative, and each variant of one, the kernel that it stands in for."""
        self.core = _core.Executable(self._load(kernel))

    def _load(self, kernel: Kernel, with_alternatives: bool = True) -> _core.Variant:
        """The core takes the alternatives for further guards."""
        from tritium.backends import _core

        program = kernel.load(self.driver, self.device)
        if isinstance(program, NativeProgram):
            launch, entries = program.description, program.entries
        else:  # The program takes its arguments as it likes. Only what is computed from them is checked.
            computed = [p for p in kernel.launch.parameters if not (isinstance(p, Scalar) and p.value.op == "argument")]
            launch, entries = dataclasses.replace(kernel.launch, parameters=tuple(computed)), None
        advice = advising_guards(launch, self.driver, self.device) if with_alternatives else []
        if isinstance(program, NativeProgram) and not advice:
            variant = program.variant
        else:
            launch = dataclasses.replace(launch, guards=(*launch.guards, *advice))
            types = kernel.compilation.argument_types
            variant = _core.Variant(launch, types, self.driver.max_grid, program.resident, entries)
        self._kernels[variant] = kernel
        return variant

    def kernel_of(self, variant: _core.Variant) -> Kernel:
        return self._kernels[variant]

    def choose(self, call: Call, extents: Sequence[Extent]) -> Kernel:
        """The variant that takes a call. The core finds it alone from then on."""
        while True:
            choice = self.core.choose(call.grid, call.arguments, extents)
            variant = self.core.variant_of(choice)
            if not choice.objection:
                return self._kernels[variant]
            self.core.add(choice, self._load_successor(variant, choice, call, extents))

    def _load_successor(
        self, variant: _core.Variant, choice: _core.Choice, call: Call, extents: Sequence[Extent]
    ) -> _core.Variant:
        """An alternative is never needed. Wherever it cannot be had or cannot take the call, its origin runs."""
        kernel = self._kernels[variant]
        origin = kernel if _advised(kernel.launch, choice) else self._origins.get(variant)
        try:
            successor = self._load(self._successor(kernel, choice, call, extents))
        except (TritonError, ValueError):
            if origin is None:
                raise
            return self._load(origin, with_alternatives=False)
        if origin is not None:
            self._origins[successor] = origin
        return successor

    def _successor(self, kernel: Kernel, choice: _core.Choice, call: Call, extents: Sequence[Extent]) -> Kernel:
        if alternative := _advised(kernel.launch, choice):
            return kernel.variant(alternative.options)
        if choice.objection == "overlap":
            return kernel.variant({}, overlapping=tuple(kernel.launch.apart[index] for index in choice.which))
        if choice.objection == "grid":
            limits = tuple(map(operator.floordiv, self.driver.max_grid, kernel.launch.cluster))
            raise ValueError(f"the grid {call.grid} is too large: {kernel.compilation.target} takes at most {limits}")
        reason = "a parameter that is computed from them, or the size of a workspace, is out of range"
        if choice.objection == "guard":
            guard = kernel.launch.guards[choice.which[0]]
            if guard.fallback or guard.wide:
                return kernel.variant(guard.fallback, guard.wide, broken=_broken_part(guard.condition, call, extents))
            reason = guard.message
        raise ValueError(f"{kernel.name} cannot be launched with these arguments: {reason}")

    def launch(self, call: Call, extents: Sequence[Extent]) -> None:
        kernel = self.choose(call, extents)
        start(kernel.load(self.driver, self.device), kernel.launch, self.driver, self.device, call)


def advising_guards(launch: Launch, driver: Driver, device: int) -> list[Guard]:
    """For each of the launch's alternatives, a guard that fails where it is to run on this device."""
    return [
        alternative.as_guard(driver.get_device_properties(device)["multiprocessor_count"])
        for alternative in launch.alternatives
    ]


def _advised(launch: Launch, choice: _core.Choice) -> Alternative | None:
    """The alternative whose guard has failed, if it is one of those."""
    number = choice.which[0] - len(launch.guards) if choice.objection == "guard" else -1
    return launch.alternatives[number] if number >= 0 else None


def _broken_part(condition: Expr, call: Call, extents: Sequence[Extent]) -> Expr:
    """The first of a guard's conditions that a call does not meet."""
    for part in condition.operands if condition.op == "and" else ():
        if not Guard(part).holds(call.arguments, call.grid, extents):
            return _broken_part(part, call, extents)
    return condition


def start(program: Program, launch: Launch, driver: Driver, device: int, call: Call) -> None:
    """Gives a call its workspaces, and launches it.

    They share one allocation, since a user's allocator may answer every call with the same memory.
    """
    is_native = False
    if isinstance(program, NativeProgram):
        is_native, launch = True, program.description
    needs, places = launch.workspaces, launch.place_workspaces(call.arguments, call.grid, program.resident)
    total = sum(places[-1]) if places else 0
    alignment = max((need.alignment for need in needs), default=1)
    address, _owner = allocate(driver, device, total, alignment, call.stream) if total else (0, None)
    regions = [Region("workspace", address + offset, size) for offset, size in places]
    for need, region in zip(needs, regions, strict=True):
        if need.zeroed and region.size and not is_native:
            driver.zero(region.start, region.size, device, call.stream)
    if regions:
        call = call._replace(workspaces=[region.start for region in regions], regions=[*call.regions, *regions])
    program.launch(call)
