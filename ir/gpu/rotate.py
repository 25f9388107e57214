"""Turns the tiles of a row that starts anywhere, until their vectors are aligned in memory.

If all that a kernel does with its tiles of one size is elementwise or a reduction, it does not matter which position
holds which column, so long as all the tiles agree:

    %i = tt.make_range 0, 4096                      %shift = -(%row * %stride) & 7
    %x = tt.load %p + %row * %stride + %i     =>    %i = (tt.make_range 0, 4096 + %shift) & 4095
    tt.reduce %x                                    ...

Any shift gives the same results. The right one aligns every vector but the last, which wraps round.
"""

from __future__ import annotations

from collections import Counter
from collections.abc import Hashable
from dataclasses import dataclass

from tritium.ir.core import Builder, Op, Value, i32, i64
from tritium.ir.gpu.accesses import VECTOR_BYTES
from tritium.ir.gpu.layout import log2
from tritium.ir.tile import arith, build, flow, scf, tt
from tritium.ir.tile.access import AccessAnalysis, Polynomial

_UNORDERED = (tt.Load, tt.Store, tt.Reduce, tt.Assert, scf.Yield, scf.Condition, *flow.CONTROL)
_SOURCES = (tt.MakeRange, tt.Splat, arith.Constant, arith.Poison)


@dataclass(frozen=True)
class _Start:
    """Where a row starts, in elements past a vector's boundary: `offset`, plus `pointer` unless that is aligned."""

    pointer: Value | None
    offset: Polynomial

    @staticmethod
    def of(access: tt.Access, width: int, analysis: AccessAnalysis) -> _Start | None:
        box = analysis.box(access)
        if box is None or box.dimensions[0].stride != 1:
            return None

        def matters(term: Polynomial) -> bool:
            ((atoms, divisor),) = term.terms.items()
            for atom in atoms:
                divisor *= analysis.facts(atom).common if isinstance(atom, Value) else 1
            return divisor % width != 0

        pointer = None if analysis.facts(box.base).common >= VECTOR_BYTES else box.base
        return _Start(pointer, (box.offset + box.dimensions[0].start).where(matters))

    def likeness(self, parameters: list[Value]) -> Hashable:
        """Equal for two starts that differ at most in which strides they use, since those are nearly always equal."""
        terms: Counter[Hashable] = Counter()
        for atoms, coefficient in self.offset.terms.items():
            indices = [atom for atom in atoms if atom not in parameters]
            terms[frozenset(indices or atoms), len(atoms), coefficient] += 1
        return self.pointer, frozenset(terms.items())

    @property
    def values(self) -> list[Value]:
        return self.offset.values + ([self.pointer] if self.pointer else [])

    def emit(self, b: Builder) -> Value:
        offset = self.offset.emit(b, i32)
        if self.pointer is None:
            return offset
        address = b(arith.TruncI(b(tt.PtrToInt(self.pointer, i64)), i32))
        itemsize = tt.pointee_of(self.pointer.type).itemsize
        return b(arith.AddI(offset, b(arith.ShRUI(address, arith.constant(b, log2(itemsize))))))


@dataclass
class Rotation:
    size: int
    width: int
    accesses: list[tt.Load | tt.Store]
    start: _Start
    first: Op
    """The shift is computed just before this op. All that handles data is in it, or follows it in its region."""

    @staticmethod
    def plan(shape: tuple[int, ...], analysis: AccessAnalysis, threads: int) -> Rotation | None:
        """The rotation of all tiles of `shape`, if they allow one and it would align all their accesses."""
        body = analysis.function.body
        position = {op: number for number, op in enumerate(body.walk())}
        ops = _data_ops(list(position), shape)
        if not all(isinstance(op, _UNORDERED) or (op.is_elementwise and not op.regions) for op in ops):
            return None
        accesses = [op for op in ops if isinstance(op, tt.Load | tt.Store)]
        width = min(VECTOR_BYTES // min(op.data_type.itemsize for op in accesses), shape[0] // threads)
        starts = [_Start.of(access, width, analysis) for access in accesses]
        start = starts[0]
        if start is None or len({other and other.likeness(body.args) for other in starts}) > 1:
            return None

        def knows_start(op: Op) -> bool:
            is_later = (value.op is not None and position[value.op] >= position[op] for value in start.values)
            return not any(is_later) and not any(map(op.contains, start.values))

        first = next(filter(knows_start, reversed([ops[0], *ops[0].ancestors()][:-2])), None)
        if first is None or not all(any(o.parent is first.parent for o in [op, *op.ancestors()][:-1]) for op in ops):
            return None
        return Rotation(shape[0], width, accesses, start, first)

    def apply(self) -> None:
        b = Builder.before(self.first)
        following = [inner for op in _from(self.first) for inner in op.walk()]
        behind = b(arith.SubI(arith.constant(b, 0), self.start.emit(b)))
        shift = build.splat(b, b(arith.AndI(behind, arith.constant(b, self.width - 1))), [self.size])
        moved = b(arith.AddI(b(tt.MakeRange(0, self.size)), shift))
        positions = b(arith.AndI(moved, arith.constant(b, self.size - 1, moved.type)))
        inside, turned = set(following), dict[Value, Value]()

        def turn(value: Value) -> Value:
            """Tensors from before the shift hold no data, so they can be computed again."""
            op = value.op
            if value.type.shape != (self.size,) or op is None:
                return value
            if value not in turned and isinstance(op, tt.MakeRange):
                turned[value] = b(arith.AddI(positions, arith.constant(b, op.start, value.type)))
            elif value not in turned and op not in inside:
                clone = op.clone({operand: turn(operand) for operand in op.operands})
                turned[value] = b.insert(clone).results[value.index]
            return turned.get(value, value)

        for op in following:
            op.map_operands(turn)


def _from(op: Op) -> list[Op]:
    ops = list(op.parent)
    return ops[ops.index(op) :]


def _data_ops(ops: list[Op], shape: tuple[int, ...]) -> list[Op]:
    """The ops that touch a tile of `shape`, but for those that compute one from positions and scalars alone."""
    indices: set[Value] = set()
    found = []
    for op in ops:
        if any(value.type.shape == shape for value in (*op.operands, *op.results)):
            follows = op.is_elementwise and op.is_pure and not op.regions
            if isinstance(op, _SOURCES) or (follows and all(v in indices for v in op.operands if v.type.shape)):
                indices.update(op.results)
            else:
                found.append(op)
    return found
