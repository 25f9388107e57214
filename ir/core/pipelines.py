"""Lists of passes as text: `inline,cse,assign-layouts{num_warps=8}`.

An option's value is written as an attribute is; a bare word is a string.
"""

from __future__ import annotations

import difflib
import inspect
import re
import typing
from collections.abc import Iterable
from typing import Any, NamedTuple

from tritium.ir.core import records
from tritium.ir.core.nodes import Module
from tritium.ir.core.passes import PASSES, Pass
from tritium.ir.core.terms import TermReader, TermWriter

_NAME = re.compile(r"[A-Za-z_][\w.-]*")
_BARE_STRING = re.compile(r"[A-Za-z_][\w.:/-]*(?=[\s,}]|\Z)")
_REPRODUCER_LINE = re.compile(r"^// pipeline: (.*?)\r?$", re.MULTILINE)


class Step(NamedTuple):
    """A pass with its options."""

    function: Pass[Any]
    options: dict[str, Any]

    def __call__(self, module: Module) -> None:
        self.function(module, **self.options)

    def __str__(self) -> str:
        writer = TermWriter(use_aliases=False)
        options = " ".join(f"{name}={writer.attribute(value, typed=False)}" for name, value in self.options.items())
        return f"{self.function.name}{{{options}}}" if options else self.function.name


def options_of(function: Pass[Any]) -> dict[str, inspect.Parameter]:
    """The parameters of a pass after its module."""
    return dict(list(inspect.signature(function.function).parameters.items())[1:])


def parse_pipeline(text: str, source: str = "<pipeline>") -> list[Step]:
    """MLIR's nesting, as in `builtin.module(tt.func(cse))`, is accepted and means nothing: passes take a module."""
    reader = TermReader(text, source)
    steps = [] if reader.at_end else _steps(reader)
    if not reader.at_end:
        reader.expected("',' or the end of the pipeline")
    return steps


def _steps(reader: TermReader) -> list[Step]:
    with reader.nested():
        return [step for group in reader.separated(lambda: _item(reader)) for step in group]


def _item(reader: TermReader) -> list[Step]:
    start, name = reader.position, reader.take(_NAME, "the name of a pass")
    if reader.accept("("):
        steps = [] if reader.sees(")") else _steps(reader)
        reader.expect(")")
        return steps
    if name not in PASSES:
        close = difflib.get_close_matches(name, PASSES, n=1)
        reader.fail(f"there is no pass named {name!r}", start, f"did you mean '{close[0]}'?" if close else None)
    step = Step(PASSES[name], {})
    if reader.accept("{"):
        while not reader.accept("}"):
            _option(reader, step)
            reader.accept(",")
    for option, parameter in options_of(step.function).items():
        if parameter.default is parameter.empty and option not in step.options:
            reader.fail(f"the pass '{name}' needs the option '{option}'", start)
    return [step]


def _option(reader: TermReader, step: Step) -> None:
    known = options_of(step.function)
    start, name = reader.position, reader.take(_NAME, "an option or '}'").replace("-", "_")
    if name not in known:
        hint = f"its options are {', '.join(known)}" if known else "it has no options"
        reader.fail(f"the pass '{step.function.name}' has no option '{name}'", start, hint)
    annotation = records.evaluate(known[name].annotation, step.function.function.__module__)
    value: Any = True
    if reader.accept("="):
        start = reader.position
        is_keyword = any(map(reader.sees, ("true", "false", "none")))
        word = reader.match(_BARE_STRING) if not is_keyword and _takes_words(annotation) else None
        value = word[0] if word else reader.attribute()
    if not records.conforms(value, annotation):
        reader.fail(f"'{name}' must be {records.describe(annotation)}", start)
    step.options[name] = value


def _takes_words(annotation: Any) -> bool:
    return annotation in (str, Any) or any(isinstance(a, str) or _takes_words(a) for a in typing.get_args(annotation))


def reproducer_text(module_text: str, steps: Iterable[Step]) -> str:
    return f"// Rerun with: triton-opt --run-reproducer FILE\n// pipeline: {','.join(map(str, steps))}\n{module_text}\n"


def reproducer_pipeline(text: str) -> list[Step] | None:
    """The passes that a reproducer asks for; None if `text` is no reproducer."""
    line = _REPRODUCER_LINE.search(text)
    return parse_pipeline(line[1]) if line else None
