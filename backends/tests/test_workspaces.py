"""Workspaces, given to a kernel in place of its last arguments."""

import dataclasses
import types

import numpy as np
import pytest

import tritium
import tritium.language as tl
from tritium import knobs
from tritium.backends import plugins
from tritium.backends.launch import Workspace, argument, grid_size
from tritium.runtime._allocation import NullAllocator


def replace_last(kernel, arguments, *needs):
    compilation = kernel.warmup(*arguments, grid=(1,)).compilation
    given = compilation.launch.parameters
    parameters = (*given[: len(arguments) - len(needs)], *needs, *given[len(arguments) :])
    compilation.launch = dataclasses.replace(compilation.launch, parameters=parameters, apart=())


def with_workspace(out, need):
    """Each program writes the value that it finds in its own cell, and leaves another."""

    @tritium.jit(do_not_specialize=["spare"])
    def visit(out, spare, cells):
        tl.store(out + tl.program_id(0), tl.atomic_add(cells + tl.program_id(0), 1))

    replace_last(visit, (out, 0, out), need)
    return lambda programs, spare=0: visit[(programs,)](out, spare, out)


@pytest.fixture(params=["cpu", "cuda:90", "hip:gfx942"])
def requests(request):
    """The sizes that are asked of an allocator whose memory holds -1."""
    if request.param.partition(":")[0] not in {plugin.target for plugin in plugins()}:
        pytest.skip("needs that backend")
    sizes = []

    def allocate(size, alignment, stream):
        sizes.append(size)
        memory = np.full(size + alignment, 0xFF, np.uint8)
        return memory[-memory.ctypes.data % alignment :]

    tritium.set_allocator(allocate)
    with knobs.runtime.scope():
        knobs.runtime.simulate = None if request.param == "cpu" else request.param
        yield sizes
    tritium.set_allocator(NullAllocator())


@pytest.mark.parametrize("zeroed", [False, True])
def test_every_launch_gets_its_own(requests, zeroed):
    out = np.ones(8, np.int32)
    launch = with_workspace(out, Workspace(grid_size(0) * 4 + argument(1), zeroed=zeroed))
    for programs, spare in [(3, 0), (3, 0), (8, 100)]:
        launch(programs, spare)
        assert out[:programs].tolist() == [0 if zeroed else -1] * programs
    assert requests == [12, 12, 132]


def test_a_launchs_workspaces_are_apart_though_an_allocator_has_one_buffer(requests):
    @tritium.jit
    def distance(out, first, second):
        tl.store(out, second.to(tl.int64) - first.to(tl.int64))

    memory, out = np.zeros(1024, np.uint8), np.ones(1, np.int64)
    tritium.set_allocator(lambda size, alignment, stream: memory[-memory.ctypes.data % alignment :])
    replace_last(distance, [out] * 3, Workspace(grid_size(0) * 4), Workspace(grid_size(0) * 8, 256, zeroed=True))
    for _ in range(3):
        distance[(1,)](out, out, out)
        assert out[0] == 256


def test_an_empty_workspace_asks_for_no_memory(requests):
    @tritium.jit
    def unused(out, cells):
        tl.store(out, 7)

    out = np.ones(1, np.int32)
    replace_last(unused, [out] * 2, Workspace(grid_size(0) - 1, zeroed=True))
    for _ in range(3):
        unused[(1,)](out, out)
    assert out[0] == 7 and not requests


def test_an_allocator_may_give_a_bare_pointer(requests):
    memory, out = np.zeros(1024, np.int8), np.ones(8, np.int32)
    tritium.set_allocator(lambda *_: types.SimpleNamespace(data_ptr=lambda: memory.ctypes.data, dtype=memory.dtype))
    with_workspace(out, Workspace(grid_size(0) * 4, zeroed=True))(8, 0)
    assert not out.any()


def test_a_size_that_cannot_be_is_refused(requests):
    launch = with_workspace(np.ones(1, np.int32), Workspace(argument(1) * 2**40 + 4))
    launch(1)
    for spare in (-16, 2**30):
        with pytest.raises(ValueError, match="visit cannot be launched with these arguments: .* workspace"):
            launch(1, spare)
    assert requests == [4]


@pytest.mark.gpu
def test_a_workspace_is_zeroed_on_the_launchs_stream_and_in_a_graph():
    torch = pytest.importorskip("torch")
    out, graph = torch.ones(1000, dtype=torch.int32, device="cuda"), torch.cuda.CUDAGraph()
    launch = with_workspace(out, Workspace(grid_size(0) * 4, zeroed=True))
    for stream in (torch.cuda.current_stream(), torch.cuda.Stream()) * 2:
        with torch.cuda.stream(stream):
            out.fill_(1)
            launch(1000)
            assert not out.any()
    with torch.cuda.graph(graph):
        launch(1000)
    for _ in range(2):
        out.fill_(1)
        graph.replay()
        assert not out.any()
