"""What Triton 3.7 to 3.9 added round the language: options, switches, hooks and tools."""

import ast
import gc
import pickle
import re
import time
from concurrent.futures import ThreadPoolExecutor
from pathlib import Path

import numpy as np
import pytest
import torch

import tritium
import tritium.language as tl
from tritium import knobs
from tritium.backends.nvidia import toolkit
from tritium.cache import store
from tritium.compiler import ASTSource
from tritium.runtime import errors
from tritium.runtime.cache import RemoteCacheBackend, RemoteCacheManager, get_cache_manager
from tritium.tools import disasm, mxfp, ragged_tma
from tritium.tools.tensor_descriptor import TensorDescriptor


@pytest.fixture(params=["cpu", "cuda:90", "hip:gfx942"])
def target(request):
    with knobs.runtime.scope():
        knobs.runtime.simulate = None if request.param == "cpu" else request.param
        yield request.param


@pytest.fixture
def add():
    @tritium.jit
    def add(x, AMOUNT: tl.constexpr):
        where = x + tl.arange(0, 64)
        tl.store(where, tl.load(where) * 3 + AMOUNT)

    return add


def compiled(function, target, **options):
    return tritium.compile(ASTSource(function, {"x": "*fp32"}, {"AMOUNT": 1}), target, options)


def test_options_reach_the_code(add):
    assert compiled(add, "cuda:90", min_shared_mem=70000, clc=True, sched4reg=True).metadata.shared == 70000
    attributes = "amdgpu-sched-strategy=max-ilp, amdgpu-waves-per-eu=2"
    assert '"amdgpu-sched-strategy"="max-ilp"' in compiled(add, "hip:gfx942", llvm_fn_attrs=attributes).asm["llir"]
    modes = [compiled(add, "hip:gfx1100", wgp_cu_mode=mode).asm["amdgcn"] for mode in ("cu", "wgp")]
    assert [re.search(r"amdhsa_workgroup_processor_mode (\d)", text)[1] for text in modes] == ["0", "1"]
    with pytest.warns(UserWarning, match="no instrumentation mode 'consan'.*--sanitize"):
        compiled(add, "cpu", instrumentation_mode="consan")


def test_switches_reach_the_code(add):
    with knobs.amd.scope(), knobs.language.scope():
        assert re.fullmatch(r"([^,@]+@\d+,?)*", tritium.backends.make_backend("hip:gfx942").hash())  # as in version 1
        assert "buffer_load" in compiled(add, "hip:gfx942").asm["amdgcn"]
        assert "fma" in compiled(add, "cuda:90", enable_fp_fusion=True).asm["ptx"]
        knobs.amd.use_buffer_ops, knobs.language.force_disable_fp_fusion = False, True
        assert "buffer_load" not in compiled(add, "hip:gfx942").asm["amdgcn"]
        assert "fma" not in compiled(add, "cuda:90", enable_fp_fusion=True).asm["ptx"]


def test_misspellings_are_named(add):
    x = np.zeros(64, np.float32)
    with pytest.raises(TypeError, match="did you mean `num_warps`"):
        add[(1,)](x, 1, num_wraps=4)
    with pytest.raises(TypeError, match="missing argument `AMOUNT`; did you mean that by `amount`"):
        add[(1,)](x, amount=1)
    with knobs.runtime.scope(), pytest.warns(UserWarning, match="knobs.runtime.debgu.*did you mean `debug`"):
        knobs.runtime.debgu = True


def test_a_switch_can_follow_its_variable_again(monkeypatch):
    with knobs.redis.scope():
        knobs.redis.port = 1
        monkeypatch.setenv("TRITON_REDIS_PORT", "2")
        assert knobs.redis.knobs["port"] == 1
        knobs.redis.port = knobs.env
        assert knobs.redis.port == 2
        monkeypatch.undo()


@pytest.mark.skipif(not toolkit.find_tool("ptxas"), reason="needs ptxas")
def test_ptxas_has_a_path_and_a_version():
    assert knobs.nvidia.ptxas.path == toolkit.find_tool("ptxas")
    assert float(knobs.nvidia.ptxas_blackwell.version) >= 12


def test_a_stage_hook_changes_the_code_while_it_is_set(add, simulated_hopper):
    def hook(backend=None, stages=None, options=None, language=None, capability=None):
        if stages is None:
            return "fives", "fives"
        make = stages["ptx"]
        stages["ptx"] = lambda llir, metadata: make(llir, metadata).replace("0f40400000", "0f40A00000")

    results = []
    for knobs.runtime.add_stages_inspection_hook in (None, hook, None):
        add[(1,)](x := np.ones(64, np.float32), 1)
        results.append(x[0])
    assert results == [4, 6, 4]


