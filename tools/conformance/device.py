"""Runs kernels on NumPy arrays, wherever the target's memory is."""

from __future__ import annotations

import dataclasses
from collections.abc import Iterator
from contextlib import contextmanager
from typing import Any

import numpy as np

from tritium import knobs
from tritium.backends import make_backend, make_driver, parse_target
from tritium.errors import BackendError
from tritium.runtime import driver
from tritium.tools.conformance.mirror import Mirror
from tritium.tools.conformance.values import Array, type_name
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
    "concurrent_programs": "a program that waits for a later one",
    "split_sums": "the launch option of that name, and tile_pieces",
    "pack_programs": "the launch option of that name",
    "clusters": "num_ctas above 1",
    "raw_pointers": "casts between pointers and integers, pointers to pointers, and choices between pointers",
}
"""What a backend may declare in `Backend.capabilities`. Everything else is required of every backend."""


class Unsupported(Exception):
    """The target lacks what the case needs, which is most often a capability."""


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
            return capability not in ("inline_ptx", "clusters", "split_sums", "pack_programs")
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
        """Runs `kernel[grid](...)` to its end. Arrays, also in tuples and descriptors, hold the results afterwards.

        Views keep their shapes and strides, and arrays that share memory on the host share it on the device.
        """
        arrays = _arrays_in(arguments)
        for array in arrays:
            self.require_type(array.dtype)
        mirror = Mirror(self.driver, arrays) if self.driver and self.has_own_memory else None
        placed = _place(arguments, mirror) if mirror else arguments
        with self.selected():
            compiled = kernel[(grid,) if isinstance(grid, int) else grid](*placed, **keywords)
            if self.driver is not None:
                self.driver.synchronize()
        if mirror:
            mirror.download()
        if self.assemble and self.backend is not None:
            compiled.asm[[stage.name for stage in self.backend.stages() if stage.listed][-1]]
        return compiled


def _arrays_in(argument: Any) -> list[Array]:
    if isinstance(argument, tuple):
        return [array for member in argument for array in _arrays_in(member)]
    if isinstance(argument, TensorDescriptor):
        return _arrays_in(argument.base)
    return [argument] if isinstance(argument, np.ndarray) else []


def _place(argument: Any, mirror: Mirror) -> Any:
    if isinstance(argument, tuple):
        return getattr(argument, "_make", tuple)([_place(member, mirror) for member in argument])
    if isinstance(argument, TensorDescriptor):
        return dataclasses.replace(argument, base=_place(argument.base, mirror))
    return mirror.tensor(argument) if isinstance(argument, np.ndarray) else argument
