"""The time from importing a compiler to its first result. Nothing here may import either compiler early."""

import os
import resource
import sys
import time

import torch

from benchmarks.compilers import load_kernel


def first_result(compiler: str, cache: str, device: str) -> dict[str, float]:
    """Call it in a new process. Importing torch and opening the device are left out."""
    os.environ["TRITON_CACHE_DIR"] = cache
    x = torch.randn(8, 4096).to(device)
    out = torch.empty_like(x)
    assert compiler not in sys.modules, f"{compiler} was imported before the clock started"
    start = time.perf_counter()
    load_kernel(compiler, "rows.softmax")[(8,)](out, x, 4096, 4096, BLOCK=4096)
    result = out.cpu()
    seconds = time.perf_counter() - start
    peak = resource.getrusage(resource.RUSAGE_SELF).ru_maxrss * 1024
    torch.testing.assert_close(result, x.cpu().softmax(-1))
    return {"seconds": seconds, "peak_bytes": peak}
