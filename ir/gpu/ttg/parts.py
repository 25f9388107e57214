"""The ops by which blocks share a program: each does a piece of its tile, or a part of its loop.

To share loops, a block takes turns, which the backend deals out. Each program has one *owner*, which does the first
part of its loop and all that follows the loop. Any other blocks that do a part are its *helpers*.
"""

from __future__ import annotations

from collections.abc import Sequence

from tritium.ir.core import Effect, Op, Type, Value, f32, i1, i32
from tritium.ir.gpu.ttg.constraints import Constrained, Constraints


class Piece(Op, name="ttg.piece"):
    """This block's number among the `count` that are started for each program. Program ids still count programs."""

    count: int

    def infer(self) -> Sequence[Type]:
        return [i32]


class Turns(Op, name="ttg.turns"):
    """How many this block has, and the three sizes of the launch's grid."""

    def infer(self) -> Sequence[Type]:
        return [i32] * 4


class ProgramOf(Op, name="ttg.program_of"):
    """The three ids of the program that this block works on in a turn."""

    turn: Value

    def infer(self) -> Sequence[Type]:
        return [i32] * 3


class PartOf(Op, name="ttg.part_of"):
    """Whether this block is the owner in a turn, and where its part of so many `steps` begins and ends.

    The owner has the first step. Handing over sums, or collecting one part, takes as long as `handover` steps.
    """

    turn: Value
    steps: Value
    handover: int = 0

    def infer(self) -> Sequence[Type]:
        return [i1, i32, i32]


class AddParts(Op, Constrained, name="ttg.add_parts"):
    """A helper hands over its `sums`. The owner waits for its helpers, and gets the totals, added in a fixed order.

    With a `peak`, each block's sums count in units of `exp2(rate * peak)`. The totals do so for the highest peak, which
    is the last result. All that the helpers have read comes before what the owner does next.
    """

    own_effects = Effect.OTHER
    turn: Value
    sums: Sequence[Value]
    peak: Value | None = None
    rate: float = 0.0

    def infer(self) -> Sequence[Type]:
        return [value.type for value in self.operands[1:]]

    def verify(self) -> None:
        shapes = {value.type.shape for value in self.operands[1:]}
        self.require(len(shapes) == 1 and all(shapes), "needs tensors of one shape")
        self.require(not self.peak or all(x.type.element is f32 for x in self.results), "needs f32 with a peak")

    def layout_constraints(self) -> Constraints:
        return Constraints(alike=[("operands", "results")])
