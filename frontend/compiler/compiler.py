"""`compile`: looks in the disk cache, and otherwise runs a source through `ttir` and its backend's stages."""

from __future__ import annotations

import contextlib
import hashlib
import os
import time
from collections.abc import Mapping
from typing import Any

from tritium import backends, knobs
from tritium.backends import Backend, Compilation, GPUTarget, Options
from tritium.compiler.kernel import CompiledKernel as CompiledKernel
from tritium.compiler.products import Products
from tritium.compiler.sources import ASTSource as ASTSource
from tritium.compiler.sources import IRSource as IRSource
from tritium.compiler.sources import Source
from tritium.compiler.torch_protocol import make_backend as make_backend
from tritium.errors import MissingTool, TritonError, without_compiler_frames
from tritium.runtime import cache, driver


def compile(
    src: Source | str | os.PathLike[str],
    target: GPUTarget | str | None = None,
    options: Mapping[str, Any] | None = None,
) -> CompiledKernel:
    """Compiles an `ASTSource` or an IR file for `target`, which is by default the active driver's."""
    backend = backends.make_backend(target or driver.get_active().get_current_target())
    source = src if isinstance(src, ASTSource | IRSource) else IRSource(src)
    given = {**(options or {}), **({"debug": True} if knobs.runtime.debug else {})}
    try:
        kernel = compile_source(
            source, backend, backend.parse_options(given), knobs.runtime.check and backend.optimizes
        )
    except TritonError as error:
        raise without_compiler_frames(error) from error.__cause__
    # Callers such as torch compile in workers and launch elsewhere, so the binary is made now if it can be.
    with contextlib.suppress(MissingTool):
        kernel.asm.assemble()
    return kernel


def compile_source(source: Source, backend: Backend[Any], options: Options, check: bool = False) -> CompiledKernel:
    """Runs every stage that needs no outside tool. `check` adds bounds checks."""
    key = get_cache_key(source, backend, options, check)
    products = None if _is_watched() else Products.load(key, backend, options)
    was_cached, times = products is not None, knobs.CompileTimes(0, [], 0)
    if products is None:
        from tritium.compiler.stages import run_stages

        products = Products(key, Compilation(source.name, backend.target, options))
        stages, start = run_stages(source, backend, products, check), time.perf_counter_ns()
        products.store()
        times = knobs.CompileTimes(stages.pop("source"), list(stages.items()), (time.perf_counter_ns() - start) // 1000)
    kernel = CompiledKernel(source, products)
    if knobs.compilation.listener is not None:
        facts = {"metadata": kernel.metadata._asdict(), "metadata_group": kernel.metadata_group}
        knobs.compilation.listener(src=source, **facts, times=times, cache_hit=was_cached)
    return kernel


def _is_watched() -> bool:
    """Whether a switch asks to see the compilation, which a cache hit would hide."""
    group = knobs.compilation
    watchers = (group.dump_ir, group.dump_passes, group.timing, group.diagnostics, group.reproducer_path, group.explain)
    return any((*watchers, group.always_compile, group.override, group.use_ir_loc, group.llvm_options))


def get_cache_key(source: Source, backend: Backend[Any], options: Options, check: bool = False) -> str:
    """A digest of all that can change the generated code."""
    switches = knobs.compiled_values(), knobs.compilation.override
    parts = cache.target_key(backend.target), source.hash(), source.symbol(), options, check, switches
    digest = hashlib.sha256(repr(parts).encode(errors="backslashreplace"))
    for path in (*(path for _, path in options.extern_libs), options.ir_override):
        if path is not None:
            with open(path, "rb") as file:
                digest.update(file.read())
    return digest.hexdigest()
