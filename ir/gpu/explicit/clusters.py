"""Moves data between the blocks of a cluster, where the author's layouts call for that.

                                           ttg.local_store %x, %s : #rows
    %y = ttg.convert_layout %x       =>    ttg.cluster_barrier
         : #rows -> #columns               %y = ttg.local_load %s {ttg.remote} : #columns
                                           ttg.cluster_barrier

The first barrier shows that the other blocks have started and written. The second keeps them from reusing the bytes,
or exiting, too soon. A reduction sends only each block's partial result; a scan or a gather is done whole by each.
"""

from __future__ import annotations

import math

from tritium.ir.core import Builder, CompileError, Module, Op, Region, Value, i32, register_pass
from tritium.ir.gpu import ttg
from tritium.ir.gpu.assignment.plain import surround
from tritium.ir.gpu.layouts import Layout, SharedLayout, bits_of, dim_bits, dim_mask, pivots, redundant, union
from tritium.ir.tile import arith, scf, tt


@register_pass("cross-blocks", takes=ttg.Phase.LAID_OUT)
def cross_blocks(module: Module) -> None:
    """Leaves accesses to buffers as the only ops that reach other blocks, and marks and orders those."""
    if (blocks := ttg.KernelInfo.of(module).blocks) == 1:
        return
    for op in list(module.body.walk()):
        if isinstance(op, tt.Store | tt.Atomic) and not (op.ptr.type.shape and op.ptr.type.layout.blocks):
            _in_first_block(op)
    for op in filter(_crosses, list(module.body.find(tt.Reduce))):
        _reduce_own_part_first(op)
    for op in filter(_crosses, list(module.body.walk())):
        if isinstance(op, tt.Atomic | ttg.LocalAtomic):
            _once_for_each_element(op)
        elif not isinstance(op, ttg.ConvertLayout | ttg.LocalLoad | ttg.LocalStore | ttg.Scattered):
            layouts = [value.type.layout for value in (*op.operands, *op.results)]
            surround(op, [layout and _whole(layout, blocks) for layout in layouts])
    for op in filter(_crosses, list(module.body.find(ttg.ConvertLayout))):
        _convert_through_a_buffer(op)
    for op in filter(_crosses, list(module.body.walk())):
        ttg.Remote().attach(op)
        if not isinstance(_neighbour(op, "previous"), ttg.ClusterBarrier):
            Builder.before(op).insert(ttg.ClusterBarrier())
        if not isinstance(_neighbour(op, "next"), ttg.ClusterBarrier):
            Builder.after(op).insert(ttg.ClusterBarrier())


def _crosses(op: Op) -> bool:
    keeps_to_blocks = (
        any(value.type.shape for value in (*op.operands, *op.results)) and ttg.constraints_of(op).keeps_to_blocks
    )
    return bool(keeps_to_blocks and not keeps_to_blocks())


def _on_copies(op: Op) -> CompileError:
    problem = "Tritium does not compile this atomic on elements of which several blocks hold copies"
    return CompileError(problem, op.location, "do it on tensors whose cga_layout has no basis of zeros")


def _in_first_block(op: Op) -> None:
    """A scalar, or a tensor whose layout the compiler chose, is in every block. The program writes it once."""
    if any(result.users for result in op.results):
        raise _on_copies(op)
    b = Builder.before(op)
    is_first = b(arith.CmpI("eq", b(ttg.ClusterRank()), arith.constant(b, 0, i32)))
    branch = b.insert(scf.If(is_first, Region(), Region(), []))
    ends = [Builder(region, location=op.location).insert(scf.Yield([])) for region in branch.regions]
    op.move_before(ends[0])


