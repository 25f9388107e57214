"""`tl.extra`, where the language meets the vendors."""

import subprocess
import sys

import llvmlite.binding as llvm
import pytest

import tritium.language as tl
from tritium.backends.nvidia.toolchain import find_libdevice


def test_a_vendors_extras_answer_to_every_path():
    code = """
from triton.language.extra.cuda.libdevice import tanh
from triton.language.extra import cuda, libdevice
import triton.language as tl, tritium.backends.nvidia.language as home
assert tanh is libdevice.tanh is tl.extra.cuda.libdevice.tanh and cuda is home
assert not hasattr(tl.extra, "nobody")
"""
    subprocess.run([sys.executable, "-m", "tritium", "-c", code], check=True)


def test_every_libdevice_function_is_declared_as_the_library_defines_it():
    if (path := find_libdevice()) is None:
        pytest.skip("needs NVIDIA's libdevice")
    with open(path, "rb") as file:
        library = llvm.parse_bitcode(file.read())

    def spelling(type):
        return {"fp32": "float", "fp64": "double"}.get(type.name, f"i{type.primitive_bitwidth}")

    for name in tl.extra.libdevice.__all__:
        for operands, (symbol, result) in tl.extra.libdevice.overloads(name).items():
            defined = str(library.get_function(symbol).global_value_type)
            assert defined == f"{spelling(result)} ({', '.join(map(spelling, operands))})", symbol
