"""Counts and a digest of failures, from the log of a run."""

import collections
import json
import re
from pathlib import Path

from .suites import LEFT


def read_log(path):
    """The number of cases that were selected, and the record of each that ran. A case's first failure stands."""
    selected, cases = 0, {}
    for line in Path(path).read_text().splitlines():
        record = json.loads(line)
        if "selected" in record:
            selected += record["selected"]
        elif cases.get(record["id"], {}).get("outcome") != "failed":
            cases[record["id"]] = record
    return selected, list(cases.values())


def whole_file(name):
    """What is logged as failed in place of a file's cases, if it cannot be collected."""
    return f"{name.partition('::')[0]}::collection"


def _file_and_function(case):
    path, _, name = case["id"].partition("[")[0].partition("::")
    return "triton_kernels/" * path.startswith("triton_kernels") + Path(path).stem, name


def _cause(case):
    """Why a failure is expected; None for any other case."""
    for cause, entries in LEFT.items():
        for name, _, word in (entry.partition(":") for entry in entries.split()):
            if case["outcome"] == "failed" and name in _file_and_function(case) and re.search(word, case["message"]):
                return cause
    return None


def _counts(cases):
    outcomes = collections.Counter(case["outcome"] for case in cases)
    passed, ran = outcomes["passed"], outcomes["passed"] + outcomes["failed"]
    strictly = sum(case["outcome"] == "passed" and not case["text"] for case in cases)
    share = f" ({passed / ran:.1%})" if ran else ""
    slow = f"; {outcomes['slow']} too slow to simulate" * bool(outcomes["slow"])
    return f"{passed}/{ran} pass{share}; {strictly} with text assertions on; {outcomes['skipped']} skipped{slow}"


def _grouped(cases, key):
    groups = collections.defaultdict(list)
    for case in cases:
        groups[key(case)].append(case)
    return groups.items()


def compare(path, upstream_path=None):
    """The lines on a suite that both compilers ran, and whether Tritium did all that upstream did."""
    selected, cases = read_log(path)
    theirs = {case["id"]: case for case in read_log(upstream_path)[1]} if upstream_path else {}
    lines, behind = [], max(selected - len(cases), 0)
    for case in sorted(cases, key=lambda case: case["id"]):
        # A case that upstream did not run is held to the stricter standard.
        other = theirs.get(case["id"], {"outcome": "not run"})
        missing = sorted(set(other.get("kernels", ())) - set(case.get("kernels", ())))
        is_behind = other["outcome"] != "failed" and (case["outcome"] == "failed" or bool(missing))
        behind += is_behind
        outcomes = (f"{run['outcome']}, {len(run.get('kernels', ()))} compiled" for run in (case, other))
        lines.append(f"  {case['id'].partition('::')[2]}: {'; upstream '.join(outcomes)}{' [BEHIND]' * is_behind}")
        if is_behind and case["outcome"] != "failed":
            lines.append(f"    left to eager mode: {', '.join(missing)}")
        for name, run in (("Tritium", case), ("upstream", other)):
            lines += [f"    {name}: {run['message']} ({run['place']})"] if run["outcome"] == "failed" else []
    passed = [sum(case["outcome"] == "passed" for case in runs) for runs in (cases, theirs.values())]
    lines.append(f"compiled: {passed[0]}/{selected} pass; {passed[1]}/{len(theirs)} with upstream; {behind} behind it")
    return lines, bool(cases) and not behind


def _passed_upstream(cases, upstream_cases):
    """All but what upstream was seen not to pass. A case that it passes, and we skip or cannot collect, fails."""
    ours, theirs = ({case["id"]: case for case in run} for run in (cases, upstream_cases))
    files = {whole_file(name) for name in theirs}
    kept = []
    for name, case in ours.items():
        other = theirs.get(name) or theirs.get(whole_file(name))
        if other is None:
            kept += [case] * (name not in files)
        elif case["outcome"] == "skipped":
            failure = {"outcome": "failed", "message": "skipped, though upstream passes it", "place": ""}
            kept.append(case | failure if other["outcome"] == "passed" else case)
        elif other["outcome"] == "passed":
            kept.append(case)
    for name, other in theirs.items():
        if other["outcome"] == "passed" and name not in ours and whole_file(name) in ours:
            kept.append(ours[whole_file(name)] | {"id": name})
    return kept


def summarise(path, every_function=False, upstream_path=None, of_values=()):
    """The report's lines, and whether every failure is an expected one. `of_values` are functions to count apart."""
    selected, cases = read_log(path)
    not_run, lines = max(selected - sum(case["id"] != whole_file(case["id"]) for case in cases), 0), []
    if upstream_path:
        lines.append(f"whatever upstream does: {_counts(cases)}")
        cases = _passed_upstream(cases, read_log(upstream_path)[1])
    for file, in_file in sorted(_grouped(cases, lambda case: _file_and_function(case)[0])):
        lines.append(f"{file}: {_counts(in_file)}")
        for function, group in sorted(_grouped(in_file, lambda case: _file_and_function(case)[1])):
            if every_function or any(case["outcome"] == "failed" and not _cause(case) for case in group):
                lines.append(f"  {function}: {_counts(group)}{' [left]' if any(map(_cause, group)) else ''}")
    failures = [case for case in cases if case["outcome"] == "failed" and not _cause(case)]
    # Failures that differ only in their numbers are usually one fault.
    kinds = _grouped(
        failures, lambda case: (re.sub(r"\d+(\.\d+)?(e[-+]?\d+)?", "N", case["message"])[:60], case["place"])
    )
    for _, group in sorted(kinds, key=lambda kind: -len(kind[1])):
        examples = {_file_and_function(case): case["id"].partition("::")[2] for case in group}
        lines.append(f"{len(group)} x {group[0]['message']} ({group[0]['place']})")
        lines.append(f"    {' '.join(list(examples.values())[:4])}")
    lines += [f"{len(group)} x left: {cause}" for cause, group in _grouped(filter(_cause, cases), _cause)]
    if checks := [case for case in cases if case["id"].partition("[")[0] in of_values]:
        left = collections.Counter(_cause(case) or "not expected" for case in checks if case["outcome"] == "failed")
        lines.append(f"those that check a kernel's values: {_counts(checks)}")
        lines += [f"  {count} x {cause}" for cause, count in left.most_common()]
    lines.append(f"total: {_counts(cases)}; {not_run} not run")
    return lines, bool(cases) and not failures
