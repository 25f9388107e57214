"""LLVM's first-class types, interned so that `is` compares them."""

from __future__ import annotations

import math
import struct
from functools import cache
from typing import Literal

Kind = Literal["integer", "float", "pointer", "vector"]


class Type:
    """A scalar or vector type. The `element` of a scalar type is the type itself."""

    __slots__ = ("name", "kind", "bits", "mask", "element", "count", "suffix")

    def __init__(self, name: str, kind: Kind, bits: int, suffix: str, element: Type | None = None) -> None:
        self.name = name
        self.kind = kind
        self.bits = bits
        self.mask = (1 << bits) - 1
        self.element: Type = element or self
        self.count: int = bits // self.element.bits
        self.suffix = suffix  # as overloaded intrinsics spell the type: llvm.fma.v2f16

    def __repr__(self) -> str:
        return self.name

    @property
    def bytes(self) -> int:
        return (self.bits + 7) // 8

    def with_element(self, element: Type) -> Type:
        """A type of the same shape: `element` itself for a scalar, and a vector of it for a vector."""
        return vector(element, self.count) if self.kind == "vector" else element


@cache
def integer(bits: int) -> Type:
    return Type(f"i{bits}", "integer", bits, f"i{bits}")


@cache
def pointer(space: int, bits: int, /) -> Type:
    return Type(f"ptr addrspace({space})" if space else "ptr", "pointer", bits, f"p{space}")


@cache
def vector(element: Type, count: int, /) -> Type:
    return Type(f"<{count} x {element.name}>", "vector", element.bits * count, f"v{count}{element.suffix}", element)


I1, I8, I16, I32, I64 = (integer(bits) for bits in (1, 8, 16, 32, 64))
F16 = Type("half", "float", 16, "f16")
BF16 = Type("bfloat", "float", 16, "bf16")
F32 = Type("float", "float", 32, "f32")
F64 = Type("double", "float", 64, "f64")
PTR = pointer(0, 64)
GLOBAL = pointer(1, 64)
SHARED = pointer(3, 32)

_FRACTION_BITS = {F16: 10, BF16: 7, F32: 23}


def float_bits(type: Type, number: float) -> int:
    """The encoding of `number` in a float type, rounded to nearest even."""
    if type is F64:
        return int.from_bytes(struct.pack("<d", number), "little")
    fraction_bits = _FRACTION_BITS[type]
    exponent_bits = type.bits - 1 - fraction_bits
    infinity = ((1 << exponent_bits) - 1) << fraction_bits
    sign = (math.copysign(1.0, number) < 0) << (type.bits - 1)
    if math.isnan(number):
        return sign | infinity | 1 << (fraction_bits - 1)
    if math.isinf(number):
        return sign | infinity
    if number == 0:
        return sign
    lowest = 2 - (1 << (exponent_bits - 1))
    exponent = max(math.frexp(number)[1] - 1, lowest)
    # The significand includes the hidden bit, so a carry out of it lands in the exponent field.
    significand = round(math.ldexp(abs(number), fraction_bits - exponent))
    return sign | min(((exponent - lowest) << fraction_bits) + significand, infinity)


def literal(type: Type, bits: int) -> str:
    """How LLVM spells the scalar constant with this encoding."""
    if type.kind == "integer":
        if type is I1:
            return "true" if bits else "false"
        return str(signed(bits, type.bits))
    if type.kind == "pointer":
        return f"inttoptr (i{type.bits} {bits} to {type.name})"
    if type is F32:  # spelled as the double of the same value
        if bits & 0x7F800000 == 0x7F800000:
            return f"0x{bits >> 31 << 63 | 0x7FF << 52 | (bits & 0x7FFFFF) << 29:016X}"
        return "0x" + struct.pack(">d", *struct.unpack("<f", bits.to_bytes(4, "little"))).hex().upper()
    return f"0x{bits:016X}" if type is F64 else f"0x{'H' if type is F16 else 'R'}{bits:04X}"


def signed(bits: int, width: int) -> int:
    """The two's-complement reading of an encoding."""
    return bits - (bits >> (width - 1) << width)
