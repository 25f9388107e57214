"""Fits a compilation to the code that `ir_override` puts in its place, whose launch it still has to describe."""

from __future__ import annotations

import copy
import dataclasses
import re
from pathlib import Path

from tritium.backends import Compilation
from tritium.backends.nvidia.chips import chip_numbered
from tritium.backends.nvidia.lowering.kernel import lower_kernel
from tritium.backends.nvidia.options import NvidiaOptions
from tritium.backends.nvidia.pipeline import to_layout_ir
from tritium.ir.core import Module

_SCRATCH_POINTERS = 2  # Upstream's kernels end with so many parameters of their own. Packed programs have more.
# Records of a cubin's `.nv.info`: each parameter's number, and the threads of a block. Blackwell's has each twice.
_PARAMETER, _THREADS = rb"(?s)\x04\x17\x0c\x00{5}(..)", rb"(?s)\x04\x10\x0c\x00(.{4})\x01\x00{3}\x01\x00{3}"


def _entry(code: bytes, stage: str) -> tuple[int, int | None]:
    """How many parameters the kernel has, and how many threads it asks for."""
    if stage == "cubin":
        threads = re.search(_THREADS, code)
        return len(set(re.findall(_PARAMETER, code))), int.from_bytes(threads[1], "little") if threads else None
    header = re.search(rb"(?s)(?:\.entry|define [^@]*ptx_kernel)\s[^{]*", re.sub(rb"//.*", b"", code))
    threads = re.search(rb'reqntid[\s"=]+(\d+)', code)
    return len(re.findall(rb"\.param\b|%", header[0])) if header else 0, int(threads[1]) if threads else None


def _own_entry(source: Module, compilation: Compilation[NvidiaOptions], options: NvidiaOptions) -> tuple[int, int]:
    """The same two counts, of the kernel that these options would give."""
    trial = copy.copy(compilation)
    lower_kernel(to_layout_ir(source.clone(), chip_numbered(trial.target.arch), options), trial)
    assert trial.launch is not None
    return len(trial.launch.parameters), trial.launch.threads


def options_for_layouts(source: Module, compilation: Compilation[NvidiaOptions]) -> NvidiaOptions:
    """Code whose own warps were not changed counts on `num_warps` warps, and a block, for each program.

    An added stage may bring a producer's warps, or tensor maps, that the code was made without.
    """
    options, path = compilation.options, Path(compilation.options.ir_override or "")
    if (stage := path.suffix.lower()[1:]) not in ("llir", "ptx", "cubin"):
        return options
    parameters, threads = _entry(path.read_bytes(), stage)
    is_packed = parameters > len(compilation.argument_types) + _SCRATCH_POINTERS
    asked = options.num_warps * options.warp_size
    if not is_packed and (threads or asked) >= asked:
        is_widened = (threads or asked) > asked
        options = dataclasses.replace(options, pack_programs=False, add_warps=options.add_warps and is_widened)
    if options.may_add_stage and _own_entry(source, compilation, options) != (parameters, threads or asked):
        return dataclasses.replace(options, add_stages=False)
    return options
