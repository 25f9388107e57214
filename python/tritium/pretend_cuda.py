"""What `torch.cuda` and its neighbours say of the pretended device. See `pretend`."""

from __future__ import annotations

import contextlib
import functools
import sys
from collections.abc import Callable
from types import SimpleNamespace
from typing import Any

import torch

from tritium import knobs
from tritium.backends import Driver, find_plugin, make_simulator, parse_target
from tritium.backends.driver import Event

CUDA = torch.device("cuda", 0)
_MEMORY_BYTES, _L2_BYTES = 80 << 30, 40 << 20


def is_ours(frame: Any) -> bool:
    return str(frame.f_globals.get("__name__")).partition(".")[0] in ("torch", "tritium")


def _simulator() -> Driver:
    return make_simulator(knobs.runtime.simulate) if target_is_for_cuda() and knobs.runtime.simulate else _Nominal()


def target_is_for_cuda() -> bool:
    if not knobs.runtime.simulate:
        return True
    plugin = find_plugin(parse_target(knobs.runtime.simulate).backend)
    return plugin.driver is not None and plugin.load("driver").memory == "cuda"


class _Nominal(Driver):
    """What is described when no target is simulated."""

    def get_target(self, device: int) -> Any:
        return SimpleNamespace(arch=80, warp_size=32)

    def load(self, *_: Any) -> Any:
        raise NotImplementedError


def _properties(device: object = None) -> SimpleNamespace:
    simulator = _simulator()
    target, facts = simulator.get_current_target(), simulator.get_device_properties(0)
    # An architecture is either NVIDIA's number, or AMD's name with two digits after the major version.
    major, minor = divmod(target.arch, 10) if isinstance(target.arch, int) else (target.arch[3:-2], target.arch[-2])
    return SimpleNamespace(
        name=f"Simulated {knobs.runtime.simulate or 'GPU'}",
        major=int(major),
        minor=int(minor),
        gcnArchName=str(target.arch),
        multi_processor_count=facts["multiprocessor_count"],
        warp_size=target.warp_size,
        L2_cache_size=_L2_BYTES,
        shared_memory_per_block=min(facts["max_shared_mem"], 48 << 10),
        shared_memory_per_block_optin=facts["max_shared_mem"],
        shared_memory_per_multiprocessor=facts["max_shared_mem"],
        regs_per_multiprocessor=facts.get("max_num_regs", 65536),
        max_threads_per_multi_processor=2048,
        is_integrated=0,
        is_multi_gpu_board=0,
        uuid="00000000-0000-0000-0000-000000000000",
        total_memory=_MEMORY_BYTES,
    )


def _giving(answer: object) -> Callable[..., Any]:
    return lambda *args, **kwargs: answer


_nothing = _giving(None)


class _Event(Event):
    wait = _nothing
    query = _giving(True)

    def __init__(self, *args: Any, **kwargs: Any) -> None:
        super().__init__()

    def record(self, stream: object = None) -> None:
        super().record()


class _Stream(contextlib.nullcontext[None]):
    """Launches are synchronous here, so every stream is the same one."""

    cuda_stream, device, idx = 0, CUDA, 0
    synchronize = wait_stream = wait_event = _nothing
    query, is_capturing = _giving(True), _giving(False)

    def __init__(self, *args: Any, **kwargs: Any) -> None:
        super().__init__()

    def record_event(self, event: _Event | None = None) -> _Event:
        event = event or _Event()
        event.record()
        return event


def _each(names: str, function: Callable[..., Any]) -> dict[str, Callable[..., Any]]:
    return dict.fromkeys(names.split(), function)


_OF_ANY_DEVICE = {
    **_each("is_available is_initialized is_bf16_supported is_tf32_supported", _giving(True)),
    **_each("current_device current_device_index", _giving(0)),
    **_each("memory_allocated max_memory_allocated memory_reserved max_memory_reserved", _giving(0)),
    **_each("init set_device set_device_index set_stream synchronize reset_peak_memory_stats", _nothing),
    **_each("empty_cache empty_host_cache", _nothing),
    **_each("Stream current_stream default_stream stream device device_of device_index", _Stream),
    "Event": _Event,
    "current_accelerator": _giving(torch.device("cuda")),
    "device_count": _giving(1),
    "is_current_stream_capturing": _giving(False),
    "mem_get_info": _giving((_MEMORY_BYTES, _MEMORY_BYTES)),
}
_FUNCTIONS: dict[Any, dict[str, Callable[..., Any]]] = {
    torch.accelerator: _OF_ANY_DEVICE,
    torch.cuda: {
        **_OF_ANY_DEVICE,
        **_each("manual_seed manual_seed_all", torch.manual_seed),
        "get_rng_state": lambda device=None: torch.get_rng_state(),
        "set_rng_state": lambda new_state, device=None: torch.set_rng_state(new_state),
        "get_device_properties": _properties,
        "get_device_name": lambda device=None: _properties().name,
        "get_device_capability": lambda device=None: (_properties().major, _properties().minor),
    },
    torch.cuda.nvtx: {**_each("range_push range_pop mark", _nothing), "range": _Stream},
}


class _Module(type(torch)):  # type: ignore[misc]
    """Gives outsiders other attributes than a module really has. What they assign themselves, they get back."""

    def __getattribute__(self, name: str) -> Any:
        found = super().__getattribute__(name)
        real, pretended = _REPLACED.get((self, name), (None, None))
        return found if pretended is None or found is not real or is_ours(sys._getframe(1)) else pretended()


_REPLACED: dict[tuple[object, str], tuple[object, Callable[[], Any]]] = {}


def _replace(module: Any, name: str, pretended: Callable[[], Any]) -> None:
    _REPLACED[module, name] = getattr(module, name), pretended
    module.__class__ = _Module


def _version(is_number: bool, version: str) -> str | None:
    return version if isinstance(_simulator().get_current_target().arch, int) == is_number else None


def describe_device() -> None:
    for module, functions in _FUNCTIONS.items():
        for name in functions.keys() & vars(module):
            _replace(module, name, functools.partial(functions.get, name))
    torch._C._cuda_getCurrentRawStream = _giving(0)  # Libraries that launch by `CompiledKernel.run` pass it on.
    # torchvision refuses to load unless it hears the release that torch was built for.
    _replace(torch.version, "cuda", functools.partial(_version, True, torch.version.cuda or "12.8"))
    _replace(torch.version, "hip", functools.partial(_version, False, torch.version.hip or "7.0"))
