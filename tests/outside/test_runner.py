"""The runner, on a made-up checkout."""

import json
import subprocess
import sys

from tests.outside import names, report, values
from tests.outside.suites import HERE

CONFTEST = """
def pytest_addoption(parser):
    parser.addoption("--device")
"""

SUITE = """
import os, types
import pytest, triton
from triton.runtime.jit import absent, jit

kernel = types.SimpleNamespace(asm={"ptx": "ours"})

def test_runs_under_tritium():
    assert triton.__name__ == "tritium"

def test_ran_earlier():
    assert False

def test_text_differs():
    ptx = kernel.asm["ptx"]
    assert "theirs" in ptx

def test_value_after_text():
    assert "theirs" in kernel.asm["ptx"]
    assert 1 + 1 == 3

def test_needs_a_missing_name():
    jit(absent())

def test_crashes():
    os._exit(1)

@pytest.mark.parametrize("case", range(10))
def test_many(case):
    assert case < 10
"""


def test_counts_the_switch_and_a_crash(tmp_path):
    folder = tmp_path / "python/test/unit/language"
    folder.mkdir(parents=True)
    (tmp_path / "python/test/conftest.py").write_text(CONFTEST)
    (folder / "test_core.py").write_text(SUITE)
    options = ["--triton", str(tmp_path), "--interpret", "--jobs", "1", "--sample", "5", "core"]
    earlier = {"id": "test/unit/language/test_core.py::test_ran_earlier", "outcome": "skipped", "text": False}
    (tmp_path / "log").write_text(json.dumps(earlier) + "\n")
    command = [sys.executable, "-m", "tests.outside", *options, "--log", tmp_path / "log", "--resume"]
    run = subprocess.run(command, cwd=HERE.parent.parent, capture_output=True, text=True)
    assert run.returncode == 1
    assert "test_core: 4/7 pass (57.1%); 3 with text assertions on; 1 skipped" in run.stdout, run.stdout + run.stderr
    assert "assert 1 + 1 == 3" in run.stdout and "the process crashed" in run.stdout
    assert "cannot import name 'absent'" in run.stdout and "0 not run" in run.stdout


def test_the_scan_follows_aliases_and_tells_guarded_names(tmp_path):
    (tmp_path / "kernels.py").write_text(
        "from engine import tl\nimport triton.runtime.jit as j\n"
        "try: tl.old\nexcept AttributeError: pass\n"
        "def f(j): return j.local, tl.load\nif j.probed: j.used\n"
    )
    assert {use.name.removeprefix("triton."): use.is_guarded for use in names.uses(tmp_path)} == {
        **dict.fromkeys(["language", "language.load", "runtime.jit", "runtime.jit.probed"], False),
        **dict.fromkeys(["language.old", "runtime.jit.used"], True),
    }


def test_a_check_of_values_launches_and_asserts_on_more_than_text(tmp_path):
    (folder := tmp_path / "test/unit").mkdir(parents=True)
    (folder / "helper.py").write_text("def run(x): kernel[(1,)](x)")
    (folder / "test_a.py").write_text(
        "import helper\ndef compare(x): np.testing.assert_equal(x, 1)\n"
        "def test_direct(): kernel[grid](x); assert x == 1\n"
        "def test_through_others(): helper.run(x); compare(x)\n"
        "def test_text(): ptx = kernel[grid](x).asm['ptx']; assert 'ld' in ptx\n"
        "def test_only_runs(): kernel[grid](x)\n"
        "def test_of_python(): assert Set[int]()\n"
    )
    assert {name.partition("::")[2] for name in values.checking_values(tmp_path)} == {
        *("test_direct", "test_through_others")
    }


def test_a_compiled_case_is_behind_if_upstream_passes_it_or_compiles_more_of_it(tmp_path):
    passed, failed = {"outcome": "passed", "kernels": ["f"]}, {"outcome": "failed", "message": "no", "place": "a.py:1"}
    pairs = {"level": (passed, passed), "ahead": (passed, failed), "neither": (failed, failed)}
    pairs |= {"fails": (failed, passed), "eager": (passed | {"kernels": []}, passed)}
    for side in (0, 1):
        records = [{"selected": 5}, *({"id": f"::{name}", **pair[side]} for name, pair in pairs.items())]
        (tmp_path / str(side)).write_text("".join(f"{json.dumps(record)}\n" for record in records))
    lines, is_level = report.compare(tmp_path / "0", tmp_path / "1")
    assert [line.split()[0] for line in lines if "BEHIND" in line] == ["eager:", "fails:"] and not is_level
    assert lines[-1] == "compiled: 3/5 pass; 3/5 with upstream; 2 behind it"


def test_beside_upstream_every_case_that_it_passes_counts(tmp_path):
    ours = {"a::both": "failed", "a::ours": "failed", "a::unknown": "failed", "a::skips": "skipped"}
    ours |= {"a::fine": "passed", "a::moot": "skipped", "b::collection": "failed", "c::gone": "failed"}
    theirs = {"a::both": "failed", "a::ours": "passed", "a::skips": "passed", "a::moot": "skipped"}
    theirs |= {"b::one": "passed", "b::two": "passed", "b::three": "failed", "c::collection": "failed"}
    for side, outcomes in enumerate([ours, theirs]):
        rest = {"text": False, "message": "no", "place": ""}
        records = [{"id": name, "outcome": outcome, **rest} for name, outcome in outcomes.items()]
        (tmp_path / str(side)).write_text("".join(f"{json.dumps(record)}\n" for record in records))
    lines, _ = report.summarise(tmp_path / "0", upstream_path=tmp_path / "1")
    assert lines[0].startswith("whatever upstream does: 1/6 pass")
    assert [line.split(" pass")[0] for line in lines if " pass (" in line and line[0] != " "][1:] == [
        *("a: 1/4", "b: 0/2", "total: 1/6")
    ]
