"""Barriers in shared memory. A phase completes when its arrivals, and the bytes that it expects, have come."""

from __future__ import annotations

from typing import Any

from tritium.backends.nvidia import explicit_ops as ops
from tritium.backends.nvidia.language.gluon.features import condition, require
from tritium.ir.core import CompileError, Value
from tritium.ir.gpu import ttg
from tritium.language.context import builtin, emit_all
from tritium.language.gluon.buffers import allocate_shared_memory, shared_memory_descriptor, shared_tile
from tritium.language.gluon.inference import layouts
from tritium.language.gluon.named import along
from tritium.language.gluon.shared_layouts import SwizzledSharedLayout
from tritium.language.ops.conversion import cast
from tritium.language.types import int32, int64
from tritium.language.values import Operand, as_sequence, static_int

__all__ = ["MBarrierLayout", "allocate_mbarrier", "arrive", "expect", "init", "invalidate", "wait"]

_LIMIT, _ANY = 2**20 - 1, -1


class MBarrierLayout(SwizzledSharedLayout):
    """For a buffer of one int64 in each block."""

    def __init__(self, cga_layout: Any = None) -> None:
        super().__init__(1, 1, 1, [0], cga_layout)

    @staticmethod
    def multicta(num_ctas: int, two_cta: bool = False) -> MBarrierLayout:
        return MBarrierLayout([[0]] * bool(two_cta) + along(1, 0, int(num_ctas) >> bool(two_cta)))


@builtin
def allocate_mbarrier(batch: int | None = None, two_ctas: bool = False) -> shared_memory_descriptor:
    """One barrier, or `batch` of them."""
    blocks = layouts().blocks
    shape = [*([] if batch is None else [batch]), blocks >> two_ctas]
    return allocate_shared_memory(int64, shape, MBarrierLayout.multicta(blocks, two_ctas))


def group_of(barrier: shared_memory_descriptor) -> int:
    """The bits of a block's number in which those that share a barrier differ."""
    return sum(
        1 << position for position, step in enumerate(getattr(barrier.layout, "cga_layout", ())) if not any(step)
    )


def barrier_of(buffer: Any, user: str, group: int = 0) -> Value:
    """`group` has the bits that `group_of` may have for this user."""
    require("cp.async", user)
    tile = shared_tile(buffer, user)
    if buffer.nbytes_per_cta != 8 or buffer.dtype.primitive_bitwidth != 64:
        raise TypeError(f"{user} needs a barrier, which is a buffer of one int64, but got {buffer!r}")
    if group_of(buffer) & ~group:
        raise CompileError(f"{user} cannot signal a barrier that blocks share as {buffer.layout} has it")
    return tile


def _arrival(user: str, mbarrier: Any, pred: Operand, count: int, size: int | None, from_cta: Any) -> None:
    """A block's arrival comes from the block whose number has only those of its bits that are in `from_cta`."""
    bits = layouts().blocks - 1
    kept = bits if from_cta is None else static_int(from_cta, "from_cta")
    if not 0 <= kept <= bits:
        raise ValueError(f"from_cta must be from 0 to {bits}, but is {kept}")
    barrier = barrier_of(mbarrier, user, _ANY if kept == bits else 0)
    emit_all(ops.MbarrierArrive(barrier, condition(pred), count, size, group_of(mbarrier), bits ^ kept))


def _count(given: Any, what: str, least: int = 1) -> int:
    if not least <= (count := static_int(given, what)) <= _LIMIT:
        raise ValueError(f"{what} must be from {least} to {_LIMIT}, but is {count}")
    return count


@builtin
def init(mbarrier: shared_memory_descriptor, count: int) -> None:
    """Each phase will wait for `count` arrivals, from each block that shares it. Only the first of those waits."""
    barrier = barrier_of(mbarrier, "mbarrier.init", group=_ANY)
    emit_all(ops.MbarrierInit(barrier, _count(count, "an mbarrier's count"), group_of(mbarrier)))


@builtin
def invalidate(mbarrier: shared_memory_descriptor) -> None:
    emit_all(ops.MbarrierInit(barrier_of(mbarrier, "mbarrier.invalidate", group=_ANY), 0))


@builtin
def arrive(mbarrier: shared_memory_descriptor, *, count: int = 1, pred: Operand = True, from_cta: Any = None) -> None:
    """Arrives, once for all the warps that run this, when they have all got here."""
    if (count := _count(count, "the count of an arrival")) > 1:
        require("clusters", "an arrival with a count")
    _arrival("mbarrier.arrive", mbarrier, pred, count, None, from_cta)


@builtin
def expect(
    mbarrier: shared_memory_descriptor, bytes_per_cta: int, pred: Operand = True, *, from_cta: Any = None
) -> None:
    """Arrives, and has the phase wait for so many bytes of bulk copies too."""
    require("clusters", "mbarrier.expect")
    _arrival("mbarrier.expect", mbarrier, pred, 1, _count(bytes_per_cta, "the bytes to expect", 0), from_cta)


@builtin
def wait(mbarrier: shared_memory_descriptor, phase: Operand, pred: Operand = True, deps: Any = ()) -> None:
    """Waits until the phase with the parity of `phase` is over. The buffers in `deps` live until then."""
    barrier = barrier_of(mbarrier, "mbarrier.wait", group=_ANY)
    emit_all(ops.MbarrierWait(barrier, cast(phase, int32).handle, condition(pred), group_of(mbarrier)))
    for buffer in as_sequence(deps):
        emit_all(ttg.KeepAlive(buffer.handle.handle))
