"""Tensors of a model's size that cost nothing to make, for drivers whose kernels are recorded and not run.

Only the first `HEAD` elements of a large one mean anything: they stand for the distribution of the rest.
"""

from __future__ import annotations

import itertools
from collections.abc import Callable, Iterable
from typing import Any

import torch
from torch.utils import _pytree
from torch.utils._python_dispatch import TorchDispatchMode

from benchmarks.corpus.records import Storage

HEAD = 1024
_MOST_EXACT = 1 << 17


def _is_exact(dtype: torch.dtype, size: int) -> bool:
    return not dtype.is_floating_point and (dtype == torch.bool or dtype.itemsize > 1) and size <= _MOST_EXACT


def _flat(tensor: torch.Tensor) -> torch.Tensor:
    """All of its storage."""
    tensor = torch.view_as_real(tensor) if tensor.is_complex() else tensor
    return tensor.detach().as_strided([tensor.untyped_storage().nbytes() // tensor.element_size()], [1], 0)


def _meaningful(tensor: torch.Tensor) -> torch.Tensor:
    flat = _flat(tensor)
    return flat if len(flat) <= _MOST_EXACT else flat[:HEAD]


def cleared(tensor: torch.Tensor) -> torch.Tensor:
    """With zeros in what a record reads of it."""
    _meaningful(tensor).view(torch.uint8).zero_()
    return tensor


def describe_storage(tensor: torch.Tensor) -> Storage:
    flat = _flat(tensor)
    kind = str(flat.dtype).removeprefix("torch."), len(flat)
    if _is_exact(flat.dtype, len(flat)):
        return Storage(*kind, exact=flat.cpu().view(torch.uint8).numpy().tobytes())
    head = flat[:HEAD].cpu().double()
    low, high = (head.min().item(), head.max().item()) if len(head) else (0, 0)
    if not flat.dtype.is_floating_point:
        return Storage(*kind, bounds=(low, high))
    if not head.any() or not (low == high or head.abs().max() < 1e6):  # It was to come from a kernel.
        return Storage(*kind)
    return Storage(*kind, bounds=(low, high)) if low * high >= 0 else Storage(*kind, deviation=head.std().item())


def make_storage(storage: Storage) -> torch.Tensor:
    dtype = getattr(torch, storage.dtype)
    if storage.exact:
        return torch.frombuffer(bytearray(storage.exact), dtype=dtype).cuda()
    if storage.bounds is None:
        return torch.empty(storage.size, device="cuda").normal_(0, storage.deviation).to(dtype)
    low, high = storage.bounds
    if low == high:
        return torch.tensor([low], dtype=torch.float64).to(dtype).cuda().repeat(storage.size)
    if dtype.is_floating_point:
        return torch.empty(storage.size, device="cuda").uniform_(low, high).to(dtype)
    return torch.randint(int(low), int(high) + 1, [storage.size], dtype=dtype, device="cuda")


class SkipLarge(TorchDispatchMode):
    """Gives a large result its shape, and does not compute it."""

    def __torch_dispatch__(self, op: Any, types: Any, args: Any = (), kwargs: Any = None) -> Any:
        kwargs = kwargs or {}
        given = [x for x in _pytree.tree_leaves((args, kwargs)) if isinstance(x, torch.Tensor)]
        if op.namespace != "aten":
            with self:
                return op.redispatch(torch._C.DispatchKeySet(torch._C.DispatchKey.CUDA), *args, **kwargs)
        if "empty" in op.__name__:
            return cleared(op(*args, **kwargs))
        if op.is_view or all(x.numel() <= _MOST_EXACT for x in given):
            return op(*args, **kwargs)
        if op._schema.is_mutable:
            return kwargs.get("out", args[0])
        args, kwargs = _pytree.tree_map_only(torch.Tensor, lambda x: _like(x, "meta"), (args, kwargs))
        shapes = op(*args, **kwargs | ({"device": "meta"} if "device" in kwargs else {}))
        return _pytree.tree_map_only(torch.Tensor, lambda x: cleared(_like(x, "cpu")), shapes)


def _like(tensor: torch.Tensor, device: str) -> torch.Tensor:
    return torch.empty_strided(tensor.shape, tensor.stride(), dtype=tensor.dtype, device=device)


def _drawn(shape: Iterable[int], dtype: torch.dtype, draw: Callable[[int], torch.Tensor]) -> torch.Tensor:
    tensor = torch.empty(*shape, dtype=dtype, device="cuda")
    part = _meaningful(tensor)
    part.copy_(draw(len(part)))
    return tensor


def normal(*shape: int, dtype: torch.dtype = torch.bfloat16, deviation: float = 1.0) -> torch.Tensor:
    return _drawn(shape, dtype, lambda count: torch.randn(count) * deviation)


def uniform(low: float, high: float, *shape: int, dtype: torch.dtype = torch.float32) -> torch.Tensor:
    return _drawn(shape, dtype, lambda count: torch.empty(count).uniform_(low, high))


def below(end: int, *shape: int, dtype: torch.dtype = torch.int32) -> torch.Tensor:
    return _drawn(shape, dtype, lambda count: torch.randint(end, [count]))


def learnt(*shape: int, dtype: torch.dtype = torch.bfloat16, deviation: float = 1.0) -> torch.Tensor:
    return normal(*shape, dtype=dtype, deviation=deviation).requires_grad_()


def scales(*shape: int, dtype: torch.dtype = torch.float32) -> torch.Tensor:
    return uniform(0.01, 0.1, *shape, dtype=dtype)


def fp8(*shape: int) -> torch.Tensor:
    return normal(*shape, dtype=torch.float8_e4m3fn)


def int8(*shape: int) -> torch.Tensor:
    return normal(*shape, dtype=torch.int8, deviation=30)


def ints(values: Iterable[Any], dtype: torch.dtype = torch.int32) -> torch.Tensor:
    return torch.tensor(list(values), dtype=dtype, device="cuda")


def starts(lengths: Iterable[int]) -> torch.Tensor:
    return ints(itertools.accumulate(lengths, initial=0))


def shuffled(count: int, dtype: torch.dtype = torch.int32) -> torch.Tensor:
    return torch.randperm(count, dtype=dtype, device="cuda")


def backward(outputs: Any) -> None:
    learning = [x for x in _pytree.tree_leaves(outputs) if getattr(x, "requires_grad", False)]
    torch.autograd.backward(learning, [normal(*x.shape or [()], dtype=x.dtype) for x in learning])
