"""What may follow `for ... in` and `while`. The compiler reads these objects; they do nothing themselves."""

from __future__ import annotations

from dataclasses import dataclass
from typing import Any


class _Bounds:
    start: Any
    end: Any

    def __init__(self, arg1: Any, arg2: Any = None, step: Any = None) -> None:
        self.start, self.end = (0, arg1) if arg2 is None else (arg1, arg2)
        self.step = 1 if step is None else step


class static_range(_Bounds):
    """A `range` with compile-time bounds. The body is compiled once for each value, which is a constexpr in it."""


class range(_Bounds):
    """Python's `range`, with hints for the compiler. No hint changes a result.

    `num_stages` pipelines the loop's loads that deep, and `loop_unroll_factor` unrolls it. `flatten` allows fusing
    it with the loop inside it, `warp_specialize` allows giving its loads warps of their own, and `disable_licm`
    keeps invariant code in the body.
    """

    def __init__(
        self,
        arg1: Any,
        arg2: Any = None,
        step: Any = None,
        num_stages: int | None = None,
        loop_unroll_factor: int | None = None,
        disallow_acc_multi_buffer: bool = False,
        flatten: bool = False,
        warp_specialize: bool = False,
        disable_licm: bool = False,
    ) -> None:
        super().__init__(arg1, arg2, step)
        self.counts = {"num_stages": num_stages, "loop_unroll_factor": loop_unroll_factor}
        self.flags = {
            "disallow_acc_multi_buffer": disallow_acc_multi_buffer,
            "flatten": flatten,
            "warp_specialize": warp_specialize,
            "disable_licm": disable_licm,
        }


@dataclass
class condition:
    """The condition of a `while` loop, with a hint: `disable_licm` keeps invariant code in the body."""

    arg1: Any
    disable_licm: bool = False
