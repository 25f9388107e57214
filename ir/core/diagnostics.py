"""Source locations, and the error that points at one."""

from __future__ import annotations

import linecache
from typing import Any, NamedTuple


class Location(NamedTuple):
    """A place in a source file. Lines and columns count from 1; `end_column` is exclusive, and 0 if unknown."""

    file: str
    line: int
    column: int
    end_column: int = 0
    caller: Location | None = None
    """The call through which this place was inlined."""

    def __str__(self) -> str:
        return f"{self.file}:{self.line}:{self.column}"

    def called_from(self, site: Location | None) -> Location:
        return self._replace(caller=self.caller.called_from(site) if self.caller else site)

    def excerpt(self) -> list[str]:
        """The source line with carets beneath it, or nothing if the file cannot be read."""
        text = linecache.getline(self.file, self.line).rstrip()
        if not text:
            return []
        margin = "".join(character if character == "\t" else " " for character in text[: self.column - 1])
        return [text, margin + "^" * max(1, min(self.end_column, len(text) + 1) - self.column)]


class CompileError(Exception):
    """A fault in the user's program, or a request that the target cannot meet."""

    def __init__(self, message: str, location: Location | None = None, hint: str | None = None) -> None:
        super().__init__(message)
        self.message = message
        self.location = location
        self.hint = hint

    def __reduce__(self) -> tuple[Any, ...]:
        return type(self).__new__, (type(self), *self.args), self.__dict__

    def __str__(self) -> str:
        place = self.location
        lines = [f"{place}: error: {self.message}", *place.excerpt()] if place else [f"error: {self.message}"]
        while place and (place := place.caller):
            lines += [f"{place}: note: called from here", *place.excerpt()]
        if self.hint:
            lines.append(f"hint: {self.hint}")
        return "\n".join(lines)


class VerifyError(CompileError):
    """The IR breaks a rule of one of its ops."""
