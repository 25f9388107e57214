import numpy as np
import pytest

import tritium
import tritium.language as tl
from tritium import knobs
from tritium.ir.tile.faults import KernelFault


@pytest.fixture(params=[None, "cuda:90", "hip:gfx942"], autouse=True)
def checked(request):
    with knobs.runtime.scope():
        knobs.runtime.check, knobs.runtime.simulate = True, request.param
        yield


@tritium.jit
def shift(out, x, by, limit):
    offsets = tl.program_id(0) * 32 + tl.arange(0, 4)[:, None] * 8 + tl.arange(0, 8)[None, :]
    row = tl.load(x + offsets + by, mask=offsets < limit)
    tl.store(out + offsets, row)


def test_a_correct_kernel_gives_its_result():
    out, x = np.ones(64), np.arange(50.0)
    shift[(2,)](out, x[5:], -5, 50)
    assert out.tolist() == [*range(50), *[0] * 14]


@pytest.mark.parametrize(
    "sizes, by, text",
    [
        ((64, 63), 0, r"load of x\[63\] in program \(1, 0, 0\), element \[3, 7\]: its storage holds indices 0 to 62"),
        ((64, 64), -1, r"load of x\[-1\] in program \(0, 0, 0\), element \[0, 0\]"),
        ((63, 64), 0, r"store of out\[63\].*\n.*tl.store\(out \+ offsets, row\)"),
    ],
)
def test_a_fault_names_the_line_the_argument_the_program_and_the_index(sizes, by, text):
    with pytest.raises(KernelFault, match=r"test_checked.py:\d+:\d+: error: out-of-bounds " + text):
        shift[(2,)](*map(np.zeros, sizes), by, 64)


def test_a_compare_and_swap_outside_is_reported():
    @tritium.jit
    def swap(cells, index):
        tl.atomic_cas(cells + index, 0, 1)

    with pytest.raises(KernelFault, match=r"of cells\[4\]"):
        swap[(1,)](np.zeros(4, np.int32), 4)
