"""`compile`, and the switches that watch or steer it."""

import re
from pathlib import Path

import numpy as np
import pytest

import tritium
import tritium.language as tl
from tritium import knobs
from tritium.backends import Plugin, registry
from tritium.backends.nvidia import toolchain, toolkit
from tritium.compiler import ASTSource
from tritium.compiler.errors import InternalError
from tritium.errors import BackendError, MissingTool
from tritium.ir.tile.passes import cse

ALIGNED = [["tt.divisibility", 16]]


@tritium.jit
def scale(out, x, n, BLOCK: tl.constexpr = 1024):
    offsets = tl.arange(0, BLOCK)
    row = tl.load(x + offsets, mask=offsets < n)
    tl.store(out + offsets, row * 3)


@pytest.fixture(autouse=True)
def folders(tmp_path):
    with knobs.cache.scope(), knobs.compilation.scope(), knobs.runtime.scope():
        for name in ("dir", "dump_dir", "override_dir"):
            setattr(knobs.cache, name, str(tmp_path / name))
        knobs.runtime.simulate = "cuda:80"
        yield


def build(target="cuda:80", **options):
    source = ASTSource(scale, {"out": "*fp32", "x": "*fp32", "n": "i32"}, attrs={(0,): ALIGNED, "x": ALIGNED})
    return tritium.compile(source, target, options)


def factor(kernel):
    out = np.zeros(1024, np.float32)
    kernel[(1,)](out, np.ones(1024, np.float32), 5)
    return out[0]


@pytest.mark.parametrize("stage", ["ttir", "ttgir"])
def test_an_ir_file_compiles_and_launches(tmp_path, stage):
    path = tmp_path / f"saved.{stage}"
    path.write_bytes(b"\xef\xbb\xbf" + build().asm[stage].replace("\n", "\r\n").encode())
    kernel = tritium.compile(path, "cuda:80")
    assert (kernel.name, factor(kernel)) == ("scale", 3)


def test_the_interpreters_ir_compiles_for_a_gpu(tmp_path):
    (tmp_path / "saved.ttir").write_text(build("interpreter").asm["ttir"])
    assert factor(tritium.compile(tmp_path / "saved.ttir", "cuda:80")) == 3


def test_a_missing_tool_fails_only_its_own_stage(monkeypatch):
    monkeypatch.setenv("TRITON_PTXAS_PATH", "/nowhere/ptxas")
    kernel = build()
    assert "cubin" in kernel.asm and factor(kernel) == 3
    with pytest.raises(MissingTool, match="ptxas"):
        kernel.asm["cubin"]


@pytest.mark.parametrize("target, text", [("cuda:91", "the choices are"), ("tpu", "unknown target 'tpu'")])
def test_a_bad_target(target, text):
    with pytest.raises(BackendError, match=text):
        build(target)


def test_a_dumped_stage_can_be_edited_and_overridden(tmp_path):
    knobs.compilation.dump_ir = True
    build()
    (ttir,) = tmp_path.glob("dump_dir/*/scale.ttir")
    assert {".ttir", ".ttgir", ".llir", ".ptx"} <= {path.suffix for path in ttir.parent.iterdir()}
    edited = tmp_path / "override_dir" / ttir.parent.name / ttir.name
    edited.parent.mkdir(parents=True)
    edited.write_text(ttir.read_text().replace("3.0", "7.0"))
    assert factor(build(ir_override=str(edited))) == 7
    knobs.compilation.override = True
    assert factor(build()) == 7
    knobs.compilation.override = knobs.compilation.dump_ir = False
    assert factor(build()) == 3


@pytest.mark.parametrize("stage", ["llir", "ptx", "cubin"])
@pytest.mark.parametrize("block, warps", [(32, 4), (1024, 16)], ids=["packed", "narrowed"])
@pytest.mark.parametrize("pack_programs", [True, False])
def test_an_override_is_launched_as_it_was_made(tmp_path, stage, block, warps, pack_programs):
    if stage == "cubin" and not toolkit.find_tool("ptxas"):
        pytest.skip("needs ptxas")
    source = ASTSource(scale, {"out": "*fp32", "x": "*fp32", "n": "i32"}, {"BLOCK": block})
    target = knobs.runtime.simulate = "cuda:100" if stage == "cubin" else "cuda:80"
    made = tritium.compile(source, target, {"num_warps": warps, "pack_programs": pack_programs})
    code, path = made.asm[stage], tmp_path / f"saved.{stage}"
    path.write_bytes(code if stage == "cubin" else code.encode())
    kernel = tritium.compile(source, target, {"num_warps": warps, "ir_override": str(path)})
    assert (kernel.launch.threads, len(kernel.launch.parameters)) == (made.launch.threads, len(made.launch.parameters))
    assert factor(kernel) == 3


def test_a_kernel_that_has_run_notices_an_override(tmp_path):
    kernel = tritium.jit(scale.fn)
    knobs.compilation.dump_ir = True
    assert factor(kernel) == 3
    (ttir,) = tmp_path.glob("dump_dir/*/scale.ttir")
    edited = tmp_path / "override_dir" / ttir.parent.name / ttir.name
    edited.parent.mkdir(parents=True)
    edited.write_text(ttir.read_text().replace("3.0", "7.0"))
    knobs.compilation.override = True
    assert factor(kernel) == 7
    knobs.compilation.override = False
    assert factor(kernel) == 3


@pytest.mark.parametrize("chosen, shown", [("1", True), ("scale", True), ("other", False), ("0", False)])
def test_dumps_of_passes_show_even_for_a_cached_kernel(capsys, chosen, shown):
    build()
    knobs.compilation.dump_passes = chosen
    build()
    assert ("IR Dump Before cse" in capsys.readouterr().err) == shown


