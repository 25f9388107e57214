"""Lets each block run one program after another, so that its producer fetches the next one's tiles early.

    body(program_id)      =>      for id in range(block_id, programs, blocks): body(id)

The launcher starts only as many blocks as the device holds at once, so this is never done where programs could wait for
one another. It gives up the hardware's load balancing. Where programs differ in their work, `nvidia-deal-programs`
makes up for that.
"""

from __future__ import annotations

import re

from tritium.backends.nvidia import nvg
from tritium.backends.nvidia.chips import chip_of
from tritium.backends.nvidia.passes.dependencies import dependencies
from tritium.backends.nvidia.passes.gather import produced
from tritium.ir.core import Builder, Module, Op, Value, i32, register_pass
from tritium.ir.expressions import grid_programs
from tritium.ir.gpu import ttg
from tritium.ir.gpu.accesses.ordering import synchronises
from tritium.ir.gpu.accesses.single_effects import text_of
from tritium.ir.gpu.scheduling.program_loop import loop_over_programs
from tritium.ir.tile import arith, scf, tt
from tritium.ir.tile.access.assumptions import assume


@register_pass("nvidia-make-persistent", takes=ttg.Phase.ANNOTATED)
def make_persistent(module: Module) -> None:
    """Adds the sizes of the user's grid as the last three parameters."""
    kernel = tt.kernel_of(module)
    if (persistence := persistence_for(module)) is None:
        return
    mark_persistent(module, persistence)
    ops = [op for op in kernel.body if not op.is_terminator]
    sizes = [kernel.body.add_arg(i32, f"programs_{axis}") for axis in "xyz"]

    b = Builder.before(kernel.body.terminator)
    programs = b(arith.MulI(b(arith.MulI(sizes[0], sizes[1])), sizes[2]))

    def ids_of(number: Value) -> list[Value]:
        row = b(arith.DivUI(number, sizes[0]))
        return [b(arith.RemUI(number, sizes[0])), b(arith.RemUI(row, sizes[1])), b(arith.DivUI(row, sizes[1]))]

    loop_over_programs(b, ops, (b(tt.ProgramId(0)), programs, b(tt.NumPrograms(0))), sizes, ids_of)


def mark_persistent(module: Module, persistence: nvg.Persistent) -> None:
    persistence.attach(module)
    assume(module, [grid_programs() < 2**30], "persistent")


def persistence_for(module: Module) -> nvg.Persistent | None:
    """None where it would be wrong, or gain nothing."""
    kernel = tt.kernel_of(module)
    ops = list(kernel.body.walk())
    if any(synchronises(op) or may_see_hardware(op) or isinstance(op, tt.Print | tt.Assert) for op in ops):
        return None
    loads = _loads_in_loops(kernel)
    deciding = (op for load in loads for op in dependencies((), load))
    if not any(isinstance(op, tt.ProgramId | tt.Load | scf.While) for op in deciding):
        return nvg.Persistent() if loads else None
    # A kernel with nested loops fetches its next tile early as it is.
    is_flat = all(len(scf.loops_around(load)) == 1 for load in loads)
    can_deal = ttg.KernelInfo.of(module).blocks == 1 and chip_of(module).has("warpgroups")
    return nvg.Persistent(is_uneven=True) if is_flat and can_deal else None


def _loads_in_loops(kernel: tt.Func) -> list[Op]:
    return [op for op in produced(kernel.body) if any(isinstance(outer, scf.For) for outer in op.ancestors())]


def may_see_hardware(op: Op) -> bool:
    """Whether `op` may read the number of its block or its thread."""
    text = text_of(op)
    return "%" in text or "sreg" in text


def counts_on_block(op: Op) -> bool:
    """Whether `op` may expect every thread of the block to run it, which the warps of another role would not."""
    is_library_call = isinstance(op, tt.ExternElementwise) and not op.pure
    return is_library_call or bool(re.search(r"\bntid\b|\bbar(rier)?\.(?!warp)", text_of(op)))
