import math

import numpy as np
import pytest

import tritium
import tritium.language as tl
from tritium import Config, knobs
from tritium.compiler.products import Products
from tritium.errors import AssemblerError
from tritium.runtime import Autotuner
from tritium.tools.tensor_descriptor import TensorDescriptor

BLOCKS = [Config({"BLOCK": block}) for block in (2, 4, 8)]


class Bare(Config):
    """Sets no options, which another tuner may then set."""

    def all_kwargs(self):
        return dict(self.kwargs)


def timer(*times):
    """Runs each trial three times, and reports `times` in turn."""
    remaining = list(times or range(100))

    def do_bench(trial, quantiles):
        for _ in range(3):
            trial()
        return [remaining.pop(0)] * len(quantiles)

    return do_bench


@tritium.jit
def increment(out, x, n, BLOCK: tl.constexpr):
    offsets = tl.program_id(0) * BLOCK + tl.arange(0, BLOCK)
    tl.store(out + offsets, tl.load(x + offsets, offsets < n) + 1, offsets < n)


def cover(meta):
    return (tritium.cdiv(meta["n"], meta["BLOCK"]),)


def test_the_fastest_is_kept_for_each_key_and_type():
    tuned = tritium.autotune(BLOCKS, ["n"], do_bench=timer(3, 1, 2, 3, 2, 1, 1, 2, 3))(increment)
    chosen = []
    for n, dtype in [(8, np.float32), (8, np.float32), (7, np.float32), (8, np.int32), (8, np.float32)]:
        tuned[cover](np.zeros(8, dtype), x=np.zeros(8, dtype), n=n)
        chosen.append(tuned.best_config.kwargs["BLOCK"])
    assert chosen == [4, 4, 8, 2, 4]


@pytest.mark.parametrize("settings", [{"do_bench": timer()}, {"warmup": 1, "rep": 1}], ids=["user's timer", "own"])
def test_atomics_are_undone_without_being_asked(settings):
    @tritium.autotune([Config({}, num_warps=1), Config({}, num_warps=2)], key=[], **settings)
    @tritium.jit
    def count(cell):
        tl.atomic_add(cell, 1)

    cell = np.zeros(1, np.int32)
    count[(120,)](cell)
    assert cell[0] == 120


def test_a_kernel_that_runs_although_the_assembler_refused_it_is_undone(monkeypatch):
    def refuse(products):
        raise AssemblerError("this target is too old")

    monkeypatch.setattr(Products, "assemble", refuse)
    x = np.zeros(8)
    tritium.autotune(BLOCKS, [], do_bench=timer())(increment)[cover](x, x, 8)
    assert x.tolist() == [1] * 8


def test_nested_tuners_undo_what_only_the_inner_choice_writes():
    @tritium.autotune([Config({}, num_warps=warps) for warps in (1, 2)], [], do_bench=timer())
    @tritium.autotune([Bare({"SECOND": second}) for second in (False, True)], [], do_bench=timer(2, 1))
    @tritium.jit
    def count(first, second, SECOND: tl.constexpr):
        tl.atomic_add(second if SECOND else first, 1)

    first, second = np.zeros(1, np.int32), np.zeros(1, np.int32)
    count[(1,)](first, second)
    assert (first[0], second[0]) == (0, 1)


def test_every_trial_sees_the_same_input_even_through_an_alias():
    x, seen = np.zeros(8), set()
    tuned = tritium.autotune(BLOCKS, [], post_hook=lambda named, exception: seen.add(x[0]), do_bench=timer())(increment)
    tuned[cover](x[:], x, 8)
    assert seen == {1} and x.tolist() == [1] * 8


def test_what_only_a_losing_configuration_writes_is_undone():
    @tritium.autotune(BLOCKS, [], do_bench=timer())
    @tritium.heuristics({"out": lambda named: named["tensors"][0]})
    @tritium.jit
    def fill(tensors, out, BLOCK: tl.constexpr):
        tl.store(out + tl.arange(0, BLOCK), 1)

    whole = np.zeros(8)
    fill[(1,)]((whole[:1],))
    assert whole.tolist() == [1, 1, 0, 0, 0, 0, 0, 0]


@tritium.jit
def through_table(table, BLOCK: tl.constexpr, ADD: tl.constexpr):
    target = tl.load(table).to(tl.pointer_type(tl.int32))
    tl.store(target, 1 + (tl.load(target) if ADD else 0))