def test_timing_lists_stages_and_passes(capsys):
    knobs.compilation.timing = True
    build()
    assert re.search(r"%  ttir\n.*%    inline\n(.|\n)*%  ptx\n", capsys.readouterr().err)


def test_locations_can_point_into_a_stage():
    knobs.compilation.use_ir_loc = "ttir"
    assert re.search(r'\.file\s+\d+ ".*scale.ttir"', build().asm["ptx"])


def test_line_information_can_be_left_out():
    assert ".loc" in build().asm["ptx"]
    knobs.compilation.disable_line_info = True
    assert not re.search(r"\.loc\s", build().asm["ptx"])


def test_debug_reaches_compile():
    knobs.runtime.debug = True
    assert build().metadata.debug


def test_a_switch_with_a_bad_value_is_named(monkeypatch):
    monkeypatch.setenv("TRITON_ALWAYS_COMPILE", "maybe")
    with pytest.raises(ValueError, match="TRITON_ALWAYS_COMPILE='maybe'"):
        build()


def test_an_internal_error_leaves_a_reproducer(monkeypatch):
    with (
        monkeypatch.context() as patch,
        pytest.raises(InternalError, match="^Tritium failed in the pass cse") as caught,
    ):
        patch.setattr(cse, "function", lambda module: 1 // 0)
        build(num_warps=2)
    path = Path(re.search(r"reproducer is in (\S+);", str(caught.value))[1])
    assert path.read_text().startswith('// target: cuda:80\n// options: {"num_warps": 2}\n')
    assert factor(tritium.compile(path, "cuda:80")) == 3
    path.unlink()


def test_a_fault_in_an_outside_backend_names_it_and_its_line(monkeypatch, tmp_path):
    (tmp_path / "vendor.py").write_text(
        "from tritium.backends import Backend, Options, Stage\n"
        "class Toy(Backend):\n"
        "    options_type = Options\n"
        "    def stages(self):\n"
        "        return [Stage('toy', lambda module, compilation: module.body.find())]\n"
    )
    monkeypatch.syspath_prepend(tmp_path)
    monkeypatch.setitem(registry._in_folders(), "toy", Plugin(1, "toy", "vendor:Toy", package="vendor"))
    knobs.compilation.reproducer_path = str(tmp_path / "again.ttir")
    with pytest.raises(InternalError, match=r"(?s)^The backend vendor failed in the toy stage.*vendor\.py:5,"):
        build("toy:faulty")


def test_a_reproducer_can_be_asked_for(tmp_path):
    knobs.compilation.reproducer_path = str(tmp_path / "again.ttir")
    build()
    assert factor(tritium.compile(tmp_path / "again.ttir", "cuda:80")) == 3


def test_explain_gives_each_lines_width_and_the_reason_for_a_narrow_one(capsys):
    @tritium.jit
    def gather(out, x, stride):
        row = tl.load(x + tl.arange(0, 1024) * stride)
        tl.store(out + tl.arange(0, 1024), row)

    knobs.compilation.explain = True
    gather.warmup(np.zeros(1, np.float32), np.zeros(1, np.float32), 2, grid=(1,))
    report = capsys.readouterr().err
    assert re.search(
        r"row = tl.load.*\n +load of 1024 f32 in vectors of 1 .*: the addresses are not known to be", report
    )
    assert re.search(r"tl.store.*\n(.*\n)? +store of 1024 f32 in vectors of \d", report)
    assert "registers" in report


def test_remarks_are_diagnostics(capsys):
    knobs.compilation.diagnostics = "warnings,remarks"
    build()
    assert re.search(r"test_switches.py:\d+:\d+: remark: load of 1024 f32", capsys.readouterr().err)


def test_a_vendors_switches_are_found_by_its_name(tmp_path):
    """Inductor sets this one when it has to match eager torch's rounding."""
    (tmp_path / "libdevice.bc").touch()
    with knobs.nvidia.scope():
        knobs.nvidia.libdevice_path = str(tmp_path / "libdevice.bc")
        assert toolchain.find_libdevice() == str(tmp_path / "libdevice.bc")
    assert "lld_path" in knobs.amd.knob_descriptors and not hasattr(knobs, "nobody")


def test_a_change_of_the_environment_is_noticed_after_a_refresh(monkeypatch):
    knobs.runtime.simulate = None
    out, x = np.zeros((2, 1024), np.float32)
    assert not scale[(1,)](out, x, 5).metadata.debug
    monkeypatch.setenv("TRITON_DEBUG", "1")
    knobs.refresh_knobs()
    assert scale[(1,)](out, x, 5).metadata.debug


def test_profilers_hear_of_compiling_and_loading():
    heard = []

    def listen(*, src, metadata, metadata_group, times, cache_hit):
        heard.append((cache_hit, [stage for stage, _ in times.lowering_stages], times.total > 0))

    knobs.compilation.listener = listen
    knobs.runtime.kernel_load_start_hook = lambda module, function, name, group, hash: heard.append(f"loading {name}")
    knobs.runtime.kernel_load_end_hook = lambda *_: heard.append("loaded")
    build()
    build()[(1,)](*np.zeros((2, 1024), np.float32), 5)
    assert heard == [(False, ["ttir", "ttgir", "llir", "ptx"], True), (True, [], True), "loading scale", "loaded"]


def test_sass_is_made_on_request_and_is_no_key():
    peer = Path(pytest.importorskip("triton").__file__).parent
    kernel = build()
    assert list(kernel.asm) == ["ttir", "ttgir", "llir", "ptx", "cubin"]
    with knobs.nvidia.scope():
        knobs.nvidia.nvdisasm_path = str(peer / "backends/nvidia/bin/nvdisasm")
        assert "STG.E.128" in kernel.asm["sass"]
