import subprocess
import sys
from pathlib import Path

import pytest

torch = pytest.importorskip("torch")

from benchmarks.corpus import replay, report  # noqa: E402

RECORD_AND_REPLAY = """
import math, sys
from pathlib import Path

import torch, triton, triton.language as tl
from triton.runtime.autotuner import Autotuner

from benchmarks.corpus import recorder, replay, runner, tensors
from benchmarks.corpus.records import Case

STEP = tl.constexpr(3)

@triton.jit
def stepped(x, factor: tl.constexpr = math.floor(2.5)):
    return x * factor + STEP

@triton.autotune([triton.Config({"BLOCK": 2**n}) for n in (3, 4, 5, 6)], key=[])
@triton.jit
def scatter(out, x, places, BLOCK: tl.constexpr):
    i = tl.program_id(0) * BLOCK + tl.arange(0, BLOCK)
    tl.store(out + tl.load(places + i), stepped(tl.load(x + i)))

runs, writer = (triton.JITFunction.run, Autotuner.run), recorder.Recorder()
triton.JITFunction.run = lambda *args, **keywords: writer.launch(*args, **keywords)
Autotuner.run = lambda *args, **keywords: writer.tune(*args, **keywords)
with tensors.SkipLarge():
    first, second, third = (tensors.ints(range(64)) for _ in range(3))
    places = tensors.ints(range(63, -1, -1))
    for out, x in ((second, first), (third, second)):
        scatter[lambda meta: (64 // meta["BLOCK"],)](out, x, places)
triton.JITFunction.run, Autotuner.run = runs
writer.case.save(path := Path(sys.argv[1]))

[task] = runner.tasks_of([path])
assert task.chosen == [0], "the second launch is of the same kernel"
assert [each.grid for each in task.case.launches[0].configurations] == [(1,), (4,)]
again = replay.Replay(Case.load(path))
for launch in task.case.launches:
    again.bind(launch, launch.configurations[0], "tritium")()
assert again.storage(3).tolist() == [4 * i + 9 for i in range(64)]

torch.cuda._sleep = lambda cycles: None
replay.ROUNDS = replay.ROUNDS_AGAIN = 1
row = replay.measure(path, replay.compare(path, [1]))[1]
assert row["written"] == [3] and row["configurations"][0]["differences"] == {"out": 0.0}
assert replay.best(row, "triton") > 0
"""


@pytest.mark.full
def test_a_recorded_launch_runs_again_without_its_project(tmp_path):
    script = tmp_path / "script.py"
    root = Path(__file__).parents[2]
    script.write_text(f"import sys\nsys.path.append({str(root)!r})\n{RECORD_AND_REPLAY}")
    subprocess.run([sys.executable, "-m", "tritium", "--simulate", "cuda:90", script, tmp_path / "a.case"], check=True)


def test_a_difference_ignores_only_what_both_sides_share():
    expected = torch.tensor([3.0, 4.0, torch.nan, -torch.inf])
    assert replay.difference(torch.tensor([3.0, 5.0, torch.nan, -torch.inf]), expected) == pytest.approx(0.2)
    assert replay.difference(torch.tensor([3.0, 4.0, 0.0, -torch.inf]), expected) == torch.inf
    assert replay.difference(torch.tensor([3.0, 5.0, -3e38]), torch.tensor([3.0, 4.0, -3e38])) == pytest.approx(0.2)
    assert replay.difference(torch.arange(1000).clamp(max=998), torch.arange(1000)) > report.NOTABLE_DIFFERENCE


def test_the_table_takes_each_sides_best_and_leaves_out_short_kernels():
    def row(index, *pairs):
        timed = [{"tritium": {"seconds": a * 1e-6}, "triton": {"seconds": b * 1e-6}} for a, b in pairs]
        return {"case": "liger.norms", "index": index, "name": "norm", "function": "f", "configurations": timed}

    rows = [row(0, (10, 90), (50, 80)), row(1, (20, 10)), row(2, (4, 1))]
    lines = list(report.lines({"machine": "", "rows": rows, "lost": []}))
    assert "| all | 2 | 1 | 2.00x | 0.50x | 8.00x | 1 |" in lines
    assert "\nOf 3 configurations, each by itself: mean 1.93x, 1 below 0.95x. The slowest:" in lines
