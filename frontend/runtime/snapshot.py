"""Undoing what trial launches write, so that tuning cannot be seen in a program's results."""

from __future__ import annotations

from collections.abc import Iterable, Sequence
from typing import TYPE_CHECKING, NamedTuple

from tritium.backends import Driver
from tritium.runtime import driver as drivers
from tritium.runtime.arguments import Buffer
from tritium.runtime.launcher import first_arguments
from tritium.runtime.plan import Plan

if TYPE_CHECKING:
    from tritium.compiler import CompiledKernel

# A copy that would take more than this share of the free device memory is kept on the host instead.
_DEVICE_SHARE = 1 / 4


class Unrepeatable(Exception):
    """Trial launches could not be undone. The message says why."""


class _Span(NamedTuple):
    start: int
    size: int

    def overlaps(self, other: _Span) -> bool:
        return self.start < other.start + other.size and other.start < self.start + self.size


class Snapshot:
    """Copies of the storages that some kernels write. A kernel may step outside a view, so whole storages are kept."""

    def __init__(self, trials: Sequence[tuple[Plan, CompiledKernel]], named: Iterable[Buffer], trusted: bool) -> None:
        """`named` buffers are always restored. With `trusted`, the user's hooks undo whatever cannot be traced."""
        self.driver, self.device = _owner(trials[0][0])
        self.stream = self.driver.get_current_stream(self.device)
        written = set(map(_span, named))
        read = set(written)
        for plan, kernel in trials:
            accesses, leaves = kernel.accesses, plan.specialization.leaves
            if accesses.writes_elsewhere and accesses.reads_elsewhere and not trusted:
                raise Unrepeatable(
                    "it reads and writes through pointers that are not its arguments, so a second run might see what "
                    "the first wrote; give autotune a pre_hook that resets that memory "
                    "(or does nothing, if none is needed)"
                )
            for index, leaf in zip(first_arguments(leaves), leaves, strict=True):
                buffer, is_read = leaf.buffer, index in accesses.read or accesses.reads_elsewhere
                is_written = index in accesses.written or (accesses.writes_elsewhere and is_read and not trusted)
                if is_written and not trusted and (buffer is None or (buffer.address and not buffer.size)):
                    if buffer is not None or leaf.type[0] == "*":
                        raise Unrepeatable(f"it writes to `{leaf.name}`, whose size is not known")
                if buffer is not None and buffer.size and not buffer.readonly:
                    written.update([_span(buffer)] * is_written)
                    read.update([_span(buffer)] * is_read)
        self.driver.synchronize()  # Another stream may be writing another part of a storage.
        self.copies = {span: self._save(span) for span in written}
        self.inputs = [span for span in written if any(map(span.overlaps, read))]

    def _save(self, span: _Span) -> tuple[int, object]:
        free = self.driver.free_memory(self.device)
        try:
            if free is None or span.size > free * _DEVICE_SHARE:
                copy = Driver.allocate(self.driver, span.size, 0, 0)
            else:
                copy = self.driver.allocate(span.size, self.device, self.stream)
        except MemoryError:
            raise Unrepeatable(f"there is no memory for a copy of the {span.size} bytes that it may write") from None
        self.driver.copy(copy[0], span.start, span.size, self.stream)
        return copy

    def restore_inputs(self) -> None:
        """Restores what a launch also reads: enough for every trial to do the same work."""
        self._restore(self.inputs)

    def restore(self) -> None:
        self._restore(self.copies)
        self.driver.synchronize()

    def _restore(self, spans: Iterable[_Span]) -> None:
        for span in spans:
            self.driver.copy(span.start, self.copies[span][0], span.size, self.stream)


def _span(buffer: Buffer) -> _Span:
    return _Span(buffer.start, buffer.size)


def _owner(plan: Plan) -> tuple[Driver, int]:
    """The driver that can copy the arguments, which is not the one that runs them if that is the interpreter."""
    for leaf in plan.specialization.leaves:
        if leaf.buffer is not None and leaf.buffer.memory not in (None, "cpu", plan.driver.memory):
            return drivers.for_memory(str(leaf.buffer.memory)), leaf.buffer.device or 0
    return plan.driver, plan.device
