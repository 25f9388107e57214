"""Runs other projects' tests under Tritium, from their checkouts: Triton's own, and those of projects that use it.

python -m tests.outside --triton ../triton --liger ../Liger-Kernel
python -m tests.outside --triton ../triton --simulate cuda:90 --smallest --per-function 2 core standard
python -m tests.outside --triton ../triton unit --budget 500 --log unit.log --resume
python -m tests.outside --vllm ../vllm --helion ../helion names
"""

import argparse
import json
import os
import shutil
import subprocess
import sys
import tempfile
import time
from concurrent.futures import ThreadPoolExecutor
from pathlib import Path

from tests.outside import report, suites, values

ROOT = suites.HERE.parent.parent
NAMED = suites.SUITES | suites.PARTS_OF_UNIT
_OF_ANY_PROJECT = ("names", "gluon-imports")


def _parser():
    parser = argparse.ArgumentParser(
        "python -m tests.outside", description=__doc__, formatter_class=argparse.RawDescriptionHelpFormatter
    )
    add = parser.add_argument
    add("suites", nargs="*", help=f"{', '.join(NAMED)}, names, or a test file of the first checkout; by default, all")
    for name, project in suites.PROJECTS.items():
        add(f"--{name}", type=Path, metavar="FOLDER", help=f"a checkout of {project.title}")
    place = parser.add_mutually_exclusive_group().add_argument
    place("--simulate", metavar="TARGET", help="run on CPU tensors, in this target's simulator")
    place("--interpret", action="store_true", help="run on CPU tensors, in the interpreter")
    place("--cpu", action="store_true", help="run on the CPU backend")
    place("--upstream", action="store_true", help="run under the installed Triton, to see what it passes")
    add("--sanitize", action="store_true", help="run under the sanitizer; with --simulate, torch pretends to be that")
    add("-k", dest="pattern", help="pytest's filter on names")
    add("--sample", type=int, default=1, metavar="N", help="one in N cases of each function, and at least one")
    add("--per-function", type=int, metavar="N", help="at most N cases of each function")
    add("--smallest", action="store_true", help="prefer the cases whose parameters are the smallest numbers")
    add("--failed-in", type=Path, metavar="LOG", help="only what failed in this log; for --upstream, or was skipped")
    add("--resume", action="store_true", help="keep the outcomes that --log has already, and run the other cases")
    add("--retry", action="store_true", help="with --resume, run again what failed")
    add("--beside", type=Path, metavar="LOG", help="do not count what did not pass in this log of --upstream")
    add("--seed", default="", help="chooses another sample")
    add("--jobs", type=int, default=min(16, os.cpu_count()), help="worker processes; 0 runs in one process")
    add("--timeout", type=int, default=120, metavar="SECONDS", help="for each case")
    add("--budget", type=int, metavar="SECONDS", help="start no case after this long")
    add("--no-sweeps", action="store_true", help="skip the benchmark sweeps with which the tutorials end")
    add("--functions", action="store_true", help="count every function, not only those with failures")
    add("--tracebacks", action="store_true", help="show pytest's own output")
    add("--log", type=Path, help="keep each case's outcome here, as lines of JSON")
    return parser


def _given(flags):
    return [name for name in suites.PROJECTS if getattr(flags, name)]


def _suite(flags, name):
    if name in _OF_ANY_PROJECT:
        cases = suites.HERE / f"{name.replace('-', '_')}_cases.py"
        return suites.Suite(_given(flags)[0], [str(cases)], options=("--noconftest",))
    if name not in NAMED:
        first = next(suite for suite in NAMED.values() if suite.project == _given(flags)[0])
        is_of_kernels = name.startswith("triton_kernels/")
        return (NAMED["kernels"] if is_of_kernels else first)._replace(paths=[name.removeprefix("triton_kernels/")])
    return NAMED[name]


def _sessions(flags):
    """Suites that differ only in their files are run together."""
    merged = {}
    for suite in (_suite(flags, name) for name in flags.suites if name != "compiled"):
        key = suite.project, suite.folder, suite.options, os.path.isabs(suite.paths[0]), "/gluon/" in suite.paths[0]
        merged[key] = suite._replace(paths=[*merged[key].paths, *suite.paths]) if key in merged else suite
    return merged.values()


