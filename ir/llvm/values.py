"""LLVM values with Python operators, so that lowering reads like arithmetic.

    address = scratch + ((lane & 7) * 16 ^ 32)

LLVM's integers have no sign. `//`, `%` and `>>` are unsigned, as suits thread indices; `<`, `<=`, `>` and `>=` are
signed (ordered, on floats). `==` keeps its Python meaning: use `eq` and `ne`. A pointer plus an integer moves in bytes.
"""

from __future__ import annotations

from typing import TYPE_CHECKING, TypeAlias

from tritium.ir.llvm.types import I1, Type, signed

if TYPE_CHECKING:
    from tritium.ir.llvm.instructions import Instructions

Operand: TypeAlias = "Value | int | float"


class Value:
    """The result of an instruction, a parameter or a constant."""

    __slots__ = ("emitter", "type", "text", "depth", "constant", "ones", "source")

    def __init__(self, emitter: Instructions, type: Type, text: str, depth: int = 0) -> None:
        self.emitter = emitter
        self.type = type
        self.text = text
        self.depth = depth  # of the scope that defines it
        self.constant: int | None = None  # the encoding of a scalar constant, unsigned
        self.ones = type.mask  # the bits of an integer that may be set
        self.source: Value | list[Value] | None = None  # what a bitcast was made from, or a vector's elements

    def __repr__(self) -> str:
        """The value as an operand: `i32 %v4`."""
        return f"{self.type.name} {self.text}"

    def __bool__(self) -> bool:
        raise TypeError("an LLVM value has no truth value while compiling: use select(), when() or `is None`")

    @property
    def is_undefined(self) -> bool:
        return type(self) is Value and self.text == "undef"

    def split(self) -> tuple[Value, int]:
        """The value as a base plus a signed constant, for an instruction that takes an immediate offset."""
        return self, 0

    def _arithmetic(self, name: str, left: Operand, right: Operand) -> Value:
        return self.emitter.binary("f" + name if self.type.element.kind == "float" else name, left, right)

    def __add__(self, other: Operand) -> Value:
        if self.type.kind == "pointer":
            assert not isinstance(other, float)
            return self.emitter.gep(self, other)
        return self._arithmetic("add", self, other)

    __radd__ = __add__

    def __sub__(self, other: Operand) -> Value:
        return self._arithmetic("sub", self, other)

    def __rsub__(self, other: Operand) -> Value:
        return self._arithmetic("sub", other, self)

    def __mul__(self, other: Operand) -> Value:
        return self._arithmetic("mul", self, other)

    __rmul__ = __mul__

    def __truediv__(self, other: Operand) -> Value:
        return self.emitter.binary("fdiv", self, other)

    def __rtruediv__(self, other: Operand) -> Value:
        return self.emitter.binary("fdiv", other, self)

    def __floordiv__(self, other: Operand) -> Value:
        return self.emitter.binary("udiv", self, other)

    def __mod__(self, other: Operand) -> Value:
        return self.emitter.binary("urem", self, other)

    def __and__(self, other: Operand) -> Value:
        return self.emitter.binary("and", self, other)

    __rand__ = __and__

    def __or__(self, other: Operand) -> Value:
        return self.emitter.binary("or", self, other)

    __ror__ = __or__

    def __xor__(self, other: Operand) -> Value:
        return self.emitter.binary("xor", self, other)

    __rxor__ = __xor__

    def __lshift__(self, other: Operand) -> Value:
        return self.emitter.binary("shl", self, other)

    def __rlshift__(self, other: Operand) -> Value:
        return self.emitter.binary("shl", other, self)

    def __rshift__(self, other: Operand) -> Value:
        return self.emitter.binary("lshr", self, other)

    def __rrshift__(self, other: Operand) -> Value:
        return self.emitter.binary("lshr", other, self)

    def __invert__(self) -> Value:
        return self.emitter.binary("xor", self, -1)

    def __neg__(self) -> Value:
        if self.type.element.kind == "float":
            return self.emitter.pure(self.type, f"fneg {self}", self.depth)
        return self.emitter.binary("sub", 0, self)

    def compare(self, predicate: str, other: Operand) -> Value:
        """`icmp` or `fcmp` with one of LLVM's predicates."""
        return self.emitter.compare(predicate, self, other)

    def _order(self, relation: str, other: Operand) -> Value:
        return self.compare(("o" if self.type.element.kind == "float" else "s") + relation, other)

    def __lt__(self, other: Operand) -> Value:
        return self._order("lt", other)

    def __le__(self, other: Operand) -> Value:
        return self._order("le", other)

    def __gt__(self, other: Operand) -> Value:
        return self._order("gt", other)

    def __ge__(self, other: Operand) -> Value:
        return self._order("ge", other)

    def eq(self, other: Operand) -> Value:
        return self.compare("oeq" if self.type.element.kind == "float" else "eq", other)

    def ne(self, other: Operand) -> Value:
        return self.compare("une" if self.type.element.kind == "float" else "ne", other)

    def select(self, if_true: Operand, if_false: Operand) -> Value:
        return self.emitter.select(self, if_true, if_false)

    def bitcast(self, type: Type) -> Value:
        """The same bits as another type; pointers too."""
        return self.emitter.bitcast(self, type)

    def zext(self, type: Type) -> Value:
        return self.emitter.cast("zext", self, type)

    def sext(self, type: Type) -> Value:
        return self.emitter.cast("sext", self, type)

    def trunc(self, type: Type) -> Value:
        return self.emitter.cast("trunc", self, type)

    def resize(self, type: Type) -> Value:
        """Truncates or zero-extends, whichever leads to `type`."""
        return self.trunc(type) if type.bits < self.type.bits else self.zext(type)

    def below(self, bound: int) -> Value:
        """Records that this fresh integer is in [0, bound), which lets masks and shifts of it fold."""
        self.ones &= (1 << (bound - 1).bit_length()) - 1
        return self


