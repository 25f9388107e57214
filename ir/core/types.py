"""Types. Each is interned, so `is` compares them and they are cheap dictionary keys."""

from __future__ import annotations

import math
from collections.abc import Hashable, Sequence
from typing import Any, ClassVar, Self


class Type:
    """A scalar unless a subclass says otherwise: no shape, no layout, and its own element.

    A subclass names its parameters in `__slots__` and builds instances with `_intern`.
    """

    __slots__: tuple[str, ...] = ()
    _instances: ClassVar[dict[tuple[Hashable, ...], Any]] = {}

    shape: tuple[int, ...] = ()
    layout: Any = None

    @classmethod
    def _intern(cls, *parameters: Hashable) -> Self:
        key = (cls, *parameters)
        if key not in Type._instances:
            fresh = object.__new__(cls)
            for name, parameter in zip(cls.__slots__, parameters, strict=True):
                setattr(fresh, name, parameter)
            Type._instances.setdefault(key, fresh)
        instance: Self = Type._instances[key]
        return instance

    def __reduce__(self) -> tuple[Any, ...]:
        return self._intern, tuple(getattr(self, name) for name in self.__slots__)

    def __repr__(self) -> str:
        return str(self)

    @property
    def element(self) -> Type:
        return self

    @property
    def bits(self) -> int:
        """The width of one element."""
        raise TypeError(f"{self} has no width")

    @property
    def itemsize(self) -> int:
        """The bytes that one element takes in memory."""
        return (self.bits + 7) // 8

    @property
    def rank(self) -> int:
        return len(self.shape)

    @property
    def size(self) -> int:
        return math.prod(self.shape)

    @property
    def nbytes(self) -> int:
        """The bytes that all the elements take in memory."""
        return self.size * self.itemsize

    def with_element(self, element: Type) -> Type:
        return TensorType(self.shape, element, self.layout) if self.shape else element

    def with_shape(self, shape: Sequence[int]) -> Type:
        """The same elements in another shape, without a layout; the empty shape gives the scalar."""
        return TensorType(shape, self.element) if shape else self.element

    def with_layout(self, layout: Hashable) -> Type:
        return TensorType(self.shape, self.element, layout) if self.shape else self


class IntType(Type):
    """An integer without a sign: the ops say how to read it."""

    __slots__ = ("width",)
    width: int

    def __new__(cls, width: int) -> Self:
        return cls._intern(width)

    def __str__(self) -> str:
        return f"i{self.width}"

    @property
    def bits(self) -> int:
        return self.width

    def wrap(self, number: int) -> int:
        """The form in which constants are held: two's complement, except that i1 is 0 or 1."""
        if self.width == 1:
            return number & 1
        half = 1 << (self.width - 1)
        return (number + half) % (2 * half) - half

    def unsigned(self, number: int) -> int:
        return number % (1 << self.width)


class FloatType(Type):
    __slots__ = ("name", "exponent_bits", "mantissa_bits", "bias")
    name: str
    exponent_bits: int
    mantissa_bits: int
    bias: int

    def __new__(cls, name: str, exponent_bits: int, mantissa_bits: int, bias: int) -> Self:
        return cls._intern(name, exponent_bits, mantissa_bits, bias)

    def __str__(self) -> str:
        return self.name

    @property
    def bits(self) -> int:
        return 1 + self.exponent_bits + self.mantissa_bits


class PointerType(Type):
    """An address in global memory. A pointer to a tensor is a block pointer."""

    __slots__ = ("pointee", "address_space")
    pointee: Type
    address_space: int

    def __new__(cls, pointee: Type, address_space: int = 1) -> Self:
        return cls._intern(pointee, address_space)

    def __str__(self) -> str:
        return f"!tt.ptr<{self.pointee}{'' if self.address_space == 1 else f', {self.address_space}'}>"

    @property
    def bits(self) -> int:
        return 64


class TensorType(Type):
    """A tile of one or more dimensions. `layout` says who holds which element, once a backend has decided."""

    __slots__ = ("shape", "scalar", "layout")
    scalar: Type

    def __new__(cls, shape: Sequence[int], element: Type, layout: Hashable = None) -> Self:
        return cls._intern(tuple(shape), element, layout)

    def __str__(self) -> str:
        layout = "" if self.layout is None else f", {self.layout}"
        return f"tensor<{'x'.join(map(str, (*self.shape, self.scalar)))}{layout}>"

    @property
    def element(self) -> Type:
        return self.scalar

    @property
    def bits(self) -> int:
        return self.scalar.bits


class TensorDescType(Type):
    """A strided array in global memory that is accessed one `block` at a time.

    `signed` matters to the atomic reductions of integers; it is False for floats.
    """

    __slots__ = ("block", "signed")
    block: TensorType
    signed: bool

    def __new__(cls, block: TensorType, signed: bool = False) -> Self:
        return cls._intern(block, signed and isinstance(block.element, IntType))

    def __str__(self) -> str:
        element = self.block.element
        sign = ("s" if self.signed else "u") if isinstance(element, IntType) else ""
        return f"!tt.tensordesc<tensor<{'x'.join(map(str, self.block.shape))}x{sign}{element}>>"


i1, i8, i16, i32, i64 = (IntType(width) for width in (1, 8, 16, 32, 64))
f16 = FloatType("f16", 5, 10, 15)
bf16 = FloatType("bf16", 8, 7, 127)
f32 = FloatType("f32", 8, 23, 127)
f64 = FloatType("f64", 11, 52, 1023)
f8e4m3fn = FloatType("f8E4M3FN", 4, 3, 7)
f8e5m2 = FloatType("f8E5M2", 5, 2, 15)
f8e4m3fnuz = FloatType("f8E4M3FNUZ", 4, 3, 8)
f8e5m2fnuz = FloatType("f8E5M2FNUZ", 5, 2, 16)
f8e4m3b15 = FloatType("f8E4M3B15", 4, 3, 15)

FLOAT_TYPES = {type.name: type for type in (f16, bf16, f32, f64, f8e4m3fn, f8e5m2, f8e4m3fnuz, f8e5m2fnuz, f8e4m3b15)}
