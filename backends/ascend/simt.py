"""Writes a kernel for the Ascend950's SIMT mode, which takes the TTIR of Triton 3.2."""

from __future__ import annotations

from tritium.ir.core import Module
from tritium.ir.core.printer import print_op


def write_module(module: Module) -> str:
    return print_op(module)
