"""NVIDIA GPUs: their properties, their memory, and loading kernels. Launches go through launcher.cc."""

from __future__ import annotations

import contextlib
import ctypes
import functools
import importlib
import math
from collections.abc import Iterator, Mapping
from types import ModuleType
from typing import Any

from tritium import knobs
from tritium.backends import Compilation, GPUTarget, Program
from tritium.backends.gpu_driver import GpuDriver, GpuProgram
from tritium.backends.nvidia import early_start, libcuda
from tritium.backends.nvidia.chips import MAX_GRID, Chip, chip_for
from tritium.backends.nvidia.libcuda import CudaError, call
from tritium.backends.nvidia.toolkit import Release
from tritium.errors import BackendError, CompileForbidden, MissingTool, OutOfResources

_PORTABLE_CLUSTER = 8
_DEFAULT_SHARED_BYTES = 48 * 1024
_starts_early = ctypes.c_bool(True)
"""The launcher reads this at each launch of a kernel that may."""


@functools.cache
def _device_count() -> int:
    call("cuInit", 0)
    return int(call("cuDeviceGetCount"))


@functools.cache
def _properties(device: int) -> dict[str, int]:
    if not 0 <= device < _device_count():
        raise BackendError(f"there is no device cuda:{device}; the driver sees {_device_count()}")
    handle = call("cuDeviceGet", device)
    return {name: call("cuDeviceGetAttribute", number, handle) for name, number in libcuda.DEVICE_ATTRIBUTES.items()}


@functools.cache
def _context(device: int) -> int:
    """The device's primary context, which the CUDA runtime, and so every framework, shares."""
    _properties(device)
    return int(call("cuDevicePrimaryCtxRetain", call("cuDeviceGet", device)))


@contextlib.contextmanager
def _on(device: int) -> Iterator[None]:
    call("cuCtxPushCurrent_v2", _context(device))
    try:
        yield
    finally:
        call("cuCtxPopCurrent_v2")


@functools.cache
def _launcher() -> ModuleType:
    supported_release()
    try:
        return importlib.import_module("tritium.backends.nvidia._launcher")
    except ImportError as error:
        raise BackendError(
            f"the NVIDIA launcher is not built ({error}); run `pip install .` or `python setup.py build_ext --inplace`"
        ) from None


def _capability(device: int) -> int:
    properties = _properties(device)
    return properties["major"] * 10 + properties["minor"]


def _chip(device: int) -> Chip:
    chip = chip_for(capability := _capability(device), _properties(device)["max_shared_mem"])
    if chip is None:
        raise BackendError(f"cuda:{device} has compute capability {capability / 10}, but Tritium needs 7.0 or later")
    return chip


def supported_release() -> Release:
    """That of the driver, which must be there, and not too old."""
    release = Release.numbered(call("cuDriverGetVersion"))
    if release.major < 12:
        raise BackendError(f"the NVIDIA driver supports CUDA {release}, but Tritium needs 12.0: install 525 or later")
    return release


