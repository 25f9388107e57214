"""The stage driver. Only a cache miss imports it, and with it the IR and the passes."""

from __future__ import annotations

import re
from typing import Any

from tritium.backends import Backend, Compilation, Stage, load_dialects, make_backend
from tritium.compiler import casts
from tritium.compiler.guards import find_requirements, with_guards
from tritium.compiler.products import Products
from tritium.compiler.sources import IRSource, Source
from tritium.compiler.switches import Monitor
from tritium.ir.core import CompileError, Module, PointerType, Value
from tritium.ir.core.printer import print_op
from tritium.ir.gpu import laps
from tritium.ir.tile import pipeline, tt
from tritium.ir.tile.access.assumptions import Assumptions, Requirements
from tritium.ir.tile.phase import WITHOUT_LAYOUTS


def run_stages(monitor: Monitor, source: Source, check: bool, module: Module | None = None) -> None:
    """Fills the monitor's products up to the first stage that needs an outside tool.

    `module` is what the frontend made of the source, if it has run.
    """
    backend, products = monitor.backend, monitor.products
    compilation = products.compilation

    def make_ttir(module: Module, _: Compilation[Any]) -> Module:
        if source.stage == "ttir":
            WITHOUT_LAYOUTS.require(module, "ttir")
        _name_kernel(module, source, compilation)
        if compilation.options.plain_launch:
            casts.mark_as_wide(module)
        is_wide = _is_wide(module)
        if backend.optimizes or is_wide or source.stage != "source":
            pipeline.optimize(module)
        if is_wide:
            from tritium.ir.tile.rewrites.lowerings.wide import widen_addresses

            widen_addresses(module)
        if check:
            from tritium.ir.tile.rewrites.instrumentation.bounds import SITES, check_bounds

            check_bounds(module)
            compilation.metadata["checked"] = module.attrs.pop(SITES)
        return module

    stages = [Stage("ttir", make_ttir, "ir"), *backend.stages()]
    names = [stage.name for stage in stages]
    requirements, assumptions = None, None
    with monitor:
        if source.stage in ("source", "ttir"):
            if isinstance(source, IRSource) and b"ttg.explicit" in source.content:  # Gluon's has the vendors' ops.
                load_dialects()
            product: Any = monitor.read(source, "ir") if module is None else module
        elif source.stage in names:
            load_dialects()
            given, *stages = stages[names.index(source.stage) :]
            product = monitor.read(source, given.form)
            if isinstance(product, Module):
                _name_kernel(product, source, compilation)
                requirements, assumptions = product.attrs.pop(Requirements.key, None), Assumptions.find(product)
            _keep(products, given, product, requirements)
        else:
            raise ValueError(f"cannot compile a .{source.stage} file for {backend.target}: its stages are {names}")
        while stages and not stages[0].tool:
            stage = stages.pop(0)
            if stage.form != "ir" and isinstance(product, Module) and laps.has_log(product):
                compilation.metadata["laps"] = laps.insert_laps(product)
            product = monitor.run(stage, product)
            if isinstance(product, Module) and not compilation.argument_types:
                compilation.argument_types = tuple(map(_argument_type, tt.kernel_of(product).body.args))
            _keep(products, stage, product, requirements)
            if stage.name == "ttir":
                requirements = find_requirements(product, backend, compilation.options)
            elif isinstance(product, Module):
                assumptions = Assumptions.find(product)
        products.pending = [stage.name for stage in stages if stage.listed]
    if compilation.launch:
        compilation.launch = with_guards(
            compilation.launch, requirements or Requirements(), assumptions or Assumptions()
        )


def _is_wide(module: Module) -> bool:
    return any(name == "tt.wide" for _, name, _ in tt.kernel_of(module).arg_attrs)


def run_pending(backend: Backend[Any], products: Products, name: str) -> None:
    """Runs a stage that was left for later."""
    stages = {stage.name: stage for stage in backend.stages()}
    order = ["ttir", *stages]
    previous = products[stages[name].source or order[order.index(name) - 1]]
    with Monitor(None, backend, products) as monitor:
        _keep(products, stages[name], monitor.run(stages[name], previous))


def _keep(products: Products, stage: Stage, product: Any, requirements: Requirements | None = None) -> None:
    """The next stage changes a module in place, so it is printed now, with what a compilation from that text needs."""
    if stage.form == "ir":
        if requirements:
            requirements.attach(product)
        product, module = print_op(product, locations=True), product
        module.attrs.pop(Requirements.key, None)
    products.made[stage.name] = product


def _name_kernel(module: Module, source: Source, compilation: Compilation[Any]) -> None:
    """Gives the kernel a symbol that every assembler takes, whatever Python allowed in its name or a tool reserves."""
    kernel = tt.kernel_of(module)
    symbol = re.sub(r"[^A-Za-z0-9_]", lambda match: f"_{ord(match[0]):x}_", source.symbol() or kernel.symbol)
    # What the code calls, and what lowering declares, share the kernel's namespace.
    taken = [r"tritium_\w*", *(re.escape(call.symbol) for call in module.body.find(tt.ExternElementwise))]
    reserved = "|".join([r"_?|\d\w*", make_backend(compilation.target).reserved_names, *dict.fromkeys(taken)])
    while re.fullmatch(reserved, symbol):
        symbol = f"kernel_{symbol}"
    kernel.symbol = compilation.name = symbol
    if source.stage not in ("source", "ttir"):
        compilation.argument_types = tuple(map(_argument_type, kernel.body.args))


def _argument_type(parameter: Value) -> str:
    if parameter.type.shape or str(parameter.type).startswith("!tt.tensordesc"):
        raise CompileError(f"a kernel takes only pointers and scalars, not {parameter.type}")
    return "ptr" if isinstance(parameter.type, PointerType) else str(parameter.type)
