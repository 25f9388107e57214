import numpy as np
import pytest

import tritium
from tritium.backends.timing import summarize
from tritium.testing import Benchmark, assert_close, do_bench, nvsmi, perf_report


@pytest.mark.parametrize(
    "quantiles, mode, expected",
    [([0.5, 0, 0.75], "mean", [2.5, 1, 4.75]), ([1], "mean", 10), (None, "mean", 4), (None, "median", 2.5)],
)
def test_summaries(quantiles, mode, expected):
    assert summarize([3, 1, 10, 2], quantiles, mode) == expected


def test_do_bench_drops_gradients_before_each_call():
    class Leaf:
        grad = None

    seen = []

    def step():
        seen.append(Leaf.grad)
        Leaf.grad = 1

    times = do_bench(step, warmup=0, rep=1, grad_to_none=[Leaf], return_mode="all")
    assert 0 < len(times) < len(seen) and set(seen) == {None}
    with pytest.raises(ValueError, match="return_mode"):
        do_bench(step, return_mode="best")


def test_a_report(tmp_path, capsys):
    @perf_report(Benchmark(["m", "n"], [1, (2, 3)], "way", [10, 100], ["A", "B"], "sizes", {"k": 0.5}, ylabel="ms"))
    def measure(m, n, way, k):
        return (m * n * way * k, 0, 1) if way == 10 else m * k

    measure.run(print_data=True, save_path=str(tmp_path), save_precision=1)
    assert capsys.readouterr().out.splitlines()[1:] == [
        "m  n     A (ms)    B (ms)",
        "1  1   5.000000  0.500000",
        "2  3  30.000000  1.000000",
    ]
    assert (tmp_path / "sizes.csv").read_text().splitlines() == ["m,n,A (ms),B (ms)", "1,1,5.0,0.5", "2,3,30.0,1.0"]


def test_assert_close():
    assert_close(np.array([1.0, np.nan]), [1.005, np.nan])
    with pytest.raises(AssertionError):
        assert_close(np.ones(1), [1.005], atol=lambda dtype: 1e-3)


def test_sizes():
    assert [tritium.next_power_of_2(n) for n in (0, 1, 3, 64, 65, 2**40 + 1)] == [0, 1, 4, 64, 128, 2**41]
    assert [tritium.cdiv(n, 4) for n in (0, 4, 5)] == [0, 1, 2]


def test_nvsmi_reads_the_fields_that_it_asks_for(tmp_path, monkeypatch):
    (tmp_path / "nvidia-smi").write_text('#!/bin/sh\n[ "$2" = --query-gpu=a,b ] && echo "1980, 3201"\n')
    (tmp_path / "nvidia-smi").chmod(0o755)
    monkeypatch.setenv("PATH", str(tmp_path))
    assert nvsmi(["a", "b"]) == [1980, 3201]
