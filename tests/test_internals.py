"""What each project takes from upstream's runtime, used as that project uses it."""

import dataclasses
import subprocess
import sys
import types

import pytest
import torch

import tritium
import tritium.language as tl
from tritium import internals, knobs
from tritium.backends import GPUTarget
from tritium.runtime import jit


@pytest.fixture(autouse=True)
def attached():
    internals.attach()


@pytest.fixture
def fill():
    @tritium.jit
    def fill(x, value, BLOCK: tl.constexpr):
        tl.store(x + tl.arange(0, BLOCK), value)

    return fill


def stand_in(address):
    return types.SimpleNamespace(dtype=torch.int32, data_ptr=lambda: address, device=torch.device("cuda"))


def test_vllm_warms_up_once_for_each_key(fill, simulated_hopper):
    """It passes stand-ins for tensors, at the address 0 or, for a misaligned one, 1."""
    _, known, _, _, binder = fill.device_caches[tritium.runtime.driver.active.get_current_device()]
    calls = [dict(x=stand_in(at), value=value, BLOCK=4) for at in (0, 1) for value in (1, 2, 3, 16, 32, 2**40)]
    keys = [jit.compute_cache_key(known, *binder(**call, instrumentation_mode="")[1:]) for call in calls]
    kernels = [fill.warmup(**call, grid=(1,)) for call in calls]
    assert len(set(keys)) == len(set(kernels)) == len(set(zip(keys, kernels, strict=True))) == 8
    x = torch.zeros(5, dtype=torch.int32)
    assert fill[(1,)](x, 48, 4) is kernels[3] and fill[(1,)](x[1:], 7, 4) is kernels[7]


def test_helion_compiles_ahead_of_the_launch(fill):
    x, hits = torch.zeros(4), []
    kernels, known, target, backend, binder = fill.device_caches[x.device]
    keywords = {"BLOCK": 4, "num_warps": 2, "debug": False}
    bound, specialization, options = binder(x, 2.0, **keywords)
    assert kernels.get(jit.compute_cache_key(known, specialization, options)) is None
    options, *parts = fill._pack_args(backend, keywords, bound, specialization, options)
    with knobs.compilation.scope():
        knobs.compilation.listener = lambda cache_hit, **_: hits.append(cache_hit)
        fill.compile(fill.ASTSource(fill, *parts), target=target, options=options.__dict__)
        for forget in (kernels.clear, fill.device_caches.clear, lambda: None):
            fill[(1,)](x, 2.0, BLOCK=4, num_warps=2)
            forget()
    assert hits == [False, True, True, True] and x[3] == 2


def test_helion_times_and_sizes_its_candidates():
    from tritium.backends.amd.compiler import get_min_dot_size
    from tritium.backends.nvidia.compiler import CUDAOptions, min_dot_size

    active = tritium.runtime.driver.active
    start, end = (active.get_device_interface().Event(enable_timing=True) for _ in range(2))
    start.record()
    active.clear_cache(active.get_empty_cache_for_benchmark())
    end.record()
    active.get_device_interface().synchronize()
    assert start.elapsed_time(end) > 0
    assert tritium.testing._summarize_statistics([3.0, 1.0, 2.0], None, "median") == 2
    assert [min_dot_size(GPUTarget("cuda", 90, 32))(x, x)[2] for x in (tl.int8, tl.float16, tl.float32)] == [32, 16, 8]
    assert get_min_dot_size(GPUTarget("hip", "gfx942", 64))(tl.int8, tl.int8) == (1, 1, 1)
    assert {"maxnreg", "ptx_options"} <= {field.name for field in dataclasses.fields(CUDAOptions)}


@tl.core.builtin
def stop(message, _semantic=None):
    _semantic.builder.create_assert(_semantic.to_tensor(False).handle, tl.constexpr(message).value)


def test_helion_stops_a_kernel_without_debug():
    @tritium.jit
    def checked(n):
        if n > 5:
            stop("too many")

    checked[(1,)](3)
    with pytest.raises(Exception, match="too many"):
        checked[(1,)](7)


def test_unsloth_relaunches_and_asks_for_the_tools(fill):
    from tritium.backends.nvidia import compiler, driver, toolkit

    x = torch.zeros(4)
    kernel = fill[(1,)](x, 2.0, 4)
    kernel.run(1, 1, 1, 0, kernel.function, kernel.packed_metadata, None, None, None, x, 5.0, 4)
    assert x[3] == 5 and callable(driver.libcuda_dirs)
    assert [compiler.ptx_get_version(version) for version in ("12.4", "12.8", "13.2")] == [84, 87, 92]
    if toolkit.find_tool("ptxas"):
        assert compiler.get_ptxas(100) == knobs.nvidia.ptxas_blackwell


def test_triton_kernels_places_a_generated_kernel_at_its_template(fill):
    fill._unsafe_update_src("def fill(x, value, BLOCK: tl.constexpr):\n    unknown")
    fill.def_file_line_number, fill.def_file_col_number = 500, 1
    with pytest.raises(tritium.CompilationError, match=r"test_internals.py:501:5: error"):
        fill[(1,)](torch.zeros(4), 2.0, 4)
    assert not fill.is_gluon() and fill.starting_line_number == 500


def test_a_library_declares_switches_and_keys_its_constexpr_functions(monkeypatch):
    class library_knobs(knobs.base_knobs):
        name, warps = knobs.env_str("LIBRARY_NAME", "plain"), knobs.env_int("LIBRARY_WARPS", 4)
        fast, path = knobs.env_bool("LIBRARY_FAST", True), knobs.env_opt_str("LIBRARY_PATH")

    @tl.constexpr_function
    def once(n):
        return n

    @tl.constexpr_function
    def twice(n):
        return 2 * n

    monkeypatch.setenv("LIBRARY_WARPS", "8")
    assert library_knobs().knobs == {"name": "plain", "warps": 8, "fast": True, "path": None}
    assert once.cache_key == once.cache_key != twice.cache_key


def test_tritium_itself_does_without_the_layer(tmp_path):
    code = """
import sys, numpy, tritium
@tritium.jit
def nothing(x): pass
nothing[(1,)](numpy.zeros(1))
assert not [name for name in sys.modules if name.startswith("tritium") and "internals" in name]
"""
    (tmp_path / "plain.py").write_text(code)
    subprocess.run([sys.executable, tmp_path / "plain.py"], check=True)
