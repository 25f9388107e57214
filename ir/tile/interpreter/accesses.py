"""Loads, stores and atomics: through tensors of pointers, block pointers and descriptors."""

from __future__ import annotations

from collections.abc import Callable, Sequence
from typing import NamedTuple

import numpy as np

from tritium.ir.core import FloatType, Op, PointerType, TensorDescType, Type, i1
from tritium.ir.tile import arith, faults, numerics, tt
from tritium.ir.tile.interpreter.elementwise import FUNCTIONS
from tritium.ir.tile.interpreter.memory import Overrun, address_of
from tritium.ir.tile.interpreter.program import Program, defines
from tritium.ir.tile.numerics import Array


class Strided(NamedTuple):
    """What a block pointer or a descriptor holds."""

    base: Array
    shape: Sequence[Array]
    strides: Sequence[Array]
    offsets: Sequence[Array] = ()
    padding: str = "zero"

    def select(self, coordinates: Sequence[Array], checked: Sequence[int], element: Type) -> tuple[Array, Array]:
        """The pointers to the outer product of `coordinates`, and whether each is inside the `checked` dimensions."""
        axes = np.ix_(*coordinates)
        pointers = self.base + sum(i * stride for i, stride in zip(axes, self.strides, strict=True)) * element.itemsize
        inside = np.ones(pointers.shape, np.bool_)
        for dim in checked:
            inside &= (axes[dim] >= 0) & (axes[dim] < self.shape[dim])
        return pointers, inside


def _block(starts: Sequence[Array], shape: Sequence[int]) -> list[Array]:
    return [int(start) + np.arange(size, dtype=np.int64) for start, size in zip(starts, shape, strict=True)]


class Cells:
    """The memory that an access touches: the cells of the pointers whose mask is true, in row-major order."""

    def __init__(self, op: Op, program: Program, pointers: Array, mask: Array | None, element: Type) -> None:
        self.shape, self.element, self.dtype = np.shape(pointers), element, numerics.dtype_of(element)
        self.active = slice(None) if mask is None or mask.all() else np.flatnonzero(np.broadcast_to(mask, self.shape))
        pointers = np.reshape(pointers, -1)[self.active]
        if not len(pointers):
            self.memory, self.indices = np.zeros(0, f"u{self.dtype.itemsize}"), pointers
            return
        try:
            self.memory, self.indices = program.memory.cells(pointers, self.dtype)
        except Overrun as overrun:
            flat = np.arange(np.prod(self.shape, dtype=int))[self.active][overrun.position]
            index = tuple(map(int, np.unravel_index(flat, self.shape)))
            verb = "atomic" if isinstance(op, tt.Atomic) else "load" if op.results else "store"
            where = overrun.argument, overrun.offset, overrun.valid
            raise faults.out_of_bounds(verb, *where, program.id, index, op.location) from None

    def pick(self, values: Array) -> Array:
        """The elements of a tile that take part."""
        return np.broadcast_to(values, self.shape).reshape(-1)[self.active]

    def spread(self, values: Array, other: Array | None = None) -> Array:
        if isinstance(self.active, slice):
            return values.reshape(self.shape)
        tile = np.zeros(self.shape, self.dtype) if other is None else np.broadcast_to(other, self.shape).copy()
        tile.reshape(-1)[self.active] = values
        return tile

    def read(self, which: Array = slice(None)) -> Array:
        bits = self.memory[self.indices[which]]
        return bits != 0 if self.element is i1 else bits.view(self.dtype)

    def write(self, values: Array, which: Array = slice(None)) -> None:
        if isinstance(self.element, PointerType):
            values = address_of(values)
        self.memory[self.indices[which]] = numerics.unsigned(values)

    def update(self, function: Callable[..., Array], *operands: Array) -> Array:
        """Replaces each cell by `function(cell, *operands)`, in order where cells repeat. Gives what each one saw."""
        picked = [self.pick(operand) for operand in operands]
        seen = np.zeros(len(self.indices), self.dtype)
        order = np.argsort(self.indices, kind="stable")
        ordered = self.indices[order]
        repeat = np.arange(len(order)) - np.searchsorted(ordered, ordered)
        by_repeat = order[np.argsort(repeat, kind="stable")]
        for which in np.split(by_repeat, np.cumsum(np.bincount(repeat))[:-1]):
            seen[which] = old = self.read(which)
            self.write(function(old, *(operand[which] for operand in picked)), which)
        return self.spread(seen)


def _padding(kind: str | None, element: Type) -> Array | None:
    return numerics.number(np.nan, element) if kind == "nan" and isinstance(element, FloatType) else None


def _cells(op: tt.Load | tt.Store | tt.AtomicRMW, program: Program) -> Cells:
    pointers, mask, data = program[op.ptr], op.mask and program[op.mask], op.data_type
    if isinstance(pointers, Strided):
        assert not isinstance(op, tt.AtomicRMW)
        pointers, mask = pointers.select(_block(pointers.offsets, data.shape), op.boundary_check, data.element)
    return Cells(op, program, pointers, mask, data.element)


