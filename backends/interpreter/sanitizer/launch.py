"""One sanitized launch: the checks at each access, and the wording of what they find."""

from __future__ import annotations

import functools
import itertools
import math
import operator
from collections.abc import Callable, Iterator, Sequence
from typing import Any

import numpy as np

from tritium.backends import Call
from tritium.backends.interpreter.sanitizer.deadlock import Waits
from tritium.backends.interpreter.sanitizer.doubts import Doubts
from tritium.backends.interpreter.sanitizer.ordering import Access
from tritium.backends.interpreter.sanitizer.outputs import check_is_filled, is_output
from tritium.backends.interpreter.sanitizer.promises import check_promises, check_scales
from tritium.backends.interpreter.sanitizer.races import Detector, Race, Shadow
from tritium.backends.interpreter.sanitizer.survey import Survey, Use, scope_of
from tritium.backends.interpreter.sanitizer.tensors import Tensor, Tensors
from tritium.backends.launch import ANYWHERE
from tritium.ir.core import FloatType, Op, PointerType, Type
from tritium.ir.tile import findings, numerics, tt
from tritium.ir.tile.findings import SanitizerError, how_to_allow, is_allowed
from tritium.ir.tile.interpreter.accesses import Strided
from tritium.ir.tile.interpreter.cells import Cells, verb_of
from tritium.ir.tile.interpreter.grid import Grid, in_order, run_programs
from tritium.ir.tile.interpreter.memory import address_of, origin_of
from tritium.ir.tile.interpreter.program import Program
from tritium.ir.tile.numerics import Array

_DOES = {"load": "loads", "store": "stores", "atomic": "updates"}
_TURNS = 8
"""How many of their atomics the last two programs take in turn. Each turn costs a switch of threads."""


class Launch:
    def __init__(self, survey: Survey, call: Call) -> None:
        self.survey, self._call, self.name = survey, call, survey.kernel.symbol
        self.memory = Tensors(call.regions, call.views)
        self.detector, self.waits = Detector(survey), Waits(math.prod(call.grid))
        self.unstarted = math.prod(call.grid)
        self.checks_promises = not is_allowed("hint", self.name)
        self.is_allowed = functools.cache(lambda check, tensor: is_allowed(check, self.name_of(tensor)))
        self.shadow_of = functools.cache(self._find_shadow)
        self._shadows: list[Shadow] = []
        self.stored: dict[Tensor, int] = {}
        """How many bytes were stored through each, counting repeats."""

    def run(self) -> None:
        call, module = self._call, self.survey.module
        for place in sorted(module.debugger.suspects) if isinstance(module, tt.MarkedModule) else ():
            message = "& and | bind more tightly than a comparison, so `r < M & c < N` means `r < (M & c) < N`"
            findings.warn("precedence", place, message, "put each comparison in parentheses: (r < M) & (c < N)")
        run_programs(module, call.grid, call.arguments, self.memory, functools.partial(_Program, self), self._order())
        for tensor in self.memory.tensors.values():
            use = self.survey.uses[tensor.parameter]
            if is_output(tensor, use) and not (self.is_allowed("view", tensor) or self.is_allowed("race", tensor)):
                check_is_filled(tensor, use, self.shadow_of(tensor), self.stored.get(tensor, 0), self.name, call.grid)

    def _order(self) -> Iterator[Grid]:
        """A lock or a counter orders programs as they happen to arrive, which hides a race if they come by their ids.

        So the last goes first, and meets what the first has not yet set up, or what the others have not yet added.
        """
        grid = self._call.grid
        if not self.survey.observers or 0 in grid:
            return in_order(grid)
        last = grid[0] - 1, grid[1] - 1, grid[2] - 1
        return itertools.chain([last], itertools.islice(in_order(grid), math.prod(grid) - 1))

    def name_of(self, tensor: Tensor) -> str:
        return self.name if tensor.parameter is None else f"{self.name}.{tensor.name}"

    def _find_shadow(self, tensor: Tensor) -> Shadow | None:
        """Storages that overlap share one. Memory that the kernel never writes needs none."""
        start, end, use = tensor.origin.start, tensor.origin.end, Use()
        for key, own in self.survey.uses.items():
            if tensor.parameter in (key, None):  # A storage that was found by its address may be any bare argument's.
                use.add(own)
        others = [other for other in self.memory.tensors.values() if other.parameter is not None]
        while touching := [other for other in others if other.origin.start < end and start < other.origin.end]:
            for other in touching:
                start, end = min(start, other.origin.start), max(end, other.origin.end)
                use.add(self.survey.uses[other.parameter])
                others.remove(other)
        if not (use.is_stored or use.is_updated):
            return None
        shadow = next((shadow for shadow in self._shadows if shadow.start <= start and end <= shadow.end), None)
        if shadow is None:
            self._shadows.append(shadow := Shadow(start, end, use))
        return shadow


