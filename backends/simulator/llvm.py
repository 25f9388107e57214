"""Runs a GPU's LLVM IR on the host, so that a backend can be tested before it has a code generator or a chip.

The vendor's intrinsics are Python functions on NumPy arrays, which have a row for each thread that makes the call:

    model = Model()

    @model.define("quark.shuffle", meets="warp")
    def shuffle(threads: Threads, word: Array, lane: Array) -> Array:
        return word[lane % 16]

    class QuarkSimulator(LlvmSimulator):
        model = model

Blocks run one at a time, and each warp runs as far as it can before the next one starts. Everything else is the host's
machine code, so nothing checks addresses or looks for races.
"""

from __future__ import annotations

import ctypes
import itertools
import re
import struct
import threading
from collections.abc import Callable, Iterator, Mapping, Sequence
from dataclasses import dataclass, replace
from typing import Any, ClassVar, Literal, TypeAlias, TypeVar

import numpy as np
from numpy.typing import NDArray

from tritium.backends import Call, Compilation, Program, Simulator
from tritium.backends.launch import Grid, Launch, Scalar, TensorMap, pack
from tritium.backends.simulator.faults import Deadlock, IllegalInstruction, SimulationError
from tritium.backends.simulator.fibers import ENDED, Fibers
from tritium.errors import BackendError, OutOfResources
from tritium.ir.gpu.chips import find_chip
from tritium.ir.printing import CONVERSION, format_number

Array: TypeAlias = NDArray[Any]
"""A row for each calling thread, and a column for each element of a vector. Integers are signed. A pointer into any
memory is the host's address, as an int64."""

Meeting: TypeAlias = Literal["warp", "block"] | None
FunctionT = TypeVar("FunctionT", bound=Callable[..., Any])


@dataclass(frozen=True)
class Threads:
    """The threads that make one call: some lanes of one warp, or those that the function `meets`."""

    numbers: Array
    """Their numbers in the block, in ascending order."""
    block: Grid
    """The block's place in the device's grid."""
    grid: Grid
    state: dict[Any, Any]
    """The model's own. It is empty when a block starts."""
    shared: int
    """The address of byte 0 of the block's shared memory, a multiple of 1024."""

    def read(self, address: int, size: int) -> bytes:
        """Bytes of global, shared, constant or a thread's private memory."""
        return ctypes.string_at(int(address), int(size))

    def write(self, address: int, data: bytes) -> None:
        ctypes.memmove(int(address), data, len(data))

    def text(self, address: int) -> str:
        """The string that `Thread.string` put at an address."""
        return ctypes.string_at(int(address)).decode(errors="replace")

    def format(self, text: int, words: int | Sequence[int]) -> str:
        """What `printf` prints, given the address of its format, and the bits of each argument as an integer.

        `words` may also be the address of the arguments, which then take eight bytes each. Of an i32, only the low four
        bytes count. Tritium's formats have `%d`, `%u`, `%x`, `%f`, `%a` and `%%`, with widths and `ll`.
        """
        if isinstance(words, int | np.integer):
            arguments: Iterator[bytes] = (self.read(place, 8) for place in itertools.count(int(words), 8))
        else:
            arguments = (struct.pack("Q", int(word) % 2**64) for word in words)

        def convert(found: re.Match[str]) -> str:
            flags, length, kind = found.groups()
            return "%" if kind == "%" else format_number(flags, length, kind, next(arguments))

        return CONVERSION.sub(convert, self.text(text))


class Model:
    """What a vendor's intrinsics do."""

    def __init__(self) -> None:
        self.functions: dict[str, tuple[Callable[..., Any], Meeting]] = {}

    def define(self, name: str, meets: Meeting = None) -> Callable[[FunctionT], FunctionT]:
        """Registers `function(threads, *arguments)` for the LLVM function `name`.

        It returns an `Array`, one number for all the threads, or None, and may raise any `SimulationError` to end the
        launch. With `meets`, it is called once all the threads of the "warp" or the "block" have reached it.
        """

        def register(function: FunctionT) -> FunctionT:
            self.functions[name] = function, meets
            return function

        return register


