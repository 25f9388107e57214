"""The reference interpreter: the definition of every tile op, in NumPy, on host memory.

It runs optimised and unoptimised IR alike, one program at a time, and checks the bounds of every access.
"""

from tritium.ir.tile.interpreter import accesses, control, elementwise, libdevice, output, tensors
from tritium.ir.tile.interpreter.grid import run
from tritium.ir.tile.interpreter.program import Program, Tracer

__all__ = ["Program", "Tracer", "accesses", "control", "elementwise", "libdevice", "output", "run", "tensors"]
