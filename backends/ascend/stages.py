"""The stages that need no outside tool, and the launch description that they leave."""

from __future__ import annotations

from collections.abc import Iterable

from tritium.backends import Compilation
from tritium.backends.ascend import linalg, npu, passes, simt
from tritium.backends.ascend.chips import MAX_BLOCKS
from tritium.backends.ascend.compiler import AscendOptions
from tritium.backends.ascend.passes.signature import source_of
from tritium.backends.launch import Expr, Guard, Launch, Scalar, all_of, expression, grid_size
from tritium.ir.core import Module, PointerType
from tritium.ir.tile import tt
from tritium.ir.tile.access import Term

_TILES_SHOWN = 5


def prepare(module: Module, compilation: Compilation[AscendOptions]) -> Module:
    options = compilation.options
    assumptions = passes.Assumptions(options.speculate, options.positive_strides)
    if options.compile_mode == "simt":
        passes.prepare_simt(module, options.fold_grid)
    else:
        passes.prepare_simd(module, assumptions, options.fold_grid)

    function = tt.kernel_of(module)
    parameters = tuple(
        Scalar("ptr" if isinstance(value.type, PointerType) else str(value.type), Expr(*source_of(function, value)))
        for value in function.body.args
    )
    guards = [*_guard(assumptions.guards, "speculate"), *_guard(assumptions.stride_guards, "positive_strides")]
    if not options.fold_grid:
        guards.append(Guard(grid_size(0) * grid_size(1) * grid_size(2) <= MAX_BLOCKS, {"fold_grid": True}))
    attributes = {
        "mode": "simt" if options.compile_mode == "simt" else "mix" if linalg.uses_cube(module) else "aiv",
        "has_output": any(isinstance(op, tt.Print | tt.Assert) for op in module.walk()),
    }
    compilation.launch = Launch(
        function.symbol, parameters, tuple(guards), persistent=options.fold_grid, attributes=attributes
    )
    compilation.metadata |= {"accesses": assumptions.paths, "largest_tiles": _largest_tiles(module)}
    return module


def write(module: Module, compilation: Compilation[AscendOptions]) -> str:
    return (simt if compilation.options.compile_mode == "simt" else linalg).write_module(module)  # type: ignore[no-any-return]


def _guard(conditions: Iterable[Term], option: str) -> list[Guard]:
    expressions = [expression(condition) for condition in dict.fromkeys(conditions)]
    return [Guard(all_of(expressions), {option: False})] if expressions else []


def _largest_tiles(module: Module) -> list[str]:
    """Notes for an overflow's message: the source lines with the largest tiles."""
    by_line: dict[tuple[str, int], tuple[int, str]] = {}
    for op in module.walk():
        for result in op.results:
            tile = result.type.tile if isinstance(result.type, npu.BufferType) else result.type
            if op.location and tile.shape and op.operands or op.location and tile is not result.type:
                size, place = tile.size * tile.bits // 8, op.location
                shape = "x".join(map(str, tile.shape))
                note = "\n".join([f"{place}: note: {size} bytes for {shape} of {tile.element}", *place.excerpt()])
                by_line[place.file, place.line] = max(by_line.get((place.file, place.line), (0, "")), (size, note))
    return [note for _, note in sorted(by_line.values(), key=lambda entry: -entry[0])[:_TILES_SHOWN]]
