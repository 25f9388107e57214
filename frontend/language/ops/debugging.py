"""Printing and asserting, at compile time and at run time."""

from __future__ import annotations

from typing import Any

from tritium.ir.core import CompileError
from tritium.ir.tile import arith, tt
from tritium.language.context import builtin, current, emit_all
from tritium.language.ops.conversion import cast, constant, result, stretch_together, to_mask, to_tensor
from tritium.language.types import int1
from tritium.language.values import Operand, tensor


def is_interpreted() -> bool:
    return current().options.backend_name == "interpreter"


class StaticAssertionError(CompileError):
    """The condition of a `static_assert` is false."""


@builtin
def static_assert(cond: Any, msg: Any = "") -> None:
    """Stops the compilation unless a condition holds. The autotuner skips a configuration that fails.

    Args:
        cond: True or False, known at compile time.
        msg: Added to the error.

    Example:
        >>> BLOCK: tl.constexpr = 64
        >>> tl.static_assert(BLOCK % 16 == 0, "a block must hold whole vectors")
    """
    if isinstance(cond, tensor):
        if cond.constant is None:
            raise CompileError(
                "the condition of tl.static_assert is known only at run time",
                hint="compute it from constexpr values only, or use tl.device_assert",
            )
        cond = cond.constant
    if not isinstance(cond, bool):
        raise TypeError(f"the condition of tl.static_assert must be True or False, but is {cond!r}")
    if not cond:
        raise StaticAssertionError(f"static assertion failed: {msg}" if msg else "static assertion failed")


@builtin
def static_print(*values: Any, sep: str = " ", end: str = "\n", file: Any = None, flush: bool = False) -> None:
    """Python's `print`, while the kernel is compiled. A kernel that comes from the cache prints nothing.

    Args:
        *values: Anything. A tensor shows as its type.
        sep, end, file, flush: As in Python.

    Example:
        >>> tl.static_print("offsets are", tl.arange(0, 4))
        offsets are int32[4]
    """
    print(*values, sep=sep, end=end, file=file, flush=flush)


@builtin
def device_print(prefix: str, *args: Operand, hex: bool = False) -> None:
    """Prints one line for each element of each argument, with its program id and its index.

    Args:
        prefix: A compile-time string.
        *args: Tensors or numbers.
        hex: Show the bits of integers in hexadecimal, and floats exactly, as in `0x1.8p+1`.

    Example:
        >>> tl.device_print("i", tl.arange(5, 7))
        pid (0, 0, 0) idx (0) i: 5
        pid (0, 0, 0) idx (1) i: 6
    """
    if not isinstance(prefix, str):
        raise CompileError(f"the first argument must be a string, but got {prefix!r}", hint='write print("x", x)')
    if args:
        prefix = prefix.removesuffix(" ").removesuffix(":") + ": "
    if len(prefix) > 2 and not prefix.startswith(" "):
        prefix = " " + prefix
    values = [to_tensor(arg) for arg in args]
    signed = tuple(int(value.dtype.is_int_signed()) for value in values)
    emit_all(tt.Print(prefix, [value.handle for value in values], signed, bool(hex)))


@builtin
def device_assert(cond: Operand, msg: Any = "", mask: Operand | None = None) -> None:
    """Stops the kernel if a condition is false anywhere. It is compiled only with `debug`, or to interpret.

    Args:
        cond: A scalar or a tensor. Zero is false.
        msg: A compile-time string, which the error shows beside the line.
        mask: Where it is false, `cond` is not checked.

    Example:
        `p` points at the int32 numbers 0, 1, 2 and so on.

        >>> i = tl.arange(0, 4)
        >>> tl.device_assert(tl.load(p + i) < 3, "an index is too large", mask=i < 3)
    """
    cond = to_tensor(cond)
    if not (current().options.debug or is_interpreted()):
        return
    holds = cast(cond, int1)
    if mask is not None:
        holds, active = stretch_together([holds, mask])
        always = constant(True, int1, holds.shape)
        holds = result(arith.Select(to_mask(active, holds.shape).handle, holds.handle, always.handle), holds.type)
    require(holds, str(msg))


def require(holds: tensor, message: str) -> None:
    """Stops the kernel where `holds` is false, with or without `debug`."""
    op = tt.Assert(holds.handle, message)
    op.attrs["function"] = current().function_name
    emit_all(op)


@builtin
def debug_barrier() -> None:
    """Waits for all threads of the program, and orders their memory accesses.

    Loads and stores are in program order without it. It is for inline assembly, and for kernels that Triton runs too.

    Example:
        `p` points at the int32 numbers 0, 1, 2 and so on.

        >>> tl.store(p, 7)
        >>> tl.debug_barrier()
        >>> tl.load(p)
        int32: 7
    """
    emit_all(tt.Barrier())


def python_print(*args: Any, **keywords: Any) -> None:
    """`print` in a kernel: `device_print`, except that the interpreter shows whole arrays, as Python would."""
    if not is_interpreted():
        return device_print(*args, **keywords)
    labels, values = [""], []
    for position, arg in enumerate(args):
        labels[-1] += keywords.get("sep", " ") if position else ""
        if isinstance(arg, tensor):
            values.append(arg)
            labels.append("")
        else:
            labels[-1] += str(arg)
    labels[-1] += keywords.get("end", "\n")
    inspect("print", labels, values)


def inspect(kind: Any, labels: list[str], values: list[tensor]) -> None:
    signed = tuple(value.dtype.is_int_signed() for value in values)
    emit_all(tt.Inspect([value.handle for value in values], kind=kind, labels=tuple(labels), signed=signed))
