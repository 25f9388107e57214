"""Writes a prepared kernel in the form that `bishengir-compile` takes: MLIR 19's linalg, tensor and memref dialects."""

from __future__ import annotations

from tritium.backends.ascend import npu
from tritium.backends.ascend.chips import COMPILED_AS
from tritium.backends.ascend.linalg import buffers, control, cores, tensors  # noqa: F401 - they register their patterns
from tritium.backends.ascend.linalg.writer import Writer, spell
from tritium.ir.core import Location, Module, PointerType, Value
from tritium.ir.tile import tt

_INPUT, _OUTPUT, _BOTH = range(3)


def _parameter(function: tt.Func, value: Value, writer: Writer) -> str:
    text = f"{writer.define(value)}: {spell(value.type)}"
    if not isinstance(value.type, PointerType):
        return text
    writes = [user for user in value.users if isinstance(user, npu.CopyOut | npu.View)]
    reads = len(writes) < len(value.users) or any(getattr(write, "combine", "") != "none" for write in writes)
    divisibility = function.arg_attr(value, "tt.divisibility")
    aligned = f"tt.divisibility = {divisibility} : i32, " if divisibility else ""
    return f"{text} {{{aligned}tt.tensor_kind = {_BOTH if writes and reads else _OUTPUT if writes else _INPUT} : i32}}"


def _write_kernel(module: Module) -> Writer:
    function, writer = tt.kernel_of(module), Writer()
    parameters = [
        "%lock: memref<?xi8>",
        "%workspace: memref<?xi8>",
        *(_parameter(function, value, writer) for value in function.body.args),
        *(f"%{name}_{axis}: i32" for name in ("programs", "program") for axis in "xyz"),
    ]
    attributes = (
        'SyncBlockLockArgIdx = 0 : i64, WorkspaceArgIdx = 1 : i64, global_kernel = "local", '
        f'mix_mode = "{"mix" if npu.uses_cube(module) else "aiv"}", parallel_mode = "simd"'
    )
    with writer.block(f"func.func @{function.symbol}({', '.join(parameters)}) attributes {{{attributes}}} {{"):
        writer.write_region(function.body)
    return writer


def places_of_lines(module: Module) -> dict[int, Location]:
    """Where in the source the lines of `write_module` come from, counted from 1."""
    writer = _write_kernel(module)
    return {2 + len(writer.declarations) + line: place for line, place in writer.places.items()}


def write_module(module: Module, chip: str) -> str:
    writer = _write_kernel(module)
    # Unless it is told otherwise, Huawei's compiler shares the work between a block's vector cores itself.
    is_shared_out = any(module.body.find(npu.VectorCoreId))
    marks = f'hacc.target = #hacc.target<"{COMPILED_AS.get(chip, chip)}">'
    start = f"module attributes {{{marks}{', hivm.disable_auto_tile_and_bind_subblock' * is_shared_out}}} {{"
    return "\n".join([start, *(f"  {line}" for line in writer.declarations + writer.lines), "}\n"])