def test_hooks_hear_of_compiling_tuning_and_unloading():
    heard = []
    gc.collect()  # Or the kernels of earlier tests are heard too.
    with knobs.runtime.scope(), knobs.autotuning.scope():
        knobs.runtime.jit_post_compile_hook = lambda fn, compile, **_: heard.append((fn.name, compile["num_stages"]))
        knobs.runtime.kernel_unload_hook = lambda module, function, name, group, hash: heard.append(name)
        knobs.autotuning.listener = lambda fn, key, configs_timings, cache_hit, **_: heard.append(
            (fn.__name__, key[0], len(configs_timings), cache_hit)
        )

        @tritium.autotune([tritium.Config({"BLOCK": block}) for block in (1, 2)], ["n"], warmup=1, rep=1)
        @tritium.jit
        def brief(x, n, BLOCK: tl.constexpr):
            tl.store(x + tl.arange(0, BLOCK), n)

        for _ in range(2):
            brief[(1,)](np.zeros(2, np.int32), 7)
        assert heard == [(brief.fn.__qualname__, 3)] * 2 + [("brief", 7, 2, False)]
        del brief
        gc.collect()
        assert heard.count("brief") == 2


def test_errors_and_kernels_have_the_fields_that_programs_read(add):
    @tritium.jit
    def outer(x):
        add(x, "text")

    with pytest.raises(tritium.CompilationError) as caught:
        outer[(1,)](np.ones(64, np.float32))
    error = pickle.loads(pickle.dumps(caught.value))
    assert error.src == add.src and ast.unparse(error.node) == "tl.load(where) * 3 + AMOUNT"
    assert [kind("why").error_message for kind in (errors.PTXASError, errors.AutotunerError)] == ["why"] * 2
    kernel = compiled(add, "cpu")
    assert kernel.kernel == kernel.asm["object"]
    with pytest.raises(AssertionError, match="contiguous"):
        TensorDescriptor(np.ones(64, np.float32), [8], [8], [8])
    with pytest.raises(RuntimeError, match="upstream Triton's"):
        add.preload('{"name": "add", "signature": {}, "constant_keys": [], "constant_vals": []}')


@pytest.mark.parametrize("setting", ["do_not_specialize", "do_not_specialize_on_alignment"])
def test_a_constexpr_cannot_be_kept_from_specializing(add, setting):
    add[(1,)](x := np.ones(64, np.float32), 1)  # The disk cache then has the code.
    with pytest.raises(tritium.CompilationError, match=r"(?s)`AMOUNT` is a tl.constexpr.*def add"):
        tritium.jit(add.fn, **{setting: ["AMOUNT"]})[(1,)](x, 1)


def test_a_hook_that_removes_itself_hides_no_other():
    chain, heard = knobs.HookChain(), []

    def once(word):
        chain.remove(once)

    for hook in (once, heard.append, heard.append):
        chain.add(hook)
    chain("first")
    assert heard == ["first"] and chain.calls == [heard.append]


def test_warming_up_on_other_threads(add):
    x, compilations = np.ones(64, np.float32), []
    with knobs.runtime.scope():
        knobs.runtime.jit_cache_hook = lambda **facts: compilations.append(facts)
        with ThreadPoolExecutor(2) as pool, tritium.AsyncCompileMode(pool):
            kernels = [add.warmup(x, amount, grid=(1,)) for amount in (1, 2, 1)]
        assert add[(1,)](x, 2) is kernels[1].result() and kernels[0].name == "add"
    assert len(compilations) == 2 and x[0] == 5
    with ThreadPoolExecutor(1) as pool:
        with tritium.AsyncCompileMode(pool, ignore_errors=True):
            add.warmup(x, "text", grid=(1,))
        with pytest.raises(tritium.CompilationError), tritium.AsyncCompileMode(pool):
            add.warmup(x, "text", grid=(1,))


def test_a_warm_up_keeps_the_switches_that_it_was_called_with(add, simulated_hopper):
    x = np.ones(64, np.float32)
    with ThreadPoolExecutor(1) as pool, tritium.AsyncCompileMode(pool):
        pool.submit(time.sleep, 0.2)  # The warm-up is still in the queue when its scope ends.
        with knobs.language.scope():
            knobs.language.force_disable_fp_fusion = True
            kernel = add.warmup(x, 1, grid=(1,))
    assert "fma" not in kernel.asm["ptx"]


def test_a_failed_warm_up_leaves_none_running(add):
    x = np.ones(64, np.float32)
    with ThreadPoolExecutor(1) as pool:
        with pytest.raises(tritium.CompilationError), tritium.AsyncCompileMode(pool):
            kernels = [add.warmup(x, amount, grid=(1,)) for amount in ("text", 1, 2)]
        assert all(kernel.future.done() for kernel in kernels)


