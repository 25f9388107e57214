"""Other libraries' streams, captures and the unloading of modules, against the stand-in driver."""

import ctypes
import gc
import types

import numpy as np
import pytest

import tritium
import tritium.language as tl
from tritium import knobs
from tritium.backends import make_driver, modules
from tritium.backends.nvidia import driver
from tritium.backends.nvidia.tests import stand_in
from tritium.backends.nvidia.tests.stand_in import Tensor, u64
from tritium.backends.nvidia.tests.test_cuda_driver import load, start


@pytest.fixture
def cuda(folder, monkeypatch):
    """`cuda.work` has "A > B" for each time that B waits for A, and "on A" for each launch."""
    with stand_in.installed(folder) as library:
        library.work, library.unloaded, library.current, recorded = [], [], 0, {}

        def hear(name, first, second):
            library.work += [f"on {launch.stream}" for launch in library.launches]
            library.launches.clear()
            if name == b"record":
                recorded[first] = second
            elif name == b"wait":
                library.work.append(f"{recorded[first]} > {second}")
            elif name == b"unload":
                library.unloaded.append(first)

        library.seen = lambda: hear(None, 0, 0) or library.work
        callback = ctypes.CFUNCTYPE(None, ctypes.c_char_p, u64, u64)(hear)
        library.variable("on_call", ctypes.c_void_p).value = ctypes.cast(callback, ctypes.c_void_p).value
        monkeypatch.setattr(driver.CudaDriver, "get_current_stream", lambda self, device=None: library.current)
        events = library.variable("live_events").value
        yield library
        assert library.variable("live_events").value == events
        library.variable("on_call", u64).value = library.variable("captured_stream", u64).value = 0


@pytest.fixture
def copy():
    @tritium.jit
    def copy(out, x):
        tl.store(out, tl.load(x))

    return copy


def array_on(stream):
    data = np.zeros(4, np.float32)
    return types.SimpleNamespace(__cuda_array_interface__={**data.__array_interface__, "stream": stream}, data=data)


@pytest.mark.parametrize(
    "ours, theirs, captured, work",
    [
        (7, (None, None), 0, ["on 7"]),
        (0, (1, 1), 0, ["on 0"]),
        (7, (7, None), 0, ["on 7"]),
        (7, (1, 1), 0, ["0 > 7", "on 7", "7 > 0"]),
        (0, (9, 2), 0, ["2 > 0", "9 > 0", "on 0", "0 > 2", "0 > 9"]),
        (7, (1, 9), 7, ["on 7"]),
        (0, (9, 1), 9, ["on 9"]),
    ],
)
def test_a_launch_waits_for_an_arrays_stream_which_then_waits_for_it(cuda, copy, ours, theirs, captured, work):
    cuda.current, cuda.variable("captured_stream", u64).value = ours, captured
    for _ in range(2):
        copy[(1,)](*map(array_on, theirs))
    assert cuda.seen() == work * 2


def test_the_interpreter_waits_before_it_copies(cuda, copy):
    out, x = array_on(9), array_on(None)
    x.data[0] = 5
    with knobs.runtime.scope():
        knobs.runtime.interpret = True
        copy[(1,)](out, x)
    assert cuda.seen()[0] == "9 > 0" and out.data[0] == 5


def test_the_interpreter_keeps_what_it_writes_to_one_of_two_views(cuda, copy):
    data = np.arange(8, dtype=np.float32)
    first, second = (types.SimpleNamespace(__cuda_array_interface__=data[i::2].__array_interface__) for i in (0, 1))
    with knobs.runtime.scope():
        knobs.runtime.interpret = True
        copy[(1,)](second, first)
        assert data[:2].tolist() == [0, 0]
        data[1] = 5
        copy[(1,)](first, second)
        assert data[:2].tolist() == [5, 5]


@pytest.mark.parametrize("switch", ["interpret", "check"])
def test_copies_and_waits_go_to_the_tensors_device(cuda, copy, switch, monkeypatch):
    devices = []
    for name in ("copy", "synchronize"):

        def noted(self, *args, method=getattr(driver.CudaDriver, name)):  # noqa: B008
            devices.append(self.get_current_device())
            method(self, *args)

        monkeypatch.setattr(driver.CudaDriver, name, noted)
    with knobs.runtime.scope():
        setattr(knobs.runtime, switch, True)
        copy[(1,)](Tensor(device=1), Tensor(device=1))
    assert set(devices) == {1} and make_driver("cuda").get_current_device() == 0


