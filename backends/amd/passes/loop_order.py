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

from tritium.backends.amd.chips import chip_of
from tritium.backends.amd.ops import LastLoad, ReadOnly
from tritium.ir.core import Module, Op, Value, register_pass
from tritium.ir.gpu import ttg
from tritium.ir.gpu.accesses.ordering import Writes
from tritium.ir.gpu.memory.allocate import lives_of, total_bytes
from tritium.ir.gpu.memory.registers import Pressure
from tritium.ir.gpu.scheduling import Place, Schedule, Slice, StoreRing, Transfer, expand
from tritium.ir.gpu.scheduling.prefetch import MOST_STAGES, stages_of
from tritium.ir.tile import scf, tt

_TENSOR_SHARE = 0.6
"""Of a thread's registers, what whole tensors may take. Addresses and the operands on their way need the rest."""
_SMALL_TILES = 64
"""In registers. Beside these, a SIMD still has room for four waves."""


@register_pass("amd-schedule-loops", takes=ttg.Phase.SELECTED)
def schedule_loops(module: Module) -> None:
    """Moves the stores to LDS and the next iteration's loads to the top of each loop, and the reads of LDS down."""
    for loop in module.body.find(scf.For):
        stores = _prefetched_stores(loop)
        following = [loop.yielded[op.operands[0].index - 1] for op in stores]
        loads = Slice(loop, [value for value in following if isinstance(value.op, tt.Load)])
        expand(
            Schedule().place([*stores, *(loads.ops if loads.can_run_early() else ())], Place(before=loop.body.first))
        )
    for read in module.body.find(ttg.LocalLoad):
        # The read of a tile that a loop uses whole stays outside it.
        users, first = {op for user in read.result.users for op in (user, *user.ancestors())}, read.next
        while first is not None and first not in users:
            first = first.next
        if first is not None and not first.regions:
            read.move_before(first)


def _prefetched_stores(loop: scf.For) -> list[ttg.LocalAlloc]:
    return [op for op in loop.body if isinstance(op, ttg.LocalAlloc) and op.src in loop.carried]


@register_pass("amd-buffer-loops", takes=ttg.Phase.LAID_OUT)
def buffer_loops(module: Module, num_stages: int = 2, stage_limit: int = MOST_STAGES) -> None:
    """Gives each stage of a loop beyond the second one more LDS buffer, and has its tiles stored so much earlier.

    The loads stay one iteration ahead of the stores. A loop then needs one barrier instead of two. Beside direct
    copies there is a buffer for every stage, and the wait for the copies is that barrier.
    """
    for loop in list(module.body.find(scf.For)):
        wait = next((op for op in loop.body if isinstance(op, ttg.AsyncWait) and op.tokens), None)
        slots = stages_of(loop, num_stages, stage_limit) - (wait is None)
        stores = [op for op in _prefetched_stores(loop) if Slice(loop, op.operands).can_run_early()]
        if slots > 1 and stores:
            ring = StoreRing([ttg.buffer_type(op.result).with_slots(slots) for op in stores])
            expand(Schedule().send(Transfer(stores, ring), Place(1 - slots, loop.body.first)))
        if wait:
            _wait_first(loop, wait)


def _wait_first(loop: scf.For, wait: ttg.AsyncWait) -> None:
    """All loads share one counter, so a wait would also be for those that the iteration has started before it."""
    first = next(op for op in loop.body if op.effects)
    if first is not wait:
        wait.move_before(first)
    if isinstance(first, tt.Barrier):
        first.erase()


@register_pass("amd-reread-operands", takes=ttg.Phase.LAID_OUT)
def reread_operands(module: Module) -> None:
    """In a loop that is short of registers, reads an operand that never changes from LDS in every iteration."""
    chip, moved = chip_of(module), []
    registers = chip.registers(ttg.KernelInfo.of(module).warps)
    for loop in module.body.find(scf.For):
        for read in [value.op for value in loop.captures() if isinstance(value.op, ttg.LocalLoad)]:
            user, *others = read.result.users
            if not others and user.parent is loop.body and Pressure().peak_in(loop) > _TENSOR_SHARE * registers:
                moved.append((read, read.next))
                read.move_before(user)
    if moved and total_bytes(lives_of(module)) > chip.shared_bytes:  # Their buffers would now last too long.
        for read, following in reversed(moved):
            read.move_before(following or read)


