import json
import subprocess
import sys
from pathlib import Path
from xml.etree import ElementTree

import pytest

from benchmarks import chart, nvidia_code, report
from benchmarks.problem import Problem, TorchProblem
from benchmarks.workloads import WORKLOADS
from tritium import knobs

SMALL = WORKLOADS["small"]


@pytest.mark.parametrize("name", SMALL)
def test_kernels_match_their_references(name):
    problem = Problem(SMALL[name])
    with knobs.runtime.scope():
        knobs.runtime.interpret = True
        problem.runner("tritium", SMALL[name].configs()[0])()
    assert problem.check() <= SMALL[name].tolerance


@pytest.mark.parametrize("name", sorted(SMALL.keys() - {"matmul_int4", "attention_decode"}))
def test_references_match_torch(name):
    pytest.importorskip("torch")
    problem = TorchProblem(SMALL[name], "cpu")
    assert problem.check(problem.library()()) <= SMALL[name].tolerance


def test_the_check_sees_one_wrong_or_unwritten_element():
    problem = Problem(SMALL["matmul_4096"])
    for wrong in (float("nan"), problem.expected["c"][3, 5] + 20):
        problem.arrays["c"][...] = problem.expected["c"]
        problem.arrays["c"][3, 5] = wrong
        with pytest.raises(AssertionError, match="1 elements wrong"):
            problem.check()


def variant(side, index, seconds):
    return {"side": side, "index": index, "config": {}, "seconds": seconds, "kernels": [{"seconds": seconds / 10}]}


def test_each_side_is_judged_by_its_best_right_variant():
    wrong = {"side": "tritium", "index": 2, "failure": "wrong result"}
    variants = [
        variant("tritium", 0, 2),
        variant("tritium", 1, 4),
        wrong,
        variant("triton", 0, 4),
        variant("triton", 1, 3),
    ]
    workloads = {"a<b": {"unit": "GB/s", "work": 600, "variants": variants}}
    results = {"device": "a GPU", "sides": ["tritium", "triton"], "workloads": workloads, "phases": {}}
    assert report.speedups(results, "tritium", "triton") == {"a<b": 1.5}
    text = report.render(results)
    assert "FAILED a<b tritium [2]: wrong result" in text and "300 [0]  200 [1]" in text
    assert {"a<b", "1.50x"} <= set(ElementTree.fromstring(chart.draw(results)).itertext())


@pytest.mark.full
def test_a_whole_run_on_the_cpu(tmp_path):
    command = [sys.executable, "-m", "benchmarks", "softmax", "--device=cpu", "--size=small", "--configs=0"]
    command += ["--try=staged:num_stages=2", f"--json={tmp_path / 'out.json'}"]
    subprocess.run(command, cwd=Path(__file__).parents[2], check=True, timeout=300)
    results = json.loads((tmp_path / "out.json").read_text())
    assert report.best(results["workloads"]["softmax"]).keys() == {"tritium", "torch", "staged"}
    assert results["launch_seconds"]["tritium"] > 0 and results["first_result"]["full"]["tritium"]["seconds"] > 0


@pytest.mark.parametrize("name", WORKLOADS["scaled-small"])
def test_scaled_kernels_match_their_references(name):
    problem = Problem(workload := WORKLOADS["scaled-small"][name])
    with knobs.runtime.scope():
        knobs.runtime.interpret = True
        problem.runner("tritium", workload.configs()[0])()
    assert problem.check() <= workload.tolerance


def test_a_wait_that_jumps_out_of_line_is_part_of_its_loop():
    lines = ["MOV R0", ".L_x_0:", "SYNCS", "@!P0 BRA `(.L_x_2)", ".L_x_1:", "HMMA.16816", "@P1 BRA `(.L_x_0)", "EXIT"]
    lines += [".L_x_2:", "SYNCS", "@!P0 BRA `(.L_x_2)", "BRA `(.L_x_1)"]
    sass = "\n".join(line if line[0] == "." else f"  /*0000*/ {line};" for line in lines)
    (loop,) = nvidia_code.loops_of(sass)
    assert loop.count("SYNCS") == 2 and "EXIT" not in loop and "MOV R0" not in loop
