"""Upstream's tutorials, as test cases. They print their verdicts, so what they print is checked."""

import ast
import re
import runpy
from pathlib import Path

import pytest
import torch
import triton.testing

from tests.outside.plugin import settings

TUTORIALS = Path(settings.triton, "tutorials")


@pytest.fixture(autouse=True)
def scratch_folder(tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)
    if settings.no_sweeps:
        monkeypatch.setattr(triton.testing.Mark, "run", lambda *args, **kwargs: None)


@pytest.mark.parametrize("path", sorted(TUTORIALS.glob("0[1-8]-*.py")), ids=lambda path: path.stem)
def test_tutorial(path, capsys):
    runpy.run_path(str(path), run_name="__main__")
    printed = capsys.readouterr().out
    assert "❌" not in printed, printed
    assert all(float(error) < 1e-6 for error in re.findall(r"maximum difference .* is (\S+)", printed)), printed


@pytest.mark.parametrize("dtype", [torch.float16, torch.float8_e4m3fn], ids=str)
def test_persistent_matmul_kernels(dtype, capsys):
    """The script of tutorial 09 needs Proton and upstream's cuBLAS binding; its kernels and checks do not."""
    path = TUTORIALS / "09-persistent-matmul.py"
    tree = ast.parse(path.read_text())
    imports = {node: ast.unparse(node) for node in tree.body if isinstance(node, ast.Import | ast.If)}
    tree.body = [node for node in tree.body if not re.search(r"proton|libtriton", imports.get(node, ""))]
    names = {"__name__": "persistent_matmul", "cublas": None}
    exec(compile(tree, str(path), "exec"), names)
    # Its check against torch is the only one that reports to Proton.
    names["torch_matmul"] = lambda a, b: torch.matmul(a, b.T)
    names["validate"](2048, 2048, 512, dtype)
    printed = capsys.readouterr().out
    assert "✅" in printed and "❌" not in printed, printed
