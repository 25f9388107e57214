"""Compiles a recorded launch under both compilers with no GPU, and writes out its source, IR and SASS."""

from __future__ import annotations

import re
from pathlib import Path
from types import SimpleNamespace
from typing import Any

import torch
import triton

import tritium
from benchmarks.compilers import COMPILERS, parse_target
from benchmarks.corpus.records import Case
from benchmarks.corpus.replay import Replay
from tritium.backends.nvidia.toolchain import disassemble

TARGET = "cuda:90"


def _without_gpu() -> None:
    target = parse_target("triton", TARGET)
    answers = {"get_current_target": target, "get_current_device": 0, "get_current_stream": 0}
    triton.runtime.driver.set_active(SimpleNamespace(**{name: lambda *_, x=x: x for name, x in answers.items()}))
    tritium.runtime.driver.set_active(tritium.backends.make_simulator(TARGET))


def _empty(storage: Any) -> torch.Tensor:
    return torch.empty(storage.size, dtype=getattr(torch, storage.dtype))


def write(path: Path, index: int, folder: Path, compilers: tuple[str, ...] = COMPILERS) -> None:
    _without_gpu()
    case = Case.load(path)
    launch, replay = case.launches[index], Replay(case, _empty)
    stem = f"{path.stem}.{index}"
    (folder / f"{stem}.py").write_text(launch.function.source)
    for number, configuration in enumerate(launch.configurations):
        plain = {name: x for name, x in configuration.keywords.items() if isinstance(x, int | float | str)}
        print(f"{stem}.{number} {launch.function.name}{list(configuration.grid)} {plain}")
        for compiler in compilers:
            kernel = replay.bind(launch, configuration, compiler)(warmup=True)
            sass = disassemble(kernel.asm["cubin"])
            for stage, text in {"ttgir": kernel.asm["ttgir"], "ptx": kernel.asm["ptx"], "sass": sass}.items():
                (folder / f"{stem}.{number}.{compiler}.{stage}").write_text(text)
            code = re.findall(r"/\*[0-9a-f]{4,}\*/\s+(?:@\S+ )?([A-Z]\w*)", sass)
            registers = max(map(int, re.findall(r"\bR(\d+)", sass))) + 1
            counts = {name: code.count(name) for name in ("LDG", "STG", "LDS", "STS", "SHFL", "BAR", "STL")}
            print(
                f"  {compiler:8} {len(code)} instructions, {registers} registers, {kernel.metadata.shared} B, {counts}"
            )
