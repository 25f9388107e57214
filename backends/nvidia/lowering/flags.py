"""Flags between blocks, in a workspace that nobody has cleared (PTX ISA, "Release and Acquire Patterns").

Clearing it would take as long as a short kernel. Instead, a raised flag holds 64 arbitrary bits mixed with its own
address, which nothing else has a reason to leave there, and each launch lowers the flags that it has raised.
"""

from __future__ import annotations

from tritium.backends.nvidia.lowering.thread import NvidiaThread
from tritium.ir.llvm import I64, Value

BYTES = 128
"""A flag has a line of the cache to itself."""
_RAISED = 0x5D3A_91C7_E40B_68F2


def _raised(thread: NvidiaThread, flag: Value) -> Value:
    return thread.cast("ptrtoint", flag, I64) ^ _RAISED


def raise_(thread: NvidiaThread, flag: Value, when: Value | None = None) -> None:
    thread.ptx("st.release.gpu.global.b64 [$0], $1;", (), [flag, _raised(thread, flag)], when=when)


def wait(thread: NvidiaThread, flag: Value) -> None:
    raised = _raised(thread, flag)
    with thread.loop([]) as loop:
        loop.repeat([], thread.ptx("ld.acquire.gpu.global.b64 $0, [$1];", [I64], [flag])[0].ne(raised))


def lower(thread: NvidiaThread, flag: Value) -> None:
    thread.ptx("st.relaxed.gpu.global.b64 [$0], $1;", (), [flag, thread.constant(I64, 0)])
