"""Atomic accesses. Each takes an ordering (`sem`) and the set of threads that it synchronises with (`scope`)."""

from __future__ import annotations

from collections.abc import Callable
from typing import Any

from tritium.ir.core import Region
from tritium.ir.tile import scf, tt
from tritium.language.context import builtin, current, emit_all
from tritium.language.ops.arithmetic import compare, where
from tritium.language.ops.conversion import cast, constant, convert, result, to_mask, to_tensor
from tritium.language.ops.folds import reduce
from tritium.language.ops.memory import check_written_once, pointee, spread_pointer
from tritium.language.types import dtype, get_int_dtype, int1, int64, pointer_type
from tritium.language.values import Operand, method, one_of, tensor

_ORDERINGS = ("acquire", "release", "acq_rel", "relaxed")
_NANOSECONDS_PER_ATTEMPT = 200  # A round trip to the L2 cache of a GPU.

# The IR's kind for each category of element. A float's maximum and minimum are built from the integer ones.
_KINDS: dict[str, dict[str, Any]] = {
    "add": {"signed": "add", "unsigned": "add", "float": "fadd"},
    "max": {"signed": "max", "unsigned": "umax", "float": None},
    "min": {"signed": "min", "unsigned": "umin", "float": None},
    "and": {"signed": "and", "unsigned": "and"},
    "or": {"signed": "or", "unsigned": "or"},
    "xor": {"signed": "xor", "unsigned": "xor"},
    "xchg": {"signed": "exch", "unsigned": "exch", "float": "exch"},
}


def _ordering(sem: str | None, scope: str | None, allowed: tuple[str, ...] = _ORDERINGS) -> tuple[Any, Any]:
    default = "acq_rel" if "acq_rel" in allowed else allowed[0]
    return one_of("sem", sem or default, allowed), one_of("scope", scope or "gpu", ("gpu", "cta", "sys"))


def _bits(pointer: tensor, element: dtype, signed: bool = True) -> tuple[tensor, dtype]:
    """The same memory, seen as integers."""
    integer = get_int_dtype(element.primitive_bitwidth, signed)
    return cast(pointer, pointer_type(integer)), integer


def _narrowest(element: dtype) -> int:
    return 32 if element.is_fp8() else current().options.narrowest_atomic_bits


def _update(name: str, pointer: tensor, val: Operand, mask: Operand | None, sem: Any, scope: Any) -> tensor:
    element = pointee(f"atomic_{name}", pointer, writes=True)
    narrowest = 16 if name == "add" and element.is_floating() else _narrowest(element)
    if element.category not in _KINDS[name] or element.primitive_bitwidth < narrowest:
        raise TypeError(f"tl.atomic_{name} does not support {element}")
    check_written_once(pointer, mask, val)
    value = convert(val, element, pointer.shape)
    active = None if mask is None else to_mask(mask, pointer.shape)
    kind = _KINDS[name][element.category]
    if kind is None:
        return _float_extremum(name, pointer, value, active, sem, scope)
    op = tt.AtomicRMW(pointer.handle, value.handle, active.handle if active is not None else None, kind, sem, scope)
    return result(op, value.type)


def _float_extremum(name: str, pointer: tensor, value: tensor, mask: tensor | None, sem: Any, scope: Any) -> tensor:
    """As integers, floats without the sign bit are in order when signed, and those with it in reverse when unsigned.

    The sign bit decides, not a comparison with zero: -0.0 belongs to the second kind.
    """
    signed_pointer, signed = _bits(pointer, value.dtype)
    unsigned_pointer, _ = _bits(pointer, value.dtype, signed=False)
    bits = cast(value, signed, bitcast=True)
    negative = bits < 0
    masks = (~negative, negative) if mask is None else (~negative & mask, negative & mask)
    in_order = _update(name, signed_pointer, bits, masks[0], sem, scope)
    in_reverse = _update("min" if name == "max" else "max", unsigned_pointer, bits, masks[1], sem, scope)
    return cast(where(negative, in_reverse, in_order), value.dtype, bitcast=True)