class Exporter:
    """A NumPy array that says through DLPack that it is on the second GPU."""

    def __init__(self):
        self.data, self.requests = np.zeros(4, np.float32), []

    def __dlpack_device__(self):
        return 2, 1

    def __dlpack__(self, **request):
        self.requests.append(request)
        capsule = self.data.__dlpack__()
        pointer = ctypes.PYFUNCTYPE(ctypes.c_void_p, ctypes.py_object, ctypes.c_char_p)
        address = pointer(("PyCapsule_GetPointer", ctypes.pythonapi))(capsule, b"dltensor")
        (ctypes.c_int32 * 2).from_address(address + 8)[:] = self.__dlpack_device__()
        return capsule


@pytest.mark.parametrize("ours, captured, request_", [(0, 0, 1), (7, 0, 7), (7, 7, -1)])
def test_dlpack_is_told_the_stream(cuda, copy, ours, captured, request_):
    cuda.current, cuda.variable("captured_stream", u64).value, x = ours, captured, Exporter()
    copy[(1,)](Tensor(device=1), x)
    assert x.requests == [{"stream": request_, "max_version": (1, 1), "copy": False}]
    assert cuda.launches[0].device == 1 and cuda.seen() == [f"on {ours}"]


def test_a_stream_that_is_given_follows_the_one_that_dlpack_was_told(cuda, copy):
    out, x = Tensor(device=1), Exporter()
    copy.warmup(out, x, grid=(1,))[(1,)](out, x, stream=9)
    assert cuda.seen() == ["0 > 9", "on 9", "9 > 0"]


def drop_kernels(*streams):
    for program in [load() for _ in range(modules._BATCH)]:
        for stream in streams:
            start(program, stream=stream)


def test_a_module_is_unloaded_after_its_launches_on_every_stream(cuda):
    kept = load()
    drop_kernels(0, 7)
    cuda.variable("events_are_pending").value = 1
    for stream in (0, 7, 0):
        start(kept, stream=stream)
    cuda.variable("events_are_pending").value = 0
    assert not cuda.unloaded
    start(kept)
    assert len(set(cuda.unloaded)) == len(cuda.unloaded) == modules._BATCH


def test_a_stream_that_may_be_gone_is_not_touched(cuda):
    kept = load()
    drop_kernels(7)
    start(kept)
    assert not cuda.unloaded
    start(kept, stream=7)
    assert len(cuda.unloaded) == modules._BATCH


def test_a_captured_kernel_stays_and_a_capture_is_not_disturbed(cuda):
    kept, cuda.variable("captured_stream", u64).value = load(), 7
    drop_kernels(0, 7)
    drop_kernels(0)
    start(kept, stream=7)
    assert not cuda.unloaded
    start(kept)
    cuda.variable("captured_stream", u64).value = 0
    start(kept, stream=7)
    assert len(cuda.unloaded) == modules._BATCH
    assert make_driver("cuda").exchange_capture_mode(0, 0) == 0


def test_dropped_functions_give_up_their_modules_unless_a_native_launch_was_captured(cuda):
    out, cuda.variable("captured_stream", u64).value = Tensor(), 7
    for number in range(modules._BATCH + 1):

        @tritium.jit
        def fill(out):
            tl.store(out, 1.0)

        for cuda.current in (0, 7 * (number == 0)):
            fill[(1,)](out)
    del fill
    gc.collect()
    load()
    assert len(cuda.unloaded) == modules._BATCH


def test_a_tall_grid_is_folded_natively(cuda, copy):
    out, x, cuda.parameter_sizes = Tensor(), Tensor(), [8, 8, 4, 4, 4]
    for grid in [(1, 100_000, 1), (3, 2, 2**20)]:
        copy[grid](out, x, pack_programs=False)
        assert np.frombuffer(b"".join(cuda.launches[-1].parameters[2:]), np.int32).tolist() == list(grid)
    assert [launch.grid for launch in cuda.launches] == [(100_000, 1, 1), (2**20, 6, 1)]
