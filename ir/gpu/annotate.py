"""Records on each access to global memory what the analysis proves of it.

Later passes clone and predicate accesses in ways that keep these facts true, but hide them from the analysis.
"""

from __future__ import annotations

from collections import Counter

from tritium.ir.core import Module, Op, register_pass
from tritium.ir.tile import scf, tt
from tritium.ir.tile.access import AccessAnalysis, Box, Polynomial, Round, Term


@register_pass("annotate-accesses")
def annotate_accesses(module: Module, speculate: bool = False, guards: list[Term] | None = None) -> None:
    """Sets `vector_widths`, `contiguity` and `arguments`. What they assume of the launch is added to `guards`."""
    for function in tt.functions(module):
        analysis = AccessAnalysis(function, speculate)
        annotate(analysis)
        if guards is not None:
            guards += analysis.guards


def annotate(analysis: AccessAnalysis) -> None:
    ops = [op for op in analysis.function.body.walk() if isinstance(op, tt.Access | tt.DescriptorAccess)]
    for op in ops:
        pointer = op.operands[0]
        if (arguments := analysis.arguments(pointer)) is not None:
            op.attrs["arguments"] = tuple(sorted(argument.index for argument in arguments))
        if isinstance(op, tt.Access):
            facts = analysis.facts(pointer)
            runs = zip(facts.ascending, pointer.type.shape, facts.contiguity, strict=True)
            op.attrs["vector_widths"] = analysis.vector_widths(op)
            operands = [analysis.facts(operand).constancy for operand in op.operands]
            op.attrs["constancy"] = tuple(map(min, zip(*operands, strict=True)))
            op.attrs["contiguity"] = tuple(size if ascending else proven for ascending, size, proven in runs)

    uses = Counter(op.operands[0] for op in ops)
    for op in ops:
        is_repeated = uses[op.operands[0]] > 1 or isinstance(op.parent.owner, scf.For)
        if isinstance(op, tt.Store | tt.Atomic) and op.ptr.type.shape and is_repeated:
            box = analysis.box(op)
            if box is not None and not box.guards:
                facts_of_pointer = _spread(op, box)
                for other in op.ptr.users:
                    if isinstance(other, tt.Access) and getattr(other, "mask", None) is getattr(op, "mask", None):
                        other.attrs.update(facts_of_pointer)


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
    if stays_in_row and is_forward and not any(part.varies_in(loop) for part in fixed):
        return {"distinct": True, "streaming": True}
    return {"distinct": True}