_DESCRIPTION = """Atomically {effect}, and gives what memory held before.

Each element is one update. Those of one address, from this program or others, happen in any order.

Args:
    pointer: One pointer or a tensor of them, to {elements}.
    val: It is converted to the elements' type, and broadcast to the pointers.
    mask: Where it is false memory is not touched, and the result is unspecified.
    sem: How the program's other accesses are ordered round it. Whoever reads with "acquire" what an update with
        "release" wrote also sees all that the writer did before. "acq_rel", the default, is both. "relaxed" is
        neither, and the fastest: it suits a total that nothing reads until the kernel ends.
    scope: Whom it is atomic and ordered for: this program's threads with "cta", the device with "gpu", which is
        the default, and other devices and the host too with "sys".

Example:
    `p` points at the int32 numbers 0, 1, 2 and so on.

    >>> tl.atomic_{name}(p + 6, 3, sem="relaxed")
    int32: 6
    >>> tl.load(p + 6)
    int32: {outcome}
"""


def _define(name: str, effect: str, outcome: int) -> Callable[..., tensor]:
    def atomic(
        pointer: tensor, val: Operand, mask: Operand | None = None, sem: str | None = None, scope: str | None = None
    ) -> tensor:
        return _update(name, pointer, val, mask, *_ordering(sem, scope))

    atomic.__name__ = atomic.__qualname__ = f"atomic_{name}"
    elements = "integers or floats of 32 or 64 bits" if "float" in _KINDS[name] else "integers of 32 or 64 bits"
    elements += ", or 16-bit floats" if name == "add" else ""
    atomic.__doc__ = _DESCRIPTION.format(name=name, effect=effect, elements=elements, outcome=outcome)
    return method(atomic)


atomic_add = _define("add", "adds `val` to memory", outcome=9)
atomic_max = _define("max", "keeps the larger of memory and `val`", outcome=6)
atomic_min = _define("min", "keeps the smaller of memory and `val`", outcome=3)
atomic_and = _define("and", "ands `val` into memory", outcome=2)
atomic_or = _define("or", "ors `val` into memory", outcome=7)
atomic_xor = _define("xor", "xors `val` into memory", outcome=5)
atomic_xchg = _define("xchg", "writes `val`", outcome=3)


@method
def atomic_cas(pointer: tensor, cmp: Operand, val: Operand, sem: str | None = None, scope: str | None = None) -> tensor:
    """Atomically writes `val` where memory has the bits of `cmp`, and gives what memory held before.

    Args:
        pointer: One pointer or a tensor of them, to elements of 16, 32 or 64 bits.
        cmp: What memory must hold. Bits are compared, so -0.0 differs from 0.0, and a NaN may equal itself.
        val: What it then receives.
        sem, scope: As in `atomic_add`. To take a lock, repeat this with "acquire" until it gives `cmp`.

    Example:
        `p` points at the int32 numbers 0, 1, 2 and so on.

        >>> tl.atomic_cas(p + tl.arange(0, 4), 2, 9)
        int32[4]: [0 1 2 3]
        >>> tl.load(p + tl.arange(0, 4))
        int32[4]: [0 1 9 3]
    """
    element = pointee("atomic_cas", pointer, writes=True)
    if element.primitive_bitwidth < min(16, _narrowest(element)):
        raise TypeError(f"tl.atomic_cas needs elements of 16, 32 or 64 bits, but got {element}")
    check_written_once(pointer, cmp, val)
    expected, value = (convert(operand, element, pointer.shape) for operand in (cmp, val))
    return result(tt.AtomicCAS(pointer.handle, expected.handle, value.handle, *_ordering(sem, scope)), value.type)


