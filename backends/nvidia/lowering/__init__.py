"""Lowering for NVIDIA: `lower(NvidiaThread(kernel, patterns, arch, num_warps))` gives a kernel's LLVM module."""

from tritium.backends.nvidia.lowering import angles, atomics, hints, inline_asm, integers
from tritium.backends.nvidia.lowering.thread import NvidiaThread
from tritium.ir.llvm import conversion
from tritium.ir.llvm.thread import lower

patterns = conversion.patterns + atomics.patterns + hints.patterns + inline_asm.patterns + integers.patterns
patterns += angles.patterns

__all__ = ["NvidiaThread", "lower", "patterns"]
