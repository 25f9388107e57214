"""Turns the dots that suit a warpgroup into `nvg.wgmma`, and fences the buffers that it reads.

    %a = tt.load %p                   %a = ttg.local_alloc (tt.load %p)
    %b = tt.load %q            =>     %b = ttg.local_alloc (tt.load %q)
    %d = tt.dot %a, %b, %c            %d = nvg.wgmma %a, %b, %c

The right operand must be in shared memory. When it is computed and the left one is only loaded, as with weights
that are dequantised, the transposed product is formed instead, so that the computed operand stays in registers.
"""

from __future__ import annotations

from typing import Literal

from tritium.backends.nvidia import nvg, tcgen05
from tritium.backends.nvidia.instructions import FP8_PAIRS
from tritium.ir.core import Builder, Module, Op, Remark, Value, bf16, erase_dead, f16, f32, i8, i32, register_pass
from tritium.ir.gpu import ttg
from tritium.ir.gpu.assignment.byte_pairs import paired
from tritium.ir.gpu.assignment.dots import Operand, allows_reduced_precision, chained_dots, is_invariant, stage
from tritium.ir.gpu.chips.matrix import spread
from tritium.ir.gpu.layouts import SharedLayout
from tritium.ir.tile import scf, tt

TYPES = {
    (f16, f16, f32),
    (f16, f16, f16),
    (bf16, bf16, f32),
    (f32, f32, f32),
    (i8, i8, i32),
    *((a, b, c) for a, b in FP8_PAIRS for c in (f32, f16)),
}
ROWS = 64
DEPTH_BYTES = 32
"""One instruction multiplies 64 rows of 32 bytes."""


