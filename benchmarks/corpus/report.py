"""The table of a run, its slowest kernels, and all that failed or differed."""

from __future__ import annotations

import statistics
from collections.abc import Iterator, Mapping, Sequence
from typing import Any

from benchmarks.compilers import COMPILERS
from benchmarks.corpus.projects import PROJECTS
from benchmarks.corpus.replay import best

SHORTEST_SECONDS = 5e-6
SLOW = 0.95
NOTABLE_DIFFERENCE = 5e-3
"""About one rounding of bfloat16 in every element."""

Row = Mapping[str, Any]


def ratio(row: Row) -> float:
    return best(row, "triton") / best(row, "tritium")


def _label(row: Row) -> str:
    return f"{row['case']}:{row['index']} {row['name'][:60]}"


def _summary(title: str, rows: Sequence[Row]) -> str:
    ratios = sorted(map(ratio, rows))
    speeds = [f"{x:.2f}x" for x in (statistics.geometric_mean(ratios), ratios[0], ratios[-1])]
    cells = [title, len(rows), len({row["function"] for row in rows}), *speeds, sum(x < SLOW for x in ratios)]
    return f"| {' | '.join(map(str, cells))} |"


def _troubles(row: Row) -> Iterator[str]:
    for record in row["configurations"]:
        yield from (f"fails under {side}: {record[side]['failure']}" for side in COMPILERS if "failure" in record[side])
        differences = record.get("differences", {}).items()
        yield from (f"`{name}` differs by {x:.2g}" for name, x in differences if x > NOTABLE_DIFFERENCE)


def _configurations(rows: Sequence[Row]) -> Iterator[str]:
    """What a plain launch gets, which has no second configuration to fall back on."""
    timed = ((row, record) for row in rows for record in row["configurations"] if "seconds" in record["triton"])
    ratios = sorted((x["triton"]["seconds"] / x["tritium"]["seconds"], _label(row)) for row, x in timed)
    if ratios:
        mean, slow = statistics.geometric_mean(x for x, _ in ratios), sum(x < SLOW for x, _ in ratios)
        yield f"\nOf {len(ratios)} configurations, each by itself: mean {mean:.2f}x, {slow} below {SLOW}x. The slowest:"
        yield from (f"{x:.2f}x  {label}" for x, label in ratios[:5])


def lines(results: Mapping[str, Any]) -> Iterator[str]:
    rows = sorted(results["rows"], key=lambda row: (row["case"], row["index"]))
    timed = [row for row in rows if best(row, "triton")]
    counted = [row for row in timed if max(best(row, side) for side in COMPILERS) >= SHORTEST_SECONDS]
    yield f"{results['machine']}: {len(rows)} kernels, {len(timed)} timed, {len(counted)} of them 5 µs or longer\n"
    yield f"| Project | Kernels | Functions | Geometric mean | Lowest | Highest | Below {SLOW}x |\n{'|---' * 7}|"
    for project in PROJECTS:
        if own := [row for row in counted if row["case"].startswith(f"{project}.")]:
            yield _summary(project, own)
    if counted:
        yield _summary("all", counted)
    yield "\nThe slowest, with Tritium's and Triton's µs:"
    for row in sorted(counted, key=ratio):
        if ratio(row) < SLOW:
            yield f"{ratio(row):.2f}x {' '.join(f'{best(row, side) * 1e6:7.1f}' for side in COMPILERS)}  {_label(row)}"
    yield from _configurations(counted)
    yield ""
    yield from (f"{_label(row)}: {trouble}" for row in rows for trouble in dict.fromkeys(_troubles(row)))
    yield from (f"lost {case}" for case in results["lost"])