@method
def atomic_load(
    pointer: tensor, mask: Operand | None = None, sem: str | None = None, scope: str | None = None
) -> tensor:
    """Reads memory atomically. It is an update that changes nothing, so the memory must be writable.

    Args:
        pointer: One pointer or a tensor of them, to elements of 32 or 64 bits.
        mask: Where it is false nothing is read, and the result is unspecified.
        sem: "acquire", the default, or "relaxed".
        scope: As in `atomic_add`.

    Example:
        `p` points at the int32 numbers 0, 1, 2 and so on.

        >>> tl.atomic_load(p + 5)
        int32: 5
    """
    element = pointee("atomic_load", pointer)
    if element.primitive_bitwidth < 32:
        raise TypeError(f"tl.atomic_load does not support {element}")
    ordering = _ordering(sem, scope, ("acquire", "relaxed"))
    return cast(
        _update("or", _bits(spread_pointer(pointer, mask), element)[0], 0, mask, *ordering), element, bitcast=True
    )


@method
def atomic_store(
    pointer: tensor, val: Operand, mask: Operand | None = None, sem: str | None = None, scope: str | None = None
) -> None:
    """Writes memory atomically.

    Args:
        pointer: One pointer or a tensor of them, to elements of 32 or 64 bits.
        val: It is converted to the elements' type, and broadcast to the pointers.
        mask: Where it is false nothing is written.
        sem: "release", the default, or "relaxed".
        scope: As in `atomic_add`.

    Example:
        `p` points at the int32 numbers 0, 1, 2 and so on.

        >>> tl.atomic_store(p, 7)
        >>> tl.load(p)
        int32: 7
    """
    _update("xchg", pointer, val, mask, *_ordering(sem, scope, ("release", "relaxed")))


@builtin
def _either(a: tensor, b: tensor) -> tensor:
    return a | b


@method
def atomic_poll(
    pointer: tensor,
    expected_value: Operand,
    sem: str | None = None,
    scope: str | None = None,
    timeout_ns: Operand | None = None,
) -> tensor:
    """Reads integers until each has had a value, and gives which of them did in time.

    The program that writes the value must be running too, which on a GPU holds only for a grid that fits at once.

    Args:
        pointer: One pointer or a tensor of them, to writable integers of 16 bits or more.
        expected_value: What to wait for. It is broadcast to the pointers.
        sem: "acquire", the default, or "relaxed".
        scope: As in `atomic_add`.
        timeout_ns: None waits for ever. No clock is read: each 200 ns allows one more attempt.

    Example:
        `p` points at the int32 numbers 0, 1, 2 and so on.

        >>> tl.atomic_poll(p + 3, 3), tl.atomic_poll(p + 3, 4, timeout_ns=1000)
        (int1: True, int1: False)
    """
    element = pointee("atomic_poll", pointer)
    if not element.is_int() or element.int_bitwidth < 16:
        raise TypeError(f"tl.atomic_poll needs pointers to integers of 16 bits or more, but got {pointer.type}")
    sem, scope = _ordering(sem, scope, ("acquire", "relaxed"))
    timeout = to_tensor(0 if timeout_ns is None else timeout_ns)
    if timeout.shape or not timeout.dtype.is_int() or (timeout.constant or 0) < 0:
        raise ValueError(f"timeout_ns must be one integer that is not negative, but is {timeout_ns!r}")
    pointer, builder = spread_pointer(pointer, to_tensor(expected_value)), current().builder
    expected, none = convert(expected_value, element, pointer.shape), constant(False, int1, pointer.shape)
    # Targets share no clock, so the timeout is a number of attempts, each of which takes at least this long.
    attempts = cast(timeout, int64) // _NANOSECONDS_PER_ATTEMPT
    state = [attempts.handle.type, none.handle.type]
    with builder.inside(Region(state)) as attempt:
        left, seen = tensor(attempt.args[0], int64), tensor(attempt.args[1], none.type)
        seen |= compare("eq", atomic_cas(pointer, expected, expected, sem, scope), expected)
        waits = reduce(~seen, None, _either) if pointer.shape else ~seen
        again = waits if timeout_ns is None else waits & (left > 0)
        emit_all(scf.Condition(again.handle, [left.handle, seen.handle]))
    with builder.inside(Region(state)) as retry:
        emit_all(scf.Yield([(tensor(retry.args[0], int64) - 1).handle, retry.args[1]]))
    return tensor(emit_all(scf.While([attempts.handle, none.handle], attempt, retry))[1], none.type)
