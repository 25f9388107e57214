"""The running half of the backend interface: a driver loads compiled kernels and launches them.

A simulator is a driver too: one that runs a target's generated code on host memory.
"""

from __future__ import annotations

import contextlib
import functools
import time
from abc import ABC, abstractmethod
from collections.abc import Callable, Iterator, Mapping, Sequence
from types import ModuleType, SimpleNamespace
from typing import Any, ClassVar, NamedTuple, Self

from tritium.backends.compiler import Compilation, GPUTarget
from tritium.backends.launch import Grid, Number
from tritium.backends.views import View


class Region(NamedTuple):
    """Memory that a launch may touch: the whole storage behind a pointer argument, or a workspace."""

    name: str
    start: int
    size: int  # in bytes


class Call(NamedTuple):
    """One launch. Its guards hold, and its grid is not empty."""

    grid: Grid  # how many programs there are along x, y and z
    arguments: Sequence[Number]  # what the launch's expressions read; `Scalar.evaluate` gives a parameter's value
    workspaces: Sequence[int]  # an address for each, in one allocation: see `Launch.place_workspaces`
    regions: Sequence[Region]  # for drivers that check accesses; two arguments may share or overlap a region
    stream: int  # what `Driver.get_current_stream` gave
    views: Sequence[View] = ()  # for each argument, the elements of its tensor


class Program(ABC):
    """A kernel that is loaded on one device. `Driver.load` makes it, and sets the facts that it knows."""

    handle: int = 0  # the driver's own; users see it as `kernel.function`
    module_handle: int | None = None  # of the library that holds it, where a driver has those: `kernel.module`
    registers: int = 0  # of each thread; users see these three as `n_regs`, `n_spills` and `n_max_threads`
    spills: int = 0
    max_threads: int = 0
    resident: int = 1  # how many clusters (or lone blocks) of a persistent launch the device holds at once

    @abstractmethod
    def launch(self, call: Call) -> None:
        """Runs the kernel, or queues it on `call.stream`."""


class NativeProgram(Program):
    """A program that `driver.launcher` starts. `handles` goes to the vendor's C++ class (see tritium/launcher.h)."""

    def __init__(self, driver: Driver, compilation: Compilation[Any], handles: object, resident: int = 1) -> None:
        """`compilation` may be a copy, whose launch has the parameters that the vendor's own tools have added."""
        from tritium.backends import _core

        assert driver.launcher is not None and compilation.launch is not None
        self.description, self.resident = compilation.launch, resident
        self.entries = driver.launcher.program(self.description, handles)
        types = compilation.argument_types
        self.variant = _core.Variant(self.description, types, driver.max_grid, resident, self.entries)

    def launch(self, call: Call) -> None:
        self.variant.start(call.grid, call.arguments, call.workspaces, call.stream)


class Event:
    """A point in time, for drivers whose launches are synchronous. It has the interface of `torch.cuda.Event`."""

    def __init__(self, enable_timing: bool = True) -> None:
        self.seconds = 0.0

    def record(self) -> None:
        self.seconds = time.perf_counter()

    def synchronize(self) -> None:
        """It has happened as soon as it is recorded."""

    def elapsed_time(self, end: Self) -> float:
        return (end.seconds - self.seconds) * 1000


