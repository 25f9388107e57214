"""Plain launches: those of a launcher that knows only a grid, a warp count, the shared bytes and the arguments."""

from __future__ import annotations

import dataclasses
from collections.abc import Callable
from typing import Any

from tritium.backends.compiler import Compilation
from tritium.backends.launch import Scalar, TensorMap, Workspace, own_parameters

Run = Callable[[Any, Compilation[Any]], Any]


def checking_own_guards(make_layout_ir: Run) -> Run:
    """Wraps a GPU's first stage. Under `plain_launch`, the kernel then checks for itself what `speculate` assumes."""

    def run(module: Any, compilation: Compilation[Any]) -> Any:
        if not compilation.options.plain_launch:
            return make_layout_ir(module, compilation)
        from tritium.ir.gpu.own_guards import check_own_guards

        general = dataclasses.replace(compilation, options=dataclasses.replace(compilation.options, speculate=False))
        return check_own_guards(make_layout_ir(module.clone(), compilation), lambda: make_layout_ir(module, general))

    return run


def launcher_needs(compilation: Compilation[Any]) -> tuple[str, ...]:
    """What a kernel needs beyond a plain launch. Starting it without its `dependent` attribute is only slower."""
    launch, options = compilation.launch, compilation.options
    if launch is None:
        return ()
    hidden = {type(parameter) for parameter in set(launch.parameters) - {*own_parameters(compilation.argument_types)}}
    needs = {
        "guards": not all(guard.is_devices_own for guard in launch.guards),
        "a check for overlapping arguments": launch.apart,
        "tensor maps": TensorMap in hidden,
        "a workspace": Workspace in hidden,
        "hidden parameters": Scalar in hidden or "checked" in compilation.metadata,
        "added warps": launch.threads > options.num_warps * options.warp_size,
        "fewer warps": options.warp_size > 1 and launch.threads < options.num_warps * options.warp_size,
        "a grid of its own": launch.persistent or launch.device_grid,
        "clusters": options.num_ctas > 1,
        "a cooperative launch": launch.cooperative,
    }
    return tuple(need for need, is_needed in needs.items() if is_needed)
