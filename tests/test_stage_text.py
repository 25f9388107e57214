"""A stage that is written to a file and compiled from there gives the code that it would have given in memory."""

import pytest

from benchmarks.compilers import compile_launch
from benchmarks.workloads import WORKLOADS
from tritium.backends import make_backend
from tritium.compiler import IRSource
from tritium.compiler.compiler import compile_source

CASES = [
    pytest.param(target, name, marks=() if name == "matmul_4096" else pytest.mark.full)
    for target in ("cuda:90", "cuda:80", "hip:gfx942", "npu:Ascend910B3", "cpu")
    for name in WORKLOADS["small"]
]


@pytest.mark.parametrize(("target", "name"), CASES)
def test_every_ir_stage_reads_back(target, name):
    workload, backend = WORKLOADS["small"][name], make_backend(target)
    launch = workload.launches(workload.configs()[0])[0]
    kernel = compile_launch("tritium", launch, workload.tensors(), target)
    code = next(stage.name for stage in backend.stages() if stage.form == "text")
    for stage in (stage.name for stage in backend.stages() if stage.form == "ir"):
        source = IRSource(f"kernel.{stage}", kernel.asm[stage].encode())
        again = compile_source(source, backend, kernel.compilation.options)
        assert (again.asm[stage], again.launch) == (kernel.asm[stage], kernel.launch)
        assert again.asm[code].count("\n") == kernel.asm[code].count("\n")
