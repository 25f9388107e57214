"""The host's half of ockl's `printf`: what ROCm's runtime does when a wave rings the hostcall doorbell.

A wave pops a packet from the free stack, fills in eight words per lane, pushes it on the ready stack, interrupts the
host and spins until the packet's control word is cleared. A lane's first word is a descriptor that chains its packets
into a message: the stream, the format, then a word per argument.
"""

import re
import sys

import numpy as np

from tritium.backends.simulator import GlobalMemory, IllegalInstruction
from tritium.ir.printing import CONVERSION, format_number

_PRINTF_SERVICE = 2
_BEGIN, _END = 1, 2

_BUFFER = np.dtype(
    [
        *((name, "u8") for name in ("headers", "payloads", "doorbell", "free_stack", "ready_stack", "index_mask")),
        ("signal", [("kind", "u8"), ("value", "u8"), ("mailbox", "u8"), ("event", "u8")]),
        ("mailbox", "u8"),
        ("header", [("next", "u8"), ("active", "u8"), ("service", "u4"), ("control", "u4")], 2),
        ("payload", "u8", (2, 64, 8)),
    ]
)


class Host:
    """Each wave of a program gets a buffer of its own, so that the race check has nothing to say about them."""

    def __init__(self, memory: GlobalMemory) -> None:
        self._memory = memory
        self._buffers: dict[int, np.ndarray] = {}
        self._messages: dict[int, bytes] = {}
        self._last_message = 0

    def buffer_for(self, wave: int) -> int:
        """The address to pass as the hidden hostcall argument."""
        buffer = self._buffers[wave] = np.zeros((), _BUFFER)
        address = buffer.ctypes.data
        assert _BUFFER.fields is not None
        where = {name: address + field[1] for name, field in _BUFFER.fields.items()}
        buffer["headers"], buffer["payloads"], buffer["doorbell"] = where["header"], where["payload"], where["signal"]
        buffer["signal"]["mailbox"] = where["mailbox"]
        buffer["free_stack"] = buffer["index_mask"] = 1
        self._memory.map("the hostcall buffer", address, _BUFFER.itemsize)
        return address

    def serve_ready_packets(self, wave: int) -> None:
        buffer = self._buffers[wave]
        packet, buffer["ready_stack"] = int(buffer["ready_stack"]), 0
        while packet:
            header = buffer["header"][packet & 1]
            if header["service"] != _PRINTF_SERVICE:
                raise IllegalInstruction(f"the simulated host has no hostcall service {header['service']}")
            for lane, words in enumerate(buffer["payload"][packet & 1]):
                if int(header["active"]) >> lane & 1:
                    descriptor = int(words[0])
                    words[0] = self.append(descriptor, words[1 : 1 + (descriptor >> 5 & 7)].tobytes())
            packet, header["control"] = int(header["next"]), 0

    def begin(self, stream: int) -> int:
        return self.append(_BEGIN, stream.to_bytes(8, "little"))

    def append(self, descriptor: int, data: bytes, is_last: bool = False) -> int:
        """Adds to a message, and gives the descriptor with which to go on."""
        if descriptor & _BEGIN:
            self._last_message += 1
            descriptor = self._last_message << 8 | descriptor & _END
        message = self._messages.pop(descriptor >> 8, b"") + data
        if is_last or descriptor & _END:
            (sys.stderr if message[0] & 1 else sys.stdout).write(format_message(message[8:]))
        else:
            self._messages[descriptor >> 8] = message
        return descriptor & ~0xFF


def _take_string(data: bytes) -> tuple[str, bytes]:
    length = data.index(0)
    return data[:length].decode(errors="replace"), data[length // 8 * 8 + 8 :]


def format_message(message: bytes) -> str:
    template, arguments = _take_string(message)

    def convert(conversion: re.Match[str]) -> str:
        nonlocal arguments
        flags, length, kind = conversion.groups()
        if kind == "%":
            return "%"
        if kind == "s":
            text, arguments = _take_string(arguments)
            return f"%{flags}s" % text
        word, arguments = arguments[:8], arguments[8:]
        return format_number(flags, length, kind, word)

    return CONVERSION.sub(convert, template)
