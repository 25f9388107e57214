"""Collects the lines of the C function. Every value is a flat array in one struct; a scalar has one element."""

from __future__ import annotations

import contextlib
from collections.abc import Callable, Iterator, Mapping, Sequence
from importlib import resources
from typing import Any

from tritium.ir.core import CompileError, FloatType, Op, Region, Type, Value, bf16, f16, f32, f64, i1
from tritium.ir.tile import tt

Pattern = Callable[[Any, "Writer"], None]

HALVES = {f16: 5, bf16: 8}
"""The 16-bit floats, with the widths of their exponents."""


def c_type(type: Type) -> str:
    """Integers and pointers are unsigned, so that they wrap."""
    return "float" if type.element is f32 else "double" if type.element is f64 else f"uint{8 * type.itemsize}_t"


def encoded(type: Type, number: str, toward_zero: bool = False) -> str:
    if type.element in HALVES:
        return f"encode({number}, {HALVES[type.element]}, {toward_zero:d})"
    return f"({number}) & 1" if type.element is i1 else f"narrow_toward_zero({number})" if toward_zero else number


class Writer:
    def __init__(self, patterns: Mapping[type[Op], Pattern]) -> None:
        self.patterns = patterns
        self.arrays: dict[Value, str] = {}
        self.lines: list[str] = []
        self.depth = 1

    def array(self, value: Value) -> str:
        if isinstance(value.type.element, FloatType) and value.type.bits == 8:
            raise CompileError(f"the c target has no {value.type.element}", value.op.location if value.op else None)
        return "s->" + self.arrays.setdefault(value, f"v{len(self.arrays)}")

    def at(self, value: Value, index: str = "0") -> str:
        """An element as it is stored. A scalar stands for every element of a tile."""
        return f"{self.array(value)}[{index if value.type.shape else 0}]"

    def number(self, value: Value, index: str = "0", signed: bool = False) -> str:
        """An element to compute with: a float, or a 64-bit integer that is extended as `signed` says."""
        element, stored = value.type.element, self.at(value, index)
        if isinstance(element, FloatType):
            return f"decode({stored}, {HALVES[element]})" if element in HALVES else stored
        if signed:
            return f"(-(int64_t){stored})" if element is i1 else f"(int64_t)(int{element.bits}_t){stored}"
        return f"(uint64_t){stored}"

    def line(self, text: str) -> None:
        self.lines.append("  " * self.depth + text)

    @contextlib.contextmanager
    def block(self, header: str) -> Iterator[None]:
        self.line(header + " {")
        self.depth += 1
        yield
        self.depth -= 1
        self.line("}")

    @contextlib.contextmanager
    def loop(self, count: int | str) -> Iterator[str]:
        index = f"i{self.depth}"
        with self.block(f"for (int64_t {index} = 0; {index} < {count}; {index}++)"):
            yield index

    def fill(self, result: Value, element: Callable[[str], str]) -> None:
        with self.loop(result.type.size) as i:
            self.line(f"{self.at(result, i)} = {element(i)};")

    def copy(self, targets: Sequence[Value], sources: Sequence[Value]) -> None:
        for target, source in zip(targets, sources, strict=True):
            self.line(f"memmove({self.array(target)}, {self.array(source)}, sizeof {self.array(target)});")

    def region(self, region: Region) -> Sequence[Value]:
        """Writes the ops of `region`, and gives the operands of its terminator."""
        for op in region:
            if not op.is_terminator:
                pattern = next((self.patterns[kind] for kind in type(op).__mro__ if kind in self.patterns), None)
                if pattern is None:
                    raise CompileError(f"the c target does not support {op.name}", op.location)
                pattern(op, self)
        return region.terminator.operands

    def kernel(self, function: tt.Func) -> str:
        """Programs run one after another. `arguments` holds the bytes of each argument in turn."""
        for parameter in function.body.args:
            size = parameter.type.itemsize
            self.line(f"memcpy({self.array(parameter)}, arguments, {size}), arguments += {size};")
        with self.loop("grid[2]") as z, self.loop("grid[1]") as y, self.loop("grid[0]") as x:
            self.line(f"const uint32_t program[3] = {{{x}, {y}, {z}}};")
            self.region(function.body)
        members = [f"  {c_type(value.type)} {name}[{value.type.size}];" for value, name in self.arrays.items()]
        return "\n".join(
            [
                resources.files("tritium_c").joinpath("prelude.h").read_text(encoding="utf-8"),
                "struct values {",
                *(members or ["  char unused;"]),
                "};\n",
                "int launch(const uint32_t grid[3], const char *arguments) {",
                "  struct values *s = calloc(1, sizeof *s);",
                "  if (!s) return 1;",
                *self.lines,
                "  free(s);",
                "  return 0;",
                "}\n",
            ]
        )
