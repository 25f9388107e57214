"""The results of a run as text."""

from __future__ import annotations

from collections.abc import Iterator, Mapping
from statistics import geometric_mean
from typing import Any

Results = Mapping[str, Any]


def best(workload: Results) -> dict[str, Results]:
    """Each side's fastest variant among those that gave the right result."""
    timed = sorted((v for v in workload["variants"] if "seconds" in v), key=lambda v: v["seconds"], reverse=True)
    return {variant["side"]: variant for variant in timed}


def speedups(results: Results, side: str, baseline: str) -> dict[str, float]:
    bests = {name: best(workload) for name, workload in results["workloads"].items()}
    return {
        name: b[baseline]["seconds"] / b[side]["seconds"] for name, b in bests.items() if side in b and baseline in b
    }


def failures(results: Results) -> list[tuple[str, Results]]:
    return [
        (name, v) for name, workload in results["workloads"].items() for v in workload["variants"] if "failure" in v
    ]


def compile_seconds(results: Results) -> dict[str, float]:
    """The geometric mean of cold compile times, over the kernels that both compilers built."""
    times: dict[tuple[str, int], dict[str, float]] = {}
    for name, workload in results["workloads"].items():
        for variant in workload["variants"]:
            if variant.get("kernels") and variant["side"] in ("tritium", "triton"):
                total = sum(kernel["seconds"] for kernel in variant["kernels"])
                times.setdefault((name, variant["index"]), {})[variant["side"]] = total
    sides = {side for pair in times.values() for side in pair}
    common = [pair for pair in times.values() if pair.keys() == sides]
    return {side: geometric_mean(pair[side] for pair in common) for side in sorted(sides, reverse=True) if common}


def _cell(workload: Results, variant: Results | None) -> str:
    if variant is None or "seconds" not in variant:
        return "-"
    spilled = any(kernel.get("spills") for kernel in variant["kernels"])
    rate = workload["work"] / variant["seconds"]
    config = f" [{variant['index']}{'s' * ('split_sums' in variant['config'])}]" if "index" in variant else ""
    return f"{rate:.{0 if rate >= 100 else 2}f}{config}{'*' * spilled}"


def _table(results: Results) -> Iterator[str]:
    sides = results["sides"]
    pairs = [(side, "triton") for side in sides if side not in ("triton", "torch")]
    pairs += [("tritium", "torch"), ("tuned", "torch")]
    ratios = {f"{side}/{baseline}": found for side, baseline in pairs if (found := speedups(results, side, baseline))}
    rows = [["", "", *sides, *ratios]]
    for name, workload in results["workloads"].items():
        cells = [_cell(workload, best(workload).get(side)) for side in sides]
        rows.append(
            [name, workload["unit"], *cells, *(f"{r[name]:.3f}" if name in r else "-" for r in ratios.values())]
        )
    rows.append(
        ["geometric mean", "", *[""] * len(sides), *(f"{geometric_mean(r.values()):.3f}" for r in ratios.values())]
    )
    widths = [max(map(len, column)) for column in zip(*rows, strict=True)]
    for name, *cells in rows:
        yield "  ".join([name.ljust(widths[0]), *(cell.rjust(w) for cell, w in zip(cells, widths[1:], strict=True))])
    yield "[n] is the best configuration, and [ns] that with its sums split; * marks register spills"


def _every_config(results: Results) -> Iterator[str]:
    for name, workload in results["workloads"].items():
        for side in results["sides"]:
            variants = [v for v in workload["variants"] if v["side"] == side and "index" in v]
            if variants:
                yield f"{name:20} {side:8} " + " ".join(_cell(workload, variant).rjust(9) for variant in variants)


def _cost(title: str, by_side: Mapping[str, float], scale: float) -> Iterator[str]:
    if by_side:
        both = {"tritium", "triton"} <= by_side.keys()
        ratio = f"  ({by_side['tritium'] / by_side['triton']:.2f}x upstream)" if both else ""
        yield f"{title}: " + ", ".join(f"{side} {value * scale:.4g}" for side, value in by_side.items()) + ratio


def render(results: Results, every_config: bool = False) -> str:
    lines = [f"FAILED {name} {v['side']} [{v.get('index', '')}]: {v['failure'][:160]}" for name, v in failures(results)]
    if every_config:
        lines += _every_config(results)
    lines += [results["device"], *_table(results)]
    lines += _cost("cold compile, ms", compile_seconds(results), 1e3)
    lines += _cost("host time per launch, us", results.get("launch_seconds", {}), 1e6)
    for state, by_side in results.get("first_result", {}).items():
        lines += _cost(f"first result, {state} cache, ms", {s: r["seconds"] for s, r in by_side.items()}, 1e3)
        lines += _cost(f"peak memory, {state} cache, MB", {s: r["peak_bytes"] for s, r in by_side.items()}, 1e-6)
    lines.append("this run: " + ", ".join(f"{phase} {seconds:.0f} s" for phase, seconds in results["phases"].items()))
    return "\n".join(lines)
