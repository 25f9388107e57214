"""Delays part of a loop's body by one iteration, so that it can run beside the start of the next.

for i in 0..n:            if n > 0:
    x = early(i)              x = early(0)
    late(x)         =>        for i in 1..n:
                                  begin early(i); late(x); x = finish early(i)
                              late(x)
"""

from __future__ import annotations

from collections.abc import Collection, Iterable

from tritium.ir.core import Builder, Op, Region, Value
from tritium.ir.gpu.run_ahead import runs, trip_count
from tritium.ir.tile import arith, scf


def skew(loop: scf.For, late: Collection[Op], late_carried: Collection[Value], after: Op) -> scf.For:
    """Runs the `late` ops of each iteration just behind `after` in the next, and gives the new loop.

    Nothing else may depend on them, and only they may use and update the values `late_carried`.
    """
    ops = [op for op in loop.body if not op.is_terminator]
    early_ops, late_ops = [op for op in ops if op not in late], [op for op in ops if op in late]
    split = early_ops.index(after) + 1
    early_carried = [value for value in loop.carried if value not in late_carried]
    late_state = [value for value in loop.carried if value in late_carried]
    used = dict.fromkeys(value for op in late_ops for value in (*op.operands, *op.captures()))
    crossing = [value for value in used if loop.contains(value) and value.owner not in late and value not in late_state]

    def run(b: Builder, part: Iterable[Op], values: dict[Value, Value]) -> dict[Value, Value]:
        for op in part:
            b.insert(op.clone(values))
        return values

    def passed_on(values: dict[Value, Value], carried: Iterable[Value]) -> list[Value]:
        following = (loop.yielded[value.index - 1] for value in carried)
        return [values.get(value, value) for value in following]

    def state(index: Value, early: dict[Value, Value], totals: list[Value]) -> list[Value]:
        return [index, *passed_on(early, early_carried), *(early[value] for value in crossing), *totals]

    def parts(values: list[Value]) -> tuple[dict[Value, Value], dict[Value, Value]]:
        middle = 1 + len(early_carried)
        early = dict(zip(early_carried, values[1:middle], strict=True))
        return early, dict(zip(crossing + late_state, values[middle:], strict=True))

    b = Builder.before(loop)
    guard = b.insert(scf.If(runs(b, loop), Region(), Region(), [result.type for result in loop.results]))
    with b.inside(guard.otherwise):
        b.insert(scf.Yield(loop.inits))
    with b.inside(guard.then):
        first = run(b, early_ops, dict(zip(loop.body.args, (loop.lower, *loop.inits), strict=True)))
        one = arith.constant(b, 1, loop.index.type)
        inits = state(loop.lower, first, [loop.inits[value.index - 1] for value in late_state])
        steady = b.insert(scf.For.empty(one, trip_count(b, loop), one, inits))
        steady.unsigned, steady.attrs = True, loop.attrs
        with b.inside(steady.body):
            early, delayed = parts(steady.carried)
            index = early[loop.index] = b(arith.AddI(steady.carried[0], loop.step))
            run(b, early_ops[:split], early)
            run(b, late_ops, delayed)
            run(b, early_ops[split:], early)
            b.insert(scf.Yield(state(index, early, passed_on(delayed, late_state))))
        results, delayed = parts(steady.results)
        results.update(zip(late_state, passed_on(run(b, late_ops, delayed), late_state), strict=True))
        b.insert(scf.Yield([results[value] for value in loop.carried]))
    loop.replace_with(*guard.results)
    return steady
