"""How a plain launch fills the device, on the stand-in's 132 multiprocessors."""

import pytest

import tritium
import tritium.language as tl
from tritium import Config, knobs
from tritium.backends.nvidia.driver import CudaDriver
from tritium.backends.nvidia.tests import stand_in
from tritium.errors import AssemblerError
from tritium.ir.gpu.scheduling import cut_tiles
from tritium.tools.conformance.cases.recurrences import four_in_turn


@pytest.fixture
def cuda(folder):
    with stand_in.installed(folder) as library:
        yield library


def product(c, a, K, N: tl.constexpr):
    row, total = (tl.program_id(0) * 16 + tl.arange(0, 16))[:, None] * N, tl.zeros((16, N), tl.float32)
    for k in range(0, K, 64):
        weights = tl.load(a + (k + tl.arange(0, 64))[:, None] * N + tl.arange(0, N))
        total += tl.dot(tl.load(a + row + k + tl.arange(0, 64)), weights)
    tl.store(c + row + tl.arange(0, N), total)


def blocks(cuda, kernel, programs, depth=1024, **keywords):
    """Of two launches, since the second takes the short way."""
    for _ in range(2):
        kernel[(programs,)](stand_in.Tensor(), stand_in.Tensor(dtype="float16"), depth, **keywords)
    assert cuda.launches[-1].grid == cuda.launches[-2].grid
    return cuda.launches[-1].grid[0]


def test_a_long_product_gets_as_many_pieces_as_have_a_multiprocessor(cuda):
    kernel = tritium.jit(product)
    assert [blocks(cuda, kernel, programs, N=128) for programs in (1, 33, 34, 66, 67, 1)] == [4, 132, 68, 132, 67, 4]
    assert blocks(cuda, kernel, 3, depth=960, N=128) == 3
    assert [blocks(cuda, kernel, 3, N=128, tile_pieces=pieces) for pieces in (1, 2)] == [3, 6]


def test_a_cut_that_may_not_be_compiled_is_done_without(cuda, tmp_path):
    kernel = tritium.jit(product)
    with knobs.cache.scope(), knobs.compilation.scope():
        knobs.cache.dir = str(tmp_path)
        assert blocks(cuda, kernel, 100, N=64) == 100
        knobs.compilation.forbid = True
        assert blocks(cuda, kernel, 2, N=64) == 2


def test_so_is_one_whose_own_guard_fails(cuda, tmp_path, monkeypatch):
    monkeypatch.setattr(cut_tiles, "_MOST_PROGRAMS", 2)
    kernel = tritium.jit(product)
    with knobs.cache.scope(), knobs.compilation.scope():
        knobs.cache.dir = str(tmp_path)
        assert blocks(cuda, kernel, 2, N=64) == 4
        knobs.compilation.forbid = True
        assert [blocks(cuda, kernel, programs, N=64) for programs in (3, 2)] == [3, 4]


def test_a_cut_that_the_assembler_refuses_is_done_without(cuda, monkeypatch):
    def refusing(self, compilation, asm, device):
        if compilation.options.tile_pieces:
            raise AssemblerError("ptxas has crashed")
        return load(self, compilation, asm, device)

    load = CudaDriver.load
    monkeypatch.setattr(CudaDriver, "load", refusing)
    assert blocks(cuda, tritium.jit(product), 2, N=128) == 2


def test_the_tuner_times_what_would_run(cuda):
    timed = []

    def timer(trial, quantiles):
        trial()
        timed.append(cuda.launches[-1].grid[0])
        return 1 / len(timed)

    tuned = tritium.autotune([Config({"N": n}) for n in (64, 128)], [], do_bench=timer)(tritium.jit(product))
    assert blocks(cuda, tuned, 4, split_sums=False) == 16 and timed == [8, 16]


def test_the_counter_of_uneven_programs_never_comes_from_the_users_allocator(cuda):
    @tritium.jit
    def triangular(c, a):
        rows, inner, columns = tl.arange(0, 128)[:, None], tl.arange(0, 64), tl.arange(0, 256)
        total = tl.zeros((128, 256), tl.float32)
        for k in range(0, tl.program_id(0) * 64, 64):
            total += tl.dot(tl.load(a + rows * 64 + inner + k), tl.load(a + (k + inner[:, None]) * 256 + columns))
        tl.store(c + (tl.program_id(0) * 128 + rows) * 256 + columns, total)

    asked = []
    tritium.set_allocator(lambda *request: asked.append(request))
    try:
        kernel = triangular[(1000,)](stand_in.Tensor(), stand_in.Tensor(dtype="float16"), num_warps=8)
    finally:
        tritium.set_allocator(None)
    assert kernel.launch.workspaces and cuda.launches[-1].grid[0] < 1000 and not asked


def test_tiles_that_are_held_briefly_get_one_place_each(cuda):
    states, tiles = (stand_in.Tensor(dtype="float16") for _ in range(2))
    kernel = four_in_turn[(1,)](states, tiles, 5, num_stages=2)
    assert "nvg.tma_copy" in kernel.asm["ttgir"] and kernel.metadata.shared < 2 * 4 * 64 * 64 * 2
