"""Writes a `Launch` as a C function, which checks its guards, computes its parameters and starts it."""

from __future__ import annotations

from collections.abc import Mapping

from tritium.backends.export import initializer, string
from tritium.backends.launch import Expr, Launch, Parameter, Scalar, TensorMap, Workspace, scalar_bytes

_REALS = {
    "f16": ("uint16_t", "tritium_to_f16({})"),
    "bf16": ("uint16_t", "tritium_to_bf16((float){})"),
    "f32": ("float", "(float){}"),
    "f64": ("double", "{}"),
}
_LEAVES = {
    "argument": "arguments[{}].integer",
    "grid": "call->grid[{}]",
    "resident": "program->resident",
    "storage": "arguments[{}].bytes",
    "span": "arguments[{}].bytes",
}


def launch_function(name: str, launch: Launch, limits: Mapping[int, int]) -> str:
    """The `take` of a `tritium_variant`. It objects if a pointer has more bytes than its limit."""
    body = _Body()
    for index, limit in limits.items():
        body.object_if(f"tritium_exceeds(&arguments[{index}], INT64_C({limit}))")
    for a, b in launch.apart:
        body.object_if(f"tritium_may_overlap(&arguments[{a}], &arguments[{b}])")
    for guard in launch.guards:
        body.object_if(f"!tritium_holds({body.value(guard.condition)})")
    for count in launch.block_counts:
        body.object_if(f"!tritium_is_count({body.value(count)})")
    for parameter in launch.parameters:
        body.add(parameter)
    blocks = initializer(*map(body.number, launch.block_counts))
    addresses = initializer(*(f"&packed.p{index}" for index in range(len(launch.parameters))), "NULL")
    lines = [
        "const tritium_argument* arguments = call->arguments;",
        "(void)arguments;",
        *body.checks,
        f"struct {{ {' '.join(body.fields)} char end; }} packed;",
        *body.writes,
        f"const int64_t blocks[] = {blocks};",
        f"void* parameters[] = {addresses};",
        "if (!*result) *result = tritium_device_launch(code, program, blocks, parameters, call->stream);",
        *body.releases,
        "return true;",
    ]
    takes = "const tritium_call* call, const tritium_code* code, const tritium_program* program, tritium_result* result"
    return "\n  ".join([f"static bool {name}(\n    {takes}) {{", *lines]) + "\n}"


class _Body:
    """Every check comes before any write, since a write may allocate."""

    def __init__(self) -> None:
        self.checks: list[str] = []
        self.fields: list[str] = []
        self.writes: list[str] = []
        self.releases: list[str] = []
        self._names: dict[Expr, str] = {}
        self._valid: set[Expr] = set()

    def object_if(self, condition: str) -> None:
        self.checks.append(f"if ({condition}) return false;")

    def value(self, expression: Expr) -> str:
        """A `tritium_value`."""
        if not expression.operands:
            return _leaf(expression)
        if expression not in self._names:
            operands = ", ".join(map(self.value, expression.operands))
            name = self._names[expression] = f"v{len(self._names)}"
            self.checks.append(f"const tritium_value {name} = tritium_{expression.op}({operands});")
        return self._names[expression]

    def number(self, expression: Expr) -> str:
        """An `int64_t`. The variant objects if it has overflowed."""
        value = self.value(expression)
        if value.startswith("tritium_exact("):
            return value.removeprefix("tritium_exact(")[:-1]
        if expression not in self._valid:
            self._valid.add(expression)
            self.object_if(f"!{value}.is_valid")
        return f"{value}.number"

    def add(self, parameter: Parameter) -> None:
        field = f"p{len(self.fields)}"
        if isinstance(parameter, Scalar):
            self._add_scalar(field, parameter)
        elif isinstance(parameter, TensorMap):
            self._add_map(field, parameter)
        else:
            self._add_workspace(field, parameter)

    def _add_scalar(self, field: str, scalar: Scalar) -> None:
        if scalar.type in _REALS:
            type, conversion = _REALS[scalar.type]
            value = conversion.format(f"arguments[{scalar.value.value}].real")
        else:
            type = f"int{8 * scalar_bytes(scalar.type)}_t"
            value = f"({type}){self.number(scalar.value)}"
        self.fields.append(f"{type} {field};")
        self.writes.append(f"packed.{field} = {value};")

    def _add_map(self, field: str, array: TensorMap) -> None:
        is_nan, walk = array.fill == "nan", array.walk or ((),)
        form = initializer(string(array.element), len(array.box), array.box, array.swizzle, is_nan, walk)
        shape, strides = ([self.number(part) for part in parts] for parts in (array.shape, array.strides))
        self.fields.append(f"char {field}[TRITIUM_MAP_BYTES] __attribute__((aligned(64)));")
        self.writes += [
            f"static const tritium_map_format {field}_format = {form};",
            f"const tritium_map_view {field}_view = {initializer(self.number(array.base), shape, strides)};",
            f"if (!*result) *result = tritium_device_encode(&{field}_format, &{field}_view, packed.{field});",
        ]

    def _add_workspace(self, field: str, workspace: Workspace) -> None:
        size, alignment, memory = self.number(workspace.size), workspace.alignment, f"{field}_memory"
        self.object_if(f"{size} < 0")
        request = f"&{memory}, (size_t){size} + {alignment}, {int(workspace.zeroed)}, call->stream"
        self.fields.append(f"uint64_t {field};")
        self.writes += [
            f"tritium_pointer {memory} = 0;",
            f"if (!*result && {size} > 0) *result = tritium_device_allocate({request});",
            f"packed.{field} = ((uint64_t){memory} + {alignment - 1}) / {alignment} * {alignment};",
        ]
        self.releases.append(f"if ({memory}) tritium_device_free({memory}, call->stream);")


def _leaf(leaf: Expr) -> str:
    if leaf.op != "constant":
        return f"tritium_exact({_LEAVES[leaf.op].format(leaf.value)})"
    if not -(2**63) <= leaf.value < 2**63:
        return "tritium_add(tritium_exact(INT64_MAX), tritium_exact(1))"  # It is invalid too.
    return f"tritium_exact({'INT64_MIN' if leaf.value == -(2**63) else leaf.value})"
