"""The host's time for one launch, with no GPU: on the CPU backend, and on a stand-in for libcuda that runs nothing.

python -m benchmarks.launches
"""

import argparse
import ctypes
import tempfile
import time
import timeit
from collections.abc import Mapping, Sequence
from pathlib import Path
from types import SimpleNamespace
from typing import Any

import torch

import tritium
import tritium.language as tl
from tritium import knobs
from tritium.backends.nvidia.driver import CudaDriver
from tritium.backends.nvidia.tests import stand_in
from tritium.runtime import driver

_CALLS = 100


class _HostDriver(CudaDriver):
    """Takes CPU tensors, which the launcher reads just as it does a GPU's."""

    memory = "cpu"

    def stream_getter(self) -> Any:
        return {0: 0}.__getitem__  # As cheap as torch's.


@tritium.jit
def _add(out: Any, x: Any, y: Any, n: Any, BLOCK: tl.constexpr) -> None:
    offsets = tl.program_id(0) * BLOCK + tl.arange(0, BLOCK)
    tl.store(out + offsets, tl.load(x + offsets, offsets < n) + tl.load(y + offsets, offsets < n), offsets < n)


@tritium.jit
def _gather(out: Any, sources: Any, strides: Any, scale: Any, BLOCK: tl.constexpr) -> None:
    total = tl.zeros([BLOCK], tl.float32)
    for i in tl.static_range(len(sources)):
        rows = tl.program_id(0) * strides[2 * i] + tl.program_id(1) * strides[2 * i + 1]
        total += tl.load(sources[i] + rows + tl.arange(0, BLOCK))
    tl.store(out + tl.arange(0, BLOCK), total * scale)


@tritium.jit
def _mark(out: Any) -> None:
    tl.store(out, 1.0)


_ADD, _GATHER = "add[(1,)](out, x, y, 64, BLOCK=64)", "gather[(1,)](out, sources, strides, 0.5, BLOCK=64)"
_TUNED = "tuned[lambda meta: (cdiv(64, meta['BLOCK']),)](out, x, y, n=64)"


def _tuned_add() -> Any:
    configs = [tritium.Config({}, num_warps=warps, num_stages=stages) for warps in (4, 8) for stages in (2, 3)]
    sized = tritium.heuristics({"BLOCK": lambda named: tritium.next_power_of_2(named["n"])})(_add)
    return tritium.autotune(configs, ["n"], do_bench=lambda launch, quantiles: [1.0] * 3)(sized)


def _report(place: str, rounds: int) -> None:
    out, *tensors = (torch.ones(64) for _ in range(13))
    names = {"add": _add, "gather": _gather, "mark": _mark, "out": out, "x": tensors[0], "y": tensors[1]}
    names |= {"sources": tuple(tensors), "strides": (64,) * 24, "tuned": _tuned_add(), "cdiv": tritium.cdiv}
    cases = {
        "1 argument": ("mark[(1,)](out)", {}),
        "5 arguments": (_ADD, {}),
        "5, in place": (_ADD, {"out": tensors[0]}),
        "5, NumPy": (_ADD, {name: names[name].numpy() for name in ("out", "x", "y")}),
        "5, wrapped": (_TUNED, {}),
        "39 arguments": (_GATHER, {}),
        "39, one storage": (_GATHER, dict(zip(("out", "sources"), _interleaved(), strict=True))),
    }
    for name, (statement, changes) in cases.items():
        _time(place, name, statement, names | changes, rounds)


def _report_python(place: str, rounds: int, ordinary: Sequence[Any], others: Mapping[str, Sequence[Any]]) -> None:
    """The launches that the dispatcher leaves to Python. Each sequence is three arrays."""

    def time_add(name: str, arrays: Sequence[Any]) -> None:
        names = dict(zip(("out", "x", "y"), arrays, strict=True), add=_add)
        _time(place, name, _ADD, names, max(1, rounds // 20))

    for name, arrays in others.items():
        time_add(name, arrays)
    with knobs.runtime.scope():
        knobs.runtime.launch_enter_hook = lambda facts: None
        time_add("5, a hook", ordinary)


def _time(place: str, name: str, statement: str, names: dict[str, Any], rounds: int) -> None:
    timer = timeit.Timer(statement, timer=time.thread_time, globals=names)
    print(f"{place:9}{name:20}{min(timer.repeat(rounds, _CALLS)) / _CALLS * 1e9:7.0f} ns")


def _only_dlpack(tensor: Any) -> Any:
    array = tensor.numpy()
    return SimpleNamespace(__dlpack__=array.__dlpack__, __dlpack_device__=array.__dlpack_device__)


def _only_interface(tensor: Any) -> Any:
    return SimpleNamespace(__cuda_array_interface__=tensor.array.__array_interface__, owner=tensor)


def _interleaved() -> tuple[Any, tuple[Any, ...]]:
    """As the queries, keys and values of one projection are."""
    out, *sources = torch.ones(8, 13, 64).unbind(1)
    return out, tuple(sources)


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--rounds", type=int, default=1000, help="the least of so many is reported")
    rounds = parser.parse_args().rounds
    _report("cpu", rounds)
    tensors = [torch.ones(64) for _ in range(3)]
    _report_python("cpu", rounds, tensors, {"5, DLPack": list(map(_only_dlpack, tensors))})
    with tempfile.TemporaryDirectory() as folder:
        stand_in.build(Path(folder))
        with stand_in.installed(folder) as library:
            library.variable("on_launch", ctypes.c_void_p).value = None
            *remote, pinned = (stand_in.Tensor() for _ in range(4))
            library.variable("pinned_address", ctypes.c_uint64).value = pinned.data_ptr()
            others = {
                "5, array interface": list(map(_only_interface, remote)),
                "5, pinned": [*remote[:2], pinned.array],
            }
            _report_python("libcuda", rounds, remote, others)
            driver.set_active(_HostDriver())
            _report("libcuda", rounds)


if __name__ == "__main__":
    main()
