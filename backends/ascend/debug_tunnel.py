"""Launches a kernel that prints or asserts. Its last parameter leads to a log for each core; see `output.py`."""

from __future__ import annotations

import ctypes
import math
from typing import TYPE_CHECKING

from tritium.backends import Call, Program
from tritium.backends.ascend import output
from tritium.backends.driver import NativeProgram
from tritium.errors import BackendError

if TYPE_CHECKING:
    from tritium.backends.ascend.driver import AscendDriver

_ALL_LOGS_BYTES = 64 << 20
_LEAST_LOG_BYTES, _MOST_LOG_BYTES = 4 << 10, 1 << 20


class ProgramWithOutput(Program):
    """It waits for the kernel, since only then can the host read the logs."""

    def __init__(self, driver: AscendDriver, device: int, native: NativeProgram) -> None:
        self._driver, self._device, self._native = driver, device, native
        self.handle, self.resident = native.handle, native.resident

    def launch(self, call: Call) -> None:
        driver, launch = self._driver, self._native.description
        cores = math.prod(launch.blocks(call.grid, self.resident)) * (3 if launch.attributes["mode"] == "mix" else 1)
        log_bytes = min(max(_ALL_LOGS_BYTES // cores // 64 * 64, _LEAST_LOG_BYTES), _MOST_LOG_BYTES)
        image = ctypes.create_string_buffer(output.TUNNEL.size + cores * (output.LOG_HEADER_BYTES + log_bytes))
        # The tunnel is the last workspace, and the logs follow it.
        places = launch.place_workspaces(call.arguments, call.grid, self.resident)
        alignment = max(need.alignment for need in launch.workspaces)
        memory, _owner = driver.allocate_aligned(places[-1][0] + len(image), alignment, self._device, call.stream)
        tunnel = memory + places[-1][0]
        output.TUNNEL.pack_into(image, 0, tunnel + output.TUNNEL.size, cores, log_bytes)
        driver.copy(tunnel, ctypes.addressof(image), len(image), call.stream)
        self._native.launch(call._replace(workspaces=[memory + offset for offset, _ in places]))
        try:
            driver.wait_for(call.stream)
        finally:  # A failed assertion stops its core, which the runtime reports as an error of the stream.
            driver.copy_now(ctypes.addressof(image), tunnel, len(image))
            if failures := output.read_logs(image.raw[output.TUNNEL.size :], log_bytes, launch.attributes["formats"]):
                raise BackendError("\n".join(dict.fromkeys(failures)))
