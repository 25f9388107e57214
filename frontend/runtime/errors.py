"""Triton's names for the errors in `tritium.errors`."""

from tritium.errors import AssemblerError as PTXASError
from tritium.errors import AutotunerError, InterpreterError, OutOfResources, TritonError

__all__ = ["AutotunerError", "InterpreterError", "OutOfResources", "PTXASError", "TritonError"]
