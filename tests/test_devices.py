"""What the host decides about a launch holds on each kind of device: the CPU, each simulator, and a real GPU."""

import colorsys
import types

import pytest

import tritium
import tritium.language as tl
from tritium import Config, knobs
from tritium.backends.ascend.simulator.translation import find_tool
from tritium.runtime.tuning import snapshot
from tritium.tools.tensor_descriptor import TensorDescriptor

torch = pytest.importorskip("torch")

SIMULATED = [pytest.param(target, marks=pytest.mark.full) for target in ("cuda:90", "hip:gfx942", "npu:Ascend910B3")]
WARPS = [Config({}, num_warps=warps) for warps in (1, 2)]


@pytest.fixture(params=["cpu", *SIMULATED, pytest.param("cuda", marks=pytest.mark.gpu)])
def device(request):
    """torch's name for the place of the tensors."""
    if request.param.startswith("npu") and not find_tool("mlir-opt"):
        pytest.skip("needs mlir-opt")
    with knobs.runtime.scope():
        knobs.runtime.simulate = request.param if ":" in request.param else None
        yield "cpu" if ":" in request.param else request.param


def exported(tensor):
    return types.SimpleNamespace(__dlpack__=tensor.__dlpack__, __dlpack_device__=tensor.__dlpack_device__)


def test_dlpack_views_of_different_sizes_overlap(device):
    @tritium.jit
    def reverse(later, whole, steps):
        i = tl.arange(0, 512)
        for step in range(steps):
            tl.store(later + step * 512 + i, tl.load(whole + step * 512 + 511 - i) + 1)

    x = torch.arange(512, dtype=torch.int32, device=device).repeat(5)
    reverse[(1,)](exported(x[512:]), exported(x), 4)
    assert x[2048:].equal(x[:512] + 4)


@pytest.mark.parametrize("name", ["function_name", "inlined_at", "WARP_SZ"])
def test_a_name_that_an_assembler_reserves(device, name):
    @tritium.jit(repr=lambda _: name)
    def kernel(out):
        tl.store(out, 1)

    kernel[(1,)](out := torch.zeros(1, device=device))
    assert out.item() == 1


@tritium.jit
def one():
    return 1


@tritium.jit
def two():
    return 2


@tritium.constexpr_function
def imported():
    import colorsys

    return colorsys.number


lib = types.ModuleType("lib")


def test_what_a_kernel_read_changes(device, monkeypatch):
    def define():
        @tritium.jit
        def kernel(out, NAME: tl.constexpr):
            tl.store(out, getattr(lib, NAME)() + (imported() if NAME == "other" else 0))

        return kernel

    kept, out = define(), torch.zeros(1, device=device)
    for lib.helper, number, expected in [(one, 10, (1, 11)), (two, 10, (2, 11)), (one, 20, (1, 21))]:
        monkeypatch.setattr(colorsys, "number", number, raising=False)
        lib.other = one
        for kernel in (kept, kept, define()):  # The last has only the disk cache.
            for name, value in zip(("helper", "other"), expected, strict=True):
                kernel[(1,)](out, name)
                assert out.item() == value


@tritium.jit
def bump(x):
    pointers = x + tl.arange(0, 16)
    tl.store(pointers, tl.load(pointers) + 1)


def tuned(kernel, configs=WARPS, key=()):
    """Simulators run trials only for a timer of the user's. The first configuration wins."""
    return tritium.autotune(configs, key, do_bench=lambda trial, quantiles: trial() or trial() or 1.0)(kernel)


@pytest.mark.filterwarnings("ignore:bump is not tuned")
@pytest.mark.parametrize("size", [16, 1], ids=["within", "outside"])
@pytest.mark.parametrize("has_room", [True, False])
def test_tuning_on_a_view_of_a_pool(device, size, has_room, monkeypatch):
    monkeypatch.setattr(snapshot.Memory, "has_room_for", lambda *_: has_room)
    pool, kernel = torch.zeros(32, device=device), tuned(bump)
    kernel[(1,)](pool[4 : 4 + size])
    assert pool.tolist() == [0] * 4 + [1] * 16 + [0] * 12
    assert bool(kernel.configs_timings) == (has_room or size == 16)


