"""Checks that IR is well formed: every op's own rules and facts, and that definitions come before their uses."""

from __future__ import annotations

from tritium.ir.core.facts import Fact
from tritium.ir.core.nodes import Module, Op, Region, Value


def verify(root: Op) -> None:
    """Raises a VerifyError at the first op that breaks a rule."""
    _verify(root, set(root.operands))


def verify_if_changed(module: Module) -> None:
    """Most passes find nothing to do, and telling so takes a tenth of the time of verifying."""
    state: list[object] = [*module.attrs.items()]
    _describe(module.body, state)
    if state != module.last_verified:
        verify(module)
        module.last_verified = state


def _describe(region: Region, state: list[object]) -> None:
    """Adds all that a pass can change. Types, attributes and facts are immutable, so they stand for themselves."""
    for value in region.args:
        state += value, value.type, len(value.users)
    op = region.first
    while op is not None:
        state += vars(op).values()
        state += op.attrs.items()
        for value in op.results:
            state += value, value.type, len(value.users)
        for inner in op.regions:
            _describe(inner, state)
        op = op.next


def _verify(op: Op, visible: set[Value]) -> None:
    for operand in op.operands:
        if operand not in visible:
            op.require(False, f"uses {operand!r} where it is not defined")
    if op.is_terminator:
        op.require(op.next is None, "must be the last op of its region")
    if op.is_elementwise:
        tiles = {(value.type.shape, value.type.layout) for value in (*op.operands, *op.results) if value.type.shape}
        op.require(len(tiles) <= 1, "needs tensors of one shape and layout")
    op.verify()
    for region in op.regions:
        defined = list(region.args)
        visible.update(defined)
        for inner in region:
            _verify(inner, visible)
            defined += inner.results
            visible.update(inner.results)
        visible.difference_update(defined)
    for key, fact in op.attrs.items():
        if isinstance(fact, Fact):
            if key != fact.key:
                op.require(False, f"must have its {type(fact).__name__} under the name {fact.key}")
            fact.verify(op)