@pytest.mark.filterwarnings("error")
def test_an_untraceable_write_is_repeated_only_if_that_is_safe():
    both = np.zeros(2, np.int64)
    both[0] = both.ctypes.data + 8
    safe = tritium.autotune(BLOCKS, [], do_bench=timer())(through_table)
    safe[(1,)](both, ADD=False)
    assert len(safe.configs_timings) == 3
    with pytest.warns(UserWarning, match="not tuned.*pointers that are not its arguments"):
        tritium.autotune(BLOCKS, [], do_bench=timer())(through_table)[(1,)](both, ADD=True)
    assert both[1] == 2
    hooked = tritium.autotune(BLOCKS, [], pre_hook=lambda *_, **__: both[1:].fill(5), do_bench=timer())(through_table)
    hooked[(1,)](both, ADD=True)
    assert (both[1], len(hooked.configs_timings)) == (6, 3)


def test_reset_to_zero():
    x = np.full(8, 5.0)
    tritium.autotune(BLOCKS, [], reset_to_zero=["x"], do_bench=timer())(increment)[cover](x, x, 8)
    assert x.tolist() == [1] * 8


def test_a_configuration_that_cannot_compile_is_skipped():
    errors = []

    @tritium.autotune(BLOCKS, [], post_hook=lambda named, exception: errors.append(exception), do_bench=timer())
    @tritium.jit
    def picky(out, BLOCK: tl.constexpr):
        tl.static_assert(BLOCK > 2)
        tl.store(out, BLOCK)

    out = np.zeros(1)
    picky[(1,)](out)
    assert out[0] == 4 and picky.configs_timings[BLOCKS[0]][0] == math.inf
    assert isinstance(errors[0], tritium.CompilationError)


def test_a_hook_may_shape_a_descriptor():
    def shape_blocks(named):
        named["desc"].block_shape = [named["BLOCK"]]

    @tritium.autotune([Config({"BLOCK": n}, pre_hook=shape_blocks) for n in (4, 8)], [], do_bench=timer())
    @tritium.jit
    def bump(desc, BLOCK: tl.constexpr):
        desc.store([0], desc.load([0]) + tl.arange(0, BLOCK))

    x = np.ones(8, np.int32)
    bump[(1,)](TensorDescriptor.from_tensor(x, [1]))
    assert x.tolist() == [1, 2, 3, 4, 1, 1, 1, 1]


def test_pruning():
    pruning = {"early_config_prune": lambda configs, named, **_: configs[1:], "perf_model": lambda **m: -m["BLOCK"]}
    tuned = tritium.autotune(BLOCKS, [], {**pruning, "top_k": 1})(increment)
    tuned[cover](np.zeros(8), np.zeros(8), 8)
    assert tuned.best_config is BLOCKS[2]
    of_the_rest = tritium.autotune(BLOCKS, [], {**pruning, "top_k": 0.7})(increment)
    assert len(of_the_rest.warmup(np.zeros(8), np.zeros(8), 8, grid=(1,))) == 1
    with pytest.raises(tritium.TritonError, match="No valid autotuner configs"):
        tritium.autotune(BLOCKS, [], {"early_config_prune": lambda *_, **__: []})(increment)[cover](None, None, 8)


def test_results_are_kept_on_disk(tmp_path):
    with knobs.cache.scope():
        knobs.cache.dir = str(tmp_path)
        for times in ((2, 1, 3), (1, 2, 3)):
            tuned = tritium.autotune(BLOCKS, ["n"], do_bench=timer(*times), cache_results=True)(increment)
            tuned[cover](np.zeros(8), np.zeros(8), 8)
            assert tuned.best_config is BLOCKS[1]


def test_a_subclass_that_times_by_itself_is_undone_too():
    class Custom(Autotuner):
        def _bench(self, *args, config, **meta):
            self.fn.run(*args, **meta, **config.all_kwargs())
            return -config.kwargs["BLOCK"] * self.nargs["n"]

    tuned, x = Custom(increment, increment.arg_names, BLOCKS, ["n"], None, None, do_bench=timer()), np.zeros(8)
    tuned[cover](x, x, 8)
    assert tuned.best_config is BLOCKS[2] and x.tolist() == [1] * 8


def test_a_launch_cannot_set_what_is_tuned():
    with pytest.raises(ValueError, match="the autotuner sets BLOCK"):
        tritium.autotune(BLOCKS, [])(increment)[cover](np.zeros(8), np.zeros(8), 8, BLOCK=4)


def test_progress_shows_only_on_a_terminal(capsys, monkeypatch):
    for is_terminal in (False, True):
        monkeypatch.setattr("sys.stderr.isatty", lambda answer=is_terminal: answer)
        tritium.autotune(BLOCKS, [], do_bench=timer())(increment)[cover](np.zeros(8), np.zeros(8), 8)
        assert ("Tuning increment: 2/3" in capsys.readouterr().err) == is_terminal
