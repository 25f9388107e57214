import ctypes
import struct
import subprocess
import threading
from pathlib import Path

import pytest

from tritium import backends, testing
from tritium.backends import Call, Compilation, GPUTarget, Options, make_driver
from tritium.backends.launch import (
    Launch,
    Scalar,
    TensorMap,
    Workspace,
    argument,
    constant,
    own_parameters,
    pack,
    scalar_bytes,
)
from tritium.backends.nvidia import libcuda
from tritium.backends.nvidia.tests import stand_in
from tritium.errors import BackendError, OutOfResources


@pytest.fixture
def cuda(folder):
    with stand_in.installed(folder) as library:
        yield library


def load(types=(), parameters=None, device=0, image=b"code", **launch):
    compilation = Compilation("kernel", GPUTarget("cuda", 90, 32), Options(), tuple(types))
    compilation.launch = Launch("kernel", parameters or own_parameters(types), **{"threads": 128, **launch})
    return make_driver("cuda").load(compilation, {"cubin": image}, device)


def start(program, grid=(1, 1, 1), arguments=(), workspaces=(), stream=0):
    program.launch(Call(grid, arguments, workspaces, (), stream))


def test_an_executable_runs_without_python(tmp_path):
    """The program's own checks are in executable_test.cc."""
    folder, program = Path(backends.__file__).parent, tmp_path / "executable_test"
    source = Path(stand_in.__file__).with_name("executable_test.cc")
    stand_in.compile_with(source, f"-I{folder}/include", "-rdynamic", "-pthread", "-ldl", "-o", program)
    ran = subprocess.run([program], capture_output=True, text=True)
    assert (ran.returncode, ran.stderr) == (0, "")


def test_properties_have_the_headers_numbers(cuda):
    driver = make_driver("cuda")
    assert driver.get_current_target() == GPUTarget("cuda", 90, 32)
    assert driver.utils.get_device_properties(1) == {
        "max_threads_per_block": 1024,
        "warpSize": 32,
        "max_num_regs": 65536,
        "sm_clock_rate": 1980000,
        "multiprocessor_count": 132,
        "mem_clock_rate": 2619000,
        "mem_bus_width": 5120,
        "l2_cache_size": 50 << 20,
        "major": 9,
        "minor": 0,
        "max_shared_mem": 232448,
        "tensor_flops_per_clock": 4096,
        "scalar_flops_per_clock": 256,
    }
    peaks = (
        testing.get_dram_gbps(),
        testing.get_max_tensorcore_tflops("bfloat16"),
        testing.get_max_simd_tflops("float32"),
    )
    assert tuple(map(round, peaks)) == (3352, 1071, 67)  # An H100 SXM at its highest clock.
    program = load()
    assert (program.registers, program.spills, program.max_threads) == (80, 3, 768)


def test_scalars_are_packed_as_the_description_packs_them(cuda):
    cases = [("ptr", 2**40), ("i1", 1), ("i8", -3), ("i16", -300), ("i32", -(2**31)), ("i64", -(2**63))]
    cases += [(type, x) for type in ("f16", "bf16", "f32", "f64") for x in (0.1, -0.0, 65519.0, 65520.0, -1e300, 3)]
    types, values = zip(*cases, strict=True)
    cuda.parameter_sizes = list(map(scalar_bytes, types))
    start(load(types), arguments=values)
    assert cuda.launches[0].parameters == [pack(*case) for case in cases]


def test_launch_attributes(cuda):
    start(load(shared_bytes=200_000, cluster=(16, 1, 1), cooperative=True, dependent=True), (3, 5, 7), stream=99)
    (seen,) = cuda.launches
    assert (seen.grid, seen.threads, seen.shared_bytes, seen.stream) == ((48, 5, 7), 128, 200_000, 99)
    assert (seen.cluster, seen.cooperative, seen.dependent) == ((16, 1, 1), 1, 1)


def test_a_persistent_launch_fills_the_device_once(cuda):
    program = load(persistent=True)
    start(program, (100, 100, 1))
    start(program, (5, 3, 1))
    assert [seen.grid for seen in cuda.launches] == [(264, 1, 1), (15, 1, 1)]