@pytest.fixture
def service(tmp_path):
    class Service(RemoteCacheBackend):
        files, requests, is_down = {}, [], False

        def __init__(self, key):
            super().__init__(key)
            self.requests.append(key)
            if self.is_down:
                raise RuntimeError("no answer")

        def get(self, filenames):
            return {name: self.files[self.key, name] for name in filenames if (self.key, name) in self.files}

        def put(self, filename, data):
            self.files[self.key, filename] = data

    with knobs.cache.scope():
        knobs.cache.dir = str(tmp_path / "one")
        knobs.cache.manager_class, knobs.cache.remote_manager_class = RemoteCacheManager, Service
        yield Service


def test_machines_share_a_remote_cache(add, service, tmp_path):
    hits, manager = [], get_cache_manager("ab")
    manager.put_group("all", {"part": manager.put("text", "part")})
    with knobs.compilation.scope():
        knobs.compilation.listener = lambda cache_hit, **_: hits.append(cache_hit)
        for knobs.cache.dir in (str(tmp_path / "one"), str(tmp_path / "other")):
            compiled(add, "cpu")
    assert hits == [False, True]
    part = Path(get_cache_manager("ab").get_group("all")["part"])
    assert part.read_text() == "text" and part.is_relative_to(tmp_path / "other")


def test_a_service_hides_nothing_that_the_folder_has(service):
    with knobs.cache.scope():
        knobs.cache.manager_class = None
        path = get_cache_manager("ab").put("tuned", "results.json")
    assert get_cache_manager("ab").get_file("results.json") == path
    RemoteCacheManager("ab", dump=True).put("private", "kernel.ttir")
    assert not service.requests


def test_kernels_run_while_the_service_is_down(add, service):
    service.is_down = True
    with pytest.warns(UserWarning, match="remote cache failed.*no answer"):
        add[(1,)](x := np.ones(64, np.float32), 1)
    assert x[0] == 4 and len(service.requests) == 1


def test_copies_from_a_service_keep_to_the_bound(service, tmp_path):
    keys, content, knobs.cache.size = [f"{number:02}" for number in range(20)], bytes(2**17), 2**20
    for key in keys:
        store.save(key, "kernel", content)
    knobs.cache.dir = str(tmp_path / "other")
    assert all(store.load(key, "kernel") == content for key in keys)
    for folder in tmp_path / "one", tmp_path / "other":
        assert sum(path.stat().st_size for path in folder.rglob("*.tritium")) <= 2**20


def test_the_simulated_driver_is_the_only_active_one(simulated_hopper):
    active = {name: entry.driver for name, entry in tritium.backends.backends.items() if entry.driver.is_active()}
    assert active.keys() - {"cpu"} == {"nvidia"} and active["nvidia"]() is tritium.runtime.driver.active
    assert tritium.compiler.max_shared_mem(0) == 227 * 1024


@tritium.jit
def copy_block(source, out):
    tl.store(out + tl.arange(0, 8), source.load([0]))


def test_a_descriptor_rounds_to_tf32_when_asked(target):
    given = [0x3F801000, 0x3F803000, 0x3F801001, 0xBF800FFF, 0x7F7FFFFF, 0x7F800000, 0x7FFFFFFF, 0x00001800]
    rounded = [0x3F800000, 0x3F804000, 0x3F802000, 0xBF800000, 0x7F800000, 0x7F800000, 0x7FFFFFFF, 0x00002000]
    source = TensorDescriptor.from_tensor(torch.tensor(given, dtype=torch.uint32).view(torch.float32), [8])
    for source.round_f32_to_tf32 in (False, False, True, False):
        copy_block[(1,)](source, out := torch.empty(8))
        assert out.view(torch.uint32).tolist() == (rounded if source.round_f32_to_tf32 else given)


@tritium.jit
def move_slice(source, out, start, length, to, room):
    block = ragged_tma.load_ragged(source, start, length, [1, 0, 0], ragged_dim=1)
    ragged_tma.store_ragged(out, to, room, [0, 0, 0], block, ragged_dim=1)
    ragged_tma.atomic_add_ragged(out, to, room, [1, 2, 0], block, ragged_dim=-2)


def test_ragged_accesses_stay_in_their_slices(target):
    source, out = torch.randn(2, 40, 24), torch.ones(2, 40, 24)
    descriptors = [ragged_tma.create_ragged_descriptor(x, [1, 16, 32], ragged_dim=1) for x in (source, out)]
    move_slice[(1,)](*descriptors, 7, 5, 30, 9)
    expected = torch.ones(2, 40, 24)
    expected[0, 30:39] = 0
    expected[0, 30:35] = source[1, 7:12]
    expected[1, 32:37] += source[1, 7:12]
    assert torch.equal(out, expected)


