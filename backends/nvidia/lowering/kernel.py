"""Lowers a whole kernel, and describes how to launch it."""

from __future__ import annotations

import json

from tritium.backends import Compilation, launch
from tritium.backends.nvidia import lowering
from tritium.backends.nvidia.compiler import NvidiaOptions
from tritium.backends.nvidia.lowering import channels, mma, tma, wgmma
from tritium.backends.nvidia.passes.tma import arrays_of
from tritium.ir.core import Module
from tritium.ir.gpu.machine import threads_of
from tritium.ir.llvm import dot
from tritium.ir.tile import tt

patterns = lowering.patterns + dot.patterns + mma.patterns + wgmma.patterns + channels.patterns + tma.patterns


def lower_kernel(module: Module, compilation: Compilation[NvidiaOptions]) -> str:
    options, kernel, attrs = compilation.options, tt.kernel_of(module), module.attrs
    thread = tma.CopyingThread(
        kernel,
        patterns,
        int(compilation.target.arch),
        threads_of(module)[1],
        block_warps=attrs.get("nvg.block_warps", 0),
        maxnreg=attrs.get("nvg.maxnreg", options.maxnreg),
        num_ctas=attrs.get("ttg.num-ctas", 1),
        fp_fusion=options.enable_fp_fusion,
        flush_subnormals=options.enable_reflect_ftz,
    )
    thread.arrays, thread.tensor_maps = arrays_of(module), {}
    text = lowering.lower(thread)

    guards = [launch.from_json(json.loads(guard)) for guard in attrs.get("nvg.guards", ())]
    is_persistent = bool(attrs.get("nvg.persistent"))
    grid = [launch.grid_size(axis) for axis in range(3)] if is_persistent else []
    if is_persistent:
        guards.append(launch.Guard(grid[0] * grid[1] * grid[2] < 2**30, {"persistent": False}))
    own = launch.own_parameters(compilation.argument_types[: len(kernel.body.args) - len(grid)])
    compilation.launch = launch.Launch(
        compilation.name,
        (*own, *(launch.Scalar("i32", size) for size in grid), *thread.tensor_maps),
        tuple(guards),
        threads=thread.block_warps * thread.lanes,
        shared_bytes=attrs["ttg.shared"],
        cooperative=options.launch_cooperative_grid,
        dependent=options.launch_pdl,
        persistent=is_persistent,
        cluster=(thread.num_ctas, 1, 1),
    )
    return text
