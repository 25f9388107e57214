"""Which variant a launch gets when its arguments share a storage, from Python and from the native launcher alike."""

import numpy as np
import pytest

import tritium
import tritium.language as tl
from tritium.compiler import ASTSource
from tritium.ir.text import parse
from tritium.ir.tile import scf, tt


@tritium.jit
def scale_rows(out, x, out_stride, x_stride, columns):
    row = tl.program_id(0)
    for first in range(0, columns, 1024):
        i = first + tl.arange(0, 1024)
        tl.store(out + row * out_stride + i, 2 * tl.load(x + row * x_stride + i, i < columns), i < columns)


@pytest.fixture(scope="module")
def apart():
    signature = {"out": "*fp32", "x": "*fp32", "out_stride": "i32", "x_stride": "i32", "columns": "i32"}
    aligned = {(index,): [["tt.divisibility", 16]] for index in range(5)}
    return tritium.compile(ASTSource(scale_rows, signature, {}, aligned), "cuda:90")


def barriers(kernel):
    return kernel.asm["ttgir"].count("gpu.barrier")


def test_a_launch_in_place_needs_no_barrier(apart):
    in_place = apart.variant({}, overlapping=((0, 1),))
    assert (apart.launch.apart, in_place.launch.apart) == (((0, 1),), ())
    assert barriers(in_place) == 0 < barriers(in_place.variant({"assume_in_place": False}))


def test_an_unrolled_loop_over_distinct_tensors_has_no_barrier(apart):
    loops = list(parse(apart.asm["ttgir"]).body.find(scf.For))
    assert len(loops) == 2 and not any(any(loop.body.find(tt.Barrier)) for loop in loops)


@pytest.mark.parametrize(
    "arguments, holds", [((64, 64, 32, 32), True), ((64, 80, 32, 32), False), ((64, 64, 32, 16), False)]
)
def test_the_assumption_that_two_arguments_are_one_view_is_checked(apart, arguments, holds):
    guard = apart.variant({}, overlapping=((0, 1),)).launch.guards[0]
    assert guard.fallback == {"assume_in_place": False} and guard.holds([*arguments, 32], (1, 1, 1)) == holds


def test_views_that_interleave_run_the_code_for_distinct_tensors(simulated_hopper):
    projection = np.ones((4, 3, 2048), np.float32)
    kernel = scale_rows[(4,)](projection[:, 0], projection[:, 1], 3 * 2048, 3 * 2048, 2048)
    assert (projection == np.array([2, 1, 1])[:, None]).all() and not kernel._local.variants


@tritium.jit
def fills_chosen_rows(x, n, PARTS: tl.constexpr):
    i = tl.arange(0, 512)
    for k in range(n):
        row = tl.where(k % 2 == 0, x + 1024, x + 64)
        for part in tl.static_range(PARTS):
            tl.store(row + k * 1024 + part * 512 + i, i + k)


@pytest.mark.parametrize("parts", [1, 2])
def test_a_loop_whose_base_changes_may_meet_its_earlier_stores(simulated_hopper, parts):
    x, expected = np.zeros((2, 8192), np.int32)
    fills_chosen_rows[(1,)](x, 4, parts)
    for k in range(4):
        expected[(64 if k % 2 else 1024) + k * 1024 :][: 512 * parts] = np.tile(np.arange(512) + k, parts)
    assert (x == expected).all()
