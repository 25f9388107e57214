"""Shares each program among the blocks of a cluster (`num_ctas`), by cutting its stores and all that feeds them.

    rows = arange(0, 256)                       rows = rank * 128 + arange(0, 128)
    c = dot(load(a + rows ...), load(b))   =>   c = dot(load(a + rows ...), load(b))
    store(out + rows ..., c)                    store(out + rows ..., c)

Each block computes only its part of a stored tile, and all of whatever every part needs, so the blocks never have to
talk. A store that cannot be cut is left to the first block. A kernel whose accesses must be ordered among themselves
stays whole, and runs as one block.
"""

from __future__ import annotations

from tritium.ir.core import Builder, Effect, Module, Op, Region, TensorDescType, TensorType, Value, register_pass
from tritium.ir.gpu import ttg
from tritium.ir.gpu.accesses.ordering import synchronises
from tritium.ir.tile import arith, build, scf, tt
from tritium.ir.tile.access import Origins
from tritium.ir.tile.pieces import Pieces
from tritium.ir.tile.pipeline import clean_up
from tritium.ir.tile.twins import NoTwin

MIN_PART = 16
"""A dimension is not cut shorter than the rows of a matrix instruction."""

Write = tt.Store | tt.AtomicRMW | tt.DescriptorStore


@register_pass("split-programs", takes=ttg.Phase.SIMPLE)
def split_programs(module: Module, blocks: int = 2) -> None:
    """Sets the kernel's `blocks` if the kernel now needs a cluster."""
    module.require(blocks > 0 and blocks.bit_count() == 1, f"needs a power of two of blocks, not {blocks}")
    kernel = tt.kernel_of(module)
    writes = independent_writes(kernel)
    b = Builder.at_start(kernel.body)
    rank = build.with_constant(b, arith.RemUI, b(ttg.ClusterRank()), blocks)  # This tells the analyses its range.
    parts = BlockParts(rank, blocks)
    whole = [op for op in writes if not parts.cut(op)]
    if len(whole) < len(writes):
        ttg.KernelInfo.update(module, blocks=blocks)
        for op in whole:
            _leave_to_first(op, rank)
    clean_up(module)


def independent_writes(kernel: tt.Func) -> list[Write]:
    """The kernel's writes, if each is done at most once, and to memory that nothing else touches."""
    ops = [op for op in kernel.body.walk() if not op.regions and op.effects and not isinstance(op, tt.Assume)]
    writes = [op for op in ops if isinstance(op, Write) and not (synchronises(op) or any(r.users for r in op.results))]
    if any(op.effects != Effect.READ and op not in writes for op in ops):
        return []
    origins = Origins(kernel)
    for write in writes:
        mine = origins.groups(write.operands[0])
        theirs = (origins.groups(op.operands[0]) for op in ops if op is not write)
        in_loop = scf.loop_around(write) is not None
        if in_loop or any(mine is None or other is None or mine & other for other in theirs):
            return []
    return writes


def _leave_to_first(write: Op, rank: Value) -> None:
    b = Builder.before(write)
    is_first = build.compare(b, "eq", rank, 0)
    branch = b.insert(scf.If(is_first, Region(), Region()))
    branch.then.insert(write)
    for region in branch.regions:
        region.insert(scf.Yield())


class BlockParts(Pieces):
    """This block's part of a tensor."""

    def cut(self, write: Write) -> bool:
        """Cuts along the longest dimension that allows it; of equals, the first."""
        shape = write.value.type.shape
        for dim in sorted(range(len(shape)), key=lambda dim: -shape[dim]):
            if shape[dim] >= MIN_PART * self.count:
                try:
                    self.rebuild(write, dim)
                except NoTwin:
                    continue
                write.erase()
                return True
        return False

    def narrowed(self, op: Op, key: int) -> Op:
        part = super().narrowed(op, key)
        if isinstance(part, tt.DescriptorLoad | tt.DescriptorStore):
            self._narrow_descriptor(part, key, Builder.before(part))
        return part

    def _narrow_descriptor(self, access: tt.DescriptorLoad | tt.DescriptorStore, dim: int, b: Builder) -> None:
        made, old = access.desc.op, access.desc.type
        block = access.value.type if isinstance(access, tt.DescriptorStore) else access.result.type
        if not isinstance(made, tt.MakeTensorDesc) or block.rank != len(access.indices):
            access.erase()
            raise NoTwin
        assert isinstance(old, TensorDescType) and isinstance(block, TensorType)
        access.desc = b(made.clone())
        access.desc.type = TensorDescType(block, old.signed)
        indices = list(access.indices)
        shift = self.start(b, block.shape[dim])
        indices[dim] = b(arith.AddI(indices[dim], build.resize(b, shift, indices[dim].type)))
        access.indices = indices
