"""The stages that work without any outside tool, and the launch description that they leave."""

from __future__ import annotations

import math
import re
from collections.abc import Callable
from dataclasses import replace
from functools import partial

from tritium.backends import Compilation
from tritium.backends.ascend import faults, linalg, npu, passes, toolchain
from tritium.backends.ascend.chips import MAX_BLOCKS
from tritium.backends.ascend.options import AscendOptions
from tritium.backends.ascend.passes.cutting import cut_tiles, largest_tile
from tritium.backends.ascend.passes.prints import FORMATS
from tritium.backends.ascend.passes.signature import PASSED_AS, source_of
from tritium.backends.launch import Guard, Launch, Scalar, grid_programs
from tritium.ir.core import CompileError, Fact, Module, PointerType, Value
from tritium.ir.core.printer import print_op
from tritium.ir.expressions import Expr
from tritium.ir.tile import tt
from tritium.ir.tile.access.assumptions import assume

_TILES_SHOWN = 5
_MOST_CUTS = 5
_MOST_IDLE_CUTS = 2
"""Of those that free no room. What overflows is then something else, and each question may take many seconds."""

_Lowered = tuple[Module, passes.Assumptions]


def prepare(module: Module, compilation: Compilation[AscendOptions]) -> Module:
    options = compilation.options
    assumptions = passes.Assumptions(options.speculate, options.positive_strides)
    if options.compile_mode == "simt":
        passes.prepare_simt(module, options.fold_grid)
    else:
        passes.simplify_for_simd(module, assumptions)
        module, assumptions = _lower_to_fit(module, assumptions, options)
    assume(module, assumptions.guards)
    assume(module, assumptions.stride_guards, "positive_strides")
    compilation.metadata["accesses"] = assumptions.paths
    return module


def _lower_to_fit(whole: Module, assumptions: passes.Assumptions, options: AscendOptions) -> _Lowered:
    """Only Huawei's compiler knows how much room its plan takes, so it is asked, and tiles are cut until they fit.

    The last resort is the scalar unit. If nothing helps, the kernel is left as it was written, so that the error speaks
    of the user's tiles.
    """

    def lowered(frugal: bool, most: int | None = None) -> _Lowered | None:
        module, assumed = whole.clone(), assumptions.copy()
        if most and not cut_tiles(module, most, assumed):
            return None
        passes.lower_for_simd(module, assumed, options, frugal)
        return module, assumed

    def text(attempt: _Lowered | None) -> str | None:
        return attempt and linalg.write_module(attempt[0], str(options.arch))

    plain = lowered(False)
    assert plain is not None
    if not toolchain.is_consulted():
        return plain
    as_written = text(plain)
    found = _cut_to_fit(plain, partial(lowered, False), largest_tile(whole), options)
    if found is None and text(sparing := lowered(True)) != as_written:
        found = _cut_to_fit(sparing, partial(lowered, True), largest_tile(whole), options)
    return found or plain


def _cut_to_fit(
    attempt: _Lowered | None, cut: Callable[[int], _Lowered | None], most: int, options: AscendOptions
) -> _Lowered | None:
    needs: list[int] = []
    while attempt:
        # Whether a changed kernel is taken at all is one question, where multibuffering would make it two.
        result = _consult(attempt[0], replace(options, multibuffer=False) if needs else options)
        if result.planned:
            return attempt
        if not (overflow := result.overflow):
            return None
        needs.append(overflow[0])
        most >>= math.ceil(math.log2(overflow[0] / overflow[1]))
        is_worth_it = len(needs) <= _MOST_CUTS and len(needs) - len(set(needs)) < _MOST_IDLE_CUTS and most > 1
        attempt = cut(most) if is_worth_it else None
    return None


def _consult(module: Module, options: AscendOptions) -> toolchain.Build:
    """A kernel that the compiler fails on is reworded, one remedy after another."""
    remedies = iter(passes.REMEDIES)
    while True:
        result = toolchain.attempt(linalg.write_module(module, str(options.arch)), options)
        if result.planned or result.overflow or not any(remedy(module) for remedy in remedies):
            return result
        options = replace(options, multibuffer=False)


def write(module: Module, compilation: Compilation[AscendOptions]) -> str:
    is_simt = compilation.options.compile_mode == "simt"
    compilation.launch = _launch(module, "simt" if is_simt else "mix" if npu.uses_cube(module) else "aiv")
    compilation.metadata["largest_tiles"] = _largest_tiles(module)
    if is_simt:
        return _ttir(module)
    text = linalg.write_module(module, str(compilation.target.arch))
    if toolchain.is_consulted():
        result = toolchain.attempt(text, compilation.options)
        if not (result.planned or result.overflow):  # The stage that raises it has only the text.
            compilation.metadata["failure"] = _failure(module, result)
    return text


def _failure(module: Module, result: toolchain.Build) -> str:
    summary, *details = result.complaint.splitlines()
    return "\n".join([str(CompileError(summary, *faults.locate(module, result.log))), *details])


def _ttir(module: Module) -> str:
    """Huawei's compiler knows none of our facts, and MLIR 19's locations are points, not ranges."""
    module = module.clone()
    for op in module.walk():
        op.attrs = {key: value for key, value in op.attrs.items() if not isinstance(value, Fact)}
    return re.sub(r'(":\d+:\d+) to :\d+', r"\1", print_op(module, locations=True))


def _type_of(parameter: Value) -> str:
    return "ptr" if isinstance(parameter.type, PointerType) else str(parameter.type)


def _launch(module: Module, mode: str) -> Launch:
    function = tt.kernel_of(module)
    parameters = tuple(
        Scalar(function.arg_attr(value, PASSED_AS, _type_of(value)), Expr(*source_of(function, value)))
        for value in function.body.args
    )
    guards = []
    is_folded = any(parameter.value.op == "grid" for parameter in parameters)
    if not is_folded:
        guards.append(Guard(grid_programs() <= MAX_BLOCKS, {"fold_grid": True}))
    has_output = any(isinstance(op, tt.Print | tt.Assert) for op in module.walk())
    attributes = {"mode": mode, "has_output": has_output, "formats": module.attrs.get(FORMATS, ())}
    return Launch(function.symbol, parameters, tuple(guards), persistent=is_folded, attributes=attributes)


def _largest_tiles(module: Module) -> list[str]:
    """Notes for an overflow's message: the source lines with the largest tiles."""
    by_line: dict[tuple[str, int], tuple[int, str]] = {}
    for op in module.walk():
        for result in op.results:
            tile = result.type.tile if isinstance(result.type, npu.BufferType) else result.type
            if op.location and tile.shape and (op.operands or isinstance(op, npu.Alloc)):
                size, place = tile.size * tile.bits // 8, op.location
                shape = "x".join(map(str, tile.shape))
                note = "\n".join([f"{place}: note: {size} bytes for {shape} of {tile.element}", *place.excerpt()])
                by_line[place.file, place.line] = max(by_line.get((place.file, place.line), (0, "")), (size, note))
    return [note for _, note in sorted(by_line.values(), key=lambda entry: -entry[0])[:_TILES_SHOWN]]
