"""Runs kernels on NumPy arrays, wherever the target's memory is."""

from __future__ import annotations

import copy
from collections.abc import Iterator
from contextlib import contextmanager
from typing import Any

import numpy as np
from numpy.typing import NDArray

from tritium import knobs
from tritium.backends import make_backend, make_driver, parse_target
from tritium.backends.conformance.values import type_name
from tritium.errors import BackendError
from tritium.runtime import driver
from tritium.tools.tensor_descriptor import TensorDescriptor

INTERPRETER = "interpreter"

CAPABILITIES = {
    "fp64": "float64 values",
    "fp8": "the float8 types in the `supported_fp8_dtypes` option",
    "dot": "tl.dot on 16-bit and 32-bit floats",
    "dot_int8": "tl.dot on int8",
    "dot_fp8": "tl.dot on float8",
    "dot_fp64": "tl.dot on float64",
    "dot_scaled": "tl.dot_scaled",
    "atomics": "atomics on 32-bit values",
    "atomics_16bit": "atomics on 16-bit values",
    "atomics_64bit": "atomics on 64-bit values",
    "print": "tl.device_print",
    "assert": "tl.device_assert, and the checked mode",
    "libdevice": "tl.extra.libdevice",
    "inline_ptx": "tl.inline_asm_elementwise with PTX",
    "clusters": "num_ctas above 1",
    "raw_pointers": "casts between pointers and integers, pointers to pointers, and choices between pointers",
}
"""What a backend may declare in `Backend.capabilities`. Everything else is required of every backend."""

_MARGIN, _PATTERN = 512, 0xA5


class Unsupported(Exception):
    """The target does not declare a capability that the case needs."""


class Device:
    """A target such as `cuda:90`, real or simulated, or the reference interpreter."""

    def __init__(self, target: str, simulate: bool = False, assemble: bool = False) -> None:
        self.name, self.simulate, self.assemble = target, simulate, assemble
        self.random = np.random.default_rng(0)
        self.backend = None if target == INTERPRETER else make_backend(target)
        self.driver = None if self.backend is None or simulate else make_driver(parse_target(target).backend)
        if self.driver is not None and not self.driver.is_active():
            raise BackendError(f"this machine has no {target} device; use --simulate")

    @property
    def has_own_memory(self) -> bool:
        return self.driver is not None and self.driver.memory != "cpu"

    def supports(self, capability: str) -> bool:
        assert capability in CAPABILITIES, capability
        if self.backend is None:
            return capability not in ("inline_ptx", "clusters")
        return capability in self.backend.capabilities

    def require(self, *capabilities: str) -> None:
        for capability in capabilities:
            if not self.supports(capability):
                raise Unsupported(capability)

    def require_choice(self, option: str, choice: str) -> None:
        """Requires that an option which lists choices, such as `supported_fp8_dtypes`, has this one."""
        if self.backend is not None and choice not in getattr(self.backend.parse_options({}), option):
            raise Unsupported(choice)

    def require_type(self, dtype: Any) -> None:
        name = type_name(dtype).replace("tl.float", "fp")
        if name == "fp64":
            self.require("fp64")
        elif name.startswith("fp8"):
            self.require("fp8")
            self.require_choice("supported_fp8_dtypes", name)

    @contextmanager
    def selected(self) -> Iterator[None]:
        with knobs.runtime.scope():
            knobs.runtime.interpret = self.backend is None
            knobs.runtime.simulate = self.name if self.simulate else None
            if self.driver is not None and str(self.driver.get_current_target()) != self.name:
                # A GPU runs the code for its forerunners, which is how their lowerings are checked.
                knobs.runtime.override_arch = self.name.partition(":")[2] or None
            driver.set_active(self.driver)
            try:
                yield
            finally:
                driver.reset_active()

    def launch(self, kernel: Any, grid: Any, *arguments: Any, **keywords: Any) -> Any:
        """Runs `kernel[grid](...)` to its end. Arrays, also in tuples and descriptors, hold the results afterwards."""
        mirror = _Mirror(self)
        placed = [mirror.place(argument) for argument in arguments]
        with self.selected():
            compiled = kernel[(grid,) if isinstance(grid, int) else grid](*placed, **keywords)
            if self.driver is not None:
                self.driver.synchronize()
        mirror.copy_back()
        if self.assemble and self.backend is not None:
            compiled.asm[self.backend.stages()[-1].name]
        return compiled


class _Mirror:
    """Device copies of a launch's arrays. Views of one array stay views, and margins catch stray writes."""

    def __init__(self, device: Device) -> None:
        self.device = device
        self.copies: dict[int, tuple[NDArray[np.uint8], Any]] = {}

    def place(self, argument: Any) -> Any:
        if isinstance(argument, tuple):
            members = [self.place(member) for member in argument]
            return getattr(argument, "_make", tuple)(members)
        if isinstance(argument, TensorDescriptor):
            argument = copy.copy(argument)
            argument.base = self.place(argument.base)
        elif isinstance(argument, np.ndarray):
            self.device.require_type(argument.dtype)
            if self.device.has_own_memory:
                return self._upload(argument)
        return argument

    def _upload(self, array: NDArray[Any]) -> Any:
        import torch

        assert self.device.driver is not None
        whole = array.base if isinstance(array.base, np.ndarray) else array
        if id(whole) not in self.copies:
            host = whole.ravel("K").view(np.uint8)
            where = self.device.driver.get_active_torch_device()
            size = -(-host.size // 16) * 16 + 2 * _MARGIN
            block = torch.full((size,), _PATTERN, dtype=torch.uint8, device=where)
            block[_MARGIN : _MARGIN + host.size] = torch.from_numpy(host)
            self.copies[id(whole)] = host, block
        start = (_MARGIN + array.ctypes.data - whole.ctypes.data) // array.itemsize
        elements = self.copies[id(whole)][1].view(getattr(torch, array.dtype.name))
        return elements[start : start + array.size]

    def copy_back(self) -> None:
        for host, block in self.copies.values():
            before, inside, after = np.split(block.cpu().numpy(), [_MARGIN, _MARGIN + host.size])
            host[...] = inside
            assert (before == _PATTERN).all() and (after == _PATTERN).all(), "the kernel wrote outside an argument"
