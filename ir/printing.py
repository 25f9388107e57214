"""How a device's `printf` writes numbers. The simulators use it, so it must load no part of the compiler."""

import re
import struct

CONVERSION = re.compile(r"%([-+ #0]*\d*(?:\.\d+)?)(hh|h|ll|l|z)?(.)", re.DOTALL)
"""Its groups are the flags with the width and the precision, the length, and the kind."""
_FLOATS = "aeEfFgG"


def hexadecimal(number: float) -> str:
    """As C's `%a` writes it."""
    return re.sub(r"\.?0*p", "p", number.hex())


def size_of(length: str | None, kind: str) -> int:
    """The bytes of a conversion's argument, after C's default promotions."""
    return 8 if length in ("l", "ll", "z") or kind in "sp" + _FLOATS else 4


def format_number(flags: str, length: str | None, kind: str, data: bytes) -> str:
    """What a conversion writes of the argument that `data` begins with."""
    if kind in _FLOATS:
        (number,) = struct.unpack_from("<d", data)
        return hexadecimal(number) if kind == "a" else f"%{flags}{kind}" % number
    size = {"hh": 1, "h": 2}.get(length or "", size_of(length, kind))
    value = int.from_bytes(data[:size], "little", signed=kind in "di")
    return f"%{flags}s" % hex(value) if kind == "p" else f"%{flags}{kind}" % value
