"""Runs every `tests/*.mlir`: `lit ir/tile/tests`, or through pytest or Bazel."""

import atexit
import os
import shlex
import sys
import tempfile

import lit.formats

config = globals()["config"]
root = os.path.dirname(os.path.abspath(__file__))

config.name = "tritium"
config.suffixes = [".mlir"]
config.excludes = ["python", "build"]
config.test_format = lit.formats.ShTest()
config.test_source_root = root

scratch = tempfile.TemporaryDirectory(prefix="tritium-lit-", dir=os.environ.get("TEST_TMPDIR"))
atexit.register(scratch.cleanup)
config.test_exec_root = scratch.name

search_path = [os.path.abspath(entry) for entry in os.environ.get("PYTHONPATH", "").split(os.pathsep) if entry]
config.environment["PYTHONPATH"] = os.pathsep.join([*search_path, os.path.join(root, "python")])
config.environment["TRITON_CACHE_DIR"] = os.path.join(scratch.name, "cache")

python = shlex.join([sys.executable, *(["-S"] if sys.flags.no_site else []), "-P", "-m"])
for tool, module in [
    ("triton-opt", "tritium.tools.opt"),
    ("triton-translate", "tritium.tools.translate"),
    ("filecheck", "filecheck"),
    ("FileCheck", "filecheck"),
]:
    config.substitutions.append((rf"(?<![\w./-]){tool}(?![\w./-])", f"{python} {module}"))
