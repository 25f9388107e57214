"""The layouts that coalesce an access to global memory, from the facts that `annotate` left on it."""

from __future__ import annotations

import functools
import math

from tritium.ir.core import Op, Type
from tritium.ir.gpu import ttg
from tritium.ir.gpu.layouts import Layout, Shape, dim_bits, dim_mask, log2
from tritium.ir.tile import tt

WORD_BYTES = 4
VECTOR_BYTES = 16
SECTOR_BYTES = 32
LINE_BYTES = 128


def fastest_dim(access: Op) -> int:
    """The dimension along which an access is most nearly contiguous; of equals, the last."""
    facts = ttg.AccessFacts.of(access)
    shape = access.operands[0].type.shape or access.results[0].type.shape
    return max(
        range(len(shape)), key=lambda dim: (facts.vector_widths[dim], facts.contiguity[dim], shape[dim] > 1, dim)
    )


@functools.lru_cache(maxsize=1024)
def blocked(
    shape: Shape, inner: int, vector: int, lanes: int, warps: int, folded_axis: int | None = None, shortest: int = 1
) -> Layout:
    """Neighbouring lanes take neighbouring runs along `inner`, shortened to `shortest` rather than leave threads idle.

    Warps are kept off `folded_axis` where the tile allows it, so that a reduction along it needs no shared memory.
    """
    order = [inner, *(dim for dim in reversed(range(len(shape))) if dim != inner)]
    bits = [bit for dim in order for bit in dim_bits(shape, dim)]
    vector = min(vector, shape[inner], max(shortest, (1 << len(bits)) // (lanes * warps)))
    bits = bits[log2(vector) :]
    lane_bits, rest = bits[: log2(lanes)], bits[log2(lanes) :]
    if folded_axis is not None:
        rest.sort(key=lambda bit: bool(bit & dim_mask(shape, folded_axis)))
    return Layout.of(shape, (lane_bits + [0] * lanes)[: log2(lanes)], (rest + [0] * warps)[: log2(warps)])


def with_runs_along(layout: Layout, axis: int) -> Layout:
    """The threads that share `axis` take its highest bits, so that each has neighbours to scan by itself."""
    shared = [bit for bit in layout.threads if bit & dim_mask(layout.shape, axis)]
    bits = dim_bits(layout.shape, axis)
    moved = dict(zip(shared, bits[len(bits) - len(shared) :], strict=True))
    return Layout.of(layout.shape, *([moved.get(bit, bit) for bit in part] for part in (layout.lanes, layout.warps)))


def within_warps(best: Layout, held: Layout, dim: int, itemsize: int) -> Layout:
    """A layout as good as `best`, in which each warp keeps the elements that it has in `held`; or else `best`."""
    along = dim_bits(best.shape, dim)
    line = along[: log2(LINE_BYTES // itemsize)]
    if held.copies or best.copies:
        return best
    if set(line) & set(held.warps):
        is_long = itemsize << len(line) >= 2 * SECTOR_BYTES
        return _sharing_registers(best, held, line) if is_long and itemsize != 2 else best
    others = (bit for other in reversed(range(len(best.shape))) if other != dim for bit in dim_bits(best.shape, other))
    bits = [bit for bit in (*line, *others, *along[len(line) :]) if bit not in held.warps][
        log2(min(best.run(dim), max(1, VECTOR_BYTES // itemsize))) :
    ]
    return Layout.of(best.shape, bits[: len(best.lanes)], held.warps)


def _sharing_registers(best: Layout, held: Layout, line: list[int]) -> Layout:
    """Beyond the `line`, `best` may take any bits for its threads. Those that it leaves in the registers, as `held`
    does, pass through shared memory as vectors. Halfwords need none, as they move in matrices."""
    kept = [bit for bit in best.lanes if bit in line]
    free = [bit for bit in (*best.threads, *best.registers) if bit not in line]
    free.sort(key=lambda bit: -held.registers.index(bit) if bit in held.registers else -len(held.registers))
    threads = [*kept, *free, *(bit for bit in best.warps if bit in line)]
    return Layout.of(best.shape, threads[: len(best.lanes)], threads[len(best.lanes) : len(best.threads)])


def vector_width(access: Op, data: Type) -> int:
    width = ttg.AccessFacts.of(access).vector_widths[fastest_dim(access)]
    return min(width, max(1, VECTOR_BYTES // data.itemsize))


def shortest_run(access: Op, data: Type) -> int:
    """Memory adds whole words. Half of one takes a loop of compare-and-swap, which crawls when programs contend."""
    is_sum = isinstance(access, tt.AtomicRMW) and access.kind == "fadd"
    return min(vector_width(access, data), max(1, WORD_BYTES // data.itemsize)) if is_sum else 1


def is_write(access: Op) -> bool:
    return isinstance(access, tt.Store | tt.Atomic)


def repeats(access: Op) -> int:
    """How many elements share each address."""
    return math.prod(ttg.AccessFacts.of(access).constancy)


def serves(layout: Layout, best: Layout, access: Op, data: Type) -> bool:
    """Whether an access in `layout` is so nearly as good as in `best` that converting would not pay."""
    dim, is_joined = fastest_dim(access), not is_write(access) or ttg.KernelInfo.around(access).chip.joins_writes

    def vector(candidate: Layout) -> int:
        return min(candidate.run(dim), vector_width(access, data))

    def segment(candidate: Layout) -> int:
        """The contiguous bytes that a warp covers, up to a sector."""
        length = candidate.line(dim, candidate.run(dim) if is_joined else vector(candidate))
        # Strided writes, too, fill fewer sectors from neighbouring lanes.
        contiguous = length if is_write(access) else ttg.AccessFacts.of(access).contiguity[dim]
        return min(min(length, contiguous) * data.itemsize, SECTOR_BYTES)

    is_wide = vector(layout) >= max(vector(best) / 2, shortest_run(access, data))
    return is_wide and segment(layout) >= segment(best)