@register_pass("amd-delay-loads", takes=ttg.Phase.LAID_OUT)
def delay_loads(module: Module, waves_per_eu: int = 0) -> None:
    """Moves a load that only an epilogue needs, as of a matmul's scales, behind a loop that is short of registers."""
    for loop in _crowded_loops(module, waves_per_eu):
        ops = list(loop.parent)
        earlier, writes = ops[: ops.index(loop) + 1], Writes(loop.parent, until=loop)
        before = {inner for op in earlier for inner in op.walk()}
        for load in reversed(earlier):
            if isinstance(load, tt.Load) and load.result.type.shape and before.isdisjoint(load.result.users):
                if writes.spare(load):
                    load.move_after(loop)


def _crowded_loops(module: Module, waves_per_eu: int) -> list[scf.For]:
    registers = chip_of(module).registers(max(ttg.KernelInfo.of(module).warps, 4 * waves_per_eu))
    return [loop for loop in module.body.find(scf.For) if Pressure().peak_in(loop) > _TENSOR_SHARE * registers]


@register_pass("amd-delay-reads", takes=ttg.Phase.LAID_OUT)
def delay_reads(module: Module, waves_per_eu: int = 0) -> None:
    """In a loop that is short of registers, reads the operands of a product from LDS only when it starts.

    An author may read one early. Behind a barrier it must then exist whole, where LLVM could take it piece by piece.
    """
    for loop in _crowded_loops(module, waves_per_eu):
        for read in [op for op in reversed(loop.body) if isinstance(op, ttg.LocalLoad)]:
            user = read.next
            while user is not None and read.result not in user.operands and _leaves_alone(user, read.buffer):
                user = user.next
            if isinstance(user, ttg.MatrixProduct) and read.result in user.operands:
                read.move_before(user)


def _leaves_alone(op: Op, buffer: Value) -> bool:
    if isinstance(op, ttg.LocalStore):
        return set(ttg.allocations_of(op.buffer)).isdisjoint(ttg.allocations_of(buffer))
    return not op.regions and (op.is_pure or isinstance(op, tt.Load | ttg.LocalLoad))


@register_pass("amd-mark-read-only-loops", takes=ttg.Phase.LAID_OUT)
def mark_read_only_loops(module: Module) -> None:
    """Marks the loops that touch global memory only to read what the kernel never writes, and such scalars.

    A barrier that is later put in such a loop has only LDS to order. On RDNA any other waits for the loads in flight.
    """
    kernel = tt.kernel_of(module)
    writes = Writes(kernel.body)
    for loop in kernel.body.find(scf.For):
        accesses = list(loop.body.find(tt.Access))
        if accesses and all(map(writes.spare, accesses)):
            ReadOnly().attach(loop)
    for load in kernel.body.find(tt.Load):
        if not load.ptr.type.shape and scf.loop_around(load) is None and writes.spare(load):
            ReadOnly().attach(load)


@register_pass("amd-mark-last-loads", takes=ttg.Phase.LAID_OUT)
def mark_last_loads(module: Module) -> None:
    """Outside the loops of a kernel without products, has small tiles all on their way before it uses the last."""
    body = tt.kernel_of(module).body
    if any(body.find(ttg.MatrixProduct)):
        return
    for region in (body, *(region for op in body.find(scf.If) for region in op.regions)):
        loads = [op for op in region if isinstance(op, tt.Load) and op.result.type.shape]
        if loads and not scf.loop_around(loads[0]) and Pressure().of(*(op.result for op in loads)) <= _SMALL_TILES:
            LastLoad().attach(loads[-1])
