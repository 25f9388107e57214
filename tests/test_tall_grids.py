"""Grids beyond a GPU's own limits, on the simulators, which hold those limits."""

import numpy as np
import pytest

import tritium
import tritium.language as tl
from tritium import knobs
from tritium.backends import Call, folding, make_simulator
from tritium.backends.simulator import IllegalInstruction

TARGETS = ["cuda:90", "hip:gfx942", "hip:gfx1100"]


@pytest.fixture(params=TARGETS)
def target(request):
    with knobs.runtime.scope():
        knobs.runtime.simulate = request.param
        yield request.param


def counter():
    @tritium.jit
    def count(out):
        number = (tl.program_id(2) * tl.num_programs(1) + tl.program_id(1)) * tl.num_programs(0) + tl.program_id(0)
        tl.atomic_add(out + number, 1 + tl.program_id(1))

    return count


def with_a_block_for_each_program(target):
    options = {"pack_programs": False} if target.startswith("cuda") else {}
    return counter().warmup(np.zeros(1, np.int32), grid=(1,), **options)


def expected(grid):
    return (1 + np.indices(grid[::-1])[1]).ravel().tolist()


def test_a_folded_grid_fits_the_device_and_wastes_few_blocks(target):
    kernel = with_a_block_for_each_program(target)
    longest = 2**31 - 1 if target.startswith("cuda") else (2**32 - 1) // kernel.launch.threads
    (guard,) = [guard for guard in kernel.launch.guards if guard.fallback == {"fold_grid": True}]
    assert guard.holds([0], (longest, 65535, 65535))
    for grid in [(1, 65536, 1), (3, 1, 100_000), (1, 2**31 - 1, 7)] + [(longest + 1, 1, 1)] * (longest < 2**31 - 1):
        x, y, z = kernel.variant(guard.fallback).launch.blocks(grid)
        assert not guard.holds([0], grid) and x <= longest and y <= 65535 and 0 <= x * y * z - np.prod(grid) < y


@pytest.mark.parametrize("num_ctas", [1, 2])
def test_blocks_past_the_end_of_the_last_row_do_nothing(target, num_ctas, monkeypatch, tmp_path):
    monkeypatch.setattr(folding, "_LONGEST_ROW", 8)
    monkeypatch.setenv("TRITON_CACHE_DIR", str(tmp_path))
    out, grid = np.zeros(50, np.int32), (3, 5, 3)
    kernel = counter()[grid](out, fold_grid=True, num_ctas=num_ctas if target == "cuda:90" else 1)
    assert kernel.launch.blocks(grid)[1] == 6
    assert out.tolist() == expected(grid) + [0] * 5


def test_a_simulator_refuses_what_the_hardware_would(target):
    kernel = with_a_block_for_each_program(target)
    with pytest.raises(IllegalInstruction, match="starts at most"):
        kernel.load(make_simulator(target), 0).launch(Call((1, 65536, 1), [0], (), (), 0))


def test_assembly_that_reads_the_blocks_number_is_not_folded(simulated_hopper):
    @tritium.jit
    def raw(out):
        tl.store(out, tl.inline_asm_elementwise("mov.u32 $0, %ctaid.y;", "=r", [], tl.int32, True, 1))

    with pytest.raises(ValueError, match=r"reads its block's number itself.* at most \(2147483647, 65535, 65535\)"):
        raw[(1, 65536)](np.zeros(1, np.int32))


@pytest.mark.full
def test_a_tall_grid_runs(target):
    out = np.zeros(65536, np.int32)
    counter()[(1, 65536)](out, num_warps=1)
    assert out.tolist() == expected((1, 65536, 1))
