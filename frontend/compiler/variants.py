"""Compiles a kernel again from its `ttir`, for launches that break what it assumed."""

from __future__ import annotations

import dataclasses
import re
from collections.abc import Mapping
from typing import TYPE_CHECKING, Any

from tritium.backends import make_backend
from tritium.backends.launch import Expr
from tritium.cache.descriptions import digest
from tritium.compiler import causes
from tritium.compiler.products import Products
from tritium.compiler.sources import IRSource
from tritium.errors import BackendError
from tritium.launcher.executable import Pairs
from tritium.launcher.specialize import WIDE

if TYPE_CHECKING:
    from tritium.compiler.jobs import Lowering
    from tritium.compiler.kernel import CompiledKernel


def compile_variant(
    asm: Products,
    overrides: Mapping[str, Any],
    wide: Pairs,
    overlapping: Pairs,
    broken: Expr | None,
    lowering: Lowering | None,
) -> CompiledKernel:
    """`wide` pairs a parameter with its `width_of`; `overlapping` pairs two; `broken` is what a launch did not meet."""
    from tritium.compiler.build import Build

    original, is_marked = asm.compilation, bool(wide or overlapping)
    options = dataclasses.replace(original.options, **overrides)
    if "ttir" not in asm or (options == original.options and not is_marked):
        raise BackendError(f"these arguments break what {original.name} assumes, and it has no other variant")
    text = _marked(asm["ttir"], wide, overlapping) if is_marked else asm["ttir"]
    build = Build(IRSource(f"{original.name}.ttir", text.encode()), make_backend(original.target), options)
    build.identity = asm.identity and digest(asm.identity, options, wide, overlapping)
    build.changes = lambda: _objections(asm["ttir"], overrides, wide, overlapping, broken)
    build.begin()
    variant = build.finish(lowering, assembles=True)
    if "checked" in original.metadata:  # The checks are in the text.
        variant.compilation.metadata["checked"] = original.metadata["checked"]
    return variant


def _objections(
    ttir: str, overrides: Mapping[str, Any], wide: Pairs, overlapping: Pairs, broken: Expr | None
) -> list[str]:
    from tritium.ir.text import parse
    from tritium.ir.tile import tt

    names = [parameter.name for parameter in tt.kernel_of(parse(ttir)).body.args]
    found = [f"argument `{names[index]}` is {causes.wide(width)}" for index, width in wide]
    found += [f"arguments `{names[a]}` and `{names[b]}` overlap" for a, b in overlapping]
    if broken is not None:
        condition = re.sub(r"argument\((\d+)\)", lambda match: f"{names[int(match[1])]}", repr(broken))
        condition = re.sub(r"(span|storage)\((\d+)\)", lambda match: f"{match[1]}({names[int(match[2])]})", condition)
        return [*found, f"the arguments break its guard `{condition}`"]
    return found + [f"the option {name} is {value!r}" for name, value in overrides.items()]


def _marked(ttir: str, wide: Pairs, overlapping: Pairs) -> str:
    from tritium.ir.text import parse, print_op
    from tritium.ir.tile import tt
    from tritium.ir.tile.access import aliasing

    module = parse(ttir, "kernel.ttir")
    kernel = tt.kernel_of(module)
    for index, width in wide:
        kernel.set_arg_attr(kernel.body.args[index], WIDE, width)
    aliasing.mark_overlapping(kernel, overlapping)
    return print_op(module, locations=True)
