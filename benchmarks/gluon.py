"""Times the kernels of upstream's Gluon tutorials for Hopper, unmodified, under each compiler.

python -m benchmarks.gluon ../triton/python/tutorials/gluon      # the tutorials of a release near the installed one

Each compiler has a process. They take turns at each kernel, since a GPU's clock depends on what it has just run.
"""

from __future__ import annotations

import argparse
import contextlib
import importlib
import importlib.util
import json
import re
import statistics
import subprocess
import sys
from collections.abc import Callable, Iterator, Sequence
from functools import partial
from typing import Any

Case = tuple[str, Callable[[], object], Any, Any]
"""A name, the launch, its output, and what that should be."""


def cases(torch: Any, size: int) -> Iterator[Case]:
    from triton.experimental.gluon import language as gl

    names = "02-layouts", "03-async-copy", "04-tma", "05-wgmma", "07-persistence", "08-warp-specialization"
    layouts, copies, tma, wgmma, persistence, roles = map(importlib.import_module, names)
    x, y, z = (torch.randn(2 * size, 2 * size, device="cuda") for _ in range(3))
    row, total = gl.BlockedLayout([1], [32], [4], [0]), x + y
    yield "02 memcpy", partial(layouts.memcpy_1d_impl, x.view(-1), z.view(-1), 2048, row, 4), z, x
    yield "02 transposing memcpy", partial(layouts.memcpy_2d_inout, x, z.T), z.T, x
    yield "03 add, cp.async", partial(copies.elementwise_add_pipelined, x, y, z, num_buffers=3), z, total
    yield "04 add, TMA", partial(tma.elementwise_add_tma, x, y, z, 32, 64, 2), z, total
    yield "08 add, three roles", partial(roles.elementwise_add_warp_specialized, x, y, z, 64, 128), z, total
    a, b, c = (torch.randn(size, size, device="cuda", dtype=torch.float16) for _ in range(3))
    tile, product, order = (a, b, c, 128, 256, 64), a @ b, persistence.GroupedPersistentTileScheduler(8)
    yield "05 matmul", partial(wgmma.blocked_matmul, *tile, False, 8), c, product
    yield "05 matmul, pipelined", partial(wgmma.blocked_matmul_pipelined, *tile, 8), c, product
    yield "07 matmul, 4 buffers", partial(persistence.matmul_pipelined, *tile, 4, 8), c, product
    yield "07 matmul, persistent", partial(persistence.persistent_matmul_pipelined, *tile, 3, 8, order), c, product
    if importlib.util.find_spec("14-multicta"):
        yield from later_cases(torch, x, z)


def later_cases(torch: Any, x: Any, z: Any) -> Iterator[Case]:
    """Those of the tutorials that came with Triton 3.8. A launch with no output here returns it."""
    convolution, clusters = map(importlib.import_module, ("13-conv-im2col", "14-multicta"))
    images, weights = (torch.randn(*shape, 256, device="cuda").half() / 4 for shape in ((32, 56, 56), (256, 3, 3)))
    expected = torch.conv2d(images.permute(0, 3, 1, 2), weights.permute(0, 3, 1, 2), padding=1).permute(0, 2, 3, 1)
    yield "13 convolution", partial(convolution.conv2d_tma_im2col, images, weights, 1, 1), None, expected
    for blocks in (1, 4, 16):
        rows, out = (tensor.view(-1, blocks << 14) for tensor in (x, z))
        launch = partial(clusters.multicta_softmax_f32, rows, out)
        yield f"14 softmax, clusters of {blocks}", launch, out, rows.softmax(1)
    tile, out = weights.view(-1, 128)[:128], images.new_empty(128, 128)
    yield "14 multicast", partial(clusters.run_tma_multicast_copy, tile, out), out, tile


def serve(folder: str, size: int, only: str) -> None:
    """Checks each kernel and prints their names. Then it times each one whose name it reads."""
    import torch
    import triton

    sys.path.insert(0, folder)
    launches = {}
    for name, launch, output, expected in (case for case in cases(torch, size) if re.search(only, case[0])):
        if output is not None:
            output.zero_()
        given, launches[name] = launch(), launch
        tolerance = 0.1 if expected.dtype == torch.float16 else 0
        torch.testing.assert_close(given if output is None else output, expected, atol=tolerance, rtol=0.01)
    print(json.dumps(list(launches)), flush=True)
    for line in sys.stdin:
        print(triton.testing.do_bench(launches[line.strip()], warmup=10, rep=30, return_mode="median"), flush=True)


def take_turns(commands: Sequence[Sequence[str]], rounds: int) -> Iterator[tuple[str, list[float]]]:
    """For each kernel, its median time in each of the processes. Every other round has them in reverse."""
    with contextlib.ExitStack() as stack:
        start = partial(subprocess.Popen, stdin=subprocess.PIPE, stdout=subprocess.PIPE, text=True)
        workers: list[Any] = [stack.enter_context(start(command)) for command in commands]
        names, *_ = [json.loads(worker.stdout.readline()) for worker in workers]
        for name in names:
            times: dict[Any, list[float]] = {worker: [] for worker in workers}
            for worker in (worker for turn in range(rounds) for worker in workers[:: (-1) ** turn]):
                print(name, file=worker.stdin, flush=True)
                times[worker].append(float(worker.stdout.readline()))
            yield name, list(map(statistics.median, times.values()))


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("tutorials")
    parser.add_argument("--size", type=int, default=8192)
    parser.add_argument("--rounds", type=int, default=4)
    parser.add_argument("--only", default="", help="a pattern of the kernels' names")
    parser.add_argument("--serve", action="store_true", help="be the process of the compiler that is `triton`")
    flags = parser.parse_args()
    if flags.serve:
        serve(flags.tutorials, flags.size, flags.only)
        return
    command = ["-m", "benchmarks.gluon", "--serve", *sys.argv[1:]]
    commands = [[sys.executable, *switch, *command] for switch in ([], ["-m", "tritium"])]
    print("| Kernel | Triton, ms | Tritium, ms | Speed |\n|---|---|---|---|")
    for name, (theirs, ours) in take_turns(commands, flags.rounds):
        print(f"| {name} | {theirs:.4f} | {ours:.4f} | {theirs / ours:.2f}x |", flush=True)


if __name__ == "__main__":
    main()
