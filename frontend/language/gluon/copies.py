"""Copies to shared memory that each thread starts for its own elements. Vendors publish these under their names."""

from __future__ import annotations

from tritium.ir.gpu import ttg
from tritium.ir.tile import tt
from tritium.language.context import builtin, current, emit_all
from tritium.language.gluon.buffers import shared_memory_descriptor, shared_tile
from tritium.language.values import static_int, tensor


def start_copy(buffer: shared_memory_descriptor, loaded: tensor) -> None:
    """`loaded` is the result of a load that nothing else uses."""
    tile = shared_tile(buffer, "an asynchronous copy")
    buffer.check_filling(loaded)
    ttg.MayLag().attach(current().builder.insert(ttg.LocalStore(loaded.handle, tile)))


@builtin
def commit_group() -> None:
    """Closes a group of the copies that have been started."""
    emit_all(ttg.AsyncCommit())


@builtin
def wait_group(num_outstanding: int = 0) -> None:
    """Waits until at most so many of the latest groups are unfinished, in every thread."""
    emit_all(ttg.AsyncWait(pending=static_int(num_outstanding, "num_outstanding")))
    emit_all(tt.Barrier())