def _once_for_each_element(op: Op) -> None:
    """Blocks that hold copies of an atomic's operands share out the elements, and tell each other what they read."""
    layout = op.result.type.layout
    kept = [ttg.buffer_type(op.buffer).placement.blocks] if isinstance(op, ttg.LocalAtomic) else []
    spare = bits_of(math.prod(layout.shape) - 1 & ~union(layout.blocks))
    copies = redundant(layout.blocks).bit_count()
    if not layout.blocks or copies > len(spare) or any(not blocks or redundant(blocks) for blocks in kept):
        raise _on_copies(op)
    if copies:
        blocks = [
            basis if pivot else spare.pop() for basis, pivot in zip(layout.blocks, pivots(layout.blocks), strict=True)
        ]
        lanes, warps = ([basis & ~union(blocks) for basis in part] for part in (layout.lanes, layout.warps))
        shared_out = Layout.of(layout.shape, lanes, warps, blocks).plain
        surround(op, [value.type.layout and shared_out for value in (*op.operands, *op.results)])
        if isinstance(op, tt.Atomic):  # The first copy's block may still be writing what another now takes over.
            Builder.before(op).insert(ttg.ClusterBarrier())


def _neighbour(op: Op, side: str) -> Op | None:
    """The nearest op that is more than arithmetic."""
    other: Op | None = getattr(op, side)
    while other is not None and other.is_pure and other.is_elementwise and not isinstance(other, ttg.ConvertLayout):
        other = getattr(other, side)
    return other


def _whole(layout: Layout, blocks: int) -> Layout:
    """Each block holds all of it."""
    return Layout.of(layout.shape, layout.lanes, layout.warps, [0] * len(bits_of(blocks - 1)))


def _reduce_own_part_first(op: tt.Reduce) -> None:
    layout, axis, b = op.srcs[0].type.layout, op.axis, Builder.before(op)
    bits, before, after = dim_bits(layout.shape, axis)[::-1], layout.shape[:axis], layout.shape[axis + 1 :]
    split = union(layout.blocks) & dim_mask(layout.shape, axis)
    if not split:
        return
    # With a dimension for each bit of the axis, those that select the block can be put first.
    first = sorted(range(len(bits)), key=lambda position: not bits[position] & split)
    order = (*range(axis), *(axis + n for n in first), *range(axis + len(bits), len(layout.shape) + len(bits) - 1))
    parts = 1 << split.bit_count()

    def by_block(x: Value) -> Value:
        x = _laid_out(b, tt.Reshape(x, x.type.with_shape((*before, *[2] * len(bits), *after))))
        x = _laid_out(b, tt.Trans(x, order))
        shape = (*before, parts, layout.shape[axis] // parts, *after)
        return _laid_out(b, tt.Reshape(x, x.type.with_shape(shape)))

    sources = [by_block(x) for x in op.srcs]
    own = b.insert(op.clone({}))
    own.srcs, own.axis = sources, axis + 1
    own.attrs.pop(ttg.PinnedLayout.key, None)
    left = sources[0].type.layout.sliced(axis + 1)
    for result, source in zip(own.results, sources, strict=True):
        result.type = source.type.with_shape(left.shape).with_layout(left)
    blocks = (basis & ~dim_mask(left.shape, axis) for basis in left.blocks)
    # Lanes that would each read every block's part read one each, as those reads are slow.
    shares = iter(dim_bits(left.shape, axis))
    gathered = Layout.of(left.shape, [basis or next(shares, 0) for basis in left.lanes], left.warps, blocks)
    op.srcs = [b(ttg.ConvertLayout(x, x.type.with_layout(gathered))) for x in own.results]


def _laid_out(b: Builder, op: Op) -> Value:
    gives = ttg.constraints_of(b.insert(op)).gives
    assert gives is not None
    op.result.type = op.result.type.with_layout(gives(op.operands[0].type.layout))
    return op.result


def _convert_through_a_buffer(op: ttg.ConvertLayout) -> None:
    tile, b = op.src.type, Builder.before(op)
    bits, split = bits_of(math.prod(tile.shape) - 1), union(tile.layout.blocks)
    size = tile.size >> split.bit_count()
    columns = min(size, tile.shape[-1])
    offsets = iter(SharedLayout.swizzled((size // columns, columns), tile.itemsize, 1).offsets)
    placed = tuple(0 if bit & split else next(offsets) for bit in bits)
    type = ttg.BufferType(tile.element, SharedLayout(tile.shape, placed, blocks=tile.layout.blocks))
    buffer = b(ttg.LocalAlloc(None, type, tracked=True))
    b.insert(ttg.LocalStore(op.src, buffer))
    loaded = b(ttg.LocalLoad(buffer))
    loaded.type = op.result.type
    op.replace_with(loaded)
