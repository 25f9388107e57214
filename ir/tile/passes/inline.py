"""Inlining."""

from __future__ import annotations

from tritium.ir.core import Builder, CompileError, Module, Op, register_pass
from tritium.ir.tile import hints, tt


def _expand(call: tt.Call, callee: tt.Func) -> list[Op]:
    """Replaces a call by a copy of its callee's body, and gives every op of the copy."""
    b = Builder.before(call)
    mapping = {}
    for parameter, arg in zip(callee.body.args, call.args, strict=True):
        promised = {name: value for i, name, value in callee.arg_attrs if i == parameter.index and name in hints.NAMES}
        mapping[parameter] = hints.with_hints(b, arg, promised)
    copies = [inner for op in callee.body if not op.is_terminator for inner in b.insert(op.clone(mapping)).walk()]
    for op in copies:
        if op.location and op.location is not call.location:
            op.location = op.location.called_from(call.location)
    call.replace_with(*(mapping[value] for value in callee.body.terminator.operands))
    return copies


@register_pass("inline")
def inline(module: Module) -> None:
    """Replaces every call by its callee's body, and removes the private functions.

    def double(x): return x + x;  y = double(a)    ->    y = a + a
    """
    functions = {function.symbol: function for function in tt.functions(module)}
    kernels = [function for function in functions.values() if function.public]
    pending: list[tuple[tt.Call, tuple[str, ...]]]
    pending = [(call, (kernel.symbol,)) for kernel in kernels for call in kernel.body.find(tt.Call)]
    while pending:
        call, callers = pending.pop()
        if call.callee not in functions:
            raise CompileError(f"there is no function `{call.callee}`", call.location)
        if call.callee in callers:
            hint = "recursion must end at compile time: let it depend on a constexpr argument"
            raise CompileError(f"`{call.callee}` calls itself", call.location, hint)
        copies = _expand(call, functions[call.callee])
        pending += [(op, (*callers, call.callee)) for op in copies if isinstance(op, tt.Call)]
    for function in functions.values():
        if not function.public:
            function.erase()
