"""Elementary functions, element by element."""

from __future__ import annotations

from tritium.ir.core import IntType, Value
from tritium.ir.tile.arith import Unary, Uniform


class AbsF(Unary, name="math.absf"):
    pass


class AbsI(Unary, name="math.absi"):
    domain = IntType


class Floor(Unary, name="math.floor"):
    pass


class Ceil(Unary, name="math.ceil"):
    pass


class Exp(Unary, name="math.exp"):
    pass


class Exp2(Unary, name="math.exp2"):
    pass


class Log(Unary, name="math.log"):
    pass


class Log2(Unary, name="math.log2"):
    pass


class Sin(Unary, name="math.sin"):
    pass


class Cos(Unary, name="math.cos"):
    pass


class Erf(Unary, name="math.erf"):
    pass


class Sqrt(Unary, name="math.sqrt"):
    """May be approximate; `tt.precise_sqrt` is not."""


class Rsqrt(Unary, name="math.rsqrt"):
    pass


class Fma(Uniform, name="math.fma"):
    syntax = "$a, $b, $c attr-dict : type($result)"
    a: Value
    b: Value
    c: Value
