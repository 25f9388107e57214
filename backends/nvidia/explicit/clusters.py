"""Orders the blocks of a cluster round the mbarriers and the products that they share."""

from __future__ import annotations

from tritium.backends.nvidia import explicit_ops as ops
from tritium.backends.nvidia import nvg, tcgen05
from tritium.ir.core import Builder, CompileError, Module, Op, i64, register_pass
from tritium.ir.gpu import ttg
from tritium.ir.gpu.layouts import SharedLayout
from tritium.ir.tile import tt


@register_pass("nvidia-join-blocks", takes=ttg.Phase.LAID_OUT)
def join_blocks(module: Module) -> None:
    """No block reaches a barrier or a buffer that another has yet to set up, or exits while others may reach it."""
    if ttg.KernelInfo.of(module).blocks == 1:
        return
    kernel = tt.kernel_of(module)
    products = list(kernel.body.find(ops.TensorCoreProduct))
    reaching = list(filter(ops.reaches_other_blocks, kernel.body.walk()))
    for product in products:
        if product.is_paired != products[0].is_paired:
            raise CompileError("either all of a kernel's products have two_ctas, or none", product.location)
    if any(product.is_paired for product in products):
        tcgen05.Pairs().attach(module)
        for op in kernel.body.walk():
            if isinstance(op, tcgen05.Issued | ops.MatrixCopy) and _is_accessed_by_threads(op):
                _insert(
                    Builder.before(op), nvg.ProxyFence, tcgen05.TmemBarrier, ttg.ClusterBarrier, tcgen05.TmemBarrier
                )
    elif not reaching:
        return
    # Until a buffer is allocated, its bytes may be another's.
    filled = (op.buffer for op in reaching if isinstance(op, ops.BulkLoad | ops.AsyncStore | ops.TryCancel))
    setups: list[Op] = [made for buffer in filled for made in ttg.allocations_of(buffer)]
    setups += [init for init in kernel.body.find(ops.MbarrierInit) if init.count]
    start = _first_after_setup(next(iter(kernel.body)))
    for op in dict.fromkeys(map(_first_after_setup, setups)):
        if not isinstance(op, ttg.Specialize):
            _insert(Builder.before(op), nvg.ProxyFence, ops.Rendezvous if op is start else ttg.ClusterBarrier)
    own = [kernel.body, *(role.body for role in kernel.body.find(ttg.Role))][-1]
    only_loads = not products and all(isinstance(op, ops.BulkLoad) for op in reaching) and own is kernel.body
    _insert(Builder.before(own.terminator), ops.Rendezvous if only_loads else ttg.ClusterBarrier)


def _first_after_setup(op: Op) -> Op:
    while op.next and (op.is_pure and not op.regions or isinstance(op, ttg.LocalAlloc | ops.MbarrierInit)):
        op = op.next
    return op


def _insert(b: Builder, *kinds: type[Op]) -> None:
    for kind in kinds:
        b.insert(kind())


def _is_accessed_by_threads(op: Op) -> bool:
    """Whether its own role's threads touch its buffers, so that the block which issues it must wait for the other."""
    buffers = (x for x in op.operands if isinstance(x.type, ttg.BufferType))
    users = (user for x in buffers for made in ttg.allocations_of(x) for user in ttg.buffer_users(made.result))
    kinds = tcgen05.TmemAccess, ttg.LocalStore, ttg.LocalScatter, ttg.AsyncCopy
    return any(isinstance(user, kinds) and ttg.role_of(user) is ttg.role_of(op) for user in users)


@register_pass("nvidia-meet-by-roles", takes=ttg.Phase.LAID_OUT)
def meet_by_roles(module: Module) -> None:
    """A cluster's own barrier is for all its threads, so a role meets at an mbarrier. The first sets those up."""
    for op in module.body.find(ttg.Specialize):
        meetings = {role: found for role in op.roles if (found := list(role.body.find(ttg.ClusterBarrier)))}
        for role in op.roles if meetings else ():
            Builder.at_start(role.body).insert(ttg.ClusterBarrier())
        for role, found in meetings.items():
            type = ttg.BufferType(i64, SharedLayout((1,), ()))
            barrier = Builder.before(op)(ttg.LocalAlloc(None, type, tracked=True))
            Builder.at_start(role.body).insert(ops.MbarrierInit(barrier, ttg.KernelInfo.of(module).blocks))
            for meeting in found:
                Builder.before(meeting).insert(ops.RoleMeeting(barrier))
                meeting.erase()
