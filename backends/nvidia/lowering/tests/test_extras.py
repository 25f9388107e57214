"""`tl.extra.cuda`, libdevice, and libraries of the user's own."""

import numpy as np
import pytest

import tritium
import tritium.language as tl
from tritium.backends.nvidia import toolchain
from tritium.ir.llvm import bitcode
from tritium.language.extra import libdevice

pytestmark = pytest.mark.usefixtures("simulated_hopper")

needs_libdevice = pytest.mark.skipif(toolchain.find_libdevice() is None, reason="needs NVIDIA's libdevice")


@needs_libdevice
def test_libdevice_defines_every_overload_with_its_types():
    import llvmlite.binding as llvm

    with open(toolchain.find_libdevice(), "rb") as file:
        library = file.read()
    overloads = [(types, *rest) for name in dir(libdevice) for types, rest in libdevice.overloads(name).items()]
    module = llvm.parse_bitcode(bitcode.excerpt(library, frozenset(symbol for _, symbol, _ in overloads)))

    def spelled(type):
        return {tl.float32: "float", tl.float64: "double"}.get(type, f"i{type.primitive_bitwidth}")

    assert len(dir(libdevice)) >= 198
    for types, symbol, result in overloads:
        expected = f"{spelled(result)} ({', '.join(map(spelled, types))})"
        assert str(module.get_function(symbol).global_value_type) == expected, symbol


@tritium.jit
def ask_the_hardware(out):
    tl.extra.cuda.gdc_wait()
    started = tl.extra.cuda.globaltimer()
    tl.store(out + tl.arange(0, tl.extra.cuda.num_warps()), tl.extra.cuda.num_threads())
    tl.store(out + 2, tl.extra.cuda.smid())
    tl.store(out + 3, (tl.extra.cuda.globaltimer() >= started).to(tl.int32))
    tl.extra.cuda.gdc_launch_dependents()


def test_hardware_queries():
    out = np.full(4, -1, np.int32)
    kernel = ask_the_hardware[(1,)](out, num_warps=2)
    assert list(out) == [64, 64, 0, 1]
    assert "griddepcontrol.wait" in kernel.asm["ptx"]


@tl.core.extern
def times_three(x):
    return tl.extern_elementwise("", "", [x], {(tl.int32,): ("triple", tl.int32)}, True)


@tritium.jit
def multiply(x):
    where = x + tl.arange(0, 64)
    tl.store(where, times_three(tl.load(where)))


def test_a_library_of_the_users_own(tmp_path):
    library = tmp_path / "own.ll"
    library.write_text("define i32 @triple(i32 %x) {\n  %y = mul i32 %x, 3\n  ret i32 %y\n}\n")
    x = np.arange(64, dtype=np.int32)
    multiply[(1,)](x, extern_libs={"own": str(library)})
    np.testing.assert_array_equal(x, 3 * np.arange(64))
