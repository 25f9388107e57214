"""Gives every tensor a layout.

    %i = tt.make_range                  %i0 = tt.make_range : #rows
    %x = tt.load (%p + %i)              %i1 = tt.make_range : #columns
    tt.store (%q + %i), trans %x   =>   %x = tt.load (%p + %i0) : #rows
                                        tt.store (%q + %i1), ttg.convert_layout (trans %x) : #columns

Each op takes the layout that `preferences` chose for it, as far as its constraints allow, and demands matching ones
of its operands. An operand that is computed from indices alone is cloned for each layout that is demanded; any other
is converted if it differs.
"""

from __future__ import annotations

from collections.abc import Iterator, Sequence

from tritium.ir.core import Builder, Module, Op, Region, Value, register_pass
from tritium.ir.gpu import ttg
from tritium.ir.gpu.assignment.borders import move_borders
from tritium.ir.gpu.assignment.preferences import Preferences, ties
from tritium.ir.gpu.layouts import Layout
from tritium.ir.gpu.ttg.constraints import tensors
from tritium.ir.tile import scf, tt


@register_pass("assign-layouts", takes=ttg.Phase.SELECTED, leaves=ttg.Phase.LAID_OUT)
def assign_layouts(module: Module) -> None:
    """Gives every tensor a layout over the warps of its role, and converts where two must differ."""
    for function in tt.functions(module):
        for cat in function.body.find(tt.Cat):
            _expand_cat(cat)
        largest = max((result.type.size for op in function.body.walk() for result in op.results), default=1)
        for region in [role.body for role in function.body.find(ttg.Role)] or [function.body]:
            preferred = Preferences(region, *ttg.KernelInfo.threads_at(region.terminator), largest)
            move_borders(region, preferred)
            _Assignment(region, preferred).run()


def _expand_cat(op: tt.Cat) -> None:
    b = Builder.before(op)
    rank = op.lhs.type.rank
    stacked = b(tt.Trans(b(tt.Join(op.lhs, op.rhs)), (rank, *range(rank))))
    op.replace_with(b(tt.Reshape(stacked, op.result.type)))