@defines(tt.AddPtr)
def add_pointer(op: tt.AddPtr, program: Program) -> Array:
    return program[op.ptr] + numerics.signed(program[op.offset]).astype(np.int64) * op.pointee.itemsize


@defines(tt.PtrToInt)
def pointer_to_int(op: tt.PtrToInt, program: Program) -> Array:
    return address_of(program[op.src])


@defines(tt.IntToPtr)
def int_to_pointer(op: tt.IntToPtr, program: Program) -> Array:
    return program[op.src]


@defines(tt.Load)
def load(op: tt.Load, program: Program) -> Array:
    cells = _cells(op, program)
    return cells.spread(cells.read(), program[op.other] if op.other else _padding(op.padding, cells.element))


@defines(tt.Store)
def store(op: tt.Store, program: Program) -> None:
    cells = _cells(op, program)
    cells.write(cells.pick(program[op.value]))


_INT_UPDATES: dict[str, type[Op]] = {
    "and": arith.AndI, "or": arith.OrI, "xor": arith.XOrI, "add": arith.AddI,
    "max": arith.MaxSI, "min": arith.MinSI, "umax": arith.MaxUI, "umin": arith.MinUI,
}  # fmt: skip
_FLOAT_UPDATES: dict[str, type[Op]] = {
    "add": arith.AddF, "fadd": arith.AddF, "max": arith.MaxNumF, "min": arith.MinNumF,
}  # fmt: skip


def _update(kind: str, element: Type) -> Callable[[Array, Array], Array]:
    unsigned = numerics.unsigned
    if kind == "exch":
        return lambda old, new: new
    if kind == "inc":
        return lambda old, limit: np.where(unsigned(old) >= unsigned(limit), 0, old + 1)
    if kind == "dec":
        return lambda old, limit: np.where((old == 0) | (unsigned(old) > unsigned(limit)), limit, old - 1)
    function = FUNCTIONS[(_FLOAT_UPDATES if isinstance(element, FloatType) else _INT_UPDATES)[kind]]
    return lambda old, value: function(element, old, value)


@defines(tt.AtomicRMW)
def read_modify_write(op: tt.AtomicRMW, program: Program) -> Array:
    return _cells(op, program).update(_update(op.kind, op.data_type.element), program[op.value])


@defines(tt.AtomicCAS)
def compare_and_swap(op: tt.AtomicCAS, program: Program) -> Array:
    def swap(old: Array, expected: Array, new: Array) -> Array:
        return np.where(numerics.unsigned(old) == numerics.unsigned(expected), new, old)

    cells = Cells(op, program, program[op.ptr], None, op.data_type.element)
    return cells.update(swap, program[op.expected], program[op.value])


@defines(tt.MakeTensorPtr)
def make_block_pointer(op: tt.MakeTensorPtr, program: Program) -> Strided:
    return Strided(program[op.base], program.each(op.shape), program.each(op.strides), program.each(op.offsets))


@defines(tt.Advance)
def advance(op: tt.Advance, program: Program) -> Strided:
    block: Strided = program[op.ptr]
    return block._replace(
        offsets=[old + step for old, step in zip(block.offsets, program.each(op.offsets), strict=True)]
    )


@defines(tt.MakeTensorDesc)
def make_descriptor(op: tt.MakeTensorDesc, program: Program) -> Strided:
    return Strided(program[op.base], program.each(op.shape), program.each(op.strides), padding=op.padding)


def _described_cells(op: tt.DescriptorAccess, program: Program) -> Cells:
    if isinstance(op, tt.DescriptorGather | tt.DescriptorScatter):
        coordinates = [program[op.rows].astype(np.int64), *_block([program[op.column]], op.block.shape[-1:])]
    else:
        assert isinstance(op, tt.DescriptorLoad | tt.DescriptorStore | tt.DescriptorReduce)
        coordinates = _block(program.each(op.indices), op.block.shape)
    element = op.block.element
    pointers, inside = program[op.desc].select(coordinates, range(len(coordinates)), element)
    return Cells(op, program, pointers, inside, element)


@defines(tt.DescriptorLoad, tt.DescriptorGather)
def descriptor_load(op: tt.DescriptorAccess, program: Program) -> Array:
    cells = _described_cells(op, program)
    return cells.spread(cells.read(), _padding(program[op.desc].padding, cells.element)).reshape(op.result.type.shape)


@defines(tt.DescriptorStore, tt.DescriptorScatter)
def descriptor_store(op: tt.DescriptorStore | tt.DescriptorScatter, program: Program) -> None:
    cells = _described_cells(op, program)
    cells.write(cells.pick(program[op.value].reshape(cells.shape)))


@defines(tt.DescriptorReduce)
def descriptor_reduce(op: tt.DescriptorReduce, program: Program) -> None:
    assert isinstance(op.desc.type, TensorDescType)
    cells = _described_cells(op, program)
    unsigned = op.kind in ("min", "max") and not op.desc.type.signed and not isinstance(cells.element, FloatType)
    cells.update(_update("u" * unsigned + op.kind, cells.element), program[op.value].reshape(cells.shape))
