"""Two blocks each multicast half of a tile, twice, and tell each other when the buffer is free again."""

import numpy as np
import pytest

from tritium.backends.nvidia.simulator.tests.snippets import simulate
from tritium.backends.simulator import Deadlock, Race, UninitializedRead

SYNC = "barrier.cluster.arrive.aligned; barrier.cluster.wait.aligned;"
WAIT_FREE = "free: mbarrier.try_wait.parity.shared.b64 p, [t0+520], 0; @!p bra free;"
ARRIVE = "@q mbarrier.arrive.release.cluster.shared::cluster.b64 _, [t3];"


def exchange(phase):
    """Each block sends operand a of its thread `phase`. Every thread adds up both."""
    return f"""
        @q mbarrier.arrive.expect_tx.shared.b64 _, [t0+512], 32;
        @q cp.async.bulk.shared::cluster.global.mbarrier::complete_tx::bytes.multicast::cluster
            [t2], [row+{32 * phase}], 16, [t0+512], c16;
        full{phase}: mbarrier.try_wait.parity.shared.b64 p, [t0+512], {phase}; @!p bra full{phase};
        ld.shared.b32 t4, [t0]; ld.shared.b32 t5, [t0+16]; add.u32 t4, t4, t5; add.u32 d32, d32, t4;
        bar.sync 0;
    """


PIPELINE = f"""
    mov.u32 t0, smem; mov.u32 t1, %cluster_ctarank; mad.lo.u32 t2, t1, 16, t0; mov.b16 c16, 3;
    xor.b32 t1, t1, 1; add.u32 t3, t0, 520; mapa.shared::cluster.u32 t3, t3, t1;
    setp.eq.u32 q, tid, 0;
    @q mbarrier.init.shared.b64 [t0+512], 1; @q mbarrier.init.shared.b64 [t0+520], 1;
    {SYNC}
    {exchange(0)} {ARRIVE} {WAIT_FREE} {exchange(1)}
    mov.pred p, 0;
"""


def run(lines):
    rows = np.zeros((128, 4), np.uint64)
    rows[:, 0] = np.arange(128)
    return simulate(lines, rows, cluster=2).reshape(4, 32)


def test_multicast_reaches_both_blocks():
    assert (run(PIPELINE) == np.array([66, 66, 322, 322])[:, None]).all()


@pytest.mark.parametrize(
    ("dropped", "fault"), [(SYNC, UninitializedRead), (WAIT_FREE, (Race, Deadlock)), (ARRIVE, Deadlock)]
)
def test_a_missing_step_is_reported(dropped, fault):
    with pytest.raises(fault):
        run(PIPELINE.replace(dropped, ""))


def test_a_block_must_outlive_the_accesses_to_it():
    run(PIPELINE + ARRIVE + SYNC)
    with pytest.raises(Race, match="exit"):
        run(PIPELINE + ARRIVE)
