"""Sorting and flipping, from one primitive: exchanging the elements whose indices differ in one bit."""

from __future__ import annotations

from typing import Any

from tritium.language.context import builtin
from tritium.language.library.reductions import _elementwise_min, positions, xor_sum
from tritium.language.ops.arithmetic import compare, maximum, minimum, where
from tritium.language.ops.conversion import cast, constant, to_tensor
from tritium.language.ops.debugging import StaticAssertionError
from tritium.language.ops.folds import reduce
from tritium.language.ops.shapes import reshape
from tritium.language.ops.slicing import extract_slice, insert_slice
from tritium.language.types import dtype, get_int_dtype, int1
from tritium.language.values import Shape, axis_index, method, static_int, tensor


def _resized(shape: Shape, axis: int, *sizes: int) -> Shape:
    return (*shape[:axis], *sizes, *shape[axis + 1 :])


def _exchange(x: tensor, axis: int, stride: int) -> tensor:
    """Gives element `i ^ stride` of the integers `x` at `i`: the xor of a pair, xor one half, is the other half."""
    pairs = reshape(x, _resized(x.shape, axis, x.shape[axis] // (2 * stride), 2, stride))
    return reshape(pairs ^ xor_sum(pairs, axis + 1, keep_dims=True), x.shape)


def _bits(x: tensor) -> tensor:
    if x.dtype.is_ptr():
        raise TypeError("pointers cannot be sorted or flipped; do that to their offsets")
    return x if x.dtype.is_int() else cast(x, get_int_dtype(x.dtype.primitive_bitwidth, signed=True), bitcast=True)


def _fold_sign(bits: tensor) -> tensor:
    """Maps the bits of floats to integers in the same order, and back."""
    return bits ^ ((bits >> bits.dtype.int_bitwidth - 1) & bits.dtype.get_int_max_value())


def _to_keys(x: tensor, descending: bool) -> tensor:
    """Integers whose ascending order is the order asked for. A NaN counts as the largest value."""
    keys = _bits(x)
    if x.dtype.is_floating():
        keys = where(compare("ne", x, x), keys.dtype.get_int_max_value(), _fold_sign(keys))
    return ~keys if descending else keys


def _from_keys(keys: tensor, element: dtype, descending: bool) -> tensor:
    keys = ~keys if descending else keys
    return cast(_fold_sign(keys) if element.is_floating() else keys, element, bitcast=True)


def _merge(keys: tensor, axis: int, run: int) -> tensor:
    """Sorts each bitonic run of `run` keys: upwards and downwards in turn, which makes each two a bitonic run."""
    index = positions(keys.shape, axis)
    downwards = cast(index & run, int1)
    stride = run // 2
    while stride:
        partner = _exchange(keys, axis, stride)
        keys = where(cast(index & stride, int1) ^ downwards, maximum(keys, partner), minimum(keys, partner))
        stride //= 2
    return keys


def _power_of_two_above(size: int) -> int:
    return 1 << (size - 1).bit_length()


def _first(x: tensor, count: int, dim: int | None, descending: bool) -> tensor:
    """The first `count` elements of the sorted order, by a bitonic network that drops the others early."""
    axis = axis_index(-1 if dim is None else dim, len(x.shape))
    keys, origin = _to_keys(x, descending), (0,) * len(x.shape)
    size, kept = _power_of_two_above(x.shape[axis]), _power_of_two_above(count)
    if size != x.shape[axis]:
        last = constant(keys.dtype.get_int_max_value(), keys.dtype, _resized(x.shape, axis, size))
        keys = insert_slice(last, keys, origin)
    for level in range(1, kept.bit_length()):
        keys = _merge(keys, axis, 1 << level)
    while size > kept:
        size //= 2
        # The smaller of each pair, from a rising and a falling run, are the smallest of both, and a bitonic run.
        runs = reshape(keys, _resized(x.shape, axis, size // kept, 2, kept))
        keys = _merge(reshape(reduce(runs, axis + 1, _elementwise_min), _resized(x.shape, axis, size)), axis, kept)
    if kept != count:
        keys = extract_slice(keys, origin, _resized(x.shape, axis, count))
    return _from_keys(keys, x.dtype, descending)


def _length(x: tensor, dim: int | None) -> int:
    return to_tensor(x).shape[axis_index(-1 if dim is None else dim, len(x.shape))]


@method
def sort(x: tensor, dim: int | None = None, descending: bool = False) -> tensor:
    """Sorts along one dimension. A NaN counts as the largest value.

    Args:
        x: Integers or floats.
        dim: That dimension. The default is the last.
        descending: Put the largest first.

    Example:
        >>> tl.sort(tl.arange(0, 5) * 3 % 5, descending=True)
        int32[5]: [4 3 2 1 0]
    """
    return _first(x, _length(x, dim), dim, bool(descending))


@method
def topk(x: tensor, k: int, dim: int | None = None, descending: bool = True) -> tensor:
    """The largest elements along one dimension, largest first. A NaN counts as the largest value.

    Args:
        x: Integers or floats.
        k: How many, known at compile time.
        dim: That dimension. The default is the last.
        descending: If false, give the smallest, smallest first.

    Example:
        >>> tl.topk(tl.arange(0, 8) * 3 % 8, 2)
        int32[2]: [7 6]
    """
    count = static_int(k, "the k of tl.topk")
    if not 1 <= count <= _length(x, dim):
        # The autotuner then skips a block that is too small.
        raise StaticAssertionError(f"tl.topk cannot take {count} of {_length(x, dim)} elements")
    return _first(x, count, dim, bool(descending))


@builtin
def bitonic_merge(x: tensor, dim: int | None = None, descending: bool = False) -> tensor:
    """Sorts what is partly in order already, in fewer steps than `sort`.

    Args:
        x: A sequence that rises and then falls, or a rotation of one.
        dim: That dimension. The default is the last.
        descending: Put the largest first.

    Example:
        >>> tl.bitonic_merge(tl.cat(2 * tl.arange(0, 4), 7 - 2 * tl.arange(0, 4)))
        int32[8]: [0 1 2 3 4 5 6 7]
    """
    size = _length(x, dim)
    if size != _power_of_two_above(size):
        return sort(x, dim, descending)
    axis = axis_index(-1 if dim is None else dim, len(x.shape))
    return _from_keys(_merge(_to_keys(x, bool(descending)), axis, size), x.dtype, bool(descending))


@method
def flip(x: tensor, dim: int | None = None) -> Any:
    """Reverses along one dimension.

    Args:
        x: Integers or floats.
        dim: That dimension. The default is the last.

    Example:
        >>> tl.flip(tl.arange(0, 4))
        int32[4]: [3 2 1 0]
    """
    size, axis = _length(x, dim), axis_index(-1 if dim is None else dim, len(x.shape))
    if size != _power_of_two_above(size):
        rank = len(x.shape)
        return extract_slice(x, _resized((0,) * rank, axis, size - 1), x.shape, _resized((1,) * rank, axis, -1))
    bits = _bits(x)
    for level in range(size.bit_length() - 1):
        bits = _exchange(bits, axis, 1 << level)
    return cast(bits, x.dtype, bitcast=True)
