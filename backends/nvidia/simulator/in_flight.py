"""Registers that an asynchronous instruction has yet to fill."""

from collections.abc import Callable
from typing import Any, NoReturn

from tritium.backends.simulator import Race, Site
from tritium.backends.simulator.memory import Array


class InFlight:
    """Stands in a register for an accumulator that the tensor cores still own. Using it as an array is a race."""

    __slots__ = ("group", "site", "value")

    def __init__(self, value: Array, group: int, site: Site) -> None:
        self.value, self.group, self.site = value, group, site

    def _refuse(self, *_: Any, **__: Any) -> NoReturn:
        raise Race(f"race on a register: it is used with no wgmma.wait_group for {self.site}")

    __array__ = __array_ufunc__ = __getattr__ = __getitem__ = __len__ = __invert__ = _refuse
    __add__ = __sub__ = __mul__ = __and__ = __or__ = __xor__ = __lshift__ = __rshift__ = _refuse


def renaming(function: Callable[..., Array]) -> Callable[..., Any]:
    """Lets a function that only regroups bits work on registers in flight: the assembler makes no code for it."""

    def apply(*sources: Any) -> Any:
        pending = [source for source in sources if type(source) is InFlight]
        if not pending:
            return function(*sources)
        last = max(pending, key=lambda source: source.group)
        return InFlight(function(*[s.value if type(s) is InFlight else s for s in sources]), last.group, last.site)

    return apply
