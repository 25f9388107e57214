import gc
import subprocess
import sys

import pytest

from tritium.ir.core import CompileError
from tritium.ir.llvm.codegen import Machine, Program, generate_apart, is_llvm_20, parse_alone


def test_a_context_outlives_its_module_in_a_reference_cycle():
    order = []
    module, context = parse_alone("define void @f() { ret void }")
    for name, resource in (("module", module), ("context", context)):
        resource._dispose = lambda name=name: order.append(name)
    module.cycle = module
    del module, context, resource
    gc.collect()
    assert order == ["module", "context"]


def test_an_unfamiliar_code_generator_cannot_end_the_process():
    def assemble(shared):
        kernel = "define spir_kernel void @k() { store i32 1, ptr addrspace(3) @shared ret void }"
        return Program(f'target triple = "spirv64" @shared = {shared} {kernel}', Machine("spirv64", "")).assembly()

    assert "OpStore" in assemble("internal addrspace(3) global [64 x i8] undef")
    with pytest.raises(CompileError, match="LLVM cannot compile this kernel for spirv64"):
        assemble("external addrspace(3) global [0 x i8]")


def test_a_triple_that_llvm_lacks_is_named():
    with pytest.raises(CompileError, match="no code generator for the triple 'quark'"):
        Program("", Machine("quark", ""))


_MULTIPLES = """
define ptx_kernel void @multiples(ptr %out, i32 %base, i32 %stride) {
  %first = mul i32 %base, %stride
  store volatile i32 %first, ptr %out
  %next = add i32 %base, 2
  %second = mul i32 %next, %stride
  store volatile i32 %second, ptr %out
  ret void
}"""


@pytest.mark.skipif(is_llvm_20(), reason="LLVM 20 keeps its strength reduction")
def test_a_gpu_gets_no_strength_reduction_and_leaves_no_leak():
    program = f"""if True:
        import resource
        from tritium.ir.llvm.codegen import Machine, Program
        machine, peaks = Machine("nvptx64-nvidia-cuda", "sm_80"), []
        print(Program({_MULTIPLES!r}, machine).assembly())
        for _ in range(300):
            Program({_MULTIPLES!r}, machine).optimize()
            peaks.append(int(open("/proc/self/statm").read().split()[1]) * resource.getpagesize())
        print((peaks[-1] - peaks[100]) // 200)"""
    *ptx, leak = subprocess.check_output([sys.executable, "-c", program], text=True).split()
    assert sum(word.startswith(("mul.", "mad.")) for word in ptx) == 2 and int(leak) < 20_000


_AMPERE = Machine("nvptx64-nvidia-cuda", "sm_80")


def test_another_process_is_not_upset_by_paths_or_by_what_python_prints(tmp_path, monkeypatch):
    (tmp_path / "sitecustomize.py").write_text("import sys; print('hello'); print('beware', file=sys.stderr)")
    (tmp_path / "work").mkdir()
    (tmp_path / "work/llvmlite.py").write_text("raise SystemExit('a file of the working folder')")
    monkeypatch.chdir(tmp_path / "work")
    monkeypatch.setenv("PYTHONPATH", str(tmp_path))
    monkeypatch.setattr(sys, "path", ["", *sys.path, tmp_path, *(f"/{'long' * 50}/{n}" for n in range(700))])
    assert generate_apart("", _AMPERE, "assembly").startswith(b"//")
    with pytest.raises(CompileError, match="sm_80: LLVM rejected the module"):
        generate_apart("nonsense", _AMPERE, "assembly")


@pytest.mark.parametrize("host", [{"executable": ""}, {"executable": "/bin/true"}, {"frozen": True}])
def test_code_is_made_in_a_program_that_embeds_python(host, tmp_path, monkeypatch):
    for name, value in (host | {"prefix": str(tmp_path)}).items():
        monkeypatch.setattr(sys, name, value, raising=False)
    monkeypatch.delattr(subprocess, "run")
    assert generate_apart("", _AMPERE._replace(options=("-disable-cgp",)), "assembly").startswith(b"//")