def test_microscaling_formats_agree_with_ml_dtypes():
    import ml_dtypes

    numbers = torch.arange(-64, 65).reshape(3, 43) / 8
    narrow = mxfp.MXFP4Tensor(numbers)
    assert np.array_equal(narrow.data, numbers.numpy().astype(ml_dtypes.float4_e2m1fn).view(np.uint8))
    assert np.array_equal(narrow.to(torch.float32), narrow.data.numpy().view(ml_dtypes.float4_e2m1fn).astype("f4"))
    packed = narrow.to_packed_tensor(0)
    assert torch.equal(packed[0], narrow.data[0] + 16 * narrow.data[1]) and torch.equal(packed[1], narrow.data[2])
    assert torch.equal(narrow.unpack_packed_tensor(packed, 0, numbers.shape), narrow.data)
    codes = torch.arange(256).to(torch.uint8)
    scales = mxfp.fp8e8m0_to_float32(codes)
    np.testing.assert_array_equal(scales, codes.numpy().view(ml_dtypes.float8_e8m0fnu).astype("f4"))
    assert torch.equal(mxfp.MXScaleTensor(scales * 1.9).data, codes)
    assert set(mxfp.MXScaleTensor(size=999).random(0.5, 2).to(torch.float32).tolist()) == {0.5, 1, 2}


def test_machine_code_gets_its_schedule_and_labels(tmp_path):
    listing = """Function : spin
        /*0000*/   LDC R1, c[0x0][0x28] ;   /* 0x00000a00ff017b82 */
                                            /* 0x000e220000000800 */
        /*0010*/   @P0 BRA 0x10;            /* 0xfffffffc00fc7947 */
                                            /* 0x001fca000383ffff */"""
    tool = tmp_path / "cuobjdump"
    tool.write_text(f"#!/bin/sh\necho 'Cuda compilation tools, release 12.9'\necho '{listing}'\n")
    tool.chmod(0o755)
    with knobs.nvidia.scope():
        knobs.nvidia.cuobjdump = str(tool)
        text = disasm.get_sass(b"cubin")
    assert text == "Function:spin\n--:-:0:-:1\tLDC R1, c[0x0][0x28];\nLBB0:\n01:-:-:Y:5\t@P0 BRA LBB0;\n\n"


@pytest.mark.gpu
@pytest.mark.parametrize("dtype", [torch.float16, torch.float8_e4m3fn])
def test_the_vendors_product_and_the_graph_timers(dtype):
    a, b = (torch.randint(-2, 3, (rows, 64), device="cuda").to(dtype) for rows in (32, 48))
    c, d, blas = (
        torch.empty(32, 48, device="cuda").half(),
        torch.empty(32, 48, device="cuda").half(),
        tritium.testing.cublas(),
    )
    blas.matmul(a, b, c)
    blas.gemm(a, b, c, d, 2.0, 1.0)
    assert torch.equal(c, a.half() @ b.half().T) and torch.equal(d, 3 * c)
    assert tritium.testing.do_bench_cudagraph_proton(lambda: blas.matmul(a, b, c), rep=2) >= 0
    with tritium.testing.cuda_graph_without_gc(graph := torch.cuda.CUDAGraph()):
        assert not gc.isenabled()
        d.zero_()
    graph.replay()
    assert gc.isenabled() and not d.any()


@pytest.mark.skipif(not hasattr(torch, "float4_e2m1fn_x2"), reason="this torch has no block-scaled products")
@pytest.mark.parametrize(("kind", "bytes_in_a_row", "scales_in_a_row"), [("mxfp8", 512, 16), ("nvfp4", 256, 32)])
def test_torch_takes_the_vendors_block_scaled_products(kind, bytes_in_a_row, scales_in_a_row, monkeypatch):
    """Without a device, torch checks the types and the shapes, though only in the form that has no `out`."""
    scaled_mm = torch._scaled_mm
    monkeypatch.setattr(torch, "_scaled_mm", lambda *args, out, **kwargs: out.copy_(scaled_mm(*args, **kwargs)))
    a, b, *scales = (
        torch.empty(shape, dtype=torch.uint8, device="meta")
        for shape in [(128, bytes_in_a_row), (256, bytes_in_a_row), 128 * scales_in_a_row, 256 * scales_in_a_row]
    )
    out = torch.empty(128, 256, dtype=torch.half, device="meta")
    product = getattr(tritium.testing.cublas(), f"block_scaled_matmul_{kind}")
    product(a, b, out, *scales)
    with pytest.raises(RuntimeError, match="scal"):
        product(a, b, out, scales[0][:16], scales[1])
