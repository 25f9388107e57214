"""AMD GPUs: their properties, their memory, and loading kernels. Launches go through launcher.cc."""

from __future__ import annotations

import contextlib
import ctypes
import functools
import importlib
from collections.abc import Iterator, Mapping
from types import ModuleType
from typing import Any

from tritium import knobs
from tritium.backends import Compilation, GPUTarget, Program
from tritium.backends.amd import libhip
from tritium.backends.amd.chips import chip_named
from tritium.backends.amd.libhip import HipError, call
from tritium.backends.gpu_driver import GpuDriver, GpuProgram
from tritium.errors import BackendError


@functools.cache
def _properties(device: int) -> dict[str, int]:
    count = call("hipGetDeviceCount")
    if not 0 <= device < count:
        raise BackendError(f"there is no AMD GPU number {device}; the HIP runtime sees {count}")
    return {name: call("hipDeviceGetAttribute", number, device) for name, number in libhip.DEVICE_ATTRIBUTES.items()}


@functools.cache
def _architecture(device: int) -> str:
    """Without the settings that follow it, as in `gfx942:sramecc+:xnack-`: our code objects suit any."""
    _properties(device)
    return str(call("hipGetDevicePropertiesR0600", device).gcnArchName.decode().partition(":")[0])


@contextlib.contextmanager
def _on(device: int) -> Iterator[None]:
    previous = call("hipGetDevice")
    call("hipSetDevice", device)
    try:
        yield
    finally:
        call("hipSetDevice", previous)


@functools.cache
def _launcher() -> ModuleType:
    library = libhip.library()
    try:
        module = importlib.import_module("tritium.backends.amd._launcher")
    except ImportError as error:
        raise BackendError(
            f"the AMD launcher is not built ({error}); run `pip install .` or `python setup.py build_ext --inplace`"
        ) from None
    module.check_library(library._handle)
    return module


class HipDriver(GpuDriver):
    torch_build = "hip"
    dlpack_devices = (10,)

    @classmethod
    def has_devices(cls) -> bool:
        try:
            return bool(call("hipGetDeviceCount") > 0)
        except BackendError:
            return False

    def get_target(self, device: int) -> GPUTarget:
        try:
            chip = chip_named(knobs.runtime.override_arch or _architecture(device))
        except ValueError as error:
            raise BackendError(f"Tritium cannot compile for AMD GPU number {device}: {error}") from None
        return GPUTarget("hip", chip.name, chip.lanes)

    def get_device_properties(self, device: int) -> dict[str, int]:
        return dict(_properties(device))

    def load(self, compilation: Compilation[Any], asm: Mapping[str, Any], device: int) -> Program:
        launch, arch = compilation.launch, str(compilation.target.arch)
        if launch is None:
            raise BackendError(f"{compilation.name} was compiled from a stage that does not say how to launch it")
        chip_named(arch).check_resources(launch)
        self.launcher, image = _launcher(), bytes(asm["hsaco"])
        with _on(device):
            try:
                module = call("hipModuleLoadData", image)
            except HipError as error:
                raise HipError(
                    f"{compilation.name}, for {arch}, cannot be loaded on {_architecture(device)}: {error}"
                ) from None
            usage = self.modules_of(device).adopt(module)
            function = call("hipModuleGetFunction", module, launch.name.encode())
            max_threads, local_bytes, registers = (
                call("hipFuncGetAttribute", attribute, function)
                for attribute in (libhip.MAX_THREADS, libhip.LOCAL_BYTES, libhip.REGISTERS)
            )
        handles = libhip.library()._handle, device, function, usage
        program = GpuProgram(self.modules_of(device), self, compilation, handles)
        program.module_handle, program.handle, program.max_threads = module, function, max_threads
        program.registers, program.spills = registers, local_bytes // 4
        return program

    def copy(self, destination: int, source: int, size: int, stream: int) -> None:
        call("hipMemcpyAsync", destination, source, size, libhip.COPY_BY_ADDRESS, stream)

    def device_of(self, address: int) -> int | None:
        try:
            memory = call("hipPointerGetAttributes", address)
        except HipError:
            return None
        return {libhip.UNREGISTERED_MEMORY: None, libhip.HOST_MEMORY: -1}.get(memory.type, memory.device)

    def free_memory(self, device: int) -> int:
        with _on(device):
            return int(call("hipMemGetInfo", ctypes.byref(ctypes.c_size_t())))

    def synchronize(self) -> None:
        call("hipDeviceSynchronize")

    def own_device(self) -> int:
        return int(call("hipGetDevice"))

    def set_own_device(self, device: int) -> None:
        call("hipSetDevice", device)

    def malloc(self, size: int, device: int, stream: int) -> int:
        with _on(device):
            return int(call("hipMallocAsync", size, stream))

    def free(self, address: int, device: int, stream: int) -> None:
        with _on(device):
            call("hipFreeAsync", address, stream)

    def zero(self, address: int, size: int, device: int, stream: int) -> None:
        with _on(device):
            call("hipMemsetAsync", address, 0, size, stream)

    def create_event(self, device: int) -> int:
        with _on(device):
            return int(call("hipEventCreate"))

    def record_event(self, event: int, device: int, stream: int = 0) -> None:
        with _on(device):
            call("hipEventRecord", event, stream)

    def wait_for_event(self, event: int, device: int, stream: int) -> None:
        with _on(device):
            call("hipStreamWaitEvent", stream, event, 0)

    def has_happened(self, event: int) -> bool:
        with contextlib.suppress(HipError):
            call("hipEventQuery", event)
            return True
        return False

    def milliseconds_between(self, start: int, end: int) -> float:
        return float(call("hipEventElapsedTime", start, end))

    def destroy_event(self, event: int) -> None:
        call("hipEventDestroy", event)

    def query_capture(self, device: int, stream: int) -> bool:
        status = ctypes.c_int()
        with _on(device):
            call("hipStreamIsCapturing", stream, ctypes.byref(status))
        return bool(status.value)

    def exchange_capture_mode(self, mode: int, device: int) -> int:
        cell = ctypes.c_int(mode)
        call("hipThreadExchangeStreamCaptureMode", ctypes.byref(cell))
        return cell.value

    def unload(self, module: int, device: int) -> None:
        with _on(device):
            call("hipModuleUnload", module)
