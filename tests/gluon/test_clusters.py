"""Data moves between the blocks of a cluster, on the simulator."""

import numpy as np
import pytest

from tests.gluon.test_language import TILE, offsets
from tritium.backends.simulator import Race
from tritium.experimental import gluon
from tritium.experimental.gluon import language as gl
from tritium.experimental.gluon.language.nvidia import hopper
from tritium.ir.core import CompileError

ROWS, COLUMNS, BOTH, PAIRS = [[1, 0], [2, 0]], [[0, 1], [0, 2]], [[0, 1], [1, 0]], [[0, 0], [0, 1]]
NUMBERS = np.random.default_rng(0).integers(-99, 99, TILE.shape, np.int32)
full = pytest.mark.full


def spread(blocks):
    return gl.BlockedLayout([1, 2], [8, 4], [1, 1], [1, 0], blocks)


def shared(blocks):
    return gl.SwizzledSharedLayout(2, 1, 4, [1, 0], blocks)


@pytest.fixture
def run(simulate):
    def launch(kernel, *arguments, num_warps=1):
        simulate("cuda:90")
        out = np.zeros_like(TILE)
        assert kernel[(1,)](NUMBERS, out, *arguments, num_warps=num_warps, num_ctas=4).asm["cubin"]
        return out

    return launch


@gluon.jit
def converted(x, out, source: gl.constexpr, target: gl.constexpr):
    values = gl.load(x + offsets(32, 32, source))
    small, signs = gl.convert_layout(values.to(gl.int8), target), gl.convert_layout(values < 0, target)
    gl.store(out + offsets(32, 32, target), gl.where(signs, -small, small))


@pytest.mark.parametrize("source, target", [(PAIRS, BOTH), pytest.param(ROWS, COLUMNS, marks=full)])
def test_a_conversion(run, source, target):
    np.testing.assert_array_equal(run(converted, spread(source), spread(target)), abs(NUMBERS))


@gluon.jit
def greater(x, i, y, j):
    is_first = (x > y) | (x == y) & (i < j)
    return gl.where(is_first, x, y), gl.where(is_first, i, j)


@gluon.jit
def folded(x, out, layout: gl.constexpr):
    places = offsets(32, 32, layout)
    values = gl.load(x + places)
    _, where = gl.reduce((values, places), 1, greater)
    gl.store(out + places, gl.cumsum(values, 0) + where[:, None] * gl.sum(values))


@gluon.jit
def summed(x, out):
    places = gl.arange(0, 1024, gl.BlockedLayout([8], [32], [1], [0], [[1], [2]]))
    gl.store(out + places, gl.sum(gl.load(x + places)))


def test_a_thread_reads_one_blocks_part_of_a_sum(simulate):
    simulate("cuda:90")
    out = np.zeros_like(TILE)
    kernel = summed[(1,)](NUMBERS, out, num_warps=1, num_ctas=4)
    assert (out == NUMBERS.sum()).all() and kernel.asm["ptx"].count("mapa") == 1


LOW_BITS = gl.DistributedLinearLayout(
    [[0, 8], [0, 16], [16, 0]], [[0, 2], [1, 0], [2, 0], [4, 0], [8, 0]], [], [[0, 4], [0, 1]], [32, 32]
)


@pytest.mark.parametrize("layout", [spread(BOTH), pytest.param(LOW_BITS, marks=full)])
def test_reductions_and_a_scan(run, layout):
    where = NUMBERS.argmax(1)[:, None] + TILE[:, :1]
    np.testing.assert_array_equal(run(folded, layout), NUMBERS.cumsum(0) + where * NUMBERS.sum())