def test_a_persistent_launch_leaves_out_a_few_blocks_if_that_adds_no_round(cuda):
    program, grids = load(persistent=True), [(32, 32, 1), (300, 1, 1), (265 * 9, 1, 1), (264 * 9, 1, 1)]
    for grid in grids:
        start(program, grid)
    expected = [Launch("kernel", (), persistent=True).blocks(grid, 264) for grid in grids]
    assert [seen.grid for seen in cuda.launches] == expected == [(size, 1, 1) for size in (256, 264, 240, 264)]


def test_a_tensor_map_is_encoded_innermost_first_and_only_when_it_changes(cuda):
    tile = TensorMap("f16", argument(0) - 32, (argument(1), constant(96)), (argument(2) * 2,), (128, 64), 128, "nan")
    program = load(["ptr", "i32", "i32"], (Scalar("i32", argument(1)), tile, Workspace(constant(64))))
    cuda.parameter_sizes = [4, 128, 8]
    before = cuda.variable("encodings").value
    for rows in (1000, 1000, 7, 1000):
        start(program, arguments=(4096, rows, 104), workspaces=[512])
    assert cuda.variable("encodings").value - before == 2
    _, encoded, workspace = cuda.launches[-1].parameters
    assert struct.unpack_from("<Q18I", encoded) == (
        4064,
        96,
        1000,
        0,
        0,
        0,
        208,
        0,
        0,
        0,
        64,
        128,
        0,
        0,
        0,
        2,
        1,
        128,
        1,
    )
    assert workspace == pack("ptr", 512)


def test_a_walk_over_pixels_is_encoded_innermost_first(cuda):
    shape, strides = tuple(map(constant, (2, 4, 5, 64))), tuple(map(constant, (2560, 640, 128)))
    pixels = TensorMap("f16", argument(0), shape, strides, (1, 1, 512, 64), 128, walk=((1, -1, 0), (2, -3, 4)))
    cuda.parameter_sizes = [128]
    start(load(["ptr"], (pixels,)), arguments=(4096,))
    (encoded,) = cuda.launches[-1].parameters
    assert struct.unpack_from("<2I", encoded, 44) == (64, 512)
    assert struct.unpack_from("<9b", encoded, 80) == (2, 1, 0, -3, -1, 0, 4, 0, 0)


def test_a_launch_uses_its_own_device_from_any_thread(cuda):
    driver, program = make_driver("cuda"), load(device=1)
    thread = threading.Thread(target=start, args=(program,))
    thread.start()
    thread.join()
    start(program)
    assert [seen.device for seen in cuda.launches] == [1, 1]
    assert driver.get_current_device() == 0


@pytest.mark.parametrize(
    "launch, text",
    [({"shared_bytes": 300_000}, "shared memory, Required: 300000"), ({"threads": 1024}, "threads, Required: 1024")],
)
def test_a_kernel_that_does_not_fit(cuda, launch, text):
    with pytest.raises(OutOfResources, match=text):
        load(**launch)


def test_the_drivers_log_explains_a_failed_load(cuda):
    with pytest.raises(BackendError, match="kernel cannot be loaded.*\nline 1: syntax error"):
        load(image=b"not code")


def test_memory_and_events_without_torch(cuda):
    driver, source, back = make_driver("cuda"), ctypes.c_int(42), ctypes.c_int()
    address, owner = driver.allocate(4, 0, 0)
    driver.copy(address, ctypes.addressof(source), 4, 0)
    driver.copy(ctypes.addressof(back), address, 4, 0)
    assert (back.value, driver.free_memory(0), cuda.variable("live_allocations").value) == (42, 1 << 20, 1)
    del owner
    assert driver.get_benchmarker()(lambda: None, warmup=0, rep=0) == 0.25
    assert cuda.variable("live_allocations").value == 0


def test_a_missing_driver_is_named(tmp_path):
    libcuda.library.cache_clear()
    with libcuda.switches.scope(), pytest.raises(BackendError, match="NVIDIA driver is not installed"):
        libcuda.switches.libcuda_path = str(tmp_path)
        libcuda.call("cuInit", 0)