class CudaDriver(GpuDriver):
    max_grid = MAX_GRID
    torch_build = "cuda"
    dlpack_devices = (2, 13)
    takes_allocator = False  # The compiler adds workspaces unasked, and an allocator may give two streams the same one.

    @classmethod
    def has_devices(cls) -> bool:
        try:
            return _device_count() > 0
        except BackendError:
            return False

    def get_target(self, device: int) -> GPUTarget:
        override = knobs.runtime.override_arch
        return GPUTarget("cuda", int(override.lstrip("sm_")) if override else _chip(device).number, 32)

    def get_device_properties(self, device: int) -> dict[str, int]:
        tensor, scalar = _chip(device).flops_per_clock
        return _properties(device) | {"tensor_flops_per_clock": tensor, "scalar_flops_per_clock": scalar}

    def load(self, compilation: Compilation[Any], asm: Mapping[str, Any], device: int) -> Program:
        launch, properties = compilation.launch, _properties(device)
        if launch is None:
            raise BackendError(f"{compilation.name} was compiled from a stage that does not say how to launch it")
        if launch.shared_bytes > properties["max_shared_mem"]:
            raise OutOfResources(launch.shared_bytes, properties["max_shared_mem"], "shared memory")
        if launch.threads > properties["max_threads_per_block"]:
            raise OutOfResources(launch.threads, properties["max_threads_per_block"], "threads")
        self.launcher, cluster = _launcher(), math.prod(launch.cluster)
        with _on(device):
            module = _load_module(_image(compilation, asm, device), compilation.name)
            usage = self.modules_of(device).adopt(module)
            function = call("cuModuleGetFunction", module, launch.name.encode())
            max_threads, static_bytes, registers, local_bytes = (
                call("cuFuncGetAttribute", attribute, function)
                for attribute in (
                    libcuda.MAX_THREADS,
                    libcuda.STATIC_SHARED_BYTES,
                    libcuda.REGISTERS,
                    libcuda.LOCAL_BYTES,
                )
            )
            if launch.threads > max_threads:
                raise OutOfResources(launch.threads, max_threads, "threads")
            if launch.shared_bytes + static_bytes > _DEFAULT_SHARED_BYTES:
                call("cuFuncSetAttribute", function, libcuda.MAX_DYNAMIC_SHARED_BYTES, launch.shared_bytes)
            if cluster > _PORTABLE_CLUSTER:
                call("cuFuncSetAttribute", function, libcuda.LARGE_CLUSTERS, 1)
            is_recent = call("cuDriverGetVersion") >= early_start.FIRST_DRIVER
            early = ctypes.addressof(_starts_early) if is_recent and early_start.may_start_early(compilation) else 0
            handles, resident = (libcuda.library()._handle, _context(device), function, usage, early), 1
            if launch.fills_device and cluster > 1:
                resident = self.launcher.resident_clusters(launch, handles)
            elif launch.fills_device:
                occupancy = "cuOccupancyMaxActiveBlocksPerMultiprocessor"
                per_multiprocessor = call(occupancy, function, launch.threads, launch.shared_bytes)
                resident = per_multiprocessor * properties["multiprocessor_count"]
        program = GpuProgram(self.modules_of(device), self, compilation, handles, max(1, resident))
        program.module_handle, program.handle, program.max_threads = module, function, max_threads
        program.registers, program.spills = registers, local_bytes // 4
        return program

    def separate_kernels(self, is_wanted: bool) -> None:
        _starts_early.value = not is_wanted

    def copy(self, destination: int, source: int, size: int, stream: int) -> None:
        with _on(self.get_current_device()):
            call("cuMemcpyAsync", destination, source, size, stream)

    def device_of(self, address: int) -> int | None:
        with _on(self.get_current_device()):
            try:
                kind = call("cuPointerGetAttribute", libcuda.MEMORY_TYPE, address)
            except CudaError:
                return None
            return -1 if kind == libcuda.HOST_MEMORY else call("cuPointerGetAttribute", libcuda.DEVICE_ORDINAL, address)

    def free_memory(self, device: int) -> int:
        with _on(device):
            return int(call("cuMemGetInfo_v2", ctypes.byref(ctypes.c_size_t())))

    def synchronize(self) -> None:
        with _on(self.get_current_device()):
            call("cuCtxSynchronize")

    def own_device(self) -> int:
        _device_count()
        return int(call("cuCtxGetDevice")) if call("cuCtxGetCurrent") else 0

    def set_own_device(self, device: int) -> None:
        call("cuCtxSetCurrent", _context(device))

    def malloc(self, size: int, device: int, stream: int) -> int:
        with _on(device):
            return int(call("cuMemAllocAsync", size, stream))

    def free(self, address: int, device: int, stream: int) -> None:
        with _on(device):
            call("cuMemFreeAsync", address, stream)

    def zero(self, address: int, size: int, device: int, stream: int) -> None:
        with _on(device):
            call("cuMemsetD32Async", address, 0, size // 4, stream)

    def create_event(self, device: int) -> int:
        with _on(device):
            return int(call("cuEventCreate", 0))

    def record_event(self, event: int, device: int, stream: int = 0) -> None:
        with _on(device):
            call("cuEventRecord", event, stream)

    def wait_for_event(self, event: int, device: int, stream: int) -> None:
        with _on(device):
            call("cuStreamWaitEvent", stream, event, 0)

    def has_happened(self, event: int) -> bool:
        return not libcuda.library().cuEventQuery(ctypes.c_uint64(event))

    def milliseconds_between(self, start: int, end: int) -> float:
        return float(call("cuEventElapsedTime", start, end))

    def destroy_event(self, event: int) -> None:
        call("cuEventDestroy_v2", event)

    def query_capture(self, device: int, stream: int) -> bool:
        status = ctypes.c_int()
        with _on(device):
            call("cuStreamIsCapturing", stream, ctypes.byref(status))
        return bool(status.value)

    def exchange_capture_mode(self, mode: int, device: int) -> int:
        cell = ctypes.c_int(mode)
        with _on(device):
            call("cuThreadExchangeStreamCaptureMode", ctypes.byref(cell))
        return cell.value

    def unload(self, module: int, device: int) -> None:
        with _on(device):
            call("cuModuleUnload", module)


def _image(compilation: Compilation[Any], asm: Mapping[str, Any], device: int) -> bytes:
    """A cubin if there is one that the device and the driver take; else PTX, which the driver compiles."""
    release = supported_release()
    if compilation.target.arch == _capability(device):
        with contextlib.suppress(MissingTool):
            cubin = bytes(asm["cubin"])
            if release.loads(Release.named_in(cubin) or release):
                return cubin
    if knobs.compilation.forbid:
        raise CompileForbidden(
            f"the driver must compile {compilation.name}: there is no cubin that CUDA {release} loads on cuda:{device}"
        )
    from tritium.backends.nvidia.toolchain import with_version

    return with_version(asm["ptx"], release.ptx).encode()


def _load_module(image: bytes, name: str) -> int:
    log = ctypes.create_string_buffer(16384)
    options = (ctypes.c_int * 2)(libcuda.ERROR_LOG, libcuda.ERROR_LOG_BYTES)
    values = (ctypes.c_void_p * 2)(ctypes.addressof(log), len(log))
    try:
        return int(call("cuModuleLoadDataEx", image, len(options), options, values))
    except CudaError as error:
        raise CudaError(f"{name} cannot be loaded: {error}\n{log.value.decode(errors='replace')}".strip()) from None
