"""Records on each access to global memory what the analysis proves of it.

Later passes clone and predicate accesses in ways that keep these facts true, but hide them from the analysis.
"""

from __future__ import annotations

import itertools
import math
from collections import Counter

from tritium.ir.core import Module, Op, Region, Value, register_pass
from tritium.ir.gpu import ttg
from tritium.ir.gpu.accesses.signs import drop_known_signs
from tritium.ir.tile import arith, scf, tt
from tritium.ir.tile.access import AccessAnalysis, Box, Polynomial, Round
from tritium.ir.tile.access.assumptions import assume


@register_pass("annotate-accesses", takes=ttg.Phase.SIMPLE, leaves=ttg.Phase.ANNOTATED)
def annotate_accesses(module: Module, speculate: bool = False) -> None:
    """Gives each access its `AccessFacts`. With `speculate`, they may assume things of the launch."""
    for function in tt.functions(module):
        analysis = AccessAnalysis(function, speculate)
        annotate(analysis)
        _find_shared_divisors(analysis)
        drop_known_signs(analysis)
        assume(module, analysis.guards)


def annotate(analysis: AccessAnalysis) -> None:
    ops = [op for op in analysis.function.body.walk() if isinstance(op, tt.Access | tt.DescriptorAccess)]
    for op in ops:
        pointer, groups = op.operands[0], analysis.origins.groups(op.operands[0])
        ttg.AccessFacts(groups=None if groups is None else tuple(sorted(groups))).attach(op)
        if isinstance(op, tt.Access):
            facts = analysis.facts(pointer)
            runs = zip(facts.ascending, pointer.type.shape, facts.contiguity, strict=True)
            operands = [analysis.facts(operand).constancy for operand in op.operands]
            ttg.AccessFacts.update(
                op,
                vector_widths=analysis.vector_widths(op),
                contiguity=tuple(size if ascending else proven for ascending, size, proven in runs),
                constancy=tuple(map(min, zip(*operands, strict=True))),
            )

    uses = Counter(op.operands[0] for op in ops)
    for op in ops:
        is_repeated = uses[op.operands[0]] > 1 or isinstance(op.parent.owner, scf.For)
        if isinstance(op, tt.Store | tt.Atomic) and op.ptr.type.shape and is_repeated:
            box = analysis.box(op)
            if box is not None and not box.guards:
                facts_of_pointer = _spread(op, box)
                for other in op.ptr.users:
                    if isinstance(other, tt.Access) and getattr(other, "mask", None) is getattr(op, "mask", None):
                        ttg.AccessFacts.update(other, **facts_of_pointer)
    _find_parts([op for op in ops if isinstance(op, tt.Load | tt.Store) and op.ptr.type.shape], analysis)


def _find_shared_divisors(analysis: AccessAnalysis) -> None:
    """A running mean divides by a count that its loop carries as a whole tile."""
    for op in analysis.function.body.find(arith.DivF):
        source = op.rhs.op
        if (
            source
            and op.rhs.type.shape
            and any(isinstance(x.region.owner, scf.For) and not x.op for x in source.operands)
        ):
            runs = zip(analysis.facts(op.rhs).constancy, op.rhs.type.shape, strict=True)
            if dims := tuple(dim for dim, (run, size) in enumerate(runs) if 1 < size <= run):
                ttg.SharedDivisor(dims).attach(op)


def _find_parts(accesses: list[tt.Load | tt.Store], analysis: AccessAnalysis) -> None:
    """Sets `part` to (family, number) where a region works on an array in pieces, such as the two halves of each row.

    Two accesses of one family with different numbers share no address in the same run of their region.
    """
    written = {(op.parent, ttg.AccessFacts.of(op).groups) for op in accesses if isinstance(op, tt.Store)}
    keys = {op: key for op in accesses if (key := (op.parent, ttg.AccessFacts.of(op).groups)) in written}
    pointers = Counter(key for key, _ in {(key, op.ptr) for op, key in keys.items()})
    families: dict[tuple[Region, Value, Polynomial, int], dict[Op, range]] = {}
    for op, key in keys.items():
        box = analysis.box(op) if pointers[key] > 1 else None
        if box is None or box.guards:
            continue
        *rows, inner = sorted(box.dimensions, key=lambda d: d.stride == 1)
        pitches = [row.stride.constant for row in rows if row.size > 1]
        if inner.stride == 1 and None not in pitches:
            first = sum((d.start * d.stride for d in box.dimensions), box.offset)
            start = first.where(lambda term: not term.atoms).constant or 0
            lengths = [length for limit in inner.limits if (length := (limit - inner.start).constant) is not None]
            family = op.parent, box.base, first - start, math.gcd(*filter(None, pitches))
            families.setdefault(family, {})[op] = range(start, start + max(1, min([inner.size, *lengths])))
    for number, ((region, base, first, pitch), columns) in enumerate(families.items()):
        parts = sorted(set(columns.values()), key=lambda part: part.start)
        in_one_row = not pitch or parts[-1].stop - parts[0].start <= pitch
        if len(parts) > 1 and in_one_row and all(a.stop <= b.start for a, b in itertools.pairwise(parts)):
            streams = not pitch and _moves_on(base, first, parts[-1].stop - parts[0].start, region.owner)
            for access, part in columns.items():
                ttg.AccessFacts.update(access, part=(number, parts.index(part)), parts_stream=streams)


def _moves_on(base: Value, start: Polynomial, length: int, loop: Op) -> bool:
    """Whether each iteration starts at least `length` past the last one."""
    if not isinstance(loop, scf.For) or loop.contains(base):
        return False
    advance, first = start.divide(Polynomial.of(Round(loop)))
    return (advance.constant or 0) >= length and not first.varies_in(loop)


def _spread(op: Op, box: Box) -> dict[str, bool]:
    """`distinct` if no two elements share an address; `streaming` if, too, no two iterations of its loop do."""
    *rows, inner = sorted((d for d in box.dimensions if d.size > 1), key=lambda d: d.stride == 1) or box.dimensions[:1]
    step = abs(inner.stride.constant or 0)
    if not step or len(rows) > 1 or (rows and step != 1):
        return {}

    def fits_in_row(length: Polynomial | int) -> bool:
        return all((spare := (row.stride - length).constant) is not None and spare >= 0 for row in rows)

    loop = op.parent.owner
    rounds = Polynomial.of(Round(loop)) if isinstance(loop, scf.For) else Polynomial()
    advance, first = inner.start.divide(rounds)
    is_forward = (advance.constant or 0) >= inner.size
    stays_in_row = not rows or (is_forward and first == 0 and any(map(fits_in_row, inner.limits)))
    if not (stays_in_row or fits_in_row(inner.size)):
        return {}
    fixed = (first, box.offset, *(row.start for row in rows))
    if stays_in_row and is_forward and not (loop.contains(box.base) or any(part.varies_in(loop) for part in fixed)):
        return {"distinct": True, "streaming": True}
    return {"distinct": True}
