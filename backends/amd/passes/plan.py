"""Chooses how many stages a kernel gets, and whether LDS has room for buffers that only save work."""

from __future__ import annotations

from collections.abc import Callable
from typing import NamedTuple

from tritium.backends.amd.chips import chip_of
from tritium.backends.amd.options import AmdOptions
from tritium.backends.amd.scaled import ScaledMma
from tritium.ir.core import Module, Op, Value
from tritium.ir.gpu import ttg
from tritium.ir.gpu.accesses.coalescing import VECTOR_BYTES
from tritium.ir.gpu.assignment.dots import Operand
from tritium.ir.gpu.memory.estimate import Timeline, peak_bytes
from tritium.ir.gpu.planner import Planner
from tritium.ir.gpu.scheduling.prefetch import most_stages, stages_of
from tritium.ir.tile import scf, tt


class Plan(NamedTuple):
    stages: int
    """The most that any loop gets. From 2, loads run ahead; each further one is another LDS buffer.

    With 0 there are no buffers at all: operands pass through LDS one after another, and piece by piece.
    """
    spends_lds: bool
    """Whether operands get buffers that spare threads from computing or transposing them."""
    copies: bool = False
    """Whether operands go straight to LDS, which takes a buffer for every stage."""


class AmdPlanner(Planner[Plan]):
    """`module` is annotated, and stays as it is. `build` makes the layout IR of a copy."""

    def __init__(self, module: Module, options: AmdOptions, build: Callable[[Plan], Module]) -> None:
        self._num_stages, self._build = options.num_stages, build
        self._capacity, self._timeline = ttg.KernelInfo.of(module).chip.shared_bytes, Timeline(module.body)
        self._readers: dict[Value, list[Op]] = {}
        for dot in (op for op in module.body.walk() if isinstance(op, tt.Dot | ScaledMma)):
            for operand in (Operand(value) for value in dot.operands if value is not dot.c):
                if operand.is_loaded:
                    self._readers.setdefault(operand.source, []).append(dot)
        self._reductions = list(module.body.find(tt.Reduce))
        # Narrower copies take four times as many instructions as loads into registers do.
        widths = chip_of(module).direct_copy_bytes
        copies = VECTOR_BYTES in widths if options.direct_copies is None else bool(options.direct_copies and widths)
        most = max(2, most_stages(module, options.num_stages))
        self._ranked = [Plan(stages, True, copies) for stages in range(most, 1, -1)]
        self._ranked += [Plan(2, True)] * copies + [Plan(2, False), Plan(1, False), Plan(0, False)]
        self._measured: dict[Plan, int] = {}

    def build(self, plan: Plan) -> Module:
        module = self._build(plan)
        self._measured[plan] = ttg.KernelInfo.of(module).shared_bytes
        return module

    def estimate(self, plan: Plan) -> int:
        """The bytes of the loaded operands, which no plan can do without, and of the sums that warps exchange."""
        needs = [self._timeline.throughout(op, sum(x.type.nbytes for x in op.results)) for op in self._reductions]
        for tile, dots in self._readers.items() if plan.stages else ():
            loop = tile.region.owner
            stages = stages_of(loop, self._num_stages, plan.stages) if isinstance(loop, scf.For) else 1
            if stages > 1:
                needs.append(self._timeline.throughout(loop, (stages - 1 + plan.copies) * tile.type.nbytes))
            else:
                needs.append(self._timeline.staged(tile, dots, is_read_early=True))
        return peak_bytes(needs)

    def _bytes(self, plan: Plan) -> int:
        """If a pipeline of its kind was built, the estimate is taken to be off by the same factor."""
        if plan in self._measured:
            return self._measured[plan]
        alike = [built for built in self._measured if built[1:] == plan[1:] and plan.stages > 1]
        factor = min((self._measured[built] / max(1, self.estimate(built)) for built in alike), default=1)
        return round(factor * self.estimate(plan))

    def choose(self) -> tuple[Plan, str]:
        plan = next((plan for plan in self._ranked if self._bytes(plan) <= self._capacity), self._ranked[-1])
        facts = f"at most {plan.stages} stages" + ", no extra buffers for operands" * (not plan.spends_lds)
        facts = facts if plan.stages else "operands pass through LDS in pieces"
        better = self._ranked[: self._ranked.index(plan)]
        return plan, f"{facts}; more would need {self._bytes(better[-1])} bytes of LDS" if better else facts