def test_tuning_with_a_hook_that_shapes_a_descriptor(device):
    def shape(named):
        named["desc"].block_shape = [named["BLOCK"]]
        if named["BLOCK"] == 32:
            named["desc"].base.zero_()

    @tritium.jit
    def add(desc, BLOCK: tl.constexpr):
        desc.store([0], desc.load([0]) + 1)

    x = torch.ones(32, device=device)
    tuned(add, [Config({"BLOCK": block}, pre_hook=shape) for block in (16, 32)])[(1,)](
        TensorDescriptor.from_tensor(x, [4])
    )
    assert x.tolist() == [2] * 16 + [1] * 16


def test_tuning_through_a_table_of_pointers(device):
    @tritium.jit
    def mark(table, sums, BLOCK: tl.constexpr):
        tl.store(tl.load(table).to(tl.pointer_type(tl.float32)) + tl.program_id(0), BLOCK)

    sums = torch.zeros(8, device=device)
    kernel = tuned(mark, [Config({"BLOCK": block}) for block in (8, 2)])
    with pytest.warns(UserWarning, match="not tuned"):
        kernel[lambda meta: (16 // meta["BLOCK"],)](torch.tensor([sums.data_ptr()], device=device), sums)
    assert sums.tolist() == [8, 8, 0, 0, 0, 0, 0, 0]


def test_each_device_and_each_shape_of_a_keyed_tensor_has_a_choice(device):
    kernel = tuned(bump, key=["x"])
    with knobs.runtime.scope():
        knobs.runtime.simulate = "cuda:80"
        kernel[(1,)](torch.zeros(16))
    for size in (16, 16, 32):
        kernel[(1,)](torch.zeros(size, device=device))
    assert len(kernel.cache) == 3


def test_a_compiled_kernel_checks_types_and_constants(device):
    @tritium.jit
    def fill(out, SIZE: tl.constexpr):
        tl.store(out + tl.arange(0, SIZE), 1.0)

    out = torch.zeros(8, device=device)
    kernel = fill[(1,)](out, 4)
    for _ in range(2):  # The second launch may be a native one.
        kernel[(1,)](out, 4)
        with pytest.raises(TypeError, match="argument `out`"):
            kernel[(1,)](out.to(torch.int8), 4)
        with pytest.raises(ValueError, match="argument `SIZE`"):
            kernel[(1,)](out, 8)
    assert out.tolist() == [1] * 4 + [0] * 4


def test_autograd_sees_a_write(device):
    for _ in range(2):
        y = torch.zeros(16, device=device, requires_grad=True).sigmoid()
        bump[(1,)](y)
        with pytest.raises(RuntimeError, match="modified by an inplace operation"):
            y.sum().backward()


def test_a_tensor_that_is_not_its_bytes_is_refused(device):
    bump[(1,)](freed := torch.zeros(16, device=device))
    freed.untyped_storage().resize_(0)
    for x in (freed, torch.zeros(16, dtype=torch.complex64, device=device).conj().imag):
        with pytest.raises(ValueError, match="argument `x`"):
            bump[(1,)](x)


def test_scales_are_bytes_and_a_pointer_needs_only_an_address_and_a_type(device):
    x = torch.full((16,), 127, dtype=torch.uint8, device=device)
    bump[(1,)](x.view(torch.float8_e8m0fnu))
    bump[(1,)](types.SimpleNamespace(data_ptr=x.data_ptr, dtype=x.dtype, device=x.device, untyped_storage=object))
    assert x.tolist() == [129] * 16


def test_other_configurations_or_functions_tune_again(device):
    @tritium.jit
    def put(out, F: tl.constexpr):
        tl.store(out, F())

    kernel, out = tuned(put, list(WARPS)), torch.zeros(1, device=device)
    for function in (one, two, one):
        kernel[(1,)](out, function)
    assert len(kernel.cache) == 2
    kernel.configs = [Config({}, num_warps=warps) for warps in (4, 8)]
    kernel[(1,)](out, two)
    assert kernel.best_config.num_warps == 4 and out.item() == 2
