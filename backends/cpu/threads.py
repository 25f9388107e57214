"""Which threads run a grid."""

from __future__ import annotations

import ctypes
import functools
import os
import sys

from tritium.backends.cpu.machines import switches

_PF_FORKNOEXEC = 0x40
_FIRST_PID = os.getpid()


def thread_count() -> int:
    """The switch, or else the cores that this process may use, and no more than torch was told to."""
    cores, torch = len(os.sched_getaffinity(0)), sys.modules.get("torch")
    return switches.threads or (min(cores, torch.get_num_threads()) if torch else cores)


@functools.cache
def _openmp(pid: int) -> int:
    """The address of GNU OpenMP's `GOMP_parallel` if that is loaded, unless a fork has left its threads behind."""
    with open("/proc/self/stat") as stat:
        flags = int(stat.read().rpartition(")")[2].split()[6])
    if pid != _FIRST_PID or flags & _PF_FORKNOEXEC:
        return 0
    try:
        return ctypes.cast(ctypes.CDLL("libgomp.so.1", os.RTLD_NOLOAD).GOMP_parallel, ctypes.c_void_p).value or 0
    except OSError:
        return 0


def team() -> tuple[int, int]:
    """How many threads to use, and the OpenMP entry point that starts them, or 0 for the launcher's own pool.

    Torch's threads spin for milliseconds after each of its operators. Borrowing them is the one way not to compete.
    """
    count, torch = thread_count(), sys.modules.get("torch")
    return count, _openmp(os.getpid()) if torch and count == torch.get_num_threads() else 0
