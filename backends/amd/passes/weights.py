"""Computes a costly weight once, and passes it through LDS to the threads whose rows it scales.

    %w = math.exp %x : 16x16                            %w = math.exp %x {pinned: one element for each thread}
    %y = arith.mulf %tile, (broadcast %w)      =>       %y = arith.mulf %tile, (broadcast %w)

Otherwise the weights take the layout of the tile, and each thread computes those of all its rows.
"""

from __future__ import annotations

from tritium.ir.core import Module, Value, register_pass
from tritium.ir.gpu import ttg
from tritium.ir.gpu.accesses.coalescing import blocked
from tritium.ir.tile import arith, math, tt

_COSTLY = (arith.DivF, math.Exp, math.Exp2)
_RUN = 8
"""The most neighbours of a row that a thread holds."""
_FEWEST_REPEATS = 16
"""Fewer cost less than the barriers of an exchange."""


@register_pass("amd-share-weights", takes=ttg.Phase.SELECTED)
def share_weights(module: Module) -> None:
    """In a kernel without products, whose borders between layouts no other pass weighs."""
    lanes, warps = ttg.KernelInfo.threads_at(module)
    ops = [] if any(module.body.find(ttg.MatrixProduct)) else list(module.body.walk())
    for op in ops:
        if isinstance(op, _COSTLY) and (weights := op.result.type).shape:
            held = min(weights.size, _largest_scaled(op.result) // (_RUN * lanes * warps))
            if held >= _FEWEST_REPEATS * max(1, weights.size // (lanes * warps)):
                ttg.PinnedLayout(blocked(weights.shape, weights.rank - 1, 1, lanes, warps)).attach(op)


def _largest_scaled(weights: Value) -> int:
    """The size of the largest tile along whose rows they are repeated, or 0."""
    values, largest = {weights}, 0
    pending = [weights]
    while pending:
        value = pending.pop()
        for user in value.users:
            if isinstance(user, tt.Broadcast) and value.type.shape[-1] == 1 and user.result.type.shape[-1] >= _RUN:
                largest = max(largest, user.result.type.size)
            elif user.is_elementwise or isinstance(user, tt.ExpandDims | tt.Reshape):
                pending += [result for result in user.results if result not in values]
                values.update(user.results)
    return largest
