"""Compiling in other processes: for `AsyncCompileMode`, for the autotuner, and once for many processes."""

import multiprocessing
import os
import subprocess
import sys
import threading
from concurrent.futures import ProcessPoolExecutor, ThreadPoolExecutor

import numpy as np
import pytest

import tritium
import tritium.language as tl
from tritium import knobs
from tritium.cache import locks
from tritium.compiler import stages, workers


@pytest.fixture(autouse=True)
def folder(tmp_path):
    with knobs.cache.scope(), knobs.compilation.scope():
        knobs.cache.dir = str(tmp_path / "cache")
        yield
    workers.dismiss()


@pytest.fixture
def scale():
    @tritium.jit
    def scale(x, FACTOR: tl.constexpr):
        tl.static_assert(FACTOR > 0)
        lanes = x + tl.arange(0, 64)
        tl.store(lanes, tl.load(lanes) * FACTOR + 1)

    return scale


@pytest.fixture(scope="module")
def processes():
    with ProcessPoolExecutor(1, multiprocessing.get_context("spawn")) as pool:
        yield pool


@pytest.fixture
def lowered_here(monkeypatch):
    calls, run = [], stages.run_stages
    monkeypatch.setattr(stages, "run_stages", lambda *args: calls.append(args) or run(*args))
    return calls


def test_a_pool_of_processes_compiles_a_local_function(scale, processes, lowered_here):
    x = np.ones(64, np.float32)
    with tritium.AsyncCompileMode(processes):
        kernels = [scale.warmup(x, factor, grid=(1,)) for factor in (2, 3)]
    assert scale[(1,)](x, 3) is kernels[1].result()
    assert x[0] == 4 and not lowered_here


def test_another_process_makes_the_same_code_with_this_ones_switches(scale, processes, simulated_hopper, tmp_path):
    x = np.ones(64, np.float32)
    for knobs.compilation.disable_line_info in (True, False):
        knobs.cache.dir = str(tmp_path / "apart")
        with tritium.AsyncCompileMode(processes):
            apart = scale.warmup(x, 2, grid=(1,))
        scale._forget()
        knobs.cache.dir = str(tmp_path / "here")
        here = scale.warmup(x, 2, grid=(1,))
        assert (apart.asm["ptx"], apart.launch, apart.metadata) == (here.asm["ptx"], here.launch, here.metadata)
        assert (".loc" in here.asm["ptx"]) != knobs.compilation.disable_line_info


def test_a_pool_that_forks_inside_the_block_takes_a_later_switch(scale):
    x = np.ones(64, np.float32)
    with ProcessPoolExecutor(1, multiprocessing.get_context("fork")) as pool, tritium.AsyncCompileMode(pool):
        first = scale.warmup(x, 2, grid=(1,))
        knobs.compilation.disable_line_info = True
        second = scale.warmup(x, 2, grid=(1,))
    assert first.hash != second.hash


def test_errors_of_the_frontend_wait_for_the_end_of_the_block(scale, processes):
    x = np.ones(64, np.float32)
    with pytest.raises(tritium.CompilationError, match="FACTOR > 0"), tritium.AsyncCompileMode(processes):
        kernels = [scale.warmup(x, factor, grid=(1,)) for factor in (0, 2)]
    assert kernels[1].name == "scale"


def test_a_warm_up_reads_globals_when_it_is_called():
    value = tl.constexpr(1)

    @tritium.jit
    def put(out):
        tl.store(out, value)

    out, go = np.zeros(1, np.int32), threading.Event()
    with ThreadPoolExecutor(1) as pool, tritium.AsyncCompileMode(pool):
        pool.submit(go.wait)
        kernel = put.warmup(out, grid=(1,))
        value = tl.constexpr(2)
        go.set()
    kernel[(1,)](out)
    assert out[0] == 1
    put[(1,)](out)
    assert out[0] == 2


@tritium.jit
def one():
    return 1


@tritium.jit
def ten():
    return 10


