import os
import subprocess
import sys
from pathlib import Path

import pytest

ROOT = Path(__file__).parent.parent.parent


@pytest.mark.full
def test_the_example_runs_after_installing_from_a_git_url(tmp_path):
    """It downloads the dependencies, and installs the last commit."""
    subprocess.run([sys.executable, "-m", "venv", tmp_path], check=True)
    environment = {name: value for name, value in os.environ.items() if name != "PYTHONPATH"}
    subprocess.run([tmp_path / "bin/pip", "install", f"git+{ROOT.as_uri()}"], env=environment, check=True)
    example, environment["PATH"] = ROOT / "examples/softmax.py", ""
    flags = ["--target=cuda:90", "--emit=ptx", "--signature=*fp32, *fp32, i32, 1024"]
    subprocess.run([tmp_path / "bin/python", example], env=environment, cwd=tmp_path, check=True)
    ptx = subprocess.check_output([tmp_path / "bin/triton-translate", *flags, example], env=environment, cwd=tmp_path)
    assert b".entry softmax_rows" in ptx