@gluon.jit
def through_a_buffer(x, out, layout: gl.constexpr, placed: gl.constexpr, ADDS: gl.constexpr):
    places = offsets(32, 32, layout)
    tile = gl.allocate_shared_memory(gl.int32, [32, 32], placed, gl.load(x + places))
    tile.scatter(tile.gather(31 - places // 32, 0), (places + 1) % 32, 1)
    if ADDS:
        tile.atomic_scatter_add(1, places * 0, 1)
    gl.store(out + places, tile.load(layout))


@pytest.mark.parametrize("blocks, adds", [(COLUMNS, True), pytest.param(PAIRS, False, marks=full)])
def test_each_access_to_a_buffer(run, blocks, adds):
    expected = np.roll(NUMBERS[::-1], 1, 1)
    expected[:, 0] += 32 * adds
    np.testing.assert_array_equal(run(through_a_buffer, spread(ROWS), shared(blocks), adds), expected)


def test_an_atomic_on_a_buffer_with_copies_is_refused(run):
    with pytest.raises(CompileError, match="hold copies"):
        run(through_a_buffer, spread(ROWS), shared(PAIRS), True)


@gluon.jit
def sliced(x, out, layout: gl.constexpr, placed: gl.constexpr, row: gl.constexpr, column: gl.constexpr):
    places, inner = offsets(32, 32, layout), offsets(8, 16, layout)
    tile = gl.allocate_shared_memory(gl.int32, [32, 32], placed, gl.load(x + places))
    part = tile.slice(column, 16, 1).slice(row, 8)
    part.store(gl.convert_layout(part.permute((1, 0)).load(layout).T, layout) * 2)
    part.scatter(part.gather(7 - inner // 16, 0), (inner + 1) % 16, 1)
    gl.store(out + places, tile.load(layout))


@pytest.mark.parametrize(
    "held, kept, row, column",
    [(PAIRS, ROWS, 8, 0), *(pytest.param(COLUMNS, kept, 16, 16, marks=full) for kept in (ROWS, COLUMNS, BOTH, PAIRS))],
)
def test_a_slice_that_only_some_blocks_hold(run, held, kept, row, column):
    expected = NUMBERS.copy()
    part = expected[row : row + 8, column : column + 16]
    part[:] = np.roll(2 * part[::-1], 1, 1)
    np.testing.assert_array_equal(run(sliced, spread(held), shared(kept), row, column), expected)


def test_such_a_slice_is_refused_where_each_block_acts_on_its_own_part(run):
    @gluon.jit
    def kernel(x, out, placed: gl.constexpr):
        gl.allocate_shared_memory(gl.int32, [32, 32], placed).slice(16, 16).reinterpret(gl.float32)

    with pytest.raises(CompileError, match="only some of the cluster's blocks"):
        run(kernel, shared(ROWS))


@gluon.jit
def exchanged(x, out, layout: gl.constexpr, placed: gl.constexpr):
    places = offsets(32, 32, layout)
    tile = gl.allocate_shared_memory(gl.int32, [32, 32], placed, gl.load(x + places))
    old = tile.atomic_scatter_add(places, 31 - places // 32, 0) + gl.atomic_add(out + places, 1)
    gl.atomic_add(out + places, old + gl.sum(old, 0)[None, :] + tile.load(layout))


def test_blocks_that_hold_copies_all_get_an_atomics_result(run):
    expected = 1 + NUMBERS[::-1] + NUMBERS.sum(0) + NUMBERS + TILE[::-1]
    np.testing.assert_array_equal(run(exchanged, spread(PAIRS), shared(ROWS)), expected)


@gluon.jit
def stored_then_exchanged(x, out, layout: gl.constexpr):
    places = offsets(32, 32, layout)
    hopper.cluster.barrier()  # After it, the simulator runs another block than the first.
    gl.store(out + places, gl.load(x + places))
    gl.atomic_add(out + places, gl.atomic_xchg(out + places, 7))


def test_such_an_atomic_follows_the_first_copys_store(run):
    np.testing.assert_array_equal(run(stored_then_exchanged, spread(PAIRS)), NUMBERS + 7)


@gluon.jit
def counted(x, out):
    gl.store(out, gl.load(out) + 1)
    gl.store(out + 32 + gl.arange(0, 32), gl.load(out + 32 + gl.arange(0, 32)) + 1)
    gl.atomic_add(out + 1, 1)


def test_what_has_no_layout_is_written_once(run):
    np.testing.assert_array_equal(run(counted), (TILE < 2) | (TILE // 32 == 1))


@gluon.jit
def send(x, tile, full, empty, layout: gl.constexpr):
    for step in range(3):
        hopper.mbarrier.wait(empty, step + 1)
        hopper.cluster.barrier()
        hopper.mbarrier.expect(full, tile.nbytes_per_cta)
        hopper.async_store(tile, gl.load(x + offsets(32, 32, layout)) + step, full)


@gluon.jit
def receive(out, tile, full, empty):
    layout: gl.constexpr = gl.BlockedLayout([1, 2], [8, 4], [4, 1], [1, 0], tile.layout.cga_layout)
    total = gl.zeros([32, 32], gl.int32, layout)
    for step in range(3):
        hopper.mbarrier.wait(full, step)
        total += tile.load(layout)
        hopper.mbarrier.arrive(empty)
    gl.store(out + offsets(32, 32, layout), total - gl.max(total))


@gluon.jit
def in_roles(x, out, layout: gl.constexpr, placed: gl.constexpr):
    tile = gl.allocate_shared_memory(gl.int32, [32, 32], placed)
    full, empty = hopper.mbarrier.allocate_mbarrier(), hopper.mbarrier.allocate_mbarrier()
    hopper.mbarrier.init(full, 1)
    hopper.mbarrier.init(empty, 1)
    gl.warp_specialize([(receive, (out, tile, full, empty)), (send, (x, tile, full, empty, layout))], [1])


def test_each_role_meets_its_like_in_the_other_blocks(run):
    out = run(in_roles, spread(ROWS), shared(COLUMNS), num_warps=4)
    np.testing.assert_array_equal(out, 3 * (NUMBERS - NUMBERS.max()))


@gluon.jit
def sent(x, out, layout: gl.constexpr, placed: gl.constexpr, type: gl.constexpr, WAITS: gl.constexpr):
    tile, full = gl.allocate_shared_memory(type, [32, 32], placed), hopper.mbarrier.allocate_mbarrier()
    hopper.mbarrier.init(full, 1)
    hopper.mbarrier.expect(full, tile.nbytes_per_cta, from_cta=1)
    hopper.async_store(tile, gl.load(x + offsets(32, 32, layout)).to(type), full)
    hopper.mbarrier.wait(full, 0, pred=WAITS)
    kept: gl.constexpr = gl.BlockedLayout([1, 2], [8, 4], [1, 1], [1, 0], placed.cga_layout)
    gl.store(out + offsets(32, 32, kept), tile.load(kept))


@pytest.mark.parametrize(
    "source, target, type",
    [(ROWS, PAIRS, gl.int16), *(pytest.param(PAIRS, PAIRS, type, marks=full) for type in (gl.int8, gl.int64))],
)
def test_an_asynchronous_store(run, source, target, type):
    np.testing.assert_array_equal(run(sent, spread(source), shared(target), type, True), NUMBERS)


def test_an_asynchronous_store_must_be_waited_for(run):
    with pytest.raises(Race, match="st.async"):
        run(sent, spread(ROWS), shared(ROWS), gl.int32, False)
