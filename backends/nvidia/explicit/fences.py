"""Puts proxy fences between what a role's threads do to shared memory and what it then has the hardware do there.

    ttg.local_store %x, %s          ttg.local_store %x, %s
    nvg.bulk_store %s         =>    nvg.proxy_fence; gpu.barrier; nvg.bulk_store %s

The author could not see to all of them, as the allocator decides which bytes a buffer has. Between two roles that
run side by side, the fence is the author's (PTX ISA, "Async Proxy").
"""

from __future__ import annotations

from collections.abc import Iterable

from tritium.backends.nvidia import explicit_ops as ops
from tritium.backends.nvidia import nvg
from tritium.backends.nvidia.explicit.passes import asynchronous_buffers
from tritium.ir.core import Builder, Module, Op, Region, Value, register_pass
from tritium.ir.gpu import ttg
from tritium.ir.gpu.chips import SHARED_MEMORY
from tritium.ir.tile import scf, tt

Uses = frozenset[tuple[range, bool]]
"""Bytes, and whether they are written."""


@register_pass("nvidia-fence-uses", takes=ttg.Phase.ALLOCATED)
def fence_uses(module: Module) -> None:
    """Fences each asynchronous access that meets one which the threads have made since their last fence."""
    _visit(tt.kernel_of(module).body, frozenset())


def _uses(buffers: Iterable[Value], writes: bool) -> Uses:
    shared = (buffer for buffer in buffers if ttg.buffer_type(buffer).space == SHARED_MEMORY)
    return frozenset((ttg.Allocation.of(op).bytes, writes) for x in shared for op in ttg.allocations_of(x))


def _by_threads(op: Op) -> Uses:
    scratch = None if isinstance(op, ttg.LocalAlloc) else ttg.Allocation.find(op)
    uses: Uses = frozenset([(scratch.bytes, True)] if scratch else ())
    if isinstance(op, ttg.LocalLoad | ttg.LocalStore | ttg.Scattered | ops.Cancelled):
        return uses | _uses([op.buffer], ttg.may_write(op, op.buffer))
    if isinstance(op, ttg.AsyncWait | ops.MbarrierWait):  # A thread's copies write until it has waited for them.
        around = ttg.role_of(op) or [*op.ancestors()][-1]
        inner = list(around.walk())
        if isinstance(op, ttg.AsyncWait) or any(isinstance(other, ops.CopiesArrive) for other in inner):
            uses |= _uses((copy.buffer for copy in inner if isinstance(copy, ttg.AsyncCopy)), True)
        return uses | _uses((store.buffer for store in inner if isinstance(store, ops.AsyncStore)), True)
    return _uses([op.barrier], True) if isinstance(op, ops.MbarrierInit) else uses


def _meets(op: Op, earlier: Uses) -> bool:
    if isinstance(op, ttg.Meet):
        return bool(earlier)
    own = _uses(asynchronous_buffers(op), isinstance(op, ops.BulkLoad | ops.TryCancel))
    own |= _uses([op.barrier] if isinstance(op, ops.BulkLoad | ops.TryCancel) else (), False)
    return any(a.start < b.stop and b.start < a.stop and (x or y) for a, x in own for b, y in earlier)


def _fence_before(op: Op) -> None:
    """The threads must then meet, for which a barrier just before `op` serves as well."""
    earlier: Op | None = op if isinstance(op, tt.Barrier) else op.previous
    while earlier is not None and earlier.is_pure and not _by_threads(earlier) and not earlier.regions:
        earlier = earlier.previous
    barrier = earlier if isinstance(earlier, tt.Barrier) else Builder.before(op).insert(tt.Barrier())
    Builder.before(barrier).insert(nvg.ProxyFence())


def _visit(region: Region, used: Uses) -> Uses:
    for op in region:
        is_loop = isinstance(op, scf.For | scf.While)
        if used and any(_meets(inner, used) for inner in (op.walk() if is_loop else [op])):
            _fence_before(op)
            used = frozenset()
        used = frozenset() if isinstance(op, nvg.ProxyFence) else used | _by_threads(op)
        for _ in range(1 + is_loop):
            used = used.union(*(_visit(inner, used) for inner in op.regions))
    return used