@register_pass("nvidia-select-wgmma", takes=ttg.Phase.ANNOTATED)
def select_wgmma(module: Module) -> None:
    """Leaves the other dots to `select-dots`."""
    warps, chained = ttg.KernelInfo.of(module).warps, chained_dots(module)
    for dot in module.body.find(tt.Dot):
        if form := form_of(dot, warps, dot in chained):
            total = dot.c if _is_total(dot) else None
            product = _replace(_transpose(dot) if form == "transposed" else dot, warps // nvg.GROUP_WARPS)
            if total and product.c is not total:
                _carry_rearranged(product, total)
    erase_dead(module.body)


def form_of(dot: tt.Dot, warps: int, is_chained: bool) -> Literal["plain", "transposed"] | None:
    """How warpgroups do a dot, if they do."""
    if warps < nvg.GROUP_WARPS or not _has_instruction(dot):
        return None
    rows, columns = dot.c.type.shape
    if not is_chained and columns >= ROWS * warps // nvg.GROUP_WARPS and rows >= 8 and _prefers_transposed(dot):
        return "transposed"
    return "plain" if rows >= ROWS and columns >= 8 else None


def _has_instruction(dot: tt.Dot) -> bool:
    a = dot.a.type
    if a.rank != 2 or a.shape[1] * a.itemsize < DEPTH_BYTES or (a.element is f32 and not allows_reduced_precision(dot)):
        return False
    return tuple(operand.type.element for operand in dot.operands) in TYPES


def is_readable(operand: Operand, depth_dim: int) -> bool:
    """Whether wgmma can read the operand as it lies in global memory. Only 16-bit operands may be transposed."""
    type = operand.value.type
    swizzle = operand.as_loaded().swizzle(type.itemsize) if operand.is_loaded else None
    return swizzle is not None and swizzle[1] >= DEPTH_BYTES and (swizzle[0] == depth_dim or type.bits == 16)


def _prefers_transposed(dot: tt.Dot) -> bool:
    return is_readable(Operand(dot.a), 1) and not is_readable(Operand(dot.b), 0) and not is_invariant(dot.b, dot)


def _transpose(dot: tt.Dot) -> tt.Dot:
    b = Builder.before(dot)
    x, y, c = (b(tt.Trans(operand, (1, 0))) for operand in (dot.b, dot.a, dot.c))
    swapped = b.insert(tt.Dot(x, y, c, dot.precision, dot.max_num_imprecise_acc))
    dot.replace_with(b(tt.Trans(swapped.result, (1, 0))))
    return swapped


def _is_total(dot: tt.Dot) -> bool:
    """Whether its loop carries the accumulator for this dot alone."""
    loop = dot.parent.owner
    if not (isinstance(loop, scf.For) and dot.c in loop.carried and len(dot.c.users) == len(dot.result.users) == 1):
        return False
    return loop.yielded[dot.c.index - 1] is dot.result and loop.yielded.count(dot.result) == 1


def _carry_rearranged(product: nvg.Wgmma, total: Value) -> None:
    """What puts `total` in the product's order, and back again, moves out of the loop."""
    loop = product.parent.owner
    assert isinstance(loop, scf.For)

    def replay(b: Builder, last: Value, first: Value, instead: Value) -> Value:
        if last is first:
            return instead
        assert isinstance(last.op, tt.Rearrange)
        return b(last.op.clone({last.op.src: replay(b, last.op.src, first, instead)}))

    ordered, back = product.c, loop.yielded[total.index - 1]
    product.c = loop.carry(replay(Builder.before(loop), ordered, total, loop.inits[total.index - 1]))
    loop.set_yielded(product.c, product.result)
    loop.result_of(total).replace_with(replay(Builder.after(loop), back, product.result, loop.result_of(product.c)))
    erase_dead(loop.body)
    loop.drop(total)


def _in_shared(value: Value, depth_dim: int) -> Value:
    operand = Operand(value)
    return operand.stage_as_loaded() if is_readable(operand, depth_dim) else stage(value, depth_dim)


def reads_left_from_shared(dot: tt.Dot) -> bool:
    """Also if it is another product's left operand, transposed: that has to pass through shared memory anyway."""
    source = dot.a.op.src if isinstance(dot.a.op, tt.Trans) else None
    is_turned = source and any(isinstance(user, tt.Dot | nvg.Wgmma) and user.a is source for user in source.users)
    return is_readable(Operand(dot.a), 1) or is_invariant(dot.a, dot) or bool(is_turned)


def _replace(dot: tt.Dot, groups: int) -> nvg.Wgmma:
    in_shared = reads_left_from_shared(dot)
    dot = dot if in_shared else paired(dot, 0)
    a = _in_shared(dot.a, 1) if in_shared else dot.a
    is_fp8 = dot.a.type.bits == 8 and dot.c.type.element is f32
    limit = dot.max_num_imprecise_acc
    flush_every = max(limit, DEPTH_BYTES) if is_fp8 and limit <= dot.a.type.shape[1] else 0
    product = nvg.Wgmma(a, _in_shared(dot.b, 0), dot.c, spread(dot.c.type.shape, (ROWS, 8), groups, True), flush_every)
    if extents := tt.Extents.find(dot):
        product.extent = extents.shapes[1]
    Remark.add(product, f"wgmma, with the left operand in {'shared memory' if in_shared else 'registers'}")
    dot.replace_with(Builder.before(dot)(product))
    return product


@register_pass("nvidia-orient-operands", takes=ttg.Phase.LAID_OUT)
def orient_operands(module: Module) -> None:
    """Turns the buffer of a computed 16-bit operand so that its rows run as a warp's neighbouring elements do.

    wgmma reads it either way round, but the threads would write it across its rows two bytes at a time.
    """
    for op in module.body.find(ttg.LocalAlloc):
        if op.src and op.src.type.bits == 16 and all(isinstance(user, nvg.Wgmma) for user in op.result.users):
            tile = op.src.type
            lines = [tile.layout.line(dim, tile.layout.run(dim)) for dim in range(2)]
            if min(lines) < max(lines) >= DEPTH_BYTES // tile.itemsize:
                placement = SharedLayout.swizzled(tile.shape, tile.itemsize, lines.index(max(lines)))
                op.result.type = ttg.BufferType(tile.element, placement)


@register_pass("nvidia-fence-proxies", takes=ttg.Phase.LAID_OUT)
def fence_proxies(module: Module) -> None:
    """Puts a proxy fence between wgmma or tcgen05 and what threads wrote for it, by stores or by `cp.async`.

    Of the copies, only the bulk ones share wgmma's proxy (PTX ISA, "Async Proxy"). A copy's fence follows the wait for
    it at once, before younger copies start.
    """
    readers: set[Op] = set()
    for op in module.body.find(ttg.LocalAlloc):
        users = ttg.buffer_users(op.result)
        products = [user for user in users if isinstance(user, nvg.Wgmma | tcgen05.Issued)]
        if products and op.src is not None:
            Builder.after(op).insert(nvg.ProxyFence())
        elif any(isinstance(user, ttg.AsyncCopy) for user in users):
            readers.update(outer for product in products for outer in (product, *product.ancestors()))
    for region in dict.fromkeys(reader.parent for reader in readers if reader is not module):
        ops = list(region)
        for wait in ops[: max(map(ops.index, readers.intersection(ops)))]:
            if isinstance(wait, ttg.AsyncWait) or (isinstance(wait, nvg.Acquire) and wait.queue.gathered):
                Builder.after(wait).insert(nvg.ProxyFence())