class Deferred(Value):
    """A value whose instruction is emitted only if something needs its text."""

    __slots__ = ()

    def __init__(self, type: Type, operand: Value) -> None:
        self.emitter = operand.emitter
        self.type = type
        self.depth = operand.depth
        self.constant = None
        self.ones = type.mask
        self.source = None

    def instruction(self) -> str:
        raise NotImplementedError

    @property
    def text(self) -> str:  # type: ignore[override]
        return self.emitter.pure(self.type, self.instruction(), self.depth).text


class Sum(Deferred):
    """An integer or pointer plus a constant. Constants move outwards, and end as the offset of a memory access."""

    __slots__ = ("base", "offset")

    def __init__(self, base: Value, offset: int) -> None:
        super().__init__(base.type, base)
        self.base = base
        self.offset = signed(offset & base.type.mask, base.type.bits)

    def split(self) -> tuple[Value, int]:
        return self.base, self.offset

    def instruction(self) -> str:
        if self.type.kind == "pointer":
            return f"getelementptr i8, {self.base}, i{self.type.bits} {self.offset}"
        return f"add {self.base}, {self.offset}"


class Element(Deferred):
    """One element of a vector. Packing all of them again gives the vector back, at no cost."""

    __slots__ = ("vector", "index")

    def __init__(self, vector: Value, index: int) -> None:
        super().__init__(vector.type.element, vector)
        self.vector = vector
        self.index = index

    def instruction(self) -> str:
        return f"extractelement {self.vector}, i32 {self.index}"


class Comparison(Deferred):
    """An `icmp`. Predicate registers are few, and a mask is often needed only on a path that is rarely taken."""

    __slots__ = ("predicate", "left", "right")

    def __init__(self, predicate: str, left: Value, right: Value) -> None:
        super().__init__(I1, left if left.depth > right.depth else right)
        self.predicate = predicate
        self.left = left
        self.right = right

    def instruction(self) -> str:
        return f"icmp {self.predicate} {self.left}, {self.right.text}"


class Bitcast(Deferred):
    """The bits of `source` as another type."""

    __slots__ = ()

    def __init__(self, source: Value, type: Type) -> None:
        super().__init__(type, source)
        self.source = source

    def instruction(self) -> str:
        return f"bitcast {self.source} to {self.type.name}"
