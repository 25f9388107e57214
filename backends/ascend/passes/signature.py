"""The kernel's parameters, and the types and ops that no Ascend kernel may have.

Passes add and drop parameters, so each says in the attribute `npu.source` what the launch passes for it.
"""

from __future__ import annotations

from tritium.ir.core import (
    Builder,
    CompileError,
    FloatType,
    IntType,
    Location,
    Module,
    Op,
    PointerType,
    Type,
    Value,
    f32,
    f64,
    i32,
    register_pass,
)
from tritium.ir.tile import build, scf, tt
from tritium.ir.tile.size import Quota

MAX_ACCESSES = 640
"""Huawei's compiler takes 2 s over 250 stores and 14 s over 500: its time grows as their cube.

Loads cost it less, 4 s for 686, and count half.
"""
MAX_DEPTH, MAX_WHILE_DEPTH = 20, 10
"""Its time doubles with each level: 6 s over 19 `for` loops, and 7 s over 12 `while` loops."""

SOURCE = "npu.source"
PASSED_AS = "npu.passed_as"
"""The type in which the launch passes a parameter, if the kernel takes only its bits."""

Source = tuple[str, int]
"""The `op` and `value` of a launch expression: an "argument", a size of the "grid", or a "constant"."""


def source_of(function: tt.Func, parameter: Value) -> Source:
    source: Source = function.arg_attr(parameter, SOURCE, ("argument", parameter.index))
    return source


def add_parameter(function: tt.Func, type: Type, source: Source, name: str | None = None) -> Value:
    parameter = function.body.add_arg(type, name)
    function.set_arg_attr(parameter, SOURCE, source)
    return parameter


def drop_parameters(function: tt.Func, unwanted: list[Value]) -> None:
    kept = [parameter for parameter in function.body.args if parameter not in unwanted]
    for parameter in kept:
        function.set_arg_attr(parameter, SOURCE, source_of(function, parameter))
    places = {parameter.index: place for place, parameter in enumerate(kept)}
    function.arg_attrs = tuple((places[i], name, value) for i, name, value in function.arg_attrs if i in places)
    for parameter in unwanted:
        function.body.remove_arg(parameter)


@register_pass("npu-widen-parameters")
def widen_parameters(module: Module) -> None:
    """Passes scalars of less than 32 bits as 32, which is the argument block's smallest unit.

    func(%flag: i1)    ->    func(%wide: i32): %flag = trunci %wide
    """
    function = tt.kernel_of(module)
    b = Builder.at_start(function.body)
    for parameter in function.body.args:
        narrow = parameter.type
        if narrow.bits < 32:
            parameter.type = i32 if isinstance(narrow, IntType) else f32
            value = (build.resize if isinstance(narrow, IntType) else build.convert_float)(b, parameter, narrow)
            parameter.replace_with(value, where=lambda user: user is not value.owner)  # noqa: B023


def _check_assembly(op: tt.InlineAsm, is_simt: bool) -> None:
    if not op.asm.lstrip()[:1].isupper():  # PTX and AMD's assembly are in lower case.
        hint = "it looks like another vendor's; Ascend's instructions are in capitals, such as ADD.s64"
        raise CompileError("this inline assembly cannot be compiled for Ascend", op.location, hint)
    if is_simt or op.packed_element != 1 or len(op.results) != 1:
        raise CompileError('inline assembly for Ascend needs pack=1, one result and compile_mode="simd"', op.location)


class AccessQuota(Quota):
    """Counts half accesses."""

    limit = 2 * MAX_ACCESSES

    def weigh(self, op: Op) -> int:
        return 1 if isinstance(op, tt.Load) else 2 * isinstance(op, tt.Access)

    def error(self, weight: int, location: Location | None) -> CompileError:
        message = f"the kernel has more than {MAX_ACCESSES} memory accesses, Ascend's limit; a load counts half"
        return CompileError(message, location, "use range in place of tl.static_range")


def _check_depth(loop: Op) -> None:
    loops = [loop, *scf.loops_around(loop)]
    whiles = sum(isinstance(op, scf.While) for op in loops)
    for name, depth, limit in (("loops", len(loops), MAX_DEPTH), ("`while` loops", whiles, MAX_WHILE_DEPTH)):
        if depth > limit:
            message = f"{name} are nested more than {limit} deep, which is Ascend's limit"
            raise CompileError(message, loop.location, "merge some of them into one")


def check_support(module: Module, is_simt: bool = False) -> None:
    """Raises CompileError at the first thing that the backend cannot compile."""
    AccessQuota().check(tt.kernel_of(module).body.walk())
    for op in tt.kernel_of(module).body.walk():
        if isinstance(op, scf.For | scf.While):
            _check_depth(op)
        if isinstance(op, tt.InlineAsm):
            _check_assembly(op, is_simt)
        if isinstance(op, tt.Dot) and op.c.type.element is f64:
            raise CompileError("Ascend's cube unit has no 64-bit floats", op.location, "convert them to float32")


def memory_element(pointer: Type) -> Type:
    """What a pointer's memory holds, once pointers are integers and booleans are bytes."""
    assert isinstance(pointer.element, PointerType)
    pointee = pointer.element.pointee
    return pointee if isinstance(pointee, FloatType) else IntType(8 * pointee.itemsize)
