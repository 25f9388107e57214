"""Stands in for torch_npu: a tensor that is asked for on the NPU is made on the host."""

import os
from unittest import mock

import torch


def _to_host(value):
    return "cpu" if isinstance(value, str) and value.partition(":")[0] == "npu" else value


class _OnHost(torch.overrides.TorchFunctionMode):
    def __torch_function__(self, function, types, args=(), kwargs=None):
        if (
            function is torch.Tensor.__setitem__
            and isinstance(args[2], int | float)
            and not args[0].is_floating_point()
        ):
            args = (*args[:2], torch.tensor(args[2]).to(args[0].dtype))  # torch_npu wraps what is out of range.
        if function is torch.rand and not ((kwargs or {}).get("dtype") or torch.float32).is_floating_point:
            function = torch.zeros  # It also rounds random fractions down to integers.
        moves = function is torch.Tensor.to and any(_to_host(value) is not value for value in args[1:])
        kwargs = {name: _to_host(value) for name, value in (kwargs or {}).items()}
        return function(*map(_to_host, args), **kwargs, **({"copy": True} if moves else {}))


def npu_fusion_attention(*args, **kwargs):
    raise RuntimeError("this needs a device")


profiler = mock.MagicMock()
npu = torch.npu = mock.MagicMock(device_count=lambda: 1, current_device=lambda: 0)
npu.get_device_name = lambda *_: os.environ["TRITIUM_SIMULATE"].partition(":")[2]
npu.memory_allocated = npu.memory_reserved = lambda *_: 0
torch.Tensor.npu = lambda tensor, *_, **__: tensor.clone()
_OnHost().__enter__()
