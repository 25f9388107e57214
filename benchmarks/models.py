"""Trains real models under `torch.compile`, once with Tritium and once with upstream Triton, from empty caches.

python -m benchmarks.models
python -m benchmarks.models transformer --layers 2 --modes default reduce-overhead max-autotune

For each it gives the time of the first step, which compiles; the median time of a step (forward and backward); and the
relative error of the gradients against eager float32. Each runs in a process of its own, which proves from its modules
and its mapped libraries that it loaded only its own compiler.
"""

import argparse
import json
import os
import statistics
import subprocess
import sys
import tempfile
import time
from pathlib import Path

MODELS = ("transformer", "convolutional")
STEPS = 20


def _problem(name: str, layers: int):
    """A model on the GPU, and the function from it, or from its compiled form, to a loss."""
    import torch
    from torch import nn

    from examples import gpt2

    torch.manual_seed(0)
    if name == "transformer":
        size = gpt2.GPT2._replace(layers=layers)
        tokens = torch.randint(size.vocabulary, (size.batch, size.context + 1), device="cuda")
        return gpt2.Transformer(size).cuda(), lambda model: model(tokens)

    class Residual(nn.Sequential):
        def forward(self, x):
            return (x + super().forward(x)).relu()

    def convolution(inputs: int, outputs: int, stride: int = 1) -> nn.Module:
        return nn.Sequential(nn.Conv2d(inputs, outputs, 3, stride, 1, bias=False), nn.BatchNorm2d(outputs))

    stem = convolution(3, 128, 2), nn.ReLU(), nn.MaxPool2d(3, 2, 1)
    blocks = (Residual(convolution(128, 128), nn.ReLU(), convolution(128, 128)) for _ in range(layers))
    network = nn.Sequential(*stem, *blocks, nn.AdaptiveAvgPool2d(1), nn.Flatten(), nn.Linear(128, 1000))
    images, labels = torch.randn(64, 3, 224, 224, device="cuda"), torch.randint(1000, (64,), device="cuda")
    return network.cuda(), lambda model: nn.functional.cross_entropy(model(images), labels)


def _measure(name: str, layers: int, mode: str) -> dict:
    import torch

    model, loss_of = _problem(name, layers)

    def step(module, precision=torch.bfloat16) -> float:
        model.zero_grad()
        torch.cuda.synchronize()
        started = time.perf_counter()
        with torch.autocast("cuda", precision, enabled=precision is not None):
            loss = loss_of(module)
        loss.backward()
        torch.cuda.synchronize()
        return time.perf_counter() - started

    def gradients() -> torch.Tensor:
        return torch.cat([parameter.grad.flatten() for parameter in model.parameters()])

    step(model, None)
    exact, compiled = gradients(), torch.compile(model, mode=mode)
    first = step(compiled)
    error = ((gradients() - exact).norm() / exact.norm()).item()
    median = statistics.median(step(compiled) for _ in range(STEPS))
    loaded = {module.__name__.partition(".")[0] for name, module in sys.modules.items() if name.startswith("trit")}
    loaded |= {"triton"} if "libtriton" in Path("/proc/self/maps").read_text() else set()
    return {"first": first, "step": median, "error": error, "loaded": sorted(loaded)}


def _in_process(compiler: str, name: str, layers: int, mode: str) -> dict:
    prefix = ["-m", "tritium"] if compiler == "tritium" else []
    command = [sys.executable, *prefix, "-m", "benchmarks.models", name, f"--layers={layers}", "--modes", mode, "--one"]
    with tempfile.TemporaryDirectory() as cache:
        folders = {"TRITON_CACHE_DIR": f"{cache}/triton", "TORCHINDUCTOR_CACHE_DIR": f"{cache}/inductor"}
        done = subprocess.run(command, env=os.environ | folders, capture_output=True, text=True)
    if done.returncode:
        raise SystemExit(f"{name} failed with {compiler}:\n{done.stderr[-4000:]}")
    result = json.loads(done.stdout.splitlines()[-1])
    if result["loaded"] != [compiler]:
        raise SystemExit(f"the run with {compiler} loaded {result['loaded']}")
    return result


def main() -> None:
    parser = argparse.ArgumentParser(
        "benchmarks.models", description=__doc__, formatter_class=argparse.RawTextHelpFormatter
    )
    parser.add_argument("models", nargs="*", default=MODELS, help=f"any of {', '.join(MODELS)}")
    parser.add_argument("--layers", type=int, default=12)
    parser.add_argument("--modes", nargs="+", default=["default"])
    parser.add_argument("--one", action="store_true", help="measure in this process, and print JSON")
    flags = parser.parse_args()
    if unknown := set(flags.models) - set(MODELS):
        parser.error(f"unknown model {unknown.pop()}")
    if flags.one:
        print(json.dumps(_measure(flags.models[0], flags.layers, flags.modes[0])))
        return
    print(f"{'model':14}{'mode':17}{'compiler':9}{'first step, s':>15}{'step, ms':>10}{'gradient error':>16}")
    for name in flags.models:
        for mode in flags.modes:
            for compiler in ("tritium", "triton"):
                result = _in_process(compiler, name, flags.layers, mode)
                figures = f"{result['first']:15.1f}{result['step'] * 1000:10.2f}{result['error']:16.2e}"
                print(f"{name:14}{mode:17}{compiler:9}{figures}", flush=True)


if __name__ == "__main__":
    main()
