"""`language.standard`: the standard library, under the path at which libraries look for it."""

from tritium.language.library.formulas import _is_power_of_two, _log2, cdiv, sigmoid, softmax, swizzle2d
from tritium.language.library.reductions import (
    _argmax_combine_tie_break_left,
    _argmin_combine_tie_break_left,
    _elementwise_max,
    _elementwise_min,
    _or_combine,
    _prod_combine,
    _sum_combine,
    _xor_combine,
    argmax,
    argmin,
    cumprod,
    cumsum,
    max,
    min,
    reduce_or,
    sum,
    xor_sum,
)
from tritium.language.library.sorting import bitonic_merge, flip, sort, topk
from tritium.language.ops.creation import zeros, zeros_like
from tritium.language.ops.shapes import interleave, ravel, squeeze, unsqueeze

__all__ = [
    "_argmax_combine_tie_break_left", "_argmin_combine_tie_break_left", "_elementwise_max", "_elementwise_min",
    "_is_power_of_two", "_log2", "_or_combine", "_prod_combine", "_sum_combine", "_xor_combine", "argmax", "argmin",
    "bitonic_merge", "cdiv", "cumprod", "cumsum", "flip", "interleave", "max", "min", "ravel", "reduce_or",
    "sigmoid", "softmax", "sort", "squeeze", "sum", "swizzle2d", "topk", "unsqueeze", "xor_sum", "zeros",
    "zeros_like",
]  # fmt: skip
