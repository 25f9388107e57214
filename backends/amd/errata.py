"""Steers optimised LLVM IR round a fault of LLVM 22's code generator.

It splits a 64-bit `or` into halves after instruction selection. If a half of one operand then turns out to be all ones,
as in `x | ~zext(y)`, SIFoldOperands gives the other operand's half as the result (llvm-project pull request 189655).
A fence hides the constant, and unlike inline assembly it leaves a uniform value in scalar registers. This must follow
the optimiser, which makes an `or` out of other operations.
"""

from __future__ import annotations

import re

# An `or` with a constant is split before selection, and is folded correctly.
_WIDE_OR = re.compile(r"^  %([-\w.$]+) = or (?:disjoint )?i64 (%[-\w.$]+), (%[-\w.$]+)", re.M)


def _fenced(name: str, value: str) -> str:
    return (
        f"  {name}.in = bitcast i64 {value} to double\n"
        f"  {name}.out = call double @llvm.arithmetic.fence.f64(double {name}.in)\n"
        f"  {name} = bitcast double {name}.out to i64\n"
    )


def fence_wide_ors(llir: str) -> str:
    return _WIDE_OR.sub(
        lambda match: (
            _fenced(f"%left.{match[1]}", match[2])
            + _fenced(f"%right.{match[1]}", match[3])
            + f"  %{match[1]} = or i64 %left.{match[1]}, %right.{match[1]}"
        ),
        llir,
    )