class LlvmSimulator(Simulator):
    """Subclass it, set `model`, and name the subclass as the plugin's `simulator`."""

    model: ClassVar[Model]
    stage: ClassVar[str] = "llir"
    """The stage whose product is the text that `thread.lower` gave, before LLVM has parsed it."""

    def get_device_properties(self, device: int) -> dict[str, int]:
        chip = find_chip(str(self.target))
        if chip is None:
            raise BackendError(f"no `Chip` has the target {str(self.target)!r}")
        return super().get_device_properties(device) | {"max_shared_mem": chip.shared_bytes}

    def load(self, compilation: Compilation[Any], asm: Mapping[str, Any], device: int) -> Program:
        text, launch = asm[self.stage], compilation.launch
        assert launch is not None
        if launch.cluster != (1, 1, 1) or launch.cooperative or TensorMap in map(type, launch.parameters):
            raise BackendError(f"the simulator of {self.target} has no clusters, cooperative grids or tensor maps")
        if launch.shared_bytes > (limit := self.get_device_properties(device)["max_shared_mem"]):
            raise OutOfResources(launch.shared_bytes, limit, "shared memory")
        return _Program(text, launch, self.target.warp_size, self.model)


class _Program(Program):
    def __init__(self, text: str, launch: Launch, lanes: int, model: Model) -> None:
        self._fibers = Fibers(text, launch.name, launch.threads, launch.shared_bytes, model.functions)
        self._launch, self._lanes, self._lock = launch, lanes, threading.Lock()
        self._functions = [model.functions[mailbox.name] for mailbox in self._fibers.mailboxes]

    def launch(self, call: Call) -> None:
        workspaces, grid = (pack("ptr", address) for address in call.workspaces), self._launch.blocks(call.grid)
        parameters = [
            pack(p.type, p.evaluate(call.arguments, call.grid)) if isinstance(p, Scalar) else next(workspaces)
            for p in self._launch.parameters
        ]
        with self._lock, np.errstate(all="ignore"):
            for z, y, x in np.ndindex(grid[::-1]):
                self._fibers.start(parameters)
                try:
                    self._run_block(Threads(np.arange(self._launch.threads), (x, y, z), grid, {}, self._fibers.shared))
                except SimulationError as error:
                    error.program_id = x, y, z
                    raise

    def _run_block(self, block: Threads) -> None:
        warps = [replace(block, numbers=numbers) for numbers in block.numbers.reshape(-1, self._lanes)]
        while True:
            for warp in warps:
                self._run_warp(warp)
            function = self._meeting_place(block)
            if function == ENDED:
                return
            self._serve(function, block)

    def _run_warp(self, warp: Threads) -> None:
        """Until it has ended, or waits for the block. Lanes that have parted go on alone up to a meeting."""
        ready = warp
        while True:
            self._fibers.resume(ready.numbers)
            waiting = self._fibers.waiting[warp.numbers]
            alone = [number for number in set(waiting.tolist()) if number != ENDED and not self._functions[number][1]]
            if alone:
                function = min(alone)
                ready = replace(warp, numbers=warp.numbers[waiting == function])
            else:
                function, ready = self._meeting_place(warp), warp
                if function == ENDED or self._functions[function][1] == "block":
                    return
            self._serve(function, ready)

    def _meeting_place(self, threads: Threads) -> int:
        """The one function in which all these threads wait, or `ENDED`."""
        places: set[int] = set(self._fibers.waiting[threads.numbers].tolist())
        if len(places) > 1:
            names = ("the kernel's end" if n == ENDED else self._fibers.mailboxes[n].name for n in sorted(places))
            raise Deadlock(f"threads that must meet have reached {' and '.join(names)}")
        return places.pop()

    def _serve(self, function: int, threads: Threads) -> None:
        mailbox = self._fibers.mailboxes[function]
        result = self._functions[function][0](threads, *(column[threads.numbers] for column in mailbox.arguments))
        if mailbox.result is not None:
            if result is None:
                raise IllegalInstruction(f"the model of {mailbox.name} returns nothing, but the kernel takes a result")
            mailbox.result[threads.numbers] = result
