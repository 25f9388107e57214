"""Helion's examples: compiled with its default configuration, then tuned by a short search of its own."""

import contextlib
import os
import runpy
from pathlib import Path

import pytest
import torch
import triton
from torch._inductor.runtime import triton_compat
from torch.nn.functional import scaled_dot_product_attention

from .plugin import settings

if not hasattr(triton_compat, "IntelGPUError"):  # With torch 2.11, Helion cannot be imported, in a new process either.
    triton_compat.IntelGPUError = type("IntelGPUError", (Exception,), {})
    os.environ["HELION_AUTOTUNE_BENCHMARK_SUBPROCESS"] = "0"

import helion  # noqa: E402
from helion.autotuner import RandomSearch  # noqa: E402

CASES = {
    "matmul": (torch.matmul, [(64, 96), (96, 128)]),
    "softmax": (lambda x: x.softmax(1), [(12, 200)]),
    "softmax_two_pass": (lambda x: x.softmax(1), [(12, 200)]),
    "attention": (scaled_dot_product_attention, [(1, 2, 64, 32)] * 3),
}


@pytest.fixture(autouse=True)
def surroundings(tmp_path, monkeypatch):
    monkeypatch.setenv("HELION_CACHE_DIR", str(tmp_path))
    if settings.on_cpu:  # Helion knows no number of multiprocessors for a CPU tensor, and needs one for some kernels.
        monkeypatch.setenv("HELION_AUTOTUNE_BENCHMARK_SUBPROCESS", "0")
        helion.runtime._num_sm_override.set(lambda *_: 4)


@pytest.mark.parametrize("is_tuned", [False, True], ids=["default", "tuned"])
@pytest.mark.parametrize("name", CASES)
def test_example(name, is_tuned):
    reference, shapes = CASES[name]
    kernel = runpy.run_path(str(Path(settings.helion, "examples", f"{name.partition('_')[0]}.py")))[name]
    inputs = [torch.randn(shape, device=settings.device).half() for shape in shapes]
    bound, expected = kernel.bind(tuple(inputs)), reference(*(x.float() for x in inputs))

    def check(config):
        out, error = (
            bound.compile_config(config)(*inputs),
            2 * torch.finfo(torch.half).eps * expected.abs().max().item(),
        )
        torch.testing.assert_close((out[0] if isinstance(out, tuple) else out).float(), expected, rtol=0, atol=error)

    if not is_tuned:
        return check(bound.config_spec.default_config())
    search = RandomSearch(bound, inputs, 6)
    check(search.autotune())
    for config in search.configs:  # The search passes over a wrong result in silence.
        with contextlib.suppress(triton.OutOfResources, helion.exc.InvalidConfig):
            check(config)
