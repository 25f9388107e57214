"""The chips' own conversions between f32 and 8-bit floats, which work on pairs."""

from __future__ import annotations

from tritium.ir import core
from tritium.ir.llvm.patterns import Registers
from tritium.ir.llvm.thread import Thread
from tritium.ir.llvm.types import F32, I1, I8, I32, vector
from tritium.ir.llvm.values import Value

_LARGEST = {core.f8e4m3fn: 448.0, core.f8e4m3fnuz: 240.0, core.f8e5m2: 57344.0, core.f8e5m2fnuz: 57344.0}


def _in_fours(values: Registers) -> list[Registers]:
    padded = values + values[:1] * (-len(values) % 4)
    return [padded[start : start + 4] for start in range(0, len(padded), 4)]


def widen(thread: Thread, values: Registers, name: str) -> Registers:
    results = []
    for four in _in_fours(values):
        (word,) = thread.repack(four, I32)
        for high in (0, 1):
            pair = thread.call(
                f"llvm.amdgcn.cvt.pk.f32.{name}", vector(F32, 2), word, thread.constant(I1, high), pure=True
            )
            results += thread.unpack(pair)
    return results[: len(values)]


def narrow(thread: Thread, values: Registers, target: core.FloatType, name: str) -> Registers:
    def saturate(x: Value) -> Value:
        """The instruction overflows to NaN or infinity, and the median drops a NaN."""
        limits = (thread.constant(F32, sign * _LARGEST[target]) for sign in (-1, 1))
        return x.ne(x).select(x, thread.call("llvm.amdgcn.fmed3.f32", F32, x, *limits, pure=True))

    results = []
    for four in _in_fours(thread.map(saturate, values)):
        word = thread.undefined(I32)
        for high in (0, 1):
            arguments = *four[2 * high : 2 * high + 2], word, thread.constant(I1, high)
            word = thread.call(f"llvm.amdgcn.cvt.pk.{name}.f32", I32, *arguments, pure=True)
        results += thread.repack([word], I8)
    return results[: len(values)]
