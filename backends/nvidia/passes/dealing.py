"""Has the blocks of a persistent kernel draw their programs from a counter, where programs differ in their work.

    for p in range(block_id, programs, blocks):          p = block_id
        body(p)                                    =>    while p < programs:
                                                             body(p); p = next_program(p)

Programs then start in the grid's order, each on the first block to fall free, as the hardware would start them. The
producer draws, since it is ahead of the other roles.
"""

from __future__ import annotations

from tritium.backends.nvidia import nvg
from tritium.backends.nvidia.passes.channels import Barriers
from tritium.ir.core import Builder, Module, Region, Value, i32, register_pass
from tritium.ir.gpu import ttg
from tritium.ir.gpu.layouts import SharedLayout
from tritium.ir.tile import arith, scf

_PLACES = 4


@register_pass("nvidia-deal-programs", takes=ttg.Phase.LAID_OUT)
def deal_programs(module: Module) -> None:
    """It runs after the passes that schedule the loop over the programs, as they need a `for`."""
    (roles,) = module.body.find(ttg.Specialize)
    b = Builder.before(roles)
    barriers, first = Barriers().take(b, _PLACES)
    channel = b(nvg.Channel(barriers, first, _PLACES))
    numbers = b(ttg.LocalAlloc(None, ttg.BufferType(i32, SharedLayout.swizzled((_PLACES,), i32.itemsize, 0, 16))))
    for role in roles.roles:
        (loop,) = (op for op in role.body if isinstance(op, scf.For) and ttg.IndependentIterations.find(op))
        programs, draws = loop.upper, role is roles.roles[0]
        if draws:
            Builder.before(loop).insert(nvg.ResetTickets(programs))
        following = nvg.NextProgram(channel, numbers, loop.index, programs, draws)
        _continue_at(loop, Builder.before(loop.body.terminator)(following))
    for buffer in (barriers, numbers):
        Builder.before(roles.roles[-1].body.terminator).insert(ttg.LocalDealloc(buffer))


def _continue_at(loop: scf.For, following: Value) -> None:
    """Makes `loop` a `while` whose next index is `following`."""
    before, after = Region(), Region()
    for arg in loop.body.args:
        before.add_arg(arg.type, arg.name)
        arg.replace_with(after.add_arg(arg.type, arg.name))
    yielded = following, *loop.yielded
    for op in list(loop.body)[:-1]:
        after.insert(op)
    after.insert(scf.Yield(yielded))
    b = Builder.before(loop)
    with b.inside(before):
        b.insert(scf.Condition(b(arith.CmpI("slt", before.args[0], loop.upper)), before.args))
    drawing = b.insert(scf.While([loop.lower, *loop.inits], before, after))
    drawing.attrs |= loop.attrs
    loop.replace_with(*drawing.results[1:])
