"""Threads, waiting, faults and forks."""

import concurrent.futures
import ctypes
import mmap
import os
import subprocess
import sys

import numpy as np
import pytest

import tritium
import tritium.language as tl
from tritium.backends.cpu import machines
from tritium.backends.cpu.threads import thread_count
from tritium.ir.tile.faults import KernelFault


@pytest.fixture(params=[1, 4])
def threads(request):
    with machines.switches.scope():
        machines.switches.threads = request.param
        yield request.param


@tritium.jit
def tally(counts, total):
    x, y, z = tl.program_id(0), tl.program_id(1), tl.program_id(2)
    tl.atomic_add(counts + (z * tl.num_programs(1) + y) * tl.num_programs(0) + x, 1)
    tl.atomic_add(total, 1.0)


def run_tally(grid):
    counts, total = np.zeros(np.prod(grid), np.int32), np.zeros(1, np.float32)
    tally[grid](counts, total)
    return (counts == 1).all() and total[0] == counts.size


def test_each_program_runs_once(threads):
    assert run_tally((37, 50, 61))


def test_launches_from_several_threads(threads):
    with concurrent.futures.ThreadPoolExecutor(3) as pool:
        assert all(pool.map(run_tally, [(100, 100, 3)] * 12))


def test_a_spin_lock_excludes(threads):
    @tritium.jit
    def kernel(lock, total):
        while tl.atomic_cas(lock, 0, 1) == 1:
            pass
        tl.store(total + tl.arange(0, 64), tl.load(total + tl.arange(0, 64)) + 1)
        tl.atomic_xchg(lock, 0)

    total = np.zeros(64, np.int32)
    kernel[(5000,)](np.zeros(1, np.int32), total)
    assert (total == 5000).all()


def test_a_barrier_over_more_programs_than_threads(threads):
    @tritium.jit
    def kernel(arrived, seen):
        tl.atomic_add(arrived, 1)
        while tl.load(arrived, volatile=True) < tl.num_programs(0):
            pass
        tl.store(seen + tl.program_id(0), tl.load(arrived))

    seen = np.zeros(40, np.int32)
    kernel[(40,)](np.zeros(1, np.int32), seen)
    assert (seen == 40).all()


def test_a_failed_assertion_stops_waiting_programs_and_nothing_else(threads):
    @tritium.jit(debug=True)
    def kernel(flag):
        tl.device_assert(tl.arange(0, 64) + tl.program_id(0) != 65, "100% wrong")
        while tl.atomic_add(flag, 0) == 0:
            pass

    with pytest.raises(KernelFault, match=r"`100% wrong` failed in kernel, program \(2, 0, 0\), element \[63\]"):
        kernel[(3,)](np.zeros(1, np.int32))
    assert run_tally((64, 2, 2))


def test_masked_lanes_do_not_touch_memory(isa):
    @tritium.jit
    def kernel(x, n, stride):
        index = tl.arange(0, 128)
        tl.store(x + index, tl.load(x + index * stride, mask=index * stride < n) + 1, mask=index < n)

    pages = np.frombuffer(mmap.mmap(-1, 2 * mmap.PAGESIZE), np.uint8)
    assert ctypes.CDLL(None).mprotect(ctypes.c_void_p(pages.ctypes.data + mmap.PAGESIZE), mmap.PAGESIZE, 0) == 0
    for dtype, stride in [(np.int8, 1), (np.float32, 1), (np.float32, 2)]:
        x = pages[: mmap.PAGESIZE].view(dtype)[-21:]
        x[:] = 0
        kernel[(1,)](x, 21, stride)
        assert (x == 1).all()


@pytest.mark.parametrize("with_torch", [False, True])
def test_a_forked_child_has_a_pool_of_its_own(with_torch, tmp_path):
    if with_torch:
        pytest.importorskip("torch")
    script = tmp_path / "forking.py"
    script.write_text(
        "import torch\ntorch.set_num_threads(3)\ntorch.ones(2**20).sum()\n"
        * with_torch
        + f"import os, runpy\nrun_tally = runpy.run_path({__file__!r})['run_tally']\n"
        "assert run_tally((500, 100, 1))\n"
        "if not os.fork():\n"
        "    os._exit(not (run_tally((500, 100, 1)) and len(os.listdir('/proc/self/task')) >= 3))\n"
        "assert os.wait()[1] == 0\n"
    )
    environment = os.environ | {"TRITIUM_CPU_THREADS": "3", "PYTHONPATH": os.pathsep.join(sys.path)}
    subprocess.run([sys.executable, script], env=environment, check=True, timeout=100)


def test_the_thread_count_follows_the_affinity():
    cores = os.sched_getaffinity(0)
    os.sched_setaffinity(0, {min(cores)})
    try:
        assert thread_count() == 1
    finally:
        os.sched_setaffinity(0, cores)
