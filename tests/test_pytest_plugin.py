"""A user's suite, written for Triton and a GPU, under a real pytest."""

import os
import re
import subprocess
import sys

import pytest

KERNELS = """
import triton
import triton.language as tl


@triton.jit
def scale(out, x, n, stride, BLOCK: tl.constexpr):
    i = tl.program_id(0) * BLOCK + tl.arange(0, BLOCK)
    tl.store(out + i * stride, 2 * tl.load(x + i, i < n), i < n)


@triton.jit
def set_through(table):
    tl.store(tl.load(table).to(tl.pointer_type(tl.float32)), 3.0)


@triton.jit
def add_up(out):
    tl.store(out, tl.load(out) + 1)
"""

SUITE = """
import numpy as np
import pytest
import triton
from kernels import add_up, scale, set_through


def test_wild():
    scale[(1,)](np.zeros(8, np.float32), np.ones(8, np.float32), 8, 1 << 27, BLOCK=8)


def test_right(tritium_target):
    out = np.zeros(8, np.float32)
    compiled = scale[(1,)](out, np.ones(8, np.float32), 8, 1, BLOCK=8)
    assert out.tolist() == [2] * 8
    assert str(compiled.metadata.target) == tritium_target.replace("sanitizer", "interpreter")


@pytest.mark.parametrize("shift", [0, 1 << 40])
def test_table(shift):
    out = np.zeros(1, np.float32)
    set_through[(1,)](np.array([out.ctypes.data + shift]))
    assert out[0] == 3


def test_racy():
    add_up[(2,)](np.zeros(1, np.float32))
"""

SCRIPT = """
import concurrent.futures
import torch
import triton
from kernels import scale

assert torch.cuda.is_available()
facts = torch.cuda.get_device_properties(torch.cuda.current_device())
print(torch.cuda.get_device_capability(), facts.multi_processor_count > 0, torch.version.hip is not None)


def doubled(x):
    assert x.is_cuda and x.device == torch.device("cuda:0") and x.get_device() == 0
    out = torch.empty(x.shape, device=x.device)
    with torch.cuda.device(x.device):
        scale[(1,)](out, x.contiguous(), x.numel(), 1, BLOCK=8)
    return out


class Double(torch.autograd.Function):
    forward = staticmethod(lambda context, x: doubled(x))
    backward = staticmethod(lambda context, gradient: doubled(gradient))


x = torch.randn(6, device="cuda", generator=torch.Generator("cuda"), requires_grad=True)
Double.apply(x).sum().backward()
torch.cuda.synchronize()
assert x.grad.is_cuda and x.grad.tolist() == [2] * 6

host = torch.ones(2, 3)
layer = torch.nn.Linear(3, 3).cuda()
with torch.device("cuda"):
    default = torch.ones(6)
for y in (host.cuda(), host.to("cuda", torch.float32), host.to(x)[:, 1:] + 1, layer(host.cuda()).detach(), default):
    torch.testing.assert_close(doubled(y), 2 * y)
    assert not y.cpu().is_cuda and y.cpu().data_ptr() != y.data_ptr()
assert layer.weight.is_cuda and not host.is_cuda and host.device.type == "cpu"
assert host.type_as(x).is_cuda and torch.nn.Linear(3, 3).to(device=x.device, dtype=torch.half).weight.is_cuda
assert torch.cuda.current_stream().record_event().query() and torch.accelerator.current_accelerator().type == "cuda"
torch.save(host, "saved.pt")
assert torch.load("saved.pt", map_location="cuda").is_cuda and not torch.load("saved.pt").is_cuda
with torch.autocast("cuda"):
    assert layer(host.cuda()).dtype == torch.half

rows, bias = torch.randn(4096, 2, device="cuda").half(), torch.zeros(2, device="cuda").half().requires_grad_()
torch.nn.functional.layer_norm(rows, (2,), bias=bias).sum().backward()
assert bias.grad.tolist() == [4096] * 2
torch.testing.assert_close(torch.mm(rows.T, rows, out_dtype=torch.float32), rows.T.float() @ rows.float())
assert triton.testing.do_bench_cudagraph(lambda: doubled(default), rep=1) > 0
with concurrent.futures.ThreadPoolExecutor() as pool:
    assert pool.submit(lambda: doubled(torch.ones(6, device="cuda")).tolist()).result() == [2] * 6
print("done")
"""


