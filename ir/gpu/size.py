"""How much code a thread gets. Tiles are unrolled into threads, so a short kernel can have any amount."""

from __future__ import annotations

from collections.abc import Iterable

from tritium.errors import OutOfResources
from tritium.ir.core import CompileError, Location, Module, Op, PointerType, Value
from tritium.ir.gpu import ttg
from tritium.ir.gpu.assignment.dots import choose_instruction
from tritium.ir.gpu.chips import Chip
from tritium.ir.gpu.memory.registers import Pressure
from tritium.ir.tile import tt
from tritium.ir.tile.size import FORMULAS, FREE, Quota

MAX_INSTRUCTIONS = 1 << 17
MAX_ELEMENTS = 1 << 11
"""Of one tensor. Beyond this, the time of each vendor's register allocator is that of the spills."""

_FORMULA, _BLOCK_ACCESS = 64, 4
_RENAMING = (*FREE, tt.Broadcast, tt.ExpandDims, tt.Reshape, tt.Trans, tt.Join, tt.Split)
_HINT = "use smaller blocks or more warps, and range in place of tl.static_range"


class TooMuchCode(CompileError, OutOfResources):
    """It points at a line, and the autotuner skips the configuration."""

    def __init__(self, required: int, limit: int, name: str, location: Location | None) -> None:
        OutOfResources.__init__(self, required, limit, name)
        self.message = f"each thread would get {required} {name}, and the limit is {limit}"
        self.location, self.hint = location, _HINT


class ThreadQuota(Quota):
    """Weighs an op by the operations on single elements that it gives each thread of so many warps."""

    limit = MAX_INSTRUCTIONS

    def __init__(self, chip: Chip, warps: int) -> None:
        self._chip, self._warps = chip, warps

    def share(self, op: Op) -> int:
        """The elements that a thread has of the op's largest tensor."""
        if isinstance(op, _RENAMING) or op.is_terminator:
            return 0
        elements = max([value.type.size for value in (*op.operands, *op.results)], default=1)
        return -(-elements // (self._chip.lanes * self._warps))

    def weigh(self, op: Op) -> int:
        """Multiply-adds count twice, as their operands spill. So do a dot's operands, which pass through memory."""
        if _is_block_access(op):
            return self.share(op) * _BLOCK_ACCESS
        if not isinstance(op, tt.Dot):
            return self.share(op) * (_FORMULA if isinstance(op, FORMULAS) else 1)
        row, _ = choose_instruction(op, self._chip.instructions())
        per_instruction = row.m * row.n * row.k if row else self._chip.lanes // 2
        staging = 2 * (op.a.type.size + op.b.type.size) // (self._chip.lanes * self._warps)
        return staging - (-op.c.type.size * op.a.type.shape[-1] // (per_instruction * self._warps))

    def has_room(self, ops: Iterable[Op]) -> bool:
        """Whether they are so few that an optimisation may add to them."""
        return sum(map(self.weigh, ops)) <= self.limit // 8

    def error(self, weight: int, location: Location | None) -> CompileError:
        return TooMuchCode(weight, self.limit, "operations on single elements", location)


def _is_block_access(op: Op) -> bool:
    """Its addresses and its mask are yet to be spelled out."""
    is_blocked = isinstance(op, tt.Load | tt.Store) and isinstance(op.ptr.type, PointerType) and op.data_type.shape
    return bool(is_blocked) or isinstance(op, tt.DescriptorAccess)


def check_size(module: Module) -> None:
    """Refuses an annotated kernel that would take minutes to compile."""
    info = ttg.KernelInfo.of(module)
    quota, ops = ThreadQuota(info.chip, info.warps), list(module.body.walk())
    for op in ops:
        if (share := quota.share(op)) > MAX_ELEMENTS:
            raise TooMuchCode(share, MAX_ELEMENTS, "elements of this tensor", op.location)
    quota.check(ops)


def largest_tile(kernel: Op) -> int:
    """The registers of a thread that the largest tensor needs, even if no two threads hold the same element."""
    lanes, warps = ttg.KernelInfo.threads_at(kernel)

    class EvenShares(Pressure):
        def elements(self, value: Value) -> int:
            return value.type.size // (lanes * warps)

    pressure = EvenShares()
    return max((pressure.of(result) for op in kernel.walk() for result in op.results), default=0)
