"""`kernel[grid](...)` does what `kernel.run` does, though it goes through `heuristics` and `autotune` natively."""

import copy
import gc
import sys
import weakref

import numpy as np
import pytest

import tritium
import tritium.language as tl
from tritium.runtime import Autotuner
from tritium.runtime.tuning import spreading


def stack():
    """It stores its constants. The second configuration is the fastest for a size above 8."""

    @tritium.jit
    def report(out, size, TUNED: tl.constexpr, DERIVED: tl.constexpr):
        tl.store(out, TUNED)
        tl.store(out + 1, DERIVED)

    def prune(configs, named, **keywords):
        return [configs[{**named, **keywords}["size"] > 8]]

    derived = tritium.heuristics({"DERIVED": lambda named: named["TUNED"] * named["size"] + named["warmup"]})(report)
    configs = [tritium.Config({"TUNED": 1}), tritium.Config({"TUNED": 2})]
    return tritium.autotune(configs, ["size"], {"early_config_prune": prune})(derived)


def launch(kernel, *args, **kwargs):
    out = np.zeros(2, np.int32)
    for _ in range(3):
        kernel[(1,)](out, *args, **kwargs)
    return out.tolist()


def test_a_known_launch_enters_neither_run():
    kernel, out, entered = stack(), np.zeros(2, np.int32), []
    launch(kernel, 5)
    sys.setprofile(lambda frame, event, _: event == "call" and entered.append(frame.f_code.co_name))
    kernel[(1,)](out, 5)
    sys.setprofile(None)
    assert out.tolist() == [1, 5] and not {"run", "_launch"} & set(entered)


def test_each_key_keeps_its_choice_however_it_is_passed():
    kernel = stack()
    for size, expected in [(5, [1, 5]), (9, [2, 18])] * 2:
        assert launch(kernel, size) == launch(kernel, size=size) == launch(kernel, size, DERIVED=77) == expected
        assert kernel.best_config is kernel.configs[size > 8]
    with pytest.raises(ValueError, match="Conflicting"):
        launch(kernel, 5, TUNED=1)


@pytest.mark.parametrize(
    "edit, expected",
    [
        (lambda kernel: kernel.configs[0].kwargs.update(TUNED=3), [3, 15]),
        (lambda kernel: kernel.configs.reverse(), [2, 10]),
        (lambda kernel: kernel.cache.update(dict.fromkeys(kernel.cache, kernel.configs[1])), [2, 10]),
        (lambda kernel: kernel.fn.values.update(DERIVED=lambda named: -1), [1, -1]),
        (lambda kernel: setattr(kernel.configs[0], "pre_hook", lambda named: named["out"].fill(0)), [1, 5]),
        (lambda kernel: setattr(kernel.fn, "run", lambda *args, **kwargs: None), [0, 0]),
        (lambda kernel: setattr(kernel.fn.fn, "run", lambda *args, **kwargs: None), [0, 0]),
    ],
)
def test_an_edit_takes_effect_at_the_next_launch(edit, expected):
    kernel = stack()
    launch(kernel, 5)
    edit(kernel)
    assert launch(kernel, 5) == expected


def test_a_patched_class_and_a_copy_are_heeded(monkeypatch):
    kernel = stack()
    launch(kernel, 5)
    twin = copy.copy(kernel)
    twin.configs = [tritium.Config({"TUNED": 4})]
    assert launch(twin, 5) == [4, 20] and launch(kernel, 5) == [1, 5]
    monkeypatch.setattr(Autotuner, "run", lambda *args, **kwargs: None)
    assert launch(kernel, 5) == [0, 0]


def test_a_heuristics_error_reaches_the_caller():
    kernel = stack()
    launch(kernel, 5)
    kernel.fn.values["DERIVED"] = lambda named: named["missing"]
    with pytest.raises(KeyError, match="missing"):
        launch(kernel, 5)


def test_a_dropped_tuner_is_freed():
    kernel = stack()
    launch(kernel, 5)
    alive = weakref.ref(kernel)
    del kernel
    gc.collect()
    assert alive() is None


def test_a_choice_that_reorders_sums_gives_way_as_soon_as_it_may_not(monkeypatch):
    kernel, allowed = stack(), [True]
    monkeypatch.setattr(spreading, "may_reorder", lambda: allowed[0])
    launch(kernel, 5)
    rival = spreading.Spread(kernel.configs[1], {"TUNED": 7})
    rival.fallback = kernel.configs[0]
    kernel.cache.update(dict.fromkeys(kernel.cache, rival))
    for allowed[0], expected in [(True, [7, 35]), (False, [1, 5])] * 2:
        assert launch(kernel, 5) == expected
