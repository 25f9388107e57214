"""Copies from global to shared memory that a thread starts and does not wait for, and hints to the cache."""

from __future__ import annotations

from collections.abc import Sequence
from typing import Self

from tritium.ir.core import Effect, Op, Type, Value, i32
from tritium.ir.gpu.ttg.buffers import buffer_type
from tritium.ir.gpu.ttg.constraints import Constrained, Constraints
from tritium.ir.gpu.ttg.tokens import Arrival, Fill, Start, Wait
from tritium.ir.tile import tt
from tritium.ir.tile.tt.memory import EvictionPolicy


class AsyncCopy(Fill, Constrained, name="ttg.async_copy"):
    """Starts a masked load into `buffer`; where `mask` is false, it writes zeros."""

    own_effects = Effect.READ | Effect.OTHER
    ptr: Value
    mask: Value | None
    buffer: Value
    evict: EvictionPolicy = "evict_normal"

    @classmethod
    def of(cls, load: tt.Load, buffer: Value) -> Self:
        """With the load's place and facts."""
        copy = cls(load.ptr, load.mask, buffer, load.evict)
        copy.location, copy.attrs = load.location, dict(load.attrs)
        return copy

    @property
    def filled(self) -> Value:
        return self.buffer

    def layout_constraints(self) -> Constraints:
        return Constraints([("ptr", "mask")])

    def verify(self) -> None:
        tile = tt.pointee_of(self.ptr.type).with_layout(None)
        self.require(buffer_type(self.buffer).holds(tile), f"needs a buffer for one {tile}")


class AsyncCommit(Start, name="ttg.async_commit"):
    """Closes a group of this thread's copies, which fill `slot`. The token is that number."""

    own_effects = Effect.OTHER
    unit = "copies"
    slot: Value | None = None

    def infer(self) -> Sequence[Type]:
        return [i32] if self.slot else []


class AsyncWait(Wait, Arrival, name="ttg.async_wait"):
    """Gives the slots of `tokens` once every thread's copies have landed. With none, it waits only for its own."""

    syntax = "([ $tokens^ ])? attr-dict (: type(results^))?"
    unit = "copies"
    tokens: Sequence[Value] = ()

    @property
    def awaited(self) -> Sequence[Value]:
        return self.tokens

    def infer(self) -> Sequence[Type]:
        return [i32] * len(self.tokens)


class ScheduleFence(Op, name="ttg.schedule_fence"):
    """Does nothing, but the assembler moves no instruction across it."""

    own_effects = Effect.OTHER


class PrefetchCache(Op, Constrained, name="ttg.warm_cache"):  # The name that saved IR has.
    """If `condition` holds, starts to bring what a load would read into the cache that all programs share."""

    own_effects = Effect.OTHER
    ptr: Value
    mask: Value | None
    condition: Value

    def layout_constraints(self) -> Constraints:
        return Constraints([("ptr", "mask")])
