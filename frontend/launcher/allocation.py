"""Memory for the workspaces of launches. The driver allocates it unless the user has set an allocator."""

from __future__ import annotations

from collections.abc import Callable
from contextvars import ContextVar
from typing import Any

from tritium.backends import Driver
from tritium.backends.launch import ANYWHERE
from tritium.launcher.arguments import describe

Allocator = Callable[[int, int, int | None], Any]


class NullAllocator:
    """Pass an instance to `set_allocator` to go back to the driver's own allocation."""


_allocator: ContextVar[Allocator | None] = ContextVar("allocator", default=None)


def set_allocator(allocator: Allocator | NullAllocator | None) -> None:
    """Chooses where this thread's launches get their workspaces. Without it, the driver allocates them.

    On NVIDIA GPUs the driver always does, and descriptors need no workspace.

    Args:
        allocator: `allocator(size, alignment, stream)` returns a tensor of at least `size` bytes, which no launch on
            another stream may be using. None goes back to the driver.

    Example:
        >>> triton.set_allocator(lambda size, alignment, stream: np.empty(size, np.uint8))
        >>> triton.set_allocator(None)
    """
    _allocator.set(None if isinstance(allocator, NullAllocator) else allocator)


def allocate(driver: Driver, device: int, size: int, alignment: int, stream: int) -> tuple[int, object]:
    """An aligned address, and the object to hold until the launch has been queued."""
    allocator = _allocator.get()
    if allocator is not None and driver.takes_allocator:
        buffer = describe(allocator(size, alignment, stream))
        if buffer is None or (buffer.view is not ANYWHERE and buffer.start + buffer.size - buffer.address < size):
            raise ValueError(f"the function given to set_allocator must return a tensor of at least {size} bytes")
        # An allocator that was set for one device must not break a launch on another.
        if buffer.memory == driver.memory and buffer.device in (device, None) and buffer.address % alignment == 0:
            return buffer.address, buffer.owner
    return driver.allocate_aligned(size, alignment, device, stream)
