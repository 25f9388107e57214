"""What Huawei's compiler makes of some ops on tiles. Text that counts on MLIR's meaning then goes wrong here too."""

from __future__ import annotations

import itertools
import math
import re
from collections.abc import Callable

from tritium.backends.ascend.linalg.writer import literal
from tritium.ir.core import Type, bf16, f16, f32

_FLOATS: dict[str, Type] = {"f16": f16, "bf16": bf16, "f32": f32}
_AS_SIGNED = (
    (r"= arith\.(shr|min|max|div|rem|ext)ui (?=[^:\n]*: tensor<[\dx]*i(16|32|64)>)", r"= arith.\1si "),
    (r"= arith\.uitofp (?=[^:\n]*: tensor<[\dx]*i(16|32|64)>)", "= arith.sitofp "),
)
_ON_TILES = re.compile(r"^ *(%\w+) = (?:arith|math)\.(\w+) (%[^:\n]*) : (tensor<[\dx]*(\w+)>)$", re.M)
_LARGEST_ANGLE = 2.0**24


class _Rewriter:
    """Writes the ops that stand for one, all of one type."""

    def __init__(self, definitions: dict[str, str], name: str, type: str, element: str) -> None:
        self._definitions, self._names = definitions, (f"%as{name[1:]}_{number}" for number in itertools.count())
        self.type, self.element, self.lines = type, element, list[str]()

    def value(self, text: str) -> str:
        self.lines.append(f"{(name := next(self._names))} = {text}")
        return name

    def __call__(self, op: str, *operands: str | float) -> str:
        return self.value(f"{op} {', '.join(map(self.tile, operands))} : {self.type}")

    def tile(self, x: str | float) -> str:
        if isinstance(x, str):
            return x
        return self.value(f"arith.constant dense<{self._bits(x)}> : {self.type}")

    def _bits(self, number: float, element: str | None = None) -> str:
        return literal(number, _FLOATS[element or self.element]).split()[0]

    def operands(self, name: str, op: str) -> list[str]:
        """Those of the op that made a value, if it is of this kind."""
        text = self._definitions.get(name, "")
        return re.findall(r"%\w+", text) if re.match(op, text) else []

    def scalar(self, tile: str) -> str | None:
        """What a tile is filled with, before any cast."""
        if source := self.operands(tile, r"arith\.(ext|trunc)f"):
            return self.scalar(source[0])
        return next(iter(self.operands(tile, r"linalg\.fill")), None)

    def holds(self, tile: str, *numbers: float) -> bool:
        found = re.fullmatch(r"arith\.constant (\w+) : (\w*f\d+)", self._definitions.get(self.scalar(tile) or "", ""))
        return found is not None and any(found[1] == self._bits(number, found[2]) for number in numbers)


def _add(r: _Rewriter, x: str, y: str) -> str | None:
    return x if r.holds(y, 0.0, -0.0) else y if r.holds(x, 0.0, -0.0) else None


def _subtract(r: _Rewriter, x: str, y: str) -> str | None:
    if r.holds(y, 0.0, -0.0):
        return x
    return r("arith.addf", x, r("arith.subf", 0.0, y)) if r.scalar(y) else None


def _multiply(r: _Rewriter, x: str, y: str) -> str | None:
    for factor, other in ((x, y), (y, x)):
        if (quotient := r.operands(factor, r"arith\.divf")) and r.holds(quotient[0], 1.0):
            return r("arith.divf", other, quotient[1])
    return None


def _divide_integers(r: _Rewriter, *operands: str) -> str | None:
    if r.element != "i32":
        return None
    floats = r.type.replace("i32", "f32")
    x, y = (r.value(f"arith.sitofp {operand} : {r.type} to {floats}") for operand in operands)
    return r.value(f"arith.fptosi {r.value(f'arith.divf {x}, {y} : {floats}')} : {floats} to {r.type}")


def _logarithm(base: int) -> Callable[[_Rewriter, str], str]:
    return lambda r, x: r("arith.divf", r("math.log", x), math.log(base))


def _of_angle(op: str) -> Callable[[_Rewriter, str], str]:
    """No digit of a large angle's is right. NaN stands for that."""

    def rewrite(r: _Rewriter, x: str) -> str:
        is_large = r("arith.cmpf ogt,", r("math.absf", x), _LARGEST_ANGLE)
        choices = f"{is_large}, {r.tile(math.nan)}, {r(op, x)}"
        return r.value(f"arith.select {choices} : {r.type.replace(r.element, 'i1')}, {r.type}")

    return rewrite


_MEANINGS: dict[str, Callable[..., str | None]] = {
    "addf": _add,
    "subf": _subtract,
    "mulf": _multiply,
    "divsi": _divide_integers,
    "absi": lambda r, x: r("arith.maxsi", x, r("arith.subi", r("arith.subi", x, x), x)),
    "fma": lambda r, x, y, z: r("arith.addf", r("arith.mulf", x, y), z),
    "exp2": lambda r, x: r("math.exp", r("arith.mulf", x, math.log(2))),
    "log2": _logarithm(2),
    "log10": _logarithm(10),
    "powf": lambda r, x, y: r("math.exp", r("arith.mulf", y, r("math.log", r("math.absf", x)))),
    "atan": lambda r, x: r("math.atan", r("arith.maximumf", r("arith.minimumf", x, 1e4), -1e4)),
    **{name: _of_angle(f"math.{name}") for name in ("sin", "cos", "tan")},
}


def as_compiled(text: str) -> str:
    for pattern, replacement in _AS_SIGNED:
        text = re.sub(pattern, replacement, text)
    definitions = dict(re.findall(r"(%\w+) = (.*)", text))

    def rewrite(match: re.Match[str]) -> str:
        name, op, operands, type, element = match.groups()
        if op not in _MEANINGS:
            return match[0]
        r = _Rewriter(definitions, name, type, element)
        result = _MEANINGS[op](r, *operands.split(", "))
        return "\n".join([*r.lines, f"{name} = tensor.cast {result} : {type} to {type}"]) if result else match[0]

    return _ON_TILES.sub(rewrite, text)
