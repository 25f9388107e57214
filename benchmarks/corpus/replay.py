"""Runs a recorded case under both compilers, in a worker process: first to compare results, and later to time."""

from __future__ import annotations

import functools
import importlib
import itertools
import math
import statistics
import time
from collections.abc import Callable, Iterator, Mapping, Sequence
from pathlib import Path
from typing import Any

import torch
from torch.utils import _pytree

from benchmarks.compilers import COMPILERS
from benchmarks.corpus import functions, tensors
from benchmarks.corpus.records import Case, Configuration, Descriptor, Launch, View

ROUNDS, ROUNDS_AGAIN = 9, 21
LEVEL = 0.95
"""A launch that either compiler runs at less of the other's speed is timed again, and the second figure stands."""
_LARGEST_DATUM = 1e6
"""A larger number is taken for a mask, such as `finfo.min`, beside which no error would show."""
_HEAD_START_CYCLES = 200_000


class Replay:
    """A case's storages on the device. Each is made when a launch first needs it."""

    def __init__(self, case: Case, make: Callable[[Any], torch.Tensor] = tensors.make_storage) -> None:
        self.storage = functools.cache(lambda index: make(case.storages[index]))
        torch.manual_seed(0)

    def bind(self, launch: Launch, configuration: Configuration, compiler: str) -> Callable[..., Any]:
        importlib.import_module(compiler).set_allocator(_allocate)
        keywords = {name: self._argument(value, compiler) for name, value in configuration.keywords.items()}
        kernel = functions.build(launch.function, compiler)
        return functools.partial(kernel.run, **keywords, grid=configuration.grid, warmup=False)

    def _argument(self, value: Any, compiler: str) -> Any:
        match value:
            case tuple():
                return tuple(self._argument(item, compiler) for item in value)
            case View(index, dtype, offset, shape, strides):
                storage = self.storage(index)
                empty = torch.empty(0, dtype=getattr(torch, dtype), device=storage.device)
                return empty.set_(storage.untyped_storage(), offset, shape, strides)
            case Descriptor(base, shape, strides, block_shape):
                kind = importlib.import_module(f"{compiler}.tools.tensor_descriptor").TensorDescriptor
                return kind(self._argument(base, compiler), list(shape), list(strides), list(block_shape))
        return functions.build(value, compiler)

    def copies(self, indices: Sequence[int]) -> dict[int, torch.Tensor]:
        return {index: self.storage(index).clone() for index in indices}

    def restore(self, copies: Mapping[int, torch.Tensor]) -> None:
        for index, copy in copies.items():
            self.storage(index).copy_(copy)


def _allocate(size: int, alignment: int, stream: int | None) -> torch.Tensor:
    return torch.empty(size, dtype=torch.int8, device="cuda")


def _storages(launch: Launch) -> dict[int, str]:
    """Each with the name of an argument that is in it."""
    found = {}
    for configuration in launch.configurations:
        for name, value in configuration.keywords.items():
            for path, leaf in _pytree.tree_leaves_with_path(value):
                if isinstance(view := leaf.base if isinstance(leaf, Descriptor) else leaf, View):
                    found[view.storage] = name + _pytree.keystr(path)
    return found


def _same_bits(a: torch.Tensor, b: torch.Tensor) -> bool:
    return torch.equal(a.view(torch.uint8), b.view(torch.uint8))


def difference(actual: torch.Tensor, expected: torch.Tensor) -> float:
    """For floats the norm of the difference, relative to `expected`'s, and else how many elements differ."""
    if _same_bits(actual, expected):
        return 0.0
    if not expected.dtype.is_floating_point:
        return (actual != expected).sum().item()
    actual, expected = actual.float(), expected.float()
    is_same = (actual == expected) | (actual.isnan() & expected.isnan())
    scale = expected.nan_to_num(0, 0, 0).masked_fill_(is_same & (expected.abs() > _LARGEST_DATUM), 0).norm()
    error = (actual - expected).masked_fill_(is_same, 0).norm() / scale
    return error.nan_to_num(torch.inf, torch.inf).item()


def _attempt(run: Callable[[], Any]) -> dict[str, Any]:
    start = time.perf_counter()
    try:
        kernel = run()
    except Exception as error:
        return {"failure": f"{type(error).__name__}: {' '.join(str(error).split())[-300:]}"}
    return {"registers": kernel.n_regs, "spills": kernel.n_spills, "first_launch": time.perf_counter() - start}