def test_warm_ups_that_are_queued_together_differ_by_globals_and_by_functions():
    value = tl.constexpr(2)

    @tritium.jit
    def put(out, FUNCTION: tl.constexpr):
        tl.store(out, FUNCTION() * value)

    out, go = np.zeros(3, np.int32), threading.Event()
    with ThreadPoolExecutor(1) as pool, tritium.AsyncCompileMode(pool):
        pool.submit(go.wait)
        *kernels, again = (put.warmup(out, function, grid=(1,)) for function in (one, ten, one))
        value = tl.constexpr(3)
        kernels.append(put.warmup(out, one, grid=(1,)))
        go.set()
    for index, (kernel, function) in enumerate(zip(kernels, (one, ten, one), strict=True)):
        kernel[(1,)](part := np.zeros(1, np.int32), function)
        out[index] = part[0]
    assert out.tolist() == [2, 20, 3] and again is kernels[0]


def tuned(scale, factors):
    times = iter(range(len(factors), 0, -1))
    return tritium.autotune(
        [tritium.Config({"FACTOR": f}) for f in factors], [], do_bench=lambda *_, **__: next(times)
    )(scale)


@pytest.fixture
def hiring(monkeypatch):
    """This process is taken to be busy until a worker has been hired."""
    hire = workers._Pool._hire

    def hire_and_free(pool):
        worker = hire(pool)
        pool.is_free = True
        return worker

    monkeypatch.setattr(workers, "_pool", workers._Pool())
    monkeypatch.setattr(workers._Pool, "_hire", hire_and_free)
    workers._pool.is_free, knobs.compilation.processes = False, 2
    yield
    workers.dismiss()


def test_the_autotuner_compiles_in_workers(scale, hiring, lowered_here):
    tuned(scale, (0, 2))[(1,)](x := np.ones(64, np.float32))
    assert x[0] == 3 and not lowered_here
    (worker,) = workers._pool.idle
    workers.dismiss()
    assert worker.process.poll() is not None


def test_the_autotuner_warms_up_in_workers(scale, hiring, lowered_here):
    tuner, x = tuned(scale, (2,)), np.ones(64, np.float32)
    (kernel,) = tuner.warmup(x, grid=(1,))
    assert tuner[(1,)](x) is kernel and not lowered_here


def test_a_worker_that_dies_costs_only_time(scale, hiring, lowered_here, monkeypatch):
    monkeypatch.setattr(workers, "command_for", lambda *_: ["true"])
    tuned(scale, (0, 2))[(1,)](x := np.ones(64, np.float32))
    assert x[0] == 3 and len(lowered_here) == 1 and not workers._pool.workers


def test_a_stopped_holder_of_a_lock_is_not_waited_for_without_end(monkeypatch):
    monkeypatch.setattr(locks, "PATIENCE_SECONDS", 0.05)
    with locks.making("entry"), locks.making("entry"):
        assert os.listdir(knobs.cache.dir) == ["entry.lock"]
    assert not os.listdir(knobs.cache.dir)


RACER = """
import sys
import numpy as np
import tritium
import tritium.language as tl
from tritium.compiler import stages, switches

@tritium.jit
def put(out, VALUE: tl.constexpr):
    tl.store(out, VALUE)

run = switches.Monitor.run
switches.Monitor.run = lambda monitor, stage, previous: print(stage.name) or run(monitor, stage, previous)
print(flush=True)
sys.stdin.read()
for value in range(3):
    kernel = put[(1,)](out := np.zeros(1, np.int32), value)
    assert out[0] == value and kernel.asm[sys.argv[1]]
"""


@pytest.mark.parametrize(
    "count, target, binary", [(2, "", "object"), pytest.param(16, "cuda:90", "cubin", marks=pytest.mark.full)]
)
def test_processes_that_start_together_compile_each_kernel_once(tmp_path, count, target, binary):
    (tmp_path / "racer.py").write_text(RACER)
    command, pipes = [sys.executable, tmp_path / "racer.py", binary], {"stdin": -1, "stdout": -1, "text": True}
    racers = [subprocess.Popen(command, env=os.environ | {"TRITIUM_SIMULATE": target}, **pipes) for _ in range(count)]
    for racer in racers:
        racer.stdout.readline()
    for racer in racers:
        racer.stdin.close()
    ran = [stage for racer in racers for stage in racer.stdout.read().split()]
    assert [racer.wait() for racer in racers] == [0] * count
    assert ran.count("ttir") == ran.count(binary) == 3