class Driver(ABC):
    """The devices of one vendor. The defaults suit one device that works synchronously on host memory."""

    memory: ClassVar[str] = "cpu"  # where its arguments live, as torch names the device type
    host_name: ClassVar[str] = "cpu"  # the torch device on which scripts make host tensors; `pretend` changes it
    launcher: ModuleType | None = None  # a module built on tritium/launcher.h
    is_timed: ClassVar[bool] = True  # whether its times mean anything, so that tuning is worth while
    takes_allocator: ClassVar[bool] = True  # whether workspaces may come from a function given to `set_allocator`
    max_grid: ClassVar[Grid] = (2**31 - 1, 2**31 - 1, 2**31 - 1)  # in blocks

    @classmethod
    def is_active(cls) -> bool:
        """Whether this machine has such a device. It must be cheap, and must not raise."""
        return True

    @abstractmethod
    def get_target(self, device: int) -> GPUTarget:
        """What to compile for, to run on a device."""

    @abstractmethod
    def load(self, compilation: Compilation[Any], asm: Mapping[str, Any], device: int) -> Program:
        """Load a kernel. `asm[stage]` makes a stage on demand. Raise OutOfResources if the device is too small."""

    def get_current_device(self) -> int:
        """The device of this thread's launches that have no tensor to choose one."""
        return 0

    def set_current_device(self, device: int) -> None:
        """Changes that, for this thread."""
        if device != 0:
            raise ValueError(f"{self.get_current_target()} has only device 0")

    @contextlib.contextmanager
    def using(self, device: int) -> Iterator[None]:
        """Makes a device this thread's current one. Events, flushes, copies and waits all go to that."""
        with contextlib.ExitStack() as stack:
            if (previous := self.get_current_device()) != device:
                self.set_current_device(device)
                stack.callback(self.set_current_device, previous)
            yield

    def get_current_stream(self, device: int | None = None) -> int:
        """The handle of the stream that launches on a device go to. It comes back as `Call.stream`."""
        return 0

    def stream_getter(self) -> Callable[[int], int]:
        """`get_current_stream` at its cheapest: the native launcher calls this for every launch."""
        return self.get_current_stream

    def separate_kernels(self, is_wanted: bool) -> None:  # noqa: B027
        """While it is wanted, no kernel starts before the last has ended. The profiler asks, to time each alone."""

    def get_current_target(self) -> GPUTarget:
        """The target of the current device."""
        return self.get_target(self.get_current_device())

    def get_device_properties(self, device: int) -> dict[str, int]:
        """At least `max_shared_mem`, in bytes for one block, and `multiprocessor_count`."""
        return {"max_shared_mem": 0, "multiprocessor_count": 1}

    def get_active_torch_device(self) -> Any:
        """The `torch.device` on which a script should make its tensors."""
        import torch

        return (
            torch.device(self.host_name)
            if self.memory == "cpu"
            else torch.device(self.memory, self.get_current_device())
        )

    def get_device_interface(self) -> Any:
        """torch's module for this kind of device, such as `torch.cuda`. That of the host gets events that time."""
        import torch

        module = getattr(torch, self.memory)
        return SimpleNamespace(**vars(module) | {"Event": Event}) if self.memory == "cpu" else module

    def get_benchmarker(self) -> Callable[..., Any]:
        """A function like `testing.do_bench` that times on this driver's devices."""
        from tritium.backends.timing import bench_on

        return functools.partial(bench_on, self)

    @property
    def utils(self) -> Self:
        """Triton's home for `get_device_properties`."""
        return self

    def allocate(self, size: int, device: int, stream: int) -> tuple[int, object]:
        """`size` bytes of device memory: their address, and an object whose release frees them in stream order."""
        import ctypes

        block = ctypes.create_string_buffer(size)
        return ctypes.addressof(block), block

    def allocate_aligned(self, size: int, alignment: int, device: int, stream: int) -> tuple[int, object]:
        """`allocate`, at an address that is a multiple of `alignment`."""
        address, owner = self.allocate(size + alignment, device, stream)
        return address + -address % alignment, owner

    def copy(self, destination: int, source: int, size: int, stream: int) -> None:
        """Copy bytes in stream order. Either side may be host memory."""
        import ctypes

        ctypes.memmove(destination, source, size)

    def zero(self, address: int, size: int, device: int, stream: int) -> None:
        """Fill memory with zeros in stream order."""
        import ctypes

        ctypes.memset(address, 0, size)

    def device_of(self, address: int) -> int | None:
        """The device that owns an address, -1 for host memory that devices can reach, and None for the rest.

        Unless a driver knows better, its kernels reach no memory of the host, and its arguments name their device.
        """
        return None

    def free_memory(self, device: int) -> int | None:
        """Bytes of device memory not in use, or None where the device's memory is the host's."""
        return None

    def synchronize(self) -> None:  # noqa: B027 - launches are synchronous unless a driver says otherwise
        """Wait for every launch on the current device."""

    def event(self) -> Any:
        """A new `Event` that records on the current stream."""
        return Event()

    def cache_flusher(self) -> Callable[[], None]:
        """A function that evicts the device's last-level cache between timed runs. It owns any memory that takes."""
        return lambda: None


class Simulator(Driver):
    """Runs the code generated for `target` on CPU tensors. Implement `load` alone."""

    is_timed = False

    def __init__(self, target: GPUTarget) -> None:
        self.target = target

    def get_target(self, device: int) -> GPUTarget:
        return self.target

    def only_computes(self, assembly: str) -> bool:
        """Whether some inline assembly computes from its operands alone, so that the interpreter may run it here."""
        return False


DriverBase = Driver
