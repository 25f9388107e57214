"""Triton's name for an interpreted kernel, which libraries import to tell the two kinds apart."""

from tritium.runtime.jit import JITFunction


class InterpretedFunction(JITFunction):
    """Never made by `jit`: under `TRITON_INTERPRET=1` an ordinary kernel runs on the `interpreter` backend."""