class _Assignment:
    def __init__(self, body: Region, preferred: Preferences) -> None:
        self._body = body
        self._preferred = preferred
        self._clones: dict[Op, dict[Layout, Op]] = {}
        self._conversions: dict[tuple[Value, Layout], list[Op]] = {}

    def run(self) -> None:
        ops = list(self._body.walk())
        recomputed = dict.fromkeys(value.owner for value in self._preferred.recomputed if isinstance(value.owner, Op))
        for op in ops:
            if op not in recomputed and (tensors(op.operands) or tensors(op.results)):
                self._assign(op)
        for op in reversed(recomputed):
            needs = None if op.is_elementwise else ttg.constraints_of(op).needs
            for layout, clone in self._clones.get(op, {}).items():
                self._demand(clone, [needs(layout) if needs else layout] * len(clone.operands))
            op.erase()
        self._sink_past_loops()

    def _sink_past_loops(self) -> None:
        """Moves the index arithmetic that only an epilogue needs behind the loop, which can use its registers."""
        movable = {clone for clones in self._clones.values() for clone in clones.values() if clone.is_pure}
        for region in dict.fromkeys(loop.parent for loop in self._body.find(scf.For)):
            loops, behind = list[Op](), dict[Op, int]()  # For each op, how many of the region's loops precede it.
            for op in region:
                behind.update(dict.fromkeys(op.walk(), len(loops)))
                loops += [op] * isinstance(op, scf.For)
            for op in filter(movable.__contains__, reversed(list(region))):
                users = (user for result in op.results for user in result.users)
                if (first := min((behind.get(user, 0) for user in users), default=len(loops))) > behind[op]:
                    op.move_after(loops[first - 1])
                    behind[op] = first

    def _assign(self, op: Op) -> None:
        if isinstance(op, scf.For | scf.While | scf.If | scf.Yield | scf.Condition):
            self._pass_on(op)
            return
        constraints = ttg.constraints_of(op)
        layouts = self._solve(op, constraints)
        self._demand(op, layouts)
        for result, layout in zip(op.results, layouts[len(op.operands) :], strict=True):
            result.type = result.type.with_layout(layout)
        if ttg.PinnedLayout.find(op):  # Only a user's choice can be at odds with the op's other constraints.
            constraints.verify(op)

    def _pass_on(self, op: Op) -> None:
        for first, *others in ties(op):
            for value in (first, *others):
                if value.type.shape and (value.owner is op or value.owner in op.regions):
                    value.type = value.type.with_layout(self._preferred[first])
        targets = _targets(op)
        self._demand(op, [None] * (len(op.operands) - len(targets)) + [target.type.layout for target in targets])

    def _solve(self, op: Op, constraints: ttg.Constraints) -> list[Layout | None]:
        """The layouts of the op's operands and then its results. Each group keeps the first that it is offered."""
        values, count = (*op.operands, *op.results), len(op.operands)
        if op.is_elementwise and op.results and not (constraints.fixed or constraints.accepted or constraints.prefers):
            return [self._preferred[op.results[0]]] * len(values)  # Most ops, and quicker so.
        layouts: list[Layout | None] = [None] * len(values)
        groups = {position: group for group in constraints.groups(op) for position in group}
        accepted = {p: nearest for name, nearest in constraints.accepted.items() for p in ttg.positions(op, [name])}

        def offer(position: int, layout: Layout, is_fixed: bool = False) -> None:
            if layouts[position] is None:
                group = groups.get(position, [position])
                for member in group if accepted and not is_fixed else ():
                    layout = accepted[member](layout) if member in accepted else layout
                for member in group:
                    layouts[member] = layout

        for name, layout in constraints.fixed.items():
            for position in ttg.positions(op, [name]):
                offer(position, layout, is_fixed=True)
        for position, layout in self._exceptions(op):
            offer(position, layout)
        given = None
        for position, result in enumerate(op.results, count):
            if result.type.shape:
                preferred = self._preferred[result]
                offer(position, constraints.prefers(preferred) if constraints.prefers else preferred)
                given = layouts[position]
        for position, operand in enumerate(op.operands):
            if operand.type.shape and layouts[position] is None:
                group = [values[member] for member in groups.get(position, [position])]
                offer(position, constraints.needs(given) if constraints.needs and given else self._held(group))
        return layouts

    def _exceptions(self, op: Op) -> Iterator[tuple[int, Layout]]:
        """The choices that depend on the layout in which an operand has arrived, each with its position."""
        operands, results = tensors(op.operands), tensors(op.results)
        if isinstance(op, tt.Store | ttg.AsyncCopy) or isinstance(op, tt.Atomic) and not op.result.users:
            layout = self._preferred.coalesced(op)
            if not isinstance(op, ttg.AsyncCopy) and op.operands[1] not in self._preferred.recomputed:
                held: Layout = op.operands[1].type.layout
                layout = held if self._preferred.may_stay(held, op) else self._preferred.nearest(held, op)
            yield 0, layout
        elif isinstance(op, tt.Reduce) and results:
            layout = self._held(operands)
            if not layout.spans_warps(op.axis) or any(layout.blocks):
                yield len(op.operands), layout.sliced(op.axis)
        elif isinstance(op, tt.Split) and not results:
            yield 0, self._held(operands).halved().joined()

    def _held(self, operands: Sequence[Value]) -> Layout:
        """The layout that the first operand with one of its own has."""
        held: Layout | None = next((value.type.layout for value in operands if value.type.layout), None)
        return held or self._preferred.default(operands[0])

    def _demand(self, op: Op, layouts: Sequence[Layout | None]) -> None:
        wanted = iter(layouts)

        def provide(value: Value) -> Value:
            layout = next(wanted)
            if not value.type.shape:
                return value
            layout = layout or self._held([value])
            if value in self._preferred.recomputed:
                return self._recompute(value, layout)
            return value if value.type.layout == layout else self._convert(value, layout, op)

        op.map_operands(provide)

    def _recompute(self, value: Value, layout: Layout) -> Value:
        op = value.op
        assert op is not None
        clones = self._clones.setdefault(op, {})
        if layout not in clones:
            clones[layout] = Builder.before(op).insert(op.clone())
            for result in clones[layout].results:
                result.type = result.type.with_layout(layout)
        return clones[layout].results[value.index]

    def _convert(self, value: Value, layout: Layout, user: Op) -> Value:
        """Converts as late as possible, but outside the loops that do not change `value`."""
        around = list(user.ancestors())
        earlier = self._conversions.setdefault((value, layout), [])
        for conversion in earlier:
            if any(conversion.parent is op.parent for op in (user, *around[:-1])):
                return conversion.result
        loops = [op for op in around if isinstance(op, scf.For | scf.While) and not op.contains(value)]
        b = Builder.before(loops[-1] if loops else user)
        b.location = user.location
        earlier.append(b.insert(ttg.ConvertLayout(value, value.type.with_layout(layout))))
        return earlier[-1].result


def _targets(op: Op) -> Sequence[Value]:
    """The values that the last operands of a control-flow op become."""
    if isinstance(op, scf.If):
        return ()
    owner = op.parent.owner if op.is_terminator else op
    return owner.before.args if isinstance(owner, scf.While) and not isinstance(op, scf.Condition) else owner.results
