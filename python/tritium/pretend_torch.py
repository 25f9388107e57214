"""Tensors that say that they are on a CUDA device, and are really on the host. See `pretend`."""

from __future__ import annotations

import functools
import os
import sys
import threading
from collections.abc import Callable, Iterator
from typing import Any

import torch
from torch.utils import _device

from tritium import knobs
from tritium.backends import Driver
from tritium.pretend_cuda import CUDA, describe_device, is_ours, target_is_for_cuda

_CPU = torch.device("cpu")
_TAG = "_is_on_pretended_device"
_ANSWERS = {"device": CUDA, "is_cuda": True, "is_cpu": False, "get_device": 0}
_SUMS_IN_FLOAT32 = (torch.layer_norm, torch.nn.functional.layer_norm)
"""On the host these add up their 16-bit gradients in 16 bits, which would fail a test that passes on a GPU."""


def _is_cuda(device: object) -> bool:
    return type(device) is int or (isinstance(device, str | torch.device) and str(device).startswith("cuda"))


def _tensors(items: Any) -> Iterator[torch.Tensor]:
    for item in items:
        if isinstance(item, torch.Tensor):
            yield item
        elif isinstance(item, tuple | list):
            yield from _tensors(item)


def _storage(tensor: torch.Tensor) -> Any:
    """Views share it, and so share their device. A sparse or a wrapped tensor has none."""
    try:
        return tensor.untyped_storage()
    except (RuntimeError, NotImplementedError):
        return tensor


def _widened(x: Any) -> Any:
    return x.float() if isinstance(x, torch.Tensor) and x.element_size() == 2 else x


class _Mode(torch.overrides.TorchFunctionMode):  # type: ignore[misc]
    def __init__(self, in_backward: bool = False) -> None:
        """Autograd makes gradients out of a mode's sight, so all that it hands a function counts as on the device."""
        super().__init__()
        self.in_backward = in_backward

    def _is_on_device(self, tensor: torch.Tensor) -> bool:
        return self.in_backward or getattr(_storage(tensor), _TAG, False)

    def __torch_function__(self, function: Any, types: Any, args: Any = (), kwargs: Any = None) -> Any:
        kwargs, name = dict(kwargs or {}), getattr(function, "__name__", "")
        question = function.__self__.__name__ if name == "__get__" and hasattr(function.__self__, "__name__") else name
        if question in _ANSWERS and args and isinstance(args[0], torch.Tensor):
            # A native launcher has no frame of its own, and asks `get_device`.
            is_told = not is_ours(sys._getframe(1)) and (question != "get_device" or knobs.runtime.simulate)
            return _ANSWERS[question] if is_told and self._is_on_device(args[0]) else function(*args, **kwargs)
        if function in (torch.device, torch._C._nn._parse_to):
            return function(*args, **kwargs)
        if function is torch.Tensor.type_as:
            function = torch.Tensor.to
        if function is torch.Tensor.pin_memory:
            return args[0].clone()
        kwargs.pop("pin_memory", None)
        if function in (torch.Tensor.cuda, torch.Tensor.cpu):
            function, args, kwargs = torch.Tensor.to, (args[0], CUDA if name == "cuda" else _CPU), {}
        device = kwargs.get("device")
        if function is torch.Tensor.to and len(args) > 1 and isinstance(args[1], torch.Tensor):
            device = CUDA if self._is_on_device(args[1]) else args[1].device
        elif function is torch.Tensor.to and len(args) > 1 and isinstance(args[1], str | int | torch.device):
            device, args = args[1], (args[0], _CPU if _is_cuda(args[1]) else args[1], *args[2:])
        elif device is None and function in _device._device_constructors() and _is_cuda(_device.CURRENT_DEVICE):
            device = kwargs["device"] = CUDA
        if _is_cuda(kwargs.get("device")):
            kwargs["device"] = _CPU
        given = list(_tensors([*args, *kwargs.values()]))
        # torch's own code was told the truth, so when it names the host it may well mean the device.
        follows = device is None or (device == _CPU and name not in ("to", "cpu") and is_ours(sys._getframe(1)))
        is_on_device = any(map(self._is_on_device, given)) if follows else _is_cuda(device)
        if function is torch.Tensor.to and is_on_device != self._is_on_device(args[0]):
            kwargs["copy"] = True
        if is_on_device and function in _SUMS_IN_FLOAT32:
            result = function(*map(_widened, args), **{key: _widened(kwargs[key]) for key in kwargs}).to(given[0].dtype)
        elif is_on_device and function in (torch.histc, torch.Tensor.histc):  # The host's takes no integers.
            result = function(args[0].double(), *args[1:], **kwargs).to(args[0].dtype)
        elif is_on_device and name in ("mm", "addmm", "bmm", "baddbmm") and "out_dtype" in kwargs:  # The host has none.
            dtype = kwargs.pop("out_dtype")
            result = function(*(x.to(dtype) for x in args), **kwargs)
        else:
            result = function(*args, **kwargs)
        if is_on_device:
            for tensor in _tensors([result]):
                if function is torch.Tensor.to or not any(tensor is own for own in given):
                    setattr(_storage(tensor), _TAG, True)
        return result


class _Generators(type):
    def __instancecheck__(cls, instance: object) -> bool:
        return isinstance(instance, torch._C.Generator)

    def __call__(cls, device: Any = "cpu") -> Any:
        return torch._C.Generator(_CPU if _is_cuda(device) else device)


def _restored(storage: Any, location: str) -> Any:
    if not _is_cuda(location):
        return None
    setattr(storage, _TAG, True)
    return storage


def _autocast_on_the_host() -> None:
    create = torch.autocast.__init__

    def create_for_host(self: Any, device_type: str, dtype: Any = None, *args: Any, **kwargs: Any) -> None:
        if _is_cuda(device_type):
            device_type, dtype = "cpu", dtype or torch.get_autocast_dtype("cuda")
        create(self, device_type, dtype, *args, **kwargs)

    torch.autocast.__init__ = create_for_host


def _in_mode(function: Callable[..., Any], in_backward: bool = False) -> Callable[..., Any]:
    def call(*args: Any, **kwargs: Any) -> Any:
        with _Mode(in_backward):
            return function(*args, **kwargs)

    return call


@functools.cache
def start() -> None:
    if not target_is_for_cuda() or (not knobs.runtime.simulate and torch.cuda.is_available()):
        return
    describe_device()
    os.environ["TORCHDYNAMO_DISABLE"] = "1"  # torch.compile cannot trace the mode, so its functions run as they are.
    _autocast_on_the_host()
    torch.serialization.register_package(0, lambda storage: None, _restored)
    Driver.host_name = str(CUDA)
    torch.Tensor.record_stream = lambda self, stream: None
    torch.Generator = _Generators("Generator", (), {})
    _Mode().__enter__()
    # A mode is off while it handles `backward`, but a function's own backward pass needs it.
    torch.autograd._engine_run_backward = _in_mode(torch.autograd._engine_run_backward, in_backward=True)
    # Each thread has modes of its own. Subclasses replace `run`, and this is what calls it.
    threading.Thread._bootstrap_inner = _in_mode(threading.Thread._bootstrap_inner)  # type: ignore[attr-defined]