def _compare(replay: Replay, launch: Launch) -> dict[str, Any]:
    names = _storages(launch)
    before, written, records = replay.copies(list(names)), set(), []
    for configuration in launch.configurations:
        record: dict[str, Any] = {}
        results = []
        for compiler in COMPILERS:
            replay.restore(before)
            record[compiler] = _attempt(lambda: replay.bind(launch, configuration, compiler)())  # noqa: B023
            try:
                torch.cuda.synchronize()
            except RuntimeError as error:
                raise RuntimeError(f"{launch.function.name} faulted under {compiler}: {error}") from None
            if "failure" not in record[compiler]:
                written |= {index for index in names if not _same_bits(replay.storage(index), before[index])}
                results.append(replay.copies(list(written)))
        if len(results) == 2:
            ours, theirs = results
            record["differences"] = {names[i]: difference(ours.get(i, before[i]), theirs[i]) for i in theirs}
        records.append(record)
    return {"configurations": records, "written": sorted(written)}


def _walk(case: Case, replay: Replay, chosen: Sequence[int]) -> Iterator[tuple[int, Launch]]:
    """Yields the chosen launches, and makes the others, since later ones need their results."""
    for index, launch in enumerate(case.launches[: max(chosen, default=-1) + 1]):
        if index in chosen:
            yield index, launch
        else:
            _attempt(replay.bind(launch, launch.configurations[-1], "tritium"))


def compare(path: Path, chosen: Sequence[int], deadline: float = math.inf) -> dict[int, dict[str, Any]]:
    """Compiles the chosen launches, and runs each under both compilers from the same state."""
    case = Case.load(path)
    replay = Replay(case)
    launches = itertools.takewhile(lambda _: time.monotonic() < deadline, _walk(case, replay, chosen))
    rows = {index: _compare(replay, launch) for index, launch in launches}
    del replay, launches
    torch.cuda.empty_cache()
    return rows


def _medians(runs: Sequence[Callable[[], Any]], reset: Callable[[], None], rounds: int) -> list[float]:
    """Seconds. The device idles before each launch for longer than the host takes to queue it."""
    eviction = torch.empty(2**25, dtype=torch.int32, device="cuda")
    events: list[list[Any]] = [[] for _ in runs]
    for first in range(rounds + 1):
        for turn in range(len(runs)):
            index = (first + turn) % len(runs)
            before, after = (torch.cuda.Event(enable_timing=True) for _ in range(2))
            reset()
            torch.cuda._sleep(_HEAD_START_CYCLES)
            eviction.zero_()
            before.record()
            runs[index]()
            after.record()
            events[index].append((before, after))
    torch.cuda.synchronize()
    return [statistics.median(before.elapsed_time(after) for before, after in pairs[1:]) / 1e3 for pairs in events]


def best(row: Mapping[str, Any], compiler: str) -> float | None:
    return min((x[compiler]["seconds"] for x in row["configurations"] if "seconds" in x[compiler]), default=None)


def _time(replay: Replay, launch: Launch, row: dict[str, Any]) -> None:
    sides = [
        (record[compiler], replay.bind(launch, configuration, compiler))
        for configuration, record in zip(launch.configurations, row["configurations"], strict=True)
        for compiler in COMPILERS
        if "differences" in record
    ]
    if not sides:
        _attempt(replay.bind(launch, launch.configurations[-1], "tritium"))
        return
    reset = functools.partial(replay.restore, replay.copies(row["written"]))
    for rounds in (ROUNDS, ROUNDS_AGAIN):
        for (record, _), seconds in zip(sides, _medians([run for _, run in sides], reset, rounds), strict=True):
            record["seconds"] = seconds
        if LEVEL < best(row, "triton") / best(row, "tritium") < 1 / LEVEL:
            break


def measure(path: Path, rows: dict[int, dict[str, Any]]) -> dict[int, dict[str, Any]]:
    """Adds the times to what `compare` gave. Only a configuration that both compilers can run is timed."""
    case = Case.load(path)
    replay = Replay(case)
    for index, launch in _walk(case, replay, list(rows)):
        _time(replay, launch, rows[index])
    del replay
    torch.cuda.empty_cache()
    return rows


def describe_machine() -> dict[str, str]:
    return {"device": torch.cuda.get_device_name(), "triton": importlib.import_module("triton").__version__}