@pytest.fixture
def python(tmp_path):
    for name, text in {"kernels": KERNELS, "test_suite": SUITE, "script": SCRIPT}.items():
        (tmp_path / f"{name}.py").write_text(text)
    environment = {**os.environ, "PYTEST_DISABLE_PLUGIN_AUTOLOAD": "1"}
    settings = {"cwd": tmp_path, "env": environment, "stdout": subprocess.PIPE, "stderr": subprocess.STDOUT}
    return lambda *args: subprocess.run([sys.executable, *args], text=True, timeout=240, **settings).stdout


def run_pytest(python, *options):
    return python("-m", "pytest", "-p", "tritium.pytest_plugin", "-v", *options)


def test_each_test_runs_on_each_target(python):
    shown = run_pytest(python, "--tritium-target", "cpu,cuda:90", "--tritium-target=hip:gfx942", "--tritium-sanitize")
    outcomes = dict(re.findall(r"^test_suite.py::(\S+) (\w+)", shown, re.MULTILINE))
    for target in ("cpu", "cuda:90", "hip:gfx942", "sanitizer"):
        assert outcomes[f"test_wild[{target}]"] == "FAILED", shown
        assert outcomes[f"test_right[{target}]"] == "PASSED", shown
        assert [outcomes[f"test_table[{case}]"] for case in (f"{target}-0", f"{target}-{1 << 40}")] == [
            "PASSED",
            "FAILED",
        ]
    assert "launcher/" not in shown.partition("_ test_racy[sanitizer] _")[2].partition("SanitizerError")[0]
    assert outcomes["test_racy[cpu]"] == "PASSED" and outcomes["test_racy[sanitizer]"] == "FAILED"
    assert re.search(r"(?s)_ test_wild\[cpu\] _.*?kernels.py:9:5: error: out-of-bounds store of out", shown)
    assert re.search(r"(?s)_ test_table\[cpu-\d+\] _.*?kernels.py:14:5: error: out-of-bounds store at", shown)


def test_a_bad_target_is_named(python):
    assert "unknown target 'cdua'" in run_pytest(python, "--tritium-target", "cdua:90")


@pytest.mark.parametrize(
    ("target", "facts"),
    [("cuda:90", "(9, 0) True False"), pytest.param("hip:gfx942", "(9, 4) True True", marks=pytest.mark.full)],
)
def test_a_script_for_cuda_runs_unedited(python, target, facts):
    pytest.importorskip("torch")
    assert python("-m", "tritium", "--simulate", target, "script.py") == f"{facts}\ndone\n"


@pytest.mark.full
def test_a_script_for_cuda_may_use_torch_compile(python):
    pytest.importorskip("torch")
    gate = "torch.compile(lambda x: x[..., : x.shape[-1] // 2] * 3, dynamic=True, fullgraph=True)"
    code = f"import torch; y = {gate}(torch.ones(4, device='cuda')); print(y.is_cuda, y.tolist())"
    assert python("-m", "tritium", "--simulate", "cuda:90", "-c", code) == "True [3.0, 3.0]\n"


def test_no_cuda_is_pretended_for_a_target_without_a_driver(monkeypatch):
    pytest.importorskip("torch")
    from tritium import knobs, pretend_cuda
    from tritium.backends import Plugin, registry

    plugin = Plugin(1, "toy", "tritium.backends.interpreter.compiler:InterpreterBackend")
    monkeypatch.setitem(registry._in_folders(), "toy", plugin)
    with knobs.runtime.scope():
        knobs.runtime.simulate = "toy"
        assert not pretend_cuda.target_is_for_cuda()
