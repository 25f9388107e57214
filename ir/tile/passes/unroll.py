"""Loop unrolling, where `tl.range(..., loop_unroll_factor=n)` asks for it."""

from __future__ import annotations

from tritium.ir.core import Builder, Module, register_pass
from tritium.ir.tile import arith, build, scf
from tritium.ir.tile.size import Size

FACTOR = "tt.loop_unroll_factor"
FACTOR_HINT = "lower this loop's loop_unroll_factor"


def extra_copies(loop: scf.For) -> int:
    """How many copies of its body unrolling puts before `loop`."""
    factor: int = loop.attrs.get(FACTOR, 1)
    return factor if 1 < factor < 2 ** (loop.index.type.bits - 1) else 0


def _unroll(loop: scf.For, factor: int) -> None:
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
    size = None
    for loop in reversed(list(module.body.find(scf.For))):
        factor = extra_copies(loop)
        loop.attrs.pop(FACTOR, None)
        if factor:
            size = (size or Size.of(module.body.walk())).plus(Size.of(loop.body.walk()), factor)
            size.check(loop.location, FACTOR_HINT)
            _unroll(loop, factor)
