"""What is particular to Ascend: how accesses become copies, large grids, and multibuffering."""

import numpy as np
import pytest

import tritium as triton
import tritium.language as tl
from tritium.backends import make_backend
from tritium.backends.ascend import language as al
from tritium.backends.ascend import toolchain
from tritium.backends.ascend.tests.kernels import (
    build,
    counted_product,
    needs_compiler,
    needs_mlir,
    paths,
    scale,
    simulate,
)
from tritium.backends.simulator import OutOfBounds
from tritium.errors import MissingTool


@triton.jit
def copy_tile(out, x, start, stride, rows):
    row, column = tl.arange(0, 8)[:, None], tl.arange(0, 16)[None, :]
    tl.store(out + row * 16 + column, tl.load(x + start + row * stride + column, row < rows, -1))


@needs_mlir
@pytest.mark.parametrize(("start", "stride"), [(0, 32), (200, -32), (7, 0)])
def test_only_positive_strides_reach_the_copy_engine(start, stride):
    x, out = np.arange(256, dtype=np.float32), np.zeros((8, 16), np.float32)
    kernel = simulate(copy_tile, (1,), out, x, start, stride, 6)
    np.testing.assert_array_equal(out[:6], start + np.arange(6)[:, None] * stride + np.arange(16))
    assert (out[6:] == -1).all() and paths(kernel) == ["box", "box"]


@needs_mlir
def test_a_copy_outside_the_arguments_is_reported():
    with pytest.raises(OutOfBounds, match="bytes 0 to 959 of .*x.*, which has 400 bytes"):
        simulate(copy_tile, (1,), np.zeros((8, 16), np.float32), np.zeros(100, np.float32), 0, 32, 8)


@triton.jit
def look_up(out, table, ids, width):
    row, column = tl.arange(0, 8), tl.arange(0, 16)[None, :]
    chosen = tl.load(ids + row)[:, None]
    tl.store(
        out + row[:, None] * 16 + column, tl.load(table + chosen * width + column, (chosen >= 0) & (column < width))
    )


@needs_mlir
def test_an_embedding_lookup_copies_whole_rows():
    table, out = np.arange(130, dtype=np.float32).reshape(10, 13), np.ones((8, 16), np.float32)
    ids = np.array([9, 0, -1, 4, 4, 1, -5, 2], np.int32)
    assert paths(simulate(look_up, (1,), out, table, ids, 13)) == ["box", "rows", "box"]
    np.testing.assert_array_equal(out, np.pad(table[ids] * (ids >= 0)[:, None], ((0, 0), (0, 3))))


@triton.jit
def number_programs(out):
    index = (tl.program_id(2) * tl.num_programs(1) + tl.program_id(1)) * tl.num_programs(0) + tl.program_id(0)
    if tl.program_id(0) % 100 == 99:
        tl.store(out + index, index)


@needs_mlir
def test_a_grid_may_have_more_programs_than_a_launch_has_blocks():
    out = np.zeros(300 * 7 * 33, np.int32)
    simulate(number_programs, (300, 7, 33), out)
    np.testing.assert_array_equal(out, np.where(np.arange(len(out)) % 100 == 99, np.arange(len(out)), 0))


@triton.jit
def stream_blocks(out, x, count, BLOCK: tl.constexpr):
    for start in range(0, count, BLOCK):
        block = tl.load(x + start + tl.arange(0, BLOCK))
        al.multibuffer(block, 2)
        tl.store(out + start + tl.arange(0, BLOCK), tl.exp(block))


@needs_compiler
def test_an_overflow_is_retried_with_less_buffering(monkeypatch):
    builds, run = {}, toolchain.run
    monkeypatch.setattr(toolchain, "run", lambda *given: builds.setdefault(given, run(*given)))
    assert "hacc.entry" in build(stream_blocks, "*fp32 *fp32 i32", constants={"BLOCK": 32768}).asm["hivm"]
    overflows = {(flags[-1].partition("=")[2], bool(result.overflow)) for (_, flags), result in builds.items()}
    assert overflows == {("true", True), ("false", False)}


@needs_compiler
def test_the_binary_needs_cann():
    kernel = build(scale, "*fp32 i1 *fp32 fp32 i32")
    if toolchain.find_back_end():
        assert kernel.asm["npubin"].startswith(b"\x7fELF")
    else:
        with pytest.raises(MissingTool, match="hivmc"):
            kernel.asm["npubin"]


def test_what_the_chip_lacks_is_refused():
    with pytest.raises(triton.CompilationError, match="(?s)no 64-bit floats.*tl.dot"):
        build(counted_product, "*fp64 *fp64 *fp32 *i32")
    with pytest.raises(ValueError, match="needs an Ascend950"):
        build(scale, "*fp32 i1 *fp32 fp32 i32", compile_mode="simt")


def test_the_default_switches_add_nothing_to_the_keys_of_old_tuning_results():
    assert make_backend("npu:Ascend910B3").hash() == toolchain.fingerprint()


@needs_mlir
def test_a_stream_given_as_an_option_is_not_silently_dropped():
    x = np.zeros(64, np.float32)
    with pytest.raises((KeyError, TypeError), match="stream"):
        simulate(scale, (1,), x, True, x, 2.0, 64, stream=1)
