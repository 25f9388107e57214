"""When the autotuner tries `split_sums`, on the stand-in's 132 multiprocessors, with times that the tests dictate."""

import copy

import pytest

import tritium
import tritium.language as tl
from tritium import Config, knobs
from tritium.backends.nvidia.tests import stand_in
from tritium.runtime.tuning import spreading

CONFIGS = [Config({"BLOCK": block}, num_warps=1, num_stages=1) for block in (16, 32)]


@pytest.fixture
def cuda(folder):
    with stand_in.installed(folder) as library:
        yield library


def product(c, a, K, BLOCK: tl.constexpr, STEPS: tl.constexpr = None):
    tile = tl.program_id(0) * 16 * BLOCK + tl.arange(0, 16)[:, None] * BLOCK + tl.arange(0, BLOCK)[None, :]
    total = tl.zeros((16, BLOCK), tl.float32)
    for k in range(K if STEPS is None else STEPS):
        total = tl.dot(tl.full((16, 16), 1, tl.float16), tl.load(a + tile + k * 1024), total)
    tl.store(c + tile, total)


def tuner(cuda, times, **settings):
    """`times` are those of the configurations, and then of their splits. They must all be used."""

    def timer(trial, quantiles):
        trial()
        return times.pop(0)

    tuned = tritium.autotune(CONFIGS, [], do_bench=timer, **settings)(tritium.jit(product))

    def launch(grid=(4,), **keywords):
        """The block size that ran, and whether it was split."""
        for _ in range(3):
            tuned[grid](stand_in.Tensor(), stand_in.Tensor(dtype="float16"), 64, **keywords)
        assert not times and len({launch.grid for launch in cuda.launches[-3:]}) == 1
        return tuned.best_config.kwargs["BLOCK"], cuda.launches[-1].grid != (*grid, 1, 1)

    return tuned, launch


@pytest.mark.parametrize("splits, chosen", [([9, 3], (32, True)), ([4.95, 9], (16, False))])
def test_a_split_is_chosen_if_it_clearly_wins(cuda, splits, chosen):
    tuned, launch = tuner(cuda, [5, 8, *splits])
    assert launch() == chosen and len(tuned.configs_timings) == 4
    assert copy.deepcopy(tuned.best_config) == tuned.best_config and tuned.best_config.kwargs.keys() == {"BLOCK"}


@pytest.mark.parametrize(
    "settings", [{"grid": (126,)}, {"grid": (2650,)}, {"STEPS": 4}, {"split_sums": False}], ids=str
)
def test_none_is_tried_that_could_not_gain_or_is_refused(cuda, settings):
    assert tuner(cuda, [5, 8])[1](**settings) == (16, False)


def test_only_what_could_beat_the_fastest_is_tried_for_a_last_wave(cuda):
    assert tuner(cuda, [5, 8, 4])[1]((268,)) == (16, True)


def test_the_order_of_sums_is_kept_on_request_even_after_tuning(cuda):
    _, launch = tuner(cuda, [5, 8, 9, 3])
    assert launch() == (32, True) and launch(split_sums=False) == (16, False)
    with knobs.autotuning.scope():
        knobs.autotuning.keep_sum_order = True
        assert launch() == tuner(cuda, [5, 8])[1]() == (16, False)
    assert launch() == (32, True)


@pytest.mark.full
def test_none_may_be_under_torchs_deterministic_mode():
    torch = pytest.importorskip("torch")
    for is_deterministic in (True, False):
        torch.use_deterministic_algorithms(is_deterministic)
        assert spreading.may_reorder() != is_deterministic


def test_a_stored_result_has_its_splits(cuda, tmp_path):
    with knobs.cache.scope():
        knobs.cache.dir = str(tmp_path)
        for times in ([5, 8, 9, 3], []):
            assert tuner(cuda, times, cache_results=True)[1]() == (32, True)
