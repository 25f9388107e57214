"""Draws a run's speed relative to upstream Triton: `python -m benchmarks.chart results.json > chart.svg`."""

from __future__ import annotations

import json
import math
import sys
from pathlib import Path
from statistics import geometric_mean
from xml.sax.saxutils import escape

from benchmarks.report import Results, speedups

WIDTH, LEFT, RIGHT, TOP, ROW = 720, 160, 56, 72, 20
TRITIUM, TORCH, INK, RULE = "#2563eb", "#d97706", "#1f2937", "#d1d5db"


def _text(x: float, y: float, words: str, anchor: str = "start", weight: str = "normal") -> str:
    return f'<text x="{x:.0f}" y="{y:.0f}" text-anchor="{anchor}" font-weight="{weight}">{escape(words)}</text>'


def draw(results: Results) -> str:
    ours, torch = speedups(results, "tritium", "triton"), speedups(results, "torch", "triton")
    if not ours:
        raise ValueError("the chart needs a workload that both Tritium and upstream Triton ran")
    bars = {**ours, "geometric mean": geometric_mean(ours.values())}
    quarters = math.ceil(4 * max(1, *ours.values(), *torch.values()))
    unit, bottom = (WIDTH - LEFT - RIGHT) * 4 / quarters, TOP + ROW * len(bars)
    parts = [
        f'<svg xmlns="http://www.w3.org/2000/svg" viewBox="0 0 {WIDTH} {bottom + 28}" '
        f'font-family="sans-serif" font-size="12" fill="{INK}">',
        '<rect width="100%" height="100%" fill="white"/>',
        _text(LEFT, 24, f"Speed relative to upstream Triton on {results['device']}", weight="bold"),
        f'<rect x="{LEFT}" y="40" width="20" height="12" fill="{TRITIUM}"/>',
        _text(LEFT + 26, 50, "Tritium, from the same source"),
        f'<circle cx="{LEFT + 240}" cy="46" r="4" fill="{TORCH}"/>',
        _text(LEFT + 250, 50, "torch's own operators"),
    ]
    for row, (name, ratio) in enumerate(bars.items()):
        y, weight = TOP + ROW * row, "normal" if name in ours else "bold"
        parts += [
            _text(LEFT - 8, y + 12, name.replace("_", " "), "end", weight),
            f'<rect x="{LEFT}" y="{y + 1}" width="{ratio * unit:.1f}" height="{ROW - 6}" fill="{TRITIUM}"/>',
            _text(WIDTH - 8, y + 12, f"{ratio:.2f}x", "end", weight),
        ]
        if name in torch:
            parts.append(
                f'<circle cx="{LEFT + torch[name] * unit:.1f}" cy="{y + 8}" r="4" fill="{TORCH}" stroke="white"/>'
            )
    for quarter in range(quarters + 1):
        x = LEFT + quarter * unit / 4
        parts.append(f'<path d="M{x:.1f} {TOP - 4}V{bottom}" stroke="{INK if quarter == 4 else RULE}"/>')
        parts.append(_text(x, bottom + 16, f"{quarter / 4:g}", "middle"))
    return "\n".join([*parts, "</svg>", ""])


if __name__ == "__main__":
    print(draw(json.loads(Path(sys.argv[1]).read_text())), end="")
