"""The simulator as a driver, for `python -m tritium --simulate cuda:90`."""

import re
from collections.abc import Iterator, Mapping
from typing import Any

from tritium.backends import Call, Compilation, Program, Simulator
from tritium.backends.launch import Launch, Scalar, TensorMap, pack, scalar_bytes
from tritium.backends.nvidia.chips import chip_numbered
from tritium.backends.nvidia.options import PACKED
from tritium.backends.nvidia.simulator import tensor_map
from tritium.backends.nvidia.simulator.kernel import MULTIPROCESSORS, Kernel
from tritium.backends.simulator import GlobalMemory, IllegalInstruction
from tritium.errors import OutOfResources

_MOST_THREADS = 1024
_MAP_ELEMENTS = {"i32": "s32", "i64": "s64"} | {name: name for name in tensor_map.ELEMENT_TYPES}
_SEES_MORE = (
    r"\b(ld|ldu|st|atom|red|cp|tex|suld|sust|sured|membar|fence|bar|barrier|mbarrier|activemask)\.|\.(sync|aligned)\b"
    r"|%(n?(tid|ctaid|warpid|smid|cluster)|lane|clock|globaltimer|gridid)"
)
"""PTX that reaches memory, other threads, or the special registers that say where and when it runs."""


class PtxSimulator(Simulator):
    def get_device_properties(self, device: int) -> dict[str, int]:
        return {
            "max_shared_mem": chip_numbered(self.target.arch).shared_bytes,
            "multiprocessor_count": MULTIPROCESSORS,
            "max_num_regs": 65536,
            "warpSize": 32,
        }

    def only_computes(self, assembly: str) -> bool:
        return not re.search(_SEES_MORE, assembly)

    def load(self, compilation: Compilation[Any], asm: Mapping[str, Any], device: int) -> Program:
        launch, most_shared = compilation.launch, self.get_device_properties(device)["max_shared_mem"]
        assert launch is not None
        if launch.shared_bytes > most_shared:
            raise OutOfResources(launch.shared_bytes, most_shared, "shared memory")
        if launch.threads > _MOST_THREADS:
            raise OutOfResources(launch.threads, _MOST_THREADS, "threads")
        if launch.cluster[1:] != (1, 1):
            raise IllegalInstruction("the simulator runs only clusters that lie along x")
        return _SimulatedProgram(Kernel(asm["ptx"], launch.name), launch)


class _SimulatedProgram(Program):
    max_threads = _MOST_THREADS

    def __init__(self, kernel: Kernel, launch: Launch) -> None:
        self._kernel, self._launch = kernel, launch
        self.resident = max(1, MULTIPROCESSORS // launch.cluster[0]) if launch.fills_device else 1

    def launch(self, call: Call) -> None:
        launch, parameters = self._launch, list(self._parameters(call))
        memory, cluster = GlobalMemory(call.regions, call.arguments), launch.cluster[0]
        blocks = launch.blocks(call.grid, self.resident)
        self._kernel.launch(
            blocks,
            parameters,
            memory,
            threads=launch.threads,
            shared_bytes=launch.shared_bytes,
            cluster=cluster,
            packed=PACKED in launch.attributes,
        )

    def _parameters(self, call: Call) -> Iterator[bytes]:
        workspaces = iter(call.workspaces)
        for parameter in self._launch.parameters:
            if isinstance(parameter, Scalar):
                yield pack(parameter.type, parameter.evaluate(call.arguments, call.grid, self.resident))
            elif isinstance(parameter, TensorMap):
                yield _encode(parameter, call)
            else:
                yield pack("ptr", next(workspaces))


def _encode(map: TensorMap, call: Call) -> bytes:
    element = _MAP_ELEMENTS.get(map.element) or f"u{8 * scalar_bytes(map.element)}"
    (address,), shape, strides = (
        [expression.evaluate(call.arguments, call.grid) for expression in reversed(group)]
        for group in ((map.base,), map.shape, map.strides)
    )
    box, walk = map.box[::-1], map.walk[::-1]
    return tensor_map.encode(element, address, shape, strides, box, map.swizzle, map.fill == "nan", walk)