def _run_pytest(flags, suite, scratch):
    checkout = getattr(flags, suite.project)
    folder, root = checkout / suite.folder, suites.HERE if os.path.isabs(suite.paths[0]) else checkout
    # Other projects have a package `tests` too, so ours is imported as `outside`.
    paths = [suites.HERE.parent, ROOT / "python", os.environ.get("PYTHONPATH", "")]
    project = suites.PROJECTS[suite.project]
    paths += [] if suite.project == "triton" else [(checkout / project.package).parents[project.depth - 1]]
    is_pretended = flags.simulate and not flags.simulate.startswith(("npu", "cpu")) and not suite.traces
    device = "cpu" if flags.on_cpu and not is_pretended else "cuda"
    arguments = [*suite.paths, *(option.format(device=device) for option in suite.options)]
    environment = {
        "TRITON_CACHE_DIR": os.path.join(scratch, "cache"),
        **os.environ,
        "TORCHINDUCTOR_CACHE_DIR": os.path.join(scratch, "inductor"),
        "TORCHINDUCTOR_COMPILE_THREADS": "1",
        "PYTHONPATH": os.pathsep.join(filter(None, map(str, paths))),
        "PYTEST_DISABLE_PLUGIN_AUTOLOAD": "1",
        "TRITIUM_OUTSIDE": json.dumps(
            vars(flags) | {"device": device, "is_gluon": "/gluon/" in suite.paths[0]}, default=str
        ),
        "MPLBACKEND": "agg",
        "OMP_NUM_THREADS": "1",
        **({"TRITIUM_SIMULATE": flags.simulate} if flags.simulate else {}),
    }
    command = [sys.executable, "-m", "pytest", *arguments, "-q", "--assert=plain", "--disable-warnings"]
    command += ["-p", "xdist.plugin", "-p", "pytest_timeout", "-p", "outside.plugin", "-p", "no:cacheprovider"]
    command += ["--config-file", os.devnull, "--rootdir", str(root), "--confcutdir", str(checkout)]
    command += ["--continue-on-collection-errors", f"--tb={'short' if flags.tracebacks else 'no'}"]
    # A signal cannot interrupt a wait for a hung GPU; the other method ends the worker.
    command += [f"--timeout={flags.timeout}", f"--timeout-method={'signal' if flags.on_cpu else 'thread'}"]
    command += [f"-n{flags.jobs}", "--maxschedchunk=2", "--max-worker-restart=100000"] if flags.jobs else []
    command += ["-k", flags.pattern] if flags.pattern else []
    output = None if flags.tracebacks else subprocess.PIPE
    run = subprocess.run(command, cwd=folder, env=environment, stdout=output, stderr=subprocess.STDOUT, text=True)
    if run.returncode not in (0, 1, 5) or not report.read_log(flags.log)[1]:
        print(f"pytest ended with status {run.returncode}:\n{(run.stdout or '')[-3000:]}")


def _compare_compiled(flags, scratch):
    """Runs Liger under torch.compile with both compilers at once, each on half of the workers. Upstream needs a GPU."""
    compilers = [flags.upstream] if flags.on_cpu or flags.upstream else [False, True]

    def run(upstream):
        folder = Path(scratch, "upstream" if upstream else "tritium")
        folder.mkdir()
        (folder / "log").touch()
        own = {"upstream": upstream, "log": folder / "log", "jobs": -(-flags.jobs // len(compilers)), "resume": None}
        _run_pytest(argparse.Namespace(**vars(flags) | own), NAMED["compiled"], folder)
        return own["log"]

    with ThreadPoolExecutor() as pool:
        return report.compare(*pool.map(run, compilers))


def _find_checkouts(parser, flags):
    for name in _given(flags):
        project, given = suites.PROJECTS[name], getattr(flags, name).resolve()
        found = [folder for folder in (given / project.within, given) if (folder / project.package).is_dir()]
        if not found:
            parser.error(f"--{name} must name a checkout of {project.title}, which has a folder {project.package}")
        setattr(flags, name, found[0])
    if not _given(flags):
        parser.error(f"name a checkout, with one of --{', --'.join(suites.PROJECTS)}")
    if not flags.suites:
        flags.suites = [name for name, suite in suites.SUITES.items() if suite.project in _given(flags)]
        flags.suites += ["names"] * (_given(flags) != ["triton"])
    for name in flags.suites:
        if name not in (*NAMED, *_OF_ANY_PROJECT) and ".py" not in name:
            parser.error(f"there is no suite {name!r}")
        if (project := _suite(flags, name).project) not in _given(flags):
            parser.error(f"the suite {name} needs --{project}")


def main():
    parser = _parser()
    flags = parser.parse_intermixed_args()
    _find_checkouts(parser, flags)
    flags.on_cpu = bool(flags.simulate or flags.interpret or flags.cpu or flags.sanitize)
    flags.failed_in = flags.failed_in and flags.failed_in.resolve()
    flags.deadline = flags.budget and time.time() + flags.budget
    with tempfile.TemporaryDirectory() as scratch:
        flags.log = (flags.log or Path(scratch, "log")).resolve()
        kept = report.read_log(flags.log)[1] if flags.resume and flags.log.exists() else []
        kept = [case for case in kept if not (flags.retry and case["outcome"] == "failed")]
        count = sum(case["id"] != report.whole_file(case["id"]) for case in kept)
        flags.log.write_text("".join(f"{json.dumps(record)}\n" for record in [{"selected": count}, *kept]))
        flags.resume = shutil.copy(flags.log, os.path.join(scratch, "kept")) if flags.resume else None
        for suite in _sessions(flags):
            if not flags.deadline or time.time() < flags.deadline:
                _run_pytest(flags, suite, scratch)
        summary = flags.log, flags.functions, flags.beside, values.checking_values(flags.triton) if flags.triton else ()
        reports = [report.summarise(*summary)] if flags.suites != ["compiled"] else []
        reports += [_compare_compiled(flags, scratch)] if "compiled" in flags.suites else []
    print("\n".join(line for lines, _ in reports for line in lines))
    return 0 if all(as_expected for _, as_expected in reports) else 1


if __name__ == "__main__":
    sys.exit(main())
