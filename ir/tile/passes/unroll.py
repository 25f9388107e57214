"""Loop unrolling, where `tl.range(..., loop_unroll_factor=n)` asks for it."""

from __future__ import annotations

from tritium.ir.core import Builder, CompileError, Module, register_pass
from tritium.ir.tile import arith, build, scf

FACTOR = "tt.loop_unroll_factor"
MAX_OPS = 100_000
"""The most ops that the body of an unrolled loop may have."""


def _unroll(loop: scf.For, factor: int) -> None:
    if factor * sum(1 for _ in loop.walk()) > MAX_OPS:
        message = f"unrolling this loop {factor} times would give more than {MAX_OPS:,} operations"
        raise CompileError(message, loop.location, "lower its loop_unroll_factor")
    b = Builder.before(loop)
    end = b((arith.MaxUI if loop.unsigned else arith.MaxSI)(loop.upper, loop.lower))
    whole_steps = b(arith.DivUI(b(arith.SubI(end, loop.lower)), loop.step))
    stride = build.with_constant(b, arith.MulI, loop.step, factor)
    covered = b(arith.MulI(build.with_constant(b, arith.DivUI, whole_steps, factor), stride))
    main = b.insert(scf.For.empty(loop.lower, b(arith.AddI(loop.lower, covered)), stride, loop.inits))
    main.unsigned, main.attrs = loop.unsigned, loop.attrs
    with b.inside(main.body):
        carried = tuple(main.carried)
        for copy in range(factor):
            index = b(arith.AddI(main.index, build.with_constant(b, arith.MulI, loop.step, copy)))
            carried = b.inline(loop.body, [index, *carried])
        b.insert(scf.Yield(carried))
    loop.lower, loop.inits, loop.attrs = main.upper, main.results, {"tt.num_stages": 1}


@register_pass("unroll")
def unroll(module: Module) -> None:
    """Repeats a loop's body, and leaves the last rounds to a second loop.

    for i in range(n): f(i)    ->    for i in range(0, m, 2): f(i); f(i + 1)
                                     for i in range(m, n): f(i)
    """
    for loop in reversed(list(module.body.find(scf.For))):
        factor = loop.attrs.pop(FACTOR, 1)
        if 1 < factor < 2 ** (loop.index.type.bits - 1):
            _unroll(loop, factor)
