"""Patterns for control flow, synchronisation and output."""

from __future__ import annotations

from collections.abc import Sequence

from tritium.backends.ascend import npu
from tritium.backends.ascend.attributes import quoted, spell_attributes
from tritium.backends.ascend.linalg.writer import Writer, lowers, spell, types_of
from tritium.ir.core import Op, Value
from tritium.ir.tile import scf, tt
from tritium.ir.tile.passes.waits import WAITS

_LOCK = "%lock_cell : memref<1xi64>"
_LOOP_MARKS = {npu.PIECEWISE: "ExtractedLoadOrStore", npu.PARALLEL: "hivm.parallel_loop"}
"""The first tells Huawei's compiler that the copies inside are pieces of one tile."""


def _bindings(w: Writer, parameters: Sequence[Value], values: Sequence[Value]) -> str:
    return ", ".join(f"{w.define(parameter)} = {w[value]}" for parameter, value in zip(parameters, values, strict=True))


@lowers(scf.For)
def counted_loop(op: scf.For, w: Writer) -> None:
    carried = f" iter_args({_bindings(w, op.carried, op.inits)}) -> {types_of(op.results)}" if op.inits else ""
    bounds = f"{w.define(op.index)} = {w[op.lower]} to {w[op.upper]} step {w[op.step]}"
    marks = ", ".join(mark for key, mark in _LOOP_MARKS.items() if key in op.attrs)
    closing = f"}} {{{marks}}}" if marks else "}"
    with w.block(f"{w.results(op)}scf.for {bounds}{carried} : {op.index.type} {{", closing):
        w.write_region(op.body)


@lowers(scf.If)
def branch(op: scf.If, w: Writer) -> None:
    has_else = bool(op.results) or op.otherwise.first is not op.otherwise.last
    # With this mark, Huawei's compiler lets the copy that follows do the padding.
    closing = "} {hivm.unlikely_condition}" if isinstance(op.then.first, npu.Fill) else "}"
    head = f"{w.results(op)}scf.if {w[op.condition]}{f' -> {types_of(op.results)}' if op.results else ''} {{"
    with w.block(head, None if has_else else closing):
        w.write_region(op.then)
    if has_else:
        with w.block("} else {"):
            w.write_region(op.otherwise)


@lowers(scf.While)
def conditional_loop(op: scf.While, w: Writer) -> None:
    signature = f"{types_of(op.inits)} -> {types_of(op.results)}"
    if WAITS in op.attrs:  # The simulator reads these comments.
        w.line("// starts to wait")
    with w.block(f"{w.results(op)}scf.while ({_bindings(w, op.before.args, op.inits)}) : {signature} {{", None):
        w.write_region(op.before)
    with w.block("} do {"):
        w.line(f"^bb0({', '.join(f'{w.define(arg)}: {spell(arg.type)}' for arg in op.after.args)}):")
        if WAITS in op.attrs:
            w.line("// still waits")
        w.write_region(op.after)


@lowers(scf.Yield)
def hand_over(op: scf.Yield, w: Writer) -> None:
    w.line(f"scf.yield {w.typed(op.values)}")


@lowers(scf.Condition)
def condition(op: scf.Condition, w: Writer) -> None:
    w.line(f"scf.condition({w[op.condition]}) {w.typed(op.values)}")


@lowers(tt.Return, tt.Barrier)
def plain(op: Op, w: Writer) -> None:
    w.line("return" if isinstance(op, tt.Return) else "gpu.barrier")


@lowers(tt.Assume)
def assume(op: tt.Assume, w: Writer) -> None:
    """It reaches the LLVM that compiles the scalar unit's code."""
    w.line(f'"llvm.intr.assume"({w[op.condition]}) : (i1) -> ()')


@lowers(npu.Assembly)
def assembly(op: npu.Assembly, w: Writer) -> str:
    head = f"llvm.inline_asm{' has_side_effects' * op.has_effects} {quoted(op.text)}, {quoted(op.constraints)}"
    return w.value(f"{head} {w.names(op.args)} : {types_of(op.args)} -> {op.result_type}")


@lowers(tt.GridQuery)
def grid_query(op: tt.GridQuery, w: Writer) -> str:
    return f"%{'program' if isinstance(op, tt.ProgramId) else 'programs'}_{'xyz'[op.axis]}"


@lowers(npu.Lock)
def lock(op: npu.Lock, w: Writer) -> None:
    w.line("%lock_cell = hivm.hir.create_sync_block_lock : memref<1xi64>")
    w.line(f"hivm.hir.sync_block_lock lock_var({_LOCK})")


@lowers(npu.Unlock)
def unlock(op: npu.Unlock, w: Writer) -> None:
    w.line(f"hivm.hir.sync_block_unlock lock_var({_LOCK})")


@lowers(tt.Print)
def print_operands(op: tt.Print, w: Writer) -> None:
    operands = [(w[value], value.type) for value in op.args]
    w.line(w.call("print", operands, attributes=spell_attributes({"hex": op.hex, "prefix": op.prefix})))


@lowers(tt.Assert)
def check(op: tt.Assert, w: Writer) -> None:
    function = op.attrs.get("function") or next(f.symbol for f in op.ancestors() if isinstance(f, tt.Func))
    message = spell_attributes({"msg": f"{op.location}: {function}: Assertion `{op.message}` failed"})
    w.line(w.call("assert", [(w[op.condition], op.condition.type)], attributes=message))