class _Program(Program):
    def __init__(self, launch: Launch, *fields: Any) -> None:
        super().__init__(*fields)
        self.launch, self.doubts, self.tracer = launch, Doubts(self, launch.survey), _after
        self._actor = launch.detector.begin(self.id)
        self._last: tuple[object, ...] = (None,)
        launch.unstarted -= 1
        # Programs that run one after another are put in order even by a lock that excludes nobody.
        self._turns = _TURNS if launch.survey.observers and launch.unstarted < 2 else 0

    def start(self, kernel: tt.Func, args: Sequence[Array]) -> None:
        with np.errstate(all="call", under="ignore", call=self.doubts.flag):
            self.run(kernel.body, args)
        self.launch.waits.end()

    def wait(self, loop: Op, rounds: int, carried: Sequence[Array]) -> None:
        self.launch.waits.wait(self.id, loop, rounds, carried)
        super().wait(loop, rounds, carried)

    def reach(self, op: Op, pointers: Array, mask: Array | None, element: Type) -> Cells:
        launch, verb, pointer = self.launch, verb_of(op), op.operands[0]
        self.doubts.accessed(op, mask)
        if isinstance(op, tt.Load | tt.Store) and isinstance(block := self[pointer], Strided):
            self._check_block(op, block, mask)
        cells = super().reach(op, pointers, mask, element)
        self._actor.has_observed |= op in launch.survey.observers
        access = pointers, mask, element  # A store often goes where the last load came from.
        is_checked, self._last = all(map(operator.is_, access, self._last)), access
        for tensor, which in launch.memory.parts(cells):
            if not is_checked:
                self._check_view(op, cells, tensor, which)
            if verb == "atomic" or (verb == "load" and not tt.polls(op)):
                self._check_races(op, cells, tensor, which)
        if verb != "load":
            self.doubts.stored(op, cells, functools.partial(self._element, cells))
        return cells

    def write(self, op: Op, cells: Cells, tile: Array) -> None:
        values = cells.pick(tile)
        bits = numerics.unsigned(address_of(values) if isinstance(cells.element, PointerType) else values)
        for tensor, which in self.launch.memory.parts(cells):
            self._check_races(op, cells, tensor, which, bits)
            self.launch.stored[tensor] = self.launch.stored.get(tensor, 0) + bits[which].nbytes
        indices = cells.indices[_in_memory_order(cells)]
        may_repeat = np.count_nonzero(indices[1:] <= indices[:-1])
        if may_repeat and isinstance(op, tt.Store) and self._adds_to_memory(op):
            self._check_sums(op, cells, cells.memory[cells.indices] != bits)
        cells.write(values)
        self.launch.waits.progress()
        if may_repeat:
            self._check_collisions(op, cells, values, cells.memory[cells.indices] != bits)

    def update(self, op: Op, cells: Cells, function: Callable[..., Array], *operands: Array) -> Array:
        before, seen = cells.read(), super().update(op, cells, function, *operands)
        if before.tobytes() != cells.read().tobytes():
            self.launch.waits.progress()
            if isinstance(cells.element, FloatType):
                self.doubts.updated(op, cells, before, operands[-1], functools.partial(self._element, cells))
        if self._turns:
            self._turns -= 1
            self.pause()
        return seen

    def _tensor(self, cells: Cells, position: int) -> Tensor:
        return self.launch.memory.tensors[cells.origin or int(origin_of(cells.pointers[position]))]

    def _element(self, cells: Cells, position: int) -> str:
        return self._tensor(cells, position).element(cells.first + int(cells.indices[position]), cells.dtype.itemsize)

    def _place(self, cells: Cells, position: int) -> str:
        return f"program {self.id}" + (f", element {list(cells.index_of(position))}" if cells.shape else "")

    def _check_block(self, op: tt.Load | tt.Store, block: Strided, inside: Array) -> None:
        """Past the end of a row lies the next row, so only the block pointer's own shape shows the mistake."""
        tensor = self.launch.memory.tensors.get(int(origin_of(block.base)))
        for axis, (start, size, limit) in enumerate(zip(block.offsets, op.data_type.shape, block.shape, strict=True)):
            if axis in op.boundary_check or 0 <= int(start) <= int(limit) - size or not inside.any():
                continue
            if tensor is not None and not self.launch.is_allowed("view", tensor):
                raise SanitizerError(
                    f"{verb_of(op)} outside the block pointer's shape {tuple(map(int, block.shape))} of {tensor.name} "
                    f"in program {self.id}: the block covers {start} to {int(start) + size - 1} of dimension {axis}",
                    op.location,
                    f"add {axis} to boundary_check",
                )

    def _check_view(self, op: Op, cells: Cells, tensor: Tensor, which: Array) -> None:
        if tensor.view is ANYWHERE:
            return
        found = tensor.first_outside(cells.first, cells.indices[which], len(cells.memory) - 1, cells.dtype.itemsize)
        if found is not None and not self.launch.is_allowed("view", tensor):
            position = int(np.arange(len(cells.indices))[which][found])
            raise SanitizerError(
                f"{verb_of(op)} outside the view, at {self._element(cells, position)} in "
                f"{self._place(cells, position)}: {tensor.name} has {tensor.describe_view()}",
                op.location,
                f"check the mask and the strides; if {tensor.name} is only a base address, "
                + how_to_allow("view", self.launch.name_of(tensor)),
            )

    def _check_races(self, op: Op, cells: Cells, tensor: Tensor, which: Array, bits: Array | None = None) -> None:
        launch, shadow = self.launch, self.launch.shadow_of(tensor)
        if shadow is None:
            return
        which = _in_memory_order(cells) if cells.origin else which
        offsets = cells.indices[which]
        touched = shadow.cells(cells.first, offsets, cells.dtype.itemsize)
        if launch.is_allowed("race", tensor) and verb_of(op) != "atomic":  # An atomic may order other accesses.
            return
        is_new = shadow.is_new(cells.first, cells.first + len(cells.memory) - 1 + cells.dtype.itemsize)
        try:
            if is_new and verb_of(op) != "atomic":
                launch.detector.first(op, self._actor, shadow.tables[verb_of(op)], touched)
            elif bits is not None:
                repeat = len(touched) // len(offsets)
                launch.detector.store(
                    op, self._actor, shadow, touched, lambda: np.repeat(cells.memory[offsets] != bits[which], repeat)
                )
            else:
                (launch.detector.load if verb_of(op) == "load" else launch.detector.atomic)(
                    op, self._actor, shadow, touched
                )
        except Race as race:
            if not launch.is_allowed("race", tensor):
                position = int(np.arange(len(cells.indices))[which][race.position * len(offsets) // len(touched)])
                raise self._race(op, cells, position, race.other) from None

    def _race(self, op: Op, cells: Cells, position: int, other: Access) -> SanitizerError:
        verb, other_verb, other_id = verb_of(op), verb_of(other.op), other.epoch.actor.id
        if "cta" in (scope_of(op), scope_of(other.op)) or self.launch.survey.has_private_atomics:
            hint = 'an atomic with scope="cta" neither excludes nor orders another program; use scope="gpu"'
        elif self.launch.survey.observers:
            hint = (
                "the first program must release after its access, and the second acquire the same cell before its own"
            )
        elif "atomic" in (verb, other_verb):
            hint = "programs run in any order, so do this in an earlier or a later launch"
        else:
            hint = "programs run in any order: give each elements of its own, or combine them with atomics"
        return SanitizerError(
            f"race on {self._element(cells, position)}: {self._place(cells, position)} {_DOES[verb]} it, "
            f"in no order with the {other_verb} of program {other_id}",
            op.location,
            hint,
            [(other.op.location, f"program {other_id} {_DOES[other_verb]} it here")],
        )

    def _adds_to_memory(self, op: tt.Store) -> bool:
        """Whether it is `store(p, load(p) + x)`."""
        pointers, loads = self[op.ptr], self.launch.survey.addends[op]
        return not isinstance(pointers, Strided) and any(
            load.ptr.type is op.ptr.type and np.array_equal(self[load.ptr], pointers) for load in loads
        )

    def _check_sums(self, op: tt.Store, cells: Cells, changes: Array) -> None:
        """Elements that add to one cell lose all but one of their terms, even if they store the same sum."""
        ordered = np.sort(cells.indices[changes])
        if not len(repeated := ordered[1:][ordered[1:] == ordered[:-1]]):
            return
        first, second = np.flatnonzero(changes & (cells.indices == repeated[0]))[:2].tolist()
        if self.launch.is_allowed("race", self._tensor(cells, first)):
            return
        message = (
            f"race on {self._element(cells, first)}: in program {self.id}, elements {list(cells.index_of(first))} and "
            f"{list(cells.index_of(second))} of this store both add to what they loaded there, and only one counts"
        )
        hint = "use tl.atomic_add, or mask all but one of them"
        if not self.launch.survey.is_cut_range(op.ptr):  # A clamped range repeats its edge on purpose.
            raise SanitizerError(message, op.location, hint)
        findings.warn("sum", op.location, message, hint)

    def _check_collisions(self, op: Op, cells: Cells, values: Array, lost: Array) -> None:
        if not np.count_nonzero(lost):
            return
        first = int(np.argmax(lost))
        last = int(np.flatnonzero(cells.indices == cells.indices[first])[-1])
        if not self.launch.is_allowed("race", self._tensor(cells, first)):
            raise SanitizerError(
                f"race on {self._element(cells, first)}: in program {self.id}, element {list(cells.index_of(first))} "
                f"of this store writes {values[first]} there, and element {list(cells.index_of(last))} {values[last]}",
                op.location,
                "mask all but one of them, or combine them with an atomic",
            )


def _in_memory_order(cells: Cells) -> Array:
    """The positions of the cells, by columns if the tile is transposed. Walking across rows would miss every cache."""
    shape, indices = cells.shape, cells.indices
    if len(shape) == 2 and min(shape) > 1 and isinstance(cells.active, slice) and indices[1] > indices[shape[1]]:
        return _by_columns(shape)
    return slice(None)


@functools.lru_cache(16)
def _by_columns(shape: tuple[int, int]) -> Array:
    return np.arange(math.prod(shape)).reshape(shape).T.ravel()


def _after(op: Op, program: Any) -> None:
    program.doubts.after(op)
    launch: Launch = program.launch
    if op.attrs and op in launch.survey.promises and launch.checks_promises:
        check_promises(op, program, launch.survey)
    if isinstance(op, tt.DotScaled):
        check_scales(op, program)
