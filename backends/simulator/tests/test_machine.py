import numpy as np
import pytest

from tritium.backends import simulator as sim

LANES = np.arange(4)


def run(body, *, arrays=(), grid=(1, 1, 1), lockstep=False):
    """Runs `body(block, warp, threads)` for two warps of four lanes."""
    memory = sim.GlobalMemory((f"argument {i}", a.ctypes.data, a.nbytes) for i, a in enumerate(arrays))

    def runner(block, warp):
        block.site = sim.Site("instruction", "kernel.py:3:1")
        yield from body(block, warp, LANES + 4 * warp) or ()
        block.retire([warp])

    def start(program_id):
        block = sim.Block(memory, program_id, warps=2, warp_size=4, shared_bytes=64, lockstep=lockstep)
        return block, [runner(block, warp) for warp in range(2)]

    sim.run_grid(grid, start)


def write(block, slots, values, threads, **options):
    block.store(block.shared, slots * 4, np.asarray(values, np.int32), threads, **options)


def read(block, slots, threads, **options):
    return block.load(block.shared, slots * 4, 4, threads, **options).view(np.int32).ravel()


def test_a_barrier_orders_an_exchange():
    out = np.zeros(8, np.int32)

    def body(block, warp, threads):
        write(block, threads, threads + 1, threads)
        yield block.barrier().arrive([warp])
        block.store(block.memory, out.ctypes.data + threads * 4, read(block, 7 - threads, threads), threads)

    run(body, arrays=[out])
    assert out.tolist() == [8, 7, 6, 5, 4, 3, 2, 1]


def test_overwriting_what_another_warp_reads_is_a_race():
    def body(block, warp, threads):
        write(block, threads, threads + 1, threads)
        yield block.barrier().arrive([warp])
        read(block, 7 - threads, threads)
        write(block, threads, -threads, threads)

    with pytest.raises(sim.Race, match=r"kernel.py:3:1: error: race on byte \d+ of shared memory.*no barrier"):
        run(body)


def test_lanes_race_unless_they_run_in_lockstep():
    def body(block, warp, threads):
        write(block, threads, threads + 1, threads)
        read(block, threads ^ 1, threads)

    run(body, lockstep=True)
    with pytest.raises(sim.Race):
        run(body)


def test_threads_may_repeat_a_value_and_read_it_back():
    def body(block, warp, threads):
        write(block, threads % 2, threads % 2 + 5, threads)
        assert read(block, threads % 2, threads).tolist() == [5, 6, 5, 6]

    run(body)


def test_repeated_read_modify_write_is_a_race():
    cell = np.zeros(1, np.int32)

    def body(block, warp, threads):
        address = np.full(4, cell.ctypes.data)
        block.store(block.memory, address, block.load(block.memory, address, 4, threads).view(np.int32) + 1, threads)

    with pytest.raises(sim.Race, match="argument 0"):
        run(body, arrays=[cell], lockstep=True)


@pytest.mark.parametrize("waits", [False, True])
def test_an_asynchronous_write_needs_a_wait_before_the_barrier(waits):
    def body(block, warp, threads):
        copy = sim.Completion(block.warps)
        write(block, threads, threads + 1, threads, completion=copy)
        if waits:
            block.clocks.complete([warp], [copy])
        yield block.barrier().arrive([warp])
        read(block, 7 - threads, threads)

    if waits:
        run(body)
    else:
        with pytest.raises(sim.Race, match="no wait"):
            run(body)


@pytest.mark.parametrize("fences", [False, True])
def test_the_other_proxy_needs_a_fence(fences):
    def body(block, warp, threads):
        write(block, threads, threads + 1, threads)
        if fences:
            block.clocks.fence_proxy([warp])
        yield block.barrier().arrive([warp])
        read(block, 7 - threads, threads, completion=sim.Completion(block.warps, other_proxy=True))

    if fences:
        run(body)
    else:
        with pytest.raises(sim.Race, match="no proxy fence"):
            run(body)


def test_bad_addresses_are_reported():
    data = np.zeros(7, np.int32)
    with pytest.raises(sim.OutOfBounds, match="thread 7 .* byte 28 of argument 0, which has 28 bytes"):
        run(lambda block, _, t: block.store(block.memory, data.ctypes.data + t * 4, t.astype("i4"), t), arrays=[data])
    with pytest.raises(sim.OutOfBounds, match="shared memory"):
        run(lambda block, _, t: write(block, t + 12, t, t))
    with pytest.raises(sim.Misaligned):
        run(lambda block, _, t: block.store(block.shared, t * 4, t.astype("i8"), t))
    with pytest.raises(sim.UninitializedRead):
        run(lambda block, _, t: read(block, t, t))


def test_atomics_take_turns():
    cell, tickets = np.zeros(1, np.int32), []

    def body(block, warp, threads):
        tickets.extend(block.update(block.memory, np.full(4, cell.ctypes.data), np.add, [np.ones(4, "i4")], threads))

    run(body, arrays=[cell], grid=(2, 1, 1))
    assert sorted(tickets) == list(range(16))


def test_warps_at_different_barriers_deadlock():
    def body(block, warp, threads):
        yield block.barrier(warp).arrive([warp])

    with pytest.raises(sim.Deadlock, match="(?s)barrier 0.*barrier 1"):
        run(body)


@pytest.mark.parametrize("programs", [1, 2])
def test_a_program_may_spin_until_a_later_one_signals(programs):
    flag = np.zeros(1, np.int32)

    def body(block, warp, threads):
        address = np.array([flag.ctypes.data])
        if block.program_id[0] == 1:
            block.store(block.memory, address, np.ones(1, np.int32), threads[:1], atomic=True)
        while not block.load(block.memory, address, 4, threads[:1], atomic=True).any():
            if block.spinning:
                yield block.give_way()

    if programs == 2:
        run(body, arrays=[flag], grid=(2, 1, 1))
        assert flag[0] == 1
    else:
        with pytest.raises(sim.Deadlock, match="polls"):
            run(body, arrays=[flag])
