"""Chooses a kernel's stages, its warps, and whether it uses the copy engine.

A thread has at most 255 registers, so four warps can use only half of a multiprocessor's. If their tiles do not fit,
or if they have the multiprocessor to themselves, eight warps do the same work without spilling, and take turns at the
tensor cores. More than eight gain no room.
"""

from __future__ import annotations

from collections.abc import Callable

from tritium.backends.nvidia.chips import chip_of
from tritium.backends.nvidia.nvg import GROUP_WARPS
from tritium.backends.nvidia.options import NvidiaOptions
from tritium.backends.nvidia.passes.estimate import Estimator, Plan, Usage, measure
from tritium.backends.nvidia.passes.persistent import may_see_hardware
from tritium.backends.nvidia.passes.registers import COPYING_OVERHEAD, LANE_REGISTERS, OVERHEAD, blocks_in_shared
from tritium.ir.core import Module
from tritium.ir.gpu.accesses.ordering import synchronises
from tritium.ir.gpu.planner import Planner
from tritium.ir.gpu.scheduling.prefetch import most_stages
from tritium.ir.tile import tt

MOST_WARPS, MOST_REGISTERS = 8, 255
_ROOMY_BYTES = 128 << 10


class NvidiaPlanner(Planner[Plan]):
    """`module` is annotated, and stays as it is. `build` makes the layout IR of a copy."""

    def __init__(
        self, module: Module, options: NvidiaOptions, build: Callable[[Plan], Module], has_roles: bool
    ) -> None:
        self._options, self._build = options, build
        self._estimator = Estimator(module, options.num_stages, options.may_persist, has_roles)
        self._most_stages = most_stages(module, options.num_stages)
        self._chip = chip_of(module)
        self._capacity = self._chip.shared_bytes
        self.has_tma = bool(self._estimator.produced or self._estimator.stores or self._estimator.issued)
        self._may_add_warps = options.may_add_warps and not _could_tell_warps(module)
        looks_ahead = not self._estimator.chained.isdisjoint(self._estimator.issued)
        self._values_stages = self._estimator.is_persistent and (looks_ahead or self._capacity < _ROOMY_BYTES)
        """Whether a stage is worth more than persistence: there are few, or the issuer holds one more than others."""
        self._measured: dict[Plan, Usage] = {}

    def build(self, plan: Plan) -> Module:
        module = self._build(plan)
        self._measured[plan] = measure(module)
        return module

    def usage(self, plan: Plan) -> Usage:
        """The estimate, corrected by what was built of a plan that differs at most in its stages."""
        alike = [built for built in self._measured if built._replace(stages=plan.stages) == plan]
        if not alike:
            return self._estimator.usage(plan)
        built = min(alike, key=lambda built: abs(built.stages - plan.stages))
        measured, before, after = self._measured[built], self._estimator.usage(built), self._estimator.usage(plan)
        return measured._replace(
            shared=measured.shared + after.shared - before.shared,
            unstaged=measured.unstaged + after.unstaged - before.unstaged,
        )

    def choose(self) -> tuple[Plan, str]:
        plan, reasons = self._with_enough_warps(self._options.num_warps)
        plan = self._with_dealing(plan)
        usage = self.usage(plan)
        facts = [f"{plan.warps} warps", f"at most {plan.stages} stages", *self._units(plan)]
        facts += [f"about {usage.registers.anywhere} registers for tensors"]
        return plan, "; ".join([", ".join(facts), *reasons])

    def runs_alone(self) -> bool:
        """Whether a block of warpgroups would have no neighbour to work while it waits for its tiles."""
        plan, _ = self.choose()
        usage = self.usage(plan)
        most = self._options.maxnreg or MOST_REGISTERS
        registers = min(most, usage.registers.anywhere + COPYING_OVERHEAD) * plan.warps // GROUP_WARPS
        is_alone = 2 * registers > LANE_REGISTERS or usage.resident_blocks(self._chip, plan.warps) == 1
        return is_alone and usage.registers.widest > 0

    def _units(self, plan: Plan) -> list[str]:
        estimator = self._estimator
        uses = {"the copy engine": estimator.produced or estimator.stores, "tensor memory": estimator.issued}
        return [unit for unit, is_used in uses.items() if is_used and plan.uses_tma]

    def _with_dealing(self, plan: Plan) -> Plan:
        """Drawing programs is worth its cost to a block that has no neighbour to hide its start and its end.

        It is also worth a stage, if three remain. Chained products each wait for a tile of their own, and do with two.
        """
        if (
            not (self._estimator.is_dealt and plan.uses_tma)
            or self.usage(plan).resident_blocks(self._chip, plan.warps) != 1
        ):
            return plan
        can_spare = plan.stages > (2 if self._estimator.chained else 3)
        dealt = (plan._replace(stages=plan.stages - fewer, may_persist=True) for fewer in range(1 + can_spare))
        return next(filter(self._fits, dealt), plan)

    def _with_enough_warps(self, warps: int) -> tuple[Plan, list[str]]:
        plan, reasons = self._with_best_copies(warps)
        usage = self.usage(plan)
        # What the threads' own copies add to the tiles is not worth the second block for which they were chosen.
        spills = _spills(self.usage(self._deepest(warps, self.has_tma)[0]))
        if warps < GROUP_WARPS and usage.registers.at_products:  # Both operands pass through their registers.
            spills |= usage.registers.anywhere + COPYING_OVERHEAD > MOST_REGISTERS
        # Two warpgroups can take turns in one block, with the copy engine, for which two blocks would have no room.
        is_crowded = usage.resident_blocks(self._chip, warps) == 1 or self.has_tma and not plan.uses_tma
        is_alone = usage.has_rows_for_two and usage.registers.computes_operand and is_crowded
        if self._may_add_warps and warps < MOST_WARPS and (spills or is_alone):
            doubled, its_reasons = self._with_enough_warps(2 * warps)
            if self.usage(doubled).shared <= self._capacity:
                why = "would spill" if spills else "would leave the tensor cores idle between products"
                return doubled, [f"{warps} warps {why}", *its_reasons]
        return plan, reasons

    def _with_best_copies(self, warps: int) -> tuple[Plan, list[str]]:
        """The copy engine's buffers live long. That must not cost the launch, nor a lone warpgroup its neighbour."""
        plan, reasons = self._with_most_blocks(*self._deepest(warps, self.has_tma))
        usage = self.usage(plan)
        wanted = 2 if warps <= 4 and usage.producer_warps and not (_spills(usage) or self._estimator.issued) else 1
        if plan.uses_tma and (blocks := usage.resident_blocks(self._chip, warps)) < wanted:
            other, its_reasons = self._deepest(warps, False)
            if self.usage(other).resident_blocks(self._chip, warps) > blocks:
                return other, ["the copy engine's buffers would leave room for fewer blocks", *its_reasons]
        return plan, reasons

    def _with_most_blocks(self, plan: Plan, reasons: list[str]) -> tuple[Plan, list[str]]:
        """Warps that compute an operand from its tile wait for their own arithmetic, which only other blocks can hide.

        They also hand a place back as soon as they have read it. So they give up a stage, or two if three remain.
        Where many dots take turns, even a lone place stands empty for long enough to be filled.
        """
        estimator = self._estimator
        can_spare = estimator.computes_on_tiles or estimator.holds_tiles_briefly
        if not (plan.uses_tma and can_spare) or estimator.issued or self._capacity < _ROOMY_BYTES:
            return plan, reasons
        fewest = 3 if plan.stages > 3 else 1 if plan.stages == 2 and estimator.holds_tiles_briefly else 2
        plans = [plan._replace(stages=n) for n in range(plan.stages - 1, max(fewest, plan.stages - 2) - 1, -1)]
        best = max([plan, *plans], key=lambda other: self.usage(other).resident_blocks(self._chip, plan.warps))
        return best, reasons if best == plan else [f"{plan.stages} stages would leave room for fewer blocks"]

    def _fits(self, plan: Plan) -> bool:
        return self.usage(plan).shared <= self._capacity

    def _deepest(self, warps: int, uses_tma: bool) -> tuple[Plan, list[str]]:
        reasons: list[str] = []
        shallowest = Plan(warps, 1, uses_tma, may_persist=not self._estimator.is_dealt)
        for stages in range(self._most_stages, 1, -1):
            usage = self.usage(plan := shallowest._replace(stages=stages))
            if usage.shared > self._capacity and self._values_stages and self._fits(plan._replace(may_persist=False)):
                return plan._replace(may_persist=False), ["a persistent kernel would have a stage less"]
            if usage.shared > self._capacity:
                reasons = [f"{stages} stages would need {usage.shared} bytes of shared memory"]
            elif stages > 2 and blocks_in_shared(self._chip, usage.shared) < min(
                2, blocks_in_shared(self._chip, usage.unstaged)
            ):
                reasons = [f"with {stages} stages, staging the stores would cost a second block"]
            else:
                return plan, reasons
        return shallowest, reasons


def _spills(usage: Usage) -> bool:
    return usage.registers.anywhere + OVERHEAD > MOST_REGISTERS


def _could_tell_warps(module: Module) -> bool:
    """It could by a special register, or if programs wait for each other and so count on being resident together."""
    return any(may_see_hardware(op) or synchronises(op) and not isinstance(op, tt.Barrier) for op in module.body.walk())
