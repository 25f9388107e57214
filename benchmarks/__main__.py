"""Checks each workload, then times Tritium, upstream Triton and torch from the same configurations.

python -m benchmarks --json results.json --chart chart.svg
python -m benchmarks 'matmul*' --no-overheads --try safe:speculate=False
python -m benchmarks --device cpu
compute-sanitizer --target-processes application-only python -m benchmarks --once
"""

import argparse
import json
import os
import sys
import tempfile
from pathlib import Path

from benchmarks import chart, measure, report
from benchmarks.compilers import COMPILERS
from benchmarks.harness import Harness
from benchmarks.measure import Side
from benchmarks.one import select, settings
from benchmarks.workloads import WORKLOADS
from tritium.tools.conformance.workers import CONTEXT


def _experiment(text: str) -> Side:
    name, _, options = text.partition(":")
    return Side(name, "tritium", tuple(settings(options).items()))


def _arguments() -> argparse.Namespace:
    parser = argparse.ArgumentParser("benchmarks", description=__doc__, formatter_class=argparse.RawTextHelpFormatter)
    add = parser.add_argument
    add("workloads", nargs="*", default=["*"], help="names or glob patterns")
    add("--device", choices=["cuda", "cpu"], default="cuda")
    add("--size", choices=WORKLOADS, help="default: the one that fills the device")
    add("--sides", nargs="+", choices=[*COMPILERS, "torch"], help="default: all that run on the device")
    add(
        "--try", dest="extra", type=_experiment, action="append", default=[], help="add a column, NAME:OPTION=VALUE,..."
    )
    add("--tuned", action="store_true", help="add a column that Tritium's autotuner chooses, with its own plans")
    add("--configs", nargs="+", type=int, help="only these configurations, by number")
    add("--every-config", action="store_true", help="print each configuration's speed, not only the best")
    add("--no-overheads", action="store_true", help="skip the launch and start-up times")
    add("--once", action="store_true", help="run Tritium's kernels once at the small size, in this process")
    add("--jobs", type=int, default=len(os.sched_getaffinity(0)), help="processes that compile")
    add("--limit", type=float, default=10, help="seconds after which a kernel counts as hung")
    add("--json", type=Path, help="write every figure here")
    add("--chart", type=Path, help="draw the ratios here, as SVG")
    return parser.parse_args()


def _once(harness: Harness) -> bool:
    harness.compile_all()
    right = True
    for name, workload in harness.workloads.items():
        for variant in harness.variants(name):
            try:
                measure.run_once(workload, variant, harness.device)
            except Exception as error:
                print(f"FAILED {name} {variant.side.name} [{variant.config}]: {error!r:.300}", flush=True)
                right = False
    print(f"ran {len(harness.workloads)} workloads")
    return right


def main() -> bool:
    args = _arguments()
    on_gpu = args.device == "cuda"
    workloads = WORKLOADS[args.size or ("small" if args.once else "gpu" if on_gpu else "cpu")]
    names = args.sides or (["tritium"] if args.once else ["tritium", *["triton"] * on_gpu, "torch"])
    sides = [Side(name, name if name in COMPILERS else None) for name in names] + args.extra
    sides += [Side("tuned", "tritium", is_tuned=True)] * args.tuned
    chosen = {name: workloads[name] for name in select(workloads, args.workloads)}
    harness = Harness(chosen, sides, args.device, args.jobs, args.configs, args.limit)
    CONTEXT.set_forkserver_preload(["benchmarks.startup"])
    if args.once:
        os.environ["PYTORCH_NO_CUDA_MEMORY_CACHING"] = "1"  # so that a sanitizer knows where each tensor ends
        return _once(harness)
    with tempfile.TemporaryDirectory() as cache:
        os.environ["TRITON_CACHE_DIR"] = cache
        results = harness.run(
            not args.no_overheads, lambda r: args.json and args.json.write_text(json.dumps(r, indent=1))
        )
    print(report.render(results, args.every_config))
    if args.chart:
        args.chart.write_text(chart.draw(results))
    return not any(variant["side"] not in ("triton", "torch") for _, variant in report.failures(results))


if __name__ == "__main__":
    sys.exit(not main())
