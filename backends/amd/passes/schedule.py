"""Orders a loop whose loads run one iteration ahead into registers, so that it needs two barriers and hides them.

    for (%x, %y):                          for (%x, %y):
        %a = ttg.local_alloc %x                %a = ttg.local_alloc %x
        %f = ttg.local_load %a                 %b = ttg.local_alloc %y
        ... %f ...                     =>      %x1 = tt.load;  %y1 = tt.load
        %b = ttg.local_alloc %y                %f = ttg.local_load %a
        %x1 = tt.load;  %y1 = tt.load          ... %f ...

All tiles go to LDS first, which frees their registers for the next loads; those have the whole iteration to arrive.
"""

from __future__ import annotations

from tritium.backends.amd.ops import READ_ONLY
from tritium.ir.core import Module, register_pass
from tritium.ir.gpu import ttg
from tritium.ir.gpu.pressure import peak_in
from tritium.ir.gpu.run_ahead import Lookahead, is_stable
from tritium.ir.tile import scf, tt

_TENSOR_SHARE = 0.6
"""Of a thread's registers, what whole tensors may take. Addresses and the operands on their way need the rest."""


@register_pass("amd-schedule-loops")
def schedule_loops(module: Module) -> None:
    """Moves the stores to LDS and the next iteration's loads to the top of each loop, and the reads of LDS down."""
    for loop in module.body.find(scf.For):
        stores = [op for op in loop.body if isinstance(op, ttg.LocalAlloc) and op.src in loop.carried]
        following = [loop.yielded[op.operands[0].index - 1] for op in stores]
        loads = Lookahead(loop, [value for value in following if isinstance(value.op, tt.Load)])
        for op in reversed([*stores, *(loads.ops if loads.is_possible else ())]):
            if op is not loop.body.first:
                loop.body.insert(op, loop.body.first)
    for read in module.body.find(ttg.LocalLoad):
        # The read of a tile that a loop uses whole stays outside it.
        first = next(
            (op for op in read.parent if any(op is user or op.contains(user) for user in read.result.users)), None
        )
        if first is not None and not first.regions:
            read.move_before(first)


@register_pass("amd-reread-operands")
def reread_operands(module: Module, registers: int = 256) -> None:
    """In a loop that is short of `registers`, reads an operand that never changes from LDS in every iteration."""
    for loop in module.body.find(scf.For):
        for read in [value.op for value in loop.captures() if isinstance(value.op, ttg.LocalLoad)]:
            user, *others = read.result.users
            if not others and user.parent is loop.body and peak_in(loop) > _TENSOR_SHARE * registers:
                read.move_before(user)


@register_pass("amd-mark-read-only-loops")
def mark_read_only_loops(module: Module) -> None:
    """Marks the loops that touch global memory only to read what the kernel never writes.

    A barrier that is later put in such a loop has only LDS to order. On RDNA any other waits for the loads in flight.
    """
    kernel = tt.kernel_of(module)
    for loop in kernel.body.find(scf.For):
        accesses = list(loop.body.find(tt.Access))
        if accesses and all(is_stable(access, kernel.body) for access in accesses):
            loop.attrs[READ_ONLY] = True
