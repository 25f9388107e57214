"""Structured control flow."""

from __future__ import annotations

from collections.abc import Iterable, Sequence

from tritium.ir.core import IntType, Op, Region, Type, Value, i1

NUM_STAGES = "tt.num_stages"
"""The hint that says how many iterations of a loop should be in flight."""


def _same_types(*lists: Iterable[Value]) -> bool:
    return len({tuple(value.type for value in values) for values in lists}) == 1


class Yield(Op, name="scf.yield"):
    syntax = "attr-dict ($values^ : type($values))?"
    is_terminator = True
    values: Sequence[Value] = ()


class Condition(Op, name="scf.condition"):
    syntax = "( $condition ) attr-dict ($values^ : type($values))?"
    is_terminator = True
    condition: Value
    values: Sequence[Value] = ()


class For(Op, name="scf.for"):
    """Runs `body(index, *carried)` for `index = lower, lower + step, ...` while `index < upper`.

    The step is positive, and the comparison is signed unless `unsigned`. The hints of `tl.range` are in `attrs`,
    under TTIR's names, such as `tt.num_stages`.
    """

    syntax = "custom<tritium.ir.tile.syntax:ForLoop> attr-dict"
    lower: Value
    upper: Value
    step: Value
    inits: Sequence[Value]
    body: Region
    unsigned: bool = False

    @classmethod
    def empty(cls, lower: Value, upper: Value, step: Value, inits: Sequence[Value] = ()) -> For:
        """A loop whose body has its arguments but no ops yet."""
        return cls(lower, upper, step, inits, Region([lower.type, *(init.type for init in inits)]))

    def infer(self) -> Sequence[Type]:
        return [init.type for init in self.inits]

    @property
    def index(self) -> Value:
        return self.body.args[0]

    @property
    def carried(self) -> list[Value]:
        return self.body.args[1:]

    @property
    def yielded(self) -> tuple[Value, ...]:
        return self.body.terminator.operands

    def carry(self, init: Value) -> Value:
        """Adds a carried value that is passed on unchanged, until `set_yielded` says otherwise."""
        carried = self.body.add_arg(init.type, init.name)
        self.inits = (*self.inits, init)
        self.add_result(init.type)
        self._yield.values = (*self.yielded, carried)
        return carried

    def set_yielded(self, carried: Value, value: Value) -> None:
        position = carried.index - 1
        self._yield.values = (*self.yielded[:position], value, *self.yielded[position + 1 :])

    def result_of(self, carried: Value) -> Value:
        return self.results[carried.index - 1]

    def drop(self, carried: Value) -> None:
        """Removes a carried value that only the terminator still uses, and whose result is unused."""
        position = carried.index - 1
        self._yield.values = self.yielded[:position] + self.yielded[position + 1 :]
        self.inits = (*self.inits[:position], *self.inits[position + 1 :])
        self.remove_result(self.results[position])
        self.body.remove_arg(carried)

    @property
    def _yield(self) -> Yield:
        terminator = self.body.last
        assert isinstance(terminator, Yield)
        return terminator

    def verify(self) -> None:
        self.require(isinstance(self.body.last, Yield) and self.body.args, "needs an index and an scf.yield")
        self.require(isinstance(self.lower.type, IntType), "needs integer bounds")
        self.require(_same_types([self.lower], [self.upper], [self.step], [self.index]), "needs bounds of one type")
        self.require(_same_types(self.inits, self.carried, self.yielded, self.results), "must keep the carried types")


class If(Op, name="scf.if"):
    """Both regions always exist, and end in `scf.yield`."""

    syntax = "$condition custom<tritium.ir.tile.syntax:Branches> attr-dict"
    condition: Value
    then: Region
    otherwise: Region
    result_types: Sequence[Type] = ()

    def verify(self) -> None:
        self.require(self.condition.type is i1, "needs an i1 condition")
        for region in self.regions:
            self.require(isinstance(region.last, Yield) and not region.args, "needs branches that end in scf.yield")
            self.require(_same_types(region.terminator.operands, self.results), "must yield the types of its results")


class While(Op, name="scf.while"):
    """`before(*inits)` ends in `scf.condition`, whose values go to `after` if it holds and to the results if not.

    What `after` yields goes to `before` again.
    """

    syntax = "custom<tritium.ir.tile.syntax:WhileLoop>"
    is_speculatable = False
    inits: Sequence[Value]
    before: Region
    after: Region

    def infer(self) -> Sequence[Type]:
        return [arg.type for arg in self.after.args]

    def verify(self) -> None:
        condition, again = self.before.last, self.after.last
        self.require(isinstance(condition, Condition) and isinstance(again, Yield), "needs scf.condition and scf.yield")
        assert isinstance(condition, Condition) and again is not None
        self.require(condition.condition.type is i1, "needs an i1 condition")
        self.require(_same_types(self.inits, self.before.args, again.operands), "must keep the carried types")
        self.require(_same_types(condition.values, self.after.args, self.results), "must forward its results' types")


def loops_around(op: Op) -> list[For | While]:
    """Innermost first."""
    return [outer for outer in op.ancestors() if isinstance(outer, For | While)]


def loop_around(op: Op) -> For | While | None:
    """The innermost one."""
    return next(iter(loops_around(op)), None)
