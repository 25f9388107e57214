"""Runs triton-ascend's Python unit tests in Ascend's simulator. They need scipy and einops.

python -m tests.outside.ascend ../triton-ascend
python -m tests.outside.ascend ../triton-ascend --per-function 1 --peer ../site-with-triton-ascend
"""

import argparse
import collections
import json
import os
import re
import subprocess
import sys
import tempfile
from pathlib import Path

from tests.outside.ascend import buffers

ROOT = Path(__file__).parents[3]
TESTS = "third_party/ascend/unittest/pytest_ut"
LEAST = 0.97

NOT_APPLICABLE = {
    "needs a device": r"this needs a device|test_cpu_tensor_should_fail",
    "needs a device for its reference, npu_fusion_attention": r"test_fusedattention.*Timeout",
    "needs a device for its inline assembly": r"no model of inline assembly",
    "needs a device for its torch op": r'_cpu" not implemented for',
    "tests a private function of triton-ascend": r"this tests a private function",
}
"""The cases that say nothing of a compiler in simulation, by a part of their name or their message."""


def _parser():
    parser = argparse.ArgumentParser(
        "python -m tests.outside.ascend", description=__doc__, formatter_class=argparse.RawDescriptionHelpFormatter
    )
    add = parser.add_argument
    add("checkout", type=Path, help="a checkout of triton-ascend")
    add("files", nargs="*", help="only these files, such as test_dot.py")
    add("--target", default="npu:Ascend910B3")
    add(
        "--peer", type=Path, help="a folder in which triton-ascend is installed: also compare the two compilers' output"
    )
    add("-k", dest="pattern", help="pytest's filter on names")
    add("--per-function", type=int, metavar="N", help="at most N cases of each function")
    add("--results", type=Path, help="keep outcomes and kernels in this folder, and run only what has not passed there")
    add("--timeout", type=int, default=300, metavar="SECONDS", help="for each case")
    add("--report", action="store_true", help="run no test, and only report on --results")
    return parser


def _read(log):
    """The last record of each file and of each case, the cases that have been selected, and how many there are."""
    records = [json.loads(line) for line in log.read_text().splitlines()] if log.exists() else []
    files, cases = ({record[key]: record for record in records if key in record} for key in ("file", "id"))
    selected = {case for record in records for case in record.get("selected", ())}
    return files, cases, selected, max((record.get("collected", 0) for record in records), default=0)


def _run(flags, is_peer, scratch):
    """A crash ends pytest, so it is started again for the cases that are left."""
    log, folder = flags.results / f"{'peer' if is_peer else 'tritium'}.jsonl", flags.checkout.resolve() / TESTS
    paths = [
        *([flags.peer.resolve()] if is_peer else [ROOT / "python"]),
        ROOT,
        Path(__file__).with_name("site"),
        os.environ.get("PYTHONPATH", ""),
    ]
    settings = vars(flags) | {"is_peer": is_peer, "done": Path(scratch, "done")}
    environment = {
        "TRITON_CACHE_DIR": os.path.join(scratch, "cache"),
        "ASCEND_HOME_PATH": scratch,  # triton-ascend looks for CANN's version there, and does without one.
        **os.environ,
        "PYTHONPATH": os.pathsep.join(filter(None, map(str, paths))),
        "PYTEST_DISABLE_PLUGIN_AUTOLOAD": "1",
        "TRITIUM_OUTSIDE": json.dumps(settings, default=str),
        "TRITIUM_SIMULATE": flags.target,
        "OMP_NUM_THREADS": "1",
    }
    command = [sys.executable, "-m", "pytest", *(str(folder / name) for name in flags.files or [""]), "-q", "--tb=no"]
    command += ["-p", "xdist.plugin", "-p", "pytest_timeout", "-p", "tests.outside.ascend.plugin", "--assert=plain"]
    command += ["--config-file", os.devnull, "--rootdir", str(folder), "--confcutdir", str(folder)]
    command += ["-o", f"cache_dir={scratch}/pytest", "--continue-on-collection-errors", f"--timeout={flags.timeout}"]
    command += ["-k", flags.pattern] if flags.pattern else []
    before = _read(log)[1]
    while True:
        cases = _read(log)[1]
        done = [
            name for name, case in cases.items() if is_peer or case["outcome"] != "failed" or case != before.get(name)
        ]
        settings["done"].write_text(json.dumps(done))
        run = subprocess.run(command, cwd=scratch, env=environment, capture_output=True, text=True, errors="replace")
        if run.returncode >= 0 or _read(log)[1] == cases:
            if run.returncode not in (0, 1, 5) or not log.exists():
                print(f"pytest ended with status {run.returncode}:\n{(run.stdout + run.stderr)[-3000:]}")
            return


def _summarise(files, cases, selected, collected):
    """The report's lines, and whether every file imports and enough cases pass."""
    broken = [
        f"  {name} does not import: {file['message']}" for name, file in files.items() if file["outcome"] == "failed"
    ]
    counts, causes = collections.Counter(), collections.defaultdict(list)
    for name, case in cases.items():
        reasons = (reason for reason, mark in NOT_APPLICABLE.items() if re.search(mark, name + case["message"]))
        outcome = next(reasons, "failed") if case["outcome"] == "failed" else case["outcome"]
        counts[outcome] += 1
        if outcome == "failed":  # Failures that differ only in their numbers are usually one fault.
            causes[name.partition("::")[0], re.sub(r"[\d.]+", "N", case["message"])[:70]].append(case)
    lines = [f"  {len(group)} x {group[0]['id']}: {group[0]['message']}" for _, group in sorted(causes.items())]
    share = counts["passed"] / max(counts["passed"] + counts["failed"], 1)
    lines += [
        *broken,
        f"{len(files) - len(broken)} of {len(files)} files import",
        f"{len(selected)} of {collected} cases were selected; {len(selected - set(cases))} of those were not run",
    ]
    lines.append(f"{share:.1%} pass: " + ", ".join(f"{count} {outcome}" for outcome, count in counts.most_common()))
    return lines, not broken and share >= LEAST


def main():
    parser = _parser()
    flags = parser.parse_intermixed_args()
    if not (flags.checkout / TESTS).is_dir():
        parser.error(f"{flags.checkout} has no {TESTS}")
    with tempfile.TemporaryDirectory() as scratch:
        flags.results = (flags.results or Path(scratch)).resolve()
        (flags.results / "kernels").mkdir(parents=True, exist_ok=True)
        for is_peer in () if flags.report else (False, True) if flags.peer else (False,):
            _run(flags, is_peer, scratch)
        ours, theirs = (_read(flags.results / f"{side}.jsonl") for side in ("tritium", "peer"))
        reports = [_summarise(*ours)]
        if flags.peer:
            reports.append(buffers.compare(flags.results, ours[1], theirs[1], flags.target.partition(":")[2]))
    print("\n".join(line for lines, _ in reports for line in lines))
    return 0 if all(is_good for _, is_good in reports) else 1


if __name__ == "__main__":
    sys.exit(main())
