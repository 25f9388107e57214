"""What a simulator reports."""

import textwrap
from typing import NamedTuple


class Site(NamedTuple):
    """An instruction, and the place in the kernel's source (`file:line:column`) that it came from."""

    instruction: str
    location: str = ""

    def __str__(self) -> str:
        text = f"`{textwrap.shorten(self.instruction, 160, placeholder=' ...')}`"
        return f"{text} ({self.location})" if self.location else text


class SimulationError(RuntimeError):
    """The generated code did something that hardware forbids or leaves undefined.

    Whoever raises it may leave `site` and `program_id` out: the scheduler fills them in.
    """

    def __init__(self, message: str, site: Site | None = None) -> None:
        super().__init__(message)
        self.message = message
        self.site = site
        self.program_id: tuple[int, int, int] | None = None

    def __str__(self) -> str:
        text = f"error: {self.message}"
        if self.site is not None:
            prefix = f"{self.site.location}: " if self.site.location else ""
            text = f"{prefix}{text}\n    at {Site(self.site.instruction)}"
        return text if self.program_id is None else f"{text}\n    in block {self.program_id}"


class OutOfBounds(SimulationError):
    """An access outside every argument, or outside an on-chip memory."""


class Misaligned(SimulationError):
    """An address that is not a multiple of what the instruction requires."""


class UninitializedRead(SimulationError):
    """A read of on-chip memory that the program has not written."""


class Race(SimulationError):
    """Two conflicting accesses of one program with no barrier, wait or fence between them."""


class Deadlock(SimulationError):
    """Every warp that has not finished waits for something that cannot happen."""


class IllegalInstruction(SimulationError):
    """An instruction that the simulator does not know, or one used against its rules."""


class Trap(SimulationError):
    """The kernel stopped itself, as a failed device assertion does."""
