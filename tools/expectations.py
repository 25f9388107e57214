"""`--verify-diagnostics`: comments in the input say which error it must raise, and where.

// expected-error @+1 {{needs operands of one type}}
"""

from __future__ import annotations

import re

from tritium.ir.core import CompileError, Location

_EXPECTATION = re.compile(r"//\s*expected-error\s*(?:@(?P<where>[-+][0-9]{1,9}|above|below))?\s*\{\{(?P<text>.*)\}\}")
_OFFSETS = {None: 0, "above": -1, "below": 1}


def check_expectations(text: str, file: str, raised: CompileError | None) -> CompileError | None:
    """The way in which `raised` differs from what `text` expects, if it does."""
    for line, content in enumerate(text.split("\n"), start=1):
        expected = _EXPECTATION.search(content)
        if expected is None:
            continue
        target = line + (_OFFSETS[expected["where"]] if expected["where"] in _OFFSETS else int(expected["where"]))
        if not (raised and raised.location and raised.location.line == target and expected["text"] in raised.message):
            instead = f"this was raised instead:\n{raised}" if raised else None
            place = Location(file, line, expected.start() + 1)
            return CompileError(f"the expected error {expected['text']!r} was not raised", place, instead)
        raised = None
    return CompileError(f"unexpected error: {raised.message}", raised.location) if raised else None
